"""Makes a workload's pods from the first, which has passed admission, and the claims that come with each."""

from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.engine.core import Engine
from schedpolicy.policy.objects.pod import REQUIRED
from schedpolicy.simulator.cluster import RUNNING, merge
from schedpolicy.workloads.built_in import pod_of, template_of
from schedpolicy.workloads.model import Replicas


def nth_pod(first: Json, replicas: Replicas, owner: Json | None, name: str, index: int) -> Json:
    """Makes the pod with this name and index from the workload's first. `owner` is the reference to its controller."""
    workload = replicas.template.body
    own = dict.fromkeys(replicas.index_labels, str(index)) | {"statefulset.kubernetes.io/pod-name": name}
    labels = {key: value for key, value in own.items() if key in (first["metadata"].get("labels") or ())}
    metadata = {
        "name": name,
        "labels": {**replicas.labels, **labels},
        "uid": f"{first['metadata']['namespace']}:{name}",
    }
    if replicas.annotations:
        metadata["annotations"] = dict(replicas.annotations)
    pod = merge(first, {"metadata": metadata | ({"ownerReferences": [owner]} if owner else {})})
    if templates := _claim_templates(workload):
        volumes = [{"name": key, "persistentVolumeClaim": {"claimName": f"{key}-{name}"}} for key in templates]
        pod = merge(pod, {"spec": {"volumes": [*(pod["spec"].get("volumes") or ()), *volumes]}})
    if not owner and workload.get("status"):
        return pod | {"status": workload["status"]}
    return pod | ({"status": RUNNING} if pod["spec"].get("nodeName") else {})


def _claim_templates(workload: Json) -> dict[str, Json]:
    templates = workload["spec"].get("volumeClaimTemplates") or () if workload["kind"] == "StatefulSet" else ()
    return {each["metadata"]["name"]: each["spec"] for each in templates}


def claims_of(workload: Json, pod: Json) -> Iterator[Json]:
    """Yields the PersistentVolumeClaims that controllers would create for the pod."""
    meta = pod["metadata"]
    wanted: list[tuple[Json, Json]] = [
        ({"name": f"{key}-{meta['name']}"}, spec) for key, spec in _claim_templates(workload).items()
    ]
    for volume in pod["spec"].get("volumes") or ():
        if "ephemeral" in volume:
            owned = {
                "name": f"{meta['name']}-{volume['name']}",
                "ownerReferences": [{"uid": meta["uid"], "controller": True}],
            }
            wanted.append((owned, volume["ephemeral"]["volumeClaimTemplate"]["spec"]))
    for metadata, spec in wanted:
        yield {"kind": "PersistentVolumeClaim", "metadata": metadata | {"namespace": meta["namespace"]}, "spec": spec}


def daemon_nodes(engine: Engine, daemon_set: Json, namespace: str) -> list[str]:
    """The nodes that get a DaemonSet's pod. The controller goes by the node constraints and tolerations alone."""
    written, pod = template_of(daemon_set)["spec"], pod_of(daemon_set, namespace)
    spec = {
        "containers": [],
        "nodeSelector": written.get("nodeSelector"),
        "affinity": {"nodeAffinity": (written.get("affinity") or {}).get("nodeAffinity")},
        "tolerations": pod["spec"]["tolerations"],
    }
    return engine.feasible_nodes({"metadata": pod["metadata"], "spec": spec})


def pinned(pod: Json, node: str, scheduler: str) -> Json:
    """Ties a DaemonSet's pod to its node. Another scheduler would put it nowhere else, so it then runs there."""
    if pod["spec"]["schedulerName"] != scheduler:
        return merge(pod, {"spec": {"nodeName": node}, "status": RUNNING})
    pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    terms = [term | pin for term in pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]]
    return merge(pod, {"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}})
