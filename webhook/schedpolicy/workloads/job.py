"""Kubernetes' Job and CronJob. A Job is a gang if it is Indexed and runs all its completions at once."""

from collections.abc import Sequence

from schedpolicy.api.names import Json
from schedpolicy.workloads.built_in import GENERATED
from schedpolicy.workloads.gang import Minimum, Workload, annotations_of, minimum_of, number
from schedpolicy.workloads.model import Operator, Plan, Replicas, Template, owned_by


def job_pods(template: Template, owner: Json | None) -> Replicas:
    """The pods of the Job whose spec holds this template."""
    path = template.path[:-1]
    parallelism = template.count(path, "parallelism")
    completions = template.count(path, "completions", parallelism) if parallelism else 0
    return Replicas(template, min(parallelism, completions), owner, job=path, in_all=completions)


def _one_run(templates: Sequence[Template]) -> Plan:
    (template,) = templates
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": template.name, "controller": True}
    metadata = {"annotations": annotations_of(template.at(("spec", "jobTemplate"))), "ownerReferences": [owner]}
    job = template.child("batch/v1", "Job", GENERATED, metadata=metadata, spec=template.at(template.path[:-1]))
    yield from (job, job_pods(template, job))


def _read(raw: Json) -> Workload:
    spec = raw["spec"]
    if spec.get("completionMode") != "Indexed" or spec.get("completions") != spec.get("parallelism", 1):
        return Workload(None)
    spans = [span.partition("-") for span in ((raw.get("status") or {}).get("failedIndexes") or "").split(",") if span]
    failed = sum(int(last or first) - int(first) + 1 for first, _, last in spans)
    whole = minimum_of({}, number(spec, "parallelism"))
    return Workload(whole and Minimum(max(whole.total - failed, 1)))


JOB = Operator(
    "batch/v1",
    "Job",
    plan=lambda each: iter([job_pods(each[0], None)]),
    marks={"Job"},
    member=owned_by("batch", "Job"),
    read=_read,
)
CRON_JOB = Operator("batch/v1", "CronJob", plan=_one_run)
