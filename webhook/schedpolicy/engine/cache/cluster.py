"""Everything that the engine knows, and the one operation that changes where a pod is."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from schedpolicy.engine.cache.bands import PriorityBand, band_of
from schedpolicy.engine.cache.counters import enrol, enrol_under
from schedpolicy.engine.cache.devices import SurplusLimit
from schedpolicy.engine.cache.disruption_budgets import Budgets
from schedpolicy.engine.cache.gangs import Gangs
from schedpolicy.engine.cache.nodes import Nodes
from schedpolicy.engine.cache.pods import (
    ACTIVE,
    KEPT,
    LEAVING,
    LINGERING,
    PENDING,
    PLACEHOLDER,
    PROMISED,
    RESERVED,
    TERMINATING,
    Gang,
    Node,
    Occupancy,
    Pod,
    Stage,
)
from schedpolicy.engine.cache.queue_tree import Queues
from schedpolicy.engine.cache.queues import Application, Cover, Queue
from schedpolicy.engine.cache.quota import Quota
from schedpolicy.engine.cache.storage import Storage
from schedpolicy.engine.cache.topology_counts import TopologyCounts
from schedpolicy.engine.cache.victim_index import VictimIndex
from schedpolicy.engine.config import Config
from schedpolicy.engine.dirty import Feed
from schedpolicy.engine.events import (
    SERVICES,
    Change,
    Events,
    arrival,
    completion,
    departure,
    recheck,
    relabelling,
    reshaping,
)
from schedpolicy.engine.kinds import BUILT_IN, POD_GROUP_KIND, Kind, Unavailable
from schedpolicy.engine.objects.node_spec import ABSENT, NodeSpec

STAYING = ACTIVE | KEPT | LINGERING
EVERYONE = STAYING | TERMINATING

# The memos are bounded by their number of keys, which bounds their size too while each key is small.
_SMALL_BYTES, _MAX_DROPPED_BYTES = 1024, 1024 * 1024


class FreedCapacity(NamedTuple):
    """A node that may now be of use to a waiting pod, since a pod has left it or begun to, or since it has changed."""

    node: Node
    was_terminating: bool = False
    band: PriorityBand | None = None  # if it could have been a victim
    app_id: int = 0


# Hears that filters have begun (True) or ceased (False) to count a pod on a node.
Observer = Callable[[Pod, Node, bool], None]


class Cluster:
    """Owns the engine's picture of the cluster: the pods, the nodes, the queues, and every count that is kept of them.

    A pod gets on or off a node only through `move`, so each count always equals a recount of the pods on the nodes. A
    move wakes no waiting pod until it is announced, which lets a trial undo it.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.pods: dict[str, Pod] = {}  # by uid
        self.nodes = Nodes(pack=config.node_order == "pack")
        self.topology = TopologyCounts(self.nodes)
        self.storage = Storage(self.nodes)
        self.queues = Queues()
        self.gangs = Gangs(self.watch)
        self.budgets = Budgets()
        self.victim_index = VictimIndex()
        self.nominated: dict[PriorityBand, dict[Pod, None]] = {}  # pending pods for which room is kept
        # The real pods with each of these occupancies.
        self.terminating: dict[Pod, None] = {}
        self.lingering: dict[Pod, None] = {}
        self.reserved: dict[Pod, None] = {}
        self._listed = {TERMINATING: self.terminating, LINGERING: self.lingering, RESERVED: self.reserved}
        self.foreign_nominees: dict[Pod, None] = {}  # other schedulers' pods with a nominatedNodeName
        self.quota = Quota(self._set_cover)
        self.seen = EVERYONE  # the occupancies that filters count
        self.surplus_limit: SurplusLimit | None = None
        self.events = Events()
        self.kinds = {name: kind for name, kind in BUILT_IN.items() if kind is not POD_GROUP_KIND}  # to be watched
        self.unavailable: dict[str, Unavailable] = {}  # the kinds that cannot be listed
        self.observers: list[Observer] = []
        self.unresolved: Feed[Pod] = Feed()  # a plugin's `resolve_pod` may now give another answer
        self.freed: Feed[FreedCapacity] = Feed()
        self.usage_changed: Feed[Queue] = Feed()  # only of the queues that someone wants to `recheck`
        self.cover_changed: Feed[tuple[Pod, Cover]] = Feed()  # with what the pod had before
        self.reserved_moved: Feed[Pod] = Feed()
        self.hold_owners_moved: Feed[Application] = Feed()  # a pod of it that declares task groups has moved
        self.work = 0  # done so far, in units of about one `move`: the engine reads no clock
        self._last_since = 0.0
        self._dropped_bytes = 0  # of the large constraints that pods have let go of since the last sweep
        self._had_auto_gangs = False

    def watch(self, kind: Kind) -> None:
        """Asks for the objects of a kind from now on."""
        self.kinds.setdefault(kind.name, kind)

    @property
    def keeps_room(self) -> bool:
        """Whether any pod counts against a node that it may never run on."""
        return bool(self.nominated or self.reserved or self.foreign_nominees)

    @property
    def later(self) -> bool:
        """Whether filters look ahead, to when the terminating pods are gone."""
        return self.seen == STAYING

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Makes the filters, and the observers, take the terminating pods as gone."""
        before = self.seen
        self._see(STAYING)
        try:
            yield
        finally:
            self._see(before)

    @contextmanager
    def limiting(self, limit: SurplusLimit | None) -> Iterator[None]:
        """Makes the search for devices keep within this limit."""
        self.surplus_limit = limit
        try:
            yield
        finally:
            self.surplus_limit = None

    def move(self, pod: Pod, node: Node | None, occupancy: Occupancy = ACTIVE) -> None:
        """Puts a pod on a node, or on none, and keeps every count in step. It wakes nobody, so a trial can undo it."""
        old, was = pod.node, pod.occupancy
        self.work += 1
        if old:
            self._count(pod, old, -1)
        pod.node, pod.occupancy = node, occupancy
        if node:
            self._count(pod, node, 1)
        if self.observers and pod.stage is not PLACEHOLDER:
            self._notify(pod, old if was & self.seen else None, node if occupancy & self.seen else None)

    def move_alike(self, placeholders: list[Pod], node: Node | None) -> None:
        """Moves many placeholders of one group at the cost of one `move`: from no node to this one, or to none."""
        first, sign = placeholders[0], 1 if node else -1
        place = node or first.node
        assert place is not None
        self.work += 1 + len(placeholders) // 2
        for each in placeholders:
            each.node, each.occupancy = node, PROMISED
            enrol(place.pods, each, sign)
            self.victim_index.count(each, sign)
        self.nodes.charge(place, first, sign * len(placeholders))
        self.queues.charge(first, sign * len(placeholders))
        if first.queue.quota:
            for each in placeholders:
                self.quota.note(each)

    def relocate(self, pod: Pod, node: Node | None, occupancy: Occupancy = ACTIVE) -> None:
        """Moves a pod for good, and announces that."""
        old, was = pod.node, pod.occupancy
        if old is node and (node is None or was is occupancy):
            return
        self.move(pod, node, occupancy)
        self.announce(pod, old, was)

    def announce(self, pod: Pod, old: Node | None, was: Occupancy) -> None:
        """Wakes the waiting pods that could gain from this pod's move. `old` and `was` say where it was before."""
        if pod.gang:
            self.announce_gang(pod.gang)
        if pod.info.grouping.task_groups:
            self.hold_owners_moved.publish(pod.app)
        if old and was is RESERVED:
            self.reserved_moved.publish(pod)
        if self.events.listeners:
            if old:
                self._announce_departure(pod, old, was)
            if pod.node and not pod.occupancy & LEAVING:
                self.events.fire(Change.POD_ADDED, *map(arrival, (pod.node, *self._counted_in(pod))))
            if pod.info.ours:
                self._recheck(pod)
        if old:
            self.nodes.release(old)

    def set_stage(self, pod: Pod, stage: Stage) -> None:
        """Changes the pod's stage, and keeps its gang and the victim index in step."""
        if gang := pod.gang:
            gang.count(pod, -1)
        was, pod.stage = pod.stage, stage
        if gang:
            gang.count(pod, 1)
            gang.spec.forget_if_lifeless()
            self.announce_gang(gang)
        if pod.info.grouping.task_groups:
            self.hold_owners_moved.publish(pod.app)
        if was is PENDING and pod.node and pod.occupancy is ACTIVE:  # a pod is no victim while it is only in a trial
            self.victim_index.admit(pod)
        self.events.fire(pod)

    def announce_gang(self, gang: Gang) -> None:
        """Wakes all that depends on the gang's members or its minimum."""
        self.gangs.changed.publish(gang)
        self.events.fire(gang)
        if completion(gang) in self.events.listeners and not gang.is_incomplete:
            self.events.fire(completion(gang))
        self.quota.note_gang(gang)

    def settle_queues(self) -> None:
        """Rebuilds the queue tree if a SchedulingQueue has changed, and wakes the pods that this concerns."""
        if self.queues.unsettled:
            changed = self.queues.settle()
            for each in changed:
                self.events.fire(reshaping(each.queue))
            if any(each.concerns_others for each in changed):
                self.victim_index.reshape()
                self.events.fire(Change.QUEUES)
            if any(each.under_quota for each in changed):
                placed = (pod for node in self.nodes.by_name.values() for pod in node.pods if pod.info.ours)
                self.quota.reset(pod for pod in placed if pod.queue.quota)
            if changed and (self._had_auto_gangs or self.queues.any_auto_gangs):
                self.gangs.resolve_all()
            self._had_auto_gangs = self.queues.any_auto_gangs

    def drop_constraints(self, pod: Pod) -> None:
        """Notes that the pod no longer has its constraints, which memos and counts may still have as their keys."""
        size = pod.info.constraints.size + sum(len(group.placement) for group in pod.info.grouping.task_groups)
        if size > _SMALL_BYTES:
            self._dropped_bytes += size
            if self._dropped_bytes > _MAX_DROPPED_BYTES:
                self.nodes.forget_results()

    def trim_caches(self) -> None:
        """Stops counting the selections that no pod needs, once they are many or large. No trial may be under way."""
        if self._dropped_bytes > _MAX_DROPPED_BYTES or self.topology.is_crowded:
            self._dropped_bytes, listeners = 0, self.events.listeners
            self.topology.sweep(lambda key: arrival(key) in listeners or departure(key) in listeners)

    def update_node(self, name: str, new: NodeSpec) -> Node | None:
        """Stores a node's fields. Returns the node, if anything that scheduling reads has changed."""
        node = self.nodes.named(name)
        old = node.info
        if new is not ABSENT and (served := self.nodes.devices.served_on(name)) != new.served:
            new = new._replace(served=served)
        if not self.nodes.update(name, new):
            return None
        self.events.fire(Change.NODE)
        if ABSENT in (old, new) or old._replace(labels=new.labels) != new:
            self.events.fire(Change.NODE_BEYOND_LABELS)
        if self.events.listeners:
            for key, _ in old.labels.items() ^ new.labels.items():
                self.events.fire(relabelling(key))
        if new is not ABSENT and Change.ROOM in self.events.listeners:
            self.freed.publish(FreedCapacity(node))
        return node

    def stamp(self, pods: Iterable[Pod], now: float) -> None:
        """Records that these pods have got their room, after all others."""
        for pod in pods:
            if not pod.since:
                pod.since = self._last_since = max(now, self._last_since) + 1e-6

    def set_start_time(self, pod: Pod, start_time: float) -> None:
        """Records when the kubelet started the pod, from which its deadline counts."""
        end, pod.start_time = pod.end, start_time
        if pod.end != end and pod.node and pod.occupancy is ACTIVE:
            self.victim_index.count(pod, -1)
            self.victim_index.count(pod, 1)
            if self.reserved:
                self.events.fire(*map(arrival, (pod.node, *pod.queue.path)))

    def _set_cover(self, pod: Pod, cover: Cover | None) -> None:
        old = pod.cover
        if cover == old:
            return
        if pod.node:
            self._file_by_band(pod, -1)
        pod.cover = cover
        if pod.node:
            self._file_by_band(pod, 1)
            self.nodes.touch(pod.node)
        if pod.queue.quota:
            self._recheck(pod)
            if old:
                self.cover_changed.publish((pod, old))

    def _recheck(self, pod: Pod) -> None:
        """Tells those who asked that the usage of the pod's queues has changed."""
        for queue in pod.queue.path:
            if recheck(queue) in self.events.listeners:
                self.usage_changed.publish(queue)

    def _see(self, occupancies: int) -> None:
        if occupancies != self.seen:
            self.seen = occupancies
            if self.observers:
                for pod in self.terminating:
                    self._notify(pod, *((pod.node, None) if self.later else (None, pod.node)))

    def _notify(self, pod: Pod, old: Node | None, new: Node | None) -> None:
        for observer in self.observers:
            if old:
                observer(pod, old, False)
            if new:
                observer(pod, new, True)

    def _announce_departure(self, pod: Pod, node: Node, occupancy: Occupancy) -> None:
        self.events.fire(Change.POD_REMOVED, pod, *map(departure, (node, *self._counted_in(pod))))
        if any(pod.info.volumes):
            self.events.fire(Change.STORAGE)
        if pod.info.resource_claims or pod.info.extended:
            self.events.fire(Change.DEVICES)
        if not (pod.info.finite and occupancy & (ACTIVE | TERMINATING)):
            self.events.fire(departure(SERVICES))
        if Change.ROOM in self.events.listeners:
            band = band_of(pod) if pod.info.ours and occupancy is ACTIVE else None
            self.freed.publish(FreedCapacity(node, occupancy is TERMINATING, band, id(pod.app) if band else 0))

    def _counted_in(self, pod: Pod) -> list[Any]:
        keys = [] if pod.stage is PLACEHOLDER else self.topology.keys_of(pod)
        return [*keys, *pod.queue.path] if pod.info.ours else keys

    def _count(self, pod: Pod, node: Node, sign: int) -> None:
        """Adds the pod to every count, or with a negative sign takes it out of them."""
        enrol(node.pods, pod, sign)
        self.nodes.charge(node, pod, sign)
        occupancy = pod.occupancy
        if pod.stage is not PLACEHOLDER:
            self.topology.count(node, pod, sign)
            if occupancy is ACTIVE and pod.gang:
                pod.gang.count_placed(pod, sign)
            elif occupancy in self._listed:
                enrol(self._listed[occupancy], pod, sign)
        if pod.info.ours:
            self.queues.charge(pod, sign)
            if pod.queue.quota:
                self.quota.note(pod)
        self._file_by_band(pod, sign)

    def _file_by_band(self, pod: Pod, sign: int) -> None:
        if not pod.info.ours:
            if pod.occupancy is PROMISED:
                enrol(self.foreign_nominees, pod, sign)
            return
        self.victim_index.count(pod, sign)
        if pod.occupancy is PROMISED and pod.stage is not PLACEHOLDER:
            enrol_under(self.nominated, band_of(pod), pod, sign)
