"""Tells each team how its pods stand in their queues, in the status of its namespace's SchedulingSummary.

A team may read neither the queues nor other teams' pods, so the leading controller forecasts for all of them, and gives
each namespace only its own rows and the figures of the queues that its own pods are in.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from schedpolicy.api.names import QUEUE, SUMMARY, Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.config import Config
from schedpolicy.inspection import summary
from schedpolicy.inspection.explain.pod import queue_of
from schedpolicy.inspection.explain.queues import for_team, queue_facts
from schedpolicy.inspection.live import items_if_permitted
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.simulator.cluster import is_finished
from schedpolicy.simulator.live import TooManyPods, read_config, read_snapshot
from schedpolicy.simulator.waiting import waiting_rows, waits

log = logging.getLogger(__name__)

POLL_SECONDS = 3
REFRESH_SECONDS = 60  # after which a forecast is made again, though no queue and no pending pod has changed
REST = 10  # it pauses this many times as long as it has worked
CPU_SECONDS = 3  # for one forecast
MAX_PODS = 20_000  # in the cluster; with more, the controller would need too much memory for a forecast
MAX_ROWS = 200  # in one namespace


def keep_team_reports(client: Client, leading: Callable[[], bool]) -> None:
    """Returns when this replica no longer leads."""
    reports = None
    while leading():
        began = time.thread_time()
        try:
            reports = reports or TeamReports(client, leading)
            reports.refresh()
            pause = REST * (time.thread_time() - began)
        except ApiError as error:
            log.warning("cannot tell the teams about their queues", extra={"error": str(error)})
            reports, pause = None, 0 if error.transient else REFRESH_SECONDS
        time.sleep(max(POLL_SECONDS, pause))


class TeamReports:
    """Owns the summaries' statuses for one term of the Lease, and writes only those that have changed."""

    def __init__(self, client: Client, leading: Callable[[], bool]) -> None:
        self._client, self._leading = client, leading
        self._notes: list[str] = []
        self._config: Config = read_config(client, self._notes, client.namespace)
        self._written = {
            each["metadata"]["namespace"]: each["status"] | {"at": None}
            for each in items_if_permitted(client, SUMMARY) or ()
            if each.get("status")
        }
        self._seen: object = None  # the queues and the pending pods, as the last round found them
        self._expires = -math.inf
        self._wanted: dict[str, Json] = {}

    def refresh(self) -> None:
        """Works the statuses out again if anything has changed, and writes them. Raises ApiError."""
        queues = {each["metadata"]["name"]: queue_facts(each) for each in items_if_permitted(self._client, QUEUE) or ()}
        unbound = self._pods("spec.nodeName=")
        pending = {pod["metadata"]["uid"] for pod in unbound if waits(pod, self._config.scheduler_name)}
        seen = [queue | {"resourceHours": None} for queue in queues.values()], pending
        if seen != self._seen or time.monotonic() >= self._expires:
            self._wanted = self._statuses(queues, bool(pending))
            self._seen, self._expires = seen, time.monotonic() + REFRESH_SECONDS
        for name in self._wanted.keys() | self._written.keys():
            if self._wanted.get(name) != self._written.get(name) and self._leading():
                self._write(name, self._wanted.get(name))

    def _pods(self, *fields: str) -> Iterable[Json]:
        """The scheduler's pods, from the API server's cache."""
        selector = ",".join([f"spec.schedulerName={self._config.scheduler_name}", *fields])
        version = {"resourceVersion": "0"} if fields else {}  # which lists them all at once, so only for the few
        return self._client.items(path("Pod"), fieldSelector=selector, **version)

    def _statuses(self, queues: dict[str, Json], any_pending: bool) -> dict[str, Json]:
        if not queues and not any_pending:
            return {}
        used, rows, notes = defaultdict[str, set[str]](set), defaultdict[str, list[Json]](list), [*self._notes]
        for pod in self._pods():
            name = "" if is_finished(pod) else queue_of(pod) or ""
            if name in queues or waits(pod, self._config.scheduler_name):
                used[pod["metadata"]["namespace"]].update({name} & queues.keys())
        if any_pending:
            for row in self._waiting(notes):
                rows[row["namespace"]].append({field: value for field, value in row.items() if value is not None})
        return {
            namespace: {
                "at": None,
                "queues": [for_team(queues[name], namespace) for name in sorted(names)],
                "waiting": rows[namespace][:MAX_ROWS],
                "notes": notes
                + [f"Only the first {MAX_ROWS} workloads are listed."] * (len(rows[namespace]) > MAX_ROWS),
            }
            for namespace, names in used.items()
        }

    def _waiting(self, notes: list[str]) -> list[Json]:
        try:
            snapshot = read_snapshot(self._client, self._config, [], MAX_PODS)
        except TooManyPods:
            notes.append(f"There is no forecast, as the cluster has over {MAX_PODS:,} pods.")
            return []
        return waiting_rows(snapshot, CPU_SECONDS, notes) if snapshot else []

    def _write(self, namespace: str, status: Json | None) -> None:
        """Writes one status. A summary that is not there yet gets it in a later round, and stops no other."""
        stamped = status and status | {"at": format_timestamp(time.time())}
        try:
            self._client.patch(path(SUMMARY, namespace, summary.NAME, "status"), {"status": stamped})
        except ApiError as error:
            if error.transient:
                raise
            if status and error.status == 404:
                return
        if status:
            self._written[namespace] = status
        else:
            del self._written[namespace]
