"""Lets the search for victims plan a reservation: it "takes" the pods that end by themselves, the earliest first."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import ACTIVE, PENDING, RESERVED, TERMINATING, Gang, Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.framework.trial import Trial
from schedpolicy.engine.preemption.groups import VictimGroup, VictimLimit


class FinitePods:
    """A `VictimSource` whose levels are the known ends in order, and last the unknown ones."""

    def __init__(self, trial: Trial, gang: Gang | None) -> None:
        self._trial, self._index, self._gang = trial, trial.cluster.victim_index, gang
        self._index.refresh()
        self._ends = np.unique(self._index.ends[self._finite()])
        self.has_victims = bool(len(self._ends))

    def levels(self) -> Numbers:
        self._index.refresh()
        return np.where(self._finite(), self._ends.searchsorted(self._index.ends), -1)

    def ages(self) -> None:
        return None

    def may_free_max(self, queue: Queue) -> bool:
        return True

    def groups(self, pods: Iterable[Pod]) -> list[VictimGroup]:
        return [
            VictimGroup((pod,), (pod,), int(self._ends.searchsorted(pod.end)), (), (), None)
            for pod in pods
            if pod.info.finite and pod.stage is not PENDING and pod.occupancy & (ACTIVE | RESERVED)
            if self._gang is None or pod.gang is not self._gang
        ]

    def allows(self, groups: Sequence[VictimGroup]) -> bool:
        return True

    def limits(self, pods: list[Pod]) -> list[VictimLimit]:
        return [VictimLimit(None, math.inf)] * len(pods)

    def take(self, group: VictimGroup) -> None:
        self._trial.set_occupancy(group.pods[0], TERMINATING)

    def _finite(self) -> Mask:
        finite: Mask = (self._index.codes > 0) & ~np.isnan(self._index.ends)
        return finite
