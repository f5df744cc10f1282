"""The CEL that proves that one policy has nothing to say to a new object. Whatever is hard proves nothing."""

from collections.abc import Sequence

from schedpolicy.api.gates import Purpose
from schedpolicy.api.selectors import Selector
from schedpolicy.policy.evaluation.claims import judges_claims
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects import pod_cel
from schedpolicy.policy.objects.cel import FALSE, TRUE, Cel, all_of, any_of, constant, covered, meets, negated
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.rules.device_classes import spelt_as_selected
from schedpolicy.policy.rules.gate import Setting
from schedpolicy.policy.rules.registry import CLAIM_RULES


def why_uncompiled(policy: Policy) -> str | None:
    """Returns why every pod that the policy binds calls, if that is so. Its variables have been resolved."""
    if policy.id.namespace:
        return "a team's own policy is never compiled"
    if policy.invalid:
        return "it is invalid"
    if policy.alternative:
        return "its bindingMode is any"
    if policy.unresolved or policy.templates:
        return "its variables do not resolve"
    return None


def in_namespaces(patterns: Patterns, namespace: str) -> Cel:
    """Builds the CEL that a pattern matches the request's namespace, whose name is given if the gate has only one."""
    return constant(patterns.covers(namespace)) if namespace else covered(pod_cel.NAMESPACE, patterns)


def is_silent(
    purpose: Purpose, policy: Policy, exceptions: Sequence[PolicyException], namespace: str, setting: Setting | None
) -> Cel:
    """Builds the CEL that the policy has nothing to say to an object in a namespace that it binds.

    Without a `setting`, its rules are not compiled, so that holds only of the objects that it does not select.
    """
    if purpose is Purpose.CLAIMS:
        excepted = (in_namespaces(e.namespaces, namespace) for e in exceptions if not CLAIM_RULES.isdisjoint(e.changes))
        return all_of(constant(not judges_claims(policy)), *map(negated, excepted))
    if purpose is Purpose.DEFAULTS and not _may_change(policy, exceptions):
        return TRUE
    if policy.id.namespace:
        return FALSE  # not even its selectors are compiled: no text of a tenant's reaches the API server's CEL
    matched = (all_of(in_namespaces(e.namespaces, namespace), _selects(e.pod_selector)) for e in exceptions)
    settled = all_of(*map(negated, matched), _rules_are_silent(purpose, policy, setting))
    return all_of(_claims_do_not_matter(policy), any_of(_is_unbound(policy), settled))


def _may_change(policy: Policy, exceptions: Sequence[PolicyException]) -> bool:
    return policy.enforcement == "enforce" and bool(policy.adds or policy.templates or exceptions)


def _rules_are_silent(purpose: Purpose, policy: Policy, setting: Setting | None) -> Cel:
    if setting is None or why_uncompiled(policy):
        return FALSE
    own, parts = setting._replace(imposed=setting.imposed.union(policy.requirements)), []
    for _, rule in sorted(policy.rules.items()):
        if (proof := rule.proof(own)) is None:
            return FALSE
        # A default that is left also needs the validating call: it may tie with another, or be a warning.
        parts += [proof.complete, proof.unmerged if purpose is Purpose.DEFAULTS else proof.complies]
    return all_of(*parts)


def _selects(selector: Selector) -> Cel:
    return all_of(*(meets(pod_cel.LABELS, requirement) for requirement in selector.requirements))


def _claims_do_not_matter(policy: Policy) -> Cel:
    """Returns CEL for a pod that names its devices only as the policy's selector does, since CEL reads no claim."""
    selector = policy.resource_selector
    return spelt_as_selected(selector) if selector and policy.selects_classes else TRUE


def _is_unbound(policy: Policy) -> Cel:
    present, absent = (part.entries for part in policy.resource_selector or (Patterns(()), Patterns(())))
    return any_of(
        negated(_selects(policy.pod_selector)),
        pod_cel.DAEMON if policy.exclude_daemon_sets else FALSE,
        *map(pod_cel.requests_none, present),
        *map(pod_cel.requests, absent),
    )
