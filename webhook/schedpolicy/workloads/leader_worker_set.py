"""LeaderWorkerSet. Each of its groups, a leader with its workers, is a gang."""

from collections.abc import Sequence

from schedpolicy.api.names import Json
from schedpolicy.workloads.gang import Member, PodFields, Workload, annotations_of, member_count, minimum_of
from schedpolicy.workloads.model import After, Operator, Plan, Remark, Replicas, Template, prefixed

_PREFIX = "leaderworkerset.sigs.k8s.io"
_EXCLUSIVE = f"{_PREFIX}/exclusive-topology"


def _labels(template: Template) -> dict[str, str]:
    index = "0" if template.role == "leader" else "1"
    return prefixed(_PREFIX, {"name": template.name, "group-index": "0", "worker-index": index})


def _has_late_workers(raw: Json) -> bool:
    """Whether a group's workers are created only once its leader is bound."""
    return _EXCLUSIVE in annotations_of(raw) or raw["spec"].get("startupPolicy") == "LeaderReady"


def _plan(templates: Sequence[Template]) -> Plan:
    worker = next((each for each in templates if each.role == "worker"), templates[0])
    leader = next((each for each in templates if each.role == "leader"), worker)
    workers, late = max(worker.count(worker.path[:-1], "size") - 1, 0), _has_late_workers(worker.body)
    if _EXCLUSIVE in annotations_of(worker.body):
        yield Remark("exclusive-topology is left out, so groups may share a domain or span several")
    for group in map(str, range(worker.count(("spec",), "replicas"))):
        shared = {f"{_PREFIX}/group-index": group}
        leaders = Replicas(leader, 1, leader.child("apps/v1", "StatefulSet"), group, labels=shared)
        leaders = leaders._replace(index_labels=[f"{_PREFIX}/worker-index"])
        yield leaders._replace(stage=f"leader {group}")
        owner, after = leader.child("apps/v1", "StatefulSet", group), [After(f"leader {group}")] * late
        yield leaders._replace(template=worker, at_once=workers, owner=owner, first_index=1, after=after)


def _member(pod: PodFields) -> Member | None:
    if name := pod.labels.get(f"{_PREFIX}/name"):
        role = "leader" if pod.labels.get(f"{_PREFIX}/worker-index") == "0" else "worker"
        return Member(name, role, pod.labels.get(f"{_PREFIX}/group-index", ""))
    return None


def _read(raw: Json) -> Workload:
    workers = member_count("size", raw["spec"]["leaderWorkerTemplate"].get("size", 1)) - 1
    if _has_late_workers(raw):
        return Workload(None, {"worker": minimum_of({"worker": workers})})
    return Workload(minimum_of({"leader": 1, "worker": workers}))


LEADER_WORKER_SET = Operator(
    "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", labels=_labels, plan=_plan, member=_member, read=_read
)
