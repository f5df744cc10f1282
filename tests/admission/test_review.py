import base64

import orjson

from schedpolicy.admission.review import MAX_WARNINGS, Decision
from schedpolicy.kube.event_writer import MAX_MESSAGE_BYTES, one_line


def response(decision):
    return orjson.loads(decision.review("7"))["response"]


def test_a_denial_carries_the_uid_and_403():
    status = {"code": 403, "reason": "Forbidden", "message": "no\nnever"}
    assert response(Decision(denial="no\nnever")) == {"uid": "7", "allowed": False, "status": status}


def test_a_patch_is_base64():
    patch = [{"op": "remove", "path": "/spec/priority"}]
    assert orjson.loads(base64.b64decode(response(Decision(patch=patch))["patch"])) == patch


def test_warnings_are_single_lines_and_few():
    warnings = response(Decision(warnings=["a\r\nb\x1b[2J"] * (MAX_WARNINGS + 5)))["warnings"]
    assert warnings == ["a b [2J"] * MAX_WARNINGS + ["... and 5 more"]


def test_an_events_message_is_cut_between_characters():
    assert one_line("é" * 2000) == "é" * ((MAX_MESSAGE_BYTES - 3) // 2) + "..."
