"""Sentences about queues, preemption and reservations."""

from collections.abc import Iterator

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.cycle.messages.nodes import where
from schedpolicy.engine.objects.requests import total_of
from schedpolicy.engine.pending.reservations import Reservation
from schedpolicy.engine.placement.placer import FitError
from schedpolicy.engine.preemption.evaluator import Plan
from schedpolicy.engine.preemption.hindsight import guarantee_remarks, quota_advice, spared
from schedpolicy.engine.preemption.laws import protected_until
from schedpolicy.engine.preemption.victims import min_runtime_of


def when_free(protected: Pod | None) -> str:
    """Ends the sentence about a nominee's room. `protected` is the victim whose minRuntime it waits for, if any."""
    if protected:
        return f". Its reclaim waits for {min_runtime_of(protected, protected_until(protected))}"
    return ", and is free once the terminating pods are gone"


def why_no_preemption(found: Findings) -> Iterator[str]:
    """Names what protects the victims, or says that evicting them would not help."""
    yield from guarantee_remarks(found.preemptors[0])
    if limit := found.surplus_limit:
        least = total_of(pod.info.request for pod in limit.pods)
        most = ", ".join(f"{least.get(name, 0) + amount} {name}" for name, amount in limit.amounts.items())
        yield f"The guarantee of queue {quote(limit.queue.name)} covers it only if it takes at most {most}"
    hindrances = sorted(set(found.obstacles().values()))[:3]
    hindrances = hindrances or list(spared(found.framework, found.choices[0].members, found.preemptors[0]))
    if hindrances:
        yield f"Preemption is prevented by {' and '.join(hindrances)}"
    elif found.trials and not found.overrun and not found.all_errors()[0].refusal:
        yield "Preemption would not make room"


def advice(found: Findings, error: FitError) -> Iterator[str]:
    """What else pods that fit no node should know about their queue, or about the room of others."""
    allowed = found.framework.pipeline(error.pod).allowed
    for pod in found.cluster.reserved:
        if pod.node and allowed[pod.node.row]:
            yield f"Room is being saved up for pod {pod.ref}"
            break
    yield from quota_advice(found.framework, found.choices[0].members)


def reserved(plan: Plan, reservation: Reservation) -> str:
    """Says where room is reserved for the pods, and when they should start."""
    start = reservation.status().get("expectedStart")
    when = f"and it should start by {start}" if start else "but a pod in its way has no known end"
    return f"Queue {quote(reservation.queue.name)} is saving room up for it on {where(plan)}, {when}"
