"""Follows the cluster: applies what the watches see to the engine and to the local views. It writes nothing."""

import asyncio
import gc
import logging
from collections.abc import MutableMapping, Sequence
from typing import NamedTuple

import orjson

from schedpolicy.api.names import QUEUE, Json
from schedpolicy.engine.config import Config
from schedpolicy.engine.core import Engine
from schedpolicy.engine.kinds import Unavailable
from schedpolicy.kube.client import Client
from schedpolicy.scheduler import volcano
from schedpolicy.scheduler.extenders import Endpoint, ExtenderObjects
from schedpolicy.scheduler.pod_status import UnboundPods
from schedpolicy.scheduler.views import Kept, StoredQueue, View
from schedpolicy.scheduler.watches import Availability, Listed, Watches, WatchEvent

log = logging.getLogger(__name__)


class Rejection(NamedTuple):
    """The error that an engine raised on an object. It outlives that engine, until the object changes or goes."""

    kind: str
    content: int  # a hash of the object as it was
    fault: str


Rejected = MutableMapping[str, Rejection]  # by uid


class Follower:
    """Owns one engine, its watches and the local views, and gives all of them the same events in the same order."""

    def __init__(
        self,
        client: Client,
        config: Config,
        endpoints: Sequence[Endpoint],
        rejected: Rejected,
        *,
        admit_volcano: bool = False,
    ) -> None:
        self._rejected = rejected
        self.wake = asyncio.Event()  # set when there is something for `catch_up`
        self.engine = Engine(config, periodic_retry=True)
        self.watches = Watches(client, self.engine.kinds, self.wake)
        self.pods = UnboundPods(config.scheduler_name)
        self.queues = Kept("name", StoredQueue.parse)
        self.extender_objects = ExtenderObjects(endpoints, config.scheduler_name)
        self.pod_groups = Kept("uid", volcano.admission) if admit_volcano else None
        self._views: dict[str, list[View]] = {"Pod": [self.pods], QUEUE: [self.queues]}
        if endpoints:
            self._views["Pod"].append(self.extender_objects.pods)
        if self.extender_objects.keeps_nodes:
            self._views["Node"] = [self.extender_objects.nodes]
        if self.pod_groups:
            self._views[volcano.KIND.name] = [self.pod_groups]
            self.engine.cluster.watch(volcano.KIND)

    def catch_up(self) -> None:
        """Applies the events that have arrived so far. If it raises, this follower must be replaced by a new one."""
        self.wake.clear()
        for event in self.watches.drain():
            for view in self._views.get(event.kind, ()):
                _show(view, event)
            if isinstance(event, Availability):
                self.engine.set_availability(event.kind, event.fault)
            elif isinstance(event, Listed):
                self._forget_rejected(event)
                self.engine.retain(event.kind, event.uids)
            elif event.deleted:
                self._rejected.pop(event.found["metadata"]["uid"], None)
                self.engine.delete(event.kind, event.found)
            else:
                self._update_engine(event.kind, event.found)

    async def stand_by(self) -> None:
        """Keeps up, deciding nothing, until it is cancelled. If it raises, this follower must be replaced."""
        warm = False
        while True:
            self.catch_up()
            if "Pod" not in self.watches.stale:  # or it would do its sums again for each part of a long list
                for each in self.engine.stand_by():
                    log.error("internal error", exc_info=each.error)
                self.watches.start()  # the engine may have asked for another kind
            if not warm and self.watches.current:
                warm = True
                gc.freeze()  # or each full collection walks the whole cluster
                log.info("ready to take over")
            await self.wake.wait()

    def unready(self) -> str:
        """Returns why the views may be out of date, or nothing. Any thread may ask."""
        stale = sorted(self.watches.stale.copy())
        return f"waiting for a list of {', '.join(stale)}" if stale else ""

    def _update_engine(self, kind: str, found: Json) -> None:
        """Gives the engine an object. If that raises, it may be half applied, and the next engine rejects it."""
        meta = found["metadata"]
        if (rejection := self._rejected.get(meta["uid"])) and rejection.content == _content(found):
            self.engine.reject(kind, found, rejection.fault)
            return
        try:
            self.engine.update(kind, found)
        except Exception as error:
            self._rejected[meta["uid"]] = Rejection(kind, _content(found), f"internal error: {error!r:.200}")
            error.add_note(f"on {kind} {meta.get('namespace', '')}/{meta['name']}")
            raise
        if rejection:
            del self._rejected[meta["uid"]]

    def _forget_rejected(self, event: Listed) -> None:
        for uid in [uid for uid, each in self._rejected.items() if each.kind == event.kind and uid not in event.uids]:
            del self._rejected[uid]


def _content(found: Json) -> int:
    """Hashes what a repair could change. A pod's conditions are left out, as the scheduler's answer changes those."""
    meta = {key: value for key, value in found["metadata"].items() if key not in ("resourceVersion", "managedFields")}
    status = {key: value for key, value in (found.get("status") or {}).items() if key != "conditions"}
    rest = {key: value for key, value in found.items() if key not in ("kind", "apiVersion")}
    return hash(orjson.dumps(rest | {"metadata": meta, "status": status}, option=orjson.OPT_SORT_KEYS))


def _show(view: View, event: WatchEvent | Listed | Availability) -> None:
    try:
        if isinstance(event, WatchEvent):
            (view.delete if event.deleted else view.update)(event.found)
        elif isinstance(event, Listed):
            view.retain(event.uids)
        elif event.fault is Unavailable.NOT_INSTALLED:
            view.retain(())
    except Exception:  # one bad object never stops the rest
        name = event.found["metadata"]["name"] if isinstance(event, WatchEvent) else None
        log.exception("cannot handle an object", extra={"kind": event.kind, "object": name})
