"""The webhook's view of the cluster: policies, namespaces and PriorityClasses, kept by watches."""

import logging
import sys
from collections.abc import Callable
from typing import TypeVar

from schedpolicy.api.names import CLUSTER_POLICY, TEAM_POLICY, Json
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.informer import Handler, Informer, Key
from schedpolicy.kube.paths import path
from schedpolicy.policy.classes import Classes, PriorityClass
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import PolicyId, compile_policy
from schedpolicy.policy.variables import Namespace

log = logging.getLogger(__name__)

FETCH_SECONDS = 3

T = TypeVar("T")


class Cache:
    """Watches and requests are greenlets of one thread, which switch only while they wait, so nothing is locked."""

    def __init__(self, client: Client) -> None:
        self.index = PolicyIndex()
        self.namespaces: dict[str, Namespace] = {}
        self._classes: dict[str, PriorityClass] = {}
        self._client = client
        handlers: dict[str, Handler] = {
            CLUSTER_POLICY: _Policies(self.index),
            TEAM_POLICY: _Policies(self.index),
            "Namespace": _Namespaces(self.namespaces, self.index),
            "PriorityClass": _PriorityClasses(self._classes),
        }
        self.informers = [Informer(client, kind, handler) for kind, handler in handlers.items()]

    def namespace(self, name: str) -> Namespace:
        """One that the watch has not brought yet is fetched. Raises ApiError."""
        known = self.namespaces.get(name)
        return known or Namespace.parse(_fetch(lambda: self._client.get(path("Namespace", None, name), FETCH_SECONDS)))

    def classes(self) -> Classes:
        """For one request. Raises ApiError when it is asked for a class that it lacks, and cannot fetch."""
        return _ConfirmedClasses(self._classes, self._client)


class _ConfirmedClasses(Classes):
    def __init__(self, cached: dict[str, PriorityClass], client: Client) -> None:
        self.known = cached
        self._client: Client | None = client

    def confirm(self) -> None:
        if client := self._client:
            listed = _fetch(lambda: list(client.items(path("PriorityClass"), timeout=FETCH_SECONDS)))
            self.known, self._client = {entry.name: entry for entry in map(PriorityClass.parse, listed)}, None


def _fetch(read: Callable[[], T]) -> T:
    """No answer may mean only that an idle connection had died, so it gets a second try, on a new one."""
    try:
        return read()
    except ApiError as error:
        if error.status:
            raise
    return read()


class _Policies:
    def __init__(self, index: PolicyIndex) -> None:
        self._index = index
        self._versions: dict[Key, tuple[str, int]] = {}

    def put(self, key: Key, found: Json) -> None:
        version = found["metadata"]["uid"], found["metadata"]["generation"]
        if self._versions.get(key) != version:
            self._index.put(policy := compile_policy(found))
            self._versions[key] = version
            if policy.invalid:
                fields = {"policy": str(policy.id), "namespace": key.namespace, "problem": str(policy.invalid)}
                log.error("a stored policy is invalid, and denies the pods that it binds", extra=fields)

    def drop(self, key: Key) -> None:
        self._versions.pop(key, None)
        self._index.remove(PolicyId(*key))


class _Namespaces:
    def __init__(self, namespaces: dict[str, Namespace], index: PolicyIndex) -> None:
        self._namespaces, self._index = namespaces, index

    def put(self, key: Key, found: Json) -> None:
        name, labels = Namespace.parse(found)
        self._namespaces[name] = Namespace(name, {sys.intern(k): sys.intern(v) for k, v in labels.items()})

    def drop(self, key: Key) -> None:
        self._namespaces.pop(key.name, None)
        self._index.forget(key.name)


class _PriorityClasses:
    def __init__(self, classes: dict[str, PriorityClass]) -> None:
        self._classes = classes

    def put(self, key: Key, found: Json) -> None:
        self._classes[key.name] = PriorityClass.parse(found)

    def drop(self, key: Key) -> None:
        self._classes.pop(key.name, None)
