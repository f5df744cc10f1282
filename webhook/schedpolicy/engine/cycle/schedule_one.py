"""Schedules one pod: decides whom to try with it, runs the attempt, and acts on the outcome."""

from schedpolicy.engine.cache.pods import REVOCABLE, Gang, Pod
from schedpolicy.engine.cycle.attempt import Attempt
from schedpolicy.engine.cycle.binding import Binder
from schedpolicy.engine.cycle.evictions import Evictions
from schedpolicy.engine.cycle.gang_members import choose_members
from schedpolicy.engine.cycle.revocable import RevocablePlacements
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.cycle.workbench import Asking, Failed, Nominated, Outcome, Placed, Reserved, Workbench
from schedpolicy.engine.decisions import Reason
from schedpolicy.engine.events import Change, reshaping
from schedpolicy.engine.heap import backoff
from schedpolicy.engine.pending.entries import Message, Wait
from schedpolicy.engine.preemption.means import Victims

# An extender does not say when it has changed its mind.
FIRST_ASK_AGAIN, LONGEST_ASK_AGAIN = 5.0, 60.0


def _run_attempt(bench: Workbench, may_preempt: bool) -> Outcome:
    """Runs an attempt. After a restart, a reservation's holder first keeps to its stored nodes, and then off others'.

    If it still waits, it is tried again on all nodes, once every holder has its room back.
    """
    if not (stored := bench.reservations.take_stored_nodes(bench.pods)):
        return Attempt(bench).run(may_preempt)
    own, others = stored
    bench.placer.within = own
    outcome = Attempt(bench).run(may_preempt=False)  # there may be free room elsewhere
    if isinstance(outcome, Failed):
        bench.placer.within = own | ~others
        outcome = Attempt(bench).run(may_preempt)
    return outcome._replace(wait=Wait(None, until=bench.now)) if isinstance(outcome, Reserved | Failed) else outcome


