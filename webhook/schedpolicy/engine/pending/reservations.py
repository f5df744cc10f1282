"""`reserveAfter`: for whom each queue is saving room up, and who may use that room meanwhile.

The pods of a reservation are on the nodes where they will run, with the occupancy RESERVED. So the room that becomes
free there is theirs, and the filters need to know nothing of reservations.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

from schedpolicy.api.times import format_timestamp
from schedpolicy.crds.queue_schema import MAX_RESERVED_NODES
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.nodes import Mask
from schedpolicy.engine.cache.pods import RESERVED, Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.cache.units import Unit
from schedpolicy.engine.dirty import AT_ONCE
from schedpolicy.engine.events import BACKFILL, Topic
from schedpolicy.engine.objects.requests import PODS, dominant_share, total_of
from schedpolicy.engine.pending.pods import PendingPods

LAPSE_SECONDS = 3600.0


@dataclass(eq=False, slots=True)
class Reservation:
    """The room that one queue is saving up for one waiting unit."""

    queue: Queue
    pods: list[Pod]  # with their placeholders last
    start: float  # infinity if a pod in the way has no known end
    in_the_way: int
    gained_at: float  # when the number of pods in the way last fell, or the start was last known

    @property
    def lapses_at(self) -> float:
        return self.gained_at + LAPSE_SECONDS if self.start == math.inf else math.inf

    @property
    def holder(self) -> str:
        return _titles(self.pods[0])[-1 if len(self.pods) > 1 else 0]

    @property
    def nodes(self) -> tuple[str, ...]:
        """The names of its nodes, as many as a status holds."""
        return tuple(sorted({pod.node.name for pod in self.pods if pod.node})[:MAX_RESERVED_NODES])

    def status(self) -> dict[str, str]:
        known = {"expectedStart": format_timestamp(math.ceil(self.start))} if self.start < math.inf else {}
        return {"for": self.holder, **known}


def _shape(pod: Pod) -> Hashable:
    info = pod.info
    return pod.queue, info.priority, info.preempts, info.shape


def _titles(pod: Pod) -> list[str]:
    """What a status calls the pod, and then its gang if it has one."""
    return [f"pod {pod.ref}", *([f"gang {pod.info.namespace}/{pod.gang.name}"] if pod.gang else [])]


def vacated(queue: Queue) -> Topic:
    """The queue's reservation has ended."""
    return "vacated", queue


@dataclass(frozen=True, slots=True)
class Vacancy:
    """A gauge that every request is within while the queue has no reservation.

    When one ends, those who wait for it are so tried in order, and only until one of them has taken it.
    """

    queue: Queue
    reservations: "Reservations"

    def level(self, cluster: Cluster) -> Mapping[str, float]:
        return {PODS: 0 if self.queue in self.reservations.by_queue else math.inf}


def turn(unit: Unit) -> Topic:
    """The unit has left its line, has come to its front, or has begun or ceased to fit there."""
    return "turn", unit.pods[0]


