"""Items kept in order while their keys change."""

from collections.abc import Hashable, Iterator
from heapq import heapify, heappop, heappush, heapreplace, nsmallest
from itertools import count
from typing import Any, Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_serial = count()  # breaks ties, so that items are never compared


class Heap(dict[T, tuple[Any, int, T]], Generic[T]):
    """Keeps items in the order of keys that can change. Change it only with `set` and `discard`.

    As a dict it holds each item's current entry, and iterates in no particular order. The entry of an item that is
    changed or removed stays in the heap until it surfaces. The top entry is never such a one, so `first` only looks.
    """

    __slots__ = ("_heap",)

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, T]] = []

    def set(self, item: T, key: Any) -> None:
        """Adds the item, or moves it."""
        old = self.get(item)
        if old is None or old[0] != key:
            self[item] = entry = (key, next(_serial), item)
            if old is not None and old is self._heap[0]:
                heapreplace(self._heap, entry)
            else:
                heappush(self._heap, entry)
            if len(self._heap) > len(self):
                self._tidy()

    def discard(self, item: T) -> None:
        if self.pop(item, None):
            self._tidy()

    def first(self) -> tuple[Any, T]:
        """The lowest key and its item. There must be one."""
        key, _, item = self._heap[0]
        return key, item

    def second(self) -> tuple[Any, T] | None:
        """The next key and item after `first`, if there is one."""
        return nsmallest(2, self.values())[1][::2] if len(self) > 1 else None

    def _tidy(self) -> None:
        """Drops the stale entries at the top, or all of them once they are the majority."""
        heap = self._heap
        if len(heap) > 2 * len(self) + 8:
            heap[:] = self.values()
            heapify(heap)
        while heap and self.get(heap[0][2]) is not heap[0]:
            heappop(heap)


class Timers(Heap[T]):
    """Items by the time at which they are due."""

    __slots__ = ()

    def next(self) -> float | None:
        return float(self._heap[0][0]) if self._heap else None

    def due(self, now: float) -> Iterator[T]:
        while self._heap and self._heap[0][0] <= now:
            item = self.first()[1]
            self.discard(item)
            yield item


def backoff(failures: int, first: float, longest: float) -> float:
    """The seconds to wait after this many failures in a row."""
    return float(min(first * 2 ** min(failures - 1, 16), longest))
