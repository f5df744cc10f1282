"""This scheduler's placed pods, as a table, so that a search need not visit each of them."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

import numpy as np

from schedpolicy.engine.cache.bands import Bands, PriorityBand, band_of
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import LEAVING, PENDING, RESERVED, Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS
from schedpolicy.engine.dirty import DirtySet


class VictimIndex:
    """Gives a slot to each pod that could be a victim, and keeps the facts that a search needs in columns by slot.

    A new pod gets its slot only when some pod does not fit, so call `refresh` before reading a column.
    """

    def __init__(self) -> None:
        self._bands = Bands()
        self.bands = self._bands.codes  # the code of each that has a pod here; 0 marks an empty slot
        self.leaving: Counter[PriorityBand] = Counter()  # terminating pods, which have no slot
        self.codes: Numbers = np.zeros(0, np.intp)
        self.rows: Numbers = np.zeros(0, np.intp)
        self.apps: Numbers = np.zeros(0, np.int64)  # the `id` of each pod's application
        self.costly_to_evict: Numbers = np.zeros(0, np.bool_)  # it is in a gang, or slow to terminate
        self.since: Numbers = np.zeros(0)
        self.ends: Numbers = np.zeros(0)  # infinity where the end is unknown, and NaN where the pod is not finite
        self._pods: list[Pod | None] = []
        self._requests: dict[str, Numbers] = {}
        self._spare_slots: list[int] = []
        self._fresh: DirtySet[Pod] = DirtySet()  # placed, and not yet given a slot

    def count(self, pod: Pod, sign: int) -> None:
        """Counts a pod in on its node, or with a negative sign out."""
        if pod.occupancy & LEAVING:
            adjust(self.leaving, band_of(pod), sign)
        elif sign > 0:
            self.admit(pod)
        elif pod.slot < 0:
            self._fresh.pop(pod, None)
        else:
            self._vacate(pod)

    def admit(self, pod: Pod) -> None:
        if pod.slot < 0 and pod.stage is not PENDING and pod.occupancy is not RESERVED:
            self._fresh.mark(pod)

    def reshape(self) -> None:
        self._bands.reshape()

    def samples(self, queues: Collection[Queue]) -> list[PriorityBand]:
        """One of each sort of band that the laws can tell apart, for a preemptor whose pods are in these queues."""
        self.refresh()
        return self._bands.samples(queues).bands

    def by_slot(self, values: Mapping[PriorityBand, int], queues: Collection[Queue] = ()) -> Numbers:
        """The value of each pod's band, and -1 elsewhere. With `queues`, only their `samples` need a value."""
        self.refresh()
        bands, by_code = self._bands.samples(queues)
        return np.array([*(values.get(band, -1) for band in bands), -1]).take(by_code).take(self.codes)

    def where(self, test: Callable[[PriorityBand], object], queues: Collection[Queue]) -> Mask:
        """The slots whose band passes the test. It may read only the band's view from a preemptor in these queues."""
        return self.by_slot({band: 0 for band in self.samples(queues) if test(band)}, queues) >= 0

    def pods(self, slots: Numbers) -> list[Pod]:
        return [pod for slot in slots.tolist() if (pod := self._pods[slot])]

    def requests(self, resource: str) -> Numbers:
        if resource not in self._requests:
            if len(self._requests) >= 16:
                self._requests.clear()
            self._requests[resource] = np.array([_requested(pod, resource) if pod else 0.0 for pod in self._pods])
        return self._requests[resource]

    def refresh(self) -> None:
        """Gives the new pods their slots, and fills in their columns."""
        if not self._fresh:
            return
        pods = self._fresh.drain()
        if len(pods) > len(self._spare_slots):
            self._grow(len(pods) + len(self._pods) // 4)
        slots = [self._spare_slots.pop() for _ in pods]
        for pod, slot in zip(pods, slots, strict=True):
            pod.slot, self._pods[slot] = slot, pod
        bands = list(map(band_of, pods))
        codes = {band: self._bands.acquire(band, count) for band, count in Counter(bands).items()}
        self.codes[slots] = [codes[band] for band in bands]
        self.rows[slots] = [pod.node.row if pod.node else 0 for pod in pods]
        self.apps[slots] = [id(pod.app) for pod in pods]
        self.costly_to_evict[slots] = [pod.gang is not None or pod.info.grace > MAX_GRACE_SECONDS for pod in pods]
        self.since[slots] = [pod.since for pod in pods]
        self.ends[slots] = [pod.end if pod.info.finite else np.nan for pod in pods]
        for resource, column in self._requests.items():
            column[slots] = [_requested(pod, resource) for pod in pods]

    def _vacate(self, pod: Pod) -> None:
        self._bands.release(int(self.codes[pod.slot]))
        self.codes[pod.slot], self._pods[pod.slot] = 0, None
        self._spare_slots.append(pod.slot)
        pod.slot = -1

    def _grow(self, more: int) -> None:
        self._spare_slots += reversed(range(len(self._pods), len(self._pods) + more))
        self._pods += [None] * more
        self.codes, self.rows = np.pad(self.codes, (0, more)), np.pad(self.rows, (0, more))
        self.apps, self.costly_to_evict = np.pad(self.apps, (0, more)), np.pad(self.costly_to_evict, (0, more))
        self.since, self.ends = np.pad(self.since, (0, more)), np.pad(self.ends, (0, more))
        self._requests = {resource: np.pad(column, (0, more)) for resource, column in self._requests.items()}


def _requested(pod: Pod, resource: str) -> float:
    for name, amount in pod.info.request:
        if name == resource:
            return float(amount)
    return 0.0
