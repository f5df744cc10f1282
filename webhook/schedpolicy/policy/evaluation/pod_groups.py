"""The verdict on a PodGroup's own priority class, by which a scheduler may rank all of the group's pods."""

from collections.abc import Sequence

from schedpolicy.api.names import Json
from schedpolicy.policy.evaluation.enforcement import Review, review_new
from schedpolicy.policy.evaluation.evaluate import Verdict
from schedpolicy.policy.evaluation.narrowing import has_any, narrowed
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.parse import authored
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.registry import POD_GROUP_RULES

POD_GROUP = "PodGroup"


def pod_group_policies(policies: Sequence[Policy]) -> list[Policy]:
    """Returns those of a namespace's policies that hold for a group whatever its pods are, with only their class rules.

    Those are the `all` policies without a selector and, if every pod needs an alternative, all the alternatives.
    """
    needs_one = any(p.alternative and not p.has_selector for p in policies)
    chosen = (p for p in policies if (needs_one if p.alternative else p.binds_claims and has_any(p, POD_GROUP_RULES)))
    return [narrowed(policy, POD_GROUP_RULES) for policy in chosen]


def review_pod_group(group: Json, namespace: str, policies: Sequence[Policy], classes: Classes) -> Review:
    """Returns the answer of `pod_group_policies`: that for a pod with nothing but the class that the group names."""
    name = (group.get("spec") or {}).get("priorityClassName")
    if not (policies and name and isinstance(name, str)):
        return Review(Verdict(PolicyPod(namespace)))
    found = classes.get(name)
    if found and found.global_default and authored(group, "spec") and not authored(group, "spec", "priorityClassName"):
        return Review(Verdict(PolicyPod(namespace)))  # the API server filled it in, and nothing defaults a group
    return review_new(
        PolicyPod(namespace, priority_class=name, priority=found.value if found else 0), policies, classes
    )
