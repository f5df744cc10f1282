"""Finds the workloads that break today's policies, lack today's defaults, or would be affected by new policies."""

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from difflib import get_close_matches
from typing import NamedTuple

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.api.syntax import NAME, quote
from schedpolicy.api.times import format_timestamp
from schedpolicy.inspection import live
from schedpolicy.inspection.auditor import Auditor
from schedpolicy.inspection.findings import NO_NODE, STRANDED, Finding, Workload
from schedpolicy.inspection.world import POLICY_KINDS, World, is_ours, placed
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.manifests.files import Manifest
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import PolicyId

RESTARTABLE = ("Deployment", "StatefulSet", "DaemonSet")
_PAGES_AHEAD = 16  # so that the API server goes on while the nodes are read


class Question(NamedTuple):
    """What an audit is to find."""

    scope: str = ""  # a namespace, or empty for all
    proposal: Sequence[Manifest] = ()
    namespace: str = "default"  # that of manifests that name none
    outdated: bool = False
    policy: str | None = None  # only what this one is behind


class Restart(NamedTuple):
    """A workload whose running pods lack today's defaults."""

    workload: Workload
    priority: int  # of its next pod
    command: str | None  # there is none for a kind that kubectl cannot restart, or if its next pod would not start


class Report(NamedTuple):
    """What an audit has found, and what it could not look at."""

    pods: int  # how many were examined
    findings: list[tuple[Finding, int]]  # each with its number of pods
    affected_anyway: int  # the workloads left out, because other policies than the proposed ones affect them
    unseen: dict[str, list[str]]  # by reason: the namespaces whose pods were skipped, though a policy would bind them
    caveats: list[str]
    excepted: list[tuple[Workload, PolicyException]]  # the workloads that would break a policy but for an exception
    unbound: list[str]  # the namespaces that no policy binds, though they are not exempt
    restarts: list[Restart]  # in the order in which to make them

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
            "unbound": self.unbound,
            "restarts": [w._asdict() | {"priority": priority, "command": text} for w, priority, text in self.restarts],
        }


def exception_facts(exception: PolicyException) -> Json:
    """Names an exception, its policy and its end, as the commands' JSON has them."""
    expires = None if exception.expires is None else format_timestamp(exception.expires)
    return {"exception": exception.name, "policy": str(PolicyId("", exception.policy)), "expires": expires}


def audit(cluster: live.LiveCluster, question: Question, progress: Callable[[int, int], None]) -> Report:
    """Examines the cluster's workloads. `progress` is given the number of pods read so far, and their total."""
    world = today = live.read_world(cluster, live.ADMISSION_KINDS, question.scope)
    if question.proposal:
        world = today.copy()
        world.load(question.proposal, question.namespace)
    chosen = _policies_named(question.policy, world) if question.policy else None
    auditor = Auditor(cluster.client, today, world if question.proposal or question.outdated else None)
    with _tuned_for_listing():
        auditor.examine_all(question.scope, _pods(cluster.client, question.scope, progress))
        found = auditor.findings()
        every = [each for each in sorted(found.items()) if not chosen or each[0].policies & chosen]
    findings = _outdated(every, auditor) if question.outdated else _proposed(every, question)
    others = {finding.workload for finding, _ in every} - {finding.workload for finding, _ in findings}
    if question.scope and (question.proposal or question.outdated) and auditor.ranks().contenders:
        auditor.caveats.append(f"the risk outranks was judged only against the pods in {question.scope}")
    return Report(
        auditor.pods.total(),
        findings,
        0 if question.outdated else len(others),
        {reason: sorted(names) for reason, names in sorted(auditor.unseen.items())},
        today.caveats + auditor.caveats,
        [each for each in auditor.excepted() if not chosen or PolicyId("", each[1].policy) in chosen],
        [] if chosen or question.outdated else _unbound(world, question.scope),
        _restarts(findings, found, auditor) if question.outdated else [],
    )


def _policies_named(name: str, world: World) -> set[PolicyId]:
    """The policies that go by this name, which may begin with a kind or with a team policy's namespace."""
    spellings = {each: (each.name, str(each), "/".join(each)) for each in world.specs}
    if found := {policy for policy, names in spellings.items() if name in names}:
        return found
    close = get_close_matches(name[:253], {each.name for each in world.specs}, 1)
    raise UserError(f"there is no policy {quote(name)}" + (f"; did you mean {close[0]}?" if close else ""))


def _proposed(every: list[tuple[Finding, int]], question: Question) -> list[tuple[Finding, int]]:
    """Leaves out what other policies would do anyway, which must not fail every review. Risks come first."""
    manifests = [each for each in question.proposal if is_ours(each)]
    ours = {PolicyId.of(placed(each, question.namespace)) for each in manifests if each.kind in POLICY_KINDS}
    ours |= {PolicyId("", each.body["spec"]["policy"]) for each in manifests if each.kind == EXCEPTION}
    kept = [(finding, pods) for finding, pods in every if not finding.already or finding.policies & ours]
    return sorted(kept, key=lambda each: not each[0].risks)


def _outdated(every: list[tuple[Finding, int]], auditor: Auditor) -> list[tuple[Finding, int]]:
    """The findings on running pods that enforced policies would change, highest new priority first."""
    kept = [
        (finding, pods)
        for finding, pods in every
        if pods and finding.impact.outcome == "changed" and not (finding.impact.latent or finding.impact.faults)
    ]
    return sorted(kept, key=lambda each: -auditor.next_priority(each[0].workload))


def _restarts(findings: list[tuple[Finding, int]], every: Iterable[Finding], auditor: Auditor) -> list[Restart]:
    stuck = {each.workload for each in every if _would_not_start(each)}
    restarts = []
    for workload in dict.fromkeys(finding.workload for finding, _ in findings):
        namespace, kind, name = workload
        # The name comes from an owner reference, which anyone can write, and goes into a shell.
        possible = kind in RESTARTABLE and NAME.accepts(name) and workload not in stuck
        command = f"kubectl -n {namespace} rollout restart {kind.lower()}/{name}" if possible else None
        restarts.append(Restart(workload, auditor.next_priority(workload), command))
    return restarts


def _would_not_start(finding: Finding) -> bool:
    nowhere = any(risk.name in (NO_NODE, STRANDED) for risk in finding.risks)
    return not finding.impact.latent and (nowhere or finding.impact.outcome == "denied")


def _unbound(world: World, scope: str) -> list[str]:
    names = [scope] if scope else sorted(world.namespaces)
    return [name for name in names if not (world.scope.exempt.covers(name) or world.would_bind(name))]


def _pods(client: Client, namespace: str, progress: Callable[[int, int], None]) -> Iterator[Json]:
    """Lists the pods some pages ahead. The server would not say how many remain if it filtered the finished ones."""
    pages, done, reader = client.encoded_pages(path("Pod", namespace)), 0, ThreadPoolExecutor(1)
    ahead = deque(reader.submit(next, pages, None) for _ in range(_PAGES_AHEAD))
    try:
        while page := ahead.popleft().result():
            ahead.append(reader.submit(next, pages, None))
            yield from page
            done += len(page.items)
            progress(done, done + page.metadata.get("remainingItemCount", 0))
    finally:
        reader.shutdown(cancel_futures=True)


@contextmanager
def _tuned_for_listing() -> Iterator[None]:
    """Sets the interpreter up for judging one page while another thread reads the next."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)  # the reader needs the interpreter for a moment after each few kilobytes
    gc.disable()  # a page is thousands of containers without a cycle, and collecting would take as long as decoding
    try:
        yield
    finally:
        gc.enable()
        sys.setswitchinterval(interval)
