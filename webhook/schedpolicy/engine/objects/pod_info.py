"""The few fields of a pod that scheduling reads."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from sys import intern
from typing import NamedTuple
from weakref import WeakValueDictionary

import orjson

from schedpolicy.api.names import PLACED_IN_ANNOTATION, QUEUE_LABEL, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.selectors import Labels
from schedpolicy.api.times import parse_timestamp
from schedpolicy.engine.objects.constraints import UNCONSTRAINED, Constraints, constraints_of
from schedpolicy.engine.objects.errors import UNREADABLE
from schedpolicy.engine.objects.extended_resources import ExtendedResources, extended_resources
from schedpolicy.engine.objects.pod_groups import APP_LABELS, UNGROUPED, Grouping, grouping_of
from schedpolicy.engine.objects.requests import ONE_POD, Request, combined, effective_request
from schedpolicy.engine.objects.resource_claims import PodClaim, pod_claims
from schedpolicy.engine.objects.volumes import NO_VOLUMES, PodVolumes, pod_volumes
from schedpolicy.workloads.gang import PodFields

SYSTEM_CRITICAL = 2_000_000_000
CRITICAL = "system-critical"  # the one shield that stops a reclaim
MAX_SECONDS = 100 * 365 * 86_400  # a longer deadline or grace period counts as this, so that its end is still a date
NO_DATA: tuple[tuple[str, Hashable], ...] = ()

_FEW_LABELS = 64
_MIRROR = "kubernetes.io/config.mirror"
_SCHEDULING_STATUS = frozenset({"phase", "conditions", "qosClass", "nominatedNodeName", "observedGeneration"})
_PLAIN_FIELDS = (
    *("containers", "initContainers", "resources", "overhead", "hostNetwork", "nodeName", "priority"),
    *("restartPolicy", "activeDeadlineSeconds", "terminationGracePeriodSeconds"),
)


class Resolution(NamedTuple):
    """What a plugin has found that a pod needs by way of other objects."""

    shape: Hashable = None  # like the value of `read`, it is equal for pods that fit and fail alike
    request: Request = ()  # counts toward the pod's queue, but not against its node's allocatable
    open_ended: tuple[str, ...] = ()  # the resources of which a pending pod may be given more than that


class PodInfo(NamedTuple):
    """A pod as it was read. It holds no JSON, and alike pods share its parts."""

    namespace: str
    labels: Labels
    created: float
    request: Request = ONE_POD
    constraints: Constraints = UNCONSTRAINED
    volumes: PodVolumes = NO_VOLUMES
    priority: int = 0
    plugin_data: tuple[tuple[str, Hashable], ...] = NO_DATA
    resource_claims: tuple[PodClaim, ...] = ()
    extended: ExtendedResources | None = None  # which containers ask for what a DeviceClass may serve
    # From here to `replica`, they are read only from this scheduler's pods.
    ours: bool = False
    preempts: bool = False
    queue: str = ""
    application: tuple[str, str] = ("", "")  # its name, and what tells it from others; a gang replaces all but a label
    controller: str = ""
    grouping: Grouping = UNGROUPED
    shield: str = ""  # what kind of pod it is, if preemption spares that kind
    grace: float = 0.0  # its terminationGracePeriodSeconds
    finite: bool = False  # it is meant to end: it has a deadline, or its restartPolicy is not Always
    lifetime: float = math.inf  # its activeDeadlineSeconds and its grace period
    replica: bool = False  # its controller is a ReplicaSet or a StatefulSet
    problem: str = ""  # why the pod cannot be understood
    resolutions: tuple[Resolution, ...] = ()  # their requests are part of `request`

    @property
    def own_request(self) -> Request:
        """What it requests of its node's allocatable."""
        return (
            combined(self.request, *(each.request for each in self.resolutions), sign=-1)
            if self.resolutions
            else self.request
        )

    def resolved(self, resolutions: tuple[Resolution, ...]) -> "PodInfo":
        request = combined(self.own_request, *(each.request for each in resolutions))
        return self._replace(request=request, resolutions=resolutions)

    @property
    def shape(self) -> Hashable:
        """A value that is equal for pods that pass the same filters, apart from other pods' anti-affinity."""
        keys = self.constraints.own_label_keys
        own_labels = tuple(map(self.labels.get, keys)) if keys else ()
        return (
            self.namespace,
            self.request,
            self.constraints,
            own_labels,
            self.volumes,
            self.plugin_data,
            self.resolutions,
        )


