"""Under a max, lets only as many pods say `Unschedulable` as could run, since an autoscaler buys nodes for each.

The others say `QueueLimit`. Only the reason differs: they are tried, placed, and preempt like the rest.
"""

import math
from collections import Counter
from collections.abc import Callable

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import Gang, Pod
from schedpolicy.engine.cache.queue_tree import limited
from schedpolicy.engine.cache.queues import Queue, seen_through
from schedpolicy.engine.decisions import Reason
from schedpolicy.engine.dirty import AT_ONCE
from schedpolicy.engine.heap import Timers
from schedpolicy.engine.objects.requests import quantity, total_of

PATIENCE_SECONDS = 15 * 60.0  # after this long, no node is likely to come for a pod, so it stops using the allowance
_PODS_PER_SECOND = 5000  # gone through, for a queue with many
_FEW_PODS = 200


class Allowance:
    """Owns the reason of each pod that finds no node under a max, and writes it when the pod's turn changes."""

    def __init__(self, cluster: Cluster, write: Callable[[Pod, Reason, str], None]) -> None:
        self._write = write
        self._messages: dict[Queue, dict[Pod, str]] = {}  # by the topmost queue with a max
        self._queue_of: dict[Pod, Queue] = {}
        self._changed = cluster.usage_changed.subscribe()
        self._timers: Timers[Queue] = Timers()
        self._rest_until: dict[Queue, float] = {}

    def ask(self, pod: Pod, message: str) -> bool:
        """Takes in a pod that is Unschedulable. Returns whether its reason is now decided here."""
        top = next((queue for queue in reversed(pod.queue.path) if queue.spec.max), None)
        self.withdraw(pod)
        if top is None or pod.node:  # one with room kept for it counts against the max already
            return False
        self._queue_of[pod] = top
        self._messages.setdefault(top, {})[pod] = message
        self._changed.mark(top)
        return True

    def withdraw(self, pod: Pod) -> None:
        if top := self._queue_of.pop(pod, None):
            del self._messages[top][pod]
            self._changed.mark(top)

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._changed else self._timers.next()

    def reconcile(self, now: float) -> None:
        for top in {*self._changed.drain(), *self._timers.due(now)} & self._messages.keys():
            if not self._messages[top]:
                del self._messages[top]
                self._timers.discard(top)
                self._rest_until.pop(top, None)
            elif (rest := self._rest_until.get(top, 0.0)) > now:
                self._timers.set(top, rest)
            else:
                self._share_out(top, self._messages[top], now)

    def _share_out(self, top: Queue, messages: dict[Pod, str], now: float) -> None:
        """Goes through the units in turn, and lets each say `Unschedulable` if every max still has room for it."""
        granted: Counter[tuple[Queue, str]] = Counter()
        expiry = math.inf
        for unit in _units(sorted(messages, key=lambda pod: _turn(pod, top))):
            since = min((pod.asking_since for pod in unit if pod.asking_since is not None), default=now)
            counts, wanted = now < since + PATIENCE_SECONDS, Counter[tuple[Queue, str]]()
            if counts:
                for queue, members in limited(unit).items():
                    for name, amount in total_of(pod.info.request for pod in members).items():
                        wanted[queue, name] = amount
            full = next((key for key, amount in wanted.items() if granted[key] + amount > key[0].room(key[1])), None)
            for pod in unit:
                pod.asking_since = None if full else since
                if full:
                    self._write(pod, Reason.QUEUE_LIMIT, f"{_no_allowance(*full)}. Also, {messages[pod]}")
                else:
                    self._write(pod, Reason.UNSCHEDULABLE, messages[pod])
            if counts and not full:
                granted.update(wanted)
                expiry = min(expiry, since + PATIENCE_SECONDS)
        self._rest_until[top] = now + len(messages) / _PODS_PER_SECOND if len(messages) > _FEW_PODS else 0.0
        if expiry < math.inf and any(pod.asking_since is None for pod in messages):
            self._timers.set(top, expiry)
        else:
            self._timers.discard(top)


def _turn(pod: Pod, top: Queue) -> tuple[object, ...]:
    priority = seen_through(pod.queue.path[: pod.queue.path.index(top)], pod.info.priority)
    return -priority, pod.app.age, pod.app.key, -pod.info.priority, pod.info.created, pod.name


def _units(pods: list[Pod]) -> list[list[Pod]]:
    """Groups the pods, since what a gang lacks is allowed whole or not at all."""
    units: list[list[Pod]] = []
    minimums: dict[Gang, list[Pod]] = {}
    for pod in pods:
        if pod.gang in minimums and pod.gang and len(minimums[pod.gang]) < pod.gang.lacking:
            minimums[pod.gang].append(pod)
        else:
            units.append([pod])
            if pod.gang:
                minimums.setdefault(pod.gang, units[-1])
    return units


def _no_allowance(queue: Queue, resource: str) -> str:
    most = quantity(resource, queue.spec.max[resource])
    return f"the pods ahead of it would fill the max of {most} {resource} of queue {quote(queue.name)}"
