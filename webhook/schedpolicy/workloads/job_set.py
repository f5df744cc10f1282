"""JobSet. The replicated jobs that start at once are one gang, and each that starts later is a gang of its own."""

from collections import ChainMap
from collections.abc import Sequence

from schedpolicy.api.names import Json
from schedpolicy.workloads.built_in import job_labels
from schedpolicy.workloads.gang import Member, Minimum, PodFields, Workload, annotations_of, minimum_of, name_of, number
from schedpolicy.workloads.job import job_pods
from schedpolicy.workloads.model import After, Operator, Plan, Remark, Template, prefixed

_PREFIX = "jobset.sigs.k8s.io"
_UID = f"{_PREFIX}/jobset-uid"
_EXCLUSIVE = f"alpha.{_PREFIX}/exclusive-topology"


def _labels(template: Template) -> dict[str, str]:
    name, role = template.name, template.role
    own = {"jobset-name": name, "replicatedjob-name": role, "job-index": "0", "restart-attempt": "0"}
    return prefixed(_PREFIX, own) | job_labels(f"{name}-{role}-0")


def _follows_leader(job_set: Json, job: Json) -> bool:
    """Whether JobSet's webhook refuses a Job's other pods until its first is bound."""
    marks = ChainMap(annotations_of(job), annotations_of(job_set))
    return _EXCLUSIVE in marks and f"alpha.{_PREFIX}/node-selector" not in marks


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
            yield Remark("exclusive-topology is left out, so Jobs may share a domain or span several")
        for copy in range(each.count(entry, "replicas")):
            yield (job := each.child("batch/v1", "Job", f"{each.role}-{copy}", spec=each.at(each.path[:-1])))
            yield job_pods(each, job)._replace(
                suffix=f"{each.role}-{copy}",
                labels=job_labels(job["metadata"]["name"]) | {f"{_PREFIX}/job-index": str(copy)},
                stage=each.role,
                after=after,
                follow="first" if _follows_leader(each.body, written) else "",
            )


def _member(pod: PodFields) -> Member | None:
    if name := pod.labels.get(f"{_PREFIX}/jobset-name"):
        run = f"{pod.labels.get(_UID, name)}/{pod.labels.get(f'{_PREFIX}/restart-attempt', '')}"
        return Member(name, pod.labels.get(f"{_PREFIX}/replicatedjob-name", ""), run=run)
    return None


def _read(raw: Json) -> Workload:
    statuses = (raw.get("status") or {}).get("replicatedJobsStatus") or ()
    done = {each["name"]: number(each, "succeeded", 0) for each in statuses}
    first, later, succeeded = dict[str, int](), dict[str, Minimum | None](), dict[str, int]()
    for index, job in enumerate(raw["spec"]["replicatedJobs"]):
        name, spec = name_of(job, "name"), job["template"].get("spec") or {}
        pods = min(parallelism := number(spec, "parallelism"), max(int(spec.get("completions") or parallelism), 0))
        if _follows_leader(raw, job["template"]):
            pods = min(pods, 1)
        count, succeeded[name] = number(job, "replicas") * pods, done.get(name, 0) * pods
        if job.get("dependsOn") or (index and _is_in_order(raw)):
            later[name] = minimum_of({name: count}, succeeded={name: succeeded.pop(name)})
        else:
            first[name] = count
    return Workload(minimum_of(first, succeeded=succeeded), later)


JOB_SET = Operator(
    "jobset.x-k8s.io/v1alpha2", "JobSet", labels=_labels, plan=_plan, member=_member, read=_read, uid_label=_UID
)
