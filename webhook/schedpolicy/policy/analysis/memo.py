"""Remembers the results of an analysis, within a limit on their size, since tenants write what it analyses."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

MAX_CHARACTERS = 8_000_000  # of one memo's keys and results, as `repr` writes them
_OVERHEAD = 200  # for each entry

T = TypeVar("T")


class Memo(Generic[T]):
    """Forgets the results that were used longest ago. A key should name a policy by its `serial`, not hold it."""

    def __init__(self) -> None:
        self._entries: LRUCache[Hashable, tuple[T, int]] = LRUCache(MAX_CHARACTERS, lambda entry: entry[1])

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if (entry := self._entries.get(key)) is None:
            result = compute()
            # A result that is past the limit by itself displaces all others, as it was the costliest to work out.
            entry = self._entries[key] = result, min(_OVERHEAD + len(repr((key, result))), MAX_CHARACTERS)
        return entry[0]
