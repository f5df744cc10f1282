"""Whether any pod at all could satisfy some policies.

Rules are independent of each other, except within a group, so each group is decided by trying a few witnesses.
"""

from collections.abc import Mapping

from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Group, Imposed
from schedpolicy.policy.rules.base import Search
from schedpolicy.policy.rules.registry import RULE_TYPES


def satisfying_pod(
    group: Group, policies: Mapping[Policy, Imposed], base: PolicyPod, classes: Classes, *, defaulted: bool = False
) -> PolicyPod | None:
    """Returns a pod that has all that `base` has and satisfies one group of the policies' rules, if there is one.

    Each policy comes with the node requirements that it does not judge. `defaulted` says that the policies put
    something into `base`.
    """
    rules = [(p.rules[name], imposed) for p, imposed in policies.items() for name in group if name in p.rules]
    for pod in RULE_TYPES[group[0]].witnesses(Search(tuple(rules), base, defaulted, classes)):
        for index, (rule, imposed) in enumerate(rules):
            if any(True for _ in rule.breaches(pod, imposed)):
                # A strict rule among many lenient ones will likely reject the next pod too.
                rules.insert(0, rules.pop(index))
                break
        else:
            return pod
    return None
