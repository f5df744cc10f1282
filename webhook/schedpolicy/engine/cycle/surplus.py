"""Keeps a pod that relies on a guarantee from taking more devices than that guarantee covers.

A pending claim with `firstAvailable` or `All` counts as the least that it could get. What it gets beyond that is its
*surplus*. Judged by the least, a pod could reclaim a whole node with a guarantee of one device, and then lose it again
as a borrower, for ever. So such pods have several *standings*: each has the rights that some surplus would leave them,
and a limit that keeps the search for devices within that surplus. A nominee's surplus counts toward the cover.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from schedpolicy.engine.cache.devices import SurplusLimit
from schedpolicy.engine.cache.pods import PLACEHOLDER, Pod
from schedpolicy.engine.cache.quota import Quota
from schedpolicy.engine.preemption.laws import Preemptor

_MAX_SURPLUS = 2**24  # more devices than any cluster has


class Standing(NamedTuple):
    preemptor: Preemptor
    limit: SurplusLimit | None  # None if its rights hold whatever the members take


def open_ended(members: Sequence[Pod]) -> list[str]:
    """The resources that some guarantee lists, and of which the members may take more than they request."""
    names = (
        name
        for pod in members
        for each in pod.info.resolutions
        for name in each.open_ended
        if any(name in queue.guarantee for queue in pod.queue.path)
    )
    return sorted(set(names))


def standings(members: Sequence[Pod], quota: Quota, now: float) -> Iterator[Standing]:
    """Yields the members' standings, from the one with the most rights and the least surplus. Most pods have one."""
    first, names = members[0], open_ended(members)

    def taking(surplus: int) -> Preemptor:
        info = first.info._replace(request=tuple((name, surplus) for name in names))
        stand_in = Pod("", first.name, info, PLACEHOLDER)
        stand_in.queue, stand_in.app, stand_in.owner = first.queue, first.app, first
        return Preemptor([*members, stand_in], quota, now)

    preemptor, surplus = Preemptor(members, quota, now), 0
    while names and (queue := preemptor.relies_on()):
        amounts = range(min(max(queue.guarantee.get(name, 0) for name in names), _MAX_SURPLUS) + 2)
        surplus = bisect_left(amounts, True, surplus + 1, key=lambda each: taking(each).rights != preemptor.rights)
        if surplus >= len(amounts):
            break
        yield Standing(preemptor, SurplusLimit(frozenset(members), queue, dict.fromkeys(names, surplus - 1)))
        preemptor = taking(surplus)
    yield Standing(preemptor, None)
