"""Reads a file as text, however it was saved."""

import codecs
import sys
from pathlib import Path

from sizing.errors import UserError

MOST_BYTES = 256 * 2**20

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class FileError(UserError):
    def __init__(self, name: str, line: int | None, message: str) -> None:
        super().__init__(f"{place(name, line)}: {message}")
        self.line = line
        self.message = message


def place(name: str, line: int | None) -> str:
    return ("<stdin>" if name == "-" else name) + (f":{line}" if line else "")


def read_text(name: str) -> str:
    """`-` is standard input."""
    data = _read_bytes(name)
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise FileError(name, None, "this file is compressed; unpack it first")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError(name, line, "this is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    # Files that were joined keep their marks at the start of a line.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _read_bytes(name: str) -> bytes:
    too_large = FileError(name, None, f"it is larger than the limit of {MOST_BYTES >> 20} MiB")
    try:
        if name == "-":
            data = sys.stdin.buffer.read(MOST_BYTES + 1)
        elif Path(name).stat().st_size > MOST_BYTES:
            raise too_large
        else:
            with Path(name).open("rb") as file:
                data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise FileError(name, None, f"can't read it: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise too_large
    return data


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, the first character is ASCII, so UTF-16 shows as a zero byte beside it.
    if data[:2].count(0) == 1:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
