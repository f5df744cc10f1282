"""Taints and tolerations, as Kubernetes defines them."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import integer
from schedpolicy.api.syntax import quote

COMPARISONS = {"Gt": ">", "Lt": "<"}


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    @classmethod
    def parse(cls, raw: Json) -> "Taint":
        return cls(str(raw["key"]), str(raw.get("value") or ""), str(raw["effect"]))

    @property
    def repels(self) -> bool:
        """Whether a pod must tolerate it to be placed on the node."""
        return self.effect in ("NoSchedule", "NoExecute")

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")  # what a cordoned node counts as having


class Toleration(NamedTuple):
    """An empty key or effect means any."""

    key: str = ""
    operator: str = "Exists"
    value: str = ""
    effect: str = ""
    seconds: int | None = None

    @classmethod
    def parse(cls, raw: Json) -> "Toleration":
        key, value, effect = (raw.get(field) or "" for field in ("key", "value", "effect"))
        return cls(key, raw.get("operator") or "Equal", value, effect, raw.get("tolerationSeconds"))

    @classmethod
    def of(cls, taint: Taint) -> "Toleration":
        """Returns the toleration of just this taint."""
        return cls(taint.key, "Equal", taint.value, taint.effect)

    @property
    def only_value(self) -> str | None:
        """The one value that it tolerates, or None if there may be others."""
        return self.value if self.operator == "Equal" else None

    def tolerates(self, taint: Taint) -> bool:
        return self.effect in ("", taint.effect) and self.key in ("", taint.key) and self.accepts(taint.value)

    def accepts(self, value: str) -> bool:
        """Whether it tolerates a taint with this value, if key and effect fit. `Gt` takes those above its own."""
        if self.operator not in COMPARISONS:
            return self.operator == "Exists" or (self.operator == "Equal" and self.value == value)
        have, bound = decimal(value), decimal(self.value)
        return have is not None and bound is not None and (have > bound if self.operator == "Gt" else have < bound)

    def json(self) -> Json:
        fields = {"key": self.key, "operator": self.operator, "value": self.value, "effect": self.effect}
        lasts = {} if self.seconds is None else {"tolerationSeconds": self.seconds}
        return {name: value for name, value in fields.items() if value} | lasts

    def __str__(self) -> str:
        if sign := COMPARISONS.get(self.operator):
            return taints_text(f"{self.key}{sign}{self.value}", None, self.effect)
        return taints_text(self.key or "*", self.only_value, self.effect)


def decimal(text: str) -> int | None:
    """Reads a 64-bit integer as a toleration's `Gt` and `Lt` do: with no plus sign, and no leading zero."""
    number = integer(text)
    return number if str(number) == text else None


def taints_text(key: str, value: str | None, effect: str) -> str:
    """Returns a set of taints for a message, as kubectl writes one: `key=value:effect`.

    What is left out may be anything.
    """
    return quote(key + ("" if value is None else f"={value}") + (f":{effect}" if effect else ""))
