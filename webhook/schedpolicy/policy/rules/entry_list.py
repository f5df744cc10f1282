"""The shape that `tolerations` and the form rules share: lists of entries that describe what a pod has."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, Protocol, Self, TypeVar

from schedpolicy.api.names import Json
from schedpolicy.crds.validation import Path
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.objects.patterns import EXAMPLE, FRESH, covers, listing, witnesses
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.admission import Breach, Imposed
from schedpolicy.policy.rules.base import Rule, Search


class Region(Protocol):
    """A set of taints or of terms: a key pattern, and further fields that are each one value or any."""

    @property
    def key(self) -> str: ...

    def parts(self) -> Iterable[Self]:
        """Yields the region, split along the fields that have only a few possible values."""

    def contains(self, other: Self) -> bool: ...

    def overlaps(self, other: Self) -> bool: ...

    def _replace(self, *, key: str) -> Self: ...


R = TypeVar("R", bound=Region)


def within(region: R, entries: Sequence[R]) -> bool:
    """Whether the entries together cover the region. Each part needs one entry, as keys and values are unbounded."""
    return all(any(entry.contains(part) for entry in entries) for part in region.parts())


class EntryList(Rule, Generic[R]):
    """Judges each thing that a pod has as a region: a set of taints or of terms.

    A region may overlap no `denied` entry, and must lie within the `allowed` and `required` ones. Each `required` entry
    must overlap some region.
    """

    field: str

    def __init__(self, raw: Json) -> None:
        self.required = tuple(map(self.entry, raw.get("required", ())))
        self.allowed = tuple(map(self.entry, raw["allowed"])) if "allowed" in raw else None
        self.denied = tuple(map(self.entry, raw.get("denied", ())))
        self._permitted = None if self.allowed is None else self.allowed + self.required

    @abstractmethod
    def entry(self, raw: Json) -> R: ...

    @abstractmethod
    def regions(self, pod: PolicyPod, imposed: Imposed) -> Iterable[tuple[object, R, bool]]:
        """Yields each toleration or term of the pod, with its region and whether it counts toward `required`."""

    @abstractmethod
    def points(self, key: str, entries: Sequence[R]) -> Iterable[R]:
        """Yields the smallest regions with this key that a pod can have, one of each sort that entries tell apart."""

    @classmethod
    def with_points(cls, pod: PolicyPod, points: Sequence[R]) -> PolicyPod:
        """Returns the pod with one more toleration or term for each point. Only `witnesses`, as it is here, asks."""
        return pod

    def value_of(self, region: R) -> str | None:
        """Returns the region's value for `Breach.value`, if it has one."""
        return None

    def objection(self, region: R) -> str | None:
        checkpoint()
        if any(entry.overlaps(region) for entry in self.denied):
            return "denied"
        return "allowed" if self._permitted is not None and not within(region, self._permitted) else None

    def permitted(self, key: str, region: R) -> str:
        """Words the entries under `key` that object to the region."""
        entries = [e for e in self.denied if e.overlaps(region)] if key == "denied" else self._permitted or ()
        return f"{key}: {listing(entries)}"

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        found = dict.fromkeys(self.regions(pod, imposed))
        for thing, region, _ in found:
            if key := self.objection(region):
                yield Breach(key, f"{self.field} has {thing}", self.permitted(key, region), self.value_of(region))
        for entry in self.required:
            checkpoint()
            if not any(counts and entry.overlaps(region) for _, region, counts in found):
                yield Breach("required", f"{self.field} lacks {entry}", f"required: {listing(self.required)}")

    def dead_entries(self) -> Iterator[tuple[Path, str]]:
        for key, entries in (("required", self.required), ("allowed", self.allowed or ())):
            for index, entry in enumerate(entries):
                checkpoint()
                if within(entry, self.denied):
                    yield (key, index), str(entry)

    @classmethod
    def witnesses(cls, search: Search) -> Iterator[PolicyPod]:
        """Gives the pod, for each required entry, one point that every rule permits."""
        rules = cls.among(rule for rule, _ in search.rules)
        entries = {entry for rule in rules for entry in rule.entries()}
        unmet, chosen = {entry for rule in rules for entry in rule.required}, []
        for key in witnesses(entry.key for entry in entries):
            checkpoint()
            if wanted := [entry for entry in unmet if covers(entry.key, key)]:
                for point in rules[0].points(key, [entry for entry in entries if covers(entry.key, key)]):
                    checkpoint()
                    met = [entry for entry in wanted if entry in unmet and entry.contains(point)]
                    if met and not any(rule.objection(point) for rule in rules):
                        unmet.difference_update(met)
                        chosen.append(point)
        if not unmet:
            yield cls.with_points(search.base, chosen)

    def no_stricter_than(self, other: Self) -> bool:
        if self.required and not (self.default == other.default and set(self.required) <= set(other.required)):
            return False
        theirs = other._permitted
        if theirs is not None and not any(map(self.objection, theirs)):
            return True
        permits = self._permitted is None or (theirs is not None and all(within(e, self._permitted) for e in theirs))
        return permits and all(within(entry, other.denied) for entry in self.denied)

    def entries(self) -> tuple[R, ...]:
        return (*self.required, *(self.allowed or ()), *self.denied)

    @classmethod
    def wanted(cls, rules: Sequence[Self]) -> list[R]:
        """Returns, for repairs, the regions that every rule permits and that meet a `required` entry."""
        entries = sorted({entry for rule in rules for entry in rule.entries()}, key=repr)
        required = [entry for rule in rules for entry in rule.required]
        found = []
        for key in sorted(witnesses(entry.key for entry in entries), key=lambda key: FRESH in key):
            if wanted := [entry for entry in required if covers(entry.key, key)]:
                near = [entry for entry in entries if covers(entry.key, key)]
                for region in (*(e._replace(key=key) for e in wanted), *sorted(rules[0].points(key, near), key=repr)):
                    if any(e.overlaps(region) for e in wanted) and not any(rule.objection(region) for rule in rules):
                        found.append(region._replace(key=key.replace(FRESH, EXAMPLE)))
        return list(dict.fromkeys(found))
