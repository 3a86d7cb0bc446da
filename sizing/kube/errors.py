"""The ways in which a request fails."""


class RequestError(Exception):
    """`status` is 0 when no reply came, and then the request may or may not have taken effect."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def refused(self) -> bool:
        """Whether it is certain that nothing was changed."""
        return 400 <= self.status < 500 and self.status not in (408, 499)

    @property
    def outdated(self) -> bool:
        """Whether the object has changed, appeared or gone since it was read."""
        return self.status in (404, 409)


class NotSentError(RequestError):
    """The request never left this process."""

    @property
    def refused(self) -> bool:
        return True
