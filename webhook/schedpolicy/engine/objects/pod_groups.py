"""Reads the labels and annotations that put a pod in an application, a gang or a task group."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import orjson

from schedpolicy.api.names import GROUP, Json
from schedpolicy.api.selectors import Labels, Requirement
from schedpolicy.api.syntax import LABEL_KEY, quote
from schedpolicy.api.times import parse_duration
from schedpolicy.engine.kinds import Kind
from schedpolicy.engine.objects.constraints import constraints_of, node_selector
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.engine.objects.requests import Request, request_for
from schedpolicy.workloads import job, pod_groups
from schedpolicy.workloads.gang import MAX_MEMBERS, MAX_NAME, Member, PodFields, member_count
from schedpolicy.workloads.model import Operator
from schedpolicy.workloads.registry import GANG_SOURCES

APP_LABELS = (f"{GROUP}/app", "yunikorn.apache.org/app-id", "applicationId", "spark-app-selector")
GANG_SIZE = f"{GROUP}/gang-size"
TIMEOUT = f"{GROUP}/gang-timeout"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
TASK_GROUP_NAME = "yunikorn.apache.org/task-group-name"
POD_GROUP = "scheduling.x-k8s.io/pod-group"

# The label that names a gang: the annotation or label that gives its minimum. A PodGroup gives its own.
GANG_SPELLINGS = {
    f"{GROUP}/gang": GANG_SIZE,
    "pod-group.scheduling.sigs.k8s.io/name": "pod-group.scheduling.sigs.k8s.io/min-available",
    "pod-group.scheduling.x-k8s.io/name": "pod-group.scheduling.x-k8s.io/min-available",
    POD_GROUP: "",
    "kueue.x-k8s.io/pod-group-name": "kueue.x-k8s.io/pod-group-total-count",
}

REQUIRED_TOPOLOGY = (
    f"{GROUP}/gang-topology",
    "kueue.x-k8s.io/podset-required-topology",
    "kai.scheduler/topology-required-placement",
)
PREFERRED_TOPOLOGY = (
    f"{GROUP}/gang-topology-preferred",
    "kueue.x-k8s.io/podset-preferred-topology",
    "kai.scheduler/topology-preferred-placement",
)
MAX_TOPOLOGY_KEYS = 8
MAX_TASK_GROUPS = 32
MAX_PLACEMENT_BYTES = 16 * 1024  # of one task group's nodeSelector, tolerations and affinity
MAX_DEPTH = 20  # of task-groups; an affinity in them needs 11 levels
MAX_AMOUNT = 2**50  # of one resource in minResource, which keeps the sums over a hold exact enough
DEFAULT_TIMEOUT = 5 * 60.0
MAX_TIMEOUT = 15 * 60.0


class TaskGroup(NamedTuple):
    name: str
    min_member: int
    request: Request
    selector: tuple[Requirement, ...]
    placement: bytes = b"{}"  # those of nodeSelector, tolerations and affinity that it sets, as JSON


class Topology(NamedTuple):
    required: str = ""
    preferred: tuple[str, ...] = ()


class SourceKind(NamedTuple):
    """A kind of workload or PodGroup that the engine watches, with what reads it."""

    kind: Kind
    operator: Operator

    @classmethod
    def of(cls, operator: Operator) -> "SourceKind":
        return cls(Kind(operator.api_version, operator.kind, True, operator.other_versions), operator)


SOURCE_KINDS = list(map(SourceKind.of, GANG_SOURCES))
JOB = SourceKind.of(job.JOB).kind


class Source(NamedTuple):
    """The object that gives a pod's gang its minimum."""

    kind: Kind
    operator: Operator
    member: Member

    @property
    def family(self) -> str:
        """The name of its gang, or what the names of its gangs begin with."""
        name, _, group, _ = self.member
        return "/".join(filter(None, (self.kind.kind, name, group))) if self.operator.auto else name


