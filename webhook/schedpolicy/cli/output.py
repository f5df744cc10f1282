"""How the reporting commands print: colour and wrapping in a terminal, plain lines in a pipe, or JSON."""

import argparse
import json
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import yaml

if TYPE_CHECKING:
    from rich.console import Console

MOST_ROWS = 20

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # kubectl reads more words as booleans and numbers than PyYAML does.
    ambiguous = re.fullmatch(r"[yYnN]|[-+.]?[0-9][0-9_.]*([eE][-+]?[0-9]+)?|0[oO][0-7]+", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else "'" if ambiguous else None)


_Dumper.add_representer(str, _represent_text)


def add_output(parser: argparse.ArgumentParser, default: str = "text", more: Iterable[str] = ()) -> None:
    choices = default, "json", *more
    parser.add_argument("-o", "--output", choices=choices, default=default, help="default: %(default)s")


def as_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=1000, allow_unicode=True)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: str) -> str:
    """Escapes control characters. Names and messages come from other people, and must not drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """Like `printable`, and escapes line breaks too."""
    return printable(text).replace("\n", "\\n")


@cache
def _console() -> "Console":
    from rich.console import Console  # slow to import, and a pipe does not need it

    return Console(markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "") -> None:
    if style and sys.stdout.isatty():
        _console().print(printable(text), style=style, soft_wrap=True)
    else:
        print(printable(text))


def say_rest(rows: int, indent: str = "") -> None:
    """Says how many rows are left out of a list that shows only `MOST_ROWS`."""
    if rows > MOST_ROWS:
        say(f"{indent}and {rows - MOST_ROWS:,} more, which -o json lists")


def note(text: str) -> None:
    """Prints one line to standard error, for what is not the result. A line break in it can start no other."""
    sys.stdout.flush()
    print(one_line(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table whose cells may have several lines. In a pipe they are joined, so that a row is one line."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty():
        from rich.table import Column, Table

        table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
        for row in cells:
            table.add_row(*row)
        _console().print(table)
        return
    lines = [list(header), *([cell.replace("\n", " | ") for cell in row] for row in cells)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
