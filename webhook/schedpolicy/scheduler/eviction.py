"""Carries out a plan's evictions, which are useful only together."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS, Evict, PodRef
from schedpolicy.kube.async_client import Api, retried
from schedpolicy.kube.client import STRATEGIC, ApiError
from schedpolicy.kube.paths import path

CONNECTIONS = 8


class Outcome(NamedTuple):
    """The arguments of `Engine.finished`."""

    error: str | None = None
    evicted: tuple[PodRef, ...] = ()
    refused: PodRef | None = None


_UNWANTED = Outcome("the preemptor no longer waits")


class Evictor:
    """Evicts victims over a few connections of its own, so that a large plan delays no bind."""

    def __init__(self, api: Api, on_evicted: Callable[[PodRef, Evict], None]) -> None:
        """`on_evicted` is called for each victim that this process evicted."""
        self._api, self._on_evicted = api, on_evicted
        self._connections = asyncio.Semaphore(CONNECTIONS)

    async def evict(self, plan: Evict, wanted: Callable[[], bool]) -> Outcome:
        """Evicts nobody unless a dry run passes for every victim, and `wanted` is still true after it."""
        trials = await asyncio.gather(*(self._try(victim, plan, wanted, dry_run=True) for victim in plan.victims))
        if failure := next(filter(None, trials), None):
            return failure
        if not wanted():
            return _UNWANTED
        for done, victim in enumerate(plan.victims):
            if failure := await self._try(victim, plan, wanted, dry_run=False):
                return failure._replace(evicted=plan.victims[:done])
        return Outcome(evicted=plan.victims)

    async def _try(self, victim: PodRef, plan: Evict, wanted: Callable[[], bool], *, dry_run: bool) -> Outcome | None:
        """Returns why the victim stays, or None. A busy API server has refused nothing, so it is waited for."""
        options: Json = {"preconditions": {"uid": victim.uid}, "dryRun": ["All"] if dry_run else []}
        if victim in plan.shortened:
            options["gracePeriodSeconds"] = MAX_GRACE_SECONDS
        remove = self._delete if victim in plan.forced else self._evict
        while True:
            async with self._connections:
                try:
                    await retried(lambda: remove(victim, plan, options))
                    break
                except ApiError as error:
                    if not error.throttled:
                        gone = await self._gone(victim, plan)
                        return None if gone else Outcome(f"cannot evict {victim}: {error}", refused=victim)
                    pause = error.retry_after
            await asyncio.sleep(pause)
            if not wanted():
                return _UNWANTED
        if not dry_run:
            self._on_evicted(victim, plan)
        return None

    async def _evict(self, victim: PodRef, _: Evict, options: Json) -> None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": victim.name},
            "deleteOptions": options,
        }
        await self._api.create(_url(victim, options, "eviction"), body)

    async def _delete(self, victim: PodRef, plan: Evict, options: Json) -> None:
        """Deletes the victim, past any budget. The condition tells a `podFailurePolicy` that it was not at fault."""
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": plan.message_for(victim),
            "lastTransitionTime": format_timestamp(time.time()),
        }
        # A uid cannot change, so the patch fails on another pod of the same name.
        patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        await self._api.patch(_url(victim, options, "status"), patch, STRATEGIC)
        await self._api.delete(_url(victim, options), options)

    async def _gone(self, victim: PodRef, plan: Evict) -> bool:
        """Whether the victim has left, or will as soon as the plan wants."""
        try:
            found = await self._api.find(path("Pod", victim.namespace, victim.name))
        except ApiError:
            return False
        if not found or found["metadata"]["uid"] != victim.uid:
            return True
        grace = found["metadata"].get("deletionGracePeriodSeconds")
        return grace is not None and (victim not in plan.shortened or grace <= MAX_GRACE_SECONDS)


def _url(victim: PodRef, options: Json, *subresource: str) -> str:
    """Returns a victim's URL. A patch reads `dryRun` only from there, and a deletion only from its options."""
    return path("Pod", victim.namespace, victim.name, *subresource) + ("?dryRun=All" if options["dryRun"] else "")
