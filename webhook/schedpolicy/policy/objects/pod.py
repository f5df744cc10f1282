"""A pod, as policies see it: only what rules read, and without what the platform added."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels, NodeTerm, Requirement
from schedpolicy.api.syntax import quote
from schedpolicy.api.taints import Taint, Toleration

DEFAULT_SCHEDULER = "default-scheduler"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DEFAULT_GRACE_SECONDS = 30
NODE_OUTAGES = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
OUTAGE_SECONDS = 300  # for how long the API server lets a pod tolerate them, unless it says otherwise

_OUTAGE_TAINTS = [Taint(key, "", "NoExecute") for key in NODE_OUTAGES]
_NO_LABELS: Mapping[str, str] = MappingProxyType({})


def label_keys(term: Json) -> list[tuple[str, str]]:
    """Returns the pod labels that the API server merges into the term's selector, each with its operator."""
    fields = (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
    return [(key, operator) for field, operator in fields for key in term.get(field) or ()]


def outage_seconds(toleration: Toleration) -> float:
    """Returns for how long the toleration keeps a pod on a node that is not ready or unreachable."""
    if not any(map(toleration.tolerates, _OUTAGE_TAINTS)):
        return 0
    return math.inf if toleration.seconds is None else toleration.seconds


class Form(NamedTuple):
    """The form of an affinity term or a spread constraint."""

    type: str
    topology_key: str = ""
    cross_namespace: bool = False
    selects: bool = True

    @classmethod
    def of_term(cls, kind: str, term: Json, namespace: str) -> "Form":
        cross_namespace = term.get("namespaceSelector") is not None or any(
            n != namespace for n in term.get("namespaces") or ()
        )
        return cls(kind, term.get("topologyKey") or "", cross_namespace, term.get("labelSelector") is not None)

    @classmethod
    def of_constraint(cls, constraint: Json) -> "Form":
        hard = constraint.get("whenUnsatisfiable") != "ScheduleAnyway"
        return cls.of_term("required" if hard else "preferred", constraint, "")

    def __str__(self) -> str:
        topology = f" on {quote(self.topology_key)}" if self.topology_key else ""
        return f"a {self.type} term{topology}{' across namespaces' if self.cross_namespace else ''}"


class PolicyPod(NamedTuple):
    """What rules read of one pod. With no arguments it is a pod that asks for nothing."""

    namespace: str = ""
    labels: Labels = _NO_LABELS
    resources: frozenset[str] = frozenset()  # those that its containers, task groups or claims request
    daemon: bool = False  # the DaemonSet controller is creating it
    priority_class: str | None = None
    class_filled_in: bool = False  # the class is the globalDefault, and the author did not name it
    priority: int = 0
    scheduler: str = DEFAULT_SCHEDULER
    node_name: str | None = None  # only if the pod was created with it
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Labels = _NO_LABELS
    required_terms: tuple[NodeTerm, ...] = ()
    pin: Requirement | None = None  # the DaemonSet controller's, which is in every required term
    preferred_terms: tuple[NodeTerm, ...] = ()
    affinity: tuple[Form, ...] = ()
    anti_affinity: tuple[Form, ...] = ()
    spread: tuple[Form, ...] = ()
    runtime_class: str | None = None
    device_classes: tuple[tuple[str, str], ...] = ()  # what its claims name: where, in words, and the class
    missing_claims: tuple[str, ...] = ()  # the claims and templates that it names, and that do not exist
    skipped_taints: tuple[Taint, ...] = ()  # those of the node that it names, which no scheduler will check
    node_missing: bool = False  # the node that it names does not exist, so its taints cannot be known
    deadline: int | None = None  # activeDeadlineSeconds
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    long_stays: tuple[Toleration, ...] = ()  # timed tolerations of outages past 300 s, which `tolerations` leaves out
    blockers: tuple[str, ...] = ()  # the annotations by which it blocks its eviction
    budget: str = ""  # in the stand-in for a PodDisruptionBudget, why that allows no eviction

    @property
    def outage_seconds(self) -> float:
        """For how long it may stay on a node that is not ready or unreachable. Up to 300 s may be given as less."""
        return max(map(outage_seconds, (*self.tolerations, *self.long_stays)), default=0)
