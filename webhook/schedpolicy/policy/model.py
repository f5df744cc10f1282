"""A compiled policy: whom it binds, and its rules."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from schedpolicy.api.names import CLUSTER_POLICY, TEAM_POLICY, Json
from schedpolicy.api.selectors import Requirement, Selector
from schedpolicy.crds.validation import Problem, problems
from schedpolicy.policy import variables
from schedpolicy.policy.exceptions import Dispute, PolicyException, disputes
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.resource_selector import ResourceSelector
from schedpolicy.policy.rules.admission import Group
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.registry import compile_rules, group_of, together
from schedpolicy.policy.variables import Namespace

_NO_PATTERNS = Patterns(())
_MAX_VARIANTS = 256  # for each policy in a namespace; a pod's labels choose among them


class PolicyId(NamedTuple):
    """A SchedulingPolicy's namespace is empty."""

    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Json) -> "PolicyId":
        metadata = manifest.get("metadata") or {}
        namespace = (metadata.get("namespace") or "default") if manifest["kind"] == TEAM_POLICY else ""
        return cls(namespace, metadata.get("name", ""))

    @property
    def kind(self) -> str:
        return TEAM_POLICY if self.namespace else CLUSTER_POLICY

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Policy:
    """One compiled policy of either kind. It never changes, so it is compared by identity.

    `PolicyIndex.bound` gives it as it reads in a namespace, with the `exceptions` that are in effect there. `for_pod`
    then gives it as it reads for one pod, with those that match the pod `applied` to its `rules`.
    """

    id: PolicyId
    uid: str = ""
    namespaces: Patterns = _NO_PATTERNS
    namespace_selector: Selector | None = None
    excluded_namespaces: Patterns = _NO_PATTERNS
    pod_selector: Selector = field(default_factory=Selector)
    resource_selector: ResourceSelector | None = None
    exclude_daemon_sets: bool = False
    alternative: bool = False  # bindingMode: any
    precedence: int = 0
    enforcement: str = "enforce"
    rules: Mapping[str, Rule] = field(default_factory=dict)
    templates: Json | None = None  # the rules that have variables, until `resolve` compiles them
    invalid: Problem | None = None  # why the policy could not be compiled; no pod satisfies it
    message: str = ""
    invalid_rules: tuple[str, ...] = ()  # the names of the rules that it has, if it is invalid
    unresolved_rules: tuple[Problem, ...] = ()  # why variables do not resolve in this namespace; no pod satisfies it
    exceptions: tuple[PolicyException, ...] = ()
    applied: tuple[PolicyException, ...] = ()
    disputes: tuple[Dispute, ...] = ()  # between those applied; no pod satisfies it
    unresolved: Problem | None = field(init=False)  # the first of `unresolved_rules`
    requirements: tuple[Requirement, ...] = field(init=False)  # the node requirements that it adds to pods
    adds: bool = field(init=False)  # whether it has a default or a node requirement, for any pod
    serial: int = field(init=False, default_factory=count().__next__)  # for a cache's key, which must not hold it
    _variants: dict[tuple[PolicyException, ...], "Policy"] = field(init=False, default_factory=dict, repr=False)
    _pieces: dict[Group, "Policy"] | None = field(init=False, default=None, repr=False)

    def __post_init__(self) -> None:
        rules = self.rules.values()
        object.__setattr__(self, "requirements", tuple([r for rule in rules for r in rule.imposed]))
        object.__setattr__(self, "adds", any(rule.imposed or rule.default for rule in self.every_rule()))
        object.__setattr__(self, "unresolved", next(iter(self.unresolved_rules), None))

    def every_rule(self) -> Iterator[Rule]:
        """Yields its own rules, and those that its exceptions have for some pods."""
        return (rule for rules in (self.rules, *(e.rules for e in self.exceptions)) for rule in rules.values())

    @property
    def rank(self) -> tuple[bool, int]:
        """Among defaults for one slot, the highest rank wins."""
        return bool(self.id.namespace), self.precedence

    def default_of(self, rule: str) -> object:
        return (self.rules[rule].default or None) if rule in self.rules else None

    def binds_namespace(self, namespace: Namespace) -> bool:
        if self.id.namespace:
            return self.id.namespace == namespace.name
        selected = self.namespace_selector is not None and self.namespace_selector.matches(namespace.labels)
        named = self.namespaces.covers(namespace.name)
        return (named or selected) and not self.excluded_namespaces.covers(namespace.name)

    def binds_pod(self, pod: PolicyPod) -> bool:
        return self.binds_metadata(pod) and (
            not self.resource_selector or self.resource_selector.matches(pod.resources)
        )

    def binds_metadata(self, pod: PolicyPod) -> bool:
        """Whether it binds the pod, leaving aside what that requests."""
        selected = not self.pod_selector.requirements or self.pod_selector.matches(pod.labels)
        return selected and not (self.exclude_daemon_sets and pod.daemon)

    @property
    def selects_pods(self) -> bool:
        """Whether it may leave some of a namespace's pods unbound."""
        return self.has_selector or self.exclude_daemon_sets

    @property
    def selects_classes(self) -> bool:
        """Whether the device classes that a pod claims can decide if it is bound."""
        return self.resource_selector is not None and self.resource_selector.names_a_class

    @property
    def has_selector(self) -> bool:
        """Whether it picks pods by their labels or their resources."""
        return bool(self.pod_selector.requirements or self.resource_selector)

    @property
    def binds_claims(self) -> bool:
        """Whether it holds for all that is in a namespace, as it must to judge a claim, which belongs to no pod."""
        return not (self.alternative or self.has_selector)

    def resolve(self, namespace: Namespace) -> "Policy":
        """Returns the policy as it reads in this namespace. One without variables is returned as it is."""
        if not self.templates:
            return self
        raw, unresolved = variables.resolve(self.templates, namespace)
        rules = together({**self.rules, **compile_rules(raw)})
        return replace(self, templates=None, rules=rules, unresolved_rules=unresolved)

    def for_pod(self, pod: PolicyPod) -> "Policy":
        """Returns the policy with the exceptions that match the pod applied. The same ones give the same object."""
        if not self.exceptions:
            return self
        matching = tuple([each for each in self.exceptions if each.pod_selector.matches(pod.labels)])
        if (variant := self._variants.get(matching)) is None:
            if len(self._variants) >= _MAX_VARIANTS:
                self._variants.clear()
            variant = self._variants[matching] = self._applying(matching)
        return variant

    def _applying(self, exceptions: tuple[PolicyException, ...]) -> "Policy":
        rules, unresolved, disputed = dict(self.rules), list(self.unresolved_rules), disputes(exceptions)
        for exception in exceptions:
            rules = {name: rule for name, rule in rules.items() if name not in exception.changes} | {**exception.rules}
            unresolved = [each for each in unresolved if each.path[0] not in exception.changes]
            unresolved += exception.unresolved_rules
        for dispute in disputed:
            rules.pop(dispute.rule, None)
        return replace(
            self,
            rules=together(rules),
            unresolved_rules=tuple(unresolved),
            exceptions=(),
            applied=exceptions,
            disputes=disputed,
        )

    def by_group(self) -> Mapping[Group, "Policy"]:
        """Returns a policy from `for_pod`, cut into one for each group of its rules.

        Its own faults are in the group `spec`.
        """
        if self._pieces is not None:
            return self._pieces
        pieces = {}
        if self.invalid or self.unresolved or self.disputes:
            pieces[group_of("spec")] = replace(self, rules={})
        for group in map(group_of, self.rules):
            rules = {name: rule for name, rule in self.rules.items() if name in group}
            pieces[group] = replace(self, rules=rules, invalid=None, unresolved_rules=(), disputes=())
        object.__setattr__(self, "_pieces", pieces)
        return pieces

    def excepted_by(self, *rules: str) -> tuple[str, ...]:
        """Returns the names of the applied exceptions that replace, add or lift any of these rules."""
        return tuple([each.name for each in self.applied if not each.changes.keys().isdisjoint(rules)])


