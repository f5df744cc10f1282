"""The webhook's view of the cluster: policies, exceptions, namespaces and PriorityClasses, kept by watches."""

import logging
import time
from collections.abc import Mapping
from functools import partial

import orjson

from schedpolicy.admission.cpu_limit import CpuLimit
from schedpolicy.admission.recent_changes import RecentChanges
from schedpolicy.api.claims import Claims
from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.api.syntax import NAME
from schedpolicy.kube.claims import ClaimReader
from schedpolicy.kube.client import Client, twice_if_unanswered
from schedpolicy.kube.handlers import ByKey, ObjectKey
from schedpolicy.kube.paths import path
from schedpolicy.kube.reflector import Reflector
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.store import RULE_KINDS, ObjectId, PolicyStore, read
from schedpolicy.policy.variables import Namespace

log = logging.getLogger(__name__)

FETCH_SECONDS = 3


class Cache:
    """Owns the webhook's store and the watches that fill it, and fetches what is too rare or too new to be in it.

    Watches and reviews are greenlets of one thread. A change runs to its end, so nothing is locked.
    """

    def __init__(self, client: Client, cpu_limit: CpuLimit) -> None:
        self.index = PolicyIndex(now=time.time())
        self.changes = RecentChanges()
        self._client, self._cpu_limit = client, cpu_limit
        self._store = PolicyStore(index=self.index)
        self.reflectors = [
            Reflector(client, kind, ByKey(partial(self._take, kind)), optional=kind == EXCEPTION, spares=True)
            for kind in (*RULE_KINDS, "Namespace", "PriorityClass")
        ]

    def bound(self, name: str) -> tuple[Policy, ...]:
        """Returns the policies that bind a namespace at this moment. Raises ApiError."""
        namespace = self.namespace(name)
        self.expire()
        return self.index.bound(namespace)

    def expire(self) -> None:
        """Ends the exceptions whose time is up."""
        for exception in self.index.set_time(time.time()):
            self.changes.record(exception.binds_namespace)

    def namespaces(self) -> list[Namespace]:
        return list(self._store.namespaces.values())

    def namespace(self, name: str) -> Namespace:
        """Returns a namespace, and fetches one that the watch has not brought yet. Raises ApiError."""
        return self._store.namespaces.get(name) or Namespace.parse(
            twice_if_unanswered(lambda: self._client.get(path("Namespace", None, name), FETCH_SECONDS))
        )

    def classes(self) -> Classes:
        """Returns the classes of a review. Asked for one that they lack, they are listed anew, or raise ApiError."""
        return _ConfirmedClasses(self._store.classes.known, self._client)

    def claims(self) -> Claims:
        """Returns a reader of claims for one review. It fetches what it is asked for, or raises ApiError."""
        return ClaimReader(self._client, FETCH_SECONDS)

    def node(self, name: str) -> Json | None:
        """Fetches a Node, or returns None if there is no such one. Raises ApiError.

        Nodes are not watched: few pods name one, and one that has just joined or been tainted must be seen at once.
        """
        if not NAME.accepts(name):  # a mutating webhook sees pods that have not been validated yet
            return None
        return twice_if_unanswered(lambda: self._client.find(path("Node", None, name), FETCH_SECONDS))

    def team_policy_sizes(self, namespace: str) -> dict[str, int]:
        """Returns the bytes of the spec of each of a namespace's own policies, by name."""
        specs = self._store.specs.items()
        return {each.name: spec_size({"spec": spec}) for each, spec in specs if each.namespace == namespace}

    def _take(self, kind: str, key: ObjectKey, found: Json | None) -> None:
        """Puts what a watch has brought into the store, and notes whose pods it may affect."""
        object_id = ObjectId(kind, *key)
        record = self._cpu_limit.run("", read, found, self._store.records.get(object_id)) if found else None
        change = self._store.put(object_id, record)
        if not change.matters:
            return
        if object_id.kind == "Namespace":
            self.changes.record(lambda namespace: namespace.name == object_id.name)
        elif object_id.kind == "PriorityClass":
            self.changes.record(lambda _: True)
        else:
            for binder in change.binders:
                self.changes.record(binder.binds_namespace)
            if change.after and change.after.invalid:
                _log_invalid(change.after)


def _log_invalid(found: Policy | PolicyException) -> None:
    if isinstance(found, Policy):
        fields = {"policy": str(found.id), "namespace": found.id.namespace, "problem": str(found.invalid)}
        log.error("a stored policy is invalid, and denies the pods that it binds", extra=fields)
    else:
        fields = {"exception": found.name, "problem": str(found.invalid)}
        log.error("a stored exception is invalid, and has no effect", extra=fields)


def spec_size(manifest: Json) -> int:
    return len(orjson.dumps(manifest.get("spec")))


class _ConfirmedClasses(Classes):
    """Answers from the cache, and lists the PriorityClasses once if a review names one that the cache lacks."""

    def __init__(self, cached: Mapping[str, PriorityClass], client: Client) -> None:
        self.known = cached
        self._client: Client | None = client

    def confirm(self) -> None:
        if client := self._client:
            listed = twice_if_unanswered(lambda: list(client.items(path("PriorityClass"), timeout=FETCH_SECONDS)))
            self.known, self._client = {entry.name: entry for entry in map(PriorityClass.parse, listed)}, None
