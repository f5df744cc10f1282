"""A pod must tolerate each of a node's NoSchedule and NoExecute taints."""

from collections.abc import Iterator

import numpy as np

from schedpolicy.engine.plugins.interface import Check, Numbers, Plugin, Pod

_NAMED = 4  # taints in a message


class TaintToleration(Plugin):
    static = True

    def filter(self, pod: Pod) -> Iterator[Check]:
        nodes = self.cluster.nodes
        untolerated = sorted(nodes.untolerated(pod.info.constraints.node).items())
        for taint, values in untolerated[:_NAMED]:
            yield Check(~nodes.taints().among(values), f"with the untolerated taint {taint}")
        if others := [value for _, values in untolerated[_NAMED:] for value in values]:
            yield Check(~nodes.taints().among(others), "with other untolerated taints")


class TaintTolerationScore(Plugin):
    """Prefers the nodes with the fewest untolerated PreferNoSchedule taints."""

    def applies(self, pod: Pod) -> bool:
        values = self.cluster.nodes.taints().values  # a change to a node makes every pipeline anew
        return any(each.effect == "PreferNoSchedule" for taints in values for each in taints)

    def score(self, pod: Pod) -> Numbers:
        nodes, rules = self.cluster.nodes, pod.info.constraints.node

        def penalties() -> Numbers:
            column = nodes.taints()
            by_code = np.zeros(column.width, np.int64)
            for taints, code in column.values.items():
                by_code[code] = -sum(each.effect == "PreferNoSchedule" and not rules.tolerates(each) for each in taints)
            return by_code.take(column.codes)

        return nodes.remembered((self.name, rules), penalties)
