"""Keeps other people's text from acting on a terminal."""


def printable(text: str) -> str:
    if text.isprintable():
        return str(text)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
