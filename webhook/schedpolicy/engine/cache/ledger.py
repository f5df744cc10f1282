"""One queue's part in the cover: the units below it that it covers, those that it does not, and those that wait."""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Iterator

from schedpolicy.engine.cache.counters import enrol
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.cache.units import Rank, Unit
from schedpolicy.engine.objects.requests import Amounts


class Ledger:
    """Each placed unit below the queue is in `own`, in `others`, or covered by a child. The sums always match that.

    The *line* has the waiting units that keep their place. They are in no sum, but each takes its part of the
    guarantee from the units that rank after it, whether or not it fits itself.
    """

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.own: dict[Unit, None] = {}  # the units that it covers, and its children do not
        self.others: dict[Unit, None] = {}  # those below it that it does not cover
        self.covered: Amounts = {}  # with what its children cover
        self.borrowed: Amounts = {}  # what `others` request
        self.line: list[Unit] = []  # by rank
        # The line up to where it passes the guarantee of all that it wants. Those behind can change nothing.
        self.front: dict[Unit, None] = {}
        self.admitted: dict[Unit, bool] = {}  # those in line that fit, and whether they do beside all that it covers
        self._wanted: Amounts = {}  # by the line
        self._turns: tuple[list[Rank], list[Amounts]] | None = None  # for `_taken_before`

    def enter(self, unit: Unit, sign: int) -> None:
        """Counts a placed unit in, as it is covered now, or out."""
        if not unit.is_covered_at(self.queue):
            enrol(self.others, unit, sign)
            add(self.borrowed, unit.request, sign)
            return
        add(self.covered, unit.request, sign)
        self._turns = None
        if unit.covered_by is self.queue:
            enrol(self.own, unit, sign)

    def enter_line(self, unit: Unit, sign: int) -> list[Unit]:
        """Counts a waiting unit in or out. Returns the units that this moves into the `front`, or out of it."""
        before = self.front
        if sign > 0:
            insort(self.line, unit, key=self._rank)
        else:
            del self.line[self.line.index(unit, bisect_left(self.line, self._rank(unit), key=self._rank))]
        add(self._wanted, unit.request, sign)
        self.front, left = {}, {name: self.queue.guarantee.get(name, 0) for name in self._wanted}
        for each in self.line:
            self.front[each] = None
            for name, amount in each.request:
                left[name] -= amount
            if max(left.values()) < 0:
                break
        if moved := [each for each in before | self.front if (each in before) != (each in self.front)]:
            self._turns = None
        return moved

    def allot(
        self, units: Iterable[Unit], used: Amounts, is_covered: Callable[[Unit], bool]
    ) -> Iterator[tuple[Unit, bool]]:
        """Goes through these units and the line by rank, and says of each whether it fits beside those before it.

        `used` starts as what the children cover. `is_covered` answers for a gang's minimum, after its turn.
        """
        contenders = [unit for unit in units if unit in self.own or unit.may_fit(self.queue, used)]
        for unit in sorted([*contenders, *self.front], key=self._rank):
            fits = unit.may_fit(self.queue, used) and (unit.minimum is None or is_covered(unit.minimum))
            if fits or unit.waiting:
                add(used, unit.request)
            yield unit, fits

    def would_fit(self, unit: Unit, replaced: Unit | None = None) -> bool:
        """Whether the queue would cover the unit if it were placed.

        It may replace another, which is a part of its gang or its own entry in line.
        """
        if not self.line and unit.fits(self.queue, self.covered):
            return True
        used = self._taken_before(rank := self._rank(unit))
        if replaced and (replaced.is_covered_at(self.queue) or replaced in self.front):
            by_child = not replaced.waiting and replaced not in self.own
            if by_child or self._rank(replaced) < rank:
                add(used := dict(used), replaced.request, -1)
        return unit.fits(self.queue, used)

    def ahead_of_newcomer(self, priority: int) -> Amounts:
        """What is taken of the guarantee before the turn of a new unit, of this priority as the queue sees it."""
        return self._taken_before((-priority, math.inf, True, ""))

    def covers_as_much(self, leaving: Collection[Unit], covers: dict[Unit, Queue | None]) -> bool:
        """Whether it would cover as much as now without these units, at each priority and above.

        `covers` has what the children would then cover, where that may differ from now. It adds this queue's part.
        """
        queue, used = self.queue, dict(self.covered)
        units = {unit: None for unit in (*self.own, *self.others, *covers, *leaving) if queue in unit.queues}
        before, contenders = [unit for unit in units if unit.is_covered_at(queue)], []
        for unit in before:
            add(used, unit.request, -1)
        for unit in units:
            if covers.setdefault(unit, None):
                add(used, unit.request)
            elif unit not in leaving and unit.pods[0].node:  # a nominee whose room the trial has taken does not stay
                contenders.append(unit)

        def is_covered(minimum: Unit) -> bool:
            return covers[minimum] is not None if minimum in units else minimum.is_covered_at(queue)

        for unit, fits in self.allot(contenders, used, is_covered):
            if fits and not unit.waiting:
                covers[unit] = queue
        changes = [(unit, -1) for unit in before] + [(unit, 1) for unit in units if covers[unit]]
        gained: Amounts = {}
        # Within one priority the gains come first, so the sum falls below 0 only if that priority ends with a loss.
        for unit, sign in sorted(changes, key=lambda change: (self._rank(change[0])[0], -change[1])):
            add(gained, unit.request, sign)
            if min(gained.values(), default=0) < 0:
                return False
        return True

    def _taken_before(self, rank: Rank) -> Amounts:
        """What the children cover, with the covered units and those in line that come before this rank."""
        if self._turns is None:
            units, used = sorted([*self.own, *self.front], key=self._rank), dict(self.covered)
            for unit in self.own:
                add(used, unit.request, -1)
            self._turns = list(map(self._rank, units)), [dict(used)]
            for unit in units:
                add(used, unit.request)
                self._turns[1].append(dict(used))
        return self._turns[1][bisect_left(self._turns[0], rank)]

    def _rank(self, unit: Unit) -> Rank:
        return unit.rank(self.queue)


def add(total: Amounts, request: Iterable[tuple[str, int]], sign: int = 1) -> None:
    """Adds the request to the total, or takes it away. An amount that reaches 0 is dropped."""
    for name, amount in request:
        total[name] = total.get(name, 0) + sign * amount
        if not total[name]:
            del total[name]
