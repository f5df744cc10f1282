"""The risk `outranks`: a workload gets its priority before others, which it could preempt until they get theirs.

Running pods keep the priority that they were created with. While defaults are brought in, a new development pod can
therefore outrank old production pods. This is judged by priority alone, however full the nodes are today.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from schedpolicy.inspection.findings import OUTRANKS, Causes, Risk, Workload
from schedpolicy.pacing.checkpoints import checkpoint

_NAMED = 10


class Contender(NamedTuple):
    """A workload whose next pod gets its priority from a policy or from a changed class, and may preempt."""

    workload: Workload
    latent: bool
    priority: int
    causes: Causes


class Laggard(NamedTuple):
    """A workload with a running pod whose replacement would have a higher priority."""

    workload: Workload
    running: int
    eventual: int


@dataclass
class Ranks:
    """The workloads that could outrank others, and those that could be outranked."""

    contenders: set[Contender] = field(default_factory=set)
    laggards: set[Laggard] = field(default_factory=set)

    def renamed(self, owner: Callable[[Workload], Workload]) -> "Ranks":
        """A copy in which each workload is replaced by its owner."""
        return Ranks(
            {each._replace(workload=owner(each.workload)) for each in self.contenders},
            {each._replace(workload=owner(each.workload)) for each in self.laggards},
        )

    def risks(self, *, discreet: bool = False) -> Iterator[tuple[Contender, Risk]]:
        """Each contender that outranks another workload's laggard. With `discreet`, no workload is named."""
        ordered = sorted(self.laggards, key=lambda each: (-each.eventual, each))
        by_priority: dict[int, dict[Workload, Laggard]] = {}
        for contender in sorted(self.contenders, key=lambda each: each[:3]):
            checkpoint()
            if (priority := contender.priority) not in by_priority:
                exposed = (each for each in ordered if each.running < priority <= each.eventual)
                by_priority[priority] = {each.workload: each for each in exposed}
            if text := _describe(contender, by_priority[priority], discreet):
                yield contender, Risk(OUTRANKS, text, contender.causes)


def _describe(contender: Contender, exposed: dict[Workload, Laggard], discreet: bool) -> str | None:
    """Names the outranked workloads, which are ordered highest first, and the steps that keep them safe."""
    own, priority = contender.workload, contender.priority
    if not (named := list(islice((each for each in exposed.values() if each.workload != own), _NAMED))):
        return None
    lowest = next(each for each in reversed(exposed.values()) if each.workload != own)
    unnamed = len(exposed) - (own in exposed) - len(named)
    names = ", ".join(f"{each.workload.in_full} ({each.running}, then {each.eventual})" for each in named)
    whom = "other workloads" if discreet else names + f" and {unnamed:,} more" * bool(unnamed)
    steps = []
    if named[0].eventual > priority:
        steps.append("first enforce the higher priorities and restart their workloads, and only then this one")
    if lowest.eventual == priority:
        steps.append("give its class preemptionPolicy: Never until those of equal rank have been restarted")
    return f"its next pod, at priority {priority}, could preempt the running pods of {whom}; {'; '.join(steps)}"
