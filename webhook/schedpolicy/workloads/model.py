"""What an operator's file fills in: an `Operator`, whose functions read a `Template` and plan `Replicas`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path, Problem
from schedpolicy.workloads.built_in import GENERATED, is_workload
from schedpolicy.workloads.gang import EMPTY, Member, PodFields, Workload
from schedpolicy.workloads.topology import Topology, of_workload

_FILLER = re.compile(r"(pod|group)?(template)?(spec)?$", re.IGNORECASE)
_INDEX_LABELS = ("apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index")


class FieldError(ValueError):
    """A field of a workload has a value that its operator would refuse."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(str(problem))
        self.problem = problem


@dataclass(frozen=True, eq=False)
class Template:
    """One pod template of a workload. It changes nothing in the object, and what it returns shares parts with it."""

    body: Json  # the whole workload
    path: Path  # to the mapping with the pod's `metadata` and `spec`
    operator: "Operator"

    @property
    def built_in(self) -> bool:
        return is_workload(self.body)

    @property
    def name(self) -> str:
        """The workload's name, or a stand-in for one that the API server generates."""
        metadata = self.body["metadata"]
        return str(metadata.get("name") or metadata.get("generateName") or "").rstrip("-") or GENERATED

    @property
    def role(self) -> str:
        """What tells it from the object's other templates, such as `worker`. It is empty for `spec.template`."""
        for depth in range(0 if self.built_in else len(self.path), 0, -1):
            part, value = self.path[depth - 1], self.at(self.path[:depth])
            if isinstance(part, int):
                return str(value.get("name") or value.get("groupName") or part)
            if word := _FILLER.sub("", part):
                return word.lower()
        return ""

    @property
    def inherited(self) -> Json:
        """The fields of the pod's spec that the operator takes from elsewhere in the object."""
        return self.operator.inherited(self)

    @cached_property
    def workload(self) -> Json:
        """An object of one of Kubernetes' own kinds that gives the same pod. The template must be well formed."""
        if self.built_in:
            return self.body
        written = self.as_written()
        labels = self.operator.labels(self) | written["metadata"].get("labels", {})
        kept = {"annotations": written["metadata"]["annotations"]} if "annotations" in written["metadata"] else {}
        name = "-".join(filter(None, (self.name, self.role, "0")))
        return written | {"metadata": {"name": name, **kept, **({"labels": labels} if labels else {})}}

    def as_written(self) -> Json:
        """An operator's template as a Pod, without the name and labels that the operator adds."""
        written = self.at(self.path)
        spec = {"containers": []} | written["spec"] | self.inherited
        return {"apiVersion": "v1", "kind": "Pod", "metadata": written.get("metadata", {}), "spec": spec}

    def at(self, path: Path) -> Json:
        """The mapping at this path of the object, or an empty one."""
        value: Any = self.body
        for part in path:
            value = value[part] if isinstance(part, int) else value.get(part) if isinstance(value, dict) else None
        return value if isinstance(value, dict) else {}

    def count(self, path: Path, field: str, default: int = 1) -> int:
        """Reads a number of pods from the mapping at this path. Raises FieldError."""
        value = self.at(path).get(field, default)
        if type(value) is not int or value < 0:
            raise FieldError(Problem((*path, field), f"must be an integer, from 0, not {quote(value)}"))
        return value

    def annotation(self, name: str) -> tuple[Path, Any] | None:
        """The place and value of the template's annotation, or else of the object's."""
        for path in ((*self.path, "metadata", "annotations"), ("metadata", "annotations")):
            if name in self.at(path):
                return (*path, name), self.at(path)[name]
        return None

    def child(self, api_version: str, kind: str, suffix: str = "", **fields: Json) -> Json:
        """An object that the operator creates for the workload, and names after it."""
        name = f"{self.name}-{suffix}" if suffix else self.name
        metadata = {"name": name} | fields.pop("metadata", {})
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


class After(NamedTuple):
    """What a set of pods waits for before it is created."""

    stage: str
    succeeded: bool = False  # else it is enough that the stage's pods run


class Replicas(NamedTuple):
    """Pods of one template and one controller. They are named after the workload, then `suffix`, then their index."""

    template: Template
    at_once: int
    owner: Json | None  # their controller, as an object; the workload itself if None
    suffix: str = ""
    job: Path | None = None  # to the spec of the Job that runs them
    in_all: int | None = None  # where more follow as these end
    labels: Mapping[str, str] = EMPTY
    annotations: Mapping[str, str] = EMPTY
    index_labels: Sequence[str] = _INDEX_LABELS  # those of them that a pod has are set to its index
    first_index: int = 0
    stage: str = ""  # what `after` calls them; several sets may share one
    after: Sequence[After] = ()
    follow: Literal["", "previous", "first"] = ""  # which of the set's own pods must run before the next is created

    @property
    def total(self) -> int:
        return self.at_once if self.in_all is None else self.in_all


class Remark(NamedTuple):
    """What the real controller does, and a plan leaves out."""

    text: str


# A dict is an object that the controller creates beside the pods.
Plan = Iterator[Replicas | Remark | Json]


@dataclass(frozen=True, eq=False)
class Operator:
    """All that is known of one kind of workload or PodGroup. Admission uses `labels` and `inherited`, the simulator
    `plan`, and the scheduler the rest."""

    api_version: str
    kind: str
    other_versions: tuple[str, ...] = ()  # of its group, to try if that one is not served
    labels: Callable[[Template], dict[str, str]] = lambda _: {}  # those that it adds to a template's first pod
    inherited: Callable[[Template], Json] = lambda _: {}  # see `Template.inherited`
    plan: Callable[[Sequence[Template]], Plan] | None = None  # from all the templates of one workload
    marks: Set[str] = frozenset()  # labels, annotations, fields or owners' kinds, of which a member has one
    member: Callable[[PodFields], Member | None] | None = None  # None for a pod that is not of this kind
    read: Callable[[Json], Workload] | None = None  # None if it makes no gangs; a malformed object may make it raise
    resized: Callable[[Workload, int], Workload] | None = None  # what `read` gave, for a member with a `size`
    topology: Callable[[Json], Topology] = of_workload  # for all of an object's pods; it may raise too
    uid_label: str = ""  # the label of its pods that has the object's uid
    auto: bool = True  # it makes gangs only in a queue with `gangs: auto`

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


def owned_by(group: str, kind: str) -> Callable[[PodFields], Member | None]:
    """The `member` of a kind that is itself the controller of its pods."""
    return lambda pod: Member(name) if (name := pod.owner(group, kind)) else None


def prefixed(prefix: str, labels: Mapping[str, str]) -> dict[str, str]:
    return {f"{prefix}/{key}": value for key, value in labels.items()}
