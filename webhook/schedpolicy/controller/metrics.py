"""The controller's Prometheus metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import REGISTRY, Counter, Gauge
from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.registry import Collector


class Snapshot(Collector):
    """A gauge whose series are all replaced at once, so that those of deleted objects go, and no scrape sees half."""

    def __init__(self, name: str, meaning: str, labels: Sequence[str]) -> None:
        self.values: Mapping[Any, float] = {}  # by a tuple of label values
        self._name, self._meaning, self._labels = name, meaning, labels
        REGISTRY.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._meaning, labels=self._labels)
        for labels, value in self.values.items():
            family.add_metric(labels, value)
        yield family


EXCEPTION_EXPIRY = Snapshot(
    "schedpolicy_exception_expiry_timestamp_seconds", "When an active exception ends.", ["exception", "policy"]
)
ENFORCING = Snapshot("schedpolicy_enforcing", "0 while a webhook configuration is gone, as after the off switch.", [])
GATES = Snapshot("schedpolicy_gates", "Webhook entries that were compiled from the policies.", [])
GATES_IN_USE = Snapshot("schedpolicy_gates_in_use", "0 if gates are on, but every pod calls the webhook.", [])
VIOLATIONS = Snapshot("schedpolicy_policy_violations", "The workloads that break a policy.", ["policy"])
PENDING_NAMESPACES = Snapshot("schedpolicy_report_pending_namespaces", "Namespaces that wait to be judged again.", [])
CA_EXPIRY = Gauge(
    "schedpolicy_ca_expiry_timestamp_seconds", "When the longest-lived authority in the Secret ends.", ["secret"]
)
INTERNAL_ERRORS = Counter(
    "schedpolicy_controller_internal_errors", "Unexpected exceptions. Each is logged with its traceback."
)
