"""A namespace's findings as a PolicyReport of Kubernetes' policy working group, or its successor in OpenReports."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import orjson

from schedpolicy.api.names import Json
from schedpolicy.inspection.findings import Finding, Workload
from schedpolicy.kube.paths import API_VERSIONS
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.evaluation.messages import with_messages
from schedpolicy.policy.model import Policy, PolicyId

KINDS = ("wgpolicyk8s.io/v1alpha2", "PolicyReport"), ("openreports.io/v1alpha1", "Report")  # with the same fields
MAX_BYTES = 1_000_000  # of results; etcd takes 1.5 MiB
MAX_MESSAGE = 2048


def policy_report(findings: Counter[Finding], policies: Sequence[Policy]) -> Json | None:
    """Returns a report's fields beside its metadata, or None without a breach. Results that do not fit count."""
    grouped = defaultdict[tuple[Workload, PolicyId, str], list[Finding]](list)
    for finding in sorted(findings):
        checkpoint()
        for point in {fault[:2] for fault in finding.impact.faults}:
            grouped[finding.workload, *point].append(finding)
    if not grouped:
        return None
    results, size, by_id = [], 0, {policy.id: policy for policy in policies}
    for workload, policy_id, rule in sorted(grouped):
        checkpoint()
        found = grouped[workload, policy_id, rule]
        result = _result(by_id[policy_id], rule, found, sum(findings[finding] for finding in found))
        if (size := size + len(orjson.dumps(result))) > MAX_BYTES:
            break
        results.append(result)
    return {"summary": {"pass": 0, "fail": len(grouped), "warn": 0, "error": 0, "skip": 0}, "results": results}


def _result(policy: Policy, rule: str, findings: Sequence[Finding], pods: int) -> Json:
    workload = findings[0].workload
    texts = {fault.text for finding in findings for fault in finding.impact.faults if fault[:2] == (policy.id, rule)}
    risks = sorted({risk.name for finding in findings for risk in finding.risks if policy.id in risk.policies})
    version = {"apiVersion": API_VERSIONS[workload.kind]} if workload.kind in API_VERSIONS else {}
    return {
        "source": "schedpolicy",
        "policy": "/".join(filter(None, policy.id)),
        "rule": rule,
        "result": "fail",
        "message": with_messages("\n".join(sorted(texts))[:MAX_MESSAGE], [policy.id], {policy.id: policy.message}),
        "resources": [version | workload._asdict()],
        "properties": {"enforcement": policy.enforcement, "pods": str(pods), "nextPod": findings[0].outcome}
        | ({"risks": ", ".join(risks)} if risks else {}),
    }
