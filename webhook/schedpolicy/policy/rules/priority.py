"""`priority`: bounds on the resolved value, which also hold for classes that are created later."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from schedpolicy.api.names import Json
from schedpolicy.crds.schema import INT32
from schedpolicy.policy.objects.cel import all_of, atom
from schedpolicy.policy.objects.patterns import FRESH
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.admission import Breach, Imposed
from schedpolicy.policy.rules.base import Contradiction, Rule, Search
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting

CLASS_RULES = ("priorityClassNames", "priority")


class Priority(Rule):
    """Bounds the value of a pod's class. It finds the witnesses and repairs for `priorityClassNames` too."""

    name = "priority"
    group = CLASS_RULES
    reads_class = "value"
    judges_defaults_of = ("priorityClassNames",)

    def __init__(self, raw: Json) -> None:
        self.min: int | None = raw.get("min")
        self.max: int | None = raw.get("max")

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        if self.min is not None and pod.priority < self.min:
            yield Breach("min", f"spec.priority is {pod.priority}", f"permitted: {self}")
        elif self.max is not None and pod.priority > self.max:
            yield Breach("max", f"spec.priority is {pod.priority}", f"permitted: {self}")

    def proof(self, setting: Setting) -> Proof:
        value, bounds = "object.spec.?priority.orValue(0)", ((">=", self.min), ("<=", self.max))
        return Proof(all_of(*(atom(f"{value} {sign} {int(bound)}") for sign, bound in bounds if bound is not None)))

    @classmethod
    def witnesses(cls, search: Search) -> Iterator[PolicyPod]:
        if search.defaulted or search.classes.global_default is None:
            yield search.base
        if not search.defaulted:
            for found in search.classes.known.values():
                yield search.base._replace(priority_class=found.name, priority=found.value)

    def no_stricter_than(self, other: Self) -> bool:
        above = self.min is None or (other.min is not None and other.min >= self.min)
        return above and (self.max is None or (other.max is not None and other.max <= self.max))

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        yield from (*draft.remove("spec", "priority"), *draft.remove("spec", "preemptionPolicy"))
        path, known = ("spec", "priorityClassName"), draft.classes.known
        own = known.get(draft.at(*path))
        nearest = sorted(known.values(), key=lambda found: (abs(found.value - (own.value if own else 0)), found.name))
        yield from (Step("set", path, found.name) for found in nearest if FRESH not in found.name)

    def priority_bounds(self) -> tuple[int, int]:
        return -INT32 if self.min is None else self.min, INT32 if self.max is None else self.max

    def contradictions(self, siblings: Mapping[str, Rule]) -> Iterator[Contradiction]:
        if self.min is not None and self.max is not None and self.min > self.max:
            yield Contradiction((self.name, "min"), (self.name, "max"), f"{self.min} is above {self.max}")

    def __str__(self) -> str:
        if self.min is None or self.max is None:
            return f"at most {self.max}" if self.min is None else f"at least {self.min}"
        return f"{self.min} to {self.max}"
