"""A pod's manifest that is being repaired, and the single changes that its author could make to it."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import orjson

from schedpolicy.api.names import Json
from schedpolicy.crds.validation import Path, dotted
from schedpolicy.policy.objects.pod import REQUIRED
from schedpolicy.policy.objects.priority_classes import Classes

NODE_AFFINITY = ("spec", "affinity", "nodeAffinity")
NODE_TERMS = (*NODE_AFFINITY, REQUIRED, "nodeSelectorTerms")
NODE_NAME = ("spec", "nodeName")
RUNTIME_CLASS = ("spec", "runtimeClassName")
_GONE = object()


class Step(NamedTuple):
    """One change that an author could make to a pod's manifest."""

    action: str  # remove, set, or add, which appends to a list
    path: Path
    value: Any = None

    def describe(self, prefix: Path = ()) -> str:
        field, value = dotted((*prefix, *self.path)), orjson.dumps(self.value).decode()[:500]
        words = {"remove": f"remove {field}: {value}", "set": f"set {field} to {value}"}
        return words.get(self.action, f"add to {field}: {value}")


class Draft(NamedTuple):
    """A pod's manifest, with what rules must know of the cluster to offer repairs. It never changes."""

    template: Json  # the `metadata` and `spec` that the author wrote
    classes: Classes
    runtime_classes: Mapping[str, Json]  # those that are known to exist
    takes_deadline: bool = True  # Kubernetes refuses activeDeadlineSeconds in the template of a pod that runs for ever

    def at(self, *path: str | int) -> Any:
        value: Any = self.template
        for key in path:
            value = value[key] if isinstance(key, int) else (value or {}).get(key)
        return value

    def remove(self, *path: str | int) -> list[Step]:
        """Returns the removal of a field, if it is there."""
        return [] if (value := self.at(*path)) is None else [Step("remove", path, value)]

    def remove_each(self, *path: str | int) -> list[Step]:
        """Returns the removal of each item of a list."""
        return [Step("remove", (*path, index), item) for index, item in enumerate(self.at(*path) or ())]


def amended(template: Json, steps: Sequence[Step]) -> Json:
    """Returns a copy with the steps made. A list or mapping that they leave empty goes too."""
    result = {part: dict(template[part]) for part in ("metadata", "spec")}
    touched = {(str(step.path[0]), str(step.path[1])) for step in steps}
    for part, name in touched:
        if name in result[part]:
            result[part][name] = deepcopy(result[part][name])
    # Inner fields first, so that removing the outer one has the last word.
    for action, path, value in sorted(steps, key=lambda step: -len(step.path)):
        parent: Any = result
        for key in path[:-1]:
            parent = parent[key] if isinstance(key, int) else parent.setdefault(key, {})
        if action == "add":
            parent.setdefault(path[-1], []).append(value)
        else:
            parent[path[-1]] = _GONE if action == "remove" else value
    for part, name in touched:
        result[part][name] = _swept(result[part][name])
        if result[part][name] is _GONE:
            del result[part][name]
    return result


def _swept(value: Any) -> Any:
    if not value or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [item for item in map(_swept, value) if item is not _GONE] or _GONE
    return {name: swept for name, field in value.items() if (swept := _swept(field)) is not _GONE} or _GONE
