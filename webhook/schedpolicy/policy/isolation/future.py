"""Searches the namespaces that do not exist yet. Whoever creates one may give it any free name, and any labels."""

import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

from schedpolicy.api.names import NAMESPACE_NAME_LABEL, Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.syntax import NAMESPACE, VARIABLE
from schedpolicy.policy import variables
from schedpolicy.policy.analysis.witnesses import labels_for
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.isolation.barriers import closed_by
from schedpolicy.policy.isolation.pool import Pool
from schedpolicy.policy.isolation.search import Facts, Search, TooManyCases, deciding
from schedpolicy.policy.isolation.tenant import Grounds, in_force
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.node_constraints import opposite
from schedpolicy.policy.objects.patterns import FRESH, Patterns
from schedpolicy.policy.variables import Namespace

_Holds = Callable[[Requirement], bool]
_SUFFIXES = ("new", *(f"{first}new" for first in string.ascii_lowercase + string.digits + "-"), "")


def named(patterns: Patterns) -> Requirement:
    """Returns the fact that a namespace's name matches one of the patterns."""
    return Requirement(NAMESPACE_NAME_LABEL, "In", tuple(sorted(patterns.entries)))


class FutureNamespaces:
    """Yields one namespace for each case. The caller answers each with `closed_on`, unless it has seen enough."""

    def __init__(self, given: Facts, present: Collection[str], index: PolicyIndex, pool: Pool) -> None:
        self._search, self._present, self._index, self._pool = Search(given), present, index, pool
        self._policies = {policy.id: policy for policy in in_force(index.policies.values())}

    def __iter__(self) -> Iterator[Namespace]:
        """Yields a namespace for each case that one could meet. Raises TooManyCases."""
        for assumed in self._search:
            labels = labels_for(fact for fact in assumed if fact.key != NAMESPACE_NAME_LABEL)
            if labels is not None and (name := self._name([f for f in assumed if f.key == NAMESPACE_NAME_LABEL])):
                yield Namespace(name, labels | {NAMESPACE_NAME_LABEL: name})

    def closed_on(self, namespace: Namespace, grounds: Grounds, seen_by: Sequence[Requirement]) -> None:
        """Says why the current namespace is closed. `seen_by` is the webhook's selector. Raises TooManyCases."""
        holds = partial(_holds, namespace)
        facts = list(deciding(seen_by, holds))
        for policy in self._deciders(grounds):
            facts += _binding_facts(policy, namespace, holds)
            if policy.binds_namespace(namespace):
                facts += self._wording_facts(policy, namespace, holds, exact=grounds.everything)
        self._search.rests_on(facts)

    def _deciders(self, grounds: Grounds) -> Iterator[Policy]:
        if not grounds.everything and not grounds.alternatives:
            yield from (self._policies[each] for each in sorted(grounds.policies))
            return
        excepted = {exception.policy for exception in self._index.exceptions.values()}
        for policy in self._policies.values():
            if grounds.everything or policy.id in grounds.policies:
                yield policy
            elif policy.alternative:
                closes = closed_by(policy, self._pool, self._pool.all) == self._pool.all
                yield from [policy] * (policy.id.name in excepted or not closes)

    def _wording_facts(self, policy: Policy, namespace: Namespace, holds: _Holds, *, exact: bool) -> list[Requirement]:
        """Returns the facts that decide how a policy reads in the namespace: its exceptions, and its variables."""
        facts, templates = list[Requirement](), [policy.templates or {}]
        for exception in self._index.exceptions.values():
            if exception.policy == policy.id.name and not exception.expired(self._index.now):
                facts += deciding([named(exception.namespaces)], holds)
                templates += [exception.templates or {}] * exception.binds_namespace(namespace)
        for raw in filter(None, templates):
            telling = self._telling_values(raw)
            if missing := sorted(telling.keys() - namespace.labels.keys()):
                facts.append(Requirement(missing[0], "DoesNotExist"))
                continue
            if exact or variables.resolve(raw, namespace)[1]:
                raise TooManyCases  # the namespace is closed by more than barriers, so any value might matter
            for key, values in telling.items():
                own = namespace.labels[key]
                facts.append(Requirement(key, "In", (own,)) if own in values else Requirement(key, "NotIn", values))
        return [fact for fact in facts if fact.values or fact.operator != "NotIn"]

    def _telling_values(self, templates: Json) -> dict[str, tuple[str, ...]]:
        """Returns, for each label that the rules use as a variable, the values that make them name a node's own.

        All other values close the same nodes.
        """
        texts: set[str] = set()
        variables.rewrite(templates, lambda _, text: texts.add(text) or text)  # type: ignore[func-returns-value]
        written = repr(templates)
        targets = {taint.value for taint in self._pool.taints}
        targets.update(*(values for key, values in self._pool.labelled.items() if repr(key) in written))
        found: dict[str, set[str]] = {}
        for text in texts:
            for variable in VARIABLE.finditer(text):
                before, after = (_pattern(part) for part in (text[: variable.start()], text[variable.end() :]))
                values = found.setdefault(variable[1] or NAMESPACE_NAME_LABEL, set())
                values.update(value for target in targets for value in _between(before, after, target))
        return {key: tuple(sorted(values)) for key, values in found.items()}

    def _name(self, facts: Sequence[Requirement]) -> str | None:
        """Returns a name that is free and meets the facts, if there is one. Raises TooManyCases."""
        if any(fact.operator == "DoesNotExist" for fact in facts):
            return None
        tests = [(Patterns(fact.values), fact.operator == "In") for fact in facts if fact.operator != "Exists"]

        def fits(name: str) -> bool:
            return name not in self._present and all(each.covers(name) == wanted for each, wanted in tests)

        entries = [*(entry for patterns, wanted in tests if wanted for entry in patterns.entries), "*"]
        prefixes = [entry[:-1] for entry in entries if entry.endswith("*") and fits(entry[:-1] + FRESH)]
        names = (*(prefix + suffix for prefix in prefixes for suffix in _SUFFIXES), *entries)
        name = next((name for name in names if NAMESPACE.accepts(name) and fits(name)), None)
        if name is None and prefixes:
            raise TooManyCases
        return name


