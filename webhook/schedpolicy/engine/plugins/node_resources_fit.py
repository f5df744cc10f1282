"""A node must have room for the pod's effective request, and for one more pod."""

from schedpolicy.engine.objects.requests import PODS, combined
from schedpolicy.engine.plugins.interface import Change, Check, Cluster, Plugin, Pod


class RoomCheck(Check):
    """Whether one resource has room. The engine can work out for itself what would cure it, and on which node."""


class NodeResourcesFit(Plugin):
    """Compares the pod's request with each node's room, with a check for each resource."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._ignored = {name for extender in cluster.config.extenders for name in extender.ignored_resources}

    def demand(self, pod: Pod) -> list[tuple[str, int]]:
        """The request, with the served resources that its claims take, less those that an extender accounts for."""
        request = pod.info.own_request
        if pod.info.resource_claims:
            request = combined(request, self.cluster.nodes.devices.claimed_room(pod))
        return [each for each in request if each[0] not in self._ignored]

    def filter(self, pod: Pod) -> list[RoomCheck]:
        room, later = self.cluster.nodes.room, self.cluster.later
        checks = [
            RoomCheck(room(name, later) >= amount, _cause(name), (Change.ROOM,))
            for name, amount in pod.info.own_request
            if name not in self._ignored
        ]
        if pod.info.resource_claims:
            nodes, own = self.cluster.nodes, dict(pod.info.own_request)
            for name, amount in nodes.devices.claimed_room(pod):
                # Where a device plugin offers the resource, a claim's devices are others.
                fits = (room(name, later) >= amount + own.get(name, 0)) | (nodes.allocatable(name) > 0)
                checks.append(RoomCheck(fits, _cause(name), (Change.ROOM,)))
        return checks


def _cause(name: str) -> str:
    return "at the limit of pods" if name == PODS else f"with insufficient {name}"
