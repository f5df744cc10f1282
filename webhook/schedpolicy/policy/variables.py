"""`$(namespace)` and `$(namespace.labels.KEY)` in a policy's rules."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from schedpolicy.api.names import NAMESPACE_NAME_LABEL, Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.syntax import VARIABLE, quote
from schedpolicy.crds.policy_schema import RULES
from schedpolicy.crds.validation import Path, Problem, value_problems


class Namespace(NamedTuple):
    name: str
    labels: Labels

    @classmethod
    def parse(cls, raw: Json) -> "Namespace":
        name = raw["metadata"]["name"]
        return cls(name, {**(raw["metadata"].get("labels") or {}), NAMESPACE_NAME_LABEL: name})


class MissingLabel(Exception):
    def __init__(self, path: Path, key: str) -> None:
        super().__init__(f"uses $(namespace.labels.{key}), but the namespace has no label {quote(key)}")
        self.path = path


def rewrite(value: Any, replace: Callable[[Path, str], str], path: Path = ()) -> Any:
    """Returns a copy in which `replace` has rewritten each text that has a variable."""
    if isinstance(value, dict):
        return {name: rewrite(field, replace, (*path, name)) for name, field in value.items()}
    if isinstance(value, list):
        return [rewrite(item, replace, (*path, index)) for index, item in enumerate(value)]
    return replace(path, value) if isinstance(value, str) and "$(" in value else value


def labels_read(templates: Json | None) -> set[str]:
    """Returns the keys of the namespace labels that the rules' variables stand for. The name is such a label."""
    return {found[1] or NAMESPACE_NAME_LABEL for found in VARIABLE.finditer(repr(templates))}


def split(rules: Json) -> tuple[Json, Json]:
    """Returns the rules without variables, and those with."""
    templates = {name: rule for name, rule in rules.items() if "$(" in repr(rule)}
    return {name: rule for name, rule in rules.items() if name not in templates}, templates


def resolve(templates: Json, namespace: Namespace) -> tuple[Json, tuple[Problem, ...]]:
    """Returns the rules that can be read in the namespace, and why each of the others cannot."""
    resolved, unresolved = {}, []
    for name, template in templates.items():
        try:
            raw = substitute({name: template}, namespace)
            problem = next(value_problems(RULES, raw), None)
        except MissingLabel as missing:
            problem = Problem(missing.path, str(missing))
        if problem:
            unresolved.append(problem)
        else:
            resolved[name] = raw[name]
    return resolved, tuple(unresolved)


def substitute(rules: Json, namespace: Namespace) -> Json:
    """Returns the rules with their variables filled in. Raises MissingLabel, as an absent label is no empty one."""

    def replace(path: Path, text: str) -> str:
        def value(variable: re.Match[str]) -> str:
            if variable[1] is None:
                return namespace.name
            if variable[1] not in namespace.labels:
                raise MissingLabel(path, variable[1])
            return namespace.labels[variable[1]]

        return VARIABLE.sub(value, text)

    result: Json = rewrite(rules, replace)
    return result
