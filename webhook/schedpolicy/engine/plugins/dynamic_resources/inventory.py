"""The devices of each pool's newest generation, where they can be reached, and which of them selectors pass."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import Json
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.nodes import Memo, Nodes
from schedpolicy.engine.objects.resource_slices import Device, DeviceClass, DeviceID, ResourceSlice
from schedpolicy.engine.plugins.dynamic_resources.selectors import DeviceSelector, SelectorError

MAX_SELECTORS = 256  # whose results are kept


class Matches(NamedTuple):
    """Of one slice's devices, in order: those that pass some selectors, and those on which one fails."""

    devices: tuple[Device, ...]
    errors: dict[Device, str]


class Pool(NamedTuple):
    slices: tuple[ResourceSlice, ...]  # of its newest generation
    complete: bool
    valid: bool  # no two devices have one name


class Layout(NamedTuple):
    """Which slices the nodes reach."""

    slices: dict[int, list[ResourceSlice]]  # by row, in the order in which they are searched
    rows: dict[ResourceSlice, list[int]]


class Inventory:
    def __init__(self, nodes: Nodes) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.pools: dict[tuple[str, str], Pool] = {}
        self.slice_of: dict[DeviceID, ResourceSlice] = {}
        self._nodes = nodes
        self._slices: dict[str, ResourceSlice] = {}
        self._published: dict[tuple[str, str], dict[str, ResourceSlice]] = {}  # by pool, of every generation
        self._layout: Memo[None, Layout] = nodes.memo(1)
        self._selectors: LRUCache[
            str, tuple[DeviceSelector, WeakKeyDictionary[ResourceSlice, dict[Device, bool | str]]]
        ]
        self._selectors = LRUCache(MAX_SELECTORS)
        self._counts: dict[str, Counter[tuple[str, str]]] = {}  # by class: how many devices each pool has

    def update_class(self, name: str, raw: Json | None) -> None:
        self.classes.pop(name, None)
        if raw is not None:
            self.classes[name] = DeviceClass.parse(raw)
        self._count(name, self.pools)

    def update_slice(self, name: str, raw: Json | None) -> None:
        new = None if raw is None else ResourceSlice.parse(raw)
        if old := self._slices.pop(name, None):
            del self._published[old.pool][name]
        if new:
            self._slices[name] = self._published.setdefault(new.pool, {})[name] = new
        for key in {each.pool for each in (old, new) if each}:
            self._gather(key)
            for device_class in self.classes:
                self._count(device_class, [key])
        self._layout.clear()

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
        """A selector sees only the devices that passed those before it, and each of them once."""
        devices, errors = of.devices, dict[Device, str]()
        for expression in expressions:
            if expression not in self._selectors:
                self._selectors[expression] = DeviceSelector(expression), WeakKeyDictionary()
            selector, by_slice = self._selectors[expression]
            verdicts = by_slice.setdefault(of, {})
            devices = tuple(_passing(selector, devices, verdicts, errors))
        return Matches(devices, errors)

    def _count(self, device_class: str, pools: Iterable[tuple[str, str]]) -> None:
        """Keeps the class's devices in the cluster's capacity, by which queues' shares are measured."""
        counts, found = self._counts.setdefault(device_class, Counter()), self.classes.get(device_class)
        capacity, resource = self._nodes.capacity, CLASS_RESOURCE + device_class
        for key in pools:
            slices = self.pools[key].slices if key in self.pools else ()
            matches = [self.matching(each, found.selectors) for each in slices] if found else []
            count = sum(len(each.devices) - len(each.errors) for each in matches)
            if change := count - counts[key]:
                adjust(counts, key, change)
                capacity[resource] = capacity.get(resource, 0) + change
                self._nodes.resized.publish(None)
        if not counts:
            del self._counts[device_class]
            capacity.pop(resource, None)

    def _gather(self, key: tuple[str, str]) -> None:
        for each in self.pools.pop(key).slices if key in self.pools else ():
            for device in each.devices:
                self.slice_of.pop(device.id, None)
        if not (published := self._published[key]):
            del self._published[key]
            return
        newest = max(each.generation for each in published.values())
        slices = tuple(published[name] for name in sorted(published) if published[name].generation == newest)
        homes = {device.id: each for each in slices for device in each.devices}
        self.slice_of |= homes
        valid = len(homes) == sum(len(each.devices) for each in slices)
        self.pools[key] = Pool(slices, len(slices) == slices[0].pool_size, valid)


def _passing(
    selector: DeviceSelector, devices: tuple[Device, ...], verdicts: dict[Device, bool | str], errors: dict[Device, str]
) -> Iterator[Device]:
    for device in devices:
        if device not in errors and device not in verdicts:
            try:
                verdicts[device] = selector.passes(device)
            except SelectorError as error:
                verdicts[device] = str(error)
        verdict = errors.get(device) or verdicts[device]
        if isinstance(verdict, str):
            errors[device] = verdict
        if verdict:
            yield device
