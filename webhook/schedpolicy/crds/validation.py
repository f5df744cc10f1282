"""Validates a policy or a queue against its schema, in words that say what to change."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

import orjson
from jsonschema import Draft7Validator, ValidationError, validators

from schedpolicy.api.names import CLUSTER_POLICY, TEAM_POLICY, Json
from schedpolicy.api.syntax import quote
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.crds.exception_schema import LIFT_INSTEAD
from schedpolicy.crds.schema import CHECK
from schedpolicy.pacing.checkpoints import checkpoint

MAX_SPEC_BYTES = 256 * 1024
MAX_PROBLEMS = 50

Path = tuple[str | int, ...]

_TYPES = {
    "object": "a mapping",
    "array": "a list",
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
}
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "maxItems": "has more than the limit of {} entries",
    "maxProperties": "has more than the limit of {} entries",
    "maxLength": "is longer than the limit of {} characters",
}


def dotted(path: Path) -> str:
    parts = (
        f".{part}" if isinstance(part, str) and part.isidentifier() and len(part) < 64 else f"[{quote(part)}]"
        for part in path
    )
    return "".join(parts).removeprefix(".")


class Problem(NamedTuple):
    path: Path
    message: str

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.message}" if self.path else self.message


def problems(manifest: Json) -> list[Problem]:
    """Returns what is wrong with a manifest whose `kind` is one of `RESOURCES`: at most `MAX_PROBLEMS` things."""
    try:
        size = len(orjson.dumps(manifest.get("spec")))
    except orjson.JSONEncodeError as error:
        return [Problem(("spec",), f"is nested too deeply, or is not JSON data ({error})")]
    if size > MAX_SPEC_BYTES:
        return [Problem(("spec",), f"is {size} bytes as JSON, past the limit of {MAX_SPEC_BYTES}; split it")]
    kind = manifest["kind"]
    written = {field: value for field, value in manifest.items() if field != "status"}
    return schema_problems(_validator(kind), written, team=kind == TEAM_POLICY)


def schema_problems(validator: Draft7Validator, value: Any, *, team: bool = False) -> list[Problem]:
    shape = (problem for error in validator.iter_errors(value) for problem in _explain(error, team))
    return _first(shape) or _first(value_problems(validator.schema, value))


def value_problems(schema: Any, value: Any, path: Path = ()) -> Iterator[Problem]:
    """Runs the schema's checks on a value that is known to have the right shape."""
    checkpoint()
    if check := schema.get(CHECK):
        yield from (Problem(path, message) for message in check(value))
    if "items" in schema:
        for index, item in enumerate(value):
            yield from value_problems(schema["items"], item, (*path, index))
    elif "additionalProperties" in schema:
        for name, field in value.items():
            yield from value_problems(
                schema["additionalProperties"] or schema["properties"][name], field, (*path, name)
            )


@cache
def _validator(kind: str) -> Draft7Validator:
    paced_validator = validators.extend(Draft7Validator, {"type": _type})  # type: ignore[no-untyped-call]
    validator: Draft7Validator = paced_validator(RESOURCES[kind].schema)
    return validator


def _type(*args: Any) -> Any:
    """Checks a type as jsonschema does, after a checkpoint. It is called for every value."""
    checkpoint()
    return Draft7Validator.VALIDATORS["type"](*args)


def _first(found: Iterator[Problem]) -> list[Problem]:
    return sorted({problem for _, problem in zip(range(MAX_PROBLEMS), found, strict=False)}, key=str)


def _explain(error: ValidationError, team: bool) -> Iterator[Problem]:
    path: Path = tuple(error.absolute_path)
    value: Any = error.instance
    wanted: Any = error.validator_value
    schema: Any = error.schema
    if error.validator == "additionalProperties":
        for name in value:
            if name not in schema["properties"]:
                yield Problem((*path, name), _unknown(name, list(schema["properties"]), team and path == ("spec",)))
    elif error.validator == "required":
        yield from (Problem(path, f"needs the field {name}") for name in wanted if name not in value)
    elif error.validator == "enum":
        yield Problem(path, f"{quote(value)} is not one of {', '.join(filter(None, wanted))}")
    elif error.validator == "type" and value is None and schema.get("nullable"):
        yield Problem(path, f"is null; {LIFT_INSTEAD}")
    elif error.validator == "type":
        names = " or ".join(_TYPES[name] for name in ([wanted] if isinstance(wanted, str) else wanted))
        yield Problem(path, f"must be {names}, not {quote(value)}{_cure(wanted, value)}")
    else:
        yield Problem(path, _BOUNDS[str(error.validator)].format(wanted))


def _unknown(name: str, known: list[str], in_team_spec: bool) -> str:
    if in_team_spec and name in RESOURCES[CLUSTER_POLICY].spec["properties"]:
        return f"unknown field: only a {CLUSTER_POLICY} has it"
    close = get_close_matches(str(name)[:64], known, 1)
    return f'unknown field; did you mean "{close[0]}"?' if close else f"unknown field; there are {', '.join(known)}"


def _cure(wanted: object, value: object) -> str:
    if wanted == "string" and isinstance(value, bool | int | float):
        return "; put it in quotes"
    return f"; write [{quote(value)}]" if wanted == "array" and isinstance(value, str) else ""
