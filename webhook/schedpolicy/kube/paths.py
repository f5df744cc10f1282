"""Where the API server keeps each kind."""

from urllib.parse import quote

from schedpolicy.api.names import API_VERSION, SUMMARY
from schedpolicy.crds.definitions import RESOURCES

_BUILT_IN = {
    "v1": "ConfigMap Event Namespace Node PersistentVolume PersistentVolumeClaim Pod ReplicationController Secret "
    "Service ServiceAccount",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "authentication.k8s.io/v1": "TokenReview",
    "authorization.k8s.io/v1": "SubjectAccessReview",
    "batch/v1": "CronJob Job",
    "coordination.k8s.io/v1": "Lease",
    "node.k8s.io/v1": "RuntimeClass",
    "policy/v1": "PodDisruptionBudget",
    "resource.k8s.io/v1": "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice",
    "resource.k8s.io/v1alpha3": "DeviceTaintRule",
    "scheduling.k8s.io/v1": "PriorityClass",
    "scheduling.x-k8s.io/v1alpha1": "PodGroup",
    "storage.k8s.io/v1": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment",
    "wgpolicyk8s.io/v1alpha2": "PolicyReport",
}
API_VERSIONS = {kind: version for version, kinds in _BUILT_IN.items() for kind in kinds.split()}
API_VERSIONS.update(dict.fromkeys((*RESOURCES, SUMMARY), API_VERSION))


def path(kind: str, namespace: str | None = None, *parts: str, api_version: str = "") -> str:
    """Returns the URL path of a collection, or with `parts` that of an object or its subresource.

    A kind that is not in `API_VERSIONS` needs `api_version`.
    """
    version = api_version or API_VERSIONS[kind]
    scope = ("namespaces", namespace) if namespace else ()
    below = "/".join(quote(part, safe="") for part in (*scope, plural(kind), *parts))
    return f"/{'api' if version == 'v1' else 'apis'}/{version}/{below}"


def plural(kind: str) -> str:
    name = kind.lower()
    return name[:-1] + "ies" if name.endswith("y") else name + "es" if name.endswith("s") else name + "s"
