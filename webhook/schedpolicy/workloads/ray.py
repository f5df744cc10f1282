"""KubeRay. A RayCluster's head and workers are one gang. A RayJob or a RayService creates a RayCluster."""

from collections.abc import Sequence

from schedpolicy.api.names import Json
from schedpolicy.workloads.built_in import GENERATED
from schedpolicy.workloads.gang import Member, Minimum, PodFields, Workload, annotations_of, minimum_of, name_of, number
from schedpolicy.workloads.model import After, Operator, Plan, Replicas, Template, prefixed

_REPLICA = "ray.io/worker-group-replica-name"


def _labels(template: Template) -> dict[str, str]:
    if template.role == "submitter":
        return {}
    head = "headGroupSpec" in template.path
    cluster = template.name if template.body["kind"] == "RayCluster" else f"{template.name}-{GENERATED}"
    own = {"cluster": cluster, "group": "headgroup" if head else template.role, "is-ray-node": "yes"}
    return prefixed("ray.io", own | {"node-type": "head" if head else "worker"})


def _plan(templates: Sequence[Template]) -> Plan:
    cluster = None
    for each in templates:
        group = each.path[:-1]
        if each.role == "submitter":
            yield Replicas(each, 1, None, each.role, after=[After("cluster")])
            continue
        if each.body["kind"] != "RayCluster" and not cluster:
            metadata = {"annotations": annotations_of(each.body)}
            cluster = each.child("ray.io/v1", "RayCluster", GENERATED, metadata=metadata, spec=each.at(each.path[:2]))
            yield cluster
        replicas = hosts = 1
        if "headGroupSpec" not in group:
            wanted = max(each.count(group, "replicas", 0), each.count(group, "minReplicas", 0))
            replicas = 0 if each.at(group).get("suspend") else min(wanted, each.count(group, "maxReplicas", wanted))
            hosts = each.count(group, "numOfHosts") or 1
        pods = Replicas(each, replicas, cluster, each.role, stage="cluster")
        if hosts == 1:
            yield pods
            continue
        for index in range(replicas):
            yield pods._replace(at_once=hosts, first_index=index * hosts, labels={_REPLICA: f"{each.role}-{index}"})


def _member(pod: PodFields) -> Member | None:
    if name := pod.owner("ray.io", "RayCluster"):
        head = pod.labels.get("ray.io/node-type") == "head"
        return Member(
            name, "head" if head else f"{pod.labels.get('ray.io/group')} worker", replica=pod.labels.get(_REPLICA, "")
        )
    return None


def _read(raw: Json) -> Workload:
    roles, hosts = {"head": 1}, {}
    for group in raw["spec"].get("workerGroupSpecs") or ():
        least = number(group, "minReplicas", 0)
        wanted = least if raw["spec"].get("enableInTreeAutoscaling") else max(least, number(group, "replicas", 0))
        most = group.get("maxReplicas")
        replicas = 0 if group.get("suspend") else wanted if most is None else min(wanted, max(int(most), 0))
        role, size = f"{name_of(group, 'groupName')} worker", number(group, "numOfHosts") or 1
        roles[role] = replicas * size
        if size > 1:
            hosts[role] = size
    # A head that may start alone still has a gang, in which later replicas go whole.
    return Workload(minimum_of(roles) or (Minimum(1, {"head": 1}) if hosts else None), hosts=hosts)


OPERATORS = [
    Operator(
        "ray.io/v1",
        "RayCluster",
        ("v1alpha1",),
        labels=_labels,
        plan=_plan,
        marks={"RayCluster"},
        member=_member,
        read=_read,
    ),
    *(Operator("ray.io/v1", kind, ("v1alpha1",), labels=_labels, plan=_plan) for kind in ("RayJob", "RayService")),
]