class Grouping(NamedTuple):
    gang: str = ""
    size_key: str = ""  # where the size is expected; empty if a `source` gives it
    size: int = 0  # 0 if this pod does not say
    timeout: float = 0.0  # 0 if this pod does not say
    task_group: str = ""
    task_groups: tuple[TaskGroup, ...] = ()
    problem: str = ""  # it matters only with a gang or `declares_hold`
    topology: Topology = Topology()
    source: Source | None = None
    options: tuple[Source, ...] = ()  # without a gang label: where `Gangs.resolve` looks for `gang` and `source`
    opted_out: bool = False  # of the gang that its workload would give it
    job: str = ""  # the name of its controller, if that is a Job
    declarer: bytes = b""  # with task groups: the pod's fields that its groups' pods are taken to share, as JSON

    @property
    def role(self) -> str:
        return self.source.member.role if self.source else ""

    @property
    def is_excused(self) -> bool:
        """Whether it has left its workload's gang, so that the others must not wait for it."""
        return self.opted_out and not self.gang

    @property
    def declares_hold(self) -> bool:
        return bool(self.declarer)


UNGROUPED = Grouping()


def grouping_of(pod: PodFields) -> Grouping:
    labels, annotations = pod.labels, pod.annotations
    task_group, declared = pod.annotation(TASK_GROUP_NAME), annotations.get(TASK_GROUPS)
    gang, size_key, source = _gang_label(labels)
    options = () if gang else _options(pod)
    if not gang and not options and declared is None:
        return Grouping(task_group=task_group) if task_group else UNGROUPED
    found = Grouping(
        gang,
        size_key,
        task_group=task_group,
        source=source,
        options=options,
        opted_out=bool(options) and annotations.get(GANG_SIZE, labels.get(GANG_SIZE)) == "1",
        job=pod.owner("batch", "Job"),
        declarer=b"" if declared is None else _declarer(pod),
    )
    try:
        found = found._replace(
            size=_size(size_key, annotations.get(size_key, labels.get(size_key))),
            timeout=_timeout(annotations.get(TIMEOUT)),
            task_groups=() if declared is None else _task_groups(declared),
            topology=_topology(annotations),
        )
    except ValueError as error:
        found = found._replace(problem=str(error))
    return found if found.declares_hold else _shared(found)


def _gang_label(labels: Labels) -> tuple[str, str, Source | None]:
    """The gang that a label names, if any, and the key or else the object that gives its size."""
    for label, key in GANG_SPELLINGS.items():
        if name := labels.get(label):
            return name, key, None if key else Source(*SourceKind.of(pod_groups.SCHEDULER_PLUGINS), Member(name))
    return "", "", None


@lru_cache(maxsize=1024)
def _shared(grouping: Grouping) -> Grouping:
    """Lets the pods of a workload share one value. It is not for holds, whose size their authors choose."""
    return grouping


def _options(pod: PodFields) -> tuple[Source, ...]:
    found: dict[bool, Source] = {}
    for kind, operator in SOURCE_KINDS:
        if operator.auto not in found and operator.member and (member := operator.member(pod)):
            found[operator.auto] = Source(kind, operator, member)
    return tuple(found.values())


def _declarer(pod: PodFields) -> bytes:
    fields = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints", "priority", "priorityClassName")
    spec = {field: pod.spec[field] for field in (*fields, "runtimeClassName", "schedulerName") if pod.spec.get(field)}
    return orjson.dumps({"metadata": {"labels": pod.labels}, "spec": spec})


def _topology(annotations: Labels) -> Topology:
    required, preferred = (_label_keys(annotations, names) for names in (REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY))
    if len(required) > 1:
        raise ValueError(f"a required topology is one label, not {quote(','.join(required))}")
    return Topology("".join(required), preferred)


def _label_keys(annotations: Labels, names: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if text := annotations.get(name):
            keys = tuple(key.strip() for key in text.split(",", MAX_TOPOLOGY_KEYS))
            if len(keys) > MAX_TOPOLOGY_KEYS or not all(len(key) < 320 and LABEL_KEY.accepts(key) for key in keys):
                raise ValueError(f"{name} is {quote(text)}, but must be up to {MAX_TOPOLOGY_KEYS} keys of node labels")
            return keys
    return ()


def _size(key: str, text: str | None) -> int:
    return 0 if text is None else member_count(key, text)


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