def _binding_facts(policy: Policy, namespace: Namespace, holds: _Holds) -> Iterator[Requirement]:
    """Yields the facts that decide whether the policy binds the namespace."""
    excluded, listed, selector = named(policy.excluded_namespaces), named(policy.namespaces), policy.namespace_selector
    if holds(excluded):
        yield excluded
        return
    if policy.binds_namespace(namespace):
        facts = [opposite(excluded), *([listed] if holds(listed) or selector is None else selector.requirements)]
    else:
        facts = [opposite(listed), *(() if selector is None else deciding(selector.requirements, holds))]
    yield from (fact for fact in facts if fact.values or fact.operator != "NotIn")


def _holds(namespace: Namespace, fact: Requirement) -> bool:
    if fact.key == NAMESPACE_NAME_LABEL and fact.operator in ("In", "NotIn"):
        return Patterns(fact.values).covers(namespace.name) == (fact.operator == "In")
    return fact.matches(namespace.labels)


def _pattern(text: str) -> re.Pattern[str]:
    """Returns what a piece of a rule's text matches, whatever its variables are."""
    return re.compile(".*".join(map(re.escape, VARIABLE.sub("\0", text).split("\0"))))


def _between(before: re.Pattern[str], after: re.Pattern[str], text: str) -> Iterable[str]:
    """Returns each part of the text that can stand between the two patterns."""
    starts = [place for place in range(len(text) + 1) if before.fullmatch(text, 0, place)]
    ends = [place for place in range(len(text) + 1) if after.fullmatch(text, place)]
    return (text[start:end] for start in starts for end in ends if start <= end)
