"""LeaderWorkerSet. Each of its groups, a leader with its workers, is a gang of the size that its revision had."""

from collections.abc import Sequence
from contextlib import suppress

from schedpolicy.api.names import Json
from schedpolicy.workloads.gang import Member, PodFields, Workload, annotations_of, member_count, minimum_of
from schedpolicy.workloads.model import After, Operator, Plan, Remark, Replicas, Template, prefixed

_PREFIX = "leaderworkerset.sigs.k8s.io"
_GROUP_LABELS = ("group-index", "template-revision-hash")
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
        group = "/".join(filter(None, (pod.labels.get(f"{_PREFIX}/{key}") for key in _GROUP_LABELS)))
        size = 0
        with suppress(ValueError):
            size = member_count("size", pod.annotations.get(f"{_PREFIX}/size", ""))
        return Member(name, role, group, size=size)
    return None


def _read(raw: Json) -> Workload:
    size = member_count("size", raw["spec"]["leaderWorkerTemplate"].get("size", 1))
    return _of_size(size, _has_late_workers(raw))


def _of_size(size: int, late_workers: bool) -> Workload:
    if late_workers:
        return Workload(None, {"worker": minimum_of({"worker": size - 1})})
    return Workload(minimum_of({"leader": 1, "worker": size - 1}))


LEADER_WORKER_SET = Operator(
    "leaderworkerset.x-k8s.io/v1",
    "LeaderWorkerSet",
    labels=_labels,
    plan=_plan,
    marks={f"{_PREFIX}/name"},
    member=_member,
    read=_read,
    resized=lambda today, size: _of_size(size, bool(today.later)),
)
