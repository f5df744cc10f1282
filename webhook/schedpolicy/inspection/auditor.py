"""Judges a cluster's pods and pod templates one at a time, for `audit` and for the controller's reports."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.selectors import Labels
from schedpolicy.inspection.world import World
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.analysis import breaches
from schedpolicy.policy.analysis.assumed_classes import without_class_rules
from schedpolicy.policy.analysis.impact import Impact, Running, consequences
from schedpolicy.policy.dryrun.apiserver import Cluster, Refused, arriving
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.workloads.built_in import KINDS, creator_of, pod_of, template_of

_FINISHED = ("Succeeded", "Failed")
_MIRROR = "kubernetes.io/config.mirror"
_REVISION = "pod-template-hash"
_CACHE_SIZE = 1000  # a list is sorted by name, so a workload's pods come together


class Workload(NamedTuple):
    namespace: str
    kind: str
    name: str

    @classmethod
    def of(cls, found: Json) -> "Workload":
        """The object's controller, or else the object."""
        metadata = found["metadata"]
        owner = controller_of(metadata)
        kind, name = (owner["kind"], owner["name"]) if owner else (found["kind"], metadata["name"])
        revision = metadata.get("labels", {}).get(_REVISION)
        if kind == "ReplicaSet" and name.endswith(f"-{revision}"):
            kind, name = "Deployment", name.removesuffix(f"-{revision}")
        return cls(metadata["namespace"], kind, name)

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Finding(NamedTuple):
    workload: Workload
    impact: Impact
    already: bool  # the same would happen without the files

    @property
    def outcome(self) -> str:
        return self.impact.outcome + " once enforced" * self.impact.latent + " (as today)" * self.already

    def json(self, pods: int) -> Json:
        impact = self.impact
        fields = {"pods": pods, "nextPod": impact.outcome, "onceEnforced": impact.latent, "asToday": self.already}
        return self.workload._asdict() | fields | {"details": impact.details}


class _Judgement(NamedTuple):
    impacts: tuple[tuple[Impact, bool], ...]  # each with `Finding.already`
    exceptions: tuple[PolicyException, ...]
    depends_on_node: bool = False


