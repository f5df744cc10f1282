"""What the API server last showed of this scheduler's unbound pods, and writes to their status.

Every write to a pod, its Binding too, names the resourceVersion that it was meant for. So a late write never lands on
a pod that has moved on: not a condition after the bind, and not a former leader's bind after the new one's condition.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from schedpolicy.api.names import QUEUE_LABEL, Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.decisions import PodRef, Reason
from schedpolicy.kube.async_client import Api, backoff
from schedpolicy.kube.client import STRATEGIC, ApiError
from schedpolicy.kube.event_writer import one_line
from schedpolicy.kube.paths import path

log = logging.getLogger(__name__)

MAX_CONFLICTS = 5


class Condition(NamedTuple):
    """A `PodScheduled=False` condition."""

    reason: str
    message: str


@dataclass(slots=True, eq=False)
class UnboundPod:
    """An unbound pod's newest known state, beside the status that the scheduler wants it to have."""

    ref: PodRef
    first_seen: float
    version: int = 0
    sent_version: int = 0  # the resourceVersion that its latest Binding named
    queue: str = ""
    node: str = ""
    gone: bool = False
    binding: bool = False
    condition: Condition | None = None
    nominated: str = ""
    wanted_condition: Condition | None = None
    wanted_nominated: str | None = None

    @property
    def waiting(self) -> bool:
        return not (self.node or self.gone)

    def url(self, *subresource: str) -> str:
        return path("Pod", self.ref.namespace, self.ref.name, *subresource)

    def observe(self, found: Json | None) -> None:
        """Applies an API response or a watch event, unless a newer version was seen already."""
        if found is None or found["metadata"]["uid"] != self.ref.uid:
            self.gone = True
        elif (version := int(found["metadata"]["resourceVersion"])) > self.version:
            status = found.get("status", {})
            self.version, self.node = version, found["spec"].get("nodeName", "")
            self.queue = found["metadata"].get("labels", {}).get(QUEUE_LABEL, "")
            self.nominated, self.condition = status.get("nominatedNodeName", ""), None
            for condition in status.get("conditions", ()):
                if condition["type"] == "PodScheduled" and condition["status"] == "False":
                    self.condition = Condition(condition.get("reason", ""), condition.get("message", ""))

    def status_patch(self) -> Json:
        """Returns the patch that would give the pod its wanted status."""
        patch: Json = {}
        if self.wanted_condition not in (None, self.condition):
            patch["conditions"] = [self.condition_json(self.wanted_condition)]
        if self.wanted_nominated not in (None, self.nominated):
            patch["nominatedNodeName"] = self.wanted_nominated or None
        return patch

    def condition_json(self, condition: Condition) -> Json:
        transition = {} if self.condition else {"lastTransitionTime": format_timestamp(time.time())}
        return {"type": "PodScheduled", "status": "False", **condition._asdict(), **transition}


class UnboundPods:
    """Keeps this scheduler's pods that have no node yet, as a view."""

    def __init__(self, scheduler_name: str) -> None:
        self.by_uid: dict[str, UnboundPod] = {}
        self.on_delete: Callable[[str], None] = lambda uid: None
        self._scheduler_name = scheduler_name

    def update(self, found: Json) -> None:
        meta, spec = found["metadata"], found["spec"]
        if (pod := self.by_uid.get(meta["uid"])) is None:
            if spec.get("nodeName") or spec.get("schedulerName") != self._scheduler_name:
                return
            pod = self.by_uid[meta["uid"]] = UnboundPod(
                PodRef(meta["namespace"], meta["name"], meta["uid"]), time.monotonic()
            )
        pod.observe(found)
        if spec.get("nodeName"):
            del self.by_uid[meta["uid"]]

    def delete(self, found: Json) -> None:
        self._remove(found["metadata"]["uid"])

    def retain(self, uids: Collection[str]) -> None:
        for uid in [uid for uid in self.by_uid if uid not in uids]:
            self._remove(uid)

    def _remove(self, uid: str) -> None:
        if pod := self.by_uid.pop(uid, None):
            pod.gone = True
        self.on_delete(uid)


class PodWriter:
    """Writes to pods' status, always against the version that was last seen."""

    def __init__(self, api: Api, on_condition: Callable[[PodRef, Condition], None]) -> None:
        """`on_condition` is called for each condition that is written."""
        self._api, self._on_condition = api, on_condition

    async def refresh(self, pod: UnboundPod) -> None:
        pod.observe(await self._api.find(pod.url()))

    async def write_status(self, pod: UnboundPod) -> None:
        """Writes what is wanted by now, if anything. Raises ApiError."""
        for conflicts in itertools.count(1):
            if not pod.waiting or pod.binding or not (patch := pod.status_patch()):
                return
            condition = pod.wanted_condition
            try:
                await self._patch(pod, patch)
                break
            except ApiError as error:
                if error.status not in (404, 409) or conflicts == MAX_CONFLICTS:
                    raise
                await self.refresh(pod)
        if condition and "conditions" in patch:
            self._on_condition(pod.ref, condition)

    async def fence(self, pod: UnboundPod, version: int, message: str) -> None:
        """Returns once a Binding for `version` has either landed or never can, because the pod has changed since."""
        for failures in itertools.count():
            if not pod.waiting or pod.version > version:
                return
            await asyncio.sleep(backoff(failures))
            condition = pod.condition_json(Condition(Reason.ERROR, one_line(message)))
            condition["lastProbeTime"] = format_timestamp(time.time())
            try:
                await self.refresh(pod)
                if pod.waiting and pod.version == version:
                    await self._patch(pod, {"conditions": [condition]})
            except ApiError as error:
                log.warning("cannot tell whether a pod is bound", extra={"pod": str(pod.ref), "error": str(error)})
                await asyncio.sleep(error.retry_after)

    async def _patch(self, pod: UnboundPod, status: Json) -> None:
        body = {"metadata": {"resourceVersion": str(pod.version)}, "status": status}
        pod.observe(await self._api.patch(pod.url("status"), body, STRATEGIC))
