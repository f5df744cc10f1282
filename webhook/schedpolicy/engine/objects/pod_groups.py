"""Reads the labels and annotations that put a pod in an application, a gang, a subgroup or a task group."""

from collections.abc import Set
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import orjson

from schedpolicy.api.names import GROUP, Json
from schedpolicy.api.names import TASK_GROUPS as TASK_GROUPS
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.syntax import quote
from schedpolicy.api.times import parse_duration
from schedpolicy.engine.kinds import Kind
from schedpolicy.engine.objects.constraints import constraints_of, node_selector
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.engine.objects.requests import Request, request_for
from schedpolicy.workloads import job, pod_groups, topology
from schedpolicy.workloads.gang import MAX_MEMBERS, MAX_NAME, Member, PodFields, member_count
from schedpolicy.workloads.model import Operator
from schedpolicy.workloads.registry import WATCHED
from schedpolicy.workloads.topology import ANYWHERE, Subgroup, Topology

APP_LABELS = (f"{GROUP}/app", "yunikorn.apache.org/app-id", "applicationId", "spark-app-selector")
GANG_SIZE = f"{GROUP}/gang-size"
TIMEOUT = f"{GROUP}/gang-timeout"
TASK_GROUP_NAME = "yunikorn.apache.org/task-group-name"

# The label that names a gang: the annotation or label that gives its minimum. A PodGroup gives its own.
GANG_SPELLINGS = {
    f"{GROUP}/gang": GANG_SIZE,
    "pod-group.scheduling.sigs.k8s.io/name": "pod-group.scheduling.sigs.k8s.io/min-available",
    "pod-group.scheduling.x-k8s.io/name": "pod-group.scheduling.x-k8s.io/min-available",
    "scheduling.x-k8s.io/pod-group": "",
}
_KUEUE_GROUP, KUEUE_SIZE = "kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/pod-group-total-count"

MAX_TASK_GROUPS = 32
MAX_PLACEMENT_BYTES = 16 * 1024  # of one task group's nodeSelector, tolerations and affinity
MAX_DEPTH = 20  # of task-groups; an affinity in them needs 11 levels
MAX_AMOUNT = 2**50  # of one resource in minResource, which keeps the sums over a hold exact enough
DEFAULT_TIMEOUT = 5 * 60.0
MAX_TIMEOUT = 15 * 60.0


class TaskGroup(NamedTuple):
    """Pods for which a hold keeps room. Without a request, they are like the pod that has the hold."""

    name: str
    min_member: int
    request: Request = ()
    selector: tuple[Requirement, ...] = ()
    placement: bytes = b"{}"  # those of nodeSelector, tolerations and affinity that it sets, as JSON


class SourceKind(NamedTuple):
    """A kind of workload or PodGroup that the engine watches, with what reads it."""

    kind: Kind
    operator: Operator

    @classmethod
    def of(cls, operator: Operator) -> "SourceKind":
        return cls(Kind(operator.api_version, operator.kind, True, operator.other_versions), operator)

    def source(self, member: Member) -> "Source":
        return Source(*self, member, self.kind.name)


SOURCE_KINDS = list(map(SourceKind.of, WATCHED))
JOB, CRON_JOB = SourceKind.of(job.JOB).kind, SourceKind.of(job.CRON_JOB).kind
# A pod with none of these has nothing to read here.
_MARKS = {*GANG_SPELLINGS, _KUEUE_GROUP, GANG_SIZE, TIMEOUT, TASK_GROUPS, TASK_GROUP_NAME, *topology.ANNOTATIONS}
_CONTROLLERS = {each.kind.kind: each for each in SOURCE_KINDS if each.operator.group in ("apps", "batch")}
_MARKS.update(mark for each in WATCHED for mark in each.marks)


class Source(NamedTuple):
    """The object that gives a pod's gang its minimum."""

    kind: Kind
    operator: Operator
    member: Member
    kind_name: str  # `kind.name`, which every pod with a controller needs

    @property
    def family(self) -> str:
        """The name of its gang, or what the names of its gangs begin with."""
        name, group = self.member.name, self.member.group
        return "/".join(filter(None, (self.kind.kind, name, group))) if self.operator.auto else name


