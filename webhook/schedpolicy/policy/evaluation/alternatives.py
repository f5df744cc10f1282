"""Tries many `any` policies on one pod, without judging the `all` policies anew beside each.

Groups of rules are independent, so a candidate is tried a group at a time. What the `all` policies make of a group
depends only on what the pod gets in it, and most alternatives leave that alone or change it alike.

This second path earns its keep: without it a pod under ten `all` and ten `any` policies costs up to 3.6 times as much,
and the cost grows with their product. To compare, raise `evaluate.FEW_CANDIDATES` and run `benchmarks.policies`.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.evaluation.candidate import Candidate, TriedPod, Violations
from schedpolicy.policy.evaluation.conflicts import Conflict, conflicts, witness
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.node_constraints import Constraints
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Group, PodChange

_WITNESSES = 8


class _Shared(NamedTuple):
    """What the `all` policies make of one group, once the pod has got certain changes in it."""

    violations: Violations
    witnesses: deque[
        PolicyPod
    ]  # pods that have those changes and satisfy the policies; they may suit the next alternative


class _Part(NamedTuple):
    """One group of one candidate."""

    group: Group
    candidate: Candidate
    trial: TriedPod  # it has only the alternative's violations


class Alternatives:
    """Answers as `Candidate.attempt` and `conflicts` would, for one pod and the `all` policies beside any alternative.

    It owns what the `all` policies make of each group of rules, and works that out once.
    """

    def __init__(self, mandatory: Sequence[Policy], pod: PolicyPod, classes: Classes) -> None:
        self._pod, self._classes, self._constraints = pod, classes, Constraints(pod)
        members = defaultdict(list)
        for policy in paced(mandatory):
            for group, piece in policy.by_group().items():
                members[group].append(piece)
        self._members = members
        self._bases: dict[Group, _Part] = {}
        self._shared: dict[tuple[Group, tuple[PodChange, ...] | None], _Shared] = {}
        self._base_conflicts: dict[Group, list[Conflict]] = {}

    def holds(self, alternative: Policy) -> bool:
        # Adding node requirements is the costly step, and it can only narrow the pod's own constraints.
        if any(map(self._constraints.contradict, alternative.requirements)):
            return False
        parts = []
        for part in self._parts(alternative):
            if not part.trial.holds:
                return False
            parts.append(part)
        return not any(self._judged(part).violations for part in parts)

    def objections(self, alternative: Policy) -> tuple[list[Violations], list[Conflict]]:
        """Returns the violations, in pieces that other alternatives may share, and the conflicts."""
        pieces, found = list[Violations](), list[Conflict]()
        for part in self._parts(alternative):
            shared = self._judged(part)
            pieces += shared.violations, part.trial.violations
            if part.candidate.alternative:
                found += self._conflicts(part, shared)
            else:
                if part.group not in self._base_conflicts:
                    self._base_conflicts[part.group] = self._conflicts(part, shared)
                found += self._base_conflicts[part.group]
        return pieces, sorted(found)

    def _parts(self, alternative: Policy) -> Iterator[_Part]:
        own = alternative.by_group()
        for group, piece in own.items():
            checkpoint()
            _, base, trial = self._base(group)
            candidate = base.beside(piece)
            if piece.adds:
                trial = candidate.edit(self._pod, self._classes)
            yield _Part(group, candidate, trial._replace(violations=candidate.alternative_violations(trial.pod)))
        yield from (self._base(group) for group in self._members if group not in own)

    def _base(self, group: Group) -> _Part:
        if group not in self._bases:
            candidate = Candidate(self._members.get(group, ()))
            self._bases[group] = _Part(group, candidate, candidate.edit(self._pod, self._classes))
        return self._bases[group]

    def _judged(self, part: _Part) -> _Shared:
        base, carried = self._base(part.group), part.trial.carried
        key = part.group, None if carried is base.trial.carried else tuple([edit.change for edit in carried])
        if key not in self._shared:
            self._shared[key] = _Shared(base.candidate.violations(part.trial.pod), deque(maxlen=_WITNESSES))
        return self._shared[key]

    def _conflicts(self, part: _Part, shared: _Shared) -> list[Conflict]:
        group, candidate, trial = part
        if not (trial.ties or trial.missing_class):
            if not (trial.violations or shared.violations):
                return []
            if any(not candidate.alternative_violations(pod) for pod in shared.witnesses):
                return []
            if (pod := witness(group, candidate, trial, self._classes)) is not None:
                shared.witnesses.appendleft(pod)
                return []
        return conflicts(candidate, trial._replace(violations=shared.violations + trial.violations), self._classes)
