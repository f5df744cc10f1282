"""A namespace's SchedulingSummary: what its developers need of the cluster's objects, which they may not list.

It names no other namespace, and only those classes and nodes that the namespace's pods can use or do use.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from schedpolicy.api.names import CLUSTER_POLICY, EXCEPTION, Json
from schedpolicy.api.selectors import Labels
from schedpolicy.api.taints import Toleration
from schedpolicy.api.times import format_timestamp
from schedpolicy.crds.validation import Problem
from schedpolicy.inspection.world import World
from schedpolicy.policy.analysis.assumed_classes import class_names
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import PriorityClass
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.rules.priority_class_names import PriorityClassNames

NAME = "schedpolicy"
_BINDING_FIELDS = ("namespaces", "namespaceSelector", "excludedNamespaces")
_WITHHELD = Problem(("spec",), "an administrator can see why in its status")


def summarize(world: World, namespace: str, nodes: Mapping[str, Labels]) -> Json:
    """Writes the summary's `spec`. `nodes` are those whose labels decide whether a pod there is in breach."""
    policies = [policy for policy in world.bound(namespace) if not policy.id.namespace]
    return {
        "exempt": bool(world.unseen(namespace)),
        "policies": [_policy(policy, world.specs[policy.id]) for policy in policies],
        "exceptions": [_exception(exception) for policy in policies for exception in policy.exceptions],
        "priorityClasses": [
            {"name": name, "value": value, "globalDefault": default, "preemptionPolicy": preemption}
            for name, value, default, preemption in _classes(world, namespace, policies)
        ],
        "platformTolerations": [toleration.json() for toleration in sorted(world.platform.extra, key=repr)],
        "nodes": [{"name": name, "labels": dict(nodes[name])} for name in sorted(nodes)],
    }


def world_of(summary: Json, with_policies: bool = True) -> World:
    """The world that a summary describes, less the Namespace and its own policies, which its readers may read too."""
    namespace, spec = summary["metadata"]["namespace"], summary["spec"]
    platform = Platform(frozenset(map(Toleration.parse, spec["platformTolerations"])))
    world = World(
        Scope(Patterns([namespace] * spec["exempt"])), platform, stored_nodes=lambda: None, confined_to=namespace
    )
    world.summarized_nodes = {node["name"]: node["labels"] for node in spec["nodes"]}
    for kind, field, more in ((CLUSTER_POLICY, "policies", {}), (EXCEPTION, "exceptions", {"reason": "(not shown)"})):
        for entry in spec[field]:
            own = entry["spec"] | {"namespaces": [namespace]} | more
            world.add({"kind": kind, "metadata": {"name": entry["name"]}, "spec": own})
    for entry in (entry for entry in spec["policies"] if entry["invalid"]):
        world.index.put(replace(world.index.policies[PolicyId("", entry["name"])], invalid=_WITHHELD))
    for entry in spec["priorityClasses"]:
        world.add(entry | {"kind": "PriorityClass", "metadata": {"name": entry["name"]}})
    world.unseen_class = partial(_is_barred, namespace, world.would_bind(namespace))
    return world if with_policies else replace(world, index=PolicyIndex(now=world.index.now), specs={}, records={})


def _policy(policy: Policy, spec: Json) -> Json:
    # An invalid policy may have anything anywhere, and no rule of it counts.
    kept = (
        ("podSelector", "resourceSelector", "excludeDaemonSets", "enforcement", "message") if policy.invalid else spec
    )
    shown = {field: spec[field] for field in kept if field in spec and field not in _BINDING_FIELDS}
    return {"name": policy.id.name, "invalid": bool(policy.invalid), "spec": shown}


def _exception(exception: PolicyException) -> Json:
    """An exception as the summary has it: without its reason, which may tell of other teams."""
    selector = [requirement.json() for requirement in exception.pod_selector.requirements]
    spec = {
        "policy": exception.policy,
        "podSelector": {"matchExpressions": selector} if selector else None,
        "rules": {name: rule for name, rule in exception.changes.items() if rule is not None},
        "lifted": [name for name, rule in exception.changes.items() if rule is None],
        "expires": None if exception.expires is None else format_timestamp(exception.expires),
    }
    return {"name": exception.name, "spec": {field: value for field, value in spec.items() if value}}


def _classes(world: World, namespace: str, policies: Sequence[Policy]) -> Iterator[PriorityClass]:
    """The classes that the summary shows: all but the barred ones that none of the namespace's policies mentions."""
    mentioned = set(class_names(world.bound(namespace)))
    for name, found in sorted(world.priority_classes.items()):
        if found.global_default or name in mentioned or not _is_barred(namespace, policies, name):
            yield found


def _is_barred(namespace: str, policies: Sequence[Policy], class_name: str) -> bool:
    """Whether the administrator's policies let no pod of the namespace name this PriorityClass."""
    rule, pod = PriorityClassNames.name, PolicyPod(namespace, priority_class=class_name)
    return any(
        any(True for _ in policy.rules[rule].breaches(pod, frozenset()))
        for policy in policies
        if rule in policy.rules and policy.enforcement == "enforce" and policy.binds_claims
        if not any(rule in exception.changes for exception in policy.exceptions)
    )
