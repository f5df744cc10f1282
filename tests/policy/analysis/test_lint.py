import random

import pytest

from schedpolicy.policy.analysis.lint import advise
from schedpolicy.policy.dryrun.apiserver import Cluster, arriving
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from tests.policy import samples
from tests.policy.objects import CLASSES, bound, policy, selecting

NO_DB = {"nodeSelectors": {"denied": {"pool": ["db"]}}}
OFF_DB = {"nodes": {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["db"]}]}}


def either(name, rules, **spec):
    return policy(name, rules, bindingMode="any", **spec)


def queues(**rule):
    return {"queues": rule}


def pool(name):
    return {"nodes": {"matchLabels": {"pool": name}}}


CASES = {
    "denied alone": ([policy("a", NO_DB)], {"a denied-without-nodes"}),
    "denied with nodes": ([policy("a", NO_DB | OFF_DB)], set()),
    "denied with another's nodes": ([policy("a", NO_DB), policy("b", OFF_DB)], set()),
    "nodes for some pods only": (
        [policy("a", NO_DB), policy("b", OFF_DB, **selecting(a="b"))],
        {"a denied-without-nodes"},
    ),
    "a wider one first": ([either("a", queues(allowed=["q*"])), either("b", queues(allowed=["q1"]))], {"b never-wins"}),
    "a wider one last": (
        [either("a", queues(allowed=["q*"])), either("b", queues(allowed=["q1"]), precedence=1)],
        set(),
    ),
    "a default lets it win": (
        [either("a", queues(required=["q*"])), either("b", queues(required=["q"], default="q"))],
        set(),
    ),
    "only defaults differ": ([either("a", queues(default="x")), either("b", queues(default="y"))], {"b never-wins"}),
    "other pools": ([either("a", pool("a")), either("b", pool("b"))], set()),
    "a narrower selector first": ([either("a", pool("a"), **selecting(a="b")), either("b", pool("a"))], set()),
    "against an all policy": (
        [policy("a", pool("a")), either("b", pool("b")), either("c", pool("a"))],
        {"b never-wins"},
    ),
    "an omitted rule": ([either("a", pool("a") | queues(allowed=[])), either("b", pool("b"))], {"b omitted-rule"}),
    "siblings that never meet": (
        [either("a", queues(allowed=[]), **selecting(app="a")), either("b", pool("b"), **selecting(app="b"))],
        set(),
    ),
    "allowed beside required": ([policy("a", queues(required=["x"], allowed=["y"]))], {"a allowed-beside-required"}),
    "a misspelt class": ([policy("a", {"priorityClassNames": {"denied": ["hihg"]}})], {"a unknown-class"}),
    "DaemonSets escape a pool": ([policy("a", pool("a"), excludeDaemonSets=True)], {"a daemon-sets-escape"}),
    "DaemonSets escape a taint": (
        [policy("a", {"tolerations": {"allowed": []}}, excludeDaemonSets=True)],
        {"a daemon-sets-escape"},
    ),
    "another policy holds DaemonSets": ([policy("a", OFF_DB, excludeDaemonSets=True), policy("b", pool("a"))], set()),
    "DaemonSets escape no guard": ([policy("a", queues(default="q"), excludeDaemonSets=True)], set()),
    "a deadline for all": ([policy("a", {"activeDeadlineSeconds": {"max": 9}})], {"a deadline-for-every-pod"}),
    "a deadline for some": ([policy("a", {"activeDeadlineSeconds": {"max": 9}}, **selecting(a="b"))], set()),
    "a selector of nothing": (
        [
            policy(
                "a",
                {},
                podSelector={"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]},
            )
        ],
        {"a selects-nothing"},
    ),
}


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=CASES)
def test_advice(manifests, expected):
    found = advise({"main": bound(*manifests)}, CLASSES)
    assert {f"{advice.policy.name} {advice.code}" for advice in found} == expected


def test_an_alternative_that_wins_in_one_namespace_is_not_called_a_loser():
    first, second = bound(either("a", {}), either("b", {}))
    assert advise({"main": [first, second], "other": [second]}, CLASSES) == []


def test_no_pod_is_admitted_by_an_alternative_that_can_never_win():
    rng, losers = random.Random(4), 0
    cluster = Cluster(Classes(map(PriorityClass.parse, samples.CLASSES)))
    pods = [arriving(samples.pod(rng, "web", "main"), cluster) for _ in range(150)]
    for_any = [name for name in samples.RULES if name != "deviceClasses"]
    for _ in range(500):
        rules = rng.choice([samples.some(rng, for_any), ["nodes", "nodeSelectors", "nodeAffinities"]])
        modes = ["any", "any", "all"][: rng.randint(2, 3)]
        manifests = [
            samples.policy(rng, f"p{n}", "main", rules, bindingMode=m, enforcement="enforce")
            for n, m in enumerate(modes)
        ]
        policies = bound(*manifests, team="a")
        named = {advice.policy for advice in advise({"main": policies}, cluster.classes) if advice.code == "never-wins"}
        losers += len(named)
        for pod in pods if named else ():
            winner = next((c for c in evaluate.options(pod, policies) if c.attempt(pod, cluster.classes).holds), None)
            assert not (winner and winner.alternative and winner.alternative.id in named), str((pod, manifests))
    assert losers > 60
