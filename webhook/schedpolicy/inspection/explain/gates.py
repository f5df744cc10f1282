"""Which of a namespace's new pods skip the webhook, and why the others do not."""

from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.inspection.world import World
from schedpolicy.policy.gates.compiler import Compiler
from schedpolicy.policy.gates.proofs import why_uncompiled
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.rules.registry import CLAIM_RULES

EVERY_POD = "all"


def gather(world: World, namespace: str) -> Json | None:
    """None while gates are off, and for a namespace that the webhook never sees."""
    if world.gates == "off" or world.unseen(namespace):
        return None
    if world.gates == "idle":
        return {"inUse": False, "skip": "none", "calls": []}
    policies, compiler = world.bound(namespace), Compiler(world.platform)
    exceptions = [exception for policy in policies for exception in policy.exceptions]
    compiler.compile(list(world.index.policies.values()), exceptions, world.namespaces)
    calls = [
        {"policy": str(policy.id), "pods": pods, "why": why}
        for policy in policies
        for pods, why in _calls(policy, policy.id in compiler.oversized)
    ]
    skip = "all" if not calls else "none" if any(call["pods"] == EVERY_POD for call in calls) else "settled"
    return {"inUse": True, "skip": skip, "calls": calls}


def _calls(policy: Policy, oversized: bool) -> Iterator[tuple[str, str]]:
    """The pods that call for the policy, and why."""
    too_large = "with the policies that share its binding, it is too large for a condition" if oversized else None
    if why := why_uncompiled(policy) or too_large:
        yield "those that it binds" if policy.selects_pods and not policy.id.namespace else EVERY_POD, why
        return
    if policy.rules:
        yield "those that break it" + " or lack what it adds" * policy.adds, "they are not settled"
    for exception in policy.exceptions:
        labels = exception.pod_selector.requirements
        bound = "those that it binds" if policy.selects_pods else EVERY_POD
        yield f"those with {listing(labels)}" if labels else bound, f"{exception} matches them"
    if policy.selects_classes or not CLAIM_RULES.isdisjoint(policy.rules):
        yield "those that ask for devices", "a condition cannot read a claim"
