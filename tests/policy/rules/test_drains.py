"""The rules on run times and against what holds up a drain, and the objects beside pods that rules judge."""

import pytest

from schedpolicy.api.taints import Toleration
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.dryrun.apiserver import Cluster
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.dryrun.repair import repair
from schedpolicy.policy.evaluation.budgets import budget_policies, review_budget
from schedpolicy.policy.evaluation.evaluate import validate_update
from schedpolicy.policy.evaluation.pod_groups import pod_group_policies, review_pod_group
from schedpolicy.policy.objects.parse import Platform, read_update
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from tests.policy.kit import CLASSES, HOME, bound, create, exception, fields, outcome, pod, policy
from tests.policy.objects import selecting, workload

DEADLINE = "activeDeadlineSeconds: {max: 600}"
GRACE = "terminationGracePeriodSeconds: {max: 10}"
STAY = "tolerationSeconds: {max: 900}"
NO_BLOCKERS = "evictionBlockers: {allowed: []}"
LOST = "key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute"
DISRUPT, SAFE = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
PREFER = "descheduler.alpha.kubernetes.io/prefer-no-eviction"


def annotated(key, value):
    return {"annotations": {key: value}}


@pytest.mark.parametrize(
    ("rules", "fragment", "admitted"),
    [
        (DEADLINE, "", False),
        (DEADLINE, "activeDeadlineSeconds: 600, restartPolicy: Always", True),
        (DEADLINE, "activeDeadlineSeconds: 601", False),
        ("activeDeadlineSeconds: {max: 600, default: 60}", "", True),
        (GRACE, "", True),
        (GRACE, "terminationGracePeriodSeconds: 30", True),
        (GRACE, "terminationGracePeriodSeconds: 31", False),
        ("tolerationSeconds: {max: 0}", "", True),
        (STAY, f"tolerations: [{{{LOST}, tolerationSeconds: 900}}]", True),
        (STAY, f"tolerations: [{{{LOST}, tolerationSeconds: 901}}]", False),
        (STAY, f"tolerations: [{{{LOST}}}]", False),
        (STAY, "tolerations: [{key: node.kubernetes.io/not-ready}]", False),
        (STAY, "tolerations: [{key: node.kubernetes.io/not-ready, value: other}]", True),
        (STAY, "tolerations: [{operator: Exists}]", False),
        (STAY, "tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 901}]", False),
        (STAY, "tolerations: [{operator: Exists, effect: NoSchedule}, {key: spot, operator: Exists}]", True),
        *((NO_BLOCKERS, annotated(DISRUPT, value), False) for value in ("true", "30m", "0.5h", "1h30m", "+9999h")),
        *((NO_BLOCKERS, annotated(DISRUPT, value), True) for value in ("false", "True", "", "0s", "-1h", "15")),
        (NO_BLOCKERS, annotated("karpenter.sh/do-not-evict", "true"), False),
        *((NO_BLOCKERS, annotated(SAFE, value), value == "true") for value in ("true", "false", "on-completion")),
        *((NO_BLOCKERS, annotated(PREFER, value), False) for value in ("true", "false", "")),
        ("evictionBlockers: {allowed: [karpenter.sh/*]}", annotated(DISRUPT, "true"), True),
        ("evictionBlockers: {denied: [PodDisruptionBudget]}", annotated(DISRUPT, "true"), True),
    ],
)
def test_verdict(rules, fragment, admitted):
    assert outcome(create([policy(rules)], fragment)) == ("admitted" if admitted else "denied")


def seen(manifest, rules, **cluster):
    return preview(manifest, HOME.name, bound([policy(rules)]), Cluster(Classes(), **cluster))


def test_only_the_daemon_set_controllers_own_tolerations_last_for_ever():
    assert seen(workload("DaemonSet"), STAY).creation.admitted
    assert not seen(workload("DaemonSet", tolerations=[{"operator": "Exists"}]), STAY).creation.admitted


def test_a_longer_stay_that_the_platform_adds_is_allowed():
    added = fields(f"{LOST}, tolerationSeconds: 3600")
    platform = Platform(frozenset({Toleration.parse(added)}))
    assert seen(workload(tolerations=[added]), STAY, platform=platform).creation.admitted


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("activeDeadlineSeconds: {max: 60, default: 120}", "conflict with spec.rules.activeDeadlineSeconds.max"),
        (f"{STAY}, tolerations: {{default: [{{{LOST}}}]}}", "conflict with spec.rules.tolerationSeconds.max"),
        ("evictionBlockers: {allowed: [karpenter.sh/do-not-evict], denied: [karp*]}", "both allowed and denied"),
        ("evictionBlockers: {denied: [do-not-disrupt]}", "matches none of karpenter.sh/do-not-disrupt"),
        ("activeDeadlineSeconds: {max: 0}", "must be at least 1"),
    ],
)
def test_refusal(rules, words):
    (problem,) = policy_problems(policy(rules), Platform())
    assert words in str(problem)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (DEADLINE, "activeDeadlineSeconds: {default: 601}"),
        ("activeDeadlineSeconds: {default: 1}", "activeDeadlineSeconds: {default: 2}"),
        (STAY, "tolerations: {default: [{operator: Exists}]}"),
    ],
)
def test_a_default_that_another_policy_forbids_is_a_conflict(one, other):
    assert outcome(create([policy(one), policy(other, "q")])) == "conflict"


