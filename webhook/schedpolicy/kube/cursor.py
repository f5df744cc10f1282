"""A place in the history of one kind, which lists and watches move forward."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from schedpolicy.api.names import Json
from schedpolicy.kube.client import ApiError, Client, Page

# The API server ends each watch after its period. One that outlasts it by this much was cut silently.
GRACE_SECONDS = 3
# Nothing marks the end of a resumed watch's backlog, so watches this short are repeated until one finds little.
CATCH_UP_SECONDS = 1


class Sink(Protocol):
    """Takes what a reflector finds, in the reflector's thread."""

    def replace(self, pages: Iterator[Page], /) -> None:
        """Takes a whole list, which is fetched as it is read. No other object exists."""

    def deliver(self, change: str, found: Json, /) -> object:
        """Takes an object that was ADDED, MODIFIED or DELETED."""

    def broken(self, error: Exception, /) -> None:
        """Hears that changes may be missed from now on."""

    def current(self, proven: float, /) -> None:
        """Hears that a list or a watch has ended well. All that was stored before this monotonic time has come."""


class Cursor:
    """Owns the resourceVersion up to which the sink has been given every change. Its methods raise ApiError."""

    def __init__(self, client: Client, paths: Sequence[str], query: Json, sink: Sink, period: int) -> None:
        """`paths` are the kind's in each version of its API, the preferred one first."""
        self.version = ""
        self.lock = threading.RLock()  # for the parts that read a second watch
        self.stopped = False
        self._client, self._paths, self._query, self._sink, self._period = client, paths, query, sink, period
        self._path = paths[0]

    def list(self, page_size: int | None) -> None:
        """Gives the sink every object, in the first version of the API that is served."""
        for url in self._paths:
            self._path = url
            try:
                self._sink.replace(self._pages(page_size))
                return
            except ApiError as error:
                if error.status != 404 or url == self._paths[-1]:
                    raise

    def latest(self) -> str:
        """Reads the kind's version from the API server."""
        return str(self._client.request("GET", self._path, limit=1, **self._query)["metadata"]["resourceVersion"])

    def watch(
        self, seconds: int, on_open: Callable[[Callable[[], None]], object] = lambda close: None
    ) -> Iterator[Sequence[Json]]:
        """Yields one watch's events, in batches. The first is empty, and comes as soon as the watch is open."""
        silence = max(seconds, self._period) + GRACE_SECONDS
        for events in self._client.watch(self._path, self.version, seconds, silence, on_open, **self._query):
            if self.stopped:
                return
            if events and events[-1]["type"] == "ERROR":  # nothing follows one
                yield events[:-1]
                raise ApiError.from_status(events[-1]["object"].get("code", 0), events[-1]["object"])
            yield events

    def apply(self, events: Sequence[Json]) -> None:
        """Gives the sink these events."""
        for event in events:
            if event["type"] != "BOOKMARK":
                self._sink.deliver(event["type"], event["object"])
            self.version = event["object"]["metadata"]["resourceVersion"]

    def _pages(self, page_size: int | None) -> Iterator[Page]:
        for page in self._client.encoded_pages(self._path, page_size, **self._query):
            self.version = page.metadata["resourceVersion"]
            yield page
