"""Reads a label selector as `kubectl --selector` takes it."""

import re

from schedpolicy.api.selectors import Requirement, Selector

_KEY, _VALUE = r"[\w./-]+", r"[\w.-]*"
_REQUIREMENT = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})(?:\s*(?P<sign>!=|==?)\s*(?P<value>{_VALUE})"
    rf"|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*",
    re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def parse_selector(text: str) -> Selector:
    """Parses `a=b,c!=d,e in (f,g),h notin (i),j,!k`. Raises ValueError with the part that is none of these."""
    requirements = []
    for part in re.split(r",(?![^(]*\))", text):
        if not (found := _REQUIREMENT.fullmatch(part)):
            raise ValueError(part)
        if operator := _OPERATORS.get(found["sign"] or found["word"]):
            values = {value.strip() for value in (found["value"] or found["values"] or "").split(",")}
            requirements.append(Requirement(found["key"], operator, tuple(sorted(values))))
        else:
            requirements.append(
                Requirement(found["key"] or found["absent"], "Exists" if found["key"] else "DoesNotExist")
            )
    return Selector(tuple(requirements))
