"""The nodes that a question is about, indexed so that a policy can be held against thousands of them at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from schedpolicy.api.selectors import Requirement
from schedpolicy.api.taints import Taint
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pinning import is_judged

NodeSet = int  # bit i stands for the pool's node i


class Pool:
    """A list of nodes, and the sets of them that have each label and each lasting taint. It never changes."""

    def __init__(self, nodes: Iterable[Node], platform: Platform) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.all: NodeSet = (1 << len(self.nodes)) - 1
        self.labelled: defaultdict[str, defaultdict[str, NodeSet]] = defaultdict(lambda: defaultdict(int))
        # A lifecycle taint is soon gone, and no rule judges the platform's tolerations. No proof may rest on either.
        self.tainted: defaultdict[tuple[str, str], NodeSet] = defaultdict(int)  # by key and effect
        self.taints: defaultdict[Taint, NodeSet] = defaultdict(int)
        self._by_taints: defaultdict[tuple[Taint, ...], NodeSet] = defaultdict(int)
        self._matching: dict[Requirement, NodeSet] = {}
        for place, node in enumerate(self.nodes):
            self._by_taints[node.taints] |= 1 << place
            for key, value in node.labels.items():
                self.labelled[key][value] |= 1 << place
            for taint in node.taints:
                if is_judged(taint, platform):
                    self.tainted[taint.key, taint.effect] |= 1 << place
                    self.taints[taint] |= 1 << place

    def matching(self, requirement: Requirement) -> NodeSet:
        """Returns the nodes that meet a label selector's requirement."""
        if requirement not in self._matching:
            values = self.labelled[requirement.key]
            listed = requirement.values if requirement.operator in ("In", "NotIn") else values
            having = sum(values.get(value, 0) for value in listed)
            self._matching[requirement] = having if requirement.operator in ("In", "Exists") else self.all & ~having
        return self._matching[requirement]

    def members(self, nodes: NodeSet) -> Iterator[tuple[NodeSet, Node]]:
        """Yields each node of a set, by name, with the set of it alone."""
        while nodes:
            lowest = nodes & -nodes
            yield lowest, self.nodes[lowest.bit_length() - 1]
            nodes ^= lowest

    def alike(self, nodes: NodeSet, keys: Sequence[str]) -> Iterator[tuple[NodeSet, Node]]:
        """Splits a set into the nodes that agree in their taints and in these labels, and yields one of each part."""
        while nodes:
            _, first = next(self.members(nodes))
            part = nodes & self._by_taints[first.taints]
            for key in keys:
                value = first.labels.get(key)
                part &= self.matching(Requirement(key, "DoesNotExist")) if value is None else self.labelled[key][value]
            yield part, first
            nodes ^= part
