"""Holds: room kept for the pods that an application has declared in `task-groups` but not yet created.

A hold is made of placeholders, which the engine treats as pods that never bind.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.counters import enrol_under
from schedpolicy.engine.cache.nodes import Mask
from schedpolicy.engine.cache.pods import (
    BOUND,
    LEAVING,
    PENDING,
    PLACED,
    PLACEHOLDER,
    PROMISED,
    SUCCEEDED,
    Node,
    Pod,
)
from schedpolicy.engine.cache.queues import Application
from schedpolicy.engine.dirty import AT_ONCE, DirtySet, earliest
from schedpolicy.engine.events import Change
from schedpolicy.engine.framework.registry import PluginError
from schedpolicy.engine.framework.runtime import Framework, passing
from schedpolicy.engine.heap import Timers
from schedpolicy.engine.objects.pod_groups import DEFAULT_TIMEOUT, Grouping, TaskGroup
from schedpolicy.engine.objects.pod_info import PodInfo
from schedpolicy.engine.objects.volumes import NO_VOLUMES
from schedpolicy.engine.placement.bulk import MANY, share_out
from schedpolicy.engine.placement.divisions import beside
from schedpolicy.engine.placement.hold_policies import HOLD_KINDS, HoldPolicies
from schedpolicy.engine.plugins.interface import Refusal


@dataclass(eq=False)
class Hold:
    """The placeholders of one application."""

    owner: Pod  # the pod that declared it
    groups: dict[str, dict[Pod, None]]  # the placeholders of each

    @property
    def placeholders(self) -> list[Pod]:
        return [each for group in self.groups.values() for each in group]

    @property
    def tentative(self) -> bool:
        """Whether its owner only has room kept for it, so that nobody can take the hold over yet."""
        return self.owner.stage is PENDING


class Holds:
    """Owns every hold, from its adoption after a trial to its end.

    An application has at most one. It lasts only while its owner has room and its time is not up. Placeholders that
    have lost their node stay in the hold, and get a new one as room is freed.
    """

    def __init__(self, cluster: Cluster, framework: Framework) -> None:
        self.by_app: dict[Application, Hold] = {}
        self._timers: Timers[Hold] = Timers()
        self._cluster, self._framework = cluster, framework
        self.policies = HoldPolicies(cluster)
        self._members: dict[Application, dict[Pod, None]] = {}
        self._short: dict[Hold, None] = {}  # those with placeholders for which there is no room
        self._moved = cluster.hold_owners_moved.subscribe()
        self._to_rebuild: DirtySet[Pod] = DirtySet()  # placed pods that declare a hold, and may lack it
        self._changes: DirtySet[Change] = DirtySet()
        self._to_check: DirtySet[Node] = DirtySet()  # whether their placeholders may stay

    def next_deadline(self) -> float | None:
        if self._to_rebuild or self._moved or self._changes:
            return AT_ONCE
        return earliest([self._timers.next(), self.policies.next_expiry()])

    def join(self, pod: Pod) -> None:
        """Takes note of a pod, which may declare a hold or be in a task group."""
        if pod.info.grouping.task_groups and pod.info.grouping.declares_hold:
            for kind in HOLD_KINDS.values():
                self._cluster.watch(kind)
        if pod.info.grouping.task_group:
            enrol_under(self._members, pod.app, pod, 1)

    def leave(self, pod: Pod) -> bool:
        """Forgets a pod, and returns whether that ended a hold."""
        self._to_rebuild.pop(pod, None)
        if pod.info.grouping.task_group:
            enrol_under(self._members, pod.app, pod, -1)
        hold = self.owned_by(pod)
        if hold:
            self._end(hold)
        return hold is not None

    def owned_by(self, pod: Pod) -> Hold | None:
        hold = self.by_app.get(pod.app) if pod.info.grouping.task_groups else None
        return hold if hold and hold.owner is pod else None

    def waiting_for(self, pod: Pod) -> dict[Pod, None]:
        """The placeholders that the pod may take over."""
        hold = self.by_app.get(pod.app)
        return hold.groups.get(pod.info.grouping.task_group, {}) if hold and not hold.tentative else {}

    def needed_by(self, pods: list[Pod]) -> list[Hold]:
        """The new holds that must fit for these pods to be placed."""
        owners: dict[Application, Pod] = {}
        for pod in pods:
            if pod.info.grouping.task_groups and (pod.app not in self.by_app or self.by_app[pod.app].tentative):
                owners.setdefault(pod.app, pod)
        return [self._draft(owner, [pod for pod in pods if pod.app is app]) for app, owner in owners.items()]

    def adopt(self, holds: Sequence[Hold], moved: Iterable[Pod]) -> None:
        """After a trial: records the holds that it placed, and forgets the placeholders that it lifted."""
        for hold in holds:
            self.by_app[hold.owner.app] = hold
            self._cluster.events.fire(hold.owner.app)
        for pod in moved:
            if pod.stage is PLACEHOLDER and not pod.node and (holder := self.by_app.get(pod.app)):
                holder.groups.get(pod.info.grouping.task_group, {}).pop(pod, None)

    def recompute(self, pod: Pod) -> None:
        """Has the next `reconcile` make the hold that a placed pod declares, if it lacks it."""
        if pod.info.grouping.task_groups:
            self._to_rebuild.mark(pod)

    def observe(self, pod: Pod) -> None:
        """Takes note of a bound pod that this engine did not place: it may declare a hold, or use one up."""
        self.recompute(pod)
        if placeholders := self.waiting_for(pod):
            taken = min(placeholders, key=lambda each: (each.node is not None, each.node is not pod.node))
            del placeholders[taken]
            self._cluster.relocate(taken, None)

    def node_changed(self, node: Node) -> None:
        if self.by_app:
            self._changes.mark(Change.NODE)
            self._to_check.mark(node)

    def policies_changed(self) -> None:
        self._cluster.events.fire(Change.POLICIES)
        if self.by_app:
            self._changes.mark(Change.POLICIES)

    def stand_by(self) -> None:
        """Drops the owners' moves, which do not matter since there is no hold before the first `reconcile`."""
        self._moved.clear()

    def reconcile(self, now: float) -> None:
        """Ends the holds that are over, and finds room for those that a restart or a node's loss left without."""
        if self.policies.set_time(now):
            self.policies_changed()
        for app in self._moved.drain():
            if hold := self.by_app.get(app):
                if not hold.owner.node or hold.owner.occupancy & LEAVING:
                    self._end(hold)
                elif hold.owner.stage is BOUND:
                    self._timers.set(hold, _expiry(hold.owner))
        for hold in self._timers.due(now):
            self._end(hold)
        changes = self._changes.drain()
        if Change.POLICIES in changes:
            self._apply_policies()
        for node in self._to_check.drain():
            self._leave_if_unfit(node)
        retry = bool(changes or self._to_rebuild)
        self._recover(now)
        if retry:
            self._place_missing()

    def _apply_policies(self) -> None:
        for hold in self.by_app.values():
            for group in hold.owner.info.grouping.task_groups:
                placeholders, info = hold.groups[group.name], self._info(hold.owner, group)
                if placeholders and next(iter(placeholders)).info != info:
                    _describe(placeholders, hold.owner, info)
                    self._to_check.mark_all(each.node for each in placeholders if each.node)

    def _draft(self, owner: Pod, coming: list[Pod]) -> Hold:
        """Makes a hold, not yet placed, for the members that are neither placed nor among those `coming`."""
        placed = [pod for pod in self._members.get(owner.app, ()) if pod.node and not pod.occupancy & LEAVING]
        present = Counter(pod.info.grouping.task_group for pod in {*placed, *coming})
        earlier = self.owned_by(owner)  # its placeholders are used again, since they remember where they fitted
        groups = {}
        for group in owner.info.grouping.task_groups:
            missing = max(0, group.min_member - present[group.name])
            placeholders = list(earlier.groups[group.name])[:missing] if earlier else []
            placeholders += [Pod("", group.name, owner.info, PLACEHOLDER) for _ in range(missing - len(placeholders))]
            _describe(placeholders, owner, self._info(owner, group))
            groups[group.name] = dict.fromkeys(placeholders)
        return Hold(owner, groups)

    def _info(self, owner: Pod, group: TaskGroup) -> PodInfo:
        """Describes a placeholder of this group."""
        constraints, problem = (
            self.policies.constraints(owner.info, group) if group.request else (owner.info.constraints, "")
        )
        info = owner.info._replace(
            labels={},
            request=group.request or owner.info.request,
            constraints=constraints,
            problem=problem,
            volumes=NO_VOLUMES,
            lifetime=math.inf,
            replica=False,
            grouping=Grouping(task_group=group.name),
        )
        return self._cluster.nodes.devices.counted(info) if group.request else info

    def _recover(self, now: float) -> None:
        """Makes the holds of running pods anew, as after a restart. `_place_missing` then finds their room."""
        for pod in sorted(self._to_rebuild.drain(), key=lambda pod: (pod.bound_at, pod.name)):
            running = _expiry(pod) > now if pod.stage is BOUND else pod.stage in PLACED
            if running and not pod.occupancy & LEAVING and pod.app not in self.by_app:
                members = self._members.get(pod.app, ())
                done = [each for each in members if each.stage is SUCCEEDED and each.info.created >= pod.info.created]
                hold = self.by_app[pod.app] = self._draft(pod, done)
                self._short[hold] = None
                self._moved.mark(pod.app)
                self._cluster.events.fire(pod.app)

    def _leave_if_unfit(self, node: Node) -> None:
        for placeholder in [each for each in node.pods if each.owner and each.occupancy is PROMISED]:
            if not self._still_fits(placeholder, node):
                self._cluster.relocate(placeholder, None)
                if not (hold := self.by_app[placeholder.app]).tentative:
                    self._short[hold] = None

    def _still_fits(self, placeholder: Pod, node: Node) -> bool:
        try:
            allowed = self._framework.pipeline(placeholder).allowed[node.row]
        except (PluginError, Refusal):
            return False
        demand = self._framework.demand(placeholder)
        return bool(allowed and all(node.room(name, later=True) >= 0 for name, _ in demand))

    def _place_missing(self) -> None:
        """Finds nodes for the placeholders that have none. Any that are left wait for a pod to go."""
        short, self._short = self._short, {}
        for hold in short:
            for group in hold.groups.values():
                if len(missing := [each for each in group if not each.node]) >= MANY:
                    self._place_alike(missing)
                if not all(placeholder.node or self._place(placeholder) for placeholder in missing):
                    self._short[hold] = None
        self._cluster.events.forget(Change.POD_REMOVED, [Change.POD_REMOVED])
        if self._short:
            self._cluster.events.listen(Change.POD_REMOVED, [Change.POD_REMOVED], self._changes)

    def _place_alike(self, placeholders: list[Pod]) -> None:
        first = placeholders[0]
        allowed = (queue.room(name) / amount for queue in first.queue.path for name, amount in first.info.request)
        with suppress(PluginError, Refusal):
            if within := placeholders[: int(max(min(len(placeholders), *allowed), 0))]:
                for alike, node in share_out(self._framework, within, self._nodes_for(first)):
                    self._cluster.move_alike(alike, node)
                    self._cluster.announce(alike[0], None, PROMISED)

    def _place(self, placeholder: Pod) -> bool:
        try:
            node = self._framework.best(placeholder, self._nodes_for(placeholder))
        except (PluginError, Refusal):
            return False
        if node and not self._cluster.queues.overrun([placeholder]):
            self._cluster.relocate(placeholder, node, PROMISED)
        return placeholder.node is not None

    def _nodes_for(self, placeholder: Pod) -> Mask:
        return passing(
            self._framework.filter(placeholder)[0], beside(self._framework, placeholder.owner or placeholder)
        )

    def _end(self, hold: Hold) -> None:
        del self.by_app[hold.owner.app]
        self._timers.discard(hold)
        self._short.pop(hold, None)
        for group in hold.groups.values():
            for (node, occupancy), run in groupby(group, lambda each: (each.node, each.occupancy)):
                first, *others = run
                if node and others and occupancy is PROMISED:
                    self._cluster.move_alike(others, None)
                for placeholder in (*others, first):
                    self._cluster.relocate(placeholder, None)
        self._cluster.events.fire(hold.owner.app)


def _describe(placeholders: Iterable[Pod], owner: Pod, info: PodInfo) -> None:
    for each in placeholders:
        each.info, each.queue, each.app, each.owner = info, owner.queue, owner.app, owner


def _expiry(owner: Pod) -> float:
    return owner.bound_at + (owner.info.grouping.timeout or DEFAULT_TIMEOUT)
