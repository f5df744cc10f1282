"""Talks to the API server in raw JSON: the `kubernetes` package's models take several times as long to decode."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
import orjson
import urllib3

from schedpolicy.api.decoding import loads, readable
from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.kube.kubeconfig import Configuration, load

T = TypeVar("T")

JSON = "application/json"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"

PAGE_SIZE = 500
CONNECT_SECONDS = 5
TIMEOUT_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 60


class ApiError(UserError):
    """The API server refused a request, or, with the status 0, did not answer."""

    def __init__(self, status: int, message: str, causes: Collection[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes  # the `reason` of each of the Status's `details.causes`
        self.retry_after = 0  # the seconds for which it asked to be left alone

    @classmethod
    def from_status(cls, code: int, status: Json) -> "ApiError":
        causes = (status.get("details") or {}).get("causes") or ()
        return cls(code, status["message"], [cause.get("reason", "") for cause in causes])

    @classmethod
    def from_response(cls, code: int, headers: Mapping[str, str], body: bytes) -> "ApiError":
        try:
            error = cls.from_status(code, loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            error = cls(code, f"the API server answered {code}: {body[:200].decode(errors='replace').strip()}")
        with suppress(KeyError, ValueError):
            error.retry_after = min(max(int(headers["Retry-After"]), 1), MAX_RETRY_AFTER_SECONDS)
        return error

    @property
    def in_doubt(self) -> bool:
        """Whether the request may have taken effect, or still may."""
        return self.status == 0 or self.status >= 500

    @property
    def transient(self) -> bool:
        return self.in_doubt or self.status == 429

    @property
    def throttled(self) -> bool:
        """Whether it was only told to come back later. A disruption budget refuses with a 429 too."""
        return self.status == 429 and self.retry_after > 0 and "DisruptionBudget" not in self.causes


class Page(msgspec.Struct, rename="camel"):
    """Part of a list. Each object is decoded only when its turn comes.

    Decoded all at once, they would take ten times the memory, and leave the CPU's cache before they are used.
    """

    kind: str
    api_version: str
    metadata: Json
    items: list[msgspec.Raw]

    @classmethod
    def decode(cls, content: bytes) -> "Page":
        try:
            return msgspec.json.decode(content, type=cls)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(readable(content), type=cls)

    def __iter__(self) -> Iterator[Json]:
        """Yields the objects, each with its `kind` and `apiVersion`."""
        kind = self.kind.removesuffix("List")
        for item in self.items:
            found = loads(memoryview(item))
            found.setdefault("kind", kind)
            found.setdefault("apiVersion", self.api_version)
            yield found


class Client:
    """Sends blocking requests, from any thread. Every method raises ApiError, and keyword arguments are the query."""

    def __init__(self, configuration: Configuration) -> None:
        self.configuration, self.namespace = configuration, configuration.namespace
        self._pool = _pool(configuration)
        # http.client writes headers in Latin-1, and the API server reads UTF-8.
        self._impersonation = [(name, value.encode().decode("latin-1")) for name, value in configuration.impersonation]

    @classmethod
    def connect(
        cls,
        kubeconfig: str | None = None,
        context: str | None = None,
        as_user: str | None = None,
        as_groups: Sequence[str] = (),
    ) -> "Client":
        """Connects to the cluster that kubectl would reach with these flags, as the same user. Raises UserError."""
        return cls(load(kubeconfig, context, {"as": as_user, "as-groups": as_groups}))

    def headers(self) -> dict[str, str]:
        """Returns the headers of every request, less the impersonation's. A token that has expired is renewed."""
        try:
            credentials = self.configuration.credentials.headers()
        except UserError as error:
            raise ApiError(401, str(error)) from None
        return {"Accept": JSON, "User-Agent": "schedpolicy", **credentials}

    def refusal(self, code: int, headers: Mapping[str, str], body: bytes) -> ApiError:
        """Takes note of a response that is no success."""
        if code == 401:
            self.configuration.credentials.refused()
        return ApiError.from_response(code, headers, body)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        patch_type: str = MERGE,
        timeout: float = TIMEOUT_SECONDS,
        **query: str | int,
    ) -> Json:
        content_type = patch_type if method == "PATCH" else JSON
        answer: Json = self._decoded(loads, self._read(method, path, body, content_type, timeout, query))
        return answer

    def get(self, path: str, timeout: float = TIMEOUT_SECONDS) -> Json:
        return self.request("GET", path, timeout=timeout)

    def find(self, path: str, timeout: float = TIMEOUT_SECONDS) -> Json | None:
        """Gets an object, or returns None if it does not exist."""
        try:
            return self.get(path, timeout)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def healthy(self, path: str, timeout: float = 5) -> bool:
        """Whether a health route such as /readyz answers well."""
        with suppress(ApiError), self._open("GET", path, None, JSON, timeout, {}):
            return True
        return False

    def create(self, path: str, body: Json, **query: Any) -> Json:
        return self.request("POST", path, body, **query)

    def replace(self, path: str, body: Json, **query: Any) -> Json:
        return self.request("PUT", path, body, **query)

    def patch(self, path: str, body: object, content_type: str = MERGE, **query: Any) -> Json:
        return self.request("PATCH", path, body, patch_type=content_type, **query)

    def delete(self, path: str, body: Json | None = None, **query: Any) -> Json:
        return self.request("DELETE", path, body, **query)

    def encoded_pages(
        self, path: str, limit: int | None = None, timeout: float = TIMEOUT_SECONDS, **query: Any
    ) -> Iterator[Page]:
        """Yields the pages of one consistent list. `timeout` is for each."""
        query["limit"] = limit or PAGE_SIZE
        while True:
            yield (page := self._decoded(Page.decode, self._read("GET", path, None, JSON, timeout, query)))
            if not page.metadata.get("continue"):
                return
            query["continue"] = page.metadata["continue"]

    def items(self, path: str, **query: Any) -> Iterator[Json]:
        return (item for page in self.encoded_pages(path, **query) for item in page)

    def watch(
        self,
        path: str,
        version: str,
        seconds: int,
        silence: float,
        on_open: Callable[[Callable[[], None]], object] = lambda close: None,
        **query: Any,
    ) -> Iterator[list[Json]]:
        """Yields the events after `version`, in batches as they arrive, for `seconds`. It fails on longer `silence`.

        The first batch is empty, and tells that the watch is open. `on_open` is given a function with which another
        thread can make the watch fail at once.
        """
        query |= {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version, "timeoutSeconds": seconds}
        with self._open("GET", path, None, JSON, silence, query) as response:
            on_open(response.shutdown)
            yield []
            rest = b""
            for chunk in response.stream(None):
                *lines, rest = (rest + chunk).split(b"\n")
                yield list(map(loads, lines))

    def _read(self, method: str, path: str, body: object, content_type: str, timeout: float, query: Json) -> bytes:
        """Sends a request. One that is throttled is sent again when the API server says, if that is in time."""
        while True:
            deadline = time.monotonic() + timeout
            try:
                with self._open(method, path, body, content_type, timeout, query) as response:
                    return response.read()
            except ApiError as error:
                timeout = deadline - time.monotonic() - error.retry_after
                if not error.throttled or timeout <= 0:
                    raise
                time.sleep(error.retry_after)

    def _decoded(self, decode: Callable[[bytes], T], content: bytes) -> T:
        try:
            return decode(content)
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise ApiError(0, f"{self.configuration.host} answers, but not as a Kubernetes API server") from None

    @contextmanager
    def _open(
        self, method: str, path: str, body: object, content_type: str, timeout: float, query: Json
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        host = self.configuration.host
        headers = {**self.headers(), "Content-Type": content_type}
        try:
            response = self._pool.urlopen(
                method,
                f"{host}{path}?{urlencode(query)}".removesuffix("?"),
                body=None if body is None else orjson.dumps(body),
                headers=urllib3.HTTPHeaderDict([*headers.items(), *self._impersonation]),
                timeout=urllib3.Timeout(connect=min(timeout, CONNECT_SECONDS), read=timeout),
                retries=False,
                preload_content=False,
            )
            with response:
                if response.status >= 300:
                    raise self.refusal(response.status, response.headers, response.read())
                yield response
        except urllib3.exceptions.HTTPError as error:
            self._pool.clear()  # what cut this connection has likely cut the idle ones, and each would cost a timeout
            raise ApiError(0, f"no answer from the API server at {host}: {error.__cause__ or error}") from None


def twice_if_unanswered(read: Callable[[], T]) -> T:
    """Makes a read, and once more if it gets no answer: the first connection may have died while it was idle."""
    try:
        return read()
    except ApiError as error:
        if error.status:
            raise
    return read()


def _pool(configuration: Configuration) -> urllib3.PoolManager:
    options: Json = {"maxsize": 64, "ssl_context": configuration.tls, "server_hostname": configuration.server_name}
    if not (proxy := configuration.proxy):
        return urllib3.PoolManager(**options)
    login = urllib3.make_headers(proxy_basic_auth=f"{proxy.user}:{proxy.password or ''}" if proxy.user else None)
    return urllib3.ProxyManager(
        str(proxy.origin()), proxy_headers=login, proxy_ssl_context=configuration.tls, **options
    )
