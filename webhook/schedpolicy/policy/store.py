"""The policies, exceptions, namespaces and classes that are in force, compiled.

The webhook, the controller, the scheduler and the commands each fill a store in the same way, so they cannot read one
cluster differently. `read` compiles an object into a record that nothing changes, and several stores may share it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from schedpolicy.api.names import CLUSTER_POLICY, EXCEPTION, TEAM_POLICY, Json
from schedpolicy.policy.analysis.validation import compile_exception
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import Policy, PolicyId, compile_policy
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.variables import Namespace

_COMPILERS: dict[str, Callable[[Json], Any]] = {
    CLUSTER_POLICY: compile_policy,
    TEAM_POLICY: compile_policy,
    EXCEPTION: compile_exception,
    "Namespace": Namespace.parse,
    "PriorityClass": PriorityClass.parse,
    "RuntimeClass": lambda manifest: manifest,
}
KINDS = tuple(_COMPILERS)
RULE_KINDS = (CLUSTER_POLICY, TEAM_POLICY, EXCEPTION)

Version = tuple[str, int]  # a uid and a generation


class ObjectId(NamedTuple):
    kind: str
    namespace: str  # empty, except for a team's policy
    name: str

    @classmethod
    def of(cls, manifest: Json) -> "ObjectId":
        kind, metadata = manifest["kind"], manifest["metadata"]
        return cls(kind, metadata.get("namespace", "") if kind == TEAM_POLICY else "", metadata["name"])


class Record(NamedTuple):
    """One object, and what it compiles to."""

    manifest: Json  # without its annotations and managedFields, which may be large and are never read
    value: Any  # by its kind: a Policy, a PolicyException, a Namespace, a PriorityClass, or a RuntimeClass's manifest

    @property
    def version(self) -> Version:
        """What changes whenever a stored policy's or exception's spec does."""
        return self.manifest["metadata"].get("uid", ""), self.manifest["metadata"].get("generation", 0)


class StoreChange(NamedTuple):
    """An object's values around a write. They are equal if the write touched nothing that bears on pods."""

    id: ObjectId
    before: Any  # None for a new object
    after: Any  # None for one that is gone

    @property
    def matters(self) -> bool:
        return bool(self.before != self.after)

    @property
    def binders(self) -> list[Policy | PolicyException]:
        """Both versions of a policy or exception that has changed, as they may bind different namespaces."""
        return list(filter(None, (self.before, self.after))) if self.id.kind in RULE_KINDS and self.matters else []


def read(manifest: Json, known: Record | None = None) -> Record:
    """Compiles an object of one of `KINDS`, unless it is the `known` policy or exception with the same spec."""
    metadata = {
        key: value for key, value in manifest["metadata"].items() if key not in ("annotations", "managedFields")
    }
    manifest = manifest | {"metadata": metadata}
    same = (
        known and known.version == Record(manifest, None).version and known.manifest.get("spec") == manifest.get("spec")
    )
    if known and same and manifest["kind"] in RULE_KINDS:
        return Record(manifest, known.value)
    return Record(manifest, _COMPILERS[manifest["kind"]](manifest))


@dataclass(kw_only=True)
class PolicyStore:
    """Owns a record of each object, and the tables that verdicts are read from, which always agree with the records.

    A change has no checkpoint, so no greenlet sees half of one. Only one thread may use a store.
    """

    index: PolicyIndex = field(default_factory=PolicyIndex)
    specs: dict[PolicyId, Json] = field(default_factory=dict)
    namespaces: dict[str, Namespace] = field(default_factory=dict)
    priority_classes: dict[str, PriorityClass] = field(default_factory=dict)
    runtime_classes: dict[str, Json] = field(default_factory=dict)
    records: dict[ObjectId, Record] = field(default_factory=dict)

    @property
    def classes(self) -> Classes:
        """The PriorityClasses as they are now. Later changes leave the result alone."""
        return Classes(self.priority_classes.values())

    def seen_namespaces(self, scope: Scope) -> dict[str, Namespace]:
        """Returns the namespaces whose pods the webhook sees, by name."""
        return {name: each for name, each in self.namespaces.items() if not scope.excludes_namespace(*each)}

    def add(self, manifest: Json) -> StoreChange:
        """Takes in an object of one of `KINDS`, in the place of any other of its name."""
        object_id = ObjectId.of(manifest)
        return self.put(object_id, read(manifest, self.records.get(object_id)))

    def remove(self, kind: str, namespace: str, name: str) -> StoreChange:
        return self.put(ObjectId(kind, namespace, name), None)

    def put(self, object_id: ObjectId, record: Record | None) -> StoreChange:
        """Takes in an object that has been read already, or with None forgets it."""
        known = self.records.get(object_id)
        change = StoreChange(object_id, known.value if known else None, record.value if record else None)
        _set(self.records, object_id, record)
        if not (known and record) or change.matters:
            self._file(object_id, record)
        return change

    def _file(self, object_id: ObjectId, record: Record | None) -> None:
        (kind, namespace, name), value = object_id, record.value if record else None
        if kind == EXCEPTION:
            self.index.put_exception(value) if value else self.index.remove_exception(name)
        elif kind in RULE_KINDS:
            self.index.put(value) if value else self.index.remove(PolicyId(namespace, name))
            _set(self.specs, PolicyId(namespace, name), record and (record.manifest.get("spec") or {}))
        elif kind == "Namespace":
            _set(self.namespaces, name, value)
            self.index.forget(name)
        else:
            _set(self.priority_classes if kind == "PriorityClass" else self.runtime_classes, name, value)


def _set(table: dict[Any, Any], key: object, value: object) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
