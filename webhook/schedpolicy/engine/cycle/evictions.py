"""Evictions: those of a preemption plan, and those of a gang that has been partly bound for too long."""

from collections.abc import Collection

from schedpolicy.engine.cache.pods import ACTIVE, BOUND, PENDING, Gang, Pod
from schedpolicy.engine.cycle.binding import Binder
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.decisions import MAX_GRACE_SECONDS, Evict, PodRef
from schedpolicy.engine.dirty import AT_ONCE
from schedpolicy.engine.heap import Timers, backoff
from schedpolicy.engine.preemption.means import Victims

FIRST_BACKOFF, LONGEST_BACKOFF = 2.0, 60.0  # for a pod whose eviction was refused


class Evictions:
    """Owns each `Evict` until it is answered. Its victims count as terminating from the moment that it is sent."""

    def __init__(self, state: SchedulerState, binder: Binder) -> None:
        self._timers: Timers[Gang] = Timers()
        self._state, self._binder, self._cluster = state, binder, state.cluster
        self._changed = state.cluster.gangs.changed.subscribe()
        self._open: dict[Evict, tuple[list[Pod], list[Pod]]] = {}  # the victims, and those for whom they go
        # The nominees that must not be placed until their `Evict` is answered. A spread does not count terminating
        # pods, so such a nominee would seem to fit at once, and its bind would then call the eviction off.
        self.spreading: set[Pod] = set()

    def preempt(self, victims: Victims, nominees: list[Pod], now: float) -> None:
        """Sends the eviction of a plan's victims."""
        first = nominees[0]
        message = f"Preempted by pod {first.ref} on node {first.nominated}"
        if len(nominees) > 1:
            message = f"Preempted by pod {first.ref} and {len(nominees) - 1} more of its {first.gang}"
        queues = _queues_of(victims.pods)
        forced, shortened, reclaimed = (frozenset(pod.ref for pod in pods) for pods in victims[1:])
        decision = Evict(
            tuple(queues), "Preempted", message, first.ref, forced, shortened, reclaimed, queues, first.info.queue
        )
        self.spreading.update(pod for pod in nominees if pod.info.constraints.hard_spread)
        self._send(decision, victims.pods, nominees, now)

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._changed else self._timers.next()

    def set_timers(self) -> None:
        for gang in self._changed.drain():
            if (deadline := gang.deadline()) is None:
                self._timers.discard(gang)
            else:
                self._timers.set(gang, deadline)

    def reconcile(self, now: float) -> None:
        """Times out the gangs that have been partly bound for too long."""
        self.set_timers()
        for gang in list(self._timers.due(now)):
            if not all(map(self._state.pending.is_unschedulable, gang.pending)):
                self._changed.mark(gang)  # it has one more attempt coming
                continue
            self._binder.abort_gang(gang, f"{gang} has timed out", now)
            if not gang.assumed:  # or else the binds that are under way decide
                self._time_out(gang, now)

    def finished(
        self, decision: Evict, now: float, error: str | None, evicted: Collection[PodRef], refused: PodRef | None
    ) -> None:
        """Takes in the answer to an `Evict`. Victims that did not go are active again, and the nominees start over."""
        victims, nominees = self._open.pop(decision, ([], []))
        gone = set(evicted)
        for pod in victims:
            went = not error or pod.ref in gone
            for budget in self._cluster.budgets.settle(pod, went):
                self._cluster.events.fire(budget)
            if not went:
                self._undo_eviction(pod, now, refused, timed_out=not nominees)
        for pod in nominees:
            if pod in self.spreading:
                self.spreading.remove(pod)
                self._cluster.events.fire(pod)
            if error and pod.stage is PENDING:
                whom = f"pod {refused}" if refused else "its victims"
                self._state.retry_later(
                    pod, f"preemption was abandoned, since {whom} could not be evicted: {error}", now
                )

    def _time_out(self, gang: Gang, now: float) -> None:
        victims, count = list(gang.placed), len(gang.placed) + gang.succeeded
        message = (
            f"Evicted because only {count} of the {gang.minimum} pods of {gang} were bound within its gang-timeout"
        )
        queues = _queues_of(victims)
        self._send(Evict(tuple(queues), "GangTimeout", message, queues=queues), victims, [], now)
        for pod in gang.pending:
            self._state.release(pod)

    def _send(self, decision: Evict, victims: list[Pod], nominees: list[Pod], now: float) -> None:
        for pod in victims:
            pod.shortened = pod.ref in decision.shortened
            if pod.node and not pod.deleted and not pod.evicting:
                pod.evicting = True
                self._cluster.budgets.spend(pod)
                self._state.terminations.begin(
                    pod, pod.node, now + (MAX_GRACE_SECONDS if pod.shortened else pod.info.grace)
                )
        self._open[decision] = victims, nominees
        self._state.outbox.append(decision)

    def _undo_eviction(self, pod: Pod, now: float, refused: PodRef | None, timed_out: bool) -> None:
        pod.evicting = pod.shortened = False
        if pod.stage is not BOUND or pod.deleted:
            return
        if timed_out or pod.ref == refused:
            pod.failures += 1
            pod.retry_at = now + backoff(pod.failures, FIRST_BACKOFF, LONGEST_BACKOFF)
        if timed_out and pod.gang:
            pod.gang.retry_at = pod.retry_at
        self._cluster.relocate(pod, pod.node, ACTIVE)
        self._state.holds.recompute(pod)


def _queues_of(victims: list[Pod]) -> dict[PodRef, str]:
    return {pod.ref: pod.info.queue for pod in victims}
