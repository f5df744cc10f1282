"""Volcano's Job, and the PodGroup that makes a gang of its pods or of any others."""

from collections.abc import Sequence

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.workloads.built_in import GENERATED
from schedpolicy.workloads.gang import Member, PodFields, Workload, annotations_of, minimum_of, number
from schedpolicy.workloads.model import After, Operator, Plan, Remark, Replicas, Template, prefixed
from schedpolicy.workloads.topology import OWN, Topology, of_workload

_GROUP_NAME, _TASK = "scheduling.k8s.io/group-name", "volcano.sh/task-spec"
_OWN_GROUP_NAME = "scheduling.volcano.sh/group-name"


def _labels(template: Template) -> dict[str, str]:
    queue = str(template.at(("spec",)).get("queue", "default"))
    return prefixed("volcano.sh", {"job-name": template.name, "task-spec": template.role, "queue-name": queue})


def _inherited(template: Template) -> Json:
    if template.path[:2] != ("spec", "tasks"):
        return {}
    job, own = {"schedulerName": "volcano"} | template.at(("spec",)), template.at((*template.path, "spec"))
    return {name: job[name] for name in ("schedulerName", "priorityClassName") if name in job and not own.get(name)}


def _plan(templates: Sequence[Template]) -> Plan:
    first = templates[0]
    sizes = {each.role: each.count(each.path[:-1], "replicas", 0) for each in templates}
    least = {each.role: each.count(each.path[:-1], "minAvailable", sizes[each.role]) for each in templates}
    spec = {"minMember": first.count(("spec",), "minAvailable", 0) or sum(least.values()), "minTaskMember": least}
    spec |= {"networkTopology": first.at(("spec", "networkTopology"))}
    metadata = {"annotations": annotations_of(first.body)}
    yield (group := first.child(POD_GROUP.api_version, POD_GROUP.kind, GENERATED, metadata=metadata, spec=spec))
    for each in templates:
        depends = each.at((*each.path[:-1], "dependsOn"))
        if depends.get("iteration") == "any" and len(depends.get("name", ())) > 1:
            yield Remark(f"the task {quote(each.role)} waits for all that it depends on, not for any")
        annotations = {_GROUP_NAME: group["metadata"]["name"], _TASK: each.role}
        after = [After(name) for name in depends.get("name", ())]
        yield Replicas(each, sizes[each.role], None, each.role, annotations=annotations, stage=each.role, after=after)


def _member(pod: PodFields) -> Member | None:
    name = pod.annotation(_GROUP_NAME) or pod.annotation(_OWN_GROUP_NAME)
    return Member(name, pod.annotation(_TASK) or pod.labels.get(_TASK, "")) if name else None


def _read(raw: Json) -> Workload:
    spec = raw.get("spec") or {}
    tasks = spec.get("minTaskMember") or {}
    roles, total = {task: number(tasks, task) for task in tasks}, number(spec, "minMember")
    return Workload(minimum_of(roles if total >= sum(roles.values()) else {}, total))  # as Volcano has it


def _topology(raw: Json) -> Topology:
    """Volcano's own topology names tiers of HyperNodes and no label, so an annotation must stand in for it."""
    found, spec = of_workload(raw), raw.get("spec") or {}
    limits = [
        each["networkTopology"] for each in (spec, *(spec.get("subGroupPolicy") or ())) if each.get("networkTopology")
    ]
    if not found.required and any(each.get("mode", "hard") == "hard" for each in limits):
        cure = f"make it soft, or name the label of a rack or zone in the annotation {OWN[0]}"
        raise ValueError(f"it has a hard networkTopology, but this scheduler reads no HyperNodes; {cure}")
    return found


def admission_patch(pod_group: Json) -> Json | None:
    """The merge patch that moves a PodGroup past `Pending`, as Volcano's scheduler would, or None if it is past that.

    Until then, Volcano's Job controller and Kubeflow's operator create no pods for it.
    """
    status, metadata = pod_group.get("status"), pod_group["metadata"]
    if metadata.get("deletionTimestamp") or (
        isinstance(status, dict) and status.get("phase") not in (None, "", "Pending")
    ):
        return None
    return {"metadata": {"resourceVersion": metadata.get("resourceVersion")}, "status": {"phase": "Inqueue"}}


JOB = Operator("batch.volcano.sh/v1alpha1", "Job", labels=_labels, inherited=_inherited, plan=_plan)
POD_GROUP = Operator(
    "scheduling.volcano.sh/v1beta1",
    "PodGroup",
    marks={_GROUP_NAME, _OWN_GROUP_NAME},
    member=_member,
    read=_read,
    topology=_topology,
    auto=False,
)
