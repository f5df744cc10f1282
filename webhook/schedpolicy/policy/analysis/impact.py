"""What policies mean for a pod that already has its defaults: what its replacement would get."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from schedpolicy.api.claims import Claims
from schedpolicy.api.names import DEFAULTED_ANNOTATION, QUEUE_LABEL, Json
from schedpolicy.api.selectors import NodeTerm
from schedpolicy.policy.analysis.prediction import stages
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import Edit
from schedpolicy.policy.evaluation.claims import with_claims
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.evaluation.evaluate import Verdict
from schedpolicy.policy.evaluation.messages import reasons
from schedpolicy.policy.evaluation.patch import recorded_changes
from schedpolicy.policy.model import Policy, PolicyId, reads_node
from schedpolicy.policy.objects.parse import Platform, authored, read_stored
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pinning import NodeTaints, pinned
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.registry import RULE_TYPES

NODE_RULES = ("nodes", "nodeSelectors", "nodeAffinities")  # those whose edits can narrow a pod's choice of nodes


class Running(NamedTuple):
    """A stored pod, as it is and as it was sent."""

    pod: PolicyPod  # as admission left it
    written: PolicyPod  # as it was before admission; without a class unless its author named one

    @classmethod
    def read(cls, manifest: Json, platform: Platform) -> "Running":
        pod = read_stored(manifest, platform)
        if not authored(manifest, "spec", "nodeName"):  # then a scheduler set it
            pod = pod._replace(node_name=None)
        written = _undone(pod, recorded_changes(manifest))
        if authored(manifest, "spec") and not authored(manifest, "spec", "priorityClassName"):
            written = written._replace(priority_class=None, priority=0)
        return cls(pod, written)

    def with_claims(self, manifest: Json, policies: Sequence[Policy], claims: Claims) -> "Running":
        """Adds the device classes that the pod claims, if the policies read those."""
        pod = with_claims(self.pod, manifest, policies, claims, stored=True)
        return self if pod is self.pod else Running(pod, with_claims(self.written, manifest, policies, claims))

    def with_node(self, policies: Sequence[Policy], nodes: NodeTaints, platform: Platform) -> "Running":
        """Adds the taints that the pod skips by naming its node, if the policies read those."""
        if not reads_node(self.pod, policies):
            return self
        return Running(*(pinned(pod, lambda name: nodes(name) or (), platform) for pod in self))

    def replacement(self, classes: Classes) -> PolicyPod:
        """Returns the pod that its controller would send now."""
        name = self.written.priority_class
        if found := classes.get(name) if name else classes.global_default:
            return self.written._replace(priority_class=found.name, priority=found.value, class_filled_in=not name)
        return self.written


def needs_other_defaults(pod: PolicyPod, manifest: Json, policies: Sequence[Policy], classes: Classes) -> bool:
    """Whether the policies would admit a new pod, which they deny now, had they been the ones to give it its defaults.

    Not so if it got exactly their defaults: then another webhook has changed it since, and would do so again.
    """
    forged = authored(manifest, "metadata", "annotations", DEFAULTED_ANNOTATION)
    recorded = set() if forged else recorded_changes(manifest)
    if not recorded and not any(policy.adds for policy in policies):
        return False
    sent = _undone(pod, recorded)
    if not sent.priority_class:
        sent = Running(pod, sent).replacement(classes)
    edits = evaluate.edits_if_admitted(sent, policies, classes)
    return edits is not None and {str(edit.change) for edit in edits} != recorded


def _undone(pod: PolicyPod, changes: set[str]) -> PolicyPod:
    """Takes out what the annotation says that policies set. It can be forged, so no pod is admitted on this."""
    if not changes:
        return pod
    for kind in RULE_TYPES.values():
        pod = kind.undo_defaults(pod, changes)
    return pod


class Fault(NamedTuple):
    policy: PolicyId
    rule: str
    text: str


class Impact(NamedTuple):
    """What policies do to a pod's replacement, or what the pod breaks."""

    outcome: str  # for the pod's replacement: denied, changed or admitted
    latent: bool  # it takes a `warn` or `audit` policy to be enforced
    details: tuple[str, ...]
    policies: frozenset[PolicyId] = frozenset()  # those that deny or change the replacement
    faults: tuple[Fault, ...] = ()  # of a breach: its details, by policy and rule


