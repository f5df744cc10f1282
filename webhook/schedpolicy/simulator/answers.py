"""What `explain` learns from the engine on a live cluster: who borrows, what is ahead, and when it should start."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from schedpolicy.api.names import QUEUE, Json
from schedpolicy.api.times import format_timestamp
from schedpolicy.engine.kinds import Unavailable
from schedpolicy.inspection.explain.queues import team_report
from schedpolicy.inspection.live import items_if_permitted
from schedpolicy.kube.client import Client
from schedpolicy.simulator.cluster import is_running, key_of
from schedpolicy.simulator.device_use import device_use
from schedpolicy.simulator.forecast import Snapshot, forecast
from schedpolicy.simulator.live import read_config, read_devices, read_snapshot
from schedpolicy.simulator.waiting import by_workload, in_line, outlook, row, waiting_rows, waits, workload_of

CPU_SECONDS_FOR_ALL = 1.5  # of the forecast for every waiting workload; one workload's may take longer


class Answers:
    """Reads the cluster once, and answers from that. Each answer is None if there is nothing to ask.

    A user who may not read the whole cluster gets the forecasts that the controller published in their namespace. With
    `available` false, there are none either.
    """

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace, self._notes = client, namespace, list[str]()
        self._config = read_config(client, self._notes)

    def cover(self, pods: Iterable[Json]) -> Json | None:
        """How many of the bound pods each queue's guarantee covers, and how many are borrowing."""
        bound = [pod for pod in pods if is_running(pod) and pod["spec"]["schedulerName"] == self._config.scheduler_name]
        if not bound or not self._has_guarantees():
            return None
        if not self._snapshot:
            return {"available": False}
        engine = self._snapshot.present.engine
        covers = Counter(cover.queue for pod in bound if (cover := engine.cover(pod["metadata"]["uid"])))
        if not covers:
            return None
        borrowing = covers.pop(None, 0)
        return {"available": True, "covered": dict(covers), "borrowing": borrowing}

    def for_pods(self, pods: Iterable[Json]) -> Json | None:
        """The outlook of those of one workload's pods that are pending."""
        if not (pending := [pod for pod in pods if self._waits(pod)]):
            return None
        if not (snapshot := self._snapshot):
            return self._published_for(pending)
        uids = {pod["metadata"]["uid"] for pod in pending}
        if not (own := [pod for pod in snapshot.pods if pod["metadata"]["uid"] in uids and self._waits(pod)]):
            return None  # they have started meanwhile
        keys, workloads = set(map(key_of, own)), set(map(workload_of, own))
        found = forecast(snapshot, keys)
        if _may_be_for_want_of_rights(snapshot, found.outlooks.values()):
            return self._published_for(pending)
        # Without the other pods, every node that it could ever use passes. Only pod affinity needs them.
        usable = set(snapshot.at_a_standstill(()).engine.feasible_nodes(own[0]))
        last = max((place for place, start in enumerate(found.order) if key_of(start.pod) in keys), default=0)
        ahead = [
            start.pod
            for start in found.order[:last]
            if (start.node in usable or not usable) and workload_of(start.pod) not in workloads
        ]
        line = {"queue": row(own)["queue"]} | in_line(own, snapshot.present.engine.places_in_line())
        return self._answer(snapshot) | outlook(found, keys) | line | {"ahead": list(map(row, by_workload(ahead)))}

    def for_queues(self) -> Json | None:
        """Every workload with pending pods, in the order in which they should start."""
        if not (snapshot := self._snapshot):
            return self._published()
        if not any(map(self._waits, snapshot.pods)):
            return None
        rows = waiting_rows(snapshot, CPU_SECONDS_FOR_ALL, self._notes)
        if _may_be_for_want_of_rights(snapshot, (each["outlook"] for each in rows)):
            return self._published() or {"available": False}
        return self._answer(snapshot) | {"waiting": rows}

    def devices(self) -> Json | None:
        """Where the cluster's devices are, as `device_use` tells it. None if the user may not read enough."""
        return device_use(self._snapshot.present, *read_devices(self._client)) if self._snapshot else None

    @cached_property
    def _snapshot(self) -> Snapshot | None:
        return read_snapshot(self._client, self._config, self._notes)

    def _published(self) -> Json | None:
        if not (report := team_report(self._client, self._namespace)):
            return {"available": False}
        return _as_answer(report) | {"waiting": report["waiting"]} if report["waiting"] else None

    def _published_for(self, pending: list[Json]) -> Json:
        """The published forecast of these pods' workload. Of a CronJob's several Jobs, it is the last one's."""
        workloads = set(map(workload_of, pending))
        if report := team_report(self._client, self._namespace):
            for each in reversed(report["waiting"]):
                if (each["namespace"], each["workload"]) in workloads:
                    return {**_as_answer(report), **each, "ahead": None}
        return {"available": False}

    def _has_guarantees(self) -> bool:
        queues = items_if_permitted(self._client, QUEUE) or ()
        return any(each.get("spec", {}).get("resources", {}).get("guaranteed") for each in queues)

    def _answer(self, snapshot: Snapshot) -> Json:
        return {"available": True, "at": format_timestamp(snapshot.now), "notes": self._notes}

    def _waits(self, pod: Json) -> bool:
        return waits(pod, self._config.scheduler_name)


def _may_be_for_want_of_rights(snapshot: Snapshot, outlooks: Iterable[str]) -> bool:
    """Whether a pod never starts in a forecast that lacks a kind. The engine has a pod wait for what it cannot read."""
    return Unavailable.FORBIDDEN in snapshot.availability.values() and "never" in outlooks


def _as_answer(report: Json) -> Json:
    return {"available": True, "at": report["at"], "notes": [f"This is as of {report['at']}.", *report["notes"]]}
