"""`eval` with device claims among its files."""

import pytest

from schedpolicy.api.claims import CLAIM, TEMPLATE
from tests.policy.objects import claim, claiming, policy, workload

POLICIES = [
    policy("small", {"deviceClasses": {"allowed": ["small-*"]}}),
    policy("gpus", {"queues": {"default": "gpus"}}, resourceSelector={"present": ["deviceclass.*"]}),
]


def test_claims_get_a_verdict_and_count_for_the_pods_that_name_them(cli):
    jobs = [workload("Job", name, **claiming(templates=[name])) for name in ("small", "large", "absent")]
    claims = [claim(TEMPLATE, "small", "small-gpu"), claim(TEMPLATE, "large", "large-gpu")]
    ran = cli("eval -p policies.yaml work.yaml -o json", policies=POLICIES, work=jobs + claims)
    results = ran.json["results"]
    assert (ran.code, ran.json["skippedKinds"]) == (1, [])
    assert [result["admitted"] for result in results] == [True, False, False, True, False]
    assert results[0]["changes"] == ['SchedulingPolicy/gpus set queue "gpus"']
    assert "add ResourceClaimTemplate/absent to the files" in results[2]["notes"][0]


@pytest.mark.parametrize(
    ("devices", "problem"),
    [
        ({"request": []}, 'did you mean "requests"'),
        ({"requests": [{"exactyl": {}}]}, "needs the field exactly"),
        ({"requests": [{"firstAvailable": "large-gpu"}]}, "must be a list"),
    ],
)
def test_a_claim_that_cannot_be_read_is_an_error(cli, devices, problem):
    ran = cli("eval -p policies.yaml c.yaml", policies=POLICIES, c=[claim(CLAIM, "c") | {"spec": {"devices": devices}}])
    assert (ran.code, problem in ran.err, "c.yaml:" in ran.err) == (2, True, True)
