"""Tells where a cluster's devices are: in use by the queues, held outside them, cordoned, stranded or free.

A device is an extended resource of a node, or one in a ResourceSlice, which counts under its driver's name. One that no
pod has is stranded if no pod could get it for want of something else on its node: the node's CPU, memory or pods are
used up, or it has too little left for each of the pods that wait for such a device.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from schedpolicy.api.names import Json
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.objects.requests import PODS, Amounts, Request, amounts, total_of
from schedpolicy.simulator.cluster import Simulation, is_finished
from schedpolicy.simulator.waiting import waits

STATES = ("inQueues", "inNoQueue", "cordoned", "stranded", "free")

_Tally = Iterator[tuple[str, str, int]]  # a device, one of STATES, and how many


def device_use(simulation: Simulation, slices: Iterable[Json], claims: Iterable[Json]) -> dict[str, dict[str, int]]:
    """For each kind of device, the `total` and how many are in each of `STATES`."""
    nodes, counts = _Nodes(simulation), defaultdict[str, Counter[str]](Counter)
    for name, state, number in (*nodes.extended_resources(), *nodes.claimed_devices(slices, claims)):
        counts[name].update({"total": number, state: number})
    return {name: {state: counts[name][state] for state in ("total", *STATES)} for name in sorted(counts)}


class _Nodes:
    """What each node has, which pods are on it, and what the waiting pods ask for."""

    def __init__(self, simulation: Simulation) -> None:
        cluster = simulation.engine.cluster
        self._nodes = {name: node for (_, name), node in simulation.objects["Node"].items()}
        self._placed = defaultdict[str, list[Pod]](list)
        self._wanted = defaultdict[str, set[Request]](set)  # by each resource in the request
        self._queued: set[str] = set()  # the uids of the pods that are in a SchedulingQueue
        for found in simulation.objects["Pod"].values():
            if is_finished(found) or not (pod := cluster.pods.get(found["metadata"]["uid"])):
                continue
            if pod.info.ours and pod.info.queue:
                self._queued.add(pod.uid)
            if node := found["spec"].get("nodeName"):
                self._placed[node].append(pod)
            elif waits(found, cluster.config.scheduler_name):
                for name, _ in pod.info.request:
                    self._wanted[name].add(pod.info.request)
        self._left = {name: self._room_left(name) for name in self._nodes}

    def extended_resources(self) -> _Tally:
        for node, left in self._left.items():
            for name in (name for name in left if "/" in name):
                for pod in self._placed[node]:
                    if held := dict(pod.info.request).get(name):
                        yield name, "inQueues" if pod.uid in self._queued else "inNoQueue", held
                if left[name] > 0:
                    yield name, self._idle_state(node, name), left[name]

    def claimed_devices(self, slices: Iterable[Json], claims: Iterable[Json]) -> _Tally:
        """A device that shares counters with others, as a GPU's partitions do, counts only while a claim has it."""
        users = defaultdict[tuple[str, str, str], set[str]](set)
        for status in (claim.get("status") or {} for claim in claims):
            for result in status.get("allocation", {}).get("devices", {}).get("results", ()):
                if not result.get("adminAccess"):
                    uids = (each["uid"] for each in status.get("reservedFor", ()))
                    users[result["driver"], result["pool"], result["device"]].update(uids)
        devices = {
            (spec["driver"], spec["pool"]["name"], device["name"]): (device, spec.get("nodeName", ""))
            for spec in (each["spec"] for each in slices)
            for device in spec.get("devices", ())
        }
        for key, (device, node) in devices.items():
            if key in users:
                yield key[0], "inNoQueue" if users[key].isdisjoint(self._queued) else "inQueues", 1
            elif not device.get("consumesCounters"):
                yield key[0], self._idle_state(node, key[0]) if node in self._nodes else "free", 1

    def _room_left(self, node: str) -> Amounts:
        used = total_of(pod.info.request for pod in self._placed[node])
        offered = amounts(self._nodes[node].get("status", {}).get("allocatable"))
        return {name: amount - used.get(name, 0) for name, amount in offered.items()}

    def _idle_state(self, node: str, device: str) -> str:
        if _is_cordoned(self._nodes[node]):
            return "cordoned"
        left, wanted = self._left[node], self._wanted.get(device, ())
        used_up = any(left.get(name, 1) <= 0 for name in ("cpu", "memory", PODS))
        return "stranded" if used_up or (wanted and not any(_fits(each, left) for each in wanted)) else "free"


def _is_cordoned(node: Json) -> bool:
    """Whether the node takes no new pods, because it is cordoned or is not ready."""
    spec = node.get("spec", {})
    away = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    return bool(spec.get("unschedulable")) or any(taint["key"] in away for taint in spec.get("taints", ()))


def _fits(request: Request, left: Mapping[str, int]) -> bool:
    return all(amount <= left[name] for name, amount in request if name in left)
