"""Cuts a policy down to some of its rules, to judge an object that is no pod: a claim, a budget or a PodGroup."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from schedpolicy.api.selectors import Selector
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy

T = TypeVar("T")
Source = TypeVar("Source", Policy, PolicyException)


def has_any(policy: Policy, rules: frozenset[str]) -> bool:
    """Whether the policy or one of its exceptions has one of these rules, even one that cannot be read."""
    unread = (*policy.invalid_rules, *(policy.templates or ()), *(each.path[0] for each in policy.unresolved_rules))
    return not all(map(rules.isdisjoint, (policy.rules, unread, *(each.changes for each in policy.exceptions))))


def narrowed(policy: Policy, rules: frozenset[str]) -> Policy:
    """Returns the policy with only these rules, and no selector. An exception for only some pods is left out."""
    exceptions = tuple(
        replace(_with_only(each, rules), changes=_only(each.changes, rules))
        for each in policy.exceptions
        if not each.pod_selector.requirements
    )
    return replace(_with_only(policy, rules), pod_selector=Selector(), resource_selector=None, exceptions=exceptions)


def _only(named: Mapping[str, T], rules: frozenset[str]) -> dict[str, T]:
    return {name: value for name, value in named.items() if name in rules}


def _with_only(source: Source, rules: frozenset[str]) -> Source:
    unresolved = tuple(problem for problem in source.unresolved_rules if problem.path[0] in rules)
    return replace(source, rules=_only(source.rules, rules), unresolved_rules=unresolved)
