"""A pod, as policies see it: only what rules read, and without what the platform added."""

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

_NO_LABELS: Mapping[str, str] = MappingProxyType({})


def label_keys(term: Json) -> list[tuple[str, str]]:
    """The pod labels that the API server merges into the term's selector, each with the operator that it uses."""
    fields = (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
    return [(key, operator) for field, operator in fields for key in term.get(field) or ()]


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


class Pod(NamedTuple):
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
