"""What the engine asks its caller to do.

`Prepare`, `Bind` and `Evict` must each be answered once with `Engine.finished`, and `Ask` with `Engine.answered`.
The others need no answer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.config import Extender

MAX_GRACE_SECONDS = 600


class PodRef(NamedTuple):
    namespace: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Reason(StrEnum):
    """The reason of a `PodScheduled=False` condition. Cluster autoscalers act only on `Unschedulable`."""

    UNSCHEDULABLE = "Unschedulable"
    QUEUE_NOT_FOUND = "QueueNotFound"
    QUEUE_LIMIT = "QueueLimit"
    GANG_INCOMPLETE = "GangIncomplete"
    ERROR = "SchedulerError"


class Patch(NamedTuple):
    """A JSON merge patch. Where it must not overwrite a concurrent change, it carries a `resourceVersion`."""

    kind: str  # a built-in kind of Kubernetes, or the `name` of a `Kind` that a plugin watches
    namespace: str | None
    name: str
    body: Json
    subresource: str = ""  # such as `status`
    create: bool = False  # the body is a new object, and it is no error if one of that name exists


@dataclass(frozen=True, slots=True, eq=False)
class Prepare:
    """Apply these patches in order, and stop at the first that fails. They come before a pod's bind, or undo such ones.

    Patches of one object all carry the `resourceVersion` that the engine saw. Give each later one the version that the
    one before it returned. The engine itself waits for them to take effect, and then emits `Bind`.
    """

    pod: PodRef
    node: str
    patches: tuple[Patch, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Bind:
    """Create the pod's Binding, with these annotations, or have `extender` bind it.

    An error frees the pod's room, so report one only when the bind has certainly not happened.
    """

    pod: PodRef
    node: str
    annotations: Mapping[str, str] = field(default_factory=dict)
    extender: Extender | None = None
    queue: str = ""  # the pod's SchedulingQueue, if it is in one


@dataclass(frozen=True, slots=True)
class Unschedulable:
    """Set `PodScheduled=False` and write a `FailedScheduling` Event. Emitted only when it differs from the last."""

    pod: PodRef
    reason: Reason
    message: str


@dataclass(frozen=True, slots=True)
class Nominate:
    """Set `status.nominatedNodeName`, or clear it. It comes before the `Evict` of the same plan."""

    pod: PodRef
    node: str | None


@dataclass(frozen=True, slots=True, eq=False)
class Evict:
    """Evict the victims through the Eviction API, and give each an Event with this reason and `message_for` it.

    The evictions are useful only together: try them all as dry runs first, and stop at the first refusal. Only a
    reclaim has victims in `forced`, which go past any budget, or in `shortened`, which may be terminating already.
    """

    victims: tuple[PodRef, ...]
    reason: Literal["Preempted", "GangTimeout"]
    message: str
    preemptor: PodRef | None = None
    forced: frozenset[PodRef] = frozenset()  # give these the condition DisruptionTarget, and delete them
    shortened: frozenset[PodRef] = frozenset()  # give these a grace period of MAX_GRACE_SECONDS in place of their own
    reclaimed: frozenset[PodRef] = frozenset()  # these give way to a guarantee, and the other preempted to a priority
    queues: Mapping[PodRef, str] = field(default_factory=dict)  # each victim's SchedulingQueue, or "" for none
    preemptor_queue: str = ""

    def message_for(self, victim: PodRef) -> str:
        """The message of one victim's Event, which says on what ground it was preempted."""
        if self.reason != "Preempted":
            return self.message
        if victim in self.reclaimed:
            return f"{self.message}, in a reclaim of the guarantee of queue {quote(self.preemptor_queue)}"
        return f"{self.message}, by priority"


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """POST `request(...)` to `url`. Only pods that need the same extender wait for the answer."""

    extender: Extender
    verb: Literal["filter", "prioritize", "preempt"]
    pod: PodRef
    nodes: tuple[str, ...]
    victims: tuple[PodRef, ...] = ()  # for `preempt`, which is about one node

    @property
    def url(self) -> str:
        return self.extender.url(getattr(self.extender, f"{self.verb}_verb"))

    def request(self, pods: Mapping[str, Json], nodes: Mapping[str, Json]) -> Json:
        """The body in kube-scheduler's format, from whole pods by uid and whole nodes by name.

        An extender that is `node_cache_capable` needs only the pod itself: no node and no victim.
        """
        pod, cached = pods[self.pod.uid], self.extender.node_cache_capable
        if self.verb != "preempt":
            whole = None if cached else {"metadata": {}, "items": [nodes[name] for name in self.nodes]}
            return {"Pod": pod, "Nodes": whole, "NodeNames": list(self.nodes) if cached else None}
        listed = [{"UID": victim.uid} if cached else pods[victim.uid] for victim in self.victims]
        by_node = {self.nodes[0]: {"Pods": listed, "NumPDBViolations": 0}}
        return {
            "Pod": pod,
            "NodeNameToVictims": None if cached else by_node,
            "NodeNameToMetaVictims": by_node if cached else None,
        }


@dataclass(frozen=True, slots=True)
class Invalid:
    """An object could not be understood: write a Warning Event on it."""

    kind: str
    namespace: str | None
    name: str
    uid: str
    message: str


@dataclass(frozen=True, slots=True, eq=False)
class InternalError:
    """The engine or a plugin has a bug. What it was doing has been undone: log the traceback, and count it."""

    error: Exception


Decision = Prepare | Bind | Unschedulable | Nominate | Evict | Ask | Invalid | InternalError


class QueueStatus(NamedTuple):
    """A queue's figures, with those of the queues below it."""

    priority: int
    usage: Mapping[str, str]
    pending_pods: int
    borrowed: Mapping[str, str] | None = None  # under quota sharing: the usage that its guarantee does not cover
    reservation: Mapping[str, str] | None = None  # as in the queue's status, but for its nodes
    counted_at: float = 0.0  # the time of the next two
    resource_hours: Mapping[str, float] | None = None  # used so far, with CPU in cores and memory in GiB
    borrowed_hours: Mapping[str, float] | None = None  # likewise but decayed, under a parent with a usageHalfLife
    warnings: tuple[str, ...] = ()  # what the queue is promised or allowed, and the nodes do not have
    reserved_nodes: tuple[str, ...] = ()

    def json(self) -> Json:
        """The fields of the SchedulingQueue's status."""
        used, borrowed = (
            {name: f"{hours:.4f}" for name, hours in sorted((each or {}).items())}
            for each in (self.resource_hours, self.borrowed_hours)
        )
        nodes = {"nodes": list(self.reserved_nodes)} if self.reserved_nodes else {}
        optional = {
            "borrowed": dict(self.borrowed or {}),
            "reservation": {**(self.reservation or {}), **nodes},
            "resourceHours": used,
            "borrowedHours": borrowed,
            "countedAt": (used or borrowed) and format_timestamp(self.counted_at),
            "warnings": list(self.warnings),
        }
        found = {"priority": self.priority, "usage": dict(self.usage), "pendingPods": self.pending_pods}
        return found | {field: value for field, value in optional.items() if value}


class PlaceInLine(NamedTuple):
    """Where a pending pod's application stands among those that wait in the same queue, placeable or not."""

    queue: str  # named as in `Engine.queue_statuses`
    place: int  # from 1
    length: int


class Coverage(NamedTuple):
    """How a placed pod stands among queues that share by quota."""

    queue: str | None  # the lowest whose guarantee covers it

    @property
    def borrowing(self) -> bool:
        return self.queue is None
