"""Reads a pod's volumes, and the storage objects behind them."""

from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.selectors import Labels, NodeTerm, Requirement, Selector
from schedpolicy.engine.objects.constraints import label_selector, node_terms
from schedpolicy.engine.objects.requests import amounts

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"

# Volume types that were once built in: the field that identifies a volume, the old provisioner, and today's driver.
_MIGRATED = {
    "awsElasticBlockStore": ("volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azureDisk": ("diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "azureFile": ("shareName", "kubernetes.io/azure-file", "file.csi.azure.com"),
    "cinder": ("volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "gcePersistentDisk": ("pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "portworxVolume": ("volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    "vsphereVolume": ("volumePath", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
}
_DRIVERS = {provisioner: driver for _, provisioner, driver in _MIGRATED.values()}
_EXCLUSIVE = {"awsElasticBlockStore": "volumeID", "gcePersistentDisk": "pdName", "iscsi": "iqn", "rbd": "image"}
_RELEVANT = {"persistentVolumeClaim", "ephemeral", "csi", *_MIGRATED, *_EXCLUSIVE}


class ClaimKey(NamedTuple):
    namespace: str
    name: str


class Attachment(NamedTuple):
    """A volume, as it counts against its driver's limit on a node."""

    driver: str
    handle: str | ClaimKey  # the claim, until it has a volume


class Disk(NamedTuple):
    """An inline disk, which the pods of a node can share only if all of them just read it."""

    kind: str
    identity: str
    read_only: bool
    via: str = ""  # a Ceph monitor


class PodVolumes(NamedTuple):
    claims: tuple[ClaimKey, ...] = ()
    ephemeral: tuple[ClaimKey, ...] = ()  # those of the claims that the pod must own
    attachments: tuple[Attachment, ...] = ()
    disks: tuple[Disk, ...] = ()
    drivers: tuple[str, ...] = ()  # of its inline CSI volumes, which are never attached


NO_VOLUMES = PodVolumes()


def pod_volumes(meta: Json, spec: Json) -> PodVolumes:
    volumes = [volume for volume in spec.get("volumes") or () if not _RELEVANT.isdisjoint(volume)]
    if not volumes:
        return NO_VOLUMES
    names = [volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume]
    owned = [ClaimKey(meta["namespace"], f"{meta['name']}-{each['name']}") for each in volumes if "ephemeral" in each]
    return PodVolumes(
        tuple(dict.fromkeys([*(ClaimKey(meta["namespace"], name) for name in names), *owned])),
        tuple(owned),
        tuple(filter(None, map(_migrated, volumes))),
        tuple(dict.fromkeys(disk for volume in volumes for disk in _disks(volume))),
        tuple(str(volume["csi"]["driver"]) for volume in volumes if "csi" in volume),
    )


class Want(NamedTuple):
    """What a claim asks of a volume."""

    size: int
    storage_class: str
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector


class Claim(NamedTuple):
    key: ClaimKey
    uid: str
    version: str | None
    want: Want
    volume: str
    bound: bool
    lost: bool
    deleted: bool
    selected_node: str
    controller: str

    @classmethod
    def parse(cls, raw: Json) -> "Claim":
        meta, spec = raw["metadata"], raw["spec"]
        annotations = meta.get("annotations") or {}
        size = amounts((spec.get("resources") or {}).get("requests")).get("storage", 0)
        return cls(
            ClaimKey(meta["namespace"], meta["name"]),
            meta["uid"],
            meta.get("resourceVersion"),
            Want(size, *_kind_of_storage(raw), Selector.parse(spec.get("selector") or {})),
            spec.get("volumeName") or "",
            bool(spec.get("volumeName")) and "pv.kubernetes.io/bind-completed" in annotations,
            (raw.get("status") or {}).get("phase") == "Lost",
            bool(meta.get("deletionTimestamp")),
            annotations.get(SELECTED_NODE, ""),
            owner["uid"] if (owner := controller_of(meta)) else "",
        )


class Volume(NamedTuple):
    name: str
    version: str | None
    size: int
    storage_class: str
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    labels: Labels
    terms: tuple[NodeTerm, ...] | None
    claim: ClaimKey | None
    claim_uid: str
    available: bool
    deleted: bool
    attachment: Attachment | None

    @classmethod
    def parse(cls, raw: Json) -> "Volume":
        meta, spec = raw["metadata"], raw["spec"]
        claim, csi = spec.get("claimRef") or {}, spec.get("csi")
        return cls(
            meta["name"],
            meta.get("resourceVersion"),
            amounts(spec.get("capacity")).get("storage", 0),
            *_kind_of_storage(raw),
            meta.get("labels") or {},
            node_terms((spec.get("nodeAffinity") or {}).get("required")),
            ClaimKey(claim.get("namespace", ""), claim.get("name", "")) if claim else None,
            claim.get("uid") or "",
            (raw.get("status") or {}).get("phase") == "Available",
            bool(meta.get("deletionTimestamp")),
            Attachment(csi["driver"], csi["volumeHandle"]) if csi else _migrated(spec),
        )

    def can_hold(self, want: Want) -> bool:
        """Whether the volume meets what is asked even of one that names the claim."""
        return (
            not self.deleted
            and self.size >= want.size
            and (self.storage_class, self.volume_mode) == (want.storage_class, want.volume_mode)
            and self.attributes_class == want.attributes_class
        )

    def suits(self, want: Want) -> bool:
        return self.can_hold(want) and want.access_modes <= self.access_modes and want.selector.matches(self.labels)

    def names(self, claim: Claim) -> bool:
        return self.claim == claim.key and self.claim_uid in ("", claim.uid)


class StorageClass(NamedTuple):
    provisioner: str
    waits_for_consumer: bool
    topologies: tuple[NodeTerm, ...] | None

    @classmethod
    def parse(cls, raw: Json) -> "StorageClass":
        topologies = tuple(
            NodeTerm(
                tuple(Requirement.parse(each | {"operator": "In"}) for each in term.get("matchLabelExpressions") or ())
            )
            for term in raw.get("allowedTopologies") or ()
        )
        return cls(raw["provisioner"], raw.get("volumeBindingMode") == "WaitForFirstConsumer", topologies or None)

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")

    @property
    def driver(self) -> str:
        return _DRIVERS.get(self.provisioner, self.provisioner)


class Capacity(NamedTuple):
    """A CSIStorageCapacity: the largest volume of a class that can be made for some nodes."""

    storage_class: str
    topology: Selector
    largest: int

    @classmethod
    def parse(cls, raw: Json) -> "Capacity":
        largest = raw.get("maximumVolumeSize") or raw.get("capacity")
        size = -1 if largest is None else amounts({"storage": largest})["storage"]
        return cls(raw["storageClassName"], label_selector(raw.get("nodeTopology")), size)


def _kind_of_storage(raw: Json) -> tuple[str, frozenset[str], str, str]:
    spec, annotations = raw["spec"], raw["metadata"].get("annotations") or {}
    return (
        annotations.get(_CLASS_ANNOTATION, spec.get("storageClassName") or ""),
        frozenset(spec.get("accessModes") or ()),
        spec.get("volumeMode") or "Filesystem",
        spec.get("volumeAttributesClassName") or "",
    )


def _migrated(source: Json) -> Attachment | None:
    for kind, (field, _, driver) in _MIGRATED.items():
        if kind in source:
            return Attachment(driver, source[kind][field])
    return None


def _disks(volume: Json) -> list[Disk]:
    for kind, field in _EXCLUSIVE.items():
        if source := volume.get(kind):
            read_only = bool(source.get("readOnly")) and kind != "awsElasticBlockStore"
            identity = f"{source.get('pool', 'rbd')}/{source[field]}" if kind == "rbd" else source[field]
            return [Disk(kind, identity, read_only, monitor) for monitor in source.get("monitors") or [""]]
    return []
