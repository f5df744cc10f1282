"""A Job's or a Deployment's story: how its pods stand, and why those that are pending wait."""

from collections import Counter
from collections.abc import Iterator

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import QUEUE_LABEL, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.selectors import Selector
from schedpolicy.api.syntax import NAME, quote
from schedpolicy.inspection import live
from schedpolicy.inspection.explain.pod import events_about, outcome, queue_of, queue_path
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path

_TROUBLE = ("Failed", "Suspended", "ReplicaFailure")  # conditions that tell why pods are missing


def gather(client: Client, kind: str, namespace: str, name: str) -> tuple[Json, list[Json]]:
    """The facts, and the workload's pods."""
    if not NAME.accepts(name):
        raise UserError(f"{quote(name)} is not {NAME.what}")
    if not (found := client.find(path(kind, namespace, name))):
        raise UserError(f"there is no {kind} {name} in the namespace {namespace}")
    listed = live.items_if_permitted(client, "Pod", namespace)
    pods = [pod for pod in listed or () if _owns(found, pod)]
    waits: dict[tuple[str, ...], list[str]] = {}
    for pod in (pod for pod in pods if _state(pod) == "pending"):
        waits.setdefault(tuple(outcome(pod)), []).append(pod["metadata"]["name"])
    newest = max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
    written = found["spec"]["template"].get("metadata", {}).get("labels", {}).get(QUEUE_LABEL)
    facts = {
        "kind": kind,
        "namespace": namespace,
        "name": name,
        "pods": None if listed is None else dict(sorted(Counter(map(_state, pods)).items())),
        "problems": list(_problems(client, found, pods)),
        "queues": list(queue_path(client, queue_of(newest) if newest else written)),
        "waits": [{"pods": names, "outcome": list(lines)} for lines, names in waits.items()],
    }
    return facts, pods


def _owns(workload: Json, pod: Json) -> bool:
    owner, metadata = controller_of(pod["metadata"]) or {}, workload["metadata"]
    if workload["kind"] == "Job":
        return bool(owner.get("uid") == metadata["uid"])
    labels = pod["metadata"].get("labels", {})
    of_its_replica_set = owner.get("name") == f"{metadata['name']}-{labels.get('pod-template-hash')}"
    return of_its_replica_set and Selector.parse(workload["spec"]["selector"]).matches(labels)


def _state(pod: Json) -> str:
    phase = str(pod["status"].get("phase", "Pending")).lower()
    if phase not in ("succeeded", "failed") and "deletionTimestamp" in pod["metadata"]:
        return "terminating"
    conditions = {(each["type"], each["status"]) for each in pod["status"].get("conditions", ())}
    if phase == "failed" and ("DisruptionTarget", "True") in conditions:
        return "evicted"
    return "starting" if phase == "pending" and pod["spec"].get("nodeName") else phase


def _problems(client: Client, workload: Json, pods: list[Json]) -> Iterator[str]:
    metadata = workload["metadata"]
    for condition in workload.get("status", {}).get("conditions", ()):
        if condition["type"] in _TROUBLE and condition["status"] == "True":
            yield f"{condition.get('reason') or condition['type']}: {condition.get('message', '')}"
    # A Job whose pods are denied has no condition for it, only Events.
    events = events_about(client, workload["kind"], metadata["namespace"], metadata["name"], metadata["uid"])
    newest = max((pod["metadata"]["creationTimestamp"] for pod in pods), default="")
    for event in [each for each in events if each["reason"] == "FailedCreate" and each["time"] > newest][-1:]:
        yield f"FailedCreate: {event['message']}"
