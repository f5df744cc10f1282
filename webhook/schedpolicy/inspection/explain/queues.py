"""Gathers the queues' figures: the whole tree, the path above one pod, or what a team may see of them."""

from collections import defaultdict
from collections.abc import Iterator

from schedpolicy.api.names import QUEUE, ROOT_QUEUE, SUMMARY, Json
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.crds.validation import problems
from schedpolicy.inspection import summary
from schedpolicy.inspection.live import items_if_permitted
from schedpolicy.inspection.rights import unless_forbidden
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path

_BARE_ROOT = {"kind": QUEUE, "metadata": {"name": ROOT_QUEUE}}
_OF_A_ROW = ("place", "inLine", "firstStart", "expectedStart")  # of a waiting workload; each may be absent


def gather(client: Client, namespace: str) -> Json:
    """The tree of queues. A user who may not list them gets those that the namespace's pods are in."""
    try:
        queues = {found["metadata"]["name"]: queue_facts(found) for found in client.items(path(QUEUE))}
    except ApiError as error:
        if error.status != 403 or (report := team_report(client, namespace)) is None:
            raise
        return {"queues": [queue | {"depth": 0} for queue in report["queues"]], "onlyOf": namespace}
    queues.setdefault(ROOT_QUEUE, queue_facts(_BARE_ROOT))
    return {"queues": [discreet(queue, client) for queue in _in_tree_order(queues)], "onlyOf": None}


def queue_path(client: Client, name: str | None, namespace: str) -> Iterator[Json]:
    """The queue of a pod in the namespace and, for a user who may list queues, its ancestors."""
    if not name:
        return
    if (listed := items_if_permitted(client, QUEUE)) is None:
        published = (team_report(client, namespace) or {}).get("queues", ())
        yield next(
            (each for each in published if each["name"] == name), {"name": name, "problem": "you may not read it"}
        )
        return
    queues = {found["metadata"]["name"]: queue_facts(found) for found in listed}
    if name not in queues:
        if name != ROOT_QUEUE:
            yield {"name": name, "problem": "it does not exist"}
        return
    # Listed first, the pod's queue has any cycle above it cut only after the whole round.
    tree = QueueTree({name: None} | {each: queue["parent"] for each, queue in queues.items()})
    for each in filter(queues.__contains__, tree.path(name)):
        yield discreet(queues[each], client)
        if each in tree.orphans or each in tree.cycles:
            problem = "it does not exist" if each in tree.orphans else "it is in a cycle"
            yield {"name": queues[each]["parent"], "problem": problem}
            return


def for_team(queue: Json, namespace: str) -> Json:
    """A queue's facts as a namespace's summary has them: with no nulls, and no name from another namespace."""
    if queue["reservation"] and _reserved_namespace(queue) != namespace:
        queue = _without_name(queue)
    hidden = ("parent", "warnings")  # they tell of other queues
    return {field: value for field, value in queue.items() if value is not None and field not in hidden}


def team_report(client: Client, namespace: str) -> Json | None:
    """What the controller has published about a namespace's queues and waiting workloads, if the user may read it."""
    found = None
    with unless_forbidden():
        found = client.find(path(SUMMARY, namespace, summary.NAME))
    if not found:
        return None
    status = found.get("status") or {}
    blank: Json = dict.fromkeys(queue_facts(_BARE_ROOT)) | {"warnings": []}
    return {
        "at": status.get("at"),
        "queues": [blank | queue for queue in status.get("queues", ())],
        "waiting": [dict.fromkeys(_OF_A_ROW) | row for row in status.get("waiting", ())],
        "notes": status.get("notes", []),
    }


def queue_facts(found: Json) -> Json:
    """The settings and the figures of a stored SchedulingQueue, with its defaults filled in."""
    name, faults, status = found["metadata"]["name"], problems(found), found.get("status") or {}
    spec = {} if faults else found.get("spec") or {}
    # The nodes are left out, since they would tell a team where another namespace's pods will run.
    reservation = {field: value for field, value in (status.get("reservation") or {}).items() if field != "nodes"}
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
        "reservation": reservation or None,
        "resourceHours": status.get("resourceHours", {}),
        "warnings": status.get("warnings", []),
        "problem": str(faults[0]) if faults else None,
    }


def discreet(queue: Json, client: Client) -> Json:
    """Hides the name of a reservation's pod or gang from someone who may not list that namespace's pods."""
    if not queue["reservation"]:
        return queue
    with unless_forbidden():
        client.request("GET", path("Pod", _reserved_namespace(queue)), limit=1)
        return queue
    return _without_name(queue)


def _reserved_namespace(queue: Json) -> str:
    return str(queue["reservation"].get("for", "").partition(" ")[2].partition("/")[0])


def _without_name(queue: Json) -> Json:
    kind = queue["reservation"].get("for", "").partition(" ")[0]
    return queue | {"reservation": queue["reservation"] | {"for": f"a {kind} that you may not list"}}


def _in_tree_order(queues: dict[str, Json]) -> Iterator[Json]:
    """Yields each queue before its children. Those that do not hang from root come last."""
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
