"""The devices that drivers publish in ResourceSlices, the classes that group them, and the rules that taint them."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from sys import intern
from typing import NamedTuple

from schedpolicy.api.claims import ServingClass
from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.selectors import NodeTerm
from schedpolicy.api.taints import Taint
from schedpolicy.engine.objects.constraints import node_terms

PoolName = tuple[str, str]  # a driver, and its name for the pool


class DeviceID(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Meter(NamedTuple):
    """An amount that allocations use up together: a counter of a pool, or a capacity of a shared device."""

    driver: str
    pool: str
    holder: str  # the counter set, or the device
    name: str  # only that of a capacity has a domain


Draw = tuple[tuple[Meter, int], ...]  # what is used of some meters, in thousandths


class Value(NamedTuple):
    """An attribute or a capacity."""

    type: str  # `int`, `bool`, `string`, `version` or `quantity`
    value: int | str


class Capacity(NamedTuple):
    """A capacity of a shared device, with the driver's policy for requests. Amounts are in thousandths."""

    meter: Meter
    written: str  # its name in the slice, which an allocation must repeat
    total: int
    default: int  # for a request that names no amount
    choices: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0

    def granted(self, asked: int | None) -> int | None:
        """Rounds a request up to what the policy allows. Returns None if it allows nothing so large."""
        if asked is None:
            return self.default
        if self.choices:
            return min((each for each in self.choices if each >= asked), default=None)
        amount = max(asked, self.least)
        if self.step:
            amount += (self.least - amount) % self.step
        return amount if self.most is None or amount <= self.most else None


@dataclass(frozen=True, slots=True, eq=False)
class Device:
    id: DeviceID
    # Both are by `DOMAIN/NAME`.
    attributes: dict[str, Value]
    capacity: dict[str, Value]
    needs: str  # a feature without which it cannot be allocated, and that the scheduler lacks
    taints: tuple[Taint, ...] = ()  # those of its own that keep claims off it
    counters: Draw = ()  # what it uses of its pool's counters while it is allocated
    shared: bool = False  # several requests may have it, each with a part of its `consumable` capacities
    consumable: tuple[Capacity, ...] = ()


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class ResourceSlice:
    """A slice. One whose devices each say where they can be reached has `parts`, which stand in for it in its pool."""

    pool: PoolName
    generation: int
    pool_size: int  # in slices
    devices: tuple[Device, ...]
    counters: Draw = ()  # those that it gives to its pool
    node: str = ""
    terms: tuple[NodeTerm, ...] | None = ()  # if it has no node; None for all nodes
    selector: Json = field(default_factory=dict)  # the one term, as it is written
    parts: tuple["ResourceSlice", ...] = ()

    @classmethod
    def parse(cls, raw: Json) -> "ResourceSlice":
        spec = raw["spec"]
        pool, listed = (intern(spec["driver"]), intern(spec["pool"]["name"])), spec.get("devices") or ()
        devices = tuple(_device(pool, each) for each in listed)
        whole = cls(
            pool,
            int(spec["pool"].get("generation") or 0),
            int(spec["pool"]["resourceSliceCount"]),
            devices,
            _counters(pool, spec.get("sharedCounters"), "name"),
        )
        if not spec.get("perDeviceNodeSelection"):
            return whole._reached_as(_reach(spec))
        runs = groupby(zip(listed, devices, strict=True), key=lambda pair: _reach(pair[0]))
        parts = (replace(whole, devices=tuple(one for _, one in run))._reached_as(reach) for reach, run in runs)
        return replace(whole, parts=tuple(parts))

    def _reached_as(self, reach: tuple[str, Json | None]) -> "ResourceSlice":
        node, selector = reach
        if selector and len(selector["nodeSelectorTerms"]) != 1:
            raise ValueError("its nodeSelector must have exactly one term")
        term = selector["nodeSelectorTerms"][0] if selector else {}
        return replace(self, node=node, terms=node_terms(selector), selector=term)


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    config: tuple[Json, ...]
    serving: ServingClass

    @classmethod
    def parse(cls, raw: Json) -> "DeviceClass":
        spec = raw.get("spec") or {}
        return cls(expressions(spec), tuple(spec.get("config") or ()), ServingClass.parse(raw))


