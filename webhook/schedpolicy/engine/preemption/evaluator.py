"""Plans a preemption: a node for every member and the victims that make room there, all in a trial.

The cheapest plan has the lowest highest level among its victims, and then the fewest victims. A `VictimSource` says
who may go, and at what level. For a gang that keeps to one rack or zone, these steps run in each, the cheapest first.

1. Take victims on any node until every max has room (`_bring_under`).
2. For each member in turn, use room that is free once the terminating pods are gone. Failing that, visit the nodes in
   the order of the least that they could cost (`candidates.py`), and stop when no other can be cheaper (`_search`).
   On one node, first take those who conflict with the member, then the fewest who free enough (`select_victims.py`).
3. For a gang, do step 2 again with a taste for large victims, of which one may serve several members.
4. Carry the better plan out with the real filters, and spare each victim that it turns out not to need (`_needed`).
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.pods import ACTIVE, LINGERING, PLACEHOLDER, PROMISED, Node, Occupancy, Pod
from schedpolicy.engine.cache.queue_tree import limited
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.framework.runtime import passing
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.placement.domains import DomainSearch
from schedpolicy.engine.placement.placer import FitError, Placer, PodSet, fill
from schedpolicy.engine.plugins.interface import Check, Refusal
from schedpolicy.engine.plugins.node_resources_fit import RoomCheck
from schedpolicy.engine.preemption.candidates import IMPOSSIBLE, CandidateBounds, Cost, PotentialVictims
from schedpolicy.engine.preemption.groups import VictimGroup, VictimSource, cost_rank, merged, victim_count
from schedpolicy.engine.preemption.select_victims import fewest

# Nodes that one plan examines, after one that would do, in the hope of fewer victims of the same priority.
MAX_EXTRA_CANDIDATES = 500
# Likewise for the domains of a gang: this many, and no more than take this many members to place.
MAX_EXTRA_DOMAINS, MAX_EXTRA_MEMBERS = 8, 200


class Plan(NamedTuple):
    """A node for each member, and the victims that make room there."""

    places: list[tuple[Pod, Node]]
    groups: list[VictimGroup]

    @property
    def members(self) -> list[Pod]:
        return [pod for pod, _ in self.places]

    @property
    def victims(self) -> list[Pod]:
        return [pod for group in self.groups for pod in group.victims]

    @property
    def cost(self) -> tuple[int, int]:
        return max((group.level for group in self.groups), default=-1), victim_count(self.groups)


class Evaluator:
    """Makes one plan, while the cluster is `looking_ahead`.

    It owns the bounds on each node's cost, and the victims taken so far. Every change to the cluster is in the trial.
    """

    def __init__(self, placer: Placer, selector: VictimSource) -> None:
        self._placer, self._trial, self._selector = placer, placer.trial, selector
        self._cluster, self._framework = placer.trial.cluster, placer.trial.framework
        self.fit_errors: list[FitError] = []
        self._by_age = selector.ages() is not None
        self._maxes: dict[tuple[Queue, str], int] = {}  # what the members request under each max
        self._queues: list[Queue] = []  # the members'
        self._begin(floor=0, generous=False)

    def plan(self, pod_set: PodSet) -> Plan | None:
        """Finds the cheapest plan. It leaves the trial with that plan carried out, or else as it was."""
        self._maxes = {
            (queue, name): amount
            for queue, members in limited(pod_set.members).items()
            for name, amount in total_of(pod.info.request for pod in members).items()
            if name in queue.spec.max
        }
        self._queues = list({pod.queue: None for pod in pod_set.members})
        search = self._placer.domains(pod_set)
        plan = self._plan_in_domains(pod_set, search) if search else self._plan_in_scope(pod_set)
        self._placer.scope = None
        return plan

    def _plan_in_domains(self, pod_set: PodSet, search: DomainSearch) -> Plan | None:
        """Plans in each rack or zone that could be cheapest, and carries the best of those plans out."""
        mark, best, latest = self._trial.mark(), None, None
        extra = min(MAX_EXTRA_DOMAINS, MAX_EXTRA_MEMBERS // len(pod_set.members))
        for bound, scope in search.by_preemption(self._selector.levels()):
            if best and (best.cost <= bound or (extra := extra - 1) < 0):
                break
            self._trial.rollback(mark)
            self._placer.scope = scope
            self._begin(floor=0, generous=False)
            latest = self._plan_in_scope(pod_set)
            best = latest if latest and (not best or latest.cost < best.cost) else best
        if best and best is not latest:
            self._trial.rollback(mark)
            if not self._carry_out(best):
                self._trial.rollback(mark)
                return None
        return best

    def _plan_in_scope(self, pod_set: PodSet) -> Plan | None:
        """Runs steps 1 to 4 among the nodes of the placer's present scope."""
        count, everyone = len(pod_set.members), (*pod_set.members, *pod_set.spares)
        if count > 1 and self._potential_victims().could_hold(self._framework, everyone) < count:
            return None
        mark = self._trial.mark()
        plan = self._greedy(pod_set)
        if plan and not plan.groups:
            return plan
        self._trial.rollback(mark)
        if plan and len(plan.places) > 1 and plan.cost[1] > 1:
            # Now that the highest priority is known, fewer and larger victims up to it may serve several members.
            self._begin(floor=plan.cost[0], generous=True)
            other = self._greedy(pod_set)
            self._trial.rollback(mark)
            plan = other if other and other.cost < plan.cost else plan
        if plan is None:
            return None
        if self._carry_out(plan):
            needed = self._needed(plan)
            if len(needed) == len(plan.groups):
                return plan
            for candidate in (Plan(plan.places, needed), plan):
                self._trial.rollback(mark)
                if self._carry_out(candidate):
                    return candidate
        self._trial.rollback(mark)
        return None

    def relies_on(self, plan: Plan, pod: Pod) -> bool:
        """Whether the plan, which is carried out, needs this terminating pod to be gone. If not, it may now stay."""
        members = _by_node(plan)
        limited_with = pod.info.ours and any(queue in pod.queue.path for queue, _ in self._maxes)
        return (pod.node in members or limited_with) and not self._try_to_spare([pod], LINGERING, members)

    def _begin(self, floor: int, generous: bool) -> None:
        # Victims up to the level `floor` count as equally cheap. With `generous`, large victims are preferred.
        self._floor, self._generous, self._extra_candidates = floor, generous, MAX_EXTRA_CANDIDATES
        self._bounds: dict[Hashable, CandidateBounds] = {}
        self._groups: list[VictimGroup] = []
        self._spares_affinity_targets = False

    def _potential_victims(self) -> PotentialVictims:
        levels, scope = self._selector.levels(), self._placer.scope
        if scope and scope.pods is None:
            levels = np.where(scope.check.passes.take(self._cluster.victim_index.rows), levels, -1)
        return PotentialVictims(self._cluster, levels, self._floor)

    def _greedy(self, pod_set: PodSet) -> Plan | None:
        """Runs steps 1 and 2."""
        mark = self._trial.mark()
        within = all(self._bring_under(queue, name, amount) for (queue, name), amount in self._maxes.items())
        placed, fit_errors = fill(self._trial, pod_set, self._place_or_preempt) if within else ([], [])
        if len(placed) < len(pod_set.members):
            self.fit_errors += fit_errors
            self._trial.rollback(mark)
            return None
        return Plan([(pod, pod.node) for pod in placed if pod.node], self._groups)

    def _bring_under(self, queue: Queue, resource: str, wanted: int) -> bool:
        """Takes the cheapest victims below the queue, on any node, until its max has room."""
        if queue.room(resource, later=True) >= wanted:
            return True
        index, selector = self._cluster.victim_index, self._selector
        levels, ages = selector.levels(), selector.ages()
        below = index.where(lambda band: queue in band.queue.path and selector.may_free_max(band.queue), self._queues)
        slots = np.flatnonzero((levels >= 0) & below & (index.requests(resource) > 0))
        if queue.room(resource, later=True) + index.requests(resource).take(slots).sum() * (1 + 1e-9) < wanted:
            return False
        keys = [levels.take(slots)] if ages is None else [ages.take(slots), levels.take(slots)]
        for pod in index.pods(slots.take(np.lexsort(keys))):
            if group := min(selector.groups([pod]), key=cost_rank, default=None):
                selector.take(group)
                self._record([group])
                if queue.room(resource, later=True) >= wanted:
                    return True
        return False

    def _place_or_preempt(self, pod: Pod) -> FitError | None:
        """Places one member, in free room or else where victims cost least. Returns why, if it cannot."""
        fit_error = self._placer.place(pod)
        if not fit_error or fit_error.refusal or not self._selector.has_victims:
            return fit_error
        while found := self._search(pod, fit_error.checks):
            node, groups = found
            mark = self._trial.mark()
            for group in groups:
                self._selector.take(group)
            if self._place(pod, node):
                self._record(groups)
                return None
            self._trial.rollback(mark)
            if pod.info.constraints.affinity and not self._spares_affinity_targets:
                self._spares_affinity_targets = True  # a victim was the pod that it must be near
            else:
                self._bounds_for(pod).expect(node.row, None)
        return fit_error

    def _bounds_for(self, pod: Pod) -> CandidateBounds:
        """The least cost of each node, by priorities alone. Once other laws keep defeating it, by those too."""
        key = (pod.info.request, pod.info.volumes, self._framework.pipeline_key(pod))
        old = self._bounds.get(key)
        if old is None or old.misses >= old.max_misses:
            potential = self._potential_victims()
            demand, scores = self._framework.demand(pod), self._framework.scores(pod)
            if self._placer.previous:  # on a tie, it stays where room is kept for it
                scores = [self._cluster.nodes.mask_of(self._placer.previous.values()) * 1, *scores]
            most = potential.apply_limits(self._selector.limits) if old else math.inf
            self._bounds[key] = CandidateBounds(potential, demand, scores, self._generous, most, self._selector.ages())
            if old:
                self._bounds[key].inherit(old)
        return self._bounds[key]

    def _search(self, pod: Pod, checks: Sequence[Check]) -> tuple[Node, list[VictimGroup]] | None:
        """Finds the node on which room costs least, and the victims there."""
        nodes, bounds = self._cluster.nodes, self._bounds_for(pod)
        conflicts = [check for check in checks if check.blocker]
        usable = passing(
            nodes.present, (each for each in checks if not each.blocker and not isinstance(each, RoomCheck))
        )
        if conflicts:
            usable = usable & (~bounds.stuck | passing(nodes.present, conflicts))
        keys = bounds.among(usable)
        best: tuple[Cost, Node, list[VictimGroup]] | None = None
        while len(keys) and keys[row := int(keys.argmin())] != IMPOSSIBLE:
            bound = bounds.cost_of(int(keys[row]))
            if best and (best[0] <= bound or (best[0][0] == bound[0] and self._extra_candidates <= 0)):
                break
            self._extra_candidates -= best is not None
            keys[row], node = IMPOSSIBLE, nodes.at(row)
            in_the_way = [check for check in conflicts if not check.passes[row]]
            groups = self._cheapest(pod, node, in_the_way, max(bound[0], self._floor))
            if groups:
                level = max(self._floor, *(group.level for group in groups))
                cost = level, victim_count(groups), bounds.rank(min(group.age for group in groups))
                bounds.expect(row, cost)
                best = best if best and best[0] <= cost else (cost, node, groups)
            elif in_the_way:
                bounds.stuck[row] = True
            else:
                bounds.expect(row, None)
                bounds.misses += 1
                if bounds.misses >= bounds.max_misses:
                    return self._search(pod, checks)
        return best[1:] if best else None

    def _cheapest(self, pod: Pod, node: Node, in_the_way: list[Check], least: int) -> list[VictimGroup] | None:
        """The victims that make room for the pod on this node, at the lowest level that will do."""
        groups = self._groups_on(pod, node)
        for level in sorted({max(group.level, least) for group in groups}):
            mark = self._trial.mark()
            forced = self._clear(pod, node, in_the_way, level) if in_the_way else []
            rest: list[VictimGroup] | None = None
            if forced is not None:
                left = [each for each in (self._groups_on(pod, node) if forced else groups) if each.level <= level]
                gaps = ((name, amount - node.room(name, later=True)) for name, amount in self._framework.demand(pod))
                short = {name: gap for name, gap in gaps if gap > 0}
                rest = fewest(left, node, short, self._selector.allows, self._generous, self._by_age) if short else []
            self._trial.rollback(mark)
            if forced is not None and rest is not None:
                return forced + rest
        return None

    def _groups_on(self, pod: Pod, node: Node) -> list[VictimGroup]:
        groups = self._selector.groups(node.pods)
        if self._spares_affinity_targets and (terms := pod.info.constraints.affinity):
            selects = self._cluster.topology.selects
            return [group for group in groups if not any(selects(terms[0].selection, each) for each in group.victims)]
        return groups

    def _clear(self, pod: Pod, node: Node, in_the_way: list[Check], level: int) -> list[VictimGroup] | None:
        """Takes victims until nothing but a lack of room keeps the pod off the node."""
        taken = []
        while in_the_way:
            blocker = in_the_way[0].blocker
            gains = {each: blocker(each) or 0 for each in node.pods if blocker and each.stage is not PLACEHOLDER}
            groups = self._groups_on(pod, node) if any(gains.values()) else []
            most = {each: max(gains.get(one, 0) for one in each.victims) for each in groups if each.level <= level}
            if not any(most.values()):
                return None
            group = min(most, key=lambda each: (-most[each] / len(each.victims), cost_rank(each)))
            self._selector.take(group)
            taken.append(group)
            in_the_way = [each for each in self._framework.filter(pod)[1] if each.blocker and not each.passes[node.row]]
        return taken

    def _record(self, groups: list[VictimGroup]) -> None:
        """Adds taken victims to the plan. Their nodes now have room, so the search must look at them again."""
        for group in groups:
            if group.gang and not group.gang.placed:  # members taken earlier can no longer be spared on their own
                members = [each for each in self._groups if each.gang is group.gang]
                self._groups = [each for each in self._groups if each.gang is not group.gang]
                self._groups.append(merged([*members, group]))
            else:
                self._groups.append(group)
            for row in {pod.node.row for pod in group.pods if pod.node}:
                for bounds in self._bounds.values():
                    bounds.expect(row, (self._floor, 1, 0))

    def _place(self, pod: Pod, node: Node) -> bool:
        try:
            fits = bool(self._framework.filter(pod)[0][node.row])
            if fits:
                self._trial.place(pod, node)
        except Refusal:
            return False
        return fits

    def _carry_out(self, plan: Plan) -> bool:
        """Takes the plan's victims and places its members. Returns whether every member passed every filter."""
        for group in plan.groups:
            self._selector.take(group)
        return all(self._place(pod, node) for pod, node in plan.places)

    def _needed(self, plan: Plan) -> list[VictimGroup]:
        """Brings back each victim, the most important first, that the members can live with."""
        members = _by_node(plan)
        ordered = sorted(
            plan.groups, key=lambda group: (-group.level, -len(group.victims), -group.age if self._by_age else 0)
        )
        return [group for group in ordered if not self._try_to_spare(group.pods, ACTIVE, members)]

    def _try_to_spare(self, pods: Sequence[Pod], occupancy: Occupancy, members: dict[Node, list[Pod]]) -> bool:
        """Brings these pods back if the members still fit beside them, and returns whether it did."""
        nodes = [node for node in {pod.node: None for pod in pods} if node and node in members]
        if any(self._frees_needed_room(pods, node, members[node]) for node in nodes):
            return False
        mark, places = self._trial.mark(), [(pod, node) for node in nodes for pod in members[node]]
        for pod, _ in places:  # first, so that a rollback returns them only once the victims' devices are free again
            self._trial.lift(pod)
        for pod in pods:
            self._trial.set_occupancy(pod, PROMISED if pod.stage is PLACEHOLDER else occupancy)
        fit = all(self._place(pod, node) for pod, node in places)
        if fit and all(queue.room(name, later=True) >= 0 for queue, name in self._maxes):
            return True
        self._trial.rollback(mark)
        return False

    def _frees_needed_room(self, pods: Sequence[Pod], node: Node, members: list[Pod]) -> bool:
        """Tells, without running the filters, whether the members need room that these pods free on the node."""
        freed = total_of(pod.info.request for pod in pods if pod.node is node)
        wanted = {name for pod in members for name, _ in self._framework.demand(pod)}
        return any(node.room(name, later=True) < freed.get(name, 0) for name in wanted)


def _by_node(plan: Plan) -> dict[Node, list[Pod]]:
    members: dict[Node, list[Pod]] = {}
    for pod, node in plan.places:
        members.setdefault(node, []).append(pod)
    return members
