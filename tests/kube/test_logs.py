import json
import logging

from schedpolicy.kube import logs


def test_a_users_text_stays_text_in_a_line_of_the_log():
    text = "a\nb\x1b[2J\x7f\x9b\u202e\ud800é"
    line = logs.formatter().format(logging.makeLogRecord({"msg": text, "object": text}))
    assert line.isascii()
    assert line.isprintable()
    assert json.loads(line)["message"] == json.loads(line)["object"] == text
