"""A cluster in memory, which carries out the engine's decisions as the API server and its controllers would."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count

from schedpolicy.api.names import PLACED_IN_ANNOTATION, QUEUE, QUEUE_LABEL, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.cache.gang_minimum import GANG_MINIMUM
from schedpolicy.engine.config import Config
from schedpolicy.engine.core import KINDS, Engine
from schedpolicy.engine.decisions import (
    Bind,
    Decision,
    Evict,
    InternalError,
    Nominate,
    Patch,
    PodRef,
    Prepare,
    Unschedulable,
)
from schedpolicy.engine.kinds import Kind
from schedpolicy.engine.objects.constraints import label_selector
from schedpolicy.engine.objects.queue_spec import QueueSpec
from schedpolicy.engine.objects.volumes import Claim, ClaimKey, StorageClass, Volume
from schedpolicy.simulator.resource_claims import ClaimController
from schedpolicy.simulator.start_order import StartOrder

log = logging.getLogger(__name__)

Key = tuple[str, str]  # a namespace, which may be empty, and a name

_VOLUME_KINDS = ("PersistentVolume", "PersistentVolumeClaim")
RUNNING: Json = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace") or "", obj["metadata"]["name"]


def kind_name(obj: Json) -> str:
    """The object's kind, as the engine calls it."""
    return Kind(str(obj.get("apiVersion", "v1")), obj["kind"]).name


def merge(obj: Json, patch: Json) -> Json:
    """Applies a JSON merge patch. The result shares what is unchanged."""
    merged = dict(obj)
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge(obj.get(name) or {}, value) if isinstance(value, dict) else value
    return merged


