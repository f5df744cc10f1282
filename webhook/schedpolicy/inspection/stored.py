"""Lists a cluster's workloads, and tells which of them run or would create pods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.inspection.findings import REVISION
from schedpolicy.inspection.rights import unless_forbidden
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.analysis.assumed_classes import without_class_rules
from schedpolicy.policy.analysis.impact import Running
from schedpolicy.policy.dryrun.apiserver import Cluster, arriving
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.workloads.built_in import KINDS, creator_of, pod_of, template_of
from schedpolicy.workloads.registry import OPERATORS

_FINISHED = ("Succeeded", "Failed")
_MIRROR = "kubernetes.io/config.mirror"


def templates(client: Client, namespace: str, caveats: list[str], **query: int) -> Iterator[Json]:
    """The objects of Kubernetes' own kinds that create pods, in one namespace or all."""
    hidden: list[str] = []
    for kind in (kind for kind in KINDS if kind != "Pod"):
        # A Deployment speaks for its ReplicaSets, of which most are old revisions.
        selector = {"labelSelector": f"!{REVISION}"} if kind == "ReplicaSet" else {}
        with unless_forbidden(hidden, f"{kind}s"):
            yield from client.items(path(kind, namespace), **selector, **query)
    if hidden:
        caveats.append(f"you may not list {', '.join(hidden)}, so those that have no pod were not judged")


def operators_workloads(client: Client, namespace: str, caveats: list[str]) -> Iterator[Json]:
    """The objects of those operators' kinds that are known, and that the cluster serves."""
    for operator in (each for each in OPERATORS if "." in each.group and each.kind != "PodGroup"):
        try:
            yield from client.items(path(operator.kind, namespace, api_version=operator.api_version))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            if error.status == 403 and client.find(f"/apis/{operator.group}"):
                caveats.append(f"you may not list {operator.kind}s, so those that have no pod were left out")


def listed(client: Client, kind: str, namespace: str, caveats: list[str], **query: str | int) -> Iterator[Json]:
    """The objects of a kind that an audit can do without."""
    with unless_forbidden(caveats, f"you may not list {kind}s, so they were left out"):
        yield from client.items(path(kind, namespace), **query)


def is_live(pod: Json) -> bool:
    """Whether policies have a say in the pod: it has not finished, and is no mirror of a static pod."""
    return pod.get("status", {}).get("phase") not in _FINISHED and _MIRROR not in pod["metadata"].get("annotations", ())


def creates_pods(found: Json) -> bool:
    """Whether it will create pods some day, as one that is suspended or scaled to zero does.

    A finished Job does not, and nor does an operator's old revision.
    """
    metadata, conditions = found["metadata"], found.get("status", {}).get("conditions") or ()
    if found["kind"] == "Job" and any(
        c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in conditions
    ):
        return False
    retired = found["kind"] == "ReplicaSet" and controller_of(metadata) and not found["spec"].get("replicas")
    return not retired and "deletionTimestamp" not in metadata


def template_with_claims(found: Json) -> Json:
    """The workload's pod template. A StatefulSet's also has the claims of its first pod."""
    template = template_of(found)
    if found["kind"] != "StatefulSet":
        return template
    first = f"{found['metadata']['name']}-{found['spec'].get('ordinals', {}).get('start', 0)}"
    names = (f"{each['metadata'].get('name')}-{first}" for each in found["spec"].get("volumeClaimTemplates", ()))
    volumes = [*template["spec"].get("volumes", ()), *({"persistentVolumeClaim": {"claimName": n}} for n in names)]
    return template | {"spec": template["spec"] | {"volumes": volumes}}


def next_pod(found: Json, policies: Sequence[Policy], cluster: Cluster) -> tuple[Running, Sequence[Policy], Classes]:
    """Makes the workload's next pod as it is before admission, with what to judge it by. Raises Refused.

    A class that is not known is judged by its name alone.
    """
    manifest = pod_of(found, found["metadata"]["namespace"])
    name = manifest["spec"].get("priorityClassName")
    if name and name not in cluster.classes.known:
        cluster = replace(cluster, classes=Classes([*cluster.classes.known.values(), PriorityClass(name, 0)]))
        policies = without_class_rules(policies, "value")
    pod = arriving(manifest, cluster, creator_of(found), policies)
    return Running(pod, pod if name else pod._replace(priority_class=None, priority=0)), policies, cluster.classes
