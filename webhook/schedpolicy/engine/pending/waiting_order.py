"""Finds, among any number of unschedulable classes, the one that would go first in each queue.

This repeats the order of `sort.py` in NumPy, since otherwise each pod's end would compare the keys of all that wait.
With 10,000 classes waiting, that takes 14 times as long (the case `room` in benchmarks/growth.py).
"""

from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.counters import Codes
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.queues import Application, Queue
from schedpolicy.engine.cache.units import unit_pods
from schedpolicy.engine.pending.entries import EquivalenceClass
from schedpolicy.engine.pending.sort import BEFORE_ALL, Order
from schedpolicy.engine.pending.table import Ranking, Table


class WaitingOrder:
    """Keeps the parts of `Order`'s keys as numbers. An application is ranked once, however many classes it has."""

    def __init__(self, cluster: Cluster, order: Order) -> None:
        self.table: Table[EquivalenceClass] = Table(np.int64)
        self._order = order
        self._queues: Codes[Queue] = Codes()
        self._apps: Codes[tuple[Application, bool]] = Codes()  # with whether its queue is fair
        self._quota = cluster.quota
        self._sorts: Codes[tuple[Queue, int, tuple[str, ...]]] = Codes()  # a queue, a priority and what is requested
        self._app_ranking, self._pod_ranking = Ranking(), Ranking()
        self._moved, self._moved_apps = order.moved.subscribe(), order.moved_apps.subscribe()
        self._resized = cluster.nodes.resized.subscribe()

    def add(self, group: EquivalenceClass) -> int:
        """Takes in a class that has begun to wait, and returns its row."""
        self._moved.mark(group)
        facts: dict[object, int] = {"queue": self._queues.acquire(group.queue)}
        facts["implicit"] = not group.queue.name and not group.queue.quota
        if (top := group.queue.quota) and top.guarantee:
            self._quota.refresh()
            unit = self._quota.would_be(unit_pods(group.head))
            if unit and unit.request:
                facts["sort"] = self._sorts.acquire((unit.queue, unit.priority, tuple(dict(unit.request))))
                facts |= {("request", index): min(amount, 2**62) for index, (_, amount) in enumerate(unit.request)}
                # The cover of a unit in line is not that of a newcomer. It is woken whenever that changes.
                if unit.covered_by and self._quota.place_of(group.head):
                    facts["depth"] = len(unit.covered_by.path)
                    facts["waited"] = int(unit.age - BEFORE_ALL) if unit.covered_by is unit.home else 0
        return self.table.add(group, facts)

    def remove(self, group: EquivalenceClass) -> None:
        row = self.table.rows[group]
        self._queues.release(int(self.table["queue"][row]))
        if sort := int(self.table["sort"][row]):
            self._sorts.release(sort)
        self._leave_app(row)
        self._pod_ranking.discard(row)
        self.table.remove(group)

    def refresh(self) -> None:
        """Copies the keys that have changed. `Order` must be up to date."""
        if not self.table.rows:
            self._moved.clear()
            self._moved_apps.clear()
            return
        if self._resized and self._resized.drain():
            self._moved_apps.mark_all(app for app, fair in self._apps.codes if fair and app.usage.total)
        for group in self._moved.drain():
            if (row := self.table.rows.get(group)) is not None:
                key, app = self._order.key_of(group), group.head.app
                code = self._apps.acquire((app, group.queue.spec.fair))
                self._leave_app(row)
                self.table["app"][row], self.table["priority"][row] = code, 2 * key.priority + key.ordinary
                self._pod_ranking.set(row, key.pod)
                self._moved_apps.mark(app)
        for app in self._moved_apps.drain():
            for fair in (False, True):
                if code := self._apps.codes.get((app, fair), 0):
                    self._app_ranking.set(code, self._order.app_key(app, fair))

    def firsts(self, rows: Numbers) -> list[EquivalenceClass]:
        """Of the classes in these rows, the first in each queue, unless another queue is sure to go before it."""
        if len(rows) > 1:
            apps = self._app_ranking.places.take(self.table["app"].take(rows)).astype(np.int64)
            turns = apps << 32 | self._pod_ranking.places.take(rows)
            queues, keep = self.table["queue"].take(rows), np.arange(len(rows))
            columns = [self.table["priority"].take(rows)]
            if self._sorts.codes:
                columns = [-self._depths(rows), *columns, self.table["waited"].take(rows)]
            for column in (*columns, turns):
                least, among, values = np.full(self._queues.width, 2**62), queues.take(keep), column.take(keep)
                np.minimum.at(least, among, values)
                keep = keep[values == least.take(among)]
            rows = rows.take(keep)
        return self._best_of_namespaces(rows) if len(rows) > 2 else self.classes(rows.tolist())

    def _best_of_namespaces(self, rows: Numbers) -> list[EquivalenceClass]:
        """Of one class in each queue, all those in SchedulingQueues, and the first of those in namespaces' queues."""
        implicit = self.table["implicit"].take(rows) > 0
        if np.count_nonzero(implicit) < 2:
            return self.classes(rows.tolist())
        priorities = self.table["priority"].take(rivals := rows[implicit])
        rivals = rivals[priorities == priorities.min()]
        best = min(self.classes(rivals.tolist()), key=self._order.namespace_key)
        return [best, *self.classes(rows[~implicit].tolist())]

    def classes(self, rows: Iterable[int]) -> list[EquivalenceClass]:
        return [self.table.items[row] for row in rows]

    def _depths(self, rows: Numbers) -> Numbers:
        """For each row, the depth of the lowest queue that would cover its next unit, or 0."""
        self._quota.refresh()
        depths, sorts = self.table["depth"].take(rows), self.table["sort"].take(rows)
        for code in np.unique(sorts[sorts > 0]).tolist():
            (own, priority, names), among = self._sorts.values[code], np.flatnonzero(sorts == code)
            for queue in takewhile(lambda queue: queue.quota is not queue, own.path):
                room = self._quota.headroom(queue, priority)
                if all(most := [min(room.get(name, 0), 2**62) for name in names]):
                    fits = [self.table["request", index].take(rows[among]) <= n for index, n in enumerate(most)]
                    depths[among] = np.maximum(depths[among], np.all(fits, axis=0) * len(queue.path))
                priority = queue.shows(priority)
        return depths

    def _leave_app(self, row: int) -> None:
        if (code := int(self.table["app"][row])) and self._apps.release(code):
            self._app_ranking.discard(code)
