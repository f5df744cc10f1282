"""The devices of each pool's newest generation, where they can be reached, and which of them selectors pass."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import Json
from schedpolicy.api.taints import Taint
from schedpolicy.engine.cache.counters import adjust, enrol_under
from schedpolicy.engine.cache.nodes import Memo, Nodes
from schedpolicy.engine.objects.resource_claims import Share, Use
from schedpolicy.engine.objects.resource_slices import (
    Device,
    DeviceClass,
    DeviceID,
    Draw,
    Meter,
    PoolName,
    ResourceSlice,
    TaintRule,
)
from schedpolicy.engine.plugins.dynamic_resources.selectors import DeviceSelector

# The selectors that are kept, with their verdicts, take about this many bytes. A few are kept whatever they take.
SELECTOR_BYTES, FEWEST_SELECTORS = 64 * 2**20, 16
_BYTES_TO_COMPILE, _BYTES_PER_CHARACTER, _BYTES_PER_VERDICT = 64 * 2**10, 300, 70


class Matches(NamedTuple):
    """Of one slice's devices, in order: those that pass some selectors, and those on which one fails."""

    devices: tuple[Device, ...]
    errors: dict[Device, str]


class Pool(NamedTuple):
    slices: tuple[ResourceSlice, ...]  # of its newest generation, each with one reach
    fault: str  # why nothing is allocated from it, after "a pool that"
    meters: Mapping[Meter, int]  # the whole of each counter, and of each capacity of a shared device
    partitions: tuple[Device, ...]  # the devices that use counters


class Layout(NamedTuple):
    """Which slices the nodes reach."""

    slices: dict[int, list[ResourceSlice]]  # by row, in the order in which they are searched
    rows: dict[ResourceSlice, list[int]]


class _Judged(NamedTuple):
    """A compiled selector, with its verdicts so far and an estimate of their size in bytes."""

    selector: DeviceSelector
    verdicts: WeakKeyDictionary[ResourceSlice, dict[Device, bool | str]]  # a text says why it fails
    size: int


