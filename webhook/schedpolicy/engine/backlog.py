"""The pending pods: which goes next, and which wait.

Pods that would fit and fail alike form a class. When one does not fit, its whole class is parked, and takes no part in
the order until something happens that could make it fit.
"""

from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

from schedpolicy.engine.cluster import Cluster, Vacancy
from schedpolicy.engine.decisions import Decision, Reason, Unschedulable
from schedpolicy.engine.framework import Framework
from schedpolicy.engine.gangs import adjust
from schedpolicy.engine.grouping import UNGROUPED
from schedpolicy.engine.nodes import Node
from schedpolicy.engine.pods import Pod
from schedpolicy.engine.queues import Application, Queue
from schedpolicy.engine.ranking import Ranking, Timers
from schedpolicy.engine.resources import dominant_share
from schedpolicy.engine.signals import Change
from schedpolicy.engine.waits import Tenants, Wait, tenants_of

MAX_MESSAGE = 1000  # an Event's note holds 1,024 characters
_MAX_LEADS = 32  # with more vacancies than this, trying is cheaper than looking at each
_FEW_PODS = 20
_RETELLINGS_PER_SECOND = 50  # for a message in which only numbers have changed


class PodClass:
    __slots__ = ("apps", "gist", "key", "lanes", "message", "priority", "queue", "size", "told_at", "untold", "wait")

    def __init__(self, key: Hashable, queue: Queue, priority: int) -> None:
        self.key, self.queue, self.priority = key, queue, priority
        self.lanes: dict[Application, Ranking[Pod]] = {}
        self.apps: Ranking[Application] = Ranking()
        self.size = 0
        self.wait: Wait | None = None
        self.untold: dict[Pod, None] = {}
        self.gist: Hashable = None
        self.message = ""
        self.told_at = 0.0


