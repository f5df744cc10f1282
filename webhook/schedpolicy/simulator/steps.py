"""Runs a simulation to its end, and tells what was decided at each step and what became of each pod."""

from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.engine.decisions import Bind, Decision, Evict, Nominate, PodRef, Prepare, Reason, Unschedulable
from schedpolicy.simulator.cluster import Simulation, is_finished, is_running, queue_shown
from schedpolicy.simulator.queue_priorities import QueuePriorities
from schedpolicy.simulator.scenario import Scenario
from schedpolicy.simulator.summary import pod_times, summarize
from schedpolicy.simulator.timed import TimedSimulation

MOST_QUEUES = 100  # in a step; with all of them, the output would grow as the square of the input


def play(scenario: Scenario, simulation: Simulation) -> Json:
    """Runs the scenario's own simulation, or a timed one that was made from it, to its end. Returns the report."""
    steps = list(_run_steps(simulation))
    statuses, held = simulation.engine.queue_statuses(implicit=True), sorted(simulation.start_order.held.items())
    report: Json = {
        "denied": [
            {"kind": each.manifest.kind, "name": each.manifest.name, "pods": each.pods, "message": each.message}
            for each in scenario.denied
        ],
        "steps": steps,
        "pods": list(_outcomes(simulation)),
        "notCreated": [{"pod": "/".join(key), "message": f"its controller waits until {m.text}"} for key, m in held],
        "skippedKinds": sorted(scenario.skipped),
        "notes": list(scenario.notes),
        "queues": {name: status.json() for name, status in sorted(statuses.items())},
    }
    if isinstance(simulation, TimedSimulation):
        times = {"/".join(key): pod_times(runs) for key, runs in simulation.runs.items()}
        report["pods"] = [outcome | times[outcome["pod"]] for outcome in report["pods"]]
        report["summary"] = summarize(simulation)
    return report


def _run_steps(simulation: Simulation) -> Iterator[Json]:
    """Runs the simulation one attempt at a time, and yields each decision. Those of one attempt share their `step`.

    Each has the `queues` with pending pods whose priorities were highest before the attempt.
    """
    number, engine, last_reasons = 0, simulation.engine, dict[PodRef, Reason]()
    priorities = QueuePriorities(engine)

    def context() -> Json:
        highest, more = priorities.highest(MOST_QUEUES)
        time = {"at": simulation.elapsed} if isinstance(simulation, TimedSimulation) else {}
        return {"queues": highest, **({"moreQueues": more} if more else {}), **time}

    while simulation.advance():
        if settled := simulation.settle():  # what follows from the last step comes before the next
            attempts = [((context(), ""), settled)]
        else:
            attempts = engine.trace(simulation.now, 1, lambda: (context(), engine.precedence()))
        for (seen, precedence), decisions in attempts:
            rows = [row for decision in _shown(decisions, last_reasons) for row in _rows(decision, precedence)]
            number += bool(rows)
            for decision, ref, node, reason in rows:
                pod = simulation.objects["Pod"][ref[:2]]
                about = {"pod": str(ref), "priority": pod["spec"].get("priority", 0), "queue": queue_shown(pod)}
                node = node or pod["spec"].get("nodeName")
                yield {"step": number, "decision": decision, **about, "node": node, "reason": reason, **seen}
        for _, decisions in attempts:
            for each in decisions:
                simulation.carry_out(each)


def _shown(decisions: list[Decision], last_reasons: dict[PodRef, Reason]) -> list[Decision]:
    """One attempt's decisions, less the waits that are no steps."""
    nominates = any(isinstance(each, Nominate) and each.node for each in decisions)
    return [
        each for each in decisions if not isinstance(each, Unschedulable) or _is_new_wait(each, last_reasons, nominates)
    ]


def _rows(decision: Decision, precedence: str) -> Iterator[tuple[str, PodRef, str | None, str]]:
    match decision:
        case Bind(pod, node):
            yield "bind", pod, node, precedence or "its volumes are ready"
        case Prepare(pod, node, patches):
            yield "prepare", pod, node, f"it needs {', '.join(f'{patch.kind} {patch.name}' for patch in patches)}"
        case Nominate(pod, node) if node:
            yield "nominate", pod, node, precedence
        case Evict(victims, _, message):
            yield from (("evict", victim, None, message) for victim in victims)
        case Unschedulable(pod, reason, message):
            yield "wait", pod, None, f"{reason}: {message}"


def _is_new_wait(wait: Unschedulable, last_reasons: dict[PodRef, Reason], nominated: bool) -> bool:
    """Whether a wait counts as a step: its reason has changed, and no nomination explains it."""
    before, last_reasons[wait.pod] = last_reasons.get(wait.pod), wait.reason
    return before != wait.reason and not nominated


def _outcomes(simulation: Simulation) -> Iterator[Json]:
    """Yields each pod's state at the end, with the reason if it is pending."""
    scheduler = simulation.engine.cluster.config.scheduler_name
    for (namespace, name), pod in sorted(simulation.objects["Pod"].items()):
        spec, status = pod["spec"], pod.get("status") or {}
        state, reason, message = "Pending", None, None
        if is_running(pod):
            state = "Running"
        elif spec.get("nodeName") or is_finished(pod):
            state = "Ended"
            reason = status.get("reason") if isinstance(simulation, TimedSimulation) else None
        elif spec.get("schedulerName") != scheduler:
            reason, message = "OtherScheduler", f"its schedulerName is {spec.get('schedulerName')}, not {scheduler}"
        elif spec.get("schedulingGates"):
            reason, message = "SchedulingGated", "it has schedulingGates"
        elif condition := next(
            (each for each in status.get("conditions") or () if each.get("status") == "False"), None
        ):
            reason, message = condition.get("reason"), condition.get("message")
        yield {
            "pod": f"{namespace}/{name}",
            "state": state,
            "node": spec.get("nodeName"),
            "reason": reason,
            "message": message,
        }
