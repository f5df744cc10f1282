"""Turns Volcano's Queues into SchedulingQueues."""

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import QUEUE_LABEL, ROOT_QUEUE, Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.api.syntax import quote
from schedpolicy.crds.queue_schema import AMOUNT
from schedpolicy.crds.schema import boolean, integer
from schedpolicy.inspection.importers.results import NAMED, Input, Results, Source
from schedpolicy.manifests.schemas import TEXT, mapped, some
from schedpolicy.policy.objects.patterns import listing

GROUP = "scheduling.volcano.sh"

_FIELDS = {
    "parent": TEXT,
    "weight": integer("", 0),
    "priority": integer(""),
    "capability": mapped(AMOUNT),
    "deserved": mapped(AMOUNT),
    "guarantee": some(resource=mapped(AMOUNT)),
}
_SHAPE = some(metadata=NAMED, spec=some(**_FIELDS, reclaimable=boolean("")), status=some())
_CURES = {
    "reclaimable": "what a queue uses beyond its guarantee can always be taken back",
    "affinity": "a queue has no nodes of its own; confine its users' pods with a policy's rule nodes",
    "dequeueStrategy": "a pod that does not fit blocks nobody; set reserveAfter so that large jobs do not starve",
    "extendClusters": "pods are placed in this cluster only",
}
# What the scheduler does anyway.
_BUILT_IN = {"reclaimable": True, "dequeueStrategy": "traverse", "type": "kube", "affinity": {}, "extendClusters": []}
_HIERARCHY = ("volcano.sh/hierarchy", "volcano.sh/hierarchy-weights")
_DEVICES = "deviceclass/"  # and then the name of a class
_VOLCANO = Source("Volcano", None)


def convert(inputs: list[Input], results: Results) -> None:
    if not inputs:
        return
    queues: dict[str, Input] = {}
    for body, source in inputs:
        source.require_values(_SHAPE, body)
        if queues.setdefault(body["metadata"]["name"], Input(body, source)).body.get("spec") != body.get("spec"):
            results.lose(source, (), "it is defined twice, and the first is imported")
    queues.setdefault(ROOT_QUEUE, Input({"metadata": {}}, _VOLCANO))
    specs = {name: body.get("spec", {}) for name, (body, _) in queues.items()}
    tree = QueueTree({name: spec.get("parent") for name, spec in specs.items()})
    for name, parent in tree.orphans.items():
        results.lose(queues[name].source, ("spec", "parent"), f"there is no Queue {quote(parent)}")
    for name, cycle in tree.cycles.items():
        results.lose(queues[name].source, ("spec", "parent"), f"{listing(cycle)} form a cycle")
    names, parents = {ROOT_QUEUE: ROOT_QUEUE}, set(tree.parents.values())
    for name in (ROOT_QUEUE, *tree.parents):
        (body, source), given = queues[name], specs[name]
        spec: Json = {"sharing": "quota"}
        if name != ROOT_QUEUE:
            names[name] = results.queue_name(source, ("metadata", "name"), name, name)
            spec = {
                "parent": None if tree.parents[name] == ROOT_QUEUE else names[tree.parents[name]],
                "ordering": "fair" if name in parents else None,
                "weight": given["weight"] if given.get("weight", 1) > 1 else None,
                # Volcano compares queues by their own priority, and never by that of their jobs.
                "priority": {"fence": True} | ({"offset": given["priority"]} if given.get("priority") else {}),
            }
        spec["resources"] = _resources(given, source, results)
        results.add_queue(source, (), names[name], spec)
        _report_rest(body, source, results, is_root=name == ROOT_QUEUE)
    if len(tree.parents) > 1 and not any(specs[name].get("deserved") for name in tree.parents):
        message = "weights order the queues but evict nobody; give each queue resources.guaranteed to have it reclaim"
        results.lose(_VOLCANO, (), message)
    results.note(_VOLCANO, (), f"pods join a queue with the label {QUEUE_LABEL} and schedulerName: schedpolicy")
    message = (
        "its Job controller creates pods only once their PodGroup has left the phase Pending; when Volcano's scheduler "
        "is gone, set the chart's scheduler.admitVolcanoPodGroups, so that ours writes that phase"
    )
    results.note(_VOLCANO, (), message)


def _resources(spec: Json, source: Source, results: Results) -> Json:
    """Returns a queue's bounds. In Volcano it deserves at least its guarantee, and 0 CPU or memory is no limit."""
    guaranteed = dict(spec.get("deserved", {}))
    for name, amount in spec.get("guarantee", {}).get("resource", {}).items():
        guaranteed[name] = max(guaranteed.get(name, amount), amount, key=milli)
    most = {name: n for name, n in spec.get("capability", {}).items() if name not in ("cpu", "memory") or milli(n)}
    resources: Json = {}
    for bound, given in (("guaranteed", guaranteed), ("max", most)):
        for name, amount in given.items():
            if f".{_DEVICES}" in name:
                results.lose(source, ("spec",), f"{name}: a queue counts a class's devices, and not their capacity")
            else:
                ours = CLASS_RESOURCE + name.removeprefix(_DEVICES) if name.startswith(_DEVICES) else name
                resources.setdefault(bound, {})[ours] = str(amount)
    return resources


def _report_rest(queue: Json, source: Source, results: Results, *, is_root: bool) -> None:
    spec = queue.get("spec", {})
    for field, value in spec.items():
        # Volcano writes `reclaimable: false` on root, which has no sibling to reclaim from it.
        if field not in _FIELDS and value != _BUILT_IN.get(field) and not (is_root and field == "reclaimable"):
            results.lose(source, ("spec", field), _CURES.get(field, "has no equivalent"))
    if spec.get("guarantee", {}).get("resource") and not is_root:
        results.lose(source, ("spec", "guarantee"), "it is guaranteed, but is lent while idle, and then taken back")
    for key in _HIERARCHY:
        if key in queue["metadata"].get("annotations", ()):
            results.lose(source, ("metadata", "annotations", key), "only spec.parent and spec.weight are read")
    if queue.get("status", {}).get("state") in ("Closed", "Closing"):
        results.lose(source, ("status", "state"), "a queue cannot be closed; a max of 0 pods keeps new ones waiting")
