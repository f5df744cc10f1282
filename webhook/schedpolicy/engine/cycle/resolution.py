"""Keeps in each pod what plugins say that it needs by way of other objects."""

from schedpolicy.engine.cache.pods import PENDING, Pod
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.dirty import AT_ONCE


class Resolver:
    """Owns the pods whose resolutions may be out of date. Between attempts, every pod's are current."""

    def __init__(self, state: SchedulerState) -> None:
        self._state, self._cluster = state, state.cluster
        self._stale = state.cluster.unresolved.subscribe()

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._stale else None

    def reconcile(self, now: float = 0.0) -> None:
        while self._stale:
            for pod in self._stale.drain():
                if self._cluster.pods.get(pod.uid) is pod:
                    self.resolve(pod)

    def resolve(self, pod: Pod) -> None:
        """Asks the plugins what the pod needs, and counts it anew if that has changed."""
        cluster, pending = self._cluster, self._state.pending
        resolutions = self._state.framework.resolve(pod)
        if resolutions == pod.info.resolutions:
            return
        info, node, occupancy = pod.info.resolved(resolutions), pod.node, pod.occupancy
        recount = node is not None and info.request != pod.info.request
        if pod.stage is PENDING:
            pending.remove(pod)
        if recount:
            cluster.move(pod, None)
        pod.info = info
        if recount:
            cluster.move(pod, node, occupancy)
            cluster.announce(pod, node, occupancy)
        if pod.stage is PENDING:
            pending.add(pod)

    def forget(self, pod: Pod) -> None:
        self._stale.pop(pod, None)
        self._state.framework.forget(pod)
