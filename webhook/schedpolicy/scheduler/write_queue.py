"""Writes that can wait: they give way to binds, and a later one replaces an earlier one with the same key."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from schedpolicy.kube.async_client import LeadershipLost
from schedpolicy.kube.client import ApiError
from schedpolicy.scheduler import metrics

log = logging.getLogger(__name__)

T = TypeVar("T")

BUSY_DELAY_SECONDS = 0.5
RETRY_SECONDS = 1


class WriteLimits(NamedTuple):
    """How many writes of a queue go at once, how often, and how many may wait."""

    writers: int
    between_writes: float = 0  # seconds
    between_rounds: float = 0  # a round writes each key once, so this bounds how often one object is written
    limit: int | None = None  # on the writes that wait; more are dropped


class WriteQueue(Generic[T]):
    """Holds the latest write for each key, and sends them in rounds. No write's failure reaches its caller."""

    def __init__(
        self, name: str, limits: WriteLimits, write: Callable[[T], Awaitable[object]], busy: Callable[[], bool]
    ) -> None:
        """While `busy` is true, each writer waits BUSY_DELAY_SECONDS between writes."""
        self.name = name
        self._limits, self._write, self._busy = limits, write, busy
        self._waiting: dict[Hashable, T] = {}
        self._writing = 0
        self._added = asyncio.Event()
        self._last_error = ""

    def __len__(self) -> int:
        return len(self._waiting) + self._writing

    def add(self, key: Hashable, item: T) -> None:
        if key not in self._waiting and len(self._waiting) == self._limits.limit:
            metrics.DROPPED_WRITES.labels(self.name).inc()
        else:
            self._waiting[key] = item
            self._added.set()

    def discard(self, key: Hashable) -> None:
        self._waiting.pop(key, None)

    async def run(self) -> None:
        while await self._added.wait():
            self._added.clear()
            keys = list(reversed(self._waiting))
            async with asyncio.TaskGroup() as writers:
                for _ in range(min(self._limits.writers, len(keys))):
                    writers.create_task(self._work(keys))
            await asyncio.sleep(self._limits.between_rounds)

    async def _work(self, keys: list[Hashable]) -> None:
        while keys:
            if (key := keys.pop()) in self._waiting:
                await self._try(key, self._waiting.pop(key))
                await asyncio.sleep(BUSY_DELAY_SECONDS if self._busy() else self._limits.between_writes)

    async def _try(self, key: Hashable, item: T) -> None:
        self._writing += 1
        try:
            await self._write(item)
        except ApiError as error:
            if str(error) != self._last_error:
                log.warning("a write failed", extra={"backlog": self.name, "error": str(error)})
            self._last_error = str(error)
            if error.transient or error.status in (401, 409):
                self.add(key, self._waiting.get(key, item))
                await asyncio.sleep(error.retry_after or RETRY_SECONDS)
            else:
                metrics.DROPPED_WRITES.labels(self.name).inc()
        except LeadershipLost:
            raise
        except Exception:  # a write that can wait never ends the term
            log.exception("a write failed", extra={"backlog": self.name})
            metrics.DROPPED_WRITES.labels(self.name).inc()
        finally:
            self._writing -= 1
