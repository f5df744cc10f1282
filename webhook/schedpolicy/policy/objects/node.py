"""A node, as policies see it. Free room is the scheduler's matter, not theirs."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.taints import CORDON, Taint, Toleration
from schedpolicy.policy.objects.pinning import taints_of
from schedpolicy.policy.objects.pod import PolicyPod


class Node(NamedTuple):
    name: str
    labels: Labels
    taints: tuple[Taint, ...]  # those that keep pods off
    resources: frozenset[str] = frozenset()  # the names of those that it has

    @classmethod
    def parse(cls, raw: Json) -> "Node":
        taints = [taint for taint in taints_of(raw) if taint.repels]
        if (raw.get("spec") or {}).get("unschedulable") and CORDON not in taints:
            taints.append(CORDON)
        resources = frozenset((raw.get("status") or {}).get("allocatable") or ())
        return cls(raw["metadata"]["name"], raw["metadata"].get("labels") or {}, tuple(taints), resources)

    def matches(self, pod: PolicyPod) -> bool:
        """Whether the node meets the pod's `nodeSelector` and required node affinity."""
        affine = not pod.required_terms or any(term.matches(self.name, self.labels) for term in pod.required_terms)
        return affine and pod.node_selector.items() <= self.labels.items()

    def untolerated(self, pod: PolicyPod) -> list[Toleration]:
        """Returns the toleration that the pod lacks, for each taint that keeps it off."""
        return [Toleration.of(taint) for taint in self.taints if not any(t.tolerates(taint) for t in pod.tolerations)]
