"""Compiles every namespace's plan into the expressions of one MutatingAdmissionPolicy.

The API server spends time on each such object for every pod, and applies them in no fixed order. So there is one. Its
plans are constant tables, which the API server builds once, and a short program makes a JSON patch from a pod's row:

1. The match condition finds the namespace's row, and stops unless the pod is plain and lacks one of its defaults.
2. The row counts only while the namespace has the labels from which it was worked out.
3. The steps that the pod lacks become the patch, and their lines the `defaulted` annotation.

In CEL a step is a list `s` of texts: its slot, its line, and its arguments.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import orjson

from schedpolicy.api.gates import NATIVE_MARK
from schedpolicy.api.names import DEFAULTED_ANNOTATION, QUEUE_LABEL, Json
from schedpolicy.policy.gates.native_plans import NativeStep, Plan, Slot, deciding_labels, plan
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.cel import literal
from schedpolicy.policy.objects.pod import REQUIRED
from schedpolicy.policy.objects.pod_cel import LABELS, NO_DAEMON, NODE_SELECTOR, TOLERATIONS
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.scheduler_names import UNSET
from schedpolicy.policy.variables import Namespace

T = TypeVar("T", bound=Hashable)

MAX_EXPRESSION = 90_000  # characters of data; the API server takes 100,000 with the program
MAX_TABLES = 250_000  # characters of all rows; each change costs the API server about 0.4 s of CPU for 100,000

_PLAIN = (
    "!has(object.spec.affinity)",
    NO_DAEMON.text,
    f"size({TOLERATIONS.text}) <= {TOLERATIONS.limit}",
    "has(object.metadata.managedFields)",  # without them, the webhook could not tell these lines from an author's
    f"!object.metadata.?annotations[?{literal(DEFAULTED_ANNOTATION)}].hasValue()",
    '!object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()',
)


class Row(NamedTuple):
    """A namespace's steps, and the values that its deciding labels had when they were worked out."""

    labels: tuple[tuple[str, str], ...]
    steps: tuple[NativeStep, ...]


class NativeDefaults(NamedTuple):
    """All that the MutatingAdmissionPolicy says."""

    rows: Mapping[str, Row]  # by namespace
    deciding_labels: frozenset[str] = frozenset()
    global_defaults: frozenset[str] = frozenset()  # the PriorityClasses that the API server gives a pod with none
    past_limit: frozenset[str] = frozenset()  # the namespaces whose rows did not fit

    def outdates(self, earlier: "NativeDefaults") -> set[str]:
        """Returns the namespaces in which the earlier ones could give a pod a default that these would not."""
        return {name for name, row in earlier.rows.items() if self.rows.get(name) != row}

    def expressions(self) -> Json:
        """Returns the fields of the policy's spec that have CEL."""
        slots = {step.slot for row in self.rows.values() for step in row.steps}
        lacks = _lacks(slots, self.global_defaults)
        needs = _lookup({name: _needs(row) for name, row in self.rows.items()})
        condition = f"{needs}.exists(s, {lacks}) && " + " && ".join(_PLAIN)
        lacking = f"variables.row.filter(s, {lacks})"
        variables = [*self._row_variables(), ("steps", f"{self._labels_hold()} ? {lacking} : []")]
        return {
            "matchConditions": [{"name": "lacks-a-default", "expression": condition}],
            "variables": [{"name": name, "expression": text} for name, text in variables],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _patch(slots)}}],
        }

    def _row_variables(self) -> list[tuple[str, str]]:
        """Returns the variables that lead to `row`, which has a list for each label and each step."""
        numbers = _numbered(self.rows.values())
        tables: list[list[str]] = [[]]
        size = 0
        for row, number in numbers.items():
            text = f"{number}:{_row_text(row)}"
            if (size := size + len(text) + 1) > MAX_EXPRESSION:
                tables.append([])
                size = len(text)
            tables[-1].append(text)
        found = ".or(".join(f"variables.rows{index}[?variables.number]" for index in range(len(tables)))
        return [
            ("number", f"{_text({name: numbers[row] for name, row in self.rows.items()})}[request.namespace]"),
            *((f"rows{index}", f"{{{','.join(table)}}}") for index, table in enumerate(tables)),
            ("row", f"{found}{')' * (len(tables) - 1)}.value()"),
        ]

    def _labels_hold(self) -> str:
        """Returns CEL for a namespace whose deciding labels are the row's. A match condition cannot read those."""
        if not self.deciding_labels:
            return "true"
        labels = "namespaceObject.metadata.labels"
        stated = f"{labels}.filter(k, k in {literal(self.deciding_labels)})"
        wanted = 'variables.row.filter(s, s[0] == "label")'
        return f"size({stated}) == size({wanted}) && {wanted}.all(s, {labels}[?s[1]] == optional.of(s[2]))"


