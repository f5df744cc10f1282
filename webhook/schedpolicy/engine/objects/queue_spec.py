"""A SchedulingQueue's own fields."""

from typing import NamedTuple

from schedpolicy.api.names import API_VERSION, QUEUE, ROOT_QUEUE, Json
from schedpolicy.api.times import parse_duration
from schedpolicy.crds.validation import problems
from schedpolicy.engine.objects.requests import Amounts, amounts


class QueueSpec(NamedTuple):
    parent: str
    offset: int
    fence: bool
    fair: bool
    guaranteed: Amounts
    max: Amounts
    weight: int = 1
    quota: bool = False
    min_runtime: float | None = None  # None to inherit
    reserve_after: float | None = None
    auto_gangs: bool | None = None  # None to inherit

    @classmethod
    def parse(cls, name: str, spec: Json) -> "QueueSpec":
        if found := problems({"apiVersion": API_VERSION, "kind": QUEUE, "metadata": {"name": name}, "spec": spec}):
            raise ValueError("; ".join(map(str, found[:3])))
        priority, resources = spec.get("priority", {}), spec.get("resources", {})
        guaranteed = amounts(resources.get("guaranteed"))
        return cls(
            spec.get("parent") or ROOT_QUEUE,
            int(priority.get("offset", 0)),
            priority.get("fence", False),
            spec.get("ordering", "fair" if name == ROOT_QUEUE else "fifo") == "fair",
            guaranteed if any(guaranteed.values()) else {},
            amounts(resources.get("max")),
            int(spec.get("weight", 1)),
            spec.get("sharing") == "quota",
            parse_duration(spec["minRuntime"]) if "minRuntime" in spec else None,
            parse_duration(spec["reserveAfter"]) if "reserveAfter" in spec else None,
            spec["gangs"] == "auto" if "gangs" in spec else None,
        )


PLAIN = QueueSpec(ROOT_QUEUE, 0, False, False, {}, {})
