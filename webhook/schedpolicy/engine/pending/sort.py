"""Which pod goes next: a heap of siblings in each queue, kept in order as priorities, ages and shares change.

The siblings in a queue are its child queues and its classes of pods. A class stands for the best pod of its best
application, so marking a class unschedulable takes any number of applications out of the order at once.

Under quota, a class whose next unit would be covered goes before all that would borrow, so that nobody is placed only
to be evicted. That changes with every placement, so a class's key is checked again when it comes to the front.
"""

import math
from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import Gang, Pod
from schedpolicy.engine.cache.queues import Application, Queue
from schedpolicy.engine.cache.units import unit_pods
from schedpolicy.engine.dirty import DirtySet, Feed
from schedpolicy.engine.heap import Heap
from schedpolicy.engine.objects.requests import dominant_share
from schedpolicy.engine.pending.entries import Bundle, EquivalenceClass

_SAME_APP = (0.0, 0.0, ("", "", ""))
BEFORE_ALL = 2.0**33  # makes a time negative, so that it sorts before any share or age
_JUST_BELOW_1 = 0.999  # the share of a pool whose next unit is covered, against queues outside it
_SHARED_CLASSES = 8  # of one application; when its share changes, it moves in each of them


class SiblingKey(NamedTuple):
    """Siblings go in the order of these fields."""

    cover: int  # under quota, the negated depth of the queue that would cover its next unit, or 0 if none would
    priority: int  # negated
    ordinary: bool  # its next pod would not make a partly bound gang whole
    share_or_age: float  # in a fifo parent its age; in a fair one its share, or from 1 up if it would borrow
    dominant_share: float  # in a fair parent: of what it borrows under quota, and otherwise of what it uses
    names: tuple[str, str, str]
    pod: tuple[float, str]  # its next pod's creation time and name
    # These decide nothing between siblings, and are only passed up.
    age: float  # of the application that it would serve next
    unit: "_NextUnit"


class _NextUnit(NamedTuple):
    """How the next unit of a class would stand under quota."""

    depth: int = 0  # of the queue that would cover it, counting root as 1
    under_quota: bool = False
    waited_since: float = math.inf  # its age, if it is covered by that, and so could evict a later unit


_NO_QUOTA = _NextUnit()
AppKey = tuple[float, float, tuple[str, str, str]]  # `share_or_age`, `dominant_share` and `names`
Sibling = EquivalenceClass | Queue | Bundle


