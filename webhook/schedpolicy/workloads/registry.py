"""Lists the operators, and finds the pod templates and plans the pods of an object of any kind."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from schedpolicy.api.names import GROUP, Json
from schedpolicy.crds.validation import Path
from schedpolicy.workloads import job, job_set, kubeflow, leader_worker_set, pod_groups, ray, services, volcano
from schedpolicy.workloads.built_in import KINDS, is_workload
from schedpolicy.workloads.model import Operator, Plan, Remark, Replicas, Template

# A pod belongs to the first PodGroup and the first workload that knows it, so an owner comes before the Job it owns.
OPERATORS = [
    pod_groups.SCHEDULER_PLUGINS,
    volcano.POD_GROUP,
    pod_groups.KUBERNETES,
    job_set.JOB_SET,
    *kubeflow.OPERATORS,
    *ray.OPERATORS,
    leader_worker_set.LEADER_WORKER_SET,
    volcano.JOB,
    job.JOB,
    job.CRON_JOB,
    *services.OPERATORS,
]
GANG_SOURCES = [each for each in OPERATORS if each.read]
WATCHED = [each for each in OPERATORS if each.read or each.member or each is job.CRON_JOB]  # some for a topology alone

_BY_KIND = {(each.group, each.kind): each for each in OPERATORS}
_UNKNOWN = Operator("", "")
_SCHEDULING = {"affinity", "nodeSelector", "priorityClassName", "schedulerName", "tolerations"}
# Their objects match, patch or copy pods, and create none. Kubernetes' own groups other than these are not searched.
_ABOUT_PODS = re.compile(
    rf"(.*\.)?(kyverno\.io|gatekeeper\.sh|kueue\.x-k8s\.io|capsule\.clastix\.io|k8s\.io|{re.escape(GROUP)})|apps"
)


def operator_of(body: Json) -> Operator:
    """The operator of an object. For an unknown kind, it is one that adds nothing to the templates."""
    return _BY_KIND.get((_group(body), body["kind"]), _UNKNOWN)


def templates_in(body: Json) -> list[Template]:
    """The pod templates of an object of any kind. A Pod is its own template."""
    if is_workload(body):
        return [Template(body, KINDS[body["kind"]].template, operator_of(body))]
    return [Template(body, path, operator_of(body)) for path, whole in _pod_parts(body) if whole]


def loose_setting(body: Json) -> Path | None:
    """The first scheduling field outside any pod template, where only the operator knows which pods get it."""
    if is_workload(body):
        return None
    inherits = operator_of(body) is volcano.JOB
    return next((path for path, whole in _pod_parts(body) if not whole and not (inherits and len(path) == 2)), None)


def plan(templates: Sequence[Template]) -> Plan:
    """The pods and other objects that the controller makes of all the templates of one workload.

    There may be no end to them. Raises FieldError.
    """
    first = templates[0]
    if any(first.at(path).get("suspend") is True for path in (("spec",), ("spec", "runPolicy"))):
        return iter([Remark("it is suspended, so it has no pods")])
    return (first.operator.plan or _guess)(templates)


def _guess(templates: Sequence[Template]) -> Plan:
    yield Remark("its operator is not known, so each template gives its nearest `replicas` pods, or one, all at once")
    for each in templates:
        if "parallelism" in each.at(each.path[:-1]):
            yield job.job_pods(each, None)._replace(suffix=each.role)
            continue
        around = (each.path[:depth] for depth in range(len(each.path) - 1, 0, -1))
        nearest = next((path for path in around if "replicas" in each.at(path)), ())
        yield Replicas(each, each.count(nearest, "replicas"), None, each.role)


def _group(body: Json) -> str:
    return str(body.get("apiVersion", "")).rpartition("/")[0]


def _pod_parts(body: Json) -> Iterator[tuple[Path, bool]]:
    """Yields each template, with True, and each scheduling field or list of containers outside one, with False."""
    # A stack, since an object from the API server may be nested too deeply for recursion.
    stack: list[tuple[Any, Path]] = [] if _ABOUT_PODS.fullmatch(_group(body)) else [(body, ())]
    while stack:
        value, path = stack.pop()
        name = path[-1] if path else ""
        if value and (name in _SCHEDULING or (name == "containers" and isinstance(value, list))):
            yield path, False
        elif isinstance(value, dict) and _is_template(value, path):
            yield path, True
        elif isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            stack += reversed([(part, (*path, key)) for key, part in parts if key not in ("metadata", "status")])


def _is_template(value: Json, path: Path) -> bool:
    """Whether a mapping is a pod template. Where the operator adds the containers, only the field's name shows it."""
    if not path or not isinstance(spec := value.get("spec"), dict):
        return False
    named = "template" in str(path[-1]).lower() and not any("template" in name.lower() for name in spec)
    return isinstance(spec.get("containers"), list) or (
        named and not spec.keys().isdisjoint({*_SCHEDULING, "containers"})
    )
