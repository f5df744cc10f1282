"""Takes back what plugins wrote in `pre_bind` for a pod that is not bound after all, or that cannot be placed."""

from dataclasses import dataclass

from schedpolicy.engine.cache.pods import BOUND, Node, Pod
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.decisions import Patch, Prepare
from schedpolicy.engine.framework.registry import PluginError
from schedpolicy.engine.framework.runtime import doing
from schedpolicy.engine.heap import Timers, backoff
from schedpolicy.engine.plugins.interface import Plugin

FIRST_UNDO_RETRY, LONGEST_UNDO_RETRY = 0.25, 30.0
MAX_UNDO_TRIES = 10


@dataclass(eq=False, slots=True)
class _Write:
    plugin: Plugin
    pod: Pod
    node: Node | None  # None for `on_unschedulable`
    in_flight: bool = True  # the write, or its undoing, has not been answered
    unwanted: bool = False
    tries: int = 0


class Undoing:
    """Owns the plugins' writes that may have to be taken back.

    It contains a pod until its writes are settled. The pod's next attempt waits for that, or its writes could be undone
    too.
    """

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self._writes: dict[Pod, list[_Write]] = {}
        self._open: dict[Prepare, _Write] = {}
        self._timers: Timers[_Write] = Timers()

    def __contains__(self, pod: Pod) -> bool:
        return pod in self._writes

    def record(self, decision: Prepare, plugin: Plugin, pod: Pod, node: Node) -> None:
        if doing([plugin], "undo_pre_bind"):
            self._open[decision] = write = _Write(plugin, pod, node)
            self._writes.setdefault(pod, []).append(write)

    def release(self, pod: Pod, now: float) -> None:
        """Has the plugins give up what other objects hold for a pod that cannot be placed."""
        if pod not in self:
            for plugin in doing(self._state.framework.resolvers_of(pod), "on_unschedulable"):
                write = _Write(plugin, pod, None, in_flight=False, unwanted=True)
                if self._patches(write):
                    self._writes.setdefault(pod, []).append(write)
                    self._timers.set(write, now)
                    self._state.pending.set_apart(pod, pod.uid)

    def conclude(self, pod: Pod, now: float, bound: bool) -> None:
        """Ends the pod's binding cycle: its writes are forgotten if it is bound, and otherwise taken back."""
        for write in list(self._writes.get(pod, ())):
            write.unwanted = not bound
            if bound:
                self._forget(write)
            elif not write.in_flight:
                self._timers.set(write, now)

    def finished(self, decision: Prepare, now: float, error: str | None) -> None:
        if write := self._open.pop(decision, None):
            write.in_flight = False
            if write.tries and not error:
                self._forget(write)
            elif write.tries >= MAX_UNDO_TRIES:
                self._state.report(
                    PluginError(f"plugin {write.plugin.name} cannot undo its write for {write.pod}: {error}")
                )
                self._forget(write)
            elif write.unwanted:
                pause = backoff(write.tries, FIRST_UNDO_RETRY, LONGEST_UNDO_RETRY) if write.tries else 0
                self._timers.set(write, now + pause)

    def next_deadline(self) -> float | None:
        return self._timers.next()

    def reconcile(self, now: float) -> None:
        for write in self._timers.due(now):
            if patches := self._patches(write):
                write.in_flight, write.tries = True, write.tries + 1
                self._open[decision := Prepare(write.pod.ref, write.node.name if write.node else "", patches)] = write
                self._state.outbox.append(decision)
            else:
                self._forget(write)

    def _patches(self, write: _Write) -> tuple[Patch, ...]:
        if write.pod.stage is BOUND and write.node in (None, write.pod.node):  # someone else has bound it there
            return ()
        try:
            plugin, pod, node = write.plugin, write.pod, write.node
            return tuple(plugin.undo_pre_bind(pod, node) if node else plugin.on_unschedulable(pod))
        except Exception as error:
            self._state.report(error)
            return ()

    def _forget(self, write: _Write) -> None:
        self._writes[write.pod].remove(write)
        if not self._writes[write.pod]:
            del self._writes[write.pod]
            self._state.cluster.events.fire(write.pod)
