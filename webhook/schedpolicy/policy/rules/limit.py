"""The shape that the rules on one number of seconds share: a `max`."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Self

from schedpolicy.api.names import Json
from schedpolicy.policy.objects.cel import TRUE, Cel
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.admission import Breach, Imposed
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting


class Limit(Rule):
    """Denies a pod whose number is past `max`.

    A subclass says where a pod has the number, in Python and in CEL, and how to lower it in a manifest.
    """

    always_allowed: ClassVar[int] = 0  # what the API server fills in, which no pod should be denied for

    def __init__(self, raw: Json) -> None:
        self.max: float = max(raw.get("max", math.inf), self.always_allowed)

    @abstractmethod
    def amounts(self, pod: PolicyPod) -> Iterable[tuple[str, float]]:
        """Yields each of the pod's numbers, after its words for a denial. No limit at all is infinity."""

    @abstractmethod
    def at_most(self, limit: int) -> Cel:
        """Returns CEL that is true only if none of the pod's numbers is past the limit."""

    @classmethod
    def lowered(cls, draft: Draft, limit: int) -> Iterable[Step]:
        """Yields the edits that bring a number down to the limit. By default, the field has the rule's name."""
        return (Step("set", ("spec", cls.name), limit),)

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        for finding, amount in self.amounts(pod):
            if amount > self.max:
                yield Breach("max", finding, f"permitted: at most {self.max} seconds")

    def proof(self, setting: Setting) -> Proof:
        return Proof(TRUE if self.max == math.inf else self.at_most(int(self.max)))

    def no_stricter_than(self, other: Self) -> bool:
        return self.max >= other.max

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterable[Step]:
        limit = min((rule.max for rule in cls.among(rules)), default=math.inf)
        return () if limit == math.inf else cls.lowered(draft, int(limit))
