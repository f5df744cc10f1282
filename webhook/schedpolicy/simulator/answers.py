"""What `explain` learns from the engine on a live cluster: who borrows, what is ahead, and when it should start."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property

from schedpolicy.api.names import QUEUE, QUEUE_LABEL, ROOT_QUEUE, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.api.times import format_timestamp
from schedpolicy.inspection.explain.pod import queue_of
from schedpolicy.inspection.explain.queues import queue_facts
from schedpolicy.inspection.live import items_if_permitted
from schedpolicy.kube.client import Client
from schedpolicy.simulator.cluster import Key, is_finished, is_running, key_of
from schedpolicy.simulator.forecast import Forecast, Snapshot, forecast
from schedpolicy.simulator.live import read_config, read_snapshot

_WORST_FIRST = ("never", "expires", "far", "unknown", "known")


class Answers:
    """Each answer is None if there is nothing to ask. With `available` false, the user may not read enough."""

    def __init__(self, client: Client) -> None:
        self._client, self._notes = client, list[str]()
        self._config = read_config(client, self._notes)

    def cover(self, pods: Iterable[Json]) -> Json | None:
        """How many of the bound pods each queue's guarantee covers, and how many are borrowing."""
        bound = [pod for pod in pods if is_running(pod) and pod["spec"]["schedulerName"] == self._config.scheduler_name]
        if not bound or not self._under_quota({queue_of(pod) or ROOT_QUEUE for pod in bound}):
            return None
        if not (snapshot := self._snapshot):
            return {"available": False}
        engine = (simulation := snapshot.at_a_standstill(snapshot.pods)).engine
        simulation.settle()  # nominated pods count too
        covers = Counter(cover.queue for pod in bound if (cover := engine.cover(pod["metadata"]["uid"])))
        if not covers:
            return None
        borrowing = covers.pop(None, 0)
        return {"available": True, "covered": dict(covers), "borrowing": borrowing}

    def for_pods(self, pods: Iterable[Json]) -> Json | None:
        """The outlook of those of one workload's pods that are pending."""
        if not (uids := {pod["metadata"]["uid"] for pod in pods if self._waits(pod)}):
            return None
        if not (snapshot := self._snapshot):
            return {"available": False}
        if not (own := [pod for pod in snapshot.pods if pod["metadata"]["uid"] in uids and self._waits(pod)]):
            return None  # they have started meanwhile
        keys = set(map(key_of, own))
        found = forecast(snapshot, keys)
        # Without the other pods, every node that it could ever use passes. Only pod affinity needs them.
        usable = set(snapshot.at_a_standstill(()).engine.feasible_nodes(own[0]))
        last = max((place for place, start in enumerate(found.order) if key_of(start.pod) in keys), default=0)
        ahead = [
            start.pod
            for start in found.order[:last]
            if (start.node in usable or not usable) and _workload_of(start.pod) != _workload_of(own[0])
        ]
        rows = [_row(group) for group in _by_workload(ahead)]
        return self._answer(snapshot) | _outlook(found, keys) | {"ahead": rows}

    def for_queues(self) -> Json | None:
        """Every workload with pending pods, in the order in which they should start."""
        unbound = items_if_permitted(self._client, "Pod", fieldSelector="spec.nodeName=")
        if unbound is not None and not any(map(self._waits, unbound)):
            return None
        if unbound is None or not (snapshot := self._snapshot):
            return {"available": False}
        pending = {key_of(pod): pod for pod in snapshot.pods if self._waits(pod)}
        found = forecast(snapshot, pending)
        places = {key_of(start.pod): place for place, start in enumerate(found.order)}
        groups = _by_workload(pending[key] for key in sorted(pending, key=lambda key: places.get(key, len(places))))
        rows = [_row(group) | _outlook(found, list(map(key_of, group))) for group in groups]
        rows.sort(key=lambda row: (row["firstStart"] is None, row["firstStart"] or ""))
        return self._answer(snapshot) | {"waiting": rows}

    @cached_property
    def _snapshot(self) -> Snapshot | None:
        return read_snapshot(self._client, self._config, self._notes)

    def _under_quota(self, names: Iterable[str]) -> bool:
        queues = {each["metadata"]["name"]: queue_facts(each) for each in items_if_permitted(self._client, QUEUE) or ()}
        tree = QueueTree({name: queue["parent"] for name, queue in queues.items()})
        return any(queues.get(each, {}).get("sharing") == "quota" for name in names for each in tree.path(name))

    def _answer(self, snapshot: Snapshot) -> Json:
        return {"available": True, "at": format_timestamp(snapshot.now), "notes": self._notes}

    def _waits(self, pod: Json) -> bool:
        spec = pod["spec"]
        idle = is_finished(pod) or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]
        return spec["schedulerName"] == self._config.scheduler_name and not spec.get("nodeName") and not idle


def _outlook(found: Forecast, keys: Collection[Key]) -> Json:
    """Of a workload: that of its worst-placed pod, and the times of those that have one."""
    times = sorted(found.times[key] for key in keys if key in found.times)
    return {
        "outlook": min((found.outlooks[key] for key in keys), key=_WORST_FIRST.index),
        "pods": len(keys),
        "podsWithATime": len(times),
        "firstStart": format_timestamp(times[0]) if times else None,
        "expectedStart": format_timestamp(times[-1]) if len(times) == len(keys) else None,
    }


def _workload_of(pod: Json) -> tuple[str, str]:
    metadata = pod["metadata"]
    owner = controller_of(metadata) or {"kind": "Pod", "name": metadata["name"]}
    suffix = f"-{metadata.get('labels', {}).get('pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        owner = {"kind": "Deployment", "name": owner["name"].removesuffix(suffix)}
    return metadata["namespace"], f"{owner['kind']}/{owner['name']}"


def _by_workload(pods: Iterable[Json]) -> Iterable[list[Json]]:
    groups: dict[tuple[str, str], list[Json]] = {}
    for pod in pods:
        groups.setdefault(_workload_of(pod), []).append(pod)
    return groups.values()


def _row(pods: list[Json]) -> Json:
    namespace, workload = _workload_of(pods[0])
    queue = pods[0]["metadata"].get("labels", {}).get(QUEUE_LABEL) or f"({namespace})"
    return {"namespace": namespace, "workload": workload, "queue": queue, "pods": len(pods)}
