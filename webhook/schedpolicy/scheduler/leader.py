"""What the replica that holds the Lease does: it asks the engine for decisions, and carries them out."""

import asyncio
import gc
import logging
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, assert_never

from schedpolicy.api.names import Json
from schedpolicy.engine.decisions import (
    Ask,
    Bind,
    Decision,
    Evict,
    InternalError,
    Invalid,
    Nominate,
    PodRef,
    Prepare,
    Unschedulable,
)
from schedpolicy.kube.async_client import Api, LeadershipLost, retried
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.event_writer import one_line
from schedpolicy.kube.paths import path
from schedpolicy.scheduler import binding, metrics, volcano
from schedpolicy.scheduler.eviction import Evictor
from schedpolicy.scheduler.extenders import Endpoint, ExtenderError, Extenders
from schedpolicy.scheduler.follower import Follower
from schedpolicy.scheduler.patches import apply_patches
from schedpolicy.scheduler.pod_status import Condition, PodWriter, UnboundPod
from schedpolicy.scheduler.queue_status import SYNC_SECONDS, QueueStatusWriter
from schedpolicy.scheduler.reports import ConditionWriter, SchedulerEvents
from schedpolicy.scheduler.write_queue import WriteQueue
from schedpolicy.workloads.owners import workload_of

log = logging.getLogger(__name__)

# The engine stays only a little ahead of the binds, so an urgent pod never queues behind a whole burst.
ATTEMPTS_AT_ONCE = 32
MAX_BINDS_AHEAD = 2 * binding.CONNECTIONS
OTHER_CONNECTIONS = 16
FINISH_SECONDS = 10
REPORT_SECONDS = 3
WORKLOAD_SECONDS = 2
MAX_CONDITION_BYTES = 8192


