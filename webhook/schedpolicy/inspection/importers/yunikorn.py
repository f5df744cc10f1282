"""YuniKorn's `queues.yaml`. Its queue `root.tenants.a` becomes the SchedulingQueue `tenants.a`."""

import re

from schedpolicy.api.names import QUEUE_LABEL, ROOT_QUEUE, Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.selectors import integer
from schedpolicy.api.syntax import quote
from schedpolicy.crds.schema import INT32
from schedpolicy.crds.validation import Path
from schedpolicy.inspection.importers.results import Results, Source
from schedpolicy.manifests.files import without_nulls
from schedpolicy.manifests.schemas import listed, mapped, some

QUEUES_KEY = "queues.yaml"
CONFIG_MAPS = ("yunikorn-defaults", "yunikorn-configs")  # the second overrides the first

_SCALAR: Json = {"type": ["string", "number", "boolean"]}
_SHAPE = some("partitions", partitions=listed(some(name=_SCALAR, queues=listed(some()))))
_QUEUE_SHAPE = some(
    "name",
    name=_SCALAR,
    queues=listed(some()),
    properties=mapped(_SCALAR),
    resources=some(guaranteed=mapped(_SCALAR), max=mapped(_SCALAR)),
)
_ACCESS = "policies bind by namespace, not by user: say who may use a queue with the rule queues"
_CURES = {
    "submitacl": _ACCESS,
    "adminacl": _ACCESS,
    "limits": "there are no limits for each user or group; give each a queue with a max",
    "maxapplications": "there is no limit on applications; resources.max can bound pods",
    "childtemplate": "queues are not created on demand; write a SchedulingQueue for each",
    "placementrules": f"a pod names its queue in the label {QUEUE_LABEL}; set it with a policy's queues.default",
    "nodesortpolicy": "it is a setting of the scheduler: --node-order spread for fair, pack for binpacking",
    "preemption": "preemption is always on, and follows priorities, fences and guarantees",
}
_SORT = "application.sort.policy"
# What the scheduler does anyway.
_BUILT_IN = {"priority.policy": "default", "application.sort.priority": "enabled", "preemption.policy": "default"}


def is_queues_file(value: object) -> bool:
    return isinstance(value, dict) and "partitions" in value and "kind" not in value


def settings_in(body: Json) -> dict[Path, object]:
    """What its ConfigMap, or its chart's values, have for YuniKorn. Nothing, if this is neither."""
    is_map = body.get("kind") == "ConfigMap"
    sections = ("data", "binaryData") if is_map else () if "kind" in body else ("yunikornDefaults",)
    given = {name: body[name] for name in sections if isinstance(body.get(name), dict)}
    found: dict[Path, object] = {(name, key): value for name, each in given.items() for key, value in each.items()}
    if is_map:
        has_queues = any(str(key).startswith(QUEUES_KEY) for _, key in found)
        return found if has_queues or body["metadata"].get("name") in CONFIG_MAPS else {}
    if "kind" not in body and "partitions" in str(body.get("configuration")):  # the chart's older value
        found["configuration",] = body["configuration"]
    return found


def convert_settings(body: Json, source: Source, results: Results) -> None:
    for path, value in settings_in(body).items():
        key = str(path[-1])
        if path[0] == "binaryData":
            results.lose(source, path, "it is compressed; unpack it, and import the file")
        elif key == "configuration" or key.endswith(".yaml"):
            _convert_text(str(value), path, source, results)
        elif key.startswith("admissionController.filtering."):
            results.lose(source, path, "a policy's schedulerNames.default and queues.default do that")
        else:
            results.note(source, path, "left out, since it is a setting of YuniKorn's own processes")


def _convert_text(text: str, path: Path, source: Source, results: Results) -> None:
    for document in source.embedded(path, text):
        if is_queues_file(document.value):
            convert_queues(without_nulls(document.value), Source("", document), results)
        else:
            results.lose(source, path, "it has no partitions")


