"""A policy's `resourceSelector`."""

from typing import NamedTuple

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import Json
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.patterns import Patterns, overlap


class ResourceSelector(NamedTuple):
    present: Patterns
    absent: Patterns

    @classmethod
    def parse(cls, raw: Json) -> "ResourceSelector | None":
        """None if it selects every pod."""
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
        return any(overlap(entry, f"{CLASS_RESOURCE}*") for part in self for entry in part.entries)


def _any_starts(resources: frozenset[str], prefix: str | tuple[str, ...]) -> bool:
    return any(name.startswith(prefix) for name in paced(resources))
