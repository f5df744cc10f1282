"""Gives each subgroup of a gang, such as a pod set, a rack or zone of its own choosing.

1. The subgroups choose in turn, the largest first. Each takes the tightest domain that it fits by resources, and the
   room that it would use there is counted as gone. Subgroups within a subgroup choose within its domain.
2. The caller tries that layout with the real filters.
3. If that fails, it tries one in which no two share a domain, as a count by resources sees no port or claim.
4. From then on, the subgroup of the pod that did not fit, and the like ones after it, may not take that domain again,
   and all choose anew.

This is greedy, so it can miss a layout that exists.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import Node, Pod
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.placement.divisions import Division, Level, levels_of
from schedpolicy.engine.plugins.interface import Check
from schedpolicy.workloads.topology import Subgroup

# One search counts the room in all domains so many times for each subgroup, within these bounds.
LOOKS_FOR_EACH, FEWEST_LOOKS, MOST_LOOKS = 10, 500, 3000
MAX_LAYOUTS = 32

Rooms = Mapping[str, Numbers]  # by resource, the room on each node


class Layout:
    """The domain of each subgroup. It notes the last pod that asked, since a try ends at the pod that does not fit."""

    def __init__(self, chains: Mapping[Pod, Sequence[Subgroup]], checks: Mapping[Subgroup, Check]) -> None:
        self._chains, self.checks = chains, checks
        self.last: Subgroup | None = None

    def checks_for(self, pod: Pod) -> list[Check]:
        chosen = [each for each in self._chains.get(pod, ()) if each in self.checks]
        self.last = chosen[-1] if chosen else self.last
        return [self.checks[each] for each in chosen]


class _Draft(NamedTuple):
    """A layout in the making. It is never changed, so that a choice can be taken back."""

    room: Rooms  # with the victims gone, if there may be any
    free: Rooms  # without victims
    checks: Mapping[Subgroup, Check]
    taken: Mask  # the nodes in the domains of exclusive subgroups


class SubgroupSearch:
    """Finds layouts for the members of one attempt. It reads where other pods are only when it is made."""

    def __init__(
        self,
        framework: Framework,
        members: Sequence[Pod],
        chains: Mapping[Pod, Sequence[Subgroup]],
        previous: Mapping[Pod, Node],
    ) -> None:
        """Prepares the search. `chains` has each member's and spare's subgroups, the widest first."""
        self._framework, self._members, self._chains, self._previous = framework, members, chains, previous
        neighbours, namespace = framework.cluster.gangs.subgroup, members[0].info.namespace
        self._levels = {
            each: levels_of(each.topology, neighbours(namespace, each.name))
            for each in {each: None for chain in chains.values() for each in chain}
        }
        self._first = {each: pod for pod in reversed(members) for each in chains[pod]}
        self._barred: dict[Subgroup, Mask] = {}
        self._apart = False
        self._looks_left = min(FEWEST_LOOKS + LOOKS_FOR_EACH * len(self._levels), MOST_LOOKS)

    def layouts(self, within: Mask, room: Rooms, free: Rooms) -> Iterator[Layout]:
        """Yields layouts on these nodes that fit by resources. Ask for the next only after trying the one before."""
        start, self._barred, self._apart = _Draft(room, free, {}, within & False), {}, False
        for tries in range(MAX_LAYOUTS):
            if not (draft := self._lay_out(self._members, 0, within, start, False)):
                break
            yield (layout := Layout(self._chains, draft.checks))
            if not layout.last:
                return
            if not tries:
                self._apart = True
                if apart := self._lay_out(self._members, 0, within, start, False):
                    yield Layout(self._chains, apart.checks)
                self._apart = False
            order, request = list(draft.checks), self._first[layout.last].info.request
            for each in order[order.index(layout.last) :]:
                if each.topology == layout.last.topology and self._first[each].info.request == request:
                    self._barred[each] = self._barred.get(each, False) | draft.checks[layout.last].passes

    def nearest(self, within: Mask, room: Rooms) -> Layout:
        """A layout that need not fit, with each subgroup that fits nowhere in its roomiest domain."""
        self._barred, self._apart, self._looks_left = {}, False, MOST_LOOKS
        draft = self._lay_out(self._members, 0, within, _Draft(room, room, {}, within & False), True)
        assert draft is not None
        return Layout(self._chains, draft.checks)

    def _lay_out(self, pods: Sequence[Pod], depth: int, within: Mask, draft: _Draft, force: bool) -> _Draft | None:
        """Chooses for the pods' subgroups at this depth and below. With `force`, it never fails."""
        groups: dict[Subgroup | None, list[Pod]] = {}
        for pod in pods:
            groups.setdefault(chain[depth] if len(chain := self._chains[pod]) > depth else None, []).append(pod)
        others = groups.pop(None, [])
        for subgroup, own in sorted(groups.items(), key=lambda each: -len(each[1])):
            assert subgroup is not None
            if not (chosen := self._choose(subgroup, own, depth, within, draft, force)):
                return None
            draft = chosen
        if not depth:
            return draft
        room, fits = self._less(draft.room, others, within)
        free = room if draft.free is draft.room else self._less(draft.free, others, within)[0]
        return draft._replace(room=room, free=free) if fits or force else None

    def _choose(
        self, subgroup: Subgroup, pods: list[Pod], depth: int, within: Mask, draft: _Draft, force: bool
    ) -> _Draft | None:
        for check, forced in self._domains(subgroup, pods, within, draft, force):
            inside, after = within, draft
            if check:
                inside, after = within & check.passes, draft._replace(checks={**draft.checks, subgroup: check})
            if found := self._lay_out(pods, depth + 1, inside, after, forced):
                return found._replace(taken=found.taken | inside) if check and self._is_apart(subgroup, pods) else found
        return None

    def _domains(
        self, subgroup: Subgroup, pods: list[Pod], within: Mask, draft: _Draft, force: bool
    ) -> Iterator[tuple[Check | None, bool]]:
        """Yields the domains to try, or None for any node, each with whether it is the last resort of `force`."""
        required, preferred = self._levels[subgroup]
        if subgroup in draft.checks:  # its pods lie in several wider subgroups
            yield draft.checks[subgroup], force
            return
        allowed = within & ~draft.taken if self._is_apart(subgroup, pods) else within
        if subgroup in self._barred:
            allowed = allowed & ~self._barred[subgroup]
        choices: list[list[Level]] = [*([*required, level] for level in preferred), required]
        for levels in filter(None, choices):
            self._looks_left -= 1
            division = Division(self._framework, levels, allowed)
            places, copies = division.count(pods, draft.room.__getitem__)
            free = places if draft.free is draft.room else division.count(pods, draft.free.__getitem__)[0]
            for code in division.order(places >= len(pods), [-free, copies], self._previous.get(pods[0])):
                if self._looks_left <= 0:
                    break
                yield division.check(code), False
                self._looks_left -= 1
            if force and levels is required:
                yield division.check(int(copies.argmax())), True
        if not required:
            yield None, force

    def _is_apart(self, subgroup: Subgroup, pods: list[Pod]) -> bool:
        return subgroup.exclusive or (self._apart and subgroup == self._chains[pods[0]][-1])

    def _less(self, room: Rooms, pods: list[Pod], inside: Mask) -> tuple[Rooms, bool]:
        """The room that is left once as many of the pods as fit are on these nodes, and whether that is all of them."""
        left, fits = dict(room), True
        for alike in self._framework.kinds_of(pods):
            copies = np.where(inside, np.minimum(self._framework.copies(alike[0], left.__getitem__), len(alike)), 0)
            used = np.diff(np.minimum(np.cumsum(copies), len(alike)), prepend=0)
            fits = fits and used.sum() >= len(alike)
            left |= {name: left[name] - used * amount for name, amount in self._framework.demand(alike[0])}
        return left, fits
