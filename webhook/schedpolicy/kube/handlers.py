"""The usual sink of a reflector, which hands objects to a handler one at a time."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.kube.client import Page

log = logging.getLogger(__name__)


class ObjectKey(NamedTuple):
    """Names an object of a known kind. A cluster-scoped object's namespace is empty."""

    namespace: str
    name: str

    @classmethod
    def of(cls, found: Json) -> "ObjectKey":
        return cls(found["metadata"].get("namespace", ""), found["metadata"]["name"])


# Takes an object in the reflector's thread, or None for one that is gone. After a new list, it is given all again.
Handler = Callable[[ObjectKey, Json | None], object]


class ByKey:
    """Tells a handler of each object that is new, changed or gone, also of those that went while no watch was open.

    A change on which the handler raises stops no other, and is not lost: it is tried again after each watch.
    """

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._keys: set[ObjectKey] = set()
        self._failed: dict[ObjectKey, Json | None] = {}  # None for an object that is gone

    def replace(self, pages: Iterator[Page]) -> None:
        listed = {self.deliver("ADDED", found) for page in pages for found in page}
        for key in self._keys - listed:
            self._hand_over(key, None)

    def deliver(self, change: str, found: Json) -> ObjectKey:
        self._hand_over(key := ObjectKey.of(found), None if change == "DELETED" else found)
        return key

    def broken(self, error: Exception) -> None:
        """Does nothing: a handler's owner asks the reflector whether it is `connected`."""

    def current(self, proven: float) -> None:
        for key, found in list(self._failed.items()):
            self._hand_over(key, found)

    def _hand_over(self, key: ObjectKey, found: Json | None) -> None:
        self._keys.add(key) if found else self._keys.discard(key)
        try:
            self._handler(key, found)
            self._failed.pop(key, None)
        except Exception:
            if key not in self._failed:
                name = "/".join(filter(None, key))
                log.exception("cannot handle an object", extra={"kind": found and found.get("kind"), "object": name})
            self._failed[key] = found


class Objects:
    """Keeps whole objects by their key, as a handler."""

    def __init__(self) -> None:
        self.objects: dict[ObjectKey, Json] = {}

    def __call__(self, key: ObjectKey, found: Json | None) -> None:
        self.objects.update({key: found}) if found else self.objects.pop(key, None)
