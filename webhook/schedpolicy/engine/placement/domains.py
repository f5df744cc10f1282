"""Chooses the racks or zones in which to try a gang, and their order.

A gang keeps to one domain because it says so, or because its members require affinity to each other. A quick count
by resources rules most domains out. The real filters decide in those that remain.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import Node, Pod
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.objects.pod_groups import Topology
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.plugins import Check

MAX_LEVELS = 32  # victims of more levels are bounded in this many runs, each at its lowest level
Bound = tuple[float, float]  # the least level and number of victims


class Scope(NamedTuple):
    """The nodes that some members must keep to, in one try."""

    check: Check
    pods: Collection[Pod] | None  # None for all


class _Division(NamedTuple):
    codes: Numbers  # by row; 0 for a node that is in no domain to try
    keys: tuple[str, ...]
    pods: Collection[Pod] | None


class DomainSearch:
    def __init__(
        self, framework: Framework, members: Sequence[Pod], spares: Sequence[Pod], previous: Iterable[Node]
    ) -> None:
        self._framework, self._cluster = framework, framework.cluster
        self._members, self._spares, self._previous = members, spares, next(iter(previous), None)
        first = members[0].owner or members[0]
        self._gang, self._topology = first.gang, topology_of(first)
        self._own_keys, self._involved = self._own_affinity() if len(members) > 1 else ((), set())

    @property
    def applies(self) -> bool:
        return bool(self._own_keys or any(self._topology))

    def in_free_room(self) -> Iterator[Scope | None]:
        """Narrow domains before wide ones, and of each sort the tightest first. None stands for any node."""
        for preferred in (*self._topology.preferred, ""):
            for division in self._divisions(preferred):
                if division is None:
                    yield None
                    continue
                fits, copies = self._count(division, self._cluster.nodes.room)
                yield from (self._scope(division, code) for code in self._sorted(division, fits, [copies]))
                if not fits.any() and not preferred and division.pods is None and self._topology.required:
                    yield self._scope(division, int(copies.argmax()))  # to have something to tell the pods

    def by_preemption(self, levels: Numbers) -> Iterator[tuple[Bound, Scope | None]]:
        """The cheapest first. A preference plays no part. `levels` is by slot of the VictimIndex."""
        for index, division in enumerate(self._divisions("")):
            bounds = self._bounds(division, levels) if division else [((-1.0, 0.0), None)]
            yield from (((math.inf, math.inf) if index else bound, scope) for bound, scope in bounds)

    def _divisions(self, preferred: str) -> Iterator[_Division | None]:
        keys = tuple(filter(None, (self._topology.required, preferred)))
        if self._own_keys:  # a domain for their affinity, and failing that, whatever else the filters allow
            yield self._division(keys, self._own_keys, None if keys else self._involved)
        yield self._division(keys, (), None) if keys else None

    def _division(self, keys: tuple[str, ...], own_keys: tuple[str, ...], pods: Collection[Pod] | None) -> _Division:
        every = tuple(dict.fromkeys((*keys, *own_keys)))
        columns = [self._cluster.topology.domains(key).codes for key in every]
        inside = np.all(columns, axis=0)
        for key, column in zip(every, columns, strict=True):
            bound = (
                column[pod.node.row] for pod in (self._gang.placed if self._gang and key in keys else ()) if pod.node
            )
            if code := next(filter(None, bound), 0):  # later members stay with the first
                inside &= column == code
        codes = columns[0] if len(every) == 1 else np.unique(columns, axis=1, return_inverse=True)[1].ravel() + 1
        return _Division(np.where(inside, codes, 0), every, pods)

    def _own_affinity(self) -> tuple[tuple[str, ...], set[Pod]]:
        """The topology keys of the required terms that select a member, and the members that they tie together."""
        keys, involved, everyone = dict[str, None](), set[Pod](), (*self._members, *self._spares)
        for terms in {pod.info.constraints.affinity: None for pod in everyone if pod.info.constraints.affinity}:
            selects = partial(self._cluster.topology.selects, terms[0].selection)
            if selected := [pod for pod in everyone if not pod.owner and selects(pod)]:
                keys |= dict.fromkeys(term.topology_key for term in terms)
                involved.update(selected, (pod for pod in everyone if pod.info.constraints.affinity == terms))
        return tuple(keys), involved

    def _count(self, division: _Division, room: Callable[[str], Numbers]) -> tuple[Mask, Numbers]:
        """By code: whether the members might fit, and how many of their commonest kind would."""
        confined = [pod for pod in (*self._members, *self._spares) if division.pods is None or pod in division.pods]
        width = int(division.codes.max(initial=0)) + 1
        places: Numbers = np.zeros(width)
        commonest: Numbers = np.zeros(width)
        for alike in sorted(self._framework.kinds_of(confined), key=len):
            copies = self._framework.copies(alike[0], room)
            commonest = np.bincount(division.codes, copies, width)
            places += np.minimum(commonest, len(alike))
        fits = places >= len(confined) - len(self._spares)
        fits[0], commonest[0] = False, -1
        return fits, commonest

    def _bounds(self, division: _Division, levels: Numbers) -> Iterator[tuple[Bound, Scope]]:
        index, nodes = self._cluster.victim_index, self._cluster.nodes
        steps = np.unique(levels[levels >= 0])
        lowest = [-1, *steps[:: len(steps) // MAX_LEVELS + 1].tolist()]
        least = np.full(int(division.codes.max(initial=0)) + 1, np.inf)
        for level, above in zip(lowest, [*lowest[1:], math.inf], strict=True):
            going = (levels >= 0) & (levels < above)

            @cache
            def room(name: str, going: Mask = going) -> Numbers:
                return nodes.room(name, later=True) + np.bincount(index.rows, index.requests(name) * going, nodes.size)

            fits, copies = self._count(division, room)
            least = np.where(fits, np.minimum(least, level), least)
        victims = (least >= 0) * 1.0
        for name, amount in total_of(pod.info.request for pod in self._members).items():
            free = np.bincount(division.codes, np.maximum(nodes.room(name, later=True), 0), len(least))
            if division.pods is None and (largest := index.requests(name)[levels >= 0].max(initial=0)):
                victims = np.maximum(victims, np.ceil((amount - free) / largest))
        for code in self._sorted(division, least < np.inf, [least, victims, copies]):
            yield (float(least[code]), float(victims[code])), self._scope(division, code)

    def _sorted(self, division: _Division, fits: Mask, keys: list[Numbers]) -> list[int]:
        """The domain where room is kept for the members comes first."""
        elsewhere = np.arange(len(fits)) != (division.codes[self._previous.row] if self._previous else 0)
        return [code for code in np.lexsort([elsewhere, *keys][::-1]).tolist() if fits[code]]

    def _scope(self, division: _Division, code: int) -> Scope:
        inside = (division.codes == code) & (code > 0)
        if not inside.any():
            return Scope(
                Check(inside, f"without the label {' or '.join(division.keys)}, by which it must stay together"), None
            )
        labels = self._cluster.nodes.at(int(inside.argmax())).info.labels
        domain = ", ".join(f"{key}={labels[key]}" for key in division.keys)
        return Scope(Check(inside, f"outside {domain}, since it must stay in one {division.keys[0]}"), division.pods)


def topology_keys(pods: Sequence[Pod]) -> set[str]:
    """The labels of nodes by which these pods must or would rather stay together."""
    topology = topology_of(pods[0])
    return set(filter(None, (topology.required, *topology.preferred)))


def topology_of(pod: Pod) -> Topology:
    if pod.gang:
        return pod.gang.spec.topology
    return pod.info.grouping.topology if pod.info.grouping.task_groups else _ANYWHERE


_ANYWHERE = Topology()