class TaintRule(NamedTuple):
    """A DeviceTaintRule. It taints the devices that agree with each of its other fields that is set."""

    taint: Taint
    driver: str | None
    pool: str | None
    device: str | None
    device_class: str | None  # only Kubernetes 1.33 and 1.34 have this and the next
    selectors: tuple[str, ...]

    @classmethod
    def parse(cls, raw: Json) -> "TaintRule | None":
        """Reads a rule. Returns None for one without a selector, which selects no device; an empty one selects all."""
        if (chosen := raw["spec"].get("deviceSelector")) is None:
            return None
        driver, pool, device, device_class = map(chosen.get, ("driver", "pool", "device", "deviceClassName"))
        return cls(Taint.parse(raw["spec"]["taint"]), driver, pool, device, device_class, expressions(chosen))


def expressions(holder: Json) -> tuple[str, ...]:
    return tuple(str(each["cel"]["expression"]) for each in holder.get("selectors") or ())


def qualified(driver: str, name: str) -> str:
    """The name of an attribute or a capacity, with the driver's domain if it has no other."""
    return intern(name if "/" in name else f"{driver}/{name}")


def _reach(holder: Json) -> tuple[str, Json | None]:
    """Reads the node and the node selector of a slice or a device."""
    if not (holder.get("nodeName") or holder.get("nodeSelector") or holder.get("allNodes")):
        raise ValueError("it needs nodeName, nodeSelector or allNodes")
    return str(holder.get("nodeName") or ""), holder.get("nodeSelector")


def _device(pool: PoolName, raw: Json) -> Device:
    named = DeviceID(*pool, intern(raw["name"]))
    shared, capacities = bool(raw.get("allowMultipleAllocations")), (raw.get("capacity") or {}).items()
    attributes = {
        qualified(named.driver, name): _value(kind, value)
        for name, written in (raw.get("attributes") or {}).items()
        for kind, value in written.items()
        if kind in ("int", "bool", "string", "version")
    }
    return Device(
        named,
        attributes,
        {qualified(named.driver, name): _value("quantity", str(written["value"])) for name, written in capacities},
        "binding conditions" if raw.get("bindingConditions") or raw.get("bindsToNode") else "",
        tuple(taint for taint in map(Taint.parse, raw.get("taints") or ()) if taint.repels),
        _counters(pool, raw.get("consumesCounters"), "counterSet"),
        shared,
        tuple(_capacity(named, *each) for each in capacities) if shared else (),
    )


def _counters(pool: PoolName, sets: list[Json] | None, name_field: str) -> Draw:
    return tuple(
        (Meter(*pool, intern(each[name_field]), intern(name)), milli(counter["value"]))
        for each in sets or ()
        for name, counter in (each.get("counters") or {}).items()
    )


def _capacity(device: DeviceID, name: str, raw: Json) -> Capacity:
    policy = raw.get("requestPolicy") or {}
    span = policy.get("validRange") or {}
    return Capacity(
        Meter(*device, qualified(device.driver, name)),
        name,
        milli(raw["value"]),
        milli(policy.get("default", raw["value"])),
        tuple(map(milli, policy.get("validValues") or ())),
        milli(span.get("min", 0)),
        milli(span["max"]) if "max" in span else None,
        milli(span.get("step", 0)),
    )


@lru_cache(maxsize=1024, typed=True)
def _value(kind: str, value: int | str) -> Value:
    """Checks a value's type. It is cached, so that alike devices share their values."""
    if type(value) is not {"int": int, "bool": bool}.get(kind, str):
        raise ValueError(f"the attribute value {value!r} is no {kind}")
    return Value(intern(kind), value)
