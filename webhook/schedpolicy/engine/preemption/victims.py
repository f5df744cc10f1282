"""Which pods on a node one preemptor may evict."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np

from schedpolicy.api.names import ROOT_QUEUE
from schedpolicy.api.syntax import quote
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.cache.bands import PriorityBand, band_of, view_of
from schedpolicy.engine.cache.disruption_budgets import Budget
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.pods import BOUND, LEAVING, PENDING, PLACEHOLDER, SAVED, TERMINATING, Gang, Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS
from schedpolicy.engine.events import Topic, arrival
from schedpolicy.engine.framework.trial import Trial
from schedpolicy.engine.objects.pod_info import CRITICAL
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.placement.holds import Holds
from schedpolicy.engine.preemption import laws
from schedpolicy.engine.preemption.groups import VictimGroup, VictimLimit, merged
from schedpolicy.engine.preemption.laws import Preemptor


class Leeway(IntEnum):
    """What a reclaim sets aside, when it finds no plan with less. It never applies to other victims."""

    NONE = 0
    BUDGETS = 1
    MIN_RUNTIME = 2  # too; such a plan only says where to keep room


class VictimSelector:
    """The `VictimSource` of a preemption. It applies the laws for one preemptor, and notes what stood in its way.

    `Preemptor` judges whole bands. This class adds what depends on the pod itself, or on who else goes: budgets,
    minRuntime, gangs and guarantees. It owns the count of what the plan has spent, which the trial rolls back.
    """

    def __init__(self, trial: Trial, holds: Holds, preemptor: Preemptor, now: float, leeway: Leeway) -> None:
        self._trial, self._holds, self._preemptor, self._now, self.leeway = trial, holds, preemptor, now, leeway
        self._index, self._last_resort = trial.cluster.victim_index, preemptor.last_resort()
        ranks = {self._rank(band) for band in self._index.samples(preemptor.queues) if preemptor.may_evict(band)}
        self._places = {rank: place for place, rank in enumerate(sorted(ranks))}
        self._levels: dict[PriorityBand, int] = {}
        self.has_victims = bool(ranks)
        self.obstacles: dict[Topic, str] = {}  # what could change the outcome, and how it stands in the way
        self.retry_at = math.inf
        self.spared_own_app = False
        self.needed_leeway: set[Leeway] = set()  # what would have removed an obstacle
        self._first_unprotected = math.inf
        self._spent: Counter[Budget] = Counter()
        self._singles: dict[Pod, VictimGroup | None] = {}
        self._wholes: dict[tuple[Gang, int], VictimGroup | None] = {}
        self._protecting: dict[Queue, tuple[Queue, ...]] = {}
        self._budgets: dict[tuple[str, int, bool], list[Budget]] = {}

    def levels(self) -> Numbers:
        queues = self._preemptor.queues
        levels = self._index.by_slot({band: self._level(band) for band in self._index.samples(queues)}, queues)
        own = np.isin(self._index.apps, list(self._preemptor.app_ids)) & (levels >= 0)
        self.spared_own_app |= bool(own.any())
        return np.where(own, -1, levels)

    def _rank(self, band: PriorityBand) -> tuple[bool, tuple[int, int]]:
        """Orders the bands, the first to go first."""
        last = self._last_resort
        return last is not None and laws.is_covered_at(band.cover, last), view_of(band, band.queue.path[-1]).importance

    def _level(self, band: PriorityBand) -> int:
        """The band's place among those that may go, or -1 if its pods must stay."""
        if band not in self._levels:
            self._levels[band] = self._places.get(self._rank(band), -1) if self._preemptor.may_evict(band) else -1
        return self._levels[band]

    def ages(self) -> Numbers | None:
        return self._direction * self._index.since if self._preemptor.under_quota else None

    @property
    def _direction(self) -> int:
        """The sign of an age. Under quota the latest placed goes first, but the earliest if a minRuntime must end."""
        return 1 if self.leeway is Leeway.MIN_RUNTIME else -1

    def may_free_max(self, queue: Queue) -> bool:
        return self._preemptor.shares_quota(queue)

    def groups(self, pods: Iterable[Pod]) -> list[VictimGroup]:
        found: dict[VictimGroup | None, None] = {}
        for pod in pods:
            if pod.occupancy & (LEAVING | SAVED) or pod.stage is PENDING or not pod.info.ours:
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
        return self._spares_budgets(groups) and self._spares_guarantees(groups) and self._spares_gangs(groups)

    def limits(self, pods: list[Pod]) -> list[VictimLimit]:
        """For each pod, the tightest of its budget, its minRuntime and its queues' guarantees."""
        alike = [
            (id(p.info.labels), id(p.info.request), p.info.namespace, p.queue, p.unready, p.started, p.cover)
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
            self.needed_leeway.add(Leeway.BUDGETS)
            if not laws.has_one_budget_at_most(budgets):
                limits.append(VictimLimit(None, 0))
            elif budget.charges_for(pod):
                limits.append(VictimLimit(budget, max(budget.left - self._spent[budget], 0)))
        for queue in self._guards(pod.queue):
            self._blame(queue)
            limits.append(VictimLimit((queue, pod.info.request), laws.spare_pods(queue, dict(pod.info.request))))
        return min(limits, key=lambda limit: limit.most)

    def _guards(self, queue: Queue) -> tuple[Queue, ...]:
        if queue not in self._protecting:
            self._protecting[queue] = tuple(self._preemptor.protecting(queue))
        return self._protecting[queue]

    def _blame(self, queue: Queue) -> None:
        if arrival(queue) not in self.obstacles:
            self.obstacles[arrival(queue)] = f"the guarantee of queue {quote(queue.name)}"

    def take(self, group: VictimGroup) -> None:
        for pod in group.pods:
            self._trial.set_occupancy(pod, TERMINATING)
        if group.budgets:
            self._spent.update(group.budgets)
            self._trial.on_rollback(lambda: self._spent.subtract(group.budgets))

    def _spares_budgets(self, groups: Sequence[VictimGroup]) -> bool:
        charged = [budget for group in groups for budget in group.budgets]
        for budget in dict.fromkeys(charged):
            if not laws.stays_within_budget(budget, self._spent[budget] + charged.count(budget)):
                self.obstacles[budget] = "a PodDisruptionBudget"
                self.needed_leeway.add(Leeway.BUDGETS)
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
        if pod not in self._singles:
            level = self._level(band_of(pod))
            self._singles[pod] = None if level < 0 else self._group(pod, level, self._leeway_for(pod))
        return self._singles[pod]

    def _leeway_for(self, pod: Pod) -> Leeway:
        return self.leeway if self.leeway and self._preemptor.may_reclaim(band_of(pod)) else Leeway.NONE

    def _group(self, pod: Pod, level: int, leeway: Leeway) -> VictimGroup | None:
        if self._preemptor.is_own(pod):
            return None
        if pod.stage is not BOUND:
            self.obstacles[pod] = "a bind in progress"
            return None
        if self._is_protected(pod, leeway):
            return None
        budgets = [] if leeway else self._covering(pod)
        if pod.retry_at > self._now and not leeway:
            self.obstacles[pod], self.retry_at = "a refused eviction", min(self.retry_at, pod.retry_at)
        elif not laws.has_one_budget_at_most(budgets):
            self.obstacles |= dict.fromkeys(budgets, "overlapping PodDisruptionBudgets")
        else:
            hold = self._holds.owned_by(pod)
            pods = (pod, *(each for each in hold.placeholders if each.node)) if hold else (pod,)
            charged = tuple(budget for budget in budgets if budget.charges_for(pod)) if budgets else ()
            return VictimGroup(pods, (pod,), level, charged, self._guards(pod.queue), pod.gang, self._age(pod))
        self.needed_leeway.add(Leeway.BUDGETS)
        return None

    def _age(self, pod: Pod) -> float:
        if self._preemptor.under_quota:
            return self._direction * pod.since
        return math.inf if pod.info.grace > MAX_GRACE_SECONDS else -pod.info.created

    def _is_protected(self, pod: Pod, leeway: Leeway) -> bool:
        until = laws.protected_until(pod.owner or pod)
        if until <= self._now or (leeway is Leeway.MIN_RUNTIME and until < math.inf):
            return False
        self.needed_leeway.add(Leeway.MIN_RUNTIME)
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
        key = (gang, len(gang.placed))
        if key not in self._wholes or not self._is_current(self._wholes[key]):
            singles = [group for pod in gang.placed if (group := self._single(pod) or self._follower(pod))]
            self._wholes[key] = merged(singles) if len(singles) == len(gang.placed) else None
            if not self._wholes[key]:
                self.obstacles[gang] = "the minimum of a gang"
        return self._wholes[key]

    def _follower(self, pod: Pod) -> VictimGroup | None:
        """Under quota, a member beyond the minimum goes with the minimum, whatever its own priority and request."""
        minimum = self._trial.cluster.quota.minimum_of(pod)
        if not minimum or pod.info.shield == CRITICAL or self._level(band_of(pod)) >= 0:
            return None
        if not self._preemptor.shares_quota(pod.queue) or self._level(band_of(minimum)) < 0:
            return None
        if pod.info.shield and not self._preemptor.may_reclaim(band_of(minimum)):
            return None
        return self._group(pod, self._level(band_of(minimum)), self._leeway_for(minimum))

    @staticmethod
    def _is_current(whole: VictimGroup | None) -> bool:
        return whole is None or all(pod.occupancy is not TERMINATING for pod in whole.victims)


def min_runtime_of(pod: Pod, until: float) -> str:
    where = f"queue {quote(pod.queue.name or ROOT_QUEUE)}"
    when = f"until {format_timestamp(math.ceil(until))}" if until < math.inf else "which never ends"
    return f"the minRuntime of {where}, {when}"
