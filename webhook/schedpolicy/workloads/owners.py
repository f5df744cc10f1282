"""Names the workload that a pod belongs to, from the pod alone."""

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.workloads.gang import PodFields
from schedpolicy.workloads.registry import GANG_SOURCES

# A ReplicaSet is named after its owner and the hash that this label of its pods has.
_REPLICA_SET_OWNERS = {
    "pod-template-hash": {"apiVersion": "apps/v1", "kind": "Deployment"},
    "rollouts-pod-template-hash": {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"},
}


def workload_of(metadata: Json) -> Json | None:
    """The `apiVersion`, `kind` and `name` of the object that a user made to get this pod, or None for a bare pod.

    It has a `uid` only where the pod tells it. The object is in the pod's namespace, and need not exist.
    """
    if not (owner := controller_of(metadata)):
        return None
    labels = metadata.get("labels") or {}
    for label, kind in _REPLICA_SET_OWNERS.items():
        if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix := f"-{labels.get(label)}"):
            return kind | {"name": owner["name"].removesuffix(suffix)}
    pod = PodFields(labels, metadata.get("annotations") or {}, {}, owner)
    for operator in GANG_SOURCES:
        if operator.auto and operator.member and (member := operator.member(pod)) and operator.kind != owner["kind"]:
            found = {"apiVersion": operator.api_version, "kind": operator.kind, "name": member.name}
            return found | ({"uid": uid} if (uid := labels.get(operator.uid_label)) else {})
        if operator.auto and pod.owner(operator.group, operator.kind):
            break
    return {field: owner[field] for field in ("apiVersion", "kind", "name", "uid") if field in owner}
