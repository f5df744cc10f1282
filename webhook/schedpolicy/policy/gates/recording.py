"""Tells which call records an object that fires several gates.

The calls may reach different replicas, so each works it out alone: it is the first of the gates that must have fired.
"""

from collections.abc import Sequence

from schedpolicy.policy.gates.bindings import binding_of
from schedpolicy.policy.gates.proofs import why_uncompiled
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes


def first_gate(policies: Sequence[Policy], namespace: str) -> str:
    """Returns the key of the first binding among the policies whose gates have fired."""
    return min((binding_of(policy, namespace).key for policy in policies), default="")


def recording_gate(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> str:
    """Returns the key of the binding that records a new pod. A settled pod may have fired only other gates."""
    if len({binding_of(policy, pod.namespace).key for policy in policies}) > 1:
        policies = _uncompiled(pod, policies) or _unsettled(pod, policies, classes) or policies
    return first_gate(policies, pod.namespace)


def _uncompiled(pod: PolicyPod, policies: Sequence[Policy]) -> list[Policy]:
    return [
        policy
        for policy in policies
        if policy.id.namespace
        or (pod.missing_claims and policy.selects_classes and policy.binds_metadata(pod))
        or (policy.binds_pod(pod) and (why_uncompiled(policy) or policy.for_pod(pod).applied))
    ]


def _unsettled(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> list[Policy]:
    binding = [policy for policy in policies if policy.binds_pod(pod)]
    imposed = frozenset(requirement for policy in binding for requirement in policy.requirements)
    return [
        policy
        for policy in binding
        if any(
            any(True for _ in rule.breaches(pod, imposed))
            or any(change.apply(pod, classes) is not pod for change in rule.defaults(pod, imposed))
            for rule in policy.rules.values()
        )
    ]