@pytest.mark.parametrize(
    ("rules", "old", "new", "admitted"),
    [
        (NO_BLOCKERS, annotated(SAFE, "true"), annotated(SAFE, "false"), False),
        (NO_BLOCKERS, annotated(DISRUPT, "true"), annotated(DISRUPT, "1h"), True),
        (STAY, f"tolerations: [{{{LOST}, tolerationSeconds: 300}}]", f"tolerations: [{{{LOST}}}]", False),
        (DEADLINE, "", "activeDeadlineSeconds: 9999, labels: {a: b}", True),
    ],
)
def test_update(rules, old, new, admitted):
    pods = read_update(pod(old), pod(new), HOME.name, Platform())
    assert validate_update(*pods, bound([policy(rules)])).admitted == admitted


@pytest.mark.parametrize(
    ("manifest", "rules", "steps"),
    [
        (workload("CronJob"), DEADLINE, ["set spec.activeDeadlineSeconds to 600"]),
        *((workload(kind), DEADLINE, []) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
        (workload(terminationGracePeriodSeconds=99), GRACE, ["set spec.terminationGracePeriodSeconds to 30"]),
        (workload(tolerations=[fields(LOST)]), STAY, ["set spec.tolerations[0].tolerationSeconds to 900"]),
        (pod(annotated(SAFE, "false")), NO_BLOCKERS, [f'remove metadata.annotations["{SAFE}"]: "false"']),
        (workload(nodeName="n"), "queues: {default: q}", ['remove spec.nodeName: "n"']),
    ],
)
def test_suggested_change(manifest, rules, steps):
    found = repair(seen(manifest, rules), lambda changed: seen(changed, rules).creation.admitted)
    assert [step.describe() for step in found or ()] == steps


def budget_admitted(manifests, spec, old=None):
    policies = budget_policies(bound(manifests))
    return review_budget({"spec": fields(spec)}, HOME.name, policies, old and {"spec": fields(old)}).verdict.admitted


@pytest.mark.parametrize("spec", ["maxUnavailable: 0", "maxUnavailable: 0%", "minAvailable: 100%"])
def test_a_budget_that_allows_no_eviction_is_denied_unless_it_was_so(spec):
    assert not budget_admitted([policy(NO_BLOCKERS)], spec)
    assert not budget_admitted([policy(NO_BLOCKERS)], spec, old="maxUnavailable: 1")
    assert budget_admitted([policy(NO_BLOCKERS)], spec, old="minAvailable: 100%")


@pytest.mark.parametrize("spec", ["", "maxUnavailable: 10", "maxUnavailable: 10%", "minAvailable: 100"])
def test_another_budget_is_admitted(spec):
    assert budget_admitted([policy(NO_BLOCKERS)], spec)


UNLABELLED = {"podSelector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}}


@pytest.mark.parametrize(
    ("manifests", "admitted"),
    [
        ([policy(NO_BLOCKERS, team=True)], False),
        ([policy(f"evictionBlockers: {{allowed: [Pod*]}}, {DEADLINE}")], True),
        ([policy(NO_BLOCKERS, **UNLABELLED)], True),
        ([policy(NO_BLOCKERS, bindingMode="any")], True),
        ([policy(NO_BLOCKERS, enforcement="warn")], True),
        ([policy(NO_BLOCKERS), exception(lifted=["evictionBlockers"])], True),
        ([policy(NO_BLOCKERS), exception(lifted=["evictionBlockers"], **UNLABELLED)], False),
    ],
)
def test_who_judges_a_budget(manifests, admitted):
    assert budget_admitted(manifests, "maxUnavailable: 0") == admitted


LOW, HIGH = (f"priorityClassNames: {{required: [{name}]}}" for name in ("low", "high"))


@pytest.mark.parametrize(
    ("manifests", "name", "admitted"),
    [
        ([policy(LOW)], "high", False),
        ([policy(f"{LOW}, {DEADLINE}")], "low", True),
        ([policy(LOW)], None, True),
        ([policy(LOW)], "filled-in", True),
        ([policy("priority: {max: 100}")], "high", False),
        ([policy(LOW, **selecting(a="b"))], "high", True),
        ([policy(LOW, bindingMode="any")], "high", False),
        ([policy(LOW, bindingMode="any"), policy(HIGH, "q", bindingMode="any", **selecting(a="b"))], "high", True),
    ],
)
def test_a_pod_groups_class_is_judged(manifests, name, admitted):
    group = {"metadata": {"managedFields": [{"fieldsV1": {"f:spec": {}}}]}, "spec": {"priorityClassName": name}}
    classes = Classes([*CLASSES, PriorityClass("filled-in", 5, global_default=True)])
    review = review_pod_group(group, HOME.name, pod_group_policies(bound(manifests)), classes)
    assert review.verdict.admitted == admitted
