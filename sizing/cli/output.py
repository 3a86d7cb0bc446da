"""Prints tables, sentences and data. Other people's text is always escaped."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import yaml
from rich.cells import cell_len

from sizing.text import printable, span
from sizing_api.key import Key
from sizing_api.times import format_time

_GAP = "  "
_DAY = 86400
_MOST_LISTED = 10


def width() -> int:
    return min(max(shutil.get_terminal_size().columns, 40), 100)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Never cuts a cell: a name that can't be pasted is worse than a long line."""
    cells = [list(headings)]
    cells += [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        _GAP.join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def paragraph(text: str, first: str = "", rest: str | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        width(),
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def labelled(label: str, sentences: Iterable[str]) -> list[str]:
    """A label in the margin, and each sentence on lines of its own."""
    lines: list[str] = []
    for sentence in sentences:
        margin = ("" if lines else label + ":").ljust(9)
        lines += paragraph(sentence, margin, " " * (11 if sentence.startswith("- ") else 9))
    return lines


def rough_span(seconds: float) -> str:
    return span(seconds) if seconds < 2 * _DAY else plural(round(seconds / _DAY), "day")


def moment(at: float, now: float) -> str:
    if at == int(now):
        return "now"
    distance = rough_span(abs(at - int(now)))
    return f"at {format_time(at)} ({f'in {distance}' if at > now else f'{distance} ago'})"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    """a, b and c"""
    words = list(map(str, items[:_MOST_LISTED]))
    words += [f"{len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def by_sentence(notes: Iterable[tuple[Key | None, str]]) -> list[str]:
    """Each sentence once, after the clusters that it is about."""
    about: dict[str, dict[Key, None]] = {}
    for key, sentence in notes:
        about.setdefault(sentence, {}).update({key: None} if key else {})
    return [f"{listed(list(keys))}: {text}" if keys else text for text, keys in about.items()]


def print_data(data: Any, output_format: str) -> None:
    # Both escape all but ASCII, so they are safe on a terminal.
    if output_format == "json":
        print(json.dumps(data, indent=2), flush=True)
    else:
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        # YAML can't hold a lone surrogate, which is how Python keeps a stray byte of an argument.
        encodable = json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
        print(yaml.dump(encodable, Dumper=dumper, sort_keys=False), end="", flush=True)


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def say(*sentences: str) -> None:
    for sentence in sentences:
        print(*paragraph(sentence, rest="  "), sep="\n", flush=True)