def convert_queues(config: Json, source: Source, results: Results) -> None:
    source.require(_SHAPE, config)
    partitions = config["partitions"]
    chosen = next((index for index, p in enumerate(partitions) if str(p.get("name")).lower() == "default"), 0)
    _report_rest(config, {"partitions", "checksum"}, (), source, results)
    for index, partition in enumerate(partitions):
        path: Path = ("partitions", index)
        if index != chosen:
            results.lose(
                source, path, f"the partition {quote(partition.get('name'))}: a cluster has one tree of queues"
            )
            continue
        _report_rest(partition, {"name", "queues"}, path, source, results)
        for place, queue in enumerate(partition.get("queues", ())):
            _convert(queue, (*path, "queues", place), None, "fifo", source, results)
    message = f"each queue is named by its path less root, such as tenants.a; pods join it with the label {QUEUE_LABEL}"
    results.note(source, (), message)
    if "guaranteed" in str(partitions[chosen : chosen + 1]):
        message = "a queue takes its guarantee back from pods of any priority; sharing: priority on root turns that off"
        results.note(source, (), message)


def _report_rest(given: Json, handled: set[str], path: Path, source: Source, results: Results) -> None:
    for field in (field for field in given if field not in handled):
        if field == "submitacl" and given[field] == "*":
            results.note(source, (*path, field), "every pod may use a queue unless a policy's rule queues says not")
        else:
            results.lose(source, (*path, field), _CURES.get(field, "has no equivalent"))


def _convert(queue: Json, path: Path, parent: str | None, sort: str, source: Source, results: Results) -> None:
    source.require(_QUEUE_SHAPE, queue, path)
    own = str(queue["name"]).lower()
    source = source._replace(title=f"queue {queue['name']}")
    name = ROOT_QUEUE if parent is None and own == ROOT_QUEUE else _name(own, parent, path, source, results)
    _report_rest(queue, {"name", "parent", "queues", "properties", "resources"}, path, source, results)
    priority, sort = _properties(queue.get("properties", {}), sort, (*path, "properties"), source, results)
    # YuniKorn orders a parent's children fairly, and passes the sort policy down to the leaves.
    leaf = not (queue.get("queues") or queue.get("parent") or name == ROOT_QUEUE)
    spec = {
        "parent": None if parent == ROOT_QUEUE else parent,
        "ordering": sort if leaf else "fair",
        "priority": priority,
        "resources": _resources(queue.get("resources", {}), (*path, "resources"), source, results),
    }
    results.add_queue(source, path, name, spec)
    for place, child in enumerate(queue.get("queues", ())):
        _convert(child, (*path, "queues", place), name, sort, source, results)


def _name(own: str, parent: str | None, path: Path, source: Source, results: Results) -> str:
    prefix = "" if parent in (None, ROOT_QUEUE) else f"{parent}."
    name = prefix + (re.sub(r"[^-a-z0-9]", "-", own).strip("-") or "queue")
    return results.queue_name(source, (*path, "name"), prefix + own, name)


def _properties(given: Json, sort: str, path: Path, source: Source, results: Results) -> tuple[Json, str]:
    priority: Json = {}
    for key, raw in given.items():
        value = str(raw).lower()
        if key == _SORT and value in ("fifo", "fair"):
            sort = value
        elif key == "priority.policy" and value == "fence":
            priority["fence"] = True
        elif key == "priority.offset" and (offset := integer(value)) is not None and abs(offset) <= INT32:
            priority["offset"] = offset
        elif _BUILT_IN.get(key) != value:
            results.lose(source, (*path, key), f"{quote(raw)} has no equivalent")
    return priority, sort


def _resources(given: Json, path: Path, source: Source, results: Results) -> Json:
    _report_rest(given, {"guaranteed", "max"}, path, source, results)
    converted: Json = {}
    for bound in ("guaranteed", "max"):
        for name, amount in given.get(bound, {}).items():
            try:
                thousandths = milli(str(amount))
            except ValueError as error:
                results.lose(source, (*path, bound, name), str(error))
                continue
            converted.setdefault(bound, {})["cpu" if name == "vcore" else name] = str(amount)
            if name == "memory" and 0 < thousandths < 2**20 * 1000:
                message = f"{amount} is read as bytes; if it means megabytes, as in old releases, write {amount}M"
                results.note(source, (*path, bound, name), message)
            if name == "vcore" and str(amount).isdecimal() and thousandths >= 1000 * 1000:
                message = f"{amount} is read as cores; if it means thousandths, as in old releases, write {amount}m"
                results.note(source, (*path, bound, name), message)
        if bound in converted and not any(map(milli, converted[bound].values())):
            results.note(source, (*path, bound), "it is left out, since YuniKorn ignores one that is all zeros")
            del converted[bound]
    return converted
