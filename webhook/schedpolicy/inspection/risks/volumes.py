"""Fetches the storage behind a pod's claims, which ties the pod to some nodes."""

from collections.abc import Sequence
from functools import cached_property

from schedpolicy.api.names import Json
from schedpolicy.inspection.rights import unless_forbidden
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path

MAX_GETS = 50  # past this many volumes, one list answers for the rest
_FORBIDDEN = "you may not read claims, volumes or StorageClasses, so no volume was checked"


def claim_names(spec: Json) -> list[str]:
    """The PersistentVolumeClaims that a pod's spec names."""
    return [v["persistentVolumeClaim"]["claimName"] for v in spec.get("volumes") or () if "persistentVolumeClaim" in v]


class VolumeReader:
    """Reads claims, volumes and StorageClasses for one audit. Of the claims, it keeps one namespace's at a time."""

    def __init__(self, client: Client, caveats: list[str]) -> None:
        self._client, self._caveats = client, caveats
        self._namespace, self._claims = "", dict[str, Json]()
        self._volumes, self._has_every_volume = dict[str, Json | None](), False

    def behind(self, namespace: str, names: Sequence[str]) -> list[Json]:
        """The claims that exist, each with its volume or else its StorageClass. Raises ApiError."""
        if names and _FORBIDDEN not in self._caveats:
            with unless_forbidden(self._caveats, _FORBIDDEN):
                if namespace != self._namespace:
                    self._namespace, self._claims = namespace, self._listed("PersistentVolumeClaim", namespace)
                return [
                    each for claim in filter(None, map(self._claims.get, names)) for each in self._with_storage(claim)
                ]
        return []

    def _with_storage(self, claim: Json) -> list[Json]:
        spec = claim["spec"]
        other = (
            self._volume(spec["volumeName"])
            if "volumeName" in spec
            else self._classes.get(spec.get("storageClassName"))
        )
        return [claim, other] if other else []

    def _volume(self, name: str) -> Json | None:
        if name not in self._volumes and not self._has_every_volume:
            if len(self._volumes) < MAX_GETS:
                self._volumes[name] = self._client.find(path("PersistentVolume", None, name))
            else:
                self._volumes, self._has_every_volume = {**self._listed("PersistentVolume")}, True
        return self._volumes.get(name)

    @cached_property
    def _classes(self) -> dict[str, Json]:
        return self._listed("StorageClass")

    def _listed(self, kind: str, namespace: str = "") -> dict[str, Json]:
        listed = self._client.items(path(kind, namespace))
        return {
            each["metadata"]["name"]: each | {"metadata": each["metadata"] | {"managedFields": ()}} for each in listed
        }
