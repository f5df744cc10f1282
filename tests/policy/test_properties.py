"""Laws that hold for any policies and any pod, on seeded random ones from a small universe."""

import random
from collections import Counter
from itertools import combinations, product

import jsonpatch
import pytest

from schedpolicy.api.names import QUEUE_LABEL
from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.api.taints import Taint, Toleration
from schedpolicy.crds.pod_schema import EFFECTS
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import candidates
from schedpolicy.policy.evaluation.patch import edited, json_patch
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import PolicyId, compile_policy
from schedpolicy.policy.objects.node_constraints import Constraints
from schedpolicy.policy.objects.parse import Platform, read_new, read_update
from schedpolicy.policy.objects.pod import Form, PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.variables import Namespace
from tests.policy.kit import CLASSES, HOME, bound, create, outcome, pod, policy, requirement

KNOWN = Classes(CLASSES)
ON_POOL = ["pool In a", "pool In b", "pool In a,b", "pool NotIn a", "pool NotIn b", "pool Exists", "pool DoesNotExist"]


def some(rng, things, most=2, least=0):
    return rng.sample(list(things), rng.randint(least, most))


def parts(rng, **makers):
    return {name: makers[name]() for name in some(rng, makers, min(2, len(makers)), 1)}


def listed(rng, entries, **more):
    lists = {"required": lambda: some(rng, entries, least=1), "allowed": lambda: some(rng, entries)}
    return parts(rng, **lists, denied=lambda: some(rng, entries), **more)


def class_rules(rng):
    names = ["low", "normal", "high", "gone"]
    return parts(
        rng,
        priorityClassNames=lambda: listed(rng, [*names, "*"], default=lambda: rng.choice(names[:3])),
        priority=lambda: {rng.choice(["min", "max"]): rng.choice([0, 10, 50, 100])},
    )


def queue_rules(rng):
    return {"queues": listed(rng, ["a", "ab", "a*", "ab*", "b", "*"], default=lambda: rng.choice(["a", "ab", "b"]))}


def toleration_rules(rng):
    taints = [
        k | v | e
        for k, v, e in product(
            [{"key": key} for key in ("a", "a*", "b", "*")], [{}, {"value": "x"}], [{}, {"effect": "NoSchedule"}]
        )
    ]
    defaults = [{"key": "a", "operator": "Exists"}, {"key": "b", "value": "x", "effect": "NoSchedule"}]
    return {"tolerations": listed(rng, taints, default=lambda: some(rng, defaults, 1, 1))}


def node_rules(rng):
    def values():
        return {"pool": rng.choice([["a"], ["b"], ["a", "b"], ["*"]])}

    return parts(
        rng,
        nodes=lambda: {"matchExpressions": [requirement(rng.choice(ON_POOL))]},
        nodeSelectors=lambda: parts(
            rng, required=values, allowed=values, denied=values, default=lambda: {"pool": rng.choice("ab")}
        ),
        nodeAffinities=lambda: listed(rng, [{"type": "required"}, {"type": "preferred"}, {}]),
    )