class Auditor:
    """Is given the pods, and then the `templates`. It keeps what it finds, and nothing of the objects."""

    def __init__(self, today: World, proposed: World | None = None) -> None:
        self.pods = 0
        self.unseen: dict[str, set[str]] = {}  # by reason: the namespaces whose pods the webhook never sees
        self.caveats: list[str] = []
        self.nodes: dict[str, Labels] = {}  # those that were looked up, each with the labels that policies read
        self._today, self._proposed, self._world = today, proposed, proposed or today
        self._cluster, self._final_cluster = today.cluster(), self._world.cluster()
        self._of_pods, self._of_templates = Counter[Finding](), set[Finding]()
        self._with_pods = set[Workload]()  # only for a proposal
        self._excepted = set[tuple[Workload, PolicyException]]()
        self._job_owners: dict[Workload, Workload] = {}  # a Job's pods do not say which CronJob they came from
        self._cache: LRUCache[str, _Judgement] = LRUCache(_CACHE_SIZE)
        self._impacts: dict[Impact, Impact] = {}  # so that workloads with the same fault share its text

    def templates(self, client: Client, namespace: str, **query: int) -> Iterator[Json]:
        """The objects that create pods, in one namespace or all."""
        hidden = []
        for kind in (kind for kind in KINDS if kind != "Pod"):
            # A Deployment speaks for its ReplicaSets, of which most are old revisions.
            selector = {"labelSelector": f"!{_REVISION}"} if kind == "ReplicaSet" else {}
            try:
                yield from client.items(path(kind, namespace), **selector, **query)
            except ApiError as error:
                if error.status != 403:
                    raise
                hidden.append(f"{kind}s")
        if hidden:
            self.caveats.append(f"you may not list {', '.join(hidden)}, so those that have no pod were not judged")

    def examine(self, found: Json) -> None:
        """Takes a pod, or one of `templates`. Raises ApiError if a claim or a node cannot be read."""
        self._examine_pod(found) if found["kind"] == "Pod" else self._examine_template(found)

    def findings(self) -> Counter[Finding]:
        """Each with its number of pods. A template adds only what its workload's pods have not shown."""
        merged = Counter[Finding]()
        for finding, pods in self._of_pods.items():
            merged[finding._replace(workload=self._owner(finding.workload))] += pods
        with_pods = set(map(self._owner, self._with_pods))
        shown = {(f.workload, f.impact.latent, point) for f in merged for point in self._points(f.impact)}
        for workload, impact, already in sorted(self._of_templates):
            if impact.outcome != "denied" and workload in with_pods:
                continue
            if new := [point for point in self._points(impact) if (workload, impact.latent, point) not in shown]:
                shown.update((workload, impact.latent, point) for point in new)
                if impact.faults:
                    impact = breaches.impact_of("denied", impact.latent, (f for f in impact.faults if f[:2] in new))
                merged[Finding(workload, impact, already)] = 0
        return merged

    def excepted(self) -> list[tuple[Workload, PolicyException]]:
        """The workloads that would break a policy but for an exception."""
        found = {(self._owner(workload), each.name): each for workload, each in self._excepted}
        return [(key[0], found[key]) for key in sorted(found)]

    def _owner(self, workload: Workload) -> Workload:
        return self._job_owners.get(workload, workload)

    def _points(self, impact: Impact) -> Sequence[object]:
        return [impact.outcome] if self._proposed else [fault[:2] for fault in impact.faults]

    def _is_seen(self, namespace: str, labels: Labels) -> bool:
        reason = self._world.unseen(namespace, labels)
        if reason and self._world.would_bind(namespace):
            self.unseen.setdefault(reason, set()).add(namespace)
        return not reason

    def _examine_pod(self, pod: Json) -> None:
        metadata, namespace = pod["metadata"], pod["metadata"]["namespace"]
        ended = pod.get("status", {}).get("phase") in _FINISHED
        if ended or _MIRROR in metadata.get("annotations", ()):
            return
        if not self._is_seen(namespace, metadata.get("labels", {})):
            return
        self.pods += 1
        running = Running.read(pod, self._today.platform)
        if "resourceClaims" in pod["spec"]:
            policies = *self._today.bound(namespace), *self._world.bound(namespace)
            running = running.with_claims(pod, policies, self._world.device_classes)
        judgement = self._cached(running, None)
        if judgement.depends_on_node and (node := self._node(pod["spec"].get("nodeName"), namespace)) is not None:
            judgement = self._cached(running, node)
        workload = Workload.of(pod)
        self._of_pods.update(Finding(workload, *found) for found in judgement.impacts)
        self._excepted.update((workload, exception) for exception in judgement.exceptions)
        if self._proposed:
            self._with_pods.add(workload)

    def _node(self, name: str | None, namespace: str) -> Labels | None:
        if not name or (labels := self._world.node_labels(name)) is None:
            return None
        keys = {each.key for p in self._world.bound(namespace) for rule in p.every_rule() for each in rule.imposed}
        self.nodes[name] = {key: labels[key] for key in sorted(keys) if key in labels}
        return self.nodes[name]

    def _cached(self, running: Running, node: Labels | None) -> _Judgement:
        key = repr((running, node))
        if (judgement := self._cache.get(key)) is None:
            judgement = self._cache[key] = self._judge(running, node)
        return judgement

    def _judge(self, running: Running, node: Labels | None) -> _Judgement:
        namespace, classes = running.pod.namespace, self._final_cluster.classes
        policies = self._world.bound(namespace)
        if not self._proposed:
            return self._judgement(breaches.of_running(running, policies, classes, node))
        after = consequences(running, policies, classes)
        before = consequences(running, self._today.bound(namespace), self._cluster.classes) if after else []
        return _Judgement(_marked(after, before), ())

    def _judgement(self, standing: breaches.Standing) -> _Judgement:
        impacts = tuple((self._impacts.setdefault(impact, impact), False) for impact in standing.breaches)
        return _Judgement(impacts, standing.exceptions, standing.depends_on_node)

    def _examine_template(self, found: Json) -> None:
        namespace = found["metadata"]["namespace"]
        workload = Workload(namespace, found["kind"], found["metadata"]["name"])
        if found["kind"] == "Job" and controller_of(found["metadata"]):
            self._job_owners[workload] = Workload.of(found)
        if not _creates_pods(found) or not self._is_seen(namespace, template_of(found)["metadata"].get("labels", {})):
            return
        if not self._world.bound(namespace):
            return
        try:
            judgement = self._judge_template(found, namespace)
        except Refused as refusal:
            self.caveats.append(f"the API server itself refuses the pods of {workload} in {namespace}: {refusal}")
            return
        self._of_templates.update(Finding(self._owner(workload), *each) for each in judgement.impacts)
        self._excepted.update((workload, exception) for exception in judgement.exceptions)

    def _judge_template(self, found: Json, namespace: str) -> _Judgement:
        running, policies, classes = _next_pod(found, self._world.bound(namespace), self._final_cluster)
        if not self._proposed:
            return self._judgement(breaches.of_next(running.pod, policies, classes))
        earlier, earlier_policies, earlier_classes = _next_pod(found, self._today.bound(namespace), self._cluster)
        as_today = evaluate.admit(earlier.pod, enforced(earlier_policies), earlier_classes).pod
        after = consequences(running._replace(pod=as_today), policies, classes)
        before = consequences(earlier._replace(pod=as_today), earlier_policies, earlier_classes) if after else []
        return _Judgement(_marked(after, before), ())


def _marked(after: Sequence[Impact], before: Sequence[Impact]) -> tuple[tuple[Impact, bool], ...]:
    return tuple((impact, any(impact[:3] == earlier[:3] for earlier in before)) for impact in after)


def _creates_pods(found: Json) -> bool:
    """One that is suspended or scaled to zero does, some day. Not so a finished Job, or an operator's old revision."""
    metadata, conditions = found["metadata"], found.get("status", {}).get("conditions") or ()
    if found["kind"] == "Job" and any(
        c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in conditions
    ):
        return False
    retired = found["kind"] == "ReplicaSet" and controller_of(metadata) and not found["spec"].get("replicas")
    return not retired and "deletionTimestamp" not in metadata


def _next_pod(found: Json, policies: Sequence[Policy], cluster: Cluster) -> tuple[Running, Sequence[Policy], Classes]:
    """The pod before admission, and what to judge it by. A class that is not known is judged by its name alone."""
    manifest = pod_of(found, found["metadata"]["namespace"])
    name = manifest["spec"].get("priorityClassName")
    if name and name not in cluster.classes.known:
        cluster = replace(cluster, classes=Classes([*cluster.classes.known.values(), PriorityClass(name, 0)]))
        policies = without_class_rules(policies, "value")
    pod = arriving(manifest, cluster, creator_of(found), policies)
    return Running(pod, pod if name else pod._replace(priority_class=None, priority=0)), policies, cluster.classes
