"""Tells users what happened: pods' conditions, and Events."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from schedpolicy.api.names import Json
from schedpolicy.engine.decisions import Evict, Invalid, PodRef, Reason
from schedpolicy.engine.kinds import Kind
from schedpolicy.kube import event_writer
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.event_writer import Event, ObjectRef
from schedpolicy.kube.paths import path
from schedpolicy.scheduler.pod_status import Condition, PodWriter, UnboundPod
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

    async def keep_alive(self, pods: Mapping[str, UnboundPod]) -> None:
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

    def evicted(self, victim: PodRef, plan: Evict, workload: Json | None) -> None:
        """Tells the victim, and its workload, which outlives it."""
        severity, message = "Normal" if plan.preemptor else "Warning", plan.message_for(victim)
        _add(self._rare, Event(ObjectRef.of("Pod", *victim), plan.reason, message, severity, plan.reason))
        if workload:
            uid = workload.get("uid", "")
            about = ObjectRef(workload["apiVersion"], workload["kind"], victim.namespace, workload["name"], uid)
            _add(self._rare, Event(about, plan.reason, f"pod {victim.name}: {message}", severity, plan.reason))

    def invalid(self, found: Invalid, kind: Kind) -> None:
        about = ObjectRef(kind.api_version, kind.kind, found.namespace or "", found.name, found.uid)
        _add(self._rare, Event(about, "Invalid", found.message, topic="Invalid"))

    async def _renew(self, pod: UnboundPod) -> None:
        if pod.waiting and pod.condition:
            await self._write(_failure(pod.ref, pod.condition))

    async def _write(self, event: Event) -> None:
        if not event.about.uid:
            event = event._replace(about=await self._with_uid(event.about))
        await event_writer.write(self._api.request, event, self._component)

    async def _with_uid(self, about: ObjectRef) -> ObjectRef:
        """Looks up a workload whose pods do not tell its uid. The scheduler may list such kinds, but not get them."""
        url = path(about.kind, about.namespace, api_version=about.api_version)
        with suppress(ApiError):
            found = await self._api.find(f"{url}?{urlencode({'fieldSelector': f'metadata.name={about.name}'})}")
            if found and found["items"]:
                return about._replace(uid=found["items"][0]["metadata"]["uid"])
        return about


def _add(writes: WriteQueue[Event], event: Event) -> None:
    writes.add((event.about, event.topic), event)


def _failure(pod: PodRef, condition: Condition) -> Event:
    return Event(ObjectRef.of("Pod", *pod), "FailedScheduling", condition.message, topic=condition.reason)


class ConditionWriter:
    """Queues the `PodScheduled=False` conditions behind the binds."""

    def __init__(self, pods: PodWriter, busy: Callable[[], bool]) -> None:
        self._new = WriteQueue("conditions", WriteLimits(writers=8), pods.write_status, busy)
        # A new message for the same reason is written slowly: one more node changes the count in every pod's.
        self._reworded = WriteQueue(
            "messages", WriteLimits(1, between_writes=0.02, between_rounds=2), pods.write_status, busy
        )
        self.write_queues = self._new, self._reworded

    def want(self, pod: UnboundPod, condition: Condition) -> None:
        pod.wanted_condition = condition
        same_reason = pod.condition and pod.condition.reason == condition.reason
        (self._reworded if same_reason else self._new).add(pod.ref.uid, pod)

    def retry(self, pod: UnboundPod) -> None:
        self._new.add(pod.ref.uid, pod)

    def forget(self, uid: str) -> None:
        for writes in self.write_queues:
            writes.discard(uid)
