"""The schema of SchedulingQueue."""

from collections.abc import Iterator
from contextlib import suppress

from schedpolicy.api.names import Json
from schedpolicy.api.pod_schema import keys
from schedpolicy.api.quantity import milli
from schedpolicy.api.schema import CONDITIONS, boolean, choice, integer, mapping, record, scalar, text
from schedpolicy.api.syntax import LABEL_KEY, NAME, quote


def _amount(quantity: str | float) -> Iterator[str]:
    try:
        if milli(quantity) < 0:
            yield f"{quote(quantity)} is negative"
    except ValueError as error:
        yield str(error)


def _guarantee_within_max(resources: Json) -> Iterator[str]:
    for name, guaranteed in resources.get("guaranteed", {}).items():
        most = resources.get("max", {}).get(name)
        with suppress(ValueError):  # reported at the quantity itself
            if most is not None and milli(guaranteed) > milli(most):
                yield f"guaranteed {quote(name)} ({guaranteed}) is above its max ({most})"


def _amounts(description: str) -> Json:
    return mapping(description, scalar("A quantity, such as 250m, 2 or 4Gi.", _amount), keys(LABEL_KEY.literal))


SPEC = record(
    "The queue's place in the tree, its priority and its share.",
    {
        "parent": text("The queue that this one belongs to; omitted, root.", NAME.literal),
        "priority": record(
            "How the queue's priority follows from that of its pending pods.",
            {
                "offset": integer("Added to the highest priority inside the queue."),
                "fence": boolean("Show only the offset outside: priorities inside order nothing but the queue's work."),
            },
        ),
        "ordering": choice(
            "What breaks ties in priority: fifo takes the oldest application, fair the least served. Omitted, fifo, "
            "and for root, fair.",
            ["fifo", "fair"],
        ),
        "resources": record(
            "What the queue and its descendants may use together.",
            {
                "guaranteed": _amounts("Usage that other queues cannot preempt, and that this queue may take back."),
                "max": _amounts("Usage that is never exceeded."),
            },
            check=_guarantee_within_max,
        ),
    },
)

STATUS: Json = {
    "type": "object",
    "description": "What the scheduler has observed.",
    "properties": {
        "priority": {"type": "integer", "description": "The priority that the queue shows to its siblings."},
        "pendingPods": {"type": "integer", "description": "Pods that wait in the queue and its descendants."},
        "usage": {
            "type": "object",
            "description": "What the placed pods of the queue and its descendants request.",
            "additionalProperties": {"type": "string"},
        },
        "conditions": CONDITIONS,
    },
}
