"""What one attempt has met. `waits` turns it into what the pods wait for, and `messages` into what they are told."""

import math
from collections.abc import Hashable, Sequence

from schedpolicy.engine.cache.devices import SurplusLimit
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queue_tree import Overrun
from schedpolicy.engine.events import Topic
from schedpolicy.engine.framework.trial import Trial
from schedpolicy.engine.pending.gauges import SavedCover
from schedpolicy.engine.placement.holds import Holds
from schedpolicy.engine.placement.placer import FitError, PodSet
from schedpolicy.engine.preemption.evaluator import Evaluator
from schedpolicy.engine.preemption.laws import Preemptor
from schedpolicy.engine.preemption.victims import VictimSelector


class Findings:
    """A record that the attempt fills in as it goes. It decides nothing, and changes nothing in the cluster."""

    def __init__(self, trial: Trial, holds: Holds, pods: list[Pod], needed: int, consulted: bool) -> None:
        self.cluster, self.framework, self.holds = trial.cluster, trial.framework, holds
        self.pods, self.needed = pods, needed
        self.consulted = consulted  # an extender has a say
        self.had_room = any(pod.node for pod in pods)  # room was kept for one of them when the attempt began
        self.choices: Sequence[PodSet] = ()  # the sets of members that were tried
        self.overrun: Overrun | None = None  # the max that the first set passes, if every set passes one
        self.errors: list[FitError] = []  # why they did not fit in free room
        self.fitting = 0  # how many members did, in the first try
        self.preemptors: Sequence[Preemptor] = ()  # one for each set
        self.surplus_limit: SurplusLimit | None = None  # within which the first of those has its rights
        self.trials: list[tuple[Evaluator, VictimSelector]] = []  # of preemption
        self.topics: set[Topic] = set()  # further events that call for another attempt
        self.saved_covers: dict[SavedCover, None] = {}  # all that kept the pods out of some reservations' room

    def note(self, placed: int, errors: list[FitError]) -> None:
        """Records a try in free room that placed only so many members."""
        self.fitting = self.fitting if self.errors else placed
        self.errors += errors

    def all_errors(self) -> list[FitError]:
        """Why pods did not fit, in free room and in the preemption trials."""
        return [*self.errors, *(error for evaluator, _ in self.trials for error in evaluator.fit_errors)]

    def obstacles(self) -> dict[Topic, str]:
        """What protected a victim, such as a budget, each with its description."""
        return {topic: text for _, selector in self.trials for topic, text in selector.obstacles.items()}

    def retry_at(self) -> float:
        """When the first victim that is protected only for a time ceases to be, or infinity."""
        return min((selector.retry_at for _, selector in self.trials), default=math.inf)

    def spared_own_app(self) -> bool:
        """Whether a preemption trial passed over a pod for being of the preemptor's own application."""
        return any(selector.spared_own_app for _, selector in self.trials)

    def distinction(self) -> Hashable:
        """What the failure depended on that the other pods of the class need not share, or None."""
        pod, by_app = self.pods[0], self.spared_own_app()
        by_labels = any(check.personal for error in self.all_errors() for check in error.checks)
        if not by_labels and not by_app:
            return None
        return tuple(pod.info.labels.items()) if by_labels else (), pod.app if by_app else None
