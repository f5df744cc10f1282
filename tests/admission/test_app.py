import logging

import gevent
import orjson
import pytest
from prometheus_client import REGISTRY

from schedpolicy.admission.app import MAX_BODY_BYTES, MAX_LOGGED_CHARACTERS, POD_ROUTES, create_app
from schedpolicy.admission.cpu_limit import TooCostly
from schedpolicy.admission.freshness import Stale
from schedpolicy.admission.review import ADMITTED, Decision

REVIEW = {
    "apiVersion": "admission.k8s.io/v1",
    "kind": "AdmissionReview",
    "request": {"uid": "u", "kind": {"kind": "Pod"}, "operation": "CREATE"},
}


def counts():
    errors = REGISTRY.get_sample_value("schedpolicy_webhook_internal_errors_total", {"step": "review"})
    reviews = REGISTRY.get_sample_value("schedpolicy_reviews_total", {"route": "broken", "outcome": "error"})
    return [errors or 0, reviews or 0]


@pytest.mark.parametrize(("error", "status"), [(ZeroDivisionError, 500), (KeyError, 400)])
def test_an_internal_error_fails_closed_and_is_logged_and_counted(error, status, caplog):
    def handler(request):
        raise error

    before = counts()
    response = create_app({"broken": handler}, None).test_client().post("/broken", json=REVIEW)
    assert (response.status_code, b"Traceback" in response.data) == (status, False)
    assert [record.exc_info[0] for record in caplog.records] == [error]
    assert counts() == [count + 1 for count in before]


def raising(error):
    def handler(request):
        raise error

    return handler


def post(route, handler, body=None):
    client = create_app({route: handler}, None).test_client()
    headers = {"User-Agent": "kube-apiserver-admission"}
    return client.post(f"/{route}?timeout=1s", data=body or orjson.dumps(REVIEW), headers=headers)


def with_object(text):
    return orjson.dumps(REVIEW)[:-2] + b',"object":{"spec":' + text + b"}}}"


NO_VERDICT = {
    "too costly": (raising(TooCostly()), None, 403),
    "too slow": (lambda _: gevent.sleep(60), None, 403),
    "too large": (lambda _: ADMITTED, with_object(b"1" + b" " * MAX_BODY_BYTES), 403),
    "cut short": (lambda _: ADMITTED, with_object(b"[" * 2000), 403),
    "unreadable": (raising(ValueError()), None, 500),
    "stale": (raising(Stale()), None, 500),
    "internal error": (raising(ZeroDivisionError()), None, 500),
    "unwritable patch": (lambda _: Decision(patch=[{"value": 2**70}]), None, 500),
}


@pytest.mark.parametrize("case", NO_VERDICT)
def test_a_pod_without_a_verdict_is_denied_and_a_template_is_not(case):
    handler, body, code = NO_VERDICT[case]
    for route in POD_ROUTES:
        answer = post(route, handler, body)
        response = answer.json["response"]
        assert (answer.status_code, response["uid"], response["allowed"]) == (200, "u", False)
        assert response["status"]["code"] == code
    assert post("validate-templates", handler, body).status_code >= 400


def test_warnings_are_logged_up_to_a_limit(caplog):
    caplog.set_level(logging.INFO)
    post("validate", lambda _: Decision("warned", warnings=["would be denied: " + "x" * 100] * 1000))
    [record] = caplog.records
    assert (record.message, record.detail[:15], len(record.detail)) == (
        "warned",
        "would be denied",
        MAX_LOGGED_CHARACTERS,
    )
