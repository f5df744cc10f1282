"""The kinds of objects that the engine is told about."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from schedpolicy.api.names import API_VERSION, QUEUE


class Kind(NamedTuple):
    api_version: str
    kind: str
    optional: bool = False  # if it cannot be listed, scheduling goes on as if there were none
    other_versions: tuple[str, ...] = ()  # of its group, to try if that one is not served

    @property
    def name(self) -> str:
        """The name by which the engine knows the kind. As in kubectl, it has the API group, unless it is built in."""
        return _name(self.api_version, self.kind)


@lru_cache(maxsize=256)
def _name(api_version: str, kind: str) -> str:
    group = api_version.rpartition("/")[0]
    known = BUILT_IN.get(kind)
    return kind if not group or (known and known.api_version.startswith(f"{group}/")) else f"{kind}.{group}"


class Unavailable(StrEnum):
    """Why a kind cannot be listed."""

    NOT_INSTALLED = "that kind is not installed"
    FORBIDDEN = "the scheduler may not list that kind"
    FAILING = "listing that kind fails"


POD_GROUP_KIND = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", optional=True)
DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM = (
    Kind("resource.k8s.io/v1", kind, optional=True) for kind in ("DeviceClass", "ResourceSlice", "ResourceClaim")
)
DEVICE_TAINT_RULE = Kind("resource.k8s.io/v1", "DeviceTaintRule", True, ("v1beta2", "v1alpha3"))
BUILT_IN = {
    each.kind: each
    for each in (
        Kind("v1", "Namespace"),
        Kind("v1", "Node"),
        Kind(API_VERSION, QUEUE),
        POD_GROUP_KIND,
        Kind("policy/v1", "PodDisruptionBudget"),
        Kind("storage.k8s.io/v1", "StorageClass"),
        Kind("v1", "PersistentVolume"),
        Kind("v1", "PersistentVolumeClaim"),
        Kind("storage.k8s.io/v1", "CSINode"),
        Kind("storage.k8s.io/v1", "CSIDriver"),
        Kind("storage.k8s.io/v1", "CSIStorageCapacity"),
        Kind("storage.k8s.io/v1", "VolumeAttachment"),
        Kind("v1", "Pod"),
    )
}
