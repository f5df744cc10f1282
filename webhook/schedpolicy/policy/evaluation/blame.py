"""Finds the policies to blame when a pod's node constraints leave it nowhere to run.

Every rule that confines pods objects to such a pod, since none of them sees where the contradiction comes from. The
verdict rests on that. A denial should name only the policies that the pod breaks, so `Blame` keeps the objections of:

1. each policy whose requirements alone contradict what the author wrote; or else
2. a smallest set of policies whose requirements do so together; or else
3. the policies of the candidate's conflicts, as a default is then the cause.
"""

from collections.abc import Iterable, Sequence

from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.evaluation.candidate import Candidate, Violation, Violations
from schedpolicy.policy.evaluation.conflicts import Conflict, smallest
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.node_constraints import Constraints
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.nodes import NO_NODE, Confine


def _is_no_node(violation: Violation) -> bool:
    return violation.finding.startswith(NO_NODE)


def _confinement(policy: Policy) -> list[Requirement]:
    return [requirement for rule in policy.rules.values() for requirement in (*rule.imposed, *rule.demanded)]


class Blame:
    """Serves one denied pod. It works on each policy and each shared piece of violations once, for all candidates."""

    def __init__(self, pod: PolicyPod, policies: Sequence[Policy], *, stored: bool) -> None:
        """Finds what the author wrote. A `stored` pod also has the requirements that the policies added."""
        self._policies = {policy.id: policy for policy in policies}
        self._pod = pod
        if stored:
            added = {requirement for policy in policies for requirement in policy.requirements}
            self._pod = pod._replace(required_terms=_without(pod.required_terms, added))
        self._alone: dict[PolicyId, bool] = {}
        self._narrowed: dict[int, tuple[Violations, Violations, bool]] = {}

    def narrow(self, candidate: Candidate, pieces: Iterable[Violations], found: Sequence[Conflict]) -> list[Violations]:
        """Returns a candidate's violations without the objections of bystanders. Some objection always stays."""
        parts = list(map(self._narrow_to_single_culprits, pieces))
        if any(has_culprit for _, _, has_culprit in parts) or all(whole is kept for whole, kept, _ in parts):
            return [kept for _, kept, _ in parts]
        confining = [policy for policy in candidate.policies if _confinement(policy)]
        if self._contradict(confining):
            culprits = {policy.id for policy in smallest(confining, self._contradict)}
        else:
            named = {policy for conflict in found for policy in conflict.policies}
            culprits = {policy.id for policy in confining if policy.id in named} or {policy.id for policy in confining}
        return [tuple(v for v in whole if v.policy in culprits or not _is_no_node(v)) for whole, _, _ in parts]

    def _narrow_to_single_culprits(self, piece: Violations) -> tuple[Violations, Violations, bool]:
        """Returns the piece, what step 1 keeps of it, and whether that names a culprit."""
        if id(piece) not in self._narrowed:
            kept = tuple(each for each in paced(piece) if not _is_no_node(each) or self._is_culprit(each.policy))
            self._narrowed[id(piece)] = piece, piece if len(kept) == len(piece) else kept, any(map(_is_no_node, kept))
        return self._narrowed[id(piece)]

    def _is_culprit(self, policy: PolicyId) -> bool:
        if policy not in self._alone:
            self._alone[policy] = self._contradict([self._policies[policy]])
        return self._alone[policy]

    def _contradict(self, policies: Sequence[Policy]) -> bool:
        changes = [Confine(requirement) for policy in policies for requirement in _confinement(policy)]
        return bool(changes) and not Constraints(Confine.apply_all(changes, self._pod, Classes())).possible


def _without(terms: Sequence[NodeTerm], added: set[Requirement]) -> tuple[NodeTerm, ...]:
    """Takes the requirements out of each term. If that empties one, the author ruled out no node."""
    own = [NodeTerm(tuple(r for r in term.expressions if r not in added), term.fields) for term in paced(terms)]
    return () if any(new.empty and not old.empty for old, new in zip(terms, own, strict=True)) else tuple(own)