class SchedulingCycle:
    """Takes one pod from the head of the order to a decision. It keeps nothing from one pod to the next."""

    def __init__(
        self, state: SchedulerState, binder: Binder, revocable: RevocablePlacements, evictions: Evictions
    ) -> None:
        self._state, self._binder, self._revocable, self._evictions = state, binder, revocable, evictions
        self._extended = bool(state.cluster.config.plugins or state.cluster.config.extenders)

    def schedule_one(self, pod: Pod, now: float) -> bool:
        """Tries the pod, with its gang if need be. Afterwards it is placed, waits, or is in a class of its own.

        Returns whether it was placed without a trial, and so cannot have touched a hold, a reservation or a claim.
        """
        gang = pod.gang
        if pod.info.problem:
            self._mark_unschedulable([pod], Wait(Message(Reason.ERROR, pod.info.problem)), now)
        elif pod.queue.missing:
            self._mark_unschedulable([pod], Wait(Message(Reason.QUEUE_NOT_FOUND, pod.queue.missing)), now)
        elif gang and (choice := choose_members(pod, gang, self._state, self._binder, now)):
            if choice.tried:
                self._attempt(list(choice.tried), choice.needed, now, gang, may_preempt=not choice.waiting)
            if choice.wait:
                self._mark_unschedulable(list(choice.waiting), choice.wait, now)
        elif pod.info.grouping.problem and pod.info.grouping.declares_hold:
            self._mark_unschedulable([pod], Wait(Message(Reason.GANG_INCOMPLETE, pod.info.grouping.problem)), now)
        elif pod.retry_at > now:
            self._mark_unschedulable([pod], Wait(None, until=pod.retry_at), now)
        elif (gang and gang.assumed and self._binder.is_binding(gang)) or pod in self._binder.undoing:
            self._mark_unschedulable([pod], Wait(None), now)
        elif self._place_without_trial(pod, now):
            return True
        else:
            self._attempt([pod], 1, now, None)
        return False

    def _place_without_trial(self, pod: Pod, now: float) -> bool:
        """Places a pod whose placement leaves nothing to undo, if it fits in free room. Returns whether it did.

        It takes the node that an attempt would, which would make the pod cost half as much again. Any other pod, and
        any failure, is left to the attempt.
        """
        cluster, info = self._state.cluster, pod.info
        grouped = pod.gang or info.grouping.task_group or info.grouping.declares_hold
        if grouped or pod.node or pod.queue.quota or self._extended or pod in self._state.reservations.stored_nodes:
            return False
        if len(info.constraints.selections) > 1 or (cluster.queues.declared and cluster.queues.overrun([pod])):
            return False
        try:
            node = self._state.framework.choose(pod)
        except Exception:  # the attempt meets it too, and reports it
            return False
        if node is None:
            return False
        cluster.relocate(pod, node)
        cluster.stamp([pod], now)
        if cluster.queues.any_guarantee:
            self._revocable.add([pod], None)
        else:
            self._binder.bind_at_once(pod, node)
        return True

    def _attempt(self, pods: list[Pod], needed: int, now: float, gang: Gang | None, may_preempt: bool = True) -> None:
        """Runs one attempt to place `needed` of the pods, and acts on its outcome.

        1. Pods that wait for an extender, a hold, an eviction or their namespace's turn are not tried.
        2. The attempt runs in a trial, which is committed if the pods got room, and otherwise rolled back.
        3. Placed pods become revocable or go to the binder, and victims are revoked or evicted. All other pods get
           the `Wait` that the attempt returned.
        """
        state = self._state
        if self._is_held_up(pods, now):
            return
        if topics := state.turns.postpone(pods):
            self._mark_unschedulable(pods, Wait(None, topics=topics), now)
            return
        bench = Workbench(state, pods, needed, now)
        try:
            outcome = _run_attempt(bench, may_preempt)
        except Exception as error:  # whatever is wrong with one pod, or with a plugin, must not stop the others
            bench.trial.rollback()
            message = state.explain(error)
            for pod in pods:
                state.retry_later(pod, message, now)
            return
        if isinstance(outcome, Placed | Nominated | Reserved):
            bench.commit()
            self._drop_others(pods, outcome.pods)
        else:
            bench.trial.rollback()
        match outcome:
            case Placed():
                state.cluster.stamp(outcome.pods, now)
                if state.cluster.queues.any_guarantee:
                    self._revocable.add(outcome.pods, gang)
                else:
                    self._binder.start(outcome.pods, now, gang)
            case Nominated():
                state.cluster.stamp(outcome.pods, now)
                self._keep_room(pods, outcome, now)
            case Reserved():
                state.reservations.record(outcome.reservation)
                self._keep_room(pods, outcome, now)
            case Asking():
                self._ask(pods, outcome, now)
            case Failed():
                self._fail(pods, outcome, now)

    def _is_held_up(self, pods: list[Pod], now: float) -> bool:
        """Makes the pods wait if an extender, their hold or their eviction must come first. Returns whether it did."""
        state = self._state
        for pod in pods:
            if pod in state.extenders.errors:
                message = state.extenders.errors[pod]
                for each in pods:
                    state.retry_later(each, message, now)
                return True
            hold = state.holds.by_app.get(pod.app) if pod.info.grouping.task_groups else None
            if hold and hold.tentative and hold.owner not in pods:
                why = Message(Reason.UNSCHEDULABLE, f"it waits for pod {hold.owner.name} and its hold")
                self._mark_unschedulable(pods, Wait(why), now)
                return True
            if state.extenders.is_waiting(pod) or pod in self._evictions.spreading:
                self._mark_unschedulable(pods, Wait(None), now)
                return True
        return False

    def _drop_others(self, pods: list[Pod], chosen: list[Pod]) -> None:
        """Frees the room that was kept for the members that the attempt did not choose."""
        if len(pods) > len(chosen):
            for pod in set(pods).difference(chosen):
                self._state.release(pod)

    def _keep_room(self, pods: list[Pod], outcome: Nominated | Reserved, now: float) -> None:
        """Has the pods wait in the room that is kept for them, and their victims evicted.

        A reservation writes no nomination, since that would stop autoscalers from adding a node.
        """
        for pod in outcome.pods:
            self._state.pending.set_apart(pod, pod.uid)
            self._state.nominate(pod, pod.node.name if pod.node and isinstance(outcome, Nominated) else None)
            if isinstance(outcome, Reserved):
                pod.since = 0.0
        victims = outcome.victims if isinstance(outcome, Nominated) else Victims([])
        revoked = {pod: None for pod in victims.pods if pod.stage is REVOCABLE}
        if len(victims.pods) > len(revoked):
            self._evictions.preempt(victims.without(revoked), outcome.pods, now)
        for pod in pods:
            self._state.extenders.forget(pod)
        self._wait(pods, outcome.wait, now)
        if revoked:  # last, since their going is what ends that wait
            self._revocable.revoke(revoked, outcome.pods[0], now)

    def _ask(self, pods: list[Pod], outcome: Asking, now: float) -> None:
        """Sends the attempt's questions to the extenders, or waits until those are free."""
        state = self._state
        if busy := {ask.extender for ask in outcome.asks if state.extenders.is_waiting(ask.extender)}:
            self._wait(pods, Wait(None, topics={*busy}), now)
            return
        state.extenders.send(outcome.asks)
        state.outbox += outcome.asks
        for pod in pods:
            state.pending.set_apart(pod, pod.uid)
        self._wait(pods, Wait(None), now)

    def _fail(self, pods: list[Pod], outcome: Failed, now: float) -> None:
        """Makes the pods wait after an attempt that found no room. If extenders had a say, they are asked again."""
        state, first, wait = self._state, pods[0], outcome.wait
        if any(pod in state.extenders.answers for pod in pods):
            first.failures += 1
            wait.wake_at(now + backoff(first.failures, FIRST_ASK_AGAIN, LONGEST_ASK_AGAIN))
        if outcome.distinction is not None and len(pods) == 1:
            state.pending.set_apart(first, outcome.distinction)
        self._mark_unschedulable(pods, wait, now)

    def _mark_unschedulable(self, pods: list[Pod], wait: Wait, now: float) -> None:
        """Makes the pods wait. If the wait has a message, they first give up all that is kept for them."""
        if wait.message:
            for pod in pods:
                self._state.extenders.forget(pod)
                if pod.node or pod.nominated:
                    self._state.release(pod)
                if pod.info.resolutions:
                    self._binder.undoing.release(pod, now)
        self._wait(pods, wait, now)

    def _wait(self, pods: list[Pod], wait: Wait, now: float) -> None:
        """Makes the pods wait, also for the events that end any wait: a change to their claims, gang, queue or hold."""
        for pod in pods:
            info = pod.info
            wait.topics.update(info.volumes.claims)
            if pod.distinction == pod.uid:
                wait.topics.add(pod)
            if pod.gang and pod.gang not in wait.rewording:
                wait.topics.add(pod.gang)
            wait.topics.add(reshaping(pod.queue))
            if info.grouping.task_group or info.grouping.task_groups:
                wait.topics.update((pod.app, Change.POLICIES))
        wait.topics.add(Change.QUEUES)
        self._state.pending.mark_unschedulable(pods, wait, now)
