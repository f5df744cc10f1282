"""Calls extenders over HTTP, as kube-scheduler does. Each has connections of its own, so a slow one stalls no other."""

import asyncio
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import aiohttp
import orjson

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.engine.config import Extender
from schedpolicy.engine.decisions import Ask, Bind
from schedpolicy.kube.async_client import Api, LeaderConnector
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.scheduler import metrics
from schedpolicy.scheduler.views import Kept

CONNECTIONS = 16
MAX_ANSWER_BYTES = 128 * 2**20
# After a bind call that got no answer, the pod's room is kept for this many more timeouts.
DOUBT_TIMEOUTS = 3


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An extender, and how to reach it."""

    extender: Extender
    tls: ssl.SSLContext
    server_name: str | None
    timeout: float


class ExtenderError(Exception):
    """An extender could not be asked, gave no usable answer, or refused."""

    def __init__(self, url: str, message: str, may_act_for: float = 0) -> None:
        super().__init__(f"extender {url}: {message}")
        self.may_act_for = may_act_for  # seconds in which it may still do what it was asked


class ExtenderObjects:
    """Keeps the whole pods and nodes that extenders are sent, as JSON text, which is small and is encoded once."""

    def __init__(self, endpoints: Sequence[Endpoint], scheduler_name: str) -> None:
        def keep_pod(found: Json) -> Any:
            ours = not found["spec"].get("nodeName") and found["spec"].get("schedulerName") == scheduler_name
            return _encoded(found) if ours else None

        self.pods, self.nodes = Kept[Any]("uid", keep_pod), Kept[Any]("name", _encoded)
        self.keeps_nodes = any(not entry.extender.node_cache_capable for entry in endpoints)


class Extenders:
    """Owns one term's connections to the extenders. No call leaves once the Lease is lost."""

    def __init__(
        self, api: Api, endpoints: Sequence[Endpoint], objects: ExtenderObjects, leading: Callable[[], bool]
    ) -> None:
        self._api, self._objects = api, objects
        self._endpoints = {entry.extender: (entry, asyncio.Semaphore(CONNECTIONS)) for entry in endpoints}
        self._session = aiohttp.ClientSession(connector=LeaderConnector(leading), cookie_jar=aiohttp.DummyCookieJar())

    async def close(self) -> None:
        await self._session.close()

    async def ask(self, ask: Ask) -> object:
        """Asks an extender, and returns its parsed answer. Raises ExtenderError."""
        endpoint, connections = self._endpoints[ask.extender]
        async with connections:
            try:
                pods = await self._victims(ask) | {ask.pod.uid: self._objects.pods.values[ask.pod.uid]}
                if self._objects.keeps_nodes and ask.verb != "preempt":
                    ask = replace(ask, nodes=tuple(name for name in ask.nodes if name in self._objects.nodes.values))
                body = ask.request(pods, self._objects.nodes.values)
            except KeyError:
                raise ExtenderError(ask.url, "not asked, because a pod in the question is gone") from None
            except ApiError as error:
                raise ExtenderError(ask.url, f"not asked, because a victim cannot be read: {error}") from None
            return await self._post(endpoint, ask.verb, ask.url, body)

    async def bind(self, decision: Bind) -> None:
        """Has an extender bind the pod. Raises ExtenderError."""
        assert decision.extender
        endpoint, connections = self._endpoints[decision.extender]
        pod, url = decision.pod, decision.extender.url(decision.extender.bind_verb)
        body = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": decision.node}
        async with connections:
            answer = await self._post(endpoint, "bind", url, body)
        if not isinstance(answer, dict | None):
            raise ExtenderError(url, f"answered {quote(answer)}, which is not an object")
        for field, value in (answer or {}).items():
            if field.lower() == "error" and value:  # Go reads field names in any case
                raise ExtenderError(url, quote(value))

    async def _victims(self, ask: Ask) -> dict[str, Json]:
        whole = () if ask.extender.node_cache_capable else ask.victims
        found = [await self._api.find(path("Pod", victim.namespace, victim.name)) for victim in whole]
        return {pod["metadata"]["uid"]: pod for pod in found if pod}

    async def _post(self, endpoint: Endpoint, verb: str, url: str, body: Json) -> object:
        doubt = DOUBT_TIMEOUTS * endpoint.timeout
        try:
            with metrics.EXTENDER_SECONDS.labels(endpoint.extender.url_prefix, verb).time():
                async with asyncio.timeout(endpoint.timeout):
                    return orjson.loads(await self._exchange(endpoint, url, orjson.dumps(body)))
        except TimeoutError:
            raise ExtenderError(url, f"no answer within {endpoint.timeout:g}s", doubt) from None
        except aiohttp.ClientConnectorError as error:
            raise ExtenderError(url, f"cannot connect: {error.os_error}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ExtenderError(url, f"no answer: {quote(str(error))}", doubt) from None
        except ValueError:
            raise ExtenderError(url, "the answer is not JSON") from None

    async def _exchange(self, endpoint: Endpoint, url: str, data: bytes) -> bytearray:
        async with self._session.post(
            url,
            data=data,
            headers={"Content-Type": "application/json"},
            ssl=endpoint.tls,
            server_hostname=endpoint.server_name,
            allow_redirects=False,
        ) as response:
            if response.status != 200:
                raise ExtenderError(url, f"answered with the status {response.status}")
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_ANSWER_BYTES:
                    raise ExtenderError(url, f"the answer is past the limit of {MAX_ANSWER_BYTES >> 20} MiB")
            return content


def _encoded(found: Json) -> orjson.Fragment:
    """Encodes an object as kube-scheduler sends it, without its managedFields."""
    found = found | {"metadata": {key: value for key, value in found["metadata"].items() if key != "managedFields"}}
    return orjson.Fragment(bytes(memoryview(orjson.dumps(found))))  # the copy drops the encoder's spare capacity
