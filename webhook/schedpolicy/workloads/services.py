"""The kinds that keep a number of replicas running: Kubernetes' own, and Argo's Rollout. None of them is a gang.

A Deployment copies its annotations to its ReplicaSets, which is where the scheduler reads its topology.
"""

from collections.abc import Sequence

from schedpolicy.workloads.built_in import GENERATED
from schedpolicy.workloads.gang import annotations_of
from schedpolicy.workloads.model import Operator, Plan, Remark, Replicas, Template, owned_by


def _replicas(templates: Sequence[Template]) -> Plan:
    for each in templates:
        owner = None
        if each.body["kind"] in ("Deployment", "Rollout"):
            yield (owner := each.child("apps/v1", "ReplicaSet", metadata={"annotations": annotations_of(each.body)}))
        yield Replicas(each, each.count(("spec",), "replicas"), owner)


def _stateful_set(templates: Sequence[Template]) -> Plan:
    (template,) = templates
    spec = template.at(("spec",))
    ordered = spec.get("podManagementPolicy") != "Parallel"
    if ordered and spec.get("minReadySeconds"):
        yield Remark("minReadySeconds is left out, so each pod is created as soon as the one before it runs")
    start, size = template.count(("spec", "ordinals"), "start", 0), template.count(("spec",), "replicas")
    yield Replicas(template, size, None, first_index=start, follow="previous" if ordered else "")


def _one(templates: Sequence[Template]) -> Plan:
    yield Replicas(templates[0], 1, None)


OPERATORS = [
    Operator("v1", "Pod", plan=_one),
    Operator("v1", "ReplicationController", plan=_replicas),
    Operator("apps/v1", "ReplicaSet", plan=_replicas, marks={"ReplicaSet"}, member=owned_by("apps", "ReplicaSet")),
    Operator("apps/v1", "Deployment", plan=_replicas),
    Operator(
        "apps/v1", "StatefulSet", plan=_stateful_set, marks={"StatefulSet"}, member=owned_by("apps", "StatefulSet")
    ),
    Operator("apps/v1", "DaemonSet", plan=_one),  # only the caller knows the nodes
    Operator(
        "argoproj.io/v1alpha1", "Rollout", labels=lambda _: {"rollouts-pod-template-hash": GENERATED}, plan=_replicas
    ),
]