class Grouping(NamedTuple):
    """Which other pods a pod goes with. `Gangs.resolve` completes it from the objects in `options`."""

    gang: str = ""
    size_key: str = ""  # where the size is expected; empty if a `source` gives it
    size: int = 0  # 0 if this pod does not say
    timeout: float = 0.0  # 0 if this pod does not say
    task_group: str = ""
    task_groups: tuple[TaskGroup, ...] = ()
    problem: str = ""  # it matters only with a gang or `declares_hold`
    topology: Topology = ANYWHERE  # for its whole gang
    subgroups: tuple[Subgroup, ...] = ()  # the widest first
    source: Source | None = None
    options: tuple[Source, ...] = ()  # its PodGroup and its workload, as far as it has them
    opted_out: bool = False  # of the gang that its workload would give it
    job: str = ""  # the name of its controller, if that is a Job
    owned: bool = False  # a controller made it, as blockOwnerDeletion shows, so its workload is sure to exist
    declarer: bytes = b""  # with task groups: the pod's fields that its groups' pods are taken to share, as JSON
    loose: bool = False  # its gang only keeps pods in one domain, and each of them starts alone
    hosts: int = 1  # the size of its replica, which starts whole or not at all
    as_written: "Grouping | None" = None  # what `Gangs.resolve` made it from

    @property
    def role(self) -> str:
        return self.source.member.role if self.source else ""

    @property
    def replica(self) -> tuple[str, str]:
        """What the pods of a replica have in common. Those of a role that does not name its replicas all do."""
        return (self.role, self.source.member.replica if self.source else "")

    @property
    def is_excused(self) -> bool:
        """Whether it has left its workload's gang, so that the others must not wait for it."""
        return self.opted_out and (self.loose or not self.gang)

    @property
    def declares_hold(self) -> bool:
        return bool(self.declarer)

    def loosely_with(self, family: str) -> "Grouping":
        """Puts a pod that is in no gang into one of minimum 1, which is how its topology is kept."""
        return self._replace(gang=f"pods of {family}", size=1, size_key="", source=None, loose=True)


UNGROUPED = Grouping()


def grouping_of(pod: PodFields) -> Grouping:
    """Reads all that a pod itself says of its gang, hold and topology. What cannot be read becomes the `problem`."""
    labels, annotations = pod.labels, pod.annotations
    marks = _MARKS.intersection((*labels, *annotations, *pod.spec, pod.controller.get("kind")))
    if not marks:
        return UNGROUPED
    owner = pod.controller
    if len(marks) == 1 and (kind := owner.get("kind")) in marks and kind in _CONTROLLERS:
        return _of_plain_pod(
            owner.get("apiVersion", "")[:MAX_NAME], kind, owner["name"][:MAX_NAME], owner.get("blockOwnerDeletion")
        )
    task_group, declared = pod.annotation(TASK_GROUP_NAME), annotations.get(TASK_GROUPS)
    gang, size_key, source = _gang_label(pod)
    options, has_topology = _options(pod, marks), not topology.ANNOTATIONS.isdisjoint(marks)
    if not gang and not options and not has_topology and declared is None:
        return Grouping(task_group=task_group) if task_group else UNGROUPED
    found = Grouping(
        gang,
        size_key,
        task_group=task_group,
        source=source,
        options=options,
        opted_out=bool(options) and not gang and annotations.get(GANG_SIZE, labels.get(GANG_SIZE)) == "1",
        job=pod.owner("batch", "Job"),
        owned=bool(owner.get("blockOwnerDeletion")),
        declarer=b"" if declared is None else _declarer(pod),
    )
    size = annotations.get(size_key, labels.get(size_key))
    family, role = _pod_set(pod, found) if has_topology else ("", "")
    try:
        found = found._replace(
            size=0 if size is None else member_count(size_key, size),
            timeout=_timeout(annotations.get(TIMEOUT)),
            task_groups=() if declared is None else _task_groups(declared),
        )
        if has_topology:
            found = found._replace(topology=topology.of_gang(pod), subgroups=topology.of_pod_set(pod, family, role))
    except ValueError as error:
        found = found._replace(problem=str(error))
    if has_topology and not gang and (found.problem or found.subgroups or any(found.topology)):
        found = found.loosely_with(family)
    return shared(found)


@lru_cache(maxsize=1024)
def _of_plain_pod(api_version: str, kind: str, name: str, owned: bool | None) -> Grouping:
    """The grouping of a pod that only names one of Kubernetes' own controllers, as most pods do."""
    source = _CONTROLLERS[kind].source(Member(name))
    if api_version != source.kind.api_version:
        return UNGROUPED
    return Grouping(options=(source,), job=name if source.kind == JOB else "", owned=bool(owned))


def _gang_label(pod: PodFields) -> tuple[str, str, Source | None]:
    """The gang that the pod names, if any, and the key or else the object that gives its size."""
    for label, key in GANG_SPELLINGS.items():
        if name := pod.labels.get(label):
            return name, key, None if key else SourceKind.of(pod_groups.SCHEDULER_PLUGINS).source(Member(name))
    name = pod.annotation(_KUEUE_GROUP) or pod.labels.get(_KUEUE_GROUP)
    # With fast admission, Kueue lets a group start from its first pod, and the others may wait for that one.
    if name and pod.annotations.get("kueue.x-k8s.io/pod-group-fast-admission") != "true":
        return name, KUEUE_SIZE, None
    return "", "", None


