"""ResourceClaims, and the references to them in a pod. Claims that ask for the same share one `ClaimSpec`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from sys import intern
from typing import NamedTuple
from weakref import WeakValueDictionary

import orjson

from schedpolicy.api.decoding import is_whole
from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.quantity import milli
from schedpolicy.api.selectors import NodeTerm
from schedpolicy.api.syntax import quote
from schedpolicy.api.taints import Taint, Toleration
from schedpolicy.engine.objects.constraints import node_terms
from schedpolicy.engine.objects.resource_slices import DeviceID, Draw, Meter, expressions, qualified

FINALIZER = "resource.kubernetes.io/delete-protection"
# The API server's limits for one claim.
MAX_DEVICES, MAX_CONSUMERS = 32, 256

UNCOPYABLE = "has opaque parameters that are nested too deeply or are not valid Unicode, and so cannot be passed on"

_REQUEST_FIELDS = {
    *("name", "deviceClassName", "selectors", "allocationMode", "count", "adminAccess", "tolerations", "capacity")
}
_CONSTRAINT_FIELDS = {"requests", "matchAttribute", "distinctAttribute"}


class PodClaim(NamedTuple):
    """An entry of a pod's `resourceClaims`."""

    name: str
    claim: str  # the ResourceClaim's name; empty until one has been made from the template
    template: str
    group: str = ""  # the pod's PodGroup, which may own a claim from a template in the pod's place