def is_finished(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_running(pod: Json) -> bool:
    return bool(pod["spec"].get("nodeName")) and not is_finished(pod) and not pod["metadata"].get("deletionTimestamp")


def queue_shown(pod: Json) -> str:
    """The pod's queue as reports name it. The one that a namespace has by itself is in brackets."""
    return str((pod["metadata"].get("labels") or {}).get(QUEUE_LABEL) or f"({pod['metadata']['namespace']})")


class Simulation:
    """Owns a cluster's objects and an engine, which is told of every change to them at once.

    It also keeps budgets' status, volumes and claims up to date, as controllers would. Every request succeeds, pods
    start and stop at once, and time passes only when `now` is set.
    """

    def __init__(self, config: Config, now: float) -> None:
        self.engine, self.now = Engine(config), now
        self.objects: dict[str, dict[Key, Json]] = defaultdict(dict, {kind: {} for kind in KINDS})
        self.start_order = StartOrder()
        self.claim_controller = ClaimController(self)
        self._serial = count(1)
        self._volumes: dict[str, Volume] = {}
        self._volumes_by_claim: dict[ClaimKey | None, dict[str, Volume]] = defaultdict(dict)
        # By namespace and budget: its pods, and whether each is running.
        self._covered: dict[str, dict[Key, dict[Key, bool]]] = defaultdict(dict)

    def stamp(self) -> str:
        return format_timestamp(self.now)

    def put(self, obj: Json) -> Json:
        """Creates or replaces an object."""
        kind, key, serial = kind_name(obj), key_of(obj), str(next(self._serial))
        defaults = {"uid": f"uid-{serial}", "creationTimestamp": self.stamp()}
        stored = obj | {"metadata": defaults | obj["metadata"] | {"resourceVersion": serial}}
        if kind == "PodDisruptionBudget":
            pods = (each for each in self.objects["Pod"].items() if each[0][0] == key[0])
            self._covered[key[0]][key] = {name: is_running(pod) for name, pod in pods if _covers(obj, pod)}
            stored["status"] = self._budget_status(stored)
        elif kind == "PersistentVolume":
            self._index_volume(key[1], Volume.parse(stored))
        elif kind == "Pod" and obj["spec"].get("resourceClaims") and not is_finished(obj):
            stored = self.claim_controller.provide(stored)
        self.objects[kind][key] = stored
        self.engine.update(kind, stored)
        if kind == "Pod":
            self._update_budgets(stored, is_running(stored))
            if is_finished(obj):
                self.claim_controller.release(stored)
            if is_running(stored) or stored.get("status", {}).get("phase") == "Succeeded":
                self.start_order.reached(key, succeeded=is_finished(stored))
        return stored

    def patch(self, kind: str, key: Key, patch: Json) -> Json:
        return self.put(merge(self.objects[kind][key], patch))

    def remove(self, kind: str, key: Key) -> None:
        obj = self.objects[kind].pop(key)
        self.engine.delete(kind, obj)
        if kind == "Pod":
            self._update_budgets(obj, running=False)
            self.claim_controller.release(obj)
        elif kind == "PersistentVolume":
            self._index_volume(key[1], None)

    def settle(self) -> list[Decision]:
        """Has the engine take in what it was given, with no attempt. It pauses at each new kind that it needs."""
        while True:
            kinds, decisions = len(self.engine.kinds), self.engine.schedule(self.now, limit=0)
            if len(self.engine.kinds) == kinds:
                return decisions

    @property
    def at_rest(self) -> bool:
        deadline = self.engine.next_deadline()
        return deadline is None or deadline > self.now

    def advance(self) -> bool:
        """Goes on to when the engine has something to do. False if it never will."""
        self.start_order.release()
        return not self.at_rest

    def queue_specs(self) -> dict[str, QueueSpec]:
        """The specs of the queues that can be understood."""
        specs = {}
        for (_, name), queue in self.objects[QUEUE].items():
            with suppress(ValueError):
                specs[name] = QueueSpec.parse(name, queue.get("spec") or {})
        return specs

    def carry_out(self, decision: Decision) -> None:
        """Makes the writes that the scheduler would make for a decision, and tells the engine that they are done."""
        match decision:
            case Bind():
                scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": self.stamp()}
                status = RUNNING | {"conditions": [*RUNNING["conditions"], scheduled], "startTime": self.stamp()}
                metadata = {"annotations": dict(decision.annotations)} if decision.annotations else {}
                self.engine.finished(decision, self.now)
                self._patch_pod(
                    decision.pod, {"metadata": metadata, "spec": {"nodeName": decision.node}, "status": status}
                )
            case Prepare():
                for patch in decision.patches:
                    key = (patch.namespace or "", patch.name)
                    if not patch.create:
                        self.patch(patch.kind, key, patch.body)
                    elif key not in self.objects[patch.kind]:
                        self.put(patch.body)
                self.engine.finished(decision, self.now)
                self.bind_claims(_claim_of(each) for each in decision.patches if each.kind in _VOLUME_KINDS)
            case Evict():
                self.engine.finished(decision, self.now)
                # A reclaim may hurry the victim of an earlier decision, which here has gone at once.
                for victim in filter(self._exists, decision.victims):
                    self.evict(victim)
            case InternalError(error):
                log.error("internal error", exc_info=error)
            case Nominate():
                self._patch_pod(decision.pod, {"status": {"nominatedNodeName": decision.node}})
            case Unschedulable(pod, reason, message):
                condition = {"type": "PodScheduled", "status": "False", "reason": str(reason), "message": message}
                self._patch_pod(pod, {"status": {"conditions": [condition]}})

    def evict(self, victim: PodRef) -> None:
        self.replace(victim[:2])

    def replace(self, key: Key) -> None:
        """Removes a pod. If it has a controller, a new one with the same name is pending."""
        pod = self.objects["Pod"][key]
        self.remove("Pod", key)
        if successor := self.successor(pod):
            self.put(successor)

    @staticmethod
    def successor(pod: Json) -> Json | None:
        """The pod that its controller would create in its place."""
        if not controller_of(pod["metadata"]):
            return None
        fresh: Json = dict.fromkeys(["uid", "creationTimestamp", "deletionTimestamp"])
        if bound := [
            key for key in (PLACED_IN_ANNOTATION, GANG_MINIMUM) if key in pod["metadata"].get("annotations", ())
        ]:
            fresh["annotations"] = dict.fromkeys(bound)
        return merge(pod, {"metadata": fresh, "spec": {"nodeName": None}, "status": None})

    def bind_claims(self, keys: Iterable[Key] | None = None) -> None:
        """Does the work of the PersistentVolume controller and of every provisioner, for these claims or for all."""
        claims = self.objects["PersistentVolumeClaim"]
        for claim in [Claim.parse(claims[key]) for key in (claims if keys is None else keys) if key in claims]:
            if not claim.bound and (name := self._volume_for(claim)):
                reference = {**claim.key._asdict(), "uid": claim.uid}
                self.patch(
                    "PersistentVolume", ("", name), {"spec": {"claimRef": reference}, "status": {"phase": "Bound"}}
                )
                completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
                self.patch("PersistentVolumeClaim", claim.key, {"metadata": completed, "spec": {"volumeName": name}})

    def _index_volume(self, name: str, volume: Volume | None) -> None:
        if old := self._volumes.pop(name, None):
            del self._volumes_by_claim[old.claim][name]
        if volume:
            self._volumes[name] = self._volumes_by_claim[volume.claim][name] = volume

    def _volume_for(self, claim: Claim) -> str | None:
        """Chooses or provisions a volume for the claim, and returns its name. None means that the claim must wait."""
        by_claim = self._volumes_by_claim
        if claim.volume:
            volume = self._volumes.get(claim.volume)
            return volume.name if volume and (volume.claim is None or volume.names(claim)) else None
        raw_class = self.objects["StorageClass"].get(("", claim.want.storage_class))
        kind = StorageClass.parse(raw_class) if raw_class else StorageClass("", False, None)
        named = [each for each in by_claim[claim.key].values() if each.names(claim) and each.can_hold(claim.want)]
        if not named and not kind.waits_for_consumer:
            named = [each for each in by_claim[None].values() if each.suits(claim.want)]
        if named:
            return min(named, key=lambda volume: volume.size).name
        if not kind.provisions or (kind.waits_for_consumer and not claim.selected_node):
            return None
        name = f"pvc-{claim.uid}"
        spec = {"capacity": {"storage": claim.want.size}, "csi": {"driver": kind.driver, "volumeHandle": name}}
        self.put({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
        return name

    def _exists(self, pod: PodRef) -> bool:
        stored = self.objects["Pod"].get(pod[:2])
        return stored is not None and stored["metadata"]["uid"] == pod.uid

    def _patch_pod(self, pod: PodRef, patch: Json) -> None:
        if self._exists(pod):
            self.patch("Pod", pod[:2], patch)

    def _update_budgets(self, pod: Json, running: bool) -> None:
        for key, covered in self._covered[key_of(pod)[0]].items():
            budget = self.objects["PodDisruptionBudget"].get(key)
            if budget and _covers(budget, pod) and covered.get(key_of(pod)) != running:
                covered[key_of(pod)] = running
                budget["status"] = self._budget_status(budget)
                self.engine.update("PodDisruptionBudget", budget)

    def _budget_status(self, budget: Json) -> Json:
        spec, pods = budget.get("spec") or {}, self._covered[key_of(budget)[0]][key_of(budget)]

        def scaled(value: int | str) -> int:
            return math.ceil(int(value[:-1]) * len(pods) / 100) if isinstance(value, str) else value

        unavailable = spec.get("maxUnavailable")
        desired = scaled(spec.get("minAvailable", 0)) if unavailable is None else len(pods) - scaled(unavailable)
        healthy = sum(pods.values())
        return {
            "currentHealthy": healthy,
            "desiredHealthy": max(desired, 0),
            "disruptionsAllowed": max(healthy - max(desired, 0), 0),
            "observedGeneration": budget["metadata"].get("generation", 0),
        }


def _covers(budget: Json, pod: Json) -> bool:
    selector, labels = (budget.get("spec") or {}).get("selector"), pod["metadata"].get("labels") or {}
    return label_selector(selector).matches(labels)


def _claim_of(patch: Patch) -> Key:
    claim = patch.body.get("spec", {}).get("claimRef")
    return (claim["namespace"], claim["name"]) if claim else (patch.namespace or "", patch.name)
