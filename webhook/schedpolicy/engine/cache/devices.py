"""Which extended resources are devices, such as GPUs, which of them DeviceClasses serve, and what pods hold of them."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.objects.pod_info import PodInfo, Resolution
from schedpolicy.engine.objects.requests import Amounts, Request

COMPANIONS = ("cpu", "memory")  # without them, a free device is *stranded*: no pod can use it
BULK = 100  # a node that offers this many has one for about every pod, as with /dev/fuse or /dev/kvm

# Clouds offer a few dozen network interfaces or addresses on each node, and add a request for one to ordinary pods.
_NETWORK = re.compile(r"\beni\b|/PrivateIPv4Address$|\.IP$")


class Stock(NamedTuple):
    """How many devices of one kind the nodes have, by row."""

    free: NDArray[Any]
    total: NDArray[Any]


class Devices:
    """What the node table knows of devices. The plugin for claims fills in all that comes from DeviceClasses."""

    def __init__(self) -> None:
        self.offered: Counter[str] = Counter()  # by how many nodes
        # Devices that are in no node's allocatable, by the name under which they are in pods' requests.
        self.counted_by_plugins: dict[str, Callable[[], Stock]] = {}
        self.provided: dict[str, str] = {}  # the extended resources that DeviceClasses serve, and by which class
        # Gives, by a node's name, the most that those classes could serve there of each of them.
        self.served_on: Callable[[str], Amounts] = lambda _: {}
        self._held: dict[str, tuple[int, int, int]] = {}

    def serves(self, info: PodInfo) -> bool:
        """Whether a DeviceClass serves an extended resource that the pod or one of its task groups requests."""
        return bool(self.provided) and not self.provided.keys().isdisjoint(extended_names(info))

    def class_request(self, request: Request) -> Request:
        """The request's served extended resources, each under the name of its class, by which queues count it."""
        served = [each for each in request if each[0] in self.provided and not each[0].startswith(CLASS_RESOURCE)]
        return tuple(sorted((CLASS_RESOURCE + self.provided[name], amount) for name, amount in served))

    def counted(self, placeholder: PodInfo) -> PodInfo:
        """Makes a placeholder count toward its queue as its pod will."""
        charge = self.class_request(placeholder.own_request)
        return placeholder.resolved((Resolution(None, charge),)) if charge else placeholder

    def offer(self, allocatable: Amounts, sign: int) -> None:
        for name, amount in allocatable.items():
            if 0 < amount < BULK and _is_extended(name) and not _NETWORK.search(name):
                adjust(self.offered, name, sign)

    def charge(self, request: Request, sign: int) -> None:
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
