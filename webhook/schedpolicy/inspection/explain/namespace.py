"""A namespace's policies and rules, and what they mean for its pods."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from schedpolicy.api.names import Json
from schedpolicy.crds.policy_schema import RULES
from schedpolicy.inspection import live
from schedpolicy.inspection.audit import exception_facts
from schedpolicy.inspection.explain import gates
from schedpolicy.inspection.explain.reach import Reach
from schedpolicy.inspection.world import World
from schedpolicy.policy import variables
from schedpolicy.policy.analysis.prediction import Predictor
from schedpolicy.policy.analysis.witnesses import Witness, exception_targets, labels_for, target_of
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import candidates
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.evaluation.messages import reasons
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy, binding
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.priority import CLASS_RULES
from schedpolicy.policy.rules.registry import RULE_TYPES

_KEY_ORDER = ("", "min", "max", "required", "allowed", "denied", "default")


def gather(cluster: live.LiveCluster, name: str) -> Json:
    """The facts about a namespace: its policies, their rules, and what becomes of a pod of each sort."""
    world = live.read_world(cluster, live.ADMISSION_KINDS, name)
    policies, classes = world.bound(name), world.cluster().classes
    reach = None if world.nodes_hidden else Reach(world, name)
    pods = [
        _pod_facts(witness, name, enforced(policies), classes, reach) for witness in _witness_pods(enforced(policies))
    ]
    return {
        "namespace": name,
        "exempt": bool(world.unseen(name)),
        "unseen": world.unseen(name),
        "idlePolicies": [str(policy.id) for policy in world.would_bind(name) if world.unseen(name)],
        "caveats": world.caveats,
        "gates": gates.gather(world, name),
        "policies": [_policy_facts(policy) for policy in policies],
        "rules": sorted(
            (row for policy in policies for row in _rule_facts(policy, policies, world, name)),
            key=lambda row: list(RULES["properties"]).index(row["rule"]),
        ),
        "exceptions": [_exception_facts(exception) for policy in policies for exception in policy.exceptions],
        "conflicts": [prediction.describe([name]) for prediction in Predictor(classes).predict(policies, name)],
        "pods": [pods[0], *(facts for facts in pods[1:] if facts | {"pod": ""} != pods[0] | {"pod": ""})],
    }


def _witness_pods(policies: Sequence[Policy]) -> list[Witness]:
    """A plain pod, one for each policy and exception, and one for each resource that takes a pod out of a policy."""
    targets = (), *map(target_of, policies), *(target for policy in policies for target in exception_targets(policy))
    found = [Witness.of(labels) for labels in map(labels_for, targets) if labels is not None]
    for policy in policies:
        if policy.resource_selector and (labels := labels_for(target_of(policy))) is not None:
            bound = Witness.of(labels)
            for name in policy.resource_selector.absent.entries:
                found.append(bound._replace(resources=tuple(sorted({*bound.resources, name}))))
    return list({str(witness): witness for witness in found}.values())


def _policy_facts(policy: Policy) -> Json:
    scope = [*map(str, policy.pod_selector.requirements)]
    if resources := policy.resource_selector:
        scope += (f"requests {name}" for name in resources.present.entries)
        scope += (f"requests no {name}" for name in resources.absent.entries)
    scope += ["not a DaemonSet's"] * policy.exclude_daemon_sets
    return {
        "policy": str(policy.id),
        "bindingMode": "any" if policy.alternative else "all",
        "precedence": policy.precedence,
        "enforcement": policy.enforcement,
        "pods": ", ".join(scope) or "all",
        "problem": str(problem) if (problem := policy.invalid or policy.unresolved) else None,
    }


def _exception_facts(exception: PolicyException) -> Json:
    written = {name: rule for name, rule in exception.changes.items() if rule is not None}
    return exception_facts(exception) | {
        "pods": ", ".join(map(str, exception.pod_selector.requirements)) or "all",
        "rules": [{"rule": name, "key": k, "value": v} for name in written for k, v in _parts(name, written[name])],
        "lifted": [name for name in exception.changes if name not in written],
    }


def _parts(name: str, rule: Json) -> list[tuple[str, object]]:
    return sorted(RULE_TYPES[name].summary(rule).items(), key=lambda part: _KEY_ORDER.index(part[0]))


def _rule_facts(policy: Policy, policies: Sequence[Policy], world: World, namespace: str) -> Iterator[Json]:
    rules = {} if policy.invalid else world.specs[policy.id].get("rules", {})
    with suppress(variables.MissingLabel):  # the policy's own row says so
        rules = variables.substitute(rules, world.namespaces[namespace])
    for name, rule in rules.items():
        for key, value in _parts(name, rule):
            rivals = _outranking(policy, name, policies, namespace) if key == "default" else []
            yield {"rule": name, "key": key, "value": value, "policy": str(policy.id), "outrankedBy": rivals}


def _outranking(policy: Policy, rule: str, policies: Sequence[Policy], namespace: str) -> list[str]:
    """The policies whose defaults take the place of this one's, on the plainest pod that it binds."""
    pod = Witness.of(labels_for(target_of(policy)) or {}).pod(namespace, Classes())
    others = [p for p in enforced(policies) if p is not policy and not p.alternative and p.binds_pod(pod)]
    (candidate,) = candidates([*others, policy])
    own = policy.rules[rule].defaults(pod, frozenset()) if rule in policy.rules else ()
    winners = {offers[0].change.slot: offers for offers in candidate.top_defaults(pod)}
    lost = (winners[c.slot] for c in own if c.slot in winners and all(edit.change != c for edit in winners[c.slot]))
    return sorted({str(owner) for offers in lost for edit in offers for owner in edit.policies})


def _pod_facts(
    witness: Witness, namespace: str, policies: Sequence[Policy], classes: Classes, reach: Reach | None
) -> Json:
    pod = witness.pod(namespace, classes)
    verdict, choices = evaluate.admit(pod, policies, classes), evaluate.options(pod, policies)
    usable = []
    for found in sorted(classes.known.values(), key=lambda found: found.value):
        naming = pod._replace(priority_class=found.name, priority=found.value, class_filled_in=False)
        if any(all(violation.rule not in CLASS_RULES for violation in c.violations(naming)) for c in choices):
            usable.append(found.name)
    return {
        "pod": str(witness),
        "admitted": verdict.admitted,
        "conflict": bool(verdict.conflicts),
        "gets": [str(edit) for edit in verdict.edits],
        "denial": [text for _, text in reasons(verdict)],
        "exceptions": [exception.name for policy in binding(pod, policies) for exception in policy.applied],
        "priorityClasses": usable,
        "nodes": reach and reach.groups(witness, verdict),
    }