class LeaderSession:
    """Owns the tasks and the connections of one term, which lasts for as long as the Lease is held without a break.

    Only the event loop touches the engine. Each decision that needs an answer gets exactly one, and a write that can
    wait, such as an Event or a status, never ends the term.
    """

    def __init__(
        self, client: Client, follower: Follower, name: str, endpoints: Sequence[Endpoint], leading: Callable[[], bool]
    ) -> None:
        """`name` is the scheduler's. The caller starts and stops the follower's watches."""
        self.follower, self._engine, self._wake = follower, follower.engine, follower.wake
        self._api = Api(client, leading)
        self._extenders = Extenders(self._api, endpoints, follower.extender_objects, leading)
        self._events = SchedulerEvents(self._api, name, self._busy)
        self._pods = PodWriter(self._api, self._events.failed)
        self._conditions = ConditionWriter(self._pods, self._busy)
        follower.pods.on_delete = self._conditions.forget
        self._queues = QueueStatusWriter(
            self._api, follower.queues, lambda: self._engine.queue_statuses(now=time.time()), self._busy
        )
        self._binder = binding.Binder(self._api, self._pods, self._extenders, self._wake.set)
        self._evictor = Evictor(self._api, self._evicted)
        self._write_queues: list[WriteQueue[Any]] = [
            *self._events.write_queues,
            *self._conditions.write_queues,
            *self._queues.write_queues,
        ]
        if follower.pod_groups:
            self._write_queues.append(volcano.admit(self._api, follower.pod_groups, self._busy))
        self._workloads: dict[PodRef, Json | None] = {}  # of the victims that are being evicted
        self._connections = asyncio.Semaphore(OTHER_CONNECTIONS)
        self._tasks = asyncio.TaskGroup()
        self._in_flight: set[asyncio.Task[None]] = set()  # what must finish before another leader may start
        self._nominations: set[asyncio.Task[None]] = set()
        self._loading_since: float | None = time.monotonic()  # None once the watches are current
        self._resigned = False

    async def run(self) -> None:
        """Runs until it is cancelled. Raises an ExceptionGroup: of LeadershipLost, or of an internal error."""
        try:
            async with self._tasks:
                for writes in self._write_queues:
                    self._tasks.create_task(writes.run())
                self._tasks.create_task(self._events.keep_alive(self.follower.pods.by_uid))
                await self._loop()
        finally:
            await self._api.close()
            await self._extenders.close()

    async def resign(self) -> bool:
        """Decides no more, and finishes what was decided, so no gang stays half bound. False if that took too long."""
        self._resigned = True
        if self._in_flight and (await asyncio.wait(self._in_flight, timeout=FINISH_SECONDS))[1]:
            return False
        deadline = time.monotonic() + REPORT_SECONDS
        while any(self._write_queues) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return True

    def snapshot(self) -> metrics.Snapshot:
        """Copies what the gauges need. Any thread may call it, because copying a dict is atomic."""
        waiting = {writes.name: len(writes) for writes in self._write_queues}
        pods = self.follower.pods.by_uid.copy().values()
        return metrics.Snapshot(pods, self.follower.queues.values.copy(), waiting)

    def _busy(self) -> bool:
        """Whether binds use all their connections, so that other writes give way."""
        return self._binder.requests >= binding.CONNECTIONS

    async def _loop(self) -> None:
        while True:
            self.follower.catch_up()
            paused = self._resigned or not self.follower.watches.current or self._binder.requests >= MAX_BINDS_AHEAD
            await self._sleep(None if paused else self._decide())

    async def _sleep(self, deadline: float | None) -> None:
        """Waits until the loop is woken, or until this Unix time."""
        if deadline is None:
            await self._wake.wait()
        elif (delay := deadline - time.time()) <= 0:
            await asyncio.sleep(0)
        else:
            timer = asyncio.get_running_loop().call_later(delay, self._wake.set)
            await self._wake.wait()
            timer.cancel()

    def _decide(self) -> float | None:
        """Has the engine decide on a few pods, starts the writes, and returns when it must next be asked."""
        if self._loading_since is not None:
            log.info("scheduling", extra={"load_seconds": round(time.monotonic() - self._loading_since, 2)})
            self._loading_since = None
            gc.freeze()  # or each full collection walks the whole cluster
        retried_before = self._engine.placed_by_retry
        for decision in self._engine.schedule(time.time(), ATTEMPTS_AT_ONCE):
            self._carry_out(decision)
        if placed := self._engine.placed_by_retry - retried_before:
            metrics.PLACED_BY_RETRY.inc(placed)
        self._queues.sync_soon()
        self.follower.watches.start()  # the engine may have asked for another kind
        deadline = self._engine.next_deadline()
        if self.follower.queues.values:  # their resource-hours grow while nothing happens
            return min(math.inf if deadline is None else deadline, time.time() + SYNC_SECONDS)
        return deadline

    def _carry_out(self, decision: Decision) -> None:
        match decision:
            case Bind():
                pod = self._pod(decision.pod)
                pod.binding, pod.wanted_condition = True, None
                self._conditions.forget(pod.ref.uid)
                self._start(self._bind(pod, decision), self._in_flight)
            case Unschedulable():
                message = one_line(decision.message, MAX_CONDITION_BYTES)
                log.debug("cannot place a pod", extra={"pod": str(decision.pod), "cause": message})
                self._conditions.want(self._pod(decision.pod), Condition(decision.reason, message))
            case Nominate():
                pod = self._pod(decision.pod)
                pod.wanted_nominated = decision.node or ""
                self._start(self._nominate(pod), self._nominations)
            case Evict():
                self._start(self._evict(decision, set(self._nominations)), self._in_flight)
            case Prepare():
                self._start(self._prepare(decision), self._in_flight)
            case Ask():
                self._tasks.create_task(self._ask(decision))
            case Invalid():
                log.warning(
                    "invalid object", extra={"object": f"{decision.kind}/{decision.name}", "cause": decision.message}
                )
                if kind := self._engine.kinds.get(decision.kind):
                    self._events.invalid(decision, kind)
            case InternalError():
                log.error("internal error", exc_info=decision.error)
            case _:
                assert_never(decision)

    def _pod(self, ref: PodRef) -> UnboundPod:
        return self.follower.pods.by_uid.get(ref.uid) or UnboundPod(ref, time.monotonic(), gone=True)

    def _start(self, work: Coroutine[None, None, None], among: set[asyncio.Task[None]]) -> None:
        task = self._tasks.create_task(work)
        among.add(task)
        task.add_done_callback(among.discard)

    async def _bind(self, pod: UnboundPod, decision: Bind) -> None:
        error = await self._binder.bind(pod, decision)
        if error is None:
            metrics.BOUND.inc()
            metrics.POD_SECONDS.labels(metrics.queue_label(decision.queue)).observe(time.monotonic() - pod.first_seen)
            self._events.scheduled(pod.ref, decision.node)
            log.debug("bound", extra={"pod": str(pod.ref), "node": decision.node})
        else:
            pod.binding = False
            metrics.NOT_BOUND.inc()
            if pod.waiting:
                log.warning("cannot bind", extra={"pod": str(pod.ref), "node": decision.node, "error": error})
        self._engine.finished(decision, time.time(), error)
        self._wake.set()

    async def _nominate(self, pod: UnboundPod) -> None:
        try:
            async with self._connections:
                await retried(lambda: self._pods.write_status(pod))
        except LeadershipLost:
            raise
        except Exception:  # the queue of conditions logs it, if it happens again
            self._conditions.retry(pod)

    async def _evict(self, plan: Evict, nominations: set[asyncio.Task[None]]) -> None:
        await asyncio.gather(*map(self._find_workload, plan.victims))
        if nominations:  # written first, so that the freed room stays the preemptor's even after a restart
            await asyncio.wait(nominations)
        outcome = await self._evictor.evict(plan, lambda: not plan.preemptor or self._pod(plan.preemptor).waiting)
        for victim in plan.victims:
            self._workloads.pop(victim, None)
        if plan.preemptor:
            (metrics.NOT_PREEMPTED if outcome.error else metrics.PREEMPTED).inc()
        if outcome.error:
            log.warning("gave up evicting", extra={"cause": plan.message, "error": outcome.error})
        self._engine.finished(plan, time.time(), *outcome)
        self._wake.set()

    async def _find_workload(self, victim: PodRef) -> None:
        """Notes the victim's workload while its pod can still be read. The eviction goes on without it."""
        try:
            async with asyncio.timeout(WORKLOAD_SECONDS), self._connections:
                found = await self._api.find(path("Pod", victim.namespace, victim.name))
            self._workloads[victim] = workload_of(found["metadata"]) if found else None
        except LeadershipLost:
            raise
        except Exception as error:
            unexpected = not isinstance(error, ApiError | TimeoutError)
            log.warning("cannot find a victim's workload", extra={"pod": str(victim)}, exc_info=unexpected)

    def _evicted(self, victim: PodRef, plan: Evict) -> None:
        log.info("evicted", extra={"pod": str(victim), "cause": plan.message_for(victim)})
        metrics.EVICTIONS.labels(plan.reason, metrics.queue_label(plan.queues.get(victim, ""))).inc()
        self._events.evicted(victim, plan, self._workloads.get(victim))

    async def _prepare(self, decision: Prepare) -> None:
        async with self._connections:
            failure = await apply_patches(self._api, decision.patches, self._engine.kinds)
        self._engine.finished(decision, time.time(), failure)
        self._wake.set()

    async def _ask(self, ask: Ask) -> None:
        try:
            body, failure = await self._extenders.ask(ask), None
        except ExtenderError as error:
            body, failure = None, str(error)
            log.warning("an extender failed", extra={"pod": str(ask.pod), "error": failure})
        self._engine.answered(ask, time.time(), body, failure)
        self._wake.set()