class Successor(NamedTuple):
    """What admission makes of a pod's replacement under the enforced policies, with or without some others."""

    verdict: Verdict
    tried: frozenset[PolicyId]  # the `warn` and `audit` policies that are taken to be enforced

    @classmethod
    def under(cls, policies: Sequence[Policy], pod: PolicyPod, classes: Classes) -> "Successor":
        tried = frozenset(policy.id for policy in policies if policy.enforcement != "enforce")
        return cls(evaluate.admit(pod, policies, classes), tried)

    @property
    def latent(self) -> bool:
        return bool(self.tried)


def successors(running: Running, policies: Sequence[Policy], classes: Classes) -> list[Successor]:
    """Returns the pod's replacement under the enforced policies, then with the `warn` ones, and then with all."""
    pod = running.replacement(classes)
    return [Successor.under(chosen, pod, classes) for chosen, _ in stages(policies)]


def lone_successors(running: Running, policies: Sequence[Policy], classes: Classes) -> list[Successor]:
    """Returns the pod's replacement with each `warn` or `audit` policy enforced alone, if several bind it."""
    idle = [policy for policy in policies if policy.enforcement != "enforce" and policy.binds_pod(running.pod)]
    if len(idle) < 2:
        return []
    return [Successor.under([*enforced(policies), each], running.replacement(classes), classes) for each in idle]


def consequences(running: Running, policies: Sequence[Policy], classes: Classes) -> list[Impact]:
    """Returns how the pod's replacement would differ from it: at once, and once all the policies are enforced."""
    return impacts_on(running.pod, successors(running, policies, classes))


def impacts_on(pod: PolicyPod, staged: Sequence[Successor], dropped: Sequence[Edit] = ()) -> list[Impact]:
    """Returns how each of a pod's `successors` differs from it, beyond what the ones before have shown.

    `dropped` has edits that its replacement would no longer get, so that their policies are named too.
    """
    found: list[Impact] = []
    for verdict, tried in staged:
        if not verdict.admitted:
            owners, texts = zip(*reasons(verdict), strict=True)
            return [*found, Impact("denied", bool(tried), texts, frozenset().union(*owners))]
        reported = {detail for impact in found for detail in impact.details}
        if changes := {text: rules for text, rules in _differences(pod, verdict.pod) if text not in reported}:
            rules = {rule for each in changes.values() for rule in each}
            edits = (edit for edit in (*verdict.edits, *dropped) if edit.change.slot[0] in rules)
            setters = frozenset(owner for edit in edits for owner in edit.policies)
            found.append(Impact("changed", bool(tried), tuple(changes), setters))
    return found


def _set_of(entries: Iterable[object]) -> str:
    return listing(sorted(set(map(str, entries))))


def _aspects(pod: PolicyPod) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """Yields all that policies can change in a pod: its name, the rules that change it, and its value in words."""
    preferred = (f"preferably {listing(term.expressions)}" for term in pod.preferred_terms)
    affinities = [*preferred, *pod.affinity, *(f"against {form}" for form in pod.anti_affinity)]
    yield "priority", ("priorityClassNames",), f"{pod.priority_class or 'no class'} ({pod.priority})"
    yield "scheduler", ("schedulerNames",), pod.scheduler
    yield "queue", ("queues",), pod.labels.get(QUEUE_LABEL, "none")
    yield "nodes", NODE_RULES, pool(pod)
    yield "tolerations", ("tolerations",), _set_of(pod.tolerations)
    yield "deadline", ("activeDeadlineSeconds",), "none" if pod.deadline is None else f"{pod.deadline}s"
    yield "spread", ("topologySpread",), _set_of(pod.spread)
    yield "affinity", ("nodeAffinities", "podAffinities", "podAntiAffinities"), _set_of(affinities)


def _differences(old: PolicyPod, new: PolicyPod) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each aspect in which two pods differ, in words, with the rules that change it."""
    for (name, rules, before), (_, _, after) in zip(_aspects(old), _aspects(new), strict=True):
        if before != after:
            yield f"{name}: {before} -> {after}", rules


def pool(pod: PolicyPod) -> str:
    """Returns the pod's hard node constraints, in words that do not depend on how they were spelt."""
    terms = set()
    for term in pod.required_terms or (NodeTerm(),):
        parts = {f"{key}={value}" for key, value in pod.node_selector.items()}
        for requirement in (*term.expressions, *(field for field in term.fields if field != pod.pin)):
            key, operator, values = requirement
            parts.add(f"{key}={values[0]}" if operator == "In" and len(values) == 1 else str(requirement))
        terms.add(" and ".join(sorted(parts)) or "any")
    return " or ".join(sorted(terms))
