"""Reads Nodes, from files or from a cluster, down to the fields that say which pods could ever run on them."""

from sys import intern

from schedpolicy.api.names import Json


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
