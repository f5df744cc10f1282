"""Takes native defaults out of a new pod again, so that the webhook decides as if it had been the first to see it.

Other webhooks have run since. A default that one of them changed no longer has the recorded words, and stays.
"""

from collections.abc import Collection

from schedpolicy.api.gates import NATIVE_MARK
from schedpolicy.api.names import DEFAULTED_ANNOTATION, QUEUE_LABEL, Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.taints import Toleration
from schedpolicy.policy.evaluation.patch import recorded_changes
from schedpolicy.policy.objects.parse import authored
from schedpolicy.policy.objects.pod import DEFAULT_SCHEDULER, REQUIRED
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.node_selectors import SelectNodes
from schedpolicy.policy.rules.nodes import Confine
from schedpolicy.policy.rules.priority_class_names import SetClass
from schedpolicy.policy.rules.queues import SetQueue
from schedpolicy.policy.rules.scheduler_names import SetScheduler
from schedpolicy.policy.rules.tolerations import AddTolerations


def has_native_defaults(manifest: Json) -> bool:
    """Whether a pod in a mutating call has defaults from the API server, and none from an earlier call."""
    return (manifest.get("status") or {}).get("reason") == NATIVE_MARK


def has_defaults(manifest: Json) -> bool:
    """Whether a new pod has a `defaulted` annotation that its author did not write."""
    path = "metadata", "annotations", DEFAULTED_ANNOTATION
    return DEFAULTED_ANNOTATION in (manifest["metadata"].get("annotations") or ()) and not authored(manifest, *path)


def taken_back(manifest: Json, classes: Classes) -> Json:
    """Returns a copy of the pod without its `defaulted` annotation, and without the defaults which that lists."""
    metadata, spec = dict(manifest["metadata"]), dict(manifest["spec"])
    recorded, annotations = recorded_changes(manifest), metadata.get("annotations") or {}
    _put(metadata, "annotations", {key: value for key, value in annotations.items() if key != DEFAULTED_ANNOTATION})
    if str(SetQueue((metadata.get("labels") or {}).get(QUEUE_LABEL, ""))) in recorded:
        _put(metadata, "labels", {key: value for key, value in metadata["labels"].items() if key != QUEUE_LABEL})
    if str(SetScheduler(spec.get("schedulerName", ""))) in recorded:
        spec["schedulerName"] = DEFAULT_SCHEDULER
    if str(SetClass(spec.get("priorityClassName", ""))) in recorded:
        _unset_class(spec, classes)
    selector = spec.get("nodeSelector") or {}
    _put(spec, "nodeSelector", {k: v for k, v in selector.items() if str(SelectNodes(k, v)) not in recorded})
    _put(spec, "tolerations", _own_tolerations(spec.get("tolerations") or [], recorded))
    if REQUIRED in ((spec.get("affinity") or {}).get("nodeAffinity") or ()):
        _put(spec, "affinity", _own_affinity(spec["affinity"], recorded))
    return manifest | {"metadata": metadata, "spec": spec}


def _put(parent: Json, name: str, value: Collection[object]) -> None:
    """Sets a field, or removes it if the value is empty. An equal value stays the same object, as `json_patch` asks."""
    if not value:
        parent.pop(name, None)
    elif value != parent.get(name):
        parent[name] = value


def _unset_class(spec: Json, classes: Classes) -> None:
    """Leaves the pod as the API server's Priority plugin does one that names no class. That plugin runs once more."""
    for name in ("priorityClassName", "priority", "preemptionPolicy"):
        spec.pop(name, None)
    if found := classes.global_default:
        spec |= {"priorityClassName": found.name, "priority": found.value}


def _own_tolerations(tolerations: list[Json], recorded: Collection[str]) -> list[Json]:
    """Returns the tolerations that no default added.

    A default's are the first with their key, as the pod had none. Later ones are another webhook's.
    """
    places: dict[str, list[int]] = {}
    for index, toleration in enumerate(tolerations):
        places.setdefault(toleration.get("key", ""), []).append(index)
    added: set[int] = set()
    for key, indexes in places.items():
        start = str(AddTolerations(key, (Toleration.parse(tolerations[indexes[0]]),)))
        for words in (words for words in recorded if words.startswith(start)):
            first = indexes[: words.count(", ") + 1]
            if str(AddTolerations(key, tuple(Toleration.parse(tolerations[index]) for index in first))) == words:
                added.update(first)
    return [toleration for index, toleration in enumerate(tolerations) if index not in added]


def _own_affinity(affinity: Json, recorded: Collection[str]) -> Json:
    terms = []
    for term in map(dict, (affinity["nodeAffinity"][REQUIRED] or {}).get("nodeSelectorTerms") or ()):
        stated = term.get("matchExpressions") or ()
        _put(term, "matchExpressions", [e for e in stated if str(Confine(Requirement.parse(e))) not in recorded])
        if term or not stated:
            terms.append(term)
    nodes, result = dict(affinity["nodeAffinity"]), dict(affinity)
    _put(nodes, REQUIRED, {"nodeSelectorTerms": terms} if terms else {})
    _put(result, "nodeAffinity", nodes)
    return result
