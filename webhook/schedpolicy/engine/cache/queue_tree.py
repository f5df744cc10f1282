"""The queues as a tree, with the pods counted in it."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from schedpolicy.api.names import ROOT_QUEUE, Json
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.counters import enrol
from schedpolicy.engine.cache.pods import LEAVING, LINGERING, PROMISED, RESERVED, Pod
from schedpolicy.engine.cache.queues import Application, Queue, QueueKey
from schedpolicy.engine.cache.quota import guarantees, topmost_queues
from schedpolicy.engine.dirty import DirtySet, Feed
from schedpolicy.engine.objects.queue_spec import PLAIN, QueueSpec
from schedpolicy.engine.objects.requests import Usage, quantity, total_of

_APART = LINGERING | RESERVED | PROMISED


class Overrun(NamedTuple):
    """A max that some pods would pass, and how much they request under it."""

    queue: Queue
    resource: str
    requested: int

    def __str__(self) -> str:
        name, queue = self.resource, self.queue
        used, most = quantity(name, queue.usage.total.get(name, 0)), quantity(name, queue.spec.max[name])
        more = quantity(name, self.requested)
        saved = f", {quantity(name, amount)} are reserved" if (amount := queue.reserved.total.get(name)) else ""
        return (
            f"queue {quote(queue.name)} uses {used} of its max of {most} {name}{saved}, and {more} more would pass it"
        )


class Reshaping(NamedTuple):
    """A queue, or one of its ancestors, has changed."""

    queue: Queue
    concerns_others: bool  # in whether they may evict its pods
    under_quota: bool  # now, or until now


class Queues:
    """Owns every queue and application, and what their pods use.

    A queue exists while it is declared or has a pod. Its `usage` is always the sum of the `own` of the queues at or
    below it. An edit to a SchedulingQueue takes effect in `settle`.
    """

    def __init__(self) -> None:
        self.root = Queue("", ROOT_QUEUE)
        self._unqueued = Queue("", "")  # what every implicit queue ranks as
        self._unqueued.attach(self.root, None)
        self.unsettled = True  # a SchedulingQueue has changed since `settle`
        self.reshaped: Feed[Queue] = Feed()  # it has pods, and it or an ancestor has changed
        self.charged: Feed[Queue] = Feed()  # its own usage has changed
        self.pending_changed: Feed[Queue] = Feed()  # one of its own pods has begun or ceased to be pending
        self.charged_apps: Feed[Application] = Feed()
        self.aged_apps: Feed[Application] = Feed()  # its oldest pod is now another
        self.uncounted: DirtySet[QueueKey] = DirtySet()  # for the UsageHistory: what it uses or borrows has changed
        self.counting = False  # nothing is marked there on standby, where nobody would drain it
        self.stored_statuses: dict[str, Json] = {}  # of each SchedulingQueue, as a leader last wrote it
        self.any_guarantee = False
        self.has_half_life = False  # some queue orders its children by their past
        self.past_borrowing: Callable[[Queue, float], float] = lambda queue, now: 0.0  # the UsageHistory answers
        self.aliases: dict[str, str] = {}
        self._queues = {("", ROOT_QUEUE): self.root}
        self._apps: dict[tuple[str, str, str], Application] = {}
        self._set_apart: dict[Pod, None] = {}  # the lingering pods, those of reservations, and the nominees
        self._written: dict[str, Json] = {}
        self._specs: dict[str, QueueSpec | None] = {}  # None for one that cannot be understood

    @property
    def declared(self) -> bool:
        """Whether there is any SchedulingQueue."""
        return bool(self._specs)

    @property
    def any_auto_gangs(self) -> bool:
        return any(spec and spec.auto_gangs for spec in self._specs.values())

    def has_auto_gangs(self, name: str) -> bool:
        return self._queues.get(("", name), self.root).auto_gangs

    def update(self, name: str, raw: Json | None) -> None:
        """Takes in a SchedulingQueue, or its deletion. Raises ValueError, after which the queue's pods wait."""
        if raw is None:
            self._written.pop(name, None)
            self._specs.pop(name, None)
            self.stored_statuses.pop(name, None)
            if self.counting:
                self.uncounted.mark(("", name))
            self.unsettled = True
            return
        self.stored_statuses[name] = raw.get("status") or {}
        if self._written.get(name) != (spec := raw.get("spec") or {}) or not self._specs[name]:
            self.unsettled |= name not in self._specs or self._specs[name] is not None
            self._written[name], self._specs[name] = spec, None
            self._specs[name] = QueueSpec.parse(name, spec)
            self.unsettled = True

    def set_aliases(self, aliases: Mapping[str, str]) -> None:
        """Gives the pairs of names that mean one device. A pod requests both, so a guarantee of one is of both."""
        if aliases != self.aliases:
            self.aliases, self.unsettled = dict(aliases), True

    def valid_specs(self) -> dict[str, QueueSpec]:
        return {name: spec for name, spec in self._specs.items() if spec}

    def find(self, key: QueueKey) -> Queue | None:
        return self._queues.get(key)

    def path_of(self, key: QueueKey) -> tuple[Queue, ...]:
        """The queue and its ancestors, or only root if it is gone."""
        return self._queues.get(key, self.root).path

    def listed(self, implicit: bool) -> list[Queue]:
        """The SchedulingQueues, and with `implicit` every other queue too."""
        return [queue for queue in self._queues.values() if implicit or queue.name in self._specs]

    def settle(self) -> list[Reshaping]:
        """Rebuilds the tree from the SchedulingQueues. Returns what that means for the queues that have had pods."""
        self.unsettled = False
        before = {
            queue: (_to_own_pods(queue), _to_others(queue), queue.quota)
            for queue in self._queues.values()
            if queue.pods or queue.own.total
        }
        tree = QueueTree({name: spec and spec.parent for name, spec in self._specs.items()})
        specs = {name: spec.mirrored(self.aliases) for name, spec in self.valid_specs().items()}
        self.any_guarantee = any(spec.guaranteed for spec in specs.values())
        self.has_half_life = any(spec.half_life for spec in specs.values())
        for name in self._specs:
            self._queue("", name)
        self.uncounted.mark_all(self._queues if self._specs and self.counting else ())
        for queue in list(self._queues.values()):
            queue.spec = specs.get(queue.name, PLAIN)
            queue.usage, queue.lingering, queue.reserved, queue.nominated = Usage(), Usage(), Usage(), Usage()
            self._drop_if_unused(queue)
        self.root.spec = specs.get(ROOT_QUEUE) or PLAIN._replace(fair=True)
        self.root.missing = self._fault(ROOT_QUEUE)
        tops = {name: self._queues["", top] for name, top in topmost_queues(tree, specs).items()}
        self.root.attach(None, tops.get(ROOT_QUEUE))
        self._unqueued.attach(self.root, self.root if self.root.spec.quota else None)
        for queue in self._queues.values():
            if queue.name not in tree.parents and queue is not self.root:
                self._attach_undeclared(queue)
        for name, parent in tree.parents.items():
            fault = self._fault(tree.orphans[name]) if name in tree.orphans else ""
            if name in tree.cycles:
                fault = f"queue {quote(name)} is its own ancestor"
            self._attach(self._queues["", name], self._queues["", parent], tops.get(name), fault)
        for queue in self._queues.values():
            for ancestor in queue.path:
                ancestor.usage.include(queue.own)
        for pod in self._set_apart:
            self._charge_apart(pod, 1)
        for name, guarantee in guarantees(tree, specs).items():
            self._queues["", name].guarantee = guarantee
        changed = [
            Reshaping(queue, _to_others(queue) != to_others and bool(queue.own.total), bool(quota or queue.quota))
            for queue, (to_own_pods, to_others, quota) in before.items()
            if _to_own_pods(queue) != to_own_pods
        ]
        for each in changed:
            self.reshaped.publish(each.queue)
        return changed

    def join(self, pod: Pod) -> None:
        """Gives a pod its queue and its application, and makes them if they are new."""
        info = pod.info
        pod.queue = self._queue("" if info.queue else info.namespace, info.queue)
        pod.queue.pods += 1
        by_gang = info.grouping.gang and info.application[1] != "label"
        key = (info.namespace, info.grouping.gang, "gang") if by_gang else (info.namespace, *info.application)
        pod.app = app = self._apps.get(key) or self._apps.setdefault(key, Application(key))
        app.ages[info.created] = app.ages.get(info.created, 0) + 1
        if info.created < app.age:
            if app.age < math.inf:
                self.aged_apps.publish(app)
            app.age = info.created

    def leave(self, pod: Pod) -> None:
        app, created = pod.app, pod.info.created
        app.ages[created] -= 1
        if not app.ages[created]:
            del app.ages[created]
            if not app.ages:
                del self._apps[app.key]
            elif created == app.age:
                app.age = min(app.ages)
                self.aged_apps.publish(app)
        pod.queue.pods -= 1
        self._drop_if_unused(pod.queue)

    def charge(self, pod: Pod, sign: int) -> None:
        """Adds a placed pod's request to the usage of its queues and its application, or takes it away."""
        if pod.occupancy & _APART and not (pod.owner and pod.occupancy is PROMISED):
            enrol(self._set_apart, pod, sign)
            self._charge_apart(pod, sign)
            if pod.occupancy is RESERVED:
                return
        request, terminating = pod.info.request, pod.occupancy & LEAVING != 0
        pod.queue.own.add(request, sign, terminating)
        for queue in pod.queue.path:
            queue.usage.add(request, sign, terminating)
        pod.app.usage.add(request, sign, terminating)
        if self.counting and self._specs:
            self.uncounted.mark(pod.queue.key)
        self.charged.publish(pod.queue)
        self.charged_apps.publish(pod.app)

    def overrun(self, pods: Iterable[Pod], later: bool = False) -> Overrun | None:
        """The first `max` that these pods would pass together. Those of them that are placed are already counted."""
        for queue, members in limited(pods).items():
            more = total_of(pod.info.request for pod in members if not pod.node)
            for name, requested in total_of(pod.info.request for pod in members).items():
                if more.get(name, 0) > queue.room(name, later):
                    return Overrun(queue, name, requested)
        return None

    def priorities(self) -> dict[Queue, int]:
        """The priority of each queue that has pending pods, placeable or not."""
        highest: dict[Queue, int] = {}
        for queue in self._queues.values():
            if queue.pending:
                priority = max(queue.pending)
                for each in queue.path:
                    priority = each.shows(priority)
                    highest[each] = max(priority, highest.get(each, priority))
        return highest

    @staticmethod
    def _charge_apart(pod: Pod, sign: int) -> None:
        for queue in pod.queue.path:
            usage = {RESERVED: queue.reserved, LINGERING: queue.lingering, PROMISED: queue.nominated}[pod.occupancy]
            usage.add(pod.info.request, sign, False)

    def _queue(self, namespace: str, name: str) -> Queue:
        queue = self._queues.get((namespace, name))
        if queue is None:
            queue = self._queues[namespace, name] = Queue(namespace, name)
            self._attach_undeclared(queue)
        return queue

    def _drop_if_unused(self, queue: Queue) -> None:
        if not queue.pods and queue is not self.root and queue.name not in self._specs:
            del self._queues[queue.namespace, queue.name]

    def _fault(self, name: str) -> str:
        if name in self._specs:
            return "" if self._specs[name] else f"queue {quote(name)} is not valid (see its Events)"
        return "" if name in ("", ROOT_QUEUE) else f"queue {quote(name)} does not exist"

    def _attach_undeclared(self, queue: Queue) -> None:
        """Puts a namespace's queue, or one that does not exist, under root. It shares by quota only if root says so."""
        self._attach(queue, self.root, self._unqueued.quota, "")
        queue.ranks_as, queue.guarantee = queue if queue.name else self._unqueued, {}

    def _attach(self, queue: Queue, parent: Queue, top: Queue | None, fault: str) -> None:
        queue.attach(parent, top)
        queue.missing = self._fault(queue.name) or fault or parent.missing


def _to_own_pods(queue: Queue) -> object:
    """All that the queue's own pods go by. The topmost queue covers nobody, so only its guarantee's names matter."""
    return queue.missing, [
        (each, each.spec, each.quota and (set(each.guarantee) if each.quota is each else each.guarantee))
        for each in queue.path
    ]


def _to_others(queue: Queue) -> object:
    """All that other queues' preemptors go by, apart from cover, whose changes are announced for each pod."""
    return (
        queue.quota,
        queue.min_runtime,
        [(each, each.spec.offset, each.spec.fence, each.spec.guaranteed) for each in queue.path],
    )


def limited(pods: Iterable[Pod]) -> dict[Queue, list[Pod]]:
    """The queues with a max that these pods count toward, each with its part of them."""
    found: dict[Queue, list[Pod]] = {}
    for pod in pods:
        for queue in pod.queue.path:
            if queue.spec.max:
                found.setdefault(queue, []).append(pod)
    return found
