"""The tree of queues, with priorities and usage."""

from collections import defaultdict
from collections.abc import Iterator

from schedpolicy.api.names import QUEUE, ROOT_QUEUE, Json
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.crds.validation import problems
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path


def gather(client: Client) -> Json:
    queues = {found["metadata"]["name"]: queue_facts(found) for found in client.items(path(QUEUE))}
    queues.setdefault(ROOT_QUEUE, queue_facts({"kind": QUEUE, "metadata": {"name": ROOT_QUEUE}}))
    return {"queues": [discreet(queue, client) for queue in _in_tree_order(queues)]}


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
        "sharing": spec.get("sharing"),
        "weight": spec.get("weight", 1),
        "minRuntime": spec.get("minRuntime"),
        "reserveAfter": spec.get("reserveAfter"),
        "borrowed": status.get("borrowed", {}),
        "reservation": status.get("reservation"),
        "problem": str(faults[0]) if faults else None,
    }


def discreet(queue: Json, client: Client) -> Json:
    """Without the name of a reservation's pod or gang, for someone who may not list that namespace's pods."""
    if not (reservation := queue["reservation"]):
        return queue
    kind, _, name = reservation.get("for", "").partition(" ")
    try:
        client.request("GET", path("Pod", name.partition("/")[0]), limit=1)
    except ApiError as error:
        if error.status != 403:
            raise
        return queue | {"reservation": reservation | {"for": f"a {kind} that you may not list"}}
    return queue


def _in_tree_order(queues: dict[str, Json]) -> Iterator[Json]:
    """Each queue before its children. Those that do not hang from root come last."""
    children = defaultdict(list)
    for name in sorted(queues, reverse=True):
        children[queues[name]["parent"]].append(name)
    orphans = sorted(QueueTree({name: queue["parent"] for name, queue in queues.items()}).orphans)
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
