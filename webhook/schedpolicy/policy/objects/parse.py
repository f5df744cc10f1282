"""Reads a pod's manifest, as the API server hands it to a webhook, into what rules judge."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from schedpolicy.api.evictions import blocking_annotations
from schedpolicy.api.names import QUEUE_LABEL, TASK_GROUPS, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.quantity import milli
from schedpolicy.api.selectors import Labels, NodeTerm, Requirement
from schedpolicy.api.taints import Toleration
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.pod import (
    DEFAULT_GRACE_SECONDS,
    DEFAULT_SCHEDULER,
    NODE_OUTAGES,
    OUTAGE_SECONDS,
    PREFERRED,
    REQUIRED,
    Form,
    PolicyPod,
)
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.workloads.built_in import DAEMON_SET_USERS, daemon_tolerations

_POSITIVE = re.compile(r"\+?[0.]*[1-9]")  # how a quantity above zero starts, however large it is


@dataclass(frozen=True)
class Platform:
    """The tolerations that the cluster's admission plugins add to pods."""

    extra: frozenset[Toleration] = frozenset()

    def adds(self, toleration: Toleration) -> bool:
        timed = toleration.seconds is not None and toleration.effect == "NoExecute"
        return (timed and toleration.key in NODE_OUTAGES) or toleration in self.extra


def is_mirror(manifest: Json, groups: Sequence[str]) -> bool:
    """Whether a kubelet is creating the record of a static pod."""
    return "system:nodes" in groups and "kubernetes.io/config.mirror" in (manifest["metadata"].get("annotations") or ())


def authored(manifest: Json, *path: str) -> bool:
    """Whether the client wrote the field, rather than the API server or a webhook."""
    for entry in manifest["metadata"].get("managedFields") or ():
        fields: Any = entry.get("fieldsV1")
        for name in path:
            fields = (fields or {}).get(f"f:{name}")
        if fields is not None:
            return True
    return False


def read_new(manifest: Json, namespace: str, classes: Classes, platform: Platform, user: str = "") -> PolicyPod:
    """Reads a pod that `user` is creating."""
    pod = _read(manifest, namespace, platform)
    if pod.priority_class and not authored(manifest, "spec", "priorityClassName"):
        found = classes.get(pod.priority_class)
        if found and found.global_default:
            pod = pod._replace(class_filled_in=True)
    if user in DAEMON_SET_USERS and _owned_by_daemon_set(manifest):
        additions = daemon_tolerations(bool(manifest["spec"].get("hostNetwork")))
        pod = _without_daemon_additions(pod, additions, _pin(pod))._replace(daemon=True)
    return pod


def read_update(old: Json, new: Json, namespace: str, platform: Platform) -> tuple[PolicyPod, PolicyPod]:
    """Reads a pod before and after an update.

    Neither counts as the DaemonSet controller's for `excludeDaemonSets`, since anyone can write an owner reference. A
    real DaemonSet's pod is then one that predates the policy: it can be edited, but not made worse.
    """
    before, after = _read(old, namespace, platform), _read(new, namespace, platform)
    before = before._replace(deadline=after.deadline)  # an update can only set or shorten it, which is never worse
    if before.node_name and not authored(old, "spec", "nodeName"):  # then a scheduler set it
        before, after = before._replace(node_name=None), after._replace(node_name=None)
    if not _owned_by_daemon_set(old):
        return before, after
    had = [t for t in daemon_tolerations(bool(old["spec"].get("hostNetwork"))) if t in before.tolerations]
    return _without_daemon_additions(before, had, _pin(before)), _without_daemon_additions(after, had, _pin(before))


def read_stored(manifest: Json, platform: Platform) -> PolicyPod:
    """Reads a stored pod, for reports only: it trusts the owner reference, which anyone can write."""
    pod = read_new(manifest, manifest["metadata"]["namespace"], Classes(), platform, DAEMON_SET_USERS[0])
    return pod._replace(class_filled_in=False)


