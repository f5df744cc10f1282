"""The laws of preemption: who may evict whom. docs/sharing.md and docs/preemption.md state them for users.

If the preemptor and the victim share by quota with each other, the laws of cover apply, and otherwise those of
priority. `Preemptor._ground` has both. It judges whole bands, and `victims.py` adds what depends on the single pod.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from copy import copy
from enum import IntEnum
from typing import NamedTuple

from schedpolicy.engine.cache.bands import PriorityBand, VictimView, band_of, view_of
from schedpolicy.engine.cache.gangs import lost_with
from schedpolicy.engine.cache.pods import Gang, Pod, roles_of
from schedpolicy.engine.cache.queues import Cover, Queue, below_common, common_queue, seen_through
from schedpolicy.engine.cache.quota import Quota
from schedpolicy.engine.cache.units import judged_request
from schedpolicy.engine.objects.pod_info import CRITICAL
from schedpolicy.engine.objects.requests import Amounts, total_of


def takes_back_guarantee(queue: Queue, request: Amounts) -> bool:
    """Whether the queue may evict at equal priority to place this request. Looser rules evict in circles."""
    guarantees_it = any(queue.spec.guaranteed.get(name) for name in request)
    return guarantees_it and queue.share() < 1 and queue.share(request) <= 1


def keeps_guarantee(queue: Queue, evicted: Amounts) -> bool:
    """Whether the queue still uses its whole guarantee of some resource without the evicted."""
    return queue.share(evicted, -1) >= 1


def spare_pods(queue: Queue, request: Amounts) -> float:
    """The most pods with this request that `keeps_guarantee` lets go."""
    used, most = queue.usage.staying(), 0.0
    for name, guaranteed in queue.spec.guaranteed.items():
        if (spare := used.get(name, 0) - max(guaranteed, 1)) >= 0:
            most = max(most, spare // request[name] if request.get(name) else math.inf)
    return most


def is_covered_below(cover: Cover | None, common: Queue) -> bool:
    """Whether the unit fits the guarantee of a queue below `common`."""
    return cover is not None and cover.by is not None and common in cover.by.path[1:]


def is_covered_at(cover: Cover | None, queue: Queue) -> bool:
    """Whether the unit fits the guarantee of this queue, or of one below it."""
    return cover is not None and cover.by is not None and queue in cover.by.path


def is_borrowing(band: PriorityBand, home: Queue) -> bool:
    """Whether these pods use room that a covered unit of this queue would have a right to."""
    victim = view_of(band, common_queue(home, band.queue))
    covered = victim.covered_below or (victim.covered_by is not None and home in victim.covered_by.path)
    return victim.tree is home.quota and victim.under_quota and not covered and victim.shield != CRITICAL


def protected_until(pod: Pod) -> float:
    """When the minRuntime of a bound pod ends."""
    return pod.bound_at + pod.queue.min_runtime if pod.queue.min_runtime else 0.0


def keeps_gang_whole(gang: Gang, evicted: Collection[Pod]) -> bool:
    """Whether the gang loses only members beyond its minimum, or else all of them."""
    if len(evicted) == len(gang.placed):
        return True
    evicted = lost_with(gang, evicted)
    staying = gang.placed_roles - roles_of([*evicted, *gang.assumed]) if gang.spec.needs.roles else Counter()
    return gang.minimum > 0 and len(evicted) <= gang.surplus and not gang.lacking_roles(staying)


class Ground(IntEnum):
    """On what ground a preemptor prevails over some pods."""

    NONE = 0
    SWAP = 1  # a reclaim of covered pods, as a last resort, and only if borrowers of their queue take the cover over
    GUARANTEE = 2  # under the laws of priority, at equal priority
    TURN = 3  # it has kept its place in line, and these pods of its own queue are not covered beside it
    PRIORITY = 4
    RECLAIM = 5


class Rights(NamedTuple):
    """What a preemptor owes to the queues' usage."""

    taking_back: frozenset[Queue]  # the queues for which `takes_back_guarantee` holds
    cover: Cover | None
    adds_to_cover: bool  # the queue that covers it could go on covering all that it does now
    turn: Queue | None  # its home, if it is in line there and covered


