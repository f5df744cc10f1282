"""What an audit finds: a workload, what becomes of its next pod, and what that would break."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.kube.event_writer import one_line
from schedpolicy.policy.analysis.impact import Impact
from schedpolicy.policy.model import PolicyId

REVISION = "pod-template-hash"
NO_NODE, STRANDED, OUTRANKS = RISKS = "no-node", "stranded", "outranks"

Causes = frozenset[tuple[PolicyId, str]]  # the policies behind a risk, each with the name of a rule


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str

    @classmethod
    def of(cls, found: Json) -> "Workload":
        """The object's controller, or else the object."""
        metadata = found["metadata"]
        owner = controller_of(metadata)
        kind, name = (owner["kind"], owner["name"]) if owner else (found["kind"], metadata["name"])
        revision = metadata.get("labels", {}).get(REVISION)
        if kind == "ReplicaSet" and name.endswith(f"-{revision}"):
            kind, name = "Deployment", name.removesuffix(f"-{revision}")
        # Whoever creates a pod may write anything into its owner reference.
        return cls(metadata["namespace"], one_line(kind, 253), one_line(name, 253))

    @property
    def in_full(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Risk(NamedTuple):
    """Something that a workload's next pod would break."""

    name: str  # one of `RISKS`; the controller has two more
    text: str
    causes: Causes

    @property
    def policies(self) -> frozenset[PolicyId]:
        return frozenset(policy for policy, _ in self.causes)


class Finding(NamedTuple):
    workload: Workload
    impact: Impact
    already: bool  # the same would happen without the files
    risks: tuple[Risk, ...] = ()  # at most one of each name

    @property
    def outcome(self) -> str:
        return self.impact.outcome + " once enforced" * self.impact.latent + " (as today)" * self.already

    @property
    def policies(self) -> frozenset[PolicyId]:
        """The policies behind the impact or behind a risk."""
        return self.impact.policies.union(*(risk.policies for risk in self.risks))

    def json(self, pods: int) -> Json:
        impact, risks = self.impact, {risk.name: risk.text for risk in self.risks}
        fields = {"pods": pods, "nextPod": impact.outcome, "onceEnforced": impact.latent, "asToday": self.already}
        return (
            self.workload._asdict() | {"risks": [*risks], "riskDetails": risks} | fields | {"details": impact.details}
        )
