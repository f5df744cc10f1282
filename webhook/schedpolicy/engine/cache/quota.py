"""The arithmetic of `sharing: quota`: what each queue is guaranteed, and which units those guarantees cover.

A queue covers what its children cover. Then it goes through the other units below it, by priority and then by how long
they have been placed, and covers each that still fits its guarantee. Everything is in whole numbers.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from schedpolicy.api.names import ROOT_QUEUE
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.engine.cache.counters import enrol
from schedpolicy.engine.cache.pods import ACTIVE, RESERVED, Gang, Pod
from schedpolicy.engine.cache.queues import Cover, Queue
from schedpolicy.engine.dirty import DirtySet
from schedpolicy.engine.objects.queue_spec import QueueSpec
from schedpolicy.engine.objects.requests import Amounts, Request, total_of

_Family = tuple[Pod | Gang, Queue | None]  # a pod or a gang, and the topmost queue: the pods that form units together


def guarantees(tree: QueueTree, specs: Mapping[str, QueueSpec]) -> dict[str, Amounts]:
    """Each queue's guarantee under quota: of each resource, its own figure or the sum of its children's, if larger."""
    found: dict[str, Amounts] = {name: {} for name in (ROOT_QUEUE, *tree.parents)}
    for name in reversed(found):
        total = found[name]  # so far, the sum of its children's
        for resource, amount in specs[name].guaranteed.items() if name in specs else ():
            total[resource] = max(total.get(resource, 0), amount)
        if name != ROOT_QUEUE:
            _add(found[tree.parents[name]], total.items())
    return found


@dataclass(eq=False, slots=True)
class Unit:
    """A pod with its hold, or a gang's minimum."""

    pods: tuple[Pod, ...]
    queue: Queue  # the lowest that has all of them
    priority: int
    since: float
    request: Request  # only what is under quota
    minimum: "Unit | None" = None  # of the gang of which this is a further member
    covered_by: Queue | None = None

    @property
    def queues(self) -> tuple[Queue, ...]:
        """Those that could cover it, from its own up to the one below the topmost."""
        path, top = self.queue.path, self.queue.quota
        return path[: path.index(top)] if top and self.request else ()

    def is_covered_at(self, queue: Queue) -> bool:
        return self.covered_by is not None and len(self.covered_by.path) >= len(queue.path)

    def rank(self, queue: Queue) -> tuple[int, float, bool, str]:
        """Its turn in the queue, lowest first. A further member never comes before its minimum."""
        priority = min(self.priority, self.minimum.priority) if self.minimum else self.priority
        for each in self.queue.path[: len(self.queue.path) - len(queue.path)]:
            priority = each.shows(priority)
        return -priority, self.since, self.minimum is not None, self.pods[0].name

    def may_fit(self, queue: Queue, used: Mapping[str, int]) -> bool:
        return all(used.get(name, 0) + amount <= queue.guarantee.get(name, 0) for name, amount in self.request)

    def fits(self, queue: Queue, used: Mapping[str, int]) -> bool:
        return self.may_fit(queue, used) and (self.minimum is None or self.minimum.is_covered_at(queue))


@dataclass(slots=True)
class _Ledger:
    """One queue's part in the cover."""

    own: dict[Unit, None] = field(default_factory=dict)  # the units that it covers, and its children do not
    others: dict[Unit, None] = field(default_factory=dict)  # those below it that it does not cover
    covered: Amounts = field(default_factory=dict)  # with what its children cover
    borrowed: Amounts = field(default_factory=dict)  # what `others` request
    latest: float = 0.0  # no unit in `own` was placed later
    ahead: dict[int, Amounts] = field(default_factory=dict)  # by a newcomer's priority: what is covered before its turn


