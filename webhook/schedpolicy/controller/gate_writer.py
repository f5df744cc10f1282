"""Writes the gates of one kind of webhook configuration, in an order that never leaves a pod without an entry."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from hashlib import sha256

import orjson

from schedpolicy.api.gates import (
    ANNOTATIONS,
    CACHE_FILL_SECONDS,
    LABEL,
    NATIVE_IN_USE,
    Purpose,
    is_muted,
    templates_of,
    wants_native_defaults,
    with_muting,
)
from schedpolicy.api.names import GROUP, Json
from schedpolicy.controller.gate_owners import defaults_owner, gate_owners, references
from schedpolicy.kube.client import STRATEGIC, ApiError, Client
from schedpolicy.kube.handlers import ObjectKey
from schedpolicy.kube.paths import API_VERSIONS, path
from schedpolicy.policy.gates.compiler import Gate

log = logging.getLogger(__name__)

SHARDS = 32  # the chart grants the right to these names; a write takes longer the more entries its object has
MAX_SHARD_BYTES = 700_000  # etcd takes 1.5 MB, and for a moment a shard has both its old entries and its new ones
CONFIRMS = f"{GROUP}/confirms"  # the resourceVersion that a write without a change followed
APPLY = "application/apply-patch+yaml"


class TooManyGates(Exception):
    pass


def require_lease(leading: Callable[[], bool]) -> None:
    """Raises a conflict unless this replica may still write."""
    if not leading():
        raise ApiError(409, "this replica no longer holds the Lease")


class GateWriter:
    """Owns the shards of one kind, and the muting of the chart's entries of that kind. Methods raise ApiError.

    An entry of the chart's is muted only while all the gates that stand in for it are stored. The writer also handles
    its kind's watch, which tells it when someone else has written.
    """

    def __init__(
        self, client: Client, kind: str, name: str, leading: Callable[[], bool], changed: Callable[[], object]
    ) -> None:
        self.kind = kind
        self._client, self._name, self._leading, self._changed = client, name, leading, changed
        self._owners = gate_owners(name)
        self._shards = [f"{name}-gates-{number}" for number in range(SHARDS)]
        self._stored: dict[str, Json] | None = None
        self._watched: dict[str, str] = {}  # each resourceVersion
        self._unconfirmed = {name, *self._shards}  # at first all, as an earlier leader may have died before confirming

    def put(self, key: ObjectKey, found: Json) -> None:
        if self._is_ours(key.name):
            self._watched[key.name] = found["metadata"]["resourceVersion"]
            self._changed()

    def drop(self, key: ObjectKey) -> None:
        if self._watched.pop(key.name, None):
            self._changed()

    def write(self, gates: Sequence[Gate] | None) -> bool:
        """Stores the gates, and returns whether they are in use. With None, or with an owner gone, every pod calls."""
        stored, self._stored = self._read(), None  # after a failed write, nothing is known
        templates = templates_of(stored.get(self._name, {}))
        in_use = gates is not None and bool(templates) and all(owner in stored for owner in self._owners)
        if not in_use or self._has_orphans(stored):
            self._mute(stored, muted=False)
            self._write_shards(stored, {})
        if in_use:
            for owner in self._owners:
                self._adopt(stored, owner)
            self._write_shards(stored, self._entries(gates or (), templates))
            self._mute(stored, muted=True)
        self._stored = stored
        return in_use

    def place_for_defaults(self) -> tuple[Json, list[Json]] | None:
        """The chart's entry that native defaults stand in for, and their `ownerReferences`, if the chart wants them."""
        self._stored = stored = self._read()
        chart, owner = stored.get(self._name), defaults_owner(self._name)
        if not (chart and wants_native_defaults(chart) and owner in stored):
            return None
        self._adopt(stored, owner)
        return templates_of(chart)[Purpose.DEFAULTS], references(self.kind, stored[owner])

    def announce_defaults(self, in_use: bool) -> None:
        """Records whether native defaults are in use, for `explain`."""
        self._stored = stored = self._read()
        name = self._owners[0]
        if name in stored and (NATIVE_IN_USE in stored[name]["metadata"].get("annotations", ())) != in_use:
            annotations = {NATIVE_IN_USE: "true" if in_use else None}
            stored[name] = self._client.patch(self._url(name), {"metadata": {"annotations": annotations}})

    def _is_ours(self, name: str) -> bool:
        return name in (self._name, *self._owners, defaults_owner(self._name)) or name in self._shards

    def _read(self) -> dict[str, Json]:
        if self._stored is not None and self._watched == {n: _version(each) for n, each in self._stored.items()}:
            return self._stored
        listed = {found["metadata"]["name"]: found for found in self._client.items(path(self.kind))}
        return {name: found for name, found in listed.items() if self._is_ours(name)}

    def _has_orphans(self, stored: dict[str, Json]) -> bool:
        """Whether some gates have former owners, so that the garbage collector may take them at any moment."""
        owners = self._references(stored)
        return any(stored[name]["metadata"].get("ownerReferences") != owners for name in self._shards if name in stored)

    def _entries(self, gates: Sequence[Gate], templates: dict[Purpose, Json]) -> dict[str, list[Json]]:
        """The entries, by shard. A gate whose condition changes stays in its shard, so one write replaces it."""
        shards = defaultdict(list)
        for gate in (gate for gate in gates if gate.purpose in templates):
            shards[self._shards[int(_digest(gate[:-1]), 16) % SHARDS]].append(_entry(gate, templates[gate.purpose]))
        if any(len(orjson.dumps(entries)) > MAX_SHARD_BYTES for entries in shards.values()):
            raise TooManyGates(f"the gates of one {self.kind} take more than {MAX_SHARD_BYTES:,} bytes")
        return shards

    def _write_shards(self, stored: dict[str, Json], wanted: dict[str, list[Json]]) -> None:
        """Makes the shards as wanted. No old entry goes before the last new one is there."""
        had = {name: {e["name"]: e for e in stored.get(name, {}).get("webhooks", ())} for name in self._shards}
        growing = [name for name, entries in wanted.items() if any(e["name"] not in had[name] for e in entries)]
        for name in growing[:-1]:
            both = had[name] | {entry["name"]: entry for entry in wanted[name]}
            self._write_shard(stored, name, list(both.values()))
        for names in (growing[-1:], self._shards):
            self._confirm(stored)
            for name in names:
                self._write_shard(stored, name, wanted.get(name, []))
        self._confirm(stored)

    def _confirm(self, stored: dict[str, Json]) -> None:
        """Writes each changed object once more, with the same entries. See `CACHE_FILL_SECONDS` for why."""
        if names := sorted(self._unconfirmed & stored.keys()):
            time.sleep(CACHE_FILL_SECONDS)
        for name in names:
            metadata = {"resourceVersion": _version(stored[name]), "annotations": {CONFIRMS: _version(stored[name])}}
            stored[name] = self._client.patch(self._url(name), {"metadata": metadata})
        self._unconfirmed.clear()

    def _write_shard(self, stored: dict[str, Json], name: str, entries: list[Json]) -> None:
        old = stored.get(name)
        if not entries:
            if old:
                self._client.delete(self._url(name), {"preconditions": {"resourceVersion": _version(old)}})
                del stored[name]
            return
        annotations = json.loads(stored[self._owners[0]]["metadata"].get("annotations", {}).get(ANNOTATIONS, "{}"))
        labels = {"app.kubernetes.io/name": "schedpolicy", LABEL: "true"}
        metadata = {"labels": labels, "annotations": annotations, "ownerReferences": self._references(stored)}
        annotated = old and annotations.items() <= old["metadata"].get("annotations", {}).items()
        if old and annotated and old.get("webhooks") == entries:
            return
        self._unconfirmed.add(name)
        head = {"apiVersion": API_VERSIONS[self.kind], "kind": self.kind}
        if not old:  # RBAC can limit the right to create to some names only if that is done by an apply
            created = head | {"metadata": metadata | {"name": name}}
            old = self._client.patch(self._url(name), created, APPLY, fieldManager="schedpolicy")
        # The API server takes longer to track the managers of many entries than to store them.
        metadata |= {"name": name, "resourceVersion": _version(old), "managedFields": [{}]}
        stored[name] = self._client.replace(self._url(name), head | {"metadata": metadata, "webhooks": entries})

    def _adopt(self, stored: dict[str, Json], name: str) -> None:
        """Makes the chart's configuration the owner of one of its empty ones."""
        owners = references(self.kind, stored[self._name])
        if stored[name]["metadata"].get("ownerReferences") != owners:
            patch = {"metadata": {"resourceVersion": _version(stored[name]), "ownerReferences": owners}}
            stored[name] = self._client.patch(self._url(name), patch)

    def _mute(self, stored: dict[str, Json], *, muted: bool) -> None:
        """Turns the chart's catch-all entries off or on, unless they have changed since the gates were made from them.

        It uses a patch, because after a server-side apply Helm could not remove them.
        """
        entries = templates_of(stored.get(self._name, {})).values()
        if changed := [with_muting(entry, muted) for entry in entries if is_muted(entry) != muted]:
            patch = {
                "metadata": {"resourceVersion": _version(stored[self._name])},
                "webhooks": [
                    {"name": entry["name"], "objectSelector": {"matchExpressions": None} | entry["objectSelector"]}
                    for entry in changed
                ],
            }
            self._unconfirmed.add(self._name)
            stored[self._name] = self._client.patch(self._url(self._name), patch, STRATEGIC)
            log.info("gates are in use" if muted else "every pod calls the webhook", extra={"kind": self.kind})
        self._confirm(stored)

    def _references(self, stored: dict[str, Json]) -> list[Json]:
        return references(self.kind, *(stored[owner] for owner in self._owners))

    def _url(self, name: str) -> str:
        """The URL for a write, which only the leader may make."""
        require_lease(self._leading)
        return path(self.kind, None, name)


def _entry(gate: Gate, template: Json) -> Json:
    """Narrows the chart's entry to one gate, which so has its exemptions, address, authorities and timeout."""
    entry = with_muting(template, muted=False) | {"name": f"{_digest(gate)}.{gate.purpose}.{GROUP}"}
    if gate.selector:
        # The gate's own requirements come first: they are the ones that most namespaces fail.
        scope = template.get("namespaceSelector", {})
        narrowed = [*(requirement.json() for requirement in gate.selector), *scope.get("matchExpressions", ())]
        entry["namespaceSelector"] = scope | {"matchExpressions": narrowed}
    if gate.condition:
        unsettled = {"name": "not-settled", "expression": gate.condition}
        entry["matchConditions"] = [*template.get("matchConditions", ()), unsettled]
    if gate.purpose is not Purpose.DEFAULTS:  # the route tells the webhook which gate is calling
        address = entry["clientConfig"] = dict(template["clientConfig"])
        if "url" in address:
            address["url"] += f"/{gate.binding}"
        else:
            address["service"] = address["service"] | {"path": f"{address['service']['path']}/{gate.binding}"}
    return entry


def _digest(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:16]


def _version(found: Json) -> str:
    return str(found["metadata"]["resourceVersion"])
