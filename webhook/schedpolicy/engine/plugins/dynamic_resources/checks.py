"""Tells on which nodes a pod can have its devices, and why not on the others."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from schedpolicy.api.decoding import is_whole
from schedpolicy.api.syntax import quote
from schedpolicy.engine.events import departure
from schedpolicy.engine.kinds import DEVICE_CLASS, DEVICE_TAINT_RULE, RESOURCE_CLAIM, RESOURCE_SLICE, Unavailable
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.objects.resource_claims import MAX_CONSUMERS, MAX_DEVICES, UNCOPYABLE, ClaimSpec, PodClaim, Use
from schedpolicy.engine.objects.resource_slices import DeviceID, Meter
from schedpolicy.engine.plugins.dynamic_resources.charges import Charges
from schedpolicy.engine.plugins.dynamic_resources.extended import ServedResources
from schedpolicy.engine.plugins.dynamic_resources.fits import Demand, Fit, Fits, Verdict
from schedpolicy.engine.plugins.dynamic_resources.ledger import Claim, ClaimRef, Draft, View
from schedpolicy.engine.plugins.dynamic_resources.search import MAX_REQUESTS
from schedpolicy.engine.plugins.dynamic_resources.usage import device_of
from schedpolicy.engine.plugins.interface import Change, Check, Cluster, Mask, Node, Numbers, Pod, Refusal

KINDS = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM, DEVICE_TAINT_RULE)
CURES = (Change.DEVICES, Change.NODE)
_HOST = "kubernetes.io/hostname"
_GIVEN_BACK = "is being given back, to be allocated anew"


class _Need(NamedTuple):
    """What a pod still needs allocated on some of the nodes."""

    nodes: Mask
    claims: list[Claim]
    demand: Demand
    names: list[str]  # of each of the demand's specs, for messages


class Checks:
    """Answers the plugin's questions about one pod. It changes no claim, and holds nothing."""

    def __init__(self, cluster: Cluster, fits: Fits, charges: Charges, served: ServedResources) -> None:
        self._cluster, self._fits, self._charges, self._served = cluster, fits, charges, served
        self._inventory, self._ledger = fits.inventory, fits.ledger

    # What keeps a pod from every node

    def refuse(self, pod: Pod) -> None:
        """Raises `Refusal` if no node can do."""
        if not (pod.info.resource_claims or pod.info.extended):
            return
        for kind in KINDS:
            cause = self._cluster.unavailable.get(kind.name)
            if cause and not (kind is DEVICE_TAINT_RULE and cause is Unavailable.NOT_INSTALLED):
                lacking = f"this cluster does not serve {kind.api_version}, which came with Kubernetes 1.34"
                why = lacking if cause is Unavailable.NOT_INSTALLED else f"{cause}: {kind.name}"
                need = "has resourceClaims" if pod.info.resource_claims else "needs devices"
                raise Refusal(f"the pod {need}, but {why}", kind)
        for entry in pod.info.resource_claims:
            if fault := self.claim_fault(pod, entry):
                raise Refusal(fault, ClaimRef(pod.info.namespace, entry.claim))
        if (extended := self._ledger.extended(pod)) and extended.unsettled:
            raise Refusal(f"ResourceClaim {quote(extended.name.name)} {_GIVEN_BACK}", extended.name)
        if fault := self._demand_fault(pod):
            raise Refusal(fault, *CURES, *(claim.name for claim in self._ledger.of(pod)))

    def claim_fault(self, pod: Pod, entry: PodClaim) -> str:
        """Says what is wrong with one of the pod's claims as an object, if anything is."""
        if not entry.claim:
            return f"no ResourceClaim has been made yet from the ResourceClaimTemplate {quote(entry.template)}"
        claim = self._ledger.claims.get(ClaimRef(pod.info.namespace, entry.claim))
        if not (claim and (seen := claim.seen)):
            fault = "does not exist"
        elif seen.deleted:
            fault = "is being deleted"
        elif entry.template and seen.controller != pod.uid and not (entry.group and entry.group == seen.group):
            fault = "was not created for this pod"
        elif claim.unsettled:
            fault = _GIVEN_BACK
        elif not (fault := (seen.allocation or seen.spec).fault):
            return ""
        return f"ResourceClaim {quote(entry.claim)} {fault}"

    def _demand_fault(self, pod: Pod) -> str:
        """Says what is wrong with what the pod's claims ask for, if anything is."""
        requests = 0
        for entry, claim in zip(pod.info.resource_claims, self._ledger.listed_by(pod), strict=True):
            assert claim.seen
            name, spec, consumers = f"claim {quote(entry.name)}", claim.seen.spec, claim.seen.consumers
            if len(claim.holders) + len(consumers) >= MAX_CONSUMERS:
                uids = {*consumers, *(each.uid for each in claim.holders), pod.uid}
                if len(uids) > MAX_CONSUMERS:
                    return f"{name} is reserved for {MAX_CONSUMERS} pods, which is the most that Kubernetes allows"
            if claim.allocation:
                continue
            requests += len(spec.requests)
            if fault := self._spec_fault(spec, name):
                return fault
        return f"the pod's claims have more than {MAX_REQUESTS} requests" if requests > MAX_REQUESTS else ""

    def _spec_fault(self, spec: ClaimSpec, name: str) -> str:
        for option in spec.options:
            found = self._inventory.classes.get(option.device_class)
            if not (found and all(map(is_whole, found.config))):
                fault = UNCOPYABLE if found else "does not exist"
                return f"the DeviceClass {quote(option.device_class)} of {name} {fault}"
        if sum(min(option.number or 1 for option in options) for options in spec.requests) > MAX_DEVICES:
            return f"{name} asks for more than {MAX_DEVICES} devices, which is the most that Kubernetes allows"
        return ""

    # Node by node

    def filter(self, pod: Pod) -> Iterator[Check]:
        """Keeps the pod within reach of its allocated claims, and to the nodes where the others can be allocated."""
        for entry, claim in zip(pod.info.resource_claims, self._ledger.listed_by(pod), strict=True):
            if claim.allocation:
                yield from self._confine(f"claim {quote(entry.name)}", claim)
        if (extended := self._ledger.extended(pod)) and extended.allocation:
            yield from self._confine(name := f"ResourceClaim {quote(extended.name.name)}", extended)
            for nodes, draft in self._served.by_nodes(pod):
                if not draft or draft.name != extended.name:
                    yield Check(~nodes, f"where the pod would not use {name}", (*CURES, extended.name))
        for need in self._needs(pod):
            for check in self._serve(pod, need):
                yield check._replace(passes=check.passes | ~need.nodes) if pod.info.extended else check

    def passed_over(self, pod: Pod) -> str:
        """Says why devices that pass the selectors are given to none of the pod's claims."""
        causes = sorted({cause for need in self._needs(pod) for cause in self._fits.passed_over(need.demand)})
        return ". ".join(f"Suitable devices {cause}" for cause in causes[:5])

    def scores(self, pod: Pod) -> Numbers | None:
        """Prefers the nodes that could hold all of a gang that shares a claim, and then those with fewest fallbacks."""
        scores: Numbers | None = None
        claims = [claim for claim in self._ledger.listed_by(pod) if claim.seen and not claim.allocation]
        if any(claim.spec.varies for claim in claims):
            scores = np.zeros(self._cluster.nodes.size, np.int64)
            for need in self._needs(pod):
                scores -= self._fits.fit(need.demand, self._fits.view).fallbacks * need.nodes
        for claim in claims:
            if pod.gang and len(claim.users) > 1 and _HOST in self._reach_keys(claim):
                sharers = [each for each in claim.users if each.gang is pod.gang and not each.node]
                total, nodes = total_of(each.info.own_request for each in sharers), self._cluster.nodes
                holds = np.all([nodes.room(name, self._cluster.later) >= total[name] for name in total], axis=0)
                scores = holds * (MAX_REQUESTS * MAX_DEVICES) + (0 if scores is None else scores)
        return scores

    def shared_reach(self, members: Sequence[Pod]) -> tuple[tuple[str, ...], set[Pod]]:
        """Finds the most members that share a claim with no devices yet, and the node labels that bound its reach."""
        sharers: dict[Claim, set[Pod]] = {}
        for pod in members:
            for claim in self._ledger.listed_by(pod):
                if len(claim.users) > 1 and claim.seen and not claim.allocation:
                    sharers.setdefault(claim, set()).add(pod)
        for claim, pods in sorted(sharers.items(), key=lambda each: -len(each[1])):
            if len(pods) > 1 and (keys := self._reach_keys(claim)):
                return keys, pods
        return (), set()

    def reach(self, claim: Claim) -> Mask:
        """The nodes from which the claim's devices can be reached."""
        nodes, terms = self._cluster.nodes, claim.allocation.terms if claim.allocation else None
        return nodes.remembered(("devices", terms), lambda: nodes.matching(terms))

    def demand(self, pod: Pod, claims: list[Claim], draft: Draft | None) -> Demand:
        """What must be allocated together for these listed claims and for the draft, within every limit."""
        specs, drafted = tuple(claim.spec for claim in claims), draft.spec if draft else None
        return Demand((*specs, drafted) if drafted else specs, self._charges.limits(pod, claims, drafted))

    def _reach_keys(self, claim: Claim) -> tuple[str, ...]:
        """Returns the labels of nodes that decide where the devices that the claim could get are reached."""
        keys = set[str]()
        for each in self._fits.slices_for(claim.spec):
            if each.node:
                return (_HOST,)
            keys.update(one.key for term in each.terms or () for one in term.expressions if one.operator == "In")
        return tuple(sorted(keys))

    def _needs(self, pod: Pod) -> Iterator[_Need]:
        """Yields what is yet to be allocated, for each set of nodes on which the pod would need the same."""
        listed = zip(pod.info.resource_claims, self._ledger.listed_by(pod), strict=False)
        open_ones = {claim: f"claim {quote(entry.name)}" for entry, claim in listed if not claim.allocation}
        claims, names = list(open_ones), list(open_ones.values())
        extended = self._ledger.extended(pod)
        groups = (
            [(self._cluster.nodes.present, None)] if extended and extended.allocation else self._served.by_nodes(pod)
        )
        for nodes, draft in groups:
            if claims or draft:
                resources = [", ".join(draft.resources)] if draft else []
                yield _Need(nodes, claims, self.demand(pod, claims, draft), names + resources)

    def _confine(self, name: str, claim: Claim) -> Iterator[Check]:
        """Yields the checks for a claim that has its devices, or is promised them."""
        cures = (*CURES, claim.name)
        yield Check(self.reach(claim), f"out of reach of the devices of {name}", cures)
        # What is promised to a nominee may be its victims' still.
        if claim.promise and not claim.written and self._ledger.supply(self._fits.view).overused(claim.promise.taken):
            yield Check(~self._cluster.nodes.present, f"waiting for the devices that are kept for {name}", cures)

    def _serve(self, pod: Pod, need: _Need) -> Iterator[Check]:
        """Yields a check for each reason why a node may be unable to meet the need, the most lasting first."""
        demand, which = need.demand, ", ".join(need.names).replace(", claim ", ", ")
        cures: tuple[Hashable, ...] = (*CURES, *(claim.name for claim in need.claims if len(claim.users) > 1))
        if len(demand.specs) > len(need.claims) and (fault := self._spec_fault(demand.specs[-1], need.names[-1])):
            yield Check(~self._cluster.nodes.present, f"where {fault}", cures)
            return
        fit = self._fits.fit(demand, self._fits.view)
        if fit.errors:
            self._refuse_failed_selector(pod, fit, need)
        fits = fit.verdicts == Verdict.FITS.value
        yield Check(fits | self._could_fit(Demand(demand.specs)), f"without suitable devices for {which}", cures)
        if demand.limits:
            passed = "guarantee or max" if self._cluster.surplus_limit else "max"
            cause = f"whose devices for {which} would pass the {passed} of its queue"
            cures += tuple(map(departure, pod.queue.path))
            yield Check(fits | self._could_fit(demand), cause, cures)
        past_bound = fit.verdicts == Verdict.PAST_BOUND.value
        blocker = self._blocker(demand)
        yield Check(~past_bound, f"on which the search for devices for {which} passed its bound", cures, blocker)
        yield Check(fits | past_bound, f"with too few free devices for {which}", cures, blocker)

    def _could_fit(self, demand: Demand) -> Mask:
        return np.not_equal(self._fits.fit(demand, View.EMPTY).verdicts, Verdict.LACKING.value)

    def _refuse_failed_selector(self, pod: Pod, fit: Fit, need: _Need) -> None:
        """Raises `Refusal`, unless the selector fails only on nodes that the pod could not use anyway."""
        nodes, rules = self._cluster.nodes, pod.info.constraints.node
        repelling = [value for values in nodes.untolerated(rules).values() for value in values]
        usable = nodes.selected_by(rules) & ~nodes.taints().among(repelling) & ~nodes.cordoned
        for row, error in fit.errors.items():
            if usable[row] and need.nodes[row]:
                raise Refusal(f"{need.names[error.claim]}: {error}", *CURES)

    def _blocker(self, demand: Demand) -> Callable[[Pod], int]:
        """Returns the function that tells preemption how far evicting a pod would go toward the demand."""
        wanted: dict[Node, tuple[set[DeviceID], set[Meter]]] = {}  # the suitable devices, and their counters

        def in_the_way(other: Pod) -> int:
            """Counts the suitable devices that the pod has, or whose counters it uses, up to the number lacking."""
            if not (other.node and (claims := self._ledger.of(other))):
                return 0
            if other.node not in wanted:
                found = self._fits.suitable(demand, other.node.row)
                meters = {meter for each in found for meter, _ in each.counters}
                wanted[other.node] = {each.id for each in found}, meters
            (suitable, counters), taken = wanted[other.node], self._ledger.supply(View.LATER).in_use
            least = sum(spec.least.total() for spec in demand.specs)
            lacking = max(least - sum(each not in taken for each in suitable), 1)

            def competes(use: Use) -> bool:
                return device_of(use) in suitable or any(each in counters for each, _ in self._inventory.drawn_by(use))

            return min(sum(competes(use) for claim in claims for use in claim.counted[View.LATER]), lacking)

        return in_the_way