class NativeCompiler:
    """Compiles native defaults. It keeps the last call's plans, so a change costs only the namespaces it touches."""

    def __init__(self) -> None:
        self._classes: Classes | None = None
        self._plans: dict[tuple[Policy, ...], Plan] = {}

    def compile(self, index: PolicyIndex, namespaces: Iterable[Namespace], classes: Classes) -> NativeDefaults:
        known = self._plans if self._classes and self._classes.known == classes.known else {}
        self._classes, self._plans = classes, {}
        keys, rows = deciding_labels(index.policies.values()), {}
        for namespace in sorted(namespaces, key=lambda each: each.name):
            policies = index.bound(namespace)
            if policies not in self._plans:
                self._plans[policies] = known.get(policies) or plan(policies, classes)
            if steps := self._plans[policies].steps:
                labels = tuple(sorted(item for item in namespace.labels.items() if item[0] in keys))
                rows[namespace.name] = Row(labels, steps)
        kept = _within_limits(rows) if len(literal(keys)) <= MAX_EXPRESSION else {}
        global_defaults = frozenset(each.name for each in classes.known.values() if each.global_default)
        return NativeDefaults(kept, keys, global_defaults, frozenset(rows.keys() - kept.keys()))


def _within_limits(rows: Mapping[str, Row]) -> dict[str, Row]:
    """Returns the rows that fit into the expressions, first come first served."""
    kept: dict[str, Row] = {}
    seen: set[object] = set()
    in_condition = in_tables = 0
    for name, row in rows.items():
        needs = _needs(row)
        condition = in_condition + len(name) + 8 + (0 if needs in seen else len(_text(needs)) + 1)
        size = 0 if row in seen else len(_row_text(row)) + 6
        if condition <= MAX_EXPRESSION and size <= MAX_EXPRESSION and in_tables + size <= MAX_TABLES:
            kept[name], in_condition, in_tables = row, condition, in_tables + size
            seen.update((needs, row))
    return kept


def _text(value: object) -> str:
    """Writes a constant in CEL, which reads JSON as it is."""
    return orjson.dumps(value).decode()


def _numbered(values: Iterable[T]) -> dict[T, int]:
    return {value: number for number, value in enumerate(dict.fromkeys(values))}


def _row_text(row: Row) -> str:
    labels = [("label", *label) for label in row.labels]
    return _text([*labels, *((step.slot, step.line, *step.arguments) for step in row.steps)])


def _needs(row: Row) -> tuple[tuple[str, ...], ...]:
    """Returns the row's steps with only what tells whether a pod lacks them, so that many namespaces share them."""
    return tuple(
        dict.fromkeys((step.slot, "", "" if step.slot is Slot.QUEUE else step.arguments[0]) for step in row.steps)
    )


def _lookup(table: Mapping[str, Sequence[object]]) -> str:
    """Returns the list that the table has for the request's namespace, or an empty one."""
    numbers = _numbered([(), *table.values()])
    by_name = _text({name: numbers[value] for name, value in table.items()})
    return f"{_text(list(numbers))}[{by_name}[?request.namespace].orValue(0)]"


