"""JobSet. The replicated jobs that start at once are one gang, and each that starts later is a gang of its own.

With `exclusive-topology`, the gang is each Job's first pod, which holds room for those that are created after it.
"""

from collections import ChainMap
from collections.abc import Sequence

from schedpolicy.api.names import Json
from schedpolicy.workloads.built_in import job_labels
from schedpolicy.workloads.gang import (
    Followers,
    Member,
    Minimum,
    PodFields,
    Workload,
    annotations_of,
    minimum_of,
    name_of,
    number,
)
from schedpolicy.workloads.job import job_pods
from schedpolicy.workloads.model import After, Operator, Plan, Remark, Template, prefixed
from schedpolicy.workloads.topology import label_key

_PREFIX = "jobset.sigs.k8s.io"
_INDEX = "batch.kubernetes.io/job-completion-index"
_UID = f"{_PREFIX}/jobset-uid"
_EXCLUSIVE = f"alpha.{_PREFIX}/exclusive-topology"


def _labels(template: Template) -> dict[str, str]:
    name, role = template.name, template.role
    own = {"jobset-name": name, "replicatedjob-name": role, "job-index": "0", "restart-attempt": "0"}
    indexed = template.at(template.path[:-1]).get("completionMode", "Indexed") == "Indexed"
    return prefixed(_PREFIX, own) | job_labels(f"{name}-{role}-0") | ({_INDEX: "0"} if indexed else {})


def _exclusive_key(job_set: Json, job: Json) -> str:
    """The label of a Job's own domain, if JobSet's webhook refuses its other pods until its first is bound."""
    marks = ChainMap(annotations_of(job), annotations_of(job_set))
    by_webhook = _EXCLUSIVE in marks and f"alpha.{_PREFIX}/node-selector" not in marks
    return label_key(_EXCLUSIVE, marks[_EXCLUSIVE]) if by_webhook else ""


def _is_in_order(job_set: Json) -> bool:
    return (job_set["spec"].get("startupPolicy") or {}).get("startupPolicyOrder") == "InOrder"


def _plan(templates: Sequence[Template]) -> Plan:
    for place, each in enumerate(templates):
        entry = each.path[:3]
        after = [After(one["name"], one.get("status") == "Complete") for one in each.at(entry).get("dependsOn", ())]
        if _is_in_order(each.body):
            after += [After(earlier.role) for earlier in templates[:place]]
        written = each.at((*entry, "template"))
        if _EXCLUSIVE in annotations_of(each.body) | annotations_of(written):
            yield Remark("exclusive-topology holds only among its own Jobs that start at once, under `gangs: auto`")
        key = _exclusive_key(each.body, written)
        for copy in range(each.count(entry, "replicas")):
            yield (job := each.child("batch/v1", "Job", f"{each.role}-{copy}", spec=each.at(each.path[:-1])))
            yield job_pods(each, job)._replace(
                suffix=f"{each.role}-{copy}",
                labels=job_labels(job["metadata"]["name"]) | {f"{_PREFIX}/job-index": str(copy)},
                annotations={_EXCLUSIVE: key} if key else {},
                stage=each.role,
                after=after,
                follow="first" if key else "",
            )


def _member(pod: PodFields) -> Member | None:
    if name := pod.labels.get(f"{_PREFIX}/jobset-name"):
        run = f"{pod.labels.get(_UID, name)}/{pod.labels.get(f'{_PREFIX}/restart-attempt', '')}"
        leads = pod.labels.get(_INDEX, pod.annotations.get(_INDEX)) == "0" and _EXCLUSIVE in pod.annotations
        return Member(name, pod.labels.get(f"{_PREFIX}/replicatedjob-name", ""), run=run, leads=leads)
    return None


def _read(raw: Json) -> Workload:
    statuses = (raw.get("status") or {}).get("replicatedJobsStatus") or ()
    done = {each["name"]: number(each, "succeeded", 0) for each in statuses}
    first, later, succeeded = dict[str, int](), dict[str, Minimum | None](), dict[str, int]()
    leaders: dict[str, Followers] = {}
    for index, job in enumerate(raw["spec"]["replicatedJobs"]):
        name, spec = name_of(job, "name"), job["template"].get("spec") or {}
        pods = min(parallelism := number(spec, "parallelism"), max(int(spec.get("completions") or parallelism), 0))
        if key := _exclusive_key(raw, job["template"]):
            leaders[name], pods = Followers(pods, key), min(pods, 1)
        count, succeeded[name] = number(job, "replicas") * pods, done.get(name, 0) * pods
        if job.get("dependsOn") or (index and _is_in_order(raw)):
            later[name] = minimum_of({name: count}, succeeded={name: succeeded.pop(name)})
        else:
            first[name] = count
    return Workload(minimum_of(first, succeeded=succeeded), later, leaders=leaders)


JOB_SET = Operator(
    "jobset.x-k8s.io/v1alpha2",
    "JobSet",
    labels=_labels,
    plan=_plan,
    marks={f"{_PREFIX}/jobset-name"},
    member=_member,
    read=_read,
    uid_label=_UID,
)
