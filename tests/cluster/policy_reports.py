"""The PolicyReport kind, with the constraints that wgpolicyk8s.io/v1alpha2 puts on the fields that are written."""

from schedpolicy.kube.paths import path


def _record(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


_TEXT = {"type": "string"}
_RESULT = _record(
    ["policy"],
    **dict.fromkeys(("source", "policy", "rule", "message"), _TEXT),
    result=_TEXT | {"enum": ["pass", "fail", "warn", "error", "skip"]},
    properties={"type": "object", "additionalProperties": _TEXT},
    resources={"type": "array", "items": _record(**dict.fromkeys(("apiVersion", "kind", "namespace", "name"), _TEXT))},
)
_SCHEMA = _record(
    summary=_record(**{name: {"type": "integer"} for name in ("pass", "fail", "warn", "error", "skip")}),
    results={"type": "array", "items": _RESULT},
)
DEFINITION = {
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "policyreports.wgpolicyk8s.io"},
    "spec": {
        "group": "wgpolicyk8s.io",
        "scope": "Namespaced",
        "names": {"kind": "PolicyReport", "plural": "policyreports"},
        "versions": [{"name": "v1alpha2", "served": True, "storage": True, "schema": {"openAPIV3Schema": _SCHEMA}}],
    },
}


OPEN_REPORTS = {
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "reports.openreports.io"},
    "spec": DEFINITION["spec"]
    | {
        "group": "openreports.io",
        "names": {"kind": "Report", "plural": "reports"},
        "versions": [DEFINITION["spec"]["versions"][0] | {"name": "v1alpha1"}],
    },
}


def install(plane):
    plane.client.create(path("CustomResourceDefinition"), DEFINITION)
    plane.supervisor.wait("the PolicyReport kind", lambda: plane.client.get(path("PolicyReport")))
