"""Tells an API server that is away, when the cache is the best that anyone has, from watches that alone are stuck."""

import time
from collections.abc import Sequence

from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.reflector import Reflector

# A review waits this long for a broken watch to catch up. Without that, it is answered from a cache up to this old.
CATCH_UP_SECONDS = 3
MAX_AGE_SECONDS = 10
# A working watch shows that it works more often than this.
SILENCE_SECONDS = 7


class Stale(Exception):
    """The cache may be far behind what the API server knows."""


class Freshness:
    """Decides from the reflectors whether a review may be answered, and whether the replica should leave."""

    def __init__(self, client: Client, reflectors: Sequence[Reflector]) -> None:
        self._client, self._reflectors = client, reflectors
        self._answering_since: float | None = None
        self._refused = False

    def ensure(self) -> None:
        """Waits for broken watches before a verdict for an API server, which is evidently not away. Raises Stale."""
        broken = [reflector for reflector in self._reflectors if not reflector.connected.is_set()]
        if not broken:
            return
        deadline = time.monotonic() + CATCH_UP_SECONDS
        for reflector in broken:
            reflector.hurry()
        for reflector in broken:
            if not reflector.connected.wait(max(0, deadline - time.monotonic())) and reflector.age > MAX_AGE_SECONDS:
                self._refused = True
                raise Stale(f"its watch of {reflector.kind} objects is broken, so it may not know today's policies")

    def stuck(self) -> list[str]:
        """Returns the kinds whose watch has long been silent, though the API server was there. Call it every second."""
        silent = [reflector.kind for reflector in self._reflectors if reflector.silence > SILENCE_SECONDS]
        self._refused = self._refused and not all(reflector.connected.is_set() for reflector in self._reflectors)
        if silent and self._answers():
            self._answering_since = self._answering_since or time.monotonic()
        else:
            self._answering_since = None
        overdue = self._answering_since is not None and time.monotonic() - self._answering_since > SILENCE_SECONDS
        return silent if overdue or self._refused else []

    def _answers(self) -> bool:
        try:
            self._client.get("/version", timeout=1)
        except ApiError as error:
            return 0 < error.status < 500
        return True
