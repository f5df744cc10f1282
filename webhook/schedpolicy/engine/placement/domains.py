"""Chooses the racks or zones in which to try a gang, and their order.

Pods keep to one domain because they or their workload say so, require affinity to each other, or share a claim.

1. The levels that hold for all the pods of the attempt divide the nodes into domains.
2. A quick count by resources rules most domains out, and orders the rest.
3. Within each, `subgroups` finds a domain for every pod set that wants its own.
4. The caller tries each `Scope` with the real filters.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import Node, Pod
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.placement.divisions import Division, Level, Room, levels_of
from schedpolicy.engine.placement.subgroups import Layout, Rooms, SubgroupSearch
from schedpolicy.engine.plugins.interface import Check
from schedpolicy.workloads.topology import Subgroup

MAX_LEVELS = 32  # victims of more priorities are bounded in this many runs, each at its lowest level
Bound = tuple[float, float]  # the least level and number of victims


class Scope(NamedTuple):
    """The nodes that the members must keep to, in one try."""

    check: Check
    pods: Collection[Pod] | None = None  # those that must pass the check; None for all
    layout: Layout | None = None

    def checks_for(self, pod: Pod) -> list[Check]:
        own = [self.check] if self.pods is None or pod in self.pods else []
        return own + self.layout.checks_for(pod) if self.layout else own


class DomainSearch:
    """Yields the scopes in which to try the pods of one attempt. Make it before any of them is placed."""

    def __init__(
        self, framework: Framework, members: Sequence[Pod], spares: Sequence[Pod], previous: Mapping[Pod, Node]
    ) -> None:
        self._framework, self._cluster = framework, framework.cluster
        self._members, self._spares, self._previous = members, spares, next(iter(previous.values()), None)
        self._anywhere = Scope(Check(self._cluster.nodes.present, ""))
        self._required: list[Level] = []
        self._preferred: list[Level] = []
        self._subgroups: SubgroupSearch | None = None
        first, everyone = members[0].owner or members[0], (*members, *spares)
        if gang := first.gang:
            # A pod that goes alone must also stay with one for which room is kept.
            neighbours: Iterable[Pod] = chain(gang.placed, gang.pending) if first.info.grouping.loose else gang.placed
            self._required, self._preferred = levels_of(gang.spec.topology, neighbours)
        chains = {subgroups_of(pod): None for pod in everyone}
        common = [each for each in subgroups_of(first) if all(each in other for other in chains)]
        for each in common:
            neighbours = self._cluster.gangs.subgroup(first.info.namespace, each.name)
            required, preferred = levels_of(each.topology, neighbours)
            self._required, self._preferred = self._required + required, preferred + self._preferred
        if len(chains) > 1:
            own = {pod: [each for each in subgroups_of(pod) if each not in common] for pod in everyone}
            self._subgroups = SubgroupSearch(framework, members, own, previous)
        keys, self._involved = self._own_affinity() if len(members) > 1 else ((), set())
        laid_out = {each.topology.required for own in chains for each in own}
        self._affinity = [Level(key) for key in keys if key not in laid_out]

    @property
    def applies(self) -> bool:
        return bool(self._required or self._preferred or self._affinity or self._subgroups)

    def in_free_room(self) -> Iterator[Scope | None]:
        """Yields narrow domains before wide ones, and None for any node. Undo each try before asking for the next.

        If nothing fits, the last scope is the one that comes nearest, to have something to tell the pods.
        """
        room = self._rooms(self._cluster.nodes.room)
        nearest: Scope | None = None
        for preferred in (*([each] for each in self._preferred), []):
            for division, pods in self._divisions(preferred):
                if not division:
                    yield from self._laid_out(None, room, room)
                    continue
                fits, holds_all, copies = self._count(division, pods, room)
                # The tightest domain keeps large ones whole, but if more pods may follow, the roomiest is best.
                for code in division.order(fits, [~holds_all, np.where(holds_all, copies, -copies)], self._previous):
                    yield from self._laid_out(Scope(division.check(code), pods), room, room)
                if self._required and not preferred and (self._subgroups or not fits.any()):
                    nearest = Scope(division.check(int(copies.argmax())))
        if self._subgroups:
            nearest = nearest or self._anywhere
            yield nearest._replace(layout=self._subgroups.nearest(nearest.check.passes, room))
        elif nearest:
            yield nearest

    def by_preemption(self, levels: Numbers) -> Iterator[tuple[Bound, Scope | None]]:
        """Yields the cheapest scopes first. `levels` is by slot of the VictimIndex.

        The gang's own preference plays no part. All is counted up front, since a plan that works stays in the trial.
        """
        index, nodes = self._cluster.victim_index, self._cluster.nodes
        steps = np.unique(levels[levels >= 0])
        lowest = [-1, *steps[:: len(steps) // MAX_LEVELS + 1].tolist()]
        rooms: dict[float, Rooms] = {}  # once the victims of this run of levels and of the lower ones are gone
        free = self._rooms(partial(nodes.room, later=True))
        for level, above in zip(lowest, [*lowest[1:], math.inf], strict=True):
            going = (levels >= 0) & (levels < above)
            freed = {name: np.bincount(index.rows, index.requests(name) * going, nodes.size) for name in free}
            rooms[level] = {name: free[name] + freed[name] for name in free}
        found: list[tuple[Bound, Scope | None]] = []
        for place, (division, pods) in enumerate(self._divisions([])):
            bounds = self._bounds(division, pods, levels, rooms) if division else [((-1.0, 0.0), None)]
            found += (((math.inf, math.inf) if place else bound, scope) for bound, scope in bounds)
        for bound, scope in found:
            if not self._subgroups:
                yield bound, scope
                continue
            for level, room in rooms.items():
                least = max(bound, (level, float(level >= 0)))
                yield from ((least, each) for each in self._laid_out(scope, room, free))

    def _laid_out(self, scope: Scope | None, room: Rooms, free: Rooms) -> Iterator[Scope | None]:
        """Yields the scope itself or, if there are subgroups, one for each of their layouts within it."""
        if not self._subgroups:
            yield scope
            return
        scope = scope or self._anywhere
        within = scope.check.passes if scope.pods is None else self._cluster.nodes.present
        yield from (scope._replace(layout=each) for each in self._subgroups.layouts(within, room, free))

    def _rooms(self, room: Room) -> Rooms:
        kinds = self._framework.kinds_of((*self._members, *self._spares))
        return {
            name: room(name).copy() for name in {name for each in kinds for name, _ in self._framework.demand(each[0])}
        }

    def _divisions(self, preferred: list[Level]) -> Iterator[tuple[Division | None, Collection[Pod] | None]]:
        """Yields each way to divide the nodes, with the pods that it binds unless that is all of them."""
        levels = self._required + preferred
        if self._affinity:  # a domain for their affinity, and failing that, whatever else the filters allow
            yield Division(self._framework, levels + self._affinity), None if levels else self._involved
        yield Division(self._framework, levels) if levels else None, None

    def _own_affinity(self) -> tuple[tuple[str, ...], set[Pod]]:
        """The labels by which members are tied together, by a claim that they share or by required affinity to each
        other, and those members."""
        everyone = (*self._members, *self._spares)
        shared, sharing = self._framework.devices.shared_reach(self._members)
        keys, involved = dict.fromkeys(shared), set(sharing)
        for terms in {pod.info.constraints.affinity: None for pod in everyone if pod.info.constraints.affinity}:
            selects = partial(self._cluster.topology.selects, terms[0].selection)
            if selected := [pod for pod in everyone if not pod.owner and selects(pod)]:
                keys |= dict.fromkeys(term.topology_key for term in terms)
                involved.update(selected, (pod for pod in everyone if pod.info.constraints.affinity == terms))
        return tuple(keys), involved

    def _count(self, division: Division, pods: Collection[Pod] | None, room: Rooms) -> tuple[Mask, Mask, Numbers]:
        """By code: whether the members might fit, whether all that are to come might, and the room for such pods."""
        confined = [pod for pod in (*self._members, *self._spares) if pods is None or pod in pods]
        places, copies = division.count(confined, room.__getitem__)
        fits = places >= max(len(confined) - len(self._spares), 0)
        return fits, (places >= len(confined)) & (len(self._members) > 1), copies

    def _bounds(
        self, division: Division, pods: Collection[Pod] | None, levels: Numbers, rooms: Mapping[float, Rooms]
    ) -> Iterator[tuple[Bound, Scope]]:
        """Yields the domains that could be cleared for the members, with the least that this could cost."""
        index, nodes = self._cluster.victim_index, self._cluster.nodes
        least = np.full(len(division.exists), np.inf)
        for level, room in rooms.items():
            fits, _, copies = self._count(division, pods, room)
            least = np.where(fits, np.minimum(least, level), least)
        victims = (least >= 0) * 1.0
        for name, amount in total_of(pod.info.request for pod in self._members).items():
            if pods is None and (largest := index.requests(name)[levels >= 0].max(initial=0)):
                free = division.total(np.maximum(nodes.room(name, later=True), 0))
                victims = np.maximum(victims, np.ceil((amount - free) / largest))
        tightness = copies if len(self._members) > 1 else -copies
        for code in division.order(least < np.inf, [least, victims, tightness], self._previous):
            yield (float(least[code]), float(victims[code])), Scope(division.check(code), pods)


def subgroups_of(pod: Pod) -> tuple[Subgroup, ...]:
    """The subgroups that a pod is in. A placeholder is in those of the pod that declared it."""
    return (pod.owner or pod).info.grouping.subgroups


def topology_keys(pods: Sequence[Pod]) -> set[str]:
    """The labels of nodes by which these pods must or would rather stay together."""
    topologies = {each.topology for pod in pods for each in subgroups_of(pod)}
    topologies |= {pod.gang.spec.topology for pod in pods[:1] if pod.gang}
    return {key for each in topologies for key in (each.required, *each.preferred) if key}
