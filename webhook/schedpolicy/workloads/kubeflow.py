"""Kubeflow's training jobs and MPIJob. All replicas are one gang, unless the job names a lower minimum."""

from collections.abc import Mapping, Sequence
from functools import partial

from schedpolicy.api.names import Json
from schedpolicy.workloads.gang import MAX_MEMBERS, Member, PodFields, Workload, minimum_of, number
from schedpolicy.workloads.model import After, Operator, Plan, Replicas, Template, prefixed

_GROUP, _PREFIX = "kubeflow.org", "training.kubeflow.org"
_MPI_VERSION = f"{_GROUP}/v2beta1"


def _labels(template: Template) -> dict[str, str]:
    own = {"job-name": template.name, "replica-type": template.role, "replica-index": "0"}
    has_role = template.body["kind"] == "MPIJob" or template.role == "master"
    return prefixed(_PREFIX, own | ({"job-role": template.role} if has_role else {}))


def _has_late_launcher(job: Json) -> bool:
    return bool(job["spec"].get("launcherCreationPolicy") == "WaitForWorkersReady")


def _default_replicas(job: Json, role: str) -> int:
    """The MPI operator gives a Worker without `replicas` no pod. The training operator gives every role one."""
    return 0 if role.lower() == "worker" and job.get("apiVersion") == _MPI_VERSION else 1


def _plan(templates: Sequence[Template]) -> Plan:
    for each in templates:
        late = each.role == "launcher" and _has_late_launcher(each.body)
        size = each.count(each.path[:-1], "replicas", _default_replicas(each.body, each.role))
        replicas = Replicas(each, size, None, each.role, stage=each.role)
        yield replicas._replace(index_labels=[f"{_PREFIX}/replica-index"], after=[After("worker")] * late)


def _member(kind: str, pod: PodFields) -> Member | None:
    name = pod.owner(_GROUP, kind)
    return Member(name, pod.labels.get(f"{_PREFIX}/replica-type", "").lower()) if name else None


def _mpi_member(pod: PodFields) -> Member | None:
    if pod.controller.get("kind") not in ("MPIJob", "Job"):
        return None
    name = pod.owner(_GROUP, "MPIJob")
    role = pod.labels.get(f"{_PREFIX}/job-role") or pod.labels.get(f"{_PREFIX}/replica-type", "").lower()
    if role == "launcher" and pod.owner("batch", "Job"):  # the MPIJob owns the Job
        name = pod.labels.get(f"{_PREFIX}/job-name", "")
    return Member(name, "launcher" if role == "master" else role, run=name) if name else None


def _read(replica_specs: str, raw: Json) -> Workload:
    spec = raw["spec"]
    roles = {
        role.lower(): number(each, "replicas", _default_replicas(raw, role))
        for role, each in spec[replica_specs].items()
    }
    later = {"launcher": None} if _has_late_launcher(raw) else {}
    policy = (spec.get("runPolicy") or {}).get("schedulingPolicy") or spec.get("schedulingPolicy") or {}
    if not roles or (least := number(policy, "minAvailable", 0)) > sum(roles.values()):
        raise ValueError(f"it has {sum(roles.values())} replicas" + (f", but minAvailable is {least}" if roles else ""))
    roles = {role: count for role, count in roles.items() if role not in later}
    if least:
        total = min(least, sum(roles.values()))
        return Workload(minimum_of(_heads(roles, total), total), later)
    if "worker" in roles:
        roles["worker"] = min(roles["worker"], number(spec.get("elasticPolicy") or {}, "minReplicas", MAX_MEMBERS))
    return Workload(minimum_of(roles), later)


def _heads(roles: Mapping[str, int], total: int) -> dict[str, int]:
    """The pods that workers cannot stand in for, as many as fit into the total."""
    heads: dict[str, int] = {}
    for role in ("master", "chief", "launcher", "ps"):
        heads[role] = min(roles.get(role, 0), total - sum(heads.values()))
    return heads


_training = partial(Operator, labels=_labels, plan=_plan)
OPERATORS = [
    *(
        _training(f"{_GROUP}/v1", kind, marks={kind}, member=partial(_member, kind), read=partial(_read, replica_specs))
        for kind, replica_specs in (("PyTorchJob", "pytorchReplicaSpecs"), ("TFJob", "tfReplicaSpecs"))
    ),
    _training(
        _MPI_VERSION,
        "MPIJob",
        ("v1",),
        marks={"MPIJob", f"{_PREFIX}/job-name"},
        member=_mpi_member,
        read=partial(_read, "mpiReplicaSpecs"),
    ),
    *(_training(f"{_GROUP}/v1", kind) for kind in ("JAXJob", "MXJob", "PaddleJob", "XGBoostJob")),
]
