"""Tells whether room that was freed on one node is worth another attempt for pods that did not fit."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.bands import PriorityBand, band_of
from schedpolicy.engine.cache.cluster import Cluster, FreedCapacity
from schedpolicy.engine.cache.disruption_budgets import Budget, Budgets
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.pods import ACTIVE, LINGERING, PROMISED, RESERVED, TERMINATING, Node, Occupancy, Pod
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.objects.requests import Amounts, Request, total_of
from schedpolicy.engine.preemption.laws import Preemptor

_MAX_KEPT = 2000  # pods with room kept that `room_everywhere` goes through


class Occupant(NamedTuple):
    """Pods on a node that would give way to the same preemptors."""

    band: PriorityBand | int  # for another scheduler's nominee, its priority
    occupancy: Occupancy
    expected_start: float
    budget: Budget | None = None  # one that their eviction would use up


Occupants = dict[Occupant, list[Request]]


class FailedAttemptFacts(NamedTuple):
    """What the failed attempt has shown."""

    looked_ahead: bool = False  # a preemption trial was run
    exhaustive: bool = False  # and no law kept it from any pod that the preemptor outranks
    own_apps: frozenset[int] = frozenset()  # but for the pods of these applications
    budgets: frozenset[Budget] = frozenset()  # they stood in the way, and wake the pods when they allow more


class Bottleneck(NamedTuple):
    """A gang cannot start unless the cluster has room for this many pods like this one."""

    pod: Pod
    copies: int


class QueueingHint:
    """Judges freed room for pods that wait for nothing but resources. It looks at one node only.

    It may say yes in vain, but never no to room that an attempt would use.
    """

    __slots__ = ("bottleneck", "family", "known", "powers", "preemptor", "samples")

    def __init__(
        self,
        samples: Sequence[Pod],
        preemptor: Preemptor,
        known: FailedAttemptFacts,
        bottleneck: Bottleneck | None = None,
    ) -> None:
        self.samples, self.preemptor, self.known, self.bottleneck = samples, preemptor, known, bottleneck
        # Equal for hints to which the same room is open, unless they are asked to be `exact`.
        self.powers = preemptor.powers, known, preemptor.end < math.inf
        # Equal for hints that differ only in priority, of which the highest has the most room.
        self.family = preemptor.powers_but_priority, known, preemptor.end < math.inf

    def could_use(self, freed: FreedCapacity, occupants: Occupants, framework: Framework) -> bool:
        for pod in self.samples:
            demand = dict(framework.demand(pod))
            room = self.room(freed, occupants, demand, exact=True)
            fits = room is not None and all(room[name] >= amount for name, amount in demand.items())
            if fits and framework.pipeline(pod).allowed[freed.node.row]:
                return True
        return False

    def room(self, freed: FreedCapacity, occupants: Occupants, names: Iterable[str], exact: bool) -> Amounts | None:
        """The most that the pods could get on the node. None if the attempt already counted on what was freed."""
        known = self.known
        was_victim = freed.band and self.preemptor.may_evict(freed.band) and freed.app_id not in known.own_apps
        if known.exhaustive and (freed.was_terminating or was_victim):
            return None
        return self.room_on(freed.node, occupants, names, exact)

    def room_on(self, node: Node, occupants: Occupants, names: Iterable[str], exact: bool) -> Amounts:
        """What is free on the node, with what those who give way there would free."""
        yielding = [
            self._yield_of(each, requests) for each, requests in occupants.items() if self._gives_way(each, exact)
        ]
        later = self.known.looked_ahead or bool(yielding)
        return {name: node.room(name, later) + sum([each.get(name, 0) for each in yielding]) for name in names}

    def room_everywhere(self, cluster: Cluster, names: Collection[str]) -> dict[str, Numbers] | None:
        """By row, at least the `room` of each node. None if that would take long to work out."""
        nominees = (pod for pods in cluster.nominated.values() for pod in pods)
        kept = [*nominees, *cluster.reserved, *cluster.lingering, *cluster.foreign_nominees]
        if len(kept) > _MAX_KEPT or any(pod.info.grouping.task_groups for pod in kept):
            return None
        index, preemptor = cluster.victim_index, self.preemptor
        yielding = [(pod.node.row, pod) for pod in kept if pod.node and self._gives_way(_occupant(pod), False)]
        evicts = any(map(preemptor.may_evict, (*index.samples(preemptor.queues), *index.leaving)))
        later = self.known.looked_ahead or evicts or bool(yielding)
        room = {name: cluster.nodes.room(name, later).astype(float) for name in names}
        if evicts:
            slots = index.where(preemptor.may_evict, preemptor.queues)
            for name, column in room.items():
                column += np.bincount(index.rows[slots], index.requests(name)[slots], len(column))
        for row, pod in yielding:
            for name, amount in pod.info.request:
                if name in room:
                    room[name][row] += amount
        return room

    def _yield_of(self, occupant: Occupant, requests: list[Request]) -> Amounts:
        total, budget = total_of(requests), occupant.budget
        if budget is None or budget not in self.known.budgets:
            return total
        most = max(budget.left, 0)
        return {
            name: sum(sorted((dict(each).get(name, 0) for each in requests), reverse=True)[:most]) for name in total
        }

    def _gives_way(self, occupant: Occupant, exact: bool) -> bool:
        preemptor, (band, occupancy, expected_start, _) = self.preemptor, occupant
        if isinstance(band, int):
            return band < preemptor.priority
        if occupancy is RESERVED:
            backfills = preemptor.end <= expected_start if exact else preemptor.end < math.inf and expected_start > 0
            return backfills or bool(preemptor.ground(band)) or preemptor.ties_with_outsider(band)
        if occupancy is LINGERING:
            return preemptor.may_reclaim(band)
        return preemptor.may_evict(band) or (occupancy is PROMISED and preemptor.outranks(band))


def occupants_of(node: Node, budgets: Budgets) -> Occupants:
    groups: Occupants = {}
    for pod in node.pods:
        if pod.occupancy is PROMISED or (pod.info.ours and pod.occupancy is not TERMINATING):
            charged = (each for each in budgets.covering(pod) if pod.occupancy is ACTIVE and each.charges_for(pod))
            groups.setdefault(_occupant(pod, next(charged, None)), []).append(pod.info.request)
    return groups


def _occupant(pod: Pod, budget: Budget | None = None) -> Occupant:
    if pod.info.ours:
        return Occupant(band_of(pod), pod.occupancy, pod.expected_start, budget)
    return Occupant(pod.info.priority, PROMISED, 0.0)
