"""Whether any pod at all could satisfy some policies.

Rules are independent of each other, but for two groups, so each group is decided by itself, by trying a few witnesses.
"""

from collections.abc import Mapping

from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.pod import Pod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Group, Imposed
from schedpolicy.policy.rules.base import Search
from schedpolicy.policy.rules.registry import RULE_TYPES


class GroupSolver:
    """One group of the rules of some policies. Each policy comes with the node requirements that it does not judge."""

    def __init__(self, group: Group, policies: Mapping[Policy, Imposed]) -> None:
        self._type = RULE_TYPES[group[0]]
        self._rules = [(p.rules[name], imposed) for p, imposed in policies.items() for name in group if name in p.rules]

    def solvable(self, base: Pod, defaulted: bool, classes: Classes) -> bool:
        """Whether a pod with all that `base` has could satisfy the group. `defaulted`: policies put it there."""
        return self.witness(base, defaulted, classes) is not None

    def witness(self, base: Pod, defaulted: bool, classes: Classes) -> Pod | None:
        """Returns a pod that has all that `base` has and satisfies the group, if there is one."""
        pods = self._type.witnesses(Search(tuple(self._rules), base, defaulted, classes))
        return next(filter(self._satisfied_by, pods), None)

    def _satisfied_by(self, pod: Pod) -> bool:
        for index, (rule, imposed) in enumerate(self._rules):
            if any(True for _ in rule.breaches(pod, imposed)):
                # A strict rule among many lenient ones will likely reject the next pod too.
                self._rules.insert(0, self._rules.pop(index))
                return False
        return True