def form_rules(rng):
    forms = [{}, {"type": "required"}, {"topologyKey": "zone"}, {"topologyKey": "z*", "crossNamespace": False}]
    term = {"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "labelSelector": {}}}
    return {"podAntiAffinities": listed(rng, forms, default=lambda: [term])}


MAKERS = [class_rules, queue_rules, toleration_rules, node_rules, form_rules]


def random_policy(rng, name, makers):
    while True:
        mode = rng.choice([{}, {}, {"team": True}, {"bindingMode": "any"}])
        rules = {name: rule for maker in some(rng, makers, min(2, len(makers)), 1) for name, rule in maker(rng).items()}
        manifest = policy(rules, name, precedence=rng.randint(0, 1), **mode)
        if not policy_problems(manifest, Platform()):
            return manifest


def random_pod(rng):
    choices = {
        "priorityClassName": rng.choice(["low", "normal", "high"]),
        "labels": {QUEUE_LABEL: rng.choice(["a", "ab", "b"])},
        "tolerations": [rng.choice([{"key": "a", "value": "x", "effect": "NoSchedule"}, {"operator": "Exists"}])],
        "nodeSelector": {"pool": rng.choice("ab")},
        "onNodes": some(rng, [*ON_POOL, "", "disk Exists"], least=1),
        "notWithPods": [{"topologyKey": "zone", "labelSelector": {}}],
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.25}


@pytest.fixture(scope="module")
def cases():
    rng = random.Random(1)
    made = [
        ([random_policy(rng, f"p{n}", MAKERS) for n in range(rng.randint(1, 3))], random_pod(rng)) for _ in range(700)
    ]
    created = [(policies, fragment, create(policies, fragment)) for policies, fragment in made]
    counts = Counter((outcome(creation), bool(creation.edits)) for *_, creation in created)
    assert min(counts[key] for key in [("admitted", True), ("denied", False), ("conflict", False)]) > 20
    return created


def read(manifest):
    return read_new(manifest, HOME.name, KNOWN, Platform())


def test_the_order_of_policies_never_matters(cases):
    for policies, _, creation in cases:
        forwards, arrived = bound(policies), read(creation.arrived)
        assert evaluate.admit(arrived, forwards, KNOWN) == evaluate.admit(arrived, forwards[::-1], KNOWN)


def test_admitting_an_admitted_pod_changes_nothing(cases):
    for policies, _, creation in cases:
        if creation.admitted:
            again = evaluate.admit(read(creation.stored), bound(policies), KNOWN)
            assert (again.admitted, again.edits) == (True, ())


def test_policies_that_add_nothing_never_edit_a_pod(cases):
    idle = [creation for policies, _, creation in cases if not any(policy.adds for policy in bound(policies))]
    assert len(idle) > 20
    assert not any(creation.edits for creation in idle)


def test_the_patch_writes_the_pod_that_was_judged(cases):
    for policies, _, creation in cases:
        before = repr(creation.arrived)
        verdict = evaluate.admit(read(creation.arrived), bound(policies), KNOWN)
        patched = jsonpatch.apply_patch(
            creation.arrived, json_patch(creation.arrived, edited(creation.arrived, verdict.edits))
        )
        assert read(patched)._replace(priority=verdict.pod.priority) == verdict.pod
        assert repr(creation.arrived) == before


def test_no_team_policy_alternative_or_update_gets_a_pod_past_an_all_policy(cases):
    rng, updates = random.Random(2), 0
    for policies, _, creation in cases:
        if not creation.admitted:
            continue
        every = bound(policies)
        guards = [p for p in every if not p.alternative and not p.id.namespace]
        assert evaluate.satisfies(read(creation.stored), guards).admitted
        change = pod(random_pod(rng))
        new = {part: creation.stored[part] | change[part] for part in ("metadata", "spec")}
        before, after = read_update(creation.stored, new, HOME.name, Platform())
        if evaluate.validate_update(before, after, every).admitted:
            updates += before != after
            assert evaluate.satisfies(after, guards).admitted
    assert updates > 20


def up_to(count, things):
    return [chosen for size in range(count + 1) for chosen in combinations(things, size)]


def every_class():
    return [PolicyPod(), *(PolicyPod(priority_class=c.name, priority=c.value) for c in CLASSES)]


def every_queue():
    return [PolicyPod(), *(PolicyPod(labels={QUEUE_LABEL: name}) for name in ("a", "ab", "abz", "az", "b", "z"))]


def every_toleration():
    points = [Toleration.of(Taint(*point)) for point in product(("a", "az", "b", "z"), "xz", EFFECTS[:2])]
    return [PolicyPod(tolerations=chosen) for chosen in up_to(3, points)]


def every_node_constraint():
    stated = [Requirement.parse(requirement(text)) for text in (*ON_POOL, "disk DoesNotExist")]
    return [
        PolicyPod(
            node_selector=selector, required_terms=(NodeTerm(chosen),) if chosen else (), preferred_terms=preferred
        )
        for chosen in up_to(3, stated)
        for selector in ({}, {"pool": "a"}, {"pool": "b"}, {"pool": "z"})
        for preferred in ((), (NodeTerm(),))
    ]


def every_form():
    forms = [Form(*form) for form in product(("required", "preferred"), ("zone", "zz", "rack"), (False, True))]
    return [PolicyPod(anti_affinity=chosen) for chosen in up_to(3, forms)]


def carrying(base, edits):
    """The pod with what the bare pod would receive, or None if it holds something else in one of those slots."""
    for edit in edits:
        rule, key = edit.change.slot
        if rule == "nodeSelectors" and base.node_selector.get(key, edit.change.value) != edit.change.value:
            return None
        base = edit.change.apply(base, KNOWN)
    return base


@pytest.mark.parametrize(
    ("maker", "universe"),
    list(zip(MAKERS, [every_class, every_queue, every_toleration, every_node_constraint, every_form], strict=True)),
)
def test_conflict_analysis_equals_brute_force(maker, universe):
    rng, pods, seen = random.Random(3), universe(), Counter()
    for _ in range(150):
        manifests = [random_policy(rng, f"p{n}", [maker]) for n in range(rng.randint(2, 3))]
        candidate = candidates(bound(manifests))[0]
        trial = candidate.attempt(PolicyPod(), KNOWN)
        if trial.ties:
            continue
        carriers = filter(None, (carrying(base, trial.carried) for base in pods))
        possible = any(not candidate.violations(carrier) for carrier in carriers)
        assert bool(evaluate.admit(PolicyPod(), candidate.policies, KNOWN).conflicts) != possible, [
            m["spec"] | {"kind": m["kind"]} for m in manifests
        ]
        seen[possible] += 1
    assert min(seen[True], seen[False]) > 10


def test_implication_equals_trying_every_node():
    rng = random.Random(4)
    texts = [*ON_POOL, "pool Gt 1", "pool Lt 3", "pool In 2,a", "disk In a", "disk DoesNotExist"]
    stated = [Requirement.parse(requirement(text)) for text in texts]
    values = [None, "a", "b", "z", "0", "2", "02", "9"]
    nodes = [{k: v for k, v in (("pool", p), ("disk", d)) if v} for p, d in product(values, values[:3])]
    for _ in range(2000):
        terms = tuple(NodeTerm(tuple(some(rng, stated, 3))) for _ in range(rng.randint(0, 2)))
        selector = rng.choice([{}, {}, {"pool": "a"}, {"pool": "2"}])
        fitting = [
            n for n in nodes if selector.items() <= n.items() and (not terms or any(t.matches("", n) for t in terms))
        ]
        constraints = Constraints(PolicyPod(node_selector=selector, required_terms=terms))
        assert constraints.possible == bool(fitting)
        for wanted in stated[: len(ON_POOL)]:
            assert constraints.imply(wanted) == all(map(wanted.matches, fitting))


def test_the_index_equals_a_scan_under_any_changes():
    rng, index, stored = random.Random(5), PolicyIndex(), {}
    selectors = [{}, *({"matchExpressions": [requirement(text)]} for text in ON_POOL)]
    for _ in range(1500):
        name = f"p{rng.randrange(6)}"
        if rng.random() < 0.2:
            index.remove(PolicyId("", name))
            stored.pop(name, None)
        elif rng.random() < 0.4:
            spec = parts(
                rng,
                namespaces=lambda: some(rng, ["a", "ab", "a*", "*", "b"]),
                namespaceSelector=lambda: rng.choice(selectors),
            )
            spec["excludedNamespaces"] = some(rng, ["ab", "b*"], 1)
            stored[name] = compile_policy(policy(name=name) | {"spec": spec})
            index.put(stored[name])
        namespace = Namespace(rng.choice(["a", "ab", "b"]), rng.choice([{}, {}, {}, {"pool": "a"}, {"pool": "b"}]))
        assert list(index.bound(namespace)) == [
            stored[n] for n in sorted(stored) if stored[n].binds_namespace(namespace)
        ]
