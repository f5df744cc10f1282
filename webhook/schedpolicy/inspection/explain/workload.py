"""A workload's story: how its pods stand, and why those that are pending wait."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import QUEUE_LABEL, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.selectors import Selector
from schedpolicy.api.syntax import NAME, quote
from schedpolicy.inspection import live
from schedpolicy.inspection.explain.kinds import find_kind
from schedpolicy.inspection.explain.pod import event_facts, outcome, queue_of
from schedpolicy.inspection.explain.queues import queue_path
from schedpolicy.inspection.findings import Workload
from schedpolicy.inspection.rights import unless_forbidden
from schedpolicy.kube.client import Client
from schedpolicy.workloads import job_backoff
from schedpolicy.workloads.built_in import is_workload
from schedpolicy.workloads.registry import templates_in

_TROUBLE = ("Failed", "Suspended", "ReplicaFailure")  # conditions that tell why pods are missing
_MAX_GENERATIONS = 5  # between a workload and its pods


def gather(client: Client, word: str, namespace: str, name: str) -> tuple[Json, list[Json]]:
    """The facts about a workload, and its pods. `word` names its kind as it would for kubectl."""
    if not NAME.accepts(name):
        raise UserError(f"{quote(name)} is not {NAME.what}")
    if not (served := find_kind(client, word)):
        raise UserError(f"the cluster has no kind of workload {quote(word)}; `kubectl api-resources` lists its kinds")
    kind = served.kind
    if not (found := client.find(served.path(namespace, name))):
        raise UserError(f"there is no {kind} {name} in the namespace {namespace}")
    listed = live.items_if_permitted(client, "Pod", namespace)
    family = _Family(client, found)
    pods = [pod for pod in listed or () if family.has(pod)]
    templates = templates_in(found)
    if not (pods or templates):
        raise UserError(f"{kind}/{name} has no pod and no pod template, so it is no workload")
    waits: dict[tuple[str, ...], list[str]] = {}
    for pod in (pod for pod in pods if _state(pod) == "pending"):
        waits.setdefault(tuple(outcome(pod)), []).append(pod["metadata"]["name"])
    newest = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
    written = next(
        filter(None, (each.at((*each.path, "metadata", "labels")).get(QUEUE_LABEL) for each in templates)), None
    )
    facts = {
        "kind": kind,
        "namespace": namespace,
        "name": name,
        "pods": None if listed is None else dict(sorted(Counter(map(_state, pods)).items())),
        "problems": list(dict.fromkeys(_problems(client, family, None if listed is None else pods))),
        "queues": list(queue_path(client, queue_of(newest) if newest else written and str(written), namespace)),
        "waits": [{"pods": names, "outcome": list(lines)} for lines, names in waits.items()],
    }
    return facts, pods


class _Family:
    """Tells whether an object descends from a workload, by following its controllers. It fetches each of those once."""

    def __init__(self, client: Client, workload: Json) -> None:
        self.workload, self._client = workload, client
        self._members: dict[str, bool] = {workload["metadata"]["uid"]: True}  # by uid
        self._kind = cache(partial(find_kind, client))

    def has(self, found: Json, generation: int = 0) -> bool:
        if not (owner := controller_of(found["metadata"])) or generation > _MAX_GENERATIONS:
            return False
        if self.workload["kind"] == "Deployment":  # its ReplicaSets' names tell, and its pods' labels
            own = Workload.of(found)[1:] == ("Deployment", self.workload["metadata"]["name"])
            return own and Selector.parse(self.workload["spec"]["selector"]).matches(
                found["metadata"].get("labels", {})
            )
        return self.has_reference(owner, generation)

    def has_reference(self, reference: Json, generation: int = 0) -> bool:
        """Whether the object with this `apiVersion`, `kind`, `name` and `uid` is the workload or descends from it."""
        uid = reference.get("uid", "")
        if uid not in self._members:
            found = self._fetch(reference)
            self._members[uid] = bool(found and found["metadata"]["uid"] == uid and self.has(found, generation + 1))
        return self._members[uid]

    def _fetch(self, reference: Json) -> Json | None:
        name, own = reference.get("name", ""), self.workload["metadata"]
        # Of Kubernetes' own kinds, only a CronJob has pods that take another object to trace.
        direct = is_workload(self.workload) and (self.workload["kind"], reference.get("kind")) != ("CronJob", "Job")
        group = reference.get("apiVersion", "").rpartition("/")[0]
        if not direct and NAME.accepts(name) and (kind := self._kind(f"{reference.get('kind')}.{group}")):
            with unless_forbidden():
                return self._client.find(kind.path(own["namespace"], name))
        return None


def _state(pod: Json) -> str:
    phase = str(pod["status"].get("phase", "Pending")).lower()
    if phase not in ("succeeded", "failed") and "deletionTimestamp" in pod["metadata"]:
        return "terminating"
    conditions = {(each["type"], each["status"]) for each in pod["status"].get("conditions", ())}
    if phase == "failed" and ("DisruptionTarget", "True") in conditions:
        return "evicted"
    return "starting" if phase == "pending" and pod["spec"].get("nodeName") else phase


def _problems(client: Client, family: _Family, pods: list[Json] | None) -> Iterator[str]:
    """Why pods are missing: from the workload's conditions, and from the last failure of a controller in its family."""
    workload = family.workload
    match workload:
        case {"status": {"conditions": list(conditions)}}:
            for condition in (each for each in conditions if isinstance(each, dict)):
                if condition.get("type") in _TROUBLE and condition.get("status") == "True":
                    yield f"{condition.get('reason') or condition['type']}: {condition.get('message', '')}"
    newest = max((pod["metadata"]["creationTimestamp"] for pod in pods or ()), default="")
    namespace = workload["metadata"]["namespace"]
    failures = live.items_if_permitted(client, "Event", namespace, fieldSelector="reason=FailedCreate") or ()
    own = (event_facts(each) for each in failures if family.has_reference(each["involvedObject"]))
    last = max(own, key=lambda event: event["time"], default=None)
    if last and last["time"] > newest:
        yield f"FailedCreate: {last['message']}"
    elif pods is not None and workload["kind"] == "Job" and is_workload(workload):
        yield from filter(None, [job_backoff.explanation(workload, pods)])
