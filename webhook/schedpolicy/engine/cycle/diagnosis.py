"""Passes an attempt's findings on to `waits` and `messages`."""

from collections.abc import Sequence

from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queue_tree import Overrun
from schedpolicy.engine.cycle import waits
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.cycle.messages import outcomes, queues
from schedpolicy.engine.pending.entries import Wait
from schedpolicy.engine.pending.reservations import Reservation
from schedpolicy.engine.placement.placer import PodSet
from schedpolicy.engine.preemption.evaluator import Evaluator, Plan
from schedpolicy.engine.preemption.laws import Preemptor


class Diagnosis(Findings):
    def over_max(self, overrun: Overrun, choices: Sequence[PodSet]) -> Wait:
        self.choices = choices
        return waits.over_max(self, outcomes.over_max(self, overrun), overrun)

    def nomination(self, plan: Plan, pod_set: PodSet, preemptor: Preemptor, protected: Pod | None) -> Wait:
        return waits.nomination(self, outcomes.nomination(self, plan, protected), plan, pod_set, preemptor, protected)

    def failure(self, choices: Sequence[PodSet], preemptors: Sequence[Preemptor], overrun: Overrun | None) -> Wait:
        self.choices, self.preemptors, self.overrun = choices, preemptors, overrun
        return waits.failure(self, outcomes.failure(self))

    def reserved(self, wait: Wait, plan: Plan, reservation: Reservation) -> None:
        waits.add_reservation(self, wait, plan)
        wait.message = wait.message and wait.message.plus(queues.reserved(plan, reservation))

    def cannot_reserve(self, wait: Wait, evaluator: Evaluator) -> None:
        waits.add_failed_reservation(self, wait, evaluator)
