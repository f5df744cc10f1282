"""The pending pods, and the one place where a wait ends.

Pods that would fit and fail alike form a class. A class is either in the order, to be tried, or has a `Wait`, which its
last attempt returned (see `cycle/waits.py`). A wait ends when:

- one of its topics fires, its time comes, or a pod joins the class;
- a queue's usage or a pod's cover changes, and its `outdated` or `could_evict` says that this matters;
- the Waitlist finds that freed room suits its hint, or that one of its gauges has passed its request;
- its message is out of date, and it is its turn to be reworded;
- it has lasted five minutes, if the engine retries periodically. That should never place a pod.
"""

from collections.abc import Hashable, Iterable
from itertools import islice

from schedpolicy.engine.cache.bands import band_of
from schedpolicy.engine.cache.cluster import Cluster, FreedCapacity
from schedpolicy.engine.cache.counters import adjust
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.decisions import Decision, Reason, Unschedulable
from schedpolicy.engine.dirty import AT_ONCE, DirtySet, earliest
from schedpolicy.engine.events import Change, Topic, recheck
from schedpolicy.engine.framework.runtime import Framework
from schedpolicy.engine.heap import Timers
from schedpolicy.engine.pending.allowance import Allowance
from schedpolicy.engine.pending.entries import EquivalenceClass, Message, Wait
from schedpolicy.engine.pending.sort import Order
from schedpolicy.engine.pending.waitlist import Waitlist

MAX_MESSAGE = 1000  # an Event's note holds 1,024 characters
RETRY_SECONDS = 5 * 60.0  # as kube-scheduler flushes its unschedulable pods
_FEW_PODS = 20
_REWORDINGS_PER_SECOND = 50  # for a message in which only numbers have changed


