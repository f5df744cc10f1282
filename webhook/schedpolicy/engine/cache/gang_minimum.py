"""Keeps a running gang at the minimum that it started with, so that raising its size never puts its work at risk.

Each member's Binding records that minimum in an annotation, which is how it outlives a restart of the scheduler.
"""

from collections import Counter
from functools import lru_cache, reduce
from typing import NamedTuple

import orjson

from schedpolicy.api.names import GROUP
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.objects.errors import UNREADABLE
from schedpolicy.workloads.gang import Minimum, member_count

GANG_MINIMUM = f"{GROUP}/gang-minimum"
_MAX_RECORD = 32 * 1024


class _Start(NamedTuple):
    minimum: Minimum
    generation: int  # of the gang's workload at the time


class RunningMinimum:
    """Counts a gang's bound members with what they recorded. While it has any, the minimum can only fall."""

    def __init__(self) -> None:
        self._bound: Counter[str] = Counter()  # by role
        self._records: Counter[tuple[str, int]] = Counter()  # with the size that the member itself declares
        self._whole_at: Minimum | None = None  # the last minimum that the bound members were seen to meet

    def count(self, role: str, record: str, size: int, sign: int) -> None:
        adjust(self._bound, role, sign)
        adjust(self._records, (record, size), sign)

    def forget_if_stopped(self) -> None:
        if not self._bound:
            self._whole_at = None

    def in_force(self, declared: Minimum, generation: int | None, done: Counter[str]) -> Minimum:
        """The minimum that holds now. `generation` is that of the workload, if one gives the declared minimum."""
        if not self._bound or not declared.total:
            return declared
        present = self._bound + done
        if self._whole_at:
            kept, in_doubt = _lower(declared, self._whole_at), False
        else:
            starts = [start for each in self._records if (start := _start(*each))]
            kept = reduce(_lower, (start.minimum for start in starts), declared)
            in_doubt = generation is not None and ({start.generation for start in starts} or {1}) != {generation}
        if present.total() >= kept.total and present >= Counter(kept.roles):
            self._whole_at = kept
        elif in_doubt:  # the workload has changed unseen, so the members that run may be all that it once had
            return Minimum(min(kept.total, present.total()))
        return kept


def record_of(minimum: Minimum, generation: int | None) -> str:
    """The value of the annotation, such as `{"total":3,"roles":{"head":1,"gpu worker":2},"generation":1}`."""
    more = {"roles": dict(minimum.roles), "generation": generation}
    return orjson.dumps({"total": minimum.total} | {name: value for name, value in more.items() if value}).decode()


def _start(record: str, size: int) -> _Start | None:
    """What a bound member tells of its gang's start. One without a record, or with a spoilt one, may have a size."""
    found = _parse(record) if 0 < len(record) <= _MAX_RECORD else None
    return found or (_Start(Minimum(size), 0) if size else None)


@lru_cache(maxsize=64)
def _parse(record: str) -> _Start | None:
    try:
        raw = orjson.loads(record)
        roles = {role: member_count(role, count) for role, count in raw.get("roles", {}).items()}
        total = max(member_count("total", raw["total"]), sum(roles.values()))
        return _Start(Minimum(total, roles), int(raw.get("generation", 0)))
    except UNREADABLE:
        return None


def _lower(new: Minimum, old: Minimum) -> Minimum:
    """The most that both ask for, in each role and among the pods that may have any role."""
    if not new.roles or not old.roles:
        return new if new.total <= old.total else Minimum(old.total)
    roles = Counter(new.roles) & Counter(old.roles)
    any_role = min(each.total - sum(each.roles.values()) for each in (new, old))
    return Minimum(max(roles.total() + any_role, 1), roles)
