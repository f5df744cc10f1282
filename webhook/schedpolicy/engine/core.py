"""The engine's public face: objects go in, decisions come out. Times are Unix times, given by the caller."""

from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from schedpolicy.api.names import Json
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.config import Config
from schedpolicy.engine.cycle.binding import Binder
from schedpolicy.engine.cycle.event_handlers import ObjectEventHandler
from schedpolicy.engine.cycle.evictions import Evictions
from schedpolicy.engine.cycle.pod_events import PodEventHandler
from schedpolicy.engine.cycle.queue_figures import places_in_line, queue_statuses
from schedpolicy.engine.cycle.resolution import Resolver
from schedpolicy.engine.cycle.revocable import RevocablePlacements
from schedpolicy.engine.cycle.schedule_one import SchedulingCycle
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.cycle.turns import ATTEMPT, SLICE
from schedpolicy.engine.decisions import (
    Ask,
    Bind,
    Coverage,
    Decision,
    Evict,
    InternalError,
    Invalid,
    PlaceInLine,
    PodRef,
    Prepare,
    QueueStatus,
)
from schedpolicy.engine.dirty import AT_ONCE, Reconciler, earliest
from schedpolicy.engine.kinds import BUILT_IN, Kind, Unavailable
from schedpolicy.engine.plugins.interface import Refusal

T = TypeVar("T")

KINDS = tuple(BUILT_IN)


