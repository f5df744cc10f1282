"""Tells which of a namespace's new pods skip the webhook, and why the others do not."""

from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.inspection.world import World
from schedpolicy.policy.gates.compiler import Compiler
from schedpolicy.policy.gates.native_cel import NativeCompiler
from schedpolicy.policy.gates.native_plans import Plan, left_to_the_webhook, plan
from schedpolicy.policy.gates.proofs import why_uncompiled
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.rules.registry import CLAIM_RULES

EVERY_POD = "all"


def gather(world: World, namespace: str) -> Json | None:
    """The facts about the namespace's calls. None while gates are off, and for one that the webhook never sees."""
    if world.gates == "off" or world.unseen(namespace):
        return None
    if world.gates == "idle":
        return {"inUse": False, "skip": "none", "nativeDefaults": None, "calls": []}
    policies, compiler = world.bound(namespace), Compiler(world.platform)
    exceptions = [exception for policy in policies for exception in policy.exceptions]
    compiler.compile(list(world.index.policies.values()), exceptions, world.namespaces)
    native = _native_plan(world, namespace) if world.gates == "native" else None
    calls = [
        {"policy": str(policy.id), "pods": pods, "why": why}
        for policy in policies
        for pods, why in _calls(policy, policy.id in compiler.oversized, native)
    ]
    skip = "all" if not calls else "none" if any(call["pods"] == EVERY_POD for call in calls) else "settled"
    defaults = None
    if native and (native.steps or native.obstacle):
        given = [step.line.partition(" set ")[2] for step in native.steps if step.line]
        defaults = {"given": given, "obstacle": native.obstacle or None}
    return {"inUse": True, "skip": skip, "nativeDefaults": defaults, "calls": calls}


def _native_plan(world: World, namespace: str) -> Plan:
    classes, seen = world.classes, list(world.seen_namespaces(world.scope).values())
    if namespace in NativeCompiler().compile(world.index, seen, classes).past_limit:
        return Plan(obstacle="the cluster's defaults are too many for the API server")
    return plan(world.bound(namespace), classes)


def _calls(policy: Policy, oversized: bool, native: Plan | None) -> Iterator[tuple[str, str]]:
    """The pods that call for the policy, and why."""
    too_large = "with the policies that share its binding, it is too large for a condition" if oversized else None
    if why := why_uncompiled(policy) or too_large:
        yield "those that it binds" if policy.selects_pods and not policy.id.namespace else EVERY_POD, why
        return
    if policy.adds and native and native.steps and policy.enforcement == "enforce":
        yield "those that break it", "they are not settled"
        yield "those that lack what it adds, and have an affinity", "the API server fills in only plain pods"
        for rule in left_to_the_webhook(policy):
            yield f"those that lack its default for {rule}", "only the webhook gives that"
    elif policy.rules:
        yield "those that break it" + " or lack what it adds" * policy.adds, "they are not settled"
    for exception in policy.exceptions:
        labels = exception.pod_selector.requirements
        bound = "those that it binds" if policy.selects_pods else EVERY_POD
        yield f"those with {listing(labels)}" if labels else bound, f"{exception} matches them"
    if policy.selects_classes or not CLAIM_RULES.isdisjoint(policy.rules):
        yield "those that ask for devices", "a condition cannot read a claim or a DeviceClass"
