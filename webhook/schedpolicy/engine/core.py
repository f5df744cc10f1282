"""The engine's public face. So far it places pods by the requests of their containers alone."""

from collections import Counter
from collections.abc import Collection

from schedpolicy.api.names import QUEUE, Json
from schedpolicy.api.quantity import milli
from schedpolicy.engine.config import Config
from schedpolicy.engine.decisions import Ask, Bind, Decision, Evict, PodRef, Prepare, QueueStatus, Reason, Unschedulable

KINDS = (
    "Namespace",
    "Node",
    QUEUE,
    "PodGroup",
    "PodDisruptionBudget",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CSINode",
    "CSIDriver",
    "CSIStorageCapacity",
    "VolumeAttachment",
    "Pod",
)


def _request(pod: Json) -> Counter[str]:
    total = Counter(pods=1000)
    for container in pod["spec"]["containers"]:
        total.update({k: milli(v) for k, v in container.get("resources", {}).get("requests", {}).items()})
    return total


class Engine:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._objects: dict[str, dict[str, Json]] = {kind: {} for kind in KINDS}
        self._assumed: dict[str, str] = {}
        self._waiting: set[str] = set()
        self._dirty = False

    def update(self, kind: str, obj: Json) -> None:
        self._objects[kind][obj["metadata"]["uid"]] = obj
        self._dirty = True

    def delete(self, kind: str, obj: Json) -> None:
        self._objects[kind].pop(obj["metadata"]["uid"], None)
        self._dirty = True

    def retain(self, kind: str, uids: Collection[str]) -> None:
        for uid in self._objects[kind].keys() - uids:
            self.delete(kind, self._objects[kind][uid])

    def schedule(self, now: float, limit: int = 100) -> list[Decision]:
        decisions: list[Decision] = []
        for uid, pod in self._objects["Pod"].items():
            spec, meta = pod["spec"], pod["metadata"]
            if spec.get("nodeName") or uid in self._assumed or spec["schedulerName"] != self._config.scheduler_name:
                continue
            ref = PodRef(meta["namespace"], meta["name"], uid)
            if nodes := self.feasible_nodes(pod):
                self._assumed[uid] = nodes[0]
                decisions.append(Bind(ref, nodes[0]))
            elif uid not in self._waiting:
                self._waiting.add(uid)
                decisions.append(Unschedulable(ref, Reason.UNSCHEDULABLE, "no node has room"))
            if len(decisions) >= limit:
                return decisions
        self._dirty = False
        return decisions

    def next_deadline(self) -> float | None:
        return 0.0 if self._dirty else None

    def finished(
        self,
        decision: Prepare | Bind | Evict,
        now: float,
        error: str | None = None,
        evicted: Collection[PodRef] = (),
        refused: PodRef | None = None,
    ) -> None:
        if error and isinstance(decision, Bind):
            self._assumed.pop(decision.pod.uid, None)
            self._dirty = True

    def answered(self, ask: Ask, now: float, body: object = None, error: str | None = None) -> None:
        raise NotImplementedError

    def queue_statuses(self) -> dict[str, QueueStatus]:
        return {}

    def pending_counts(self) -> dict[Reason, int]:
        return dict.fromkeys(Reason, 0) | {Reason.UNSCHEDULABLE: len(self._waiting - self._assumed.keys())}

    def feasible_nodes(self, pod: Json) -> list[str]:
        used = {node["metadata"]["name"]: _request(pod) for node in self._objects["Node"].values()}
        for uid, other in self._objects["Pod"].items():
            name = other["spec"].get("nodeName") or self._assumed.get(uid)
            if name in used and other.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
                used[name].update(_request(other))
        return [
            node["metadata"]["name"]
            for node in self._objects["Node"].values()
            if all(
                n <= milli(node["status"]["allocatable"].get(k, 0)) for k, n in used[node["metadata"]["name"]].items()
            )
        ]
