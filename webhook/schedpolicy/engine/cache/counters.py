"""Counts things in and out, and keeps nothing of what is gone."""

from collections import Counter
from typing import Generic, TypeVar

K = TypeVar("K")
G = TypeVar("G")


def adjust(counter: Counter[K], key: K, sign: int) -> None:
    """Adds to the key's count, and drops the key when that reaches 0."""
    if total := counter.get(key, 0) + sign:
        counter[key] = total
    else:
        counter.pop(key)


def enrol(members: dict[K, None], member: K, sign: int) -> None:
    """Adds the member, or with a negative sign takes it out."""
    if sign > 0:
        members[member] = None
    else:
        del members[member]


def enrol_under(groups: dict[G, dict[K, None]], group: G, member: K, sign: int) -> None:
    """Puts the member into its group, or with a negative sign takes it out. An empty group is dropped."""
    if sign > 0:
        groups.setdefault(group, {})[member] = None
    else:
        del groups[group][member]
        if not groups[group]:
            del groups[group]


class Codes(Generic[K]):
    """A small number for each value that is in use, so that a NumPy column can hold it. 0 stands for none."""

    def __init__(self) -> None:
        self.codes: dict[K, int] = {}
        self.values: dict[int, K] = {}
        self._uses: dict[int, int] = {}
        self._spare: list[int] = []

    @property
    def width(self) -> int:
        """One more than the highest code."""
        return len(self.codes) + len(self._spare) + 1

    def acquire(self, value: K, times: int = 1) -> int:
        code = self.codes.get(value)
        if code is None:
            code = self.codes[value] = self._spare.pop() if self._spare else self.width
            self.values[code], self._uses[code] = value, 0
        self._uses[code] += times
        return code

    def release(self, code: int) -> bool:
        """Gives up one use of the code. Returns whether that was its last."""
        self._uses[code] -= 1
        if self._uses[code]:
            return False
        del self._uses[code], self.codes[self.values.pop(code)]
        self._spare.append(code)
        return True
