"""The scheduler's Prometheus metrics. No label takes a value that a tenant can choose."""

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from schedpolicy.api.names import Json
from schedpolicy.api.quantity import milli
from schedpolicy.engine.decisions import Reason
from schedpolicy.scheduler.pod_status import UnboundPod
from schedpolicy.scheduler.views import StoredQueue

_PREFIX = "schedpolicy_scheduler"
MAX_NAMED_QUEUES = 200  # on waits and evictions; further queues count as "(other)"
_REASONS = {*Reason, "SchedulingGated"}
_QUEUE_GAUGES: dict[str, tuple[str, Callable[[StoredQueue], Json | None]]] = {
    "usage": ("What the placed pods of a queue and its descendants request.", lambda q: q.status.get("usage")),
    "borrowed": ("The usage that a queue's guarantee does not cover.", lambda q: q.status.get("borrowed")),
    "guaranteed": ("A queue's guarantee.", lambda q: q.resources.get("guaranteed")),
    "max": ("A queue's max.", lambda q: q.resources.get("max")),
}

BINDS = Counter(f"{_PREFIX}_binds", "Pods bound, and binds that failed.", ["result"])
BOUND, NOT_BOUND = BINDS.labels("bound"), BINDS.labels("failed")
PREEMPTIONS = Counter(f"{_PREFIX}_preemptions", "Preemption plans carried out, and those given up.", ["result"])
PREEMPTED, NOT_PREEMPTED = PREEMPTIONS.labels("done"), PREEMPTIONS.labels("abandoned")
EVICTIONS = Counter(f"{_PREFIX}_evictions", "Pods evicted.", ["reason", "queue"])
PLACED_BY_RETRY = Counter(f"{_PREFIX}_placed_by_retry", "Pods that only the periodic retry placed: no event woke them.")
DROPPED_WRITES = Counter(f"{_PREFIX}_dropped_writes", "Events and status changes that were given up.", ["backlog"])
INTERNAL_ERRORS = Counter(f"{_PREFIX}_internal_errors", "Unexpected exceptions. Each is logged with its traceback.")
POD_SECONDS = Histogram(
    f"{_PREFIX}_pod_wait_seconds",
    "From the replica's first sight of a pod to its bind.",
    ["queue"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60, 300, 1800),
)
EXTENDER_SECONDS = Histogram(f"{_PREFIX}_extender_seconds", "Calls to extenders.", ["extender", "verb"])
POD_SECONDS.labels("")  # so that it is there before the first bind

_named: set[str] = set()


def queue_label(queue: str) -> str:
    """Returns the label of a SchedulingQueue, which is empty for a pod in none."""
    if queue and len(_named) < MAX_NAMED_QUEUES:
        _named.add(queue)
    return queue if not queue or queue in _named else "(other)"


class Snapshot(NamedTuple):
    """What the gauges need of a leader's state."""

    pods: Iterable[UnboundPod]
    queues: Mapping[str, StoredQueue]
    waiting_writes: Mapping[str, int]


class SnapshotCollector(Collector):
    """Computes the gauges when they are scraped, so they cost nothing in between."""

    def __init__(self, snapshot: Callable[[], Snapshot | None], cache_ages: Callable[[], Mapping[str, float]]) -> None:
        self._snapshot, self._cache_ages = snapshot, cache_ages

    def collect(self) -> Iterator[Metric]:
        state = self._snapshot()
        yield GaugeMetricFamily(f"{_PREFIX}_leader", "1 on the replica that leads.", value=state is not None)
        ages = (((kind,), age) for kind, age in self._cache_ages().items())
        yield _family("cache_age_seconds", "Time since a watch last showed that it works.", ["kind"], ages)
        if state is None:
            return
        pending = collections.Counter(
            (pod.queue if pod.queue in state.queues else "", _reason(pod)) for pod in state.pods
        )
        yield _family("pending_pods", "Pods that wait to be bound.", ["queue", "reason"], pending.items())
        waiting = (((name,), size) for name, size in state.waiting_writes.items())
        yield _family("waiting_writes", "Events and status changes still to be written.", ["backlog"], waiting)
        yield from _queue_families(state.queues)


def _queue_families(queues: Mapping[str, StoredQueue]) -> Iterator[Metric]:
    # A tenant can put any name in a pod's requests, so a resource counts only if an administrator has named it.
    shown = {"cpu", "memory", "pods"}
    for queue in queues.values():
        shown.update(queue.resources.get("guaranteed") or (), queue.resources.get("max") or ())
    for gauge, (text, amounts) in _QUEUE_GAUGES.items():
        # The status omits what is unused, and a missing series would leave usage ÷ max without a value.
        unused = dict.fromkeys(shown, 0) if gauge == "usage" else {}
        family = _family(f"queue_{gauge}", text, ["queue", "resource"], ())
        for name, queue in queues.items():
            for resource, amount in (unused | (amounts(queue) or {})).items():
                if resource in shown:
                    with suppress(ValueError):  # a queue that was stored while the webhook was off
                        family.add_metric((name, resource), milli(amount) / 1000)
        yield family
    text = "What a queue and its descendants have used, with CPU in cores and memory in GiB, times hours."
    hours = CounterMetricFamily(f"{_PREFIX}_queue_resource_hours", text, labels=["queue", "resource"])
    for name, queue in queues.items():
        for resource, amount in (queue.status.get("resourceHours") or {}).items():
            if resource in shown:
                with suppress(ValueError):
                    hours.add_metric((name, resource), float(amount))
    yield hours


def _reason(pod: UnboundPod) -> str:
    condition = None if pod.binding else pod.wanted_condition or pod.condition
    return str(condition.reason) if condition and condition.reason in _REASONS else ""


def _family(
    name: str, text: str, labels: list[str], rows: Iterable[tuple[tuple[str, ...], float]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"{_PREFIX}_{name}", text, labels=labels)
    for values, value in rows:
        family.add_metric(values, value)
    return family