class Quota:
    """Keeps `pod.cover` up to date. Moves are only noted, and `refresh` does the sums."""

    def __init__(self, set_cover: Callable[[Pod, Cover | None], None]) -> None:
        self.now = 0.0  # of the latest call of `Engine.schedule`
        self._set_cover = set_cover
        self._moved: DirtySet[Pod] = DirtySet()
        self._families: DirtySet[_Family] = DirtySet()
        self._unsettled: DirtySet[Queue] = DirtySet()  # whose ledger must be gone through again
        self._changed: DirtySet[Unit] = DirtySet()
        self._family_of: dict[Pod, _Family] = {}
        self._members: dict[_Family, dict[Pod, None]] = {}
        self._units: dict[_Family, list[Unit]] = {}
        self._ledgers: defaultdict[Queue, _Ledger] = defaultdict(_Ledger)

    @property
    def stale(self) -> bool:
        return bool(self._moved or self._families)

    def note(self, pod: Pod) -> None:
        self._moved.mark(pod)

    def note_gang(self, gang: Gang) -> None:
        """Its minimum may have changed."""
        if self._units and (pod := next(iter(gang.placed), None)) in self._family_of:
            self._families.mark(self._family_of[pod])

    def reset(self, pods: Iterable[Pod]) -> None:
        """After a change to the queues. `pods` has every placed pod under quota."""
        for pod in self._family_of:
            self._set_cover(pod, None)
        for each in (self._families, self._family_of, self._members, self._units, self._ledgers):
            each.clear()
        self._moved.mark_all(pods)

    def refresh(self) -> None:
        for pod in self._moved.drain():
            self._file(pod)
        for family in self._families.drain():
            self._regroup(family)
        for queue in sorted(self._unsettled.drain(), key=lambda queue: -len(queue.path)):
            self._settle(queue)
        for unit in self._changed.drain():
            cover = Cover(unit.covered_by, unit.priority, bool(unit.request))
            for pod in unit.pods:
                self._set_cover(pod, cover)

    def borrowed(self, queue: Queue) -> Amounts:
        """What the units below the queue request beyond its cover."""
        return self._ledgers[queue].borrowed if queue in self._ledgers else {}

    def excess(self, queue: Queue) -> Amounts:
        """What the queue borrows under quota, and elsewhere what it uses beyond its guarantee."""
        if queue.quota and queue.quota is not queue and queue.quota.guarantee:
            return self.borrowed(queue)
        return {name: amount - queue.spec.guaranteed.get(name, 0) for name, amount in queue.running().items()}

    def minimum_of(self, pod: Pod) -> Pod | None:
        """For a member beyond its gang's minimum, a pod of that minimum."""
        minimum = self._units[self._family_of[pod]][0] if pod in self._family_of else None
        return minimum.pods[0] if minimum and pod not in minimum.pods else None

    def would_cover(self, pods: Sequence[Pod]) -> Cover | None:
        """The cover that these pods would get if they were placed together, with nobody removed."""
        top = pods[0].queue.quota
        if top is None:
            return None
        placed = self._units.get(_family(pods[0]), [])
        joining = [pod for pod in pods if pod.queue.quota is top]
        gang, minimum = pods[0].gang, placed[0] if placed else None
        if minimum and gang and gang.lacking > 0:
            unit, replaced = _unit([*minimum.pods, *joining], top), minimum
        else:
            unit, replaced = _unit(joining, top, minimum), None
        by = next((queue for queue in unit.queues if self._would_fit(unit, queue, replaced)), None)
        return Cover(by, unit.priority, bool(unit.request))

    def headroom(self, queue: Queue, priority: int) -> Amounts:
        """The largest new unit that the queue would cover, of this priority as the queue sees it."""
        used, names = self._ahead_of_newcomer(queue, -priority), queue.quota.guarantee if queue.quota else ()
        return {name: max(queue.guarantee.get(name, 0) - used.get(name, 0), 0) for name in names}

    def fits_beside_all(self, pods: Sequence[Pod], queue: Queue) -> bool:
        """Whether the queue could cover these pods and still cover all that it does now."""
        return queue.quota is not None and _unit(pods, queue.quota).may_fit(queue, self._ledgers[queue].covered)

    def _would_fit(self, unit: Unit, queue: Queue, replaced: Unit | None = None) -> bool:
        ledger = self._ledgers[queue]
        if unit.fits(queue, ledger.covered):
            return True
        rank = unit.rank(queue)
        if unit.since > ledger.latest and not replaced:
            return unit.fits(queue, self._ahead_of_newcomer(queue, rank[0]))
        return unit.fits(
            queue, self._ahead(queue, lambda other: other is replaced or other.rank(queue) > rank, replaced)
        )

    def _ahead_of_newcomer(self, queue: Queue, turn: int) -> Amounts:
        known = self._ledgers[queue].ahead
        if turn not in known:
            known[turn] = self._ahead(queue, lambda other: other.rank(queue)[0] > turn)
        return known[turn]

    def _ahead(self, queue: Queue, is_behind: Callable[[Unit], bool], replaced: Unit | None = None) -> Amounts:
        ledger = self._ledgers[queue]
        used = dict(ledger.covered)
        for other in {*ledger.own, replaced}:
            if other and other.is_covered_at(queue) and is_behind(other):
                _add(used, other.request, -1)
        return used

    def _file(self, pod: Pod) -> None:
        if old := self._family_of.pop(pod, None):
            del self._members[old][pod]
            self._families.mark(old)
        if pod.node and pod.occupancy & (ACTIVE | RESERVED) and pod.queue.quota:
            family = self._family_of[pod] = _family(pod)
            self._members.setdefault(family, {})[pod] = None
            self._families.mark(family)
        else:
            self._set_cover(pod, None)

    def _regroup(self, family: _Family) -> None:
        old, new = self._units.pop(family, []), _units_of(family, self._members.get(family, {}))
        if list(map(_facts, old)) == list(map(_facts, new)):  # a trial has moved them, and moved them back
            new = old
        else:
            for unit in reversed(old):
                self._remove(unit)
            for unit in new:
                self._insert(unit)
        self._changed.mark_all(new)
        if new:
            self._units[family] = new
        else:
            self._members.pop(family, None)

    def _insert(self, unit: Unit) -> None:
        """It usually changes nobody else's cover. Where it may, that queue and those above are settled anew."""
        doubtful = False
        for queue in unit.queues:
            ledger = self._ledgers[queue]
            doubtful |= queue in self._unsettled
            if not doubtful and not unit.covered_by and unit.fits(queue, ledger.covered):
                unit.covered_by = queue
            elif not doubtful and not unit.may_fit(queue, ledger.covered):
                doubtful = bool(unit.covered_by) or self._would_fit(unit, queue)
            self._enter(unit, queue, 1)
            if doubtful:
                self._unsettled.mark(queue)

    def _remove(self, unit: Unit) -> None:
        doubtful = False
        for queue in unit.queues:
            self._enter(unit, queue, -1)
            doubtful |= unit.is_covered_at(queue) and bool(self._ledgers[queue].others)
            if doubtful:
                self._unsettled.mark(queue)

    def _enter(self, unit: Unit, queue: Queue, sign: int) -> None:
        ledger = self._ledgers[queue]
        if not unit.is_covered_at(queue):
            enrol(ledger.others, unit, sign)
            _add(ledger.borrowed, unit.request, sign)
            return
        _add(ledger.covered, unit.request, sign)
        ledger.ahead.clear()
        if unit.covered_by is queue:
            enrol(ledger.own, unit, sign)
            ledger.latest = max(ledger.latest, unit.since)

    def _settle(self, queue: Queue) -> None:
        """Its children must be settled."""
        ledger = self._ledgers[queue]
        used = dict(ledger.covered)
        for unit in ledger.own:
            _add(used, unit.request, -1)
        contenders = [*ledger.own, *(unit for unit in ledger.others if unit.may_fit(queue, used))]
        for unit in sorted(contenders, key=lambda unit: unit.rank(queue)):
            if fits := unit.fits(queue, used):
                _add(used, unit.request)
            if fits != (unit.covered_by is queue):
                for each in unit.queues:
                    self._enter(unit, each, -1)
                unit.covered_by = queue if fits else None
                for each in unit.queues:
                    self._enter(unit, each, 1)
                self._changed.mark(unit)


