"""The bands of the placed pods, and which of them the laws of preemption cannot tell apart for one preemptor.

Every queue has bands of its own, but from outside a queue only a few things about them show. So a preemptor judges
one sample of each sort, and its work does not grow with the number of queues. Without samples, a pending pod in
each of 200 queues costs 2.6 times as much, and in each of 1,000 queues 8 times (`queues` in benchmarks/growth.py).
"""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.counters import Codes
from schedpolicy.engine.cache.nodes import Numbers
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queues import Cover, Queue, seen_through
from schedpolicy.engine.dirty import DirtySet

_FEW = 24  # up to here, each band is its own sample
_DEPTH = 12  # and so is a band whose queue lies deeper


class PriorityBand(NamedTuple):
    """Pods that the laws of preemption treat alike."""

    queue: Queue
    priority: int
    cover: Cover | None = None
    shield: str = ""


def band_of(pod: Pod) -> PriorityBand:
    """The pod's band. An implicit queue has no offset, fence or guarantee, so all of them share their bands."""
    return PriorityBand(pod.queue.ranks_as, pod.info.priority, pod.cover, pod.info.shield)


class VictimView(NamedTuple):
    """A band as it looks from the lowest queue that it has in common with a preemptor.

    The laws read a victim only through this, so bands with equal views are judged alike.
    """

    priority: int  # of its pods, as the common queue sees it
    unit_priority: int  # likewise, of their units
    importance: tuple[int, int]  # of their units, as root sees it and then as it would without fences
    covered_below: bool  # a queue below the common one covers it
    covered_by: Queue | None  # or else the common queue does, or this one above it
    under_quota: bool  # it requests something that a guarantee lists
    tree: Queue | None  # the topmost queue of those with which it shares by quota
    shield: str


def view_of(band: PriorityBand, common: Queue) -> VictimView:
    """The band's view. A terminating pod, or one for which room is only saved up, is covered by nobody."""
    by, priority, under_quota = band.cover or Cover(None, band.priority)
    path = band.queue.path
    below, all_but_root = path[: path.index(common)], path[:-1]
    return VictimView(
        seen_through(below, band.priority),
        seen_through(below, priority),
        (seen_through(all_but_root, priority), priority + sum(queue.spec.offset for queue in all_but_root)),
        by in below,
        None if by in below else by,
        under_quota,
        band.queue.quota,
        band.shield,
    )


class Samples(NamedTuple):
    bands: list[PriorityBand]
    by_code: Numbers  # the index of each band's sample, and -1 for a code that is not in use


class Bands(Codes[PriorityBand]):
    """Gives each band in use a code, and keeps its `VictimView` from each of its ancestors as a number."""

    def __init__(self) -> None:
        super().__init__()
        # By depth below root, and by code: the `id` of the band's ancestor there, and how the band looks from it.
        self._ancestors: Numbers = np.zeros((_DEPTH, 0), np.int64)
        self._looks: Numbers = np.zeros((_DEPTH, 0), np.int64)
        self._known_looks: dict[Hashable, int] = {}
        self._unfiled: DirtySet[int] = DirtySet()
        self._latest: dict[tuple[Queue, ...], Samples] = {}

    def acquire(self, value: PriorityBand, times: int = 1) -> int:
        if value not in self.codes:
            self._latest.clear()
            self._unfiled.mark(super().acquire(value, 0))
        return super().acquire(value, times)

    def release(self, code: int) -> bool:
        if gone := super().release(code):
            self._latest.clear()
            self._unfiled.pop(code, None)
        return gone

    def reshape(self) -> None:
        """Works the views out again, since the queues have changed."""
        self._known_looks.clear()
        self._latest.clear()
        self._unfiled.mark_all(self.values)

    def samples(self, queues: Collection[Queue]) -> Samples:
        """One band of each sort that a preemptor can tell apart, if its pods are in these queues."""
        if (key := tuple(queues)) not in self._latest:
            codes = np.fromiter(self.values, np.intp, len(self.values))
            firsts = places = np.arange(len(codes))
            if len(codes) > _FEW and len(key) == 1:
                _, firsts, places = np.unique(self._sorts(key[0], codes), return_index=True, return_inverse=True)
            by_code = np.full(self.width, -1)
            by_code[codes] = places
            self._latest = {key: Samples([self.values[code] for code in codes[firsts].tolist()], by_code)}
        return self._latest[key]

    def _sorts(self, queue: Queue, codes: Numbers) -> Numbers:
        """Returns a number for each of these bands, which is equal for those that look alike from this queue."""
        self._file_new_bands()
        path = np.array([id(each) for each in reversed(queue.path)][:_DEPTH])
        common = (self._ancestors[: len(path), codes] == path[:, None]).sum(0) - 1
        sorts: Numbers = self._looks[common, codes] * _DEPTH + common
        return sorts

    def _file_new_bands(self) -> None:
        """Works out the ancestors and the views of the bands that are new."""
        if len(self._known_looks) > 2 * _DEPTH * len(self.values):
            self.reshape()
        if (more := self.width - self._looks.shape[1]) > 0:
            margins = (0, 0), (0, more + self.width // 4)
            self._ancestors, self._looks = np.pad(self._ancestors, margins), np.pad(self._looks, margins)
        for code in self._unfiled.drain():
            band, known = self.values[code], self._known_looks
            self._ancestors[:, code] = 0
            for depth, ancestor in enumerate(band.queue.path[::-1][:_DEPTH]):
                look = view_of(band, ancestor) if len(band.queue.path) <= _DEPTH else band
                self._ancestors[depth, code] = id(ancestor)
                self._looks[depth, code] = known.setdefault(look, len(known))
