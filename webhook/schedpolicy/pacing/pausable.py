"""Runs a long computation a slice at a time, by pausing it at its checkpoints."""

from collections.abc import Callable
from typing import Generic, TypeVar

from greenlet import greenlet

from schedpolicy.pacing.checkpoints import with_hook

T = TypeVar("T")


class Pausable(Generic[T]):
    """A slice is a number of checkpoints, so no clock is read. Only the thread that made it may run it."""

    result: T  # once `run` has returned True

    def __init__(self, function: Callable[[], T]) -> None:
        self._function, self._left = function, 0
        self._greenlet = greenlet(self._compute)

    def run(self, checkpoints: int) -> bool:
        """Goes on for at most this many checkpoints. True if the function has returned."""
        self._left, self._greenlet.parent = checkpoints, greenlet.getcurrent()
        self._greenlet.switch()
        return self._greenlet.dead

    def cancel(self) -> None:
        """Frees what it holds. The garbage collector cannot, while it is paused."""
        self._greenlet.throw()

    def _compute(self) -> None:
        self.result = with_hook(self._checkpoint, self._function)

    def _checkpoint(self) -> None:
        self._left -= 1
        if self._left <= 0 and self._greenlet.parent is not None:
            self._greenlet.parent.switch()
