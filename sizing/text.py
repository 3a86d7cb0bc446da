"""Text for people to read."""

from sizing_api.duration import Duration


def printable(text: str) -> str:
    """Keeps other people's text from acting on a terminal."""
    if text.isprintable():
        return str(text)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def span(seconds: float) -> str:
    """As a duration flag takes it, without Go's trailing zeros: 1h30m."""
    text = str(Duration.of(max(round(seconds), 0)))
    return text.replace("m0s", "m").replace("h0m", "h")
