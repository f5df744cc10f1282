"""Stand-ins for PriorityClasses that are not known, chosen so that nothing is blamed on what was assumed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from schedpolicy.crds.schema import INT32
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.patterns import witnesses
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.rules.base import Rule


def without_class_rules(policies: Iterable[Policy], reading: Literal["name", "value"]) -> list[Policy]:
    """Returns the policies without their rules on a PriorityClass's name, or without those on its value."""

    def kept(rules: Mapping[str, Rule]) -> dict[str, Rule]:
        return {name: rule for name, rule in rules.items() if rule.reads_class != reading}

    result = []
    for policy in policies:
        if any(rule.reads_class == reading for rule in policy.every_rule()):
            exceptions = tuple(replace(each, rules=kept(each.rules)) for each in policy.exceptions)
            policy = replace(policy, rules=kept(policy.rules), exceptions=exceptions)
        result.append(policy)
    return result


def class_names(policies: Iterable[Policy]) -> list[str]:
    """Returns a class name of each sort that the policies tell apart, and each of their defaults."""
    return witnesses(name for policy in policies for rule in policy.every_rule() for name in rule.class_patterns())


def most_permissive_classes(policies: Sequence[Policy]) -> tuple[Sequence[Policy], Classes]:
    """Returns classes under which one candidate's policies conflict only if they would under any classes.

    If the `priority` ranges have no value in common, that is the conflict, and the rules on names are left out.
    """
    ranges = [rule.priority_bounds() for policy in policies for rule in policy.rules.values()]
    lows, highs = zip((-INT32, INT32), *ranges, strict=True)
    if max(lows) <= min(highs):
        return policies, Classes(PriorityClass(name, max(lows)) for name in class_names(policies))
    return without_class_rules(policies, "name"), Classes(PriorityClass(str(v), v) for v in {*lows, *highs})
