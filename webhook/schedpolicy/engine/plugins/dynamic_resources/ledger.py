"""What is known of each claim, and from that, which devices are taken."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.pods import ASSUMED, BOUND, IDLE, SUCCEEDED, TERMINATING
from schedpolicy.engine.dirty import DirtySet
from schedpolicy.engine.objects.resource_claims import FINALIZER, Allocation, Consumer, ResourceClaim
from schedpolicy.engine.objects.resource_slices import DeviceID
from schedpolicy.engine.plugins.interface import Cluster, Patch, Pod

NOTHING: frozenset[DeviceID] = frozenset()


class View(IntEnum):
    """Which devices count as taken."""

    NOW = 0
    LATER = 1  # once the terminating pods are gone, and their claims with them
    EMPTY = 2  # none


class ClaimName(NamedTuple):
    namespace: str
    name: str


@dataclass(eq=False, slots=True)
class Write:
    """A status update that may have landed, or may yet, and that the watch has not shown."""

    version: str  # while the claim is seen at this one, the outcome is open
    after_finalizer: bool  # the patch that adds the finalizer comes first, and makes one more such version
    devices: frozenset[DeviceID]  # that it allocates
    pods: set[Pod]

    @property
    def wanted(self) -> bool:
        return any(pod.stage in (ASSUMED, BOUND) for pod in self.pods)


@dataclass(eq=False, slots=True)
class Claim:
    """It is kept while the object exists or a pod names it."""

    name: ClaimName
    seen: ResourceClaim | None = None
    users: dict[Pod, None] = field(default_factory=dict)  # this scheduler's pods that name it
    holders: dict[Pod, None] = field(default_factory=dict)  # those of them on a node, if only in a trial
    promise: Allocation | None = None  # what the holders count on
    write: Write | None = None
    undo: tuple[Patch, ...] = ()  # sent for the version that is seen, to give the claim back
    strands: bool = False  # its allocation keeps a pod from the nodes that it could use
    counted: tuple[frozenset[DeviceID], frozenset[DeviceID]] = (NOTHING, NOTHING)  # by view

    @property
    def allocation(self) -> Allocation | None:
        return (self.seen and self.seen.allocation) or self.promise

    @property
    def written(self) -> frozenset[DeviceID]:
        """The devices that the API server has, or may have, in its allocation."""
        if self.seen and self.seen.allocation:
            return self.seen.allocation.taken
        return self.write.devices if self.write else NOTHING

    @property
    def unsettled(self) -> bool:
        """Whether no pod can rely on it until the watch shows its next version."""
        return bool(self.undo or (self.write and self.write.devices and not self.write.wanted))


class Ledger:
    def __init__(self, cluster: Cluster, changed: Callable[[DeviceID], None]) -> None:
        """`changed` hears of each device that becomes taken or free in some view."""
        self.claims: dict[ClaimName, Claim] = {}
        self.dirty: DirtySet[Claim] = DirtySet()  # to be counted again
        self._cluster, self._changed = cluster, changed
        self._taken: tuple[Counter[DeviceID], ...] = tuple(Counter() for _ in View)
        self._written: Counter[DeviceID] = Counter()
        self._written_by: dict[Claim, frozenset[DeviceID]] = {}

    def named(self, name: ClaimName) -> Claim:
        return self.claims.get(name) or self.claims.setdefault(name, Claim(name))

    def of(self, pod: Pod) -> Iterator[Claim]:
        namespace = pod.info.namespace
        for each in pod.info.resource_claims:
            if claim := self.claims.get(ClaimName(namespace, each.claim)):
                yield claim

    def see(self, claim: Claim, new: ResourceClaim | None) -> None:
        old, write, claim.seen = claim.seen, claim.write, new
        if not (old and new and old.uid == new.uid):
            claim.promise = claim.write = None
        elif write and write.version != new.version:
            if write.after_finalizer and FINALIZER in new.finalizers and not new.allocation:
                write.version, write.after_finalizer = new.version, False
            else:
                claim.write = None
        if not (old and new and old.version == new.version):
            claim.undo, claim.strands = (), False
        if new and new.allocation and claim.holders:
            claim.promise = new.allocation
        self.dirty.mark(claim)

    def hold(self, claim: Claim, pod: Pod, allocation: Allocation) -> None:
        claim.holders[pod], claim.promise = None, allocation
        self.dirty.mark(claim)

    def let_go(self, claim: Claim, pod: Pod) -> None:
        claim.holders.pop(pod, None)
        if not claim.holders:
            claim.promise = None
        if claim.write:
            claim.write.pods.discard(pod)
        self.dirty.mark(claim)

    def taken(self, view: View) -> Counter[DeviceID]:
        """With the number of claims that have each, which is above 1 only where room is kept for a pending pod."""
        self.refresh()
        return self._taken[view]

    def written_elsewhere(self, claim: Claim) -> DeviceID | None:
        """A device of its allocation that the API server has, or may have, in another claim's."""
        self.refresh()
        own, devices = claim.written, claim.allocation.taken if claim.allocation else NOTHING
        return min((each for each in devices if self._written.get(each, 0) > (each in own)), default=None)

    def refresh(self) -> None:
        for claim in self.dirty.drain() if self.dirty else ():
            written = claim.written
            _recount(self._written, self._written_by.pop(claim, NOTHING), written)
            if written:
                self._written_by[claim] = written
            now = written | claim.promise.taken if claim.promise else written
            counted = now, NOTHING if now and self._is_leaving(claim) else now
            for taken, old, new in zip(self._taken, claim.counted, counted, strict=False):
                for device in _recount(taken, old, new):
                    self._changed(device)
            claim.counted = counted
            if not (claim.seen or claim.users or claim.holders):
                self.claims.pop(claim.name, None)

    def _is_leaving(self, claim: Claim) -> bool:
        """Whether its devices will be free without another eviction."""
        if not all(map(_is_going, claim.holders)):
            return False
        consumers = claim.seen.consumers.values() if claim.seen else ()
        if not consumers:
            return bool(claim.holders) or claim.unsettled
        return all(map(self._has_left, consumers))

    def _has_left(self, consumer: Consumer) -> bool:
        pod = self._cluster.pods.get(consumer.uid)
        return consumer.resource == "pods" and not consumer.group and (pod is None or _is_going(pod))


def _is_going(pod: Pod) -> bool:
    if pod.node:
        return pod.occupancy is TERMINATING
    return pod.stage is SUCCEEDED or (pod.stage is IDLE and pod.info.ours)


def _recount(counter: Counter[DeviceID], old: frozenset[DeviceID], new: frozenset[DeviceID]) -> frozenset[DeviceID]:
    differing = old ^ new
    for device in differing:
        adjust(counter, device, 1 if device in new else -1)
    return differing
