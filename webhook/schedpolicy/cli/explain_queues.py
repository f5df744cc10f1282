"""Prints the tree of queues, and the queues above one pod."""

from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.cli.explain_forecast import show_waiting
from schedpolicy.cli.output import print_table, say


def queue_lines(path: list[Json]) -> Iterator[str]:
    for place, queue in enumerate(path):
        about = queue["problem"] or "; ".join(
            [f"offset {queue['offset']:+}{' fence' * queue['fence']}", *_usage_lines(queue)]
            + ([f"{queue['pendingPods']:,} pending"] if queue["pendingPods"] else [])
        )
        yield f"{'  under' if place else 'Queue:'} {queue['name']} ({about})"
    yield from (_reservation_line(queue) for queue in path if queue.get("reservation"))


def _reservation_line(queue: Json) -> str:
    start = queue["reservation"].get("expectedStart")
    when = f"which should start by {start}" if start else "whose start is not known"
    return f"Queue {queue['name']} is saving up room for {queue['reservation'].get('for')}, {when}."


def _sharing_lines(queue: Json) -> list[str]:
    weight = None if queue["weight"] == 1 else queue["weight"]
    given = {"weight": weight, "minRuntime": queue["minRuntime"], "reserveAfter": queue["reserveAfter"]}
    return [*filter(None, [queue["sharing"]]), *(f"{name} {value}" for name, value in given.items() if value)]


def _usage_lines(queue: Json) -> list[str]:
    """For each resource that the queue uses or bounds: how much, against its guarantee and its max."""
    lines = []
    for name in sorted({*queue["usage"], *queue["guaranteed"], *queue["max"]}):
        used = queue["usage"].get(name, "0")
        bounds = [_against(used, queue[bound][name], bound) for bound in ("guaranteed", "max") if name in queue[bound]]
        if name in queue["borrowed"]:
            bounds.append(f"{queue['borrowed'][name]} borrowed")
        lines.append(f"{name} {used}" + (f" ({', '.join(bounds)})" if bounds else ""))
    return lines


def _against(used: str, bound: str | float, name: str) -> str:
    share = f"{milli(used) / milli(bound):.0%} of " if milli(bound) else ""
    return f"{share}{name} {bound}"


def show_queues(facts: Json) -> None:
    listed = facts["queues"]
    shared = any(map(_sharing_lines, listed))
    rows = (
        (
            "  " * queue["depth"] + queue["name"],
            queue["ordering"],
            f"{queue['offset']:+}" + " fence" * queue["fence"],
            "-" if queue["priority"] is None else queue["priority"],
            "-" if queue["pendingPods"] is None else queue["pendingPods"],
            *["\n".join(_sharing_lines(queue)) or "-"] * shared,
            "\n".join(_usage_lines(queue)) or "-",
        )
        for queue in listed
    )
    print_table(("QUEUE", "ORDERING", "OFFSET", "PRIORITY", "PENDING", *["SHARING"] * shared, "USAGE"), rows)
    for queue in (queue for queue in listed if queue["reservation"]):
        say(_reservation_line(queue))
    for queue in (queue for queue in listed if queue["problem"]):
        say(f"warning: queue {queue['name']}: {queue['problem']}", "yellow")
    if len(listed) == 1:
        say("\nThere is no SchedulingQueue under root: each namespace's pods form a queue of their own.")
    elif all(queue["pendingPods"] is None for queue in listed):
        say("\nNo queue has a status yet. The scheduler writes it; is it running?")
    show_waiting(facts["forecast"])
