"""Holds back the pods that a controller creates only after others run, or have succeeded."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

Key = tuple[str, str]  # a namespace, which may be empty, and a name


@dataclass(eq=False)
class Milestone:
    """What some pods wait for: that `left` more have started or, with `succeeded`, have ended well."""

    text: str  # what a pod that is held back waits for
    left: int = 1
    succeeded: bool = False
    waiting: list[tuple[Key, Callable[[], None]]] = field(default_factory=list)


class StartOrder:
    """Owns the pods that are not created yet. Each is in `held`, with the first milestone that it still lacks."""

    def __init__(self) -> None:
        self.held: dict[Key, Milestone] = {}
        self._needs: dict[Key, Sequence[Milestone]] = {}
        self._parts: dict[tuple[Key, bool], list[Milestone]] = {}
        self._due: deque[tuple[Key, Callable[[], None]]] = deque()

    def plan(self, pod: Key, after: Sequence[Milestone], part_of: Iterable[Milestone]) -> None:
        """Records the milestones that a pod waits for, and those that it counts toward."""
        if after:
            self._needs[pod] = after
        for milestone in part_of:
            self._parts.setdefault((pod, milestone.succeeded), []).append(milestone)

    def holds(self, pod: Key, create: Callable[[], None]) -> bool:
        """Whether the pod must wait for others. If so, a later `release` calls `create`."""
        milestone = next((each for each in self._needs.get(pod, ()) if each.left > 0), None)
        if milestone:
            milestone.waiting.append((pod, create))
            self.held[pod] = milestone
        return bool(milestone)

    def reached(self, pod: Key, succeeded: bool) -> None:
        """Counts a pod that has started or succeeded toward its milestones, once."""
        for milestone in self._parts.pop((pod, succeeded), ()):
            milestone.left -= 1
            if not milestone.left:
                self._due += milestone.waiting

    def release(self) -> None:
        """Creates the pods whose milestones have all been reached."""
        while self._due:
            pod, create = self._due.popleft()
            del self.held[pod]
            if not self.holds(pod, create):
                create()
