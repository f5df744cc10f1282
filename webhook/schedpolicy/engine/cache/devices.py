"""Which extended resources are devices, such as GPUs, which of them DeviceClasses serve, and what pods hold of them."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from numpy.typing import NDArray

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.objects.pod_info import PodInfo, Resolution
from schedpolicy.engine.objects.requests import Amounts, Request, total_of

COMPANIONS = ("cpu", "memory")  # without them, a free device is *stranded*: no pod can use it
BULK = 100  # a node that offers this many has one for about every pod, as with /dev/fuse or /dev/kvm

# Clouds offer a few dozen network interfaces or addresses on each node, and add a request for one to ordinary pods.
_NETWORK = re.compile(r"\beni\b|/PrivateIPv4Address$|\.IP$")


class Stock(NamedTuple):
    """How many devices of one kind the nodes have, by row."""

    free: NDArray[Any]
    total: NDArray[Any]


class SurplusLimit(NamedTuple):
    """How many devices some pods may take beyond their requests, together with the other nominees below a queue."""

    pods: Collection[Pod]
    queue: Queue
    amounts: Amounts


class Devices:
    """What the node table knows of devices. The plugin for claims fills in all that comes from DeviceClasses."""

    def __init__(self) -> None:
        self.offered: Counter[str] = Counter()  # by how many nodes
        # Devices that are in no node's allocatable, by the name under which they are in pods' requests.
        self.counted_by_plugins: dict[str, Callable[[], Stock]] = {}
        self.provided: dict[str, str] = {}  # the extended resources that DeviceClasses serve, and by which class
        self.spellings: dict[str, str] = {}  # the `extendedResourceName` of each class that has one
        # Gives, by a node's name, the most that those classes could serve there of each of them.
        self.served_on: Callable[[str], Amounts] = lambda _: {}
        # Gives what a pod's claims need of that room, which a hold may be keeping for the other spelling.
        self.claimed_room: Callable[[Pod], Request] = lambda _: ()
        self._held: dict[str, tuple[int, int, int]] = {}

    def serves(self, info: PodInfo) -> bool:
        """Whether a DeviceClass serves the pod, or did: what the plugin began for it must be finished or given back."""
        return bool(info.extended and (info.extended.claim or info.resolutions)) or self.provides_for(info)

    def provides_for(self, info: PodInfo) -> bool:
        """Whether a DeviceClass serves an extended resource that the pod or one of its task groups requests."""
        if not (self.provided and (info.extended or info.grouping.task_groups)):
            return False
        return not self.provided.keys().isdisjoint(extended_names(info))

    def other_spellings(self, request: Request) -> Request:
        """The request's devices under their other names. Queues count a device under both.

        A class is also the extended resource that it names, and such a resource is also the class that serves it.
        """
        others = []
        for name, amount in request:
            if not name.startswith(CLASS_RESOURCE):
                others += [(CLASS_RESOURCE + self.provided[name], amount)] if name in self.provided else []
            elif resource := self.spellings.get(name.removeprefix(CLASS_RESOURCE)):
                others.append((resource, amount))
        return tuple(sorted(total_of([tuple(others)]).items()))

    def counted(self, placeholder: PodInfo) -> PodInfo:
        """Makes a placeholder count toward its queue as its pod will."""
        charge = self.other_spellings(placeholder.own_request)
        return placeholder.resolved((Resolution(None, charge),)) if charge else placeholder

    def offer(self, allocatable: Amounts, sign: int) -> None:
        """Counts a node's devices in or out of those that are offered."""
        for name, amount in allocatable.items():
            if 0 < amount < BULK and _is_extended(name) and not _NETWORK.search(name):
                adjust(self.offered, name, sign)

    def charge(self, request: Request, sign: int) -> None:
        """Counts a placed pod's request in or out of what is `held`."""
        own = None
        for name, amount in request:
            if "/" in name:
                own = own or dict(request)
                count, cpu, memory = self.held(name)
                if count := count + sign * amount:
                    self._held[name] = count, cpu + sign * own.get("cpu", 0), memory + sign * own.get("memory", 0)
                else:
                    del self._held[name]

    def held(self, name: str) -> tuple[int, int, int]:
        """How many of a resource the placed pods hold, and the CPU and memory that those pods request."""
        return self._held.get(name, (0, 0, 0))


def extended_names(info: PodInfo) -> list[str]:
    """The extended resources that the pod or its task groups request."""
    requests = (info.own_request, *(group.request for group in info.grouping.task_groups))
    return [name for request in requests for name, _ in request if "/" in name]


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name
