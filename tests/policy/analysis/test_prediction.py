import random
from itertools import combinations_with_replacement

import pytest

from schedpolicy.pacing.checkpoints import with_hook
from schedpolicy.policy.analysis.prediction import Predictor
from schedpolicy.policy.analysis.witnesses import Witness, labels_for, target_of, witness_pods
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.model import compile_policy
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from tests.policy import samples
from tests.policy.objects import CLASSES, bound, policy, selecting, team_policy

NEEDS_HIGH = {"priorityClassNames": {"required": ["high"]}}
BANS_HIGH = {"priorityClassNames": {"denied": ["high"]}}
SAMPLE_CLASSES = Classes(map(PriorityClass.parse, samples.CLASSES))


def pool(name):
    return {"nodes": {"matchLabels": {"pool": name}}}


def default(name, **more):
    return {"priorityClassNames": {"default": name}, **more}


def spread(skew):
    constraint = {"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
    return {"topologySpread": {"default": [constraint | {"maxSkew": skew, "matchLabelKeys": ["app"]}]}}


def clashing(manifests, classes=CLASSES):
    found = Predictor(classes).predict(bound(*manifests), "main")
    return {" ".join(sorted(p.name for p in prediction.conflict.policies)) for prediction in found}


GPU, NO_GPU = ({"resourceSelector": {key: [samples.GPU]}} for key in ("present", "absent"))
CASES = {
    "required and denied": ([policy("a", NEEDS_HIGH), team_policy("b", BANS_HIGH)], {"a b"}),
    "selectors that exclude each other": (
        [policy("a", NEEDS_HIGH, **selecting(app="db")), policy("b", BANS_HIGH, **selecting(app="web"))],
        set(),
    ),
    "selectors that meet only as a pair": (
        [policy("a", NEEDS_HIGH, **selecting(app="db")), policy("b", BANS_HIGH, **selecting(tier="x"))],
        {"a b"},
    ),
    "a resource and a label": ([policy("a", pool("a"), **GPU), policy("b", pool("b"), **selecting(app="db"))], {"a b"}),
    "with and without a resource": ([policy("a", pool("a"), **GPU), policy("b", pool("b"), **NO_GPU)], set()),
    "two that each clash with a third": (
        [policy("a", BANS_HIGH), policy("b", BANS_HIGH), policy("c", NEEDS_HIGH), policy("d", pool("a"))],
        {"a c", "b c"},
    ),
    "two clashes in one group of rules": (
        [policy(n, {"nodes": {"matchLabels": {key: n}}}) for n, key in zip("abcd", "xxyy", strict=True)],
        {"a b", "c d"},
    ),
    "three that agree in pairs": (
        [policy(n, {"queues": {"required": list(names)}}) for n, names in (("a", "xy"), ("b", "yz"), ("c", "zx"))],
        {"a b c"},
    ),
    "every owner of a tied default": (
        [policy("a", default("low")), policy("b", default("high")), policy("c", default("high"))],
        {"a b", "a c"},
    ),
    "a tie that a higher precedence settles": (
        [policy("a", default("low")), policy("b", default("high")), policy("c", default("low"), precedence=1)],
        set(),
    ),
    "defaults that need a label": ([policy("a", spread(1)), policy("b", spread(2))], {"a b"}),
    "a missing class": ([policy("a", default("later")), policy("b", default("later"))], {"a", "b"}),
    "a missing namespace label": ([policy("a", pool("$(namespace.labels.team)"))], {"a"}),
    "a violation": ([policy("a", NEEDS_HIGH)], set()),
    "an alternative that another makes up for": (
        [policy("a", pool("a")), *(policy(n, pool(p), bindingMode="any") for n, p in (("b", "b"), ("c", "a")))],
        set(),
    ),
    "the only alternative": ([policy("a", pool("a")), policy("b", pool("b"), bindingMode="any")], {"a b"}),
}


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=CASES)
def test_who_clashes(manifests, expected):
    assert clashing(manifests) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([default("later", priority={"min": 50})], set()),
        ([NEEDS_HIGH, {"priority": {"max": 5}}], set()),
        ([NEEDS_HIGH, BANS_HIGH], {"p0 p1"}),
        ([default("x", priority={"min": 10, "max": 20}), {"priority": {"min": 50}}], {"p0 p1"}),
        ([{"priorityClassNames": {"allowed": []}}, {"priority": {"min": 50}}], {"p0 p1"}),
    ],
)
def test_unknown_classes_are_never_to_blame(rules, expected):
    assert clashing([policy(f"p{n}", rule) for n, rule in enumerate(rules)], None) == expected


def test_a_term_that_lists_a_namespace_conflicts_only_elsewhere():
    term = {"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "labelSelector": {}, "namespaces": ["main"]}}
    policies = bound(
        policy("a", {"podAffinities": {"default": [term]}}),
        policy("b", {"podAffinities": {"denied": [{"crossNamespace": True}]}}),
    )
    predictor = Predictor(CLASSES)
    assert [len(predictor.predict(policies, name)) for name in ("other", "main")] == [1, 0]


def test_prediction_equals_trying_every_pair():
    rng, conflicted = random.Random(1), 0
    for _ in range(400):
        rules = rng.choice(
            [samples.RULES, samples.some(rng, samples.RULES), ["nodes", "nodeSelectors", "nodeAffinities"]]
        )
        manifests = [
            samples.policy(rng, f"p{n}", "main", rules, enforcement="enforce") for n in range(rng.randint(2, 5))
        ]
        for manifest in manifests[1::2]:
            manifest["spec"].update(selecting(**{rng.choice(["app", "role"]): rng.choice(["db", "web"])}))
        policies = bound(*manifests, team="a")
        predicted = Predictor(SAMPLE_CLASSES).predict(policies, "main")
        expected = set()
        for one, other in combinations_with_replacement([(), *map(target_of, policies)], 2):
            if (labels := labels_for(one + other)) is not None:
                pod = Witness.of(labels).pod("main", SAMPLE_CLASSES)
                expected.update(evaluate.admit(pod, policies, SAMPLE_CLASSES).conflicts)
        assert expected <= {prediction.conflict for prediction in predicted}, manifests
        for prediction in predicted:
            assert evaluate.admit(prediction.witness.pod("main", SAMPLE_CLASSES), policies, SAMPLE_CLASSES).conflicts
        conflicted += bool(expected)
    assert conflicted > 50


def test_selectors_on_one_label_need_no_pairs():
    steps = []
    targets = [target_of(compile_policy(policy("a", {}, **selecting(app=f"a{n}")))) for n in range(300)]
    assert len(with_hook(lambda: steps.append(1), witness_pods, targets)) == 301
    assert len(steps) < 3 * 301
