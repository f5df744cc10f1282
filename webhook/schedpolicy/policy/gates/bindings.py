"""Groups policies by how they reach a namespace. Of one binding's gates, at most one matches any namespace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from schedpolicy.api.names import NAMESPACE_NAME_LABEL
from schedpolicy.api.selectors import Requirement, Selector
from schedpolicy.api.syntax import NAMESPACE
from schedpolicy.policy.gates.proofs import in_namespaces
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.cel import FALSE, TRUE, Cel, any_of, negated
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.variables import Namespace, labels_read

NAMED = "named"  # the key of every binding by a namespace's literal name
MAX_VALUES = 1000  # of one variable in one binding; the namespaces with any other value call


class Binding(NamedTuple):
    """One namespace by its name, or else those that a selector selects. No selector can match a prefix."""

    name: str = ""
    selector: Selector = Selector()

    @property
    def key(self) -> str:
        return NAMED if self.name else _digest(self.selector)

    def misses(self, policy: Policy, namespace: str) -> Cel:
        """Builds the CEL that the policy does not reach the request's namespace by this binding."""
        if self.name:
            return FALSE
        prefixes = Patterns(f"{start}*" for start in policy.namespaces.prefixes)
        reached = TRUE if policy.namespace_selector == self.selector else in_namespaces(prefixes, namespace)
        return any_of(negated(reached), in_namespaces(policy.excluded_namespaces, namespace))


class Cell(NamedTuple):
    """The namespaces of a binding in which the variables' labels have these values, or for None any that is new."""

    selector: tuple[Requirement, ...]
    values: tuple[tuple[str, str], ...] | None


@lru_cache(4096)
def _digest(selector: Selector) -> str:
    """Names a selector. A replica and the controller must agree on that across releases, so it rests on no `repr`."""
    return sha256(";".join(map(str, selector.requirements)).encode()).hexdigest()[:12]


def by_binding(policies: Iterable[Policy]) -> dict[Binding, list[Policy]]:
    """Lists each policy under every binding that it has."""
    groups = defaultdict(list)
    for policy in sorted(policies, key=lambda policy: policy.id):
        # An invalid policy may list anything, and the API server takes no selector with what is no label value.
        names = filter(NAMESPACE.accepts, (policy.id.namespace, *policy.namespaces.literals))
        bindings = {Binding(name) for name in names if not policy.excluded_namespaces.covers(name)}
        bindings.update([Binding()] if policy.namespaces.prefixes else [])
        bindings.update([] if policy.namespace_selector is None else [Binding("", policy.namespace_selector)])
        for binding in bindings:
            groups[binding].append(policy)
    return groups


def binding_of(policy: Policy, namespace: str) -> Binding:
    """Returns a binding by which the policy reaches a namespace that it binds."""
    if policy.id.namespace or namespace in policy.namespaces.literals:
        return Binding(namespace)
    return Binding("", Selector() if policy.namespaces.covers(namespace) else policy.namespace_selector or Selector())


def cells(binding: Binding, policies: Sequence[Policy], namespaces: Mapping[str, Namespace]) -> Iterator[Cell]:
    """Splits a binding by its variables' values, since a condition cannot read a namespace's labels."""
    templated = [policy for policy in policies if policy.templates and not policy.id.namespace]
    keys = {key for policy in templated for key in labels_read(policy.templates)}
    whole = Cell(binding.selector.requirements, ((NAMESPACE_NAME_LABEL, binding.name),) if binding.name else ())
    if not keys:
        existing = []
    elif binding.name:
        keys.discard(NAMESPACE_NAME_LABEL)
        existing = [namespaces[binding.name]] if binding.name in namespaces else []
    else:
        selected = (each for each in namespaces.values() if binding.selector.matches(each.labels))
        existing = [each for each in selected if any(policy.binds_namespace(each) for policy in templated)]
    return _split(whole, sorted(keys), existing)


def _split(cell: Cell, keys: Sequence[str], existing: Sequence[Namespace]) -> Iterator[Cell]:
    if not keys:
        yield cell
        return
    key, sharing = keys[0], defaultdict(list)
    for namespace in existing:
        if key in namespace.labels:
            sharing[namespace.labels[key]].append(namespace)
    known = sorted(sharing)[:MAX_VALUES]
    for value in known:
        narrowed = Cell((*cell.selector, Requirement(key, "In", (value,))), (*(cell.values or ()), (key, value)))
        yield from _split(narrowed, keys[1:], sharing[value])
    yield Cell((*cell.selector, *([Requirement(key, "NotIn", tuple(known))] if known else [])), None)
