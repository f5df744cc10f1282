"""The least that making room could cost on each node, worked out for all nodes at once.

The laws can only raise that cost, so a search that visits nodes in this order can stop after a few.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.placement.domains import MAX_LEVELS
from schedpolicy.engine.preemption.groups import VictimLimit

Cost = tuple[int, int, int]  # the highest level, the number of victims, and the rank of their age
Demand = Sequence[tuple[str, int]]

MAX_MISSES = 64

_BITS = 21
_MASK = 2**_BITS - 1
IMPOSSIBLE = 2**63 - 1


class PotentialVictims:
    """The pods that one preemptor may evict, going by priority alone, from the least important level up."""

    def __init__(self, cluster: Cluster, levels: Numbers, floor: int = 0) -> None:
        """`levels` is by slot of the VictimIndex, with -1 for a pod that stays."""
        self.cluster, slots = cluster, np.flatnonzero(levels >= 0)
        self.slots = slots[np.argsort(levels[slots], kind="stable")]
        self.rows = cluster.victim_index.rows[self.slots]
        self.levels = np.maximum(levels[self.slots], floor)

    def apply_limits(self, limits: Callable[[list[Pod]], list[VictimLimit]]) -> Numbers:
        """Drops the pods that a law protects outright, and returns how many victims each node can give at most."""
        size, by_slot = self.cluster.nodes.size, limits(self.cluster.victim_index.pods(self.slots))
        codes = {limit: code for code, limit in enumerate(dict.fromkeys(by_slot))}
        groups = np.array([codes[limit] for limit in by_slot], np.intp)
        most = np.array([limit.most for limit in codes], np.float64)
        pairs, counts = np.unique(groups * size + self.rows, return_counts=True)
        self._keep(most[groups] > 0)
        return np.bincount(pairs % size, np.minimum(counts, most[pairs // size]), size)

    def _keep(self, which: Mask) -> None:
        self.slots, self.rows, self.levels = self.slots[which], self.rows[which], self.levels[which]

    def requests(self, resource: str) -> Numbers:
        return self.cluster.victim_index.requests(resource).take(self.slots)

    def could_hold(self, framework: Framework, pods: Iterable[Pod]) -> float:
        """A quick bound on how many of these pods fit, which finds most impossible gangs: each kind of pod alone."""
        nodes = self.cluster.nodes

        @cache
        def room(name: str) -> Numbers:
            return nodes.room(name, later=True) + np.bincount(self.rows, self.requests(name), nodes.size)

        return sum(min(len(alike), float(framework.copies(alike[0], room).sum())) for alike in framework.kinds_of(pods))


class CandidateBounds:
    """For one kind of pod: each node's least level and number of victims, and its rank by score, in one key."""

    def __init__(
        self,
        potential: PotentialVictims,
        demand: Demand,
        scores: Sequence[Numbers],
        generous: bool,
        most: Numbers | float = np.inf,
        ages: Numbers | None = None,
    ) -> None:
        """With `ages`, by slot, ties between nodes go by their victims' ages and not by the scores."""
        nodes, size = potential.cluster.nodes, potential.cluster.nodes.size
        short = [float(amount) - nodes.room(name, later=True) for name, amount in demand]
        requests = [potential.requests(name) for name, _ in demand]
        loose = ~potential.cluster.victim_index.costly_to_evict.take(potential.slots)
        freed, freed_loosely, largest = (np.zeros((len(demand), size)) for _ in range(3))
        costs = np.full(size, -1)
        costly = np.zeros(size, np.bool_)
        levels, starts = np.unique(potential.levels, return_index=True)
        step = len(levels) // MAX_LEVELS + 1
        levels, starts = levels[::step], starts[::step]
        for level, (start, end) in zip(
            levels.tolist(), pairwise([*starts.tolist(), len(potential.slots)]), strict=True
        ):
            rows = potential.rows[start:end]
            for index, column in enumerate(requests):
                freed[index] += np.bincount(rows, column[start:end], size)
                freed_loosely[index] += np.bincount(rows, column[start:end] * loose[start:end], size)
                np.maximum.at(largest[index], rows, column[start:end])
            counts = np.ceil(np.divide(short, np.maximum(largest, 1)).max(0)).clip(1, _MASK)
            new = (costs < 0) & (freed >= short).all(0) & freed.any(0) & (counts <= most)
            costs[new] = level << _BITS | counts[new].astype(np.int64)
            costly[new] = (freed_loosely < short)[:, new].any(0)
        self._ties = np.zeros(size, np.int64)
        self._ages: Numbers | None = None
        if ages is None:
            roomy = [-(largest / [[float(amount)] for _, amount in demand]).sum(0)] if generous else []
            order = np.lexsort([costly, *roomy, *(-column for column in scores), *nodes.order_keys()][::-1])
            self._ties[order] = np.arange(size)
        else:
            self._ages, first = np.sort(ages := ages.take(potential.slots)), np.full(size, np.inf)
            cheap = potential.levels <= (costs >> _BITS).take(potential.rows)
            np.minimum.at(first, potential.rows[cheap], ages[cheap])
            self._ties = self._ages.searchsorted(first)
        self._keys = np.where(costs < 0, IMPOSSIBLE, costs << _BITS | self._ties)
        self.misses = 0  # nodes on which the laws allowed nothing that is enough
        self.max_misses = MAX_MISSES
        self.stuck = np.zeros(size, np.bool_)  # where no lawful eviction clears what, besides room, is in the way

    def inherit(self, old: "CandidateBounds") -> None:
        """Keeps the nodes that were ruled out. Doubling `max_misses` limits how often the bounds are made anew."""
        self._keys[old._keys == IMPOSSIBLE] = IMPOSSIBLE
        self.stuck, self.max_misses = old.stuck, 2 * old.max_misses

    def among(self, usable: Mask) -> Numbers:
        return np.where(usable, self._keys, IMPOSSIBLE)

    def rank(self, age: float) -> int:
        return 0 if self._ages is None else int(self._ages.searchsorted(age))

    def expect(self, row: int, cost: Cost | None) -> None:
        """Corrects a node's cost."""
        if cost is None:
            self._keys[row] = IMPOSSIBLE
        else:
            tie = self._ties[row] if self._ages is None else cost[2]
            self._keys[row] = (cost[0] << _BITS | cost[1]) << _BITS | tie

    def cost_of(self, key: int) -> Cost:
        return key >> 2 * _BITS, key >> _BITS & _MASK, 0 if self._ages is None else key & _MASK
