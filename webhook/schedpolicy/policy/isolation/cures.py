"""Names the gap that a route goes through, and the smallest change that closes it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from schedpolicy.api.selectors import Selector
from schedpolicy.policy.isolation.barriers import closed_by
from schedpolicy.policy.isolation.pool import Pool
from schedpolicy.policy.isolation.tenant import Route
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.node_constraints import opposite
from schedpolicy.policy.objects.patterns import listing


class Gap(NamedTuple):
    what: str
    cure: str


def guards(policies: Iterable[Policy], pool: Pool) -> list[Policy]:
    """Returns the SchedulingPolicies that keep pods off the whole pool, but not by sending them to other nodes."""
    return [
        policy
        for policy in policies
        if not (policy.id.namespace or policy.invalid or policy.alternative or policy.namespace_selector is None)
        and not any(requirement.operator == "In" for requirement in policy.requirements)
        and closed_by(policy, pool, pool.all) == pool.all
    ]


def gap_of(route: Route, bound: Sequence[Policy], unbound: Sequence[Policy], pool: Pool, nodes: Selector) -> Gap:
    """Returns the gap that a route goes through, and its cure.

    `bound` are all policies of the route's namespace, and `unbound` the pool's `guards` that leave it out.
    """
    attempt = route.attempt
    pod, node = attempt.sort.pod(attempt.namespace), route.nodes & -route.nodes
    stopping = [policy for policy in bound if closed_by(policy, pool, node)]
    for policy in sorted(stopping, key=lambda policy: bool(policy.id.namespace)):
        if policy.id.namespace:
            return Gap(f"the team can delete {policy.id}", "put its rules into a SchedulingPolicy")
        if policy.enforcement != "enforce":
            return Gap(f"{policy.id} is not enforced", "set its enforcement to enforce")
        if not policy.binds_pod(pod._replace(daemon=False)):
            field = "resourceSelector" if policy.pod_selector.matches(pod.labels) else "podSelector"
            return Gap(
                f"{policy.id} does not select this pod", f"remove its {field}, as a tenant picks what that reads"
            )
        if not policy.binds_pod(pod):
            return Gap(f"{policy.id} has excludeDaemonSets", "remove that field")
        if not closed_by(applying := policy.for_pod(pod), pool, node):
            return Gap(f"{listing(applying.applied)} relaxes {policy.id}", "delete that exception")
    # Leaving out one requirement's nodes leaves out all that meet the whole selector.
    keep_off = listing(map(opposite, nodes.requirements[:1]))
    rule = f"a nodes rule with {keep_off}" if nodes.requirements else "a nodes rule"
    if alternative := attempt.candidate.alternative:
        return Gap(f"the alternative {alternative.id} permits it", f"give that policy {rule}")
    if unbound:
        cure = "give it namespaceSelector: {}, and name the pool's own namespaces in excludedNamespaces"
        return Gap(f"{unbound[0].id} does not bind this namespace", cure)
    if route.update:
        return Gap("an update gets no defaults", f"bind the namespace with {rule}")
    permitting = [policy.id for policy in attempt.candidate.policies]
    what = (
        f"{listing(permitting)} {'permit' if permitting[1:] else 'permits'} it" if permitting else "no policy binds it"
    )
    return Gap(what, f"bind the namespace with {rule}, in a policy that selects all pods")
