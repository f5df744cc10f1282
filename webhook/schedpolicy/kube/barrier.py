"""The part of a reflector that proves that everything up to some moment has come, without listing it all again.

An open watch may be late, or cut without a sign. So at a barrier:

1. The watch is closed, and the kind's version is read. That read is consistent: from Kubernetes 1.31 it also brings
   the API server's watch cache up to that version.
2. A new watch begins with all that was missed, and passes the barrier on reaching that version.
3. A kind's version also rises with writes to other kinds, so there may be no such event. A short watch that ends idle
   passes too.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from schedpolicy.kube.client import ApiError
from schedpolicy.kube.cursor import CATCH_UP_SECONDS, Cursor

IDLE_SECONDS = CATCH_UP_SECONDS / 2


class Barrier:
    """Holds the moment up to which a proof is wanted, and the one up to which the last proof reached."""

    def __init__(self, cursor: Cursor) -> None:
        self.passed = self._wanted = -math.inf  # monotonic times
        self._cursor = cursor
        self._close_watch: Callable[[], None] = lambda: None

    @property
    def due(self) -> bool:
        return self.passed < self._wanted

    def set(self, moment: float) -> None:
        """Asks for a proof up to this moment, and closes the open watch. Any thread may call it."""
        self._wanted = moment
        with suppress(OSError, RuntimeError, ValueError):  # it has just ended
            self._close_watch()

    def watching(self, close: Callable[[], None] | None) -> None:
        """Takes the function that closes the ordinary watch, or None once that has ended."""
        self._close_watch = close or (lambda: None)
        if self.due:
            self._close_watch()

    def reach(self) -> None:
        """Moves the cursor up to now. Raises ApiError."""
        began, cursor = time.monotonic(), self._cursor
        latest = cursor.latest()
        if not (latest + cursor.version).isdecimal():
            raise ApiError(410, "the versions of this kind have no order")  # so it is listed again
        while int(cursor.version) < int(latest) and self._replay(int(latest)):
            pass
        self.passed = began

    def _replay(self, latest: int) -> bool:
        """Reads one short watch, or less if it reaches that version. Returns whether the API server may have more."""
        cursor, busy_at, before = self._cursor, time.monotonic(), self._cursor.version
        for events in cursor.watch(CATCH_UP_SECONDS):
            if events:
                cursor.apply(events)
                busy_at = time.monotonic()
            if int(cursor.version) >= latest:
                return False
        if time.monotonic() - busy_at >= IDLE_SECONDS:
            return False
        if cursor.version == before:
            raise ApiError(0, "the API server closed the watch at once")
        return True