class Order:
    """Owns the classes of pending pods. After `refresh`, each class that is ready has a path of heaps up to root."""

    def __init__(self, cluster: Cluster) -> None:
        self.class_of: dict[Pod, EquivalenceClass] = {}
        self.moved: Feed[EquivalenceClass] = Feed()  # it is unschedulable, and its key may have changed
        self.moved_apps: Feed[Application] = Feed()
        self._queues, self._nodes = cluster.queues, cluster.nodes
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._shared: dict[Application, list[EquivalenceClass]] = {}
        self._bundles: dict[Application, dict[Bundle, None]] = {}  # those that are ready
        self._ready: dict[Queue | Bundle, Heap[Sibling]] = {}  # what has a pod to try
        self._highest: dict[Queue, Heap[Sibling]] = {}  # the same by `_by_priority`, in queues under quota
        self._quota, self._loosened = cluster.quota, cluster.quota.loosened.subscribe()
        self._next_units: dict[EquivalenceClass, _NextUnit] = {}  # as in their keys, for ready classes under quota
        self._keyed_at = 0.0  # when the keys that go by past use were last made
        self._urgent: dict[EquivalenceClass, None] = {}
        self._stale: DirtySet[EquivalenceClass] = DirtySet()
        self._reshaped, self._resized = cluster.queues.reshaped.subscribe(), cluster.nodes.resized.subscribe()
        self._gangs, self._partly_bound = cluster.gangs.changed.subscribe(), set[Gang]()
        self._stale_queues = cluster.queues.charged.subscribe()
        self._charged, self._aged = cluster.queues.charged_apps.subscribe(), cluster.queues.aged_apps.subscribe()

    @property
    def busy(self) -> bool:
        return bool(self._stale or self._ready)

    def add(self, pod: Pod, key: Hashable) -> EquivalenceClass:
        """Puts a pending pod into the class with this key, and returns that class."""
        app, bundle = pod.app, None
        group = self._classes.get(key)
        if (group is None or app not in group.lanes) and len(self._shared.get(app, ())) >= _SHARED_CLASSES:
            bundle = Bundle(pod.queue, app)
            group = self._classes.get(key := (key, bundle))
        if group is None:
            group = self._classes[key] = EquivalenceClass(key, pod.queue, pod.info.priority, bundle)
        if app not in group.lanes:
            group.lanes[app] = Heap()
            group.apps.set(app, _SAME_APP if bundle else self.app_key(app, group.queue.spec.fair))
            if not bundle:
                self._shared.setdefault(app, []).append(group)
        group.lanes[app].set(pod, (pod.info.created, pod.name))
        group.size += 1
        self.class_of[pod] = group
        self._stale.mark(group)
        return group

    def remove(self, pod: Pod) -> EquivalenceClass:
        """Takes a pod out of its class, and returns that class, which may now be empty."""
        group, app = self.class_of.pop(pod), pod.app
        group.size -= 1
        group.lanes[app].discard(pod)
        self._stale.mark(group)
        if pod.queue.reserving and self._quota.place_of(pod):
            self._quota.note(pod)
        if not group.lanes[app]:
            del group.lanes[app]
            group.apps.discard(app)
            if not group.bundle:
                self._shared[app].remove(group)
                if not self._shared[app]:
                    del self._shared[app]
        if not group.size:
            del self._classes[group.key]
            self._urgent.pop(group, None)
        return group

    def reconsider(self, groups: Iterable[EquivalenceClass]) -> None:
        """Notes that these classes have been marked unschedulable, or woken."""
        for group in groups:
            self._stale.mark(group)
            self._urgent.pop(group, None)

    def put_first(self, pod: Pod) -> None:
        """Lets the pod's class go before all others, for one attempt."""
        self._urgent[self.class_of[pod]] = None

    def first(self) -> EquivalenceClass | None:
        """The class to try next. Call `refresh` first."""
        if self._urgent:
            return next(iter(self._urgent))
        item: Sibling = self._queues.root
        if item not in self._ready:
            return None
        while not isinstance(item, EquivalenceClass):
            item = (self._contest_in(item) if self._highest else self._ready[item]).first()[1]
        return item

    def explain(self) -> str:
        """Why `first` is first: what decided each contest on the way to it."""
        if self._urgent:
            return "room was being saved up for it before the scheduler started"
        queue, contests = self._queues.root, []
        while True:
            (key, item), rival = self._ready[queue].first(), self._ready[queue].second()
            if (siblings := self._contest_in(queue)) is not self._ready[queue]:  # cover played no part
                ((*_, key), item), rival = siblings.first(), siblings.second()
                rival = rival and (rival[0][-1]._replace(cover=0, priority=rival[0][0]), rival[1])
            rivals = [(rival[0], _title(rival[1]))] if rival else []
            if isinstance(item, EquivalenceClass) and (other := item.apps.second()):
                rivals.append((SiblingKey(*key[:3], *other[0], *key[-3:]), other[1].key[1]))
            if rivals and (contest := _contest(queue, (key, _title(item)), min(rivals))):
                contests.append(contest)
            if not isinstance(item, Queue):
                return "; ".join(contests) or "no other application is waiting that could be placed"
            queue = item

    def lines(self) -> dict[Queue, list[list[Pod]]]:
        """For each queue, the pending pods of each application, in the order in which those would be served."""
        waiting: dict[Queue, dict[Application, list[Pod]]] = {}
        for pod in self.class_of:
            waiting.setdefault(pod.queue, {}).setdefault(pod.app, []).append(pod)

        def turn(pods: list[Pod]) -> tuple[int, AppKey]:
            return -max(pod.info.priority for pod in pods), self.app_key(pods[0].app, pods[0].queue.spec.fair)

        return {queue: sorted(apps.values(), key=turn) for queue, apps in waiting.items()}

    def refresh(self) -> None:
        """Brings the keys up to date, and makes sure that the first class is covered as its key says."""
        if self._next_units:
            self._quota.refresh()
            self._reconsider_cover()
        elif self._loosened:
            self._loosened.clear()
        if self._queues.has_half_life and self._quota.now >= self._keyed_at + 1:
            self._keyed_at = self._quota.now
            self._stale_queues.mark_all(queue for queue in self._ready if isinstance(queue, Queue))
        self._rekey()
        while self._next_units and (group := self.first()) in self._next_units:
            if self._next_units[group] == self._next_unit(group):
                break
            self._stale.mark(group)
            self._rekey()

    def _reconsider_cover(self) -> None:
        """Marks the classes that a lower queue than before may now cover."""
        if loosened := set(self._loosened.drain()):
            for group, unit in self._next_units.items():
                path = group.queue.path
                if unit.under_quota and not loosened.isdisjoint(path[: len(path) - unit.depth]):
                    self._stale.mark(group)

    def _next_unit(self, group: EquivalenceClass) -> _NextUnit:
        """Works out which queue would cover the class's next unit, if it were placed now."""
        self._quota.refresh()
        unit = self._quota.would_be(unit_pods(group.head))
        if unit and (by := unit.covered_by):
            return _NextUnit(len(by.path), True, unit.age if by is unit.home else math.inf)
        return _NextUnit(0, bool(unit and unit.request))

    def _contest_in(self, parent: Queue | Bundle) -> Heap[Sibling]:
        """Returns the heap that decides. A queue that shares no quota with its siblings goes by priority among them."""
        if isinstance(parent, Queue) and parent.quota:
            for siblings in (self._highest[parent], self._ready[parent]):
                if isinstance(first := siblings.first()[1], Queue) and first.quota is not parent.quota:
                    return self._highest[parent]
        return self._ready[parent]

    def _rekey(self) -> None:
        """Makes the keys that are out of date anew: of applications, then of classes, bundles and queues."""
        if self._reshaped:
            self._reshape(self._reshaped.drain())
        if self._resized and self._resized.drain():  # every dominant share has changed
            self._charged.mark_all(app for app in (*self._shared, *self._bundles) if app.usage.total)
            self._stale_queues.mark_all(queue for queue in self._ready if isinstance(queue, Queue))
        if self._gangs:
            for gang in self._gangs.drain():
                if gang.is_partly_bound() != (gang in self._partly_bound):
                    self._partly_bound ^= {gang}
                    self._stale.mark_all(self.class_of[pod] for pod in gang.pending)
        bundles = self._move_apps() if self._aged or self._charged else {}
        for group in self._stale.drain():
            ready = group.size and (group.offered or not group.entry)
            key = self.key_of(group) if ready else None
            if key and group.queue.quota and group.queue.quota.guarantee:
                unit = self._next_units[group] = self._next_unit(group)
                first = min(key.share_or_age, unit.waited_since - BEFORE_ALL)
                key = key._replace(cover=-unit.depth, share_or_age=first, unit=unit)
            elif self._next_units:
                self._next_units.pop(group, None)
            self._set(group.bundle or group.queue, group, key)
            if group.entry:
                self.moved.publish(group)
            self._stale_queues.mark(group.queue)
            if group.bundle:
                bundles[group.bundle] = None
        for bundle in bundles:
            self._move_bundle(bundle)
        for queue in self._stale_queues.drain():
            for child, parent in pairwise(queue.path):
                self._set(parent, child, self._queue_key(child, parent) if child in self._ready else None)

    def _reshape(self, changed: list[Queue]) -> None:
        """Marks the keys that an edit to these queues has put out of date."""
        if any(queue.pending or queue in self._ready for queue in changed):
            self._ready.clear()
            self._highest.clear()
            self._bundles.clear()
            self._next_units.clear()
            self._stale.mark_all(self._classes.values())
            self._aged.mark_all(self._shared)
        else:  # their usage may now count toward other queues
            self._stale_queues.mark_all(queue for queue in self._ready if isinstance(queue, Queue))

    def _move_apps(self) -> dict[Bundle, None]:
        """Moves the applications whose age or usage has changed, and returns the bundles that must move too."""
        aged = dict.fromkeys(self._aged.drain())
        bundles: dict[Bundle, None] = {}
        for app in (*aged, *self._charged.drain()):
            self.moved_apps.publish(app)
            for group in self._shared.get(app, ()):
                if group.queue.spec.fair or app in aged:
                    group.apps.set(app, self.app_key(app, group.queue.spec.fair))
                    self._stale.mark(group)
            bundles |= self._bundles.get(app, {})
        return bundles

    def _move_bundle(self, bundle: Bundle) -> None:
        (queue, app), key = bundle, None
        ready = self._bundles.setdefault(app, {})
        if bundle in self._ready:
            head = self._ready[bundle].first()[0]
            share_or_age, dominant, names = self.app_key(app, queue.spec.fair)
            key = head._replace(share_or_age=share_or_age, dominant_share=dominant, names=names, age=app.age)
            ready[bundle] = None
        else:
            ready.pop(bundle, None)
            if not ready:
                del self._bundles[app]
        self._set(queue, bundle, key)
        self._stale_queues.mark(queue)

    def app_key(self, app: Application, fair: bool) -> AppKey:
        if fair:  # an application has no guarantee, and so no share under 1
            return 1.0, dominant_share(app.usage.staying().items(), self._nodes.capacity), app.key
        return app.age, 0.0, app.key

    def key_of(self, group: EquivalenceClass) -> SiblingKey:
        """The class's key, apart from its cover."""
        (first, second, names), app = group.apps.first()
        pod_key, pod = group.lanes[app].first()
        ordinary = pod.gang not in self._partly_bound
        return SiblingKey(0, -group.priority, ordinary, first, second, names, pod_key, app.age, _NO_QUOTA)

    def namespace_key(self, group: EquivalenceClass) -> tuple[float, float, str]:
        """What orders classes of equal priority in different namespaces' queues, outside quota."""
        queue, root = group.queue, self._queues.root
        if not root.spec.fair:
            return group.head.app.age, 0.0, queue.namespace
        if root.spec.half_life or queue.usage.total:
            return *self._fair_shares(queue, root, _NO_QUOTA), queue.namespace
        return 1.0, 0.0, queue.namespace

    def _queue_key(self, queue: Queue, parent: Queue) -> SiblingKey:
        """A queue's key among its siblings. It follows from that of the class that the queue would serve next."""
        head = self._ready[queue].first()[0]
        priority, cover, unit, neediest = head.priority, 0, _NO_QUOTA, 1.0
        if queue.quota:
            (highest, _, outsider), share = self._highest[queue].first()[0], self._lowest_share(queue)
            head = outsider if self._contest_in(queue) is self._highest[queue] else head
            if parent.quota is queue.quota:
                priority, unit, cover = head.priority, head.unit, -min(head.unit.depth, len(queue.path))
            else:  # its pods that only borrow may outrank the covered ones that go before them
                priority, neediest = highest, min(share, _JUST_BELOW_1) if head.unit.depth else share
        first, second = self._fair_shares(queue, parent, unit) if parent.spec.fair else (head.age, 0.0)
        first = min(first, neediest) if parent.spec.fair and neediest < 1 else first
        names = queue.namespace, queue.name, ""
        return SiblingKey(
            cover, -queue.shows(-priority), head.ordinary, first, second, names, (0.0, ""), head.age, unit
        )

    def _fair_shares(self, queue: Queue, parent: Queue, unit: _NextUnit) -> tuple[float, float]:
        """The queue's `share_or_age` and `dominant_share` in a fair parent."""
        capacity, weight = self._nodes.capacity, queue.spec.weight
        borrows = unit.under_quota and unit.depth < len(queue.path)
        if borrows:
            share, dominant = 1.0, queue.dominant_part(self._quota.borrowed(queue), capacity)
        else:
            share = min(queue.share(under_quota=parent.quota is not None), 1.0)
            dominant = dominant_share(queue.usage.staying().items(), capacity)
        if parent.spec.half_life and share == 1 and (borrows or not (queue.quota and queue.quota.guarantee)):
            share += self._queues.past_borrowing(queue, self._quota.now) / weight
        return share, dominant / weight

    def _by_priority(self, item: Sibling, key: SiblingKey) -> tuple[int, float]:
        """The highest priority that the sibling has ready, negated, and the lowest share on the way to it, up to 1.

        By the laws of priority, a share under 1 evicts an equal priority, so it must go before one.
        """
        if not isinstance(item, Queue):
            return key.priority, 1.0
        if not item.quota:
            return key.priority, min(item.share(), 1.0)
        return -item.shows(-self._highest[item].first()[0][0]), min(item.share(), self._lowest_share(item))

    def _lowest_share(self, queue: Queue) -> float:
        """The lowest share below a queue on the way to the priority that it shows. A fence shows all alike."""
        share: float = self._highest[queue].first()[0][1]
        below = [each for each in self._highest[queue] if isinstance(each, Queue)] if queue.spec.fence else []
        while below:
            share = min(share, (child := below.pop()).share())
            below += (each for each in self._ready.get(child, ()) if isinstance(each, Queue))
        return share

    def _set(self, parent: Queue | Bundle, item: Sibling, key: SiblingKey | None) -> None:
        _file(self._ready, parent, item, key)
        if isinstance(parent, Queue) and parent.quota:
            _file(self._highest, parent, item, key and (*self._by_priority(item, key), key))


