"""From a placement to a bound pod: permit, pre-bind, bind, and what to do when one of them fails."""

from collections.abc import Iterable
from dataclasses import dataclass

from schedpolicy.api.names import PLACED_IN_ANNOTATION
from schedpolicy.engine.cache.gang_minimum import GANG_MINIMUM
from schedpolicy.engine.cache.pods import ASSUMED, BOUND, Gang, Node, Pod
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.cycle.undo import Undoing
from schedpolicy.engine.decisions import Bind, Patch, Prepare
from schedpolicy.engine.dirty import AT_ONCE, earliest
from schedpolicy.engine.heap import Timers
from schedpolicy.engine.objects.node_spec import ABSENT
from schedpolicy.engine.plugins.interface import Plugin, Refusal

CYCLE_TIMEOUT = 600.0  # as kube-scheduler waits for volumes

_Step = tuple[Plugin, Pod, Node]


@dataclass(eq=False)
class BindingCycle:
    """Pods that were placed together, and of which none is bound until all can be."""

    places: dict[Pod, Node]
    gang: Gang | None
    begun: bool = False  # `pre_permit` has run
    permitted: bool = False
    patching: int = 0  # writes that have not been answered


class Binder:
    """Owns the pods that are placed and not yet bound, and the writes that are under way for them.

    Pods that were placed together go through these steps together. If one fails, they all become pending again.

    1. The plugins' `pre_permit` writes are made.
    2. Every plugin permits every pod.
    3. The `pre_bind` writes are made, and take effect.
    4. Each pod's `Bind` goes out.
    """

    def __init__(self, state: SchedulerState) -> None:
        self._cycles: Timers[BindingCycle] = Timers()
        self._dirty = False  # something has happened since the cycles were last looked at
        self._state = state
        self.undoing = Undoing(state)
        self._binds: dict[Bind, Pod] = {}
        self._prepares: dict[Prepare, BindingCycle] = {}

    def start(self, pods: list[Pod], now: float, gang: Gang | None) -> bool:
        """Begins to bind pods that an attempt has placed. Returns whether their `Bind`s have gone out."""
        for pod in pods:
            self._state.advance(pod, ASSUMED)
        cycle = BindingCycle({pod: pod.node for pod in pods if pod.node}, gang)
        self._dirty = bool(self._cycles)
        if not self._proceed(cycle, now):
            self._cycles.set(cycle, now + CYCLE_TIMEOUT)
            return False
        return pods[0].stage is ASSUMED

    def bind_at_once(self, pod: Pod, node: Node) -> None:
        """Does what `start` would for one pod whose pipeline is plain."""
        self._state.advance(pod, ASSUMED)
        self._binds[bind := self._bind(pod, node)] = pod
        self._state.outbox.append(bind)
        self.mark_dirty()

    def mark_dirty(self) -> None:
        """Has the waiting cycles looked at again, since something has happened."""
        self._dirty = True

    def is_binding(self, gang: Gang) -> bool:
        """Whether members of the gang are placed whose `Bind` has not gone out."""
        return any(cycle.gang is gang for cycle in self._cycles)

    def next_deadline(self) -> float | None:
        if self._dirty and self._cycles:
            return AT_ONCE
        return earliest([self._cycles.next(), self.undoing.next_deadline()])

    def reconcile(self, now: float) -> None:
        self.undoing.reconcile(now)
        if self._dirty:
            self._dirty = False
            for cycle in list(self._cycles):
                if self._proceed(cycle, now):
                    self._close(cycle)
        for cycle in self._cycles.due(now):
            waited_for = "its volumes were not ready" if cycle.permitted else "a plugin did not permit it"
            self._abort(cycle, f"{waited_for} within {CYCLE_TIMEOUT / 60:.0f} minutes", now)

    def abort_gang(self, gang: Gang, why: str, now: float) -> None:
        for cycle in [each for each in self._cycles if any(pod.gang is gang for pod in each.places)]:
            self._abort(cycle, why, now)

    def prepared(self, decision: Prepare, now: float, error: str | None) -> None:
        """Takes the result of a plugin's writes."""
        self.undoing.finished(decision, now, error)
        cycle = self._prepares.pop(decision, None)
        if cycle and cycle in self._cycles:
            cycle.patching -= 1
            self._dirty = True
            if error:
                self._abort(cycle, f"{_failure(decision)}: {error}", now)

    def bound(self, decision: Bind, now: float, error: str | None) -> None:
        """Takes the result of a bind."""
        pod = self._binds.pop(decision, None)
        if pod is None:
            return
        self.undoing.conclude(pod, now, bound=not error)
        if not error:
            pod.bound_at, pod.failures = now, 0
            if pod.stage in (ASSUMED, BOUND):
                self._state.advance(pod, BOUND)
        elif pod.stage is ASSUMED:
            self._retry(pod, f"binding to node {decision.node} failed: {error}", now)

    def _retry(self, pod: Pod, message: str, now: float) -> None:
        """Makes a pod pending after a failed bind. It keeps its room if its gang needs it, or if a hold gave it."""
        gang, hold = pod.gang, self._state.holds.by_app.get(pod.app)
        needed = gang is not None and gang.lacking >= 0 and len(gang.placed) > 1
        held = hold is not None and hold.owner is not pod and pod.info.grouping.task_group in hold.groups
        self._state.retry_later(pod, message, now, keep_room=needed or held)
        if gang and not gang.placed and not held:
            for member in gang.pending:
                self._state.release(member)

    def _proceed(self, cycle: BindingCycle, now: float) -> bool:
        """Takes the cycle as far as it can go now. Returns whether it is over."""
        try:
            self._check_places(cycle)
            if not cycle.permitted and not self._permit(cycle):
                return False
            pipeline = self._state.framework.pipeline
            if cycle.patching or not all(
                plugin.prepared(pod, node) for pod, node in cycle.places.items() for plugin in pipeline(pod).gates
            ):
                return False
            binds = {self._bind(pod, node, pipeline(pod).binders): pod for pod, node in cycle.places.items()}
        except Exception as error:
            self._abort(cycle, self._state.explain(error), now)
            return True
        self._binds |= binds
        self._state.outbox += binds
        return True

    @staticmethod
    def _check_places(cycle: BindingCycle) -> None:
        for pod, node in cycle.places.items():
            if pod.stage is not ASSUMED:
                raise Refusal(f"pod {pod.name}, which was placed with it, is gone")
            if node.info is ABSENT or pod.node is not node:
                raise Refusal(f"node {node.name} is gone")

    def _permit(self, cycle: BindingCycle) -> bool:
        """Runs the steps up to `pre_bind`, as far as they can go now. Returns whether they are done."""
        pipeline = self._state.framework.pipeline
        steps = [(plugin, pod, node) for pod, node in cycle.places.items() for plugin in pipeline(pod).gates]
        if not cycle.begun:
            cycle.begun = True
            self._write(cycle, {step: step[0].pre_permit(*step[1:]) for step in steps})
        if cycle.patching or not all(plugin.permit(pod, node) for plugin, pod, node in steps):
            return False
        cycle.permitted = True
        for decision, step in self._write(cycle, {step: step[0].pre_bind(*step[1:]) for step in steps}).items():
            self.undoing.record(decision, *step)
        return True

    def _write(self, cycle: BindingCycle, wanted: dict[_Step, Iterable[Patch]]) -> dict[Prepare, _Step]:
        """Sends the patches. Each goes once, since members that share a claim must not both patch it."""
        seen, decisions = set[str](), dict[Prepare, _Step]()
        for (plugin, pod, node), patches in wanted.items():
            if new := tuple(patch for patch in patches if repr(patch) not in seen):
                seen.update(map(repr, new))
                decisions[Prepare(pod.ref, node.name, new)] = plugin, pod, node
        self._prepares |= dict.fromkeys(decisions, cycle)
        self._state.outbox += decisions
        cycle.patching += len(decisions)
        return decisions

    def _bind(self, pod: Pod, node: Node, binders: Iterable[Plugin] = ()) -> Bind:
        annotations: dict[str, str] = {}
        for plugin in binders:
            annotations |= plugin.bind(pod, node)
        if self._state.cluster.queues.declared:
            annotations[PLACED_IN_ANNOTATION] = f"{pod.uid}/{pod.info.queue}"
        if pod.gang:
            annotations[GANG_MINIMUM] = pod.gang_record = pod.gang.spec.needs.record
        extenders = self._state.extenders
        extender = extenders.binder(pod) if extenders.cluster.config.extenders else None
        return Bind(pod.ref, node.name, annotations, extender, pod.info.queue)

    def _abort(self, cycle: BindingCycle, message: str, now: float) -> None:
        self._close(cycle)
        for pod in cycle.places:
            self.undoing.conclude(pod, now, bound=False)
            if pod.stage is ASSUMED:
                self._state.retry_later(pod, message, now)

    def _close(self, cycle: BindingCycle) -> None:
        self._cycles.discard(cycle)
        if cycle.gang:
            self._state.cluster.announce_gang(cycle.gang)


def _failure(decision: Prepare) -> str:
    if all(patch.kind in ("PersistentVolume", "PersistentVolumeClaim") for patch in decision.patches):
        return f"the volumes of pod {decision.pod.name} could not be bound"
    return f"a plugin's write for pod {decision.pod.name} failed"
