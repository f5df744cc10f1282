"""A pod that uses one of the kubelet's newer features goes only to a node that declares it."""

from collections.abc import Iterator

from schedpolicy.engine.plugins.interface import Check, Plugin, Pod


class NodeDeclaredFeatures(Plugin):
    static = True

    def filter(self, pod: Pod) -> Iterator[Check]:
        nodes = self.cluster.nodes
        for feature in pod.info.constraints.features:
            declaring = (node for node in nodes.by_name.values() if feature in node.info.features)
            yield Check(nodes.mask_of(declaring), f"without the declared feature {feature}")
