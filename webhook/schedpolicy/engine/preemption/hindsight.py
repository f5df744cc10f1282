"""Tells pods that could not preempt what would have let them. It goes by resources alone."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.bands import PriorityBand, view_of
from schedpolicy.engine.cache.nodes import Mask
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queue_tree import Overrun
from schedpolicy.engine.cache.queues import below_common, common_queue, seen_through
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.objects.pod_info import CRITICAL
from schedpolicy.engine.objects.requests import quantity, total_of
from schedpolicy.engine.preemption.candidates import PotentialVictims
from schedpolicy.engine.preemption.laws import Preemptor, is_covered_at, takes_back_guarantee
from schedpolicy.engine.preemption.victims import covered_pods

_NAMED = 2
_MAX_BANDS = 200  # looked through for borrowers, since advice is not worth a cost that grows with the queues


def spared(framework: Framework, members: Sequence[Pod], preemptor: Preemptor) -> Iterator[str]:
    """Names the pods that only a shield or their cover protects, if the preemptor would fit without them."""

    def is_shielded(band: PriorityBand) -> bool:
        return bool(band.shield and preemptor.ground(band)) and not preemptor.may_evict(band)

    def is_covered(band: PriorityBand) -> bool:
        own = preemptor.bands[0]
        victim = view_of(band, common_queue(own.queue, band.queue))
        higher = seen_through(below_common(own.queue, band.queue), own.priority) > victim.priority
        return victim.covered_below and not preemptor.ground(band) and (higher or preemptor.is_safe_from(band.queue))

    if pods := _in_the_way(framework, members, preemptor, is_shielded):
        yield from sorted(f"the {pod.info.shield} pod {pod.ref}" for pod in pods)
    elif pods := _in_the_way(framework, members, preemptor, is_covered):
        for by in dict.fromkeys(pod.cover.by for pod in pods if pod.cover and pod.cover.by):
            named = [pod for pod in pods if pod.cover and pod.cover.by is by and preemptor.is_covered]
            yield covered_pods(by, named)


def _in_the_way(
    framework: Framework, members: Sequence[Pod], preemptor: Preemptor, test: Callable[[PriorityBand], bool]
) -> list[Pod]:
    """A few of the pods whose band passes the test, if the preemptor would fit without them all."""
    index, queues = framework.cluster.victim_index, preemptor.queues
    if not preemptor.may_preempt or not any(map(test, index.samples(queues))):
        return []
    found = index.where(test, queues)
    if not _would_fit(framework, members, found | index.where(preemptor.may_evict, queues)):
        return []
    return index.pods(np.flatnonzero(found & framework.pipeline(members[0]).allowed.take(index.rows))[:_NAMED])


def guarantee_remarks(preemptor: Preemptor) -> Iterator[str]:
    """Says if the pods keep their place in their queue's guarantee, or would take the queue past it."""
    names = [name for name, _ in preemptor.need]
    path = preemptor.queues[0].path
    homes = (queue for queue in path if queue.quota not in (None, queue) and any(map(queue.guarantee.get, names)))
    if (home := next(homes, None)) is None:
        return
    if not is_covered_at(preemptor.cover, home):
        listed = ", ".join(f"{quantity(name, home.guarantee.get(name, 0))} {name}" for name in names)
        yield f"With it, queue {quote(home.name)} would be past its guarantee of {listed}"
    if preemptor.place:
        yield f"It keeps its place in the guarantee of queue {quote(home.name)}, ahead of later pods"


def quota_advice(framework: Framework, members: Sequence[Pod], overrun: Overrun | None = None) -> Iterator[str]:
    """Says so if the pods are within a guarantee that only `sharing: quota` would take back."""
    request = total_of(pod.info.request for pod in members)
    own = next((each for each in members[0].queue.path[:-1] if takes_back_guarantee(each, request)), None)
    if own is None or not all(pod.info.preempts for pod in members):
        return
    if overrun and overrun.queue not in own.path[1:]:
        return
    index = framework.cluster.victim_index
    index.refresh()
    borrowers = [
        band
        for band in islice(index.bands, _MAX_BANDS)
        if own not in band.queue.path and band.shield != CRITICAL and (not overrun or overrun.queue in band.queue.path)
        if own.quota is None or band.queue.quota is not own.quota
        if all(queue.share() > 1 for queue in below_common(band.queue, own))
    ]
    if borrowers and _would_fit(framework, members, index.by_slot(dict.fromkeys(borrowers, 0)) >= 0):
        top = max((common_queue(own, band.queue) for band in borrowers), key=lambda queue: len(queue.path))
        apart = (queue for band in borrowers for queue in (*band.queue.path, *own.path) if queue.spec.quota is False)
        top = next((queue for queue in apart if top in queue.path[1:]), top)  # its own setting would outweigh top's
        yield f"With sharing: quota on queue {quote(top.name)}, it would take back the guarantee of {quote(own.name)}"


def _would_fit(framework: Framework, members: Sequence[Pod], gone: Mask) -> bool:
    potential = PotentialVictims(framework.cluster, np.where(gone, 0, -1))
    return potential.could_hold(framework, members) >= len(members)
