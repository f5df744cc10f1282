"""Prints the tree of queues, and the queues above one pod."""

from collections import defaultdict
from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.cli.explain_forecast import show_waiting
from schedpolicy.cli.output import print_table, say
from schedpolicy.policy.objects.patterns import listing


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
    """A line for each resource that the queue uses or bounds, with its use against its guarantee and its max."""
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
    if facts["onlyOf"]:
        some = "These are the queues that" if listed else "There is no SchedulingQueue that"
        say(f"{some} the pods of {facts['onlyOf']} are in. You may not list the others.", "dim")
    if listed:
        _show_tree(listed)
    if len(listed) == 1 and not facts["onlyOf"]:
        say("\nThere is no SchedulingQueue under root: each namespace's pods form a queue of their own.")
    elif listed and all(queue["pendingPods"] is None for queue in listed):
        say("\nNo queue has a status yet. The scheduler writes it; is it running?")
    if facts.get("devices"):
        _show_devices(facts["devices"])
    show_waiting(facts["forecast"])


def _show_devices(devices: Json) -> None:
    say()
    header = ("DEVICE", "TOTAL", "IN QUEUES", "IN NO QUEUE", "CORDONED", "STRANDED", "FREE")
    print_table(header, ((name, *counts.values()) for name, counts in devices.items()))
    if any(counts["stranded"] for counts in devices.values()):
        say("A stranded device is unused, but its node has too little left for the pods that wait.", "dim")


def _show_tree(listed: list[Json]) -> None:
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
    warned = defaultdict(list)
    for queue in listed:
        for text in filter(None, (queue["problem"], *queue["warnings"])):
            warned[text].append(queue["name"])
    for text, names in warned.items():
        say(f"warning: queue{'s' * (len(names) > 1)} {listing(names)}: {text}", "yellow")
