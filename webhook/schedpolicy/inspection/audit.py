"""The workloads that break today's policies, or that proposed ones would deny or change."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.inspection import live
from schedpolicy.inspection.auditor import Auditor, Finding, Workload
from schedpolicy.inspection.world import POLICY_KINDS, World, is_ours, placed
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.manifests.files import Manifest
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import PolicyId


class Report(NamedTuple):
    pods: int  # how many were examined
    findings: list[tuple[Finding, int]]  # each with its number of pods
    affected_anyway: int  # the workloads left out, because other policies than the proposed ones affect them
    unseen: dict[str, list[str]]  # by reason: the namespaces whose pods were skipped, though a policy would bind them
    caveats: list[str]
    excepted: list[tuple[Workload, PolicyException]]  # the workloads that would break a policy but for an exception

    def json(self) -> Json:
        findings = [finding.json(pods) for finding, pods in self.findings]
        unseen = [{"why": reason, "namespaces": names} for reason, names in self.unseen.items()]
        return {
            "pods": self.pods,
            "findings": findings,
            "affectedAnyway": self.affected_anyway,
            "unseen": unseen,
            "caveats": self.caveats,
            "excepted": [workload._asdict() | exception_facts(exception) for workload, exception in self.excepted],
        }


def exception_facts(exception: PolicyException) -> Json:
    expires = None if exception.expires is None else format_timestamp(exception.expires)
    return {"exception": exception.name, "policy": str(PolicyId("", exception.policy)), "expires": expires}


def audit(
    cluster: live.LiveCluster,
    scope: str,
    proposal: Sequence[Manifest],
    namespace: str,
    progress: Callable[[int, int], None],
) -> Report:
    """Examines the workloads of the namespace `scope`, or of all. `namespace` is that of manifests that name none.

    `progress` is given the number of pods read so far, and their total.
    """
    client, today = cluster.client, live.read_world(cluster, live.ADMISSION_KINDS, scope)
    proposed = today.copy() if proposal else None
    if proposed:
        proposed.load(proposal, namespace)
    auditor = Auditor(today, proposed)
    gc.disable()  # a page is thousands of containers without a cycle, and collecting would take as long as decoding
    try:
        for found in chain(_pods(client, scope, progress), auditor.templates(client, scope)):
            _fetch_namespace(client, found["metadata"]["namespace"], today, proposed)
            auditor.examine(found)
    finally:
        gc.enable()
    # What would happen anyway, and by other policies than the proposed ones, must not fail every review of them.
    ours = {PolicyId.of(placed(manifest, namespace)) for manifest in proposal if manifest.kind in POLICY_KINDS}
    ours |= {
        PolicyId("", manifest.body["spec"]["policy"])
        for manifest in proposal
        if manifest.kind == EXCEPTION and is_ours(manifest)
    }
    every = sorted(auditor.findings().items())
    findings = [(finding, pods) for finding, pods in every if not finding.already or finding.impact.policies & ours]
    others = {finding.workload for finding, _ in every} - {finding.workload for finding, _ in findings}
    unseen = {reason: sorted(names) for reason, names in sorted(auditor.unseen.items())}
    return Report(auditor.pods, findings, len(others), unseen, today.caveats + auditor.caveats, auditor.excepted())


def _pods(client: Client, namespace: str, progress: Callable[[int, int], None]) -> Iterator[Json]:
    """Finished pods are not filtered by the server, which would then not say how many pods remain."""
    pages, done = client.pages(path("Pod", namespace)), 0
    with ThreadPoolExecutor(1) as reader:
        next_page = reader.submit(next, pages, None)
        while page := next_page.result():
            next_page = reader.submit(next, pages, None)
            yield from page["items"]
            done += len(page["items"])
            progress(done, done + page["metadata"].get("remainingItemCount", 0))


def _fetch_namespace(client: Client, name: str, today: World, proposed: World | None) -> None:
    """It may have been created since the namespaces were listed."""
    if name not in today.namespaces and (found := client.find(path("Namespace", None, name))):
        today.add(found)
        if proposed:
            proposed.namespaces.setdefault(name, today.namespaces[name])
