"""The rule deviceClasses, and selectors that see claims and take patterns."""

import random
from itertools import combinations

import pytest

from schedpolicy.api.claims import CLAIM, CLASS_RESOURCE, TEMPLATE, ClaimName, GivenClaims
from schedpolicy.api.names import API_VERSION
from schedpolicy.policy.analysis.breaches import of_running
from schedpolicy.policy.analysis.impact import Running
from schedpolicy.policy.analysis.prediction import Predictor
from schedpolicy.policy.analysis.validation import compile_exception, policy_problems
from schedpolicy.policy.analysis.witnesses import labels_for, target_of, witness_pods
from schedpolicy.policy.dryrun.apiserver import Cluster
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.evaluation.claims import claim_policies, review_claim
from schedpolicy.policy.evaluation.messages import denial
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import compile_policy
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.variables import Namespace
from tests.policy.objects import CLASSES, bound, claim, claiming, policy, selecting, team_policy, workload

SMALL_ONLY = {"deviceClasses": {"allowed": ["small-*"], "denied": ["small-secret"]}}
PLAIN_NODES = {"nodes": {"matchLabels": {"pool": "plain"}}}
NO_GPU = {"absent": ["nvidia.com/*", f"{CLASS_RESOURCE}large-gpu"]}
EXISTING = {
    ClaimName(CLAIM, "main", "small"): ("small-gpu",),
    ClaimName(CLAIM, "main", "large"): ("large-gpu",),
    ClaimName(TEMPLATE, "main", "either"): ("large-gpu", "small-gpu"),
}


def judged(manifest, *policies, **labels):
    return review_claim(manifest["kind"], manifest, "main", claim_policies(bound(*policies, **labels)))


CLAIMS = GivenClaims(EXISTING)


def created(manifest, *policies, claims=CLAIMS):
    return preview(manifest, "main", bound(*policies), Cluster(CLASSES, claims=claims)).creation


@pytest.mark.parametrize("kind", [CLAIM, TEMPLATE])
@pytest.mark.parametrize(
    ("requests", "admitted"),
    [
        ([], True),
        (["small-gpu", ["small-a", "small-b"]], True),
        (["small-gpu", "large-gpu"], False),
        (["small-secret"], False),
        ([["small-gpu", "large-gpu"]], False),
    ],
)
def test_every_class_of_a_claim_is_judged(kind, requests, admitted):
    assert judged(claim(kind, "c", *requests), team_policy("p", SMALL_ONLY)).verdict.admitted == admitted


def test_a_denial_names_the_field():
    assert denial(judged(claim(TEMPLATE, "c", ["small-a", "big"]), policy("p", SMALL_ONLY)).verdict, TEMPLATE) == (
        "the ResourceClaimTemplate breaks scheduling policy: SchedulingPolicy/p, rule deviceClasses: "
        'spec.spec.devices.requests[0].firstAvailable[1].deviceClassName is "big"; allowed: small-*'
    )


def test_the_rules_for_pods_do_not_judge_a_claim():
    for_pods = {"queues": {"required": ["$(namespace.labels.absent)"]}, "priority": {"min": 5}} | PLAIN_NODES
    policies = policy("p", SMALL_ONLY | for_pods), policy("q", for_pods, bindingMode="any"), policy("r", {"typo": {}})
    assert judged(claim(CLAIM, "c", "small-gpu"), *policies).verdict.admitted
    assert not judged(claim(CLAIM, "c", "large-gpu"), *policies).verdict.admitted


def test_a_rule_that_cannot_be_read_admits_no_claim():
    own, wanted = (
        policy("p", {"deviceClasses": {"allowed": ["$(namespace.labels.team)-*"]}}),
        claim(CLAIM, "c", "a-gpu"),
    )
    assert judged(wanted, own, team="a").verdict.admitted
    assert judged(wanted, own).verdict.conflicts
    invalid = policy("p", {"deviceClasses": {"allowed": ["a-*"]}}, **selecting(app="x"))
    assert "the policy is invalid" in denial(judged(wanted, invalid).verdict)