class Engine:
    """Decides where pods go, from the objects that it is given. It is not thread-safe.

    Give it every object of its `kinds`, in any order, before the first `schedule`. An error in one attempt or in a
    plugin is undone, and comes out as an `InternalError`. If a method raises, the engine's state is in doubt: discard
    it, and fill a new one.
    """

    def __init__(self, config: Config, periodic_retry: bool = False) -> None:
        """Makes an empty engine. Raises UserError for a plugin that cannot be loaded.

        With `periodic_retry`, a waiting pod is also tried every five minutes, in case an event was overlooked. The
        engine then has a next deadline for as long as any pod waits, so it does not suit a simulation.
        """
        self._state = state = SchedulerState(config, periodic_retry)
        self.cluster = state.cluster
        resolver = Resolver(state)
        self._objects, self._pods = ObjectEventHandler(state), PodEventHandler(state, resolver)
        self._binder = Binder(state)
        self._evictions = Evictions(state, self._binder)
        self._revocable = RevocablePlacements(state, self._binder)
        self._cycle = SchedulingCycle(state, self._binder, self._revocable, self._evictions)
        self._between_attempts: tuple[Reconciler, ...] = (resolver, state.terminations, state.reservations, state.holds)
        self._before_attempts: tuple[Reconciler, ...] = (self._binder, state.pending, *self._between_attempts)
        self._after_attempts: tuple[Reconciler, ...] = (
            self._evictions,
            state.pending.allowance,
            state.turns,
            state.history,
        )
        self._reconcilers: tuple[Reconciler, ...] = (self._pods, *self._before_attempts, *self._after_attempts)
        self.placed_by_retry = 0  # the pods that got their room only through a periodic retry

    @property
    def attempts(self) -> int:
        """How many attempts it has made so far."""
        return self._state.attempts

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """What to watch, by the names that the methods below take. A kind is added when a pod first needs it."""
        return self.cluster.kinds

    # What the watches report

    def update(self, kind: str, obj: Json) -> None:
        """Takes in a new or changed object."""
        if kind == "Pod":
            self._pods.update(obj)
        else:
            self._objects.update(kind, obj)
        self._binder.mark_dirty()

    def reject(self, kind: str, obj: Json, fault: str) -> None:
        """Takes in an object as unreadable, after `update` has raised on it. A later `update` repairs it."""
        if kind == "Pod":
            self._pods.update(obj, fault)
        else:
            self._objects.update(kind, obj, fault)

    def delete(self, kind: str, obj: Json) -> None:
        if kind == "Pod":
            self._pods.delete(obj["metadata"]["uid"])
        else:
            self._objects.delete(kind, obj)
        self._binder.mark_dirty()

    def retain(self, kind: str, uids: Collection[str]) -> None:
        """Forgets the objects of this kind that are not in a new list."""
        if kind == "Pod":
            self._pods.retain(uids)
        else:
            self._objects.retain(kind, uids)
            self._objects.set_availability(kind, None)
        self._binder.mark_dirty()

    def set_availability(self, kind: str, fault: Unavailable | None) -> None:
        """Says why a kind cannot be listed, or that it can again. Unless it is only failing, its objects are gone."""
        if fault not in (None, Unavailable.FAILING):
            self._objects.retain(kind, ())
        self._objects.set_availability(kind, fault)

    def stand_by(self) -> list[InternalError]:
        """Lets go of what is gone, and does the sums that the first `schedule` would otherwise start with.

        Call it now and then while another replica decides, and never after `schedule`. Holds and nominations are left
        to that call, which finds them as it would after a restart.
        """
        state, cluster = self._state, self.cluster
        cluster.settle_queues()
        self._pods.resolve()
        cluster.quota.refresh()
        cluster.victim_index.refresh()
        cluster.trim_caches()
        state.holds.stand_by()
        state.pending.head()
        self._evictions.set_timers()
        errors = [each for each in state.outbox if isinstance(each, InternalError)]
        invalid = {(each.kind, each.uid): each for each in state.outbox if isinstance(each, Invalid)}
        state.outbox[:] = [
            each for each in invalid.values() if (self._pods if each.kind == "Pod" else self._objects).still_is(each)
        ]
        return errors

    # Deciding

    def schedule(self, now: float, limit: int = 100) -> list[Decision]:
        """Makes up to `limit` attempts, each for one pod or gang, and returns the decisions so far.

        Where a queue has a guarantee, it goes on past the limit once it has placed a pod, to see whether a waiting pod
        would evict that one.
        """
        return [each for _, decisions in self.trace(now, limit, lambda: None) for each in decisions]

    def trace(self, now: float, limit: int, observe: Callable[[], T]) -> list[tuple[T, list[Decision]]]:
        """Does what `schedule` does, and returns each attempt's decisions beside what `observe` saw just before it.

        1. It takes in what has changed: queues, gangs, binds under way, and the waits that have ended.
        2. It tries the first pod in the order, again and again, until it reaches the limit or has done a slice of work.
        3. It binds the pods whose placements have not been revoked.
        4. It times out gangs, and settles which pods may ask for more nodes.

        What steps 1 and 4 decide goes with the first attempt and with the last, or stands alone if there was none.
        """
        state, revocable = self._state, self._revocable
        self.cluster.quota.now = now
        self.cluster.settle_queues()
        kinds = len(self.kinds)
        self._pods.reconcile(now)
        if len(self.kinds) > kinds:  # the caller should list it first
            return []
        self.cluster.trim_caches()
        state.framework.reserves.reserve_found()
        for each in self._before_attempts:
            each.reconcile(now)
        steps: list[tuple[T, list[Decision]]] = []
        until, first = self.cluster.work + SLICE, state.attempts + 1
        while (len(steps) < limit or revocable.placements) and self.cluster.work < until:
            if (pod := state.pending.head() or self._last_to_try(now)) is None:
                break
            seen = observe()
            self._attempt(pod, now)
            steps.append((seen, self._take_decisions()))
        for attempt in revocable.confirm(now):
            steps[attempt - first][1].extend(self._take_decisions())
        for each in self._after_attempts:
            each.reconcile(now)
        if state.outbox:
            steps = steps or [(observe(), [])]
            steps[-1][1].extend(self._take_decisions())
        return steps

    def _last_to_try(self, now: float) -> Pod | None:
        """Returns a pod that waits only for the next call, if it could yet revoke a placement of this one."""
        if not self._revocable.placements:
            return None
        self._state.pending.reconcile(now)
        return self._state.pending.head()

    def _attempt(self, pod: Pod, now: float) -> None:
        self.cluster.work += ATTEMPT
        self._state.attempts += 1
        if self._state.pending.is_periodic_retry(pod):
            self._retry(pod, now)
        elif self._cycle.schedule_one(pod, now):  # it needed no trial, and so left the others nothing to do
            return
        for each in self._between_attempts:
            if each.next_deadline() == AT_ONCE:
                each.reconcile(now)

    def _take_decisions(self) -> list[Decision]:
        decisions = self._state.outbox.copy()
        self._state.outbox.clear()
        return decisions

    def _retry(self, pod: Pod, now: float) -> None:
        """Tries a pod that no event has woken, and counts the pods that get room by it."""
        without_room = [each for each in (pod.gang.pending if pod.gang else [pod]) if not each.node]
        self._cycle.schedule_one(pod, now)
        self.placed_by_retry += sum(each.node is not None for each in without_room)

    def next_deadline(self) -> float | None:
        """When to call `schedule` if nothing happens before: 0.0 for at once, and None for never."""
        if self._state.outbox or self.cluster.queues.unsettled:
            return AT_ONCE
        return earliest(each.next_deadline() for each in self._reconcilers)

    # How the decisions turned out

    def finished(
        self,
        decision: Prepare | Bind | Evict,
        now: float,
        error: str | None = None,
        evicted: Collection[PodRef] = (),
        refused: PodRef | None = None,
    ) -> None:
        """Takes the result of a decision.

        With the error of an `Evict`, give the victims that did go and the one that the API server refused.
        """
        match decision:
            case Bind():
                self._binder.bound(decision, now, error)
            case Prepare():
                self._binder.prepared(decision, now, error)
            case Evict():
                self._evictions.finished(decision, now, error, evicted, refused)

    def answered(self, ask: Ask, now: float, body: object = None, error: str | None = None) -> None:
        """Takes the extender's answer as parsed JSON, or else an error that names the extender."""
        self._state.extenders.answered(ask, body, error)

    # Questions

    def queue_statuses(self, implicit: bool = False, now: float | None = None) -> dict[str, QueueStatus]:
        """The status of each SchedulingQueue, and with `implicit` also of root and of each `(namespace)`.

        The resource-hours are at most 30 seconds older than `now`, which defaults to the time of the last `schedule`.
        """
        self.cluster.settle_queues()
        return queue_statuses(self._state, self._state.history, implicit, now)

    def places_in_line(self) -> dict[str, PlaceInLine]:
        """Where each pending pod stands among the applications that wait in its queue, by uid."""
        self.cluster.settle_queues()
        return places_in_line(self._state)

    def cover(self, uid: str) -> Coverage | None:
        """Which guarantee covers a placed or nominated pod, or None if no quota applies to it."""
        self.cluster.settle_queues()
        self.cluster.quota.refresh()
        cover = pod.cover if (pod := self.cluster.pods.get(uid)) else None
        return Coverage(cover.by.name if cover.by else None) if cover and cover.under_quota else None

    def queue_priorities(self) -> dict[str, int]:
        """The priority of each queue below root that has pending pods, named as in `queue_statuses`."""
        self.cluster.settle_queues()
        return {repr(queue): value for queue, value in self.cluster.queues.priorities().items() if queue.path[1:]}

    def precedence(self) -> str:
        """Why the pod that the next attempt is for comes first, in words."""
        self.cluster.settle_queues()
        return self._state.pending.order.explain() if self._state.pending.head() else ""

    def feasible_nodes(self, pod: Json) -> list[str]:
        """The nodes that pass every filter for a pod that is not placed. Queues and extenders are not consulted."""
        probe = Pod(pod["metadata"].get("uid", ""), pod["metadata"].get("name", ""), self._pods.read(pod, ours=True))
        try:
            return [] if probe.info.problem else self.cluster.nodes.names(self._state.framework.filter(probe)[0])
        except Refusal:
            return []
