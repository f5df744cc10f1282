"""Which pods on a node one preemptor may evict."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from enum import IntFlag
from typing import Literal

import numpy as np

from schedpolicy.api.names import ROOT_QUEUE
from schedpolicy.api.syntax import quote
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.cache.bands import PriorityBand, band_of, view_of
from schedpolicy.engine.cache.disruption_budgets import Budget
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.pods import (
    BOUND,
    LEAVING,
    PENDING,
    PLACEHOLDER,
    RESERVED,
    REVOCABLE,
    TERMINATING,
    Gang,
    Pod,
)
from schedpolicy.engine.cache.queues import Queue, below_common
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS
from schedpolicy.engine.events import Topic, arrival
from schedpolicy.engine.framework.trial import Trial
from schedpolicy.engine.objects.pod_info import CRITICAL
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.placement.holds import Holds
from schedpolicy.engine.preemption import laws
from schedpolicy.engine.preemption.groups import VictimGroup, VictimLimit, merged
from schedpolicy.engine.preemption.laws import Ground, Preemptor

MAX_OVERSIZE = 4  # a reclaim takes more than this many times what it needs only if no other plan exists
MAX_REVOCATIONS = 70  # with the rests between them, they outlast MAX_GRACE_SECONDS
_NAMED = 3
_BIND_SECONDS = 10  # a pod that is being bound will be a possible victim within about this long


class Leeway(IntFlag):
    """What a reclaim sets aside, when it finds no plan with less. The higher the bit, the later it comes to that."""

    NONE = 0
    BUDGETS = 1
    MIN_RUNTIME = 2  # Ignore budgets and minRuntime. The plan nominates now and evicts later.
    SIZE = 4  # Take more than MAX_OVERSIZE times what is needed.
    COVER = 8  # Take covered units, on the ground SWAP.


LEEWAYS = [Leeway(bits) for bits in range(16) if bits & 3 != 3]  # in the order in which they are tried
PAST_BUDGETS = Leeway.BUDGETS | Leeway.MIN_RUNTIME


class VictimSelector:
    """The `VictimSource` of a preemption. It applies the laws for one preemptor, and notes what stood in its way.

    `Preemptor` judges whole bands. This class adds what depends on the pod itself, or on who else goes: budgets,
    minRuntime, gangs and guarantees. It owns the count of what the plan has spent, which the trial rolls back.
    """

    def __init__(self, trial: Trial, holds: Holds, preemptor: Preemptor, now: float, leeway: Leeway) -> None:
        self._trial, self._holds, self._preemptor, self._now, self.leeway = trial, holds, preemptor, now, leeway
        self._index, self._last_resort = trial.cluster.victim_index, preemptor.last_resort()
        self.needed_leeway = Leeway.NONE  # what would have removed an obstacle
        self.is_early = False  # a pod that stood in the way is about to be a possible victim
        self._limits_size = preemptor.is_covered and not leeway & Leeway.SIZE
        ranks = {self._rank(band) for band in self._index.samples(preemptor.queues) if self._may_take(band)}
        self._places = {rank: place for place, rank in enumerate(sorted(ranks))}
        self._levels: dict[PriorityBand, int] = {}
        self.has_victims = bool(ranks)
        self.obstacles: dict[Topic, str] = {}  # what could change the outcome, and how it stands in the way
        self.retry_at = math.inf
        self.spared_own_app = False
        self._taken: list[VictimGroup] = []
        self._taken_size = 0.0
        self._keeps_cover: dict[Hashable, bool] = {}
        self._blockers: dict[Queue, dict[Pod, None]] = {}
        self._first_unprotected = math.inf
        self._spent: Counter[Budget] = Counter()
        self._singles: dict[Pod, VictimGroup | None] = {}
        self._wholes: dict[tuple[Gang, int], VictimGroup | None] = {}
        self._budgets: dict[tuple[str, int, bool], list[Budget]] = {}

    def levels(self) -> Numbers:
        queues = self._preemptor.queues
        levels = self._index.by_slot({band: self._level(band) for band in self._index.samples(queues)}, queues)
        own = np.isin(self._index.apps, list(self._preemptor.app_ids)) & (levels >= 0)
        self.spared_own_app |= bool(own.any())
        return np.where(own, -1, levels)

    def _may_take(self, band: PriorityBand) -> bool:
        """Whether the band's pods may go, with this much leeway."""
        if not self._preemptor.may_evict(band):
            return False
        if self._preemptor.ground(band) is Ground.SWAP and not self.leeway & Leeway.COVER:
            self.needed_leeway |= Leeway.COVER
            return False
        return True

    def _rank(self, band: PriorityBand) -> tuple[bool, bool, tuple[int, int]]:
        """Orders the bands, the first to go first."""
        own_covered = self._last_resort is not None and laws.is_covered_at(band.cover, self._last_resort)
        return self._preemptor.ground(band) is Ground.SWAP, own_covered, view_of(band, band.queue.path[-1]).importance

    def _level(self, band: PriorityBand) -> int:
        """The band's place among those that may go, or -1 if its pods must stay."""
        if band not in self._levels:
            self._levels[band] = self._places.get(self._rank(band), -1) if self._may_take(band) else -1
        return self._levels[band]

    def ages(self) -> Numbers | None:
        return self._direction * self._index.since if self._preemptor.under_quota else None

    @property
    def _direction(self) -> int:
        """The sign of an age. Under quota the latest placed goes first, but the earliest if a minRuntime must end."""
        return 1 if self.leeway & Leeway.MIN_RUNTIME else -1

    def may_free_max(self, queue: Queue) -> bool:
        return self._preemptor.shares_quota(queue)

    def groups(self, pods: Iterable[Pod]) -> list[VictimGroup]:
        found: dict[VictimGroup | None, None] = {}
        for pod in pods:
            if pod.occupancy & (LEAVING | RESERVED) or pod.stage is PENDING or not pod.info.ours:
                continue
            if pod.owner and (pod := pod.owner).occupancy & LEAVING:
                continue
            group = self._single(pod)
            if group and pod.gang:
                found[self._whole(pod.gang)] = None
                if len(pod.gang.placed) == 1 or not laws.keeps_gang_whole(pod.gang, [pod]):
                    continue
            found[group] = None
        return [group for group in found if group and (not group.conditions or self.allows([group]))]

    def allows(self, groups: Sequence[VictimGroup]) -> bool:
        groups = [group for group in groups if group.conditions]
        lawful = self._spares_budgets(groups) and self._spares_guarantees(groups) and self._spares_gangs(groups)
        return lawful and self._is_modest(groups) and self._spares_cover(groups)

    def approves(self, groups: Sequence[VictimGroup]) -> bool:
        """The last word on a whole plan. While searching, `allows` may take one pod for another that looks alike."""
        pods = [pod for group in groups for pod in group.pods]
        return not self.leeway & Leeway.COVER or self._covers_as_much(pods) or self._blame_cover(pods)

    def limits(self, pods: list[Pod]) -> list[VictimLimit]:
        """For each pod, the tightest of its budget, its minRuntime and its queues' guarantees."""
        alike = [
            (id(p.info.labels), id(p.info.request), p.info.namespace, p.queue, p.unready, p.started, p.cover, p.gang)
            for p in pods
        ]
        known = {key: self._limit(pod) for key, pod in dict(zip(alike, pods, strict=True)).items()}
        nothing = VictimLimit(None, 0)
        return [
            nothing if pod.queue.min_runtime and self._is_protected(pod, self._leeway_for(pod)) else known[key]
            for key, pod in zip(alike, pods, strict=True)
        ]

    def _limit(self, pod: Pod) -> VictimLimit:
        budgets = [] if pod.stage is PLACEHOLDER or self._leeway_for(pod) else self._covering(pod)
        limits = [VictimLimit(None, math.inf)]
        for budget in budgets:
            self.obstacles.setdefault(budget, "a PodDisruptionBudget")
            self.needed_leeway |= Leeway.BUDGETS
            if len(budgets) > 1:
                limits.append(VictimLimit(None, 0))
            elif budget.charges_for(pod):
                limits.append(VictimLimit(budget, max(budget.left - self._spent[budget], 0)))
        for queue in self._preemptor.protecting(pod.queue):
            self._blame(queue)
            limits.append(VictimLimit((queue, pod.info.request), laws.spare_pods(queue, dict(pod.info.request))))
        if self._limits_size or self.leeway & Leeway.COVER:
            whole = pod.gang.placed if pod.gang and pod.gang.surplus <= 0 else [pod]
            if sum(map(self._size, whole)) > MAX_OVERSIZE:
                self.needed_leeway |= Leeway.SIZE
                limits.append(VictimLimit(None, 0))
            elif (by := self._swapped_from(pod)) and not self._trial.cluster.quota.borrowed(by):
                self._blame_cover([pod])
                limits.append(VictimLimit(None, 0))
        return min(limits, key=lambda limit: limit.most)

    def _blame(self, queue: Queue) -> None:
        """Notes that the queue's guarantee stands in the way."""
        if arrival(queue) not in self.obstacles:
            self.obstacles[arrival(queue)] = covered_pods(queue, ())

    def take(self, group: VictimGroup) -> None:
        for pod in group.pods:
            self._trial.set_occupancy(pod, TERMINATING)
        if group.conditions:
            size = self._taken_size
            self._spent.update(group.budgets)
            self._taken.append(group)
            self._taken_size += group.size
            self._trial.on_rollback(lambda: self._untake(size))

    def _untake(self, size: float) -> None:
        self._spent.subtract(self._taken.pop().budgets)
        self._taken_size = size

    def _size(self, pod: Pod) -> float:
        """How many times what the preemptor needs the pod takes with it, or 0 where that is not limited."""
        if not self._limits_size or self._preemptor.ground(band_of(pod)) in (Ground.PRIORITY, Ground.GUARANTEE):
            return 0.0
        request = dict(pod.info.request)
        return max(request.get(name, 0) / amount for name, amount in self._preemptor.need)

    def _is_modest(self, groups: Sequence[VictimGroup]) -> bool:
        modest = self._taken_size + sum(group.size for group in groups) <= MAX_OVERSIZE + 1e-9
        if not modest:
            self.needed_leeway |= Leeway.SIZE
        return modest

    def _spares_cover(self, groups: Sequence[VictimGroup]) -> bool:
        if not self.leeway & Leeway.COVER:
            return True
        pods = [pod for group in (*self._taken, *groups) for pod in group.pods]
        alike = frozenset(Counter((pod.queue, pod.cover, pod.info.request, pod.gang) for pod in pods).items())
        if alike not in self._keeps_cover:
            self._keeps_cover[alike] = self._covers_as_much(pods)
        return self._keeps_cover[alike] or self._blame_cover(pods)

    def _covers_as_much(self, gone: list[Pod]) -> bool:
        """Whether the queues of the covered victims would cover as much as before, with the units that stay."""
        own, covering = self._preemptor.queues[0], filter(None, map(self._swapped_from, gone))
        queues = {queue: None for by in covering for queue in below_common(by, own)}
        return not queues or self._trial.cluster.quota.covers_as_much(queues, gone)

    def _swapped_from(self, pod: Pod) -> Queue | None:
        """The queue that covers the pod, if only the ground SWAP lets it go."""
        return pod.cover.by if pod.cover and self._preemptor.ground(band_of(pod)) is Ground.SWAP else None

    def _blame_cover(self, pods: list[Pod]) -> Literal[False]:
        """Names the first few covered pods of each queue. A new borrower there could take their cover over."""
        for pod in pods:
            if (by := self._swapped_from(pod)) and len(named := self._blockers.setdefault(by, {})) <= _NAMED:
                named[pod.owner or pod] = None
                self.obstacles[arrival(by)] = covered_pods(by, named)
        return False

    def _spares_budgets(self, groups: Sequence[VictimGroup]) -> bool:
        charged = [budget for group in groups for budget in group.budgets]
        for budget in dict.fromkeys(charged):
            if self._spent[budget] + charged.count(budget) > budget.left:
                self.obstacles[budget] = "a PodDisruptionBudget"
                self.needed_leeway |= Leeway.BUDGETS
                return False
        return True

    def _spares_guarantees(self, groups: Sequence[VictimGroup]) -> bool:
        for queue in {queue: None for group in groups for queue in group.queues}:
            requests = (pod.info.request for group in groups for pod in group.pods if queue in pod.queue.path)
            if not laws.keeps_guarantee(queue, total_of(requests)):
                self._blame(queue)
                return False
        return True

    def _spares_gangs(self, groups: Sequence[VictimGroup]) -> bool:
        for gang in {group.gang: None for group in groups if group.gang}:
            members = [pod for group in groups if group.gang is gang for pod in group.victims]
            if len(set(members)) < len(members):
                return False
            if not laws.keeps_gang_whole(gang, members):
                self.obstacles[gang] = "the minimum of a gang"
                return False
        return True

    def _single(self, pod: Pod) -> VictimGroup | None:
        """Returns the group in which the pod goes without the rest of its gang, or None if it must stay."""
        if pod not in self._singles:
            level = self._level(band_of(pod))
            self._singles[pod] = None if level < 0 else self._group(pod, level, self._leeway_for(pod))
        return self._singles[pod]

    def _leeway_for(self, pod: Pod) -> Leeway:
        """Which of its protections the pod loses. Only the victim of a reclaim loses any."""
        leeway = self.leeway & PAST_BUDGETS
        return leeway if leeway and self._preemptor.may_reclaim(band_of(pod)) else Leeway.NONE

    def _group(self, pod: Pod, level: int, leeway: Leeway) -> VictimGroup | None:
        """Makes the pod's group, or notes what protects the pod and returns None."""
        if self._preemptor.is_own(pod):
            return None
        if pod.stage is not BOUND and not (pod.stage is REVOCABLE and pod.revocations < MAX_REVOCATIONS):
            self.obstacles[pod] = "a bind in progress"
            if pod.since + _BIND_SECONDS > self._now:
                self.is_early, self.retry_at = True, min(self.retry_at, pod.since + _BIND_SECONDS)
            return None
        if self._preemptor.ground(band_of(pod)) is Ground.TURN and not self._preemptor.is_ahead_of(pod):
            self.obstacles["earlier"] = "the earlier pods of its own queue"
            return None
        if self._is_protected(pod, leeway):
            return None
        budgets = [] if leeway else self._covering(pod)
        if pod.retry_at > self._now and not leeway:
            self.obstacles[pod], self.retry_at = "a refused eviction", min(self.retry_at, pod.retry_at)
        elif len(budgets) > 1:  # the Eviction API refuses such a pod
            self.obstacles |= dict.fromkeys(budgets, "overlapping PodDisruptionBudgets")
        else:
            hold = self._holds.owned_by(pod)
            pods = (pod, *(each for each in hold.placeholders if each.node)) if hold else (pod,)
            charged = tuple(budget for budget in budgets if budget.charges_for(pod)) if budgets else ()
            size = sum(map(self._size, pods)) if self._limits_size else 0.0
            cover = (pod.queue, pod.cover) if self.leeway & Leeway.COVER else None
            guards = tuple(self._preemptor.protecting(pod.queue))
            return VictimGroup(pods, (pod,), level, charged, guards, pod.gang, self._age(pod), size, cover)
        self.needed_leeway |= Leeway.BUDGETS
        return None

    def _age(self, pod: Pod) -> float:
        if self._preemptor.under_quota:
            return self._direction * pod.since
        return math.inf if pod.info.grace > MAX_GRACE_SECONDS else -pod.info.created

    def _is_protected(self, pod: Pod, leeway: Leeway) -> bool:
        until = self._preemptor.waits_until(pod.owner or pod)
        if until <= self._now or (leeway is Leeway.MIN_RUNTIME and until < math.inf):
            return False
        self.needed_leeway |= Leeway.MIN_RUNTIME
        if until <= self._first_unprotected:
            self._first_unprotected, self.retry_at = until, min(self.retry_at, until)
            self.obstacles["minRuntime"] = min_runtime_of(pod, until)
        return True

    def _covering(self, pod: Pod) -> list[Budget]:
        alike = (pod.info.namespace, id(pod.info.labels), pod.started)
        if alike not in self._budgets:
            self._budgets[alike] = self._trial.cluster.budgets.covering(pod)
        return self._budgets[alike]

    def _whole(self, gang: Gang) -> VictimGroup | None:
        """Returns the group in which the whole gang goes, or None if a member must stay."""
        key = (gang, len(gang.placed))
        if key not in self._wholes or not self._is_current(self._wholes[key]):
            singles = [group for pod in gang.placed if (group := self._single(pod) or self._follower(pod))]
            self._wholes[key] = merged(singles) if len(singles) == len(gang.placed) else None
            if not self._wholes[key]:
                self.obstacles[gang] = "the minimum of a gang"
        return self._wholes[key]

    def _follower(self, pod: Pod) -> VictimGroup | None:
        """Lets a member beyond the minimum go with the minimum under quota, whatever its priority and request."""
        minimum = self._trial.cluster.quota.minimum_of(pod)
        if not minimum or self._swapped_from(pod) or pod.info.shield == CRITICAL or self._level(band_of(pod)) >= 0:
            return None
        if not self._preemptor.shares_quota(pod.queue) or self._level(band_of(minimum)) < 0:
            return None
        if pod.info.shield and not self._preemptor.may_reclaim(band_of(minimum)):
            return None
        return self._group(pod, self._level(band_of(minimum)), self._leeway_for(minimum))

    @staticmethod
    def _is_current(whole: VictimGroup | None) -> bool:
        return whole is None or all(pod.occupancy is not TERMINATING for pod in whole.victims)


def covered_pods(queue: Queue, pods: Collection[Pod]) -> str:
    """Words a guarantee that stands in a preemptor's way, with the first few of the pods that it covers."""
    names = ", ".join(sorted(str(pod.ref) for pod in pods)[:_NAMED]) + ", ..." * (len(pods) > _NAMED)
    return f"the guarantee of queue {quote(queue.name)}" + (f", which covers {names}" if names else "")


def min_runtime_of(pod: Pod, until: float) -> str:
    """Words a minRuntime that stands in a preemptor's way."""
    where = f"queue {quote(pod.queue.name or ROOT_QUEUE)}"
    when = f"until {format_timestamp(math.ceil(until))}" if until < math.inf else "which never ends"
    return f"the minRuntime of {where}, {when}"
