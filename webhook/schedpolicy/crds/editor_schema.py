"""One JSON Schema for editors. It passes other kinds, so that a file may hold its Namespaces too."""

from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, Json
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.crds.schema import json_schema


def _when(field: str, value: str, then: Json) -> Json:
    return {"if": {"properties": {field: {"const": value}}, "required": [field]}, "then": then}


def _resource(kind: str) -> Json:
    schema = json_schema(RESOURCES[kind].schema)
    schema["properties"]["apiVersion"] = {"const": API_VERSION}
    schema["required"] = ["apiVersion", "metadata", *schema.get("required", ())]
    if kind == CLUSTER_POLICY:
        schema["properties"]["spec"]["anyOf"] = [{"required": ["namespaces"]}, {"required": ["namespaceSelector"]}]
    return schema


def editor_schema() -> Json:
    known_kind = {"properties": {"kind": {"enum": list(RESOURCES)}}, "required": ["kind"]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by: schedpolicy crds --editor-schema",
        "title": "schedpolicy's policies and queues",
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string", "examples": [API_VERSION]},
            "kind": {"type": "string", "examples": list(RESOURCES)},
        },
        "allOf": [_when("apiVersion", API_VERSION, known_kind), *(_when("kind", k, _resource(k)) for k in RESOURCES)],
    }