@pytest.mark.parametrize(
    "change", [{"lifted": ["deviceClasses"]}, {"rules": {"deviceClasses": {"allowed": ["large*"]}}}]
)
def test_an_exception_applies_to_claims(change):
    policies, wanted = [compile_policy(policy("p", SMALL_ONLY))], claim(CLAIM, "c", "large-gpu")
    spec = {"policy": "p", "namespaces": ["main"], "reason": "A trial."} | change
    granted = {"apiVersion": API_VERSION, "metadata": {"name": "trial"}, "spec": spec}
    index = PolicyIndex(policies, [compile_exception(granted)])
    verdict, (warning,), _ = review_claim(CLAIM, wanted, "main", claim_policies(index.bound(Namespace("main", {}))))
    assert (verdict.admitted, "only through SchedulingPolicyException/trial" in warning.text) == (True, True)
    assert "beside deviceClasses" in str(compile_exception(granted | {"spec": spec | selecting(app="x")}).invalid)


@pytest.mark.parametrize(("enforcement", "remarks"), [("warn", (1, 0)), ("audit", (0, 1))])
def test_a_rule_that_is_not_enforced_only_remarks(enforcement, remarks):
    review = judged(claim(CLAIM, "c", "large-gpu"), policy("p", SMALL_ONLY, enforcement=enforcement))
    assert (review.verdict.admitted, len(review.warnings), len(review.audits)) == (True, *remarks)


@pytest.mark.parametrize(
    ("rules", "spec", "problem"),
    [
        (SMALL_ONLY, selecting(app="x"), "podSelector"),
        (SMALL_ONLY, {"resourceSelector": NO_GPU}, "resourceSelector"),
        (SMALL_ONLY, {"bindingMode": "any"}, "bindingMode"),
        ({"deviceClasses": {"allowed": ["a"], "denied": ["*"]}}, {}, "structural conflict"),
        ({"deviceClasses": {"default": "a"}}, {}, "unknown field"),
        ({}, {"resourceSelector": {"present": ["x.io/a*"], "absent": ["x.io/*"]}}, "both present and absent"),
        ({}, {"resourceSelector": {"present": ["x.io/*/a"]}}, "not a pattern"),
        ({}, {"resourceSelector": {"present": [f"{CLASS_RESOURCE}Big"]}}, "not an object name"),
        (
            {},
            {"resourceSelector": {"present": ["x.io/*", CLASS_RESOURCE + "a." * 50 + "io"], "absent": ["x.io/a"]}},
            "",
        ),
    ],
)
def test_which_policies_are_refused(rules, spec, problem):
    found = policy_problems(policy("p", rules, **spec), Platform())
    assert [problem in str(each) for each in found] == [True] * bool(problem)


@pytest.mark.parametrize(
    ("spec", "admitted"),
    [
        (claiming(["small", "not-yet"]), True),
        (claiming(["small", "large"]), False),
        (claiming(templates=["either"]), False),
        ({"containers": [{"resources": {"limits": {f"{CLASS_RESOURCE}large-gpu": 1}}}]}, False),
    ],
)
def test_a_pod_is_judged_by_the_claims_that_exist(spec, admitted):
    assert created(workload(**spec), policy("p", SMALL_ONLY)).admitted == admitted


