"""Semantic conflicts: when a pod fails a candidate, whether the policies are to blame, and which.

1. Some conflicts need no search: tied defaults, a missing class, an unresolved variable, exceptions that disagree.
2. For each group of rules that the pod violates, look for a witness: any pod that has the same defaults and satisfies
   the group. If there is one, the mistake is the author's.
3. If there is none, halve the policies until none can be dropped, and then try a bounded number of smaller sets.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from schedpolicy.crds.validation import dotted
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.evaluation.candidate import Candidate, Edit, TriedPod, runs
from schedpolicy.policy.evaluation.satisfiability import satisfying_pod
from schedpolicy.policy.exceptions import exception_names
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Group
from schedpolicy.policy.rules.registry import group_of, types_in

# Finding the very smallest set is exponential. After this many tries, one from which no policy can be dropped will do.
MAX_SUBSETS = 300


class Conflict(NamedTuple):
    """Policies that leave a pod no way to satisfy them, so that its author is not to blame."""

    policies: tuple[PolicyId, ...]
    rules: tuple[str, ...]
    cause: str
    rests_on_classes: bool = False  # another PriorityClass might settle it
    exceptions: tuple[str, ...] = ()  # the names of those that changed these rules

    @property
    def team_policies(self) -> list[PolicyId]:
        """The team's own policies among them. If there are any, the team can settle the conflict by itself."""
        return [policy for policy in self.policies if policy.namespace]

    @property
    def reason(self) -> str:
        return self.cause + " with the PriorityClasses that exist" * self.rests_on_classes

    def __str__(self) -> str:
        names = list(map(str, self.policies))
        who = f"between {listing(names[:-1])} and {names[-1]}" if len(names) > 1 else f"in {names[0]}"
        who += f" under {exception_names(self.exceptions)}" if self.exceptions else ""
        return f"policy conflict {who}, rule{'s' * (len(self.rules) > 1)} {' and '.join(self.rules)}: {self.reason}"


def conflicts(candidate: Candidate, trial: TriedPod, classes: Classes) -> list[Conflict]:
    """Returns the conflicts of a candidate on the pod of a trial. There are none if the trial holds."""
    found = list(_direct_conflicts(candidate, trial, owners=1))
    for clash in _clashes(candidate, trial, classes):
        found.append(clash.conflict(smallest(clash.involved, clash.is_unsatisfiable)))
    return sorted(found)


def every_conflict(candidate: Candidate, trial: TriedPod, classes: Classes) -> list[Conflict]:
    """Returns `conflicts`, and also those that would show next: two policies may each clash with a third."""
    found = set(_direct_conflicts(candidate, trial, owners=None))
    for clash in _clashes(candidate, trial, classes):
        for culprits in _culprit_sets(clash.involved, clash.is_unsatisfiable):
            found.add(clash.conflict(culprits))
    return sorted(found)


def witness(group: Group, candidate: Candidate, trial: TriedPod, classes: Classes) -> PolicyPod | None:
    """Returns a pod that has what the trial's got in this group of rules, and satisfies the group."""
    clash = _GroupConflict(group, candidate, trial, classes)
    return clash.witness(clash.involved) if clash.involved else None


def _direct_conflicts(candidate: Candidate, trial: TriedPod, owners: int | None) -> Iterator[Conflict]:
    """Yields the conflicts that need no search.

    `owners` limits how many of the policies that share a default are named.
    """
    by_id = {policy.id: policy for policy in candidate.policies}

    def between(ids: Sequence[PolicyId], rule: str, cause: str) -> Conflict:
        named = [by_id[each] for each in ids]
        return Conflict(tuple(sorted(ids)), (rule,), cause, exceptions=_exceptions(named, (rule,)))

    for policy in candidate.policies:
        if problem := policy.unresolved:
            yield between([policy.id], str(problem.path[0]), f"{dotted(problem.path)}: {problem.message}")
        for rule, *pair in policy.disputes:
            yield Conflict((policy.id,), (rule,), "the exceptions replace it differently", exceptions=tuple(pair))
    for first, *others in trial.ties:
        for other in others[:owners]:
            reason = f"their defaults tie ({first.change} and {other.change}); give one of them a higher precedence"
            pairs = {(owner, other.policies[0]) for owner in first.policies[:owners]}
            pairs.update((first.policies[0], owner) for owner in other.policies[:owners])
            yield from (between(pair, first.change.slot[0], reason) for pair in pairs)
    if edit := trial.missing_class:
        reason = f"the default {edit.change} names a PriorityClass that does not exist"
        yield from (between([owner], edit.change.slot[0], reason) for owner in edit.policies[:owners])


