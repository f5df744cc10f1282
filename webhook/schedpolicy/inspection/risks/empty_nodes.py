"""Asks the scheduler's own filters which nodes a pod would fit, were they all empty."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson
from cachetools import LRUCache

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.api.taints import Toleration
from schedpolicy.engine.config import Config
from schedpolicy.engine.core import Engine
from schedpolicy.pacing.checkpoints import checkpoint, uninterrupted
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod import NODE_OUTAGES, REQUIRED, PolicyPod

_CACHE_SIZE = 4096


class Placement(NamedTuple):
    """The fields of a pod that choose nodes by their labels and taints."""

    selector: tuple[tuple[str, str], ...]
    terms: tuple[NodeTerm, ...]
    tolerations: frozenset[Toleration]

    @classmethod
    def of(cls, pod: PolicyPod, platform: Platform) -> "Placement":
        """Reads a pod's placement, adding the tolerations that policies do not see.

        A pod that names its node passes any NoSchedule taint.
        """
        terms = pod.required_terms
        tolerations = {
            *pod.tolerations,
            *platform.extra,
            *(Toleration(key, effect="NoExecute") for key in NODE_OUTAGES),
        }
        if pod.node_name:
            pin = Requirement("metadata.name", "In", (pod.node_name,))
            terms = tuple(term._replace(fields=(*term.fields, pin)) for term in terms or (NodeTerm(),))
            tolerations.add(Toleration(effect="NoSchedule"))
        return cls(tuple(sorted(pod.node_selector.items())), terms, frozenset(tolerations))

    def spec(self) -> Json:
        terms = [
            {"matchExpressions": [r.json() for r in term.expressions], "matchFields": [r.json() for r in term.fields]}
            for term in self.terms
        ]
        affinity = {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}} if terms else {}
        return {"nodeSelector": dict(self.selector), "tolerations": [t.json() for t in self.tolerations], **affinity}


def size_of(spec: Json) -> bytes:
    """The fields of a pod's spec that say how much room it takes, as JSON. Pods of one size give the same."""
    size: Json = {name: spec[name] for name in ("overhead", "resources") if name in spec}
    for name in ("containers", "initContainers"):
        size[name] = [
            {field: container[field] for field in ("resources", "restartPolicy") if field in container}
            for container in spec.get(name) or ()
        ]
    return orjson.dumps(size)


NO_SIZE = size_of({})


class EmptyNodes:
    """Tells which nodes a pod would fit, with an engine that has the cluster's nodes and no pod.

    It owns that engine and its answers. Between two questions the engine holds nothing but the nodes last given to
    `follow`, so that several audits can take turns with it.
    """

    def __init__(self) -> None:
        self._engine = Engine(Config())
        self.nodes: dict[str, Json] = {}
        self._answers: LRUCache[tuple[Placement, bytes], bool] = LRUCache(_CACHE_SIZE)

    def follow(self, nodes: Mapping[str, Json]) -> None:
        """Takes in the nodes as they are now. One that is the same object as last time costs next to nothing."""
        for name in self.nodes.keys() - nodes.keys():
            self._engine.delete("Node", self.nodes.pop(name))
            self._answers.clear()
        for name, node in list(nodes.items()):
            if self.nodes.get(name) is not node:
                self._engine.update("Node", node)
                self.nodes[name] = node
                self._answers.clear()
                checkpoint()

    def any_fits(self, placement: Placement, size: bytes = NO_SIZE, storage: Sequence[Json] = ()) -> bool:
        if storage:
            return bool(self.fitting(placement, size, storage))
        if (answer := self._answers.get((placement, size))) is None:
            answer = self._answers[placement, size] = bool(self.fitting(placement, size))
        return answer

    def fitting(self, placement: Placement, size: bytes = NO_SIZE, storage: Sequence[Json] = ()) -> list[str]:
        """Names the nodes that the pod fits. `storage` has its claims, with their volumes and classes."""
        return uninterrupted(self._filter, placement.spec() | orjson.loads(size), storage)

    def _filter(self, spec: Json, storage: Sequence[Json]) -> list[str]:
        engine = self._engine
        claims = [each["metadata"] for each in storage if each["kind"] == "PersistentVolumeClaim"]
        volumes = [{"name": claim["name"], "persistentVolumeClaim": {"claimName": claim["name"]}} for claim in claims]
        metadata = {"name": "next", "uid": "next", "namespace": claims[0]["namespace"] if claims else "default"}
        try:
            for each in storage:
                engine.update(each["kind"], each)
            return engine.feasible_nodes({"metadata": metadata, "spec": spec | {"volumes": volumes}})
        finally:
            for each in storage:
                engine.delete(each["kind"], each)
