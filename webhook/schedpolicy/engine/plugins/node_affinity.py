"""A node must meet the pod's nodeSelector and one term of its required node affinity."""

from collections.abc import Iterator

from schedpolicy.engine.plugins.interface import Check, Plugin, Pod


class NodeAffinity(Plugin):
    static = True

    def filter(self, pod: Pod) -> Iterator[Check]:
        rules = pod.info.constraints.node
        if rules.selector or rules.terms is not None:
            yield Check(self.cluster.nodes.selected_by(rules), "not matching the pod's nodeSelector or node affinity")
