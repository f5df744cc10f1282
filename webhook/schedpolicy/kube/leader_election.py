"""Leader election by Lease."""

import logging
import math
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path

log = logging.getLogger(__name__)


class Lease:
    """Owns the thread that claims and renews a Lease. At most one replica finds it `held` at any time.

    A leader counts itself out after two thirds of `seconds` without a renewal; a standby waits for all of them.

    Each measures on its own monotonic clock, so clocks need not agree, and a leader that was paused notices at once.
    """

    def __init__(
        self, client: Client, namespace: str, name: str, changed: Callable[[], object], seconds: int = 12
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.term = 0  # rises whenever `held` becomes true: another leader may have acted in between
        self.problem = "the lease has not been read yet"  # why it could not lead if it had to, or nothing
        self.tried = False  # the first claim is over, whatever came of it
        self._client, self._namespace, self._name, self._seconds = client, namespace, name, seconds
        self._changed = changed
        self._valid_until = -math.inf
        self._observed: tuple[Json, float] = {}, 0.0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="lease", daemon=True)

    @property
    def held(self) -> bool:
        """Whether this replica may write now. `changed` is called, from the Lease's thread, soon after it changes."""
        return time.monotonic() < self._valid_until

    def start(self) -> "Lease":
        self._thread.start()
        return self

    def release(self) -> None:
        """Lets a standby take over at once. Call it when no write is under way any more."""
        self._stopped.set()
        self._thread.join()
        if self.held:
            self._valid_until = -math.inf
            with suppress(ApiError):
                lease = self._client.get(self._path, timeout=2)
                if lease["spec"].get("holderIdentity") == self.identity:
                    self._client.replace(
                        self._path, lease | {"spec": lease["spec"] | {"holderIdentity": ""}}, timeout=2
                    )

    @property
    def _path(self) -> str:
        return path("Lease", self._namespace, self._name)

    def _run(self) -> None:
        announced = 0  # the term that the log last said was held, if any
        while not self._stopped.is_set():
            began = time.monotonic()
            try:
                self._claim()
                self.problem = ""
            except ApiError as error:
                if error.status != 409 and str(error) != self.problem:
                    self.problem = str(error)
                    log.warning("cannot claim the lease", extra={"lease": self._name, "error": str(error)})
            except Exception:  # without this thread, the replica would never lead again
                log.exception("cannot claim the lease", extra={"lease": self._name})
            if not self.tried:
                self.tried = True
                self._changed()
            if (term := self.term if self.held else 0) != announced:
                if announced:  # also if the renewal has succeeded, but too late: the next term then follows at once
                    log.info("no longer leading", extra={"lease": self._name})
                if term:
                    log.info("leading", extra={"lease": self._name})
                announced = term
                self._changed()
            # The pause counts from the claim's start, as the term does. A slow answer leaves no time for a whole one.
            self._stopped.wait(began + self._seconds / (6 if self.held else 12) - time.monotonic())

    def _claim(self) -> None:
        """Renews the Lease, or takes it if its holder has been silent for its whole duration. Raises ApiError."""
        began, timeout = time.monotonic(), self._seconds / 4
        lease = self._client.find(self._path, timeout)
        if lease and lease["spec"] != self._observed[0]:
            self._observed = lease["spec"], time.monotonic()
        # A Lease that was deleted still has its holder, who does not know yet.
        spec, since = self._observed
        holder = spec.get("holderIdentity")
        if holder and holder != self.identity and began < since + spec.get("leaseDurationSeconds", self._seconds):
            self._valid_until = -math.inf
            return
        now = format_timestamp(time.time(), micro=True)
        spec = spec | {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds, "renewTime": now}
        if holder != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if lease:
            self._client.replace(self._path, lease | {"spec": spec}, timeout=timeout)
        else:
            body = {"metadata": {"name": self._name}, "spec": spec}
            self._client.create(path("Lease", self._namespace), body, timeout=timeout)
        if not self.held:
            self.term += 1
        self._valid_until = began + self._seconds * 2 / 3
