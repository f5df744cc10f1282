"""On which nodes some claims can be allocated. A result is kept, and only the nodes whose devices change are redone."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.devices import Stock
from schedpolicy.engine.cache.nodes import Memo
from schedpolicy.engine.objects.resource_claims import ClaimSpec, Option
from schedpolicy.engine.objects.resource_slices import Device, DeviceID, Draw, ResourceSlice
from schedpolicy.engine.plugins.dynamic_resources.inventory import Inventory, Matches
from schedpolicy.engine.plugins.dynamic_resources.ledger import Ledger, View
from schedpolicy.engine.plugins.dynamic_resources.search import (
    MAX_STEPS,
    Candidates,
    Choice,
    PastBound,
    Search,
    SelectorFailed,
    Slot,
)
from schedpolicy.engine.plugins.dynamic_resources.usage import Supply, consumption
from schedpolicy.engine.plugins.interface import Cluster, Numbers

# One pass over the nodes has this many steps, and this many more for each node, so that hard searches cannot add up.
FIRST_STEPS, STEPS_PER_NODE = 5 * MAX_STEPS, 200
_KEPT, _KEPT_BYTES = 128, 2**22  # the most answers that are kept, and the most that their claims' specs may take


class Verdict(IntEnum):
    LACKING = 0
    FITS = 1
    PAST_BOUND = 2
    SELECTOR_FAILS = 3


class Demand(NamedTuple):
    """Claims that are to be allocated together."""

    specs: tuple[ClaimSpec, ...]
    limits: tuple[tuple[str, int], ...] = ()  # the most devices of some classes

    @property
    def options(self) -> list[Option]:
        return [option for spec in self.specs for option in spec.options]


class Fit:
    """How a demand fares on each node, by row."""

    def __init__(self, size: int) -> None:
        self.verdicts: Numbers = np.zeros(size, np.int8)
        self.fallbacks: Numbers = np.zeros(size, np.int32)  # how many options of `firstAvailable` were passed over
        self.errors: dict[int, SelectorFailed] = {}
        self.clock = -1


class Fits:
    """Owns the inventory and the ledger, and answers from both where a demand fits.

    An answer is kept with the clock at which it was right. The clock moves whenever a device is taken or freed, and
    the answer is then redone only for the nodes that reach that device or one that shares its counters.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.inventory = Inventory(cluster.nodes)
        self.ledger = Ledger(cluster, self.inventory, self._note)
        self._cluster = cluster
        self._clock = 0
        self._changed: dict[ResourceSlice, int] = {}  # when a device of each was last taken or freed, the latest last
        self._fits: Memo[tuple[Demand, View], Fit] = cluster.nodes.memo(_KEPT)
        self._stocks: Memo[tuple[str, View], tuple[Stock, int]] = cluster.nodes.memo(_KEPT)
        self._matches: Memo[Hashable, dict[ResourceSlice, Matches]] = Memo(_KEPT)
        self._kept_bytes = 0  # of the specs that the keys of those may keep alive

    @property
    def view(self) -> View:
        return View.LATER if self._cluster.later else View.NOW

    def forget(self) -> None:
        """Drops every answer, as after a change to a slice, a class or a taint rule."""
        self._kept_bytes = 0
        for each in (self._fits, self._stocks, self._matches, self._changed):
            each.clear()

    def fit(self, demand: Demand, view: View) -> Fit:
        """Judges the demand on every node. Only the nodes whose devices have changed since are searched again."""
        supply = self.ledger.supply(view)
        fit = self._fits.get((demand, view)) or self._new_fit(demand, view)
        if fit.clock == self._clock or (view is View.EMPTY and fit.clock >= 0):
            return fit
        layout, options, steps = self.inventory.layout(), demand.options, FIRST_STEPS
        tables = [self._matching(each.device_class, each.selectors) for each in options]
        if fit.clock < 0:
            rows: Iterable[int] = layout.slices
            if not options:
                fit.verdicts[:] = Verdict.FITS
        else:
            changed = (each for each in self._since(fit.clock) if any(each in table for table in tables))
            rows = {row for each in changed for row in layout.rows[each]}
        known: dict[Hashable, tuple[Verdict, int, SelectorFailed | None]] = {}  # for nodes that reach the same slices
        for row in rows:
            if (site := tuple(layout.slices[row])) not in known:
                steps += STEPS_PER_NODE
                allowed = min(steps, MAX_STEPS)
                search = Search(self._slots(demand, site, supply), supply, dict(demand.limits), allowed)
                known[site] = _judge(demand, search)
                steps -= allowed - max(search.steps, 0)
            fit.verdicts[row], fit.fallbacks[row], error = known[site]
            fit.errors.pop(row, None)
            if error:
                fit.errors[row] = error
        fit.clock = self._clock
        return fit

    def choose(
        self, demand: Demand, row: int, view: View, order: Callable[[Device], tuple[float, ...]] | None = None
    ) -> list[Choice] | None:
        """Returns an allocation on one node. With `order`, it tries the devices with the lowest keys first."""
        supply = self.ledger.supply(view)
        slots = self._slots(demand, self.inventory.layout().slices.get(row, ()), supply)
        if order:
            for slot in slots:
                slot.options[:] = [each._replace(devices=sorted(each.devices, key=order)) for each in slot.options]
        try:
            return Search(slots, supply, dict(demand.limits)).run()
        except (SelectorFailed, PastBound):
            return None

    def suitable(self, demand: Demand, row: int) -> set[Device]:
        """The devices that the node reaches, and that some request could take if they were free."""
        slots = self._slots(demand, self.inventory.layout().slices.get(row, ()), self.ledger.supply(View.EMPTY))
        return {device for slot in slots for each in slot.options if not each.option.admin for device in each.devices}

    def slices_for(self, spec: ClaimSpec) -> Iterator[ResourceSlice]:
        """The slices with a device that passes the selectors of one of the requests."""
        for option in spec.options:
            if option.device_class in self.inventory.classes:
                yield from self._matching(option.device_class, option.selectors)

    def passed_over(self, demand: Demand) -> set[str]:
        """Says why some devices that pass a request's selectors would not be given to it even if they were free."""
        pools, causes = self.inventory.pools, dict[Device, str]()
        for option in demand.options:
            for each, (devices, errors) in self._matching(option.device_class, option.selectors).items():
                taints = self.inventory.taints(each)
                for device in (device for device in devices if device not in errors):
                    if device.needs:
                        causes[device] = f"would need {device.needs}, which this scheduler does not support"
                    elif fault := pools[each.pool].fault:
                        causes[device] = f"are in a pool that {fault}"
                    elif device in taints and (taint := option.untolerated(taints[device])):
                        causes[device] = f"have the untolerated taint {quote(str(taint))}"
        return set(causes.values())

    def stock(self, device_class: str) -> Stock:
        """Counts the class's devices that belong to one node and have no taint, and those of them that are free."""
        view, size = self.view, self._cluster.nodes.size
        supply = self.ledger.supply(view)
        stock, clock = self._stocks.get((device_class, view)) or (Stock(np.zeros(size), np.zeros(size)), -1)
        if clock < self._clock:
            layout, table = self.inventory.layout(), self._matching(device_class, ())
            changed = table if clock < 0 else (each for each in self._since(clock) if each in table)
            for row in {row for each in changed if each.node for row in layout.rows[each]}:
                local = (each for each in layout.slices[row] if each.node and each in table)
                usable = [one for each in local for one in self._usable(each, table)]
                free = [one for one in usable if one.id not in supply.in_use]
                stock.total[row] = len(usable)
                stock.free[row] = sum([not one.counters or supply.covers(one.counters) for one in free])
            self._stocks.keep((device_class, view), (stock, self._clock))
        return stock

    def _usable(self, of: ResourceSlice, table: Mapping[ResourceSlice, Matches]) -> list[Device]:
        (devices, errors), taints = table[of], self.inventory.taints(of)
        return [one for one in devices if not (one.needs or one in errors or one in taints)]

    def _new_fit(self, demand: Demand, view: View) -> Fit:
        if self._kept_bytes > _KEPT_BYTES:
            self.forget()
        self._kept_bytes += sum(spec.size for spec in demand.specs)
        return self._fits.keep((demand, view), Fit(self._cluster.nodes.size))

    def _note(self, device: DeviceID) -> None:
        """Moves the clock for the slice of a device that was taken or freed, and for any that share its counters."""
        if found := self.inventory.slice_of.get(device):
            self._clock += 1
            affected = self.inventory.pools[found.pool].slices if self.inventory.drawn_by(device) else [found]
            for each in affected:
                self._changed.pop(each, None)
                self._changed[each] = self._clock

    def _since(self, clock: int) -> list[ResourceSlice]:
        return list(takewhile(lambda each: self._changed[each] > clock, reversed(self._changed)))

    def _matching(self, device_class: str, selectors: tuple[str, ...]) -> Mapping[ResourceSlice, Matches]:
        """Applies the class's selectors and these to every slice. Returns only the slices that have a match."""
        table = self._matches.get((device_class, selectors))
        if table is None:
            expressions = (*self.inventory.classes[device_class].selectors, *selectors)
            slices = (each for pool in self.inventory.pools.values() for each in pool.slices)
            found = {each: one for each in slices if (one := self.inventory.matching(each, expressions)).devices}
            table = self._matches.keep((device_class, selectors), found)
        return table

    def _slots(self, demand: Demand, slices: Collection[ResourceSlice], supply: Supply) -> list[Slot]:
        return [
            Slot(index, [self._candidates(option, slices, supply) for option in options])
            for index, spec in enumerate(demand.specs)
            for options in spec.requests
        ]

    def _candidates(self, option: Option, slices: Collection[ResourceSlice], supply: Supply) -> Candidates:
        """Finds the devices of these slices that the option could take. `All` gets every suitable one, or none."""
        table, pools = self._matching(option.device_class, option.selectors), self.inventory.pools
        devices, errors, draws, suitable = list[Device](), dict[Device, str](), dict[Device, Draw](), 0
        for each in slices:
            if each not in table or pools[each.pool].fault:
                continue
            matches, taints = table[each], self.inventory.taints(each)
            errors |= matches.errors
            for device in matches.devices:
                if device.shared or option.capacity:
                    if (draw := consumption(option, device)) is None or not supply.covers(draw):
                        continue
                    draws[device] = draw
                suitable += 1
                if _is_open(option, device, supply) and not (device in taints and option.untolerated(taints[device])):
                    devices.append(device)
        if option.number is None and errors:
            return Candidates(option, list(errors)[:1], errors, draws)
        if option.number is None and (len(devices) < suitable or any(pools[each.pool].fault for each in slices)):
            devices = []
        return Candidates(option, devices, errors, draws)


def _is_open(option: Option, device: Device, supply: Supply) -> bool:
    """Whether other claims leave the device, and the counters that it needs, to this option."""
    taken = device.id in supply.in_use.whole or (device.id in supply.in_use.shares and not device.shared)
    if device.needs or (taken and not option.admin):
        return False
    return not device.counters or supply.covers(supply.counters_for(device))


def _judge(demand: Demand, search: Search) -> tuple[Verdict, int, SelectorFailed | None]:
    """Runs a search. Returns its verdict, the number of options that it passed over, and any error."""
    try:
        choices = search.run()
    except SelectorFailed as error:
        return Verdict.SELECTOR_FAILS, 0, error.with_traceback(None)
    except PastBound:
        return Verdict.PAST_BOUND, 0, None
    if choices is None:
        return Verdict.LACKING, 0, None
    requests = (options for spec in demand.specs for options in spec.requests)
    return Verdict.FITS, sum(map(tuple.index, requests, (choice.option for choice in choices))), None
