"""Keeps the status of each policy and exception true to all of those, the namespaces, the classes and the time."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.controller import conditions, metrics
from schedpolicy.controller.conditions import Assessment, Condition
from schedpolicy.controller.gate_keeper import PENDING, GateKeeper, GateSettings
from schedpolicy.controller.pacing import work_for
from schedpolicy.controller.watches import Configurations, Watches
from schedpolicy.crds.validation import Problem
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.event_writer import Event, ObjectRef, Recorder
from schedpolicy.kube.paths import path
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.model import PolicyId
from schedpolicy.policy.status import StatusTracker
from schedpolicy.policy.store import RULE_KINDS, ObjectId, PolicyStore, StoreChange, Version

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.25
DEBOUNCE_SECONDS = 0.1  # changes come in bursts, and one pass serves a whole burst
PREDICT_SECONDS = 0.2  # for costly namespaces, between two looks at what has changed
RETRY_SECONDS = 1.0
WRITERS = 4


class _Stored(NamedTuple):
    """A policy or an exception as it was last seen or written."""

    version: Version
    problem: Problem | None  # why the webhook would refuse it; it may have been stored before the webhook was there
    resource_version: str
    status: Json


class StatusReconciler:
    """Is the only writer of the status of policies and exceptions, for one term of the Lease.

    Each pass works out every status anew, and writes those that differ from the stored ones. So a failed write or a
    missed pass loses nothing.
    """

    def __init__(
        self,
        client: Client,
        watches: Watches,
        configurations: Configurations,
        settings: GateSettings,
        recorder: Recorder,
        leading: Callable[[], bool],
        *,
        reports: bool,
    ) -> None:
        self._client, self._configurations, self._platform = client, configurations, settings.platform
        self._recorder, self._leading, self._reports = recorder, leading, reports
        self._feed = watches.subscribe(PolicyStore())
        self._gates = GateKeeper(client, watches, configurations, settings, leading, self._feed.filled.set)
        self._tracker = StatusTracker(self._feed.store, settings.scope)
        self._due = math.inf  # when an exception next comes within a week of its end, or reaches it
        self._stored: dict[ObjectId, _Stored] = {}
        self._turned_off: list[str] = []
        self._assessments: Mapping[PolicyId, Assessment] = {}
        self._risks: dict[ObjectId, str] = {}  # of the enforced policies, as their Events have them

    def assess(self, assessments: Mapping[PolicyId, Assessment]) -> None:
        """Takes all that the reports have finished, in the place of what they last gave. Any thread may call it."""
        if assessments != self._assessments:
            self._assessments = dict(assessments)
            self._feed.filled.set()

    def run(self) -> None:
        """Returns when this replica no longer leads."""
        filled = self._feed.filled
        self._configurations.listeners.append(filled.set)
        self._gates.start()
        try:
            while self._leading():
                work_for(PREDICT_SECONDS, self._predict)
                if not filled.wait(0 if self._tracker.busy else PAUSE_SECONDS) and time.time() < self._due:
                    continue
                time.sleep(DEBOUNCE_SECONDS)
                # A status drawn from half a list would call a conflict cured, or a class missing.
                if self._feed.connected and self._configurations.connected and not self._reconcile():
                    time.sleep(RETRY_SECONDS)
                    filled.set()
        finally:
            self._configurations.listeners.remove(filled.set)
            self._tracker.close()
            metrics.EXCEPTION_EXPIRY.values = metrics.ENFORCING.values = {}

    def _predict(self) -> bool:
        """Gives a costly namespace a slice, if there is one. Returns whether there was."""
        if (busy := self._tracker.busy) and self._tracker.advance():
            self._feed.filled.set()
        return busy

    def _reconcile(self) -> bool:
        """Takes in the changes, and writes the statuses that differ. Returns False if some must be tried again."""
        for change in self._feed.take():
            self._tracker.note(change)
            if change.id.kind in RULE_KINDS:
                self._observe(change)
        self._turned_off = self._configurations.turned_off()
        metrics.ENFORCING.values = {(): not self._turned_off}
        work_for(PREDICT_SECONDS, self._predict)
        now = time.time()
        self._tracker.set_time(now)
        wanted = self._policy_statuses(now) | self._exception_statuses(now)
        stale = {subject: status for subject, status in wanted.items() if status != self._stored[subject].status}
        with ThreadPoolExecutor(WRITERS) as pool:
            errors = list(filter(None, pool.map(self._write, stale, stale.values())))
        if errors:
            log.warning("cannot write policy status", extra={"policies": len(errors), "error": str(errors[0])})
        return not errors

    def _observe(self, change: StoreChange) -> None:
        known = self._stored.pop(change.id, None)
        if not (record := self._feed.store.records.get(change.id)):
            self._risks.pop(change.id, None)
            return
        if known and not change.matters:
            problem = known.problem
        elif change.id.kind == EXCEPTION:
            problem = record.value.invalid
        else:
            problem = next(iter(policy_problems(record.manifest, self._platform)), None)
        resource_version, status = record.manifest["metadata"]["resourceVersion"], record.manifest.get("status")
        self._stored[change.id] = _Stored(record.version, problem, resource_version, status or {})

    def _policy_statuses(self, now: float) -> dict[ObjectId, Json]:
        wanted = {}
        for policy_id, observed in self._tracker.statuses().items():
            subject, of_team = ObjectId(policy_id.kind, *policy_id), bool(policy_id.namespace)
            stored, assessed = self._stored[subject], self._assessments.get(policy_id)
            assessed = assessed if assessed and assessed.version == stored.version else None
            own = {"Conflicted": conditions.conflicted(observed.conflicts, complete=observed.complete, of_team=of_team)}
            if self._feed.store.index.policies[policy_id].enforcement == "enforce":
                self._warn_of_risks(subject, assessed)
            elif self._reports:
                own["SafeToEnforce"] = conditions.safe_to_enforce(assessed, stored.problem, own["Conflicted"])
            wanted[subject] = self._status(subject, now, own) | {"boundNamespaces": observed.bound_namespaces}
            # Until the reports have judged this version, the last count stands.
            if (violations := assessed.violations if assessed else stored.status.get("violations")) is not None:
                wanted[subject]["violations"] = violations
        return wanted

    def _exception_statuses(self, now: float) -> dict[ObjectId, Json]:
        wanted, ends, moments = {}, {}, [math.inf]
        for exception, has_policy, conflicts, complete in self._tracker.exception_statuses():
            subject, active = ObjectId(EXCEPTION, "", exception.name), conditions.active(exception, has_policy, now)
            own = {"Conflicted": conditions.conflicted(conflicts, complete=complete), "Active": active}
            wanted[subject] = self._status(subject, now, own) | {"state": "Active" if active.holds else active.reason}
            if exception.expires is not None:
                moments += (exception.expires - conditions.NOTICE_SECONDS, exception.expires)
                if active.holds:
                    ends[exception.name, exception.policy] = exception.expires
        self._due = min(moment for moment in moments if moment > now)
        metrics.EXCEPTION_EXPIRY.values = ends
        return wanted

    def _status(self, subject: ObjectId, now: float, own: dict[str, Condition]) -> Json:
        stored = self._stored[subject]
        ready = conditions.ready("exception" if subject.kind == EXCEPTION else "policy", stored.problem)
        if ready.holds and self._turned_off:
            ready = conditions.not_enforced(self._turned_off, self._configurations.name)
        elif ready.holds and self._gates.pending(subject, stored.version, stored.status):
            ready = PENDING
        listed = conditions.written({"Ready": ready, **own}, stored.status, stored.version[1], now)
        return {"observedGeneration": stored.version[1], "conditions": listed}

    def _warn_of_risks(self, subject: ObjectId, assessed: Assessment | None) -> None:
        """Writes an Event on an enforced policy whenever its risks become other ones."""
        if assessed and (risks := conditions.listed(assessed.risks)) != self._risks.get(subject, ""):
            self._risks[subject] = risks
            if risks:
                self._record(subject, "WorkloadsAtRisk", risks)

    def _write(self, subject: ObjectId, status: Json) -> ApiError | None:
        if not self._leading():
            return None
        stored = self._stored[subject]
        body = {"metadata": {"resourceVersion": stored.resource_version}, "status": status}
        try:
            written = self._client.patch(path(*subject, "status"), body, timeout=5)
        except ApiError as error:
            # If the object has changed or gone, the watch is about to say so.
            return None if error.status in (404, 409) else error
        self._stored[subject] = stored._replace(resource_version=written["metadata"]["resourceVersion"], status=status)
        if (notice := _notice(status)) and notice != _notice(stored.status):
            self._record(subject, *notice)
        return None

    def _record(self, subject: ObjectId, reason: str, message: str) -> None:
        about = ObjectRef.of(*subject, self._stored[subject].version[0])
        self._recorder.record(Event(about, reason, message), subject.namespace or f"/{subject.name}")


def _notice(status: Json) -> tuple[str, str] | None:
    """Returns the reason and message of an Event about an exception's end.

    They are taken from the status, so that a restart repeats none.
    """
    for condition in status.get("conditions", ()):
        if condition.get("reason") in (conditions.EXPIRES_SOON, conditions.EXPIRED):
            return f"Exception{condition['reason']}", condition.get("message", "")
    return None
