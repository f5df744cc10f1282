"""Checks the fields that the offline commands read in other projects' kinds. Other fields are the API server's job."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any

from jsonschema import Draft7Validator

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.syntax import LABEL_KEY, LABEL_VALUE, NAME, NAMESPACE, quote
from schedpolicy.api.taints import COMPARISONS, decimal
from schedpolicy.crds import pod_schema
from schedpolicy.crds.schema import CHECK, Check, choice, integer, record, scalar
from schedpolicy.crds.validation import Path, Problem, schema_problems
from schedpolicy.policy.objects.pod import PREFERRED, REQUIRED
from schedpolicy.workloads.built_in import KINDS, is_workload

TEXT: Json = {"type": "string"}
_SECONDS: Json = {"type": "integer"}
_FLAG: Json = {"type": "boolean"}


def some(required: str = "", /, **fields: Json) -> Json:
    """The schema of a mapping that may have other fields too. `required` has names, with spaces between them."""
    return {"type": "object", "properties": fields, "required": required.split()}


def listed(items: Json) -> Json:
    """The schema of a list."""
    return {"type": "array", "items": items}


def mapped(values: Json, check: Check | None = None) -> Json:
    """The schema of a mapping with any keys. `check` is run on the whole of it."""
    return {"type": "object", "additionalProperties": values, CHECK: check}


def _unbounded(schema: Any) -> Any:
    """A piece of a policy's schema, less the limits on size that pods do not have."""
    if not isinstance(schema, dict):
        return schema
    return {key: _unbounded(value) for key, value in schema.items() if key not in ("maxItems", "maxProperties")}


def _quantity(amount: str | float) -> Iterator[str]:
    try:
        milli(amount)
    except ValueError as error:
        yield str(error)


LABELS = mapped(TEXT | {CHECK: LABEL_VALUE.literal}, pod_schema.keys(LABEL_KEY.literal))
_AMOUNTS = mapped(scalar("", _quantity))
_TOLERATION = pod_schema.TOLERATION | {
    "properties": pod_schema.TOLERATION["properties"]
    | {"operator": choice("", ["Equal", "Exists", ""]), "tolerationSeconds": {"type": "integer"}}
}
TOLERATIONS = listed(_TOLERATION)


def _toleration_value(value: str) -> Iterator[str]:
    if decimal(value) is None:  # a bound may be negative, which no label value is
        yield from LABEL_VALUE.template(value)


def _pod_toleration(raw: Json) -> Iterator[str]:
    yield from pod_schema.TOLERATION[CHECK](raw)
    if raw.get("operator") in COMPARISONS and decimal(raw.get("value", "")) is None:
        yield f'{raw["operator"]} needs a value that is an integer, such as "8"'


# Only pods may compare values: a cluster before Kubernetes 1.36 would refuse a pod that got such a default.
_COMPARING = {"operator": choice("", ["Equal", "Exists", *COMPARISONS, ""]), "value": TEXT | {CHECK: _toleration_value}}
_POD_TOLERATIONS = listed(_TOLERATION | {"properties": _TOLERATION["properties"] | _COMPARING, CHECK: _pod_toleration})
_NODE_TERM = pod_schema.PREFERRED_NODE_TERM["properties"]["preference"]
# A stored pod has its matchLabelKeys in its selector too, which the check on a policy's default would refuse.
_POD_TERM = pod_schema.PREFERRED_POD_TERM["properties"]["podAffinityTerm"] | {CHECK: None}
_WEIGHTED = record("", {"weight": integer("", 1, 100), "podAffinityTerm": _POD_TERM}, ["weight", "podAffinityTerm"])
_POD_AFFINITY = record("", {REQUIRED: listed(_POD_TERM), PREFERRED: listed(_WEIGHTED)})
_NODE_AFFINITY = record(
    "",
    {
        REQUIRED: record("", {"nodeSelectorTerms": listed(_NODE_TERM)}, ["nodeSelectorTerms"]),
        PREFERRED: listed(pod_schema.PREFERRED_NODE_TERM),
    },
)
_AFFINITY = record("", {"nodeAffinity": _NODE_AFFINITY, "podAffinity": _POD_AFFINITY, "podAntiAffinity": _POD_AFFINITY})
_CONTAINERS = listed(some(resources=some(requests=_AMOUNTS, limits=_AMOUNTS)))
_POD_SPEC = some(
    "containers",
    **dict.fromkeys(["priorityClassName", "schedulerName", "nodeName", "runtimeClassName", "preemptionPolicy"], TEXT),
    priority=integer(""),
    **dict.fromkeys(["activeDeadlineSeconds", "terminationGracePeriodSeconds"], _SECONDS),
    hostNetwork=_FLAG,
    resourceClaims=listed(record("", dict.fromkeys(["name", "resourceClaimName", "resourceClaimTemplateName"], TEXT))),
    nodeSelector=LABELS,
    tolerations=_POD_TOLERATIONS,
    affinity=_unbounded(_AFFINITY),
    topologySpreadConstraints=listed(_unbounded(pod_schema.SPREAD_CONSTRAINT) | {CHECK: None}),
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
)
_WAY = some("deviceClassName", deviceClassName=TEXT)


