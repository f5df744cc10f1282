"""The pod that a workload's controller would create."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.taints import Toleration
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.parse import DAEMON_SET_USERS, daemon_tolerations
from schedpolicy.policy.objects.pod import REQUIRED
from schedpolicy.policy.rules.base import section

GENERATED = "generated"  # stands for a hash, a uid or a node's name, which only the controller knows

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


class Kind(NamedTuple):
    group: str
    template: tuple[str, ...]  # the path to the pod's metadata and spec
    labels: dict[str, str]  # what the controller adds


KINDS = {
    "Pod": Kind("", (), {}),
    "ReplicationController": Kind("", _TEMPLATE, {}),
    "ReplicaSet": Kind("apps", _TEMPLATE, {}),
    "Deployment": Kind("apps", _TEMPLATE, {"pod-template-hash": GENERATED}),
    "StatefulSet": Kind("apps", _TEMPLATE, _STATEFUL_LABELS),
    "DaemonSet": Kind("apps", _TEMPLATE, {"controller-revision-hash": GENERATED, "pod-template-generation": "1"}),
    "Job": Kind("batch", _TEMPLATE, _JOB_LABELS),
    "CronJob": Kind("batch", ("spec", "jobTemplate", *_TEMPLATE), _JOB_LABELS),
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
    result = dict(workload)
    section(result, *KINDS[workload["kind"]].template).update(template)
    return result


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
        _as_daemon(spec)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def job_labels(name: str) -> dict[str, str]:
    return {key: value.format(name=name) for key, value in _JOB_LABELS.items()}


def _added_labels(workload: Json, name: str) -> dict[str, str]:
    kind, spec = workload["kind"], workload.get("spec") or {}
    if kind == "CronJob":
        name, spec = f"{name}-{GENERATED}", (spec.get("jobTemplate") or {}).get("spec") or {}
    labels = {} if spec.get("manualSelector") else {k: v.format(name=name) for k, v in KINDS[kind].labels.items()}
    if spec.get("completionMode") == "Indexed":
        labels["batch.kubernetes.io/job-completion-index"] = "0"
    return labels


def _as_daemon(spec: Json) -> None:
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
    spec["tolerations"] = tolerations
    # The controller has chosen the node by the template's required terms, and replaces them all with that node's name.
    pin = {"key": "metadata.name", "operator": "In", "values": [GENERATED]}
    section(spec, "affinity", "nodeAffinity")[REQUIRED] = {"nodeSelectorTerms": [{"matchFields": [pin]}]}
