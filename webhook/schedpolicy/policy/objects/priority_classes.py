"""The PriorityClasses that exist."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from schedpolicy.api.names import Json


class PriorityClass(NamedTuple):
    name: str
    value: int
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"

    @classmethod
    def parse(cls, raw: Json) -> "PriorityClass":
        policy = raw.get("preemptionPolicy") or "PreemptLowerPriority"
        return cls(raw["metadata"]["name"], raw.get("value", 0), raw.get("globalDefault", False), policy)


class Classes:
    """The PriorityClasses by name. A look-up that misses is confirmed before it counts."""

    def __init__(self, classes: Iterable[PriorityClass] = ()) -> None:
        self.known: Mapping[str, PriorityClass] = {entry.name: entry for entry in classes}

    def get(self, name: str) -> PriorityClass | None:
        if name not in self.known:
            self.confirm()
        return self.known.get(name)

    def confirm(self) -> None:
        """Brings `known` up to date before a verdict rests on a class being absent. Only the webhook's can lag."""

    @property
    def global_default(self) -> PriorityClass | None:
        """The class of a pod that names none. Of several, Kubernetes takes the lowest."""
        return min((c for c in self.known.values() if c.global_default), key=lambda c: c.value, default=None)
