"""The kinds of other projects that some command reads, so that a misspelt one does not pass for an unrelated one."""

import re
import unicodedata
from difflib import get_close_matches
from functools import lru_cache

from schedpolicy.workloads.built_in import KINDS
from schedpolicy.workloads.registry import OPERATORS

CONTEXT_KINDS = {"Namespace": "", "PriorityClass": "scheduling.k8s.io", "RuntimeClass": "node.k8s.io"}

_SIMULATED = {
    "": "LimitRange List Node PersistentVolume PersistentVolumeClaim",
    "policy": "PodDisruptionBudget",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice",
    "storage.k8s.io": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment",
}
# By kind: its API group.
BUILT_IN = (
    CONTEXT_KINDS
    | {name: kind.group for name, kind in KINDS.items()}
    | {kind: group for group, kinds in _SIMULATED.items() for kind in kinds.split()}
)
_IMPORTED = {
    "capsule.clastix.io": "Tenant",
    "kueue.x-k8s.io": "ClusterQueue Cohort LocalQueue ResourceFlavor",
    "scheduling.volcano.sh": "Queue",
}
_LOOK_ALIKES = ("resourceclass", "resourceclaimparameters")  # real kinds, in older releases


@lru_cache(maxsize=1024)
def meant(group: str, kind: str) -> tuple[str, str]:
    """The API group and the kind that the author had in mind. They are the given ones, unless that is a slip."""
    word = re.sub(r"\W", "", unicodedata.normalize("NFKC", kind[:100]).lower())
    own = [*(name for name, home in BUILT_IN.items() if home == group), *_IMPORTED.get(group, "").split()]
    own += [each.kind for each in OPERATORS if each.group == group]
    spellings = {name.lower(): name for name in own}
    if word in spellings:
        return group, spellings[word]
    if "." not in group:  # any other may be a custom resource
        for name, home in BUILT_IN.items():
            if name.lower() == word:
                return home, name
    if word.endswith("list") or word in _LOOK_ALIKES:
        return group, kind
    close = [name for name in spellings if sorted(name) == sorted(word)] or get_close_matches(word, spellings, 1, 0.85)
    return group, spellings[close[0]] if close else kind