def _exceptions(policies: Sequence[Policy], rules: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(name for policy in policies for name in policy.excepted_by(*rules)))


class _GroupConflict:
    """One group of a candidate's rules, with the edits that the pod of a trial gets from them."""

    def __init__(self, group: Group, candidate: Candidate, trial: TriedPod, classes: Classes) -> None:
        self._group, self._imposed, self._classes = group, candidate.imposed, classes
        self._namespace = trial.pod.namespace
        self.reads_classes = any(kind.reads_class for kind in types_in(group))
        self.edits = [edit for edit in trial.carried if edit.change.slot[0] in group]
        self.involved = [policy for policy in candidate.policies if not policy.rules.keys().isdisjoint(group)]

    def is_unsatisfiable(self, policies: Sequence[Policy]) -> bool:
        return self.witness(policies) is None

    def witness(self, policies: Sequence[Policy]) -> PolicyPod | None:
        checkpoint()
        base, carried = PolicyPod(self._namespace), self._carried_by(policies)
        for run in runs(carried):
            base = run[0].apply_all(run, base, self._classes)
        imposed = {policy: self._imposed[policy] for policy in policies}
        return satisfying_pod(self._group, imposed, base, self._classes, defaulted=bool(carried))

    def conflict(self, culprits: Sequence[Policy]) -> Conflict:
        rules = tuple(name for name in self._group if any(name in policy.rules for policy in culprits))
        reason = "no pod can satisfy " + ("it" if len(culprits) == 1 else "both" if len(culprits) == 2 else "them all")
        if received := self._carried_by(culprits):
            reason += f" once it gets {listing(edit.change for edit in received)}"
        ids = tuple(sorted(policy.id for policy in culprits))
        return Conflict(ids, rules, reason, self.reads_classes and not received, _exceptions(culprits, self._group))

    def _carried_by(self, policies: Sequence[Policy]) -> list[Edit]:
        ids = {policy.id for policy in policies}
        return [edit for edit in self.edits if not ids.isdisjoint(edit.policies)]


def _clashes(candidate: Candidate, trial: TriedPod, classes: Classes) -> Iterator[_GroupConflict]:
    # Only a group that the pod violates can be unsatisfiable: for the others, the pod is a witness.
    groups = {group_of(violation.rule) for violation in trial.violations}
    if trial.missing_class:
        groups.discard(group_of(trial.missing_class.change.slot[0]))
    for group in groups:
        clash = _GroupConflict(group, candidate, trial, classes)
        if not clash.involved or not clash.is_unsatisfiable(clash.involved):
            continue
        if clash.reads_classes and not clash.edits:
            classes.confirm()
            if not clash.is_unsatisfiable(clash.involved):
                continue
        yield clash


def _culprit_sets(
    policies: Sequence[Policy], clashes: Callable[[Sequence[Policy]], bool]
) -> Iterator[Sequence[Policy]]:
    """Yields a smallest set that clashes, then its variants with one member replaced, and repeats on the rest."""
    while policies and clashes(policies):
        culprits, rest = smallest(policies, clashes), []
        yield culprits
        for policy in (policy for policy in policies if policy not in culprits):
            partners = ([other for other in culprits if other is not gone] for gone in culprits)
            if (others := next((some for some in partners if clashes([policy, *some])), None)) is None:
                rest.append(policy)
            else:
                yield [policy, *_irreducible([policy], others, clashes)]
        policies = rest


def smallest(policies: Sequence[Policy], clashes: Callable[[Sequence[Policy]], bool]) -> Sequence[Policy]:
    needed = _irreducible([], policies, clashes)
    smaller = (subset for size in range(1, len(needed)) for subset in combinations(policies, size))
    return next(filter(clashes, islice(smaller, MAX_SUBSETS)), needed)


def _irreducible(
    kept: list[Policy], rest: Sequence[Policy], clashes: Callable[[Sequence[Policy]], bool]
) -> list[Policy]:
    """Returns the part of `rest` that is needed to clash with `kept`, found by halving."""
    if kept and clashes(kept):
        return []
    if len(rest) == 1:
        return list(rest)
    first, second = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    from_second = _irreducible([*kept, *first], second, clashes)
    return _irreducible([*kept, *from_second], first, clashes) + from_second
