"""The fields of a node that scheduling reads."""

from collections.abc import Mapping
from sys import intern
from types import MappingProxyType
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.taints import Taint
from schedpolicy.engine.objects.requests import Amounts, amounts


class NodeSpec(NamedTuple):
    labels: Labels
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: Amounts
    features: tuple[str, ...] = ()  # those that its kubelet declares
    served: Mapping[str, int] = MappingProxyType({})  # the most that DeviceClasses serve of what is not allocatable

    @classmethod
    def parse(cls, raw: Json) -> "NodeSpec":
        spec, status = raw.get("spec") or {}, raw.get("status") or {}
        return cls(
            {str(key): str(value) for key, value in (raw["metadata"].get("labels") or {}).items()},
            tuple(map(Taint.parse, spec.get("taints") or ())),
            bool(spec.get("unschedulable")),
            amounts(status.get("allocatable")),
            tuple(map(intern, status.get("declaredFeatures") or ())),
        )


ABSENT = NodeSpec({}, (), False, {})
