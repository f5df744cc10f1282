"""Claims, volumes and what drivers report, with the volumes that placed pods have been promised."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from sys import intern

import numpy as np

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import NodeTerm
from schedpolicy.engine.cache.counters import enrol_under
from schedpolicy.engine.cache.nodes import Mask, Memo, Nodes, Numbers
from schedpolicy.engine.cache.pods import Node
from schedpolicy.engine.objects.volumes import Attachment, Capacity, Claim, ClaimKey, StorageClass, Volume, Want

Terms = tuple[NodeTerm, ...] | None


@dataclass(eq=False)
class Promise:
    """What an unbound claim will get: an existing volume, or else a new one for a node."""

    volume: str | None
    node: str
    holders: set[str] = field(default_factory=set)  # the uids of the pods that count on it


class Pool:
    """The free volumes that suit one kind of claim, by where they can be reached."""

    def __init__(self, want: Want, nodes: Nodes) -> None:
        self.want = want
        self.counts: Numbers = np.zeros(nodes.size, np.int32)  # by row
        self._nodes = nodes
        self._groups: dict[Terms, tuple[Numbers, dict[str, Volume]]] = {}
        self._reachable: dict[int, list[dict[str, Volume]]] = {}

    def count(self, volume: Volume, sign: int) -> None:
        if not volume.suits(self.want):
            return
        if volume.terms not in self._groups:
            rows, volumes = self._groups[volume.terms] = np.flatnonzero(self._nodes.matching(volume.terms)), {}
            for row in rows.tolist():
                self._reachable.setdefault(row, []).append(volumes)
        rows, volumes = self._groups[volume.terms]
        self.counts[rows] += sign
        if sign > 0:
            volumes[volume.name] = volume
        else:
            del volumes[volume.name]

    def smallest(self, node: Node, taken: Iterable[str | None]) -> Volume | None:
        groups = self._reachable.get(node.row, ())
        free = (volume for group in groups for volume in group.values() if volume.name not in taken)
        return min(free, key=lambda volume: (volume.size, volume.name), default=None)


class Storage:
    """Owns the claims, volumes, classes and CSI objects, and the promises made to claims that are not bound yet.

    A volume is promised to at most one claim, and is in no pool of free volumes meanwhile.
    """

    def __init__(self, nodes: Nodes) -> None:
        self.claims: dict[ClaimKey, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.limits: dict[str, dict[str, int]] = {}  # by node and driver
        self.attached: dict[str, dict[str, str]] = {}  # by node and VolumeAttachment: the volume's name
        self.promises: dict[ClaimKey, Promise] = {}
        self.required_drivers: set[str] = set()  # those with `preventPodSchedulingIfMissing`
        self._nodes = nodes
        self._drivers: dict[str, tuple[str, ...]] = {}  # by node
        self._installed: Memo[str, Mask] = nodes.memo(32)
        self._attachment_nodes: dict[str, str] = {}
        self._promised: set[str] = set()
        self._naming: dict[ClaimKey, dict[str, None]] = {}  # the volumes whose claimRef names a claim
        self._reporting_drivers: set[str] = set()
        self._capacities: dict[tuple[str, str], Capacity] = {}
        self._pools: Memo[Want, Pool] = nodes.memo(32)
        self._largest: Memo[str, Numbers] = nodes.memo(64)

    # Changes

    def update_claim(self, key: ClaimKey, raw: Json | None) -> None:
        self.claims.pop(key, None)
        if raw is not None:
            self.claims[key] = Claim.parse(raw)

    def update_volume(self, name: str, raw: Json | None) -> list[ClaimKey]:
        """Stores or forgets a volume. Returns the claims that it names or named."""
        new = None if raw is None else Volume.parse(raw)
        old = self.volumes.get(name)
        self._offer(name, -1)
        if old and old.claim:
            enrol_under(self._naming, old.claim, name, -1)
        self.volumes.pop(name, None)
        if new:
            self.volumes[name] = new
            if new.claim:
                enrol_under(self._naming, new.claim, name, 1)
        self._offer(name, 1)
        return [volume.claim for volume in (old, new) if volume and volume.claim]

    def update_class(self, name: str, raw: Json | None) -> None:
        self.classes.pop(name, None)
        if raw is not None:
            self.classes[name] = StorageClass.parse(raw)
        for node in self._nodes.by_name.values():
            self._nodes.touch(node)

    def update_csi_node(self, name: str, raw: Json | None) -> None:
        self.limits.pop(name, None)
        self._drivers.pop(name, None)
        self._installed.clear()
        self._touch(name)
        drivers = ((raw or {}).get("spec") or {}).get("drivers") or ()
        counts = {driver["name"]: (driver.get("allocatable") or {}).get("count") for driver in drivers}
        if counts:
            self._drivers[name] = tuple(map(intern, counts))
        if limits := {driver: int(count) for driver, count in counts.items() if count is not None}:
            self.limits[name] = limits

    def update_driver(self, name: str, raw: Json | None) -> None:
        self._reporting_drivers.discard(name)
        self.required_drivers.discard(name)
        spec = (raw or {}).get("spec") or {}
        if spec.get("storageCapacity"):
            self._reporting_drivers.add(name)
        if spec.get("preventPodSchedulingIfMissing"):
            self.required_drivers.add(name)

    def update_capacity(self, namespace: str, name: str, raw: Json | None) -> None:
        self._capacities.pop((namespace, name), None)
        self._largest.clear()
        if raw is not None:
            self._capacities[namespace, name] = Capacity.parse(raw)

    def update_attachment(self, name: str, raw: Json | None) -> None:
        if node := self._attachment_nodes.pop(name, None):
            del self.attached[node][name]
            if not self.attached[node]:
                del self.attached[node]
            self._touch(node)
        if raw and (volume := raw["spec"]["source"].get("persistentVolumeName")):
            node = self._attachment_nodes[name] = raw["spec"]["nodeName"]
            self.attached.setdefault(node, {})[name] = volume
            self._touch(node)

    def promise(self, claim: ClaimKey, volume: str | None, node: str, holder: str) -> None:
        """Promises a claim this volume, or with None a new one on the node, unless it has a promise already."""
        if claim not in self.promises:
            self.promises[claim] = Promise(volume, node)
            if volume:
                self._offer(volume, -1)
                self._promised.add(volume)
        self.promises[claim].holders.add(holder)

    def withdraw(self, claim: ClaimKey, holder: str) -> None:
        """Ends a pod's part in a promise. With the last holder, the volume is free again."""
        if promise := self.promises.get(claim):
            promise.holders.discard(holder)
            if not promise.holders:
                del self.promises[claim]
                if promise.volume in self._promised:
                    self._promised.remove(promise.volume)
                    self._offer(promise.volume, 1)

    # Questions

    def pool(self, want: Want) -> Pool:
        if want not in self._pools:
            pool = self._pools.keep(want, Pool(want, self._nodes))
            for volume in filter(self._is_free, self.volumes.values()):
                pool.count(volume, 1)
        return self._pools[want]

    def volume_naming(self, claim: Claim) -> Volume | None:
        """A volume that has been set aside for this claim."""
        named = (self.volumes[name] for name in sorted(self._naming.get(claim.key, ())))
        return next((volume for volume in named if volume.names(claim) and volume.can_hold(claim.want)), None)

    def provisionable(self, want: Want) -> Mask:
        """The nodes for which such a volume can be made."""
        nodes, kind = self._nodes, self.classes[want.storage_class]
        if not kind.provisions:
            return np.zeros(nodes.size, np.bool_)
        allowed = nodes.remembered(kind, lambda: nodes.matching(kind.topologies))
        if kind.provisioner not in self._reporting_drivers or not want.size:
            return allowed
        return allowed & (self._largest_volume(want.storage_class) >= want.size)

    def installed(self, driver: str) -> Mask:
        """The nodes whose CSINode lists the driver."""
        if driver not in self._installed:
            having = (self._nodes.by_name.get(node) for node, drivers in self._drivers.items() if driver in drivers)
            self._installed.keep(driver, self._nodes.mask_of(having))
        return self._installed[driver]

    def attachment(self, key: ClaimKey) -> Attachment | None:
        """What a claim takes of an attach limit."""
        claim = self.claims.get(key)
        if claim is None:
            return None
        if volume := self.volumes.get(claim.volume):
            return volume.attachment
        kind = self.classes.get(claim.want.storage_class)
        return Attachment(kind.driver, key) if kind else None

    def _largest_volume(self, storage_class: str) -> Numbers:
        if storage_class not in self._largest:
            largest = self._largest.keep(storage_class, np.full(self._nodes.size, -1.0))
            for capacity in self._capacities.values():
                if capacity.storage_class == storage_class:
                    reached = self._nodes.meeting(capacity.topology.requirements)
                    np.maximum(largest, float(capacity.largest), out=largest, where=reached)
        return self._largest[storage_class]

    def _is_free(self, volume: Volume) -> bool:
        return volume.available and volume.claim is None and volume.name not in self._promised

    def _offer(self, name: str, sign: int) -> None:
        """Counts a volume in or out of the pools, if it is free."""
        if (volume := self.volumes.get(name)) and self._is_free(volume):
            for pool in self._pools.values():
                pool.count(volume, sign)

    def _touch(self, name: str) -> None:
        if node := self._nodes.by_name.get(name):
            self._nodes.touch(node)