@pytest.mark.parametrize(
    ("spec", "confined"),
    [
        ({}, True),
        (claiming(["small"]), True),
        (claiming(["small", "large"]), False),
        (claiming(templates=["either"]), False),
        ({"containers": [{"resources": {"limits": {"nvidia.com/mig-1g.5gb": 1}}}]}, False),
    ],
)
def test_a_selector_sees_claims_and_takes_patterns(spec, confined):
    creation = created(workload(**spec), policy("p", PLAIN_NODES, resourceSelector=NO_GPU))
    assert (creation.admitted, bool(creation.edits)) == (True, confined)


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        ({"resourceSelector": NO_GPU}, "denied"),
        ({"resourceSelector": {"present": ["deviceclass.*"]}, "bindingMode": "any"}, "denied"),
        ({"resourceSelector": {"present": [f"{CLASS_RESOURCE}a"]}, "enforcement": "warn"}, "warned"),
        ({"resourceSelector": NO_GPU} | selecting(app="other"), "admitted"),
        ({"resourceSelector": {"absent": ["nvidia.com/*"]}}, "admitted"),
    ],
)
def test_a_missing_claim_matters_only_to_a_selector_that_names_a_class(spec, outcome):
    others = policy("free", {}, bindingMode="any")
    creation = created(workload(**claiming(["small"], ["gone"])), policy("p", PLAIN_NODES, **spec), others)
    verdict, warnings, _ = creation.review
    assert ("denied" if not verdict.admitted else "warned" if warnings else "admitted") == outcome
    if outcome != "admitted":
        assert "ResourceClaimTemplate/gone does not exist" in (warnings[0].text if warnings else denial(verdict))
        assert not creation.edits


def test_claims_are_not_looked_up_unless_a_policy_reads_them():
    assert created(workload(**claiming(["small"])), policy("p", PLAIN_NODES), claims=pytest.fail).admitted


@pytest.mark.parametrize(("made", "breaks"), [("small", False), ("large", True), ("gone", True)])
def test_a_stored_pod_has_the_claim_that_was_made_for_it_whatever_its_template_says_now(made, breaks):
    status = {"resourceClaimStatuses": [{"name": "either", "resourceClaimName": made}]}
    manifest, policies = workload(**claiming(templates=["either"])) | {"status": status}, bound(policy("p", SMALL_ONLY))
    standing = of_running(Running.read(manifest, Platform()).with_claims(manifest, policies, CLAIMS), policies, CLASSES)
    assert [impact.outcome for impact in standing.breaches] == ["denied"] * breaks


def test_witnesses_meet_the_selectors_that_some_pod_could():
    rng, entries = random.Random(1), ["a.io/x", "a.io/xy", "a.io/x*", "a.io/*", "b.io/x", "*"]
    names = ["a.io/x", "a.io/xy", "a.io/xz", "a.io/z", "b.io/x", "c.io/z"]
    pods = [PolicyPod(resources=frozenset(some)) for size in range(5) for some in combinations(names, size)]
    for _ in range(200):
        selectors = ({part: rng.sample(entries, rng.randint(0, 2)) for part in ("present", "absent")} for _ in range(3))
        manifests = (policy(f"p{n}", {}, resourceSelector=selector) for n, selector in enumerate(selectors))
        policies = [each for each in bound(*manifests) if not each.invalid]
        for one, other in combinations(policies, 2):
            could = any(one.binds_pod(pod) and other.binds_pod(pod) for pod in pods)
            assert (labels_for((*target_of(one), *target_of(other))) is not None) == could
        for met, witness in witness_pods(list(map(target_of, policies))).items():
            assert met == sum(each.binds_pod(witness.pod("", CLASSES)) << n for n, each in enumerate(policies))


def test_a_clash_between_a_pattern_and_a_name_is_predicted():
    wide = policy("wide", {"queues": {"default": "a"}}, resourceSelector={"present": ["nvidia.com/*"]})
    narrow = policy("narrow", {"queues": {"default": "b"}}, resourceSelector={"present": ["nvidia.com/gpu"]})
    apart = policy("apart", {"queues": {"default": "c"}}, resourceSelector={"absent": ["nvidia.*"]})
    (found,) = Predictor(CLASSES).predict(bound(wide, narrow, apart), "main")
    assert str(found.witness) == "a pod requesting nvidia.com/gpu"
