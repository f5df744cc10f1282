"""Hands the events of the watches' threads to the one loop that owns the engine, in order."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from schedpolicy.api.names import QUEUE, Json
from schedpolicy.engine.kinds import BUILT_IN, Kind, Unavailable
from schedpolicy.kube.client import ApiError, Client, Page
from schedpolicy.kube.reflector import Reflector

PERIOD_SECONDS = 30
INBOX_SIZE = 1000  # a full inbox holds the watches up
# Each page costs the API server a walk over the rest of the list. One of this size still fits the sockets' buffers, so
# the server encodes it while the loop takes in the one before.
PAGE_SIZE = 2000


class WatchEvent(NamedTuple):
    """An object is new, has changed, or is deleted."""

    kind: str
    found: Json
    deleted: bool


class Listed(NamedTuple):
    """A list is complete: no object of the kind exists but these."""

    kind: str
    uids: set[str]


class Availability(NamedTuple):
    """With a fault, the kind cannot be followed for now, and scheduling goes on without it."""

    kind: str
    fault: Unavailable | None


class _Part(NamedTuple):
    """A page of a list."""

    kind: str
    page: Page
    uids: set[str]  # of the whole list; the loop adds this page's
    drained: threading.Event


# What the loop finds in its inbox. A function notes a watch's state, in its turn among the events.
_Item = WatchEvent | Listed | Availability | _Part | Callable[[], object]


class Watches:
    """Owns a reflector for each of the engine's kinds, and the inbox that they fill.

    Only the loop drains it, so `stale` and `current` always describe what has been drained, not what has arrived.
    """

    def __init__(self, client: Client, kinds: Mapping[str, Kind], wake: asyncio.Event) -> None:
        """`kinds` may grow while an event is being applied."""
        self._kinds = kinds
        self.stale: set[str] = set()  # the kinds of which changes may have been missed
        self._client, self._wake, self._loop = client, wake, asyncio.get_running_loop()
        self._inbox: queue.Queue[_Item] = queue.Queue(INBOX_SIZE)
        self._watches: dict[str, Reflector] = {}
        self._barrier = -math.inf
        self._behind: set[str] = set()  # the kinds that have not passed it
        self._unavailable: set[str] = set()
        self._woken = self.stopped = False

    @property
    def current(self) -> bool:
        """Whether what has been drained is fit to decide on."""
        return not (self.stale or self._behind)

    def set_barrier(self) -> None:
        """Makes `current` false until each kind that is available has shown every change up to now."""
        self._barrier, self._behind = time.monotonic(), self._watches.keys() - self._unavailable
        for watch in self._watches.values():
            watch.catch_up_to(self._barrier)

    def start(self) -> None:
        """Starts the watches that are not running yet."""
        if len(self._kinds) == len(self._watches):
            return
        for name, kind in self._kinds.items():
            if name not in self._watches:
                self.stale.add(name)
                self._behind.add(name)
                group = kind.api_version.rpartition("/")[0]
                versions = [kind.api_version, *(f"{group}/{version}" for version in kind.other_versions)]
                self._watches[name] = Reflector(
                    self._client,
                    kind.kind,
                    _Sink(kind, self),
                    period=PERIOD_SECONDS,
                    api_versions=versions,
                    page_size=PAGE_SIZE,
                ).start()

    def stop(self) -> None:
        self.stopped = True
        for watch in self._watches.values():
            watch.stop()
        while not self._inbox.empty():
            self._inbox.get()

    def ages(self) -> dict[str, float]:
        return {kind: watch.age for kind, watch in self._watches.copy().items() if watch.synced.is_set()}

    def drain(self) -> Iterator[WatchEvent | Listed | Availability]:
        """Takes what has arrived so far."""
        self._woken = False
        for _ in range(self._inbox.qsize()):
            item = self._inbox.get()
            if isinstance(item, WatchEvent):
                yield item
            elif isinstance(item, _Part):
                for found in item.page:
                    item.uids.add(found["metadata"]["uid"])
                    yield WatchEvent(item.kind, found, False)
                item.drained.set()
            elif isinstance(item, Listed | Availability):
                self._note(item.kind, available=isinstance(item, Listed) or not item.fault)
                yield item
            else:
                item()
            self.start()

    def _note(self, kind: str, *, available: bool) -> None:
        self.stale.discard(kind)
        if available:
            self._unavailable.discard(kind)
        else:
            self._behind.discard(kind)
            self._unavailable.add(kind)

    def complete(self, kind: str, moment: float) -> None:
        """Notes that every change to the kind from before this monotonic time has been drained."""
        if moment >= self._barrier:
            self._behind.discard(kind)

    def post(self, item: _Item) -> None:
        """Puts an item in the inbox, from a reflector's thread, and wakes the loop."""
        if self.stopped:
            return
        self._inbox.put(item)
        if not (self._woken or self.stopped):
            self._woken = True
            self._loop.call_soon_threadsafe(self._wake.set)


class _Sink:
    """Posts what one kind's reflector finds, and decides what a broken watch means for scheduling."""

    def __init__(self, kind: Kind, watches: Watches) -> None:
        self._kind, self._optional, self._watches, self._post = kind.name, kind.optional, watches, watches.post
        self._broken = True  # until the first list
        self._proven = -math.inf

    def replace(self, pages: Iterator[Page]) -> None:
        """Fetches one page ahead of the loop, so a long list is never in memory as a whole."""
        uids: set[str] = set()
        last = None
        for page in pages:
            while last and not self._watches.stopped and not last.wait(1):
                pass
            if self._watches.stopped:
                return
            last = threading.Event()
            self._post(_Part(self._kind, page, uids, last))
        self._post(Listed(self._kind, uids))
        self._broken = False

    def deliver(self, change: str, found: Json) -> None:
        self._post(WatchEvent(self._kind, found, change == "DELETED"))

    def broken(self, error: Exception) -> None:
        again, self._broken = self._broken, True
        status = error.status if isinstance(error, ApiError) else 0
        if status == 404 and (self._optional or self._kind == QUEUE or self._kind not in BUILT_IN):
            self._post(Availability(self._kind, Unavailable.NOT_INSTALLED))
        elif self._optional and (status == 403 or (again and status != 410)):
            self._post(Availability(self._kind, Unavailable.FORBIDDEN if status == 403 else Unavailable.FAILING))
        else:
            self._post(partial(self._watches.stale.add, self._kind))

    def current(self, proven: float) -> None:
        if self._broken:
            self._broken = False
            self._post(Availability(self._kind, None))
        if proven > self._proven:
            self._proven = proven
            self._post(partial(self._watches.complete, self._kind, proven))
