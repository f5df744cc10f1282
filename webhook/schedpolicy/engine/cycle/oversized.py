"""Keeps a pod that requests thousands of kinds of resources from slowing every sum that it is part of.

Such a pod is never placed. It may be on a node all the same, and run there, since a kubelet ignores the extended
resources that it does not have. Then only those that some node offers are counted.
"""

from schedpolicy.engine.cache.nodes import Nodes
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.engine.objects.requests import PODS, Amounts, Request

MAX_RESOURCES = 101  # with `pods`


class OversizedRequests:
    """Owns the whole requests of such pods, so that they can be cut down anew when a node offers a new resource."""

    def __init__(self, nodes: Nodes) -> None:
        self._offered = nodes.capacity  # it never loses a key
        self._kinds_seen = 0
        self._requests: dict[str, Amounts] = {}  # by uid

    def cut_down(self, uid: str, info: PodInfo) -> PodInfo:
        self._requests[uid] = dict(info.request)
        problem = f"it requests {len(info.request) - 1} kinds of resources, and the limit is {MAX_RESOURCES - 1}"
        return info._replace(request=self._counted(uid), problem=info.problem or problem, extended=None)

    def changed(self) -> list[tuple[str, Request]]:
        """The uid and the counted request of each such pod, if nodes offer more kinds than at the last call."""
        before, self._kinds_seen = self._kinds_seen, len(self._offered)
        return [(uid, self._counted(uid)) for uid in self._requests] if before != self._kinds_seen else []

    def forget(self, uid: str) -> None:
        self._requests.pop(uid, None)

    def _counted(self, uid: str) -> Request:
        request = self._requests[uid]
        return tuple(sorted((name, request[name]) for name in {PODS, *self._offered} if name in request))
