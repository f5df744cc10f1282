"""Answers the questions that people ask of the queues: their status, and who stands where in line."""

from collections import Counter

from schedpolicy.engine.cache.queue_advice import advise_on_capacity
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.cache.usage_history import Totals, UsageHistory
from schedpolicy.engine.cycle.state import SchedulerState
from schedpolicy.engine.decisions import PlaceInLine, QueueStatus
from schedpolicy.engine.objects.requests import quantities


def queue_statuses(
    state: SchedulerState, history: UsageHistory, implicit: bool, now: float | None
) -> dict[str, QueueStatus]:
    """The status of each SchedulingQueue, and with `implicit` of every other queue too."""
    queues, quota, reservations = state.cluster.queues, state.cluster.quota, state.reservations.by_queue
    quota.refresh()
    priorities, pending, statuses = queues.priorities(), Counter[Queue](), {}
    for queue in priorities:
        pending.update(dict.fromkeys(queue.path, queue.pending.total()))
    totals = history.report(quota.now if now is None else now)
    warnings: dict[str, list[str]] = {}
    served = {*queues.aliases, *queues.aliases.values()}
    for advice in advise_on_capacity(queues.valid_specs(), state.cluster.nodes.capacity, served):
        warnings.setdefault(advice.queue, []).append(advice.message)
    for queue in queues.listed(implicit):
        hours = totals.get(queue.key) or Totals(0.0, {}, {})
        statuses[repr(queue)] = QueueStatus(
            priorities.get(queue, queue.spec.offset),
            quantities(queue.usage.total),
            pending[queue],
            quantities(quota.borrowed(queue)) or None,
            reservations[queue].status() if queue in reservations else None,
            hours.at,
            hours.used,
            hours.borrowed,
            tuple(warnings.get(queue.name, ())),
            reservations[queue].nodes if queue in reservations else (),
        )
    return statuses


def places_in_line(state: SchedulerState) -> dict[str, PlaceInLine]:
    """Where each pending pod stands among the applications that wait in its own queue, by uid."""
    places: dict[str, PlaceInLine] = {}
    for queue, apps in state.pending.order.lines().items():
        for place, pods in enumerate(apps, 1):
            places |= dict.fromkeys((pod.uid for pod in pods), PlaceInLine(repr(queue), place, len(apps)))
    return places
