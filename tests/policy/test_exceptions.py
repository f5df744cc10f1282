import random

import pytest

from schedpolicy.admission.warnings import policy_warnings
from schedpolicy.api.names import CLUSTER_POLICY
from schedpolicy.api.times import parse_timestamp
from schedpolicy.policy.analysis.prediction import Predictor
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.dryrun import apiserver
from schedpolicy.policy.dryrun.preview import preview_assuming
from schedpolicy.policy.evaluation.enforcement import review_update
from schedpolicy.policy.objects.parse import Platform, read_update
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.variables import Namespace
from tests.policy import samples
from tests.policy.kit import CLASSES, HOME, bound, create, exception, index_of, message, outcome, pod, policy

LOW = "priorityClassNames: {allowed: [low], default: low}"
HIGH = "priorityClassNames: {allowed: [high]}"
POOL = "nodes: {matchLabels: {pool: a}}"
NO_SUCH_LABEL = "nodes: {matchLabels: {pool: $(namespace.labels.zone)}}"
DB = {"podSelector": {"matchLabels": {"app": "db"}}}
END = "2027-01-31T00:00:00Z"


def warnings(creation):
    return [remark.text for remark in creation.review.warnings]


CASES = {
    "replaces a rule": ([policy(LOW), exception(HIGH)], "priorityClassName: high", "admitted"),
    "does not merge with it": ([policy(LOW), exception(HIGH)], "priorityClassName: low", "denied"),
    "adds a rule": ([policy(POOL), exception(HIGH)], "priorityClassName: low", "denied"),
    "lifts a rule": ([policy(POOL), exception(lifted=["nodes"])], "nodeSelector: {pool: b}", "admitted"),
    "keeps the others": ([policy(f"{LOW}, {POOL}"), exception(HIGH)], "nodeSelector: {pool: b}", "denied"),
    "keeps other policies": ([policy(LOW), policy(LOW, "q"), exception(HIGH)], "priorityClassName: high", "denied"),
    "is not for a team's policy": ([policy(LOW, team=True), exception(HIGH)], "priorityClassName: high", "denied"),
    "another namespace": ([policy(LOW), exception(HIGH, namespaces=["b*"])], "priorityClassName: high", "denied"),
    "a pattern": ([policy(LOW), exception(HIGH, namespaces=["te*"])], "priorityClassName: high", "admitted"),
    "other pods": ([policy(LOW), exception(HIGH, **DB)], "priorityClassName: high", "denied"),
    "binds no more pods": ([policy(POOL, **DB), exception(HIGH)], "priorityClassName: low", "admitted"),
    "keeps the enforcement": ([policy(enforcement="warn"), exception(HIGH)], "priorityClassName: low", "admitted"),
    "has variables": (
        [policy(POOL), exception("nodes: {matchLabels: {pool: $(namespace)}}")],
        "nodeSelector: {pool: team-a}",
        "admitted",
    ),
    "a variable that does not resolve": ([policy(POOL), exception(NO_SUCH_LABEL)], "", "conflict"),
    "but only for its pods": ([policy(POOL), exception(NO_SUCH_LABEL, **DB)], "", "admitted"),
    "lifts one that does not resolve": ([policy(NO_SUCH_LABEL), exception(lifted=["nodes"])], "", "admitted"),
    "two that differ": ([policy(POOL), exception(LOW), exception(HIGH, "f")], "", "conflict"),
    "one lifts and one replaces": ([policy(), exception(POOL), exception(name="f", lifted=["nodes"])], "", "conflict"),
    "two that agree": (
        [
            policy(),
            exception("queues: {allowed: [a, b]}"),
            exception("queues: {allowed: [b, $(namespace.labels.team)]}", "f"),
        ],
        "",
        "admitted",
    ),
    "another alternative stands": (
        [policy(bindingMode="any"), policy(name="q", bindingMode="any"), exception(LOW), exception(HIGH, "f")],
        "",
        "admitted",
    ),
    "no pod can satisfy the result": (
        [policy(POOL), exception("nodeSelectors: {required: {pool: [b]}}")],
        "",
        "conflict",
    ),
    "an invalid one": ([policy(LOW), exception(HIGH, expires="soon")], "priorityClassName: high", "denied"),
    "one that contradicts itself": ([policy(), exception("priority: {min: 2, max: 1}")], "", "admitted"),
}


