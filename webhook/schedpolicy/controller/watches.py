"""Watches each kind once, and hands its changes to the status, the gates and the reports.

Each of those has a thread of its own, so that one's long work never delays another. So each has its own store, too. An
object is compiled once, in its watch's thread, and all stores share the record.
"""

import threading
from collections.abc import Callable, Collection
from functools import partial

from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.kube.client import Client
from schedpolicy.kube.handlers import ByKey, ObjectKey
from schedpolicy.kube.reflector import Reflector
from schedpolicy.policy.store import RULE_KINDS, ObjectId, PolicyStore, Record, StoreChange, read

CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


class Watches:
    """Owns the reflectors of one term of the Lease, and the latest record of each object."""

    def __init__(self, client: Client) -> None:
        self.lock = threading.Lock()
        self.subscriptions: set[Subscription] = set()
        self._client = client
        self._reflectors: dict[str, Reflector] = {}
        self._records: dict[ObjectId, Record] = {}
        self._stopped = False

    def subscribe(
        self, store: PolicyStore, kinds: Collection[str] = (*RULE_KINDS, "Namespace", "PriorityClass")
    ) -> "Subscription":
        """Begins to follow these of `store.KINDS` for an empty store. The first `take` brings all that is known."""
        with self.lock:
            for kind in kinds:
                if kind not in self._reflectors:
                    sink = ByKey(partial(self._take, kind))
                    reflector = self._reflectors[kind] = Reflector(self._client, kind, sink, optional=kind == EXCEPTION)
                    reflector.stop() if self._stopped else reflector.start()
            subscription = Subscription(self, store, {kind: self._reflectors[kind] for kind in kinds})
            self.subscriptions.add(subscription)
            for object_id, record in self._records.items():
                subscription.post(object_id, record)
        return subscription

    def stop(self) -> None:
        with self.lock:
            self._stopped = True
            for reflector in self._reflectors.values():
                reflector.stop()

    def _take(self, kind: str, key: ObjectKey, found: Json | None) -> None:
        object_id = ObjectId(kind, *key)
        record = read(found, self._records.get(object_id)) if found else None
        with self.lock:
            self._records.update({object_id: record}) if record else self._records.pop(object_id, None)
            for subscription in self.subscriptions:
                subscription.post(object_id, record)


class Subscription:
    """Holds the latest record of each object that has changed, until its one thread takes them into its store."""

    def __init__(self, watches: Watches, store: PolicyStore, reflectors: dict[str, Reflector]) -> None:
        self.store = store
        self.filled = threading.Event()  # set by each change; others may set it, to wake the same thread
        self.filled.set()
        self._watches, self._reflectors = watches, reflectors
        self._waiting: dict[ObjectId, Record | None] = {}

    @property
    def connected(self) -> bool:
        """Whether `take` would leave the store whole. Nothing may be concluded from half a list."""
        return all(reflector.connected.is_set() for reflector in self._reflectors.values())

    def take(self) -> list[StoreChange]:
        """Brings the store up to date, and returns what has changed. If it raises, the rest still waits."""
        changes = []
        with self._watches.lock:
            for object_id in list(self._waiting):
                changes.append(self.store.put(object_id, self._waiting[object_id]))
                del self._waiting[object_id]
            self.filled.clear()
        return changes

    def post(self, object_id: ObjectId, record: Record | None) -> None:
        """Takes a change from the watches, which hold their lock."""
        if object_id.kind in self._reflectors:
            self._waiting[object_id] = record
            self.filled.set()

    def close(self) -> None:
        with self._watches.lock:
            self._watches.subscriptions.discard(self)


class Configurations:
    """Follows the webhook configurations, on every replica, for the certificates, the status and the gates.

    It keeps the chart's, which have `name`, and those of the gates, whose names begin with it.
    """

    def __init__(self, client: Client, name: str) -> None:
        self.name = name
        self.listeners: list[Callable[[], object]] = []  # each is called after one of those has changed
        self._stored: dict[str, dict[str, Json]] = {kind: {} for kind in CONFIGURATIONS}
        self.reflectors = [
            Reflector(client, kind, ByKey(partial(self._take, kind)), optional=True) for kind in CONFIGURATIONS
        ]

    @property
    def connected(self) -> bool:
        return all(reflector.connected.is_set() for reflector in self.reflectors)

    def get(self, kind: str) -> Json:
        """Returns the chart's configuration of this kind, which is empty if there is none."""
        return self._stored[kind].get(self.name, {})

    def versions(self, kind: str) -> dict[str, str]:
        """Returns the resourceVersion of each kept configuration of this kind, by name."""
        return {name: each["metadata"]["resourceVersion"] for name, each in self._stored[kind].copy().items()}

    def turned_off(self) -> list[str]:
        """Returns the kinds whose configuration is gone or empty. One that may not be read is not known to be."""
        return [each.kind for each in self.reflectors if not (each.missing or self.get(each.kind).get("webhooks"))]

    def _take(self, kind: str, key: ObjectKey, found: Json | None) -> None:
        if key.name.startswith(self.name):
            self._stored[kind].update({key.name: found}) if found else self._stored[kind].pop(key.name, None)
            for listener in self.listeners.copy():
                listener()
