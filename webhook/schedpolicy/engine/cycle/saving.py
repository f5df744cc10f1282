"""What `reserveAfter` does for a unit that has waited that long, and that finds no free room.

- Under quota it joins its queue's line, so that later units cannot use up the guarantee (`keep_place`).
- If it cannot preempt either, room is saved up for it where it can start soonest (`save_up`).

Both ask the search for victims whether the unit could start once the pods that will go in time are gone.
"""

import math
from typing import NamedTuple

from schedpolicy.engine.cache.bands import PriorityBand
from schedpolicy.engine.cache.pods import RESERVED, Pod
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.cache.units import Unit
from schedpolicy.engine.cycle import waits
from schedpolicy.engine.cycle.messages import queues
from schedpolicy.engine.cycle.terminations import OVERDUE_SECONDS
from schedpolicy.engine.cycle.workbench import Reserved, Workbench, real_first
from schedpolicy.engine.events import departure
from schedpolicy.engine.objects.queue_spec import FOREVER
from schedpolicy.engine.objects.requests import PODS
from schedpolicy.engine.pending.entries import Wait
from schedpolicy.engine.pending.reservations import Vacancy, turn, vacated
from schedpolicy.engine.placement.placer import PodSet
from schedpolicy.engine.preemption.evaluator import Evaluator, Plan
from schedpolicy.engine.preemption.finite_pods import AT_WILL, FinitePods
from schedpolicy.engine.preemption.laws import Ground, Preemptor, is_borrowing


class _Outlook(NamedTuple):
    plan: Plan | None
    ends: list[float]  # of the pods for which the plan must wait
    evaluator: Evaluator


def keep_place(bench: Workbench, pod_set: PodSet) -> Evaluator | None:
    """Puts the unit in its queue's line, or takes it out. If it is stuck, it returns the search that found so.

    This outlasts the trial. The unit leaves the line by itself once it has room, or is no longer pending.
    """
    quota, first = bench.cluster.quota, bench.pods[0]
    with bench.trying(pod_set):
        unit = quota.would_be(real_first(pod_set.members))
    stuck = None
    if unit is None or (home := unit.home) is None or not _may_join(bench, unit, home):
        quota.leave_line(first.gang or first)
    else:
        quota.join_line(unit)
        quota.refresh()  # so that the later units which it uncovers count as borrowers
        # One that is far back holds up nobody. It is woken, and checked, when it comes to the front.
        if not first.nominated and quota.place_of(first) in quota.ledger(home).front:
            source = FinitePods(bench.trial, first, lambda band: math.inf if is_borrowing(band, home) else None, False)
            outlook = _look_ahead(bench, pod_set, source, with_ends=False)
            if not outlook.plan:
                quota.leave_line(first.gang or first)
                stuck = outlook.evaluator
    quota.refresh()
    if place := quota.place_of(first):
        bench.reservations.note_line(place)
    if place := place or bench.reservations.twin_in_line(first):
        bench.found.topics.add(turn(place))
    return stuck


def _may_join(bench: Workbench, unit: Unit, home: Queue) -> bool:
    """Whether the unit has waited for long enough, fits its home's guarantee, and is the first of its shape."""
    first = bench.pods[0]
    if bench.now < aged_at(bench.pods) or not unit.may_fit(home, {}) or (first.gang and first.gang.placed):
        return False
    # Of alike pods only the oldest joins, so that a backlog stays one class. It already holds back those behind it.
    twin = bench.reservations.twin_in_line(unit.pods[0]) if len(unit.pods) == 1 else None
    return twin is None or unit.rank(home) < twin.rank(home)


def aged_at(pods: list[Pod]) -> float:
    """When the pods will have waited for their queue's `reserveAfter`."""
    return max(pod.info.created for pod in pods) + pods[0].queue.patience


