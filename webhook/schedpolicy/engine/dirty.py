"""How one part of the engine leaves work for another.

The cache knows nothing of the parts above it. It publishes what has changed on a `Feed`. Each part that cares
subscribes, and so gets a `DirtySet` that it alone drains. A part that has to act on its dirty sets, or at a set time,
is a `Reconciler`.
"""

from collections.abc import Hashable, Iterable
from typing import Generic, Protocol, TypeVar

T = TypeVar("T", bound=Hashable)
AT_ONCE = 0.0


class DirtySet(dict[T, None], Generic[T]):
    """The things that its owner has yet to look at, each once, oldest first."""

    __slots__ = ()

    def mark(self, item: T) -> None:
        self[item] = None

    def mark_all(self, items: Iterable[T]) -> None:
        self.update(dict.fromkeys(items))

    def drain(self) -> list[T]:
        items = [*self]
        self.clear()
        return items


class Feed(Generic[T]):
    """Tells each subscriber which things have changed."""

    __slots__ = ("_subscribers",)

    def __init__(self) -> None:
        self._subscribers: list[DirtySet[T]] = []

    def subscribe(self) -> DirtySet[T]:
        self._subscribers.append(DirtySet())
        return self._subscribers[-1]

    def publish(self, item: T) -> None:
        for dirty in self._subscribers:
            dirty[item] = None


class Reconciler(Protocol):
    """A part of the engine with work of its own, which `Engine.schedule` gives it the time for."""

    def next_deadline(self) -> float | None:
        """When `reconcile` has something to do: `AT_ONCE`, at a time, or not until another event."""

    def reconcile(self, now: float) -> None: ...


def earliest(deadlines: Iterable[float | None]) -> float | None:
    known = [each for each in deadlines if each is not None]
    return min(known) if known else None
