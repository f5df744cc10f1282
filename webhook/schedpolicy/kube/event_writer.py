"""Writes Events, for every process.

`write` stores one. The scheduler awaits it from its own queues, and the other processes hand theirs to a `Recorder`.
"""

import hashlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import API_VERSIONS, path

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1024
MAX_NAME_BYTES = 253
MAX_WAITING = 1000
# A budget allows this many different Events in a window. Repeats of those are always counted.
BUDGET = 50
BUDGET_SECONDS = 600
FLUSH_SECONDS = 1
WRITES_PER_SECOND = 50

Send = Callable[[str, str, Json | None], Awaitable[Json]]  # takes a method, a path and a body; a PATCH is a merge


class ObjectRef(NamedTuple):
    """The object that an Event is about."""

    api_version: str
    kind: str
    namespace: str  # empty for a cluster-scoped object
    name: str
    uid: str  # without it, `kubectl describe` does not show the Event

    @classmethod
    def of(cls, kind: str, namespace: str, name: str, uid: str) -> "ObjectRef":
        """Refers to an object of a kind in `paths.API_VERSIONS`."""
        return cls(API_VERSIONS[kind], kind, namespace, name, uid)


class Event(NamedTuple):
    about: ObjectRef
    reason: str
    message: str
    type: str = "Warning"
    topic: str = ""  # an object has one Event of a topic, with the latest message; without one, repeats are counted

    def name(self, component: str) -> str:
        """Names it after its content or its topic, so that every replica counts on the same Event."""
        if self.topic:
            return f"{self.about.uid or _digest(self.about)}.{self.topic.lower()}"
        return f"{component}.{_digest(self)}"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def one_line(text: str, limit: int = MAX_MESSAGE_BYTES) -> str:
    """Escapes line breaks and whatever steers a terminal, and cuts the text to `limit` bytes."""
    text = text[: limit + 1]
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    data = text.encode()
    return text if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "..."


async def write(send: Send, event: Event, component: str, count: int = 1) -> None:
    """Creates the Event, or brings the stored one up to date. Raises ApiError, unless the namespace is going away."""
    # The API server takes an Event about a cluster-scoped object only in `default`.
    namespace, name, now = event.about.namespace or "default", event.name(component), format_timestamp(time.time())
    # A pod's author writes its owner's reference, and may put any text there.
    about = (one_line(part, MAX_NAME_BYTES) for part in event.about)
    latest: Json = {"message": one_line(event.message), "lastTimestamp": now}
    body = latest | {
        "metadata": {"name": name},
        "involvedObject": dict(zip(("apiVersion", "kind", "namespace", "name", "uid"), about, strict=True)),
        "type": event.type,
        "reason": event.reason,
        "source": {"component": component},
        "reportingComponent": component,
        "firstTimestamp": now,
        "count": count,
    }
    try:
        await send("POST", path("Event", namespace), body)
    except ApiError as error:
        if error.status == 409:
            url = path("Event", namespace, name)
            if not event.topic:
                stored = await send("GET", url, None)
                latest["metadata"] = {"resourceVersion": stored["metadata"]["resourceVersion"]}
                latest["count"] = stored.get("count", 1) + count
            await send("PATCH", url, latest)
        elif error.status != 404 and "NamespaceTerminating" not in error.causes:
            raise


class Recorder:
    """Writes Events from a thread of its own, within a budget for each tenant. Repeats that wait become one write."""

    def __init__(self, client: Client, component: str) -> None:
        self._client, self._component = client, component
        self._waiting: Counter[Event] = Counter()
        self._spent: TTLCache[str, set[int]] = TTLCache(10_000, BUDGET_SECONDS)
        self._written: LRUCache[int, bool] = LRUCache(10_000)
        self._lock = threading.Lock()
        self._wake = threading.Event()
        threading.Thread(target=self._run, name="events", daemon=True).start()

    def record(self, event: Event, budget: str) -> bool:
        """Queues the Event, and never waits. Returns False if it is dropped, as the budget of this name is spent."""
        about = ObjectRef(*(one_line(part, MAX_NAME_BYTES) for part in event.about))
        event = event._replace(about=about, message=one_line(event.message))  # so that what waits is small
        with self._lock:
            spent = self._spent.setdefault(budget, set())
            if (hash(event) not in spent and len(spent) >= BUDGET) or (
                event not in self._waiting and len(self._waiting) >= MAX_WAITING
            ):
                return False
            spent.add(hash(event))
            self._waiting[event] += 1
        self._wake.set()
        return True

    def flush(self) -> None:
        """Writes what waits. One that may succeed later waits again."""
        with self._lock:
            batch, self._waiting = self._waiting, Counter()
        # New Events go first, so that a flood of repeats does not delay them.
        for event in sorted(batch, key=lambda event: hash(event) in self._written):
            try:
                with suppress(StopIteration):  # `_send` blocks, so one step runs the coroutine to its end
                    write(self._send, event, self._component, batch[event]).send(None)
                self._written[hash(event)] = True
            except Exception as error:  # one Event never stops the rest
                self._failed(event, batch[event], error)
            time.sleep(1 / WRITES_PER_SECOND)

    def _failed(self, event: Event, count: int, error: Exception) -> None:
        if isinstance(error, ApiError) and (error.transient or error.status == 409):
            with self._lock:
                if len(self._waiting) < MAX_WAITING:
                    self._waiting[event] += count
            self._wake.set()
            time.sleep(error.retry_after)
        else:
            fields = {"reason": event.reason, "error": str(error)}
            log.warning("cannot write an Event", extra=fields, exc_info=not isinstance(error, ApiError))

    async def _send(self, method: str, url: str, body: Json | None) -> Json:
        return self._client.request(method, url, body, timeout=5)

    def _run(self) -> None:
        while self._wake.wait():
            self._wake.clear()
            self.flush()
            time.sleep(FLUSH_SECONDS)
