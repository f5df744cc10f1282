"""One queue's part in the cover: the units below it that it covers, those that it does not, and those that wait."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Iterator

from schedpolicy.engine.cache.counters import enrol
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.cache.units import Rank, Unit, family_of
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
        self.admitted: dict[Unit, bool] = {}  # those in line that fit, and whether they do beside all that it covers
        self._wanted: Amounts = {}  # by the line
        self._front: list[Unit] | None = None
        self._latest = 0.0  # no unit in `own` or in line ranks by a later time
        self._ahead: dict[int, Amounts] = {}  # by a newcomer's negated priority: what is taken before its turn

    def enter(self, unit: Unit, sign: int) -> None:
        """Counts a placed unit in, as it is covered now, or out."""
        if not unit.is_covered_at(self.queue):
            enrol(self.others, unit, sign)
            add(self.borrowed, unit.request, sign)
            return
        add(self.covered, unit.request, sign)
        self._ahead.clear()
        if unit.covered_by is self.queue:
            enrol(self.own, unit, sign)
            self._latest = max(self._latest, self._rank(unit)[1])

    def enter_line(self, unit: Unit, sign: int) -> None:
        """Counts a waiting unit in or out."""
        if sign > 0:
            insort(self.line, unit, key=self._rank)
            self._latest = max(self._latest, unit.age)
        else:
            del self.line[self.line.index(unit, bisect_left(self.line, self._rank(unit), key=self._rank))]
        add(self._wanted, unit.request, sign)
        self._front = None
        self._ahead.clear()

    def allot(
        self, units: Iterable[Unit], used: Amounts, is_covered: Callable[[Unit], bool]
    ) -> Iterator[tuple[Unit, bool]]:
        """Goes through these units and the line by rank, and says of each whether it fits beside those before it.

        `used` starts as what the children cover. `is_covered` answers for a gang's minimum, after its turn.
        """
        contenders = [unit for unit in units if unit in self.own or unit.may_fit(self.queue, used)]
        for unit in sorted([*contenders, *self._front_of_line()], key=self._rank):
            fits = unit.may_fit(self.queue, used) and (unit.minimum is None or is_covered(unit.minimum))
            if fits or unit.waiting:
                add(used, unit.request)
            yield unit, fits

    def would_fit(self, unit: Unit, replaced: Unit | None = None) -> bool:
        """Whether the queue would cover the unit if it were placed, perhaps instead of a smaller one."""
        if not self.line and unit.fits(self.queue, self.covered):
            return True
        rank = self._rank(unit)
        if rank[1] > self._latest and not replaced:
            return unit.fits(self.queue, self.ahead_of_newcomer(-rank[0]))
        family = family_of(unit.pods[0])

        def is_ahead(other: Unit) -> bool:
            itself = other is replaced or (other.waiting and family_of(other.pods[0]) == family)
            return not itself and self._rank(other) <= rank

        return unit.fits(self.queue, self._taken(is_ahead, replaced))

    def ahead_of_newcomer(self, priority: int) -> Amounts:
        """What is taken of the guarantee before the turn of a new unit, of this priority as the queue sees it."""
        if -priority not in self._ahead:
            self._ahead[-priority] = self._taken(lambda other: self._rank(other)[0] <= -priority)
        return self._ahead[-priority]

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

    def _taken(self, is_ahead: Callable[[Unit], bool], replaced: Unit | None = None) -> Amounts:
        used = dict(self.covered)
        for other in {*self.own, replaced}:
            if other and other.is_covered_at(self.queue) and not is_ahead(other):
                add(used, other.request, -1)
        for other in filter(is_ahead, self._front_of_line()):
            add(used, other.request)
        return used

    def _front_of_line(self) -> list[Unit]:
        """The line up to where it passes the guarantee of all that it wants. Those behind can change nothing."""
        if self._front is None:
            self._front, left = [], {name: self.queue.guarantee.get(name, 0) for name in self._wanted}
            for unit in self.line:
                self._front.append(unit)
                for name, amount in unit.request:
                    left[name] -= amount
                if max(left.values()) < 0:
                    break
        return self._front

    def _rank(self, unit: Unit) -> Rank:
        return unit.rank(self.queue)


def add(total: Amounts, request: Iterable[tuple[str, int]], sign: int = 1) -> None:
    """Adds the request to the total, or takes it away. An amount that reaches 0 is dropped."""
    for name, amount in request:
        total[name] = total.get(name, 0) + sign * amount
        if not total[name]:
            del total[name]
