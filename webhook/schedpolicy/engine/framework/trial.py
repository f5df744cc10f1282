"""Changes to the cluster that can be undone."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import ACTIVE, PLACEHOLDER, PROMISED, Node, Occupancy, Pod
from schedpolicy.engine.framework.registry import PluginError
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.plugins.interface import Refusal


class Spot(NamedTuple):
    """Where a pod is."""

    pod: Pod
    node: Node | None
    occupancy: Occupancy
    reserved: bool = False  # the plugins' `reserve` has run


class _Batch(NamedTuple):
    placeholders: list[Pod]
    cluster: Cluster

    def __call__(self) -> None:
        self.cluster.move_alike(self.placeholders, None)


class Trial:
    """Owns a log of changes to the cluster, so that they can be rolled back to any mark.

    Filters see each change at once, and nobody is woken until `commit`.
    """

    def __init__(self, cluster: Cluster, framework: Framework) -> None:
        self.cluster, self.framework = cluster, framework
        self._reserves = framework.reserves
        self._log: list[Spot | _Batch | Callable[[], object]] = []

    def place(self, pod: Pod, node: Node) -> None:
        """Puts the pod on the node. If a plugin raises `Refusal`, nothing is changed."""
        mark = self.mark()
        self._remember(pod)
        try:
            self._reserves.reserve(pod, node, self.framework.pipeline(pod).reservers)
        except Refusal:
            self.rollback(mark)
            raise
        self.cluster.move(pod, node, PROMISED if pod.stage is PLACEHOLDER else ACTIVE)

    def place_alike(self, placeholders: list[Pod], node: Node) -> None:
        """Puts many placeholders of one group on a node. They must be on none, and need no plugin's `reserve`."""
        self._log.append(_Batch(placeholders, self.cluster))
        self.cluster.move_alike(placeholders, node)

    def lift(self, pod: Pod) -> Spot:
        """Takes the pod off its node. Returns where it was."""
        spot = self._remember(pod)
        self._reserves.unreserve(pod)
        self.cluster.move(pod, None)
        return spot

    def put(self, spot: Spot) -> None:
        """Keeps room for a pod, whether or not it fits. If a plugin objects, the pod's next attempt will find out."""
        self._remember(spot.pod)
        if spot.node and spot.reserved:
            self._reserve_again(spot.pod, spot.node)
        self.cluster.move(spot.pod, spot.node, spot.occupancy)

    def set_occupancy(self, pod: Pod, occupancy: Occupancy) -> None:
        self._remember(pod)
        self.cluster.move(pod, pod.node, occupancy)

    def on_rollback(self, undo: Callable[[], object]) -> None:
        self._log.append(undo)

    def mark(self) -> int:
        """The present point in the log, to roll back to."""
        return len(self._log)

    def rollback(self, mark: int = 0) -> None:
        while len(self._log) > mark:
            before = self._log.pop()
            if not isinstance(before, Spot):
                before()
                continue
            pod = before.pod
            moved = pod.node is not before.node
            if not before.reserved or moved:
                self._reserves.unreserve(pod)
            if before.reserved and before.node and moved:
                self._reserve_again(pod, before.node)
            self.cluster.move(pod, before.node, before.occupancy)

    def commit(self) -> list[Pod]:
        """Makes the changes final and announces them. Returns the pods that moved, but for `place_alike`'s."""
        first = {each.pod: each for each in reversed(self._log) if isinstance(each, Spot)}
        for each in self._log:
            if isinstance(each, _Batch):
                self.cluster.announce(each.placeholders[0], None, PROMISED)
        self._log.clear()
        moved = [
            each for pod, each in first.items() if pod.node is not each.node or pod.occupancy is not each.occupancy
        ]
        for before in moved:
            self.cluster.announce(before.pod, before.node, before.occupancy)
        return [before.pod for before in moved]

    def _remember(self, pod: Pod) -> Spot:
        self._log.append(spot := Spot(pod, pod.node, pod.occupancy, pod in self._reserves))
        return spot

    def _reserve_again(self, pod: Pod, node: Node) -> None:
        with suppress(PluginError):  # from `applies` or a static filter, which its next attempt will meet too
            self._reserves.restore(pod, node, self.framework.pipeline(pod).reservers)
