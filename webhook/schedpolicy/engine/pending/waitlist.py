"""The classes that wait for room, on a node or in a queue.

When a pod ends, thousands of them may fit, but the first takes the room. So a table finds those that might fit, only
the first of each queue is offered to the order, and the question is asked again after its attempt.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from schedpolicy.engine.cache.cluster import Cluster, FreedCapacity
from schedpolicy.engine.cache.counters import Codes
from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import Node
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.dirty import DirtySet
from schedpolicy.engine.events import Change
from schedpolicy.engine.framework.registry import PluginError
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.objects.requests import Amounts
from schedpolicy.engine.pending.entries import EquivalenceClass, Wait
from schedpolicy.engine.pending.gauges import Readings
from schedpolicy.engine.pending.hints import Occupants, QueueingHint, occupants_of
from schedpolicy.engine.pending.sort import Order
from schedpolicy.engine.pending.waiting_order import WaitingOrder

# Past these, trying every class is cheaper: freed places that are not taken yet, and those times the sorts of hints.
_MAX_FREED, _MAX_LOOKS = 64, 5000
_FEW_POWERS = 8  # past this, hints are judged by family first, which is 8 times as fast with 250 priorities
_MAX_CELLS = 500_000  # gangs times nodes, in one count of copies
_UNKNOWN = ""  # stands for the resources that no node has ever had, so that tenants cannot add columns
_LARGEST = 2**63 - 1


class Waitlist:
    """Owns a row for each class that waits with a hint or a gauge, and the freed places that some row has not seen.

    A freed place is forgotten only once no class might use it.
    """

    def __init__(self, cluster: Cluster, framework: Framework, order: Order) -> None:
        self._cluster, self._framework = cluster, framework
        self._order = WaitingOrder(cluster, order)
        self._table, self._readings = self._order.table, Readings(cluster)
        self._powers: Codes[Hashable] = Codes()
        self._families: Codes[Hashable] = Codes()
        self._pipelines: Codes[Hashable] = Codes()
        self._resources: dict[str, None] = {}  # those that have columns
        self._freed: dict[FreedCapacity, int] = {}  # with a serial number; a row's `seen` is the last that it knows of
        self._serial = 0
        self._occupants: dict[Node, tuple[int, Occupants]] = {}  # with the node's revision
        self._passed: Numbers = np.zeros(0, np.intp)  # with `_fitting`, the rows that `offers` last found
        self._fitting: Numbers = np.zeros(0, np.intp)

    @property
    def has_news(self) -> bool:
        return bool(self._freed or self._readings.moved)

    def add(self, group: EquivalenceClass, entry: Wait) -> None:
        row, table, hint = self._order.add(group), self._table, entry.hint
        if entry.gauges:
            self._cluster.quota.refresh()
            self._readings.add(row, entry.gauges, entry.request)
        if hint and Change.ROOM in entry.topics:
            demands = [dict(self._framework.demand(pod)) for pod in hint.samples]
            self._write(row, "least", {name: min(each.get(name, 0) for each in demands) for name in demands[0]})
            if hint.bottleneck:
                self._write(row, "bottleneck", dict(self._framework.demand(hint.bottleneck.pod)))
                table["copies"][row] = hint.bottleneck.copies
            pipelines = frozenset(map(self._framework.pipeline_key, hint.samples))
            table["pipelines"][row] = self._pipelines.acquire(pipelines)
            table["family"][row], table["rank"][row] = self._families.acquire(hint.family), hint.preemptor.priority
            table["powers"][row], table["seen"][row] = self._powers.acquire(hint.powers), self._serial
            self._cluster.events.listen(self, [Change.ROOM], DirtySet())  # so that the cluster publishes freed room

    def discard(self, group: EquivalenceClass) -> None:
        if (row := self._table.rows.get(group)) is not None:
            self._readings.remove(row)
            if powers := int(self._table["powers"][row]):
                self._powers.release(powers)
                self._families.release(int(self._table["family"][row]))
                self._pipelines.release(int(self._table["pipelines"][row]))
                if not self._powers.codes:
                    self._cluster.events.forget(self, [Change.ROOM])
            self._order.remove(group)

    def note_usage(self, queue: Queue) -> None:
        self._readings.note(queue)

    def note_freed(self, places: list[FreedCapacity]) -> list[EquivalenceClass]:
        """Takes in freed places. If they are too many to keep track of, it returns the classes that might use any."""
        if not self._powers.codes:
            return []
        self._serial += 1
        self._occupants.clear()
        self._freed |= dict.fromkeys(places, self._serial)
        many = len(self._freed) > 1 and len(self._freed) * len(self._powers.codes) > _MAX_LOOKS
        if not many and len(self._freed) <= _MAX_FREED:
            return []
        rows = np.flatnonzero(self._table["powers"]) if many else self._might_fit()
        if not many and len(self._freed) <= _MAX_FREED:  # the others were of no use
            return []
        self._occupants.clear()
        self._freed.clear()
        return self._order.classes(rows.tolist())

    def offers(self) -> list[EquivalenceClass]:
        """Of the classes for which there is news, those that could be first. The order must be up to date."""
        self._order.refresh()
        if not self.has_news:
            return []
        self._passed, self._fitting = np.concatenate([self._passed[:0], *self._readings.passed()]), self._might_fit()
        return self._order.firsts(np.concatenate([self._passed, self._fitting]))

    def is_worth_a_try(self, group: EquivalenceClass) -> bool:
        """Whether a class that was just offered can use the news. If not, all others that cannot are sifted out too."""
        row = self._table.rows[group]
        if (self._passed == row).any() or self._could_use(row):
            return True
        rows = self._fitting.tolist()
        self._table["seen"][[row for row in rows if not self._could_use(row)]] = self._serial
        return False

    def has_news_for(self, group: EquivalenceClass) -> bool:
        row = self._table.rows.get(group)
        if row is None or not self.has_news:
            return False
        return any((rows == row).any() for rows in self._readings.passed()) or self._could_use(row)

    def _write(self, row: int, part: str, demand: dict[str, int]) -> None:
        """Stores a demand in a row, with a column for each resource."""
        for name, amount in demand.items():
            if amount:
                self._resources[name := name if name in self._cluster.nodes.capacity else _UNKNOWN] = None
                self._table[part, name][row] = min(amount, _LARGEST)

    def _hint(self, row: int) -> QueueingHint:
        entry = self._table.items[row].entry
        assert entry and entry.hint
        return entry.hint

    def _might_fit(self) -> Numbers:
        """The rows that might fit in a freed place. It forgets the places that no class might use."""
        table, usable = self._table, {}
        for freed, serial in self._freed.items():
            rows = np.flatnonzero((table["powers"] > 0) & (table["seen"] < serial))
            usable[freed] = self._with_room(rows, freed) if self._exists(freed.node) else rows[:0]
        fits = np.zeros(len(table["powers"]), np.bool_)
        for rows in usable.values():
            fits[rows] = True
        self._count_copies(fits)
        for freed, rows in usable.items():
            if not fits.take(rows).any():
                del self._freed[freed]
                self._occupants.pop(freed.node, None)
        return np.flatnonzero(fits)

    def _with_room(self, rows: Numbers, freed: FreedCapacity) -> Numbers:
        """Those of the rows for which the freed place might have enough room, on a node that they may use."""
        table, node, names, occupants = self._table, freed.node, list(self._resources), self._occupants_of(freed.node)
        sure = rows[:0]
        if len(self._powers.codes) > _FEW_POWERS:  # two bounds settle most rows, without a look at each one's powers
            rows = rows.take(table["rank"].take(rows).argsort())  # so that each family's highest stands for it
            rows = rows[self._fit(rows, "family", lambda hint: hint.room_on(node, occupants, names, exact=False))]
            free = self._fit(rows, "family", lambda _: {name: node.room(name) for name in names})
            sure, rows = rows[free], rows[~free]
        fits = self._fit(rows, "powers", lambda hint: hint.room(freed, occupants, names, exact=False))
        rows = np.concatenate([sure, rows[fits]])
        pipelines, allowed = table["pipelines"].take(rows), np.zeros(self._pipelines.width, np.bool_)
        for code, row in _one_of_each(pipelines, rows):
            allowed[code] = any(mask[freed.node.row] for mask in self._allowed(row))
        return rows[allowed.take(pipelines)]

    def _fit(self, rows: Numbers, column: str, room_for: Callable[[QueueingHint], Amounts | None]) -> Mask:
        """Whether each row's least request is within its room. Rows with one code in the column have the same room."""
        codes = self._table[column].take(rows)
        rooms = np.full((len(self._resources), int(codes.max(initial=0)) + 1), -1)
        for code, row in _one_of_each(codes, rows):
            if room := room_for(self._hint(row)):
                rooms[:, code] = [min(max(room[name], 0), _LARGEST) for name in self._resources]
        fits = np.ones(len(rows), np.bool_)
        for name, room_by_code in zip(self._resources, rooms, strict=True):
            fits &= self._table["least", name].take(rows) <= room_by_code.take(codes)
        return fits

    def _count_copies(self, fits: Mask) -> None:
        """Takes out the gangs for whose bottleneck the whole cluster has too little room.

        Without this, a pod's end costs over 100 times as much while 100 gangs wait.
        """
        table, names = self._table, list(self._resources)
        gangs = np.flatnonzero(fits & (table["copies"] > 0))
        powers = table["powers"].take(gangs)
        for code, sample in _one_of_each(powers, gangs):
            if (room := self._hint(sample).room_everywhere(self._cluster, names)) is None:
                continue
            alike = gangs[powers == code]
            pipelines = table["pipelines"].take(alike)
            for pipeline, row in _one_of_each(pipelines, alike):
                rows, open_nodes = alike[pipelines == pipeline], np.any(self._allowed(row), axis=0)
                demands = {name: table["bottleneck", name].take(rows) for name in names}
                for name, amounts in demands.items():
                    open_nodes = open_nodes & (np.maximum(room[name], 0) >= amounts.min())
                nodes = np.flatnonzero(open_nodes)
                if len(rows) * len(nodes) <= _MAX_CELLS:
                    copies = np.full((len(rows), len(nodes)), np.inf)
                    for name, amounts in demands.items():
                        most = np.maximum(room[name].take(nodes), 0) // np.maximum(amounts, 1)[:, None]
                        copies = np.where(amounts[:, None] > 0, np.minimum(copies, most), copies)
                    fits[rows] = copies.sum(1) >= table["copies"].take(rows)

    def _allowed(self, row: int) -> list[Mask]:
        """Returns, for each sort of pod in the row, the nodes that its static filters allow."""
        try:
            return [self._framework.pipeline(pod).allowed for pod in self._hint(row).samples]
        except PluginError:
            return [self._cluster.nodes.present]  # the attempt will report it

    def _could_use(self, row: int) -> bool:
        """Asks the row's hint whether any freed place that it has not seen is worth an attempt."""
        if not self._table["powers"][row]:
            return False
        hint, seen = self._hint(row), self._table["seen"][row]
        places = [freed for freed, serial in self._freed.items() if serial > seen and self._exists(freed.node)]
        try:
            return any(hint.could_use(freed, self._occupants_of(freed.node), self._framework) for freed in places)
        except PluginError:
            return True

    def _exists(self, node: Node) -> bool:
        return self._cluster.nodes.by_row[node.row] is node

    def _occupants_of(self, node: Node) -> Occupants:
        """Returns the node's occupants. Remembering them makes a pod's end 2.5 times as fast with 250 priorities."""
        revision = int(self._cluster.nodes.revisions()[node.row])
        if self._occupants.get(node, (None,))[0] != revision:
            self._occupants[node] = revision, occupants_of(node, self._cluster.budgets)
        return self._occupants[node][1]


def _one_of_each(codes: Numbers, rows: Numbers) -> list[Any]:
    """Each code, with the last of the rows that have it."""
    samples = np.full(int(codes.max(initial=0)) + 1, -1)
    np.maximum.at(samples, codes, np.arange(len(rows)))
    used = np.flatnonzero(samples >= 0)
    return list(zip(used.tolist(), rows.take(samples.take(used)).tolist(), strict=True))
