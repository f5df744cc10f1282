"""`activeDeadlineSeconds`: how long a pod may run, and the deadline that it gets by default."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from schedpolicy.api.names import Json
from schedpolicy.policy.objects.cel import TRUE, Cel, all_of, atom
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Imposed, PodChange
from schedpolicy.policy.rules.base import Rule, Search
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.limit import Limit

FIELD = "activeDeadlineSeconds"
_IS_SET = atom(f"has(object.spec.{FIELD})")


@dataclass(frozen=True)
class SetDeadline(PodChange):
    seconds: int
    slot = (FIELD, "")

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        return pod._replace(deadline=self.seconds)

    def write(self, manifest: Json) -> None:
        manifest["spec"][FIELD] = self.seconds

    def __str__(self) -> str:
        return f"{FIELD} {self.seconds}"


class ActiveDeadlineSeconds(Limit):
    """Limits a pod's deadline. A pod with none is past every limit."""

    name = FIELD
    only_for_batch = True

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        self.default: int | None = raw.get("default") and int(raw["default"])

    def amounts(self, pod: PolicyPod) -> Iterator[tuple[str, float]]:
        yield f"spec.{FIELD} is {pod.deadline or 'unset'}", pod.deadline or math.inf

    def at_most(self, limit: int) -> Cel:
        return all_of(_IS_SET, atom(f"object.spec.?{FIELD}.orValue(0) <= {limit}"))

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterable[PodChange]:
        return (SetDeadline(self.default),) if self.default and pod.deadline is None else ()

    def proof(self, setting: Setting) -> Proof:
        return super().proof(setting)._replace(complete=_IS_SET if self.default else TRUE)

    @classmethod
    def witnesses(cls, search: Search) -> Iterable[PolicyPod]:
        return (search.base if search.defaulted else search.base._replace(deadline=1),)

    def no_stricter_than(self, other: Self) -> bool:
        admits_unset = self.default or self.max == math.inf or not other.default
        return bool(admits_unset) and super().no_stricter_than(other)

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        if draft.takes_deadline:
            yield from super().repairs(draft, rules)
            # A pod that has a deadline gets no default, and so meets no tie between defaults.
            yield from (Step("set", ("spec", FIELD), rule.default) for rule in cls.among(rules) if rule.default)

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        return pod._replace(deadline=None) if str(SetDeadline(pod.deadline or 0)) in recorded else pod
