"""A pod goes where its claims' devices can be reached, and a claim that has none gets them there."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.pods import ASSUMED, PENDING
from schedpolicy.engine.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from schedpolicy.engine.objects.resource_claims import FINALIZER, PodClaim, ResourceClaim
from schedpolicy.engine.plugins.dynamic_resources.charges import Charges
from schedpolicy.engine.plugins.dynamic_resources.checks import KINDS, Checks
from schedpolicy.engine.plugins.dynamic_resources.extended import ServedResources, announcing, creating
from schedpolicy.engine.plugins.dynamic_resources.fits import Fits
from schedpolicy.engine.plugins.dynamic_resources.holding import Holding
from schedpolicy.engine.plugins.dynamic_resources.ledger import Claim, ClaimRef, View
from schedpolicy.engine.plugins.dynamic_resources.usage import device_of
from schedpolicy.engine.plugins.dynamic_resources.writes import giving_back, reserving
from schedpolicy.engine.plugins.interface import (
    Change,
    Check,
    Cluster,
    Kind,
    Node,
    Numbers,
    Patch,
    Plugin,
    Pod,
    Refusal,
    Resolution,
)


class DynamicResources(Plugin):
    """Takes a pod with devices through the steps of scheduling.

    1. `resolve_pod` adds its devices to its request, and tells pods whose claims differ apart.
    2. `filter` finds the nodes on which all its claims can be allocated together.
    3. `reserve` promises it devices, which no other claim is then given.
    4. `pre_permit` creates the claim for its extended resources, if it needs one.
    5. `permit` checks the promise against all that is written, and `pre_bind` writes it.

    Whatever led to a placement, no device, counter or capacity is written into claims twice.
    """

    watches = KINDS

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._fits = Fits(cluster)
        self._inventory, self._ledger = self._fits.inventory, self._fits.ledger
        self._charges, self._served = Charges(cluster), ServedResources(cluster, self._inventory, self._ledger)
        self._checks = Checks(cluster, self._fits, self._charges, self._served)
        self._holding = Holding(self._fits, self._checks, self._charges, self._served)
        self._used: dict[Pod, list[Claim]] = {}
        self._announced: dict[Pod, str] = {}  # the claim last sent for a pod's status, which may not show it yet
        self.shared_reach = self._checks.shared_reach

    # Following the cluster

    def observe(self, kind: Kind, namespace: str, name: str, obj: Json | None) -> None:
        if kind is RESOURCE_CLAIM:
            self._see(ClaimRef(namespace, name), None if obj is None else ResourceClaim.parse(obj))
            return
        if kind is RESOURCE_SLICE:
            self._served.update_nodes(self._inventory.update_slice(name, obj))
        elif kind is DEVICE_CLASS:
            self._inventory.update_class(name, obj)
            self._served.classes_changed()
        else:
            self._inventory.update_rule(name, obj)
        nodes = self.cluster.nodes
        stocked = (each for each in self._inventory.classes if nodes.capacity.get(CLASS_RESOURCE + each))
        nodes.devices.counted_by_plugins = {CLASS_RESOURCE + each: partial(self._fits.stock, each) for each in stocked}
        self._fits.forget()
        self.cluster.events.fire(Change.DEVICES)

    def _see(self, name: ClaimRef, seen: ResourceClaim | None) -> None:
        self._ledger.refresh()
        before = (claim := self._ledger.named(name)).counted
        self._ledger.see(claim, seen)
        self._ledger.refresh()
        if any(before[view] - claim.counted[view] for view in (View.NOW, View.LATER)):
            self.cluster.events.fire(Change.DEVICES)
        self.cluster.events.fire(claim.name)
        for pod in claim.users:
            self.cluster.unresolved.publish(pod)

    def resolve_pod(self, pod: Pod) -> Resolution | None:
        info = pod.info
        served = self.cluster.nodes.devices.provides_for(info)
        self._ledger.dirty.mark_all(self._ledger.of(pod))
        if not info.ours:
            return None
        if served:
            self._served.note_requests(pod)
        begun = info.extended and (info.extended.claim or pod in self._ledger.drafts)  # its class may be gone
        extended = info.extended if served or begun else None
        names = [each.claim for each in info.resource_claims] + ([extended.claim] if extended else [])
        self._use(pod, [self._ledger.named(ClaimRef(info.namespace, name)) for name in dict.fromkeys(names) if name])
        if not (info.resource_claims or extended):
            return None
        shape = [self._shape(pod, each) for each in info.resource_claims if pod.stage is PENDING]
        if extended and pod.stage is PENDING:
            shape.append(pod.uid if extended.claim or pod in self._announced else extended.requests)
        claims = self._ledger.listed_by(pod)
        return Resolution(tuple(shape) or None, self._charges.of(pod, claims), self._charges.open_ended(pod, claims))

    def forget_pod(self, pod: Pod) -> None:
        self._ledger.dirty.mark_all(self._ledger.of(pod))
        self._holding.forget(pod)
        self._announced.pop(pod, None)
        self._use(pod, [])
        self._ledger.refresh()

    def _use(self, pod: Pod, claims: list[Claim]) -> None:
        """Makes the pod a user of just these claims."""
        before = self._used.pop(pod, [])
        if claims:
            self._used[pod] = claims
        if before != claims:
            for claim in before:
                del claim.users[pod]
                self._ledger.dirty.mark(claim)
        for claim in claims:
            claim.users[pod] = None
        for claim in {*before, *claims}:
            self._charges.reconsider(claim, pod)

    def _shape(self, pod: Pod, entry: PodClaim) -> Hashable:
        """Returns what an entry adds to the pod's equivalence class.

        It is equal for claims that ask for the same, each serve one pod, and were never written to.
        """
        claim = self._ledger.claims.get(ClaimRef(pod.info.namespace, entry.claim))
        fault = self._checks.claim_fault(pod, entry)
        if not (claim and claim.seen) or fault:
            return entry, fault
        if len(claim.users) > 1 or claim.seen.allocation or FINALIZER in claim.seen.finalizers:
            return entry, pod.uid in claim.seen.consumers
        return entry.name, claim.seen.spec

    def add_pod(self, pod: Pod, node: Node) -> None:
        if pod.info.resource_claims or pod.info.extended:
            self._ledger.dirty.mark_all(self._ledger.of(pod))
            if pod.stage is PENDING and pod not in self._ledger.held and self.applies(pod):
                self._holding.keep(pod, node)

    def remove_pod(self, pod: Pod, node: Node) -> None:
        if pod.info.resource_claims or pod.info.extended:
            self._ledger.dirty.mark_all(self._ledger.of(pod))
            if pod in self._holding.unreserved and pod.node is not node:
                self._holding.let_go(pod)

    # Finding a node

    def applies(self, pod: Pod) -> bool:
        info = pod.info
        return info.constraints.has_resource_claims or bool(info.extended and self.cluster.nodes.devices.serves(info))

    def pre_filter(self, pod: Pod) -> None:
        if pod.info.extended:
            self._served.note_requests(pod)  # for a pod that is only asked about, and so was never resolved
        self._checks.refuse(pod)

    def filter(self, pod: Pod) -> Iterator[Check]:
        return self._checks.filter(pod)

    def post_filter(self, pod: Pod, checks: Sequence[Check]) -> str | None:
        if not checks:
            return None
        for claim in self._ledger.of(pod):
            if claim.seen and claim.seen.allocation and not claim.seen.consumers and not claim.holders:
                claim.strands = bool((self.cluster.nodes.present & ~self._checks.reach(claim)).any())
        return self._checks.passed_over(pod) or None

    def score(self, pod: Pod) -> Numbers | None:
        return self._checks.scores(pod)

    def reserve(self, pod: Pod, node: Node) -> None:
        self._holding.reserve(pod, node)

    def unreserve(self, pod: Pod, node: Node) -> None:
        self._holding.let_go(pod)
        if not any(each.shape for each in pod.info.resolutions):  # it counts as placed
            self.cluster.unresolved.publish(pod)

    # Binding

    def pre_permit(self, pod: Pod, node: Node) -> Iterator[Patch]:
        if not pod.info.extended:
            return
        draft, shown = self._ledger.drafts.get(pod), pod.info.extended.claim
        name = draft.name.name if draft else ""
        if not shown == self._announced.get(pod, shown) == name:
            self._announced[pod] = name
            yield announcing(pod, draft)
        if draft and not self._ledger.named(draft.name).seen:
            yield creating(pod, draft)

    def permit(self, pod: Pod, node: Node) -> bool:
        """Lets a pod go on once no other write to its claims is open, since each must name the last one's version."""
        if any(each.shape for each in pod.info.resolutions):  # it still counts as pending
            self.cluster.unresolved.publish(pod)
        if self._awaits_its_claim(pod):
            return False
        self._verify(pod, node)
        return not any(
            claim.write and (claim.write.devices or claim.write.wanted) for claim in self._ledger.held.get(pod, ())
        )

    def pre_bind(self, pod: Pod, node: Node) -> Iterator[Patch]:
        for claim in self._ledger.held.get(pod, ()):
            if not self._is_reserved(claim, pod):
                together = [
                    each for each in claim.holders if each.stage is ASSUMED and pod.gang and each.gang is pod.gang
                ]
                yield from reserving(claim, together or [pod])
                self._ledger.dirty.mark(claim)

    def prepared(self, pod: Pod, node: Node) -> bool:
        self._verify(pod, node)
        for claim in self._ledger.held.get(pod, ()):
            if not self._is_reserved(claim, pod):
                raise Refusal(f"ResourceClaim {quote(claim.name.name)} is no longer reserved for the pod")
        return not self._awaits_its_claim(pod)

    def undo_pre_bind(self, pod: Pod, node: Node) -> Iterator[Patch]:
        for claim in self._ledger.of(pod):
            if claim.write:
                claim.write.pods.discard(pod)
        self.cluster.unresolved.publish(pod)
        return self.on_unschedulable(pod)

    def on_unschedulable(self, pod: Pod) -> Iterator[Patch]:
        for claim in self._ledger.of(pod):
            if not claim.undo:
                members = (each for each in claim.users if pod.gang and each.gang is pod.gang and each.stage is PENDING)
                claim.undo = giving_back(claim, {pod.uid, *(each.uid for each in members)})
            if claim.undo:
                self._ledger.dirty.mark(claim)
                for user in claim.users:
                    self.cluster.unresolved.publish(user)
            yield from claim.undo

    def _awaits_its_claim(self, pod: Pod) -> bool:
        """Whether the watches have yet to show what `pre_permit` wrote."""
        shown = pod.info.extended.claim if pod.info.extended else ""
        if not (draft := self._ledger.drafts.get(pod)):
            return bool(shown)
        claim = self._ledger.named(draft.name)
        return bool(claim.promise) and (not claim.seen or shown != draft.name.name)

    @staticmethod
    def _is_reserved(claim: Claim, pod: Pod) -> bool:
        return bool((claim.write and pod in claim.write.pods) or (claim.seen and pod.uid in claim.seen.consumers))

    def _verify(self, pod: Pod, node: Node) -> None:
        """Raises `Refusal` unless each claim can be written as it is promised."""
        names = [ClaimRef(pod.info.namespace, entry.claim) for entry in pod.info.resource_claims]
        if draft := self._ledger.drafts.get(pod):
            names.append(draft.name)
        elif self._served.draft(pod, node):
            raise Refusal(f"node {node.name} no longer offers the pod's extended resources itself")
        for key in names:
            claim, name = self._ledger.claims.get(key), f"ResourceClaim {quote(key.name)}"
            if not (claim and claim.seen and claim.allocation and pod in claim.holders) or claim.seen.deleted:
                raise Refusal(f"{name} has been deleted")
            terms = claim.allocation.terms
            if terms is not None and not any(term.matches(node.name, node.info.labels) for term in terms):
                raise Refusal(f"the devices of {name} cannot be reached from node {node.name}")
            if claim.write or not claim.seen.allocation:
                if (claim.write is None or claim.write.devices) and (device := self._ledger.written_elsewhere(claim)):
                    raise Refusal(f"device {device}, which was chosen for {name}, has been given to another claim")
                gone = (device_of(use) not in self._inventory.slice_of for use in claim.allocation.taken)
                if not claim.written and any(gone):
                    raise Refusal(f"a device that was chosen for {name} is gone")
