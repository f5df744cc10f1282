"""One candidate, which is every `all` policy and at most one `any` policy, tried on a pod."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from schedpolicy.api.selectors import Requirement
from schedpolicy.crds.validation import Problem, dotted
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.exceptions import exception_names
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.node_constraints import constraints_of
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Imposed, PodChange
from schedpolicy.policy.rules.nodes import Confine


class Violation(NamedTuple):
    """One way in which a pod breaks one rule of one policy."""

    policy: PolicyId
    rule: str
    finding: str
    permitted: str
    exceptions: tuple[str, ...] = ()  # the names of those that the rule comes from

    def __str__(self) -> str:
        source = f" (from {exception_names(self.exceptions)})" if self.exceptions else ""
        return f"{self.policy}, rule {self.rule}{source}: {self.finding}; {self.permitted}"


Violations = tuple[Violation, ...]  # sorted


class Edit(NamedTuple):
    """A change, and the policies that ask for it."""

    change: PodChange
    policies: tuple[PolicyId, ...]

    def __str__(self) -> str:
        return f"{self.policies[0]} set {self.change}"


def runs(edits: Iterable[Edit]) -> Iterator[list[PodChange]]:
    """Yields the changes, in runs of one type, for `apply_all` and `write_all`."""
    return (list(run) for _, run in groupby((edit.change for edit in edits), type))


class TriedPod(NamedTuple):
    """A pod on which one candidate has been tried."""

    pod: PolicyPod  # with the edits
    edits: tuple[Edit, ...]
    carried: tuple[Edit, ...]  # the edits, and the defaults that needed none as the pod already had their value
    ties: tuple[tuple[Edit, ...], ...]  # top-ranked defaults that differ; their slot stays unset
    missing_class: Edit | None
    violations: Violations

    @property
    def holds(self) -> bool:
        return not (self.violations or self.ties or self.missing_class)


class Candidate:
    """Every `all` policy that binds a pod, and at most one `any` policy. It never changes.

    The candidates for one pod share all that belongs to the `all` policies, so one more costs next to nothing.
    """

    __slots__ = ("_adding", "_imposed", "_shared", "alternative", "mandatory")

    def __init__(self, mandatory: Sequence[Policy]) -> None:
        self.mandatory = mandatory
        self.alternative: Policy | None = None
        self._adding = [policy for policy in mandatory if policy.adds]
        # Only the administrator's `all` policies may add node requirements that the other policies do not judge.
        self._shared = frozenset([r for policy in self._adding if not policy.id.namespace for r in policy.requirements])
        self._imposed = {policy: self._imposed_on(policy) for policy in paced(mandatory)}

    def beside(self, alternative: Policy) -> "Candidate":
        """Returns the same `all` policies with this `any` policy."""
        other = Candidate.__new__(Candidate)
        other.mandatory, other.alternative = self.mandatory, alternative
        other._adding, other._shared, other._imposed = self._adding, self._shared, self._imposed
        return other

    @property
    def policies(self) -> Sequence[Policy]:
        return [*self.mandatory, self.alternative] if self.alternative else self.mandatory

    @property
    def imposed(self) -> Mapping[Policy, Imposed]:
        own = self.alternative
        return self._imposed | {own: self._imposed_on(own)} if own else self._imposed

    def _imposed_on(self, policy: Policy) -> Imposed:
        if self._shared.issuperset(policy.requirements) or not any(r.judges_imposed for r in policy.rules.values()):
            return self._shared
        return self._shared.union(policy.requirements)

    def violations(self, pod: PolicyPod) -> Violations:
        """Returns what the pod breaks as it stands."""
        return _violations(self.imposed, pod)

    def mandatory_violations(self, pod: PolicyPod) -> Violations:
        return _violations(self._imposed, pod)

    def alternative_violations(self, pod: PolicyPod) -> Violations:
        own = self.alternative
        return _violations({own: self._imposed_on(own)}, pod) if own else ()

    def attempt(self, pod: PolicyPod, classes: Classes) -> TriedPod:
        """Adds the defaults, then the `nodes` requirements, then checks every policy."""
        trial = self.edit(pod, classes)
        return TriedPod(*trial[:-1], self.violations(trial.pod))

    def edit(self, pod: PolicyPod, classes: Classes) -> TriedPod:
        """Adds the defaults and the `nodes` requirements, and checks no policy."""
        if not self._adders():
            return TriedPod(pod, (), (), (), None, ())
        edits, carried, ties, missing = [], [], [], None
        for offers in self.top_defaults(pod):
            checkpoint()
            if len(offers) > 1:
                ties.append(offers)
                continue
            edit = offers[0]
            carried.append(edit)
            if edit.change.lacks_class(classes):
                missing = edit
            if (changed := edit.change.apply(pod, classes)) is not pod:
                pod = changed
                edits.append(edit)
        if confinements := self._confinements(pod):
            pod = Confine.apply_all(list(confinements), pod, classes)
            added = [Edit(change, tuple(owners)) for change, owners in confinements.items()]
            edits += added
            carried += added
        return TriedPod(pod, tuple(edits), tuple(carried), tuple(ties), missing, ())

    def _adders(self) -> list[Policy]:
        return [*self._adding, self.alternative] if self.alternative and self.alternative.adds else self._adding

    def top_defaults(self, pod: PolicyPod) -> Iterator[tuple[Edit, ...]]:
        """Yields, for each slot that the pod leaves unset, the distinct defaults of the highest rank."""
        slots: dict[tuple[str, str], tuple[tuple[bool, int], dict[PodChange, list[PolicyId]]]] = {}
        for policy in paced(self._adders()):
            imposed = self._imposed_on(policy) if policy.alternative else self._imposed[policy]
            for rule in policy.rules.values():
                for change in rule.defaults(pod, imposed):
                    best = slots.get(change.slot)
                    if best is None or best[0] < policy.rank:
                        slots[change.slot] = policy.rank, {change: [policy.id]}
                    elif best[0] == policy.rank:
                        best[1].setdefault(change, []).append(policy.id)
        for slot in sorted(slots):
            yield tuple([Edit(change, tuple(owners)) for change, owners in slots[slot][1].items()])

    def _confinements(self, pod: PolicyPod) -> dict[Confine, list[PolicyId]]:
        wanted: dict[Requirement, list[PolicyId]] = {}
        for policy in self._adders():
            for requirement in policy.requirements:
                wanted.setdefault(requirement, []).append(policy.id)
        if not wanted:
            return {}
        constraints = constraints_of(pod)
        return {Confine(r): wanted[r] for r in paced(sorted(wanted)) if not constraints.imply(r)}


def _violations(policies: Mapping[Policy, Imposed], pod: PolicyPod) -> Violations:
    found = set()
    for policy, imposed in paced(policies.items()):
        if policy.invalid:
            finding = f"the policy is invalid ({_without_namespaces(policy.invalid)})"
            cure = "it denies every pod that it binds until it is corrected or deleted"
            found.add(Violation(policy.id, "spec", finding, cure))
        if policy.unresolved:
            rule, finding = str(policy.unresolved.path[0]), "its variables do not resolve"
            found.add(Violation(policy.id, rule, finding, "no pod satisfies it", policy.excepted_by(rule)))
        for rule, _, _ in policy.disputes:
            found.add(Violation(policy.id, rule, "its exceptions disagree", "no pod satisfies it"))
        for name, compiled in policy.rules.items():
            for breach in compiled.breaches(pod, imposed):
                found.add(Violation(policy.id, name, breach.finding, breach.permitted, policy.excepted_by(name)))
    return tuple(sorted(found))


def _without_namespaces(problem: Problem) -> str:
    """Returns the problem for a denial. It leaves out the values of fields that may name other tenants' namespaces."""
    binds = problem.path[1:2] in [("namespaces",), ("excludedNamespaces",), ("namespaceSelector",)]
    return f"in {dotted(problem.path[:2])}" if binds else str(problem)


def candidates(policies: Sequence[Policy]) -> list[Candidate]:
    """Returns the candidates among the policies that bind a pod, in the order in which they are tried."""
    mandatory = sorted((policy for policy in policies if not policy.alternative), key=lambda policy: policy.id)
    alternatives = sorted((p for p in policies if p.alternative), key=lambda p: (-p.precedence, p.id))
    base = Candidate(mandatory)
    return [base.beside(alternative) for alternative in alternatives] or [base]
