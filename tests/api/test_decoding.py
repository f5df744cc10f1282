import json
import random

import orjson
import pytest

from schedpolicy.api.decoding import LOST, MAX_DEPTH, is_whole, loads, readable
from schedpolicy.kube.client import Page

UNREADABLE = {
    "too deep to read": b'{"a":' * 1100 + b"1" + b"}" * 1100,
    "too deep to write": b"[" * 300 + b"]" * 300,
    "a lone high surrogate": rb'"\ud800"',
    "a lone low surrogate in a key": rb'{"\uDC00":1}',
    "a surrogate after a backslash": rb'"\\\ud800\\udc00"',
    "not UTF-8": b'"\xff"',
}


@pytest.mark.parametrize("value", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_value_costs_nothing_but_itself(value):
    text = r'"[{\"\\\ud83d\ude00\\ud800 é"'
    item = b'{"before":%s,"bad":%s,"after":[{"b":%s}]}' % (text.encode(), value, text.encode())
    page = Page.decode(b'{"kind":"AList","apiVersion":"v1","metadata":{},"items":[%s,{"fine":1}]}' % item)
    listed, fine = page
    assert fine["fine"] == 1
    for found in (loads(item), listed):
        assert (found["before"], found["after"]) == (json.loads(text), [{"b": json.loads(text)}])
        assert not is_whole(found["bad"])
        assert is_whole(found["after"])
        assert LOST.encode() in orjson.dumps(found)


def test_a_document_that_is_readable_keeps_its_meaning():
    rng = random.Random(1)

    def value(depth):
        text = "".join(rng.choices('"\\[]{}ud80é😀\n', k=rng.randrange(8)))
        return rng.choice([{text: value(depth - 1)}, [text, value(depth - 1)]][: 1 + (depth < 4)]) if depth else text

    deepest = json.loads("[" * MAX_DEPTH + f'"{"x" * 100}"' + "]" * MAX_DEPTH)
    for found in (deepest, *(value(rng.randrange(5)) for _ in range(300))):
        assert orjson.loads(readable(json.dumps(found, ensure_ascii=rng.random() < 0.5).encode())) == found


@pytest.mark.parametrize("data", [b"", b"<html>", b"[" * 2000, b'{"a":"b', b"]]]"])
def test_what_is_not_json_is_refused(data):
    with pytest.raises(orjson.JSONDecodeError):
        loads(data)
