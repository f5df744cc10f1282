"""The CustomResourceDefinitions."""

from dataclasses import dataclass

from schedpolicy.api.names import (
    CLUSTER_POLICY,
    EXCEPTION,
    GROUP,
    QUEUE,
    QUEUE_LABEL,
    SUMMARY,
    TEAM_POLICY,
    VERSION,
    Json,
)
from schedpolicy.crds import exception_schema, policy_schema, queue_schema, summary_schema
from schedpolicy.crds.schema import open_api, record


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _condition(kind: str, field: str) -> str:
    return f'.status.conditions[?(@.type=="{kind}")].{field}'


@dataclass(frozen=True)
class Resource:
    """One of the product's kinds, from which its CRD, its validator and its editor schema are all made."""

    kind: str
    plural: str
    short_name: str
    description: str
    spec: Json
    status: Json
    columns: tuple[Json, ...]
    namespaced: bool = False

    @property
    def schema(self) -> Json:
        fields = {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": self.spec,
            "status": self.status,
        }
        return record(self.description, fields, [] if self.kind == QUEUE else ["spec"])

    def definition(self) -> Json:
        version = {
            "name": VERSION,
            "served": True,
            "storage": True,
            "subresources": {"status": {}},
            "additionalPrinterColumns": [*self.columns, _column("Age", ".metadata.creationTimestamp", "date")],
            "schema": {"openAPIV3Schema": open_api(self.schema)},
        }
        names = {"kind": self.kind, "plural": self.plural, "singular": self.kind.lower()}
        categories = {"categories": ["schedpolicy"]} if self.kind in RESOURCES else {}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            # Helm would otherwise delete every policy and queue along with the CRD.
            "metadata": {"name": f"{self.plural}.{GROUP}", "annotations": {"helm.sh/resource-policy": "keep"}},
            "spec": {
                "group": GROUP,
                "scope": "Namespaced" if self.namespaced else "Cluster",
                "names": names | {"shortNames": [self.short_name]} | categories,
                "versions": [version],
            },
        }


_POLICY_COLUMNS = (
    _column("Enforcement", ".spec.enforcement"),
    _column("Precedence", ".spec.precedence", "integer"),
    _column("Ready", _condition("Ready", "status")),
    _column("Conflicted", _condition("Conflicted", "status")),
    _column("Safe", _condition("SafeToEnforce", "status")),
    _column("Violations", ".status.violations", "integer"),
    _column("Conflict", _condition("Conflicted", "message"), wide=True),
)

# Those that people write.
RESOURCES = {
    resource.kind: resource
    for resource in (
        Resource(
            CLUSTER_POLICY,
            "schedulingpolicies",
            "spol",
            "Says, for a set of namespaces, which priorities, tolerations, nodes, affinities, schedulers and queues "
            "a pod may use, and what it gets by default.",
            policy_schema.CLUSTER_SPEC,
            policy_schema.STATUS,
            (
                _column("Mode", ".spec.bindingMode"),
                _column("Namespaces", ".status.boundNamespaces", "integer"),
                *_POLICY_COLUMNS,
            ),
        ),
        Resource(
            TEAM_POLICY,
            "namespaceschedulingpolicies",
            "nspol",
            "A team's own scheduling rules and defaults. It can narrow what SchedulingPolicies permit, never widen it.",
            policy_schema.TEAM_SPEC,
            policy_schema.STATUS,
            _POLICY_COLUMNS,
            namespaced=True,
        ),
        Resource(
            EXCEPTION,
            "schedulingpolicyexceptions",
            "spolex",
            "Replaces or lifts some rules of one SchedulingPolicy, for some of its pods, until it expires.",
            exception_schema.SPEC,
            exception_schema.STATUS,
            (
                _column("Policy", ".spec.policy"),
                _column("Namespaces", ".spec.namespaces"),
                _column("State", ".status.state"),
                _column("Expires", ".spec.expires"),
                _column("Conflicted", _condition("Conflicted", "status")),
                _column("Reason", ".spec.reason", wide=True),
                _column("Conflict", _condition("Conflicted", "message"), wide=True),
            ),
        ),
        Resource(
            QUEUE,
            "schedulingqueues",
            "squeue",
            f"A queue of the schedpolicy scheduler. A pod joins it with the label {QUEUE_LABEL}.",
            queue_schema.SPEC,
            queue_schema.STATUS,
            (
                _column("Parent", ".spec.parent"),
                _column("Offset", ".spec.priority.offset", "integer"),
                _column("Fence", ".spec.priority.fence", "boolean"),
                _column("Priority", ".status.priority", "integer"),
                _column("Pending", ".status.pendingPods", "integer"),
                _column("Usage", ".status.usage"),
                _column("Guaranteed", ".spec.resources.guaranteed", wide=True),
                _column("Max", ".spec.resources.max", wide=True),
                _column("Borrowed", ".status.borrowed", wide=True),
                _column("Reserved For", ".status.reservation.for", wide=True),
            ),
        ),
    )
}

_SUMMARY = Resource(
    SUMMARY,
    "schedulingsummaries",
    "ssum",
    "The controller's copy of what binds a namespace, from which its developers run explain and audit.",
    summary_schema.SPEC,
    summary_schema.STATUS,
    (_column("Exempt", ".spec.exempt", "boolean"),),
    namespaced=True,
)


def definitions() -> list[Json]:
    return [resource.definition() for resource in (*RESOURCES.values(), _SUMMARY)]
