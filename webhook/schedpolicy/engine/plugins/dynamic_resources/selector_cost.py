"""Bounds the time and the memory that one evaluation of a CEL selector can take, before it runs.

The CEL library limits neither, and the API server's estimate overlooks what `cel.bind` lets a value grow to. So this
walks the syntax tree once, with the largest size that each value could have in place of the value:

1. A literal has its own size, and `device` has that of the device at hand.
2. A call costs the sizes of its arguments and of its result, or their product if it may compare each with each.
3. A loop costs its body as often as its range is long.

A unit of cost is about one step of the evaluator, one item of a list, or eight bytes of a string.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

Message = Mapping[int, list[Any]]  # a protocol buffer's values, by the numbers of the fields in CEL's syntax.proto

_CONSTANT, _NAME, _SELECT, _CALL, _LIST, _MAP, _LOOP = range(3, 10)
_LONGEST_TEXT = 64  # the API server's limit for the names and the values of attributes
_DEEPEST = 32
_HUGE = 1e12  # sizes stop here, far past any allowance

_FREE = {"_&&_", "_||_", "!_", "@not_strictly_false", "size", "hasValue", "type"}  # they do not read into a value
_PICKING = {"_[_]", "_[?_]", "_?._", "first", "last", "min", "max"}
_PASSING = {"_?_:_", "or", "orValue", "value", "dyn", "of", "ofNonZeroValue"}
_PAIRWISE = {"contains", "indexOf", "lastIndexOf", "equivalent", "intersects", "matches", "replace", "split"}
_TESTS = re.compile(r"_[=!<>]=?_|@in|is[A-Z].*|.*With|compareTo|contains|.*[iI]ndexOf|equivalent|intersects|matches")


class TooCostly(Exception):
    """The bound passes the limit that was given."""


class Size(NamedTuple):
    """The most that a value could be, of whichever type."""

    length: float = 0  # of a string in bytes, or of a list or a map in entries
    item: "Size | None" = None  # a list's items, or a map's values
    key: "Size | None" = None  # a map's keys
    may_be_list: bool = False
    number: float = math.inf  # as an integer
    weight: float = 1  # what it costs to copy or compare all of it
    depth: int = 0
    text: bytes | None = None  # of a string literal


def _text(length: float) -> Size:
    return Size(min(length, _HUGE), weight=1 + length / 8)


def _holding(length: float, item: Size | None, key: Size | None = None, may_be_list: bool = True) -> Size:
    if item is None:
        return _text(length)
    if item.depth >= _DEEPEST:
        raise TooCostly
    weight = 1 + length * (item.weight + (key.weight if key else 0))
    return Size(min(length, _HUGE), item, key, may_be_list, weight=min(weight, _HUGE), depth=item.depth + 1)


def _larger(one: Size | None, other: Size | None) -> Size | None:
    return _either(one, other) if one and other else one or other


def _either(one: Size, other: Size, length: float = 0) -> Size:
    """A size that covers both, and is at least this long."""
    item, key = _larger(one.item, other.item), _larger(one.key, other.key)
    size = _holding(max(one.length, other.length, length), item, key, one.may_be_list or other.may_be_list)
    return size._replace(number=max(one.number, other.number))


def syntax_tree(serialized: bytes) -> Message:
    """Reads the root of the tree from what the library's `serialize` gives for an unchecked expression."""
    return _message(_message(_message(serialized)[2][0])[2][0])


def cost_of(tree: Message, domains: int, values: int, limit: float) -> float:
    """Returns the bound for a device with so many values in so many domains. Raises `TooCostly` past the limit."""
    text = _text(_LONGEST_TEXT)
    table = _holding(domains, _holding(values, text, text, False), text, False)
    walk = _Walk(device := _holding(4, table, text, False), limit)
    try:
        walk.size(tree, {b"device": device}, 1)
    except RecursionError:
        raise TooCostly from None
    return walk.cost


