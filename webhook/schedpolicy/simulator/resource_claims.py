"""Does the work of the resourceclaim controller: makes a pod's claims from templates, and frees them when it ends."""

from collections.abc import Mapping
from typing import Protocol

from schedpolicy.api.claims import CLAIM, TEMPLATE
from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.engine.kinds import RESOURCE_CLAIM, Kind
from schedpolicy.engine.objects.resource_claims import PodClaim, pod_claims

CLAIMS, TEMPLATES = RESOURCE_CLAIM.name, Kind(RESOURCE_CLAIM.api_version, TEMPLATE).name
_POD_GROUPS = "PodGroup.scheduling.k8s.io"


class Store(Protocol):
    """The part of a `Simulation` that the controller uses."""

    @property
    def objects(self) -> Mapping[str, Mapping[tuple[str, str], Json]]: ...

    def put(self, obj: Json) -> Json: ...

    def patch(self, kind: str, key: tuple[str, str], patch: Json) -> Json: ...

    def remove(self, kind: str, key: tuple[str, str]) -> None: ...


class ClaimController:
    """Keeps a store's ResourceClaims in step with its pods. The store calls it whenever a pod comes or ends."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # A snapshot of a cluster has no templates, so a claim that was made from one stands in for it.
        self._examples: dict[tuple[str, str], Json] = {}

    def provide(self, pod: Json) -> Json:
        """Returns the pod, with a status that names the claims that it has been given."""
        meta, status, claims = pod["metadata"], pod.get("status") or {}, self._store.objects[CLAIMS]
        namespace, made = meta.get("namespace", ""), []
        for entry in (each for each in pod_claims(pod["spec"], status) if each.template):
            if claim := claims.get((namespace, entry.claim)):
                self._examples[namespace, entry.template] = claim["spec"]
            template = self._store.objects[TEMPLATES].get((namespace, entry.template))
            spec = template["spec"]["spec"] if template else self._examples.get((namespace, entry.template))
            if not entry.claim and spec is not None:
                name = self._make(self._group_sharing(namespace, entry) or pod, entry.name, spec)
                made.append({"name": entry.name, "resourceClaimName": name})
        if not made:
            return pod
        return pod | {"status": status | {"resourceClaimStatuses": [*status.get("resourceClaimStatuses", ()), *made]}}

    def _group_sharing(self, namespace: str, entry: PodClaim) -> Json | None:
        """The pod's PodGroup, if that lists the same entry, so that all its pods share one claim."""
        group = self._store.objects.get(_POD_GROUPS, {}).get((namespace, entry.group))
        listed = (group.get("spec") or {}).get("resourceClaims") or () if group else ()
        return group if {"name": entry.name, "resourceClaimTemplateName": entry.template} in listed else None

    def _make(self, owner: Json, entry: str, spec: Json) -> str:
        """Creates the owner's claim for an entry, unless a pod of the same group has. Returns its name."""
        meta, kind = owner["metadata"], owner["kind"]
        name = f"{meta['name']}.{entry}"  # an entry's name has no dot, so no other pod's claim has this
        name, namespace = name if kind == "Pod" else f"{name}.group", meta.get("namespace", "")
        if kind == "Pod" or (namespace, name) not in self._store.objects[CLAIMS]:
            reference = {"apiVersion": owner.get("apiVersion", "v1"), "kind": kind, "name": meta["name"]}
            owners = [reference | {"uid": meta["uid"], "controller": True}]
            metadata = {"namespace": namespace, "name": name, "ownerReferences": owners}
            self._store.put(
                {"apiVersion": RESOURCE_CLAIM.api_version, "kind": CLAIM, "metadata": metadata, "spec": spec}
            )
        return name

    def release(self, pod: Json) -> None:
        """Ends the reservations of a pod that has ended or is gone, and deletes the claims that were made for it."""
        meta, status = pod["metadata"], pod.get("status") or {}
        names = [each.claim for each in pod_claims(pod["spec"], status)] if pod["spec"].get("resourceClaims") else []
        if extended := status.get("extendedResourceClaimStatus"):
            names.append(extended["resourceClaimName"])
        for name in names:
            key = meta.get("namespace", ""), name
            if not (claim := self._store.objects[CLAIMS].get(key)):
                continue
            consumers = (claim.get("status") or {}).get("reservedFor") or []
            others = [each for each in consumers if each["uid"] != meta["uid"]]
            if not others and (controller_of(claim["metadata"]) or {}).get("uid") == meta["uid"]:
                self._store.remove(CLAIMS, key)
            elif others != consumers:
                self._store.patch(CLAIMS, key, {"status": {"reservedFor": others} if others else None})
