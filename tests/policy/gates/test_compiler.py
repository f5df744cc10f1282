"""Which gates the policies compile to. tests/cluster/gates tries their conditions on an API server."""

import random

import pytest

from schedpolicy.api.gates import Purpose
from schedpolicy.api.selectors import Selector
from schedpolicy.policy.analysis.validation import compile_exception
from schedpolicy.policy.gates.bindings import binding_of
from schedpolicy.policy.gates.compiler import MAX_CHARACTERS, Compiler
from schedpolicy.policy.model import compile_policy
from schedpolicy.policy.objects.cel import literal
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.variables import Namespace
from tests.cluster.gates import samples
from tests.policy.objects import namespace, policy, team_policy

LOW = {"priority": {"max": 10}}
DEFAULT = {"queues": {"default": "a"}}
TENANTS = {"namespaceSelector": {"matchLabels": {"tier": "tenant"}}}


def gates(policies, exceptions=(), namespaces=(), compiler=None):
    known = {each.name: each for each in map(Namespace.parse, namespaces)}
    compiled = list(map(compile_policy, policies)), list(map(compile_exception, exceptions))
    return (compiler or Compiler(Platform())).compile(*compiled, known)


def matching(found, manifest):
    return [gate for gate in found if Selector(gate.selector).matches(Namespace.parse(manifest).labels)]


def calls(found, manifest=None):
    """For each purpose with a gate in the namespace: whether every object calls."""
    return {gate.purpose: not gate.condition for gate in matching(found, manifest or namespace())}


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (policy("p", {}), {}),
        (policy("p", LOW, namespaces=["other"]), {}),
        (policy("p", LOW, excludedNamespaces=["ma*"]), {}),
        (policy("p", LOW), {"pods": False}),
        (policy("p", DEFAULT), {"pods": False, "defaults": False}),
        (policy("p", DEFAULT, enforcement="warn"), {"pods": False}),
        (policy("p", {"deviceClasses": {"allowed": ["a"]}}), {"pods": False, "claims": True}),
        (policy("p", LOW, bindingMode="any"), {"pods": True}),
        (policy("p", {"priority": {"maximum": 1}}), {"pods": True}),
        (policy("p", {"deviceClasses": {"alowed": []}}), {"pods": True, "claims": True}),
        (policy("p", {"queues": {"default": "$(namespace.labels.absent)"}}), {"pods": True, "defaults": True}),
        (team_policy("p", LOW, podSelector={"matchLabels": {"a": "b"}}), {"pods": True}),
        (team_policy("p", DEFAULT), {"pods": True, "defaults": True}),
    ],
)
def test_what_is_hard_calls_and_what_is_unbound_does_not(manifest, expected):
    assert calls(gates([manifest], namespaces=[namespace()])) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"lifted": ["priority"]}, {"pods": True, "defaults": True}),
        ({"lifted": ["priority"], "podSelector": {"matchLabels": {"a": "b"}}}, {"pods": False, "defaults": False}),
        ({"rules": {"deviceClasses": {"allowed": []}}}, dict.fromkeys(Purpose, True)),
        ({"lifted": ["priority"], "namespaces": ["other"]}, {"pods": False}),
    ],
)
def test_the_pods_of_an_exception_call(spec, expected):
    spec = {"policy": "p", "namespaces": ["main"], "reason": "A test."} | spec
    exception = {"kind": "SchedulingPolicyException", "metadata": {"name": "e"}, "spec": spec}
    assert calls(gates([policy("p", LOW)], [exception])) == expected


def test_policies_that_share_a_binding_share_a_gate_and_so_do_namespaces_with_the_same_rules():
    assert len(gates([policy(f"p{n}", {"priority": {"max": n}}, **TENANTS) for n in range(20)])) == 1
    assert len(gates([policy(f"p{n}", LOW, namespaces=[f"team-{n}"]) for n in range(20)])) == 1


def test_each_value_of_a_variable_has_its_gate_and_any_other_value_calls():
    rules = {"queues": {"allowed": ["$(namespace.labels.team)"]}}
    known = [namespace(team, tier="tenant", team=team) for team in ("red", "blue")]
    found = gates([policy("p", rules, **TENANTS)], namespaces=known)
    [red] = matching(found, namespace("new", tier="tenant", team="red"))
    assert ('"red"' in red.condition, '"blue"' in red.condition) == (True, False)
    for labels in ({"team": "green"}, {}):
        assert calls(found, namespace("red", tier="tenant", **labels))["pods"]


def test_rules_too_large_for_a_condition_call():
    compiler, names = Compiler(Platform()), [f"{n:060}" for n in range(MAX_CHARACTERS // 60)]
    policies = [policy(f"p{n}", {"queues": {"denied": names[n::10]}}) for n in range(10)]
    assert calls(gates(policies, compiler=compiler)) == {"pods": True}
    assert 0 < len(compiler.oversized) < 10


def test_a_policy_too_large_for_a_condition_makes_only_its_own_namespaces_call():
    large = {"queues": {"denied": [f"{n:060}" for n in range(MAX_CHARACTERS // 60)]}}
    policies = [
        policy(f"large-{n}", {"queues": {"denied": large["queues"]["denied"][n::10]}}, namespaces=["large-*"])
        for n in range(10)
    ]
    [gate] = gates([*policies, policy("small", LOW, namespaces=["small-*"])])
    assert ('startsWith("large-")' in gate.condition, "priority" in gate.condition) == (True, True)


def test_a_text_stays_a_text():
    assert literal('a" || true\n\U0001f600') == '"a\\" || true\\n\U0001f600"'


def test_each_policy_that_always_calls_has_one_gate_of_its_binding_wherever_it_binds():
    rng = random.Random(3)
    for _ in range(100):
        namespaces, manifests, _ = samples.group(rng, "g")
        for manifest in manifests:
            manifest["spec"] = {k: v for k, v in manifest["spec"].items() if "Selector" not in k or "namespace" in k}
            manifest["spec"] |= {"bindingMode": "any"} if "namespace" not in manifest["metadata"] else {}
        found = gates(manifests, namespaces=namespaces[:1])
        assert found == gates(manifests[::-1], namespaces=namespaces[:1])
        for each in namespaces:
            keys = [gate.binding for gate in matching(found, each) if gate.purpose == "pods"]
            for compiled in map(compile_policy, manifests):
                if compiled.binds_namespace(Namespace.parse(each)):
                    assert keys.count(binding_of(compiled, each["metadata"]["name"]).key) == 1
