"""What is legal in a set of policies, but seldom what the author meant."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from schedpolicy.crds.validation import Path
from schedpolicy.policy.analysis.assumed_classes import most_permissive_classes
from schedpolicy.policy.analysis.shadowing import binds_all_pods_of, shadows
from schedpolicy.policy.analysis.witnesses import labels_for, target_of
from schedpolicy.policy.evaluation.candidate import candidates
from schedpolicy.policy.evaluation.satisfiability import satisfying_pod
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.registry import group_of

_RULES = ("spec", "rules")
_LEVELS = ("enforce", "warn", "audit")


class Advice(NamedTuple):
    policy: PolicyId
    path: Path
    code: str
    message: str


def advise(bindings: Mapping[str, Sequence[Policy]], classes: Classes | None) -> list[Advice]:
    """Returns the advice on each namespace's resolved policies. With None for the classes, any class may exist."""
    found: set[Advice] = set()
    losses: defaultdict[PolicyId, list[str | None]] = defaultdict(list)
    for policies in dict.fromkeys(map(tuple, bindings.values())):
        alternatives = sorted((p for p in policies if p.alternative), key=lambda p: (-p.precedence, p.id))
        mandatory = [policy for policy in policies if not policy.alternative]
        for policy in policies:
            found.update(_about_one(policy, mandatory, classes), _about_binding(policy, mandatory))
        found.update(_omissions(alternatives))
        for place, policy in enumerate(alternatives):
            losses[policy.id].append(_why_it_loses(policy, alternatives[:place], mandatory, classes))
    for policy_id, reasons in losses.items():
        if all(reasons):
            found.add(Advice(policy_id, ("spec", "bindingMode"), "never-wins", f"can never win: {reasons[0]}"))
    # Keep one for each policy, path and code: variables make the same advice read differently in each namespace.
    return list({advice[:3]: advice for advice in sorted(found, key=str, reverse=True)}.values())


def _about_one(policy: Policy, mandatory: Sequence[Policy], classes: Classes | None) -> Iterator[Advice]:
    if labels_for(target_of(policy)) is None:
        yield Advice(policy.id, ("spec", "podSelector"), "selects-nothing", "no pod's labels can match this selector")
    for name, rule in policy.rules.items():
        # Lazy, as few rules read them, and finding the policies that are in force with this one is costly.
        imposed = (r for other in _in_force_with(policy, mandatory) for r in other.requirements)
        for key, code, message in rule.hints(policy.rules, None if policy.unresolved else imposed, classes):
            yield Advice(policy.id, (*_RULES, name, key), code, message)


def _about_binding(policy: Policy, mandatory: Sequence[Policy]) -> Iterator[Advice]:
    """Yields advice on the rules that do not suit the pods which their policy binds."""
    for name, rule in policy.rules.items():
        if rule.only_for_batch and not policy.has_selector:
            message = (
                "holds for every pod, so the pods of Deployments would be denied, or ended at the default deadline; "
                "select the batch pods with a podSelector or a resourceSelector"
            )
            yield Advice(policy.id, (*_RULES, name), "deadline-for-every-pod", message)
    if policy.exclude_daemon_sets and (undone := _undone_for_daemon_sets(policy, mandatory)):
        message = (
            f"undoes {' and '.join(undone)}: whoever can create a DaemonSet here can run pods on the nodes that this "
            "guards; remove it, and put trusted agents in a namespace that the policy does not bind"
        )
        yield Advice(policy.id, ("spec", "excludeDaemonSets"), "daemon-sets-escape", message)


def _undone_for_daemon_sets(policy: Policy, mandatory: Sequence[Policy]) -> list[str]:
    """Returns the names of the rules that keep pods off nodes, unless another policy holds DaemonSets to as much."""
    others = [o for o in _in_force_with(policy, mandatory) if not (o.exclude_daemon_sets or o.id.namespace)]
    return [
        name
        for name, rule in policy.rules.items()
        if (rule.imposed or rule.demanded or rule.reads_node)
        and not any(name in other.rules and rule.no_stricter_than(other.rules[name]) for other in others)
    ]


def _in_force_with(policy: Policy, mandatory: Sequence[Policy]) -> Iterator[Policy]:
    return (other for other in mandatory if _always_in_force_with(other, policy))


def _always_in_force_with(other: Policy, policy: Policy) -> bool:
    """Whether `other` is in force on each pod, and at each level, that `policy` is."""
    return _LEVELS.index(other.enforcement) <= _LEVELS.index(policy.enforcement) and binds_all_pods_of(other, policy)


def _omissions(alternatives: Sequence[Policy]) -> Iterator[Advice]:
    having: defaultdict[PolicyId, dict[str, PolicyId]] = defaultdict(dict)
    for policy, sibling in permutations(alternatives, 2):
        omitted = [name for name in sibling.rules if name not in policy.rules and name not in having[policy.id]]
        if omitted and labels_for((*target_of(policy), *target_of(sibling))) is not None:
            having[policy.id].update(dict.fromkeys(omitted, sibling.id))
    for policy_id, rules in having.items():
        for name, sibling_id in rules.items():
            message = (
                f"is missing here, but its sibling {sibling_id} has it; a pod needs to satisfy only one any policy, "
                "so the pods that this one admits are free of that rule"
            )
            yield Advice(policy_id, (*_RULES, name), "omitted-rule", message)


def _why_it_loses(
    policy: Policy, earlier: Sequence[Policy], mandatory: Sequence[Policy], classes: Classes | None
) -> str | None:
    present = list(_in_force_with(policy, mandatory))
    if rules := _unsatisfiable([*present, policy], classes):
        others = [other.id for other in present if not other.rules.keys().isdisjoint(rules)]
        beside = f" together with {listing(others)}" if others else ""
        return f"no pod can satisfy its {' and '.join(name for name in rules if name in policy.rules)}{beside}"
    for rival in earlier:
        if (
            _always_in_force_with(rival, policy)
            and shadows(rival, policy)
            and not _additions_matter(rival, policy, mandatory, classes)
        ):
            return f"{rival.id} is tried first and admits every pod that this one does; give this a higher precedence"
    return None


def _unsatisfiable(policies: Sequence[Policy], classes: Classes | None) -> tuple[str, ...]:
    """Returns a group of the last policy's rules that no pod can satisfy, whatever it asks for."""
    groups = sorted(set(map(group_of, policies[-1].rules)))
    if classes is None:
        policies, classes = most_permissive_classes(policies)
    (candidate,) = candidates(policies)
    return next((g for g in groups if satisfying_pod(g, candidate.imposed, PolicyPod(), classes) is None), ())


def _additions_matter(rival: Policy, policy: Policy, mandatory: Sequence[Policy], classes: Classes | None) -> bool:
    """Whether the rival's defaults or `nodes` could get a pod denied that `policy` would admit with its own."""
    names = {*rival.rules, *policy.rules}
    differing = {group_of(name) for name in names if rival.default_of(name) != policy.default_of(name)}
    if rival.requirements != policy.requirements:
        differing.update(group_of(name) for p in (rival, policy) for name, rule in p.rules.items() if rule.imposed)
    missing = classes and any(d.lacks_class(classes) for rule in rival.rules.values() for d in rule.every_default())
    return bool(missing) or any(group_of(name) in differing for other in mandatory for name in other.rules)
