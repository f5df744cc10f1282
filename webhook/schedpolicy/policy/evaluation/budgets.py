"""The verdict on a PodDisruptionBudget. It belongs to no pod, so only `all` policies without a selector judge it."""

from collections.abc import Sequence

from schedpolicy.api.evictions import why_no_eviction
from schedpolicy.api.names import Json
from schedpolicy.policy.evaluation.enforcement import Review, review_new
from schedpolicy.policy.evaluation.evaluate import Verdict
from schedpolicy.policy.evaluation.narrowing import has_any, narrowed
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.registry import BUDGET_RULES


def budget_policies(policies: Sequence[Policy]) -> list[Policy]:
    """Returns those of a namespace's policies that judge budgets, each without its other rules."""
    return [narrowed(p, BUDGET_RULES) for p in policies if p.binds_claims and has_any(p, BUDGET_RULES)]


def review_budget(budget: Json, namespace: str, policies: Sequence[Policy], old: Json | None = None) -> Review:
    """Returns the answer of `budget_policies`. One that allowed no eviction before an update may go on doing so."""
    finding = why_no_eviction(budget)
    if finding is None or (old and why_no_eviction(old)):
        return Review(Verdict(PolicyPod(namespace)))
    return review_new(blocking_budget(namespace, finding), policies, Classes())


def blocking_budget(namespace: str, finding: str) -> PolicyPod:
    """Returns the pod that stands in for a budget which allows no eviction, for the reason that `finding` words."""
    return PolicyPod(namespace, budget=finding)
