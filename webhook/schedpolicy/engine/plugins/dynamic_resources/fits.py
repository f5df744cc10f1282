"""On which nodes some claims can be allocated. A result is kept, and only the nodes whose devices change are redone."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.devices import Stock
from schedpolicy.engine.cache.nodes import Memo
from schedpolicy.engine.objects.resource_claims import ClaimSpec, Option
from schedpolicy.engine.objects.resource_slices import Device, DeviceID, ResourceSlice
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
from schedpolicy.engine.plugins.interface import Cluster, Numbers

# One pass over the nodes has this many steps, and this many more for each node, so that hard searches cannot add up.
FIRST_STEPS, STEPS_PER_NODE = 5 * MAX_STEPS, 200
_KEPT = 128


class Verdict(IntEnum):
    LACKING = 0
    FITS = 1
    PAST_BOUND = 2
    SELECTOR_FAILS = 3


class Demand(NamedTuple):
    """Claims that are to be allocated together."""

    specs: tuple[ClaimSpec, ...]
    limits: tuple[tuple[str, int], ...] = ()  # the most devices of some classes


class Fit:
    """All of it is by row."""

    def __init__(self, size: int) -> None:
        self.verdicts: Numbers = np.zeros(size, np.int8)
        self.fallbacks: Numbers = np.zeros(size, np.int32)  # how many options of `firstAvailable` were passed over
        self.errors: dict[int, SelectorFailed] = {}
        self.clock = -1


class Fits:
    def __init__(self, cluster: Cluster) -> None:
        self.inventory, self.ledger = Inventory(cluster.nodes), Ledger(cluster, self._note)
        self._cluster = cluster
        self._clock = 0
        self._changed: dict[ResourceSlice, int] = {}  # when a device of each was last taken or freed, the latest last
        self._fits: Memo[tuple[Demand, View], Fit] = cluster.nodes.memo(_KEPT)
        self._stocks: Memo[tuple[str, View], tuple[Stock, int]] = cluster.nodes.memo(_KEPT)
        self._matches: Memo[Hashable, dict[ResourceSlice, Matches]] = Memo(_KEPT)

    @property
    def view(self) -> View:
        return View.LATER if self._cluster.later else View.NOW

    def forget(self) -> None:
        """After a change to a slice or a class."""
        for each in (self._fits, self._stocks, self._matches, self._changed):
            each.clear()

    def fit(self, demand: Demand, view: View) -> Fit:
        fit = self._fits.get((demand, view)) or self._fits.keep((demand, view), Fit(self._cluster.nodes.size))
        taken = self.ledger.taken(view)
        if fit.clock == self._clock or (view is View.EMPTY and fit.clock >= 0):
            return fit
        layout, options, steps = self.inventory.layout(), _options(demand), FIRST_STEPS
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
                search = Search(self._slots(demand, site, taken), dict(demand.limits), allowed := min(steps, MAX_STEPS))
                known[site] = _judge(demand, search)
                steps -= allowed - max(search.steps, 0)
            fit.verdicts[row], fit.fallbacks[row], error = known[site]
            fit.errors.pop(row, None)
            if error:
                fit.errors[row] = error
        fit.clock = self._clock
        return fit

    def choose(
        self, demand: Demand, row: int, taken: Collection[DeviceID], order: Callable[[Device], float] | None = None
    ) -> list[Choice] | None:
        slots = self._slots(demand, self.inventory.layout().slices.get(row, ()), taken)
        if order:
            for slot in slots:
                slot.options[:] = [each._replace(devices=sorted(each.devices, key=order)) for each in slot.options]
        try:
            return Search(slots, dict(demand.limits)).run()
        except (SelectorFailed, PastBound):
            return None

    def suitable(self, demand: Demand, row: int) -> set[DeviceID]:
        """The devices that the node reaches and that some request could take."""
        slots = self._slots(demand, self.inventory.layout().slices.get(row, ()), ())
        return {
            device.id for slot in slots for each in slot.options if not each.option.admin for device in each.devices
        }

    def passed_over(self, demand: Demand) -> Counter[str]:
        """How many devices pass a request's selectors but are never allocated, by cause."""
        pools, causes = self.inventory.pools, dict[Device, str]()
        for option in _options(demand):
            for each, (devices, errors) in self._matching(option.device_class, option.selectors).items():
                for device in (device for device in devices if device not in errors):
                    if device.needs:
                        causes[device] = f"would need {device.needs}, which this scheduler does not support"
                    elif not pools[each.pool].valid:
                        causes[device] = "are in a pool that names a device twice"
                    elif option.number is None and not pools[each.pool].complete:
                        causes[device] = "are in a pool that is not yet published in full"
        return Counter(causes.values())

    def stock(self, device_class: str) -> Stock:
        """Of the devices that belong to one node."""
        view, size = self.view, self._cluster.nodes.size
        taken = self.ledger.taken(view)
        stock, clock = self._stocks.get((device_class, view)) or (Stock(np.zeros(size), np.zeros(size)), -1)
        if clock < self._clock:
            layout, table = self.inventory.layout(), self._matching(device_class, ())
            changed = table if clock < 0 else (each for each in self._since(clock) if each in table)
            for row in {row for each in changed if each.node for row in layout.rows[each]}:
                local = [table[each] for each in layout.slices[row] if each.node and each in table]
                usable = [one.id for devices, errors in local for one in devices if not (one.needs or one in errors)]
                stock.total[row], stock.free[row] = len(usable), sum([each not in taken for each in usable])
            self._stocks.keep((device_class, view), (stock, self._clock))
        return stock

    def _note(self, device: DeviceID) -> None:
        if found := self.inventory.slice_of.get(device):
            self._clock += 1
            self._changed.pop(found, None)
            self._changed[found] = self._clock

    def _since(self, clock: int) -> list[ResourceSlice]:
        return list(takewhile(lambda each: self._changed[each] > clock, reversed(self._changed)))

    def _matching(self, device_class: str, selectors: tuple[str, ...]) -> Mapping[ResourceSlice, Matches]:
        """Only the slices that have a match."""
        table = self._matches.get((device_class, selectors))
        if table is None:
            inventory = self.inventory
            expressions = (*inventory.classes[device_class].selectors, *selectors)
            found = (
                (each, inventory.matching(each, expressions))
                for pool in inventory.pools.values()
                for each in pool.slices
            )
            table = self._matches.keep((device_class, selectors), {each: one for each, one in found if one.devices})
        return table

    def _slots(self, demand: Demand, slices: Collection[ResourceSlice], taken: Collection[DeviceID]) -> list[Slot]:
        return [
            Slot(index, [self._candidates(option, slices, taken) for option in options])
            for index, spec in enumerate(demand.specs)
            for options in spec.requests
        ]

    def _candidates(self, option: Option, slices: Collection[ResourceSlice], taken: Collection[DeviceID]) -> Candidates:
        table, pools = self._matching(option.device_class, option.selectors), self.inventory.pools
        matches = [table[each] for each in slices if each in table and pools[each.pool].valid]
        suitable = [device for each in matches for device in each.devices]
        devices = [each for each in suitable if not each.needs and (option.admin or each.id not in taken)]
        errors = {device: error for each in matches for device, error in each.errors.items()}
        if option.number is None and errors:
            devices = list(errors)[:1]
        elif option.number is None:
            certain = all(pools[each.pool].complete and pools[each.pool].valid for each in slices)
            devices = devices if certain and len(devices) == len(suitable) else []
        return Candidates(option, devices, errors)


def _options(demand: Demand) -> list[Option]:
    return [option for spec in demand.specs for options in spec.requests for option in options]


def _judge(demand: Demand, search: Search) -> tuple[Verdict, int, SelectorFailed | None]:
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
