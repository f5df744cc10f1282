"""A compiled SchedulingPolicyException: other rules for some of a policy's pods, until it expires."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.api.selectors import Selector
from schedpolicy.api.times import format_timestamp, parse_moment
from schedpolicy.crds.validation import Problem
from schedpolicy.policy import variables
from schedpolicy.policy.objects.patterns import Patterns, listing
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.registry import compile_rules
from schedpolicy.policy.variables import Namespace


@dataclass(frozen=True, slots=True, eq=False)
class PolicyException:
    """One compiled exception. It never changes, so it is compared by identity, like a policy."""

    name: str
    uid: str = ""
    policy: str = ""  # the name of a SchedulingPolicy
    namespaces: Patterns = field(default_factory=lambda: Patterns(()))
    pod_selector: Selector = field(default_factory=Selector)
    changes: Mapping[str, Json | None] = field(default_factory=dict)  # each rule as it is written; None if lifted
    rules: Mapping[str, Rule] = field(default_factory=dict)
    templates: Json | None = None  # the rules that have variables, until `resolve` compiles them
    expires: float | None = None
    reason: str = ""
    invalid: Problem | None = None  # such an exception matches no namespace
    unresolved_rules: tuple[Problem, ...] = ()

    def __str__(self) -> str:
        return f"{EXCEPTION}/{self.name}"

    @property
    def end(self) -> str:
        return "has no end" if self.expires is None else f"expires at {format_timestamp(self.expires)}"

    def expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now

    def binds_namespace(self, namespace: Namespace) -> bool:
        return self.namespaces.covers(namespace.name)

    def resolve(self, namespace: Namespace) -> "PolicyException":
        """Returns the exception as it reads in this namespace. One without variables is returned as it is."""
        if not self.templates:
            return self
        raw, unresolved = variables.resolve(self.templates, namespace)
        changes, rules = {**self.changes, **raw}, {**self.rules, **compile_rules(raw)}
        return replace(self, templates=None, changes=changes, rules=rules, unresolved_rules=unresolved)


def exception_names(names: Sequence[str]) -> str:
    """Words the names of exceptions for a message."""
    return listing(f"{EXCEPTION}/{name}" for name in names)


def compile_valid(manifest: Json) -> PolicyException:
    """Compiles a manifest that has passed validation. `analysis.validation.compile_exception` takes any."""
    spec, metadata = manifest["spec"], manifest.get("metadata") or {}
    fixed, templates = variables.split(spec.get("rules", {}))
    return PolicyException(
        metadata.get("name", ""),
        metadata.get("uid", ""),
        spec["policy"],
        Patterns(spec["namespaces"]),
        Selector.parse(spec.get("podSelector", {})),
        {**spec.get("rules", {}), **dict.fromkeys(spec.get("lifted", ()))},
        compile_rules(fixed),
        templates or None,
        parse_moment(spec["expires"]) if "expires" in spec else None,
        spec["reason"],
    )


class Dispute(NamedTuple):
    """Two exceptions that match one pod, and replace one rule differently."""

    rule: str
    one: str
    other: str


def disputes(exceptions: Sequence[PolicyException]) -> tuple[Dispute, ...]:
    """Pairs, for each rule, the first exception that changes it with each later one that does so differently."""
    first: dict[str, PolicyException] = {}
    found = []
    for exception in exceptions:
        for rule, raw in exception.changes.items():
            earlier = first.setdefault(rule, exception)
            if earlier is not exception and _unordered(earlier.changes[rule]) != _unordered(raw):
                found.append(Dispute(rule, earlier.name, exception.name))
    return tuple(sorted(found))


def _unordered(raw: Any) -> Any:
    """Returns a rule in a form that ignores the order of its lists, which never has a meaning."""
    if isinstance(raw, list):
        return sorted({json.dumps(_unordered(item), sort_keys=True) for item in raw})
    return {name: _unordered(value) for name, value in raw.items()} if isinstance(raw, dict) else raw
