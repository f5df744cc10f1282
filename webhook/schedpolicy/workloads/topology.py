"""Reads the annotations by which pods ask to run in one rack or zone: this project's, Kueue's and KAI's.

Every function raises ValueError for a request that cannot be obeyed, so that the pod waits and says why.
"""

from collections.abc import Sequence
from typing import NamedTuple

from schedpolicy.api.names import GROUP, Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.syntax import LABEL_KEY, quote
from schedpolicy.workloads.gang import PodFields, annotations_of

MAX_KEYS = 8
OWN = (f"{GROUP}/gang-topology", f"{GROUP}/gang-topology-preferred")
_KAI = ("kai.scheduler/topology-required-placement", "kai.scheduler/topology-preferred-placement")
_KUEUE = ("kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology")
_SLICE, _SLICE_SIZE = "kueue.x-k8s.io/podset-slice-required-topology", "kueue.x-k8s.io/podset-slice-size"
_KAI_SEGMENT = "kai.scheduler/segment-topology-required-placement"
ON_WORKLOADS = frozenset({*OWN, *_KAI, _KAI_SEGMENT})
ANNOTATIONS = ON_WORKLOADS | {*_KUEUE, _SLICE, f"{_SLICE}-constraints"}


class Topology(NamedTuple):
    """The labels of nodes of which some pods must, or would rather, share one value."""

    required: str = ""
    preferred: tuple[str, ...] = ()  # the narrowest first


class Subgroup(NamedTuple):
    """Pods that keep to one domain. They may be a part of a gang, such as a pod set, or lie in several gangs."""

    name: str  # the pods of a namespace that have the same are together
    topology: Topology
    exclusive: bool = False  # no other exclusive subgroup of its gang may share its domain


ANYWHERE = Topology()


def label_key(what: str, value: object) -> str:
    """Checks a field that names a label of nodes."""
    if not isinstance(value, str) or not _is_key(value):
        raise ValueError(f"{what} is {quote(value)}, but must be the key of a node label")
    return value


def of_workload(raw: Json) -> Topology:
    """What the annotations of a workload or PodGroup ask for all its pods."""
    _refuse(annotations_of(raw), [_KAI_SEGMENT])
    return _read(annotations_of(raw), OWN, _KAI)


def of_gang(pod: PodFields) -> Topology:
    """What a pod's annotations ask for its whole gang."""
    return _read(pod.annotations, OWN) if _is_ray(pod) else _read(pod.annotations, OWN, _KAI)


def of_pod_set(pod: PodFields, workload: str, role: str) -> tuple[Subgroup, ...]:
    """What a pod's annotations ask for the pods of its own template, and for a slice of them.

    Kueue's are void on a pod that Kueue has admitted, since it has turned them into that pod's node selector.
    """
    annotations = pod.annotations
    if "kueue.x-k8s.io/workload" in annotations:
        annotations = {key: value for key, value in annotations.items() if not key.startswith("kueue.")}
    by_job = _SLICE_SIZE not in annotations and "jobset.sigs.k8s.io/jobset-name" in pod.labels
    _refuse(annotations, [f"{_SLICE}-constraints", _KAI_SEGMENT, *([] if by_job else [_SLICE])])
    pod_set = pod.annotation("kueue.x-k8s.io/podset-group-name") or role
    found = [
        Subgroup(f"{workload} pod set {pod_set}", _read(annotations, _KUEUE, *([_KAI] if _is_ray(pod) else []))),
        Subgroup(f"{workload} slice {pod.owner('batch', 'Job')}", _read(annotations, (_SLICE, ""))),
    ]
    return tuple(each for each in found if any(each.topology))


def _is_ray(pod: PodFields) -> bool:
    """Whether it is a pod of Ray's, on whose templates KAI's annotations are for one group."""
    return bool(pod.owner("ray.io", "RayCluster"))


def _refuse(annotations: Labels, names: Sequence[str]) -> None:
    for name in names:
        if name in annotations:
            cure = f"remove it, or keep all these pods in one domain with {_KUEUE[0]}"
            raise ValueError(f"{name} asks for slices of a pod set, which this scheduler cannot keep together; {cure}")


def _read(annotations: Labels, *spellings: tuple[str, str]) -> Topology:
    """Reads the first required and the first preferred annotation that is there."""
    required, preferred = (_keys(annotations, names) for names in zip(*spellings, strict=True))
    if len(required) > 1:
        raise ValueError(f"a required topology is one label, not {quote(','.join(required))}")
    return Topology("".join(required), preferred)


def _keys(annotations: Labels, names: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if text := annotations.get(name):
            keys = tuple(key.strip() for key in text.split(",", MAX_KEYS))
            if len(keys) > MAX_KEYS or not all(map(_is_key, keys)):
                raise ValueError(f"{name} is {quote(text)}, but must be up to {MAX_KEYS} keys of node labels")
            return keys
    return ()


def _is_key(text: str) -> bool:
    return len(text) < 320 and LABEL_KEY.accepts(text)
