"""Reads Nodes, from files or from a cluster, down to the fields that say which pods could ever run on them."""

from collections.abc import Iterator
from sys import intern

from jsonschema import Draft7Validator

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.crds.pod_schema import EFFECTS
from schedpolicy.crds.schema import boolean, choice, scalar
from schedpolicy.crds.validation import Problem, schema_problems
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.schemas import TEXT, field_problems, listed, mapped, shape_problems, some


def _quantity(amount: str | float) -> Iterator[str]:
    try:
        milli(amount)
    except ValueError as error:
        yield str(error)


_TAINT = some("key effect", key=TEXT, value=TEXT, effect=choice("", list(EFFECTS)))
_NODE = Draft7Validator(
    some(
        spec=some(unschedulable=boolean(""), taints=listed(_TAINT)),
        status=some(allocatable=mapped(scalar("", _quantity))),
    )
)


def is_node(manifest: Manifest) -> bool:
    return manifest.kind == "Node" and not manifest.group


def node_problems(manifest: Manifest) -> list[Problem]:
    return (
        shape_problems(manifest.body)
        or schema_problems(_NODE, manifest.body)
        or [*field_problems(_NODE.schema, manifest.body, ())]
    )


def trimmed(node: Json) -> Json:
    """The Node with only its name, labels, taints, cordon and size. Nodes share the texts of their labels."""
    metadata, spec = node["metadata"], node.get("spec") or {}
    labels = {intern(key): intern(value) for key, value in (metadata.get("labels") or {}).items()}
    return {
        "kind": "Node",
        "metadata": {"name": metadata["name"], "uid": metadata["name"], "labels": labels},
        "spec": {field: spec[field] for field in ("taints", "unschedulable") if field in spec},
        "status": {"allocatable": (node.get("status") or {}).get("allocatable") or {}},
    }
