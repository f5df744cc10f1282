"""Builds the CEL with which the API server proves a pod settled.

An expression may be false for a pod that it holds of, but never the reverse. So a loop is false over a list that is
too long, and only an exact expression, which has no loop, may be negated. None may fail: an error refuses the pod.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from schedpolicy.api.selectors import Requirement
from schedpolicy.policy.objects.patterns import Patterns

_AFFIX_COST = 32  # of startsWith and endsWith, on the longest key that Kubernetes takes


class Cel(NamedTuple):
    """A condition in CEL. An `exact` one is false only if it does not hold, so it may be negated."""

    text: str
    cost: int = 0  # at most, in the API server's units
    exact: bool = True
    conjuncts: tuple["Cel", ...] = ()  # if it was made by `all_of`


TRUE, FALSE = Cel("true"), Cel("false")


class Items(NamedTuple):
    """A list or a map in the pod, and how many of its items a loop may visit."""

    text: str
    limit: int
    nullable: bool = False  # the API server writes null for an empty list that is a required field

    @property
    def empty(self) -> Cel:
        return atom(f"{self.text} == null || " * self.nullable + f"size({self.text}) == 0")

    @property
    def short(self) -> Cel:
        return atom(f"{self.text} != null && " * self.nullable + f"size({self.text}) <= {self.limit}")

    def every(self, name: str, body: Cel) -> Cel:
        return self.empty if body == FALSE else TRUE if body == TRUE else self._loop("all", name, body)

    def some(self, name: str, body: Cel) -> Cel:
        return FALSE if body == FALSE else negated(self.empty) if body == TRUE else self._loop("exists", name, body)

    def _loop(self, macro: str, name: str, body: Cel) -> Cel:
        text = f"({self.short.text} && {self.text}.{macro}({name}, {body.text}))"
        return Cel(text, 2 * self.short.cost + self.limit * (body.cost + 10), exact=False)


def literal(value: str | int | Iterable[str]) -> str:
    """Writes a value in CEL, of which JSON is a part. CEL would refuse the surrogate pairs of ASCII-only JSON."""
    return json.dumps(value if isinstance(value, str | int) else sorted(value), ensure_ascii=False)


def atom(text: str, extra_cost: int = 0) -> Cel:
    """Wraps an expression that has no loop.

    Apart from `extra_cost` and string functions, it costs less than half its characters.
    """
    return Cel(
        f"({text})" if " || " in text else text, len(text) // 2 + _AFFIX_COST * text.count("sWith(") + extra_cost
    )


def constant(holds: object) -> Cel:
    return TRUE if holds else FALSE


def negated(part: Cel) -> Cel:
    if not part.exact:
        raise ValueError(f"{part.text} may be false though it holds, so its opposite proves nothing")
    return constant(part == FALSE) if part in (TRUE, FALSE) else Cel(f"!({part.text})", part.cost + 1)


def all_of(*parts: Cel) -> Cel:
    flat = tuple(dict.fromkeys(each for part in parts for each in part.conjuncts or (part,) if each != TRUE))
    if FALSE in flat or len(flat) < 2:
        return FALSE if FALSE in flat else flat[0] if flat else TRUE
    return _joined(" && ", flat)._replace(conjuncts=flat)


def any_of(*parts: Cel) -> Cel:
    kept = tuple(dict.fromkeys(part for part in parts if part != FALSE))
    if TRUE in kept or len(kept) < 2:
        return TRUE if TRUE in kept else kept[0] if kept else FALSE
    return _joined(" || ", kept)


def _joined(operator: str, parts: tuple[Cel, ...]) -> Cel:
    text = operator.join(part.text for part in parts)
    return Cel(f"({text})", sum(part.cost for part in parts), all(part.exact for part in parts))


def one_of(value: str, options: Iterable[str]) -> Cel:
    listed = set(options)
    if len(listed) == 1:
        return atom(f"{value} == {literal(*listed)}")
    return atom(f"{value} in {literal(listed)}") if listed else FALSE


def covered(value: str, patterns: Patterns | Iterable[str]) -> Cel:
    """Whether one of the patterns matches the value."""
    parsed = patterns if isinstance(patterns, Patterns) else Patterns(patterns)
    prefixes = (atom(f"{value}.startsWith({literal(start)})") if start else TRUE for start in sorted(parsed.prefixes))
    return any_of(one_of(value, parsed.literals), *prefixes)


def text_field(parent: str, name: str, absent: str = "") -> str:
    return f"{parent}.?{name}.orValue({literal(absent)})"


def has_key(mapping: str, key: str) -> Cel:
    return atom(f"{literal(key)} in {mapping}")


def meets(labels: str, requirement: Requirement) -> Cel:
    """Whether a map of labels meets one requirement of a label selector."""
    key, operator, values = requirement
    found = has_key(labels, key)
    if operator in ("In", "NotIn"):
        found = all_of(found, one_of(f"{labels}[{literal(key)}]", values))
    return {"In": found, "Exists": found, "NotIn": negated(found), "DoesNotExist": negated(found)}[operator]
