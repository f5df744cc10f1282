"""The part of a reflector that keeps it up to date while the API server is too busy to open watches.

A short watch shows within seconds that it was cut, but opening the next one waits in the API server's queues. An open
watch does not. So a long one, the spare, runs beside them, and whichever is first delivers an event. The spare alone is
trusted only while the API server is evidently reachable and busy.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence

from schedpolicy.api.names import Json
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.cursor import Cursor

log = logging.getLogger(__name__)

# Spares overlap by half, so there is always one with at least half of this left.
SPARE_SECONDS = 180
PROBE_SECONDS = 2


class Spares:
    """Owns the spare watches. Every event reaches the sink once and in order, whichever watch brings it."""

    def __init__(self, client: Client, cursor: Cursor, connected: threading.Event) -> None:
        """`connected` is the reflector's. It is set while a spare stands in, and cleared when that one ends."""
        self.standing_in = False
        self.open: set[threading.Thread] = set()  # those that are trusted
        self._client, self._cursor, self._connected = client, cursor, connected
        self._next = -math.inf

    def renew(self) -> None:
        """Opens another spare if one is due."""
        if time.monotonic() >= self._next:
            self._next = time.monotonic() + SPARE_SECONDS / 2
            threading.Thread(target=self._run, name="spare watch", daemon=True).start()

    def drop(self) -> None:
        """Stops trusting the spares that are open."""
        with self._cursor.lock:
            self.open.clear()
            self._next = -math.inf

    def apply(self, events: Sequence[Json], trusted: Callable[[], bool] = lambda: True) -> None:
        """Gives the sink those of the events that no other watch has brought."""
        with self._cursor.lock:
            seen = int(self._cursor.version)
            if trusted():
                self._cursor.apply(
                    [each for each in events if int(each["object"]["metadata"]["resourceVersion"]) > seen]
                )

    def stand_in(self, error: Exception, opened: bool) -> bool:
        """Whether a spare makes up for a short watch that has failed. `opened` tells that it had been accepted."""
        unopened = isinstance(error, ApiError) and error.status in (0, 429) and not opened
        # The API server never queues /livez.
        busy = unopened and self.open and self._client.healthy("/livez", PROBE_SECONDS)
        with self._cursor.lock:
            self.standing_in = bool(busy and self.open)
            if self.standing_in:
                self._connected.set()
            elif not unopened:  # what cut the short watch has likely cut the spares
                self.drop()
            return self.standing_in

    def _run(self) -> None:
        spare, batches = threading.current_thread(), self._cursor.watch(SPARE_SECONDS)
        try:
            next(batches, None)
            self.open.add(spare)
            for events in batches:
                self.apply(events, lambda: spare in self.open)
                if spare not in self.open:
                    break
        except ApiError as error:
            log.debug("a spare watch failed", extra={"error": str(error)})
        finally:
            with self._cursor.lock:
                self.open.discard(spare)
                if not self.open:
                    self._next = -math.inf
                    if self.standing_in:
                        self.standing_in = False
                        self._connected.clear()
