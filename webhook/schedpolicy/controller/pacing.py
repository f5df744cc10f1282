"""Slices the controller's long work, so that it holds up no change, no other thread and no other namespace.

A long job is a plain function with checkpoints, which a `Pausable` runs a slice at a time. `work_for` gives slices out
for a while, and then the thread looks at what has changed. A thread whose work can wait also installs a `Pacer`.
"""

import time
from collections.abc import Callable

from schedpolicy.pacing.checkpoints import checkpoint

SLICE_SECONDS = 0.02
MAX_REST_SECONDS = 0.5
BUSY_SHARE = 0.2  # of a core


def work_for(seconds: float, next_slice: Callable[[], bool]) -> None:
    """Runs slices for about this long, or until `next_slice` says that it had none to run."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and next_slice():
        checkpoint()


class Pacer:
    """A checkpoint hook. Its thread rests as long as it has worked or waited for answers, and while others are busy.

    Threads share the interpreter, so a thread that computes without a pause slows each step of the others.
    """

    def __init__(self) -> None:
        self._since = time.monotonic()

    def __call__(self) -> None:
        began = time.monotonic()
        if (worked := began - self._since) < SLICE_SECONDS:
            return
        rest = min(worked, MAX_REST_SECONDS)
        while _others_busy_during(rest) and time.monotonic() - began < MAX_REST_SECONDS:
            rest = SLICE_SECONDS
        self._since = time.monotonic()

    def idle(self, seconds: float) -> None:
        time.sleep(seconds)
        self._since = time.monotonic()


def _others_busy_during(seconds: float) -> bool:
    before = time.process_time()
    time.sleep(seconds)
    return time.process_time() - before > BUSY_SHARE * seconds
