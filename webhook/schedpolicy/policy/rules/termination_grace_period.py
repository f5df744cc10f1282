"""`terminationGracePeriodSeconds`: how long a pod may take to stop, and so hold up a drain or a preemption."""

from collections.abc import Iterator

from schedpolicy.policy.objects.cel import Cel, atom
from schedpolicy.policy.objects.pod import DEFAULT_GRACE_SECONDS, PolicyPod
from schedpolicy.policy.rules.limit import Limit


class TerminationGracePeriod(Limit):
    name = "terminationGracePeriodSeconds"
    always_allowed = DEFAULT_GRACE_SECONDS

    def amounts(self, pod: PolicyPod) -> Iterator[tuple[str, float]]:
        yield f"spec.{self.name} is {pod.grace_seconds}", pod.grace_seconds

    def at_most(self, limit: int) -> Cel:
        return atom(f"object.spec.?{self.name}.orValue(0) <= {limit}")
