"""A pod's story, from admission to why it is Pending or where it ran."""

from collections import Counter
from collections.abc import Iterator

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import DEFAULTED_ANNOTATION, QUEUE_LABEL, UPDATE_DENIED_REASON, Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.syntax import NAME, quote
from schedpolicy.api.taints import Toleration
from schedpolicy.engine.objects.errors import UNREADABLE
from schedpolicy.engine.objects.pod_info import read_pod
from schedpolicy.inspection import live
from schedpolicy.inspection.audit import exception_facts
from schedpolicy.inspection.explain.queues import queue_path
from schedpolicy.inspection.rights import unless_forbidden
from schedpolicy.inspection.world import World
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.analysis.breaches import Standing, of_running
from schedpolicy.policy.analysis.impact import Running, pool
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.patterns import listing

_MEANINGS = {
    "QueueNotFound": "Create the queue, or correct the pod's label; more nodes would not help.",
    "QueueLimit": "It waits for its queue's pods to end, or for a higher max; more nodes would not help.",
    "GangIncomplete": "It waits for the rest of its gang; more nodes would not help.",
}


def gather(cluster: live.LiveCluster, namespace: str, name: str) -> tuple[Json, list[Json]]:
    """The facts about a pod, and a list that has the pod if it exists."""
    client = cluster.client
    if not NAME.accepts(name):
        raise UserError(f"{quote(name)} is not {NAME.what}")
    found = client.find(path("Pod", namespace, name))
    events = _events_about(client, namespace, name, found["metadata"]["uid"] if found else None)
    facts: Json = {"namespace": namespace, "name": name, "exists": bool(found), "events": events}
    if not found:
        if not events:
            raise UserError(f"there is no pod {name} in the namespace {namespace}, nor any Event about one")
        return facts | {"summary": "does not exist: it was denied, or has been deleted"}, []
    world, running = _read_if_permitted(cluster, found)
    facts |= {"admission": _admission(found, running, world), "scheduling": _scheduling(found, running, client)}
    facts |= {"phase": found["status"].get("phase"), "summary": _summary(found), "outcome": [*outcome(found)]}
    if found["spec"].get("schedulingGates"):
        for event in [each for each in events if each["reason"] == UPDATE_DENIED_REASON][-1:]:
            facts["summary"] += ", and policies denied an update of it"
            facts["outcome"] += ["It stays gated while this update is denied:", *event["message"].splitlines()]
    return facts, [found]


def _read_if_permitted(cluster: live.LiveCluster, found: Json) -> tuple[World | None, Running]:
    """Reads the policies and the pod. Its author may have no right to the former, and still gets the rest."""
    namespace = found["metadata"]["namespace"]
    with unless_forbidden():
        world = live.read_world(cluster, live.ADMISSION_KINDS, namespace)
        return world, world.running(found, world.bound(namespace))
    return None, Running.read(found, cluster.platform)


def _events_about(client: Client, namespace: str, name: str, uid: str | None) -> list[Json]:
    about = f"involvedObject.kind=Pod,involvedObject.name={name}" + (f",involvedObject.uid={uid}" if uid else "")
    events = map(event_facts, live.items_if_permitted(client, "Event", namespace, fieldSelector=about) or ())
    return sorted(events, key=lambda event: event["time"])


def event_facts(event: Json) -> Json:
    series = event.get("series") or {}
    time = series.get("lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return {
        "time": time or event["metadata"]["creationTimestamp"],
        "reason": event.get("reason", ""),
        "count": series.get("count") or event.get("count") or 1,
        "message": event.get("message", ""),
    }


def _admission(found: Json, running: Running, world: World | None) -> Json:
    metadata = found["metadata"]
    unseen = world.unseen(running.pod.namespace, metadata.get("labels", {})) if world else None
    policies = world.bound(running.pod.namespace) if world and not unseen else ()
    owner = controller_of(metadata)
    standing = of_running(running, policies, world.cluster().classes) if world else Standing()
    if world and standing.requirements and (node := found["spec"].get("nodeName")):
        standing = of_running(running, policies, world.cluster().classes, world.node_labels(node))
    return {
        "created": metadata["creationTimestamp"],
        "controller": f"{owner['kind']}/{owner['name']}" if owner else None,
        "set": metadata.get("annotations", {}).get(DEFAULTED_ANNOTATION, "").splitlines(),
        "policies": [str(policy.id) for policy in policies if policy.binds_pod(running.pod)] if world else None,
        "breaks": [f"{'once enforced, ' * each.latent}{text}" for each in standing.breaches for text in each.details],
        "exceptions": list(map(exception_facts, standing.exceptions)),
        "unseen": unseen,
        "caveats": world.caveats if world else [],
    }


