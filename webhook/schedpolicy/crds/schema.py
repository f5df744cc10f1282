"""Builders for the resources' schemas, and their translation to OpenAPI and to JSON Schema.

A schema here is JSON Schema plus one keyword, `x-check`: a function that says what is wrong with a value of the
right shape. It covers what JSON Schema cannot say, or cannot explain well.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from schedpolicy.api.names import Json

CHECK = "x-check"
MAX_ENTRIES = 256
MAX_TEXT = 512
INT32 = 2**31 - 1

Check = Callable[[Any], Iterator[str]]


def _schema(kind: str | list[str], description: str, check: Check | None = None, **keywords: Any) -> Json:
    given = {"type": kind, "description": description or None, CHECK: check, **keywords}
    return {keyword: value for keyword, value in given.items() if value is not None}


def text(description: str, check: Check | None = None) -> Json:
    return _schema("string", description, check, maxLength=MAX_TEXT)


def choice(description: str, values: Sequence[str], default: str | None = None) -> Json:
    return _schema("string", description, enum=list(values), default=default)


def integer(description: str, minimum: int = -INT32 - 1, maximum: int = INT32, default: int | None = None) -> Json:
    return _schema("integer", description, minimum=minimum, maximum=maximum, default=default)


def boolean(description: str) -> Json:
    return _schema("boolean", description)


def scalar(description: str, check: Check) -> Json:
    return _schema(["string", "number"], description, check)


def timestamp(description: str) -> Json:
    return {"type": "string", "format": "date-time", "description": description}


def array(description: str, items: Json, check: Check | None = None, most: int = MAX_ENTRIES) -> Json:
    return _schema("array", description, check, items=items, maxItems=most)


def mapping(description: str, values: Json, check: Check | None = None) -> Json:
    return _schema("object", description, check, additionalProperties=values, maxProperties=MAX_ENTRIES)


def record(description: str, fields: Json, required: Sequence[str] = (), check: Check | None = None) -> Json:
    return _schema(
        "object", description, check, properties=fields, required=list(required) or None, additionalProperties=False
    )


def parsed_by(parse: Callable[[str], object]) -> Check:
    """Returns a check that reports the ValueError which `parse` raises."""

    def check(value: str) -> Iterator[str]:
        try:
            parse(value)
        except ValueError as error:
            yield str(error)

    return check


def _translate(schema: Json, finish: Callable[[Json], Json]) -> Json:
    result = {keyword: value for keyword, value in schema.items() if keyword != CHECK}
    if "properties" in result:
        result["properties"] = {name: _translate(field, finish) for name, field in result["properties"].items()}
    for keyword in ("items", "additionalProperties"):
        if isinstance(result.get(keyword), dict):
            result[keyword] = _translate(result[keyword], finish)
    return finish(result)


def json_schema(schema: Json) -> Json:
    return _translate(schema, lambda node: node)


def open_api(schema: Json) -> Json:
    """Returns the schema for a CRD.

    The API server would prune a misspelt field before any webhook saw it, and `denyed:` would then allow everything. So
    unknown fields are preserved here, and the webhook refuses them.
    """

    def finish(node: Json) -> Json:
        if node.get("additionalProperties") is False:
            del node["additionalProperties"]
        elif isinstance(node["type"], list):
            del node["type"]
        else:
            return node
        return node | {"x-kubernetes-preserve-unknown-fields": True}

    return _translate(schema, finish)


CONDITIONS: Json = {
    "type": "array",
    "description": "The latest observations, one for each type.",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["type"],
    "items": {
        "type": "object",
        "required": ["type", "status"],
        "properties": {
            "type": {"type": "string", "description": "What the condition is about."},
            "status": choice("Whether it holds.", ["True", "False", "Unknown"]),
            "reason": {"type": "string", "description": "The cause, as one word for programs."},
            "message": {"type": "string", "description": "The cause, for people."},
            "observedGeneration": {"type": "integer", "description": "The generation that was observed."},
            "lastTransitionTime": timestamp("When status changed."),
        },
    },
}
