"""Gives a pod its devices when a trial puts it on a node, and keeps some for a pod for which room is kept."""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.pods import BOUND, KEPT
from schedpolicy.engine.objects.resource_slices import Device, DeviceID
from schedpolicy.engine.plugins.dynamic_resources.charges import Charges
from schedpolicy.engine.plugins.dynamic_resources.checks import CURES, Checks
from schedpolicy.engine.plugins.dynamic_resources.extended import ServedResources
from schedpolicy.engine.plugins.dynamic_resources.fits import Demand, Fits
from schedpolicy.engine.plugins.dynamic_resources.ledger import Claim, Draft, View
from schedpolicy.engine.plugins.dynamic_resources.search import Choice
from schedpolicy.engine.plugins.dynamic_resources.usage import device_of
from schedpolicy.engine.plugins.dynamic_resources.writes import allocation_of
from schedpolicy.engine.plugins.interface import Node, Pod, Refusal

_NEVER = 1e18  # later than any end that is known, and sooner than that of a pod which is not bound


class Holding:
    """Makes pods the holders of their claims, each claim with the allocation that it has or is promised.

    A pod for which room was kept gets the same devices again if it can. Otherwise a trial that lifts two nominees and
    puts them back could give one the device that the other's victim is leaving.
    """

    def __init__(self, fits: Fits, checks: Checks, charges: Charges, served: ServedResources) -> None:
        self.unreserved: set[Pod] = set()  # those that hold devices without a `reserve`
        self._fits, self._checks, self._charges, self._served = fits, checks, charges, served
        self._inventory, self._ledger = fits.inventory, fits.ledger
        self._kept: dict[Pod, set[DeviceID]] = {}  # what each had when room was last kept for it

    def reserve(self, pod: Pod, node: Node) -> None:
        """Gives the pod devices that are free. Raises `Refusal`."""
        claims, draft = self._hold_allocated(pod, node)
        if claims or draft:
            kept, demand = self._kept.get(pod), self._checks.demand(pod, claims, draft)
            order = (lambda device: (device.id not in kept,)) if kept else None
            choices = self._fits.choose(demand, node.row, self._fits.view, order)
            if choices is None:
                self.let_go(pod)
                raise Refusal(f"node {node.name} no longer has devices for the pod's claims", *CURES)
            self._hold(pod, claims, draft, choices)

    def keep(self, pod: Pod, node: Node) -> None:
        """Gives the devices that are free soonest to a pending pod whose room is kept beside pods yet to go."""
        with suppress(Refusal):
            claims, draft = self._hold_allocated(pod, node)
            self.unreserved.add(pod)
            if claims or draft:
                demand, order = self._checks.demand(pod, claims, draft), self._soonest(pod, node)
                choices = self._fits.choose(demand, node.row, View.LATER, order)
                if choices := choices or self._fits.choose(Demand(demand.specs), node.row, View.EMPTY, order):
                    self._hold(pod, claims, draft, choices)

    def let_go(self, pod: Pod) -> None:
        """Takes its devices from the pod. If room was kept for it, they are remembered as its first choice."""
        if pod.node and pod.occupancy & KEPT and (claims := self._ledger.held.get(pod)):
            self._kept[pod] = {device_of(use) for each in claims if each.allocation for use in each.allocation.taken}
        self.unreserved.discard(pod)
        self._charges.withdraw(pod)
        self._ledger.let_go(pod)

    def forget(self, pod: Pod) -> None:
        self.let_go(pod)
        self._kept.pop(pod, None)

    def _hold_allocated(self, pod: Pod, node: Node) -> tuple[list[Claim], Draft | None]:
        """Holds the claims that have devices. Returns the listed claims that have none, and such a draft."""
        self._checks.refuse(pod)
        self.let_go(pod)
        listed, draft = self._ledger.listed_by(pod), self._served.draft(pod, node)
        if draft and (own := self._ledger.claims.get(draft.name)) and own.seen:
            if own.seen.deleted or own in listed or not draft.is_met_by(own.seen, pod):
                name = quote(own.name.name)
                raise Refusal(f"ResourceClaim {name} is in the way of the pod's own of that name", own.name)
            if own.allocation:
                listed, self._ledger.drafts[pod], draft = [*listed, own], draft, None
        for claim in listed:
            if claim.allocation:
                self._ledger.hold(claim, pod, claim.allocation)
        return [claim for claim in listed if not claim.allocation], draft

    def _hold(self, pod: Pod, claims: list[Claim], draft: Draft | None, choices: list[Choice]) -> None:
        """Promises the claims, and after them the draft, what the search has chosen."""
        specs = {claim: claim.spec for claim in claims}
        if draft:
            specs[self._ledger.named(draft.name)], self._ledger.drafts[pod] = draft.spec, draft
        for index, (claim, spec) in enumerate(specs.items()):
            own = [each for each in choices if each.claim == index]
            self._ledger.hold(claim, pod, allocation_of(claim.name, spec, own, self._inventory))
        self._charges.note(pod, claims)

    def _soonest(self, pod: Pod, node: Node) -> Callable[[Device], tuple[float, ...]]:
        """Returns a key that sorts devices by when they, and the counters that they need, will be free."""
        now, later = self._ledger.supply(View.NOW), self._ledger.supply(View.LATER)
        kept, ends = self._kept.get(pod, ()), dict[Hashable, float]()  # by device and by meter
        for other in node.pods:
            end = min(other.end, _NEVER) if other.stage is BOUND else math.inf
            for use in (use for claim in self._ledger.of(other) for use in claim.counted[View.LATER]):
                for key in (device_of(use), *(meter for meter, _ in self._inventory.drawn_by(use))):
                    ends[key] = max(ends.get(key, 0), end)

        def free_from(device: Device) -> tuple[float, ...]:
            awaited: list[Hashable] = [device.id] if device.id in later.in_use else []
            awaited += [each for each, amount in later.counters_for(device) if amount > later.left(each)]
            leaving = device.id in now.in_use or not now.covers(device.counters)
            return max((ends.get(each, math.inf) for each in awaited), default=0), device.id not in kept, leaving

        return free_from
