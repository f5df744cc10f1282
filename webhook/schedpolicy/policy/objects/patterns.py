"""Patterns: a literal, or a prefix followed by one `*`."""

from collections.abc import Iterable

# No name, key or value in Kubernetes can hold this character, so it stands for "anything not mentioned".
FRESH = "?"
EXAMPLE = "example"  # takes its place in what is shown to users


def covers(pattern: str, text: str) -> bool:
    """Whether the pattern matches the text or, if that is a pattern too, everything that it matches."""
    return text.startswith(pattern[:-1]) if pattern.endswith("*") else pattern == text


def overlap(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)


def witnesses(patterns: Iterable[str]) -> list[str]:
    """Returns a value from each region into which the patterns divide all values."""
    return sorted({pattern.replace("*", FRESH) for pattern in patterns} | {FRESH})


def listing(entries: Iterable[object]) -> str:
    """Words entries for a message: each once, and at most 20."""
    shown = list(dict.fromkeys(map(str, entries)))
    return ", ".join(shown[:20]) + (f" and {len(shown) - 20} more" if len(shown) > 20 else "") if shown else "none"


class Patterns:
    """A list of patterns, split into literals and prefixes so that a match is quick."""

    __slots__ = ("entries", "literals", "prefixes")

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = tuple(entries)
        self.literals = frozenset(entry for entry in self.entries if not entry.endswith("*"))
        self.prefixes = tuple(entry[:-1] for entry in self.entries if entry.endswith("*"))

    def covers(self, text: str) -> bool:
        return text in self.literals or text.startswith(self.prefixes)

    def __str__(self) -> str:
        return listing(self.entries)
