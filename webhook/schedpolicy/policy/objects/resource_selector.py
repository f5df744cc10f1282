"""A policy's `resourceSelector`."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.patterns import Patterns, overlap


class ResourceSelector(NamedTuple):
    """Selects the pods that request something for each `present` pattern, and nothing for any `absent` one."""

    present: Patterns
    absent: Patterns

    @classmethod
    def parse(cls, raw: Json) -> "ResourceSelector | None":
        """Reads a selector. Returns None for one that selects every pod."""
        present, absent = (sorted(set(raw.get(part, ()))) for part in ("present", "absent"))
        return cls(Patterns(present), Patterns(absent)) if present or absent else None

    def matches(self, resources: frozenset[str]) -> bool:
        present, absent = self
        return (
            present.literals <= resources
            and absent.literals.isdisjoint(resources)
            and (not present.prefixes or all(_any_starts(resources, prefix) for prefix in present.prefixes))
            and not (absent.prefixes and _any_starts(resources, absent.prefixes))
        )

    @property
    def names_a_class(self) -> bool:
        """Whether it could name a DeviceClass: as a resource, or by an extended resource that the class serves."""
        return any(_may_be_extended(entry) for part in self for entry in part.entries)

    def mentions(self, pattern: str) -> bool:
        """Whether one of its entries matches a resource that the pattern matches."""
        return any(overlap(entry, pattern) for part in self for entry in part.entries)


def _may_be_extended(entry: str) -> bool:
    return "/" in entry or (entry.endswith("*") and not entry.startswith("hugepages-"))


def _any_starts(resources: frozenset[str], prefix: str | tuple[str, ...]) -> bool:
    return any(name.startswith(prefix) for name in paced(resources))