@pytest.mark.parametrize(("manifests", "fragment", "expected"), CASES.values(), ids=CASES)
def test_verdicts_and_their_prediction(manifests, fragment, expected):
    creation = create(manifests, fragment)
    assert outcome(creation) == expected
    if expected == "conflict":
        names = tuple(each["metadata"]["name"] for each in manifests[1:])
        assert [conflict.exceptions for conflict in creation.review.verdict.conflicts] == [names]
        predicted = Predictor(Classes(CLASSES)).predict(bound(manifests), HOME.name)
        assert [each.conflict for each in predicted] == creation.review.verdict.conflicts


def test_defaults_are_replaced_too():
    assert "priorityClassName" not in create([policy(LOW), exception(HIGH)]).stored["spec"]
    assert create([policy(), exception(LOW)]).stored["spec"]["priorityClassName"] == "low"


def test_a_policy_under_an_exception_equals_the_policy_written_out():
    rng, compared = random.Random(3), 0
    cluster = apiserver.Cluster(Classes(map(PriorityClass.parse, samples.CLASSES)))
    for _ in range(120):
        first, *others = (samples.policy(rng, f"p{n}", HOME.name) for n in range(rng.randint(1, 3)))
        if first["kind"] != CLUSTER_POLICY:
            continue
        granted = samples.exception(rng, "e", first)
        granted["spec"].pop("podSelector", None)
        kept = {name: rule for name, rule in first["spec"]["rules"].items() if name not in granted["spec"]["lifted"]}
        written = first | {"spec": first["spec"] | {"rules": kept | granted["spec"]["rules"]}}
        sample = samples.pod(rng, "x", HOME.name)
        one, other = (
            apiserver.create(sample, bound([*own, *others]), cluster) for own in ([first, granted], [written])
        )
        assert (outcome(one), one.stored) == (outcome(other), other.stored)
        compared += 1
    assert compared > 60


def test_the_warning_names_only_what_the_pod_needs():
    manifests = [policy(f"{LOW}, tolerations: {{allowed: []}}"), exception(name="spare", lifted=["tolerations"])]
    manifests += [exception(name="short", lifted=["priorityClassNames"], expires="2026-01-01T00:00:00Z")]
    manifests += [exception(name="long", lifted=["priorityClassNames"], expires="2027-01-31T01:00:00+01:00")]
    assert warnings(create(manifests, "priorityClassName: low")) == []
    assert warnings(create(manifests, "priorityClassName: high")) == [
        f"admitted only through SchedulingPolicyException/long to SchedulingPolicy/p; the exception expires at {END}"
    ]


def test_a_denial_says_where_the_rule_comes_from():
    text = message(create([policy(LOW), exception(HIGH)], "priorityClassName: low"))
    assert "SchedulingPolicy/p, rule priorityClassNames (from SchedulingPolicyException/e): " in text


def test_it_ends_exactly_at_its_time_and_returns_if_the_clock_does():
    index, end = index_of([policy(LOW), exception(HIGH, expires=END)]), parse_timestamp(END)
    seen = []
    for now in (end - 1, end, end + 1, end - 1):
        seen.append((len(index.set_time(now)), len(index.bound(HOME)[0].exceptions)))
    assert seen == [(0, 1), (1, 0), (0, 0), (1, 1)]


@pytest.mark.parametrize(("before", "after", "admitted"), [("db", "web", False), ("web", "db", True)])
def test_each_version_of_an_updated_pod_is_matched_by_its_own_labels(before, after, admitted):
    old, new = (pod(f"labels: {{app: {app}}}, priorityClassName: high") for app in (before, after))
    review = review_update(*read_update(old, new, HOME.name, Platform()), bound([policy(LOW), exception(HIGH, **DB)]))
    assert review.verdict.admitted == admitted


def test_an_unknown_class_is_not_judged_by_an_exceptions_range():
    policies = bound([policy(), exception("priority: {min: 5}")])
    seen = preview_assuming(
        pod("priorityClassName: new"), HOME.name, policies, apiserver.Cluster(Classes()), any_class=True
    )
    assert (seen.creation.admitted, seen.assumed_class) == (True, "new")


