"""What a workload breaks, and the exceptions that it lives on: by a pod that exists, or by the next one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from schedpolicy.api.selectors import Labels, Requirement
from schedpolicy.policy.analysis.impact import Fault, Impact, Running
from schedpolicy.policy.analysis.prediction import stages
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import Violation, Violations
from schedpolicy.policy.evaluation.enforcement import Judge, needed_exceptions
from schedpolicy.policy.evaluation.evaluate import Verdict
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy, binding
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.registry import RULE_TYPES

_JUDGING_NODES = {name for name, kind in RULE_TYPES.items() if kind.met_by_node}


class Standing(NamedTuple):
    """How a pod stands with the policies."""

    breaches: tuple[Impact, ...] = ()  # of the enforced policies, and then what `warn` and `audit` ones add
    exceptions: tuple[PolicyException, ...] = ()  # without which it would break more
    requirements: frozenset[Requirement] = frozenset()  # of the `nodes` rules that bind it

    def depends_on(self, node: Labels) -> bool:
        """Whether a pod that was judged without a node could stand otherwise on this one."""
        excusable = any(fault.rule in _JUDGING_NODES for impact in self.breaches for fault in impact.faults)
        return excusable or not all(each.matches(node) for each in self.requirements)


def of_running(running: Running, policies: Sequence[Policy], classes: Classes, node: Labels | None = None) -> Standing:
    """Judges a pod as it stands. `node` has the labels of the node that it runs on, if that is known."""

    def outcome(chosen: Sequence[Policy]) -> str:
        edits = evaluate.edits_if_admitted(running.replacement(classes), chosen, classes)
        return "denied" if edits is None else "changed" if edits else "admitted"

    return _standing(running.pod, policies, lambda chosen: _where_it_runs(running.pod, chosen, node), outcome)


def of_next(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> Standing:
    """Judges a pod that has yet to be admitted. Only a denial is a breach, since it would get its defaults."""
    return _standing(pod, policies, lambda chosen: evaluate.admit(pod, chosen, classes), lambda _: "denied")


def _standing(
    pod: PolicyPod, policies: Sequence[Policy], judge: Judge, outcome: Callable[[Sequence[Policy]], str]
) -> Standing:
    breaches: list[Impact] = []
    needed: dict[str, PolicyException] = {}
    for chosen, latent in stages(policies):
        verdict = judge(chosen)
        if verdict.admitted:
            needed |= {each.name: each for each in needed_exceptions(pod, chosen, judge)}
            continue
        known = {fault for impact in breaches for fault in impact.faults}
        faults = [fault for fault in _faults(verdict) if fault not in known]
        if latent:  # a policy that is only being tried out must not count against the enforced ones
            idle = {policy.id for policy in chosen if policy.enforcement != "enforce"}
            faults = [fault for fault in faults if fault.policy in idle] or faults
        if faults:
            breaches.append(impact_of(outcome(chosen), latent, faults))
    requirements = frozenset(each for policy in binding(pod, policies) for each in policy.requirements)
    return Standing(tuple(breaches), tuple(needed.values()), requirements)


def impact_of(outcome: str, latent: bool, faults: Iterable[Fault]) -> Impact:
    listed = tuple(faults)
    details = tuple(dict.fromkeys(fault.text for fault in listed))
    return Impact(outcome, latent, details, frozenset(fault.policy for fault in listed), listed)


def _faults(verdict: Verdict) -> Iterator[Fault]:
    for conflict in verdict.conflicts:
        yield from (Fault(policy, rule, str(conflict)) for policy in conflict.policies for rule in conflict.rules)
    yield from (Fault(violation.policy, violation.rule, str(violation)) for violation in verdict.violations)


def _where_it_runs(pod: PolicyPod, policies: Sequence[Policy], node: Labels | None) -> Verdict:
    """Judges as `satisfies` does, but a `nodes` rule by the node that the pod runs on, if that is known.

    So a pod that predates the rule meets it on an allowed node, and a confined one breaks it on a relabelled node.
    """
    if node is None:
        return evaluate.satisfies(pod, policies)
    failures = evaluate.failures_as_it_stands(pod, evaluate.options(pod, policies), partial(_on_node, node=node))
    return Verdict(pod, failures=tuple(failures))


def _on_node(policies: Iterable[Policy], violations: Violations, node: Labels) -> Violations:
    """Returns the violations, with those of `nodes` rules replaced by what the node's labels break."""
    judged = {(p.id, name): p for p in policies for name in _JUDGING_NODES.intersection(p.rules)}
    found = [each for each in violations if each[:2] not in judged]
    for (policy_id, name), policy in judged.items():
        if unmet := [each for each in policy.rules[name].imposed if not each.matches(node)]:
            finding, required = "the pod runs on a node that the rule excludes", f"required: {listing(unmet)}"
            found.append(Violation(policy_id, name, finding, required, policy.excepted_by(name)))
    return tuple(sorted(found))
