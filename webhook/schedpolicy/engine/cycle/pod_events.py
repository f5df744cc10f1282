"""Takes in what the watch reports of pods."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.times import parse_timestamp
from schedpolicy.engine.cache.devices import extended_names
from schedpolicy.engine.cache.gang_minimum import GANG_MINIMUM
from schedpolicy.engine.cache.pods import (
    ACTIVE,
    ASSUMED,
    BOUND,
    IDLE,
    PENDING,
    PROMISED,
    RESERVED,
    SUCCEEDED,
    Gang,
    Pod,
    Stage,
)
from schedpolicy.engine.cycle.oversized import MAX_RESOURCES, OversizedRequests
from schedpolicy.engine.cycle.resolution import Resolver
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.decisions import Invalid
from schedpolicy.engine.dirty import AT_ONCE, DirtySet
from schedpolicy.engine.framework.registry import PluginError
from schedpolicy.engine.kinds import DEVICE_CLASS
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.engine.objects.pod_groups import TASK_GROUPS, UNGROUPED, Grouping, grouping_of
from schedpolicy.engine.objects.pod_info import CRITICAL, PodInfo, digest_of, read_pod, unreadable_pod
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.workloads.gang import PodFields


class PodEventHandler:
    """Keeps the engine's pods in step with the watch.

    It keeps all of this scheduler's pods, and of the others those that take room or have claims. The watch may lag
    behind the engine's own decisions, so it never takes a placed pod back to pending.
    """

    def __init__(self, state: SchedulerState, resolver: Resolver) -> None:
        self._resolver = resolver
        self._state, self._cluster = state, state.cluster
        self._nominees: DirtySet[Pod] = DirtySet()  # found with a nominatedNodeName
        self._to_resolve = state.cluster.gangs.to_resolve.subscribe()
        self._oversized = OversizedRequests(state.cluster.nodes)
        self._exempt = Patterns(state.cluster.config.exempt_namespaces)
        self._deciding = False  # until then, another replica may be writing the pods' status

    def read(self, raw: Json, ours: bool, fault: str = "") -> PodInfo:
        """Reads a pod. One that cannot be read, or that was rejected with a `fault`, gets a `problem`."""
        if fault:
            return unreadable_pod(raw, ours, f"the scheduler cannot use this pod: {fault}")
        try:
            return read_pod(raw, ours, self._state.framework.read(raw, ours))
        except UNREADABLE as error:
            return unreadable_pod(raw, ours, f"the scheduler cannot read this pod: {explain(error)}")
        except PluginError as error:
            return unreadable_pod(raw, ours, str(error))

    def update(self, raw: Json, fault: str = "") -> None:
        """Reads a pod, revises the engine's own if it has changed, and moves it to the stage that it shows."""
        meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        ours = spec.get("schedulerName") == self._cluster.config.scheduler_name
        deleted = bool(meta.get("deletionTimestamp"))
        stage = _stage(spec, status, deleted)
        nominated = not ours and stage is PENDING and status.get("nominatedNodeName")
        if not ours:
            self._note_outsider(meta, spec, stage)
            if stage is PENDING and not nominated and spec.get("resourceClaims"):
                stage = IDLE  # kept, since a claim that is reserved for an unknown pod counts as about to be freed
            elif stage is not BOUND and not nominated:
                self._remove(meta["uid"])
                return
        pod = self._cluster.pods.get(meta["uid"])
        # A plugin may read any field, which no digest covers.
        digest = digest_of(meta, spec, status) if ours and not fault and not self._cluster.config.plugins else None
        # A pod that someone else has bound is read again, since its `placed-in` annotation counts from now on.
        if pod and digest and digest == pod.digest and (stage is not BOUND or pod.stage in (ASSUMED, BOUND)):
            info = pod.info
        else:
            info = self._info(raw, ours, fault, pod)
        if info.grouping.opted_out or (pod and pod.info.grouping.opted_out):
            excused = info.grouping.is_excused and not deleted and stage is not IDLE
            self._set_outsider(meta["uid"], info.namespace, info.grouping if excused else UNGROUPED)
        if info.problem and (pod is None or pod.info.problem != info.problem):
            self._state.outbox.append(Invalid("Pod", info.namespace, meta["name"], meta["uid"], info.problem))
        if pod is None:
            pod = self._admit(Pod(meta["uid"], meta["name"], info), status, IDLE if nominated else stage, deleted)
        else:
            if (info is not pod.info and info != pod.info) or deleted != pod.deleted:
                self._revise(pod, info, deleted)
            if ours and not self._deciding:
                self._adopt_status(pod, status if stage is PENDING else {})
        pod.digest = digest
        if stage is BOUND:
            self._bind(pod, spec["nodeName"], meta, status)
        elif nominated:
            self._cluster.relocate(pod, self._cluster.nodes.named(nominated), PROMISED)
        # The watch may still show a pod as pending that has been placed since.
        elif stage is not pod.stage and not (stage is PENDING and pod.stage in (ASSUMED, BOUND)):
            self._state.framework.reserves.unreserve(pod)
            self._cluster.relocate(pod, None)
            self._state.advance(pod, stage)
        elif not ours:
            self._cluster.relocate(pod, None)
        if self._state.framework.resolvers_of(pod):
            self._resolver.resolve(pod)

    def delete(self, uid: str) -> None:
        self._set_outsider(uid)
        self._remove(uid)

    def retain(self, uids: Collection[str]) -> None:
        for uid in [uid for uid in (*self._cluster.pods, *self._cluster.gangs.outsider_uids) if uid not in uids]:
            self.delete(uid)

    def still_is(self, invalid: Invalid) -> bool:
        """Whether the report on a pod is still true."""
        pod = self._cluster.pods.get(invalid.uid)
        return pod is not None and pod.info.problem == invalid.message

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._to_resolve or self._nominees else None

    def resolve(self) -> None:
        """Moves pods into the gangs that their workloads now call for, and asks plugins again what pods need."""
        for uid, request in self._oversized.changed():
            pod = self._cluster.pods[uid]
            info = pod.info._replace(request=request, resolutions=()).resolved(pod.info.resolutions)
            self._revise(pod, info, pod.deleted)
        self._resolver.reconcile()
        for pod in self._to_resolve.drain():
            if self._cluster.pods.get(pod.uid) is pod and (info := self._resolved(pod.info)) is not pod.info:
                self._revise(pod, info, pod.deleted)

    def reconcile(self, now: float) -> None:
        self.resolve()
        self._deciding = True
        # Keep the room that an earlier run promised. The pod's first attempt finds out whether it is still there.
        for pod in self._nominees.drain():
            node = self._cluster.nodes.by_name.get(pod.nominated or "")
            if pod.stage is PENDING and not pod.node:
                self._state.pending.set_apart(pod, pod.uid)
                self._cluster.stamp([pod], now)
                self._cluster.relocate(pod, node, PROMISED if node else ACTIVE)
                self._state.framework.reserves.find(pod)

    def _info(self, raw: Json, ours: bool, fault: str, known: Pod | None) -> PodInfo:
        """Reads the pod, and corrects what a tenant could gain by writing it."""
        info = self.read(raw, ours, fault)
        if info.shield == CRITICAL and not self._exempt.covers(info.namespace):
            info = info._replace(shield="system-priority")  # any tenant may name a system class
        if len(info.request) > MAX_RESOURCES:
            info = self._oversized.cut_down(raw["metadata"]["uid"], info)
        if known and known.stage in (ASSUMED, BOUND) and info.queue != known.info.queue:
            info = info._replace(queue=known.info.queue)  # or a new label would get it round its queue's max
        if known and known.info.resolutions:
            info = info.resolved(known.info.resolutions)
        return self._resolved(info) if info.grouping.options else info

    def _remove(self, uid: str) -> None:
        if pod := self._cluster.pods.pop(uid, None):
            gang = self._retire_if_succeeded(pod)
            self._nominees.pop(pod, None)
            self._state.framework.reserves.unreserve(pod)
            self._state.leave(pod)
            self._cluster.drop_constraints(pod)
            self._oversized.forget(pod.uid)
            pod.stage = IDLE
            self._resolver.forget(pod)
            if gang:
                self._cluster.gangs.tidy(gang)

    @staticmethod
    def _retire_if_succeeded(pod: Pod) -> Gang | None:
        """Keeps a deleted member's success counted, unless it came only from being stopped. Returns its gang."""
        if pod.gang and pod.stage is SUCCEEDED and not pod.deleted and not pod.evicting:
            pod.gang.spec.retire(pod.info)
        return pod.gang

    def _resolved(self, info: PodInfo) -> PodInfo:
        return self._cluster.gangs.resolve(info, self._cluster.queues.has_auto_gangs(info.queue))

    def _note_outsider(self, meta: Json, spec: Json, stage: Stage) -> None:
        """Records another scheduler's pod, since it may be the member that one of our gangs lacks."""
        grouping = UNGROUPED
        if stage in (PENDING, BOUND):
            with suppress(*UNREADABLE):
                annotations = {
                    key: value for key, value in (meta.get("annotations") or {}).items() if key != TASK_GROUPS
                }
                grouping = grouping_of(
                    PodFields(meta.get("labels") or {}, annotations, spec, controller_of(meta) or {})
                )
        self._set_outsider(meta["uid"], meta.get("namespace", ""), grouping, str(spec.get("schedulerName")))

    def _set_outsider(self, uid: str, namespace: str = "", grouping: Grouping = UNGROUPED, scheduler: str = "") -> None:
        for gang in self._cluster.gangs.set_outsider(uid, namespace, grouping, scheduler):
            self._cluster.announce_gang(gang)

    def _admit(self, pod: Pod, status: Json, stage: Stage, deleted: bool) -> Pod:
        self._cluster.pods[pod.uid] = pod
        pod.deleted = deleted
        if stage is PENDING:
            pod.stage = PENDING
            self._adopt_status(pod, status)
        info = pod.info
        if info.ours and (info.extended or info.grouping.task_groups) and extended_names(info):
            self._cluster.watch(DEVICE_CLASS)  # one may provide that extended resource
        self._state.enter(pod)
        return pod

    def _adopt_status(self, pod: Pod, status: Json) -> None:
        """Takes over what another run has told a pending pod."""
        condition = _condition(status, "PodScheduled")
        pod.last_condition = (condition.get("reason", ""), condition.get("message", "")) if condition else None
        pod.nominated = status.get("nominatedNodeName") or None
        if pod.nominated:
            self._nominees.mark(pod)
        else:
            self._nominees.pop(pod, None)

    def _revise(self, pod: Pod, info: PodInfo, deleted: bool) -> None:
        """Gives the pod new `info`, by taking it out of every count and putting it back."""
        node, occupancy = pod.node, pod.occupancy
        gang = self._retire_if_succeeded(pod) if deleted else pod.gang
        had_hold = self._state.leave(pod)
        if info.constraints is not pod.info.constraints:
            self._cluster.drop_constraints(pod)
        pod.info, pod.deleted = info, deleted
        pod.distinction = pod.distinction if pod.distinction == pod.uid else None
        self._state.enter(pod)
        if gang:
            self._cluster.gangs.tidy(gang)
        if node and occupancy is not RESERVED:  # a reservation is planned anew
            self._cluster.relocate(pod, self._cluster.nodes.named(node.name), occupancy)
        if had_hold or not self._deciding:
            self._state.holds.recompute(pod)

    def _bind(self, pod: Pod, node_name: str, meta: Json, status: Json) -> None:
        """Records that the API server has the pod on this node."""
        cluster, ours = self._cluster, pod.info.ours
        node, expected = cluster.nodes.named(node_name), pod.node is not None
        if expected and pod.node is not node:
            self._state.framework.reserves.unreserve(pod)
        if pod.stage is not BOUND:
            if ours:
                pod.bound_at, pod.retry_at, pod.failures = _bind_time(pod, status), 0.0, 0
                pod.since = pod.since or max(pod.bound_at, 1.0)
                if pod.info.grouping is not UNGROUPED:
                    pod.gang_record = (meta.get("annotations") or {}).get(GANG_MINIMUM, "")
            self._state.advance(pod, BOUND)
        if pod.deleted or pod.evicting:
            self._state.terminations.begin(pod, node, _time(meta.get("deletionTimestamp")) or pod.due)
        else:
            cluster.relocate(pod, node, ACTIVE)
        if ours:
            if not expected and not pod.deleted:
                self._state.holds.observe(pod)
            self._state.framework.reserves.find(pod)
            self._note_health(pod, status)
            if pod.info.lifetime < math.inf:
                cluster.set_start_time(pod, _time(status.get("startTime")))

    def _note_health(self, pod: Pod, status: Json) -> None:
        pod.started = status.get("phase") != "Pending"
        unready = status.get("phase") == "Running" and _condition(status, "Ready").get("status") != "True"
        if unready and not pod.unready:
            self._cluster.events.fire(*self._cluster.budgets.covering(pod))
        pod.unready = unready


def _stage(spec: Json, status: Json, deleted: bool) -> Stage:
    """The pod's stage, as far as the API server knows."""
    phase = status.get("phase")
    if phase == "Succeeded":
        return SUCCEEDED
    if phase == "Failed":
        return IDLE
    if spec.get("nodeName"):
        return BOUND
    return IDLE if deleted or spec.get("schedulingGates") else PENDING


def _condition(status: Json, kind: str) -> dict[str, Any]:
    for condition in status.get("conditions") or ():
        if isinstance(condition, dict) and condition.get("type") == kind:
            return condition
    return {}


def _bind_time(pod: Pod, status: Json) -> float:
    scheduled = _condition(status, "PodScheduled")
    bound_at = _time(scheduled.get("lastTransitionTime")) if scheduled.get("status") == "True" else 0.0
    return bound_at or pod.info.created


def _time(text: str | None) -> float:
    try:
        return parse_timestamp(text)
    except UNREADABLE:
        return 0.0
