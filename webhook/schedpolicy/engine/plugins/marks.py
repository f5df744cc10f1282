"""What the filters that keep pods apart on a node have in common."""

from collections.abc import Hashable, Sequence

from schedpolicy.engine.events import departure
from schedpolicy.engine.plugins.interface import Check, Cluster


def free_of(cluster: Cluster, marks: Sequence[Hashable], cause: str) -> Check:
    """Passes the nodes on which no pod has one of these marks."""
    topology = cluster.topology
    passes = cluster.nodes.present.copy()
    for mark in marks:
        passes &= topology.around(mark, None, cluster.seen) == 0
    return Check(
        passes, cause, tuple(map(departure, marks)), lambda other: any(key in marks for key in topology.keys_of(other))
    )
