"""`nodes`: where pods run. It is written into the pod's node affinity, so every scheduler and the kubelet obey it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import NodeTerm, Requirement, Selector
from schedpolicy.crds.validation import Path
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.objects.cel import TRUE, Cel, all_of
from schedpolicy.policy.objects.last_result import keep_last_result
from schedpolicy.policy.objects.node_constraints import Constraints, constraints_of, implies
from schedpolicy.policy.objects.node_constraints_cel import POSSIBLE, implied
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PREFERRED, REQUIRED, PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Breach, Imposed, PodChange
from schedpolicy.policy.rules.base import Rule, section
from schedpolicy.policy.rules.draft import NODE_AFFINITY, NODE_TERMS, Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.node_group import NodeRule

NO_NODE = "no node can meet"  # starts the finding on a pod whose constraints leave it nowhere to run


@dataclass(frozen=True)
class Confine(PodChange):
    """Adds one requirement to every term of a pod's required node affinity, or makes a term of it."""

    requirement: Requirement

    @property
    def slot(self) -> tuple[str, str]:
        return "nodes", self.requirement.key

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        return self.apply_all([self], pod, classes)

    def write(self, manifest: Json) -> None:
        self.write_all([self], manifest)

    @classmethod
    def apply_all(cls, changes: Sequence[Self], pod: PolicyPod, classes: Classes) -> PolicyPod:
        terms = [
            term if term.empty else NodeTerm((*term.expressions, *cls._lacking(changes, term)), term.fields)
            for term in pod.required_terms
        ]
        return pod._replace(required_terms=tuple(terms) or (NodeTerm(tuple(cls._lacking(changes, NodeTerm()))),))

    @classmethod
    def write_all(cls, changes: Sequence[Self], manifest: Json) -> None:
        def extended(raw: Json, term: NodeTerm) -> Json:
            added = [requirement.json() for requirement in cls._lacking(changes, term)]
            return raw | {"matchExpressions": [*(raw.get("matchExpressions") or ()), *added]}

        required = section(manifest["spec"], "affinity", "nodeAffinity", REQUIRED)
        stated = required.get("nodeSelectorTerms") or ()
        terms = [raw if (term := NodeTerm.parse(raw)).empty else extended(raw, term) for raw in stated]
        required["nodeSelectorTerms"] = terms or [extended({}, NodeTerm())]

    @classmethod
    def _lacking(cls, changes: Sequence[Self], term: NodeTerm) -> Iterable[Requirement]:
        checkpoint()
        stated = set(term.expressions)
        return {change.requirement: None for change in changes if change.requirement not in stated}

    def narrows(self, written: Constraints) -> bool:
        return not written.imply(self.requirement)

    def __str__(self) -> str:
        return f"node requirement {self.requirement}"


def confinement_breaches(pod: PolicyPod, requirements: Sequence[Requirement], key: str) -> Iterator[Breach]:
    """Yields how a pod's hard constraints fail to imply each requirement, or leave it nowhere to run."""
    if not requirements:
        return
    constraints = constraints_of(pod)
    if not constraints.possible:
        finding = f"{NO_NODE} {_hard_constraints(pod)}"
        yield Breach(key, finding, f"pods run on nodes with {listing(requirements)}")
    for requirement in requirements:
        checkpoint()
        if not constraints.imply(requirement):
            finding = f"spec.nodeSelector and required node affinity do not confine the pod by {requirement.key}"
            yield Breach(key, finding, f"required: {requirement}")


def confined(requirements: Sequence[Requirement]) -> Cel:
    """Returns CEL for a pod that has no `confinement_breaches`."""
    return all_of(*map(implied, requirements), POSSIBLE) if requirements else TRUE


@keep_last_result
def _hard_constraints(pod: PolicyPod) -> str:
    selector = ", ".join(f"{key}={value}" for key, value in sorted(pod.node_selector.items()))
    terms = (
        " and ".join(map(str, term.expressions + term.fields)) or "an empty term" for term in paced(pod.required_terms)
    )
    parts = {"spec.nodeSelector": selector, "required node affinity": " or ".join(terms)}
    return " and ".join(f"{field} ({text[:250]})" for field, text in parts.items() if text)


class Nodes(NodeRule):
    """Imposes its requirements on every pod, and is broken only by one that lacks or contradicts them."""

    name = "nodes"
    met_by_node = True

    def __init__(self, raw: Json) -> None:
        self.imposed = Selector.parse(raw).requirements

    @classmethod
    def summary(cls, raw: Json) -> Json:
        return {"": list(map(str, cls(raw).imposed))}

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        return confinement_breaches(pod, self.imposed, "")

    def proof(self, setting: Setting) -> Proof:
        return Proof(confined(self.imposed), all_of(*map(implied, self.imposed)))

    def no_stricter_than(self, other: Self) -> bool:
        return implies(other.imposed, self.imposed)

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        """Takes out the author's own constraints, a part at a time."""
        judges = NodeRule.among(rules)
        for key in draft.at("spec", "nodeSelector") or ():
            yield from draft.remove("spec", "nodeSelector", key)
        required, preferred = draft.remove_each(*NODE_TERMS), draft.remove_each(*NODE_AFFINITY, PREFERRED)
        for term in (*(step.path for step in required), *((*step.path, "preference") for step in preferred)):
            parts = [*draft.remove_each(*term, "matchExpressions"), *draft.remove_each(*term, "matchFields")]
            for _, path, part in parts:
                values = part.get("values", ()) if part["operator"] == "In" else ()
                kept = [value for value in values if all(rule.permits_label(part["key"], value) for rule in judges)]
                if 0 < len(kept) < len(values):
                    yield Step("set", (*path, "values"), kept)
            # A preferred term keeps its first part: with all parts removed, only an invalid `weight` would remain.
            yield from parts[term[-1] == "preference" :] if len(parts) > 1 else ()
        yield from (*required, *preferred)

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        terms = tuple(
            NodeTerm(tuple(r for r in term.expressions if str(Confine(r)) not in recorded), term.fields)
            for term in pod.required_terms
        )
        return pod._replace(required_terms=() if all(term.empty for term in terms) else terms)

    def node_requirements(self) -> Iterable[tuple[Path, Requirement]]:
        return (((), requirement) for requirement in self.imposed)
