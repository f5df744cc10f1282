"""`nodeSelectors`: the node labels that a pod may steer by, whether in `nodeSelector` or in node affinity."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.objects.cel import FALSE, TRUE, Cel, all_of, any_of, covered, has_key, negated, one_of
from schedpolicy.policy.objects.node_constraints import Constraints
from schedpolicy.policy.objects.node_constraints_cel import operator
from schedpolicy.policy.objects.patterns import EXAMPLE, covers, listing, witnesses
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.pod_cel import (
    NODE_SELECTOR,
    PREFERRED_TERMS,
    every_required_term,
    expressions_of,
    values_of,
)
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Breach, Imposed, PodChange
from schedpolicy.policy.rules.base import Hint, Rule, own_terms, section
from schedpolicy.policy.rules.draft import RUNTIME_CLASS, Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.node_group import EVERY, NodeRule, asks
from schedpolicy.policy.rules.nodes import Nodes, confined, confinement_breaches

Table = dict[str, frozenset[str]]


@dataclass(frozen=True)
class SelectNodes(PodChange):
    key: str
    value: str

    @property
    def slot(self) -> tuple[str, str]:
        return "nodeSelectors", self.key

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        return pod._replace(node_selector={**pod.node_selector, self.key: self.value})

    def write(self, manifest: Json) -> None:
        section(manifest["spec"], "nodeSelector")[self.key] = self.value

    def narrows(self, written: Constraints) -> bool:
        return True

    def __str__(self) -> str:
        return f"nodeSelector {quote(f'{self.key}={self.value}')}"


def _table(raw: Json) -> Table:
    return {key: frozenset(values) for key, values in raw.items()}


def _lists(table: Table, key: str, value: str) -> bool:
    return any((value in values or EVERY in values) and covers(entry, key) for entry, values in table.items())


def _lists_in_cel(table: Table, key: str, value: str | None) -> Cel:
    """Returns CEL for a key and a value that the table lists. A value of None stands for every value."""
    return any_of(
        *(
            all_of(covered(key, [entry]), TRUE if EVERY in listed else one_of(value, listed) if value else FALSE)
            for entry, listed in table.items()
        )
    )


def _values(table: Table, key: str) -> Iterator[str]:
    return (value for entry, values in table.items() if covers(entry, key) for value in values)


def _show(*tables: Table) -> str:
    return listing(f"{key} [{listing(sorted(values))}]" for table in tables for key, values in table.items())


class NodeSelectors(NodeRule):
    """Judges each label value that a pod asks for by `allowed` and `denied`, and what it implies by `required`."""

    name = "nodeSelectors"
    judges_defaults_of = ("nodeSelectors", "nodeAffinities")
    judges_imposed = True
    default: tuple[SelectNodes, ...]

    def __init__(self, raw: Json) -> None:
        self.required = _table(raw.get("required", {}))
        self.allowed = _table(raw["allowed"]) if "allowed" in raw else None
        self.denied = _table(raw.get("denied", {}))
        self.default = tuple(SelectNodes(key, value) for key, value in raw.get("default", {}).items())
        self.demanded = tuple(
            Requirement(key, "Exists") if EVERY in values else Requirement(key, "In", tuple(sorted(values)))
            for key, values in sorted(self.required.items())
        )

    def objection(self, key: str, value: str) -> str | None:
        """Returns the key of the rule that asking for this value breaks, if any."""
        checkpoint()
        if _lists(self.denied, key, value) or (value == EVERY and self._denials(key)):
            return "denied"
        if self.allowed is None or _lists(self.allowed, key, value) or _lists(self.required, key, value):
            return None
        return "allowed"

    def _denials(self, key: str) -> Table:
        return {entry: values for entry, values in self.denied.items() if values and covers(entry, key)}

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        yield from confinement_breaches(pod, self.demanded, "required")
        if self.allowed is None and not self.denied:
            return
        asked = {("spec.nodeSelector", key, value) for key, value in pod.node_selector.items()}
        for term in (*own_terms(pod, imposed), *pod.preferred_terms):
            checkpoint()
            asked.update(("spec.affinity.nodeAffinity", r.key, value) for r in term.expressions for value in asks(r))
        for field, key, value in sorted(asked):
            if part := self.objection(key, value):
                wish = f"any value of {quote(key)}" if value == EVERY else quote(f"{key}={value}")
                tables = [self._denials(key)] if part == "denied" else [self.allowed or {}, self.required]
                yield Breach(part, f"{field} asks for {wish}", f"{part}: {_show(*tables)}", value)

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterable[PodChange]:
        if not self.default:
            return ()
        checkpoint()
        mentioned = {*pod.node_selector, *(r.key for term in own_terms(pod, imposed) for r in term.expressions)}
        return [change for change in self.default if change.key not in mentioned]

    def proof(self, setting: Setting) -> Proof:
        mentioned = (
            any_of(has_key(NODE_SELECTOR.text, change.key), setting.has_own(one_of("e.key", [change.key])))
            for change in self.default
        )
        return Proof(all_of(confined(self.demanded), self._asks_what_it_may(setting)), all_of(*mentioned))

    def _asks_what_it_may(self, setting: Setting) -> Cel:
        if self.allowed is None and not self.denied:
            return TRUE
        # Kubernetes does not check every value in node affinity, and here a * would stand for them all.
        value = all_of(negated(one_of("v", [EVERY])), self._may_ask("e.key", "v"))
        permitted = any_of(
            operator("e", "NotIn", "DoesNotExist"),
            all_of(operator("e", "In"), values_of("e").every("v", value)),
            all_of(operator("e", "Exists", "Gt", "Lt"), self._may_ask("e.key", None)),
        )
        return all_of(
            NODE_SELECTOR.every("k", self._may_ask("k", "object.spec.nodeSelector[k]")),
            every_required_term(expressions_of("t").every("e", any_of(setting.is_imposed(), permitted))),
            PREFERRED_TERMS.every("t", expressions_of("t.preference").every("e", permitted)),
        )

    def _may_ask(self, key: str, value: str | None) -> Cel:
        """Returns CEL for a wish to which there is no `objection`. A value of None stands for every value."""
        denied_keys = [entry for entry, listed in self.denied.items() if listed]
        denied = _lists_in_cel(self.denied, key, value) if value else covered(key, denied_keys)
        tables = (_lists_in_cel(table, key, value) for table in (self.allowed or {}, self.required))
        return all_of(negated(denied), TRUE if self.allowed is None else any_of(*tables))

    def dead_entries(self) -> Iterator[tuple[Path, str]]:
        for part, table in (("required", self.required), ("allowed", self.allowed or {})):
            for key, values in table.items():
                checkpoint()
                denied = frozenset().union(*self._denials(key).values())
                if dead := sorted(values if EVERY in denied else values & denied):
                    yield (part, key), listing(map(quote, dead))

    def permits_label(self, key: str, value: str) -> bool:
        return not self.objection(key, value)

    def allowed_values(self, key: str) -> Iterable[str]:
        return _values(self.allowed or {}, key)

    def no_stricter_than(self, other: Self) -> bool:
        if self.required and (self.required, self.default) != (other.required, other.default):
            return False
        tables = [table for rule in (self, other) for table in (rule.required, rule.allowed or {}, rule.denied)]
        values = {EVERY, *witnesses(value for table in tables for listed in table.values() for value in listed)}
        keys = witnesses(key for table in tables for key in table)
        return all(other.objection(key, value) or not self.objection(key, value) for key in keys for value in values)

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        own = cls.among(rules)
        imposed = [requirement for rule in rules for requirement in rule.imposed]
        keys = {key for rule in own for key in (*rule.required, *(default.key for default in rule.default))}
        for key in sorted(keys.union(draft.at("spec", "nodeSelector") or ())):
            values = {value for rule in own for value in (*_values(rule.required, key), *rule.allowed_values(key))}
            values.update(default.value for rule in own for default in rule.default if default.key == key)
            values.update(value for r in imposed if r.key == key and r.operator == "In" for value in r.values)
            for value in [*sorted(values - {EVERY}), *[EXAMPLE] * (key in keys)]:
                if all(rule.permits_label(key, value) for rule in own):
                    yield Step("set", ("spec", "nodeSelector", key), value)
        yield from draft.remove(*RUNTIME_CLASS)  # it may be what adds a selector

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        own = {key: value for key, value in pod.node_selector.items() if str(SelectNodes(key, value)) not in recorded}
        return pod._replace(node_selector=own)

    def node_requirements(self) -> Iterator[tuple[Path, Requirement]]:
        yield from ((("required",), requirement) for requirement in self.demanded)
        yield from ((("default",), Requirement(default.key, "In", (default.value,))) for default in self.default)

    def hints(
        self, siblings: Mapping[str, Rule], imposed: Iterable[Requirement] | None, classes: Classes | None
    ) -> Iterator[Hint]:
        if imposed is None or Nodes.name in siblings:
            return
        guarded = {requirement.key for requirement in (*imposed, *self.demanded)}
        if open_keys := [key for key, values in sorted(self.denied.items()) if values and key not in guarded]:
            key, values = open_keys[0], sorted(self.denied[open_keys[0]])
            expression = "operator: DoesNotExist" if EVERY in values else f"operator: NotIn, values: {quote(values)}"
            example = "" if key.endswith("*") else f": {{matchExpressions: [{{key: {key}, {expression}}}]}}"
            message = (
                "stops pods from asking for these nodes, but a pod that asks for nothing can still land on them; "
                f"to keep pods off, add the rule nodes{example}"
            )
            yield Hint("denied", "denied-without-nodes", message)
