"""Keeps the priorities of the queues with pending pods in order, for each step of a simulation.

`Engine.queue_priorities` goes through every queue. Asked at each step, it makes a simulation of 2,000 namespaces more
than five times as slow.
"""

from bisect import bisect_left, insort

from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.core import Engine
from schedpolicy.engine.heap import Heap


class QueuePriorities:
    """Owns a sorted entry for each queue below root that has pending pods. The tree of queues must keep its shape."""

    def __init__(self, engine: Engine) -> None:
        engine.cluster.settle_queues()
        self._changed = engine.cluster.queues.pending_changed.subscribe()
        self._changed.mark_all(engine.cluster.queues.priorities())
        self._children: dict[Queue, Heap[Queue]] = {}  # by negated priority
        self._entries: dict[Queue, tuple[int, str]] = {}  # the negated priority, and the name
        self._ranked: list[tuple[int, str]] = []

    def highest(self, most: int) -> tuple[dict[str, int], int]:
        """Returns the first of the queues, by priority and then by name, and the number of the others."""
        for changed in self._changed.drain():
            for queue in changed.path[:-1]:
                self._update(queue)
        return {name: -negated for negated, name in self._ranked[:most]}, max(len(self._ranked) - most, 0)

    def _update(self, queue: Queue) -> None:
        siblings, children = self._children.setdefault(queue.path[1], Heap()), self._children.get(queue)
        if old := self._entries.pop(queue, None):
            del self._ranked[bisect_left(self._ranked, old)]
        if inside := [*queue.pending, *([-children.first()[0]] if children else ())]:
            self._entries[queue] = entry = -queue.shows(max(inside)), repr(queue)
            insort(self._ranked, entry)
            siblings.set(queue, entry[0])
        else:
            siblings.discard(queue)