def _names_a_class(request: Json) -> Iterator[str]:
    if request.keys().isdisjoint(("exactly", "firstAvailable", "deviceClassName")):
        yield "needs the field exactly or firstAvailable"


_REQUEST = some(exactly=_WAY, firstAvailable=listed(_WAY), deviceClassName=TEXT) | {CHECK: _names_a_class}
_CLAIM_SPEC = record(
    "", {"devices": record("", {"requests": listed(_REQUEST), "constraints": listed(some()), "config": listed(some())})}
)
_METADATA = some(
    name=TEXT,
    namespace=TEXT | {CHECK: lambda name: NAMESPACE.literal(name) if name else iter(())},
    labels=LABELS,
    annotations=mapped(TEXT),
    ownerReferences=listed(some()),
)
_NAMED = _METADATA | {"required": ["name"]}
_LIMIT = some(
    "type", type=TEXT, **dict.fromkeys(["min", "max", "default", "defaultRequest", "maxLimitRequestRatio"], _AMOUNTS)
)


def _part_of_pods(value: str | float) -> Iterator[str]:
    if type(value) is not int and not re.fullmatch("[0-9]{1,3}%", str(value)):
        yield f'{quote(value)} must be a number or a percentage, such as 2 or "50%"'


_PART = scalar("", _part_of_pods)
_EXPRESSION = some("key operator", key=TEXT, operator=TEXT, values=listed(TEXT))
SELECTOR = some(matchLabels=LABELS, matchExpressions=listed(_EXPRESSION))
_TAINT = some("key effect", key=TEXT, value=TEXT, effect=choice("", list(pod_schema.EFFECTS)))
_SHAPES = {
    "DeviceClass": some(metadata=_NAMED, spec=some(extendedResourceName=TEXT)),
    "Node": some(
        metadata=_NAMED, spec=some(unschedulable=_FLAG, taints=listed(_TAINT)), status=some(allocatable=_AMOUNTS)
    ),
    "PodDisruptionBudget": some(
        metadata=_NAMED, spec=some(minAvailable=_PART, maxUnavailable=_PART, selector=SELECTOR)
    ),
    "LimitRange": some(metadata=_NAMED, spec=some(limits=listed(_LIMIT))),
    "Namespace": some(metadata=_NAMED),
    "PriorityClass": some("value", metadata=_NAMED, value=integer(""), globalDefault=_FLAG, preemptionPolicy=TEXT),
    "RuntimeClass": some(
        metadata=_NAMED,
        scheduling=some(nodeSelector=LABELS, tolerations=TOLERATIONS),
        overhead=some(podFixed=_AMOUNTS),
    ),
    "ResourceClaim": some("spec", metadata=_METADATA, spec=_CLAIM_SPEC),
    "ResourceClaimTemplate": some("spec", metadata=_METADATA, spec=some("spec", spec=_CLAIM_SPEC)),
}


def _shape(kind: str) -> Json:
    if not kind:
        return some(metadata=_METADATA)
    if kind not in KINDS:
        return _SHAPES.get(kind) or some(metadata=_NAMED)
    shape = some("spec", metadata=_METADATA, spec=_POD_SPEC)
    for name in reversed(KINDS[kind].template):
        shape = some(name, metadata=_METADATA, **{name: shape})
    return shape


@cache
def _validator(kind: str) -> Draft7Validator:
    return Draft7Validator(_shape(kind))


def shape_problems(manifest: Json) -> list[Problem]:
    """What is wrong with a workload or one of `_SHAPES`, or with other kinds' metadata."""
    namesake = manifest["kind"] in KINDS and not is_workload(manifest)
    return _problems(_validator("other" if namesake else manifest["kind"]), manifest)


def metadata_problems(manifest: Json) -> list[Problem]:
    """What is wrong with the metadata of an object that need not have a name."""
    return _problems(_validator(""), manifest)


def _problems(validator: Draft7Validator, manifest: Json) -> list[Problem]:
    return schema_problems(validator, manifest) or list(field_problems(validator.schema, manifest, ()))


def problems_against(schema: Json, value: object) -> list[Problem]:
    """What keeps a value from having the shape of a schema."""
    return schema_problems(Draft7Validator(schema), value)


def name_problems(manifest: Json) -> list[Problem]:
    return [Problem(("metadata", "name"), fault) for fault in NAME.literal(manifest["metadata"]["name"])]


def field_problems(schema: Any, value: Any, path: Path) -> Iterator[Problem]:
    """Runs a schema's checks on a value of the right shape, passing over the fields that the schema does not list."""
    if check := schema.get(CHECK):
        yield from (Problem(path, message) for message in check(value))
    if "items" in schema:
        for index, item in enumerate(value):
            yield from field_problems(schema["items"], item, (*path, index))
    elif schema["type"] == "object":
        for name, field in value.items():
            if known := schema.get("properties", {}).get(name) or schema.get("additionalProperties"):
                yield from field_problems(known, field, (*path, name))
            elif schema is _POD_SPEC and (close := get_close_matches(name[:64], schema["properties"], 1, 0.88)):
                yield Problem((*path, name), f"unknown field; did you mean {quote(close[0])}?")
