"""What the steps of one attempt share, and the ways in which an attempt can end."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from schedpolicy.engine.cache.pods import PLACEHOLDER, TERMINATING, Occupancy, Pod
from schedpolicy.engine.cycle.displacement import Displacement
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.decisions import Ask
from schedpolicy.engine.framework.extenders import Consultation
from schedpolicy.engine.framework.trial import Spot, Trial
from schedpolicy.engine.pending.entries import Wait
from schedpolicy.engine.pending.reservations import Reservation
from schedpolicy.engine.placement.holds import Hold
from schedpolicy.engine.placement.placer import Placer, PodSet
from schedpolicy.engine.preemption.evaluator import Plan
from schedpolicy.engine.preemption.laws import Preemptor
from schedpolicy.engine.preemption.means import Victims


class Placed(NamedTuple):
    """The pods have their room, and can be bound."""

    pods: list[Pod]


class Nominated(NamedTuple):
    """The pods are promised room that is free once the victims are gone."""

    pods: list[Pod]
    victims: Victims
    wait: Wait


class Reserved(NamedTuple):
    """The pods have their queue's reservation."""

    pods: list[Pod]
    reservation: Reservation
    wait: Wait


class Asking(NamedTuple):
    """Extenders must answer first."""

    asks: dict[Ask, Pod]


class Failed(NamedTuple):
    """No room was found."""

    wait: Wait
    distinction: Hashable = None  # set if others of the pod's class might not have failed


Outcome = Placed | Nominated | Reserved | Asking | Failed


class Workbench:
    """Owns the trial of one attempt. Each step works inside `trying`, so a step that gives up leaves nothing behind."""

    def __init__(self, state: SchedulerState, pods: list[Pod], needed: int, now: float) -> None:
        self.trial = trial = Trial(state.cluster, state.framework)
        self.cluster, self.holds, self.reservations = state.cluster, state.holds, state.reservations
        self.pods, self.now = pods, now
        consulting = trial.cluster.config.extenders and any(map(state.extenders.concerned_with, pods))
        self.placer = Placer(trial, state.holds, Consultation(state.extenders) if consulting else None)
        self.found = Findings(trial, state.holds, pods, needed, consulted=bool(consulting))
        self._kept = False
        self._new_holds: Sequence[Hold] = ()
        self._disturbed: Iterable[Pod] = ()  # nominees that may have lost their place, though not their room

    @contextmanager
    def trying(self, pod_set: PodSet) -> Iterator[None]:
        """One try of a set of pods. Whatever it changes is rolled back, unless it calls `keep`."""
        mark, placer = self.trial.mark(), self.placer
        placer.take_over(pod_set.members)
        placer.barred, placer.new_holds = set(), pod_set.holds
        if placer.consultation:
            placer.consultation.asks.clear()
        yield
        if not self._kept:
            self.trial.rollback(mark)

    def keep(self, pod_set: PodSet, placed: list[Pod], displaced: Displacement | None = None) -> list[Pod]:
        """Makes this try the attempt's result, and returns the real pods among the placed."""
        self._kept, self._new_holds = True, pod_set.holds
        if displaced and any(pod.info.constraints.anti_affinity or pod.info.volumes.claims for pod in placed):
            self._disturbed = displaced.nominees
        return [pod for pod in placed if pod.stage is not PLACEHOLDER]

    def keep_places(
        self, pod_set: PodSet, plan: Plan, occupancy: Occupancy, displaced: Displacement | None = None
    ) -> list[Pod]:
        """Keeps the plan's places for its members, beside the pods that are still in their way."""
        with self.trying(pod_set):
            for pod, node in plan.places:
                self.trial.put(Spot(pod, node, occupancy))
            return self.keep(pod_set, plan.members, displaced)

    def count_on(self, lingering: Iterable[Pod]) -> list[Pod]:
        """Lets this try take these lingering pods as gone when it looks ahead. Returns each of them once."""
        pods = list(dict.fromkeys(lingering))
        for pod in pods:
            self.trial.set_occupancy(pod, TERMINATING)
        return pods

    def questions(self) -> Asking | None:
        """What this try must ask the extenders before it can stand."""
        consultation = self.placer.consultation
        return Asking(consultation.asks) if consultation and consultation.asks else None

    def others_reservations(self) -> list[Reservation]:
        own = self.reservations.held_by(self.pods)
        return [each for each in self.reservations.by_queue.values() if each is not own]

    def displacement(self, preemptor: Preemptor, last_resort: bool) -> Displacement:
        """All whose kept room gives way to the preemptor."""
        return Displacement(self.placer).of(preemptor, self.pods, self.others_reservations(), last_resort)

    def commit(self) -> None:
        """Makes the try that was kept final, with its new holds, and wakes the nominees that it may have disturbed."""
        self.holds.adopt(self._new_holds, [*self.trial.commit(), *self.placer.taken])
        for pod in self._disturbed:
            self.cluster.events.fire(pod)


def real_first(pods: Iterable[Pod]) -> list[Pod]:
    """The pods, with the placeholders last."""
    return sorted(pods, key=lambda pod: pod.stage is PLACEHOLDER)
