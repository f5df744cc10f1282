"""Lets the search for victims plan for later: it "takes" the pods that will go in time, the earliest first."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from schedpolicy.engine.cache.bands import PriorityBand, band_of
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.pods import ACTIVE, PENDING, PROMISED, TERMINATING, Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.framework.trial import Trial
from schedpolicy.engine.preemption.groups import VictimGroup, VictimLimit

AT_WILL = 0.0  # the end of a pod that the waiting unit can reclaim once the others in its way are gone


class FinitePods:
    """A `VictimSource` of the finite pods, and perhaps of borrowers. Its levels are their ends, the unknown last."""

    def __init__(
        self, trial: Trial, waiting: Pod, borrower_end: Callable[[PriorityBand], float | None], timed: bool = True
    ) -> None:
        """`borrower_end` is `AT_WILL` or infinity for a band of borrowers. Unless it is `timed`, there is one level."""
        self._trial, self._index, self._waiting = trial, trial.cluster.victim_index, waiting
        self._borrower_end = cache(borrower_end)
        ends = self._ends_by_slot()
        self._ends = np.unique(ends[~np.isnan(ends)]) if timed else np.zeros(0)
        self.has_victims = not np.isnan(ends).all()

    def end_of(self, pod: Pod) -> float | None:
        """When the pod is gone, or None if it stays."""
        ends = [pod.end if pod.info.finite else None, self._borrower_end(band_of(pod))]
        return min((each for each in ends if each is not None), default=None)

    def levels(self) -> Numbers:
        ends = self._ends_by_slot()
        return np.where(np.isnan(ends), -1, self._ends.searchsorted(ends))

    def ages(self) -> None:
        return None

    def may_free_max(self, queue: Queue) -> bool:
        return True

    def groups(self, pods: Iterable[Pod]) -> list[VictimGroup]:
        gang = self._waiting.gang
        return [
            VictimGroup((pod,), (pod,), int(self._ends.searchsorted(end)), (), (), None)
            for pod in pods
            if pod.info.ours and pod.stage is not PENDING and pod.occupancy & (ACTIVE | PROMISED)
            if (gang is None or pod.gang is not gang) and (end := self.end_of(pod)) is not None
        ]

    def allows(self, groups: Sequence[VictimGroup]) -> bool:
        return True

    def limits(self, pods: list[Pod]) -> list[VictimLimit]:
        return [VictimLimit(None, math.inf)] * len(pods)

    def take(self, group: VictimGroup) -> None:
        self._trial.set_occupancy(group.pods[0], TERMINATING)

    def _ends_by_slot(self) -> Numbers:
        """Each slot's `end_of`, with NaN for None."""
        index, queues = self._index, [band_of(self._waiting).queue]
        found = {band: self._borrower_end(band) for band in index.samples(queues)}
        sorts = index.by_slot({band: int(end != AT_WILL) for band, end in found.items() if end is not None}, queues)
        as_borrowers = np.array([AT_WILL, np.inf, np.nan]).take(sorts)
        ends: Numbers = np.where(index.codes > 0, np.fmin(index.ends, as_borrowers), np.nan)
        return ends
