"""The shape that the rules on names share: lists of patterns for a field that holds one name."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, Self

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.objects.cel import TRUE, Cel, all_of, any_of, covered, negated, one_of
from schedpolicy.policy.objects.patterns import EXAMPLE, FRESH, Patterns, listing, overlap, witnesses
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Breach, Imposed
from schedpolicy.policy.rules.base import Hint, Rule, Search
from schedpolicy.policy.rules.draft import Draft, Step


class Names(Rule):
    """Judges each name that `values` reads: `denied` wins, and then `required` or else `allowed` must match it."""

    path: ClassVar[Path]  # of the field, in a pod's manifest
    unset: ClassVar[tuple[str | None, ...]] = (None,)  # the values that a default replaces

    def __init__(self, raw: Json) -> None:
        self.required = Patterns(raw["required"]) if "required" in raw else None
        self.allowed = Patterns(raw["allowed"]) if "allowed" in raw else None
        self.denied = Patterns(raw["denied"]) if "denied" in raw else None
        self.default: str | None = raw.get("default")

    @abstractmethod
    def values(self, pod: PolicyPod) -> Iterable[tuple[str, str | None]]:
        """Yields each field that the rule reads, with its value."""

    @classmethod
    def with_value(cls, pod: PolicyPod, value: str) -> PolicyPod:
        """Returns a witness that has this name. Only a rule with `required` needs one, as a plain pod has no name."""
        return pod

    def objection(self, value: str | None) -> str | None:
        """Returns the key of the rule that this value breaks, if any."""
        if value is None:
            return "required" if self.required else None
        if self.denied and self.denied.covers(value):
            return "denied"
        if self.required:  # what is required is also allowed, so `allowed` has nothing to add
            return None if self.required.covers(value) else "required"
        return "allowed" if self.allowed and not self.allowed.covers(value) else None

    def permits(self, value: str) -> Cel:
        """Returns CEL for a value that is set, and to which there is no `objection`."""
        listed = self.required or self.allowed
        return all_of(covered(value, listed) if listed else TRUE, negated(covered(value, self.denied or ())))

    def permits_optional(self, value: str) -> Cel:
        """Returns CEL like `permits`, for a value that is empty if it is unset."""
        unset = one_of(value, [""])
        return all_of(negated(unset), self.permits(value)) if self.required else any_of(unset, self.permits(value))

    def patterns(self) -> list[str]:
        return [entry for part in (self.required, self.allowed, self.denied) if part for entry in part.entries]

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        for field, value in self.values(pod):
            checkpoint()
            if key := self.objection(value):
                yield Breach(
                    key, f"{field} is {'unset' if value is None else quote(value)}", self._permitted(key), value
                )

    def _permitted(self, key: str) -> str:
        parts = [f"denied: {self.denied}"] if key == "denied" else []
        if self.required or self.allowed:
            parts.append(f"required: one of {self.required}" if self.required else f"allowed: {self.allowed}")
        return "; ".join(parts)

    def dead_entries(self) -> Iterator[tuple[Path, str]]:
        for key, patterns in (("required", self.required), ("allowed", self.allowed)):
            if patterns and (denied := self.denied):
                yield from (((key, i), quote(text)) for i, text in enumerate(patterns.entries) if denied.covers(text))

    @classmethod
    def witnesses(cls, search: Search) -> Iterable[PolicyPod]:
        yield search.base
        if not search.defaulted:
            patterns = (pattern for rule in cls.among(rule for rule, _ in search.rules) for pattern in rule.patterns())
            yield from (cls.with_value(search.base, name) for name in witnesses(patterns))

    def no_stricter_than(self, other: Self) -> bool:
        written = (name for name in witnesses([*self.patterns(), *other.patterns()]) if name not in self.unset)
        outcomes = [(self.default or name, other.default or name) for name in self.unset]
        outcomes += ((name, name) for name in written)
        return all(other.objection(theirs) or not self.objection(ours) for ours, theirs in outcomes)

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterable[Step]:
        yield from draft.remove(*cls.path)
        names = witnesses(name for rule in cls.among(rules) for name in (*rule.patterns(), rule.default) if name)
        for name in sorted(names, key=lambda name: (FRESH in name, name == FRESH)):
            yield Step("set", cls.path, name.replace(FRESH, EXAMPLE))

    def objections_to_default(self, pod: PolicyPod) -> Iterable[Breach]:
        return self.breaches(pod, frozenset())  # a pod has only one name, so the default must meet `required` too

    def forbids_all(self) -> str | None:
        """Returns the key of the rule that is to blame, if it permits no name."""
        objections = [self.objection(name) for name in witnesses(self.patterns())]
        return ("denied" if "denied" in objections else "allowed") if all(objections) else None

    def hints(
        self, siblings: Mapping[str, Rule], imposed: Iterable[Requirement] | None, classes: Classes | None
    ) -> Iterator[Hint]:
        if self.allowed and self.required:
            required = self.required.entries
            if idle := [entry for entry in self.allowed.entries if not any(overlap(entry, r) for r in required)]:
                message = f"{listing(map(quote, idle))} cannot be used, since a pod's one value must match required"
                yield Hint("allowed", "allowed-beside-required", message)
