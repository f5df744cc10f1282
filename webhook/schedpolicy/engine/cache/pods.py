"""A pod in the engine, and the two things that hold pods and that it points back to: its node and its gang.

A pod's `stage` says how far it has come. In brackets is the `occupancy` with which it counts against a node.

              gates removed           a trial finds a node            the bind is done
    IDLE  ------------------>  PENDING  ------------------>  ASSUMED  ---------------->  BOUND  ----->  SUCCEEDED
   [none]                     [none,    <-----------------  [ACTIVE]                    [ACTIVE,          [none]
     ^                        PROMISED   the binding fails                          then TERMINATING
     |                        or RESERVED]                                            or LINGERING]
     +----------------------------------------- it fails ----------------------------------+

Where a queue has a guarantee, a pod is REVOCABLE [ACTIVE] before it is ASSUMED, and a preemption can make it PENDING
again. A pod that someone else binds goes straight to BOUND, and any pod can fail or be removed at any stage. A
PLACEHOLDER is no pod and never changes its stage; it is PROMISED or RESERVED wherever its hold has found room.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.counters import adjust, enrol
from schedpolicy.engine.cache.gang_spec import GangSpec
from schedpolicy.engine.cache.queues import Application, Cover, Queue
from schedpolicy.engine.decisions import PodRef
from schedpolicy.engine.objects.node_spec import ABSENT
from schedpolicy.engine.objects.pod_groups import DEFAULT_TIMEOUT
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.engine.objects.requests import PODS, Request, Usage


class Stage(IntEnum):
    """How far a pod has come."""

    IDLE = 0  # not to be placed: gated, failed, or deleted before it had a node
    PENDING = 1
    REVOCABLE = 2  # placed in this call of `schedule`, and nothing is written for it yet
    ASSUMED = 3  # placed, and not yet known to be bound
    BOUND = 4
    SUCCEEDED = 5
    PLACEHOLDER = 6  # no pod, but room that a hold keeps for one


class Occupancy(IntEnum):
    """How a pod occupies its node. The values are bits, so that a count can take in several."""

    ACTIVE = 1
    TERMINATING = 2
    PROMISED = 4  # room is promised to it: it is nominated, is a placeholder, or waits to retry a bind

    LINGERING = 8  # terminating, but due too late or long overdue, so that a new plan cannot count on its going
    RESERVED = 16  # a reservation keeps room for it; it counts toward a max, but is no usage


IDLE, PENDING, REVOCABLE, ASSUMED, BOUND, SUCCEEDED, PLACEHOLDER = Stage
PLACED = REVOCABLE, ASSUMED, BOUND
ACTIVE, TERMINATING, PROMISED, LINGERING, RESERVED = Occupancy
LEAVING = TERMINATING | LINGERING
KEPT = PROMISED | RESERVED
OCCUPANCY_BITS = len(Occupancy)


@dataclass(eq=False, repr=False, slots=True)
class Pod:
    """A pod or a placeholder: its `info` as it was read, and the engine's state for it.

    Only `Cluster.move` changes its `node` and `occupancy`, and only `Cluster.set_stage` its `stage` once it is counted.
    """

    uid: str
    name: str
    info: PodInfo
    stage: Stage = IDLE
    queue: Queue = field(init=False)  # only this scheduler's pods have a queue and an application
    app: Application = field(init=False)
    node: "Node | None" = None
    digest: int | None = None  # of the JSON that `info` was read from
    occupancy: Occupancy = ACTIVE
    gang: "Gang | None" = None
    gang_record: str = ""  # the gang's minimum as its Binding recorded it; it does not change while BOUND
    deleted: bool = False  # it has a deletionTimestamp
    evicting: bool = False  # its eviction has been asked for
    started: bool = False  # it is past the phase Pending, so that budgets protect it
    unready: bool = False  # it runs, but is not Ready
    bound_at: float = 0.0
    nominated: str | None = None  # as its status has it, or soon will
    last_condition: tuple[str, str] | None = None  # the reason and message of PodScheduled=False
    failures: int = 0
    revocations: int = 0  # how often a preemption has taken its place while it was REVOCABLE
    retry_at: float = 0.0  # until then a pending pod is not tried, and a bound one is no victim
    distinction: Hashable = None  # if set, it shares an equivalence class only with pods that have the same
    slot: int = -1  # its place in the VictimIndex
    since: float = 0.0  # when it got its room; no two pods that this engine placed have the same
    start_time: float = 0.0  # as the kubelet reports it
    expected_start: float = 0.0  # while it is RESERVED, if that is known
    due: float = 0.0  # when it should be gone, once it is terminating
    shortened: bool = False  # a reclaim has cut its grace period
    asking_since: float | None = None  # when it became Unschedulable under a max
    cover: Cover | None = None  # under quota, once `Quota.refresh` has seen it placed
    surplus: Request = ()  # of a nominee: the devices that it is promised by a guarantee, beyond its request
    owner: "Pod | None" = None  # of a placeholder: the pod that declared it
    view: object = None  # what other packages' plugins get in its place

    @property
    def end(self) -> float:
        """When a placed pod is sure to be gone, or infinity."""
        return (self.start_time or self.bound_at or self.since) + self.info.lifetime

    @property
    def ref(self) -> PodRef:
        return PodRef(self.info.namespace, self.name, self.uid)

    def __repr__(self) -> str:
        return f"{self.info.namespace}/{self.name}"


class Node:
    """A node that exists, or one that does not but that pods name. The latter's `info` is `ABSENT`."""

    __slots__ = ("info", "name", "pods", "row", "usage", "view")

    def __init__(self, name: str, row: int) -> None:
        self.name, self.row, self.info = name, row, ABSENT
        self.pods: dict[Pod, None] = {}
        self.usage = Usage()
        self.view: object = None  # what other packages' plugins get in its place

    def room(self, resource: str, later: bool = False) -> int:
        """What is free, now or once the terminating pods are gone. It is negative where too much is promised."""
        info = self.info
        free = (info.allocatable.get(resource) or info.served.get(resource, 0)) - self.usage.total.get(resource, 0)
        return free + self.usage.leaving.get(resource, 0) if later else free

    def has_room_for(self, request: Request) -> bool:
        """Whether that much of its allocatable is free now."""
        whole, used = self.info.allocatable, self.usage.total
        for name, amount in request:  # noqa: SIM110 (a generator takes twice as long)
            if used.get(name, 0) + amount > whole.get(name, 0):
                return False
        return True

    def load(self) -> float:
        """The mean of the allocated parts of CPU and memory. Between equals, the number of pods decides."""
        used, whole = self.usage.total, self.info.allocatable
        cpu = used.get("cpu", 0) / (whole.get("cpu") or math.inf)
        memory = used.get("memory", 0) / (whole.get("memory") or math.inf)
        return (cpu + memory) / 2 + used.get(PODS, 0) * 1e-12

    def __repr__(self) -> str:
        return self.name


