"""Tells pods that could not preempt what would have let them. It goes by resources alone."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.bands import PriorityBand
from schedpolicy.engine.cache.nodes import Mask
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queue_tree import Overrun
from schedpolicy.engine.cache.queues import below_common, common_queue
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.objects.pod_info import CRITICAL
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.preemption.candidates import PotentialVictims
from schedpolicy.engine.preemption.laws import Preemptor, takes_back_guarantee

_NAMED = 2
_MAX_BANDS = 200  # looked through for borrowers, since advice is not worth a cost that grows with the queues


def spared(framework: Framework, members: Sequence[Pod], preemptor: Preemptor) -> Iterator[str]:
    """Names the shielded pods that the preemptor prevails over, if it would fit without them."""
    index, queues = framework.cluster.victim_index, preemptor.queues

    def is_shielded(band: PriorityBand) -> bool:
        return bool(band.shield and preemptor.ground(band)) and not preemptor.may_evict(band)

    if preemptor.may_preempt and any(map(is_shielded, index.samples(queues))):
        shielded = index.where(is_shielded, queues)
        if _would_fit(framework, members, shielded | index.where(preemptor.may_evict, queues)):
            slots = np.flatnonzero(shielded & framework.pipeline(members[0]).allowed.take(index.rows))
            yield from sorted(f"the {pod.info.shield} pod {pod.ref}" for pod in index.pods(slots[:_NAMED]))


def quota_advice(framework: Framework, members: Sequence[Pod], overrun: Overrun | None = None) -> Iterator[str]:
    """Says so if the pods are within a guarantee that only `sharing: quota` would take back."""
    request = total_of(pod.info.request for pod in members)
    own = next((each for each in members[0].queue.path[:-1] if takes_back_guarantee(each, request)), None)
    if own is None or own.quota or not all(pod.info.preempts for pod in members):
        return
    if overrun and overrun.queue not in own.path[1:]:
        return
    index = framework.cluster.victim_index
    index.refresh()
    borrowers = [
        band
        for band in islice(index.bands, _MAX_BANDS)
        if own not in band.queue.path and band.shield != CRITICAL and (not overrun or overrun.queue in band.queue.path)
        if all(queue.share() > 1 for queue in below_common(band.queue, own))
    ]
    if borrowers and _would_fit(framework, members, index.by_slot(dict.fromkeys(borrowers, 0)) >= 0):
        top = max((common_queue(own, band.queue) for band in borrowers), key=lambda queue: len(queue.path))
        yield f"With sharing: quota on queue {quote(top.name)}, it would take back the guarantee of {quote(own.name)}"


def _would_fit(framework: Framework, members: Sequence[Pod], gone: Mask) -> bool:
    potential = PotentialVictims(framework.cluster, np.where(gone, 0, -1))
    return potential.could_hold(framework, members) >= len(members)
