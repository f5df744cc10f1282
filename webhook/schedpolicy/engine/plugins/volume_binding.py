"""A pod goes where its volumes can be reached. A claim that waits for its first consumer gets a volume there."""

from collections.abc import Iterator

import numpy as np

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.syntax import quote
from schedpolicy.engine.objects.volumes import SELECTED_NODE, Claim, ClaimKey, Volume
from schedpolicy.engine.plugins.interface import Change, Check, Cluster, Mask, Node, Patch, Plugin, Pod, Refusal

_CURES = (Change.STORAGE,)
_ZONE_LABELS = {
    f"{prefix}.kubernetes.io/{scope}": f"topology.kubernetes.io/{scope}"
    for prefix in ("topology", "failure-domain.beta")
    for scope in ("zone", "region")
}


class VolumeBinding(Plugin):
    """Filters nodes by a pod's claims, promises each unbound claim a volume, and writes that before the bind."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._storage = cluster.storage
        self._asked: dict[str, dict[ClaimKey, str | None]] = {}  # by pod: each claim's version before it was annotated
        self._reserved: dict[str, list[ClaimKey]] = {}

    def applies(self, pod: Pod) -> bool:
        return any(pod.info.volumes)

    def pre_filter(self, pod: Pod) -> None:
        for key in pod.info.volumes.claims:
            if fault := self._fault(pod, key):
                raise Refusal(f"PersistentVolumeClaim {quote(key.name)} {fault}", Change.STORAGE)

    def filter(self, pod: Pod) -> Iterator[Check]:
        nodes, open_claims = self.cluster.nodes, []
        for claim in self._claims(pod):
            if volume := self._settled_volume(claim):
                yield Check(self._reach(volume), f"out of reach of the volume of claim {quote(claim.key.name)}", _CURES)
            elif node := self._settled_node(claim):
                chosen = self._storage.provisionable(claim.want) & nodes.mask_of([nodes.by_name.get(node)])
                yield Check(chosen, f"not chosen for the new volume of claim {quote(claim.key.name)}", _CURES)
            else:
                open_claims.append(claim)
        if open_claims:
            names = ", ".join(quote(claim.key.name) for claim in open_claims)
            cause = f"with no volume to bind or provision for claim {names}"
            yield Check(self._servable(open_claims), cause, _CURES)

    def reserve(self, pod: Pod, node: Node) -> None:
        unbound = [claim for claim in self._claims(pod) if not claim.bound]
        settled = {claim.key: self._settled_volume(claim) for claim in unbound}
        chosen = self._choose([each for each in unbound if not (settled[each.key] or self._settled_node(each))], node)
        if chosen is None:
            raise Refusal(f"node {node.name} no longer has volumes for the pod's claims", Change.STORAGE)
        self._reserved[pod.uid] = list(settled)
        for key, volume in settled.items():
            self._storage.promise(key, volume.name if volume else chosen.get(key), node.name, pod.uid)

    def unreserve(self, pod: Pod, node: Node) -> None:
        self._asked.pop(pod.uid, None)
        for key in self._reserved.pop(pod.uid, ()):
            self._storage.withdraw(key, pod.uid)

    def pre_bind(self, pod: Pod, node: Node) -> Iterator[Patch]:
        asked = self._asked[pod.uid] = {}
        for claim in self._claims(pod):
            if claim.bound:
                continue
            if volume := self._settled_volume(claim):
                if not volume.names(claim):
                    yield self._binding(volume, claim)
            elif claim.selected_node:
                asked[claim.key] = ""
            else:
                asked[claim.key] = claim.version
                metadata = _metadata(claim.version, {SELECTED_NODE: node.name})
                yield Patch("PersistentVolumeClaim", *claim.key, {"metadata": metadata})

    def prepared(self, pod: Pod, node: Node) -> bool:
        asked, ready = self._asked.get(pod.uid, {}), True
        for claim in self._claims(pod):
            name, volume = quote(claim.key.name), self._settled_volume(claim)
            if volume and not self._reach(volume)[node.row]:
                raise Refusal(f"the volume of claim {name} cannot be reached from node {node.name}")
            if not claim.bound and claim.key in asked:
                if claim.selected_node != node.name and claim.version != asked[claim.key]:
                    raise Refusal(f"the provisioner gave up on a volume for claim {name} on node {node.name}")
            elif not claim.bound and (volume is None or (volume.claim and not volume.names(claim))):
                raise Refusal(f"the volume chosen for claim {name} is no longer free")
            ready &= claim.bound and volume is not None
        return ready

    def _claims(self, pod: Pod) -> list[Claim]:
        for key in pod.info.volumes.claims:
            if key not in self._storage.claims:
                raise Refusal(f"PersistentVolumeClaim {quote(key.name)} does not exist")
        return [self._storage.claims[key] for key in pod.info.volumes.claims]

    def _fault(self, pod: Pod, key: ClaimKey) -> str | None:
        """Says why a claim keeps the pod from every node, if it does."""
        claim = self._storage.claims.get(key)
        if claim is None:
            return "does not exist"
        if claim.deleted:
            return "is being deleted"
        if key in pod.info.volumes.ephemeral and claim.controller != pod.uid:
            return "was not created for this pod's ephemeral volume"
        if claim.lost or (claim.bound and claim.volume not in self._storage.volumes):
            return f"is bound to the volume {quote(claim.volume)}, which does not exist"
        if claim.bound:
            return None
        kind = self._storage.classes.get(claim.want.storage_class)
        if kind is None and claim.want.storage_class and not claim.volume:
            return f"is not bound, and its StorageClass {quote(claim.want.storage_class)} does not exist"
        return None if kind and kind.waits_for_consumer and not claim.volume else "is not bound yet"

    def _settled_volume(self, claim: Claim) -> Volume | None:
        """The volume that the claim has, or is sure to get."""
        if claim.bound:
            return self._storage.volumes.get(claim.volume)
        if promise := self._storage.promises.get(claim.key):
            return self._storage.volumes.get(promise.volume or "")
        return None if claim.selected_node else self._storage.volume_naming(claim)

    def _settled_node(self, claim: Claim) -> str:
        """The node for which the claim's volume is being made."""
        promise = self._storage.promises.get(claim.key)
        return claim.selected_node or (promise.node if promise else "")

    def _reach(self, volume: Volume) -> Mask:
        """The nodes that meet its node affinity, and the zone labels that older volumes have instead."""
        nodes = self.cluster.nodes
        mask = nodes.remembered(("volume", volume.terms), lambda: nodes.matching(volume.terms))
        for key, successor in _ZONE_LABELS.items():
            zones = tuple(zone.strip() for zone in volume.labels.get(key, "").split("__"))
            if all(zones):
                inside = nodes.meeting([Requirement(key, "In", zones)])
                inside |= nodes.meeting([Requirement(key, "DoesNotExist"), Requirement(successor, "In", zones)])
                mask = mask & (inside | nodes.meeting(Requirement(each, "DoesNotExist") for each in _ZONE_LABELS))
        return mask

    def _servable(self, claims: list[Claim]) -> Mask:
        """The nodes on which each claim can have a volume of its own."""
        nodes = self.cluster.nodes
        possible, certain = nodes.present.copy(), nodes.present.copy()
        for claim in claims:
            provisionable, free = self._storage.provisionable(claim.want), self._storage.pool(claim.want).counts
            rivals = sum(other.want.storage_class == claim.want.storage_class for other in claims)
            possible &= provisionable | (free > 0)
            certain &= provisionable | (free >= rivals)
        for row in np.flatnonzero(possible & ~certain).tolist():
            certain[row] = self._choose(claims, nodes.at(row)) is not None
        return certain

    def _choose(self, claims: list[Claim], node: Node) -> dict[ClaimKey, str | None] | None:
        """For each claim, smallest first, the smallest free volume that suits it, or None to have one made."""
        chosen: dict[ClaimKey, str | None] = {}
        for claim in sorted(claims, key=lambda claim: claim.want.size):
            volume = self._storage.pool(claim.want).smallest(node, chosen.values())
            kind = self._storage.classes.get(claim.want.storage_class)
            if volume is None and not (kind and kind.provisions and self._storage.provisionable(claim.want)[node.row]):
                return None
            chosen[claim.key] = volume.name if volume else None
        return chosen

    @staticmethod
    def _binding(volume: Volume, claim: Claim) -> Patch:
        reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **claim.key._asdict(), "uid": claim.uid}
        metadata = _metadata(volume.version, {"pv.kubernetes.io/bound-by-controller": "yes"})
        return Patch("PersistentVolume", None, volume.name, {"metadata": metadata, "spec": {"claimRef": reference}})


def _metadata(version: str | None, annotations: Json) -> Json:
    return {"annotations": annotations} | ({"resourceVersion": version} if version else {})
