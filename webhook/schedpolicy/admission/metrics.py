"""The webhook's metrics. Each worker writes its own files, and a scrape of any worker adds them all up."""

import logging
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.multiprocess import MultiProcessCollector

from schedpolicy.policy.model import PolicyId

log = logging.getLogger(__name__)

# Bounds the label values: further SchedulingPolicies and namespaces count as "(other)", and team policies as "(team)".
MAX_NAMES = 200
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)

_REVIEWS = Counter("schedpolicy_reviews", "Admission reviews answered.", ["route", "outcome"])
_SECONDS = Histogram("schedpolicy_review_duration_seconds", "Time to answer a review.", ["route"], buckets=_BUCKETS)
_DECISIONS = Counter("schedpolicy_policy_decisions", "What each policy did to pods.", ["policy", "outcome"])
_INTERNAL_ERRORS = Counter("schedpolicy_webhook_internal_errors", "Unexpected exceptions in the webhook.", ["step"])
_DENIALS = Counter("schedpolicy_denials", "Objects denied by policy, by their namespace.", ["tenant"])
CONFLICTS = Counter("schedpolicy_conflicts", "Pods denied by a conflict that an administrator must settle.")
TEAM_CONFLICTS = Counter("schedpolicy_team_conflicts", "Pods denied by a conflict with their team's own policy.")
DROPPED_EVENTS = Counter("schedpolicy_events_dropped", "Events not written, as a namespace had spent its budget.")
CACHE_AGE = Gauge(
    "schedpolicy_cache_age_seconds", "Time since a watch last worked.", ["kind"], multiprocess_mode="livemax"
)
GATE_LEASE_AGE = Gauge(
    "schedpolicy_gates_lease_age_seconds",
    "With gates on, the time since the controller that writes them renewed its Lease.",
    ["lease"],
    multiprocess_mode="livemin",
)
CERTIFICATE_EXPIRY = Gauge(
    "schedpolicy_certificate_expiry_timestamp_seconds",
    "When the serving certificate ends.",
    ["secret"],  # a gauge without labels would also be reported, as 0, by the process that forks the workers
    multiprocess_mode="livemin",
)

_named_policies: set[str] = set()
_named_namespaces: set[str] = set()


def registry() -> CollectorRegistry:
    every_worker = CollectorRegistry()
    MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
    return every_worker


def reviewed(route: str, outcome: str, seconds: float) -> None:
    """Counts and times a review that has been answered."""
    _REVIEWS.labels(route, outcome).inc()
    _SECONDS.labels(route).observe(seconds)


def internal_error(step: str, message: str, **fields: object) -> None:
    """Counts the exception that is being handled, and logs it with its traceback."""
    _INTERNAL_ERRORS.labels(step).inc()
    log.exception(message, extra=fields)


def decided(policies: Iterable[PolicyId], outcome: str) -> None:
    """Counts what these policies did to one object, once for each label."""
    for label in set(map(_label, policies)):
        _DECISIONS.labels(label, outcome).inc()


def denied(namespace: str) -> None:
    _DENIALS.labels(_bounded(namespace, _named_namespaces)).inc()


def _label(policy: PolicyId) -> str:
    return "(team)" if policy.namespace else _bounded(policy.name, _named_policies)


def _bounded(name: str, named: set[str]) -> str:
    if len(named) < MAX_NAMES:
        named.add(name)
    return name if name in named else "(other)"