def save_up(bench: Workbench, pod_set: PodSet, preemptor: Preemptor, wait: Wait) -> Reserved | None:
    """Gives the pods their queue's reservation, where they can start soonest, or adds to `wait` what could."""
    reservations, now, queue = bench.reservations, bench.now, bench.pods[0].queue.reserving
    assert queue is not None
    if now < aged_at(bench.pods):
        wait.wake_at(aged_at(bench.pods))
        return None
    if (opens_at := reservations.opens_at(bench.pods, queue)) > now:
        wait.wake_at(opens_at)
        if opens_at == math.inf:
            wait.gauges, wait.request = [*wait.gauges, Vacancy(queue, reservations)], {PODS: 1} | wait.request
        return None
    if crowded := _crowded_out(bench, preemptor):
        wait.topics.add(departure(crowded))
        return None
    source = FinitePods(bench.trial, bench.pods[0], lambda band: _borrower_end(band, preemptor))
    plan, ends, evaluator = _look_ahead(bench, pod_set, source, with_ends=True)
    if not plan or not ends:
        waits.add_failed_reservation(bench.found, wait, evaluator)
        return None
    start = max(ends) if now < min(ends) + OVERDUE_SECONDS and max(ends) < now + FOREVER else math.inf
    reservation = reservations.planned(queue, real_first(pod_set.members), start, len(ends), now)
    if reservation.lapses_at <= now:
        reservations.pause(queue, now)
        wait.topics.add(vacated(queue))
        return None
    waits.add_reservation(bench.found, wait, plan)
    wait.message = wait.message and wait.message.plus(queues.reserved(plan, reservation))
    wait.wake_at(min(ends) + OVERDUE_SECONDS if start < math.inf else reservation.lapses_at)
    return Reserved(bench.keep_places(pod_set, plan, RESERVED), reservation, wait)


def _crowded_out(bench: Workbench, preemptor: Preemptor) -> Queue | None:
    """The ancestor in which other queues' guarantees in use leave the unit no place, on the nodes or under a max.

    Their pods would take whatever room was saved, and be followed by others.
    """
    queue, capacity = bench.pods[0].queue, bench.cluster.nodes.capacity
    for ancestor in queue.path[1:]:
        limits = ancestor.spec.max
        if ancestor is queue.quota:
            offered = {name: capacity[name] for name, _ in preemptor.need if capacity.get(name)}
            limits = {**limits, **{name: min(most, limits.get(name, most)) for name, most in offered.items()}}
        if limits and preemptor.need:
            taken = bench.cluster.quota.covered_beside(queue, ancestor)
            if any(
                name in taken and taken[name] + amount > limits.get(name, math.inf) for name, amount in preemptor.need
            ):
                return ancestor
    return None


def _borrower_end(band: PriorityBand, preemptor: Preemptor) -> float | None:
    """When a unit can count on these pods' room, apart from their own end. One that is in line will reclaim it."""
    if preemptor.ground(band) is Ground.RECLAIM and preemptor.may_evict(band):
        return AT_WILL
    home = preemptor.place and preemptor.place.home
    return math.inf if home and preemptor.may_preempt and is_borrowing(band, home) else None


def _look_ahead(bench: Workbench, pod_set: PodSet, source: FinitePods, with_ends: bool) -> _Outlook:
    """Plans the members' places for when the source's pods are gone, and changes nothing."""
    cluster, evaluator, ends = bench.cluster, Evaluator(bench.placer, source), []
    with bench.trying(pod_set):
        if not with_ends:  # room that is only kept for others makes no unit stuck
            for pod in [*cluster.reserved, *(pod for pods in cluster.nominated.values() for pod in pods)]:
                bench.placer.lift_with_hold(pod)
        bench.count_on(pod for pod in cluster.lingering if pod.info.finite)
        with cluster.looking_ahead():
            plan = evaluator.plan(pod_set._replace(spares=()))
            if plan and with_ends:
                taken = set(plan.victims)
                ends = [end for pod in taken if (end := source.end_of(pod))]
                leaving = [pod for pod in cluster.terminating if pod not in taken]
                ends += [pod.due for pod in leaving if evaluator.relies_on(plan, pod)]
    return _Outlook(plan, ends, evaluator)
