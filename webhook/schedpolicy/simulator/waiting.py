"""Works out, for each workload with pending pods, its place in its queue's line and when it should start."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.decisions import PlaceInLine
from schedpolicy.simulator.cluster import Key, is_finished, key_of, queue_shown
from schedpolicy.simulator.forecast import Forecast, Snapshot, forecast
from schedpolicy.workloads import owners

PODS_PER_SECOND = 150  # of CPU; with more pending pods, a forecast could spend it all before the first start

_WORST_FIRST = ("never", "expires", "far", "unknown", "known")


def waits(pod: Json, scheduler: str) -> bool:
    """Whether this scheduler is to place the pod, and has not yet."""
    spec = pod["spec"]
    idle = is_finished(pod) or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"]
    return spec["schedulerName"] == scheduler and not spec.get("nodeName") and not idle


def waiting_rows(snapshot: Snapshot, cpu_seconds: float, notes: list[str]) -> list[Json]:
    """A row for every workload with pending pods, in the order in which they should start."""
    pending = {key_of(pod): pod for pod in snapshot.pods if waits(pod, snapshot.config.scheduler_name)}
    places, most = snapshot.present.engine.places_in_line(), round(PODS_PER_SECOND * cpu_seconds)
    if len(pending) <= most:
        found = forecast(snapshot, pending, cpu_seconds)
    else:
        found = _forecast_of_the_front(snapshot, pending, places, most, cpu_seconds)
        notes.append("Only the front of each line is forecast, so a small pod from further back may slip ahead of it.")
    turns = {key_of(start.pod): turn for turn, start in enumerate(found.order)}

    def rank(key: Key) -> tuple[int, int]:
        place = places.get(pending[key]["metadata"]["uid"])
        return turns.get(key, len(turns)), place.place if place else len(pending)

    groups = by_workload(pending[key] for key in sorted(pending, key=rank))
    rows = [row(pods) | outlook(found, list(map(key_of, pods))) | in_line(pods, places) for pods in groups]
    return sorted(rows, key=lambda each: (each["firstStart"] is None, each["firstStart"] or ""))


def _forecast_of_the_front(
    snapshot: Snapshot, pending: Mapping[Key, Json], places: Mapping[str, PlaceInLine], most: int, cpu_seconds: float
) -> Forecast:
    """Forecasts a backlog that is too long to play whole, with about `most` pods from the front of the lines.

    Once the front of a longer line has started, its queue would have further pods to run. What starts later is "far".
    """
    line = {key: places.get(pod["metadata"]["uid"], PlaceInLine("", 1, 1)) for key, pod in pending.items()}
    last_place = sorted(each.place for each in line.values())[most]
    front = [key for key in pending if line[key].place <= last_place]
    played = [pod for pod in snapshot.pods if key_of(pod) not in line or line[key_of(pod)].place <= last_place]
    found = forecast(replace(snapshot, pods=played), front, cpu_seconds)
    left = Counter(line[key].queue for key in front if line[key].length > last_place)
    order = []
    for start in found.order:
        order.append(start)
        if (place := line.get(key_of(start.pod))) and place.queue in left:
            left[place.queue] -= 1
            if not left[place.queue]:
                break
    late = {key_of(start.pod) for start in found.order[len(order) :]}
    outlooks = {key: "far" if key in late else found.outlooks.get(key, "far") for key in pending}
    return Forecast(outlooks, {key: time for key, time in found.times.items() if key not in late}, order)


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


def in_line(pods: Iterable[Json], places: Mapping[str, PlaceInLine]) -> Json:
    """The best place of these pods in their queue's line, and how many applications wait there."""
    found = [places[uid] for pod in pods if (uid := pod["metadata"]["uid"]) in places]
    best = min(found, key=lambda each: each.place, default=None)
    return {"place": best and best.place, "inLine": best and best.length}


def workload_of(pod: Json) -> tuple[str, str]:
    """The pod's namespace, and the KIND/NAME of its workload."""
    metadata = pod["metadata"]
    owner = owners.workload_of(metadata) or {"kind": "Pod", "name": metadata["name"]}
    return metadata["namespace"], f"{owner['kind']}/{owner['name']}"


def by_workload(pods: Iterable[Json]) -> Iterable[list[Json]]:
    groups: dict[tuple[str, str], list[Json]] = {}
    for pod in pods:
        groups.setdefault(workload_of(pod), []).append(pod)
    return groups.values()


def row(pods: list[Json]) -> Json:
    """Names the workload of these pods and its queue, and counts them."""
    namespace, workload = workload_of(pods[0])
    return {"namespace": namespace, "workload": workload, "queue": queue_shown(pods[0]), "pods": len(pods)}
