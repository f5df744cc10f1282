"""`nodeAffinities`, `podAffinities`, `podAntiAffinities` and `topologySpread`: the forms that terms may take.

A required anti-affinity across namespaces, for one, lets a single pod keep other tenants off a whole zone.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels, NodeTerm
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.objects.cel import (
    FALSE,
    TRUE,
    Cel,
    all_of,
    any_of,
    atom,
    constant,
    has_key,
    negated,
    one_of,
)
from schedpolicy.policy.objects.pod import PREFERRED, REQUIRED, Form, PolicyPod, label_keys
from schedpolicy.policy.objects.pod_cel import (
    LABELS,
    MAX_TERMS,
    PINNED,
    PREFERRED_TERMS,
    REQUIRED_TERMS,
    every_required_term,
    expressions_of,
    fields_of,
    items,
)
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Imposed, PodChange
from schedpolicy.policy.rules.base import Rule, extend, own_terms, section
from schedpolicy.policy.rules.draft import NODE_AFFINITY, NODE_TERMS, Draft, Step
from schedpolicy.policy.rules.entry_list import EntryList
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.node_group import NodeRule
from schedpolicy.policy.rules.terms import TermList, Terms

_AFFINITIES = {"nodeAffinities": "nodeAffinity", "podAffinities": "podAffinity", "podAntiAffinities": "podAntiAffinity"}
_POD_FIELDS = {"podAffinities": "affinity", "podAntiAffinities": "anti_affinity", "topologySpread": "spread"}
_SPREAD = ("spec", "topologySpreadConstraints")
_WHEN = {"required": "DoNotSchedule", "preferred": "ScheduleAnyway"}


def _default_path(rule: str) -> tuple[str, ...]:
    """Returns the path of the list, in a pod's manifest, that gets this rule's defaults."""
    return ("spec", "affinity", _AFFINITIES[rule], PREFERRED) if rule in _AFFINITIES else _SPREAD


def _forms(pod: PolicyPod, rule: str) -> tuple[Form, ...]:
    """Returns the forms of the pod's terms that this rule judges."""
    return tuple(getattr(pod, _POD_FIELDS[rule]))


def _with_forms(pod: PolicyPod, rule: str, forms: Iterable[Form]) -> PolicyPod:
    changed: dict[str, Any] = {_POD_FIELDS[rule]: tuple(forms)}
    return pod._replace(**changed)


@dataclass(frozen=True)
class AddTerms(PodChange):
    """Preferred terms of one affinity, or the spread constraints for one topology key, as canonical JSON."""

    rule: str
    key: str
    terms: tuple[bytes, ...]

    @property
    def slot(self) -> tuple[str, str]:
        return self.rule, self.key

    def json(self) -> list[Json]:
        return [orjson.loads(term) for term in self.terms]

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        terms = self.json()
        if self.rule == "nodeAffinities":
            return pod._replace(preferred_terms=tuple(NodeTerm.parse(term["preference"]) for term in terms))
        if self.rule == "topologySpread":
            added = list(map(Form.of_constraint, terms))
        else:
            added = [Form.of_term("preferred", term["podAffinityTerm"], pod.namespace) for term in terms]
        return _with_forms(pod, self.rule, (*_forms(pod, self.rule), *added))

    def write(self, manifest: Json) -> None:
        *parents, field = _default_path(self.rule)
        extend(section(manifest, *parents), field, self.json())

    def namespaces(self) -> Sequence[str]:
        """Returns the namespaces that its terms list.

        A term that lists one namespace is across namespaces in all the others, but not in that one.
        """
        return [name for term in self.json() for name in term.get("podAffinityTerm", {}).get("namespaces", ())]

    def __str__(self) -> str:
        what = f"preferred {_AFFINITIES[self.rule]}" if self.rule in _AFFINITIES else "topologySpreadConstraints"
        return f"{what} {b', '.join(self.terms).decode()[:500]}"


