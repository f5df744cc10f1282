"""What the scheduler keeps of the cluster beside the engine, for its own writes, its metrics and its extenders."""

from collections.abc import Callable, Collection
from typing import Generic, NamedTuple, Protocol, TypeVar

from schedpolicy.api.names import Json

T = TypeVar("T")


class View(Protocol):
    """Is given the objects of one kind, and keeps what it needs of them."""

    def update(self, found: Json, /) -> None: ...

    def delete(self, found: Json, /) -> None: ...

    def retain(self, uids: Collection[str], /) -> None:
        """Forgets every object but these, as a list is complete."""


class Kept(Generic[T]):
    """The view that keeps a value for each object, by a field of its metadata. `keep` returns None to keep nothing."""

    def __init__(self, field: str, keep: Callable[[Json], T | None]) -> None:
        self.values: dict[str, T] = {}
        self.on_keep: Callable[[str], None] = lambda key: None
        self._field, self._keep = field, keep
        self._uids: dict[str, str] = {}

    def update(self, found: Json) -> None:
        if (value := self._keep(found)) is None:
            self.delete(found)
            return
        key = found["metadata"][self._field]
        self.values[key], self._uids[key] = value, found["metadata"]["uid"]
        self.on_keep(key)

    def delete(self, found: Json) -> None:
        self.values.pop(key := found["metadata"][self._field], None)
        self._uids.pop(key, None)

    def retain(self, uids: Collection[str]) -> None:
        self._uids = {key: uid for key, uid in self._uids.items() if uid in uids}
        self.values = {key: self.values[key] for key in self._uids}


class StoredQueue(NamedTuple):
    """A SchedulingQueue as the API server last showed it."""

    status: Json
    resources: Json

    @classmethod
    def parse(cls, found: Json) -> "StoredQueue":
        return cls(found.get("status") or {}, (found.get("spec") or {}).get("resources") or {})
