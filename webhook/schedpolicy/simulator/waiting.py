"""Works out, for each workload with pending pods, its place in its queue's line and when it should start."""

from collections.abc import Collection, Iterable, Mapping

from schedpolicy.api.names import QUEUE_LABEL, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.decisions import PlaceInLine
from schedpolicy.simulator.cluster import Key, is_finished, key_of
from schedpolicy.simulator.forecast import Forecast, Snapshot, forecast

_WORST_FIRST = ("never", "expires", "far", "unknown", "known")


def waits(pod: Json, scheduler: str) -> bool:
    """Whether this scheduler is to place the pod, and has not yet."""
    spec = pod["spec"]
    idle = is_finished(pod) or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]
    return spec["schedulerName"] == scheduler and not spec.get("nodeName") and not idle


def waiting_rows(snapshot: Snapshot, places: Mapping[str, PlaceInLine], cpu_seconds: float) -> list[Json]:
    """A row for every workload with pending pods, in the order in which they should start."""
    pending = {key_of(pod): pod for pod in snapshot.pods if waits(pod, snapshot.config.scheduler_name)}
    found = forecast(snapshot, pending, cpu_seconds)
    turns = {key_of(start.pod): turn for turn, start in enumerate(found.order)}

    def rank(key: Key) -> tuple[int, int]:
        place = places.get(pending[key]["metadata"]["uid"])
        return turns.get(key, len(turns)), place.place if place else len(pending)

    groups = by_workload(pending[key] for key in sorted(pending, key=rank))
    rows = [row(pods) | outlook(found, list(map(key_of, pods))) | in_line(pods, places) for pods in groups]
    return sorted(rows, key=lambda each: (each["firstStart"] is None, each["firstStart"] or ""))


def outlook(found: Forecast, keys: Collection[Key]) -> Json:
    """A workload's outlook, which is that of its worst-placed pod, and the times of the pods that have one."""
    times = sorted(found.times[key] for key in keys if key in found.times)
    return {
        "outlook": min((found.outlooks[key] for key in keys), key=_WORST_FIRST.index),
        "pods": len(keys),
        "podsWithATime": len(times),
        "firstStart": format_timestamp(times[0]) if times else None,
        "expectedStart": format_timestamp(times[-1]) if len(times) == len(keys) else None,
    }


def combined(rows: Collection[Json]) -> Json:
    """The outlook and the place of a workload that has several rows, as a JobSet has one for each of its Jobs."""
    firsts = [each["firstStart"] for each in rows if each.get("firstStart")]
    lasts = [each.get("expectedStart") for each in rows]
    first = min(rows, key=lambda each: each.get("place") or float("inf"))
    return {field: first.get(field) for field in ("queue", "place", "inLine")} | {
        "outlook": min((each["outlook"] for each in rows), key=_WORST_FIRST.index),
        "pods": sum(each["pods"] for each in rows),
        "podsWithATime": sum(each["podsWithATime"] for each in rows),
        "firstStart": min(firsts, default=None),
        "expectedStart": max(filter(None, lasts)) if all(lasts) else None,
    }


def in_line(pods: Iterable[Json], places: Mapping[str, PlaceInLine]) -> Json:
    """The best place of these pods in their queue's line, and how many applications wait there."""
    found = [places[uid] for pod in pods if (uid := pod["metadata"]["uid"]) in places]
    best = min(found, key=lambda each: each.place, default=None)
    return {"place": best and best.place, "inLine": best and best.length}


def workload_of(pod: Json) -> tuple[str, str]:
    """The pod's namespace, and the KIND/NAME of its workload."""
    metadata = pod["metadata"]
    owner = controller_of(metadata) or {"kind": "Pod", "name": metadata["name"]}
    suffix = f"-{metadata.get('labels', {}).get('pod-template-hash')}"
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        owner = {"kind": "Deployment", "name": owner["name"].removesuffix(suffix)}
    return metadata["namespace"], f"{owner['kind']}/{owner['name']}"


def by_workload(pods: Iterable[Json]) -> Iterable[list[Json]]:
    groups: dict[tuple[str, str], list[Json]] = {}
    for pod in pods:
        groups.setdefault(workload_of(pod), []).append(pod)
    return groups.values()


def row(pods: list[Json]) -> Json:
    """Names the workload of these pods and its queue, and counts them."""
    namespace, workload = workload_of(pods[0])
    queue = pods[0]["metadata"].get("labels", {}).get(QUEUE_LABEL) or f"({namespace})"
    return {"namespace": namespace, "workload": workload, "queue": queue, "pods": len(pods)}
