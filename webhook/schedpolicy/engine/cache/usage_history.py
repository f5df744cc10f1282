"""Adds up, over time, what each queue uses and what it borrows.

The engine reads no clock, so an account holds totals as of one moment, and the rates at which they have grown since.
The totals are written into the queue's status, from which the next leader takes them over.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import Json
from schedpolicy.api.times import parse_timestamp
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import BOUND
from schedpolicy.engine.cache.queues import Queue, QueueKey
from schedpolicy.engine.dirty import AT_ONCE
from schedpolicy.engine.objects.errors import UNREADABLE
from schedpolicy.engine.objects.requests import PODS

REPORT_SECONDS = 30  # the reported totals change this often at most, since each change is a write of the status
_HOUR = 3600
_FORGOTTEN = 1e-3  # a namespace's account is dropped once it has decayed to so few hours


class Totals(NamedTuple):
    """Resource-hours as of one moment, with CPU in cores and what is measured in bytes in GiB."""

    at: float
    used: Mapping[str, float]
    borrowed: Mapping[str, float]  # decayed; only kept where the queue's parent has a usageHalfLife


@dataclass(slots=True)
class _Account:
    totals: Totals
    using: Mapping[str, float] = field(default_factory=dict)
    borrowing: Mapping[str, float] = field(default_factory=dict)
    half_life: float = 0.0

    def at(self, now: float) -> Totals:
        """The totals at a later time, if the rates have stayed as they are."""
        since, used, borrowed = self.totals
        if (seconds := now - since) <= 0:
            return self.totals
        used = _sum(used, self.using, seconds / _HOUR)
        if not self.half_life:
            return Totals(now, used, {})
        rate = math.log(2) / self.half_life
        left = {name: hours * math.exp(-rate * seconds) for name, hours in borrowed.items()}
        return Totals(now, used, _sum(left, self.borrowing, -math.expm1(-rate * seconds) / rate / _HOUR))


class UsageHistory:
    """Owns an account for each SchedulingQueue, and for each namespace's queue if root has a usageHalfLife.

    After each `reconcile`, every account's rates equal its queue's present usage.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._queues = cluster, cluster.queues
        self._accounts: dict[QueueKey, _Account] = {}
        self._reported: dict[QueueKey, Totals] = {}
        self._reported_at = -math.inf
        cluster.queues.past_borrowing = self._borrowed_share

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._queues.uncounted else None

    def reconcile(self, now: float) -> None:
        """Closes the accounts of the queues whose usage has changed, at their old rates, and notes the new ones."""
        first, self._queues.counting = not self._queues.counting, True
        if first and self._queues.declared:
            self._queues.uncounted.mark_all(queue.key for queue in self._queues.listed(implicit=True))
        if self._queues.uncounted:
            self._cluster.quota.refresh()
            changed = self._queues.uncounted.drain()
            above = [queue.key for each in changed for queue in self._queues.path_of(each)]
            for key in dict.fromkeys(changed + above):
                self._count(key, now)
            if first:
                self._count_the_gap(now)

    def _borrowed_share(self, queue: Queue, now: float) -> float:
        """What the queue has borrowed over time, decayed: in hours of the whole of its dominant resource."""
        account = self._accounts.get(queue.key) or self._stored(queue.name, queue.path[1].spec.half_life, now)
        hours = account.at(now).borrowed
        return queue.dominant_part(
            {name: each * _unit(name) for name, each in hours.items()}, self._cluster.nodes.capacity
        )

    def report(self, now: float) -> Mapping[QueueKey, Totals]:
        """The totals for the queues' status. Those of a queue that uses nothing stay as they are."""
        if now - self._reported_at >= REPORT_SECONDS and self._accounts:
            self._reported_at, before, self._reported = now, self._reported, {}
            for key, account in list(self._accounts.items()):
                totals = account.at(now)
                if key[1]:
                    idle = not account.using and key in before and before[key].used == totals.used
                    self._reported[key] = before[key] if idle else totals
                elif not account.borrowing and max(totals.borrowed.values(), default=0) < _FORGOTTEN:
                    del self._accounts[key]
        # Until a queue is counted, its stored totals must stand, or the leader would erase them.
        stored = self._queues.stored_statuses.items()
        return {
            ("", name): _read(each, now) for name, each in stored if ("", name) not in self._reported
        } | self._reported

    def _count(self, key: QueueKey, now: float) -> None:
        queue, name = self._queues.find(key), key[1]
        parent = queue.path[1] if queue and queue.path[1:] else self._queues.root
        half_life = parent.spec.half_life if parent is not queue else 0.0
        if not (name in self._queues.stored_statuses if name else half_life):
            self._accounts.pop(key, None)
            self._reported.pop(key, None)
            return
        if (account := self._accounts.get(key)) is None:
            account = self._accounts[key] = self._stored(name, half_life, now)
            self._reported_at = -math.inf
        account.totals, account.half_life = account.at(now), half_life
        account.using = self._rates(queue.running().items()) if queue else {}
        account.borrowing = self._rates(self._cluster.quota.excess(queue).items()) if queue and half_life else {}

    def _stored(self, name: str, half_life: float, now: float) -> _Account:
        return _Account(_read(self._queues.stored_statuses.get(name, {}), now), half_life=half_life)

    def _count_the_gap(self, now: float) -> None:
        """Adds what the pods that still run have used since the last leader wrote their queues' status."""
        starts = {
            name: _read(status, now).at
            for name, status in self._queues.stored_statuses.items()
            if "countedAt" in status
        }
        if not starts:
            return
        for pod in self._cluster.pods.values():
            if pod.stage is BOUND and pod.info.ours:
                for queue in pod.queue.path:
                    if (seconds := now - max(starts.get(queue.name, now), pod.bound_at)) > 0:
                        account = self._accounts[queue.key]
                        used = _sum(account.totals.used, self._rates(pod.info.request), seconds / _HOUR)
                        account.totals = account.totals._replace(used=used)

    def _rates(self, amounts: Iterable[tuple[str, int]]) -> dict[str, float]:
        """Leaves out what no node or DeviceClass offers, so that a tenant cannot make an account grow."""
        offered = self._cluster.nodes.capacity
        return {
            name: amount / _unit(name)
            for name, amount in amounts
            if amount > 0 and name != PODS and (offered.get(name) or name.startswith(CLASS_RESOURCE))
        }


def _unit(resource: str) -> int:
    if resource == "cpu":
        return 1000
    return 2**30 if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-") else 1


def _sum(hours: Mapping[str, float], rates: Mapping[str, float], span: float) -> dict[str, float]:
    return {**hours, **{name: hours.get(name, 0.0) + rate * span for name, rate in rates.items()}}


def _read(status: Json, now: float) -> Totals:
    """The totals in a queue's status. Figures that cannot be read start again from zero."""
    figures: list[dict[str, float]] = [{}, {}]
    at = now
    with suppress(*UNREADABLE):
        at = min(parse_timestamp(status.get("countedAt")) or now, now)
    for found, written in zip(figures, (status.get("resourceHours"), status.get("borrowedHours")), strict=True):
        for name, text in (written or {}).items():
            with suppress(*UNREADABLE):
                if 0 <= (hours := float(text)) < math.inf:
                    found[name] = hours
    return Totals(at, *figures)
