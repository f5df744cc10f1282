"""Decodes whatever JSON the API server stores.

It passes some fields on as their author wrote them, such as `managedFields[].fieldsV1` and a claim's
`opaque.parameters`. Those may be nested thousands deep, or not be Unicode, and no JSON library reads that. One such
field must not cost a whole list, a watch or the rest of its object, so each unreadable part is replaced by `LOST`.
"""

import re
from typing import Any

import orjson

LOST = "\uffff"  # Unicode reserves it, so no text has it
MAX_DEPTH = 200  # orjson writes no more than 254 levels
_SMALL_BYTES = 64  # a value this short is kept at any depth, as it adds few levels

_HIGH, _LOW = (rf"\\u[dD][{first}][0-9a-fA-F]{{2}}" for first in ("89abAB", "c-fC-F"))
_NOT_UNICODE = re.compile(rf"[\udc80-\udcff]|{_HIGH}(?!{_LOW})|(?<!{_HIGH}){_LOW}")


def loads(data: bytes | memoryview) -> Any:
    """Decodes a document into a value that can be encoded again. Raises orjson.JSONDecodeError if it is not JSON."""
    try:
        found = orjson.loads(data)
        orjson.dumps([[[[[[[[found]]]]]]]])  # the quickest test of its depth, with room to be put inside a request
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.loads(readable(bytes(data)))
    return found


def is_whole(value: object) -> bool:
    """Whether a decoded value is what its author wrote, so that it may be copied into another object."""
    try:
        return LOST.encode() not in orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False


def readable(data: bytes) -> bytes:
    """Returns the document with `LOST` for each character that is not Unicode, and each value past `MAX_DEPTH`."""
    # With these two escapes spelt as numbers, each backslash begins an escape, and each quote begins or ends a string.
    text = data.decode(errors="surrogateescape").replace("\\\\", "\\u005c").replace('\\"', "\\u0022")
    return _shallow(_NOT_UNICODE.sub(LOST, text).encode())


def _shallow(data: bytes) -> bytes:
    """Cuts off what is nested too deep. It counts brackets in NumPy, as a tenant can send a million of them."""
    import numpy as np  # slow to load, and the webhook otherwise never needs it

    steps = np.zeros(256, np.int8)
    steps[list(b"[{")], steps[list(b"]}")] = 1, -1
    characters = np.frombuffer(data, np.uint8)
    quoted = np.logical_xor.accumulate(characters == ord('"'))
    brackets = np.flatnonzero((steps[characters] != 0) & ~quoted)
    too_deep = np.cumsum(steps[characters[brackets]], dtype=np.int32) > MAX_DEPTH
    edges = brackets[np.diff(too_deep, prepend=False)]
    spans = edges[: len(edges) // 2 * 2].reshape(-1, 2)  # from an opening bracket to its closing one
    kept, position = [], 0
    for start, end in spans[spans[:, 1] - spans[:, 0] > _SMALL_BYTES].tolist():
        kept.append(data[position:start])
        position = end + 1
    return f'"{LOST}"'.encode().join([*kept, data[position:]])