def _pod_set(pod: PodFields, grouping: Grouping) -> tuple[str, str]:
    """Names the workload that the pod is of, and its template there."""
    role = pod.annotation("kueue.x-k8s.io/role-hash")
    if grouping.options and (source := grouping.options[-1]).operator.auto:
        return source.family, source.member.role
    if group := pod.annotation(_KUEUE_GROUP) or pod.labels.get(_KUEUE_GROUP):
        return group, role or str(pod.controller.get("name", ""))[:MAX_NAME]
    if pod.controller:
        return f"{pod.controller.get('kind')}/{pod.controller.get('name')}"[: 2 * MAX_NAME], role
    if grouping.options:
        return grouping.options[0].family, grouping.options[0].member.role
    return grouping.gang or f"Pod/{pod.name}", role


def shared(grouping: Grouping) -> Grouping:
    """Lets the pods of a workload share one value. One with a hold is not kept, since its author chooses its size."""
    return grouping if grouping.declares_hold else _interned(grouping)


@lru_cache(maxsize=1024)
def _interned(grouping: Grouping) -> Grouping:
    return grouping


def _options(pod: PodFields, marks: Set[str]) -> tuple[Source, ...]:
    """Finds the first PodGroup and the first workload that know the pod, in the order of the registry."""
    found: dict[bool, Source] = {}
    for kind, operator in SOURCE_KINDS:
        if operator.marks.isdisjoint(marks) or operator.auto in found:
            continue
        if operator.member and (member := operator.member(pod)):
            found[operator.auto] = SourceKind(kind, operator).source(member)
    return tuple(found.values())


def _declarer(pod: PodFields) -> bytes:
    """Encodes the pod's fields that the pods of its task groups are taken to share."""
    fields = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints", "priority", "priorityClassName")
    spec = {field: pod.spec[field] for field in (*fields, "runtimeClassName", "schedulerName") if pod.spec.get(field)}
    return orjson.dumps({"metadata": {"labels": pod.labels}, "spec": spec})


def _timeout(text: str | None) -> float:
    if text is None:
        return 0.0
    with suppress(ValueError):
        if seconds := parse_duration(text):
            return min(seconds, MAX_TIMEOUT)
    raise ValueError(f"{TIMEOUT} is {quote(text)}, but must be a duration above zero, such as 90s or 5m")


def _task_groups(text: str) -> tuple[TaskGroup, ...]:
    try:
        listed = orjson.loads(text)
        if not isinstance(listed, list) or not all(isinstance(raw, dict) for raw in listed):
            raise ValueError("it must be a JSON list of objects with name, minMember and minResource")
        if _is_nested_past(listed, MAX_DEPTH):
            raise ValueError(f"it is nested past the limit of {MAX_DEPTH} levels")
        if len(listed) > MAX_TASK_GROUPS:
            raise ValueError(f"it has more than the limit of {MAX_TASK_GROUPS} groups")
        groups = tuple(map(_task_group, listed))
        if len({group.name for group in groups}) < len(groups):
            raise ValueError("two groups have the same name")
        if sum(group.min_member for group in groups) > MAX_MEMBERS:
            raise ValueError(f"its groups have more than the limit of {MAX_MEMBERS} members together")
    except ValueError as error:
        raise ValueError(f"{TASK_GROUPS} cannot be read: {error}") from None
    return groups


def _is_nested_past(value: object, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        holders = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        level = [part for holder in holders for part in holder]
    return bool(level)


def _task_group(raw: Json) -> TaskGroup:
    name, resources, selector = raw.get("name"), raw.get("minResource", {}), raw.get("nodeSelector") or {}
    if not name or not isinstance(name, str) or len(name) > MAX_NAME:
        raise ValueError(f"a group has no name, or one of more than {MAX_NAME} characters")
    count = member_count(f"the minMember of {quote(name)}", raw.get("minMember"), least=0)
    if not isinstance(resources, dict) or len(resources) > 32:
        raise ValueError(f'the minResource of {quote(name)} must list up to 32 resources, such as {{"cpu": "1"}}')
    if not isinstance(selector, dict) or len(selector) > 32 or not all(isinstance(v, str) for v in selector.values()):
        raise ValueError(f"the nodeSelector of {quote(name)} must map up to 32 labels to strings")
    request = request_for({resource[:317]: str(amount) for resource, amount in resources.items()})
    if huge := [resource for resource, amount in request if amount > MAX_AMOUNT]:
        raise ValueError(f"the minResource of {quote(name)} asks for more {quote(huge[0])} than any node has")
    return TaskGroup(name, count, request, node_selector(selector), _placement(name, raw))


def _placement(name: str, raw: Json) -> bytes:
    fields = {field: raw[field] for field in ("nodeSelector", "tolerations", "affinity") if raw.get(field)}
    try:
        if len(encoded := orjson.dumps(fields)) > MAX_PLACEMENT_BYTES:
            raise ValueError(f"they are past the limit of {MAX_PLACEMENT_BYTES} bytes")
        parsed = constraints_of("", {}, fields | {"containers": []})
        hash((parsed.node.terms, parsed.node.tolerations, parsed.affinity, parsed.anti_affinity))
    except UNREADABLE as error:
        raise ValueError(f"the tolerations or affinity of {quote(name)} are not valid: {explain(error)}") from None
    return encoded
