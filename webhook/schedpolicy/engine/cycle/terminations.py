"""Tells the terminating pods whose room a new plan may count on from those that linger."""

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import LEAVING, LINGERING, TERMINATING, Node, Pod
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS
from schedpolicy.engine.dirty import AT_ONCE, DirtySet
from schedpolicy.engine.heap import Timers
from schedpolicy.engine.objects.queue_spec import FOREVER

OVERDUE_SECONDS = 120


def is_overdue(pod: Pod, now: float) -> bool:
    return pod.due + OVERDUE_SECONDS <= now


class Terminations:
    """Owns the choice between TERMINATING and LINGERING: a pod is the first only for a few minutes around its `due`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._changed: DirtySet[Pod] = DirtySet()
        self._timers: Timers[Pod] = Timers()

    def begin(self, pod: Pod, node: Node, due: float) -> None:
        """Notes that the pod is terminating, and should be gone by `due`."""
        pod.due = due
        self._changed.mark(pod)
        self._cluster.relocate(pod, node, pod.occupancy if pod.node and pod.occupancy & LEAVING else TERMINATING)

    def forget(self, pod: Pod) -> None:
        self._changed.pop(pod, None)
        self._timers.discard(pod)

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._changed else self._timers.next()

    def reconcile(self, now: float) -> None:
        for pod in (*self._changed.drain(), *self._timers.due(now)):
            if not pod.node or not pod.occupancy & LEAVING:
                self._timers.discard(pod)
            elif is_overdue(pod, now):
                self._cluster.relocate(pod, pod.node, LINGERING)
            elif (counts_from := pod.due - MAX_GRACE_SECONDS) > now:
                self._cluster.relocate(pod, pod.node, LINGERING)
                if counts_from < now + FOREVER:
                    self._timers.set(pod, counts_from)
            else:
                self._cluster.relocate(pod, pod.node, TERMINATING)
                self._timers.set(pod, pod.due + OVERDUE_SECONDS)
