"""Keeps a sink up to date with one kind of object. Every process follows the cluster with this.

1. List the kind, and give the sink all of it.
2. Watch from where the list or the last watch ended, again and again.
3. After a break, resume with short watches until the backlog is over. If the version has expired, go back to 1.

`barrier` and `spares` are parts that a caller may use, and `handlers` has the usual sink.
"""

import logging
import math
import random
import threading
import time
from collections.abc import Sequence
from typing import Self

from schedpolicy.kube.barrier import Barrier
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.cursor import CATCH_UP_SECONDS, Cursor, Sink
from schedpolicy.kube.paths import path
from schedpolicy.kube.spares import Spares

log = logging.getLogger(__name__)

MAX_BACKOFF_SECONDS = 4
CATCH_UP_EVENTS = 1000  # a short watch with fewer has reached the end of the backlog
MISSING_KIND_SECONDS = 2  # between looks for an optional kind


class Reflector:
    """Owns the thread that lists and watches. While `connected` is set, the sink is not known to be behind."""

    def __init__(
        self,
        client: Client,
        kind: str,
        sink: Sink,
        namespace: str = "",
        *,
        fields: str = "",
        labels: str = "",
        period: int = 5,
        optional: bool = False,
        api_versions: Sequence[str] = ("",),
        page_size: int | None = None,
        spares: bool = False,
    ) -> None:
        """An `optional` kind has no objects while it is not installed, or may not be read, as during an upgrade.

        The first of `api_versions` that is served is used. A kind in `paths.API_VERSIONS` needs none.
        """
        self.kind = kind
        self.synced = threading.Event()  # the first list is complete
        self.connected = threading.Event()
        self.missing = False  # it is optional, and is taken to have no objects
        self._sink, self._period, self._optional, self._page_size = sink, period, optional, page_size
        paths = [path(kind, namespace, api_version=version) for version in api_versions]
        query = {name: value for name, value in (("fieldSelector", fields), ("labelSelector", labels)) if value}
        self._cursor = Cursor(client, paths, query, sink, period)
        self._barrier = Barrier(self._cursor)
        self._spares, self._keeps_spares = Spares(client, self._cursor, self.connected), spares
        self._opened = False  # the API server accepted the latest watch
        self._heard = self._listed = -math.inf
        self._started = time.monotonic()
        self._wake = threading.Event()

    @property
    def age(self) -> float:
        """Seconds since the sink was last known to be up to date."""
        return 0 if self._spares.standing_in else time.monotonic() - max(self._heard, self._listed)

    @property
    def silence(self) -> float:
        """Seconds since a watch last showed that it works. Lists do not count."""
        return 0 if self._spares.standing_in else time.monotonic() - max(self._heard, self._started)

    def start(self) -> Self:
        threading.Thread(target=self._run, name=f"watch {self.kind}", daemon=True).start()
        return self

    def stop(self) -> None:
        self._cursor.stopped = True
        self._wake.set()

    def hurry(self) -> None:
        """Ends the pause after a failure, but not one that the API server asked for."""
        self._wake.set()

    def catch_up_to(self, moment: float) -> None:
        """Has the sink's `current` called with this monotonic time or a later one. Any thread may call it."""
        self._barrier.set(moment)
        self.hurry()

    def _run(self) -> None:
        backoff, reported, listed = 0.05, "", False
        while not self._cursor.stopped:
            try:
                listed = listed or self._list()
                self._watch() if listed else time.sleep(MISSING_KIND_SECONDS)
                backoff, reported = 0.05, ""
            except Exception as error:
                resuming = listed and not self.connected.is_set()
                self._broken(error)
                listed = listed and _resumable(error)
                if not isinstance(error, ApiError):
                    log.exception("watch failed", extra={"kind": self.kind, "error": str(error)})
                elif not self._cursor.stopped and str(error) != reported and error.status != 410:
                    log.warning("watch failed", extra={"kind": self.kind, "error": str(error)})
                reported, backoff = str(error), min(2 * backoff, MAX_BACKOFF_SECONDS)
                if isinstance(error, ApiError) and error.retry_after:
                    time.sleep(error.retry_after)
                elif listed or not resuming:  # after a failed resume, the list follows at once
                    self._wake.clear()
                    self._wake.wait(backoff * random.uniform(0.5, 1))

    def _list(self) -> bool:
        """Gives the sink every object. Returns whether there is a kind to watch."""
        began, self._opened = time.monotonic(), False
        try:
            with self._cursor.lock:
                self._spares.drop()
                self._cursor.list(self._page_size)
            self.missing = False
        except ApiError as error:
            if not self._optional or error.status not in (403, 404):
                raise
            if not self.missing:
                log.warning("a kind is taken to have no objects", extra={"kind": self.kind, "error": str(error)})
            self.missing, self._heard = True, time.monotonic()
            self._sink.replace(iter(()))
        self._listed, self._barrier.passed = time.monotonic(), began
        self.synced.set()
        self._current()
        return not self.missing

    def _watch(self) -> None:
        """Reads one watch to its end, or passes the barrier if one is set."""
        try:
            if self._barrier.due:
                self._barrier.reach()
            elif not self._read_watch():
                return
        except ApiError as error:
            if error.status == 404:  # only a list can tell whether the kind is gone, or this version of its API
                raise ApiError(410, str(error)) from None
            raise
        self._heard, self._spares.standing_in = time.monotonic(), False
        self._current()

    def _read_watch(self) -> bool:
        """Reads one watch, a short one after a break, and returns whether the sink is then up to date."""
        behind, began, count = not self.connected.is_set(), time.monotonic(), 0
        apply = self._spares.apply if self._keeps_spares else self._cursor.apply
        if self._keeps_spares and not behind:
            self._spares.renew()
        self._opened = False
        try:
            for events in self._cursor.watch(CATCH_UP_SECONDS if behind else self._period, self._barrier.watching):
                self._opened, count = True, count + len(events)
                apply(events)
                if not behind:
                    self._heard = time.monotonic()
            if time.monotonic() - began < 0.5 and (behind or not count):
                raise ApiError(0, "the API server closed the watch at once")
        except Exception:
            if not self._barrier.due:  # or it is the barrier that has closed the watch
                raise
            return False
        finally:
            self._barrier.watching(None)
        return not behind or count < CATCH_UP_EVENTS

    def _current(self) -> None:
        self.connected.set()
        with self._cursor.lock:
            self._sink.current(self._barrier.passed)

    def _broken(self, error: Exception) -> None:
        if self._spares.stand_in(error, self._opened):
            self._heard = time.monotonic()
        else:
            self.connected.clear()
            self._sink.broken(error)


def _resumable(error: Exception) -> bool:
    """Whether a new watch can go on from where this one failed.

    It cannot if the version has expired (410), is from before a restore of etcd, or the kind is gone or forbidden.
    """
    return (
        isinstance(error, ApiError)
        and (error.transient or error.status == 401)
        and "ResourceVersionTooLarge" not in error.causes
    )