class Forms(EntryList[Terms]):
    """What the four rules share."""

    default: dict[str, list[tuple[bytes, frozenset[str]]]]

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        # For each slot: each term, and the labels of which a pod needs one to get it.
        slots = defaultdict(set)
        for term in raw.get("default", ()):
            needs = frozenset(term.get("podAffinityTerm", term).get("matchLabelKeys", ()))
            slots[term.get("topologyKey", "")].add((orjson.dumps(term, option=orjson.OPT_SORT_KEYS), needs))
        self.default = {key: sorted(terms) for key, terms in slots.items()}
        # What the API server merges into the defaults' selectors: each label and operator, by topology key.
        self._merged: dict[str, set[tuple[str, str]]] = {}
        for term in (term.get("podAffinityTerm", term) for term in raw.get("default", ())):
            if merged := label_keys(term):
                self._merged.setdefault(term["topologyKey"], set()).update(merged)

    def entry(self, raw: Json) -> Terms:
        return Terms(raw.get("topologyKey", "*"), raw.get("type"), raw.get("crossNamespace"))

    @classmethod
    @abstractmethod
    def forms(cls, pod: PolicyPod, imposed: Imposed) -> Sequence[Form]: ...

    def regions(self, pod: PolicyPod, imposed: Imposed) -> Iterable[tuple[object, Terms, bool]]:
        return [
            (f, Terms(f.topology_key, f.type, f.cross_namespace), f.selects) for f in paced(self.forms(pod, imposed))
        ]

    def points(self, key: str, entries: Sequence[Terms]) -> Iterable[Terms]:
        return Terms(key).parts()

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterator[PodChange]:
        for key, terms in self.default.items():
            checkpoint()
            forms = self.forms(pod, imposed)
            if any(form.topology_key == key if key else form.type == "preferred" for form in forms):
                continue
            if fitting := tuple(term for term, needs in terms if not needs or not needs.isdisjoint(pod.labels)):
                yield AddTerms(self.name, key, fitting)

    def _complete(self, states: Callable[[str], Cel]) -> Cel:
        """Returns CEL for a pod that gets no default. `states` tells whether the pod has filled a slot."""
        slots = []
        for key, terms in self.default.items():
            needs = [labels for _, labels in terms]
            unlabelled = (negated(has_key(LABELS, label)) for label in sorted(frozenset().union(*needs)))
            slots.append(any_of(states(key), all_of(constant(all(needs)), *unlabelled)))
        return all_of(*slots)

    def every_default(self) -> Iterable[PodChange]:
        return (AddTerms(self.name, key, (term,)) for key, terms in self.default.items() for term, _ in terms)

    def default_labels(self) -> Iterable[str]:
        return (label for terms in self.default.values() for _, needs in terms for label in needs)

    @classmethod
    def default_terms(cls, rules: Sequence[Rule]) -> Iterator[Json]:
        """Yields the default terms for repairs: a pod that states one gets no default, and so meets no tie."""
        return (orjson.loads(term) for rule in cls.among(rules) for slot in rule.default.values() for term, _ in slot)

    @classmethod
    def preferences_added(cls, recorded: Collection[str]) -> bool:
        """Whether a default gave the pod its preferred terms. It gives them only to a pod that has none."""
        return any(change.startswith(f"preferred {_AFFINITIES[cls.name]} ") for change in recorded)


