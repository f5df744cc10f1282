"""Asks the API server who is calling, and whether they may read a path."""

import hashlib
import threading
from http import HTTPStatus

from cachetools import TTLCache

from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path

CACHE_SECONDS = 30
# Callers that nobody knows must not be able to load the API server through this process.
MAX_CONCURRENT_REVIEWS = 2


class Access:
    """Authorizes bearers of tokens through the API server, and remembers each answer for a short while."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: TTLCache[tuple[bytes, str], HTTPStatus] = TTLCache(256, CACHE_SECONDS)
        self._lock = threading.Lock()
        self._reviews = threading.Semaphore(MAX_CONCURRENT_REVIEWS)

    def check(self, authorization: str, url: str) -> HTTPStatus:
        """Returns OK if the bearer of this Authorization header may `get` the non-resource URL, or how to refuse."""
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer":
            return HTTPStatus.UNAUTHORIZED
        key = hashlib.sha256(token.encode()).digest(), url
        with self._lock:
            if known := self._known.get(key):
                return known
        if not self._reviews.acquire(timeout=1):
            return HTTPStatus.TOO_MANY_REQUESTS
        try:
            status = self._review(token.strip(), url)
        except ApiError:
            return HTTPStatus.SERVICE_UNAVAILABLE
        finally:
            self._reviews.release()
        with self._lock:
            self._known[key] = status
        return status

    def _review(self, token: str, url: str) -> HTTPStatus:
        identity = self._client.create(path("TokenReview"), {"spec": {"token": token}}, timeout=5)["status"]
        if not identity.get("authenticated"):
            return HTTPStatus.UNAUTHORIZED
        user = identity["user"]
        question = {name: user.get(name) for name in ("uid", "groups", "extra")}
        question |= {"user": user["username"], "nonResourceAttributes": {"path": url, "verb": "get"}}
        answer = self._client.create(path("SubjectAccessReview"), {"spec": question}, timeout=5)
        return HTTPStatus.OK if answer["status"]["allowed"] else HTTPStatus.FORBIDDEN
