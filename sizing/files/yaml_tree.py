"""Builds values from YAML as kubectl does, and remembers their lines.

PyYAML's own loader keeps the last of two equal keys, turns times into objects, and has no limit on
nesting or aliases, so only its parser is used.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

MOST_DEPTH = 100
MOST_ALIASED_VALUES = 1_000_000

_WORDS: dict[str, object] = {"": None, "~": None} | {
    spelling: value
    for value, words in ((None, "null"), (True, "true yes on y"), (False, "false no off n"))
    for word in words.split()
    for spelling in (word, word.upper(), word.title())
}
_INTEGER = re.compile(r"[-+]?(0x[0-9a-fA-F]+|0o?[0-7]+|0b[01]+|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class YamlError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str | int, int]


class Sequence(list[Any]):
    __slots__ = ("lines",)
    lines: dict[str | int, int]


@dataclass(slots=True)
class _Open:
    value: Mapping | Sequence
    anchor: str | None
    line: int
    values_before: int
    key: str | None = None
    merged: list[Any] | None = None


def number(text: str) -> int | float:
    """kubectl sends 2.0 and 2e3 as integers."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _scalar(event: Any) -> object:
    text: str = event.value
    if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789+-." and len(text) < 100:
        digits = text.replace("_", "")
        if _INTEGER.fullmatch(digits):
            octal = digits.lstrip("+-").isdigit() and digits.lstrip("+-").startswith("0")
            return int(digits, 8 if octal else 0)
        if _FLOAT.fullmatch(digits):
            return number(digits)
    return text


def load_all(text: str) -> Iterator[tuple[Any, int]]:
    """Each document, with its first line."""
    try:
        yield from _build(yaml.parse(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise YamlError(mark.line + 1 if mark else 1, f"not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise YamlError(line, "not valid YAML: it holds a control character") from None


def _build(events: Iterator[Any]) -> Iterator[tuple[Any, int]]:
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int]] = {}
    values = aliased = 0
    for event in events:
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.ScalarEvent:
            value, anchor, size = _scalar(event), event.anchor, 1
            values += 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) >= MOST_DEPTH:
                raise YamlError(line, f"it is nested deeper than the limit of {MOST_DEPTH}")
            container = Mapping() if kind is yaml.MappingStartEvent else Sequence()
            container.lines = {}
            stack.append(_Open(container, event.anchor, line, values))
            values += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            done = stack.pop()
            _merge(done)
            value, anchor, line = done.value, done.anchor, done.line
            size = values - done.values_before
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise YamlError(line, f"the alias *{event.anchor} has no complete anchor above it")
            (value, size), anchor = anchors[event.anchor], None
            values, aliased = values + size, aliased + size
            if aliased > MOST_ALIASED_VALUES:
                raise YamlError(
                    line, f"its aliases expand past the limit of {MOST_ALIASED_VALUES:,} values"
                )
        else:
            continue
        if anchor:
            anchors[anchor] = value, size
        if stack:
            _add(stack[-1], value, line)
        else:
            yield value, line


def _add(parent: _Open, value: Any, line: int) -> None:
    container = parent.value
    if isinstance(container, Sequence):
        container.lines[len(container)] = line
        container.append(value)
    elif parent.key is None:
        if isinstance(value, dict | list):
            raise YamlError(line, "a key must be text, not a list or a mapping")
        parent.key = key = value if isinstance(value, str) else str(value).lower()
        if key in container.lines and key != "<<":
            first = container.lines[key]
            raise YamlError(line, f"duplicate key {key[:80]!r}, which is also on line {first}")
        container.lines[key] = line
    else:
        if parent.key == "<<":
            parent.merged = [
                *(parent.merged or ()),
                *(value if isinstance(value, list) else [value]),
            ]
        else:
            container[parent.key] = value
        parent.key = None


def _merge(done: _Open) -> None:
    for source in done.merged or ():
        if not isinstance(source, Mapping) or not isinstance(done.value, Mapping):
            raise YamlError(done.value.lines["<<"], "<< can merge only mappings")
        for key, value in source.items():
            done.value.setdefault(key, value)
            done.value.lines.setdefault(key, source.lines[key])
