import asyncio
import json
import logging
from contextlib import closing

import pytest

from schedpolicy.kube import logs


def test_a_users_text_stays_text_in_a_line_of_the_log():
    text = "a\nb\x1b[2J\x7f\x9b\u202e\ud800é"
    line = logs.formatter().format(logging.makeLogRecord({"msg": text, "object": text}))
    assert line.isascii()
    assert line.isprintable()
    assert json.loads(line)["message"] == json.loads(line)["object"] == text


@pytest.mark.parametrize(("context", "traced"), [({"transport": object()}, False), ({}, True)])
def test_a_connection_that_fails_is_no_internal_error(caplog, context, traced):
    with closing(asyncio.new_event_loop()) as loop:
        loop.set_exception_handler(logs.report_loop_error)
        loop.call_exception_handler({"message": "Fatal error", "exception": RuntimeError("closed"), **context})
    assert [bool(each.exc_info) for each in caplog.records if each.levelno >= logging.WARNING] == [traced]
