"""Turns manifests into the objects that a cluster would hold: workloads become pods, and pods pass admission."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import QUEUE, Json
from schedpolicy.api.times import parse_timestamp
from schedpolicy.crds.validation import Problem
from schedpolicy.engine.config import Config
from schedpolicy.engine.decisions import Invalid
from schedpolicy.engine.objects.errors import UNREADABLE
from schedpolicy.engine.objects.pod_groups import SOURCE_KINDS, SourceKind
from schedpolicy.inspection.world import World, is_relevant, placed
from schedpolicy.manifests.files import Manifest, is_known
from schedpolicy.manifests.templates import PodTemplate, loose_settings, templates_in
from schedpolicy.policy.dryrun.apiserver import Refused, create
from schedpolicy.policy.dryrun.limit_ranges import limit_faults, with_default_resources
from schedpolicy.policy.evaluation.messages import denial
from schedpolicy.simulator import objects
from schedpolicy.simulator.cluster import Key, Simulation, key_of, kind_name, merge
from schedpolicy.simulator.objects import errors_located_at, home_of, kind_of
from schedpolicy.simulator.pods import claims_of, daemon_nodes, nth_pod, pinned
from schedpolicy.simulator.start_order import Milestone, StartOrder
from schedpolicy.workloads import topology, volcano
from schedpolicy.workloads.built_in import creator_of, pod_of
from schedpolicy.workloads.gang import annotations_of
from schedpolicy.workloads.model import After, Remark, Replicas, Template
from schedpolicy.workloads.registry import WATCHED, plan

MAX_PODS = 200_000

_EPOCH = 1_700_000_000.0  # any time would do, for objects that do not say when they were created
_FOLLOW = {"previous": "the pod before it runs", "first": "the first pod of its Job runs"}
_NEEDS_ADMISSION = (
    "Volcano's Job controller and Kubeflow create no pods while a PodGroup is Pending; once Volcano's scheduler is "
    "gone, set the chart's scheduler.admitVolcanoPodGroups"
)
_LEFT_OUT = {
    "ResourceQuota": "it is not applied, so the pods past it are created too",
    "HorizontalPodAutoscaler.autoscaling": "it is not applied, so its target keeps its replicas",
}


class Denied(NamedTuple):
    manifest: Manifest
    pods: int
    message: str


@dataclass
class Scenario:
    """A simulation that is ready to run, with what was denied or left out on the way."""

    simulation: Simulation
    start_order: StartOrder
    denied: list[Denied] = field(default_factory=list)
    sources: dict[str, Manifest] = field(default_factory=dict)  # by uid
    pods: list[tuple[Manifest, Replicas, list[Key]]] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)  # what is left out
    skipped: set[str] = field(default_factory=set)  # the kinds that nothing reads

    def create(self, manifest: Manifest, body: Json) -> None:
        self.sources[self.simulation.put(body)["metadata"]["uid"]] = manifest

    def note(self, manifest: Manifest, text: str) -> None:
        self.notes[f"{manifest.where()}: {manifest}: {text}"] = None


@dataclass
class _Workload:
    manifest: Manifest
    namespace: str
    templates: list[PodTemplate]
    replicas: list[Replicas] = field(default_factory=list)
    children: list[Json] = field(default_factory=list)  # what its controller creates beside pods
    nodes: list[str] = field(default_factory=list)  # of a DaemonSet


def load(manifests: list[Manifest], world: World, namespace: str, config: Config, timed: bool = False) -> Scenario:
    """Fills a simulation from manifests. Workloads come a second apart, in the order of the files. Raises UserError.

    With `timed` it is only the stock that `arrivals` deals out, and has a pod for each of a Job's completions.
    """
    with_pods = dict.fromkeys(filter(templates_in, manifests))
    others = [each for each in manifests if each not in with_pods]
    named = objects.with_names(with_pods, namespace)
    workloads = [_Workload(each, home_of(each, namespace), templates_in(each)) for each in named]
    simulation = Simulation(config, max([_EPOCH, *map(_created, with_pods)]))
    scenario = Scenario(simulation, StartOrder() if timed else simulation.start_order)
    expanded = _without_pods_of_their_own(workloads)
    _count_pods(scenario, expanded, timed)
    for each in workloads:
        problems = [problem for template in each.templates for problem in template.problems()]
        each.manifest.require(dict.fromkeys(problems) or objects.workload_problems(each.manifest))
        if unread := _unread_topology(each):
            scenario.note(each.manifest, f"the scheduler does not read {unread} here; put it on the pod template")
    objects.refuse_duplicates(with_pods, namespace)
    _put_context(simulation, world, {each.namespace for each in workloads})
    _put_objects(scenario, others, namespace)
    for each in (each for each in expanded if each.templates[0].workload["kind"] == "DaemonSet" and each.replicas):
        with errors_located_at(each.manifest):
            each.nodes = daemon_nodes(simulation.engine, each.manifest.body, each.namespace)
        each.replicas = [each.replicas[0]._replace(at_once=len(each.nodes))]
    _check_size(((each.manifest, _size(one, timed)) for each in expanded for one in each.replicas), 0)
    _put_owners(scenario, workloads, expanded)
    world.load_limit_ranges(others, namespace)
    maker = _PodMaker(scenario, world, timed)
    for each in expanded:
        simulation.now += not timed
        with errors_located_at(each.manifest):
            maker.expand(each)
    for report in simulation.settle():
        if isinstance(report, Invalid):
            scenario.sources[report.uid].require([Problem((), report.message)])
    simulation.bind_claims()
    for group in filter(
        volcano.admission_patch, simulation.objects[SourceKind.of(volcano.POD_GROUP).kind.name].values()
    ):
        scenario.note(scenario.sources[group["metadata"]["uid"]], _NEEDS_ADMISSION)
    scenario.notes |= dict.fromkeys(filter(None, map(loose_settings, manifests)))
    return scenario


def _created(manifest: Manifest) -> float:
    try:
        return parse_timestamp(manifest.body["metadata"].get("creationTimestamp"))
    except UNREADABLE:
        where = manifest.where(("metadata", "creationTimestamp"))
        raise UserError(f"{where}: {manifest}: creationTimestamp must be a time such as 2025-01-31T12:00:00Z") from None


def _without_pods_of_their_own(workloads: list[_Workload]) -> list[_Workload]:
    """Leaves out the workloads that own others in the files, as after `kubectl get`, so that no pod is made twice."""
    owners: set[tuple[str, str, str]] = set()
    for each in workloads:
        with errors_located_at(each.manifest):
            references = each.manifest.body["metadata"].get("ownerReferences") or ()
            owners.update((each.namespace, str(owner.get("kind")), str(owner.get("name"))) for owner in references)
    return [each for each in workloads if (each.namespace, each.manifest.kind, each.manifest.name) not in owners]


def _unread_topology(workload: _Workload) -> str | None:
    """An annotation for a topology on a workload that the scheduler does not watch, and that hands it to no other."""
    written = annotations_of(workload.manifest.body)
    if workload.manifest.kind == "Pod":
        return None
    is_read = workload.templates[0].operator in WATCHED or any(map(annotations_of, workload.children))
    return min(
        written.keys() & (topology.ANNOTATIONS - topology.ON_WORKLOADS if is_read else topology.ANNOTATIONS),
        default=None,
    )


def _size(replicas: Replicas, timed: bool) -> int:
    return replicas.total if timed else replicas.at_once


def _count_pods(scenario: Scenario, workloads: list[_Workload], timed: bool) -> None:
    """Plans each workload. It comes before the slower checks, so that too large an input is refused at once."""

    def sizes() -> Iterator[tuple[Manifest, int]]:
        for each in workloads:
            with errors_located_at(each.manifest):
                for part in plan(each.templates):
                    if isinstance(part, Remark):
                        scenario.note(each.manifest, part.text)
                    elif isinstance(part, Replicas):
                        each.replicas.append(part)
                        yield each.manifest, _size(part, timed)
                    else:
                        each.children.append(part)

    _check_size(sizes(), 1)  # or there would be no end to a JobSet of empty Jobs


def _check_size(sizes: Iterable[tuple[Manifest, int]], least: int) -> None:
    total = 0
    for manifest, size in sizes:
        if (total := total + max(size, least)) > MAX_PODS:
            raise UserError(f"{manifest.where()}: {manifest} takes the simulation past its limit of {MAX_PODS:,} pods")


def _put_context(simulation: Simulation, world: World, namespaces: set[str]) -> None:
    """Creates the namespaces and PriorityClasses, which may have come from a cluster and not from the files."""
    for name in sorted(namespaces):
        simulation.put({"kind": "Namespace", "metadata": {"name": name, "labels": dict(world.namespace(name).labels)}})
    for name, value, default, preemption in world.cluster().classes.known.values():
        fields = {"metadata": {"name": name}, "value": value, "globalDefault": default, "preemptionPolicy": preemption}
        simulation.put({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **fields})


def _put_objects(scenario: Scenario, manifests: list[Manifest], namespace: str) -> None:
    """Creates the objects that are no workloads, of any kind, since the engine learns from the pods which it needs."""
    read = {*scenario.simulation.engine.kinds, *(each.kind.name for each in SOURCE_KINDS)}
    needed = [each for each in manifests if kind_of(each) in read or is_known(each)]
    for manifest in manifests:
        if manifest.kind == "Node" and manifest.group:  # skipping it would look like a lack of room
            manifest.require([Problem(("apiVersion",), "must be v1")])
    for manifest in needed:
        manifest.require(objects.object_problems(manifest))
    objects.refuse_duplicates((each for each in needed if each.kind == QUEUE or not is_relevant(each)), namespace)
    checked = set(needed)
    for manifest in manifests:
        kind = kind_of(manifest)
        if kind in _LEFT_OUT:
            scenario.note(manifest, _LEFT_OUT[kind])
        if manifest not in checked and not is_relevant(manifest):
            scenario.skipped.add(manifest.kind)
        if manifest in checked or not objects.object_problems(manifest):
            with errors_located_at(manifest):
                scenario.create(manifest, objects.defaulted(manifest, namespace))


def _put_owners(scenario: Scenario, workloads: list[_Workload], expanded: list[_Workload]) -> None:
    """Creates the workloads, from which the engine reads gangs. One whose pods are made here has no status yet."""
    fresh = {each.manifest for each in expanded}
    for each in workloads:
        body = merge(each.manifest.body, {"status": None}) if each.manifest in fresh else each.manifest.body
        if kind_name(body) == "Pod":
            continue
        for owner in (body, *each.children):
            metadata = {"namespace": each.namespace, "uid": _reference(owner, each)["uid"]}
            scenario.create(each.manifest, merge(owner, {"metadata": metadata}))


def _reference(owner: Json, workload: _Workload) -> Json:
    kind, name = owner["kind"], owner["metadata"]["name"]
    uid = owner["metadata"].get("uid") or f"{kind}/{name}/{workload.namespace}/{kind_of(workload.manifest)}"
    return {"apiVersion": owner.get("apiVersion", ""), "kind": kind, "name": name, "uid": uid, "controller": True}


class _PodMaker:
    """Admits each template once, and makes its pods from the result. No two pods of a namespace get one name."""

    def __init__(self, scenario: Scenario, world: World, timed: bool) -> None:
        self._scenario, self._world, self._timed = scenario, world, timed
        self._cluster = world.cluster()
        self._names: set[Key] = set()

    def expand(self, workload: _Workload) -> None:
        manifest = workload.manifest
        if kind_of(manifest) == "Pod" and "uid" in manifest.body["metadata"]:  # a cluster has admitted it
            self._scenario.create(manifest, pod := placed(manifest, workload.namespace))
            self._scenario.pods.append((manifest, workload.replicas[0], [key_of(pod)]))
            self._names.add(key_of(pod))
            return
        firsts: dict[Template, Json | str] = {
            each: self._admit(each, workload.namespace) for each in workload.templates
        }
        milestones, denied = _milestones(workload), Counter[str]()
        for replicas in workload.replicas:
            if isinstance(first := firsts[replicas.template], str):
                denied[first] += _size(replicas, self._timed)
            else:
                self._create(workload, replicas, first, milestones)
        self._scenario.denied += (Denied(manifest, pods, message) for message, pods in denied.items())

    def _admit(self, template: PodTemplate, namespace: str) -> Json | str:
        """The first pod as it is stored, or its denial."""
        ranges = self._world.limit_ranges.get(namespace, [])
        pod = with_default_resources(pod_of(template.workload, namespace), ranges)
        try:
            creation = create(pod, self._world.bound(namespace), self._cluster, creator_of(template.workload))
            if fault := next(limit_faults(pod, ranges), None):
                raise Refused(fault)
        except Refused as refusal:
            return f"the API server refuses the pod: {refusal}"
        return creation.stored if creation.admitted else denial(creation.review.verdict)

    def _create(self, workload: _Workload, replicas: Replicas, first: Json, stages: dict[After, Milestone]) -> None:
        scenario, manifest, simulation = self._scenario, workload.manifest, self._scenario.simulation
        owner = None if kind_of(manifest) == "Pod" else _reference(replicas.owner or manifest.body, workload)
        after = [stages[each] for each in replicas.after]
        part_of = [stages[own] for own in (After(replicas.stage), After(replicas.stage, True)) if own in stages]
        size, keys, ahead = _size(replicas, self._timed), list[Key](), list[Milestone]()
        for index in range(replicas.first_index, replicas.first_index + size):
            key = self._name(workload, replicas.suffix, index, size, bare=not owner)
            pod = nth_pod(first, replicas, owner, key[1], index)
            if workload.nodes:
                pod = pinned(pod, workload.nodes[index], simulation.engine.cluster.config.scheduler_name)
            for claim in claims_of(manifest.body, pod):
                if key_of(claim) not in simulation.objects[kind_name(claim)]:
                    scenario.create(manifest, claim)
            leads = replicas.follow == "previous" or (replicas.follow == "first" and not keys)
            own = [Milestone(_FOLLOW[replicas.follow])] if leads else []
            scenario.start_order.plan(key, [*after, *ahead], [*part_of, *own])
            ahead = own or ahead
            keys.append(key)
            if not simulation.start_order.holds(key, partial(scenario.create, manifest, pod)):
                scenario.create(manifest, pod)
        scenario.pods.append((manifest, replicas, keys))

    def _name(self, workload: _Workload, suffix: str, index: int, size: int, bare: bool) -> Key:
        stem = f"{workload.manifest.name}-{suffix}" if suffix else workload.manifest.name
        key = workload.namespace, stem if bare else f"{stem}-{index}"
        while key in self._names:  # a Job may have the name of a Deployment
            index += size
            key = workload.namespace, f"{stem}-{index}"
        self._names.add(key)
        return key


def _milestones(workload: _Workload) -> dict[After, Milestone]:
    found = {
        each: Milestone(f"the {each.stage} pods {'have succeeded' if each.succeeded else 'run'}", 0, each.succeeded)
        for replicas in workload.replicas
        for each in replicas.after
    }
    for replicas in workload.replicas:
        for succeeded, pods in ((False, replicas.at_once), (True, replicas.total)):
            if milestone := found.get(After(replicas.stage, succeeded)):
                milestone.left += pods
    return found
