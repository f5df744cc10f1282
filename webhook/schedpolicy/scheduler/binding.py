"""Binds pods, and reports a failure only once it is certain: the engine gives the pod's room away on it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from schedpolicy.engine.decisions import Bind
from schedpolicy.kube.async_client import Api, backoff, retried
from schedpolicy.kube.client import ApiError
from schedpolicy.scheduler.extenders import ExtenderError, Extenders
from schedpolicy.scheduler.pod_status import PodWriter, UnboundPod

CONNECTIONS = 32
ATTEMPTS = 4


class Binder:
    """Sends Bindings over a bounded number of connections, and settles each whose outcome is in doubt."""

    def __init__(self, api: Api, pods: PodWriter, extenders: Extenders, on_sent: Callable[[], object]) -> None:
        """`on_sent` is called when a request ends, so that `requests` has fallen."""
        self.requests = 0  # the Bindings that are being sent, or wait for a connection
        self._api, self._pods, self._extenders, self._on_sent = api, pods, extenders, on_sent
        self._connections = asyncio.Semaphore(CONNECTIONS)

    async def bind(self, pod: UnboundPod, decision: Bind) -> str | None:
        """Returns why the pod is not on the node, or None if it is."""
        failure = await (self._delegate if decision.extender else self._create_binding)(pod, decision)
        if failure is None or pod.node == decision.node:
            return None
        return f"the pod was bound to {pod.node} by someone else" if pod.node else failure

    async def _create_binding(self, pod: UnboundPod, decision: Bind) -> str | None:
        """Sends the Binding, again if that may help. Returns the last error, once none can land any more."""
        version_in_doubt = 0  # the latest version of the pod for which a Binding may yet land
        for attempt in range(ATTEMPTS):
            try:
                await self._send(pod, decision)
                return None
            except ApiError as error:
                failure = error
            if failure.in_doubt:
                version_in_doubt = pod.sent_version
            if failure.transient:
                await asyncio.sleep(failure.retry_after or backoff(attempt))
            elif failure.status == 409:
                with suppress(ApiError):
                    await self._pods.refresh(pod)
            else:
                break
            if not pod.waiting:
                break
        await self._pods.fence(pod, version_in_doubt, str(failure))
        return str(failure)

    async def _send(self, pod: UnboundPod, decision: Bind) -> None:
        self.requests += 1
        try:
            async with self._connections:
                pod.sent_version = pod.version
                metadata = {
                    "name": pod.ref.name,
                    "uid": pod.ref.uid,
                    "resourceVersion": str(pod.version),
                    "annotations": dict(decision.annotations),
                }
                # Only a target of this kind gets the node's zone and region copied to the pod's labels.
                target = {"apiVersion": "v1", "kind": "Node", "name": decision.node}
                body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
                await self._api.create(pod.url("binding"), body)
        finally:
            self.requests -= 1
            self._on_sent()

    async def _delegate(self, pod: UnboundPod, decision: Bind) -> str | None:
        """Has an extender bind the pod, and returns its error, if any."""
        try:
            await self._extenders.bind(decision)
        except ExtenderError as error:
            # An extender's Binding names no version, so all that can be done about a late one is to wait for it.
            await asyncio.sleep(error.may_act_for)
            with suppress(ApiError):
                await retried(lambda: self._pods.refresh(pod))
            return str(error)
        return None