def _family(pod: Pod) -> _Family:
    owner = pod.owner or pod
    return owner.gang or owner, pod.queue.quota


def _units_of(family: _Family, pods: Collection[Pod]) -> list[Unit]:
    """A gang's minimum is its longest placed members, with every placeholder."""
    gang, top = family
    if not pods or top is None:
        return []
    if not isinstance(gang, Gang) or not gang.minimum:
        return [_unit(sorted(pods, key=_seniority), top)]
    ordered = sorted(pods, key=_seniority)
    members, by_role = gang.needed_first([pod for pod in ordered if not pod.owner], Counter())
    further = members[max(gang.minimum - gang.succeeded, by_role, 1) :]
    minimum = _unit(sorted(set(pods).difference(further), key=_seniority), top)
    return [minimum, *(_unit([pod], top, minimum) for pod in further)]


def _seniority(pod: Pod) -> tuple[bool, float, str]:
    return pod.owner is not None, pod.since, pod.name


def _unit(pods: Sequence[Pod], top: Queue, minimum: Unit | None = None) -> Unit:
    paths = {pod.queue.path for pod in pods}
    queue = next(each for each in pods[0].queue.path if all(each in path for path in paths))
    request = total_of(pod.info.request for pod in pods).items()
    return Unit(
        tuple(pods),
        queue,
        min(pod.info.priority for pod in pods),
        min((pod.owner or pod).since or math.inf for pod in pods),
        tuple((name, amount) for name, amount in request if name in top.guarantee),
        minimum,
    )


def _facts(unit: Unit) -> Hashable:
    return unit.pods, unit.queue, unit.priority, unit.since, unit.request


def _add(total: Amounts, request: Iterable[tuple[str, int]], sign: int = 1) -> None:
    for name, amount in request:
        total[name] = total.get(name, 0) + sign * amount
