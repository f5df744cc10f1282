"""The Flask views: they turn HTTP into a `Request`, and a `Decision` into HTTP."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple
from wsgiref.types import InputStream, WSGIEnvironment

import gevent
from flask import Flask, Response, request
from gevent.lock import Semaphore
from werkzeug.exceptions import Forbidden, HTTPException

from schedpolicy.admission import metrics
from schedpolicy.admission.cpu_limit import TooCostly
from schedpolicy.admission.freshness import Stale
from schedpolicy.admission.review import DUPLICATE, MAX_WARNINGS, Decision, Malformed, Request, uid_in
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.health import plain

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 8 * 1024 * 1024
DEFAULT_TIMEOUT_SECONDS = 10
# Of the API server's timeout. A review that takes longer is ended, so that its denial still arrives in time.
USABLE_TIME = 0.8
MAX_LOGGED_CHARACTERS = 1024
POD_ROUTES = ("mutate", "validate")
_TIMEOUT = re.compile(r"\btimeout=([1-9][0-9]?)s")
# Bodies past this size are read a few at a time, which bounds the memory that callers can take.
LARGE_BODY_BYTES = 128 * 1024
_large_bodies = Semaphore(4)

Handler = Callable[[Request], Decision]
Refusal = Callable[[WSGIEnvironment], str]  # returns why a caller may send no review, or nothing


class _TooLarge(Exception):
    pass


class _Failure(NamedTuple):
    """Why a review has no verdict."""

    outcome: str
    status: HTTPStatus
    message: str

    def denial(self) -> Decision:
        code = HTTPStatus.INTERNAL_SERVER_ERROR if self.outcome == "error" else HTTPStatus.FORBIDDEN
        return Decision(self.outcome, self.message, code=code)


def create_app(handlers: Mapping[str, Handler], refusal: Refusal | None) -> Flask:
    """Makes the app, with a route for each handler. `refusal` is asked about each review's caller."""
    app = Flask(__name__)
    app.register_error_handler(HTTPException, lambda error: plain(f"{error.name}: {error.description}", error.code))
    for route, handler in handlers.items():
        app.add_url_rule(f"/{route}", route, _view(route, handler, refusal), methods=["POST"])
        if route == "validate":
            app.add_url_rule(f"/{route}/<gate>", route, methods=["POST"])
    return app


def _view(route: str, handler: Handler, refusal: Refusal | None) -> Callable[..., Response]:
    def view(gate: str = "") -> Response:
        began, outcome = time.perf_counter(), "refused"
        try:
            if refusal and (reason := refusal(request.environ)):
                raise Forbidden(reason)
            outcome, response = _respond(route, handler, request.environ, gate)
            return response
        finally:
            metrics.reviewed(route, outcome, time.perf_counter() - began)

    return view


def _respond(route: str, handler: Handler, environ: WSGIEnvironment, gate: str) -> tuple[str, Response]:
    """Reads a review and has it judged. Returns the outcome and the response.

    A pod that gets no verdict is denied, since `failurePolicy: Ignore` admits it after an HTTP error or a timeout.
    """
    from_api_server = environ.get("HTTP_USER_AGENT", "").startswith("kube-apiserver")
    head, review = b"", None
    try:
        with _time_limit(environ):
            head = environ["wsgi.input"].read(LARGE_BODY_BYTES)
            body = head if len(head) < LARGE_BODY_BYTES else _whole_body(head, environ["wsgi.input"])
            review = Request.parse(body, from_api_server, gate)
            decision = handler(review)
        answer = Response(decision.review(review.uid), content_type="application/json")
        _log(route, review, decision)
    except Exception as error:
        failure, uid = _failure(route, error), review.uid if review else uid_in(head)
        # From any caller but the API server, a malformed body is that caller's mistake, and there is no pod to deny.
        if route in POD_ROUTES and uid is not None and (from_api_server or not isinstance(error, Malformed)):
            return failure.outcome, Response(failure.denial().review(uid), content_type="application/json")
        return failure.outcome, plain(failure.message, failure.status)
    return decision.outcome, answer


def _time_limit(environ: WSGIEnvironment) -> gevent.Timeout:
    given = _TIMEOUT.search(environ.get("QUERY_STRING", ""))
    seconds = USABLE_TIME * (int(given[1]) if given else DEFAULT_TIMEOUT_SECONDS)
    return gevent.Timeout(seconds, TooCostly("the object is too large to be judged in time, or the webhook is busy"))


def _whole_body(head: bytes, rest: InputStream) -> bytes:
    """Reads the rest of a large body. gunicorn ends the stream where the body ends."""
    with _large_bodies:
        body = head + rest.read(MAX_BODY_BYTES + 1 - len(head))
    if len(body) > MAX_BODY_BYTES:
        raise _TooLarge
    return body


def _failure(route: str, error: Exception) -> _Failure:
    """Words the error that is being handled, and logs it unless it is a bad request."""
    match error:
        case Malformed():
            return _Failure("refused", HTTPStatus.BAD_REQUEST, f"schedpolicy cannot read the request: {error}")
        case _TooLarge():
            message = f"the object is too large: as JSON, its review is past the limit of {MAX_BODY_BYTES >> 20} MiB"
            return _Failure("refused", HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        case ApiError() | Stale() | TooCostly():
            log.error("cannot decide", extra={"route": route, "error": str(error)})
            outcome = "too-costly" if isinstance(error, TooCostly) else "error"
            # The API server shows the user the text of a 500, but not that of a 503.
            return _Failure(outcome, HTTPStatus.INTERNAL_SERVER_ERROR, f"schedpolicy cannot decide now: {error}")
        case AttributeError() | LookupError() | TypeError() | ValueError():
            metrics.internal_error("review", "cannot understand the object", route=route)
            return _Failure("error", HTTPStatus.BAD_REQUEST, f"schedpolicy cannot read the object: {error!r:.200}")
    metrics.internal_error("review", "cannot decide", route=route)
    return _Failure("error", HTTPStatus.INTERNAL_SERVER_ERROR, "schedpolicy cannot decide: see the webhook's log")


def _log(route: str, review: Request, decision: Decision) -> None:
    notable = (decision.denial or decision.audit or decision.warnings) and decision.outcome != DUPLICATE
    level = logging.INFO if notable else logging.DEBUG
    if log.isEnabledFor(level):
        metadata = review.new.get("metadata")
        name = metadata.get("name") or metadata.get("generateName") if isinstance(metadata, dict) else None
        detail = "\n".join(filter(None, (decision.denial, *decision.warnings[:MAX_WARNINGS], decision.audit)))
        fields = {"route": route, "uid": review.uid, "operation": review.operation, "kind": review.kind}
        fields |= {"namespace": review.namespace, "object": name or "", "user": review.user}
        log.log(
            level, decision.outcome, extra=fields | {"dryRun": review.dry_run, "detail": detail[:MAX_LOGGED_CHARACTERS]}
        )