def _read(manifest: Json, namespace: str, platform: Platform) -> PolicyPod:
    spec, annotations = manifest["spec"], manifest["metadata"].get("annotations")
    tolerations, long_stays = _tolerations(spec, platform)
    grace = spec.get("terminationGracePeriodSeconds")
    pod = PolicyPod(
        namespace,
        _labels(manifest["metadata"]),
        _requested(spec) | _held(manifest["metadata"]),
        priority_class=spec.get("priorityClassName") or None,
        priority=spec.get("priority") or 0,
        scheduler=spec.get("schedulerName") or DEFAULT_SCHEDULER,
        runtime_class=spec.get("runtimeClassName") or None,
        node_name=spec.get("nodeName") or None,
        tolerations=tolerations,
        long_stays=long_stays,
        deadline=spec.get("activeDeadlineSeconds"),
        grace_seconds=DEFAULT_GRACE_SECONDS if grace is None else grace,
        blockers=blocking_annotations(annotations) if annotations else (),
        node_selector=spec.get("nodeSelector") or {},
        spread=tuple(map(Form.of_constraint, paced(spec.get("topologySpreadConstraints") or ()))),
    )
    affinity = spec.get("affinity")
    if not affinity:
        return pod
    nodes = affinity.get("nodeAffinity") or {}
    return pod._replace(
        required_terms=tuple(map(NodeTerm.parse, paced((nodes.get(REQUIRED) or {}).get("nodeSelectorTerms") or ()))),
        preferred_terms=tuple(
            NodeTerm.parse(term.get("preference") or {}) for term in paced(nodes.get(PREFERRED) or ())
        ),
        affinity=_forms(affinity.get("podAffinity") or {}, namespace),
        anti_affinity=_forms(affinity.get("podAntiAffinity") or {}, namespace),
    )


def _tolerations(spec: Json, platform: Platform) -> tuple[tuple[Toleration, ...], tuple[Toleration, ...]]:
    """Returns the pod's own tolerations, and those that look like the API server's but last longer."""
    own, long_stays = [], []
    for toleration in map(Toleration.parse, paced(spec.get("tolerations") or ())):
        if not platform.adds(toleration):
            own.append(toleration)
        elif (toleration.seconds or 0) > OUTAGE_SECONDS and toleration not in platform.extra:
            long_stays.append(toleration)
    return tuple(own), tuple(long_stays)


def _forms(affinity: Json, namespace: str) -> tuple[Form, ...]:
    return (
        *(Form.of_term("required", term, namespace) for term in paced(affinity.get(REQUIRED) or ())),
        *(
            Form.of_term("preferred", t.get("podAffinityTerm") or {}, namespace)
            for t in paced(affinity.get(PREFERRED) or ())
        ),
    )


def _labels(metadata: Json) -> Labels:
    """Returns the pod's labels without an empty queue label, which the scheduler too takes for none."""
    labels: Labels = metadata.get("labels") or {}
    if labels.get(QUEUE_LABEL, True):
        return labels
    return {key: value for key, value in labels.items() if key != QUEUE_LABEL}


def _held(metadata: Json) -> set[str]:
    """Returns the resources that the scheduler would hold for the pod's task groups.

    What cannot be read holds nothing.
    """
    names: set[str] = set()
    if declared := (metadata.get("annotations") or {}).get(TASK_GROUPS):
        with suppress(AttributeError, RecursionError, TypeError, ValueError):
            for group in paced(orjson.loads(declared)):
                if int(group.get("minMember")) > 0:
                    amounts = group.get("minResource", {})
                    names.update([name for name, amount in paced(amounts.items()) if milli(str(amount)) > 0])
    return names


def _requested(spec: Json) -> frozenset[str]:
    names: set[str] = set()
    for container in paced((*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))):
        if resources := container.get("resources"):
            amounts = (resources.get("limits") or {}) | (resources.get("requests") or {})
            names.update(name for name, amount in paced(amounts.items()) if _POSITIVE.match(str(amount)))
    return frozenset(names)


def _owned_by_daemon_set(manifest: Json) -> bool:
    owner = controller_of(manifest["metadata"])
    return owner is not None and owner.get("kind") == "DaemonSet"


def _pin(pod: PolicyPod) -> Requirement | None:
    match list({term.fields for term in pod.required_terms}):
        case [(Requirement("metadata.name", "In", (_,)) as pin,)]:
            return pin
    return None


def _without_daemon_additions(pod: PolicyPod, additions: Iterable[Toleration], pin: Requirement | None) -> PolicyPod:
    # Hide only one copy of each. A second is a policy's default, which would be added again if it were hidden.
    visible = list(pod.tolerations)
    for addition in additions:
        if addition in visible:
            visible.remove(addition)
    return pod._replace(tolerations=tuple(visible), pin=pin)
