"""Writes the gates of one kind of webhook configuration, in an order that never leaves a pod without an entry."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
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
from schedpolicy.controller.gate_owners import defaults_owner, gate_owners, unwanted_owners
from schedpolicy.kube.client import MERGE, STRATEGIC, ApiError, Client
from schedpolicy.kube.paths import API_VERSIONS, path
from schedpolicy.policy.gates.compiler import Gate

log = logging.getLogger(__name__)

SHARDS = 32  # the chart grants the right to these names; a write takes longer the more entries its object has
MAX_SHARD_BYTES = 700_000  # etcd takes 1.5 MB, and for a moment a shard has both its old entries and its new ones
CONFIRMS = f"{GROUP}/confirms"  # the resourceVersion that a write without a change followed
APPLY = "application/apply-patch+yaml"


class TooManyGates(Exception):
    """The gates are past a limit, so every pod must call."""


def require_lease(leading: Callable[[], bool]) -> None:
    """Raises a conflict unless this replica may still write."""
    if not leading():
        raise ApiError(409, "this replica no longer holds the Lease")


class GateWriter:
    """Owns the shards of one kind, and the muting of the chart's entries of that kind. Methods raise ApiError.

    An entry of the chart's is muted only while all the gates that stand in for it are stored. `_stored` has our
    configurations as `refresh` read them, with this writer's own changes since.
    """

    def __init__(self, client: Client, kind: str, name: str, leading: Callable[[], bool]) -> None:
        self.kind = kind
        self._client, self._name, self._leading = client, name, leading
        self._owners = gate_owners(name)
        self._shards = [f"{name}-gates-{number}" for number in range(SHARDS)]
        self._ours = {name, *self._owners, defaults_owner(name), *self._shards}
        self._stored: dict[str, Json] = {}
        self._unconfirmed = {name, *self._shards}  # at first all, as an earlier leader may have died before confirming

    def refresh(self, watched: Mapping[str, str]) -> None:
        """Lists the configurations again, unless a watch has seen exactly the resourceVersions that are known."""
        known = {name: _version(each) for name, each in self._stored.items()}
        if not known or known != {name: watched[name] for name in self._ours & watched.keys()}:
            listed = {found["metadata"]["name"]: found for found in self._client.items(path(self.kind))}
            self._stored = {name: listed[name] for name in self._ours & listed.keys()}

    def remove_leftovers(self) -> None:
        """Deletes the owners that the chart no longer renders, as Argo CD prunes nothing that has an owner of its own.

        One that has none is new: it arrives before the configuration that wants it.
        """
        if chart := self._stored.get(self._name):
            for name in self._stored.keys() & unwanted_owners(chart):
                if self._stored[name]["metadata"].get("ownerReferences"):
                    self._delete(name)

    def write(self, gates: Sequence[Gate] | None) -> bool:
        """Stores the gates, and returns whether they are in use. With None, or with an owner gone, every pod calls."""
        templates = templates_of(self._stored.get(self._name, {}))
        in_use = gates is not None and bool(templates) and all(owner in self._stored for owner in self._owners)
        if not in_use or self._has_orphans():
            self._mute(muted=False)
            self._write_shards({})
        if in_use:
            for owner in self._owners:
                self._adopt(owner)
            self._write_shards(self._entries(gates or (), templates))
            self._mute(muted=True)
        return in_use

    def place_for_defaults(self) -> tuple[Json, list[Json]] | None:
        """Returns the chart's entry that native defaults stand in for, and their owners, if the chart wants them."""
        chart, owner = self._stored.get(self._name), defaults_owner(self._name)
        if not (chart and wants_native_defaults(chart) and owner in self._stored):
            return None
        self._adopt(owner)
        return templates_of(chart)[Purpose.DEFAULTS], self._references(owner)

    def announce_defaults(self, in_use: bool) -> None:
        """Records whether native defaults are in use, for `explain`."""
        owner = self._stored.get(self._owners[0])
        if owner and (NATIVE_IN_USE in owner["metadata"].get("annotations", ())) != in_use:
            self._patch(self._owners[0], {"annotations": {NATIVE_IN_USE: "true" if in_use else None}})

    def _has_orphans(self) -> bool:
        """Whether some gates have former owners, so that the garbage collector may take them at any moment."""
        owners = self._references(*self._owners)
        return any(
            self._stored[name]["metadata"].get("ownerReferences") != owners
            for name in self._shards
            if name in self._stored
        )

    def _entries(self, gates: Sequence[Gate], templates: dict[Purpose, Json]) -> dict[str, list[Json]]:
        """Sorts the gates' entries into shards. A gate keeps its shard as its condition changes.

        One write then replaces it.
        """
        shards = defaultdict(list)
        for gate in (gate for gate in gates if gate.purpose in templates):
            shards[self._shards[int(_digest(gate[:-1]), 16) % SHARDS]].append(_entry(gate, templates[gate.purpose]))
        if any(len(orjson.dumps(entries)) > MAX_SHARD_BYTES for entries in shards.values()):
            raise TooManyGates(f"the gates of one {self.kind} take more than {MAX_SHARD_BYTES:,} bytes")
        return shards

    def _write_shards(self, wanted: dict[str, list[Json]]) -> None:
        """Makes the shards as wanted. No old entry goes before the last new one is there."""
        had = {name: {e["name"]: e for e in self._stored.get(name, {}).get("webhooks", ())} for name in self._shards}
        growing = [name for name, entries in wanted.items() if any(e["name"] not in had[name] for e in entries)]
        for name in growing[:-1]:
            both = had[name] | {entry["name"]: entry for entry in wanted[name]}
            self._write_shard(name, list(both.values()))
        for names in (growing[-1:], self._shards):
            self._confirm()
            for name in names:
                self._write_shard(name, wanted.get(name, []))
        self._confirm()

    def _confirm(self) -> None:
        """Writes each changed object once more, with the same entries. See `CACHE_FILL_SECONDS` for why."""
        if names := sorted(self._unconfirmed & self._stored.keys()):
            time.sleep(CACHE_FILL_SECONDS)
        for name in names:
            self._patch(name, {"annotations": {CONFIRMS: _version(self._stored[name])}})
        self._unconfirmed.clear()

    def _write_shard(self, name: str, entries: list[Json]) -> None:
        old = self._stored.get(name)
        if not entries:
            if old:
                self._delete(name)
            return
        annotations = json.loads(
            self._stored[self._owners[0]]["metadata"].get("annotations", {}).get(ANNOTATIONS, "{}")
        )
        labels = {"app.kubernetes.io/name": "schedpolicy", LABEL: "true"}
        metadata = {"labels": labels, "annotations": annotations, "ownerReferences": self._references(*self._owners)}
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
        self._stored[name] = self._client.replace(self._url(name), head | {"metadata": metadata, "webhooks": entries})

    def _adopt(self, name: str) -> None:
        """Makes the chart's configuration the owner of one of its empty ones."""
        if self._stored[name]["metadata"].get("ownerReferences") != (owners := self._references(self._name)):
            self._patch(name, {"ownerReferences": owners})

    def _mute(self, *, muted: bool) -> None:
        """Turns the chart's catch-all entries off or on.

        It uses a patch, because after a server-side apply Helm could not remove them.
        """
        entries = templates_of(self._stored.get(self._name, {})).values()
        if changed := [with_muting(entry, muted) for entry in entries if is_muted(entry) != muted]:
            webhooks = [
                {"name": entry["name"], "objectSelector": {"matchExpressions": None} | entry["objectSelector"]}
                for entry in changed
            ]
            self._unconfirmed.add(self._name)
            self._patch(self._name, {}, STRATEGIC, webhooks=webhooks)
            log.info("gates are in use" if muted else "every pod calls the webhook", extra={"kind": self.kind})
        self._confirm()

    def _patch(self, name: str, metadata: Json, form: str = MERGE, **fields: object) -> None:
        """Changes a configuration, unless someone else has since it was read."""
        body = {"metadata": metadata | {"resourceVersion": _version(self._stored[name])}, **fields}
        self._stored[name] = self._client.patch(self._url(name), body, form)

    def _delete(self, name: str) -> None:
        self._client.delete(self._url(name), {"preconditions": {"resourceVersion": _version(self._stored[name])}})
        del self._stored[name]

    def _references(self, *owners: str) -> list[Json]:
        """Returns the `ownerReferences` of an object that these configurations own."""
        uids = {name: self._stored[name]["metadata"]["uid"] for name in owners}
        return [{"apiVersion": API_VERSIONS[self.kind], "kind": self.kind, "name": n, "uid": uids[n]} for n in owners]

    def _url(self, name: str) -> str:
        """Returns the URL for a write, which only the leader may make."""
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
