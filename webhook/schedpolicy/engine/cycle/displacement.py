"""Lends one attempt the room that is kept for others: nominees that it outranks, and reservations."""

from collections.abc import Sequence

from schedpolicy.engine.cache.bands import PriorityBand, band_of
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.quota import Quota
from schedpolicy.engine.framework.trial import Spot
from schedpolicy.engine.pending.gauges import SavedCover
from schedpolicy.engine.pending.reservations import Reservation
from schedpolicy.engine.placement.placer import Placer
from schedpolicy.engine.preemption.laws import Ground, Preemptor, keeps_guarantee


def yields_last(reservation: Reservation, preemptor: Preemptor, quota: Quota) -> bool:
    """Whether the room is saved for a unit in line, and so goes to this covered preemptor only if nothing else will."""
    first = reservation.pods[0]
    return (
        quota.place_of(first) is not None
        and preemptor.shares_quota(first.queue)
        and preemptor.is_safe_from(first.queue)
    )


class Displacement:
    """The pods whose kept room one try may use.

    They are lifted while it looks for room, and then put back, even where that promises a node's room twice. Each
    finds out in its own next attempt that it has lost its place.
    """

    def __init__(self, placer: Placer) -> None:
        self.nominees: list[Pod] = []
        self.reservations: list[Reservation] = []
        self.covered: list[SavedCover] = []  # for the reservations that would give way but for their cover
        self._placer, self._trial = placer, placer.trial
        self._keep_max: list[Pod] = []  # the nominees that give up only their node, and not their part of a max
        self._juniors: list[Pod] = []  # they give way only on the nodes where the attempt's pods have room kept
        self._spots: list[Spot] = []

    def __bool__(self) -> bool:
        return bool(self.nominees or self.reservations or self._juniors)

    def of(
        self, preemptor: Preemptor, pods: list[Pod], reservations: Sequence[Reservation], last_resort: bool
    ) -> "Displacement":
        """Adds all that must give way to the preemptor's priority or guarantee, or to the room that it has already."""
        nominated = self._trial.cluster.nominated
        outranked = (others for band, others in nominated.items() if preemptor.outranks(band))
        self.nominees = [
            pod for others in outranked for pod in others if pod.nominated and not preemptor.shares_gang(pod)
        ]
        self._keep_max = [pod for pod in self.nominees if not preemptor.shares_quota(pod.queue)]
        self.nominees += [pod for pod in self._trial.cluster.foreign_nominees if pod.info.priority < preemptor.priority]
        quota = self._trial.cluster.quota
        self.reservations = [
            each
            for each in reservations
            if (last_resort if yields_last(each, preemptor, quota) else self._could_evict(preemptor, each.pods))
        ]
        if since := min((pod.since for pod in pods if pod.nominated), default=0.0):
            # These were planned around its room, but may overlap with pods that have yet to end.
            self._juniors = [pod for each in reservations if each not in self.reservations for pod in each.pods]
            for band, others in nominated.items():
                if not preemptor.outranks(band) and preemptor.is_safe_from(band.queue):
                    self._juniors += [pod for pod in others if pod.nominated and pod.since > since]
        return self

    def lift(self) -> None:
        self._spots = [spot for pod in self._juniors for spot in self._placer.lift_with_hold(pod)]
        self._placer.barred = {spot.node for spot in self._spots if spot.node}.difference(
            self._placer.previous.values()
        )
        self._spots += [spot for pod in self.nominees for spot in self._placer.lift_with_hold(pod)]
        self._spots += [self._trial.lift(pod) for each in self.reservations for pod in each.pods if pod.node]

    def restore(self, placed: list[Pod], later: bool = False) -> bool:
        """Puts the lifted back. Returns whether the placed pods are within every max, now or looking ahead."""
        if not self._spots:
            return True
        keep_max = set(self._keep_max)
        for spot in self._spots:
            if (spot.pod.owner or spot.pod) in keep_max:
                self._trial.put(spot)
        within = not self._trial.cluster.queues.overrun(placed, later)
        for spot in self._spots:
            if not spot.pod.node:
                self._trial.put(spot)
        return within

    def _could_evict(self, preemptor: Preemptor, pods: list[Pod]) -> bool:
        """Whether the preemptor could evict these pods if they were already running, or its cover breaks a tie."""
        unit = self._trial.cluster.quota.would_be(pods)
        bands = {band_of(pod)._replace(cover=unit.cover if unit else None) for pod in pods}
        guarded = (queue for band in bands for queue in preemptor.protecting(band.queue))
        if all(_prevails(preemptor, band) for band in bands):
            return all(keeps_guarantee(queue, {}) for queue in guarded)
        if unit and (by := unit.covered_by) and by.quota:
            uncovered = unit.cover._replace(by=None)
            if all(_prevails(preemptor, band._replace(cover=uncovered)) for band in bands):
                self.covered.append(SavedCover(by.quota, tuple(pods), by))
        return False


def _prevails(preemptor: Preemptor, band: PriorityBand) -> bool:
    return preemptor.ground(band) > Ground.SWAP or preemptor.ties_with_outsider(band)
