"""The namespaces in which `check` tries the policies."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import filterfalse
from typing import Literal, NamedTuple

from schedpolicy.api.names import NAMESPACE_NAME_LABEL
from schedpolicy.inspection.world import World, unlabelled
from schedpolicy.policy.analysis.witnesses import labels_for
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.patterns import EXAMPLE
from schedpolicy.policy.variables import Namespace


class CheckedNamespace(NamedTuple):
    namespace: Namespace
    # given: there is a Namespace object. named: a policy names it. imagined: made up for a policy that binds no other.
    origin: Literal["given", "named", "imagined"]
    policies: tuple[Policy, ...]


def namespaces_to_check(world: World, also: Iterable[str] = ()) -> dict[str, CheckedNamespace]:
    """The namespaces that are known or named, and a made-up one for each policy or exception that binds none of them.

    Those outside the webhook's `namespaceSelector` count too, since a cautious install widens that later.
    """
    exempt, policies = world.scope.exempt, sorted(world.index.policies.values(), key=lambda policy: policy.id)
    names = {name for policy in policies for name in (policy.id.namespace, *policy.namespaces.literals) if name}
    names.update(name for exception in world.index.exceptions.values() for name in exception.namespaces.literals)
    found = {}
    for name in sorted(filterfalse(exempt.covers, names.union(world.namespaces, also))):
        if name in world.namespaces:
            found[name] = CheckedNamespace(world.namespaces[name], "given", world.would_bind(name))
        else:
            # Its labels are unknown, not absent.
            known = tuple(map(_without_unresolved, world.would_bind(name)))
            found[name] = CheckedNamespace(unlabelled(name), "named", known)
    covered = {policy.id for checked in found.values() for policy in checked.policies}
    for policy in (policy for policy in policies if policy.id not in covered):
        for namespace in _imagined(policy, f"{EXAMPLE}-{len(found)}" if EXAMPLE in found else EXAMPLE):
            if namespace.name not in found and not exempt.covers(namespace.name) and policy.binds_namespace(namespace):
                bound = (world.index.policies[other.id] for other in world.index.bound(namespace))
                # Unresolved, a policy has only its rules without variables, which do not depend on what was made up.
                found[namespace.name] = CheckedNamespace(namespace, "imagined", tuple(bound))
                break
    for exception in sorted(world.index.exceptions.values(), key=lambda exception: exception.name):
        policy_id = PolicyId("", exception.policy)
        if policy_id not in world.index.policies or any(_applies(exception, checked) for checked in found.values()):
            continue
        # The exception is taken to be for namespaces that its policy binds, whatever labels that takes.
        selector = world.index.policies[policy_id].namespace_selector
        labels = labels_for(selector.requirements if selector else ()) or {}
        names_for = [*sorted(exception.namespaces.literals), *(p + EXAMPLE for p in exception.namespaces.prefixes)]
        for name in [each for each in names_for if each not in world.namespaces and not exempt.covers(each)][:1]:
            namespace = Namespace.parse({"metadata": {"name": name, "labels": labels}})
            known = tuple(map(_without_unresolved, world.index.bound(namespace)))
            found[name] = CheckedNamespace(namespace, "named", known)
    return found


def _applies(exception: PolicyException, checked: CheckedNamespace) -> bool:
    return any(each.name == exception.name for policy in checked.policies for each in policy.exceptions)


def _without_unresolved(policy: Policy) -> Policy:
    """Drops the faults that a policy has only because a namespace's labels are not known."""
    if not (policy.unresolved or any(each.unresolved_rules for each in policy.exceptions)):
        return policy
    exceptions = tuple(replace(each, unresolved_rules=()) for each in policy.exceptions)
    return replace(policy, unresolved_rules=(), exceptions=exceptions)


def _imagined(policy: Policy, fresh: str) -> Iterator[Namespace]:
    """Makes up namespaces that the policy may bind: one for each of its prefixes, and one for its selector."""
    yield from (unlabelled(prefix + fresh) for prefix in policy.namespaces.prefixes)
    if policy.namespace_selector and (labels := labels_for(policy.namespace_selector.requirements)) is not None:
        yield Namespace.parse({"metadata": {"name": labels.get(NAMESPACE_NAME_LABEL, fresh), "labels": labels}})
