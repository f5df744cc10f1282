"""Covers every possible set of labels with few tries.

1. Try the fewest labels that meet the assumptions. At first there are none.
2. Name the facts about those labels that the outcome rests on, such as `app NotIn [db]`.
3. Labels with another outcome must differ in one of these facts. So for each fact, queue the assumptions that the
   earlier ones hold and that this one does not.

The cases of step 3 do not overlap, and each assumes more than its parent, so the search ends.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from schedpolicy.api.selectors import Requirement
from schedpolicy.policy.objects.node_constraints import opposite

Facts = tuple[Requirement, ...]

# A case with few assumptions costs one step.
MAX_STEPS = 20_000


class TooManyCases(Exception):
    """The search passed its bound, so it shows nothing."""


class Search:
    """Yields the assumptions of each case, the fewest first. The caller answers each with `rests_on`."""

    def __init__(self, given: Facts = ()) -> None:
        self._queue = deque([iter([given])])
        self._current: Facts = given

    def __iter__(self) -> Iterator[Facts]:
        """Yields each case's assumptions, including those queued meanwhile. Raises TooManyCases."""
        steps = 0
        while self._queue:
            for assumed in self._queue.popleft():
                steps += 1 + len(assumed) ** 2 // 256
                if steps > MAX_STEPS:
                    raise TooManyCases
                self._current = assumed
                yield assumed

    def rests_on(self, facts: Iterable[Requirement]) -> None:
        """Says that all labels which meet these facts fare as those of the current case did."""
        assumed = self._current
        known = set(assumed)
        new = [fact for fact in dict.fromkeys(facts) if fact not in known]
        self._queue.append((*assumed, *new[:place], opposite(fact)) for place, fact in enumerate(new))


def deciding(selector: Sequence[Requirement], holds: Callable[[Requirement], bool]) -> Sequence[Requirement]:
    """Returns the facts that decide a selector: all of its requirements if it matches, or else one that fails."""
    failing = next((requirement for requirement in selector if not holds(requirement)), None)
    return selector if failing is None else [opposite(failing)]
