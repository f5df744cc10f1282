"""Finds the pod templates in an object of any kind, and the pod that its operator would make of each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from schedpolicy.api.names import GROUP, Json
from schedpolicy.crds.validation import Path, Problem, dotted
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.schemas import metadata_problems, shape_problems
from schedpolicy.policy.dryrun.workloads import GENERATED, KINDS, is_workload, job_labels

VOLCANO = "batch.volcano.sh"
JOB_SET = "jobset.sigs.k8s.io"
LEADER_WORKER_SET = "leaderworkerset.sigs.k8s.io"
KUBEFLOW = "training.kubeflow.org"

_SCHEDULING = {"affinity", "nodeSelector", "priorityClassName", "schedulerName", "tolerations"}
# Their objects match, patch or copy pods, and create none. Kubernetes' own groups other than these are not searched.
_ABOUT_PODS = re.compile(
    rf"(.*\.)?(kyverno\.io|gatekeeper\.sh|kueue\.x-k8s\.io|capsule\.clastix\.io|k8s\.io|{re.escape(GROUP)})|apps"
)
_FILLER = re.compile(r"(pod|group)?(template)?(spec)?$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class PodTemplate:
    manifest: Manifest
    path: Path  # to the mapping with the pod's `metadata` and `spec`

    @property
    def built_in(self) -> bool:
        return is_workload(self.manifest.body)

    @property
    def role(self) -> str:
        """What tells it from the object's other templates, such as `worker`. It is empty for `spec.template`."""
        for depth in range(0 if self.built_in else len(self.path), 0, -1):
            part, value = self.path[depth - 1], self.at(self.path[:depth])
            if isinstance(part, int):
                return str(value.get("name") or value.get("groupName") or part)
            if word := _FILLER.sub("", part):
                return word.lower()
        return ""

    @property
    def inherited(self) -> Json:
        """The fields of the pod's spec that the operator takes from elsewhere in the object."""
        if self.manifest.group != VOLCANO or self.path[:2] != ("spec", "tasks"):
            return {}
        job, own = {"schedulerName": "volcano"} | self.at(("spec",)), self.at((*self.path, "spec"))
        return {name: job[name] for name in ("schedulerName", "priorityClassName") if name in job and not own.get(name)}

    @cached_property
    def workload(self) -> Json:
        """An object of one of Kubernetes' own kinds that gives the same pod. `problems` must have found none."""
        if self.built_in:
            return self.manifest.body
        written = self._as_pod()
        labels = _operator_labels(self) | written["metadata"].get("labels", {})
        kept = {"annotations": written["metadata"]["annotations"]} if "annotations" in written["metadata"] else {}
        name = "-".join(filter(None, (self.manifest.name.rstrip("-") or GENERATED, self.role, "0")))
        return written | {"metadata": {"name": name, **kept, **({"labels": labels} if labels else {})}}

    def at(self, path: Path) -> Json:
        """The mapping at this path of the object, or an empty one."""
        value: Any = self.manifest.body
        for part in path:
            value = value[part] if isinstance(part, int) else value.get(part) if isinstance(value, dict) else None
        return value if isinstance(value, dict) else {}

    def annotation(self, name: str) -> tuple[Path, Any] | None:
        """The place and value of the template's annotation, or else of the object's."""
        for path in ((*self.path, "metadata", "annotations"), ("metadata", "annotations")):
            if name in self.at(path):
                return (*path, name), self.at(path)[name]
        return None

    def problems(self) -> list[Problem]:
        if self.built_in:
            return shape_problems(self.manifest.body)
        return metadata_problems(self.manifest.body) or [
            Problem(self.place_of(path), message) for path, message in shape_problems(self._as_pod())
        ]

    def place_of(self, path: Path) -> Path:
        """Where in the object a field of the pod is written."""
        return path if path in {("spec", name) for name in self.inherited} else (*self.path, *path)

    def where(self) -> str:
        return self.manifest.where(self.path if self.role else ())

    def _as_pod(self) -> Json:
        written = self.at(self.path)
        spec = {"containers": []} | written["spec"] | self.inherited
        return {"apiVersion": "v1", "kind": "Pod", "metadata": written.get("metadata", {}), "spec": spec}

    def __str__(self) -> str:
        return f"{self.manifest}, {self.role}," if self.role else str(self.manifest)


