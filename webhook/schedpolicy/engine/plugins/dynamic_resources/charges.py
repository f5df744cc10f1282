"""What a pod's claims count toward its queue, as the resources `deviceclass.resource.kubernetes.io/CLASS`.

A placed pod counts with what it has. A pending one counts with the least that it could get, and the search for its
devices keeps whatever it takes beyond that within every max. A shared claim counts for just one of its pods.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.engine.cache.pods import ASSUMED, BOUND, LEAVING, PENDING
from schedpolicy.engine.objects.resource_claims import MAX_DEVICES
from schedpolicy.engine.plugins.dynamic_resources.ledger import Claim
from schedpolicy.engine.plugins.interface import Cluster, Pod


class Charges:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._payers: dict[Claim, set[Pod]] = {}  # of the shared claims, until one of their pods changes
        self._standings: dict[tuple[Claim, Pod], Hashable] = {}  # what those were worked out from
        self._uncounted: dict[Pod, Counter[str]] = {}  # by class: what a pod has been given beyond its request

    def of(self, pod: Pod, claims: Iterable[Claim]) -> Counter[str]:
        """By class."""
        placed, total = pod.stage in (ASSUMED, BOUND), Counter[str]()
        if placed:
            self._uncounted.pop(pod, None)
        for claim in claims:
            if claim.seen and (len(claim.users) == 1 or pod in self._payers_of(claim)):
                allocation = claim.allocation if placed else claim.seen.allocation
                total += claim.seen.spec.classes_of(allocation.results) if allocation else claim.seen.spec.least
        return total

    def reconsider(self, claim: Claim, pod: Pod) -> None:
        """This pod of it has come, gone or changed. Has the others resolved again that now pay, or no longer do."""
        standing = _staying_longest(pod), pod.stage, pod.gang
        if len(claim.users) > 1 and pod in claim.users and claim in self._payers:
            if self._standings.get((claim, pod)) == standing:
                return
            self._standings[claim, pod] = standing
        else:
            self._standings.pop((claim, pod), None)
        before = self._payers.pop(claim, None)
        if len(claim.users) > 1:
            after = self._payers_of(claim)
            changed = list(claim.users) if before is None else [each for each in before ^ after if each in claim.users]
        else:
            changed = list(claim.users) if before is not None else []
        for each in changed:
            self._cluster.unresolved.publish(each)

    def note(self, pod: Pod, given: Counter[str]) -> None:
        """What the search has found for the pod, which may be more than its request has."""
        request = dict(pod.info.request)
        if more := given - Counter({name: request.get(CLASS_RESOURCE + name, 0) for name in given}):
            self._uncounted[pod] = more

    def withdraw(self, pod: Pod) -> None:
        self._uncounted.pop(pod, None)

    def limits(self, pod: Pod, claims: Sequence[Claim]) -> tuple[tuple[str, int], ...]:
        """By class, the most that the search may take for these claims, where the pod's request does not settle it."""
        specs = [claim.seen.spec for claim in claims if claim.seen]
        doubtful = self._uncounted or any(spec.varies for spec in specs) or any(len(each.users) > 1 for each in claims)
        queues = [queue for queue in pod.queue.path if queue.spec.max] if doubtful and pod.stage is PENDING else []
        if not queues:
            return ()
        limits, others = [], max(pod.gang.lacking - 1, 0) if pod.gang else 0
        for name in sorted({option.device_class for spec in specs for options in spec.requests for option in options}):
            room = math.inf
            for queue in queues:
                uncounted = sum(more[name] for each, more in self._uncounted.items() if queue in each.queue.path)
                room = min(room, queue.room(CLASS_RESOURCE + name, self._cluster.later) - uncounted)
            # It leaves each member that its gang still lacks as much as the least that it needs itself.
            least = sum(each.seen.spec.least[name] for each in claims if each.seen and len(each.users) == 1)
            room = max(room - others * least, min(room, least), 0)
            if room < MAX_DEVICES * len(specs):
                limits.append((name, int(room)))
        return tuple(limits)

    def _payers_of(self, claim: Claim) -> set[Pod]:
        """Of its placed pods, the last that preemption would take. Without one, each that could be the first."""
        if claim not in self._payers:
            if placed := [pod for pod in claim.users if pod.stage in (ASSUMED, BOUND)]:
                self._payers[claim] = {min(placed, key=_staying_longest)}
            else:
                pending = [pod for pod in claim.users if pod.stage is PENDING]
                self._payers[claim] = set({pod.gang or pod: pod for pod in reversed(pending)}.values())
        return self._payers[claim]


def _staying_longest(pod: Pod) -> tuple[bool, int, float, str]:
    return bool(pod.occupancy & LEAVING), -pod.info.priority, pod.since, pod.name
