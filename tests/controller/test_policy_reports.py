from collections import Counter

import orjson

from schedpolicy.controller.policy_reports import MAX_BYTES, policy_report
from schedpolicy.inspection.findings import Finding, Workload
from schedpolicy.policy.analysis.breaches import impact_of
from schedpolicy.policy.analysis.impact import Fault
from tests.policy.kit import bound, policy

POLICIES = bound([policy()])
P = POLICIES[0].id


def finding(name, *faults):
    return Finding(
        Workload("team-a", "Rollout", name), impact_of("denied", False, (Fault(P, *f) for f in faults)), False
    )


def test_a_workload_has_one_result_for_each_rule():
    findings = Counter({finding("a", ("queues", "x"), ("nodes", "y")): 2, finding("a", ("queues", "z")): 3})
    results = policy_report(findings, POLICIES)["results"]
    assert [(r["rule"], r["message"], r["properties"]["pods"]) for r in results] == [
        ("nodes", "y", "2"),
        ("queues", "x\nz", "5"),
    ]


def test_a_report_fits_in_etcd_and_counts_what_it_leaves_out():
    report = policy_report(Counter(finding(f"w{n}", ("nodes", "long " * 1000)) for n in range(1000)), POLICIES)
    assert report["summary"]["fail"] == 1000
    assert 0.9 * MAX_BYTES < len(orjson.dumps(report)) < 1.1 * MAX_BYTES
