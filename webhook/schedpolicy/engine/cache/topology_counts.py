"""Counts of placed pods by node and by topology domain, kept up to date as pods come and go.

Pods are counted under keys. A `Selection` counts the pods that it selects, from the first time it is asked about. Any
other key is a *mark* that a pod brings along: a host port, a claim, a disk, a term of its anti-affinity, or
the controller whose replica it is.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import chain, product
from typing import Generic, TypeVar

import numpy as np

from schedpolicy.api.selectors import Labels, Requirement
from schedpolicy.engine.cache.counters import enrol_under
from schedpolicy.engine.cache.nodes import Mask, Memo, Nodes, Numbers
from schedpolicy.engine.cache.pods import OCCUPANCY_BITS, Node, Occupancy, Pod
from schedpolicy.engine.objects.constraints import PodTerm, Selection
from schedpolicy.engine.objects.volumes import NO_VOLUMES

T = TypeVar("T", bound=Hashable)

Tally = dict[int, int]  # pods by `row << OCCUPANCY_BITS | occupancy`

_OCCUPANCIES = tuple(map(int, Occupancy))
_SPARE_SELECTIONS = 2048
_INDEXED_LABEL_KEYS = 64
_FEW_NAMESPACES, _FEW_PODS = 16, 100


@dataclass(frozen=True, slots=True, eq=False)
class Domains:
    """A division of the nodes by the value of a label. Nodes with the code 0 are in no domain."""

    codes: Numbers  # by row
    used: Numbers  # the codes that some node has
    width: int
    inside: Mask

    @classmethod
    def of(cls, codes: Numbers) -> "Domains":
        sizes = np.bincount(codes, minlength=1)
        return cls(codes, np.flatnonzero(sizes[1:]) + 1, len(sizes), codes != 0)


Shelf = tuple[str, str] | str | None  # a label, the key of one, or nothing that a pod must have


class SelectorIndex(Generic[T]):
    """Finds the few items whose selection could match a pod, by filing each under what it requires of one."""

    def __init__(self) -> None:
        self.items: dict[T, list[tuple[str | None, Shelf]]] = {}
        self._filed: dict[str | None, dict[Shelf, dict[T, None]]] = {}  # by namespace, and under None for any

    def add(self, item: T, selection: Selection) -> None:
        namespaces = _namespaces(selection)
        homes: list[str | None] = [None] if namespaces is None or len(namespaces) > _FEW_NAMESPACES else [*namespaces]

        def crowd(shelves: list[Shelf]) -> int:
            return sum(len(self._filed.get(home, {}).get(shelf, ())) for home in homes for shelf in shelves)

        choices: list[list[Shelf]] = [[(each.key, value) for value in each.values] for each in _with(selection, "In")]
        choices = choices or [[each.key] for each in _with(selection, "Exists")] or [[None]]
        self.items[item] = list(product(homes, min(choices, key=crowd)))
        for home, shelf in self.items[item]:
            self._filed.setdefault(home, {}).setdefault(shelf, {})[item] = None

    def remove(self, item: T) -> None:
        for home, shelf in self.items.pop(item):
            enrol_under(self._filed[home], shelf, item, -1)
            if not self._filed[home]:
                del self._filed[home]

    def candidates(self, namespace: str, labels: Labels) -> list[T]:
        """The items that could select a pod with these labels."""
        found: list[T] = []
        for home in (namespace, None):
            if shelves := self._filed.get(home):
                for shelf in (None, *labels, *labels.items()):
                    if shelf in shelves:
                        found += shelves[shelf]
        return found


class TopologyCounts:
    """Owns the counts of placed pods under each key, by node and by domain.

    A key's tally is always up to date. So is each array by domain that was made from it, until a node changes.
    """

    def __init__(self, nodes: Nodes) -> None:
        self.namespaces: dict[str, Labels] = {}
        self._nodes = nodes
        self._pods: dict[str, dict[Pod, None]] = {}  # by namespace
        self._by_label: dict[str, dict[str, dict[Pod, None]]] = {}
        self._tallies: dict[Hashable, Tally] = {}
        self._selections: SelectorIndex[Selection] = SelectorIndex()
        self._anti_affinities: SelectorIndex[PodTerm] = SelectorIndex()
        self._sweep_at = _SPARE_SELECTIONS
        self._counts: Memo[Hashable, dict[tuple[Domains, int], Numbers]] = nodes.memo(1024)
        self._domains: Memo[Hashable, Domains] = nodes.memo(256)

    def selects(self, selection: Selection, pod: Pod) -> bool:
        info = pod.info
        for matcher in selection:  # noqa: SIM110 (a generator takes twice as long)
            if not matcher.matches(info.namespace, info.labels, self.namespaces):
                return False
        return True

    def keys_of(self, pod: Pod) -> list[Hashable]:
        """Every key under which the pod is counted."""
        info = pod.info
        keys = list(info.constraints.marks)
        if info.volumes is not NO_VOLUMES:
            keys += (*info.volumes.claims, *info.volumes.disks)
        if self._selections.items:
            for selection in self._selections.candidates(info.namespace, info.labels):
                if self.selects(selection, pod):
                    keys.append(selection)
        return keys

    def replicas_key(self, pod: Pod) -> Hashable:
        """The mark of the pod and its fellow replicas, if they are spread by default. No pod waits on it."""
        info = pod.info
        if not info.replica or self._nodes.pack or info.constraints.hard_spread or info.constraints.soft_spread:
            return None
        return "replicas", info.namespace, info.controller

    def has(self, mark: Hashable) -> bool:
        return mark in self._tallies

    def is_on(self, mark: Hashable, node: Node) -> bool:
        """Whether a pod with the mark is on the node, terminating or not."""
        tally, row = self._tallies.get(mark, {}), node.row << OCCUPANCY_BITS
        return not tally.keys().isdisjoint(map(row.__or__, _OCCUPANCIES))

    def repelling(self, pod: Pod) -> list[PodTerm]:
        """The terms of placed pods' required anti-affinity that select this pod."""
        if not self._anti_affinities.items:
            return []
        terms = self._anti_affinities.candidates(pod.info.namespace, pod.info.labels)
        return [term for term in terms if self.selects(term.selection, pod)]

    def domains(self, topology_key: str | None) -> Domains:
        """The nodes by their value of a label, or for None each on its own."""
        if found := self._domains.get(topology_key):
            return found
        nodes = self._nodes
        codes = np.arange(1, nodes.size + 1) if topology_key is None else nodes.label(topology_key).codes
        return self._domains.keep(topology_key, Domains.of(codes))

    def domains_within(self, topology_key: str, scope: Hashable, eligible: Callable[[], Mask]) -> Domains:
        """Divides only the eligible nodes by their value of a label. `scope` tells this choice of nodes from others."""
        if found := self._domains.get((topology_key, scope)):
            return found
        whole = self.domains(topology_key)
        codes = np.where(eligible(), whole.codes, 0)
        same = np.array_equal(codes, whole.codes)
        return self._domains.keep((topology_key, scope), whole if same else Domains.of(codes))

    def counts(self, key: Hashable, domains: Domains, occupancies: int) -> Numbers:
        """How many pods with one of these occupancies are counted under `key`, by the code of their domain."""
        views = self._counts.get(key)
        if views is None:
            views = self._counts.keep(key, {})
        counts = views.get((domains, occupancies))
        if counts is None:
            tally = self._tally(key)
            places, pods = np.fromiter(tally, np.intp, len(tally)), np.fromiter(tally.values(), np.intp, len(tally))
            weights = pods * (places & occupancies != 0)
            counts = np.bincount(domains.codes[places >> OCCUPANCY_BITS], weights, domains.width).astype(np.int32)
            counts[0] = 0
            if len(views) >= 16:
                views.clear()
            views[domains, occupancies] = counts
        return counts

    def around(self, key: Hashable, topology_key: str | None, occupancies: int) -> Numbers:
        """For each node, the number of such pods in its domain."""
        domains = self.domains(topology_key)
        return self.counts(key, domains, occupancies).take(domains.codes)

    def rows_with(self, mark: Hashable, occupancies: int) -> set[int]:
        return {place >> OCCUPANCY_BITS for place in self._tallies.get(mark, ()) if place & occupancies}

    def count(self, node: Node, pod: Pod, sign: int) -> None:
        """Adds the pod to the tally of each of its keys, or with a negative sign takes it out."""
        enrol_under(self._pods, pod.info.namespace, pod, sign)
        if self._by_label:
            for label in self._by_label.keys() & pod.info.labels.keys():
                enrol_under(self._by_label[label], pod.info.labels[label], pod, sign)
        place = node.row << OCCUPANCY_BITS | pod.occupancy
        keys = self.keys_of(pod)
        if replicas := self.replicas_key(pod):
            keys.append(replicas)
        for key in keys:
            tally = self._tallies.get(key)
            if tally is None:
                tally = self._tallies[key] = {}
                if isinstance(key, PodTerm):
                    self._anti_affinities.add(key, key.selection)
            if total := tally.get(place, 0) + sign:
                tally[place] = total
            else:
                del tally[place]
                if not tally and not isinstance(key, frozenset):
                    self._drop(key)
            for (domains, occupancies), counts in self._counts.get(key, {}).items():
                if occupancies & pod.occupancy and (code := domains.codes[node.row]):
                    counts[code] += sign

    def start_counting(self, selection: Selection) -> int:
        """Counts the pods of a selection from now on. Returns how many pods it had to look at."""
        self._selections.add(selection, selection)
        tally, groups = self._tallies.setdefault(selection, {}), self._possibly_selected(selection)
        for pod in chain.from_iterable(groups):
            if pod.node and self.selects(selection, pod):
                place = pod.node.row << OCCUPANCY_BITS | pod.occupancy
                tally[place] = tally.get(place, 0) + 1
        return sum(map(len, groups))

    def set_namespace(self, name: str, labels: Labels | None) -> list[Hashable]:
        """Stores a namespace's labels. Returns the selections and terms that may now select other pods."""
        old = self.namespaces.get(name)
        if old == labels:
            return []
        if labels is None:
            del self.namespaces[name]
        else:
            self.namespaces[name] = labels

        def is_affected(selection: Selection) -> bool:
            selectors = (matcher.namespace_selector for matcher in selection)
            return any(each and each.matches(old or {}) != each.matches(labels or {}) for each in selectors)

        affected = [*filter(is_affected, self._selections.items)]
        for selection in affected:
            self._drop(selection)
        return [*affected, *(term for term in self._anti_affinities.items if is_affected(term.selection))]

    @property
    def is_crowded(self) -> bool:
        """Whether many selections have been added since the last `sweep`."""
        return len(self._selections.items) > self._sweep_at

    def sweep(self, is_awaited: Callable[[Selection], bool]) -> None:
        """Stops counting the selections on which no pod waits."""
        for selection in [each for each in self._selections.items if not is_awaited(each)]:
            self._drop(selection)
        self._sweep_at = len(self._selections.items) + _SPARE_SELECTIONS

    def _drop(self, key: Hashable) -> None:
        del self._tallies[key]
        self._counts.pop(key, None)
        if isinstance(key, PodTerm):
            self._anti_affinities.remove(key)
        elif isinstance(key, frozenset):
            self._selections.remove(key)

    def _tally(self, key: Hashable) -> Tally:
        if isinstance(key, frozenset) and key not in self._tallies:
            self.start_counting(key)
        return self._tallies.get(key, {})

    def _possibly_selected(self, selection: Selection) -> list[dict[Pod, None]]:
        """Groups of pods that include all that the selection selects: its namespaces' pods, or those with its label."""
        namespaces = _namespaces(selection)
        choices = [[self._pods.get(name, {}) for name in (self._pods if namespaces is None else namespaces)]]
        if sum(map(len, choices[0])) > _FEW_PODS:
            choices += [
                [self._labelled(each.key).get(value, {}) for value in each.values] for each in _with(selection, "In")
            ]
        return min(choices, key=lambda groups: sum(map(len, groups)))

    def _labelled(self, key: str) -> dict[str, dict[Pod, None]]:
        """The pods by their value of a label. Only labels that selectors use are indexed."""
        if key not in self._by_label:
            if len(self._by_label) >= _INDEXED_LABEL_KEYS:
                del self._by_label[next(iter(self._by_label))]
            index = self._by_label[key] = {}
            for pod in chain.from_iterable(self._pods.values()):
                if (value := pod.info.labels.get(key)) is not None:
                    index.setdefault(value, {})[pod] = None
        return self._by_label[key]


def _with(selection: Selection, operator: str) -> list[Requirement]:
    return [each for matcher in selection for each in matcher.selector.requirements if each.operator == operator]


def _namespaces(selection: Selection) -> frozenset[str] | None:
    """The namespaces outside which the selection selects no pod, or None if it does not name them."""
    return min((each.namespaces for each in selection if each.namespace_selector is None), key=len, default=None)
