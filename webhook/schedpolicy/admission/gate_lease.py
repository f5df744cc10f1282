"""Tells from the controller's Lease whether one is at work, since with gates on a change to a policy waits for it."""

import math
import time

from schedpolicy.api.gates import LEASE
from schedpolicy.api.names import Json
from schedpolicy.api.times import parse_timestamp
from schedpolicy.kube.client import Client
from schedpolicy.kube.handlers import ByKey, ObjectKey
from schedpolicy.kube.reflector import Reflector

STALE_SECONDS = 12  # longer than a standby takes to replace a leader that died


class GateLease:
    """Follows the controller's Lease, and holds when it was last renewed."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.reflector = Reflector(client, "Lease", ByKey(self._take), namespace, fields=f"metadata.name={LEASE}")
        self._name = f"{namespace}/{LEASE}"
        self._renewed = -math.inf

    def _take(self, key: ObjectKey, found: Json | None) -> None:
        renewed = found and found["spec"].get("renewTime")
        self._renewed = parse_timestamp(renewed) if renewed else -math.inf

    @property
    def age(self) -> float:
        return time.time() - self._renewed

    def warnings(self) -> list[str]:
        """Returns the warning for whoever changes a policy or an exception while no controller runs."""
        if self.age <= STALE_SECONDS or not self.reflector.synced.is_set():
            return []
        cause = f"gates are on, but no controller renews the Lease {self._name}"
        return [f"{cause}: until one runs and this change is Ready, pods that break it may be admitted"]
