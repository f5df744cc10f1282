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
from schedpolicy.policy.store import ObjectId, PolicyStore, Record, StoreChange, read

CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


class Watches:
    """Owns the reflectors of one term of the Lease, and the latest record of each object."""

    def __init__(self, client: Client, kinds: Collection[str]) -> None:
        """Starts to follow these of `store.KINDS`."""
        self.lock = threading.Lock()
        self.subscriptions: set[Subscription] = set()
        self.records: dict[ObjectId, Record] = {}
        self.reflectors = [
            Reflector(client, kind, ByKey(partial(self._take, kind)), optional=kind == EXCEPTION).start()
            for kind in kinds
        ]

    def subscribe(self, store: PolicyStore) -> "Subscription":
        """Begins to fill an empty store. The first `take` brings all that is known."""
        with self.lock:
            self.subscriptions.add(subscription := Subscription(self, store))
        return subscription

    def stop(self) -> None:
        for reflector in self.reflectors:
            reflector.stop()

    def _take(self, kind: str, key: ObjectKey, found: Json | None) -> None:
        object_id = ObjectId(kind, *key)
        record = read(found, self.records.get(object_id)) if found else None
        with self.lock:
            self.records.update({object_id: record}) if record else self.records.pop(object_id, None)
            for subscription in self.subscriptions:
                subscription.changed[object_id] = None
                subscription.filled.set()


class Subscription:
    """Holds the names of the objects that have changed, until its one thread takes them into its store."""

    def __init__(self, watches: Watches, store: PolicyStore) -> None:
        self.store, self._watches = store, watches
        self.changed = dict.fromkeys(watches.records)  # in order, and only touched under the watches' lock
        self.filled = threading.Event()  # set by each change; others may set it, to wake the same thread
        self.filled.set()

    @property
    def connected(self) -> bool:
        """Whether `take` would leave the store whole. Nothing may be concluded from half a list."""
        return all(reflector.connected.is_set() for reflector in self._watches.reflectors)

    def take(self) -> list[StoreChange]:
        """Brings the store up to date, and returns what has changed. If it raises, all of that still waits."""
        with self._watches.lock:
            changes = [self.store.put(each, self._watches.records.get(each)) for each in self.changed]
            self.changed.clear()
            self.filled.clear()
        return changes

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