def _scheduling(found: Json, running: Running, client: Client) -> Json:
    pod, node = running.pod, found["spec"].get("nodeName")
    return {
        "scheduler": None if pod.node_name else pod.scheduler,
        "priorityClass": pod.priority_class,
        "priority": pod.priority,
        "queues": list(queue_path(client, queue_of(found), pod.namespace)),
        "constraints": pool(pod),
        "deadlineSeconds": pod.deadline,
        "evictionBlockers": list(pod.blockers),
        "tolerations": [toleration.json() for toleration in pod.tolerations],
        "node": node,
        "nodes": None if node else _count_nodes(found, running, client),
    }


def queue_of(found: Json) -> str | None:
    """The queue that the pod counts toward. Once it is bound, its label no longer decides that."""
    try:
        return read_pod(found, ours=True).queue or None
    except UNREADABLE:
        return found["metadata"].get("labels", {}).get(QUEUE_LABEL) or None


def _count_nodes(found: Json, running: Running, client: Client) -> Json | None:
    listed = live.items_if_permitted(client, "Node")
    if listed is None:
        return None
    pod = running.pod._replace(tolerations=tuple(map(Toleration.parse, found["spec"].get("tolerations", ()))))
    matching = [node for node in map(Node.parse, listed) if node.matches(pod)]
    taints = Counter(str(taints[0]) for node in matching if (taints := node.untolerated(pod)))
    return {"total": len(listed), "matching": len(matching), "untolerated": dict(taints)}


def _condition(found: Json, kind: str) -> Json:
    return next((condition for condition in found["status"].get("conditions", ()) if condition["type"] == kind), {})


def _summary(found: Json) -> str:
    phase, node = found["status"].get("phase", "Pending"), found["spec"].get("nodeName")
    if node and phase in ("Succeeded", "Failed"):
        return f"ran on {node}, and {phase.lower()}"
    if node:
        return f"is {'Terminating' if 'deletionTimestamp' in found['metadata'] else phase} on {node}"
    reason = _condition(found, "PodScheduled").get("reason")
    return f"is {phase}" + (f": {reason}" if reason else "")


def outcome(found: Json) -> Iterator[str]:
    """Yields sentences on where the pod has got to, and on what it waits for."""
    spec, status, scheduled = found["spec"], found["status"], _condition(found, "PodScheduled")
    if node := spec.get("nodeName"):
        since = f" at {scheduled['lastTransitionTime']}" if scheduled.get("lastTransitionTime") else ""
        yield f"It was bound to {node}{since}."
        for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
            if waiting := container.get("state", {}).get("waiting"):
                why = ": ".join(filter(None, map(waiting.get, ("reason", "message"))))
                yield f"Its container {container['name']} waits: {why}"
    elif gates := spec.get("schedulingGates"):
        yield f"No scheduler looks at it until these gates are removed: {listing(gate['name'] for gate in gates)}."
    elif scheduled.get("status") == "False":
        yield f"{scheduled.get('reason', 'Not scheduled')}: {scheduled.get('message', '')}"
        yield from filter(None, [_MEANINGS.get(scheduled.get("reason", ""))])
    else:
        yield f"No scheduler has reported on it. Is one named {spec['schedulerName']} running?"
    if not node and (nominated := status.get("nominatedNodeName")):
        yield f"Room is being made for it on {nominated}."
    if (disruption := _condition(found, "DisruptionTarget")).get("status") == "True":
        tense = "was" if status.get("phase") in ("Succeeded", "Failed") else "is being"
        yield f"It {tense} evicted: {disruption.get('message') or disruption.get('reason')}"
    if status.get("message"):
        yield status["message"]
