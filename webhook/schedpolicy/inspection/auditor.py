"""Judges a cluster's pods and pod templates one at a time, for `audit` and for the controller's reports."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from sys import intern
from typing import NamedTuple

from cachetools import LRUCache

from schedpolicy.api.evictions import BUDGET
from schedpolicy.api.names import QUEUE_LABEL, UPDATE_DENIED_REASON, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.selectors import Labels
from schedpolicy.inspection import stored
from schedpolicy.inspection.budgets import Budgets
from schedpolicy.inspection.findings import OUTRANKS, RISKS, Finding, Risk, Workload
from schedpolicy.inspection.risks.empty_nodes import EmptyNodes
from schedpolicy.inspection.risks.finder import Prospects, RiskFinder
from schedpolicy.inspection.risks.placement import Placements
from schedpolicy.inspection.risks.ranks import Ranks
from schedpolicy.inspection.risks.volumes import VolumeReader
from schedpolicy.inspection.world import World
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.event_writer import one_line
from schedpolicy.kube.paths import path
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.analysis import breaches
from schedpolicy.policy.analysis.breaches import Standing
from schedpolicy.policy.analysis.impact import Fault, Impact, Running, impacts_on, lone_successors, successors
from schedpolicy.policy.dryrun.apiserver import Refused
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.budgets import blocking_budget, budget_policies
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.registry import BUDGET_RULES

log = logging.getLogger(__name__)

_MAX_DENIAL = 1024
_CACHE_SIZE = 1000  # a list is sorted by name, so a workload's pods come together


class _Subject(NamedTuple):
    """A pod, and what it is judged by."""

    running: Running
    policies: Sequence[Policy]
    classes: Classes


class _Judgement(NamedTuple):
    impacts: tuple[tuple[Impact, bool], ...]  # each with `Finding.already`
    prospects: Prospects
    standing: Standing = Standing()  # there is none for a proposal


class Auditor:
    """Finds what workloads break today or, with a `proposed` world, what that would do to their next pods.

    It owns what it finds, and keeps nothing of the objects. One that cannot be judged is listed in `unjudged`, and
    costs no other its verdict.
    """

    def __init__(
        self, client: Client, today: World, proposed: World | None = None, nodes: EmptyNodes | None = None
    ) -> None:
        self.pods = Counter[Workload]()
        self.unseen: dict[str, set[str]] = {}  # by reason: the namespaces whose pods the webhook never sees
        self.caveats: list[str] = []
        self.unjudged: set[Workload] = set()
        self.nodes: dict[str, Labels] = {}  # those that decide a pod's standing, with the labels that policies read
        self.nodes_read: set[str] = set()  # also those that could, were they relabelled
        self._client, self._budgets = client, Budgets()
        self._gated: dict[str, Workload] = {}  # by the uid of a pod that has a scheduling gate
        self._today, self._proposed, self._world = today, proposed, proposed or today
        self._cluster, self._final_cluster = today.cluster(), self._world.cluster()
        self._risks = RiskFinder(Placements(self._world, nodes or EmptyNodes(), VolumeReader(client, self.caveats)))
        self._of_pods, self._of_templates = Counter[Finding](), set[Finding]()
        self._excepted = set[tuple[Workload, PolicyException]]()
        self._next_priorities: dict[Workload, int] = {}  # only for a proposal
        self._job_owners: dict[Workload, Workload] = {}  # a Job's pods do not say which CronJob they came from
        self._cache: LRUCache[str, _Judgement] = LRUCache(_CACHE_SIZE)
        self._labels_read = "", set[str]()  # the last namespace, and the keys for it
        self._last: tuple[Running, _Judgement] | None = None
        self._impacts: dict[Impact, Impact] = {}  # so that workloads with the same fault share its text

    def examine_all(self, namespace: str, pods: Iterable[Json], **query: int) -> None:
        """Examines the pods of one namespace or of all, and the other objects there. Raises ApiError."""
        client, caveats = self._client, self.caveats
        if self._world.has_rule(BUDGET_RULES):
            for found in stored.listed(client, BUDGET, namespace, caveats, **query):
                self._examine(self._budgets.add, found)
        for found in pods:
            self._examine(self._examine_pod, found)
        for found in stored.templates(client, namespace, caveats, **query):
            self._examine(self._examine_template, found)
        self._judge_budgets()
        if self._gated:
            denied = f"reason={UPDATE_DENIED_REASON}"
            for found in stored.listed(client, "Event", namespace, caveats, fieldSelector=denied):
                self._examine(self._examine_denied_update, found)

    def _examine(self, judge: Callable[[Json], None], found: Json) -> None:
        checkpoint()
        try:
            self._fetch_namespace(found["metadata"]["namespace"])
            judge(found)
        except ApiError:
            raise
        except Exception as error:
            log.debug("cannot judge an object", exc_info=True)
            workload = Workload(found["metadata"]["namespace"], found["kind"], found["metadata"]["name"])
            self.unjudged.add(workload)
            self.caveats.append(f"{workload.in_full} could not be judged: {error!r:.200}")

    def _fetch_namespace(self, name: str) -> None:
        """Adds a namespace that has been created since the namespaces were listed."""
        if name not in self._today.namespaces and (found := self._client.find(path("Namespace", None, name))):
            self._today.add(found)
            self._world.namespaces.setdefault(name, self._today.namespaces[name])

    # What it has found

    def findings(self) -> Counter[Finding]:
        """Each finding, with its number of pods.

        1. A Job's pods count for its CronJob.
        2. A template adds only what its workload's pods have not shown.
        3. A workload that policies leave with no node is listed, even if it breaks none of them.
        4. Each finding gets its workload's risks.
        """
        merged = Counter[Finding]()
        for finding, pods in self._of_pods.items():
            merged[finding._replace(workload=self._owner(finding.workload))] += pods
        counts = Counter[Workload]()
        for workload, pods in self.pods.items():
            counts[self._owner(workload)] += pods
        self._add_templates(merged, counts)
        risks = self.risks()
        self._add_those_at_risk(merged, risks, counts)
        if self._proposed:
            for contender, risk in self.ranks().risks():
                risks[contender.workload, contender.latent].append(risk)
        return Counter({_with_risks(finding, risks): pods for finding, pods in merged.items()})

    def risks(self) -> defaultdict[tuple[Workload, bool], list[Risk]]:
        """Each workload's risks other than `outranks`, by whether it takes a policy to be enforced."""
        found = defaultdict[tuple[Workload, bool], list[Risk]](list)
        for (workload, latent), risks in self._risks.found.items():
            found[self._owner(workload), latent] += risks.values()
        return found

    def ranks(self) -> Ranks:
        """The priorities that decide the risk `outranks`, with each Job counted as its CronJob."""
        return self._risks.ranks.renamed(self._owner)

    def next_priority(self, workload: Workload) -> int:
        """The priority of the next pod of a workload whose running pods a proposal affects."""
        return self._next_priorities.get(workload, 0)

    def excepted(self) -> list[tuple[Workload, PolicyException]]:
        """The workloads that would break a policy but for an exception."""
        found = {(self._owner(workload), each.name): each for workload, each in self._excepted}
        return [(key[0], found[key]) for key in sorted(found)]

    def _add_templates(self, merged: Counter[Finding], counts: Counter[Workload]) -> None:
        shown = {(f.workload, f.impact.latent, point) for f in merged for point in self._points(f.impact)}
        for workload, impact, already, _ in sorted(self._of_templates):
            if impact.outcome != "denied" and workload in counts:
                continue
            if new := [point for point in self._points(impact) if (workload, impact.latent, point) not in shown]:
                shown.update((workload, impact.latent, point) for point in new)
                if impact.faults:
                    impact = breaches.impact_of("denied", impact.latent, (f for f in impact.faults if f[:2] in new))
                merged[Finding(workload, impact, already)] = 0

    def _add_those_at_risk(
        self, merged: Counter[Finding], risks: dict[tuple[Workload, bool], list[Risk]], counts: Counter[Workload]
    ) -> None:
        shown = {(each.workload, each.impact.latent, policy) for each in merged for policy in each.impact.policies}
        for (workload, latent), found in risks.items():
            for risk in (each for each in found if each.name in RISKS):
                if causes := sorted(cause for cause in risk.causes if (workload, latent, cause[0]) not in shown):
                    shown.update((workload, latent, policy) for policy, _ in causes)
                    faults = (Fault(policy, rule, f"{policy}, rule {rule}: {risk.text}") for policy, rule in causes)
                    impact = breaches.impact_of("changed", latent, faults)
                    merged[Finding(workload, impact, bool(self._proposed))] = counts[workload]

    def _owner(self, workload: Workload) -> Workload:
        return self._job_owners.get(workload, workload)

    def _points(self, impact: Impact) -> Sequence[object]:
        """What an impact says, in parts that need not be said twice of one workload."""
        return [impact.outcome] if self._proposed else [fault[:2] for fault in impact.faults]

    # Judging

    def _is_seen(self, namespace: str, labels: Labels) -> bool:
        reason = self._world.unseen(namespace, labels)
        if reason and self._world.would_bind(namespace):
            self.unseen.setdefault(reason, set()).add(namespace)
        return not reason

    def _examine_pod(self, pod: Json) -> None:
        namespace = pod["metadata"]["namespace"]
        if not (stored.is_live(pod) and self._is_seen(namespace, pod["metadata"].get("labels", {}))):
            return
        policies = self._world.bound(namespace)
        every = (*policies, *self._today.bound(namespace)) if self._proposed else policies
        running = self._world.running(self._with_labels_read(pod, every), every)
        if not self._last or self._last[0] != running:
            self._last = running, self._cached(running, None)
        judgement, node = self._last[1], pod["spec"].get("nodeName")
        if node and judgement.standing.requirements and (labels := self._node(node, judgement.standing)) is not None:
            judgement = self._cached(running, labels)
        workload = Workload.of(pod)
        self.pods[workload] += 1
        self._budgets.count(pod)
        if pod["spec"].get("schedulingGates") and policies:
            self._gated[pod["metadata"]["uid"]] = workload
        for impact, already in judgement.impacts:
            self._of_pods[Finding(workload, impact, already)] += 1
            if self._proposed:
                self._next_priorities[workload] = judgement.prospects.next_priority
        self._excepted.update((workload, exception) for exception in judgement.standing.exceptions)
        self._risks.examine_pod(workload, pod["spec"], judgement.prospects)

    def _with_labels_read(self, pod: Json, policies: Sequence[Policy]) -> Json:
        """The pod with only the labels that its namespace's policies read, so that more pods are alike."""
        metadata = pod["metadata"]
        if self._labels_read[0] != metadata["namespace"]:
            selectors = [p.pod_selector for p in policies] + [e.pod_selector for p in policies for e in p.exceptions]
            keys = {requirement.key for selector in selectors for requirement in selector.requirements}
            keys.update(key for policy in policies for rule in policy.every_rule() for key in rule.default_labels())
            self._labels_read = metadata["namespace"], {QUEUE_LABEL, *keys}
        labels = {key: value for key, value in metadata.get("labels", {}).items() if key in self._labels_read[1]}
        return pod | {"metadata": metadata | {"labels": labels}}

    def _node(self, name: str, standing: Standing) -> Labels | None:
        """The labels of a pod's node that its policies read, if they can change its standing."""
        self.nodes_read.add(intern(name))
        if (labels := self._world.node_labels(name)) is None or not standing.depends_on(labels):
            return None
        read = {key: labels[key] for key in sorted({each.key for each in standing.requirements}) if key in labels}
        self.nodes[name] = {**self.nodes.get(name, {}), **read}
        return read

    def _cached(self, running: Running, node: Labels | None) -> _Judgement:
        """Judges a pod, unless one that is alike, on a node that is alike, has been judged lately."""
        key = repr((running, node))
        if (judgement := self._cache.get(key)) is None:
            judgement = self._cache[key] = self._judge_pod(running, node)
        return judgement

    def _judge_pod(self, running: Running, node: Labels | None) -> _Judgement:
        subject = _Subject(running, self._world.bound(running.pod.namespace), self._final_cluster.classes)
        if not self._proposed:
            return self._judge_breaches(subject, breaches.of_running(*subject, node))
        today = _Subject(running, self._today.bound(running.pod.namespace), self._cluster.classes)
        return self._judge_change(subject, today)

    def _judge_breaches(self, subject: _Subject, standing: Standing) -> _Judgement:
        """Tells what a pod breaks today, and what its replacement would risk."""
        impacts = tuple((self._impacts.setdefault(impact, impact), False) for impact in standing.breaches)
        every = (*successors(*subject), *lone_successors(*subject))
        return _Judgement(
            impacts, Prospects.of(subject.running, every, subject.classes, self._world.platform), standing
        )

    def _judge_change(self, proposed: _Subject, today: _Subject) -> _Judgement:
        """Tells what a proposal would do to a pod's replacement, and which of that would happen today too."""
        pod, staged = proposed.running.pod, successors(*proposed)
        prospects = Prospects.of(proposed.running, staged, proposed.classes, self._world.platform)
        if not (after := impacts_on(pod, staged)) or self._proposed is self._today:
            return _Judgement(tuple((impact, False) for impact in after), prospects)
        earlier = successors(*today)
        before = {impact[:3] for impact in impacts_on(pod, earlier)}
        if dropped := [edit for edit in earlier[0].verdict.edits if edit not in staged[0].verdict.edits]:
            after = impacts_on(pod, staged, dropped)
        return _Judgement(tuple((impact, impact[:3] in before) for impact in after), prospects)

    def _examine_template(self, found: Json) -> None:
        namespace = found["metadata"]["namespace"]
        workload = Workload(namespace, found["kind"], found["metadata"]["name"])
        if found["kind"] == "Job" and controller_of(found["metadata"]):
            self._job_owners[workload] = owner = Workload.of(found)
            if workload in self._next_priorities:
                self._next_priorities[owner] = self._next_priorities[workload]
        template = stored.template_with_claims(found)
        if not (stored.creates_pods(found) and self._is_seen(namespace, template["metadata"].get("labels", {}))):
            return
        self._budgets.count(found)
        if not (self._world.bound(namespace) or self._today.bound(namespace)):
            return
        try:
            judgement = self._judge_template(found, namespace)
        except Refused as refusal:
            self.caveats.append(f"the API server itself refuses the pods of {workload} in {namespace}: {refusal}")
            return
        self._of_templates.update(Finding(self._owner(workload), *each) for each in judgement.impacts)
        self._excepted.update((workload, exception) for exception in judgement.standing.exceptions)
        self._risks.examine_template(workload, template, judgement.prospects)

    def _judge_budgets(self) -> None:
        for workload, finding, at_admission in self._budgets.blocking():
            stand_in, namespace = blocking_budget(workload.namespace, finding), workload.namespace
            standing, today = (
                breaches.of_next(stand_in, budget_policies(world.bound(namespace)), Classes())
                for world in (self._world, self._today)
            )
            for impact in standing.breaches:
                shown = impact if at_admission else impact._replace(outcome="admitted")
                self._of_pods[Finding(workload, shown, bool(self._proposed) and impact in today.breaches)] = 0
            self._excepted.update((workload, exception) for exception in standing.exceptions)

    def _examine_denied_update(self, event: Json) -> None:
        """Lists a pod that stays gated because policies deny the update that would let it go, as Kueue's may be."""
        if workload := self._gated.get(event["involvedObject"].get("uid")):
            message = event.get("message", "")
            named = ((policy.id, rule) for policy in self._world.bound(workload.namespace) for rule in policy.rules)
            text = f"a pod stays gated, as its update was denied: {one_line(message, _MAX_DENIAL)}"
            if faults := [Fault(policy, rule, text) for policy, rule in named if f"{policy}, rule {rule}" in message]:
                impact = breaches.impact_of("admitted", False, faults)
                self._of_pods[Finding(workload, impact, bool(self._proposed))] += 1
                del self._gated[event["involvedObject"]["uid"]]

    def _judge_template(self, found: Json, namespace: str) -> _Judgement:
        subject = _Subject(*stored.next_pod(found, self._world.bound(namespace), self._final_cluster))
        if not self._proposed:
            return self._judge_breaches(subject, breaches.of_next(subject.running.pod, *subject[1:]))
        today = _Subject(*stored.next_pod(found, self._today.bound(namespace), self._cluster))
        # There is no running pod to compare with, so the one that would be created today stands in for it.
        as_today = evaluate.admit(today.running.pod, enforced(today.policies), today.classes).pod
        return self._judge_change(
            *(each._replace(running=each.running._replace(pod=as_today)) for each in (subject, today))
        )


def _with_risks(finding: Finding, risks: dict[tuple[Workload, bool], list[Risk]]) -> Finding:
    """The finding with its workload's risks, one of each name. A pod that is denied outranks nobody."""
    if not (found := risks.get((finding.workload, finding.impact.latent))):
        return finding
    joined = []
    for name in RISKS:
        alike = [risk for risk in found if risk.name == name]
        if alike and not (name == OUTRANKS and finding.impact.outcome == "denied"):
            joined.append(alike[0]._replace(causes=alike[0].causes.union(*(risk.causes for risk in alike))))
    return finding._replace(risks=tuple(joined))
