"""Plays a cluster's present state forward, to tell in which order the pending pods start, and when."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Literal, NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.owners import controller_of
from schedpolicy.api.times import format_timestamp, parse_timestamp
from schedpolicy.engine.config import Config
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS, Bind, Decision, Evict, PodRef, Unschedulable
from schedpolicy.engine.kinds import Unavailable
from schedpolicy.simulator.cluster import Key, Simulation, is_finished, key_of, merge
from schedpolicy.simulator.timed import Run, TimedSimulation, Workload

MAX_STARTS = 20_000
OVERDUE_SECONDS = 120  # a pod that should have gone so long ago is stuck, and its end is not known

# known: deadlines give a time. unknown: it waits for pods that have none. never: their end would not help.
# expires: its own Job's deadline comes first. far: it lies beyond the simulation's limits.
Outlook = Literal["known", "unknown", "never", "expires", "far"]


@dataclass
class Snapshot:
    """All that the scheduler would know of a cluster at one moment."""

    config: Config
    now: float
    objects: list[Json]  # all that the engine reads, but the pods
    pods: list[Json]
    jobs: Mapping[str, Json]  # by uid
    availability: Mapping[str, Unavailable | None] = field(default_factory=dict)  # by kind, as a watch would report it

    def fill(self, simulation: Simulation) -> None:
        """Puts all but the pods into the simulation."""
        for each in self.objects:
            simulation.put(each)
        for kind, fault in self.availability.items():
            simulation.engine.set_availability(kind, fault)

    @cached_property
    def present(self) -> Simulation:
        """The cluster as it is, with the nominations that the engine reads back, and no new decision."""
        (simulation := self.at_a_standstill(self.pods)).settle()
        return simulation

    def at_a_standstill(self, pods: Collection[Json]) -> Simulation:
        """A simulation with these pods, in which the engine has not yet run."""
        simulation = Simulation(self.config, self.now)
        self.fill(simulation)
        for each in pods:
            simulation.put(each)
        return simulation


class Start(NamedTuple):
    pod: Json
    node: str
    time: float


class Forecast(NamedTuple):
    """When the pending pods should start, as far as that is known."""

    outlooks: dict[Key, Outlook]
    times: dict[Key, float]  # of those whose outlook is known
    order: list[Start]  # unless every outlook is known, its times are made up


def forecast(snapshot: Snapshot, wanted: Collection[Key], cpu_seconds: float = 20) -> Forecast:
    """Tells when these pending pods start, if nothing new arrives and each pod ends as late as its deadlines allow.

    1. Play the cluster forward with only the known ends. A pod that starts has a time.
    2. For the rest, play it again, and let the pods with no deadline end one after the other. That gives the order.

    What it has not reached after `cpu_seconds` is "far".
    """
    end = time.thread_time() + cpu_seconds
    sure = _Future(snapshot, guessing=False).play(wanted, end)
    times = {key: sure.starts[key].time for key in wanted if key in sure.starts}
    outlooks: dict[Key, Outlook] = dict.fromkeys(times, "known")
    order = sure.starts
    rest = [key for key in wanted if key not in times]
    if sure.stopped:
        outlooks |= dict.fromkeys(rest, "far")
    elif rest:
        guess = _Future(snapshot, guessing=True).play(wanted, end)
        order = guess.starts
        outlooks |= {key: "unknown" if key in order else guess.fate(key) for key in rest}
    return Forecast(outlooks, times, list(order.values()))


class _Future(TimedSimulation):
    """A timed simulation that begins with a real cluster's pods, and in which pods take their grace periods to stop."""

    def __init__(self, snapshot: Snapshot, guessing: bool) -> None:
        super().__init__(snapshot.config, snapshot.now)
        self.starts: dict[Key, Start] = {}  # each pod's first, in order
        self._guessing, self._last_guess = guessing, 0
        self._shortened: Collection[PodRef] = ()
        self._ending: set[Run] = set()  # those whose end is known
        snapshot.fill(self)
        self.add(self._workloads(snapshot))

    def play(self, wanted: Collection[Key], end: float) -> "_Future":
        """Runs until each wanted pod has started or ended, nothing more happens, or the thread's clock shows `end`."""
        left = list(wanted)
        while left and self.advance():
            for decision in self.engine.schedule(self.now):
                self.carry_out(decision)
            while left and (left[-1] in self.starts or self.runs[left[-1]][0].ended is not None):
                left.pop()
            if left and len(self.starts) > MAX_STARTS:
                self.stopped = f"more than {MAX_STARTS:,} pods start first"
            elif left and time.thread_time() > end:
                self.stopped = "the forecast takes too long"
        return self

    def fate(self, key: Key) -> Outlook:
        """The outlook of a pod that has not started."""
        return "expires" if self.runs[key][0].ended is not None else "far" if self.stopped else "never"

    def carry_out(self, decision: Decision) -> None:
        if isinstance(decision, Unschedulable):  # no one reads the message
            return
        self._shortened = decision.shortened if isinstance(decision, Evict) else ()
        super().carry_out(decision)
        if isinstance(decision, Bind):
            key = decision.pod[:2]
            start = Start(self.objects["Pod"][key], decision.node, self.now)
            self.starts.setdefault(key, start)

    def evict(self, victim: PodRef) -> None:
        key, pod = victim[:2], self.objects["Pod"][victim[:2]]
        grace = min(self.grace(pod), MAX_GRACE_SECONDS) if victim in self._shortened else self.grace(pod)
        if pod["metadata"].get("deletionTimestamp"):
            self.end_at(key, self.elapsed + grace, "Failed")
        else:
            self.patch("Pod", key, {"metadata": {"deletionTimestamp": format_timestamp(self.now + grace)}})
            self.unless_ended(key, self.elapsed + grace, partial(self.start_over, key))

    def grace(self, pod: Json) -> int:
        return int(pod["spec"].get("terminationGracePeriodSeconds", 30))

    def end_at(self, key: Key, seconds: float, phase: str, reason: str | None = None) -> None:
        if seconds > -OVERDUE_SECONDS:
            self._ending.add(self.runs[key][-1])
            super().end_at(key, seconds, phase, reason)

    def started(self, key: Key) -> None:
        super().started(key)
        pod = self.objects["Pod"][key]
        meant_to_end = pod["spec"].get("restartPolicy", "Always") != "Always" or "deletionTimestamp" in pod["metadata"]
        if self._guessing and meant_to_end:
            self._last_guess = max(self._last_guess, self.elapsed) + 1
            self.unless_ended(key, self._last_guess, partial(self._end_by_guess, key))

    def _end_by_guess(self, key: Key) -> None:
        run = self.runs[key][-1]
        if run not in self._ending and (run.workload.deadline or 0) <= self.elapsed:
            self.end(key, "Succeeded")

    def _workloads(self, snapshot: Snapshot) -> Iterator[Workload]:
        by_job: dict[str, list[Json]] = {}
        for pod in sorted(snapshot.pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
            owner = (controller_of(pod["metadata"]) or {}).get("uid", "")
            if owner in snapshot.jobs and not is_finished(pod) and "deletionTimestamp" not in pod["metadata"]:
                by_job.setdefault(owner, []).append(pod)
            else:
                yield Workload(iter([pod]), 1)
        for uid, pods in by_job.items():
            spec, status = snapshot.jobs[uid]["spec"], snapshot.jobs[uid].get("status", {})
            later = spec.get("completions", 0) - status.get("succeeded", 0) - len(pods)
            deadline = None
            if spec.get("activeDeadlineSeconds") and status.get("startTime"):
                deadline = parse_timestamp(status["startTime"]) + spec["activeDeadlineSeconds"] - self.start
            yield Workload(chain(pods, self._copies(pods[-1], later)), len(pods), deadline=deadline)

    def _copies(self, pod: Json, number: int) -> Iterator[Json]:
        """Makes a Job's later pods, with names that no real pod can have."""
        for index in range(number):
            yield merge(self.successor(pod) or pod, {"metadata": {"name": f"{key_of(pod)[1]}+{index}"}})
