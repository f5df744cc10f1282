"""Sharing work between candidates changes no verdict, and keeps the work in step with the number of policies."""

import random
from collections import Counter

import pytest

from schedpolicy.policy.dryrun import apiserver
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.conflicts import conflicts
from schedpolicy.policy.evaluation.messages import denial
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.rules.nodes import NO_NODE
from schedpolicy.policy.variables import Namespace
from tests.policy import crowds, kit, samples
from tests.work import calls

CLUSTER = apiserver.Cluster(Classes(map(PriorityClass.parse, samples.CLASSES[:3])))  # one default names no class
FOR_ANY = [name for name in samples.RULES if name != "deviceClasses"]
THEMES = [
    FOR_ANY,
    ["nodes", "nodeSelectors", "nodeAffinities", "queues"],
    ["priority", "priorityClassNames", "tolerations"],
]


def every_candidate_whole(pod, policies):
    """The contract, word for word: the result and its edits, or each candidate's violations and conflicts."""
    choices, edits = evaluate.options(pod, policies), ()
    while True:
        trials = [candidate.attempt(pod, CLUSTER.classes) for candidate in choices]
        if not (won := next((trial for trial in trials if trial.holds), None)):
            return [
                (comparable(t.violations), conflicts(c, t, CLUSTER.classes))
                for c, t in zip(choices, trials, strict=True)
            ]
        if not won.edits:
            return pod, edits
        pod, edits = won.pod, edits + won.edits


def comparable(violations):
    """Keeps only whether any policy objects to a pod that fits no node: a denial leaves out bystanders."""
    return sorted({(NO_NODE,) if each.finding.startswith(NO_NODE) else (str(each),) for each in violations})


def broken(failure):
    return sorted(violation for piece in failure.pieces for violation in piece)


@pytest.fixture(scope="module")
def cases():
    rng, made = random.Random(1), []
    for rules in THEMES:
        mandatory = [samples.policy(rng, f"all-{n}", "main", rules, message=f"Ask {n}.") for n in range(25)]
        optional = [samples.policy(rng, f"any-{n}", "main", rules, bindingMode="any") for n in range(40)]
        excepted = [samples.exception(rng, f"e{n}", of) for n, of in enumerate(optional[:8])]
        index = kit.index_of(mandatory + optional + excepted)
        for _ in range(400):
            bound = index.bound(Namespace("main", {"team": "a"} if rng.random() < 0.9 else {}))
            chosen = rng.sample([p for p in bound if not p.alternative], rng.randint(0, 3))
            chosen += rng.sample([p for p in bound if p.alternative], rng.randint(5, 9))
            manifest = samples.pod(rng, "web", "main")
            if manifest["spec"].get("priorityClassName") != "high":
                made.append((apiserver.arriving(manifest, CLUSTER), chosen))
    return made


def test_the_verdict_is_that_of_trying_every_candidate_whole(cases):
    seen = Counter()
    for pod, policies in cases:
        verdict = evaluate.admit(pod, policies, CLUSTER.classes)
        reasons = [(comparable(broken(failure)), list(failure.conflicts)) for failure in verdict.failures]
        assert (reasons or (verdict.pod, verdict.edits)) == every_candidate_whole(pod, policies)
        seen["admitted" if verdict.admitted else "conflict" if verdict.conflicts else "denied"] += 1
        if not verdict.admitted:
            whole = tuple(failure._replace(pieces=(tuple(broken(failure)),)) for failure in verdict.failures)
            assert denial(verdict) == denial(verdict._replace(failures=whole))
    assert min(seen[outcome] for outcome in ("admitted", "conflict", "denied")) > 30, seen


def test_a_pod_as_it_stands_is_judged_as_by_each_candidate_whole(cases):
    for pod, policies in cases:
        expected = [comparable(candidate.violations(pod)) for candidate in evaluate.options(pod, policies)]
        failures = evaluate.satisfies(pod, policies).failures
        assert [comparable(broken(failure)) for failure in failures] == expected * all(expected)


CROWDS = crowds.ALL_WITH_NODES | crowds.HALF_ANY


@pytest.mark.parametrize("crowd", CROWDS.values(), ids=CROWDS)
def test_four_times_the_policies_take_four_times_the_work(crowd):
    def work(count):
        manifests, pod, expected = crowd(count)
        policies, cluster = kit.bound(manifests), apiserver.Cluster(Classes(kit.CLASSES))

        def admit():
            creation = apiserver.create(pod, policies, cluster)
            assert kit.outcome(creation) == expected
            assert creation.admitted or kit.message(creation)

        return calls(admit)

    assert work(160) < 4.4 * work(40)
