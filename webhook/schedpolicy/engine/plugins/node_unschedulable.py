"""A cordoned node takes only pods that tolerate being cordoned, such as a DaemonSet's."""

from collections.abc import Iterator

from schedpolicy.api.taints import CORDON
from schedpolicy.engine.plugins.interface import Check, Plugin, Pod


class NodeUnschedulable(Plugin):
    static = True

    def filter(self, pod: Pod) -> Iterator[Check]:
        if not pod.info.constraints.node.tolerates(CORDON):
            yield Check(~self.cluster.nodes.cordoned, "cordoned")
