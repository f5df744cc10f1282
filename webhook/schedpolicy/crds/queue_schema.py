"""The schema of SchedulingQueue."""

from collections.abc import Iterator
from contextlib import suppress

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.syntax import LABEL_KEY, NAME, quote
from schedpolicy.api.times import parse_duration
from schedpolicy.crds.pod_schema import keys
from schedpolicy.crds.schema import (
    CONDITIONS,
    boolean,
    choice,
    integer,
    mapping,
    parsed_by,
    record,
    scalar,
    text,
    timestamp,
)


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


AMOUNT = scalar("A quantity, such as 250m, 2 or 4Gi.", _amount)


def _amounts(description: str) -> Json:
    return mapping(description, AMOUNT, keys(LABEL_KEY.literal))


def _figures(description: str) -> Json:
    return {"type": "object", "description": description, "additionalProperties": {"type": "string"}}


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
        "weight": integer("In a fair parent, its part of the spare room against its siblings'. Omitted, 1.", minimum=1),
        "usageHalfLife": text(
            "In a fair queue, spare room goes to the child that has borrowed least over time, and what it borrowed "
            "counts half after this long, such as 168h. Omitted, only what each borrows now counts.",
            parsed_by(parse_duration),
        ),
        "sharing": choice(
            "With quota, queues lend idle room to anyone, and take their guarantees back whatever the borrower's "
            "priority, size or disruption budget. With priority, only a pod's priority evicts. Omitted, the parent's, "
            "or else quota once any queue has a guarantee. Pods in no queue go by priority unless root says quota.",
            ["priority", "quota"],
        ),
        "gangs": choice(
            "With auto, the pods of an indexed Job, a JobSet, a Kubeflow job, a RayCluster or a LeaderWorkerSet form a "
            "gang without being labelled as one. Omitted, the parent's, or else explicit.",
            ["explicit", "auto"],
        ),
        "minRuntime": text(
            "How long a pod is bound before it may be preempted, such as 10m. Omitted, the parent's, or else 0.",
            parsed_by(parse_duration),
        ),
        "reserveAfter": text(
            "After this wait, such as 5m, a pod or gang keeps its place in its queue's guarantee, and room is saved up "
            "for one of them. It holds for the queues below that do not set their own. Omitted, never.",
            parsed_by(parse_duration),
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

MAX_RESERVED_NODES = 1000

STATUS: Json = {
    "type": "object",
    "description": "What the scheduler has observed.",
    "properties": {
        "priority": {"type": "integer", "description": "The priority that the queue shows to its siblings."},
        "pendingPods": {"type": "integer", "description": "Pods that wait in the queue and its descendants."},
        "usage": _figures("What the placed pods of the queue and its descendants request."),
        "borrowed": _figures("Under quota sharing, the part of the usage that the queue's guarantee does not cover."),
        "resourceHours": _figures(
            "What the queue and its descendants have used so far, times the hours for which they did. "
            "CPU is in cores, and memory and storage in GiB."
        ),
        "borrowedHours": _figures("Likewise what it has borrowed, decayed by its parent's usageHalfLife."),
        "countedAt": timestamp("The time of those two figures."),
        "reservation": {
            "type": "object",
            "description": "The pod or gang for which room is being saved up.",
            "properties": {
                "for": {"type": "string", "description": "Such as pod team-a/train, or gang team-a/train."},
                "expectedStart": timestamp("If deadlines tell it."),
                "nodes": {
                    "type": "array",
                    "description": "Where the room is, so that the next leader saves it up there too.",
                    "maxItems": MAX_RESERVED_NODES,
                    "items": {"type": "string", "maxLength": 253},
                },
            },
        },
        "warnings": {
            "type": "array",
            "description": "Guarantees past what the nodes have, and resources that no node offers.",
            "items": {"type": "string"},
        },
        "conditions": CONDITIONS,
    },
}