class Backlog:
    def __init__(self, cluster: Cluster, framework: Framework, outbox: list[Decision]) -> None:
        self.timers: Timers[Wait] = Timers()
        self._cluster, self._framework, self._outbox = cluster, framework, outbox
        self._classes: dict[Hashable, PodClass] = {}
        self._class_of: dict[Pod, PodClass] = {}
        self._classes_of_app: dict[Application, dict[PodClass, None]] = {}
        self._fair_classes_of_app: dict[Application, dict[PodClass, None]] = {}
        self._ready: dict[Queue, Ranking[PodClass | Queue]] = {}  # the siblings in each queue that have a pod to try
        self._stale: dict[PodClass, None] = {}
        self._tenants: dict[Node, tuple[int, Tenants]] = {}

    @property
    def busy(self) -> bool:
        cluster = self._cluster
        return bool(self._stale or self._ready or cluster.signals.woken or cluster.vacancies)

    # Membership

    def add(self, pod: Pod) -> None:
        key, app = _class_key(pod), pod.app
        group = self._classes.get(key)
        if group is None:
            group = self._classes[key] = PodClass(key, pod.queue, pod.info.priority)
        if app not in group.lanes:
            group.lanes[app] = Ranking()
            self._enrol(app, group)
        group.lanes[app].set(pod, (pod.info.created, pod.name))
        group.size += 1
        group.untold[pod] = self._stale[group] = None
        self._class_of[pod] = group
        adjust(pod.queue.pending, pod.info.priority, 1)
        if group.wait:
            self._unpark(group.wait)

    def remove(self, pod: Pod) -> None:
        group, app = self._class_of.pop(pod), pod.app
        group.size -= 1
        group.untold.pop(pod, None)
        group.lanes[app].discard(pod)
        self._stale[group] = None
        adjust(pod.queue.pending, pod.info.priority, -1)
        if not group.lanes[app]:
            del group.lanes[app]
            group.apps.discard(app)
            for index in (self._classes_of_app, self._fair_classes_of_app):
                if (groups := index.get(app)) is not None:
                    groups.pop(group, None)
                    if not groups:
                        del index[app]
        if not group.size:
            del self._classes[group.key]
            self._detach(group)

    def set_apart(self, pod: Pod, distinction: Hashable) -> None:
        """Moves a pod out of its class, whose fate it does not share, into that of pods with the same distinction."""
        if pod.distinction != distinction and pod.distinction != pod.uid:
            self.remove(pod)
            pod.distinction = distinction
            self.add(pod)

    def is_parked(self, pod: Pod) -> bool:
        wait = self._class_of[pod].wait
        return wait is not None and not wait.leads and wait not in self._cluster.signals.woken

    # The order

    def head(self) -> Pod | None:
        """The pod to try next."""
        root = self._cluster.queues.root
        while True:
            self._wake()
            self._rank()
            if root not in self._ready:
                return None
            item: PodClass | Queue = root
            while isinstance(item, Queue):
                item = self._ready[item].first()[1]
            if item.wait is None:
                return item.lanes[item.apps.first()[1]].first()[1]
            self._follow_leads(item.wait)

    def precedence(self) -> str:
        """Why `head` comes first: what decided each contest on the way to it."""
        queue, contests = self._cluster.queues.root, []
        while True:
            (key, item), rival = self._ready[queue].first(), self._ready[queue].second()
            rivals = [(rival[0], _title(rival[1]))] if rival else []
            if isinstance(item, PodClass) and (other := item.apps.second()):
                rivals.append(((key[0], *other[0]), other[1].key[1]))
            if rivals:
                contests.append(_contest(queue, (key, _title(item)), min(rivals)))
            if isinstance(item, PodClass):
                return "; ".join(contests) or "nothing else that could be placed is waiting"
            queue = item

    def reorder(self, everything: bool) -> None:
        """After a change to the queues or, if not `everything`, only to the cluster's capacity."""
        if everything:
            self._ready.clear()
            self._fair_classes_of_app.clear()
        for group in self._classes.values():
            for app in group.lanes if everything or group.queue.spec.fair else ():
                self._enrol(app, group)
                self._stale[group] = None
        self._cluster.queues.charged |= dict.fromkeys(self._ready)

    def _enrol(self, app: Application, group: PodClass) -> None:
        self._classes_of_app.setdefault(app, {})[group] = None
        if group.queue.spec.fair:
            self._fair_classes_of_app.setdefault(app, {})[group] = None
        group.apps.set(app, self._app_key(app, group.queue))

    def _app_key(self, app: Application, queue: Queue) -> tuple[Any, ...]:
        if queue.spec.fair:  # an application has no guarantee, and so no share under 1
            return 1.0, dominant_share(app.usage.staying().items(), self._cluster.nodes.capacity), *app.key
        return app.age, 0.0, *app.key

    def _rank(self) -> None:
        """Brings the order up to date. A sibling's key is its priority, its parent's ordering, its name and its age."""
        queues = self._cluster.queues
        for changed, index in (
            (queues.aged_apps, self._classes_of_app),
            (queues.charged_apps, self._fair_classes_of_app),
        ):
            for app in changed:
                for group in index.get(app, ()):
                    group.apps.set(app, self._app_key(app, group.queue))
                    self._stale[group] = None
            changed.clear()
        for group in self._stale:
            key = None
            if group.size and (group.wait is None or group.wait.leads):
                app_key, app = group.apps.first()
                key = (-group.priority, *app_key, *group.lanes[app].first()[0], app.age)
            self._set_ready(group.queue, group, key)
            queues.charged[group.queue] = None
        self._stale.clear()
        for queue in queues.charged:
            for child, parent in pairwise(queue.path):
                self._set_ready(parent, child, self._queue_key(child, parent) if child in self._ready else None)
        queues.charged.clear()

    def _queue_key(self, queue: Queue, parent: Queue) -> tuple[Any, ...]:
        head = self._ready[queue].first()[0]
        priority, age = queue.shows(-head[0]), head[-1]
        if not parent.spec.fair:
            return -priority, age, 0.0, queue.namespace, queue.name, "", 0.0, "", age
        dominant = dominant_share(queue.usage.staying().items(), self._cluster.nodes.capacity)
        share = min(queue.share(), 1.0) if queue.spec.guaranteed else 1.0
        return -priority, share, dominant, queue.namespace, queue.name, "", 0.0, "", age

    def _set_ready(self, queue: Queue, item: PodClass | Queue, key: tuple[Any, ...] | None) -> None:
        siblings = self._ready.get(queue)
        if key is not None:
            if siblings is None:
                siblings = self._ready[queue] = Ranking()
            siblings.set(item, key)
        elif siblings is not None:
            siblings.discard(item)
            if not siblings:
                del self._ready[queue]

    # Waiting

    def park(self, pods: Iterable[Pod], wait: Wait, now: float) -> None:
        """Parks the classes of these pods, and tells their pods why."""
        for group in {self._class_of[pod]: None for pod in pods}:
            self._detach(group)
            group.wait = wait
            wait.classes[group] = self._stale[group] = None
        self._cluster.signals.listen(wait, wait.topics)
        if wait.until is not None:
            self.timers.set(wait, wait.until)
        if wait.reason:
            size = sum(group.size for group in wait.classes)
            for group in wait.classes:
                self._tell_class(
                    group, wait.reason, wait, now, 0 if size <= _FEW_PODS else size / _RETELLINGS_PER_SECOND
                )

    def tell(self, pod: Pod, reason: Reason, message: str) -> None:
        message = message if len(message) <= MAX_MESSAGE else f"{message[: MAX_MESSAGE - 3]}..."
        if pod.told != (reason, message):
            pod.told = reason, message
            self._outbox.append(Unschedulable(pod.ref, reason, message))

    def wake_due(self, now: float) -> None:
        for wait in self.timers.due(now):
            self._unpark(wait)

    def _tell_class(self, group: PodClass, reason: Reason, wait: Wait, now: float, pause: float) -> None:
        gist = (reason, wait.gist or wait.message)
        pods: Iterable[Pod] = group.untold
        if gist != group.gist or (wait.message != group.message and now >= group.told_at + pause):
            group.gist, group.message, group.told_at = gist, wait.message, now
            pods = (pod for lane in group.lanes.values() for pod in lane)
        for pod in pods:
            self.tell(pod, reason, wait.message)
        group.untold = {}

    def _wake(self) -> None:
        cluster = self._cluster
        if cluster.signals.woken:
            for wait in [each for each in cluster.signals.woken if isinstance(each, Wait)]:
                self._unpark(wait)
        if cluster.vacancies:
            vacancies, cluster.vacancies = list(dict.fromkeys(cluster.vacancies)), []
            self._tenants.clear()
            for wait in list(cluster.signals.listeners.get(Change.ROOM, ())):
                self._offer(wait, vacancies)

    def _offer(self, wait: Wait, vacancies: list[Vacancy]) -> None:
        if wait.appetite is None or len(wait.leads) + len(vacancies) > _MAX_LEADS:
            self._unpark(wait)
        elif leads := [vacancy for vacancy in vacancies if self._could_use(wait, vacancy)]:
            wait.leads += leads
            self._stale |= wait.classes

    def _follow_leads(self, wait: Wait) -> None:
        """Those ahead of it have often taken the room by now."""
        if any(self._could_use(wait, vacancy) for vacancy in wait.leads):
            self._unpark(wait)
        else:
            wait.leads = []
            self._stale |= wait.classes

    def _could_use(self, wait: Wait, vacancy: Vacancy) -> bool:
        node = vacancy.node
        revision = int(self._cluster.nodes.revisions()[node.row])
        if self._tenants.get(node, (None,))[0] != revision:
            self._tenants[node] = revision, tenants_of(node)
        return wait.appetite is None or wait.appetite.could_use(vacancy, self._tenants[node][1], self._framework)

    def _unpark(self, wait: Wait) -> None:
        for group in wait.classes:
            group.wait = None
        self._stale |= wait.classes
        wait.classes = {}
        self._cluster.signals.forget(wait, wait.topics)
        self.timers.discard(wait)

    def _detach(self, group: PodClass) -> None:
        if wait := group.wait:
            group.wait = None
            del wait.classes[group]
            if not wait.classes:
                self._unpark(wait)


def _title(sibling: PodClass | Queue) -> str:
    if isinstance(sibling, PodClass):
        return sibling.apps.first()[1].key[1]
    return sibling.name or f"namespace {sibling.namespace}"


def _contest(queue: Queue, winner: tuple[Any, str], loser: tuple[Any, str]) -> str:
    (ours, name), (theirs, other) = winner, loser
    if ours[0] != theirs[0]:
        why = f"has priority {-ours[0]}, and {other} {-theirs[0]}"
    elif ours[1] != theirs[1]:
        why = f"has a share of {ours[1]:.2g}, less than {other}" if queue.spec.fair else f"is older than {other}"
    elif ours[2] != theirs[2]:
        why = f"uses {ours[2]:.0%} of the cluster, and {other} {theirs[2]:.0%}"
    else:
        why = "takes its oldest pod first" if name == other else f"ties with {other}, and is first by name"
    return f"in {_title(queue)}, {name} {why}"


def _class_key(pod: Pod) -> Hashable:
    info = pod.info
    grouping = None if info.grouping is UNGROUPED else (info.grouping, pod.app)
    return info.shape, pod.queue, info.priority, info.preempts, info.problem, grouping, pod.distinction
