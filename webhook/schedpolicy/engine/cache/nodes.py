"""The nodes, as a table: each has a row, and a question about all of them is one operation on a NumPy column."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.api.taints import Taint
from schedpolicy.engine.cache.counters import Codes, adjust
from schedpolicy.engine.cache.devices import Devices
from schedpolicy.engine.cache.pods import TERMINATING, Node, Pod
from schedpolicy.engine.dirty import DirtySet, Feed
from schedpolicy.engine.heap import Heap
from schedpolicy.engine.objects.constraints import NodeRules
from schedpolicy.engine.objects.node_spec import ABSENT, NodeSpec
from schedpolicy.engine.objects.requests import Amounts

Mask = NDArray[np.bool_]  # by row
Numbers = NDArray[Any]

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

ZONE = "topology.kubernetes.io/zone"

_LARGEST = 2**63 - 1
_FEW_ZONES = 32  # up to here, a look at each zone costs less than one at each node
_NAME, _TAINTS = 0, 1  # the columns that are not labels


class Column:
    """One attribute of every node, with a small number for each value. 0 stands for none."""

    def __init__(self, size: int) -> None:
        self.codes: Numbers = np.zeros(size, np.intp)
        self._values: Codes[Any] = Codes()
        self.values = self._values.codes

    def replace(self, row: int, old: Hashable, new: Hashable) -> None:
        if old is not None:
            self._values.release(self.values[old])
        self.codes[row] = 0 if new is None else self._values.acquire(new)

    @property
    def width(self) -> int:
        """One more than the highest code."""
        return self._values.width

    def among(self, values: Iterable[Hashable]) -> Mask:
        wanted = np.zeros(self.width, np.bool_)
        wanted[[self.values[value] for value in values if value in self.values]] = True
        return wanted.take(self.codes)


class Memo(dict[K, V], Generic[K, V]):
    """Keeps results that hold until a node changes. It is emptied when it reaches its limit of keys."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def keep(self, key: K, value: V) -> V:
        if len(self) >= self._limit:
            self.clear()
        self[key] = value
        return value