class PendingPods:
    """Owns the pending pods' classes and waits, and what each pod was last told.

    A class with a wait is in the order only while the Waitlist offers it. Every wait ends in `_activate`.
    """

    def __init__(self, cluster: Cluster, framework: Framework, outbox: list[Decision], periodic_retry: bool) -> None:
        self.order = Order(cluster)
        self.allowance = Allowance(cluster, self._write)
        self._reshaped = cluster.queues.reshaped.subscribe()
        self._timers: Timers[Wait] = Timers()
        self._retries: Timers[Wait] | None = Timers() if periodic_retry else None
        self._next_retry = 0.0
        self._cluster, self._outbox = cluster, outbox
        self._waitlist = Waitlist(cluster, framework, self.order)
        self._offered: list[EquivalenceClass] = []
        self._stale_messages: DirtySet[Wait] = DirtySet()  # only their message is out of date
        self._next_rewording = 0.0
        self._woken: DirtySet[Wait] = DirtySet()
        self._freed, self._cover_changed = cluster.freed.subscribe(), cluster.cover_changed.subscribe()
        self._usage_changed = cluster.usage_changed.subscribe()

    def next_deadline(self) -> float | None:
        news = self._woken or self._freed or self._usage_changed or self._cover_changed or self._needs_cover()
        if news or self._waitlist.has_news or self.order.busy:
            return AT_ONCE
        retry = max(self._retries.first()[0], self._next_retry) if self._retries else None
        return earliest([self._timers.next(), retry, self._next_rewording if self._stale_messages else None])

    def reconcile(self, now: float) -> None:
        if changed := {queue for queue in self._reshaped.drain() if queue.pending}:
            for pod, group in self.order.class_of.items():
                if pod.queue in changed:  # it may have come under a max, or out from under one
                    self.allowance.withdraw(pod)
                    group.gist = None
        self._activate_all(self._timers.due(now))
        if self._stale_messages and now >= self._next_rewording:
            self._reword(now)
        if self._retries and now >= max(self._retries.first()[0], self._next_retry):
            self._retry(self._retries, now)

    def add(self, pod: Pod) -> None:
        group = self.order.add(pod, _class_key(pod))
        group.unreported[pod], group.retried = None, False
        adjust(pod.queue.pending, pod.info.priority, 1)
        self._cluster.queues.pending_changed.publish(pod.queue)
        if group.entry:
            self._activate(group.entry)

    def remove(self, pod: Pod) -> None:
        group = self.order.remove(pod)
        group.unreported.pop(pod, None)
        self.allowance.withdraw(pod)
        adjust(pod.queue.pending, pod.info.priority, -1)
        self._cluster.queues.pending_changed.publish(pod.queue)
        if not group.size:
            self._detach(group)

    def set_apart(self, pod: Pod, distinction: Hashable) -> None:
        """Moves a pod out of its class, whose fate it does not share, into that of pods with the same distinction."""
        if pod.distinction != distinction and pod.distinction != pod.uid:
            self.remove(pod)
            pod.distinction = distinction
            self.add(pod)

    def is_unschedulable(self, pod: Pod) -> bool:
        """Whether the pod's class waits, and is not about to be tried."""
        group = self.order.class_of[pod]
        return group.entry is not None and not group.offered and group.entry not in self._woken

    def is_periodic_retry(self, pod: Pod) -> bool:
        """Whether the pod is being tried although nothing has happened that it waited for."""
        return self.order.class_of[pod].retried

    def has_nothing_to_try(self, pod: Pod) -> bool:
        """Whether the pod's last attempt failed, and nothing has happened since that calls for another."""
        group = self.order.class_of[pod]
        if group.entry and self._waitlist.has_news_for(group):
            self._activate(group.entry)
        return group.entry is not None and group.entry not in self._woken and group.entry.message is not None

    def head(self) -> Pod | None:
        """Ends the waits that are over, and returns the pod to try next."""
        self._wake()
        self._offer()
        while (group := self.order.first()) and group.entry:
            if self._waitlist.is_worth_a_try(group):
                self._activate(group.entry)
                self.order.refresh()
            else:
                self._offer()
        return group.head if group else None

    def mark_unschedulable(self, pods: Iterable[Pod], wait: Wait, now: float) -> None:
        """Takes the classes of these pods out of the order, and tells their pods why."""
        for group in {self.order.class_of[pod]: None for pod in pods}:
            self._detach(group)
            group.entry, group.retried = wait, False
            wait.classes[group] = None
            if wait.gauges or wait.hint:
                self._waitlist.add(group, wait)
        self.order.reconsider(wait.classes)
        events = self._cluster.events
        events.listen(wait, wait.rewording, self._stale_messages)
        events.listen(wait, wait.topics - {Change.ROOM} if wait.hint else wait.topics, self._woken)
        if wait.message:
            size = sum(group.size for group in wait.classes)
            for group in wait.classes:
                self._report_class(
                    group, wait.message, wait, now, 0 if size <= _FEW_PODS else size / _REWORDINGS_PER_SECOND
                )
        if wait.until is not None:
            self._timers.set(wait, wait.until)
        if self._retries is not None:
            self._retries.set(wait, now + RETRY_SECONDS)

    def report(self, pod: Pod, reason: Reason, message: str) -> None:
        """Tells a pod why it waits. Under a max, the allowance chooses the reason."""
        if reason is not Reason.UNSCHEDULABLE or not self.allowance.ask(pod, message):
            self.allowance.withdraw(pod)
            pod.asking_since = None
            self._write(pod, reason, message)

    def _write(self, pod: Pod, reason: Reason, message: str) -> None:
        message = message if len(message) <= MAX_MESSAGE else f"{message[: MAX_MESSAGE - 3]}..."
        if pod.last_condition != (reason, message):
            pod.last_condition = reason, message
            self._outbox.append(Unschedulable(pod.ref, reason, message))

    def _report_class(self, group: EquivalenceClass, message: Message, wait: Wait, now: float, pause: float) -> None:
        """Tells a class why it waits. If only numbers have changed, its older pods hear it at most once a `pause`."""
        gist = (message.reason, message.gist or message.text)
        pods: Iterable[Pod] = group.unreported
        if gist != group.gist or (message.text != group.message and now >= group.reported_at + pause):
            group.gist, group.message, group.reported_at = gist, message.text, now
            pods = (pod for lane in group.lanes.values() for pod in lane)
        elif message.text != group.message:  # the numbers must not stay out of date for good
            wait.wake_at(group.reported_at + pause)
        for pod in pods:
            self.report(pod, message.reason, message.text)
        group.unreported = {}

    def _needs_cover(self) -> bool:
        """Whether pods' cover is out of date while any pod waits. Every wait listens for `Change.QUEUES`."""
        return Change.QUEUES in self._cluster.events.listeners and self._cluster.quota.stale

    def _wake(self) -> None:
        """Ends the waits for which something has happened."""
        if self._needs_cover():
            self._cluster.quota.refresh()
        if self._woken:
            self._activate_all(self._woken.drain())
        if self._usage_changed:
            for queue in self._usage_changed.drain():
                self._waitlist.note_usage(queue)
                self._activate_all(wait for wait in self._waits(recheck(queue)) if wait.outdated and wait.outdated())
        if self._freed or self._cover_changed:
            self._wake_for_room()

    def _wake_for_room(self) -> None:
        """Ends the waits for any freed room, and tells the Waitlist of the places for those with a hint."""
        if freed := self._freed.drain():
            self._activate_all(self._waits(Change.ROOM))
        if freed := freed + self._wake_for_cover():
            self._activate_all(group.entry for group in self._waitlist.note_freed(freed) if group.entry)

    def _wake_for_cover(self) -> list[FreedCapacity]:
        """Ends the waits that a change of cover concerns. Returns the nodes where it may give a preemptor room."""
        before = dict(reversed(self._cover_changed.drain()))  # a trial may have changed it, and changed it back
        pods = [pod for pod, old in before.items() if pod.cover not in (old, None)]
        for top, band in {(pod.queue.quota, band_of(pod)): None for pod in pods}:
            waits = self._waits(recheck(top))
            self._activate_all(wait for wait in waits if wait.could_evict and wait.could_evict(band))
        return [FreedCapacity(pod.node) for pod in pods if pod.node]

    def _waits(self, topic: Topic) -> list[Wait]:
        return [each for each in self._cluster.events.listeners.get(topic, ()) if isinstance(each, Wait)]

    def _offer(self) -> None:
        """Puts the classes that the Waitlist has news for into the order, in place of those that it offered before."""
        self.order.refresh()
        offers = self._waitlist.offers()
        if offers or self._offered:
            wanted = set(offers)
            for group in (*self._offered, *offers):
                if group.offered != (group in wanted):
                    group.offered = not group.offered
                    self.order.reconsider([group])
            self._offered = offers
            self.order.refresh()

    def _reword(self, now: float) -> None:
        """Ends a few of the waits whose message is out of date, at a pace that leaves time for other pods."""
        waits = list(islice(self._stale_messages, _FEW_PODS))
        self._activate_all(waits)
        self._next_rewording = now + len(waits) / _REWORDINGS_PER_SECOND if self._stale_messages else 0.0

    def _retry(self, retries: Timers[Wait], now: float) -> None:
        """Ends the waits that have lasted five minutes, at the pace of `_reword`."""
        self._wake()  # those that have a reason to end do not count as retried
        waits = list(islice(retries.due(now), _FEW_PODS))
        for wait in waits:
            unprompted = not any(map(self._waitlist.has_news_for, wait.classes))
            for group in wait.classes:
                group.retried = unprompted
            self._activate(wait)
        self._next_retry = now + len(waits) / _REWORDINGS_PER_SECOND

    def _activate_all(self, waits: Iterable[Wait]) -> None:
        for wait in waits:
            self._activate(wait)

    def _activate(self, wait: Wait) -> None:
        """Ends a wait, and puts its classes back into the order."""
        for group in wait.classes:
            self._release(group)
        self.order.reconsider(wait.classes)
        wait.classes = {}
        self._cluster.events.forget(wait, (*wait.topics, *wait.rewording))
        self._woken.pop(wait, None)
        self._stale_messages.pop(wait, None)
        self._timers.discard(wait)
        if self._retries:
            self._retries.discard(wait)

    def _detach(self, group: EquivalenceClass) -> None:
        if wait := group.entry:
            self._release(group)
            del wait.classes[group]
            if not wait.classes:
                self._activate(wait)

    def _release(self, group: EquivalenceClass) -> None:
        self._waitlist.discard(group)
        group.entry, group.offered = None, False


def _class_key(pod: Pod) -> Hashable:
    info = pod.info
    grouped = info.grouping.gang or info.grouping.task_group or info.grouping.declares_hold
    grouping = (info.grouping, pod.app) if grouped else None
    return info.shape, pod.queue, info.priority, info.preempts, info.lifetime, info.problem, grouping, pod.distinction
