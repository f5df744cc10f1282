"""Keeps the status of each policy and exception true to all of those, the namespaces, the classes and the time."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from schedpolicy.api.gates import LEASE
from schedpolicy.api.names import CLUSTER_POLICY, EXCEPTION, TEAM_POLICY, Json
from schedpolicy.controller import conditions, metrics
from schedpolicy.controller.conditions import Condition
from schedpolicy.controller.gates import PENDING, Gates, GateSettings
from schedpolicy.controller.inbox import Changes, Inbox, InboxHandler
from schedpolicy.crds.validation import Problem
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.events import Event, Recorder
from schedpolicy.kube.informer import Informer, Key
from schedpolicy.kube.leader_election import Lease
from schedpolicy.kube.paths import path
from schedpolicy.policy.analysis.status import StatusTracker
from schedpolicy.policy.analysis.validation import compile_exception, policy_problems
from schedpolicy.policy.model import PolicyId, compile_policy
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.objects.scope import Scope
from schedpolicy.policy.variables import Namespace

log = logging.getLogger(__name__)

KINDS = (CLUSTER_POLICY, TEAM_POLICY, EXCEPTION, "Namespace", "PriorityClass")
LEASE_SECONDS = 9
PAUSE_SECONDS = 0.25
DEBOUNCE_SECONDS = 0.1  # changes come in bursts, and one pass serves a whole burst
PREDICT_SECONDS = 0.2  # for costly namespaces, between two looks at what has changed
RETRY_SECONDS = 1.0
WRITERS = 4

Subject = tuple[str, Key]  # a policy or an exception, by its kind


class _Stored(NamedTuple):
    uid: str
    generation: int
    problem: Problem | None
    version: str
    status: Json


def keep_status(
    client: Client,
    namespace: str,
    scope: Scope,
    platform: Platform,
    gates: GateSettings,
    stop: threading.Event,
    reports: Callable[[Callable[[], bool]], None] | None,
) -> None:
    """Runs until `stop` is set. Of the replicas, the one that holds the Lease in `namespace` does the work."""
    lease = Lease(client, namespace, LEASE, lambda: None, LEASE_SECONDS).start()
    recorder = Recorder(client, "schedpolicy-controller")

    def leading() -> bool:
        return lease.held and not stop.is_set()

    if reports:
        threading.Thread(target=reports, args=(leading,), name="reports", daemon=True).start()
    while not stop.wait(PAUSE_SECONDS):
        try:
            if leading():
                _StatusReconciler(client, scope, platform, leading, recorder, gates).run()
        except Exception:  # this process also renews the certificate, which must go on
            log.exception("cannot keep the policies' status")
            stop.wait(LEASE_SECONDS)
    lease.release()


class _StatusReconciler:
    def __init__(
        self,
        client: Client,
        scope: Scope,
        platform: Platform,
        leading: Callable[[], bool],
        recorder: Recorder,
        gates: GateSettings,
    ) -> None:
        self._client, self._scope, self._platform, self._leading = client, scope, platform, leading
        self._recorder = recorder
        self._inbox = Inbox()
        self._gates = Gates(client, gates, leading, self._inbox.filled.set)
        self._tracker = StatusTracker()
        self._due = math.inf  # when an exception next comes within a week of its end, or reaches it
        self._classes: dict[str, PriorityClass] = {}
        self._stored: dict[Subject, _Stored] = {}

    def run(self) -> None:
        inbox = self._inbox
        informers = [
            Informer(self._client, kind, InboxHandler(inbox, kind), optional=kind == EXCEPTION).start()
            for kind in KINDS
        ]
        informers += (informer.start() for informer in self._gates.informers)
        try:
            while self._leading():
                if self._predict():
                    inbox.filled.set()
                if not inbox.filled.wait(0 if self._tracker.busy else PAUSE_SECONDS) and time.time() < self._due:
                    continue
                time.sleep(DEBOUNCE_SECONDS)
                # A status drawn from half a list would call a conflict cured, or a class missing.
                if all(informer.connected.is_set() for informer in informers):
                    self._observe(inbox.take())
                    self._gates.follow_chart()
                    self._predict()
                    if not self._publish():
                        time.sleep(RETRY_SECONDS)
                        inbox.filled.set()
        finally:
            self._gates.stop()
            for informer in informers:
                informer.stop()
            self._tracker.close()
            metrics.EXCEPTION_EXPIRY.values = {}

    def _predict(self) -> bool:
        """Works on the costly namespaces for a while. True if one is finished."""
        finished, deadline = False, time.monotonic() + PREDICT_SECONDS
        while self._tracker.busy and time.monotonic() < deadline:
            finished |= self._tracker.advance()
        return finished

    def _observe(self, changes: Changes) -> None:
        classes = dict(self._classes)
        for (kind, key), found in changes.items():
            if kind == "Namespace":
                namespace = Namespace.parse(found) if found else None
                seen = namespace and not self._scope.excludes_namespace(*namespace)
                self._tracker.set_namespace(key.name, namespace if seen else None)
            elif kind != "PriorityClass":
                self._observe_subject((kind, key), found)
            elif found:
                classes[key.name] = PriorityClass.parse(found)
            else:
                classes.pop(key.name, None)
        if classes != self._classes:
            self._classes = classes
            self._tracker.set_classes(Classes(classes.values()))

    def _observe_subject(self, subject: Subject, found: Json | None) -> None:
        known = self._stored.pop(subject, None)
        if not found:
            self._track(subject, None)
            return
        metadata = found["metadata"]
        identity = metadata["uid"], metadata["generation"]
        problem = known.problem if known and known[:2] == identity else self._track(subject, found)
        self._stored[subject] = _Stored(*identity, problem, metadata["resourceVersion"], _own_part(found))

    def _track(self, subject: Subject, found: Json | None) -> Problem | None:
        """Returns why the webhook would refuse the object, which may have been stored before the webhook was there."""
        kind, key = subject
        if kind == EXCEPTION:
            exception = compile_exception(found) if found else None
            self._tracker.set_exception(key.name, exception)
            return exception.invalid if exception else None
        self._tracker.set_policy(PolicyId(*key), compile_policy(found) if found else None)
        return next(iter(policy_problems(found, self._platform)), None) if found else None

    def _publish(self) -> bool:
        """Writes the statuses that differ from what is stored. False if some must be tried again."""
        now = time.time()
        self._tracker.set_time(now)
        wanted = self._policy_statuses(now) | self._exception_statuses(now)
        stale = {subject: status for subject, status in wanted.items() if status != self._stored[subject].status}
        with ThreadPoolExecutor(WRITERS) as pool:
            errors = list(filter(None, pool.map(self._write, stale, stale.values())))
        if errors:
            log.warning("cannot write policy status", extra={"policies": len(errors), "error": str(errors[0])})
        return not errors

    def _policy_statuses(self, now: float) -> dict[Subject, Json]:
        wanted = {}
        for policy_id, observed in self._tracker.statuses().items():
            subject = policy_id.kind, Key(*policy_id)
            clash = conditions.conflicted(
                observed.conflicts, complete=observed.complete, of_team=bool(policy_id.namespace)
            )
            wanted[subject] = self._status(
                subject, now, {"Conflicted": clash}, boundNamespaces=observed.bound_namespaces
            )
        return wanted

    def _exception_statuses(self, now: float) -> dict[Subject, Json]:
        wanted, ends, moments = {}, {}, [math.inf]
        for exception, has_policy, conflicts, complete in self._tracker.exception_statuses():
            subject, active = (EXCEPTION, Key("", exception.name)), conditions.active(exception, has_policy, now)
            own = {"Conflicted": conditions.conflicted(conflicts, complete=complete), "Active": active}
            wanted[subject] = self._status(subject, now, own, state="Active" if active.holds else active.reason)
            if exception.expires is not None:
                moments += (exception.expires - conditions.NOTICE_SECONDS, exception.expires)
                if active.holds:
                    ends[exception.name, exception.policy] = exception.expires
        self._due = min(moment for moment in moments if moment > now)
        metrics.EXCEPTION_EXPIRY.values = ends
        return wanted

    def _status(self, subject: Subject, now: float, own: dict[str, Condition], **fields: object) -> Json:
        stored = self._stored[subject]
        ready = conditions.ready("exception" if subject[0] == EXCEPTION else "policy", stored.problem)
        if ready.holds and self._gates.pending(subject, (stored.uid, stored.generation), stored.status):
            ready = PENDING
        listed = conditions.written({"Ready": ready, **own}, stored.status, stored.generation, now)
        return {"observedGeneration": stored.generation, **fields, "conditions": listed}

    def _write(self, subject: Subject, status: Json) -> ApiError | None:
        if not self._leading():
            return None
        (kind, key), stored = subject, self._stored[subject]
        body = {"metadata": {"resourceVersion": stored.version}, "status": status}
        try:
            written = self._client.patch(path(kind, *key, "status"), body, timeout=5)
        except ApiError as error:
            # If the object has changed or gone, the watch is about to say so.
            return None if error.status in (404, 409) else error
        self._stored[subject] = stored._replace(version=written["metadata"]["resourceVersion"], status=status)
        if (notice := _notice(status)) and notice != _notice(stored.status):
            self._recorder.record(Event(kind, *key, stored.uid, *notice), key.name)
        return None


def _own_part(found: Json) -> Json:
    """The reports keep `violations`."""
    return {field: value for field, value in (found.get("status") or {}).items() if field != "violations"}


def _notice(status: Json) -> tuple[str, str] | None:
    """The reason and message of an Event about an exception's end. As the status has them, a restart repeats none."""
    for condition in status.get("conditions", ()):
        if condition.get("reason") in (conditions.EXPIRES_SOON, conditions.EXPIRED):
            return f"Exception{condition['reason']}", condition.get("message", "")
    return None