class Preemptor:
    """A pod, or the members of a gang, that want room together, with their rights at one moment.

    Those rights follow from the cover, which must be up to date when it is made. They never change afterwards:
    `is_outdated` says when a new one would differ.
    """

    def __init__(self, members: Sequence[Pod], quota: Quota, now: float) -> None:
        self.gang = members[0].gang
        everyone = [*members, *self.gang.placed, *self.gang.pending] if self.gang else members
        self._members, self._quota, self.priority = members, quota, min(pod.info.priority for pod in everyone)
        one_each = {pod.queue: pod for pod in members}
        self.bands = list({PriorityBand(band_of(pod).queue, self.priority): None for pod in one_each.values()})
        self.queues = [band.queue for band in self.bands]
        self.may_preempt = all(pod.info.preempts for pod in members)
        self.app_ids = {id(pod.app) for pod in members}
        self.end = now + max(pod.info.lifetime for pod in members)  # if it were placed now
        self.guaranteed = {queue: None for each in self.bands for queue in each.queue.path if queue.spec.guaranteed}
        self._nominated_at = min((pod.since for pod in members if pod.nominated and pod.since), default=math.inf)
        top = members[0].queue.quota
        self.need = judged_request(members, top) if top else ()
        self.place = quota.place_of(members[0])  # its unit, if that is in line
        self.rights = self._rights()
        self.taking_back, self.cover = self.rights.taking_back, self.rights.cover
        self._grounds: dict[PriorityBand, Ground] = {}

    @property
    def under_quota(self) -> bool:
        return self.cover is not None

    @property
    def powers(self) -> Hashable:
        """A value that is equal for preemptors that prevail over the same bands."""
        return self.may_preempt, *self.bands, self.rights

    @property
    def powers_but_priority(self) -> Hashable:
        rights = self.rights._replace(cover=self.cover and self.cover._replace(priority=0))
        return self.may_preempt, *self.queues, rights

    @property
    def is_covered(self) -> bool:
        return self.cover is not None and self.cover.by is not None

    def relies_on(self) -> Queue | None:
        """The queue to whose guarantee it owes some of its rights, if any."""
        taking_back = (queue for queue in self.guaranteed if queue in self.taking_back)
        return (self.cover and self.cover.by) or next(taking_back, None)

    def is_outdated(self) -> bool:
        """Whether a change in some queue's usage has changed whom it may evict."""
        return self._rights() != self.rights

    def without_preemption(self) -> "Preemptor":
        """The same pods, when they may evict nobody."""
        calm = copy(self)
        calm.may_preempt = False
        return calm

    def ground(self, other: PriorityBand) -> Ground:
        """On what ground it prevails over these pods, whatever its preemptionPolicy and their shield."""
        found = self._grounds.get(other)
        if found is None:
            found = self._grounds[other] = min(self._ground(own, other) for own in self.bands)
        return found

    def outranks(self, nominee: PriorityBand) -> bool:
        """Whether it may take the room that is kept for such a pod."""
        return self.ground(nominee) > Ground.GUARANTEE

    def ties_with_outsider(self, other: PriorityBand) -> bool:
        """Whether it is covered, and these uncovered pods outside its quota have the same priority.

        It may then use the room that is saved for them. A borrower with a low share may, and would only be reclaimed.
        """
        own = self.bands[0]
        view = view_of(other, common_queue(own.queue, other.queue))
        equal = seen_through(below_common(own.queue, other.queue), own.priority) == view.priority
        covered = view.covered_below or view.covered_by is not None
        return self.is_covered and equal and not covered and view.tree is not own.queue.quota

    def may_evict(self, victim: PriorityBand) -> bool:
        if not self.may_preempt or not (ground := self.ground(victim)):
            return False
        return not victim.shield or (ground in (Ground.RECLAIM, Ground.SWAP) and victim.shield != CRITICAL)

    def may_reclaim(self, victim: PriorityBand) -> bool:
        return self.may_evict(victim) and self.ground(victim) in (Ground.RECLAIM, Ground.SWAP)

    def is_safe_from(self, other: Queue) -> bool:
        """Whether its cover protects it from the pods of that queue."""
        return all(is_covered_below(self.cover, common_queue(own.queue, other)) for own in self.bands)

    def shares_quota(self, other: Queue) -> bool:
        return other.quota is not None and all(own.queue.quota is other.quota for own in self.bands)

    def last_resort(self) -> Queue | None:
        """The queue that covers it, if that has enough guarantee left: evicting there would only set off a reclaim."""
        return self.cover.by if self.cover and self.rights.adds_to_cover else None

    def is_ahead_of(self, pod: Pod) -> bool:
        """Whether its place in line comes before the unit of this placed pod."""
        unit, place, home = self._quota.placed_unit(pod), self.place, self.rights.turn
        return bool(unit and place and home and place.rank(home) < unit.rank(home))

    def waits_until(self, pod: Pod) -> float:
        """When the pod's minRuntime ceases to hold against it.

        It does not hold for a member that has joined a running gang since the preemptor was nominated. Otherwise a
        gang could put a reclaim off for ever, by adding a member now and then.
        """
        since = self._nominated_at
        if pod.gang and pod.bound_at > since and any(each.node and each.since < since for each in pod.gang.members):
            return 0.0
        return protected_until(pod)

    def is_own(self, pod: Pod) -> bool:
        return id(pod.app) in self.app_ids or self.shares_gang(pod)

    def shares_gang(self, pod: Pod) -> bool:
        return self.gang is not None and pod.gang is self.gang

    def protecting(self, victim: Queue) -> list[Queue]:
        """The victim's queues whose guarantee holds against this preemptor, by the laws of priority."""
        by_priority = (own.queue for own in self.bands if victim.quota is None or own.queue.quota is not victim.quota)
        outside = (queue for own in by_priority for queue in below_common(victim, own))
        return [queue for queue in dict.fromkeys(outside) if queue.spec.guaranteed]

    def _rights(self) -> Rights:
        members = self._members
        taking_back = frozenset(
            queue
            for queue in self.guaranteed
            if takes_back_guarantee(queue, total_of(pod.info.request for pod in members if queue in pod.queue.path))
        )
        if (unit := self._quota.would_be(members)) is None:
            return Rights(taking_back, None, False, None)
        by = unit.covered_by
        covered = self._quota.ledger(by).covered if by else {}
        adds = by is not None and all(covered.get(name, 0) + n <= by.guarantee.get(name, 0) for name, n in self.need)
        turn = by if self.place and by is self.place.home else None
        return Rights(taking_back, unit.cover, adds, turn)

    def _ground(self, own: PriorityBand, band: PriorityBand) -> Ground:
        common, below = common_queue(own.queue, band.queue), below_common(own.queue, band.queue)
        victim, priority = view_of(band, common), seen_through(below, own.priority)
        if victim.tree is not None and victim.tree is own.queue.quota:
            return self._ground_by_cover(victim, priority, common)
        if victim.covered_below or victim.covered_by:
            return Ground.NONE
        if priority > victim.priority:
            return Ground.PRIORITY
        takes_back = priority == victim.priority and not self.taking_back.isdisjoint(below)
        return Ground.GUARANTEE if takes_back else Ground.NONE

    def _ground_by_cover(self, victim: VictimView, priority: int, common: Queue) -> Ground:
        reclaims = victim.under_quota and is_covered_below(self.cover, common)
        if victim.covered_below:
            return Ground.SWAP if reclaims and self.rights.adds_to_cover else Ground.NONE
        if reclaims:
            return Ground.RECLAIM
        # Unless each queue that covers the victim covers the preemptor too, evictions can go in circles.
        if victim.covered_by and not is_covered_at(self.cover, victim.covered_by):
            return Ground.NONE
        if priority > victim.unit_priority:
            return Ground.PRIORITY
        home = self.rights.turn
        overtaken = home in common.path and victim.covered_by is not home and priority == victim.unit_priority
        return Ground.TURN if overtaken and victim.under_quota else Ground.NONE
