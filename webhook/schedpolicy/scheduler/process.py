"""The scheduler's life: stand by, lead, stand by again, and hand over cleanly on a signal."""

import asyncio
import faulthandler
import gc
import logging
import signal
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import uvloop
from prometheus_client import REGISTRY

from schedpolicy.engine.config import Config
from schedpolicy.kube import health, logs
from schedpolicy.kube.async_client import LeadershipLost
from schedpolicy.kube.client import Client
from schedpolicy.kube.leader_election import Lease
from schedpolicy.scheduler import metrics
from schedpolicy.scheduler.extenders import Endpoint
from schedpolicy.scheduler.follower import Follower, Rejected
from schedpolicy.scheduler.leader import LeaderSession

log = logging.getLogger(__name__)

STUCK_SECONDS = 120
RESTART_SECONDS = 1


class Settings(NamedTuple):
    config: Config
    endpoints: Sequence[Endpoint]
    lease_namespace: str
    lease_seconds: int
    listen: tuple[str, int] | None
    admit_volcano: bool


def run(client: Client, settings: Settings) -> None:
    """Runs the scheduler until SIGTERM or SIGINT."""
    logs.count_tracebacks(metrics.INTERNAL_ERRORS.inc)
    gc.set_threshold(50_000, 20, 20)  # parsed JSON has no cycles, but would set off a collection every few pods

    async def main() -> None:
        await _Process(client, settings).run()

    uvloop.run(main())


class _Process:
    """Owns the Lease, and one follower at a time. No engine leads for more than one term."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings, self._loop = client, settings, asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._stopping = False
        self._rejected: Rejected = {}
        self._follower: Follower | None = None
        self._session: LeaderSession | None = None
        self._lease = Lease(
            client,
            settings.lease_namespace,
            f"{settings.config.scheduler_name}-scheduler",
            lambda: self._loop.call_soon_threadsafe(self._changed.set),
            settings.lease_seconds,
        )

    async def run(self) -> None:
        self._loop.set_exception_handler(logs.report_loop_error)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._stop)
        if self._settings.listen:
            REGISTRY.register(metrics.SnapshotCollector(self._snapshot, self._cache_ages))
            health.serve(self._settings.listen, self._client, self._unready)
        self._watch_for_hangs()
        log.info("standing by", extra={"identity": self._lease.identity, "namespace": self._settings.lease_namespace})
        self._lease.start()
        await self._wait_until(lambda: self._lease.tried)  # a replica that leads from the start needs no barrier
        finished = True
        while not self._stopping:
            finished = await self._follow()
        if finished:  # otherwise a bind may yet land, and the next leader should wait the lease out
            await asyncio.to_thread(self._lease.release)
        log.info("stopped")

    async def _follow(self) -> bool:
        """Runs one engine, which stands by and then leads for a term. Returns whether all it decided is finished.

        A former leader's engine counts on writes that may never have landed, so it is not used again.
        """
        gc.unfreeze()
        gc.collect()  # or the last engine would be frozen along with this one
        follower = self._follower = Follower(
            self._client,
            self._settings.config,
            self._settings.endpoints,
            self._rejected,
            admit_volcano=self._settings.admit_volcano,
        )
        finished, held, term = True, self._lease.held, self._lease.term
        try:
            follower.watches.start()
            if not held:
                async with self._running(follower.stand_by()) as standing_by:
                    await self._wait_until(lambda: self._lease.held or standing_by.done())
                term = self._lease.term
                follower.watches.set_barrier()  # the last leader's final writes may not have shown yet
            if not self._stopping:
                finished = False
                finished = await self._lead(follower, term)
        except* LeadershipLost:
            pass
        except* Exception:
            log.exception("the scheduler failed, and starts again from the cluster's state")
            await asyncio.sleep(RESTART_SECONDS)
        finally:
            self._follower = None
            follower.watches.stop()
        return finished

    async def _lead(self, follower: Follower, term: int) -> bool:
        """Leads until the term is over or the process is to stop. Returns whether all that it decided is finished."""

        def leading() -> bool:
            return self._lease.held and self._lease.term == term

        name, endpoints = self._settings.config.scheduler_name, self._settings.endpoints
        session = LeaderSession(self._client, follower, name, endpoints, leading)
        async with self._running(session.run()) as running:
            self._session = session
            try:
                await self._wait_until(lambda: not leading() or running.done())
                return self._stopping and leading() and not running.done() and await session.resign()
            finally:
                self._session = None

    @asynccontextmanager
    async def _running(self, work: Coroutine[None, None, None]) -> AsyncIterator[asyncio.Task[None]]:
        """Runs it beside the block, and cancels it afterwards. Raises what it raised."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._changed.set())
        await asyncio.sleep(0)
        try:
            yield task
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        """Waits until the condition holds, or the process is to stop."""
        while not (self._stopping or condition()):
            await self._changed.wait()
            self._changed.clear()

    def _stop(self) -> None:
        self._stopping = True
        self._changed.set()

    def _unready(self) -> str:
        """Returns why it is not ready. A standby must be warm, or a rolling update would stop the leader too soon."""
        problem = "" if self._session else self._lease.problem
        return problem or (follower.unready() if (follower := self._follower) else "about to list the cluster")

    def _snapshot(self) -> metrics.Snapshot | None:
        return session.snapshot() if (session := self._session) else None

    def _cache_ages(self) -> dict[str, float]:
        return follower.watches.ages() if (follower := self._follower) else {}

    def _watch_for_hangs(self) -> None:
        """Makes the process exit, with its stack, if the loop hangs. The Lease's thread would let it lead for ever."""
        faulthandler.dump_traceback_later(STUCK_SECONDS, exit=True)
        self._loop.call_later(STUCK_SECONDS / 4, self._watch_for_hangs)
