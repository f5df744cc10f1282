"""Runs a simulation to its end, and tells what was decided at each step and what became of each pod."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from schedpolicy.api.names import QUEUE_LABEL, Json
from schedpolicy.engine.decisions import Bind, Decision, Evict, Nominate, PodRef, Prepare, Reason, Unschedulable
from schedpolicy.simulator.cluster import Simulation, is_finished, is_running
from schedpolicy.simulator.scenario import Scenario
from schedpolicy.simulator.summary import pod_times, summarize
from schedpolicy.simulator.timed import TimedSimulation

MOST_QUEUES = 100  # in a step; with all of them, the output would grow as the square of the input


class Step(NamedTuple):
    step: int  # the decisions of one attempt share it
    decision: str
    pod: str
    priority: int
    queue: str
    node: str | None
    reason: str
    queues: dict[str, int]  # the highest priorities of the queues with pending pods, before the attempt
    more_queues: int

    def json(self) -> Json:
        fields = self._asdict()
        return fields | ({"moreQueues": more} if (more := fields.pop("more_queues")) else {})


def run_steps(simulation: Simulation) -> Iterator[Step]:
    number, engine, last_reasons = 0, simulation.engine, dict[PodRef, Reason]()
    while simulation.advance():
        priorities = engine.queue_priorities()
        highest = heapq.nsmallest(MOST_QUEUES, priorities.items(), key=lambda item: (-item[1], item[0]))
        queues = dict(highest), len(priorities) - len(highest)
        decisions = simulation.settle()  # what follows from the last step comes before the next
        precedence = "" if decisions else engine.precedence()
        decisions = decisions or engine.schedule(simulation.now, limit=1)
        nominates = any(isinstance(each, Nominate) and each.node for each in decisions)
        shown = [
            each
            for each in decisions
            if not isinstance(each, Unschedulable) or _is_new_wait(each, last_reasons, nominates)
        ]
        rows = [row for decision in shown for row in _rows(decision, precedence)]
        number += bool(rows)
        for decision, ref, node, reason in rows:
            pod = simulation.objects["Pod"][ref[:2]]
            node = node or pod["spec"].get("nodeName")
            yield Step(number, decision, str(ref), pod["spec"].get("priority", 0), _queue(pod), node, reason, *queues)
        for each in decisions:
            simulation.carry_out(each)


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


def _queue(pod: Json) -> str:
    return str((pod["metadata"].get("labels") or {}).get(QUEUE_LABEL) or f"({pod['metadata']['namespace']})")


def outcomes(simulation: Simulation) -> Iterator[Json]:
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


def not_created(simulation: Simulation) -> list[Json]:
    held = sorted(simulation.start_order.held.items())
    return [{"pod": "/".join(key), "message": f"its controller waits until {each.text}"} for key, each in held]


def timed_report(scenario: Scenario, simulation: TimedSimulation) -> Json:
    """Runs a timed simulation to its end, and returns its report."""
    steps = [step.json() | {"at": simulation.elapsed} for step in run_steps(simulation)]
    found = report(replace(scenario, simulation=simulation), [])
    times = {"/".join(key): pod_times(runs) for key, runs in simulation.runs.items()}
    pods = [outcome | times[outcome["pod"]] for outcome in found["pods"]]
    return found | {"steps": steps, "pods": pods, "summary": summarize(simulation)}


def report(scenario: Scenario, steps: list[Step]) -> Json:
    statuses = scenario.simulation.engine.queue_statuses(implicit=True)
    return {
        "denied": [
            {"kind": each.manifest.kind, "name": each.manifest.name, "pods": each.pods, "message": each.message}
            for each in scenario.denied
        ],
        "steps": [step.json() for step in steps],
        "pods": list(outcomes(scenario.simulation)),
        "notCreated": not_created(scenario.simulation),
        "skippedKinds": sorted(scenario.skipped),
        "notes": list(scenario.notes),
        "queues": {name: status.json() for name, status in sorted(statuses.items())},
    }