class NodeAffinities(NodeRule, Forms):
    """Judges whether a pod has required or preferred node affinity of its own. `nodeSelectors` judges the labels."""

    name = "nodeAffinities"
    field = "spec.affinity.nodeAffinity"
    judges_defaults_of = ("nodeSelectors", "nodeAffinities")
    judges_imposed = True
    default_checked_by = ("nodeSelectors", "nodeNames")

    @classmethod
    def forms(cls, pod: PolicyPod, imposed: Imposed) -> Sequence[Form]:
        present = {"required": own_terms(pod, imposed), "preferred": pod.preferred_terms}
        return [Form(kind) for kind, terms in present.items() if terms]

    def proof(self, setting: Setting) -> Proof:
        imposed = all_of(negated(expressions_of("t").empty), expressions_of("t").every("e", setting.is_imposed()))
        none_required = any_of(
            every_required_term(all_of(fields_of("t").empty, imposed)),
            all_of(PINNED, REQUIRED_TERMS.every("t", expressions_of("t").every("e", setting.is_imposed()))),
        )
        absent = {"required": none_required, "preferred": PREFERRED_TERMS.empty}
        present = {"required": setting.has_own(), "preferred": negated(PREFERRED_TERMS.empty)}
        required = (
            any_of(*(stated for kind, stated in present.items() if entry.overlaps(Terms("", kind, False))))
            for entry in self.required
        )
        forbidden = (lacking for kind, lacking in absent.items() if not self.permits_affinity(kind))
        return Proof(all_of(*forbidden, *required), self._complete(lambda _: present["preferred"]))

    def permits_affinity(self, kind: str) -> bool:
        return not self.objection(Terms("", kind, False))

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        yield from (Step("add", (*NODE_AFFINITY, PREFERRED), term) for term in cls.default_terms(rules))
        # A harmless term to add: `NotIn` counts as asking for no label, so `nodeSelectors` cannot object to it.
        term = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "NotIn", "values": ["windows"]}]}
        kinds = {entry.type for entry in cls.wanted(cls.among(rules))}
        if "preferred" in kinds:
            yield Step("add", (*NODE_AFFINITY, PREFERRED), {"weight": 1, "preference": term})
        if "required" in kinds:
            yield Step("add", NODE_TERMS, term)

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        return pod._replace(preferred_terms=()) if cls.preferences_added(recorded) else pod


class _PodForms(Forms):
    """The rules on terms that select other pods."""

    @classmethod
    def forms(cls, pod: PolicyPod, imposed: Imposed) -> Sequence[Form]:
        return _forms(pod, cls.name)

    def _proof(self, lists: Sequence[TermList], states: Callable[[str], Cel]) -> Proof:
        """Returns the proof for a rule on these lists, of which the last gets the defaults."""
        permitted = []
        for each in lists:
            allowed = TRUE if self._permitted is None else each.described_by(self._permitted)
            judged = all_of(allowed, negated(each.described_by(self.denied)))
            permitted.append(each.items.every("t", judged if judged == TRUE else all_of(each.plain, judged)))
        required = (
            any_of(
                *(each.items.some("t", all_of(each.described_by([entry]), each.plain, each.selects)) for each in lists)
            )
            for entry in self.required
        )
        fresh = atom(f"!{lists[-1].term}.?labelSelector.?matchExpressions.hasValue()")
        unmerged = lists[-1].items.every("t", fresh) if self._merged else TRUE
        return Proof(all_of(*permitted, *required), self._complete(states), unmerged)

    def without_merged_labels(self, manifest: Json) -> Json:
        if not self._merged:
            return manifest
        *parents, field = _default_path(self.name)
        copy, labels = dict(manifest), manifest["metadata"].get("labels") or {}
        parent = section(copy, *parents)
        terms = parent.get(field) or []
        parent[field] = [self._unmerged(term, labels) for term in paced(terms)]
        return manifest if parent[field] == terms else copy

    def _unmerged(self, term: Json, labels: Labels) -> Json:
        """Returns the term without the merged labels: the API server would merge them again, and refuse the repeats."""
        if weighted := term.get("podAffinityTerm"):
            return term | {"podAffinityTerm": self._unmerged(weighted, labels)}
        keys = self._merged.get(term.get("topologyKey", ""), set()).intersection(label_keys(term))
        selector = dict(term.get("labelSelector") or {})
        every = selector.pop("matchExpressions", None) or []
        own = [r for r in paced(every) if (r["key"], r["operator"]) not in keys or r["key"] not in labels]
        if len(own) == len(every):
            return term
        return term | {"labelSelector": selector | ({"matchExpressions": own} if own else {})}

    @classmethod
    def with_points(cls, pod: PolicyPod, points: Sequence[Terms]) -> PolicyPod:
        added = (Form(point.type or "required", point.key, bool(point.cross_namespace)) for point in points)
        return _with_forms(pod, cls.name, (*_forms(pod, cls.name), *added))


