"""Cover: which queues share by quota, what each is guaranteed, and which units those guarantees cover.

1. The placed and nominated pods form units (`units.py`).
2. From the leaves up, each queue below the topmost covers what its children cover.
3. It then goes through the other units below it and those in its line, by priority and then by age, and covers each
   that still fits its guarantee (`ledger.py`). A unit in line takes its part even if it does not fit.
4. Each pod gets its unit's `Cover`, which is all that the laws of preemption read.

Everything is in whole numbers. Most changes alter nobody else's cover, so step 3 runs again only where one may.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from schedpolicy.api.names import ROOT_QUEUE
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.engine.cache.ledger import Ledger, add
from schedpolicy.engine.cache.pods import ACTIVE, PENDING, PROMISED, Gang, Pod
from schedpolicy.engine.cache.queues import Cover, Queue
from schedpolicy.engine.cache.units import Family, Unit, family_of, unit_of, units_of
from schedpolicy.engine.dirty import DirtySet, Feed
from schedpolicy.engine.objects.queue_spec import PLAIN, QueueSpec
from schedpolicy.engine.objects.requests import Amounts


def topmost_queues(tree: QueueTree, specs: Mapping[str, QueueSpec]) -> dict[str, str]:
    """For each queue that shares by quota, the topmost of those that it shares with. That one covers nobody.

    The nearest `sharing` at or above a queue counts. Without one, it is quota if any queue has a guarantee. If that
    leaves a single pool under root, the pool is the topmost, as its guarantee would have nobody to hold against.
    """
    root = specs.get(ROOT_QUEUE, PLAIN).quota
    tops = {ROOT_QUEUE: ROOT_QUEUE} if root or (root is None and any(s.guaranteed for s in specs.values())) else {}
    children: dict[str, list[str]] = {}
    for name, parent in tree.parents.items():
        own = specs.get(name, PLAIN).quota
        if own or (own is None and parent in tops):
            tops[name] = tops.get(parent, name)
            children.setdefault(parent, []).append(name)
    top = ROOT_QUEUE
    while top in tops and not specs.get(top, PLAIN).quota and len(children.get(top, ())) == 1:
        child = specs.get(children[top][0], PLAIN)
        if child.guaranteed and not child.quota:
            break
        del tops[top]
        top = children[top][0]
    return {name: top if each == ROOT_QUEUE else each for name, each in tops.items()}


def guarantees(tree: QueueTree, specs: Mapping[str, QueueSpec]) -> dict[str, Amounts]:
    """Each queue's guarantee: of each resource, its own figure or the sum of its children's, if that is larger."""
    found: dict[str, Amounts] = {name: {} for name in (ROOT_QUEUE, *tree.parents)}
    tops = topmost_queues(tree, specs)
    for name in reversed(found):
        total = found[name]  # so far, the sum of its children's
        for resource, amount in specs.get(name, PLAIN).guaranteed.items():
            total[resource] = max(total.get(resource, 0), amount)
        if name != ROOT_QUEUE and (name in tops or tree.parents[name] not in tops):
            above = found[tree.parents[name]]
            above |= {resource: above.get(resource, 0) + amount for resource, amount in total.items()}
    return found


class Quota:
    """Owns the units and the ledgers, and keeps `pod.cover` up to date.

    Moves are only noted, and `refresh` does the sums. So a trial may move pods at will, and as long as it does not
    call `refresh`, every answer here is as it was before the trial.
    """

    def __init__(self, set_cover: Callable[[Pod, Cover | None], None]) -> None:
        self.now = 0.0  # of the latest call of `Engine.schedule`
        self.loosened: Feed[Queue] = Feed()  # it may now cover a unit that it would not before
        # Hears of each unit that has joined or left a line or its front, or has begun or ceased to fit there.
        self.on_line_change: Callable[[Unit], None] = lambda _: None
        self._set_cover = set_cover
        self._moved: DirtySet[Pod] = DirtySet()
        self._families: DirtySet[Family] = DirtySet()
        self._unsettled: DirtySet[Queue] = DirtySet()  # whose ledger must be gone through again
        self._changed: DirtySet[Unit] = DirtySet()
        self._family_of: dict[Pod, Family] = {}
        self._members: dict[Family, dict[Pod, None]] = {}
        self._units: dict[Family, list[Unit]] = {}
        self._ledgers: dict[Queue, Ledger] = {}
        self._places: dict[Pod | Gang, Unit] = {}  # the units in line, by each of their pods and by their gang
        self._place_keys: dict[Unit, list[Pod | Gang]] = {}

    # Changes

    @property
    def stale(self) -> bool:
        return bool(self._moved or self._families or self._unsettled)

    def note(self, pod: Pod) -> None:
        """Notes that the pod has moved, or may no longer be pending."""
        self._moved.mark(pod)

    def note_gang(self, gang: Gang) -> None:
        """Notes that the gang's minimum may have changed."""
        if self._units and (pod := next(iter(gang.placed), None)) in self._family_of:
            self._families.mark(self._family_of[pod])
        if gang in self._places:
            self._moved.mark(self._places[gang].pods[0])

    def reset(self, pods: Iterable[Pod]) -> None:
        """Starts afresh after a change to the queues. `pods` has every placed pod under quota."""
        for pod in self._family_of:
            self._set_cover(pod, None)
        for each in (self._families, self._unsettled, self._family_of, self._members, self._units, self._ledgers):
            each.clear()
        in_line, self._places, self._place_keys = self._place_keys, {}, {}
        for unit in in_line:
            self.on_line_change(unit)
        self._moved.mark_all(pods)

    def join_line(self, unit: Unit) -> None:
        """Lets a waiting unit keep its place in its home's cover."""
        unit.waiting, first = True, unit.pods[0]
        if (old := self.place_of(first)) and old.is_like(unit):
            return
        keys = self._place_keys[unit] = [pod for pod in unit.pods if not pod.owner]
        keys += [first.gang] if first.gang else []
        for key in keys:
            self.leave_line(key)
        self._places |= dict.fromkeys(keys, unit)
        self._enter_line(unit, 1)

    def leave_line(self, key: Pod | Gang) -> None:
        """Takes the unit of this pod or gang out of its line, if it is in one."""
        if unit := self._places.get(key):
            for each in self._place_keys.pop(unit):
                del self._places[each]
            self._enter_line(unit, -1)

    def refresh(self) -> None:
        """Brings the units, the ledgers and each pod's cover up to date with the moves that were noted."""
        if not self.stale:
            return
        for pod in self._moved.drain():
            self._file(pod)
        for family in self._families.drain():
            self._regroup(family)
        for queue in sorted(self._unsettled.drain(), key=lambda queue: -len(queue.path)):
            self._settle(queue)
        for unit in self._changed.drain():
            cover = unit.cover
            for pod in unit.pods:
                self._set_cover(pod, cover)

    # Questions

    def ledger(self, queue: Queue) -> Ledger:
        return self._ledgers.get(queue) or self._ledgers.setdefault(queue, Ledger(queue))

    def borrowed(self, queue: Queue) -> Amounts:
        """What the units below the queue request beyond its cover."""
        return self._ledgers[queue].borrowed if queue in self._ledgers else {}

    def excess(self, queue: Queue) -> Amounts:
        """What the queue borrows under quota, and elsewhere what it uses beyond its guarantee."""
        if queue.quota and queue.quota is not queue and queue.quota.guarantee:
            return self.borrowed(queue)
        return {name: amount - queue.spec.guaranteed.get(name, 0) for name, amount in queue.running().items()}

    def placed_unit(self, pod: Pod) -> Unit | None:
        units = self._units[self._family_of[pod]] if pod in self._family_of else []
        return next((unit for unit in units if pod in unit.pods), None)

    def minimum_of(self, pod: Pod) -> Pod | None:
        """For a member beyond its gang's minimum, a pod of that minimum."""
        minimum = self._units[self._family_of[pod]][0] if pod in self._family_of else None
        return minimum.pods[0] if minimum and pod not in minimum.pods else None

    def place_of(self, pod: Pod) -> Unit | None:
        """The unit with which a pending pod, or its gang, is in line."""
        return self._places.get(pod.gang or pod) if self._places else None

    def would_be(self, pods: Sequence[Pod]) -> Unit | None:
        """The unit that these pods would form if they were placed now, with the cover that it would get."""
        top = pods[0].queue.quota
        if top is None:
            return None
        placed = self._units.get(family_of(pods[0]), [])
        joining = [pod for pod in pods if pod.queue.quota is top]
        gang, minimum = pods[0].gang, placed[0] if placed else None
        replaced: Unit | None
        if minimum and gang and gang.lacking > 0:
            unit, replaced = unit_of([*minimum.pods, *joining], top, self.now), minimum
        else:
            unit, replaced = unit_of(joining, top, self.now, minimum), self.place_of(pods[0])
        candidates = unit.queues[unit.queues.index(unit.home) :] if unit.home else ()
        unit.covered_by = next((queue for queue in candidates if self.ledger(queue).would_fit(unit, replaced)), None)
        return unit

    def headroom(self, queue: Queue, priority: int, beside_all: bool = False) -> Amounts:
        """The largest new unit that the queue would cover, of this priority as the queue sees it.

        With `beside_all`, the queue must also go on covering all that it does now.
        """
        ledger = self._ledgers.get(queue)
        taken = [ledger.ahead_of_newcomer(priority), ledger.covered if beside_all else {}] if ledger else [{}]
        return {
            name: max(queue.guarantee.get(name, 0) - max(each.get(name, 0) for each in taken), 0)
            for name in (queue.quota.guarantee if queue.quota else ())
        }

    def covered_beside(self, queue: Queue, ancestor: Queue) -> Amounts:
        """What the guarantees in use cover below the ancestor, apart from those of this queue and the ones above it."""
        total: Amounts = {}
        for other, ledger in self._ledgers.items():
            if other not in queue.path and other.path[1] in queue.path and ancestor in other.path:
                add(total, ledger.covered.items())
        return total

    def covers_as_much(self, queues: Collection[Queue], gone: Collection[Pod]) -> bool:
        """Whether each of these queues would cover as much as now, at each priority and above, without these pods."""
        covers: dict[Unit, Queue | None] = {}  # as they would be
        leaving = {unit: None for pod in gone if (unit := self.placed_unit(pod))}
        deepest_first = sorted(queues, key=lambda queue: -len(queue.path))
        return all(self.ledger(queue).covers_as_much(leaving, covers) for queue in deepest_first)

    # The sums

    def _enter_line(self, unit: Unit, sign: int) -> None:
        assert unit.home is not None
        if moved := self.ledger(unit.home).enter_line(unit, sign):
            self._unsettled.mark_all(unit.queues[unit.queues.index(unit.home) :])
            if sign < 0:
                self.loosened.publish(unit.home)
        for each in dict.fromkeys([unit, *moved]):
            self.on_line_change(each)

    def _file(self, pod: Pod) -> None:
        """Puts a pod that has moved into its family or takes it out, and ends its place in line if it must."""
        placed = pod.node is not None and pod.occupancy & (ACTIVE | PROMISED)
        if (place := self._places.get(pod)) and (
            placed or pod.stage is not PENDING or place.queue not in pod.queue.path or _cannot_start(pod.gang)
        ):
            self.leave_line(pod)
        if old := self._family_of.pop(pod, None):
            del self._members[old][pod]
            self._families.mark(old)
        if placed and pod.queue.quota:
            family = self._family_of[pod] = family_of(pod)
            self._members.setdefault(family, {})[pod] = None
            self._families.mark(family)
        else:
            self._set_cover(pod, None)

    def _regroup(self, family: Family) -> None:
        """Forms the family's units anew, and counts them in place of its old ones."""
        old, new = self._units.pop(family, []), units_of(family, self._members.get(family, {}), self.now)
        if len(old) == len(new) and all(map(Unit.is_like, old, new)):  # a trial has moved them, and moved them back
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
        """Counts a unit in. Where that may change another's cover, the queue and those above are settled anew."""
        doubtful = False
        for queue in unit.queues:
            ledger = self.ledger(queue)
            doubtful |= queue in self._unsettled or bool(ledger.line)
            if not doubtful and not unit.covered_by and unit.fits(queue, ledger.covered):
                unit.covered_by = queue
            elif not doubtful and not unit.may_fit(queue, ledger.covered):
                doubtful = bool(unit.covered_by) or ledger.would_fit(unit)
            ledger.enter(unit, 1)
            if doubtful:
                self._unsettled.mark(queue)

    def _remove(self, unit: Unit) -> None:
        """Counts a unit out. Where another may take its cover over, the queue and those above are settled anew."""
        doubtful = False
        for queue in unit.queues:
            ledger = self._ledgers[queue]
            ledger.enter(unit, -1)
            if unit.is_covered_at(queue):
                doubtful |= bool(ledger.others or ledger.line)
                self.loosened.publish(queue)
            if doubtful:
                self._unsettled.mark(queue)
            elif not queue.guarantee and not ledger.others:  # the queue itself may go with its last pod
                del self._ledgers[queue]

    def _settle(self, queue: Queue) -> None:
        """Runs step 3 for one queue, whose children must be settled."""
        ledger, admitted = self.ledger(queue), []
        used = dict(ledger.covered)
        for unit in ledger.own:
            add(used, unit.request, -1)
        for unit, fits in ledger.allot([*ledger.own, *ledger.others], used, lambda each: each.is_covered_at(queue)):
            if unit.waiting:
                admitted += [unit] * fits
            elif fits != (unit.covered_by is queue):
                for each in unit.queues:
                    self._ledgers[each].enter(unit, -1)
                unit.covered_by = queue if fits else None
                for each in unit.queues:
                    self._ledgers[each].enter(unit, 1)
                self._changed.mark(unit)
                self.loosened.publish(queue)
        before, ledger.admitted = ledger.admitted, {unit: unit.may_fit(queue, ledger.covered) for unit in admitted}
        for unit in {**before, **ledger.admitted}:
            if before.get(unit) != ledger.admitted.get(unit):
                self.on_line_change(unit)


def _cannot_start(gang: Gang | None) -> bool:
    return gang is not None and (gang.is_incomplete or gang.lacking <= 0)
