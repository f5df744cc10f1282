"""What each kind's controller makes of its pod templates: how many pods, owned by what, and in which order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path, Problem
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.templates import JOB_SET, KUBEFLOW, LEADER_WORKER_SET, PodTemplate
from schedpolicy.policy.dryrun.workloads import GENERATED, job_labels

_NONE: Mapping[str, str] = MappingProxyType({})
_INDEX_LABELS = ("apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index")


class After(NamedTuple):
    stage: str
    succeeded: bool = False  # else it is enough that the stage's pods run


class Replicas(NamedTuple):
    """Pods of one template and one controller. They are named after the workload, then `suffix`, then their index."""

    template: PodTemplate
    at_once: int
    owner: Json | None  # their controller, as an object; the workload itself if None
    suffix: str = ""
    job: Path | None = None  # to the spec of the Job that runs them
    in_all: int | None = None  # where more follow as these end
    labels: Mapping[str, str] = _NONE
    annotations: Mapping[str, str] = _NONE
    index_labels: Sequence[str] = _INDEX_LABELS  # those of them that a pod has are set to its index
    first_index: int = 0
    stage: str = ""  # what `after` calls them; several sets may share one
    after: Sequence[After] = ()
    follow: Literal["", "previous", "first"] = ""  # which of the set's own pods must run before the next is created

    @property
    def total(self) -> int:
        return self.at_once if self.in_all is None else self.in_all


class Remark(NamedTuple):
    """What the real controller does, and the simulation does not."""

    text: str


# A dict is an object that the controller creates beside the pods.
Plan = Iterator[Replicas | Remark | Json]


def plan(templates: Sequence[PodTemplate]) -> Plan:
    """For all the templates of one workload, which has a name. Raises UserError. There may be no end to it."""
    first, manifest = templates[0], templates[0].manifest
    if any(first.at(path).get("suspend") is True for path in (("spec",), ("spec", "runPolicy"))):
        return iter([Remark("it is suspended, so it has no pods")])
    if first.built_in:
        return _built_in(first)
    known = _OPERATORS.get(f"{manifest.kind}.{manifest.group}")
    if manifest.group == "kubeflow.org" and all(str(each.path[1:2]).count("ReplicaSpecs") for each in templates):
        known = _kubeflow
    return (known or _unknown)(templates)


def _count(template: PodTemplate, path: Path, field: str, default: int = 1) -> int:
    value = template.at(path).get(field, default)
    if type(value) is not int or value < 0:
        template.manifest.require([Problem((*path, field), f"must be an integer, from 0, not {quote(value)}")])
    return int(value)


def _child(parent: Manifest, api_version: str, kind: str, suffix: str = "", **fields: Json) -> Json:
    name = f"{parent.name}-{suffix}" if suffix else parent.name
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _job(template: PodTemplate, owner: Json | None) -> Replicas:
    path = template.path[:-1]
    parallelism = _count(template, path, "parallelism")
    completions = _count(template, path, "completions", parallelism) if parallelism else 0
    return Replicas(template, min(parallelism, completions), owner, job=path, in_all=completions)


def _built_in(template: PodTemplate) -> Plan:
    manifest, spec = template.manifest, template.at(("spec",))
    match manifest.kind:
        case "Pod" | "DaemonSet":  # the caller knows the nodes
            yield Replicas(template, 1, None)
        case "Job":
            yield _job(template, None)
        case "CronJob":
            job = _child(manifest, "batch/v1", "Job", GENERATED, spec=template.at(template.path[:-1]))
            yield from (job, _job(template, job))
        case "StatefulSet":
            ordered = spec.get("podManagementPolicy") != "Parallel"
            if ordered and spec.get("minReadySeconds"):
                yield Remark("minReadySeconds is left out, so each pod is created as soon as the one before it runs")
            start = _count(template, ("spec", "ordinals"), "start", 0)
            size = _count(template, ("spec",), "replicas")
            yield Replicas(template, size, None, first_index=start, follow="previous" if ordered else "")
        case kind:
            owner = _child(manifest, "apps/v1", "ReplicaSet") if kind == "Deployment" else None
            yield Replicas(template, _count(template, ("spec",), "replicas"), owner)


def _rollout(templates: Sequence[PodTemplate]) -> Plan:
    for each in templates:
        yield Replicas(each, _count(each, ("spec",), "replicas"), _child(each.manifest, "apps/v1", "ReplicaSet"))


def _job_set(templates: Sequence[PodTemplate]) -> Plan:
    manifest, exclusive = templates[0].manifest, f"alpha.{JOB_SET}/exclusive-topology"
    in_order = templates[0].at(("spec", "startupPolicy")).get("startupPolicyOrder") == "InOrder"
    for place, each in enumerate(templates):
        entry = each.path[:3]
        after = [After(one["name"], one.get("status") == "Complete") for one in each.at(entry).get("dependsOn", ())]
        after += [After(earlier.role) for earlier in templates[:place] if in_order]
        marks = each.at(("metadata", "annotations")) | each.at((*entry, "template", "metadata", "annotations"))
        follows = exclusive in marks and f"alpha.{JOB_SET}/node-selector" not in marks
        if exclusive in marks:
            yield Remark("exclusive-topology is left out, so Jobs may share a domain or span several")
        for copy in range(_count(each, entry, "replicas")):
            job = _child(manifest, "batch/v1", "Job", f"{each.role}-{copy}", spec=each.at(each.path[:-1]))
            yield job
            yield _job(each, job)._replace(
                suffix=f"{each.role}-{copy}",
                labels=job_labels(job["metadata"]["name"]) | {f"{JOB_SET}/job-index": str(copy)},
                stage=each.role,
                after=after,
                follow="first" if follows else "",
            )


def _kubeflow(templates: Sequence[PodTemplate]) -> Plan:
    for each in templates:
        late = each.role == "launcher" and each.at(("spec",)).get("launcherCreationPolicy") == "WaitForWorkersReady"
        replicas = Replicas(each, _count(each, each.path[:-1], "replicas"), None, each.role, stage=each.role)
        yield replicas._replace(index_labels=[f"{KUBEFLOW}/replica-index"], after=[After("worker")] * late)


def _ray(templates: Sequence[PodTemplate]) -> Plan:
    manifest, cluster = templates[0].manifest, None
    for each in templates:
        group = each.path[:-1]
        if each.role == "submitter":
            yield Replicas(each, 1, None, each.role, after=[After("cluster")])
            continue
        if manifest.kind != "RayCluster" and not cluster:
            yield (cluster := _child(manifest, "ray.io/v1", "RayCluster", GENERATED, spec=each.at(each.path[:2])))
        size = 1
        if "headGroupSpec" not in group:
            wanted = max(_count(each, group, "replicas", 0), _count(each, group, "minReplicas", 0))
            size = min(wanted, _count(each, group, "maxReplicas", wanted)) * (_count(each, group, "numOfHosts") or 1)
        yield Replicas(each, 0 if each.at(group).get("suspend") else size, cluster, each.role, stage="cluster")


def _leader_worker_set(templates: Sequence[PodTemplate]) -> Plan:
    worker = next((each for each in templates if each.role == "worker"), templates[0])
    leader = next((each for each in templates if each.role == "leader"), worker)
    manifest, workers = worker.manifest, max(_count(worker, worker.path[:-1], "size") - 1, 0)
    exclusive = f"{LEADER_WORKER_SET}/exclusive-topology" in worker.at(("metadata", "annotations"))
    late = exclusive or worker.at(("spec",)).get("startupPolicy") == "LeaderReady"
    if exclusive:
        yield Remark("exclusive-topology is left out, so groups may share a domain or span several")
    for group in map(str, range(_count(worker, ("spec",), "replicas"))):
        shared = {f"{LEADER_WORKER_SET}/group-index": group}
        leaders = Replicas(leader, 1, _child(manifest, "apps/v1", "StatefulSet"), group, labels=shared)
        leaders = leaders._replace(index_labels=[f"{LEADER_WORKER_SET}/worker-index"])
        yield leaders._replace(stage=f"leader {group}")
        owner, after = _child(manifest, "apps/v1", "StatefulSet", group), [After(f"leader {group}")] * late
        yield leaders._replace(template=worker, at_once=workers, owner=owner, first_index=1, after=after)


def _volcano_job(templates: Sequence[PodTemplate]) -> Plan:
    first = templates[0]
    sizes = {each.role: _count(each, each.path[:-1], "replicas", 0) for each in templates}
    least = {each.role: _count(each, each.path[:-1], "minAvailable", sizes[each.role]) for each in templates}
    spec = {"minMember": _count(first, ("spec",), "minAvailable", 0) or sum(least.values()), "minTaskMember": least}
    yield (group := _child(first.manifest, "scheduling.volcano.sh/v1beta1", "PodGroup", GENERATED, spec=spec))
    for each in templates:
        depends = each.at((*each.path[:-1], "dependsOn"))
        if depends.get("iteration") == "any" and len(depends.get("name", ())) > 1:
            yield Remark(f"the task {quote(each.role)} waits for all that it depends on, not for any")
        annotations = {"scheduling.k8s.io/group-name": group["metadata"]["name"], "volcano.sh/task-spec": each.role}
        after = [After(name) for name in depends.get("name", ())]
        yield Replicas(each, sizes[each.role], None, each.role, annotations=annotations, stage=each.role, after=after)


def _unknown(templates: Sequence[PodTemplate]) -> Plan:
    yield Remark("its operator is not known, so each template gives its nearest `replicas` pods, or one, all at once")
    for each in templates:
        if "parallelism" in each.at(each.path[:-1]):
            yield _job(each, None)._replace(suffix=each.role)
            continue
        around = (each.path[:depth] for depth in range(len(each.path) - 1, 0, -1))
        nearest = next((path for path in around if "replicas" in each.at(path)), ())
        yield Replicas(each, _count(each, nearest, "replicas"), None, each.role)


_OPERATORS: dict[str, Callable[[Sequence[PodTemplate]], Plan]] = {
    "Rollout.argoproj.io": _rollout,
    "JobSet.jobset.x-k8s.io": _job_set,
    "LeaderWorkerSet.leaderworkerset.x-k8s.io": _leader_worker_set,
    "Job.batch.volcano.sh": _volcano_job,
    **dict.fromkeys(["RayCluster.ray.io", "RayJob.ray.io", "RayService.ray.io"], _ray),
}
