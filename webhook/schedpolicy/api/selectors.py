"""Label selectors and node selector terms, as Kubernetes defines them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from schedpolicy.api.names import Json

Labels = Mapping[str, str]

_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")


def integer(text: str) -> int | None:
    """Returns the 64-bit integer that `Gt` and `Lt` read in a label value, if there is one."""
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


class Requirement(NamedTuple):
    """One expression. Its values are sorted and distinct, so that equal meanings compare equal."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def parse(cls, raw: Json) -> "Requirement":
        return cls(raw["key"], raw["operator"], tuple(sorted(set(raw.get("values") or ()))))

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for an absent label, meets the requirement."""
        if self.operator == "In":
            return value in self.values
        if self.operator == "NotIn":
            return value not in self.values
        if value is None:
            return self.operator == "DoesNotExist"
        if self.operator in ("Gt", "Lt") and len(self.values) == 1:
            have, bound = integer(value), integer(self.values[0])
            if have is not None and bound is not None:
                return have > bound if self.operator == "Gt" else have < bound
        return self.operator == "Exists"

    def matches(self, labels: Labels) -> bool:
        return self.accepts(labels.get(self.key))

    def json(self) -> Json:
        return {"key": self.key, "operator": self.operator} | ({"values": list(self.values)} if self.values else {})

    def __str__(self) -> str:
        return f"{self.key} {self.operator}" + (f" [{', '.join(self.values)}]" if self.values else "")


class Selector(NamedTuple):
    """A conjunction of requirements. Without any, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, raw: Json) -> "Selector":
        labels = (Requirement(key, "In", (value,)) for key, value in (raw.get("matchLabels") or {}).items())
        return cls(tuple(sorted({*labels, *map(Requirement.parse, raw.get("matchExpressions") or ())})))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (the engine calls this for each pod; `all` is slower)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True


class NodeTerm(NamedTuple):
    """A node selector term: requirements on a node's labels and on its name. An empty term matches no node."""

    expressions: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, raw: Json) -> "NodeTerm":
        return cls(
            tuple(map(Requirement.parse, raw.get("matchExpressions") or ())),
            tuple(map(Requirement.parse, raw.get("matchFields") or ())),
        )

    @property
    def empty(self) -> bool:
        return not (self.expressions or self.fields)

    def matches(self, name: str, labels: Labels) -> bool:
        return (
            not self.empty
            and all(requirement.matches(labels) for requirement in self.expressions)
            and all(requirement.accepts(name) for requirement in self.fields)
        )