def binding(pod: PolicyPod, policies: Iterable[Policy]) -> list[Policy]:
    """Returns the policies that bind the pod, each as it reads for that pod."""
    return [policy.for_pod(pod) for policy in policies if policy.binds_pod(pod)]


def reads_node(pod: PolicyPod, policies: Iterable[Policy]) -> bool:
    """Whether the verdict on a new pod rests on the node that it names, which must then be looked up."""
    return bool(pod.node_name) and any(rule.reads_node for p in binding(pod, policies) for rule in p.rules.values())


def compile_policy(manifest: Json) -> Policy:
    """Compiles either kind. An invalid manifest gives a policy that denies what it can be seen to bind."""
    found = problems(manifest)
    spec = _readable(manifest) if found else manifest["spec"]
    fixed, templates = variables.split(spec.get("rules", {}))
    return Policy(
        PolicyId.of(manifest),
        (manifest.get("metadata") or {}).get("uid", ""),
        Patterns(spec["namespaces"]) if "namespaces" in spec else _NO_PATTERNS,
        Selector.parse(spec["namespaceSelector"]) if "namespaceSelector" in spec else None,
        Patterns(spec["excludedNamespaces"]) if "excludedNamespaces" in spec else _NO_PATTERNS,
        Selector.parse(spec.get("podSelector", {})),
        ResourceSelector.parse(spec.get("resourceSelector", {})),
        spec.get("excludeDaemonSets", False),
        spec.get("bindingMode") == "any",
        spec.get("precedence", 0),
        spec.get("enforcement", "enforce"),
        together(compile_rules(fixed)),
        templates or None,
        found[0] if found else None,
        spec.get("message", ""),
        _rule_names(manifest) if found else (),
    )


def _rule_names(manifest: Json) -> tuple[str, ...]:
    match manifest:
        case {"spec": {"rules": dict(rules)}}:
            return tuple(rules)
    return ()


def _readable(manifest: Json) -> Json:
    """Returns the binding fields of an invalid policy that are valid by themselves.

    A namespace selector that cannot be read selects nothing, so that one bad policy cannot stop a whole cluster.
    """
    spec = manifest.get("spec")
    if not isinstance(spec, dict):
        return {}
    base: Json = {"namespaces": []} if manifest["kind"] == CLUSTER_POLICY else {}

    def valid(name: str, value: object) -> bool:
        return not problems({"kind": manifest["kind"], "spec": base | {name: value}})

    fields = ("namespaceSelector", "podSelector", "resourceSelector", "excludeDaemonSets", "enforcement", "message")
    readable = {name: spec[name] for name in fields if name in spec and valid(name, spec[name])}
    for name in ("namespaces", "excludedNamespaces"):
        if isinstance(spec.get(name), list):
            readable[name] = [entry for entry in spec[name] if isinstance(entry, str)]
    return readable
