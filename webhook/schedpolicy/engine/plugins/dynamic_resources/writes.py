"""The patches for a claim. Each names the version that it is meant for, so that none overwrites what was not seen."""

import uuid
from collections.abc import Collection, Sequence

import orjson

from schedpolicy.api.names import Json
from schedpolicy.engine.kinds import RESOURCE_CLAIM
from schedpolicy.engine.objects.requests import quantity
from schedpolicy.engine.objects.resource_claims import FINALIZER, Allocation, ClaimSpec, Consumer, Option, is_meant
from schedpolicy.engine.objects.resource_slices import Device
from schedpolicy.engine.plugins.dynamic_resources.inventory import Inventory
from schedpolicy.engine.plugins.dynamic_resources.ledger import NOTHING, Claim, ClaimRef, Write
from schedpolicy.engine.plugins.dynamic_resources.search import Choice
from schedpolicy.engine.plugins.dynamic_resources.usage import consumption
from schedpolicy.engine.plugins.interface import Patch, Pod


def allocation_of(name: ClaimRef, spec: ClaimSpec, choices: Sequence[Choice], inventory: Inventory) -> Allocation:
    """Builds the claim's allocation, with the configuration of the chosen options' classes, and then its own."""
    results = [_result(name, option, device) for _, option, devices in choices for device in devices]
    requests: dict[str, list[str]] = {}
    for choice in choices:
        requests.setdefault(choice.option.device_class, []).append(choice.option.name)
    config = [
        {"source": "FromClass", "requests": names, **each}
        for device_class, names in requests.items()
        for each in inventory.classes[device_class].config
    ]
    config += [
        {"source": "FromClaim", **each}
        for each in spec.config
        if not each.get("requests") or any(is_meant(choice.option.name, each["requests"]) for choice in choices)
    ]
    raw: Json = {"devices": {"results": results} | ({"config": config} if config else {})}
    term: Json = {}
    for each in {inventory.slice_of[device.id]: None for choice in choices for device in choice.devices}:
        if each.node:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [each.node]}]}
            break
        for field, requirements in each.selector.items():
            term[field] = [*term.get(field, ()), *(one for one in requirements if one not in term.get(field, ()))]
    return Allocation.parse(raw | ({"nodeSelector": {"nodeSelectorTerms": [term]}} if term else {}))


def _result(claim: ClaimRef, option: Option, device: Device) -> Json:
    driver, pool, name = device.id
    result: Json = {"request": option.name, "driver": driver, "pool": pool, "device": name}
    if option.admin:
        result["adminAccess"] = True
    if option.tolerations:  # the controller that evicts for a taint reads only this copy
        result["tolerations"] = [each.json() for each in option.tolerations]
    if device.shared:
        result["shareID"] = str(uuid.uuid5(uuid.NAMESPACE_URL, "/".join((*claim, option.name, *device.id))))
        amounts = dict(consumption(option, device) or ())
        if consumed := {each.written: _quantity(amounts[each.meter]) for each in device.consumable}:
            result["consumedCapacity"] = consumed
    return result


def _quantity(thousandths: int) -> str:
    return f"{thousandths}m" if thousandths % 1000 else quantity("memory", thousandths // 1000)


def reserving(claim: Claim, pods: Sequence[Pod]) -> list[Patch]:
    """Reserves the claim for the pods, with its promised allocation if it has none. Notes the write in the claim."""
    seen, allocation = claim.seen, claim.allocation
    assert seen and allocation
    consumers = seen.consumers | {pod.uid: Consumer(pod.uid, pod.name) for pod in pods}
    status: Json = {"reservedFor": [each.json() for each in consumers.values()]}
    protect = not seen.allocation and FINALIZER not in seen.finalizers
    if not seen.allocation:
        status["allocation"] = orjson.loads(allocation.text)
    claim.write = Write(seen.version, protect, NOTHING if seen.allocation else allocation.taken, set(pods))
    return [*([_finalizer(claim, True)] if protect else ()), _patch(claim, {}, status)]


def giving_back(claim: Claim, uids: Collection[str]) -> tuple[Patch, ...]:
    """Ends these pods' reservations. The last takes the allocation with it."""
    seen = claim.seen
    if seen and claim.write and claim.unsettled:
        # Only a new version makes it certain that the write will not land, and a patch that changes nothing makes none.
        return (*([] if FINALIZER in seen.finalizers else [_finalizer(claim, True)]), _finalizer(claim, False))
    if seen and FINALIZER in seen.finalizers and not (seen.allocation or claim.write or claim.holders):
        return (_finalizer(claim, False),)  # which also stops an allocation that a former leader has sent
    if not seen or (seen.consumers.keys().isdisjoint(uids) and not claim.strands):
        return ()
    if others := [each.json() for uid, each in seen.consumers.items() if uid not in uids]:
        return (_patch(claim, {}, {"reservedFor": others}),)
    return (_patch(claim, {}, {"reservedFor": None, "allocation": None, "devices": None}),)


def _finalizer(claim: Claim, present: bool) -> Patch:
    others = [each for each in claim.seen.finalizers if each != FINALIZER] if claim.seen else []
    return _patch(claim, {"finalizers": [*others, FINALIZER] if present else others or None})


def _patch(claim: Claim, metadata: Json, status: Json | None = None) -> Patch:
    assert claim.seen
    body = {"metadata": metadata | {"resourceVersion": claim.seen.version}} | ({"status": status} if status else {})
    return Patch(RESOURCE_CLAIM.name, *claim.name, body, "status" if status else "")
