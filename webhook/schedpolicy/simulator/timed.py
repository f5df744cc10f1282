"""A simulation in which time runs: workloads arrive, pods end, and the engine's timers fire."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count, islice

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_timestamp, parse_timestamp
from schedpolicy.engine.config import Config
from schedpolicy.engine.decisions import Bind, Decision, PodRef
from schedpolicy.engine.objects.requests import Request
from schedpolicy.simulator.cluster import Key, Simulation, is_finished, key_of, merge
from schedpolicy.workloads.job_backoff import JobBackoff

MAX_SECONDS = 366 * 86_400
MAX_EVICTIONS = 1_000  # of one pod
# A reservation that cannot start lapses and is made again for ever, every two hours. A longer silence is rest.
QUIET_SECONDS = 3 * 3600

_NEW = {"metadata": {"creationTimestamp": None}}


@dataclass(eq=False)
class Workload:
    """The pods that one controller creates, and when. Its times are seconds since the start."""

    pods: Iterator[Json]
    parallelism: int  # so many are created on arrival, and then another whenever one ends
    arrives: int = 0
    runs: int | None = None  # how long each pod runs
    deadline: float | None = None  # when its Job is stopped
    backoff: JobBackoff | None = None  # of a Job
    live: dict[Key, None] = field(default_factory=dict)

    def is_running(self) -> bool:
        return bool(self.live or (self.backoff and self.backoff.held))


@dataclass(eq=False)
class Run:
    """A pod's life, which an eviction ends. Its times are seconds since the start."""

    workload: Workload
    queue: str | None  # None for another scheduler's pod
    request: Request
    created: int
    bound: int | None = None
    ended: int | None = None
    evicted: bool = False