class Reservations:
    """Owns the reservations, of which a queue has one at most. Each ends as soon as one of its pods is not RESERVED."""

    def __init__(self, cluster: Cluster, pending: PendingPods) -> None:
        self.by_queue: dict[Queue, Reservation] = {}
        self._cluster, self._pending = cluster, pending
        self._recovered = False
        self.stored_nodes: dict[Pod, list[str]] = {}  # of each holder from before a restart, until it is first tried
        self._in_line: dict[Hashable, Unit] = {}  # the first single pod of each shape
        self._shapes: dict[Unit, Hashable] = {}
        cluster.quota.on_line_change = self._announce
        self._paused: dict[Queue, float] = {}  # until then, after a lapse
        self._moved, self._reshaped = cluster.reserved_moved.subscribe(), cluster.queues.reshaped.subscribe()

    def held_by(self, pods: Sequence[Pod]) -> Reservation | None:
        """Returns the reservation that these pods have, if any."""
        queue = pods[0].queue.reserving
        found = self.by_queue.get(queue) if queue else None
        return found if found and found.pods[0] in pods else None

    def opens_at(self, pods: Sequence[Pod], queue: Queue) -> float:
        """When the queue's reservation is open to these pods, or infinity while others have it."""
        if queue in self.by_queue:
            return 0.0 if self.held_by(pods) else math.inf
        return self._paused.get(queue, 0.0)

    def single_out_oldest(self, head: Pod, now: float) -> float:
        """Gives the oldest pod of a class an attempt of its own once it has waited, or returns when it will have.

        Otherwise the new pods of an older application would stand for the class for ever, and keep it out of line.
        """
        lanes = self._pending.order.class_of[head].lanes
        oldest = min((lane.first() for lane in lanes.values()), key=itemgetter(0))[1]
        if oldest is head:
            return math.inf
        if now < (aged_at := oldest.info.created + head.queue.patience):
            return aged_at
        self._pending.set_apart(oldest, oldest.uid)
        return math.inf

    def note_line(self, unit: Unit) -> None:
        """Notes that the unit is in line, as the first of its shape."""
        if len(unit.pods) == 1:
            self._shapes[unit] = shape = _shape(unit.pods[0])
            self._in_line[shape] = unit

    def twin_in_line(self, pod: Pod) -> Unit | None:
        """Another single pod in line, which would fit and fail as this one does."""
        twin = self._in_line.get(_shape(pod))
        return twin if twin and twin.pods[0] is not pod else None

    def _announce(self, unit: Unit) -> None:
        """Wakes those to whom a change in a line matters."""
        cluster = self._cluster
        if cluster.quota.place_of(unit.pods[0]) is not unit:
            shape = self._shapes.pop(unit, None)
            if self._in_line.get(shape) is unit:
                del self._in_line[shape]
        cluster.events.fire(turn(unit))
        cluster.queues.charged.publish(unit.queue)
        cluster.queues.uncounted.mark(unit.queue.key)
        for queue in unit.queue.path:
            cluster.usage_changed.publish(queue)

    def planned(self, queue: Queue, pods: list[Pod], start: float, in_the_way: int, now: float) -> Reservation:
        """What the queue's reservation would be with this plan."""
        old = self.by_queue.get(queue)
        gained = old is None or old.start < math.inf or in_the_way < old.in_the_way
        return Reservation(queue, pods, start, in_the_way, old.gained_at if old and not gained else now)

    def record(self, new: Reservation) -> None:
        """Makes this the queue's reservation, and wakes the pods that the change of plan concerns."""
        old, self.by_queue[new.queue] = self.by_queue.get(new.queue), new
        for pod in new.pods:
            pod.expected_start = new.start if new.start < math.inf else 0.0
            if pod.node:
                self._cluster.nodes.touch(pod.node)
        if old:
            self._cluster.events.fire(old)
            if new.start < math.inf and (old.start == math.inf or old.start < new.start):
                self._cluster.events.fire(BACKFILL)

    def pause(self, queue: Queue, now: float) -> None:
        """Keeps the queue from making a reservation for a while, since its last one has lapsed."""
        self._paused = {each: until for each, until in self._paused.items() if until > now}
        self._paused[queue] = now + LAPSE_SECONDS

    def is_current(self, reservation: Reservation) -> bool:
        """Whether nothing has happened since it was planned that could let it start sooner."""
        return self._pending.has_nothing_to_try(reservation.pods[0])

    def _recover(self) -> None:
        """Has the holders that the queues' status names tried before anyone else can take the room saved for them.

        The largest goes first, since a smaller one whose status names no nodes could start in the room of a larger.
        """
        self._recovered, cluster = True, self._cluster
        statuses = cluster.queues.stored_statuses.items()
        stored = {name: status.get("reservation") or {} for name, status in statuses}
        holders: dict[str, list[Pod]] = {}
        for pod in self._pending.order.class_of:
            if queue := pod.queue.reserving:
                for title in _titles(pod):
                    if stored.get(queue.name, {}).get("for") == title:
                        if title not in holders and (nodes := stored[queue.name].get("nodes")):
                            self.stored_nodes[pod] = nodes
                        holders.setdefault(title, []).append(pod)

        def size(pods: list[Pod]) -> float:
            return dominant_share(total_of(pod.info.request for pod in pods).items(), cluster.nodes.capacity)

        for first, *_ in sorted(holders.values(), key=size, reverse=True):
            self._pending.set_apart(first, first.uid)
            self._pending.order.put_first(first)

    def take_stored_nodes(self, pods: Sequence[Pod]) -> tuple[Mask, Mask] | None:
        """Returns a holder's own nodes, and those of the holders still to be tried, at its first attempt only."""
        own = [name for pod in pods for name in self.stored_nodes.pop(pod, ())]
        if not own:
            return None
        nodes, others = self._cluster.nodes, chain.from_iterable(self.stored_nodes.values())
        return nodes.mask_of(map(nodes.by_name.get, own)), nodes.mask_of(map(nodes.by_name.get, others))

    def next_deadline(self) -> float | None:
        return AT_ONCE if self._moved or self._reshaped else None

    def reconcile(self, now: float) -> None:
        """Ends the reservations whose pods are placed, gone, or no longer saved for."""
        if not self._recovered:
            self._recover()
        if not [*self._moved.drain(), *self._reshaped.drain()]:
            return
        for queue, each in list(self.by_queue.items()):
            saved = [pod for pod in each.pods if pod.node and pod.occupancy is RESERVED]
            if len(saved) < len(each.pods) or each.pods[0].queue.reserving is not queue:
                del self.by_queue[queue]
                for pod in saved:
                    self._cluster.relocate(pod, None)
                self._cluster.events.fire(each)
                self._cluster.events.fire(vacated(queue))
                self._cluster.usage_changed.publish(queue)