class Nodes:
    """Owns the nodes, their rows, and the columns that are derived from them.

    A node keeps its row while it exists or any pod names it. A change only marks the node as stale, and the next
    question brings its cells and its place in the order up to date. A change to a node's own fields empties every memo.
    """

    def __init__(self, pack: bool) -> None:
        self.by_name: dict[str, Node] = {}
        self.by_row: list[Node | None] = []
        self.present: Mask = np.zeros(0, np.bool_)
        self.cordoned: Mask = np.zeros(0, np.bool_)
        self.capacity: Amounts = {}  # of the whole cluster
        self.resized: Feed[None] = Feed()  # the capacity has changed, and with it every dominant share
        self.devices = Devices()
        self.pack = pack
        self._spare_rows: list[int] = []
        self._label_keys: Counter[str] = Counter()
        self._columns: dict[str | int, Column] = {}
        self._room: dict[tuple[str, bool], Numbers] = {}
        self._loads: Numbers = np.zeros(0)
        self._revisions: Numbers = np.zeros(0, np.int64)
        self._zone_orders: dict[str | None, Heap[Node]] = defaultdict(Heap)
        self._heads: dict[str | None, tuple[object, Node]] = {}  # the first of each of those
        self._stale: DirtySet[Node] = DirtySet()
        self._memos: list[Memo[Any, Any]] = []
        self._masks: Memo[Hashable, Numbers] = self.memo(2048)

    @property
    def size(self) -> int:
        """The length of every column. Some rows are empty."""
        return len(self.by_row)

    @property
    def favours_room(self) -> bool:
        """Whether the best node is likely to have room, and stays the best when others are filtered out."""
        zones = self.zone_heads()
        return not (self.pack or self.devices.offered or (None in zones and len(zones) > 1))

    def memo(self, limit: int) -> Memo[Any, Any]:
        """Makes a memo that is emptied whenever a node changes."""
        self._memos.append(Memo(limit))
        return self._memos[-1]

    def at(self, row: int) -> Node:
        node = self.by_row[row]
        assert node is not None
        return node

    def names(self, mask: Mask) -> list[str]:
        return [self.at(row).name for row in np.flatnonzero(mask).tolist()]

    def mask_of(self, nodes: Iterable[Node | None]) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        mask[[node.row for node in nodes if node]] = True
        return mask

    # Changes

    def named(self, name: str) -> Node:
        """The node with this name. One that is not known gets a row, and counts as absent."""
        node = self.by_name.get(name)
        if node is None:
            if not self._spare_rows:
                self._grow()
            node = self.by_name[name] = Node(name, self._spare_rows.pop())
            self.by_row[node.row] = node
        return node

    def update(self, name: str, info: NodeSpec) -> bool:
        """Stores a node's fields. Returns whether anything that scheduling reads has changed."""
        node = self.named(name)
        old = node.info
        changed = info != old or (info is ABSENT) != (old is ABSENT)
        if changed:
            for sign, each in ((-1, old), (1, info)):
                for resource, amount in each.allocatable.items():
                    self.capacity[resource] = self.capacity.get(resource, 0) + sign * amount
                self.devices.offer(each.allocatable, sign)
                for key in each.labels:
                    adjust(self._label_keys, key, sign)
            keys: set[str | int] = {*old.labels, *info.labels, _NAME, _TAINTS}
            for column_key in keys & self._columns.keys():
                self._columns[column_key].replace(
                    node.row, _value(name, old, column_key), _value(name, info, column_key)
                )
                if isinstance(column_key, str) and column_key not in self._label_keys:
                    del self._columns[column_key]
            if old is not ABSENT and (order := self._zone_orders.get(zone := old.labels.get(ZONE))):
                order.discard(node)
                if order:
                    self._heads[zone] = order.first()
                else:
                    del self._zone_orders[zone], self._heads[zone]
            node.info = info
            self.present[node.row], self.cordoned[node.row] = info is not ABSENT, info.cordoned
            if info.allocatable != old.allocatable:
                self.resized.publish(None)
            self.touch(node)
            self.forget_results()
        self.release(node)
        return changed

    def release(self, node: Node) -> None:
        """Frees the row of a node that does not exist, once no pod names it."""
        if node.info is ABSENT and not node.pods and self.by_name.get(node.name) is node:
            self._refresh()
            del self.by_name[node.name]
            self.by_row[node.row] = None
            self._spare_rows.append(node.row)

    def charge(self, node: Node, pod: Pod, sign: int) -> None:
        """Adds the pod's request to the node's usage, `sign` times."""
        node.usage.add(pod.info.request, sign, pod.occupancy is TERMINATING)
        self.devices.charge(pod.info.request, sign)
        self._stale[node] = None

    def touch(self, node: Node) -> None:
        """Raises the node's revision, so that whatever was worked out about its pods is worked out again."""
        self._stale.mark(node)

    # Questions. The arrays that they return are shared: do not change them.

    def room(self, resource: str, later: bool = False) -> Numbers:
        """What each node has free of a resource, now or once the terminating pods are gone."""
        if self._stale:
            self._refresh()
        column = self._room.get((resource, later))
        if column is None:
            if not self.capacity.get(resource):
                return np.zeros(self.size, np.int64)
            free = [_clamped(node.room(resource, later)) if node else 0 for node in self.by_row]
            column = self._room[resource, later] = np.array(free, np.int64)
        return column

    def allocatable(self, resource: str) -> Numbers:
        def column() -> Numbers:
            return np.array([node.info.allocatable.get(resource, 0) if node else 0 for node in self.by_row], float)

        return self.remembered(("allocatable", resource), column)

    def revisions(self) -> Numbers:
        """A number for each node, which grows whenever the node or its pods change."""
        self._refresh()
        return self._revisions

    def label(self, key: str) -> Column:
        return self._column(key) if self._label_keys.get(key) else Column(self.size)

    def taints(self) -> Column:
        """The column of the nodes' taints. Its values are tuples."""
        return self._column(_TAINTS)

    def meeting(self, requirements: Iterable[Requirement]) -> Mask:
        """The nodes whose labels meet all the requirements."""
        mask = self.present.copy()
        for requirement in requirements:
            mask &= _accepted(self.label(requirement.key), requirement)
        return mask

    def matching(self, terms: tuple[NodeTerm, ...] | None) -> Mask:
        """The nodes that any of the terms selects. None selects all."""
        if terms is None:
            return self.present
        mask = np.zeros(self.size, np.bool_)
        for term in terms:
            if not term.empty:
                selected = self.meeting(term.expressions)
                for field in term.fields:
                    selected &= _accepted(self._column(_NAME), field)
                mask |= selected
        return mask

    def selected_by(self, rules: NodeRules) -> Mask:
        """The nodes that meet a pod's nodeSelector and required node affinity."""
        return self.remembered(("selected", rules), lambda: self.meeting(rules.selector) & self.matching(rules.terms))

    def untolerated(self, rules: NodeRules) -> dict[Taint, list[tuple[Taint, ...]]]:
        """The values of `taints()` that keep the pod off a node, under the first taint that does."""
        found: dict[Taint, list[tuple[Taint, ...]]] = {}
        for taints in self.taints().values:
            for taint in taints:
                if taint.repels and not rules.tolerates(taint):
                    found.setdefault(taint, []).append(taints)
                    break
        return found

    def remembered(self, key: Hashable, compute: Callable[[], Numbers]) -> Numbers:
        """A column that depends only on `key` and on the nodes' own fields, computed once until a node changes."""
        found = self._masks.get(key)
        return self._masks.keep(key, compute()) if found is None else found

    def first(self, mask: Mask) -> Node | None:
        """The first of these nodes by allocation, and then by name."""
        if self._stale:
            self._refresh()
        if 0 < len(self._heads) <= _FEW_ZONES:
            _, head = min(self._heads.values())
            if mask[head.row]:
                return head
        rows = mask.nonzero()[0]
        if not len(rows):
            return None
        loads = self._loads.take(rows)
        tied = rows[loads == loads[loads.argmin()]]  # `min` takes ten times as long
        return self.at(tied[self._name_ranks().take(tied).argmin()] if len(tied) > 1 else tied[0])

    def zone_heads(self) -> Mapping[str | None, tuple[object, Node]]:
        """The `first` node of each zone, and under None of those in none, each after a key that sorts them."""
        if self._stale:
            self._refresh()
        return self._heads

    def order_keys(self) -> list[Numbers]:
        """The order of `first` as columns to sort by, the most significant first."""
        self._refresh()
        return [self._loads, self._name_ranks()]

    def _name_ranks(self) -> Numbers:
        def ranks() -> Numbers:
            column = np.zeros(self.size, np.intp)
            column[[self.by_name[name].row for name in sorted(self.by_name)]] = np.arange(len(self.by_name))
            return column

        return self.remembered("name ranks", ranks)

    def _column(self, key: str | int) -> Column:
        column = self._columns.get(key)
        if column is None:
            column = self._columns[key] = Column(self.size)
            for node in self.by_name.values():
                column.replace(node.row, None, _value(node.name, node.info, key))
        return column

    def _refresh(self) -> None:
        for node in self._stale.drain():
            row = node.row
            for (resource, later), column in self._room.items():
                column[row] = _clamped(node.room(resource, later))
            self._revisions[row] += 1
            if node.info is not ABSENT:
                self._loads[row] = load = -node.load() if self.pack else node.load()
                order = self._zone_orders[zone := node.info.labels.get(ZONE)]
                order.set(node, (load, node.name))
                self._heads[zone] = order.first()

    def _grow(self) -> None:
        more = self.size // 8 + 8
        self._spare_rows += reversed(range(self.size, self.size + more))
        self.by_row += [None] * more
        self.present, self.cordoned = np.pad(self.present, (0, more)), np.pad(self.cordoned, (0, more))
        self._loads, self._revisions = np.pad(self._loads, (0, more)), np.pad(self._revisions, (0, more))
        self._room = {key: np.pad(column, (0, more)) for key, column in self._room.items()}
        for column in self._columns.values():
            column.codes = np.pad(column.codes, (0, more))
        self.forget_results()

    def forget_results(self) -> None:
        """Empties every memo."""
        for memo in self._memos:
            memo.clear()


def _value(name: str, info: NodeSpec, key: str | int) -> Hashable:
    if isinstance(key, str):
        return info.labels.get(key)
    if info is ABSENT:
        return None
    return name if key == _NAME else info.taints or None


def _accepted(column: Column, requirement: Requirement) -> Mask:
    match requirement.operator:
        case "In":
            return column.among(requirement.values)
        case "NotIn":
            return ~column.among(requirement.values)
        case "Exists":
            return np.not_equal(column.codes, 0)
        case "DoesNotExist":
            return np.equal(column.codes, 0)
    return column.among(value for value in column.values if requirement.accepts(value))


def _clamped(amount: int) -> int:
    return amount if -_LARGEST < amount < _LARGEST else _LARGEST if amount > 0 else -_LARGEST
