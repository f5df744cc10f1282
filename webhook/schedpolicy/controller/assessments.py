"""Adds the namespaces' reports up, to each policy's violations and risks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from schedpolicy.inspection.auditor import Auditor
from schedpolicy.inspection.findings import Finding, Risk, Workload
from schedpolicy.inspection.risks.ranks import Ranks
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.model import Policy, PolicyId

Risks = dict[PolicyId, list[str]]  # each as a line, such as "no-node: Deployment shop/web: ..."


class NamespaceReport(NamedTuple):
    """What is kept of one namespace's scan."""

    violations: Counter[PolicyId]  # the number of workloads that break each policy
    risks: Risks  # all but `outranks`, which takes the `ranks` of every namespace
    ranks: Ranks
    nodes: frozenset[str]  # those whose labels a pod's standing depends on

    @classmethod
    def of(cls, auditor: Auditor, findings: Iterable[Finding], policies: Iterable[Policy]) -> "NamespaceReport":
        broken = {(finding.workload, policy) for finding in findings for policy in finding.impact.policies}
        risks = _by_policy((key[0], risk) for key, found in sorted(auditor.risks().items()) for risk in found)
        # A policy is not called safe for a workload that it could not be tried on.
        for policy in (each for each in policies if each.enforcement != "enforce" and auditor.unjudged):
            risks.setdefault(policy.id, []).append(f"not-judged: {min(auditor.unjudged).in_full}")
        return cls(Counter(policy for _, policy in broken), risks, auditor.ranks(), frozenset(auditor.nodes_read))


class Totals:
    """Owns each namespace's latest report. The violations always add up to theirs; the risks do when they are read."""

    def __init__(self) -> None:
        self.reports: dict[str, NamespaceReport] = {}
        self.violations = Counter[PolicyId]()
        self._risks: Mapping[PolicyId, tuple[str, ...]] | None = None

    def put(self, namespace: str, report: NamespaceReport | None) -> bool:
        """Takes a namespace's new report, or with None forgets its last. Returns whether its risks have changed."""
        if before := self.reports.pop(namespace, None):
            self.violations -= before.violations
        if report:
            self.reports[namespace] = report
            self.violations.update(report.violations)
        changed = not (before and report and (before.risks, before.ranks) == (report.risks, report.ranks))
        self._risks = None if changed else self._risks
        return changed

    def risks(self) -> Mapping[PolicyId, tuple[str, ...]]:
        if self._risks is None:
            found, ranks = defaultdict[PolicyId, list[str]](list), Ranks()
            for _, report in sorted(self.reports.items()):
                ranks.contenders |= report.ranks.contenders
                ranks.laggards |= report.ranks.laggards
                for policy, lines in report.risks.items():
                    found[policy] += lines
            # A team reads its own policy's status, which therefore names no other namespace's workload.
            for of_team in (False, True):
                outranking = ((each.workload, risk) for each, risk in ranks.risks(discreet=of_team))
                for policy, lines in _by_policy(outranking).items():
                    if bool(policy.namespace) == of_team:
                        found[policy] += lines
            self._risks = {policy: tuple(lines) for policy, lines in found.items()}
        return self._risks


def _by_policy(risks: Iterable[tuple[Workload, Risk]]) -> Risks:
    """Words a line for each policy, workload and name of a risk."""
    lines = defaultdict[PolicyId, dict[tuple[Workload, str], str]](dict)
    for workload, risk in risks:
        checkpoint()
        for policy in risk.policies:
            lines[policy].setdefault((workload, risk.name), f"{risk.name}: {workload.in_full}: {risk.text}")
    return {policy: list(own.values()) for policy, own in lines.items()}
