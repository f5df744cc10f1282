"""A pod goes where its claims' devices can be reached, and a claim that has none gets them there."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.pods import ASSUMED, BOUND, PENDING
from schedpolicy.engine.events import departure
from schedpolicy.engine.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE, Unavailable
from schedpolicy.engine.objects.resource_claims import FINALIZER, MAX_CONSUMERS, MAX_DEVICES, PodClaim, ResourceClaim
from schedpolicy.engine.objects.resource_slices import Device, DeviceID
from schedpolicy.engine.plugins.dynamic_resources.charges import Charges
from schedpolicy.engine.plugins.dynamic_resources.fits import Demand, Fit, Fits, Verdict
from schedpolicy.engine.plugins.dynamic_resources.ledger import Claim, ClaimName, View
from schedpolicy.engine.plugins.dynamic_resources.search import MAX_REQUESTS, Choice
from schedpolicy.engine.plugins.dynamic_resources.writes import allocation_of, giving_back, reserving
from schedpolicy.engine.plugins.interface import (
    Change,
    Check,
    Cluster,
    Kind,
    Mask,
    Node,
    Numbers,
    Patch,
    Plugin,
    Pod,
    Refusal,
    Resolution,
)

_CURES = (Change.DEVICES, Change.NODE)


class DynamicResources(Plugin):
    name = "DynamicResources"
    watches = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._fits, self._charges = Fits(cluster), Charges(cluster)
        self._inventory, self._ledger = self._fits.inventory, self._fits.ledger
        self._used: dict[Pod, list[Claim]] = {}
        self._held: dict[Pod, list[Claim]] = {}
        self._kept: set[Pod] = set()  # those that hold devices without a `reserve`

    # Following the cluster

    def observe(self, kind: Kind, namespace: str, name: str, obj: Json | None) -> None:
        if kind is RESOURCE_CLAIM:
            seen = None if obj is None else ResourceClaim.parse(obj)
            self._see(self._ledger.named(ClaimName(namespace, name)), seen)
            return
        if kind is RESOURCE_SLICE:
            self._inventory.update_slice(name, obj)
        else:
            self._inventory.update_class(name, obj)
            self._note_extended_resources()
        nodes = self.cluster.nodes
        for each in {name, *self._inventory.classes}:
            if nodes.capacity.get(resource := CLASS_RESOURCE + each):
                nodes.devices.counted_by_plugins[resource] = partial(self._fits.stock, each)
            else:
                nodes.devices.counted_by_plugins.pop(resource, None)
        self._fits.forget()
        self.cluster.events.fire(Change.DEVICES)

    def _note_extended_resources(self) -> None:
        devices, classes = self.cluster.nodes.devices, sorted(self._inventory.classes.items())
        provided = {each.extended_resource: name for name, each in classes if each.extended_resource}
        if provided != devices.provided:
            devices.provided = provided
            self.cluster.events.fire_all()  # the pods that lack one now have another cause

    def _see(self, claim: Claim, seen: ResourceClaim | None) -> None:
        self._ledger.refresh()
        before = claim.counted
        self._ledger.see(claim, seen)
        self._ledger.refresh()
        if any(old - new for old, new in zip(before, claim.counted, strict=True)):
            self.cluster.events.fire(Change.DEVICES)
        self.cluster.events.fire(claim.name)
        for pod in claim.users:
            self.cluster.unresolved.publish(pod)

    def resolve_pod(self, pod: Pod) -> Resolution | None:
        self._ledger.dirty.mark_all(self._ledger.of(pod))
        if not pod.info.ours or not (pod.info.resource_claims or pod in self._used):
            return None
        names = [ClaimName(pod.info.namespace, each.claim) for each in pod.info.resource_claims if each.claim]
        self._use(pod, claims := [self._ledger.named(name) for name in names])
        charge = {CLASS_RESOURCE + name: count for name, count in self._charges.of(pod, claims).items()}
        shape = tuple(self._shape(pod, each) for each in pod.info.resource_claims) if pod.stage is PENDING else None
        return Resolution(shape, tuple(sorted(charge.items())))

    def forget_pod(self, pod: Pod) -> None:
        self._ledger.dirty.mark_all(self._ledger.of(pod))
        self._let_go(pod)
        self._use(pod, [])
        self._ledger.refresh()

    def _use(self, pod: Pod, claims: list[Claim]) -> None:
        before = self._used.pop(pod, [])
        if claims:
            self._used[pod] = claims
        for claim in before if before != claims else ():
            del claim.users[pod]
            self._ledger.dirty.mark(claim)
        for claim in claims:
            claim.users[pod] = None
        for claim in {*before, *claims}:
            self._charges.reconsider(claim, pod)

    def _shape(self, pod: Pod, entry: PodClaim) -> Hashable:
        """Claims that each serve one pod, and were never written to, are alike if they ask for the same."""
        claim = self._ledger.claims.get(ClaimName(pod.info.namespace, entry.claim))
        if not (claim and claim.seen) or self._fault(pod, entry):
            return entry, self._fault(pod, entry)
        if len(claim.users) > 1 or claim.seen.allocation or FINALIZER in claim.seen.finalizers:
            return entry, pod.uid in claim.seen.consumers
        return entry.name, claim.seen.spec

    def add_pod(self, pod: Pod, node: Node) -> None:
        if pod.info.resource_claims:
            self._ledger.dirty.mark_all(self._ledger.of(pod))
            if pod.stage is PENDING and pod not in self._held:
                self._keep_devices(pod, node)

    def remove_pod(self, pod: Pod, node: Node) -> None:
        if pod.info.resource_claims:
            self._ledger.dirty.mark_all(self._ledger.of(pod))
            if pod in self._kept and pod.node is not node:
                self._let_go(pod)

    # Finding a node

    def applies(self, pod: Pod) -> bool:
        return pod.info.constraints.has_resource_claims

    def pre_filter(self, pod: Pod) -> None:
        for kind in self.watches if pod.info.resource_claims else ():
            if cause := self.cluster.unavailable.get(kind.name):
                lacking = f"this cluster does not serve {kind.api_version}, which came with Kubernetes 1.34"
                why = lacking if cause is Unavailable.NOT_INSTALLED else f"{cause}: {kind.name}"
                raise Refusal(f"the pod has resourceClaims, but {why}", kind)
        for entry in pod.info.resource_claims:
            if fault := self._fault(pod, entry):
                raise Refusal(fault, ClaimName(pod.info.namespace, entry.claim))
        if fault := self._demand_fault(pod):
            raise Refusal(fault, *_CURES, *(claim.name for claim in self._ledger.of(pod)))

    def _fault(self, pod: Pod, entry: PodClaim) -> str:
        """What is wrong with the claim as an object."""
        if not entry.claim:
            return f"no ResourceClaim has been made yet from the ResourceClaimTemplate {quote(entry.template)}"
        claim = self._ledger.claims.get(ClaimName(pod.info.namespace, entry.claim))
        if not (claim and (seen := claim.seen)):
            fault = "does not exist"
        elif seen.deleted:
            fault = "is being deleted"
        elif entry.template and seen.controller != pod.uid:
            fault = "was not created for this pod"
        elif claim.unsettled:
            fault = "is being given back, to be allocated anew"
        elif needs := seen.allocation.needs if seen.allocation else seen.spec.needs:
            fault = f"needs {needs}, which this scheduler does not support"
        else:
            return ""
        return f"ResourceClaim {quote(entry.claim)} {fault}"

    def _demand_fault(self, pod: Pod) -> str:
        """What is wrong with what the claims ask for."""
        requests = 0
        for entry, claim in zip(pod.info.resource_claims, self._ledger.of(pod), strict=True):
            assert claim.seen
            name, spec, consumers = f"claim {quote(entry.name)}", claim.seen.spec, claim.seen.consumers
            if len(claim.holders) + len(consumers) >= MAX_CONSUMERS:
                uids = {*consumers, *(each.uid for each in claim.holders), pod.uid}
                if len(uids) > MAX_CONSUMERS:
                    return f"{name} is reserved for {MAX_CONSUMERS} pods, which is the most that Kubernetes allows"
            if claim.allocation:
                continue
            requests += len(spec.requests)
            for option in (option for options in spec.requests for option in options):
                if option.device_class not in self._inventory.classes:
                    return f"the DeviceClass {quote(option.device_class)} of {name} does not exist"
            if sum(min(option.number or 1 for option in options) for options in spec.requests) > MAX_DEVICES:
                return f"{name} asks for more than {MAX_DEVICES} devices, which is the most that Kubernetes allows"
        return f"the pod's claims have more than {MAX_REQUESTS} requests" if requests > MAX_REQUESTS else ""

    def filter(self, pod: Pod) -> Iterator[Check]:
        names, claims = [], []
        for entry, claim in zip(pod.info.resource_claims, self._ledger.of(pod), strict=True):
            if claim.allocation:
                yield from self._confine(quote(entry.name), claim)
            else:
                names.append(quote(entry.name))
                claims.append(claim)
        if claims:
            yield from self._serve(pod, names, claims)

    def _confine(self, name: str, claim: Claim) -> Iterator[Check]:
        cures = (*_CURES, claim.name)
        yield Check(self._reach(claim), f"out of reach of the devices of claim {name}", cures)
        if claim.promise and not claim.written:  # a nominee's may be its victims' still
            taken = self._ledger.taken(self._fits.view)
            if any(taken[device] > 1 for device in claim.promise.taken):
                yield Check(
                    ~self.cluster.nodes.present, f"waiting for the devices that are kept for claim {name}", cures
                )

    def _serve(self, pod: Pod, names: list[str], claims: list[Claim]) -> Iterator[Check]:
        demand, which = self._demand(pod, claims), f"claim {', '.join(names)}"
        fit = self._fits.fit(demand, self._fits.view)
        cures: tuple[Hashable, ...] = (*_CURES, *(claim.name for claim in claims if len(claim.users) > 1))
        if fit.errors:
            self._refuse_failed_selector(pod, fit, names)
        fits = fit.verdicts == Verdict.FITS.value
        yield Check(fits | self._could_fit(Demand(demand.specs)), f"without suitable devices for {which}", cures)
        if demand.limits:
            cause = f"whose devices for {which} would pass the max of its queue"
            cures += tuple(map(departure, pod.queue.path))
            yield Check(fits | self._could_fit(demand), cause, cures)
        past_bound = fit.verdicts == Verdict.PAST_BOUND.value
        blocker = self._blocker(demand)
        yield Check(~past_bound, f"on which the search for devices for {which} passed its bound", cures, blocker)
        yield Check(fits | past_bound, f"with too few free devices for {which}", cures, blocker)

    def _could_fit(self, demand: Demand) -> Mask:
        return np.not_equal(self._fits.fit(demand, View.EMPTY).verdicts, Verdict.LACKING.value)

    def _refuse_failed_selector(self, pod: Pod, fit: Fit, names: list[str]) -> None:
        """Unless it fails only on nodes that the pod could not use anyway."""
        nodes, rules = self.cluster.nodes, pod.info.constraints.node
        repelling = [value for values in nodes.untolerated(rules).values() for value in values]
        usable = nodes.selected_by(rules) & ~nodes.taints().among(repelling) & ~nodes.cordoned
        for row, error in fit.errors.items():
            if usable[row]:
                raise Refusal(f"claim {names[error.claim]}: {error}", *_CURES)

    def _blocker(self, demand: Demand) -> Callable[[Pod], int]:
        @cache
        def wanted(node: Node) -> tuple[set[DeviceID], int]:
            least = sum(spec.least.total() for spec in demand.specs)
            return self._fits.suitable(demand, node.row), least

        def in_the_way(other: Pod) -> int:
            """How many of the devices that are lacking it has."""
            if not (other.info.resource_claims and other.node):
                return 0
            (suitable, least), taken = wanted(other.node), self._ledger.taken(View.LATER)
            lacking = max(least - sum(each not in taken for each in suitable), 1)
            return min(sum(len(suitable & claim.counted[View.LATER]) for claim in self._ledger.of(other)), lacking)

        return in_the_way

    def post_filter(self, pod: Pod, checks: Sequence[Check]) -> str | None:
        if not checks:
            return None
        claims = list(self._ledger.of(pod))
        for claim in claims:
            if claim.seen and claim.seen.allocation and not claim.seen.consumers and not claim.holders:
                claim.strands = bool((self.cluster.nodes.present & ~self._reach(claim)).any())
        causes = self._fits.passed_over(self._demand(pod, [claim for claim in claims if not claim.allocation]))
        return ". ".join(f"Suitable devices {cause}" for cause in sorted(causes)) or None

    def score(self, pod: Pod) -> Numbers | None:
        """Prefers the nodes where `firstAvailable` falls back least."""
        claims = [claim for claim in self._ledger.of(pod) if not claim.allocation]
        if not any(claim.seen and claim.seen.spec.varies for claim in claims):
            return None
        return -self._fits.fit(self._demand(pod, claims), self._fits.view).fallbacks

    def _demand(self, pod: Pod, claims: list[Claim]) -> Demand:
        return Demand(tuple(claim.seen.spec for claim in claims if claim.seen), self._charges.limits(pod, claims))

    def _reach(self, claim: Claim) -> Mask:
        nodes, terms = self.cluster.nodes, claim.allocation.terms if claim.allocation else None
        return nodes.remembered(("devices", terms), lambda: nodes.matching(terms))

    # Holding devices

    def reserve(self, pod: Pod, node: Node) -> None:
        self.pre_filter(pod)
        if claims := self._hold_allocated(pod):
            choices = self._fits.choose(self._demand(pod, claims), node.row, self._ledger.taken(self._fits.view))
            if choices is None:
                self._let_go(pod)
                raise Refusal(f"node {node.name} no longer has devices for the pod's claims", *_CURES)
            self._hold(pod, claims, choices)

    def unreserve(self, pod: Pod, node: Node) -> None:
        self._let_go(pod)
        if not any(each.shape for each in pod.info.resolutions):  # it counts as placed
            self.cluster.unresolved.publish(pod)

    def _keep_devices(self, pod: Pod, node: Node) -> None:
        """For a pending pod whose room is kept beside pods that have yet to go: the devices that are free soonest."""
        try:
            self.pre_filter(pod)
        except Refusal:
            return
        claims = self._hold_allocated(pod)
        self._kept.add(pod)
        now, later = self._ledger.taken(View.NOW), self._ledger.taken(View.LATER)
        ends: dict[DeviceID, float] = {}
        for other in node.pods:
            for device in (device for claim in self._ledger.of(other) for device in claim.counted[View.LATER]):
                ends[device] = max(ends.get(device, 0), min(other.end, 1e18) if other.stage is BOUND else math.inf)

        def free_from(device: Device) -> float:
            return ends.get(device.id, math.inf) if device.id in later else float(device.id in now)

        demand = Demand(self._demand(pod, claims).specs)
        choices = self._fits.choose(demand, node.row, later, free_from)
        if choices := choices or self._fits.choose(demand, node.row, (), free_from):
            self._hold(pod, claims, choices)

    def _hold_allocated(self, pod: Pod) -> list[Claim]:
        """Returns the other claims."""
        self._let_go(pod)
        self._held[pod] = claims = list(self._ledger.of(pod))
        for claim in claims:
            if claim.allocation:
                self._ledger.hold(claim, pod, claim.allocation)
        return [claim for claim in claims if not claim.allocation]

    def _hold(self, pod: Pod, claims: list[Claim], choices: list[Choice]) -> None:
        given = Counter[str]()
        for index, claim in enumerate(claims):
            assert claim.seen
            allocation = allocation_of(
                claim.seen.spec, [each for each in choices if each.claim == index], self._inventory
            )
            self._ledger.hold(claim, pod, allocation)
            given += claim.seen.spec.classes_of(allocation.results)
        self._charges.note(pod, given)

    def _let_go(self, pod: Pod) -> None:
        self._kept.discard(pod)
        self._charges.withdraw(pod)
        for claim in self._held.pop(pod, ()):
            self._ledger.let_go(claim, pod)

    # Binding

    def permit(self, pod: Pod, node: Node) -> bool:
        """One write to a claim at a time, since each must name the version that the last one made."""
        if any(each.shape for each in pod.info.resolutions):  # it still counts as pending
            self.cluster.unresolved.publish(pod)
        self._verify(pod, node)
        return not any(claim.write and (claim.write.devices or claim.write.wanted) for claim in self._ledger.of(pod))

    def pre_bind(self, pod: Pod, node: Node) -> Iterator[Patch]:
        for claim in self._ledger.of(pod):
            if not self._is_reserved(claim, pod):
                together = [
                    each for each in claim.holders if each.stage is ASSUMED and pod.gang and each.gang is pod.gang
                ]
                yield from reserving(claim, together or [pod])
                self._ledger.dirty.mark(claim)

    def prepared(self, pod: Pod, node: Node) -> bool:
        self._verify(pod, node)
        for claim in self._ledger.of(pod):
            if not self._is_reserved(claim, pod):
                raise Refusal(f"ResourceClaim {quote(claim.name.name)} is no longer reserved for the pod")
        return True

    def undo_pre_bind(self, pod: Pod, node: Node) -> Iterator[Patch]:
        for claim in self._ledger.of(pod):
            if claim.write:
                claim.write.pods.discard(pod)
        self.cluster.unresolved.publish(pod)
        return self.on_unschedulable(pod)

    def on_unschedulable(self, pod: Pod) -> Iterator[Patch]:
        for claim in list(self._ledger.of(pod)):
            if not claim.undo:
                members = (each for each in claim.users if pod.gang and each.gang is pod.gang and each.stage is PENDING)
                claim.undo = giving_back(claim, {pod.uid, *(each.uid for each in members)})
            if claim.undo:
                self._ledger.dirty.mark(claim)
                for user in claim.users:
                    self.cluster.unresolved.publish(user)
            yield from claim.undo

    @staticmethod
    def _is_reserved(claim: Claim, pod: Pod) -> bool:
        return bool((claim.write and pod in claim.write.pods) or (claim.seen and pod.uid in claim.seen.consumers))

    def _verify(self, pod: Pod, node: Node) -> None:
        """Whatever led to the placement, no device is written into two claims."""
        for entry in pod.info.resource_claims:
            claim = self._ledger.claims.get(ClaimName(pod.info.namespace, entry.claim))
            name = f"ResourceClaim {quote(entry.claim)}"
            if not (claim and claim.seen and claim.allocation and pod in claim.holders) or claim.seen.deleted:
                raise Refusal(f"{name} has been deleted")
            terms = claim.allocation.terms
            if terms is not None and not any(term.matches(node.name, node.info.labels) for term in terms):
                raise Refusal(f"the devices of {name} cannot be reached from node {node.name}")
            if claim.write or not claim.seen.allocation:
                if (claim.write is None or claim.write.devices) and (device := self._ledger.written_elsewhere(claim)):
                    raise Refusal(f"device {device}, which was chosen for {name}, has been given to another claim")
                if not claim.written and not claim.allocation.taken <= self._inventory.slice_of.keys():
                    raise Refusal(f"a device that was chosen for {name} is gone")