def _lacks(slots: Collection[Slot], global_defaults: Collection[str]) -> str:
    """Returns CEL for a pod that leaves the slot of the step `s` unset.

    Each condition is a rule's `defaults`, for a pod with no affinity.
    """
    name = 'object.spec.?priorityClassName.orValue("")'
    unset = f'{name} == ""'
    if global_defaults:
        written = 'm.?fieldsV1[?"f:spec"][?"f:priorityClassName"].hasValue()'
        filled_in = f"{name} in {literal(global_defaults)} && !object.metadata.managedFields.exists(m, {written})"
        unset += f" || {name} != s[2] && {filled_in}"
    conditions = {
        Slot.CLASS: unset,
        Slot.SCHEDULER: f"object.spec.schedulerName in {literal(UNSET)} && object.spec.schedulerName != s[2]",
        Slot.QUEUE: f'{LABELS}[?{literal(QUEUE_LABEL)}].orValue("") == ""',
        Slot.SELECTOR: f"!(s[2] in {NODE_SELECTOR.text})",
        # A selector with the key either meets the requirement, or the gates send the pod to the webhook.
        Slot.NODES: f"!(s[2] in {NODE_SELECTOR.text})",
        Slot.TOLERATION: f'!{TOLERATIONS.text}.exists(t, t.?key.orValue("") in ["", s[2]])',
    }
    return " || ".join(f"s[0] == {literal(slot)} && ({conditions[slot]})" for slot in sorted(slots))


def _add(path: str, value: str) -> str:
    return f'JSONPatch{{op: "add", path: {path}, value: {value}}}'


def _pointer(*names: str) -> str:
    return literal("".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names))


def _ensure(part: str, name: str, empty: str) -> str:
    return f"(has(object.{part}.{name}) ? [] : [{_add(_pointer(part, name), empty)}])"


def _each(slot: Slot, made: str) -> str:
    return f"variables.steps.map(s, s[0] == {literal(slot)}, {made})"


def _parts(slot: Slot) -> list[str]:
    """Returns the lists of patch operations that make the steps of one slot."""
    match slot:
        case Slot.CLASS:
            # The API server resolved the first two for the former class. It fills them in again if they are absent.
            values = {"priority": "null", "preemptionPolicy": "null", "priorityClassName": "s[2]"}
            return [_each(slot, _add(_pointer("spec", name), value)) for name, value in values.items()]
        case Slot.SCHEDULER:
            return [_each(slot, _add(_pointer("spec", "schedulerName"), "s[2]"))]
        case Slot.QUEUE:
            label = _add(_pointer("metadata", "labels", QUEUE_LABEL), "s[2]")
            return [_ensure("metadata", "labels", "{}"), _each(slot, label)]
        case Slot.SELECTOR:
            entry = _add('"/spec/nodeSelector/" + jsonpatch.escapeKey(s[2])', "s[3]")
            return [_ensure("spec", "nodeSelector", "{}"), _each(slot, entry)]
        case Slot.TOLERATION:
            texts = '"key": dyn(s[2]), "operator": dyn(s[3]), "value": dyn(s[4]), "effect": dyn(s[5])'
            toleration = f'{{{texts}, "tolerationSeconds": s[6] == "" ? dyn(null) : dyn(int(s[6]))}}'
            return [_ensure("spec", "tolerations", "[]"), _each(slot, _add('"/spec/tolerations/-"', toleration))]
        case Slot.NODES:
            listed = 's[3] in ["In", "NotIn"] ? s[4].split(",") : []'
            expressions = _each(slot, f'{{"key": dyn(s[2]), "operator": dyn(s[3]), "values": dyn({listed})}}')
            terms = f'{{"nodeSelectorTerms": [{{"matchExpressions": {expressions}}}]}}'
            patch = _add(_pointer("spec", "affinity"), f'{{"nodeAffinity": {{"{REQUIRED}": {terms}}}}}')
            return [f"(variables.steps.exists(s, s[0] == {literal(slot)}) ? [{patch}] : [])"]


def _patch(slots: Collection[Slot]) -> str:
    """Returns the JSON patch for `variables.steps`, with parts for only these slots, as each costs every pod time."""
    lines = 'variables.steps.map(s, s[1] != "", s[1]).join("\\n")'
    record = _add(_pointer("metadata", "annotations", DEFAULTED_ANNOTATION), lines)
    mark = _add(_pointer("status", "reason"), literal(NATIVE_MARK))
    parts = [part for slot in sorted(slots) for part in _parts(slot)]
    whole = " + ".join([*parts, _ensure("metadata", "annotations", "{}"), f"[{record}, {mark}]"])
    return f"size(variables.steps) == 0 ? [] : {whole}"
