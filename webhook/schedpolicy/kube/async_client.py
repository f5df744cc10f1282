"""A leader's calls to the API server: many at once on the event loop, and none once it has lost the Lease."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
import orjson
from yarl import URL

from schedpolicy.api.decoding import loads
from schedpolicy.api.names import Json
from schedpolicy.kube.client import JSON, MERGE, ApiError, Client

T = TypeVar("T")

TIMEOUT_SECONDS = 30
# The API server keeps an idle connection for 90 s. Keeping it too spares a lone pod the TLS handshake.
KEEP_ALIVE_SECONDS = 80
MAX_BACKOFF_SECONDS = 5


class LeadershipLost(Exception):
    """This process no longer leads."""


def backoff(failures: int) -> float:
    """Returns the seconds to wait after this many failures in a row."""
    return min(0.05 * 2.0 ** min(failures, 10), MAX_BACKOFF_SECONDS)


async def retried(call: Callable[[], Awaitable[T]], attempts: int = 4) -> T:
    """Makes a call that is safe to repeat, and makes it again while its outcome is in doubt."""
    for failures in range(1, attempts):
        try:
            return await call()
        except ApiError as error:
            if not error.in_doubt:
                raise
            await asyncio.sleep(error.retry_after or backoff(failures))
    return await call()


class LeaderConnector(aiohttp.TCPConnector):
    """Checks the lease at the last moment, once a request has its connection. Callers bound their own concurrency."""

    def __init__(self, leading: Callable[[], bool], **options: Any) -> None:
        super().__init__(limit=0, **options)
        self._leading = leading

    async def connect(self, *args: Any, **options: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **options)
        if not self._leading():
            connection.close()
            raise LeadershipLost
        return connection


class Api:
    """Sends one term's requests, over connections of its own. Every method raises ApiError, or LeadershipLost."""

    def __init__(self, client: Client, leading: Callable[[], bool]) -> None:
        settings = client.configuration
        self._client = client
        self._host = str(URL(settings.host)).rstrip("/")
        self._route: Json = {"server_hostname": settings.server_name, "proxy": settings.proxy}
        self._session = aiohttp.ClientSession(
            connector=LeaderConnector(leading, ssl=settings.tls, keepalive_timeout=KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS),
            skip_auto_headers=["Accept-Encoding"],
        )

    async def close(self) -> None:
        await self._session.close()

    async def find(self, path: str) -> Json | None:
        """Gets an object, or returns None if it does not exist."""
        try:
            return await self.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, path: str, body: Json) -> Json:
        return await self.request("POST", path, body)

    async def patch(self, path: str, body: Json, content_type: str = MERGE) -> Json:
        return await self.request("PATCH", path, body, content_type)

    async def delete(self, path: str, options: Json) -> Json:
        return await self.request("DELETE", path, options)

    async def request(self, method: str, path: str, body: Json | None = None, patch_type: str = MERGE) -> Json:
        """Sends a request. One that is throttled is sent again when the API server says, for up to TIMEOUT_SECONDS."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        content_type = patch_type if method == "PATCH" else JSON
        while True:
            try:
                return await self._send(method, path, body, content_type)
            except ApiError as error:
                if not error.throttled or time.monotonic() + error.retry_after > deadline:
                    raise
                await asyncio.sleep(error.retry_after)

    async def _send(self, method: str, path: str, body: Json | None, content_type: str) -> Json:
        headers = [
            *self._client.headers().items(),
            ("Content-Type", content_type),
            *self._client.configuration.impersonation,
        ]
        url, data = URL(self._host + path, encoded=True), None if body is None else orjson.dumps(body)
        try:
            async with self._session.request(
                method, url, data=data, headers=headers, allow_redirects=False, **self._route
            ) as response:
                content = await response.read()
            if response.status >= 300:
                raise self._client.refusal(response.status, response.headers, content)
            answer: Json = loads(content)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ApiError(0, f"no answer from the API server: {str(error) or 'timed out'}") from None
        return answer
