"""A SchedulingQueue's own fields."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from schedpolicy.api.names import API_VERSION, QUEUE, ROOT_QUEUE, Json
from schedpolicy.api.times import parse_duration
from schedpolicy.crds.validation import problems
from schedpolicy.engine.objects.requests import Amounts, amounts

FOREVER = 10 * 365 * 86_400.0  # a span this long never ends: nothing waits for its end, and no message gives a date


class QueueSpec(NamedTuple):
    parent: str
    offset: int
    fence: bool
    fair: bool
    guaranteed: Amounts
    max: Amounts
    weight: int = 1
    quota: bool | None = None  # None to inherit
    min_runtime: float | None = None  # None to inherit
    reserve_after: float | None = None
    auto_gangs: bool | None = None  # None to inherit
    half_life: float = 0.0  # of what its children have borrowed; 0 if only the present counts

    def mirrored(self, aliases: Mapping[str, str]) -> "QueueSpec":
        """The spec with each device guaranteed under both of its names. If it lists both, the larger counts."""
        own = self.guaranteed
        pairs = [pair for pair in aliases.items() if not own.keys().isdisjoint(pair)]
        both = {name: max(own.get(each, 0) for each in pair) for pair in pairs for name in pair}
        return self._replace(guaranteed=own | both) if both else self

    @classmethod
    def parse(cls, name: str, spec: Json) -> "QueueSpec":
        if found := problems({"apiVersion": API_VERSION, "kind": QUEUE, "metadata": {"name": name}, "spec": spec}):
            raise ValueError("; ".join(map(str, found[:3])))
        priority, resources = spec.get("priority", {}), spec.get("resources", {})
        guaranteed = amounts(resources.get("guaranteed"))
        fair = spec.get("ordering", "fair" if name == ROOT_QUEUE else "fifo") == "fair"
        half_life = min(parse_duration(spec.get("usageHalfLife", "0")), FOREVER) if fair else 0.0
        return cls(
            spec.get("parent") or ROOT_QUEUE,
            int(priority.get("offset", 0)),
            priority.get("fence", False),
            fair,
            guaranteed if any(guaranteed.values()) else {},
            amounts(resources.get("max")),
            int(spec.get("weight", 1)),
            spec["sharing"] == "quota" if "sharing" in spec else None,
            _span(spec.get("minRuntime")),
            _span(spec.get("reserveAfter")),
            spec["gangs"] == "auto" if "gangs" in spec else None,
            half_life,
        )


def _span(text: str | None) -> float | None:
    if text is None:
        return None
    return seconds if (seconds := parse_duration(text)) < FOREVER else math.inf


PLAIN = QueueSpec(ROOT_QUEUE, 0, False, False, {}, {})
