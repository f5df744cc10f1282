"""One attempt to place a pod, or a gang's minimum.

It tries free room, then room that is kept for others who must give way, then preemption, and last a reservation.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import LINGERING, PLACEHOLDER, RESERVED, SAVED, TERMINATING, Occupancy, Pod
from schedpolicy.engine.cache.queue_tree import Overrun, limited
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.cycle import waits
from schedpolicy.engine.cycle.displacement import Displacement
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.cycle.messages import outcomes, queues
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.cycle.terminations import OVERDUE_SECONDS, is_overdue
from schedpolicy.engine.decisions import Ask
from schedpolicy.engine.framework.extenders import Consultation
from schedpolicy.engine.framework.trial import Spot, Trial
from schedpolicy.engine.pending.entries import Wait
from schedpolicy.engine.pending.reservations import Reservation, vacated
from schedpolicy.engine.placement.holds import Hold
from schedpolicy.engine.placement.placer import Placer, PodSet, pod_sets
from schedpolicy.engine.preemption.evaluator import Evaluator, Plan
from schedpolicy.engine.preemption.finite_pods import FinitePods
from schedpolicy.engine.preemption.laws import Preemptor, protected_until
from schedpolicy.engine.preemption.means import Victims, choose_means, reclaimable_lingering
from schedpolicy.engine.preemption.victims import Leeway, VictimSelector


class Placed(NamedTuple):
    pods: list[Pod]


class Nominated(NamedTuple):
    pods: list[Pod]
    victims: Victims
    wait: Wait


class Saved(NamedTuple):
    pods: list[Pod]
    reservation: Reservation
    wait: Wait


class Asking(NamedTuple):
    asks: dict[Ask, Pod]


class Failed(NamedTuple):
    wait: Wait
    distinction: Hashable = None  # set if others of the pod's class might not have failed


Outcome = Placed | Nominated | Saved | Asking | Failed


class Attempt:
    def __init__(self, state: SchedulerState, trial: Trial, pods: list[Pod], needed: int, now: float) -> None:
        self._trial, self._cluster, self._holds, self._reservations = (
            trial,
            trial.cluster,
            state.holds,
            state.reservations,
        )
        self._pods, self._needed, self._now = pods, needed, now
        consulting = trial.cluster.config.extenders and any(map(state.extenders.concerned_with, pods))
        self._placer = Placer(trial, state.holds, Consultation(state.extenders) if consulting else None)
        self._found = Findings(trial, state.holds, pods, needed, consulted=bool(consulting))
        self._new_holds: Sequence[Hold] = ()
        self._disturbed: Iterable[Pod] = ()  # nominees that may have lost their place, though not their room

    def run(self, may_preempt: bool) -> Outcome:
        """Changes nothing outside the trial. If the pods get room, the caller commits; otherwise it rolls back."""
        found = self._found
        found.choices, found.overrun = choices, overrun = self._within_limits()
        for pod_set in () if overrun else choices:
            if outcome := self._in_free_room(pod_set, Displacement(self._placer)):
                return outcome
        queue = self._pods[0].queue
        if overrun and not (queue.quota or queue.reserving or self._cluster.saved):
            return Failed(waits.over_max(found, outcomes.over_max(found, overrun), overrun))
        self._cluster.quota.refresh()
        self._cluster.victim_index.refresh()
        tries = [(pod_set, self._preemptor(pod_set)) for pod_set in choices]
        for pod_set, preemptor in tries:
            if outcome := self._in_kept_room(pod_set, preemptor):
                return outcome
        for pod_set, preemptor in tries if may_preempt else ():
            if self._is_worth_a_trial(preemptor) and (outcome := self._by_preemption(pod_set, preemptor)):
                return outcome
        found.preemptors = [preemptor for _, preemptor in tries]
        wait = waits.failure(found, outcomes.failure(found))
        saved = self._save_up(choices[0], queue.reserving, wait) if queue.reserving else None
        return saved or Failed(wait, found.distinction())

    def commit(self) -> None:
        self._holds.adopt(self._new_holds, [*self._trial.commit(), *self._placer.taken])
        for pod in self._disturbed:
            self._cluster.events.fire(pod)

    def _within_limits(self) -> tuple[list[PodSet], Overrun | None]:
        """The sets that pass no queue's max. If there is none: all of them, and the max that the first passes."""
        self._placer.give_up_room(self._pods)
        choices = pod_sets(self._pods, self._needed, self._placer.previous, self._holds, self._cluster.nodes.capacity)
        overruns = []
        for pod_set in choices:
            mark = self._open(pod_set)
            overruns.append(self._cluster.queues.overrun(pod_set.members))
            self._trial.rollback(mark)
        within = [pod_set for pod_set, overrun in zip(choices, overruns, strict=True) if not overrun]
        return (within, None) if within else (choices, overruns[0])

    def _open(self, pod_set: PodSet) -> int:
        """Begins one try of a set. Returns the mark to roll back to."""
        mark = self._trial.mark()
        self._placer.take_over(pod_set.members)
        self._placer.barred, self._placer.new_holds = set(), pod_set.holds
        if self._placer.consultation:
            self._placer.consultation.asks.clear()
        return mark

    def _preemptor(self, pod_set: PodSet) -> Preemptor:
        mark = self._open(pod_set)
        preemptor = Preemptor(_real_first(pod_set.members), self._cluster.quota, self._now)
        self._trial.rollback(mark)
        return preemptor

    def _in_free_room(self, pod_set: PodSet, displacement: Displacement) -> Outcome | None:
        mark = self._open(pod_set)
        displacement.lift()
        if not displacement or not self._cluster.queues.overrun(pod_set.members):
            placed, fit_errors = self._placer.fill(pod_set)
            if len(placed) == len(pod_set.members) and displacement.restore(placed):
                return self._questions() or Placed(self._keep(pod_set, placed, displacement))
            self._found.note(len(placed), fit_errors)
        self._trial.rollback(mark)
        return None

    def _in_kept_room(self, pod_set: PodSet, preemptor: Preemptor) -> Outcome | None:
        displacement = self._displacement(preemptor)
        for each in self._others_reservations():
            if preemptor.end <= each.start < math.inf and each not in displacement.reservations:
                if self._reservations.is_current(each):
                    displacement.reservations.append(each)
                elif self._reservations.held_by(self._pods):
                    self._found.topics.add(each)
                else:  # it may be able to start sooner than planned, which its own attempt is about to find out
                    return Failed(Wait(None, topics={each}))
        return self._in_free_room(pod_set, displacement) if displacement else None

    def _others_reservations(self) -> list[Reservation]:
        own = self._reservations.held_by(self._pods)
        return [each for each in self._reservations.by_queue.values() if each is not own]

    def _displacement(self, preemptor: Preemptor) -> Displacement:
        return Displacement(self._placer).of(preemptor, self._pods, self._others_reservations())

    def _is_worth_a_trial(self, preemptor: Preemptor) -> bool:
        """Whether a preemption trial is in order: to find victims, or to keep the room that victims are leaving."""
        index = self._cluster.victim_index
        nominated = preemptor.may_preempt and any(pod.nominated for pod in self._placer.previous)
        return nominated or any(map(preemptor.may_evict, (*index.samples(preemptor.queues), *index.leaving)))

    def _by_preemption(self, pod_set: PodSet, preemptor: Preemptor) -> Outcome | None:
        needed = {Leeway.NONE}
        for leeway in Leeway if preemptor.is_covered else [Leeway.NONE]:
            if leeway in needed:
                selector = VictimSelector(self._trial, self._holds, preemptor, self._now, leeway)
                if outcome := self._nominate(pod_set, preemptor, selector, leeway):
                    return outcome
                needed |= selector.needed_leeway
        if len(pod_set.members) > 1 or not self._cluster.lingering:
            return None
        nobody = VictimSelector(self._trial, self._holds, preemptor.without_preemption(), self._now, Leeway.NONE)
        return self._nominate(pod_set, preemptor, nobody, Leeway.NONE, on_any_lingering=True)

    def _nominate(
        self,
        pod_set: PodSet,
        preemptor: Preemptor,
        selector: VictimSelector,
        leeway: Leeway,
        on_any_lingering: bool = False,
    ) -> Outcome | None:
        mark = self._open(pod_set)
        displacement = self._displacement(preemptor)
        displacement.lift()
        if not preemptor.under_quota and self._cluster.queues.overrun(pod_set.members):
            self._trial.rollback(mark)
            return None
        evaluator = Evaluator(self._placer, selector)
        self._found.trials.append((evaluator, selector))
        # The right to take back a guarantee was judged by the members' requests, so no spare may replace one.
        fixed = preemptor.taking_back or preemptor.under_quota
        spares = [] if fixed else [pod for pod in pod_set.spares if _could_stand_in(pod, pod_set)]
        reclaimable = reclaimable_lingering(self._cluster, preemptor, self._now)
        counted = self._count_on(
            self._cluster.lingering if on_any_lingering else [*self._own_lingering(pod_set), *reclaimable]
        )
        with self._cluster.looking_ahead():
            plan = evaluator.plan(pod_set._replace(spares=spares))
            hurried = [pod for pod in reclaimable if plan and not pod.shortened and evaluator.relies_on(plan, pod)]
        if not plan:
            self._trial.rollback(mark)
            return None
        placed, victims = (
            [pod for pod, _ in plan.places],
            choose_means(plan.victims, hurried, preemptor, leeway, self._cluster.quota),
        )
        protected = max(plan.victims, key=protected_until, default=None)
        if protected and protected_until(protected) <= self._now:
            protected = None
        if not displacement.restore(placed, later=preemptor.under_quota):
            self._trial.rollback(mark)
            return None
        if protected:  # its room is kept, and nobody is evicted yet
            self._trial.rollback(mark)
            self._put(pod_set, plan, RESERVED)
            victims = Victims([])
        else:
            self._ask_extenders(plan)
            if questions := self._questions():
                return questions
            for pod in counted:
                self._trial.set_occupancy(pod, LINGERING)
            for pod in placed:
                self._trial.set_occupancy(pod, RESERVED)
        message = outcomes.nomination(self._found, plan, protected)
        wait = waits.nomination(self._found, message, plan, pod_set, preemptor, protected)
        return Nominated(self._keep(pod_set, placed, displacement), victims, wait)

    def _own_lingering(self, pod_set: PodSet) -> list[Pod]:
        """Pods for which room is kept count on those that linger there, or a restart would evict a second set."""
        nodes = set(self._placer.previous.values())
        maxes = limited(pod_set.members).keys() if nodes else set()
        return [
            pod
            for pod in self._cluster.lingering
            if pod.node in nodes or (maxes and pod.info.ours and not maxes.isdisjoint(pod.queue.path))
            if not is_overdue(pod, self._now)
        ]

    def _count_on(self, lingering: Iterable[Pod]) -> list[Pod]:
        pods = list(dict.fromkeys(lingering))
        for pod in pods:
            self._trial.set_occupancy(pod, TERMINATING)
        return pods

    def _put(self, pod_set: PodSet, plan: Plan, occupancy: Occupancy) -> None:
        """Keeps the plan's places for its members, beside the pods that are still in their way."""
        self._open(pod_set)
        for pod, node in plan.places:
            self._trial.put(Spot(pod, node, occupancy))

    def _save_up(self, pod_set: PodSet, queue: Queue, wait: Wait) -> Saved | None:
        """Without a reservation, it adds to `wait` what could bring one."""
        reservations, now = self._reservations, self._now
        if (opens_at := reservations.opens_at(self._pods, queue)) > now:
            wait.wake_at(opens_at)
            wait.topics |= {vacated(queue)} if opens_at == math.inf else set()
            return None
        mark = self._open(pod_set)
        evaluator = Evaluator(self._placer, FinitePods(self._trial, self._pods[0].gang))
        self._count_on(pod for pod in self._cluster.lingering if pod.info.finite)
        with self._cluster.looking_ahead():
            plan = evaluator.plan(pod_set._replace(spares=()))
            ends = _ends_in_the_way(plan, evaluator, self._cluster) if plan else []
        self._trial.rollback(mark)
        if not plan or not ends:
            waits.add_failed_reservation(self._found, wait, evaluator)
            return None
        start = math.inf if min(ends) + OVERDUE_SECONDS <= now else max(ends)
        reservation = reservations.planned(queue, _real_first(pod_set.members), start, len(ends), now)
        if reservation.lapses_at <= now:
            reservations.pause(queue, now)
            wait.topics.add(vacated(queue))
            return None
        self._put(pod_set, plan, SAVED)
        waits.add_reservation(self._found, wait, plan)
        wait.message = wait.message and wait.message.plus(queues.reserved(plan, reservation))
        wait.wake_at(min(ends) + OVERDUE_SECONDS if start < math.inf else reservation.lapses_at)
        return Saved(self._keep(pod_set, pod_set.members, Displacement(self._placer)), reservation, wait)

    def _ask_extenders(self, plan: Plan) -> None:
        if consultation := self._placer.consultation:
            for pod, node in plan.places:
                victims = [victim for victim in plan.victims if victim.node is node]
                if victims or self._placer.previous.get(pod) is not node:
                    consultation.confirm(pod, node, victims, self._trial.framework.pipeline(pod).allowed)

    def _questions(self) -> Asking | None:
        consultation = self._placer.consultation
        return Asking(consultation.asks) if consultation and consultation.asks else None

    def _keep(self, pod_set: PodSet, placed: list[Pod], displaced: Displacement) -> list[Pod]:
        """Notes what `commit` needs, and returns the real pods among the placed."""
        self._new_holds = pod_set.holds
        if displaced and any(pod.info.constraints.anti_affinity or pod.info.volumes.claims for pod in placed):
            self._disturbed = displaced.nominees
        return [pod for pod in placed if pod.stage is not PLACEHOLDER]


def _real_first(pods: Iterable[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: pod.stage is PLACEHOLDER)


def _could_stand_in(spare: Pod, pod_set: PodSet) -> bool:
    return spare.info.preempts and any(spare.queue is pod.queue and spare.app is pod.app for pod in pod_set.members)


def _ends_in_the_way(plan: Plan, evaluator: Evaluator, cluster: Cluster) -> list[float]:
    """Of the finite pods that the plan has taken, and of the terminating ones that it needs gone."""
    taken = set(plan.victims)
    needed = [pod for pod in list(cluster.terminating) if pod not in taken and evaluator.relies_on(plan, pod)]
    return [pod.end for pod in taken] + [pod.due for pod in needed]
