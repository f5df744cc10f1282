"""Tells users what happened: pods' conditions, Events, and queues' status."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from schedpolicy.api.names import QUEUE, Json
from schedpolicy.engine.decisions import Evict, Invalid, PodRef, QueueStatus, Reason
from schedpolicy.engine.kinds import Kind
from schedpolicy.kube import event_writer
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.event_writer import Event, ObjectRef
from schedpolicy.kube.paths import path
from schedpolicy.scheduler.pod_status import Condition, Pod, PodWriter
from schedpolicy.scheduler.stored_queues import StoredQueues
from schedpolicy.scheduler.write_queue import WriteLimits, WriteQueue

MAX_EVENTS = 20_000
# The API server drops an Event an hour after its last write, unless its --event-ttl says otherwise.
RENEW_SECONDS = 20 * 60
FIRST_RENEWAL_SECONDS = 60  # soon, as nothing tells how old an earlier leader's Events are


class SchedulerEvents:
    """Words the scheduler's Events, and queues them behind the binds. An object has one Event for each topic."""

    def __init__(self, api: Api, component: str, busy: Callable[[], bool]) -> None:
        self._api, self._component = api, component
        # Two queues, so that a burst of pods neither delays nor crowds out the Event of an eviction.
        self._routine = WriteQueue("events", WriteLimits(writers=8, limit=MAX_EVENTS), self._write, busy)
        self._rare = WriteQueue("warnings", WriteLimits(writers=2, limit=MAX_EVENTS), self._write, busy)
        self._renewals = WriteQueue("renewals", WriteLimits(writers=1, between_writes=0.02), self._renew, busy)
        self.write_queues: tuple[WriteQueue[Any], ...] = self._routine, self._rare, self._renewals

    async def keep_alive(self, pods: Mapping[str, Pod]) -> None:
        """Keeps the `FailedScheduling` Events of these pods from expiring. Runs until it is cancelled."""
        await asyncio.sleep(FIRST_RENEWAL_SECONDS)
        while True:
            for uid, pod in pods.items():
                if pod.condition and pod.condition.reason in list(Reason):
                    self._renewals.add(uid, pod)
            await asyncio.sleep(RENEW_SECONDS)

    def scheduled(self, pod: PodRef, node: str) -> None:
        message = f"Successfully assigned {pod} to {node}"
        _add(self._routine, Event(ObjectRef.of("Pod", *pod), "Scheduled", message, "Normal", "Scheduled"))

    def failed(self, pod: PodRef, condition: Condition) -> None:
        _add(self._routine, _failure(pod, condition))

    def evicted(self, victim: PodRef, plan: Evict) -> None:
        severity = "Normal" if plan.preemptor else "Warning"
        _add(self._rare, Event(ObjectRef.of("Pod", *victim), plan.reason, plan.message, severity, plan.reason))

    def invalid(self, found: Invalid, kind: Kind) -> None:
        about = ObjectRef(kind.api_version, kind.kind, found.namespace or "", found.name, found.uid)
        _add(self._rare, Event(about, "Invalid", found.message, topic="Invalid"))

    async def _renew(self, pod: Pod) -> None:
        if pod.waiting and pod.condition:
            await self._write(_failure(pod.ref, pod.condition))

    async def _write(self, event: Event) -> None:
        await event_writer.write(self._api.request, event, self._component)


def _add(writes: WriteQueue[Event], event: Event) -> None:
    writes.add((event.about.uid, event.topic), event)


def _failure(pod: PodRef, condition: Condition) -> Event:
    return Event(ObjectRef.of("Pod", *pod), "FailedScheduling", condition.message, topic=condition.reason)


class ConditionWriter:
    def __init__(self, pods: PodWriter, busy: Callable[[], bool]) -> None:
        self._new = WriteQueue("conditions", WriteLimits(writers=8), pods.write_status, busy)
        # A new message for the same reason is written slowly: one more node changes the count in every pod's.
        self._reworded = WriteQueue(
            "messages", WriteLimits(1, between_writes=0.02, between_rounds=2), pods.write_status, busy
        )
        self.write_queues = self._new, self._reworded

    def want(self, pod: Pod, condition: Condition) -> None:
        pod.wanted_condition = condition
        same_reason = pod.condition and pod.condition.reason == condition.reason
        (self._reworded if same_reason else self._new).add(pod.ref.uid, pod)

    def retry(self, pod: Pod) -> None:
        self._new.add(pod.ref.uid, pod)

    def forget(self, uid: str) -> None:
        for writes in self.write_queues:
            writes.discard(uid)


class QueueStatusWriter:
    def __init__(
        self,
        api: Api,
        stored: StoredQueues,
        statuses: Callable[[], Mapping[str, QueueStatus]],
        busy: Callable[[], bool],
    ) -> None:
        self._api, self._stored, self._statuses = api, stored, statuses
        self._writes = WriteQueue("queues", WriteLimits(writers=1, between_writes=0.02), self._write, busy)
        self._syncs = WriteQueue("reviews", WriteLimits(writers=1, between_rounds=1), self._sync, lambda: False)
        self.write_queues: tuple[WriteQueue[Any], ...] = self._writes, self._syncs

    def sync_soon(self) -> None:
        """Has the engine's figures compared with the stored ones, at most once a second."""
        if self._stored.by_name:
            self._syncs.add(None, None)

    async def _sync(self, _: None) -> None:
        for name, status in self._statuses().items():
            if self._patch(name, status):
                self._writes.add(name, (name, status))
            else:
                self._writes.discard(name)

    async def _write(self, named: tuple[str, QueueStatus]) -> None:
        try:
            if patch := self._patch(*named):
                await self._api.patch(path(QUEUE, None, named[0], "status"), {"status": patch})
        except ApiError as error:
            if error.status != 404:
                raise

    def _patch(self, name: str, status: QueueStatus) -> Json | None:
        if name not in self._stored.by_name:
            return None
        stored, wanted = self._stored.by_name[name].status, {"borrowed": None, "reservation": None} | status.json()
        if all(stored.get(field) == value for field, value in wanted.items()):
            return None
        # A merge patch keeps every key that it does not set to null.
        return {
            field: dict.fromkeys(stored.get(field, ())) | value if isinstance(value, dict) else value
            for field, value in wanted.items()
        }
