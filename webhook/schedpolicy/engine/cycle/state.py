"""The parts of the engine, and the changes to a pod's state that must reach all of them."""

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import PENDING, PROMISED, Pod, Stage
from schedpolicy.engine.cache.usage_history import UsageHistory
from schedpolicy.engine.config import Config
from schedpolicy.engine.cycle.terminations import Terminations
from schedpolicy.engine.cycle.turns import Turns
from schedpolicy.engine.decisions import Decision, InternalError, Nominate, Reason
from schedpolicy.engine.framework.extenders import Extenders
from schedpolicy.engine.framework.registry import PluginError
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.heap import backoff
from schedpolicy.engine.pending.pods import PendingPods
from schedpolicy.engine.pending.reservations import Reservations
from schedpolicy.engine.placement.holds import Holds
from schedpolicy.engine.plugins.interface import Refusal

FIRST_RETRY, LONGEST_RETRY = 0.5, 10.0


class SchedulerState:
    """Owns the parts of the engine, and the decisions that have not been handed out yet.

    Its methods keep the parts in step: one of our pods is in `pending` exactly while its stage is PENDING.
    """

    def __init__(self, config: Config, periodic_retry: bool) -> None:
        self.outbox: list[Decision] = []
        self.attempts = 0  # so far
        self.cluster = Cluster(config)
        self.framework = Framework(self.cluster, self.report)
        self.history = UsageHistory(self.cluster)
        self.pending = PendingPods(self.cluster, self.framework, self.outbox, periodic_retry)
        self.turns = Turns(self.cluster, self.pending.order)
        self.holds = Holds(self.cluster, self.framework)
        self.reservations = Reservations(self.cluster, self.pending)
        self.terminations = Terminations(self.cluster)
        self.extenders = Extenders(self.cluster)

    def report(self, error: Exception) -> None:
        self.outbox.append(InternalError(error))

    def explain(self, error: Exception) -> str:
        """The message for the pods that an exception has failed. Unless it is a `Refusal`, it is reported too."""
        if not isinstance(error, Refusal):
            self.report(error)
        return str(error) if isinstance(error, PluginError | Refusal) else f"internal error: {error!r}"

    def enter(self, pod: Pod) -> None:
        """Joins the pod to its queue, application and gang."""
        if pod.info.ours:
            self.cluster.queues.join(pod)
            self.holds.join(pod)
            self.cluster.gangs.join(pod)
            if pod.gang:
                self.cluster.announce_gang(pod.gang)
            if pod.stage is PENDING:
                self.pending.add(pod)

    def leave(self, pod: Pod) -> bool:
        """Undoes `enter` and takes the pod off its node. Returns whether that ended a hold."""
        self.cluster.relocate(pod, None)
        self.terminations.forget(pod)
        if not pod.info.ours:
            return False
        if pod.stage is PENDING:
            self.pending.remove(pod)
        if pod.gang:
            self.cluster.announce_gang(pod.gang)
        self.cluster.gangs.leave(pod)
        ended = self.holds.leave(pod)
        self.cluster.queues.leave(pod)
        self.extenders.forget(pod)
        return ended

    def advance(self, pod: Pod, stage: Stage) -> None:
        """Changes the pod's stage, and takes it into or out of the pending pods."""
        if pod.stage is PENDING:
            self.pending.remove(pod)
            self.extenders.forget(pod)
        self.cluster.set_stage(pod, stage)
        if stage is PENDING:
            self.pending.add(pod)

    def release(self, pod: Pod) -> None:
        """Gives up a pod's room and its nomination."""
        self.framework.reserves.unreserve(pod)
        self.cluster.relocate(pod, None)
        self.nominate(pod, None)
        pod.since = 0.0

    def nominate(self, pod: Pod, node: str | None) -> None:
        """Has the pod's `nominatedNodeName` written, unless it is that already."""
        if pod.nominated != node:
            pod.nominated = node
            self.outbox.append(Nominate(pod.ref, node))

    def retry_later(self, pod: Pod, message: str, now: float, keep_room: bool = False) -> None:
        """Makes a pod pending after an error. It waits in a class of its own, longer each time."""
        pod.failures += 1
        pod.retry_at = now + backoff(pod.failures, FIRST_RETRY, LONGEST_RETRY)
        pod.distinction = pod.uid
        self.advance(pod, PENDING)
        if keep_room:
            self.cluster.relocate(pod, pod.node, PROMISED)
            self.nominate(pod, None)
        else:
            self.release(pod)
        self.pending.report(pod, Reason.ERROR, message)