class Gang:
    """Owns the lists of a gang's members by stage. Its `spec` says how many it needs."""

    def __init__(self, namespace: str, name: str, spec: GangSpec) -> None:
        self.namespace, self.name, self.spec = namespace, name, spec
        self.members: dict[Pod, None] = {}
        self.pending: dict[Pod, None] = {}
        self.placed: dict[Pod, None] = {}  # on a node and not terminating, if only in a trial
        self.placed_roles: Counter[str] = Counter()
        self.assumed: dict[Pod, None] = {}
        self.retry_at = 0.0  # of an eviction that failed

    def __repr__(self) -> str:
        return f"gang {quote(self.name)}"

    @property
    def minimum(self) -> int:
        """The size that its members or their workload declare, or the lower one that it runs with. 0 if unknown."""
        return self.spec.needs.total

    @property
    def problem(self) -> str:
        """Why its minimum is not known."""
        return self.spec.needs.problem

    @property
    def succeeded(self) -> int:
        return self.spec.needs.done.total()

    @property
    def lacking(self) -> int:
        """How many more members must be placed to reach the minimum, in all and in each role."""
        in_all = self.minimum - len(self.placed) - self.succeeded
        by_role = self.lacking_roles(self.placed_roles).total() if self.spec.needs.roles else 0
        return max(in_all, by_role) if by_role else in_all

    @property
    def is_incomplete(self) -> bool:
        """Whether it is plain, without a look at each member, that it cannot start."""
        return bool(self.problem) or len(self.pending) < self.lacking

    @property
    def surplus(self) -> int:
        """How many bound or revocable members could go without taking it below the minimum, if their roles allow."""
        return -self.lacking - len(self.assumed)

    def lacking_roles(self, placed: Counter[str]) -> Counter[str]:
        needs = self.spec.needs
        return Counter(needs.roles) - needs.done - placed

    def needed_first(self, pods: Sequence[Pod], placed: Counter[str]) -> tuple[list[Pod], int]:
        """The pods in their order, but those that some role lacks first; and how many these are."""
        lacking, first = self.lacking_roles(placed), dict[Pod, None]()
        for pod in pods:
            if lacking.get(role := pod.info.grouping.role):
                lacking[role] -= 1
                first[pod] = None
        return [*first, *(pod for pod in pods if pod not in first)], len(first)

    def can_be_made_whole(self, pods: Collection[Pod]) -> bool:
        if len(pods) < self.lacking:
            return False
        return not self.spec.needs.roles or not self.lacking_roles(self.placed_roles + roles_of(pods))

    def is_partly_bound(self) -> bool:
        """Whether it has lost members, or some of its binds."""
        return bool(self.placed) and self.lacking > 0

    def deadline(self) -> float | None:
        """When its bound members are to be evicted, if it is partly bound and has enough members to be whole."""
        partly_bound = len(self.placed) > len(self.assumed) and self.surplus < 0
        if not partly_bound or self.problem or not self.can_be_made_whole(self.pending):
            return None
        live = [*self.placed, *self.pending]
        latest = max(max(pod.info.created, pod.bound_at) for pod in live)
        timeout = max(pod.info.grouping.timeout for pod in live) or DEFAULT_TIMEOUT
        return max(latest + timeout, self.retry_at)

    def count(self, pod: Pod, sign: int) -> None:
        """Takes a member in, as it is now, or out."""
        info = pod.info
        for pods, stage in ((self.members, pod.stage), (self.pending, PENDING), (self.assumed, ASSUMED)):
            if pod.stage is stage:
                enrol(pods, pod, sign)
        if pod.stage is SUCCEEDED and not pod.deleted:
            self.spec.count_succeeded(info, sign)
        elif pod.stage is not IDLE and not pod.deleted:
            self.spec.count_live(info, pod.stage is BOUND, sign, pod.gang_record)

    def count_placed(self, pod: Pod, sign: int) -> None:
        enrol(self.placed, pod, sign)
        adjust(self.placed_roles, pod.info.grouping.role, sign)


def roles_of(pods: Iterable[Pod]) -> Counter[str]:
    return Counter(pod.info.grouping.role for pod in pods)
