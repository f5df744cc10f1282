"""Keeps one tenant's costly reviews from holding up everyone else's.

Greenlets switch only when they wait, and a huge pod under huge policies could compute for minutes. So at its
checkpoints, a review that has used up a slice of CPU time gives way. Its namespace's other reviews then queue behind
it, and past a limit it is ended. A usual review is over long before its first slice is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import thread_time
from typing import TypeVar

import gevent
from gevent.event import Event

from schedpolicy.pacing.checkpoints import with_hook

SLICE_SECONDS = 0.01
MAX_CPU_SECONDS = 3
QUEUE_SECONDS = 5
UNTIMED_CHECKPOINTS = 32  # a usual review has fewer, and so never pays for reading a clock

T = TypeVar("T")


class TooCostly(Exception):
    """The review was ended, or never had its turn."""


@dataclass(slots=True)
class _Work:
    """How much one review has computed so far."""

    namespace: str
    checkpoints: int = 0
    spent: float = 0  # CPU seconds, in its finished slices


class CpuLimit:
    """Owns each namespace's costly review. A namespace has at most one, and its others wait for that."""

    def __init__(self) -> None:
        self._costly: dict[str, tuple[_Work, Event]] = {}  # each namespace's costly review, and its end
        # All greenlets share the thread's CPU clock, so only the review that last reached a checkpoint is timed.
        self._timed: _Work | None = None
        self._slice_began = 0.0  # on the CPU clock

    def run(self, namespace: str, function: Callable[..., T], *args: object) -> T:
        """Calls the function, and lets other greenlets run at its checkpoints. Raises TooCostly.

        With an empty `namespace`, as for a cluster-scoped object, it gives way but is never queued or ended.
        """
        if namespace in self._costly:
            with gevent.Timeout(QUEUE_SECONDS, TooCostly("this namespace's earlier requests are still being judged")):
                while namespace in self._costly:
                    self._costly[namespace][1].wait()
        work, self._timed = _Work(namespace), None
        try:
            return with_hook(partial(self._checkpoint, work), function, *args)
        finally:
            if namespace in self._costly and self._costly[namespace][0] is work:
                self._costly.pop(namespace)[1].set()

    def _checkpoint(self, work: _Work) -> None:
        work.checkpoints += 1
        if work.checkpoints <= UNTIMED_CHECKPOINTS:
            return
        if self._timed is not work:
            self._begin_slice(work)
        elif (used := thread_time() - self._slice_began) >= SLICE_SECONDS:
            self._give_way(work, used)

    def _begin_slice(self, work: _Work) -> None:
        self._timed, self._slice_began = work, thread_time()

    def _give_way(self, work: _Work, used: float) -> None:
        work.spent += used
        if work.namespace:
            if work.spent > MAX_CPU_SECONDS:
                raise TooCostly(f"the object and its policies are too large to be judged in {MAX_CPU_SECONDS} s")
            self._costly.setdefault(work.namespace, (work, Event()))
        gevent.sleep(SLICE_SECONDS / 10)  # with 0, gevent would not look for new requests
        self._begin_slice(work)
