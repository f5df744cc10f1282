"""Wakes the pods that wait, when something happens that could let them go on.

A topic is any hashable value: a `Change`, a `Kind` that a plugin watches, an object such as a gang, or the `arrival` or
`departure` of a pod in something that counts pods, such as a selector or a queue.
"""

from collections.abc import Hashable, Iterable
from enum import StrEnum
from typing import Any

from schedpolicy.engine.dirty import DirtySet

Topic = Hashable


SERVICES = "services"  # counts the pods that a reservation cannot wait for, since they never end by themselves
BACKFILL = "backfill"  # a reservation now starts later than it did


class Change(StrEnum):
    """The topics that concern the whole cluster."""

    NODE = "node"  # one was added or removed, or its labels, taints or allocatable changed
    ROOM = "room"  # a node has more room, enough for the pod
    POD_ADDED = "pod added"  # to any node
    POD_REMOVED = "pod removed"  # from any node
    NODE_BEYOND_LABELS = "node, beyond labels"  # like NODE, but not if only its labels changed
    QUEUES = "queues"  # a SchedulingQueue changed in a way that concerns other queues; every pod waits for this
    POLICIES = "policies"  # or anything else that decides where a namespace's holds may lie
    STORAGE = "storage"  # a volume, StorageClass, attach limit or capacity changed, or a pod let go of its volumes
    DEVICES = "devices"  # a ResourceSlice or DeviceClass changed, or a claim or a pod let go of its devices


def arrival(counted_in: Hashable) -> Topic:
    """The topic of a pod's getting room in something that counts pods."""
    return "arrival", counted_in


def departure(counted_in: Hashable) -> Topic:
    """The topic of a pod's leaving something that counts pods, or beginning to."""
    return "departure", counted_in


def relabelling(key: str) -> Topic:
    """The topic of a change to this label of any node."""
    return "relabelling", key


def reshaping(queue: Hashable) -> Topic:
    """The topic of a change to the queue or to one of its ancestors."""
    return "reshaping", queue


def completion(gang: Hashable) -> Topic:
    """The topic of the gang's having the members that it needs."""
    return "completion", gang


def recheck(queue: Hashable) -> Topic:
    """The topic of those who want to judge each change to the queue's usage for themselves. It is never fired."""
    return "recheck", queue


class Events:
    """Owns who listens for which topic. A topic that fires marks each listener in its dirty set, once."""

    def __init__(self) -> None:
        self.listeners: dict[Topic, dict[Any, DirtySet[Any]]] = {}

    def listen(self, listener: Hashable, topics: Iterable[Topic], woken: DirtySet[Any]) -> None:
        for topic in topics:
            self.listeners.setdefault(topic, {})[listener] = woken

    def forget(self, listener: Hashable, topics: Iterable[Topic]) -> None:
        for topic in topics:
            if (listeners := self.listeners.get(topic)) is not None:
                listeners.pop(listener, None)
                if not listeners:
                    del self.listeners[topic]

    def fire(self, *topics: Topic) -> None:
        for topic in topics:
            if listeners := self.listeners.pop(topic, None):
                for listener, woken in listeners.items():
                    woken[listener] = None

    def fire_all(self) -> None:
        self.fire(*self.listeners)
