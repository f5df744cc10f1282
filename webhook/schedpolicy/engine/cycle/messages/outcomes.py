"""The whole message for each way in which an attempt ends without a place."""

from schedpolicy.engine.cache.pods import Pod
from schedpolicy.engine.cache.queue_tree import Overrun
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.cycle.messages import gangs, nodes, queues
from schedpolicy.engine.decisions import Reason
from schedpolicy.engine.pending.entries import Message
from schedpolicy.engine.preemption.evaluator import Plan
from schedpolicy.engine.preemption.hindsight import quota_advice


def over_max(found: Findings, overrun: Overrun) -> Message:
    """Says which max the pods would pass."""
    message = Message(Reason.QUEUE_LIMIT, f"{gangs.prefix(found)}{overrun}", (overrun.queue, overrun.resource))
    return message.plus(*quota_advice(found.framework, found.pods[: found.needed], overrun))


def nomination(found: Findings, plan: Plan, protected: Pod | None) -> Message:
    """Says where room is kept for the pods, and when it will be free."""
    text = f"{gangs.prefix(found)}room is kept on {nodes.where(plan)}{queues.when_free(protected)}"
    return Message(Reason.UNSCHEDULABLE, text)


def failure(found: Findings) -> Message:
    """Says why no room was found, why preemption made none, and what could help."""
    if found.overrun:
        return over_max(found, found.overrun).plus(*queues.why_no_preemption(found))
    first = found.all_errors()[0]
    cause, gist = nodes.cause(found, first)
    return Message(Reason.UNSCHEDULABLE, f"{gangs.heading(found, first.pod)}{cause}", gist).plus(
        *queues.why_no_preemption(found),
        *gangs.advice(found, first),
        *queues.advice(found, first),
        *nodes.advice(found, first),
    )