class TimedSimulation(Simulation):
    """Owns the clock, the agenda of what will happen, and a `Run` for each life of each pod.

    A pod that exists and has not ended is in its workload's `live`, and its last run is open. The clock only moves
    forward, in whole seconds, as Kubernetes' timestamps do.
    """

    def __init__(self, config: Config, start: float) -> None:
        super().__init__(config, math.ceil(start))
        self.start = self.now
        self.runs: dict[Key, list[Run]] = {}
        self.last_change = 0  # when a pod last arrived, started or ended
        self.stopped: str | None = None  # the limit that ended it, if it did not come to rest
        # When, in which order, whether it still matters, and what to do.
        self._agenda: list[tuple[int, int, Callable[[], bool], Callable[[], None]]] = []
        self._order = count()

    @property
    def elapsed(self) -> int:
        return round(self.now - self.start)

    def add(self, workloads: Iterable[Workload]) -> None:
        arrivals: dict[int, list[Workload]] = {}
        for workload in workloads:
            arrivals.setdefault(workload.arrives, []).append(workload)
        for seconds, together in arrivals.items():
            self._at(seconds, lambda: True, partial(self._arrive, together))

    def advance(self) -> bool:
        """Works through the agenda until the engine has something to do. False at rest, or at a limit."""
        while not self.stopped:
            while (due := self._next_on_agenda()) is not None and due <= self.elapsed:
                heapq.heappop(self._agenda)[3]()
            self.start_order.release()
            due = self._next_on_agenda()
            timer = self.engine.next_deadline()
            if (timer is not None and timer <= self.now) or (due is not None and due <= self.elapsed):
                return True
            wake = math.inf if timer is None else math.ceil(timer - self.start)
            if due is not None:
                wake = min(wake, due)
            elif wake > self.last_change + self._longest_silence:
                return False
            if wake > MAX_SECONDS:
                self.stopped, self.last_change = f"time reached its limit of {MAX_SECONDS // 86_400} days", MAX_SECONDS
            else:
                self.now = self.start + wake
        return False

    def carry_out(self, decision: Decision) -> None:
        super().carry_out(decision)
        if isinstance(decision, Bind):
            self.started(decision.pod[:2])

    def evict(self, victim: PodRef) -> None:
        if self.objects["Pod"][victim[:2]]["metadata"].get("deletionTimestamp"):  # it was going anyway
            self.end(victim[:2], "Failed")
        elif self.runs[victim[:2]][-1].ended is None:
            self.start_over(victim[:2])

    def start_over(self, key: Key) -> None:
        """Ends a victim's run. If it has a controller, another begins."""
        run, pod = self.runs[key][-1], self.objects["Pod"][key]
        run.evicted = True
        if len(self.runs[key]) >= MAX_EVICTIONS:
            self.stopped = f"the pod {'/'.join(key)} reached the limit of {MAX_EVICTIONS:,} evictions"
        if successor := self.successor(pod):
            self._finish(key, "Failed", "Evicted")
            self._follow(successor, run.workload)
        else:
            self.end(key, "Failed", "Evicted")

    def end(self, key: Key, phase: str, reason: str | None = None) -> None:
        """Ends a pod for good. Its workload's next pod, if there is one, takes its turn."""
        if self.runs[key][-1].ended is None:
            workload = self._finish(key, phase, reason)
            self._follow(next(workload.pods, None), workload)

    def _finish(self, key: Key, phase: str, reason: str | None) -> Workload:
        workload = self._close(key).workload
        pod = self.patch("Pod", key, {"status": {"phase": phase, "reason": reason, "conditions": None}})
        if (backoff := workload.backoff) and phase == "Succeeded":
            backoff.succeeded()
        elif backoff:
            self._at(
                backoff.failed(pod, self.elapsed), lambda: bool(backoff.held), partial(self._follow, None, workload)
            )
        return workload

    def _follow(self, pod: Json | None, workload: Workload) -> None:
        """Creates a pod that follows one that has ended, once its Job's back-off allows."""
        due = [pod] if pod else []
        if workload.backoff:
            workload.backoff.held += due
            due = workload.backoff.release(self.elapsed)
        for each in due:
            if key_of(each) in self.objects["Pod"]:
                self.remove("Pod", key_of(each))
            self._create(each, workload)

    def grace(self, pod: Json) -> int:
        """How long a pod takes to stop at a deadline."""
        return 0

    def end_at(self, key: Key, seconds: float, phase: str, reason: str | None = None) -> None:
        self.unless_ended(key, seconds, partial(self.end, key, phase, reason))

    def unless_ended(self, key: Key, seconds: float, action: Callable[[], None]) -> None:
        run = self.runs[key][-1]
        self._at(seconds, lambda: run.ended is None, action)

    def _at(self, seconds: float, matters: Callable[[], bool], action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (math.ceil(seconds), next(self._order), matters, action))

    def _next_on_agenda(self) -> int | None:
        while self._agenda and not self._agenda[0][2]():
            heapq.heappop(self._agenda)
        return self._agenda[0][0] if self._agenda else None

    @cached_property
    def _longest_silence(self) -> float:
        waits = (max(spec.min_runtime or 0, spec.reserve_after or 0) for spec in self.queue_specs().values())
        return QUIET_SECONDS + max(waits, default=0)

    def _arrive(self, together: list[Workload]) -> None:
        for place, workload in enumerate(together):
            # Microseconds apart, so that the earlier in the files is the older.
            created = format_timestamp(self.now - (len(together) - 1 - place) * 1e-6, micro=True)
            if workload.deadline is not None:
                self._at(workload.deadline, workload.is_running, partial(self._stop, workload))
            for pod in islice(workload.pods, workload.parallelism):
                self._create(pod | {"metadata": {"creationTimestamp": created} | pod["metadata"]}, workload)

    def _stop(self, workload: Workload) -> None:
        workload.pods = iter(())
        if workload.backoff:
            workload.backoff.held.clear()
        for key in workload.live:
            grace = 0 if self.runs[key][-1].bound is None else self.grace(self.objects["Pod"][key])
            self.end_at(key, (workload.deadline or 0) + grace, "Failed", "DeadlineExceeded")

    def _create(self, pod: Json, workload: Workload) -> None:
        node, key = pod["spec"].get("nodeName"), key_of(pod)
        if self.start_order.holds(key, lambda: self._create(merge(pod, _NEW), workload)):
            return
        if node and not is_finished(pod):
            pod = merge(pod, {"status": {"startTime": pod.get("status", {}).get("startTime") or self.stamp()}})
        known = self.engine.cluster.pods.get(self.put(pod)["metadata"]["uid"])
        queue, request = (repr(known.queue), known.info.request) if known and known.info.ours else (None, ())
        self.runs.setdefault(key, []).append(Run(workload, queue, request, self.elapsed))
        workload.live[key], self.last_change = None, self.elapsed
        if is_finished(pod):
            self._close(key)
            return
        if node:
            self.started(key)
        if gone := pod["metadata"].get("deletionTimestamp"):
            self.end_at(key, parse_timestamp(gone) - self.start, "Failed")

    def started(self, key: Key) -> None:
        """Plans the end of a pod that has a node."""
        run, pod = self.runs[key][-1], self.objects["Pod"][key]
        run.bound = self.last_change = self.elapsed
        started = parse_timestamp(pod["status"]["startTime"]) - self.start
        if run.workload.runs is not None:
            self.end_at(key, started + run.workload.runs, "Succeeded")
        if deadline := pod["spec"].get("activeDeadlineSeconds"):
            self.end_at(key, started + deadline + self.grace(pod), "Failed", "DeadlineExceeded")

    def _close(self, key: Key) -> Run:
        run = self.runs[key][-1]
        run.ended = self.last_change = self.elapsed
        del run.workload.live[key]
        return run