def templates_in(manifest: Manifest) -> list[PodTemplate]:
    if is_workload(manifest.body):
        return [PodTemplate(manifest, KINDS[manifest.kind].template)]
    return [PodTemplate(manifest, path) for path, whole in _pod_parts(manifest) if whole]


def loose_settings(manifest: Manifest) -> str | None:
    """A note on scheduling fields outside any pod template, where only the operator knows which pods get them."""
    for path, whole in () if is_workload(manifest.body) else _pod_parts(manifest):
        if not whole and not (manifest.group == VOLCANO and len(path) == 2):
            return f"{manifest.where(path)}: {manifest}: {dotted(path)} is outside a pod template, and is left out"
    return None


def _pod_parts(manifest: Manifest) -> Iterator[tuple[Path, bool]]:
    """Each template, with True, and each scheduling field or list of containers outside one, with False."""

    def search(value: Any, path: Path) -> Iterator[tuple[Path, bool]]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from search(item, (*path, index))
        elif isinstance(value, dict) and _is_template(value, path):
            yield path, True
        elif isinstance(value, dict):
            for name, field in value.items():
                if field and (name in _SCHEDULING or (name == "containers" and isinstance(field, list))):
                    yield (*path, name), False
                elif name not in ("metadata", "status"):
                    yield from search(field, (*path, name))

    return iter(()) if _ABOUT_PODS.fullmatch(manifest.group) else search(manifest.body, ())


def _is_template(value: Json, path: Path) -> bool:
    """Some operators add the containers themselves, and then only the field's name shows a template."""
    if not path or not isinstance(spec := value.get("spec"), dict):
        return False
    named = "template" in str(path[-1]).lower() and not any("template" in name.lower() for name in spec)
    return isinstance(spec.get("containers"), list) or (
        named and not spec.keys().isdisjoint({*_SCHEDULING, "containers"})
    )


def _operator_labels(template: PodTemplate) -> dict[str, str]:
    manifest, role = template.manifest, template.role
    name = manifest.name.rstrip("-") or GENERATED
    match manifest.group, manifest.kind:
        case "argoproj.io", "Rollout":
            return {"rollouts-pod-template-hash": GENERATED}
        case "jobset.x-k8s.io", "JobSet":
            own = {"jobset-name": name, "replicatedjob-name": role, "job-index": "0", "restart-attempt": "0"}
            return _prefixed(JOB_SET, own) | job_labels(f"{name}-{role}-0")
        case "kubeflow.org", kind if kind.endswith("Job"):
            own = {"job-name": name, "replica-type": role, "replica-index": "0"}
            return _prefixed(KUBEFLOW, own | ({"job-role": role} if kind == "MPIJob" or role == "master" else {}))
        case "ray.io", kind if role != "submitter":
            head, cluster = "headGroupSpec" in template.path, name if kind == "RayCluster" else f"{name}-{GENERATED}"
            own = {"cluster": cluster, "group": "headgroup" if head else role, "is-ray-node": "yes"}
            return _prefixed("ray.io", own | {"node-type": "head" if head else "worker"})
        case "leaderworkerset.x-k8s.io", "LeaderWorkerSet":
            own = {"name": name, "group-index": "0", "worker-index": "0" if role == "leader" else "1"}
            return _prefixed(LEADER_WORKER_SET, own)
        case "batch.volcano.sh", "Job":
            queue = str(template.at(("spec",)).get("queue", "default"))
            return _prefixed("volcano.sh", {"job-name": name, "task-spec": role, "queue-name": queue})
    return {}


def _prefixed(prefix: str, labels: dict[str, str]) -> dict[str, str]:
    return {f"{prefix}/{key}": value for key, value in labels.items()}