class _Walk:
    """One walk of a syntax tree. It adds up the `cost`, and raises `TooCostly` as soon as that passes the limit."""

    def __init__(self, device: Size, limit: float) -> None:
        self.cost, self._device, self._limit = 0.0, device, limit

    def size(self, node: Message, names: Mapping[bytes, Size], times: float) -> Size:
        """Returns the size of the node's value, and adds the cost of evaluating it so many times."""
        self._spend(times)
        kind = next(kind for kind in range(_CONSTANT, _LOOP + 1) if kind in node)
        parts = _message(node[kind][0])

        def sizes(holder: Message, *fields: int) -> list[Size]:
            return [self.size(_message(each), names, times) for field in fields for each in holder[field]]

        if kind == _CONSTANT:
            if texts := parts[6] or parts[7]:
                return _text(len(texts[0]))._replace(text=texts[0])
            return Size(number=(parts[3] or parts[4] or [math.inf])[0])
        if kind == _NAME:
            return names.get(parts[1][0], Size())
        if kind == _SELECT:
            [whole] = sizes(parts, 1)
            is_driver = parts[2] == [b"driver"] and whole is self._device
            return _text(_LONGEST_TEXT) if is_driver else whole.item or Size()
        if kind == _LOOP:
            return self._loop(parts, names, times)
        if kind == _CALL:
            return self._call(parts[2][0].decode().rpartition(".@")[2], sizes(parts, 1, 3), times)
        if kind == _LIST:
            items = sizes(parts, 1)
            made = _holding(len(items), reduce(_either, items, Size()))
        else:
            entries = list(map(_message, parts[2]))
            keys, items = ([size for each in entries for size in sizes(each, field)] for field in (3, 4))
            made = _holding(len(items), reduce(_either, items, Size()), reduce(_either, keys, Size()), False)
        self._spend(times * made.weight)
        return made

    def _loop(self, parts: Message, names: Mapping[bytes, Size], times: float) -> Size:
        """Returns the size of a macro's value, and adds its cost.

        Every macro is a loop with an accumulator. That of `cel.bind` has no turns, and its variable accumulates.
        """
        over, total = (self.size(_message(parts[field][0]), names, times) for field in (2, 4))
        if over.length:
            item = over.item or Size()
            if parts[8]:
                variables = {parts[1][0]: over.key or Size(), parts[8][0]: item}
            else:
                single = item if not over.key else _either(item, over.key) if over.may_be_list else over.key
                variables = {parts[1][0]: single}
            inner = {**names, **variables, parts[3][0]: total}
            _, step = (self.size(_message(parts[field][0]), inner, times * over.length) for field in (5, 6))
            total = _either(total, step, step.length * over.length)._replace(number=math.inf)
        return self.size(_message(parts[7][0]), {**names, parts[3][0]: total}, times)

    def _call(self, name: str, arguments: list[Size], times: float) -> Size:
        """Returns the size of a call's value, and adds its cost.

        A method's receiver is its first argument, and so is the `lists` of `lists.range`.
        """
        first = arguments[0] if arguments else Size()
        if name in _FREE:
            return Size(number=max(each.length for each in arguments) if name == "size" else math.inf)
        if name in _PICKING:
            self._spend(times * (first.weight if name in ("min", "max") else arguments[-1].weight))
            return first.item or Size()
        if name in _PASSING:
            return reduce(_either, arguments[name == "_?_:_" :], Size(number=0))
        weights = [each.weight for each in arguments]
        work = math.prod(weights) if name in _PAIRWISE else first.weight * first.length if name == "distinct" else 0
        work += _compiling(arguments[-1]) if name == "matches" else 0
        made = Size() if _TESTS.fullmatch(name) else _result(name, arguments or [first])
        self._spend(times * (work + sum(weights) + made.weight))
        return made

    def _spend(self, cost: float) -> None:
        self.cost += cost
        if self.cost > self._limit:
            raise TooCostly


def _result(name: str, arguments: Sequence[Size]) -> Size:
    """The size of what a function returns. Of one that is not named here, that is no more than it was given."""
    first, last = arguments[0], arguments[-1]
    match name:
        case "_+_":
            return _either(first, last, first.length + last.length)._replace(number=first.number + last.number)
        case "mapInsert":
            added = last if len(arguments) == 2 else _holding(1, last, arguments[1], False)
            return _either(first, added, first.length + added.length)
        case "range":
            return _holding(min(last.number, _HUGE), Size())
        case "replace":
            return _text((first.length + 1) * (1 + max(each.length for each in arguments[-2:])))
        case "join":
            return _text(first.length * ((first.item or Size()).length + (last.length if arguments[1:] else 0)))
        case "split":
            return _holding(first.length + 1, first)
        case "format":
            return _text(first.length + 1400 * last.length + 64 * last.weight)  # a number may have 1,000 decimals
        case "quote":
            return _text(2 + 6 * last.length)
        case "flatten":
            item, below = Size(), first.item
            while below:
                item, below = _either(item, below), below.item
            return _holding(first.weight, item)
    whole = reduce(_either, arguments)
    return (whole if whole.item else _text(max(whole.length, _LONGEST_TEXT)))._replace(number=math.inf, text=None)


def _compiling(pattern: Size) -> float:
    """What a regular expression costs to compile. Counted repeats and Unicode classes multiply its length."""
    if pattern.text is None:
        return 100 * 1000 * max(pattern.length, 1)
    repeats = math.prod(max(int(each), 1) for each in re.findall(rb"(\d{1,4})\d*,?}", pattern.text))
    return pattern.length * min(repeats, 1000) * (100 if re.search(rb"\\[pP]", pattern.text) else 1)


def _message(data: bytes) -> Message:
    """Splits a protocol buffer into its fields, each an integer or bytes."""
    fields, at = defaultdict[int, list[Any]](list), 0

    def integer() -> int:
        nonlocal at
        value = shift = 0
        while data[at] & 0x80:
            value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        at += 1
        return value | data[at - 1] << shift

    while at < len(data):
        number, wire_type = divmod(integer(), 8)
        if wire_type == 0:
            fields[number].append(integer())
        else:
            length = integer() if wire_type == 2 else 8 if wire_type == 1 else 4
            fields[number].append(data[at : at + length])
            at += length
    return fields
