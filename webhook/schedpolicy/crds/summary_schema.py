"""The schema of a SchedulingSummary, which only the controller writes."""

from schedpolicy.api.names import Json
from schedpolicy.crds.schema import boolean, record, timestamp


def _entries(description: str) -> Json:
    return {"type": "array", "description": description, "items": record("", {})}


SPEC = record(
    "What decides the admission of this namespace's pods, besides its own policies.",
    {
        "exempt": boolean("Whether the webhook never sees this namespace's pods."),
        "policies": _entries("The SchedulingPolicies that bind it, without the fields that choose namespaces."),
        "exceptions": _entries("The exceptions that are in effect in it, without their namespaces and reasons."),
        "priorityClasses": _entries("The PriorityClasses that its pods may name, or that its policies mention."),
        "platformTolerations": _entries("The tolerations that the platform adds, which no rule judges."),
        "nodes": _entries("The nodes that decide whether a pod meets a nodes rule, with the labels that it reads."),
    },
)
STATUS = record(
    "How this namespace's pods stand in their queues.",
    {
        "at": timestamp("When this was worked out."),
        "queues": _entries("The figures of the queues that its pods are in."),
        "waiting": _entries("Its workloads with pending pods, each with its place in line and its forecast."),
        "notes": {"type": "array", "description": "What was left out, and why.", "items": {"type": "string"}},
    },
)
