"""AdmissionReview v1: a request comes in, a decision goes out."""

import base64
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

import orjson

from schedpolicy.api.decoding import loads
from schedpolicy.api.names import Json

_HEAD = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
# The API server silently drops a warning that has one of these.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
MAX_WARNINGS = 20
_REASONS = {403: "Forbidden", 429: "TooManyRequests", 500: "InternalError"}
_UID = re.compile(rb'"request"\s*:\s*\{\s*"uid"\s*:\s*"([\w-]{1,128})"')


class Malformed(Exception):
    """The body is not an AdmissionReview."""


class Request(NamedTuple):
    """What the handlers need of an AdmissionReview's request."""

    uid: str
    kind: str
    operation: str
    namespace: str
    new: Json  # empty for a DELETE
    old: Json  # empty for a CREATE
    user: str
    groups: Sequence[str]
    dry_run: bool
    from_api_server: bool  # by the User-Agent, so it is only a hint
    gate: str = ""  # the binding whose gate is calling, if one is

    @classmethod
    def parse(cls, body: bytes, from_api_server: bool = False, gate: str = "") -> "Request":
        try:
            review = loads(body)
        except orjson.JSONDecodeError as error:
            raise Malformed(f"the body is not JSON: {error}") from None
        if not isinstance(review, dict) or any(review.get(name) != value for name, value in _HEAD.items()):
            raise Malformed("the body is not an AdmissionReview of admission.k8s.io/v1")
        raw = _field(review, "request", dict)
        user = _field(raw, "userInfo", dict, {})
        return cls(
            _field(raw, "uid", str),
            _field(_field(raw, "kind", dict), "kind", str),
            _field(raw, "operation", str),
            _field(raw, "namespace", str, ""),
            _field(raw, "object", dict, {}),
            _field(raw, "oldObject", dict, {}),
            _field(user, "username", str, ""),
            _field(user, "groups", list, ()),
            _field(raw, "dryRun", bool, False),
            from_api_server,
            gate,
        )


def uid_in(head: bytes) -> str | None:
    """Finds the uid of a review that cannot be read whole. The API server writes it before anything of a user's."""
    found = _UID.search(head, 0, 512)
    return found[1].decode() if found else None


def _field(parent: Json, name: str, kind: type, default: object = None) -> Any:
    value = parent.get(name)
    if value is None and default is not None:
        return default
    if type(value) is not kind:
        raise Malformed(f"the AdmissionReview's field {name} is missing or has the wrong type")
    return value


class Decision(NamedTuple):
    """What a handler answers. The object is admitted unless there is a `denial`."""

    outcome: str = "admitted"  # for metrics and logs
    denial: str = ""
    patch: Sequence[Json] = ()
    warnings: Sequence[str] = ()
    audit: str = ""
    code: HTTPStatus = HTTPStatus.FORBIDDEN  # what the API server answers its client with, after a denial

    def review(self, uid: str) -> bytes:
        """Encodes the AdmissionReview that answers the request with this uid."""
        response: Json = {"uid": uid, "allowed": not self.denial}
        if self.denial:
            response["status"] = {"code": self.code, "reason": _REASONS[self.code], "message": self.denial}
            if self.code == HTTPStatus.TOO_MANY_REQUESTS:
                response["status"]["details"] = {"retryAfterSeconds": 1}
        if self.patch:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(self.patch)).decode()}
        if self.warnings:
            rest = len(self.warnings) - MAX_WARNINGS
            shown = [*self.warnings[:MAX_WARNINGS], *([f"... and {rest} more"] if rest > 0 else [])]
            response["warnings"] = [_CONTROL.sub(" ", warning) for warning in shown]
        if self.audit:
            response["auditAnnotations"] = {"audit": self.audit}
        return orjson.dumps({**_HEAD, "response": response})


ADMITTED = Decision()
DUPLICATE = "duplicate"  # the outcome of a call for an object that another gate's call records
