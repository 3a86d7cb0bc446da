"""Finds the Kubernetes objects in a YAML or JSON file."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sizing.files import yaml_tree
from sizing.files.text import FileError, read_text
from sizing.files.yaml_tree import YamlError
from sizing_api.meta import FieldPath

UNRENDERED = "this is an unrendered Helm template ({{ ... }}); render it with `helm template` first"

_TEMPLATE = re.compile(r"""^(?![ \t]*#)[^\n"']*?\{\{""", re.MULTILINE)
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*\{\s*")')
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]..")


@dataclass(frozen=True, slots=True)
class Document:
    value: dict[str, Any]
    line: int

    @property
    def kind(self) -> str:
        return str(self.value.get("kind", ""))

    def line_of(self, path: FieldPath) -> int:
        """The line of a field, or of the nearest one around it that is there."""
        line, node = self.line, self.value
        for part in path:
            if part not in getattr(node, "lines", ()):
                break
            line, node = node.lines[part], node[part]  # type: ignore[attr-defined,index]
        return line


def read_documents(name: str, *, with_lines: bool, may_be_empty: bool = False) -> list[Document]:
    """Without `with_lines`, JSON is read much faster."""
    text = read_text(name)
    try:
        parsed = [(value, line) for value, line in _parse(text, with_lines) if value is not None]
    except YamlError as error:
        # Rendered files hold {{ too, as in alert rules, so it must be where the parser stopped.
        for line in (_line_at(text, found.end()) for found in _TEMPLATE.finditer(text)):
            if error.line - 1 <= line <= error.line and not str(error).startswith("duplicate"):
                raise FileError(name, line, UNRENDERED) from None
            if line > error.line:
                break
        raise FileError(name, error.line, f"{error}{_hint(text, error.line)}") from None
    if not parsed and not may_be_empty:
        raise FileError(name, None, "it holds only comments" if "#" in text else "it is empty")
    for value, line in parsed:
        if not isinstance(value, dict | list):
            hint = "; it is plain text, such as kubectl prints without -o yaml"
            raise FileError(name, line, f"this is not a Kubernetes object{hint}")
    return [document for value, line in parsed for document in _flatten(value, line, {})]


def _parse(text: str, with_lines: bool) -> list[tuple[Any, int]]:
    if not _JSON_START.match(text):
        return list(yaml_tree.load_all(text))
    try:
        return list(_load_json(text, with_lines))
    except json.JSONDecodeError as error:
        try:
            return list(yaml_tree.load_all(text))  # YAML may look like JSON at first
        except YamlError:
            raise YamlError(error.lineno, f"not valid JSON: {error.msg}") from None


def _load_json(text: str, with_lines: bool) -> Iterator[tuple[Any, int]]:
    """One value or several in a row, as jq prints them."""
    duplicates: list[str] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) != len(pairs):
            duplicates.append(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return result

    decoder = json.JSONDecoder(object_pairs_hook=mapping, parse_float=yaml_tree.number)
    end, line = 0, 1
    while (start := _skip_space(text, end)) < len(text):
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise YamlError(line, f"it is nested deeper than {yaml_tree.MOST_DEPTH}") from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise YamlError(line, "it holds a number with thousands of digits") from None
        if with_lines or duplicates:
            value = _with_lines(text[start:end], line, value)
        if duplicates:
            raise YamlError(line, f"duplicate key {duplicates[0][:80]!r}")
        yield value, line
        line += text.count("\n", start, end)


def _with_lines(source: str, line: int, value: Any) -> Any:
    """JSON is nearly always YAML too, and the YAML parser knows lines."""
    try:
        as_yaml = "\n" * (line - 1) + _SURROGATE.sub(r"\\ufffd", source.replace("\t", " "))
        return next(yaml_tree.load_all(as_yaml))[0]
    except YamlError as error:
        if str(error).startswith("not valid YAML"):
            return value
        raise


def _flatten(value: Any, line: int, inherited: dict[str, Any]) -> Iterator[Document]:
    if isinstance(value, list):
        lines = getattr(value, "lines", {})
        for index, item in enumerate(value):
            yield from _flatten(item, lines.get(index, line), inherited)
    elif isinstance(value, dict):
        kind = str(value.get("kind", ""))
        if kind.endswith("List") and "items" in value:
            # The API server leaves the kind off the items of its own lists.
            own = {"kind": kind.removesuffix("List"), "apiVersion": value.get("apiVersion")}
            yield from _flatten(value["items"], line, own if own["kind"] else {})
        else:
            for key, item in inherited.items():
                value.setdefault(key, item)
            yield Document(value, line)


def _skip_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _hint(text: str, line: int) -> str:
    for nearby in text.split("\n", line)[max(line - 2, 0) : line]:
        indentation = nearby[: len(nearby) - len(nearby.lstrip())]
        if nearby.startswith("```"):
            return " (remove the Markdown fence)"
        if "\t" in indentation:
            return " (YAML is indented with spaces, not tabs)"
        if "\xa0" in nearby:
            return " (there is a no-break space here, as in text pasted from a web page)"
    return ""
