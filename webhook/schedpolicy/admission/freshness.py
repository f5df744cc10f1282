"""Tells an API server that is away, when the cache is the best that anyone has, from watches that alone are stuck."""

import math
import time
from collections.abc import Sequence

from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.informer import Informer

# A review waits this long for a broken watch to catch up with an API server that answers.
CATCH_UP_SECONDS = 3
PROBE_SECONDS = 1


class Stale(Exception):
    """The cache may be behind what the API server knows."""


class Freshness:
    def __init__(self, client: Client, informers: Sequence[Informer], patience: float) -> None:
        self._client, self._informers, self._patience = client, informers, patience
        self._probed = -math.inf
        self._answering_since: float | None = None

    def ensure(self) -> None:
        """Called before each verdict. Raises Stale."""
        broken = self._broken()
        if not broken or not self._answers():
            return
        deadline = time.monotonic() + CATCH_UP_SECONDS
        for informer in broken:
            informer.hurry()
        for informer in broken:
            if not informer.connected.wait(deadline - time.monotonic()):
                raise Stale(f"its watch of {informer.kind} objects is broken, so it may not know today's policies")

    def stuck(self) -> list[str]:
        """The kinds whose watch has not worked for a while, though the API server answered all that time."""
        broken = self._broken()
        if not broken:
            self._answering_since, self._probed = None, -math.inf
        elif self._answers() and time.monotonic() - (self._answering_since or math.inf) > self._patience:
            return [informer.kind for informer in broken]
        return []

    def _broken(self) -> list[Informer]:
        return [informer for informer in self._informers if not informer.connected.is_set()]

    def _answers(self) -> bool:
        """A failure is believed only briefly: the next review may come from an API server that has just returned."""
        if time.monotonic() - self._probed > (PROBE_SECONDS if self._answering_since else 0.05):
            try:
                self._client.get("/version", PROBE_SECONDS)
                self._answering_since = self._answering_since or time.monotonic()
            except ApiError as error:
                refused = error.status in (401, 403, 429)
                self._answering_since = (self._answering_since or time.monotonic()) if refused else None
            self._probed = time.monotonic()
        return self._answering_since is not None
