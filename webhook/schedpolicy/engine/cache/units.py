"""The units that guarantees cover: a pod with its hold, a gang's minimum, or one member beyond that minimum."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from schedpolicy.engine.cache.pods import PLACEHOLDER, PROMISED, Gang, Pod
from schedpolicy.engine.cache.queues import Cover, Queue, seen_through
from schedpolicy.engine.objects.requests import Request, total_of

Family = tuple[Pod | Gang, Queue | None]  # a pod or a gang, and the topmost queue: the pods that form units together
Rank = tuple[int, float, bool, str]


@dataclass(eq=False, slots=True)
class Unit:
    """Pods that are covered together or not at all. They are placed, about to be, or `waiting` in a line."""

    pods: tuple[Pod, ...]
    name: str
    queue: Queue  # the lowest that has all of them
    queues: tuple[Queue, ...]  # those that could cover it, from its own up to the one below the topmost
    home: Queue | None  # the lowest of those that is guaranteed something that it requests
    priority: int
    since: float  # when it was placed, or infinity
    age: float  # what counts as that in its home: its creation, if it had waited for `reserveAfter` by then
    request: Request  # only what it is judged by
    minimum: "Unit | None" = None  # of the gang of which this is a further member
    covered_by: Queue | None = None
    waiting: bool = False

    @property
    def cover(self) -> Cover:
        return Cover(self.covered_by, self.priority, bool(self.request))

    def is_covered_at(self, queue: Queue) -> bool:
        return self.covered_by is not None and len(self.covered_by.path) >= len(queue.path)

    def rank(self, queue: Queue) -> Rank:
        """Its turn in the queue, lowest first. A further member never comes before its minimum."""
        priority = min(self.priority, self.minimum.priority) if self.minimum else self.priority
        if queue is not self.queue:
            priority = seen_through(self.queue.path[: len(self.queue.path) - len(queue.path)], priority)
        time = self.age if queue is self.home else self.since
        if minimum := self.minimum:  # it has another home, if only one of the two requests devices
            time = max(time, minimum.age if queue is minimum.home else minimum.since)
        return -priority, time, minimum is not None, self.name

    def may_fit(self, queue: Queue, used: Mapping[str, int]) -> bool:
        """Whether its request fits the queue's guarantee beside what is used."""
        return all(used.get(name, 0) + amount <= queue.guarantee.get(name, 0) for name, amount in self.request)

    def fits(self, queue: Queue, used: Mapping[str, int]) -> bool:
        """Whether it may fit, and its gang's minimum is covered there too."""
        return self.may_fit(queue, used) and (self.minimum is None or self.minimum.is_covered_at(queue))

    def is_like(self, other: "Unit") -> bool:
        return self._facts() == other._facts()

    def _facts(self) -> object:
        pods = [pod for pod in self.pods if not pod.owner] if self.waiting else self.pods
        return pods, self.queue, self.priority, self.since, self.age, self.request


def is_device(resource: str) -> bool:
    """Whether it is an extended resource or a DeviceClass, as opposed to CPU, memory and the like."""
    return "/" in resource


def judged_request(pods: Collection[Pod], top: Queue) -> Request:
    """What these pods request under quota: their devices if they have any, and otherwise the rest."""
    promised = [pod.surplus for pod in pods if pod.surplus and pod.node and pod.occupancy & PROMISED]
    total = total_of([*(pod.info.request for pod in pods), *promised])
    listed = [(name, amount) for name, amount in total.items() if name in top.guarantee]
    return tuple([each for each in listed if is_device(each[0])] or listed)


def family_of(pod: Pod) -> Family:
    owner = pod.owner or pod
    return owner.gang or owner, pod.queue.quota


def unit_of(pods: Sequence[Pod], top: Queue, now: float, minimum: Unit | None = None) -> Unit:
    """Makes one unit of these pods, placed or not."""
    queue = pods[0].queue
    for other in {pod.queue for pod in pods}:
        while queue not in other.path:
            queue = queue.path[1]
    request = judged_request(pods, top)
    queues = queue.path[: queue.path.index(top)] if request else ()
    home = next((each for each in queues if any(each.guarantee.get(name) for name, _ in request)), None)
    age = since = min((pod.owner or pod).since or math.inf for pod in pods)
    created = max(pod.info.created for pod in pods)
    if (now if since == math.inf else since) >= created + queue.patience:
        age = min(since, created + 1)  # a timestamp drops the fraction, and what was placed in that second came first
    name, priority = min((pod.owner or pod).name for pod in pods), min(pod.info.priority for pod in pods)
    age = max(age, minimum.age) if minimum else age
    return Unit(tuple(pods), name, queue, queues, home, priority, since, age, request, minimum)


def units_of(family: Family, pods: Collection[Pod], now: float) -> list[Unit]:
    """Groups a family's placed pods. A gang's minimum is its longest placed members, with every placeholder."""
    gang, top = family
    if not pods or top is None:
        return []
    ordered = sorted(pods, key=_seniority)
    if not isinstance(gang, Gang) or not gang.minimum:
        return [unit_of(ordered, top, now)]
    members, by_role = gang.needed_first([pod for pod in ordered if not pod.owner], Counter())
    further = members[max(gang.minimum - gang.succeeded, by_role, 1) :]
    minimum = unit_of(sorted(set(pods).difference(further), key=_seniority), top, now)
    return [minimum, *(unit_of([pod], top, now, minimum) for pod in further)]


def _seniority(pod: Pod) -> tuple[bool, float, str]:
    return pod.owner is not None, pod.since, pod.name


def unit_pods(pod: Pod) -> list[Pod]:
    """The pods that the next attempt for this pending pod would most likely place, with stand-ins for its hold."""
    gang, pods = pod.gang, [pod]
    if gang and gang.lacking > 1 and not gang.is_incomplete:
        pods = sorted(gang.pending, key=lambda each: (-each.info.priority, each.info.created, each.name))
        pods = gang.needed_first(pods, gang.placed_roles)[0][: gang.lacking]
    owner = next((each for each in pods if each.info.grouping.task_groups), None)
    if owner and not owner.app.usage.total:
        present = Counter(each.info.grouping.task_group for each in pods)
        for group in owner.info.grouping.task_groups:
            missing = max(group.min_member - present[group.name], 0)
            request = tuple((name, amount * missing) for name, amount in group.request if missing)
            pods.append(hold := Pod("", group.name, owner.info._replace(request=request), PLACEHOLDER))
            hold.queue, hold.owner = owner.queue, owner
    return pods
