"""A queue and an application, with what each uses."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from schedpolicy.engine.objects.queue_spec import PLAIN
from schedpolicy.engine.objects.requests import PODS, Amounts, Usage

QueueKey = tuple[str, str]  # a namespace for its implicit queue, or else a name


class Queue:
    """A SchedulingQueue, one that pods name but that does not exist, or (without a name) a namespace's implicit one."""

    def __init__(self, namespace: str, name: str) -> None:
        self.key = self.namespace, self.name = namespace, name
        self.spec = PLAIN
        self.path: tuple[Queue, ...] = (self,)  # up to root
        self.missing = ""  # why its pods must wait
        self.own = Usage()
        self.usage = Usage()  # with the queues below it
        self.pending: Counter[int] = Counter()  # its own pending pods, by priority
        self.pods = 0
        # Of the lingering pods, those of a reservation and the nominees, each with the queues below it.
        self.lingering, self.reserved, self.nominated = Usage(), Usage(), Usage()
        self.guarantee: Amounts = {}  # under quota, where its children's add up
        self.ranks_as = self  # in preemption, where one queue stands in for all the implicit ones
        self.quota: Queue | None = None  # if it shares by quota: the topmost of the queues that it shares with
        # Inherited:
        self.patience = math.inf  # the reserveAfter that holds for it
        self.reserving: Queue | None = None  # the nearest that sets reserveAfter
        self.min_runtime = 0.0
        self.auto_gangs = False

    def attach(self, parent: "Queue | None", top: "Queue | None") -> None:
        spec = self.spec
        self.path = (self, *parent.path) if parent else (self,)
        self.quota = top
        self.reserving = self if spec.reserve_after is not None else parent and parent.reserving
        inherited = parent.patience if parent else math.inf
        self.patience = inherited if spec.reserve_after is None else spec.reserve_after
        self.min_runtime = parent.min_runtime if parent and spec.min_runtime is None else spec.min_runtime or 0.0
        self.auto_gangs = parent.auto_gangs if parent and spec.auto_gangs is None else bool(spec.auto_gangs)

    def room(self, resource: str, later: bool = False) -> float:
        """What is left of its max, now or once the terminating pods are gone."""
        used = self.usage.total.get(resource, 0) + self.reserved.total.get(resource, 0)
        if later:
            used -= self.usage.leaving.get(resource, 0) - self.lingering.total.get(resource, 0)
        return self.spec.max.get(resource, math.inf) - used

    def running(self) -> Amounts:
        """Its usage without that of the nominees, who have yet to get their room."""
        return {name: amount - self.nominated.total.get(name, 0) for name, amount in self.usage.total.items()}

    def dominant_part(self, amounts: Mapping[str, float], capacity: Mapping[str, int]) -> float:
        """The largest part of any resource. Devices that no node lists are measured against their guarantees."""
        guarantee, largest = self.quota.guarantee if self.quota else {}, 0.0
        for name, amount in amounts.items():
            if name != PODS or name in guarantee:
                largest = max(largest, amount / (capacity.get(name) or guarantee.get(name) or 1))
        return largest

    def shows(self, priority: int) -> int:
        """What a priority inside the queue is worth among the queue's siblings."""
        return self.spec.offset + (0 if self.spec.fence else priority)

    def share(self, more: Mapping[str, int] | None = None, sign: int = 1, under_quota: bool = False) -> float:
        """Its largest usage ÷ guaranteed, optionally with some more or less usage. Without a guarantee, infinity."""
        guarantee = self.guarantee if under_quota else self.spec.guaranteed
        if not guarantee:
            return math.inf
        used, largest = self.usage.staying(), 0.0
        for name, guaranteed in guarantee.items():
            if amount := used.get(name, 0) + (sign * more.get(name, 0) if more else 0):
                largest = max(largest, amount / guaranteed if guaranteed else math.inf)
        return largest

    def __repr__(self) -> str:
        return self.name or f"({self.namespace})"


def common_queue(queue: Queue, other: Queue) -> Queue:
    """The lowest queue that has both at or below it."""
    return next(each for each in queue.path if each in other.path)


def below_common(queue: Queue, other: Queue) -> list[Queue]:
    """A queue and its ancestors, up to but without the lowest one that it has in common with the other."""
    return [each for each in queue.path if each not in other.path]


def seen_through(queues: Iterable[Queue], priority: int) -> int:
    """A priority as it comes out of these queues: offsets are added on the way up, and a fence shows only its own."""
    for queue in queues:
        priority = queue.shows(priority)
    return priority


class Cover(NamedTuple):
    """How a pod's unit stands under quota. A unit is a pod with its hold, or a gang's minimum."""

    by: Queue | None  # the lowest queue whose guarantee covers it; those above that one do too, but for the topmost
    priority: int
    under_quota: bool = True  # it requests something that a guarantee lists


class Application:
    """The pods that take their turn in a queue as one, such as those of a Job or a gang."""

    __slots__ = ("age", "ages", "key", "usage")

    def __init__(self, key: tuple[str, str, str]) -> None:
        self.key = key  # its namespace, its name, and what tells it from others with that name
        self.ages: dict[float, int] = {}  # its pods, by creation time
        self.age = math.inf
        self.usage = Usage()
