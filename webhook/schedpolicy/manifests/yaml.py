"""Parses YAML and JSON to the values that kubectl would send, and remembers the line of each.

Values are built from the parser's events, not by a PyYAML loader: kubectl reads `n`, `1e3` and `12:30` differently, and
the limits must hold before anything is expanded.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from schedpolicy.api.errors import UserError
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path

MAX_DEPTH = 100
# Aliases may repeat this many characters, and ten times the text's own length.
ALIAS_ALLOWANCE = 1_000_000

_WORDS: dict[str, bool | None] = {
    spelling: meaning
    for meaning, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"([-+]?)(?:(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|[1-9][0-9]{0,19}|0)|0[oO]?([0-7]{1,22}))")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TYPED = tuple(f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "null"))
_SURROGATES = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
_SPACE = re.compile(r"\s*")
_CURES = {
    "mapping values are not allowed": "check the indentation, and put a value that contains ': ' in quotes",
    "cannot start any token": "indent with spaces, not tabs, and put a value that starts with @, ` or % in quotes",
    "tab character": "indent with spaces, not tabs",
    "expected key": "indent the keys of one mapping alike, and close every quote",
    "expected '-'": "indent the items of one list alike",
    "expected ':'": "write key: value, with a space after the colon",
    "',' or ']'": "close the [ or add the missing comma",
    "',' or '}'": "close the { or add the missing comma",
    "quoted scalar": "close the quote, and write a backslash as \\\\",
    "an alias": "put a value that starts with * in quotes",
    "nesting depth": f"the limit is {MAX_DEPTH} levels",
    "document start": "put --- between documents",
}

# For each mapping and list, by its id: the line of each key or item.
_Lines = dict[int, dict[str | int, int]]


def one_line(text: str) -> str:
    """Escapes what a terminal would not print as it stands, so that a name cannot forge a line of a message."""
    return text if text.isprintable() else ascii(text)[1:-1]


class Document(NamedTuple):
    """One parsed document, with its lines. Aliases share parts of `value`, so it must not be edited in place."""

    value: Any
    source: str
    start: int
    lines: _Lines

    def line(self, path: Path = ()) -> int:
        """The line of the value at this path, or of as much of the path as exists."""
        value, line = self.value, self.start
        for part in path:
            if part not in self.lines.get(id(value), ()):
                break
            value, line = value[part], self.lines[id(value)][part]
        return line

    def where(self, path: Path = ()) -> str:
        return f"{one_line(self.source)}:{self.line(path)}"

    def part(self, *path: str | int) -> "Document":
        value = self.value
        for name in path:
            value = value[name]
        return self._replace(value=value, start=self.line(path))


def parse(text: str, source: str, first_line: int = 1) -> list[Document]:
    """The documents of a text, less the empty ones. Raises UserError."""
    documents: list[Document] = []
    for piece, skipped in _json_objects(text) or [(text.replace("\n\ufeff", "\n"), 0)]:
        documents += _Builder(piece, source, first_line + skipped).documents()
    return [document for document in documents if document.value is not None]


def _json_objects(text: str) -> list[tuple[str, int]]:
    """Splits JSON objects in a row, which YAML does not allow, into each one as YAML and the lines before it."""
    pieces, start, skipped = [], 0, 0
    while (space := _SPACE.match(text, start)) and space.end() < len(text):
        if text[space.end()] != "{":
            return []
        try:
            end = json.JSONDecoder().raw_decode(text, space.end())[1]
        except (ValueError, RecursionError):
            return []
        skipped += space[0].count("\n")
        piece = text[space.end() : end]
        pieces.append((_SURROGATES.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], piece), skipped))
        start, skipped = end, skipped + piece.count("\n")
    return pieces


def _plain(text: str) -> str | int | float | bool | None:
    """Reads an unquoted scalar as kubectl does."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        number = int(match[1] + match[2], 0) if match[2] else int(match[1] + match[3], 8)
        return number if abs(number) < 2**63 else float(number)
    if not _FLOAT.fullmatch(digits) or abs(real := float(digits)) == float("inf"):
        return text
    return int(real) if real.is_integer() and abs(real) < 2**63 else real


class _Builder:
    """Builds the values of one text from the parser's events.

    It owns the current document's anchors and lines. An alias shares its anchor's value, but counts toward the limits
    on size and depth as if it had been written out.
    """

    def __init__(self, text: str, source: str, first_line: int) -> None:
        self._text, self._source, self._first_line = text, source, first_line
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._lines: _Lines = {}
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its expanded size, and its height
        self._size = self._deepest = 0
        self._allowance = ALIAS_ALLOWANCE + 10 * len(text)

    def documents(self) -> Iterator[Document]:
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self._lines, self._anchors = {}, {}
                    first = next(self._events)
                    yield Document(self._node(first, 0), self._source, self._line(first), self._lines)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self._first_line + self._text.encode().count(b"\n", 0, error.position)
            raise UserError(f"{self._source}:{line}: YAML allows no control characters; remove this one") from None

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> UserError:
        marks = (error.problem_mark, error.context_mark)
        line, began = (self._first_line + mark.line if mark else None for mark in marks)
        context = f" ({error.context} from line {began})" if began and began != line else ""
        words = f"{error.problem} {error.context}"
        cure = next((cure for sign, cure in _CURES.items() if sign in words), "check the indentation and the quotes")
        return UserError(f"{self._source}:{line}: YAML syntax error: {error.problem}{context}; {cure}")

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)

    def _error(self, event: Any, message: str) -> UserError:
        return UserError(f"{self._source}:{self._line(event)}: {message}")

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested more deeply than the limit of {MAX_DEPTH} levels")
        self._deepest = max(self._deepest, depth)

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if not event.anchor:
            return self._value(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._value(event, depth)
        self._anchors[event.anchor] = value, self._size - size, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            cure = "define it earlier in this document and outside itself, or put the text in quotes"
            raise self._error(event, f"the alias *{event.anchor[:64]} has no finished anchor; {cure}")
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._allowance -= size
        if self._allowance < 0:
            raise self._error(event, "aliases expand past the limit (an alias bomb?); write the repeated parts out")
        self._reach(event, depth + height)
        return value

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._size += 2 + len(event.value)
            typed = event.tag in _TYPED if event.tag else not event.style
            return _plain(event.value) if typed else event.value
        self._size += 2
        self._reach(event, depth + 1)
        return self._mapping(depth + 1) if isinstance(event, yaml.MappingStartEvent) else self._sequence(depth + 1)

    def _sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        lines = self._lines[id(items)] = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            lines[len(items)] = self._line(event)
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        lines = self._lines[id(fields)] = {}
        written: dict[str, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, depth)
            value = self._node(next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                # As in kubectl, a merge replaces the keys above it, and the keys below it replace what it merged.
                for merged in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(merged, dict):
                        raise self._error(event, "<< merges mappings only; give it an alias of one, or a list of them")
                    fields.update(merged)
                    lines.update(self._lines[id(merged)])
            elif key in written:
                cure = "merge the two, or put --- between documents"
                raise self._error(event, f"duplicate key {quote(key)}, first on line {written[key]}; {cure}")
            else:
                fields[key] = value
                lines[key] = written[key] = self._line(event)
        return fields

    def _key(self, event: Any, depth: int) -> str:
        key = self._node(event, depth)
        if key is None or isinstance(key, dict | list):
            raise self._error(event, "a key must be text; if this is a {{ template }}, render it first")
        return key if isinstance(key, str) else json.dumps(key)
