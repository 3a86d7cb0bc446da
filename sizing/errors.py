"""The error that a person can act on."""


class UserError(Exception):
    """Printed as one line, with no traceback."""
