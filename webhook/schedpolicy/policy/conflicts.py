"""Semantic conflicts: when a pod fails a candidate, whether the policies are to blame, and which."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from schedpolicy.api.validation import dotted
from schedpolicy.policy.candidate import Candidate, Edit, Trial
from schedpolicy.policy.classes import Classes
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.patterns import listing
from schedpolicy.policy.pod import Pod
from schedpolicy.policy.satisfiability import CLASS_RULES, Group, Puzzle, group_of

# Finding the very smallest set is exponential. After this many tries, one from which no policy can be dropped will do.
MAX_SUBSETS = 300


class Conflict(NamedTuple):
    policies: tuple[PolicyId, ...]
    rules: tuple[str, ...]
    reason: str

    def __str__(self) -> str:
        names = list(map(str, self.policies))
        who = f"between {listing(names[:-1])} and {names[-1]}" if len(names) > 1 else f"in {names[0]}"
        return f"policy conflict {who}, rule{'s' * (len(self.rules) > 1)} {' and '.join(self.rules)}: {self.reason}"


def conflicts(candidate: Candidate, trial: Trial, classes: Classes) -> list[Conflict]:
    """The conflicts of a candidate on the pod of a trial. There are none if the trial holds."""
    found = list(_evident(candidate, trial))
    # Where the pod itself satisfies a group of rules, it is the proof that one can.
    groups = {group_of(violation.rule) for violation in trial.violations}
    if trial.missing_class:
        groups.discard(CLASS_RULES)
    for group in groups:
        if conflict := _clash(group, candidate, trial, classes):
            found.append(conflict)
    return sorted(found)


def _evident(candidate: Candidate, trial: Trial) -> Iterator[Conflict]:
    for policy in candidate.policies:
        if problem := policy.unresolved:
            yield Conflict((policy.id,), (str(problem.path[0]),), f"{dotted(problem.path)}: {problem.message}")
    for one, other, *_ in trial.ties:
        reason = f"their defaults tie ({one.change} and {other.change}); give one of them a higher precedence"
        yield Conflict(tuple(sorted((one.policies[0], other.policies[0]))), one.change.slot[:1], reason)
    if edit := trial.missing_class:
        reason = f"the default {edit.change} names a PriorityClass that does not exist"
        yield Conflict(edit.policies[:1], CLASS_RULES[:1], reason)


def _clash(group: Group, candidate: Candidate, trial: Trial, classes: Classes) -> Conflict | None:
    edits = [edit for edit in trial.carried if edit.change.slot[0] in group]

    def carried_by(policies: Sequence[Policy]) -> list[Edit]:
        ids = {policy.id for policy in policies}
        return [edit for edit in edits if not ids.isdisjoint(edit.policies)]

    def clashes(policies: Sequence[Policy]) -> bool:
        carrier, carried = Pod(trial.pod.namespace), carried_by(policies)
        for edit in carried:
            carrier = edit.change.apply(carrier, classes)
        puzzle = Puzzle(group, {policy: candidate.imposed[policy] for policy in policies})
        return not puzzle.solvable(carrier, bool(carried), classes)

    involved = [policy for policy in candidate.policies if not policy.rules.keys().isdisjoint(group)]
    if not involved or not clashes(involved):
        return None
    if group == CLASS_RULES and not edits:
        classes.confirm()
        if not clashes(involved):
            return None
    culprits = _smallest(involved, clashes)
    rules = tuple(name for name in group if any(name in policy.rules for policy in culprits))
    reason = "no pod can satisfy " + ("it" if len(culprits) == 1 else "both" if len(culprits) == 2 else "them all")
    if received := carried_by(culprits):
        reason += f" once it gets {listing(edit.change for edit in received)}"
    elif group == CLASS_RULES:
        reason += " with the PriorityClasses that exist"
    return Conflict(tuple(sorted(policy.id for policy in culprits)), rules, reason)


def _smallest(policies: Sequence[Policy], clashes: Callable[[Sequence[Policy]], bool]) -> Sequence[Policy]:
    needed = _irreducible([], policies, clashes)
    smaller = (subset for size in range(1, len(needed)) for subset in combinations(policies, size))
    return next(filter(clashes, islice(smaller, MAX_SUBSETS)), needed)


def _irreducible(
    kept: list[Policy], rest: Sequence[Policy], clashes: Callable[[Sequence[Policy]], bool]
) -> list[Policy]:
    """The part of `rest` that is needed to clash with `kept`, found by halving."""
    if kept and clashes(kept):
        return []
    if len(rest) == 1:
        return list(rest)
    first, second = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    from_second = _irreducible([*kept, *first], second, clashes)
    return _irreducible([*kept, *from_second], first, clashes) + from_second
