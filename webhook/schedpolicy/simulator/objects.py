"""Checks a scenario's objects, and adds what the API server, the kubelet and the controllers would."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import API_VERSION, TEAM_POLICY, Json
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.crds.schema import boolean
from schedpolicy.crds.validation import Problem
from schedpolicy.engine.kinds import Kind
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.inspection.world import placed, unlabelled
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.schemas import TEXT, listed, problems_against, shape_problems, some
from schedpolicy.simulator.cluster import kind_name, merge
from schedpolicy.workloads.model import FieldError

# Any other kind is taken to be namespaced.
_CLUSTER_SCOPED = {
    Kind(api_version, kind).name
    for api_version, kinds in {
        "v1": "Namespace Node PersistentVolume",
        "resource.k8s.io/v1": "DeviceClass DeviceTaintRule ResourceSlice",
        "scheduling.k8s.io/v1": "PriorityClass",
        "storage.k8s.io/v1": "CSIDriver CSINode StorageClass VolumeAttachment",
        API_VERSION: " ".join(RESOURCES.keys() - {TEAM_POLICY}),
    }.items()
    for kind in kinds.split()
}
_CLAIM = some("spec", spec=some(accessModes=listed(TEXT), storageClassName=TEXT, resources=some(requests=some())))
_SHAPES = {"Node": some("status"), "PersistentVolume": _CLAIM, "PersistentVolumeClaim": _CLAIM}
_WORKLOAD = some(
    metadata=some(uid=TEXT, generateName=TEXT),
    spec=some(suspend=boolean(""), volumeClaimTemplates=listed(_CLAIM)),
    status=some(),
)


def kind_of(manifest: Manifest) -> str:
    """The manifest's kind, as the engine calls it."""
    return kind_name(manifest.body)


def home_of(manifest: Manifest, namespace: str) -> str:
    return "" if kind_of(manifest) in _CLUSTER_SCOPED else str(placed(manifest, namespace)["metadata"]["namespace"])


@contextmanager
def errors_located_at(manifest: Manifest) -> Iterator[None]:
    """Turns a failure to read the manifest into a UserError that names its file and line."""
    try:
        yield
    except FieldError as error:
        manifest.require([error.problem])
    except UNREADABLE as error:
        manifest.require([Problem((), explain(error))])


def object_problems(manifest: Manifest) -> list[Problem]:
    """What is wrong with an object that is no workload."""
    shape = _SHAPES.get(kind_of(manifest))
    return shape_problems(manifest.body) or (problems_against(shape, manifest.body) if shape else [])


def workload_problems(manifest: Manifest) -> list[Problem]:
    """What is wrong with a workload outside its templates."""
    return problems_against(_WORKLOAD, manifest.body)


def refuse_duplicates(manifests: Iterable[Manifest], namespace: str) -> None:
    seen: dict[tuple[str, str, str], Manifest] = {}
    for manifest in manifests:
        first = seen.setdefault((kind_of(manifest), home_of(manifest, namespace), manifest.name), manifest)
        if first is not manifest and "name" in manifest.body["metadata"] and manifest.kind != "Namespace":
            raise UserError(f"{manifest.where()}: {manifest} is defined twice, first at {first.where()}; keep one")


def with_names(workloads: Collection[Manifest], namespace: str) -> Iterator[Manifest]:
    """Names every workload. One that has only a `generateName` gets that, and a number if the name is taken."""
    taken = {(home_of(each, namespace), each.name) for each in workloads if each.body["metadata"].get("name")}
    uses = Counter[tuple[str, str]]()
    for manifest in workloads:
        if manifest.body["metadata"].get("name"):
            yield manifest
            continue
        home, name = key = home_of(manifest, namespace), manifest.name.rstrip("-") or "pod"
        while (home, name) in taken:
            uses[key] += 1
            name = f"{key[1]}-{uses[key]}"
        taken.add((home, name))
        yield replace(manifest, body=merge(manifest.body, {"metadata": {"name": name}}))


def defaulted(manifest: Manifest, namespace: str) -> Json:
    """The object as a cluster would store it. Raises UserError for a Node with no size."""
    kind, name = kind_of(manifest), manifest.name
    if kind not in _CLUSTER_SCOPED:
        return placed(manifest, namespace)
    body = merge(manifest.body, {"metadata": {"namespace": None}})
    if kind == "Namespace":
        return merge(body, {"metadata": {"labels": dict(unlabelled(name).labels)}})
    if kind == "PersistentVolume":
        return {"status": {"phase": "Available"}} | body
    if kind != "Node":
        return body
    status = body.get("status") or {}
    room = status.get("allocatable") or status.get("capacity")
    if not isinstance(room, dict):
        manifest.require([Problem(("status",), 'needs allocatable, such as {cpu: "4", memory: 16Gi}')])
    defaults = {"metadata": {"labels": {"kubernetes.io/hostname": name}}, "status": {"allocatable": {"pods": 110}}}
    return merge(merge(defaults, {"status": {"allocatable": room}}), body)
