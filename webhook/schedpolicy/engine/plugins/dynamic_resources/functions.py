"""The functions that Kubernetes adds to CEL: quantities, semantic versions, and a few for lists.

The CEL library has no way to add a type, so a quantity or a version is a byte string: a tag, and a canonical text that
makes `==` compare values.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

from schedpolicy.api.quantity import exact
from schedpolicy.api.syntax import quote

_NUMBER = "(0|[1-9][0-9]{0,18})"
_WORD = "(?:0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORD}(?:\.{_WORD})*))?)(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_LOOSE_SEMVER = re.compile(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?")
_LONGEST_SEMVER = 256
_COMPARABLE = ("bool", "bytes", "double", "int", "string", "uint", "list", "map")

Version = tuple[int, int, int, bool, list[tuple[bool, int, str]]]  # sorts by precedence


@lru_cache(maxsize=1024)
def quantity(text: str) -> bytes:
    return _packed(exact(text))


@lru_cache(maxsize=1024)
def semver(text: str, normalize: bool = False) -> bytes:
    if len(text) <= _LONGEST_SEMVER:
        if normalize and (loose := _LOOSE_SEMVER.fullmatch(text)):
            text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
        if match := _SEMVER.fullmatch(text):
            return b"semver " + match[1].encode()
    raise ValueError(f"{quote(text)} is not a semantic version, such as 1.2.3")


def _packed(amount: Fraction) -> bytes:
    return b"quantity " + str(amount).encode()


def _amount(value: bytes | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if not value.startswith(b"quantity "):
        raise ValueError("a quantity was expected")
    return Fraction(value.partition(b" ")[2].decode())


def _version(value: bytes) -> Version:
    match = _SEMVER.fullmatch(value.decode().removeprefix("semver ")) if value.startswith(b"semver ") else None
    if not match:
        raise ValueError("a semantic version was expected")
    words = match[5].split(".") if match[5] else []
    early = [(False, int(word), "") if word.isdigit() else (True, 0, word) for word in words]
    return int(match[2]), int(match[3]), int(match[4]), not early, early


def _compare(left: bytes, right: bytes) -> int:
    read: Callable[[bytes], Any] = _version if left.startswith(b"semver ") else _amount
    one, other = read(left), read(right)
    return int(one > other) - int(one < other)


def _is_integer(value: bytes) -> bool:
    return _amount(value).denominator == 1 and -(2**63) <= _amount(value) < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not a 64-bit integer")
    return int(_amount(value))


def _accepts(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def accepts(*arguments: object) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return accepts


def _index(items: list[Any], wanted: object, last: bool = False) -> int:
    places = [place for place, item in enumerate(items) if item == wanted] or [-1]
    return places[-1 if last else 0]


def _add(left: bytes, right: bytes | int) -> bytes:
    return _packed(_amount(left) + _amount(right))


def _sub(left: bytes, right: bytes | int) -> bytes:
    return _packed(_amount(left) - _amount(right))


# By signature. A method's begins with the type that has it.
FUNCTIONS: dict[str, Callable[..., object]] = {
    "quantity(string)": quantity,
    "isQuantity(string)": _accepts(quantity),
    "sign(bytes)": lambda value: _compare(value, quantity("0")),
    "bytes.sign()": lambda value: _compare(value, quantity("0")),
    "bytes.isInteger()": _is_integer,
    "bytes.asInteger()": _as_integer,
    "bytes.asApproximateFloat()": lambda value: float(_amount(value)),
    "bytes.add(bytes)": _add,
    "bytes.add(int)": _add,
    "bytes.sub(bytes)": _sub,
    "bytes.sub(int)": _sub,
    "semver(string)": semver,
    "semver(string,bool)": semver,
    "isSemver(string)": _accepts(semver),
    "isSemver(string,bool)": _accepts(semver),
    "bytes.major()": lambda value: _version(value)[0],
    "bytes.minor()": lambda value: _version(value)[1],
    "bytes.patch()": lambda value: _version(value)[2],
    "bytes.compareTo(bytes)": _compare,
    "bytes.isGreaterThan(bytes)": lambda left, right: _compare(left, right) > 0,
    "bytes.isLessThan(bytes)": lambda left, right: _compare(left, right) < 0,
    "list.isSorted()": lambda items: all(one <= other for one, other in pairwise(items)),
    "list.sum()": sum,
    "list.min()": min,
    "list.max()": max,
    # Never `dyn` for an argument: the library crashes the process when it hands Python an optional.
    **{f"list.indexOf({each})": _index for each in _COMPARABLE},
    **{f"list.lastIndexOf({each})": partial(_index, last=True) for each in _COMPARABLE},
}
