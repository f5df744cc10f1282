"""Takes in what the watches report, for every kind but pods."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from schedpolicy.api.names import QUEUE, Json
from schedpolicy.engine.cache.cluster import EVERYONE
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.decisions import Invalid
from schedpolicy.engine.events import Change, arrival, departure
from schedpolicy.engine.kinds import Unavailable
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.engine.objects.node_spec import ABSENT, NodeSpec
from schedpolicy.engine.objects.pod_groups import SOURCE_KINDS, SourceKind
from schedpolicy.engine.objects.volumes import ClaimKey
from schedpolicy.engine.placement.hold_policies import HOLD_KINDS

Setter = Callable[[str, str, Json | None], None]  # given a namespace, a name, and the object or None if it is gone


class ObjectEventHandler:
    """Hands each object to the part of the cache that keeps its kind, and wakes the pods that it concerns.

    An object that cannot be understood is reported once, and counts as absent.
    """

    def __init__(self, state: SchedulerState) -> None:
        self._state, self._cluster = state, state.cluster
        storage = state.cluster.storage
        self._setters: dict[str, Setter] = {
            "Namespace": self._namespace,
            "Node": self._node,
            QUEUE: lambda _, name, raw: self._cluster.queues.update(name, raw),
            **{rule.kind.name: partial(self._workload, rule) for rule in SOURCE_KINDS},
            **{kind: partial(self._policy, kind) for kind in HOLD_KINDS},
            "PodDisruptionBudget": self._budget,
            "StorageClass": self._storage(lambda _, name, raw: storage.update_class(name, raw)),
            "PersistentVolume": self._storage(self._volume),
            "PersistentVolumeClaim": self._claim,
            "CSINode": self._storage(lambda _, name, raw: storage.update_csi_node(name, raw)),
            "CSIDriver": self._storage(lambda _, name, raw: storage.update_driver(name, raw)),
            "CSIStorageCapacity": self._storage(storage.update_capacity),
            "VolumeAttachment": self._storage(lambda _, name, raw: storage.update_attachment(name, raw)),
        }
        self._uids: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        self._faults: dict[tuple[str, str, str], str] = {}

    def update(self, kind: str, raw: Json, fault: str = "") -> None:
        meta = raw["metadata"]
        namespace, name = key = meta.get("namespace") or "", meta["name"]
        self._uids[kind][key] = uid = meta.get("uid", "")
        try:
            if fault:
                raise ValueError(fault)
            self._set(kind, namespace, name, raw)
            self._faults.pop((kind, *key), None)
        except UNREADABLE as error:
            if fault or kind != QUEUE:  # a queue remembers that it is not valid, to tell its pods
                self._set(kind, namespace, name, None)
            message = f"the scheduler cannot use this {kind}: {explain(error)}"
            if self._faults.get((kind, *key)) != message:
                self._faults[kind, *key] = message
                self._state.outbox.append(Invalid(kind, namespace or None, name, uid, message))

    def delete(self, kind: str, raw: Json) -> None:
        meta = raw["metadata"]
        key = meta.get("namespace") or "", meta["name"]
        if self._uids[kind].get(key) == meta.get("uid", ""):
            self._forget(kind, key)

    def retain(self, kind: str, uids: Collection[str]) -> None:
        for key in [key for key, uid in self._uids[kind].items() if uid not in uids]:
            self._forget(kind, key)

    def still_is(self, invalid: Invalid) -> bool:
        key = invalid.namespace or "", invalid.name
        return self._uids[invalid.kind].get(key) == invalid.uid and (invalid.kind, *key) in self._faults

    def set_availability(self, kind: str, fault: Unavailable | None) -> None:
        if self._cluster.unavailable.pop(kind, None) is not fault:
            for _, watched in self._state.framework.watchers.get(kind, ()):
                self._cluster.events.fire(watched)
        if fault:
            self._cluster.unavailable[kind] = fault
        for gang in self._cluster.gangs.set_availability(kind, fault):
            self._cluster.announce_gang(gang)
        if kind in HOLD_KINDS and self._state.holds.policies.set_availability(kind, fault):
            self._state.holds.policies_changed()

    def _forget(self, kind: str, key: tuple[str, str]) -> None:
        del self._uids[kind][key]
        self._faults.pop((kind, *key), None)
        self._set(kind, *key, None)

    def _set(self, kind: str, namespace: str, name: str, raw: Json | None) -> None:
        if setter := self._setters.get(kind):
            setter(namespace, name, raw)
        self._state.framework.observe(kind, namespace, name, raw)

    def _namespace(self, _: str, name: str, raw: Json | None) -> None:
        labels = None if raw is None else dict(raw["metadata"].get("labels") or {})
        if labels != self._cluster.topology.namespaces.get(name):
            self._state.holds.policies.forget(name)
            self._state.holds.policies_changed()
        for counted in self._cluster.topology.set_namespace(name, labels):
            self._cluster.events.fire(arrival(counted), departure(counted))

    def _node(self, _: str, name: str, raw: Json | None) -> None:
        if node := self._cluster.update_node(name, ABSENT if raw is None else NodeSpec.parse(raw)):
            self._state.holds.node_changed(node)

    def _workload(self, rule: SourceKind, namespace: str, name: str, raw: Json | None) -> None:
        for gang in self._cluster.gangs.update(rule, namespace, name, raw):
            self._cluster.announce_gang(gang)

    def _policy(self, kind: str, namespace: str, name: str, raw: Json | None) -> None:
        self._state.holds.policies.update(kind, namespace, name, raw)
        self._state.holds.policies_changed()

    def _budget(self, namespace: str, name: str, raw: Json | None) -> None:
        if budget := self._cluster.budgets.update(namespace, name, raw):
            self._cluster.events.fire(budget)

    def _storage(self, setter: Setter) -> Setter:
        def set_and_wake(namespace: str, name: str, raw: Json | None) -> None:
            self._cluster.events.fire(Change.STORAGE)
            setter(namespace, name, raw)

        return set_and_wake

    def _volume(self, _: str, name: str, raw: Json | None) -> None:
        for claim in self._cluster.storage.update_volume(name, raw):
            self._claim_changed(claim)

    def _claim(self, namespace: str, name: str, raw: Json | None) -> None:
        self._claim_changed(ClaimKey(namespace, name))
        self._cluster.storage.update_claim(ClaimKey(namespace, name), raw)

    def _claim_changed(self, claim: ClaimKey) -> None:
        cluster = self._cluster
        cluster.events.fire(claim)
        if rows := cluster.topology.rows_with(claim, EVERYONE):
            cluster.events.fire(Change.STORAGE)
        for row in rows:
            cluster.nodes.touch(cluster.nodes.at(row))
