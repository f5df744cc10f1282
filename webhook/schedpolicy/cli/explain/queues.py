"""`schedpolicy explain queues`."""

import argparse
from collections import defaultdict
from collections.abc import Iterator

from schedpolicy.api.names import QUEUE, ROOT_QUEUE, Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.validation import problems
from schedpolicy.cli.output import print_table, say
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path


def gather(client: Client, args: argparse.Namespace) -> Json:
    queues = {found["metadata"]["name"]: queue_facts(found) for found in client.items(path(QUEUE))}
    queues.setdefault(ROOT_QUEUE, queue_facts({"kind": QUEUE, "metadata": {"name": ROOT_QUEUE}}))
    return {"queues": list(_in_tree_order(queues))}


def queue_facts(found: Json) -> Json:
    name, faults, status = found["metadata"]["name"], problems(found), found.get("status") or {}
    spec = {} if faults else found.get("spec") or {}
    priority, resources = spec.get("priority", {}), spec.get("resources", {})
    return {
        "name": name,
        "parent": None if name == ROOT_QUEUE else spec.get("parent", ROOT_QUEUE),
        "ordering": spec.get("ordering", "fair" if name == ROOT_QUEUE else "fifo"),
        "offset": priority.get("offset", 0),
        "fence": priority.get("fence", False),
        "priority": status.get("priority"),
        "pendingPods": status.get("pendingPods"),
        "usage": status.get("usage", {}),
        "guaranteed": resources.get("guaranteed", {}),
        "max": resources.get("max", {}),
        "problem": str(faults[0]) if faults else None,
    }


def _in_tree_order(queues: dict[str, Json]) -> Iterator[Json]:
    """Each queue before its children. Those that do not hang from root come last."""
    children = defaultdict(list)
    for name in sorted(queues, reverse=True):
        children[queues[name]["parent"]].append(name)
    orphans = sorted(name for name, queue in queues.items() if queue["parent"] and queue["parent"] not in queues)
    unseen = set(queues)
    for top in (ROOT_QUEUE, *orphans, *sorted(queues)):
        if top in unseen and (parent := queues[top]["parent"]):
            fault = "does not exist" if top in orphans else "is in a cycle, or below one"
            queues[top]["problem"] = f"its parent {parent} {fault}, so its pods wait"
        stack = [(top, 0)]
        while stack:
            name, depth = stack.pop()
            if name in unseen:
                unseen.remove(name)
                yield queues[name] | {"depth": depth}
                stack += ((child, depth + 1) for child in children[name])


def usage_lines(queue: Json) -> list[str]:
    """For each resource that the queue uses or bounds: how much, against its guarantee and its max."""
    lines = []
    for name in sorted({*queue["usage"], *queue["guaranteed"], *queue["max"]}):
        used = queue["usage"].get(name, "0")
        bounds = [_against(used, queue[bound][name], bound) for bound in ("guaranteed", "max") if name in queue[bound]]
        lines.append(f"{name} {used}" + (f" ({', '.join(bounds)})" if bounds else ""))
    return lines


def _against(used: str, bound: str | float, name: str) -> str:
    share = f"{milli(used) / milli(bound):.0%} of " if milli(bound) else ""
    return f"{share}{name} {bound}"


def show(facts: Json) -> None:
    queues = facts["queues"]
    rows = (
        (
            "  " * queue["depth"] + queue["name"],
            queue["ordering"],
            f"{queue['offset']:+}" + " fence" * queue["fence"],
            "-" if queue["priority"] is None else queue["priority"],
            "-" if queue["pendingPods"] is None else queue["pendingPods"],
            "\n".join(usage_lines(queue)) or "-",
        )
        for queue in queues
    )
    print_table(("QUEUE", "ORDERING", "OFFSET", "PRIORITY", "PENDING", "USAGE"), rows)
    for queue in (queue for queue in queues if queue["problem"]):
        say(f"warning: queue {queue['name']}: {queue['problem']}", "yellow")
    if len(queues) == 1:
        say("\nThere is no SchedulingQueue under root: each namespace's pods form a queue of their own.")
    elif all(queue["pendingPods"] is None for queue in queues):
        say("\nNo queue has a status yet. The scheduler writes it; is it running?")