class Inventory:
    """Owns the slices, the classes and the taint rules, and knows nothing of claims.

    Each class's number of devices is kept in the cluster's capacity, by which queues' shares are measured.
    """

    def __init__(self, nodes: Nodes) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.pools: dict[PoolName, Pool] = {}
        self.slice_of: dict[DeviceID, ResourceSlice] = {}
        self.by_node: dict[str, dict[ResourceSlice, None]] = {}  # under "", the slices that name no node
        self._nodes = nodes
        self._slices: dict[str, ResourceSlice] = {}
        self._published: dict[PoolName, dict[str, ResourceSlice]] = {}  # by pool, of every generation
        self._counters: dict[DeviceID, Draw] = {}  # of the devices that use any
        self._rules: dict[str, TaintRule] = {}
        self._taints: WeakKeyDictionary[ResourceSlice, dict[Device, list[Taint]]] = WeakKeyDictionary()
        self._layout: Memo[None, Layout] = nodes.memo(1)
        self._selectors: LRUCache[str, _Judged] = LRUCache(SELECTOR_BYTES, getsizeof=lambda each: each.size)
        self._counts: dict[str, Counter[PoolName]] = {}  # by class: how many devices each pool has

    def update_class(self, name: str, raw: Json | None) -> None:
        self.classes.pop(name, None)
        if raw is not None:
            self.classes[name] = DeviceClass.parse(raw)
        self._count(name, self.pools)
        self._taints.clear()

    def update_rule(self, name: str, raw: Json | None) -> None:
        self._rules.pop(name, None)
        if raw is not None and (rule := TaintRule.parse(raw)) and rule.taint.repels:
            self._rules[name] = rule
        self._taints.clear()

    def update_slice(self, name: str, raw: Json | None) -> set[str]:
        """Stores or forgets a slice. Returns the keys of `by_node` whose slices may have changed."""
        new = None if raw is None else ResourceSlice.parse(raw)
        if old := self._slices.pop(name, None):
            del self._published[old.pool][name]
        if new:
            self._slices[name] = self._published.setdefault(new.pool, {})[name] = new
        changed = set[str]()
        for key in {each.pool for each in (old, new) if each}:
            changed.update(self._gather(key))
            for device_class in self.classes:
                self._count(device_class, [key])
        self._layout.clear()
        return changed

    def layout(self) -> Layout:
        if found := self._layout.get(None):
            return found
        nodes, layout = self._nodes, Layout({}, {})
        for key in sorted(self.pools):
            for each in self.pools[key].slices:
                if each.node:
                    node = nodes.by_name.get(each.node)
                    layout.rows[each] = [node.row] if node and nodes.present[node.row] else []
                else:
                    layout.rows[each] = np.flatnonzero(nodes.matching(each.terms)).tolist()
                for row in layout.rows[each]:
                    layout.slices.setdefault(row, []).append(each)
        return self._layout.keep(None, layout)

    def matching(self, of: ResourceSlice, expressions: tuple[str, ...]) -> Matches:
        """Applies selectors to a slice. Each sees only the devices that passed those before it, and each just once."""
        devices, errors = of.devices, dict[Device, str]()
        for expression in expressions:
            selector, by_slice, _ = self._selectors.get(expression) or self._compile(expression)
            verdicts = by_slice.setdefault(of, {})
            asked = [each for each in devices if each not in errors]
            verdicts |= {each: selector.verdict(each) for each in asked if each not in verdicts}
            errors |= {each: why for each in asked if isinstance(why := verdicts[each], str)}
            devices = tuple(each for each in devices if each in errors or verdicts[each])
        return Matches(devices, errors)

    def taints(self, of: ResourceSlice) -> Mapping[Device, list[Taint]]:
        """The slice's tainted devices, each with its own taints and those of the rules."""
        if (found := self._taints.get(of)) is None:
            found = self._taints[of] = {device: list(device.taints) for device in of.devices if device.taints}
            for rule in self._rules.values():
                for device in self._selected(rule, of):
                    found.setdefault(device, []).append(rule.taint)
        return found

    def drawn_by(self, use: Use) -> Draw:
        """The meters that a use draws on, in the pool as it is now published."""
        if not isinstance(use, Share):
            return self._counters.get(use, ())
        return (*self._counters.get(use.device, ()), *use.consumed) if use.device in self.slice_of else ()

    def _selected(self, rule: TaintRule, of: ResourceSlice) -> list[Device]:
        if rule.driver not in (None, of.pool[0]) or rule.pool not in (None, of.pool[1]):
            return []
        if rule.device_class and rule.device_class not in self.classes:
            return []
        of_class = self.classes[rule.device_class].selectors if rule.device_class else ()
        devices, errors = self.matching(of, (*of_class, *rule.selectors))
        return [each for each in devices if each not in errors and rule.device in (None, each.id.name)]

    def _compile(self, expression: str) -> _Judged:
        size = _BYTES_TO_COMPILE + _BYTES_PER_CHARACTER * len(expression) + _BYTES_PER_VERDICT * len(self.slice_of)
        judged = _Judged(DeviceSelector(expression), WeakKeyDictionary(), min(size, SELECTOR_BYTES // FEWEST_SELECTORS))
        self._selectors[expression] = judged
        return judged

    def _count(self, device_class: str, pools: Iterable[PoolName]) -> None:
        """Counts the class's devices in these pools again, and corrects the cluster's capacity."""
        counts, found = self._counts.setdefault(device_class, Counter()), self.classes.get(device_class)
        capacity, resource = self._nodes.capacity, CLASS_RESOURCE + device_class
        for key in pools:
            pool = self.pools.get(key)
            matches = [self.matching(each, found.selectors) for each in pool.slices] if found and pool else []
            count = sum(len(each.devices) - len(each.errors) for each in matches)
            if change := count - counts[key]:
                adjust(counts, key, change)
                capacity[resource] = capacity.get(resource, 0) + change
                self._nodes.resized.publish(None)
        if not counts:
            del self._counts[device_class]
            capacity.pop(resource, None)

    def _gather(self, key: PoolName) -> list[str]:
        """Makes the pool anew from its slices. Returns the nodes of those that have come or gone."""
        before = self.pools.pop(key).slices if key in self.pools else ()
        for each in before:
            enrol_under(self.by_node, each.node, each, -1)
            for device in each.devices:
                self.slice_of.pop(device.id, None)
                self._counters.pop(device.id, None)
        if not (published := self._published[key]):
            del self._published[key]
            return [each.node for each in before]
        newest = max(each.generation for each in published.values())
        pool = self.pools[key] = _pool([each for _, each in sorted(published.items()) if each.generation == newest])
        for each in pool.slices:
            enrol_under(self.by_node, each.node, each, 1)
            self.slice_of |= dict.fromkeys([device.id for device in each.devices], each)
        self._counters |= {device.id: device.counters for device in pool.partitions}
        return [each.node for each in {*before} ^ {*pool.slices}]


def _pool(slices: list[ResourceSlice]) -> Pool:
    devices = [device for each in slices for device in each.devices]
    counters = dict(counter for each in slices for counter in each.counters)
    sets = [name for each in slices for name in {meter.holder for meter, _ in each.counters}]
    partitions = tuple(device for device in devices if device.counters)
    if len(slices) != slices[0].pool_size:
        fault = "is not yet published in full"
    elif len({device.id for device in devices}) < len(devices):
        fault = "names a device twice"
    elif len(set(sets)) < len(sets):
        fault = "names a counter set twice"
    elif any(meter not in counters for device in partitions for meter, _ in device.counters):
        fault = "lacks a counter that one of its devices uses"
    else:
        fault = ""
    capacities = {each.meter: each.total for device in devices for each in device.consumable}
    return Pool(
        tuple(part for each in slices for part in each.parts or [each]), fault, counters | capacities, partitions
    )
