"""Finds the policies that bind a namespace, at a cost that does not grow with the number of other policies."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from schedpolicy.pacing.checkpoints import uninterrupted
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.variables import Namespace

_Key = tuple[str, ...]
_EVERYWHERE: _Key = ("prefix", "")

T = TypeVar("T")


class PolicyIndex:
    """Owns the compiled policies and exceptions, filed by the names and labels through which they bind.

    What `bound` remembers for a namespace is dropped by every change that could alter it. Until the index is told the
    time, every exception that has an end counts as expired.
    """

    def __init__(
        self, policies: Iterable[Policy] = (), exceptions: Iterable[PolicyException] = (), now: float = math.inf
    ) -> None:
        self.policies: dict[PolicyId, Policy] = {}
        self.exceptions: dict[str, PolicyException] = {}  # by name, also those that have no effect
        self.now = now
        self.next_expiry = math.inf  # no exception expires between `now` and this
        self._filed_exceptions: defaultdict[_Key, set[PolicyException]] = defaultdict(set)
        # Namespaces with the same exceptions share one policy object, and so what analyses remember of it.
        self._with_exceptions = lru_cache(1024)(lambda policy, exceptions: replace(policy, exceptions=exceptions))
        self._filed: defaultdict[_Key, set[Policy]] = defaultdict(set)
        self._bound: dict[str, tuple[Namespace, tuple[Policy, ...]]] = {}
        for policy in policies:
            self.put(policy)
        for exception in exceptions:
            self.put_exception(exception)

    def put(self, policy: Policy) -> None:
        self.remove(policy.id)
        self.policies[policy.id] = policy
        for key in _keys_of_policy(policy):
            self._filed[key].add(policy)
        self._invalidate(policy)

    def remove(self, policy_id: PolicyId) -> None:
        if policy := self.policies.pop(policy_id, None):
            _unfile(self._filed, _keys_of_policy(policy), policy)
            self._invalidate(policy)

    def put_exception(self, exception: PolicyException) -> None:
        self.remove_exception(exception.name)
        self.exceptions[exception.name] = exception
        for key in _keys_of_patterns(exception.namespaces):
            self._filed_exceptions[key].add(exception)
        if exception.expires is not None and not exception.expired(self.now):
            self.next_expiry = min(self.next_expiry, exception.expires)
        self._forget_all(exception.namespaces)

    def remove_exception(self, name: str) -> None:
        if exception := self.exceptions.pop(name, None):
            _unfile(self._filed_exceptions, _keys_of_patterns(exception.namespaces), exception)
            self._forget_all(exception.namespaces)

    def set_time(self, now: float) -> list[PolicyException]:
        """Returns the exceptions that expire by this or, if the clock went back, no longer have."""
        before, self.now = self.now, now
        if before <= now < self.next_expiry:
            return []
        ends = (each.expires for each in self.exceptions.values() if each.expires is not None)
        self.next_expiry = min((end for end in ends if end > now), default=math.inf)
        changed = [each for each in self.exceptions.values() if each.expired(before) != each.expired(now)]
        for exception in changed:
            self._forget_all(exception.namespaces)
        return changed

    def forget(self, namespace: str) -> None:
        """Frees what is kept for a namespace that is gone."""
        self._bound.pop(namespace, None)

    def bound(self, namespace: Namespace) -> tuple[Policy, ...]:
        """Returns the policies that bind the namespace, whatever their enforcement: resolved, and sorted by id."""
        known = self._bound.get(namespace.name)
        if known is None or known[0] != namespace:
            # No checkpoints here: a watch could change a policy during one, and a stale answer would be cached.
            known = self._bound[namespace.name] = namespace, uninterrupted(self._resolve, namespace)
        return known[1]

    def _resolve(self, namespace: Namespace) -> tuple[Policy, ...]:
        near = {policy for key in _keys_of_namespace(namespace) for policy in self._filed.get(key, ())}
        found = sorted((policy for policy in near if policy.binds_namespace(namespace)), key=lambda policy: policy.id)
        return tuple(self.resolve(found, namespace))

    def resolve(self, policies: Iterable[Policy], namespace: Namespace) -> Iterator[Policy]:
        """Yields the policies, stored or not, as they read in the namespace, each with its exceptions there."""
        keys = _keys_of_namespace(namespace) if self._filed_exceptions else ()
        near = {exception for key in keys for exception in self._filed_exceptions.get(key, ())}
        in_effect = defaultdict(list)
        for exception in sorted(near, key=lambda exception: exception.name):
            if not exception.expired(self.now):
                in_effect[PolicyId("", exception.policy)].append(exception.resolve(namespace))
        for policy in (policy.resolve(namespace) for policy in policies):
            yield self._with_exceptions(policy, tuple(in_effect[policy.id])) if policy.id in in_effect else policy

    def _invalidate(self, policy: Policy) -> None:
        if policy.namespace_selector is not None:
            self._bound.clear()
        self.forget(policy.id.namespace)
        self._forget_all(policy.namespaces)

    def _forget_all(self, namespaces: Patterns) -> None:
        if namespaces.prefixes:
            self._bound.clear()
        for name in namespaces.literals:
            self.forget(name)


def bound_by_any(binders: Iterable[Policy | PolicyException], namespaces: Iterable[Namespace]) -> Iterator[Namespace]:
    """Yields the namespaces that at least one of these binds, without trying each on each."""
    filed = defaultdict(list)
    for each in binders:
        for key in _keys_of_policy(each) if isinstance(each, Policy) else _keys_of_patterns(each.namespaces):
            filed[key].append(each)
    if not filed:
        return
    for namespace in namespaces:
        near = (each for key in _keys_of_namespace(namespace) for each in filed.get(key, ()))
        if any(each.binds_namespace(namespace) for each in near):
            yield namespace


def _unfile(filed: dict[_Key, set[T]], keys: Iterable[_Key], entry: T) -> None:
    for key in keys:
        filed[key].remove(entry)
        if not filed[key]:
            del filed[key]


def _keys_of_patterns(namespaces: Patterns) -> set[_Key]:
    return {*(("name", name) for name in namespaces.literals), *(("prefix", start) for start in namespaces.prefixes)}


def _keys_of_policy(policy: Policy) -> set[_Key]:
    """Returns keys of which each namespace that the policy binds has at least one."""
    if policy.id.namespace:
        return {("name", policy.id.namespace)}
    keys = _keys_of_patterns(policy.namespaces)
    if policy.namespace_selector is not None:
        positive = [r for r in policy.namespace_selector.requirements if r.operator in ("In", "Exists")]
        listed = [r for r in positive if r.values]
        if listed:
            keys.update(("label", listed[0].key, value) for value in listed[0].values)
        else:
            keys.add(("label", positive[0].key) if positive else _EVERYWHERE)
    return keys


def _keys_of_namespace(namespace: Namespace) -> Iterator[_Key]:
    yield "name", namespace.name
    for length in range(len(namespace.name) + 1):
        yield "prefix", namespace.name[:length]
    for key, value in namespace.labels.items():
        yield "label", key
        yield "label", key, value
