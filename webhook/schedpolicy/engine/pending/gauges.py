"""Limits in the queues that move with their usage. A waiting pod is tried again when one passes its request."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.counters import Codes
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.pods import RESERVED, Pod
from schedpolicy.engine.cache.queues import Queue, seen_through
from schedpolicy.engine.cache.units import is_device, judged_request
from schedpolicy.engine.dirty import DirtySet
from schedpolicy.engine.events import recheck
from schedpolicy.engine.objects.requests import PODS, Amounts
from schedpolicy.engine.pending.table import Table
from schedpolicy.engine.preemption.laws import Preemptor


class Gauge(Protocol):
    """A limit on a pod's request that moves with the usage of one queue."""

    @property
    def queue(self) -> Queue:
        """Whose usage moves it."""

    def level(self, cluster: Cluster) -> Mapping[str, float]:
        """The largest request that is within it. It does not limit the resources that it leaves out."""


@dataclass(frozen=True, slots=True)
class MaxRoom:
    """What is left of the queue's max."""

    queue: Queue

    def level(self, cluster: Cluster) -> Mapping[str, float]:
        return {name: max(self.queue.room(name), 0) for name in self.queue.spec.max}


@dataclass(frozen=True, slots=True)
class MaxRoomAtBest:
    """What would be left of the max if every reservation gave way, and under quota every possible victim."""

    queue: Queue
    powers: Hashable
    preemptor: Preemptor = field(compare=False)

    def level(self, cluster: Cluster) -> Mapping[str, float]:
        queue, preemptor, index = self.queue, self.preemptor, cluster.victim_index
        room: dict[str, float] = {name: queue.room(name) + queue.reserved.total.get(name, 0) for name in queue.spec.max}
        if preemptor.under_quota and any(map(preemptor.outranks, cluster.nominated)):
            return dict.fromkeys(room, np.inf)
        if preemptor.under_quota and any(map(preemptor.may_evict, (*index.samples(preemptor.queues), *index.leaving))):
            # A member beyond a gang's minimum can go with that minimum, whatever its own band.
            slots = index.where(lambda band: queue in band.queue.path, preemptor.queues)
            slots &= index.where(preemptor.may_evict, preemptor.queues) | index.costly_to_evict
            for name in room:
                room[name] += queue.usage.leaving.get(name, 0) + index.requests(name)[slots].sum() * (1 + 1e-9)
        return {name: max(amount, 0) for name, amount in room.items()}


@dataclass(frozen=True, slots=True)
class UnusedGuarantee:
    """What the queue could still take back by preemption, as `laws.takes_back_guarantee` judges it."""

    queue: Queue

    def level(self, cluster: Cluster) -> Mapping[str, float]:
        used, below = self.queue.usage.staying(), self.queue.share() < 1
        return {
            name: amount - used.get(name, 0) if below else -1 for name, amount in self.queue.spec.guaranteed.items()
        }


@dataclass(frozen=True, slots=True)
class Headroom:
    """What the queue would cover under quota."""

    queue: Queue
    priority: int  # as the queue sees it
    devices: bool  # the unit is judged by its devices alone
    beside_all: bool  # and the queue would go on covering all that it does

    def level(self, cluster: Cluster) -> Mapping[str, float]:
        room = cluster.quota.headroom(self.queue, self.priority, self.beside_all)
        return {name: amount for name, amount in room.items() if is_device(name) == self.devices}


@dataclass(frozen=True, slots=True)
class SavedCover:
    """A gauge that every request is within until a reservation's pods would no longer be covered as they were.

    Their cover keeps others out of the saved room, and any placement in their queues can take it away.
    """

    queue: Queue  # the topmost of those that they share with
    pods: tuple[Pod, ...]
    covered_by: Queue

    def level(self, cluster: Cluster) -> Mapping[str, float]:
        saved = all(pod.node and pod.occupancy is RESERVED for pod in self.pods)  # if not, the freed room tells
        unit = cluster.quota.would_be(self.pods) if saved else None
        return {PODS: 0 if unit and unit.covered_by is not self.covered_by else np.inf}


def standing_gauges(members: Sequence[Pod]) -> list[Gauge]:
    """All that `Preemptor.is_outdated` goes by, for pods of one queue whose gang has no member placed."""
    path, top = members[0].queue.path, members[0].queue.quota
    priority = min(pod.info.priority for pod in members)
    gauges: list[Gauge] = [UnusedGuarantee(queue) for queue in path if queue.spec.guaranteed]
    if top and (request := judged_request(members, top)):
        for depth, queue in enumerate(path[: path.index(top)]):
            seen, devices = seen_through(path[:depth], priority), is_device(request[0][0])
            gauges += [Headroom(queue, seen, devices, beside_all) for beside_all in (False, True) if queue.guarantee]
    return gauges


def is_within(request: Amounts, level: Mapping[str, float]) -> bool:
    return all(float(request.get(name, 0)) <= float(amount) for name, amount in level.items())


class Readings:
    """Remembers whether each request was within each of its gauges when it began to wait. Requests go by number."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._table: Table[tuple[int, int]] = Table(float)  # the request's number, and the gauge's code
        self._gauges: Codes[Gauge] = Codes()
        self._by_number: dict[int, list[int]] = {}
        self._by_queue: dict[Queue, dict[int, None]] = {}
        self.moved: DirtySet[int] = DirtySet()  # the gauges that may have passed a request

    def add(self, number: int, gauges: Sequence[Gauge], request: Amounts) -> None:
        self._by_number[number] = codes = [self._gauges.acquire(gauge) for gauge in gauges]
        for gauge, code in zip(gauges, codes, strict=True):
            level = gauge.level(self._cluster)
            facts = {_GAUGE: code, _NUMBER: number, _WITHIN: is_within(request, level)}
            self._table.add((number, code), facts | {name: request.get(name, 0) for name in level})
            self._by_queue.setdefault(gauge.queue, {})[code] = None
            self._cluster.events.listen(self, [recheck(gauge.queue)], DirtySet())

    def remove(self, number: int) -> None:
        for code in self._by_number.pop(number, ()):
            self._table.remove((number, code))
            queue = self._gauges.values[code].queue
            if self._gauges.release(code):
                self.moved.pop(code, None)
                del self._by_queue[queue][code]
                if not self._by_queue[queue]:
                    del self._by_queue[queue]
                    self._cluster.events.forget(self, [recheck(queue)])

    def note(self, queue: Queue) -> None:
        self.moved.mark_all(self._by_queue.get(queue, ()))

    def passed(self) -> list[Numbers]:
        """The numbers of the requests that a gauge has passed, in either direction."""
        found, table = [], self._table
        for code in list(self.moved):
            rows = np.flatnonzero(table[_GAUGE] == code)
            within = np.ones(len(rows), np.bool_)
            for name, amount in self._gauges.values[code].level(self._cluster).items():
                within &= table[name].take(rows) <= float(amount)
            if len(rows := rows[within != table[_WITHIN].take(rows)]):
                found.append(table[_NUMBER].take(rows).astype(np.intp))
            else:
                del self.moved[code]
        return found


_GAUGE, _NUMBER, _WITHIN = range(3)  # the columns that are not resources
