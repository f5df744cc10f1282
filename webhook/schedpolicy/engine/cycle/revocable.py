"""Keeps a pod from being bound and then evicted at once, for a pod that was already waiting.

The order lets covered pods go first, but it cannot foresee everything: a later placement may take a pod's cover, or a
queue may go first for the sake of another pod. So where any queue has a guarantee, a placement stays *revocable* until
the end of the call of `Engine.schedule`, which goes on until nothing is left to try or its slice is over. Preemption
judges such a pod as it would a bound one, and then makes it pending again in place of evicting it.

Such a pod is back at once, unlike a victim's successor, so it may keep taking a place that it keeps losing. It then
rests between tries, and at last is bound all the same: see `FREE_REVOCATIONS` and `MAX_REVOCATIONS`.
"""

from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

from schedpolicy.engine.cache.cluster import FreedCapacity
from schedpolicy.engine.cache.pods import PENDING, REVOCABLE, Gang, Pod
from schedpolicy.engine.cycle.binding import Binder
from schedpolicy.engine.cycle.state import FIRST_RETRY, LONGEST_RETRY, SchedulerState
from schedpolicy.engine.decisions import Reason
from schedpolicy.engine.events import Change
from schedpolicy.engine.heap import backoff
from schedpolicy.engine.objects.constraints import PodTerm, Spread

FREE_REVOCATIONS = 3  # after so many, a pod rests before its next try


class _Placement(NamedTuple):
    pods: list[Pod]
    gang: Gang | None  # if they were tried as one
    attempt: int


class RevocablePlacements:
    """Owns the pods whose stage is REVOCABLE. Nothing is written for them, and none outlasts a call of `schedule`."""

    def __init__(self, state: SchedulerState, binder: Binder) -> None:
        self._state, self._binder = state, binder
        self.placements: list[_Placement] = []  # in the order in which they were made

    def add(self, pods: list[Pod], gang: Gang | None) -> None:
        cluster = self._state.cluster
        for pod in pods:
            self._state.advance(pod, REVOCABLE)
            if pod.info.resolutions:  # it now counts with the devices that it was given
                cluster.unresolved.publish(pod)
            # A waiting pod counts on the room of terminating pods only once it has a possible victim, as it now may.
            if pod.node and any(pod.node.usage.leaving.values()) and Change.ROOM in cluster.events.listeners:
                cluster.freed.publish(FreedCapacity(pod.node))
        self.placements.append(_Placement(pods, gang, self._state.attempts))

    def revoke(self, victims: Collection[Pod], preemptor: Pod, now: float) -> None:
        """Makes the victims of a preemption pending again."""
        self._take_back(victims)
        for pod in victims:
            pod.revocations += 1
            if pod.revocations > FREE_REVOCATIONS:
                pod.retry_at = now + backoff(pod.revocations - FREE_REVOCATIONS, FIRST_RETRY, LONGEST_RETRY)
                self._state.pending.set_apart(pod, pod.uid)
                self._state.pending.report(pod, Reason.UNSCHEDULABLE, f"pod {preemptor.ref} would evict it at once")

    def confirm(self, now: float) -> Iterator[int]:
        """Hands the placements to the binder in their order. After each, it yields the number of its attempt."""
        while self.placements:
            pods, gang, attempt = self.placements.pop(0)
            if not self._binder.start(pods, now, gang) and pods[0].gang:  # its later members must not be bound first
                self._take_back([pod for each in self.placements for pod in each.pods if pod.gang is pods[0].gang])
            yield attempt

    def _take_back(self, pods: Collection[Pod]) -> None:
        """Makes these pods pending, with those that were placed with them and the later ones that may need them."""
        wanted, lost, staying = set(pods), set[Hashable](), []
        for each in self.placements:
            if wanted.isdisjoint(each.pods) and lost.isdisjoint(key for pod in each.pods for key in _needs(pod)):
                staying.append(each)
                continue
            for pod in each.pods:
                lost.update(self._state.cluster.topology.keys_of(pod), filter(None, [pod.gang]))
                self._state.release(pod)
                self._state.advance(pod, PENDING)
        self.placements = staying


def _needs(pod: Pod) -> list[Hashable]:
    """What the pod's placement may have counted on: its gang, and the pods that its affinity or its spread selects."""
    constraints = pod.info.constraints
    terms: tuple[PodTerm | Spread, ...] = (*constraints.affinity, *constraints.hard_spread)
    return [*(each.selection for each in terms), *filter(None, [pod.gang])]
