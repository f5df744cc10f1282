"""What is known of each claim, and from that, which devices are taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.engine.cache.pods import ASSUMED, BOUND, IDLE, SUCCEEDED, TERMINATING
from schedpolicy.engine.dirty import DirtySet
from schedpolicy.engine.objects.resource_claims import FINALIZER, Allocation, ClaimSpec, Consumer, ResourceClaim, Use
from schedpolicy.engine.objects.resource_slices import DeviceID
from schedpolicy.engine.plugins.dynamic_resources.inventory import Inventory
from schedpolicy.engine.plugins.dynamic_resources.usage import InUse, Supply, device_of
from schedpolicy.engine.plugins.interface import Cluster, Patch, Pod

NOTHING: frozenset[Use] = frozenset()


class View(IntEnum):
    """Which devices count as taken."""

    NOW = 0
    LATER = 1  # once the terminating pods are gone, and their claims with them
    EMPTY = 2  # none
    WRITTEN = 3  # only those that the API server has in an allocation, or may have


class ClaimRef(NamedTuple):
    namespace: str
    name: str


class Draft(NamedTuple):
    """The claim that a pod needs on some node for its extended resources."""

    name: ClaimRef
    resources: Sequence[str]
    spec: ClaimSpec
    written: Json  # its spec, as it is to be created
    mappings: list[Json]  # which container gets the devices of which request

    def is_met_by(self, claim: ResourceClaim, pod: Pod) -> bool:
        """Whether a claim of its name is the one that was made from it for this pod."""
        return claim.controller == pod.uid and claim.spec.requests == self.spec.requests


@dataclass(eq=False, slots=True)
class Write:
    """A status update that may have landed, or may yet, and that the watch has not shown."""

    version: str  # while the claim is seen at this one, the outcome is open
    after_finalizer: bool  # the patch that adds the finalizer comes first, and makes one more such version
    devices: frozenset[Use]  # that it allocates
    pods: set[Pod]

    @property
    def wanted(self) -> bool:
        return any(pod.stage in (ASSUMED, BOUND) for pod in self.pods)


@dataclass(eq=False, slots=True)
class Claim:
    """What is known of one ResourceClaim. It is kept while the object exists, or a pod names or holds it."""

    name: ClaimRef
    seen: ResourceClaim | None = None
    users: dict[Pod, None] = field(default_factory=dict)  # this scheduler's pods that name it
    holders: dict[Pod, None] = field(default_factory=dict)  # those of them on a node, if only in a trial
    promise: Allocation | None = None  # what the holders count on
    write: Write | None = None
    undo: tuple[Patch, ...] = ()  # sent for the version that is seen, to give the claim back
    strands: bool = False  # its allocation keeps a pod from the nodes that it could use
    counted: tuple[frozenset[Use], ...] = (NOTHING,) * len(View)  # by view

    @property
    def spec(self) -> ClaimSpec:
        assert self.seen
        return self.seen.spec

    @property
    def allocation(self) -> Allocation | None:
        return (self.seen and self.seen.allocation) or self.promise

    @property
    def written(self) -> frozenset[Use]:
        """The devices that the API server has, or may have, in its allocation."""
        if self.seen and self.seen.allocation:
            return self.seen.allocation.taken
        return self.write.devices if self.write else NOTHING

    @property
    def unsettled(self) -> bool:
        """Whether no pod can rely on it until the watch shows its next version."""
        return bool(self.undo or (self.write and self.write.devices and not self.write.wanted))


class Ledger:
    """Owns the claims. A device is taken while the API server has it in an allocation, may have, or it is promised.

    Changes only mark a claim as dirty. Every question first counts the dirty claims again.
    """

    def __init__(self, cluster: Cluster, inventory: Inventory, changed: Callable[[DeviceID], None]) -> None:
        """`changed` hears of each device of which more or less is taken in some view."""
        self.claims: dict[ClaimRef, Claim] = {}
        self.dirty: DirtySet[Claim] = DirtySet()  # to be counted again
        self.held: dict[Pod, list[Claim]] = {}  # the claims of which each pod is a holder
        self.drafts: dict[Pod, Draft] = {}  # of the pods that hold a claim for their extended resources
        self._cluster, self._inventory, self._changed = cluster, inventory, changed
        self._taken = tuple(InUse() for _ in View)

    def named(self, name: ClaimRef) -> Claim:
        """Returns the claim of this name, which it begins to keep if it is new."""
        return self.claims.get(name) or self.claims.setdefault(name, Claim(name))

    def listed_by(self, pod: Pod) -> list[Claim]:
        """The claims in the pod's `resourceClaims` that are known."""
        namespace, known = pod.info.namespace, self.claims
        return [claim for each in pod.info.resource_claims if (claim := known.get(ClaimRef(namespace, each.claim)))]

    def extended(self, pod: Pod) -> Claim | None:
        """The claim for the pod's extended resources: the one that it holds, or else its own that its status names."""
        if not pod.info.extended:
            return None
        if pod in self.held:
            return self.claims[self.drafts[pod].name] if pod in self.drafts else None
        claim = self.claims.get(ClaimRef(pod.info.namespace, pod.info.extended.claim))
        # The reservation counts too, or a tenant could hide a running pod's devices from preemption by an edit.
        return claim if claim and claim.seen and pod.uid in (claim.seen.controller, *claim.seen.consumers) else None

    def of(self, pod: Pod) -> list[Claim]:
        """All the pod's claims that are known."""
        claims = self.listed_by(pod)
        if pod.info.extended and (extended := self.extended(pod)) and extended not in claims:
            claims.append(extended)
        return claims

    def see(self, claim: Claim, new: ResourceClaim | None) -> None:
        """Takes in what the watch shows of a claim, which may settle a write that was open."""
        old, write, claim.seen = claim.seen, claim.write, new
        if not (old and new and old.uid == new.uid):
            drafted = ((self.drafts[pod], pod) for pod in claim.holders if pod in self.drafts)
            as_drafted = not old and new and any(draft.is_met_by(new, pod) for draft, pod in drafted)
            claim.promise, claim.write = claim.promise if as_drafted else None, None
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
        self.held.setdefault(pod, []).append(claim)
        self.dirty.mark(claim)

    def let_go(self, pod: Pod) -> None:
        self.drafts.pop(pod, None)
        for claim in self.held.pop(pod, ()):
            claim.holders.pop(pod, None)
            if not claim.holders:
                claim.promise = None
            if claim.write:
                claim.write.pods.discard(pod)
            self.dirty.mark(claim)

    def supply(self, view: View) -> Supply:
        self.refresh()
        return Supply(self._inventory, self._taken[view])

    def written_elsewhere(self, claim: Claim) -> DeviceID | None:
        """Finds a device of its allocation for which the claims that are written, or may be, leave no room."""
        supply, uses = self.supply(View.WRITTEN), claim.allocation.taken if claim.allocation else NOTHING
        _recount(supply.in_use, claim.written, claim.written | uses)
        found = supply.overused(uses)
        _recount(supply.in_use, claim.written | uses, claim.written)
        return found

    def refresh(self) -> None:
        """Counts the dirty claims again, and lets go of those that nothing refers to."""
        if not self.dirty:
            return
        for claim in self.dirty.drain():
            written = claim.written
            now = written | claim.promise.taken if claim.promise else written
            counted = now, NOTHING if now and self._is_leaving(claim) else now, NOTHING, written
            for taken, old, new in zip(self._taken, claim.counted, counted, strict=True):
                if old != new:
                    _recount(taken, old, new)
            for use in (claim.counted[View.NOW] ^ now) | (claim.counted[View.LATER] ^ counted[View.LATER]):
                self._changed(device_of(use))
            claim.counted = counted
            if not (claim.seen or claim.users or claim.holders) and self.claims.get(claim.name) is claim:
                del self.claims[claim.name]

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


def _recount(in_use: InUse, old: frozenset[Use], new: frozenset[Use]) -> None:
    for use in old ^ new:
        in_use.count(use, 1 if use in new else -1)
