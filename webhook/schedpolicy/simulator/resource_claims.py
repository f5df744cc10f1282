"""Does the work of the resourceclaim controller: makes a pod's claims from templates, and frees them when it ends."""

from collections.abc import Mapping
from typing import Protocol

from schedpolicy.api.claims import CLAIM, TEMPLATE
from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.engine.kinds import RESOURCE_CLAIM, Kind
from schedpolicy.engine.objects.resource_claims import pod_claims

CLAIMS, TEMPLATES = RESOURCE_CLAIM.name, Kind(RESOURCE_CLAIM.api_version, TEMPLATE).name


class Store(Protocol):
    @property
    def objects(self) -> Mapping[str, Mapping[tuple[str, str], Json]]: ...

    def put(self, obj: Json) -> Json: ...

    def patch(self, kind: str, key: tuple[str, str], patch: Json) -> Json: ...

    def remove(self, kind: str, key: tuple[str, str]) -> None: ...


class ClaimController:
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
                name = f"{meta['name']}.{entry.name}"  # an entry's name has no dot, so no other pod's claim has this
                owner = {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"]}
                metadata = {"namespace": namespace, "name": name, "ownerReferences": [owner | {"controller": True}]}
                self._store.put(
                    {"apiVersion": RESOURCE_CLAIM.api_version, "kind": CLAIM, "metadata": metadata, "spec": spec}
                )
                made.append({"name": entry.name, "resourceClaimName": name})
        if not made:
            return pod
        return pod | {"status": status | {"resourceClaimStatuses": [*status.get("resourceClaimStatuses", ()), *made]}}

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
