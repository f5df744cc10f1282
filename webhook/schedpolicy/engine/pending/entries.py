"""Classes of pending pods, and the record of why some of them wait and what would end the wait."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from schedpolicy.engine.cache.bands import PriorityBand
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queues import Application, Queue
from schedpolicy.engine.decisions import Reason
from schedpolicy.engine.events import Topic
from schedpolicy.engine.heap import Heap
from schedpolicy.engine.objects.requests import Amounts
from schedpolicy.engine.pending.gauges import Gauge
from schedpolicy.engine.pending.hints import QueueingHint


class Bundle(NamedTuple):
    """Stands in the order for an application's classes past its first few, so that they move as one."""

    queue: Queue
    app: Application


@dataclass(eq=False, repr=False, slots=True)
class EquivalenceClass:
    """Pending pods of one queue and priority that would fit and fail alike."""

    key: Hashable
    queue: Queue
    priority: int
    bundle: Bundle | None
    lanes: dict[Application, Heap[Pod]] = field(default_factory=dict)
    apps: Heap[Application] = field(default_factory=Heap)
    size: int = 0
    entry: "Wait | None" = None
    offered: bool = False  # it is in the order despite its entry, since the Waitlist has news for it
    retried: bool = False  # it is in the order only because it has waited so long
    unreported: dict[Pod, None] = field(default_factory=dict)  # those that have come since it last began to wait
    gist: Hashable = None  # with `message` and `reported_at`: what the others were last told
    message: str = ""
    reported_at: float = 0.0

    @property
    def head(self) -> Pod:
        return self.lanes[self.apps.first()[1]].first()[1]


class Message(NamedTuple):
    """What waiting pods are told, in their condition `PodScheduled=False`."""

    reason: Reason
    text: str
    gist: Hashable = None  # the text without its numbers, if it has any that change often

    def plus(self, *sentences: str) -> "Message":
        return Message(self.reason, ". ".join((self.text, *sentences)), (self.gist or self.text, *sentences))


@dataclass(eq=False, slots=True)
class Wait:
    """What some classes wait for. They are not tried until `PendingPods` finds that one of these things has happened.

    Without a message, the pods are told nothing and keep any room that they have.
    """

    message: Message | None
    topics: set[Topic] = field(default_factory=set)
    until: float | None = None
    hint: QueueingHint | None = None  # without one, any freed room ends a wait for `Change.ROOM`
    could_evict: Callable[[PriorityBand], bool] | None = None  # answers for pods that have lost their cover
    outdated: Callable[[], bool] | None = None  # answers a `recheck` of a queue
    classes: dict[EquivalenceClass, None] = field(default_factory=dict)
    gauges: Sequence[Gauge] = ()  # it is tried when one of them passes `request`
    request: Amounts = field(default_factory=dict)
    rewording: set[Topic] = field(default_factory=set)  # these can change its message, and nothing more

    def wake_at(self, time: float) -> None:
        if time < (math.inf if self.until is None else self.until):
            self.until = time