def test_prediction_tries_pairs_of_selectors_and_sees_a_cure():
    def predicted(*manifests):
        found = Predictor(Classes(CLASSES)).predict(bound(manifests), HOME.name)
        return [(each.conflict.exceptions, str(each.witness)) for each in found]

    batch, web = ({"podSelector": {"matchLabels": labels}} for labels in ({"tier": "batch"}, {"app": "web"}))
    assert predicted(policy(), exception(LOW, **DB), exception(HIGH, "f", **web)) == []
    assert predicted(policy(), exception(LOW, **DB), exception(HIGH, "f", **batch)) == [
        (("e", "f"), "a pod labelled app=db,tier=batch")
    ]
    clash = policy(POOL), policy("nodes: {matchLabels: {pool: b}}", "q")
    assert predicted(*clash) == [((), "a plain pod")]
    assert predicted(*clash, exception(lifted=["nodes"])) == []


@pytest.mark.parametrize(
    ("applied", "expected"),
    [
        (exception(HIGH, "f"), "under SchedulingPolicyException/e, SchedulingPolicyException/f, rule priorityClassN"),
        (exception(HIGH), None),
        (exception(HIGH, "f", policy="typo"), 'spec.policy: there is no SchedulingPolicy "typo"'),
        (exception(HIGH, "f", expires="2020-01-01T00:00:00Z"), "spec.expires: has passed"),
        (exception(name="f", lifted=["queues"]), "spec.lifted: SchedulingPolicy/p has no rule queues"),
        (exception(HIGH, "f", namespaces=["other"]), "spec.namespaces: SchedulingPolicy/p binds none of these"),
    ],
)
def test_warnings_on_apply(applied, expected):
    index = index_of([policy(POOL, excludedNamespaces=["other"]), exception(LOW)], parse_timestamp(END))
    found = policy_warnings(applied, index, [HOME, Namespace("other", {})], Classes(CLASSES), seconds=60)
    assert [expected in text for text in found] == [True] if expected else not found


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (exception("nodes: null"), "spec.rules.nodes: is null; to drop the policy's rule, list it under spec.lifted"),
        (exception("nodes: {}"), "spec.rules.nodes: is empty; to drop"),
        (exception(), "spec: needs rules or lifted"),
        (exception(lifted=["node"]), 'spec.lifted[0]: "node" is not one of'),
        (exception(POOL, lifted=["nodes"]), "spec.lifted[0]: structural conflict with spec.rules.nodes"),
        (exception("queues: {denied: [a], default: a}"), "spec.rules.queues.default: structural conflict"),
        (exception(POOL, namespaces=[]), "spec.namespaces: is empty"),
        (exception(POOL, reason=" "), "spec.reason: is empty"),
        (exception(POOL, expires="2027-01-31T00:00:00"), "is not a time with its zone"),
        (exception(POOL, expires="2027-02-30T00:00:00Z"), "is not a time with its zone"),
        (exception(POOL, podSelector={"matchLabels": {"schedpolicy.dev/queue": "a"}}), "may not use the label"),
        (policy(message="one\ntwo"), "spec.message: must be one line"),
    ],
)
def test_refusals(manifest, expected):
    (problem,) = policy_problems(manifest, Platform())
    assert expected in str(problem)


def test_a_message_is_added_to_what_its_policy_causes():
    silent = policy("tolerations: {allowed: []}", "q", message="Unrelated.")
    lines = message(create([policy(LOW, message="Ask us."), silent], "priorityClassName: high")).splitlines()
    assert lines[1:] == ["SchedulingPolicy/p says: Ask us."]
    tie = [policy(LOW, message="Ask us."), policy("priorityClassNames: {default: high}", "q")]
    assert message(create(tie)).endswith("SchedulingPolicy/p says: Ask us.")
    for fragment in ("", "priorityClassName: high"):
        (text,) = warnings(create([policy(LOW, enforcement="warn", message="Ask us."), silent], fragment))
        assert text.endswith(" (Ask us.)")
