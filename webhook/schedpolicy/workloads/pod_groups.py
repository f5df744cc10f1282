"""The PodGroups of Kubernetes and of the scheduler-plugins project. They create no pods, and only state a gang."""

from schedpolicy.api.names import Json
from schedpolicy.workloads.gang import EMPTY, Member, Minimum, PodFields, Workload, member_count, minimum_of
from schedpolicy.workloads.model import Operator
from schedpolicy.workloads.topology import Topology, label_key, of_workload


def _member(pod: PodFields) -> Member | None:
    name = (pod.spec.get("schedulingGroup") or EMPTY).get("podGroupName")
    return Member(name) if name else None


def _read(raw: Json) -> Workload:
    gang = raw["spec"]["schedulingPolicy"].get("gang")
    return Workload(None if gang is None else minimum_of({}, member_count("minCount", gang["minCount"])))


def _topology(raw: Json) -> Topology:
    found = of_workload(raw)
    levels = (raw["spec"].get("schedulingConstraints") or {}).get("topology") or ()
    if len(levels) > 1:
        raise ValueError("schedulingConstraints.topology has several keys, but a required topology is one label")
    return found._replace(required=label_key("the key of its topology", levels[0]["key"])) if levels else found


def _read_scheduler_plugins(raw: Json) -> Workload:
    return Workload(Minimum(member_count("minMember", (raw.get("spec") or {}).get("minMember") or 1)))


KUBERNETES = Operator(
    "scheduling.k8s.io/v1alpha2",
    "PodGroup",
    ("v1", "v1beta1", "v1alpha3"),
    marks={"schedulingGroup"},
    member=_member,
    read=_read,
    topology=_topology,
    auto=False,
)
# Its pods name it in a gang label, which is read with the other such labels.
SCHEDULER_PLUGINS = Operator("scheduling.x-k8s.io/v1alpha1", "PodGroup", read=_read_scheduler_plugins, auto=False)
