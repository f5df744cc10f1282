"""Divides the nodes into racks or zones, and counts by resources alone how many pods each of them could take."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import LEAVING, Node, Pod
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.plugins.interface import Check
from schedpolicy.workloads.topology import Topology

Room = Callable[[str], Numbers]  # for a resource, the room on each node


class Level(NamedTuple):
    """A label of which some pods must share one value."""

    key: str
    anchor: tuple[Pod, Node] | None = None  # one of them that has its node already, and so decides the value


def levels_of(topology: Topology, pods: Iterable[Pod]) -> tuple[list[Level], list[Level]]:
    """The required level, if there is one, and the preferred ones, for pods that must join these."""
    anchors: dict[str, tuple[Pod, Node]] = {}
    keys = {*filter(None, [topology.required]), *topology.preferred}
    for pod in pods:
        if len(anchors) == len(keys):
            break
        if pod.node and not pod.occupancy & LEAVING:
            anchors |= {key: (pod, pod.node) for key in keys - anchors.keys() if key in pod.node.info.labels}
    required = [Level(key, anchors.get(key)) for key in filter(None, [topology.required])]
    return required, [Level(key, anchors.get(key)) for key in topology.preferred]


class Division:
    """The domains in which some pods may be tried: the nodes that agree in the label of each of some levels.

    A domain is known by its code. The code 0 stands for the nodes that are in none.
    """

    def __init__(self, framework: Framework, levels: Sequence[Level], within: Mask | None = None) -> None:
        self._framework, self._levels = framework, levels
        self._keys = list(dict.fromkeys(level.key for level in levels))
        columns = {key: framework.cluster.topology.domains(key).codes for key in self._keys}
        stacked = list(columns.values())
        inside = np.all(stacked, axis=0) if within is None else np.all(stacked, axis=0) & within
        for key, anchor in levels:
            if anchor:
                inside &= columns[key] == columns[key][anchor[1].row]
        codes = stacked[0] if len(stacked) == 1 else np.unique(stacked, axis=1, return_inverse=True)[1].ravel() + 1
        self.codes: Numbers = np.where(inside, codes, 0)  # by row
        self.exists: Mask = np.bincount(self.codes, minlength=1) > 0  # by code
        self.exists[0] = False

    def total(self, by_node: Numbers | Mask) -> Numbers:
        """Sums a figure of each node by domain."""
        return np.bincount(self.codes, by_node, len(self.exists))

    def count(self, pods: Iterable[Pod], room: Room) -> tuple[Numbers, Numbers]:
        """By code: at most how many of these pods would fit, and how many like the commonest of them."""
        places: Numbers = np.zeros(len(self.exists))
        commonest: Numbers = np.zeros(len(self.exists))
        for alike in sorted(self._framework.kinds_of(pods), key=len):
            commonest = self.total(self._framework.copies(alike[0], room))
            places += np.minimum(commonest, len(alike))
        return np.where(self.exists, places, -1), np.where(self.exists, commonest, -1)

    def order(self, among: Mask, keys: Sequence[Numbers | Mask], previous: Node | None) -> list[int]:
        """Sorts these domains by the keys. The one where room is kept for the pods comes first."""
        elsewhere = np.arange(len(among)) != (self.codes[previous.row] if previous else 0)
        return [code for code in np.lexsort([elsewhere, *keys][::-1]).tolist() if among[code]]

    def check(self, code: int) -> Check:
        """The filter that keeps a pod in this domain. With the code 0, it says why there is no domain to try."""
        inside = (self.codes == code) & (code > 0)
        anchors = {key: anchor for key, anchor in self._levels if anchor}
        if code:
            labels = self._framework.cluster.nodes.at(int(inside.argmax())).info.labels
            domain = {key: labels[key] for key in self._keys}
        elif all(self._framework.cluster.topology.domains(key).inside.any() for key in self._keys):
            domain = {key: node.info.labels[key] for key, (_, node) in anchors.items()}
        else:
            return Check(inside, f"without the label {' or '.join(self._keys)}, by which it must stay together")
        where = ", ".join(f"{key}={value}" for key, value in domain.items())
        cause = f"outside {where}, since it must stay in one" if where else "in no free"
        # Once the pod that decided the domain has gone, another domain may do.
        return Check(inside, f"{cause} {self._keys[0]}", tuple(pod for pod, _ in anchors.values()))


def beside(framework: Framework, owner: Pod) -> list[Check]:
    """The filter, if any, that keeps the room of a pod's hold in the domains that this placed pod requires."""
    grouping = owner.info.grouping
    topologies = [grouping.topology, *(each.topology for each in grouping.subgroups)]
    levels = [level for each in topologies for level in levels_of(each, [owner])[0] if level.anchor]
    if not levels:
        return []
    division = Division(framework, levels)
    return [division.check(int(division.codes.max()))]
