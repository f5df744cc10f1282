"""Kubernetes' own workload kinds: where each has its pod template, and the pod that its controller makes of that."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.taints import Toleration
from schedpolicy.pacing.checkpoints import paced

GENERATED = "generated"  # stands for a hash, a uid or a node's name, which only the controller knows
DAEMON_SET_USERS = ("system:serviceaccount:kube-system:daemon-set-controller", "system:kube-controller-manager")

_TEMPLATE = ("spec", "template")
_JOB_LABELS = {
    f"{prefix}{key}": value
    for prefix in ("", "batch.kubernetes.io/")
    for key, value in (("job-name", "{name}"), ("controller-uid", GENERATED))
}
_STATEFUL_LABELS = {
    "controller-revision-hash": GENERATED,
    "statefulset.kubernetes.io/pod-name": "{name}-0",
    "apps.kubernetes.io/pod-index": "0",
}


class BuiltInKind(NamedTuple):
    group: str
    template: tuple[str, ...]  # the path to the pod's metadata and spec
    labels: dict[str, str]  # what the controller adds


KINDS = {
    "Pod": BuiltInKind("", (), {}),
    "ReplicationController": BuiltInKind("", _TEMPLATE, {}),
    "ReplicaSet": BuiltInKind("apps", _TEMPLATE, {}),
    "Deployment": BuiltInKind("apps", _TEMPLATE, {"pod-template-hash": GENERATED}),
    "StatefulSet": BuiltInKind("apps", _TEMPLATE, _STATEFUL_LABELS),
    "DaemonSet": BuiltInKind(
        "apps", _TEMPLATE, {"controller-revision-hash": GENERATED, "pod-template-generation": "1"}
    ),
    "Job": BuiltInKind("batch", _TEMPLATE, _JOB_LABELS),
    "CronJob": BuiltInKind("batch", ("spec", "jobTemplate", *_TEMPLATE), _JOB_LABELS),
}


def is_workload(manifest: Json) -> bool:
    """Whether it is a Pod, or one of Kubernetes' own kinds that create pods."""
    kind = KINDS.get(manifest["kind"])
    return kind is not None and kind.group == str(manifest.get("apiVersion", "")).rpartition("/")[0]


def template_of(workload: Json) -> Json:
    """The `metadata` and `spec` that the author wrote for the pods."""
    template = workload
    for name in KINDS[workload["kind"]].template:
        template = template.get(name) or {}
    return {"metadata": template.get("metadata") or {}, "spec": template.get("spec") or {}}


def with_template(workload: Json, template: Json) -> Json:
    """A copy of the workload that has this `metadata` and `spec` for its pods."""
    return _updated(workload, KINDS[workload["kind"]].template, template)


def creator_of(workload: Json) -> str:
    """The user who creates the pods, where that matters to policies."""
    return DAEMON_SET_USERS[0] if workload["kind"] == "DaemonSet" else ""


def pod_of(workload: Json, namespace: str) -> Json:
    """The workload's first pod, as it is sent to the API server. It shares parts with the workload."""
    kind, name = workload["kind"], workload["metadata"].get("name") or GENERATED
    template = template_of(workload)
    metadata, spec = template["metadata"] | {"namespace": namespace}, dict(template["spec"])
    if kind != "Pod":
        metadata |= {"name": f"{name}-0", "ownerReferences": [{"kind": kind, "name": name, "controller": True}]}
        if labels := _added_labels(workload, name) | (metadata.get("labels") or {}):
            metadata["labels"] = labels
    if kind == "DaemonSet":
        spec = _as_daemon(spec)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def daemon_tolerations(host_network: bool) -> list[Toleration]:
    """The tolerations that the DaemonSet controller adds to its pods."""
    conditions = dict.fromkeys(["not-ready", "unreachable"], "NoExecute")
    conditions |= dict.fromkeys(["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"], "NoSchedule")
    conditions |= {"network-unavailable": "NoSchedule"} if host_network else {}
    return [Toleration(f"node.kubernetes.io/{condition}", effect=effect) for condition, effect in conditions.items()]


def job_labels(name: str) -> dict[str, str]:
    """The labels that the Job controller adds to the pods of the Job with this name."""
    return {key: value.format(name=name) for key, value in _JOB_LABELS.items()}


def _added_labels(workload: Json, name: str) -> dict[str, str]:
    kind, spec = workload["kind"], workload.get("spec") or {}
    if kind == "CronJob":
        name, spec = f"{name}-{GENERATED}", (spec.get("jobTemplate") or {}).get("spec") or {}
    labels = {} if spec.get("manualSelector") else {k: v.format(name=name) for k, v in KINDS[kind].labels.items()}
    if spec.get("completionMode") == "Indexed":
        labels["batch.kubernetes.io/job-completion-index"] = "0"
    return labels


def _as_daemon(spec: Json) -> Json:
    tolerations = list(spec.get("tolerations") or ())
    for addition in daemon_tolerations(bool(spec.get("hostNetwork"))):
        alike = [
            index
            for index, raw in enumerate(paced(tolerations))
            if Toleration.parse(raw)._replace(seconds=None) == addition
        ]
        for index in alike:
            tolerations[index] = addition.json()
        tolerations += [] if alike else [addition.json()]
    # The controller has chosen the node by the template's required terms, and replaces them all with that node's name.
    pin = {"key": "metadata.name", "operator": "In", "values": [GENERATED]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": [pin]}]}}
    return _updated(spec | {"tolerations": tolerations}, ("affinity", "nodeAffinity"), required)


def _updated(parent: Json, path: tuple[str, ...], fields: Json) -> Json:
    """A copy in which the mapping at this path has these fields. It shares all else."""
    return parent | ({path[0]: _updated(parent.get(path[0]) or {}, path[1:], fields)} if path else fields)