def pod_claims(spec: Json, status: Json) -> tuple[PodClaim, ...]:
    """Lists each claim once, without the entries for which the controller says that none is needed."""
    group = str((spec.get("schedulingGroup") or {}).get("podGroupName") or "")
    made = {each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses") or ()}
    found: dict[object, PodClaim] = {}
    for entry in spec["resourceClaims"]:
        name, template = str(entry["name"]), str(entry.get("resourceClaimTemplateName") or "")
        claim = made.get(name, "") if template else entry["resourceClaimName"]
        if claim is not None:
            found.setdefault(claim or (name,), PodClaim(intern(name), str(claim), intern(template), group))
    return tuple(found.values())


class AttributeConstraint(NamedTuple):
    place: int  # in the claim's list
    attribute: str
    distinct: bool  # the devices must all differ in it, and not all agree


class Option(NamedTuple):
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    name: str  # as an allocation has it: `REQUEST` or `REQUEST/SUBREQUEST`
    device_class: str
    selectors: tuple[str, ...]
    number: int | None  # None for all that match
    admin: bool
    constraints: tuple[AttributeConstraint, ...]
    tolerations: tuple[Toleration, ...]
    capacity: tuple[tuple[str, int], ...]  # what it needs of each device, in thousandths

    def untolerated(self, taints: Iterable[Taint]) -> Taint | None:
        return next((taint for taint in taints if not any(each.tolerates(taint) for each in self.tolerations)), None)


@dataclass(frozen=True, eq=False)
class ClaimSpec:
    """What a claim asks for. `claim_spec` gives equal claims one object, so it is compared by identity."""

    requests: tuple[tuple[Option, ...], ...]
    config: tuple[Json, ...]
    fault: str  # why it cannot be allocated, after the claim's name
    least: Counter[str]  # by class: the devices that it takes whichever options are chosen
    varies: bool  # it may take more than that
    size: int  # as JSON

    @cached_property
    def options(self) -> list[Option]:
        """The options of all its requests."""
        return [option for options in self.requests for option in options]

    def classes_of(self, results: Iterable["Result"]) -> Counter[str]:
        """Counts the devices of each class in these results. A share counts as one, and admin access as none."""
        classes = {option.name: option.device_class for option in self.options}
        return Counter(classes[each.request] for each in results if not each.admin and each.request in classes)


class Share(NamedTuple):
    """A part of a device that allows several allocations."""

    device: DeviceID
    id: str
    consumed: Draw


Use = DeviceID | Share  # a device that a claim has whole, or its part of one


class Result(NamedTuple):
    request: str
    use: Use
    admin: bool

    @classmethod
    def parse(cls, raw: Json) -> "Result":
        device = DeviceID(raw["driver"], raw["pool"], raw["device"])
        if not raw.get("shareID"):
            return cls(raw["request"], device, bool(raw.get("adminAccess")))
        consumed = tuple(
            (Meter(*device, qualified(device.driver, name)), max(milli(amount), 0))
            for name, amount in (raw.get("consumedCapacity") or {}).items()
        )
        return cls(raw["request"], Share(device, raw["shareID"], consumed), bool(raw.get("adminAccess")))


class Allocation(NamedTuple):
    results: tuple[Result, ...]
    terms: tuple[NodeTerm, ...] | None  # where the devices can be reached
    fault: str  # why no pod can be bound with it, after the claim's name
    text: bytes  # all of it, as JSON
    taken: frozenset[Use]  # what no other claim may have

    @classmethod
    def parse(cls, raw: Json) -> "Allocation":
        listed = (raw.get("devices") or {}).get("results") or ()
        fault = _unsupported("binding conditions") if any(each.get("bindingConditions") for each in listed) else ""
        text = bytes(memoryview(orjson.dumps(raw)))  # the buffer that orjson returns is never smaller than a kibibyte
        results = tuple(map(Result.parse, listed))
        taken = frozenset([each.use for each in results if not each.admin])
        return cls(results, node_terms(raw.get("nodeSelector")), fault, text, taken)


class Consumer(NamedTuple):
    """An entry of `reservedFor`."""

    uid: str
    name: str
    resource: str = "pods"
    group: str = ""

    def json(self) -> Json:
        group = {"apiGroup": self.group} if self.group else {}
        return group | {"resource": self.resource, "name": self.name, "uid": self.uid}


class ResourceClaim(NamedTuple):
    uid: str
    version: str
    controller: str  # its uid
    deleted: bool
    finalizers: tuple[str, ...]
    spec: ClaimSpec
    allocation: Allocation | None
    consumers: dict[str, Consumer]  # by uid
    group: str  # its controller's name, if that is one of Kubernetes' PodGroups

    @classmethod
    def parse(cls, raw: Json) -> "ResourceClaim":
        meta, status = raw["metadata"], raw.get("status") or {}
        owner = controller_of(meta) or {}
        of_group = owner.get("kind") == "PodGroup" and str(owner.get("apiVersion")).startswith("scheduling.k8s.io/")
        return cls(
            meta.get("uid", ""),
            meta.get("resourceVersion", ""),
            owner.get("uid", ""),
            bool(meta.get("deletionTimestamp")),
            tuple(map(intern, meta.get("finalizers") or ())),
            claim_spec(raw["spec"]),
            None if status.get("allocation") is None else Allocation.parse(status["allocation"]),
            {
                each["uid"]: Consumer(each["uid"], each["name"], intern(each["resource"]), each.get("apiGroup") or "")
                for each in status.get("reservedFor") or ()
            },
            owner["name"] if of_group else "",
        )


_known: WeakValueDictionary[bytes, ClaimSpec] = WeakValueDictionary()


def claim_spec(raw: Json) -> ClaimSpec:
    devices = raw.get("devices") or {}
    found = _known.get(key := orjson.dumps(devices))
    if found is None:
        found = _known[key] = _parse(devices, len(key))
    return found


def _parse(devices: Json, size: int) -> ClaimSpec:
    constraints, config = devices.get("constraints") or (), tuple(devices.get("config") or ())
    unknown = [field for each in constraints for field in each if field not in _CONSTRAINT_FIELDS]
    requests, least = [], Counter[str]()
    for request in devices.get("requests") or ():
        name = request["name"]
        ways = {f"{name}/{each['name']}": each for each in request.get("firstAvailable") or ()}
        ways = ways or {name: request["exactly"]}
        unknown += [field for each in ways.values() for field in each if field not in _REQUEST_FIELDS]
        requests.append(options := tuple(_option(*each, constraints) for each in ways.items()))
        if len({option.device_class for option in options}) == 1 and not options[0].admin:
            least[options[0].device_class] += min(option.number or 1 for option in options)
    if unknown:
        fault = _unsupported(f"the field {quote(unknown[0])}")
    elif any(amount < 0 for options in requests for option in options for _, amount in option.capacity):
        fault = "asks for a negative capacity"
    else:
        fault = "" if all(map(is_whole, config)) else UNCOPYABLE
    varies = any(len(options) > 1 or options[0].number is None for options in requests)
    return ClaimSpec(tuple(requests), config, fault, least, varies, size)


def _option(name: str, raw: Json, constraints: Iterable[Json]) -> Option:
    mode, count = raw.get("allocationMode") or "ExactCount", int(raw.get("count") or 1)
    if mode not in ("ExactCount", "All") or count < 1:
        raise ValueError(f"request {quote(name)} must have the allocationMode All, or ExactCount and a count above 0")
    binding = (
        AttributeConstraint(place, str(each[field]), field == "distinctAttribute")
        for place, each in enumerate(constraints)
        for field in ("matchAttribute", "distinctAttribute")
        if field in each and is_meant(name, each.get("requests"))
    )
    return Option(
        name,
        str(raw["deviceClassName"]),
        expressions(raw),
        None if mode == "All" else count,
        bool(raw.get("adminAccess")),
        tuple(binding),
        tuple(map(Toleration.parse, raw.get("tolerations") or ())),
        tuple((key, milli(amount)) for key, amount in ((raw.get("capacity") or {}).get("requests") or {}).items()),
    )


def _unsupported(feature: str) -> str:
    return f"needs {feature}, which this scheduler does not support"


def is_meant(option: str, requests: list[str] | None) -> bool:
    """Whether a constraint or a configuration with this list of requests applies to the option."""
    return not requests or option in requests or option.partition("/")[0] in requests
