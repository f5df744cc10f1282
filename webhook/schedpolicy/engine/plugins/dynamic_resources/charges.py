"""What a pod's devices count toward its queue, as the resources `deviceclass.resource.kubernetes.io/CLASS`.

Where a class names an extended resource, each of its devices also counts as that, however the pod asked for it.
A placed pod counts with what it has. A pending one counts with the least that it could get, and the search for its
devices keeps whatever it takes beyond that within every max, and within any guarantee that it relies on. A shared claim
counts for just one of its pods.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.engine.cache.pods import LEAVING, PENDING, PLACED
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.objects.requests import Request, combined
from schedpolicy.engine.objects.resource_claims import MAX_DEVICES, ClaimSpec
from schedpolicy.engine.plugins.dynamic_resources.ledger import Claim
from schedpolicy.engine.plugins.interface import Cluster, Pod


class Charges:
    """Works out what each pod pays for, and keeps one payer for each shared claim."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._payers: dict[Claim, set[Pod]] = {}  # of the shared claims, until one of their pods changes
        self._standings: dict[tuple[Claim, Pod], Hashable] = {}  # what those were worked out from
        self._uncounted: dict[Pod, Counter[str]] = {}  # by class: what a pod has been given beyond its request

    def of(self, pod: Pod, claims: Iterable[Claim]) -> Request:
        """Returns what these claims, and the extended resources that classes serve, add to the pod's request."""
        placed, total, devices = pod.stage in PLACED, Counter[str](), self._cluster.nodes.devices
        if placed:
            self._uncounted.pop(pod, None)
        for claim in claims:
            if claim.seen and (len(claim.users) == 1 or pod in self._payers_of(claim)):
                allocation = claim.allocation if placed else claim.seen.allocation
                total += claim.seen.spec.classes_of(allocation.results) if allocation else claim.seen.spec.least
        claimed = tuple(sorted((CLASS_RESOURCE + name, count) for name, count in total.items()))
        if not devices.spellings:
            return claimed
        return combined(claimed, devices.other_spellings(claimed), devices.other_spellings(pod.info.own_request))

    def open_ended(self, pod: Pod, claims: Iterable[Claim]) -> tuple[str, ...]:
        """Returns the resources of which these claims may give a pending pod more than it counts with."""
        specs = (each.spec for each in claims if pod.stage is PENDING and each.seen and not each.seen.allocation)
        classes = {option.device_class for spec in specs if spec.varies for option in spec.options}
        return tuple(resource for name in sorted(classes) for resource in self._resources(name))

    def reconsider(self, claim: Claim, pod: Pod) -> None:
        """Works out who pays for a claim after this pod of it came, went or changed. Has those affected resolved."""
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

    def note(self, pod: Pod, claims: Sequence[Claim]) -> None:
        """Records what the search has found for these listed claims, which may be more than the pod's request has."""
        if not any(claim.spec.varies or len(claim.users) != 1 for claim in claims):
            return
        request, given = dict(pod.info.request), Counter[str]()
        for claim in claims:
            given += claim.spec.classes_of(claim.promise.results if claim.promise else ())
        if (limit := self._cluster.surplus_limit) and pod in limit.pods:
            beyond = given - sum((claim.spec.least for claim in claims), Counter[str]())
            pod.surplus = tuple((each, count) for name, count in beyond.items() for each in self._resources(name))
        given += Counter({name: self._extended(pod, name) for name in given})
        if more := given - Counter({name: request.get(CLASS_RESOURCE + name, 0) for name in given}):
            self._uncounted[pod] = more

    def withdraw(self, pod: Pod) -> None:
        """Forgets what `note` has recorded, since the pod no longer holds those devices."""
        self._uncounted.pop(pod, None)

    def limits(self, pod: Pod, claims: Sequence[Claim], draft: ClaimSpec | None) -> tuple[tuple[str, int], ...]:
        """Returns by class the most that the search may take, where the pod's request does not settle it.

        The search is for these listed claims, and for the claim that is drafted for the pod's extended resources.
        """
        specs = [claim.spec for claim in claims]
        doubtful = self._uncounted or any(spec.varies for spec in specs) or any(len(each.users) > 1 for each in claims)
        queues = [queue for queue in pod.queue.path if queue.spec.max] if doubtful and pod.stage is PENDING else []
        if not (queues or self._cluster.surplus_limit):
            return ()
        limits, others = [], max(pod.gang.lacking - 1, 0) if pod.gang else 0
        for name in sorted({option.device_class for spec in specs for option in spec.options}):
            room = math.inf
            for queue in queues:
                uncounted = self._uncounted_below(queue, name, self._uncounted)
                for resource in self._resources(name):
                    room = min(room, queue.room(resource, self._cluster.later) - uncounted)
            # It leaves each member that its gang still lacks as much as the least that it needs itself.
            least = sum(each.spec.least[name] for each in claims if len(each.users) == 1)
            extended = self._extended(pod, name)
            room = max(room - extended - others * (least + extended), min(room - extended, least), 0)
            room = min(room, sum(spec.least[name] for spec in specs) + self._surplus_left(pod, name))
            if room < MAX_DEVICES * len(specs):
                limits.append((name, int(room) + (draft.least[name] if draft else 0)))
        return tuple(limits)

    def _surplus_left(self, pod: Pod, device_class: str) -> float:
        """How many devices of the class the pod may take beyond the least, for the guarantee that it relies on."""
        limit = self._cluster.surplus_limit
        if not (limit and pod in limit.pods):
            return math.inf
        most = min(limit.amounts.get(resource, math.inf) for resource in self._resources(device_class))
        # Under quota, the limit already allows for the surplus of other nominees.
        rivals = [each for each in self._uncounted if each in limit.pods or not (each.cover and each.surplus)]
        return max(most - self._uncounted_below(limit.queue, device_class, rivals), 0)

    def _uncounted_below(self, queue: Queue, device_class: str, pods: Iterable[Pod]) -> int:
        return sum(self._uncounted[pod][device_class] for pod in pods if queue in pod.queue.path)

    def _resources(self, device_class: str) -> list[str]:
        """The names under which queues count the devices of the class."""
        spelling = self._cluster.nodes.devices.spellings.get(device_class)
        return [CLASS_RESOURCE + device_class, *filter(None, [spelling])]

    def _extended(self, pod: Pod, device_class: str) -> int:
        """How many devices of the class the pod requests as extended resources."""
        provided = self._cluster.nodes.devices.provided
        return sum(amount for name, amount in pod.info.own_request if provided.get(name) == device_class)

    def _payers_of(self, claim: Claim) -> set[Pod]:
        """Returns the pods that count a shared claim.

        That is the placed pod that preemption would take last, or without one, each pod that could be placed first.
        """
        if claim not in self._payers:
            if placed := [pod for pod in claim.users if pod.stage in PLACED]:
                self._payers[claim] = {min(placed, key=_staying_longest)}
            else:
                pending = [pod for pod in claim.users if pod.stage is PENDING]
                self._payers[claim] = set({pod.gang or pod: pod for pod in reversed(pending)}.values())
        return self._payers[claim]


def _staying_longest(pod: Pod) -> tuple[bool, int, float, str]:
    return bool(pod.occupancy & LEAVING), -pod.info.priority, pod.since, pod.name
