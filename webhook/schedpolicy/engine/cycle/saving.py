"""What `reserveAfter` does for pods that have waited that long, and still cannot be placed."""

import math

from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.pods import SAVED
from schedpolicy.engine.cache.queues import Queue
from schedpolicy.engine.cycle import waits
from schedpolicy.engine.cycle.messages import queues
from schedpolicy.engine.cycle.terminations import OVERDUE_SECONDS
from schedpolicy.engine.cycle.workbench import Saved, Workbench, real_first
from schedpolicy.engine.objects.queue_spec import FOREVER
from schedpolicy.engine.pending.entries import Wait
from schedpolicy.engine.pending.reservations import vacated
from schedpolicy.engine.placement.placer import PodSet
from schedpolicy.engine.preemption.evaluator import Evaluator, Plan
from schedpolicy.engine.preemption.finite_pods import FinitePods


def save_up(bench: Workbench, pod_set: PodSet, queue: Queue, wait: Wait) -> Saved | None:
    """Gives the pods the queue's reservation, where they can start soonest. Otherwise it adds to `wait` what could."""
    reservations, now = bench.reservations, bench.now
    if (opens_at := reservations.opens_at(bench.pods, queue)) > now:
        wait.wake_at(opens_at)
        wait.topics |= {vacated(queue)} if opens_at == math.inf else set()
        return None
    with bench.trying(pod_set):
        evaluator = Evaluator(bench.placer, FinitePods(bench.trial, bench.pods[0].gang))
        bench.count_on(pod for pod in bench.cluster.lingering if pod.info.finite)
        with bench.cluster.looking_ahead():
            plan = evaluator.plan(pod_set._replace(spares=()))
            ends = _ends_in_the_way(plan, evaluator, bench.cluster) if plan else []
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
    return Saved(bench.keep_places(pod_set, plan, SAVED), reservation, wait)


def _ends_in_the_way(plan: Plan, evaluator: Evaluator, cluster: Cluster) -> list[float]:
    """When each pod ends that the plan has taken, and each terminating one that it needs gone."""
    taken = set(plan.victims)
    needed = [pod for pod in list(cluster.terminating) if pod not in taken and evaluator.relies_on(plan, pod)]
    return [pod.end for pod in taken] + [pod.due for pod in needed]