def _file(heaps: dict[Any, Heap[Any]], parent: Queue | Bundle, item: Hashable, key: object) -> None:
    """Sets the item's key in its parent's heap, or takes it out if the key is None. An empty heap is dropped."""
    siblings = heaps.get(parent)
    if key is not None:
        if siblings is None:
            siblings = heaps[parent] = Heap()
        siblings.set(item, key)
    elif siblings is not None:
        siblings.discard(item)
        if not siblings:
            del heaps[parent]


def _title(sibling: Sibling) -> str:
    if isinstance(sibling, Queue):
        return sibling.name or f"namespace {sibling.namespace}"
    return (sibling.app if isinstance(sibling, Bundle) else sibling.head.app).key[1]


def _contest(queue: Queue, winner: tuple[SiblingKey, str], loser: tuple[SiblingKey, str]) -> str | None:
    """Words why the winner goes before the loser, unless they are of one application."""
    (ours, name), (theirs, other) = winner, loser
    if ours.names == theirs.names:  # the same application
        return None
    if ours.cover != theirs.cover:
        why = f"has a pod that its guarantee covers and {other} has not"
    elif ours.priority != theirs.priority:
        why = f"has priority {-ours.priority} and {other} {-theirs.priority}"
    elif ours.ordinary != theirs.ordinary:
        why = f"has a partly bound gang to make whole and {other} has not"
    elif ours.share_or_age < 0:
        why = f"keeps its place in the guarantee, ahead of {other}"
    elif queue.spec.fair and 1 <= ours.share_or_age < theirs.share_or_age:
        why = f"has borrowed less over time than {other}"
    elif ours.share_or_age != theirs.share_or_age:
        why = (
            f"has a share of {ours.share_or_age:.2g}, less than {other}"
            if queue.spec.fair
            else f"is older than {other}"
        )
    elif ours.dominant_share != theirs.dominant_share:
        verb = "borrows" if ours.unit.under_quota and ours.share_or_age >= 1 else "uses"
        why = f"{verb} {ours.dominant_share:.0%} of the cluster and {other} {theirs.dominant_share:.0%}"
    else:
        why = f"ties with {other} and is first by name"
    return f"in {_title(queue)}, {name} {why}"