def read_pod(raw: Json, ours: bool, plugin_data: tuple[tuple[str, Hashable], ...] = NO_DATA) -> PodInfo:
    """Reads a pod's JSON. Raises one of `UNREADABLE`."""
    meta, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    namespace, labels = intern(meta["namespace"]), _shared(meta.get("labels") or {})
    created = parse_timestamp(meta.get("creationTimestamp"))
    request = effective_request(spec, status)
    constraints, volumes = constraints_of(namespace, labels, spec), pod_volumes(meta, spec)
    priority = int(spec.get("priority") or 0)
    claims = pod_claims(spec, status) if constraints.has_resource_claims else ()
    extended = extended_resources(spec, status, request, ours)
    of_any_pod = namespace, labels, created, request, constraints, volumes, priority, plugin_data, claims, extended
    if not ours:
        return PodInfo(*of_any_pod)
    annotations = meta.get("annotations") or {}
    owner = controller_of(meta) or {}
    controller = intern(owner.get("uid") or f"{owner['kind']}/{owner['name']}") if owner else ""
    grouping = grouping_of(PodFields(labels, annotations, spec, owner, meta.get("name", "")))
    shield, deadline = _shield(priority, owner, annotations), spec.get("activeDeadlineSeconds")
    grace = min(max(int(spec.get("terminationGracePeriodSeconds", 30)), 0), MAX_SECONDS)
    # It is `UID/QUEUE`. The UID makes a copied or forged one void.
    placed_in = (
        annotations.get(PLACED_IN_ANNOTATION, "").partition("/") if annotations and spec.get("nodeName") else None
    )
    return PodInfo(
        *of_any_pod,
        True,
        spec.get("preemptionPolicy") != "Never",
        placed_in[2] if placed_in and placed_in[0] == meta.get("uid") else labels.get(QUEUE_LABEL, ""),
        _application(meta, labels, owner, controller),
        controller,
        grouping,
        shield,
        grace,
        bool(deadline) or spec.get("restartPolicy", "Always") != "Always",
        min(int(deadline), MAX_SECONDS) + grace if deadline else math.inf,
        owner.get("kind") in ("ReplicaSet", "StatefulSet") and owner.get("apiVersion") == "apps/v1",
    )


def digest_of(meta: Json, spec: Json, status: Json) -> int | None:
    """A hash of all that `read_pod` reads, but for what a Binding sets. None once a kubelet has written the status.

    It takes a fraction of the time of `read_pod`, which it saves when a pod comes back only with its condition or node.
    """
    if not _SCHEDULING_STATUS.issuperset(status):
        return None
    spec, annotations = dict(spec), dict(meta.get("annotations") or ())
    spec.pop("nodeName", None)
    annotations.pop(PLACED_IN_ANNOTATION, None)
    own = meta.get("labels"), meta.get("ownerReferences"), meta.get("creationTimestamp")
    try:
        return hash(orjson.dumps((own, annotations, spec)))
    except orjson.JSONEncodeError:
        return None


def unreadable_pod(raw: Json, ours: bool, problem: str) -> PodInfo:
    """Stands in for a pod that cannot be understood, with as much of it as can be.

    On a node it must still take its room and its ports, count toward its queue, and be a victim like any other.
    """
    meta, spec = raw["metadata"], raw.get("spec") or {}
    with suppress(*UNREADABLE):
        written = meta.get("annotations") or {}
        annotations = {key: written[key] for key in (PLACED_IN_ANNOTATION, _MIRROR) if key in written}
        plain = {field: spec[field] for field in _PLAIN_FIELDS if field in spec}
        info = read_pod({"metadata": {**meta, "annotations": annotations}, "spec": plain}, ours)
        return info._replace(problem=problem, grouping=UNGROUPED)
    application = (str(meta.get("name")), meta.get("uid", ""))
    info = PodInfo(str(meta.get("namespace")), {}, 0.0, problem=problem, ours=ours, application=application)
    with suppress(*UNREADABLE):
        info = info._replace(request=effective_request(spec, {}))
    return info._replace(shield="unreadable")  # not even its priority is known


def _shield(priority: int, owner: Json, annotations: Labels) -> str:
    """What kind of pod it is, if preemption spares that kind."""
    if priority >= SYSTEM_CRITICAL:
        return CRITICAL
    if owner.get("kind") == "DaemonSet" and owner.get("apiVersion") == "apps/v1":
        return "DaemonSet"
    return "mirror" if _MIRROR in annotations else ""


def _application(meta: Json, labels: Labels, owner: Json, controller: str) -> tuple[str, str]:
    for label in APP_LABELS:
        if name := labels.get(label):
            return name, "label"
    return (intern(owner["name"]), controller) if owner else (meta["name"], meta.get("uid", ""))


class _Labels(dict[str, str]):
    __slots__ = ("__weakref__",)


_known_labels: WeakValueDictionary[int, _Labels] = WeakValueDictionary()  # by their hash


def _shared(labels: Labels) -> Mapping[str, str]:
    """A copy of the labels that the pods of a workload share, and that goes with the last of them."""
    found = _known_labels.get(key := hash(tuple(labels.items())))
    if found is None or found != labels:
        share = intern if len(labels) <= _FEW_LABELS else str  # the table of interned strings is slow to shrink
        found = _known_labels[key] = _Labels({share(name): share(value) for name, value in labels.items()})
    return found