class _PodAffinityForms(_PodForms):
    """What pod affinity and anti-affinity share: a list of required terms, and one of preferred terms."""

    def proof(self, setting: Setting) -> Proof:
        kind = f"affinity.{_AFFINITIES[self.name]}"
        required, preferred = (items("object.spec", f"{kind}.{part}", MAX_TERMS) for part in (REQUIRED, PREFERRED))
        lists = TermList(required, "t", TRUE), TermList(preferred, "t.podAffinityTerm", FALSE)
        return self._proof(lists, lambda _: negated(preferred.empty))

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        base = ("spec", "affinity", _AFFINITIES[cls.name])
        required, preferred = draft.remove_each(*base, REQUIRED), draft.remove_each(*base, PREFERRED)
        for term in (*(step.path for step in required), *((*step.path, "podAffinityTerm") for step in preferred)):
            yield from (*draft.remove(*term, "namespaces"), *draft.remove(*term, "namespaceSelector"))
        yield from (*required, *preferred)
        yield from (Step("add", (*base, PREFERRED), default) for default in cls.default_terms(rules))
        for form in cls.wanted(cls.among(rules)):
            added: Json = _on_own_pods(draft, form) | ({"namespaceSelector": {}} if form.cross_namespace else {})
            if form.type == "required":
                yield Step("add", (*base, REQUIRED), added)
            elif form.type == "preferred":
                yield Step("add", (*base, PREFERRED), {"weight": 1, "podAffinityTerm": added})

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        if not cls.preferences_added(recorded):
            return pod
        return _with_forms(pod, cls.name, (form for form in _forms(pod, cls.name) if form.type != "preferred"))


class PodAffinities(_PodAffinityForms):
    name = "podAffinities"
    field = "spec.affinity.podAffinity"


class PodAntiAffinities(_PodAffinityForms):
    name = "podAntiAffinities"
    field = "spec.affinity.podAntiAffinity"


class TopologySpread(_PodForms):
    """Judges spread constraints as terms: DoNotSchedule is `required`, and each topology key is a slot."""

    name = "topologySpread"
    field = "spec.topologySpreadConstraints"

    def proof(self, setting: Setting) -> Proof:
        constraints = items("object.spec", "topologySpreadConstraints", MAX_TERMS)
        hard = negated(one_of("t.whenUnsatisfiable", [_WHEN["preferred"]]))
        lists = [TermList(constraints, "t", hard)]
        return self._proof(lists, lambda key: constraints.some("t", one_of("t.topologyKey", [key])))

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        removals = draft.remove_each(*_SPREAD)
        # Kubernetes refuses two constraints with the same topologyKey and whenUnsatisfiable.
        taken = {(constraint["topologyKey"], constraint["whenUnsatisfiable"]) for _, _, constraint in removals}
        for _, path, constraint in removals:
            other = _WHEN["preferred" if constraint["whenUnsatisfiable"] == _WHEN["required"] else "required"]
            if "minDomains" not in constraint and (constraint["topologyKey"], other) not in taken:
                yield Step("set", (*path, "whenUnsatisfiable"), other)
            if "labelSelector" not in constraint:
                yield Step("set", (*path, "labelSelector"), _on_own_pods(draft, Terms())["labelSelector"])
        yield from removals
        additions = list(cls.default_terms(rules))
        for form in cls.wanted(cls.among(rules)):
            if form.type and form.cross_namespace is False:
                additions.append({"maxSkew": 1, "whenUnsatisfiable": _WHEN[form.type], **_on_own_pods(draft, form)})
        yield from (
            Step("add", _SPREAD, c) for c in additions if (c["topologyKey"], c["whenUnsatisfiable"]) not in taken
        )

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        added = " ".join(change for change in recorded if change.startswith("topologySpreadConstraints "))
        return pod._replace(spread=tuple(f for f in pod.spread if f'"topologyKey":"{f.topology_key}"' not in added))


def _on_own_pods(draft: Draft, form: Terms) -> Json:
    """Returns a term that selects the pods with the draft's own labels."""
    labels = draft.at("metadata", "labels") or {}
    return {"topologyKey": form.key, "labelSelector": {"matchLabels": labels} if labels else {}}
