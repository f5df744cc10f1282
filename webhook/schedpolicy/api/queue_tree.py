"""How SchedulingQueues hang together through `spec.parent`."""

from collections.abc import Mapping

from schedpolicy.api.names import ROOT_QUEUE


class QueueTree:
    """Always a tree: a queue whose parent is missing, and one queue of each cycle, hang from root instead."""

    def __init__(self, declared: Mapping[str, str | None]) -> None:
        """Builds the tree from the `spec.parent` of each queue that exists. That of root is ignored."""
        self.parents: dict[str, str] = {}  # of every queue but root; a parent is listed before its children
        self.orphans: dict[str, str] = {}  # the queues whose parent does not exist, with that parent's name
        self.cycles: dict[str, tuple[str, ...]] = {}  # by the queue at which it was cut: the cycle, from there upward
        for name in declared:
            self._attach(name, declared)

    def path(self, name: str) -> list[str]:
        """Returns the queue and its ancestors, up to root."""
        names = [name]
        while names[-1] != ROOT_QUEUE:
            names.append(self.parents.get(names[-1], ROOT_QUEUE))
        return names

    def _attach(self, name: str, declared: Mapping[str, str | None]) -> None:
        chain: dict[str, str] = {}
        while name != ROOT_QUEUE and name not in self.parents and name not in chain:
            parent = declared[name] or ROOT_QUEUE
            if parent != ROOT_QUEUE and parent not in declared:
                self.orphans[name], parent = parent, ROOT_QUEUE
            chain[name], name = parent, parent
        if name in chain:
            names = list(chain)
            self.cycles[names[-1]] = (names[-1], *names[names.index(name) : -1])
            chain[names[-1]] = ROOT_QUEUE
        self.parents |= reversed(chain.items())
