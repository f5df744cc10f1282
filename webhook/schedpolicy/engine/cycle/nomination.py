"""A preemption, from the preemptor's rights to its nomination.

1. Lift the nominees and reservations that give way to it, and take as gone the lingering pods that it may count on.
2. Search for a plan. `preemption/victims.py` says who may go, and `preemption/evaluator.py` finds the cheapest.
3. If there is none and the preemptor reclaims, search again with more `Leeway`.
4. Put the lifted back, and check every max.
5. Promise the room to the members. Evict now, unless a victim's minRuntime has yet to end.
"""

from schedpolicy.engine.cache.pods import LINGERING, PROMISED, Pod
from schedpolicy.engine.cache.queue_tree import limited
from schedpolicy.engine.cycle import waits
from schedpolicy.engine.cycle.displacement import Displacement
from schedpolicy.engine.cycle.messages import outcomes
from schedpolicy.engine.cycle.terminations import is_overdue
from schedpolicy.engine.cycle.workbench import Asking, Nominated, Workbench
from schedpolicy.engine.placement.placer import PodSet
from schedpolicy.engine.preemption.evaluator import Evaluator, Plan
from schedpolicy.engine.preemption.laws import Preemptor
from schedpolicy.engine.preemption.means import Victims, choose_means, reclaimable_lingering
from schedpolicy.engine.preemption.victims import LEEWAYS, PAST_BUDGETS, Leeway, VictimSelector


class Preemption:
    """The search for one set of members. It leaves the trial with the nomination made, or else as it was."""

    def __init__(self, bench: Workbench, pod_set: PodSet, preemptor: Preemptor, last_resort: bool) -> None:
        """As a `last_resort`, it may take the room that is saved for a unit in line, and then covered pods."""
        self._last_resort = last_resort
        self._bench, self._cluster, self._pod_set, self._preemptor = bench, bench.cluster, pod_set, preemptor

    def run(self) -> Nominated | Asking | None:
        if not self._is_worth_a_trial():
            return None
        needed, own_lingering = Leeway.NONE, self._own_lingering()
        allowed = ~Leeway.NONE if self._last_resort else ~Leeway.COVER
        for leeway in LEEWAYS if self._preemptor.is_covered else [Leeway.NONE]:
            if leeway in needed & allowed:
                selector = self._selector(self._preemptor, leeway)
                if outcome := self._nominate(selector, own_lingering):
                    return outcome
                needed |= selector.needed_leeway
                if selector.is_early:  # a better plan is moments away
                    allowed &= PAST_BUDGETS
        if len(self._pod_set.members) > 1 or not self._cluster.lingering:
            return None
        # A single pod with no other plan waits for any lingering pod, but then evicts nobody.
        nobody = self._selector(self._preemptor.without_preemption(), Leeway.NONE)
        return self._nominate(nobody, list(self._cluster.lingering))

    def _is_worth_a_trial(self) -> bool:
        """Whether there may be victims to find, or room to keep that victims are leaving."""
        index, preemptor = self._cluster.victim_index, self._preemptor
        nominated = preemptor.may_preempt and any(pod.nominated for pod in self._bench.placer.previous)
        return nominated or any(map(preemptor.may_evict, (*index.samples(preemptor.queues), *index.leaving)))

    def _own_lingering(self) -> list[Pod]:
        """The lingering pods where room is kept for the members. Without them, a restart would evict a second set."""
        nodes = set(self._bench.placer.previous.values())
        maxes = limited(self._pod_set.members).keys() if nodes else set()
        return [
            pod
            for pod in self._cluster.lingering
            if pod.node in nodes or (maxes and pod.info.ours and not maxes.isdisjoint(pod.queue.path))
            if not is_overdue(pod, self._bench.now)
        ]

    def _selector(self, preemptor: Preemptor, leeway: Leeway) -> VictimSelector:
        return VictimSelector(self._bench.trial, self._bench.holds, preemptor, self._bench.now, leeway)

    def _nominate(self, selector: VictimSelector, lingering: list[Pod]) -> Nominated | Asking | None:
        """Runs steps 1, 2, 4 and 5 with one selector."""
        bench, pod_set, preemptor = self._bench, self._pod_set, self._preemptor
        with bench.trying(pod_set):
            displacement = bench.displacement(preemptor, self._last_resort)
            displacement.lift()
            if not preemptor.under_quota and self._cluster.queues.overrun(pod_set.members):
                return None
            reclaimable = reclaimable_lingering(self._cluster, preemptor, bench.now)
            counted = bench.count_on([*lingering, *reclaimable])
            if not (found := self._search(selector, reclaimable)):
                return None
            plan, victims = found
            if not displacement.restore(plan.members, later=preemptor.under_quota):
                return None
            protected = max(plan.victims, key=preemptor.waits_until, default=None)
            if protected is None or preemptor.waits_until(protected) <= bench.now:
                return self._ask_extenders(plan) or self._promise(plan, victims, counted, displacement)
        # The victims are back. Their room is kept from now on, and they go in a later attempt.
        members = bench.keep_places(pod_set, plan, PROMISED, displacement)
        return self._nominated(members, plan, Victims([]), protected)

    def _search(self, selector: VictimSelector, reclaimable: list[Pod]) -> tuple[Plan, Victims] | None:
        """Finds the cheapest plan, and how each of its victims is made to go."""
        pod_set, preemptor, evaluator = self._pod_set, self._preemptor, Evaluator(self._bench.placer, selector)
        self._bench.found.trials.append((evaluator, selector))
        # The right to take back a guarantee was judged by the members' requests, so no spare may replace one.
        fixed = preemptor.taking_back or preemptor.under_quota
        spares = [] if fixed else [pod for pod in pod_set.spares if _could_stand_in(pod, pod_set)]
        with self._cluster.looking_ahead():
            plan = evaluator.plan(pod_set._replace(spares=spares))
            if not plan or not selector.approves(plan.groups):
                return None
            hurried = [pod for pod in reclaimable if not pod.shortened and evaluator.relies_on(plan, pod)]
        return plan, choose_means(plan.victims, hurried, preemptor, selector.leeway, self._cluster.quota)

    def _ask_extenders(self, plan: Plan) -> Asking | None:
        """The questions to those extenders that have yet to agree to a node and its victims."""
        placer = self._bench.placer
        if consultation := placer.consultation:
            for pod, node in plan.places:
                victims = [victim for victim in plan.victims if victim.node is node]
                if victims or placer.previous.get(pod) is not node:
                    consultation.confirm(pod, node, victims, placer.trial.framework.pipeline(pod).allowed)
        return self._bench.questions()

    def _promise(self, plan: Plan, victims: Victims, counted: list[Pod], displacement: Displacement) -> Nominated:
        """Keeps the try as it stands, with its victims terminating and its members as nominees."""
        for pod in counted:
            self._bench.trial.set_occupancy(pod, LINGERING)
        for pod in plan.members:
            self._bench.trial.set_occupancy(pod, PROMISED)
        return self._nominated(self._bench.keep(self._pod_set, plan.members, displacement), plan, victims, None)

    def _nominated(self, pods: list[Pod], plan: Plan, victims: Victims, protected: Pod | None) -> Nominated:
        found = self._bench.found
        message = outcomes.nomination(found, plan, protected)
        return Nominated(
            pods, victims, waits.nomination(found, message, plan, self._pod_set, self._preemptor, protected)
        )


def _could_stand_in(spare: Pod, pod_set: PodSet) -> bool:
    return spare.info.preempts and any(spare.queue is pod.queue and spare.app is pod.app for pod in pod_set.members)
