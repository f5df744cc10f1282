"""What the analyses rely on, checked for every type of rule on random rules and pods."""

import ast
import random
from functools import cache
from itertools import product
from pathlib import Path

import pytest

import schedpolicy
from schedpolicy.crds.policy_schema import RULES
from schedpolicy.policy.dryrun.apiserver import Cluster, Refused, arriving
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.dryrun.repair import repair
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.satisfiability import satisfying_pod
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.registry import CLAIM_RULES, RULE_TYPES, group_of
from tests.policy import samples
from tests.policy.objects import bound

CLASSES = Classes(PriorityClass.parse(raw)._replace(global_default=False) for raw in samples.CLASSES)
CLUSTER = Cluster(CLASSES)
RNG = random.Random(1)
MANIFESTS = [samples.pod(RNG, "p", "main") for _ in range(150)]
PODS = [arriving(manifest, CLUSTER) for manifest in MANIFESTS]
PODS[::7] = [pod._replace(device_classes=(("a claim", RNG.choice(samples.DEVICE_CLASSES)),)) for pod in PODS[::7]]

every_rule = pytest.mark.parametrize("name", RULE_TYPES)


@cache
def policies_with(name):
    rng, fixed = random.Random(2), {"bindingMode": "all", "enforcement": "enforce"}
    everyone = {"podSelector": {}, "resourceSelector": {}}
    return [bound(samples.policy(rng, f"p{n}", "main", [name], **fixed, **everyone), team="a")[0] for n in range(14)]


@cache
def verdicts(policy):
    return [evaluate.admit(pod, [policy], CLASSES) for pod in PODS]


def test_the_schema_the_registry_and_the_samples_have_the_same_rules():
    assert set(RULES["properties"]) == set(RULE_TYPES) == set(samples.RULES)


def test_a_rule_needs_only_to_be_compiled_and_to_judge():
    assert Rule.__abstractmethods__ == {"__init__", "breaches"}


def test_nothing_outside_the_rules_knows_a_type_of_rule():
    types = {base.__name__ for kind in RULE_TYPES.values() for base in kind.__mro__ if Rule in base.__mro__[1:]}
    root = Path(schedpolicy.__file__).parent / "policy"
    # `prove` reasons about nodes and taints themselves, so it must know the rules on those.
    for file in (file for file in root.rglob("*.py") if file.parent.name not in ("rules", "isolation")):
        imports = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom))
        assert types.isdisjoint(alias.name for node in imports for alias in node.names), file


@every_rule
def test_it_names_only_rules_that_share_its_group(name):
    kind = RULE_TYPES[name]
    assert {name, *kind.judges_defaults_of, *kind.default_checked_by} <= set(group_of(name))
    assert {group_of(other) for other in group_of(name)} == {group_of(name)}


@every_rule
def test_an_empty_rule_permits_every_pod_and_adds_nothing(name):
    rule = RULE_TYPES[name]({})
    assert [
        found for pod in PODS for found in (*rule.breaches(pod, frozenset()), *rule.defaults(pod, frozenset()))
    ] == []


@every_rule
def test_it_has_a_witness_whenever_some_pod_satisfies_it(name):
    satisfied = 0
    for pair in product(policies_with(name), repeat=2):
        if any(evaluate.satisfies(pod, pair).admitted for pod in (*(v.pod for v in verdicts(pair[0])), *PODS)):
            satisfied += 1
            assert satisfying_pod(group_of(name), dict.fromkeys(pair, frozenset()), PolicyPod("main"), CLASSES)
    assert satisfied


@every_rule
def test_no_stricter_than_is_never_wrong(name):
    for wide, narrow in product(policies_with(name), repeat=2):
        assert RULE_TYPES[name]({}).no_stricter_than(narrow.rules[name])
        if wide.rules[name].no_stricter_than(narrow.rules[name]):
            assert all(w.admitted or not n.admitted for w, n in zip(verdicts(wide), verdicts(narrow), strict=True))


@pytest.mark.parametrize("name", sorted(RULE_TYPES.keys() - CLAIM_RULES))  # no repair changes a pod's devices
def test_a_pod_that_breaks_it_can_be_repaired(name):
    repaired = 0
    for policy in policies_with(name):

        def admits(workload, policy=policy):
            try:
                return preview(workload, "main", [policy], CLUSTER).creation.admitted
            except Refused:
                return False

        denied = [m for m, v in zip(MANIFESTS, verdicts(policy), strict=True) if not v.admitted and not v.conflicts]
        for manifest in denied[:3]:
            assert repair(preview(manifest, "main", [policy], CLUSTER), admits), manifest
            repaired += 1
    assert repaired


@every_rule
def test_what_it_adds_can_be_undone(name):
    def comparable(pod):
        return pod._replace(tolerations=set(pod.tolerations))

    undone = 0
    for policy in policies_with(name):
        for pod, verdict in zip(PODS, verdicts(policy), strict=True):
            # An author's own requirement that equals an added one cannot be told from it.
            if not any(set(policy.requirements) & set(term.expressions) for term in pod.required_terms):
                recorded = {str(edit.change) for edit in verdict.edits}
                assert comparable(RULE_TYPES[name].undo_defaults(verdict.pod, recorded)) == comparable(pod)
                undone += bool(recorded)
    assert bool(undone) == any(policy.adds for policy in policies_with(name))
