"""Writes the SchedulingQueues' status."""

from collections.abc import Callable, Mapping
from typing import Any

from schedpolicy.api.names import QUEUE, Json
from schedpolicy.engine.decisions import QueueStatus
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.scheduler.views import Kept, StoredQueue
from schedpolicy.scheduler.write_queue import WriteLimits, WriteQueue

# The engine counts resource-hours every 30 s. Asked this often, a leader that dies has written all but a minute's.
SYNC_SECONDS = 10
_READ_BACK = ("reservation", "resourceHours", "borrowedHours")  # by the next leader, so they never give way to binds


class QueueStatusWriter:
    """Holds the engine's latest figures, and writes those that differ from the stored ones."""

    def __init__(
        self,
        api: Api,
        stored: Kept[StoredQueue],
        statuses: Callable[[], Mapping[str, QueueStatus]],
        busy: Callable[[], bool],
    ) -> None:
        self._api, self._stored, self._statuses = api, stored, statuses
        self._wanted: dict[str, Json] = {}
        self._figures = WriteQueue("queues", WriteLimits(writers=1, between_writes=0.02), self._write, busy)
        self._accounts = WriteQueue("accounts", WriteLimits(writers=4, between_writes=0.02), self._write, lambda: False)
        self._syncs = WriteQueue("reviews", WriteLimits(writers=1, between_rounds=1), self._sync, lambda: False)
        self.write_queues: tuple[WriteQueue[Any], ...] = self._figures, self._accounts, self._syncs

    def sync_soon(self) -> None:
        """Has the engine's figures compared with the stored ones, at most once a second."""
        if self._stored.values:
            self._syncs.add(None, None)

    async def _sync(self, _: None) -> None:
        self._wanted = {name: status.json() for name, status in self._statuses().items()}
        for name in self._wanted:
            self._figures.discard(name)
            if changed := self._changed(name):
                (self._figures if changed.isdisjoint(_READ_BACK) else self._accounts).add(name, name)

    def _changed(self, name: str) -> set[str]:
        """Returns the fields in which the stored status differs from the wanted one."""
        if name not in self._stored.values or name not in self._wanted:
            return set()
        stored, wanted = self._stored.values[name].status, self._wanted[name]
        return {field for field in stored.keys() | wanted.keys() if stored.get(field) != wanted.get(field)}

    async def _write(self, name: str) -> None:
        if not self._changed(name):
            return
        stored = self._stored.values[name].status
        # A merge patch keeps every key that it does not set to null.
        status = dict.fromkeys(stored) | {
            field: dict.fromkeys(stored.get(field, ())) | value if isinstance(value, dict) else value
            for field, value in self._wanted[name].items()
        }
        try:
            await self._api.patch(path(QUEUE, None, name, "status"), {"status": status})
        except ApiError as error:
            if error.status != 404:
                raise
