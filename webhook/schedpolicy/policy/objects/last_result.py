"""Lets the rules of many policies share what each would work out from the same pod."""

from collections.abc import Callable
from operator import is_
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Args = TypeVarTuple("Args")


def keep_last_result(function: Callable[[*Args], T]) -> Callable[[*Args], T]:
    """Wraps a function so that it remembers one call.

    A call with the very same objects as the last one gets its result again, so nobody may change either.

    `lru_cache` will not do: a pod cannot be hashed, and hashing its terms costs as much as reading them.
    """
    last: tuple[tuple[object, ...], T] | None = None

    def call(*args: *Args) -> T:
        nonlocal last
        known = last  # another greenlet may replace it
        if known is None or not all(map(is_, args, known[0])):
            known = last = args, function(*args)
        return known[1]

    return call
