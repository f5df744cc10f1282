"""Shares the engine's time, so that a namespace whose attempts are long keeps nobody else waiting for long.

Time is counted in `Cluster.work`. After a long attempt, the namespace's next long one waits until the other pods have
had as much, or until none of them is left to try.
"""

from collections.abc import Sequence

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.dirty import AT_ONCE
from schedpolicy.engine.events import Topic, departure
from schedpolicy.engine.objects.constraints import Selection
from schedpolicy.engine.pending.sort import Order

SLICE = 2000  # the work after which a call of `Engine.schedule` starts no further attempt
ATTEMPT = 10  # the work of an attempt, besides its moves
_MANY_MEMBERS = 1000
_SUBGROUP_WORK = 50  # finding a domain for one takes as long as placing so many pods
_FEW_SELECTIONS = 2
_LOOKS_PER_MOVE = 8  # pods that can be matched with a selector in the time of one move
_TURN = "turn"


class Turns:
    """Remembers which namespaces have just had a long attempt, and until when their next one must wait."""

    def __init__(self, cluster: Cluster, order: Order) -> None:
        self._cluster, self._order = cluster, order
        self._waits_until: dict[str, int] = {}  # by namespace, a value of `Cluster.work`

    def postpone(self, pods: Sequence[Pod]) -> set[Topic]:
        """Returns what the pods must wait for before their attempt, if anything. It may do a slice of its work."""
        first = pods[0].info
        if len(pods) == 1 and len(first.constraints.selections) <= _FEW_SELECTIONS and not first.grouping.task_groups:
            return set()
        cluster, selections = self._cluster, _selections(pods)
        uncounted = [each for each in selections if not cluster.topology.has(each)]
        members = sum(1 + sum(group.min_member for group in pod.info.grouping.task_groups) for pod in pods)
        members += _SUBGROUP_WORK * len({each for pod in pods for each in pod.info.grouping.subgroups})
        if members < _MANY_MEMBERS and len(uncounted) <= _FEW_SELECTIONS:
            return set()
        if first.namespace not in self._waits_until:
            began = cluster.work
            while uncounted and cluster.work - began < SLICE:
                cluster.work += 1 + cluster.topology.start_counting(uncounted.pop()) // _LOOKS_PER_MOVE
            if uncounted or members >= _MANY_MEMBERS:
                cluster.work += SLICE  # which ends the call
                self._waits_until[first.namespace] = cluster.work + SLICE + 2 * members
            if not uncounted:
                return set()
        return {_TURN, *map(departure, selections)}  # a selection on which no pod waits may be forgotten

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._waits_until else None

    def reconcile(self, now: float) -> None:
        work = self._cluster.work
        waiting = {name: until for name, until in self._waits_until.items() if until > work and self._order.busy}
        if len(waiting) < len(self._waits_until):
            self._waits_until = waiting
            self._cluster.events.fire(_TURN)


def _selections(pods: Sequence[Pod]) -> set[Selection]:
    return {each for constraints in {pod.info.constraints for pod in pods} for each in constraints.selections}
