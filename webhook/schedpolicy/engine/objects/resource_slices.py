"""The devices that drivers publish in ResourceSlices, and the DeviceClasses that group them."""

from dataclasses import dataclass, field
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import NodeTerm
from schedpolicy.engine.objects.constraints import node_terms

_FEATURES = {
    "consumesCounters": "partitionable devices",
    "allowMultipleAllocations": "consumable capacity",
    "bindingConditions": "binding conditions",
    "bindsToNode": "binding conditions",
}


class DeviceID(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Value(NamedTuple):
    """An attribute or a capacity."""

    type: str  # `int`, `bool`, `string`, `version` or `quantity`
    value: int | str


@dataclass(frozen=True, slots=True, eq=False)
class Device:
    id: DeviceID
    # Both are by `DOMAIN/NAME`.
    attributes: dict[str, Value]
    capacity: dict[str, Value]
    needs: str  # a feature without which it cannot be allocated, and that the scheduler lacks
    shared: bool = False


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class ResourceSlice:
    pool: tuple[str, str]  # with its driver first
    generation: int
    pool_size: int  # in slices
    node: str
    terms: tuple[NodeTerm, ...] | None  # if it has no node; None for all nodes
    devices: tuple[Device, ...]
    selector: Json = field(default_factory=dict)  # the one term, as it is written

    @classmethod
    def parse(cls, raw: Json) -> "ResourceSlice":
        spec = raw["spec"]
        driver, pool, selector = intern(spec["driver"]), spec["pool"], spec.get("nodeSelector")
        per_device = bool(spec.get("perDeviceNodeSelection"))
        if not (spec.get("nodeName") or selector or spec.get("allNodes") or per_device):
            raise ValueError("it needs nodeName, nodeSelector or allNodes")
        if selector and len(selector["nodeSelectorTerms"]) != 1:
            raise ValueError("its nodeSelector must have exactly one term")
        return cls(
            (driver, name := intern(pool["name"])),
            int(pool.get("generation") or 0),
            int(pool["resourceSliceCount"]),
            str(spec.get("nodeName") or ""),
            () if per_device else node_terms(selector),
            tuple(_device(driver, name, each, per_device) for each in spec.get("devices") or ()),
            selector["nodeSelectorTerms"][0] if selector else {},
        )


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    config: tuple[Json, ...]
    extended_resource: str

    @classmethod
    def parse(cls, raw: Json) -> "DeviceClass":
        spec = raw.get("spec") or {}
        return cls(expressions(spec), tuple(spec.get("config") or ()), str(spec.get("extendedResourceName") or ""))


def expressions(holder: Json) -> tuple[str, ...]:
    return tuple(str(each["cel"]["expression"]) for each in holder.get("selectors") or ())


def _device(driver: str, pool: str, raw: Json, per_device: bool) -> Device:
    needs = [feature for name, feature in _FEATURES.items() if raw.get(name)]
    if per_device:
        needs.append("partitionable devices")
    if any(taint.get("effect") in ("NoSchedule", "NoExecute") for taint in raw.get("taints") or ()):
        needs.append("device taints")
    attributes = {
        _qualified(driver, name): _value(kind, value)
        for name, written in (raw.get("attributes") or {}).items()
        for kind, value in written.items()
        if kind in ("int", "bool", "string", "version")
    }
    capacity = {
        _qualified(driver, name): _value("quantity", str(written["value"]))
        for name, written in (raw.get("capacity") or {}).items()
    }
    return Device(DeviceID(driver, pool, intern(raw["name"])), attributes, capacity, needs[0] if needs else "")


def _qualified(driver: str, name: str) -> str:
    return intern(name if "/" in name else f"{driver}/{name}")


@lru_cache(maxsize=1024, typed=True)
def _value(kind: str, value: int | str) -> Value:
    """Cached, so that alike devices share their values."""
    if type(value) is not {"int": int, "bool": bool}.get(kind, str):
        raise ValueError(f"the attribute value {value!r} is no {kind}")
    return Value(intern(kind), value)
