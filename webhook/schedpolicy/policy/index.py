"""Finds the policies that bind a namespace, at a cost that does not grow with the number of other policies."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from schedpolicy.pacing.checkpoints import uninterrupted
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.variables import Namespace

_Key = tuple[str, ...]
_EVERYWHERE: _Key = ("prefix", "")
_Binder = Policy | PolicyException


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
        # Namespaces with the same exceptions share one policy object, and so what analyses remember of it.
        self._with_exceptions = lru_cache(1024)(lambda policy, exceptions: replace(policy, exceptions=exceptions))
        self._filed: defaultdict[_Key, set[_Binder]] = defaultdict(set)
        self._bound: dict[str, tuple[Namespace, tuple[Policy, ...]]] = {}
        for policy in policies:
            self.put(policy)
        for exception in exceptions:
            self.put_exception(exception)

    def put(self, policy: Policy) -> None:
        self.remove(policy.id)
        self.policies[policy.id] = policy
        self._file(policy)

    def remove(self, policy_id: PolicyId) -> None:
        if policy := self.policies.pop(policy_id, None):
            self._unfile(policy)

    def put_exception(self, exception: PolicyException) -> None:
        self.remove_exception(exception.name)
        self.exceptions[exception.name] = exception
        self._file(exception)
        if exception.expires is not None and not exception.expired(self.now):
            self.next_expiry = min(self.next_expiry, exception.expires)

    def remove_exception(self, name: str) -> None:
        if exception := self.exceptions.pop(name, None):
            self._unfile(exception)

    def set_time(self, now: float) -> list[PolicyException]:
        """Sets the time, and returns the exceptions that expire by it or, if the clock went back, no longer have."""
        before, self.now = self.now, now
        if before <= now < self.next_expiry:
            return []
        ends = (each.expires for each in self.exceptions.values() if each.expires is not None)
        self.next_expiry = min((end for end in ends if end > now), default=math.inf)
        changed = [each for each in self.exceptions.values() if each.expired(before) != each.expired(now)]
        for exception in changed:
            self._invalidate(exception)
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
        near = (each for each in self._near(namespace) if isinstance(each, Policy))
        found = sorted((policy for policy in near if policy.binds_namespace(namespace)), key=lambda policy: policy.id)
        return tuple(self.resolve(found, namespace))

    def resolve(self, policies: Iterable[Policy], namespace: Namespace) -> Iterator[Policy]:
        """Yields the policies, stored or not, as they read in the namespace, each with its exceptions there."""
        near = [each for each in self._near(namespace) if isinstance(each, PolicyException)] if self.exceptions else []
        in_effect = defaultdict(list)
        for exception in sorted(near, key=lambda exception: exception.name):
            if not exception.expired(self.now):
                in_effect[PolicyId("", exception.policy)].append(exception.resolve(namespace))
        for policy in (policy.resolve(namespace) for policy in policies):
            yield self._with_exceptions(policy, tuple(in_effect[policy.id])) if policy.id in in_effect else policy

    def _near(self, namespace: Namespace) -> set[_Binder]:
        """Returns all that binds the namespace, and perhaps some more policies."""
        return {each for key in _keys_of_namespace(namespace) for each in self._filed.get(key, ())}

    def _file(self, binder: _Binder) -> None:
        for key in _keys_of(binder):
            self._filed[key].add(binder)
        self._invalidate(binder)

    def _unfile(self, binder: _Binder) -> None:
        for key in _keys_of(binder):
            self._filed[key].remove(binder)
            if not self._filed[key]:
                del self._filed[key]
        self._invalidate(binder)

    def _invalidate(self, binder: _Binder) -> None:
        """Forgets what `bound` found for each namespace that this could bind."""
        for way, name, *_ in _keys_of(binder):
            if way == "name":
                self.forget(name)
            else:
                self._bound.clear()


def bound_by_any(binders: Iterable[_Binder], namespaces: Iterable[Namespace]) -> Iterator[Namespace]:
    """Yields the namespaces that at least one of these binds, without trying each on each."""
    filed = defaultdict(list)
    for each in binders:
        for key in _keys_of(each):
            filed[key].append(each)
    if not filed:
        return
    for namespace in namespaces:
        near = (each for key in _keys_of_namespace(namespace) for each in filed.get(key, ()))
        if any(each.binds_namespace(namespace) for each in near):
            yield namespace


def _keys_of(binder: _Binder) -> set[_Key]:
    """Returns keys of which each namespace that the policy or exception binds has at least one."""
    if isinstance(binder, Policy) and binder.id.namespace:
        return {("name", binder.id.namespace)}
    keys: set[_Key] = {("name", name) for name in binder.namespaces.literals}
    keys.update(("prefix", start) for start in binder.namespaces.prefixes)
    if isinstance(binder, Policy) and binder.namespace_selector is not None:
        positive = [r for r in binder.namespace_selector.requirements if r.operator in ("In", "Exists")]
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
