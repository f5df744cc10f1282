"""Reads when a scenario's workloads arrive, and for how long their pods run."""

import re
from collections.abc import Iterator

from schedpolicy.api.names import ARRIVE_SECONDS_ANNOTATION, RUN_SECONDS_ANNOTATION, Json
from schedpolicy.api.syntax import quote
from schedpolicy.api.times import parse_timestamp
from schedpolicy.crds.validation import Problem
from schedpolicy.engine.objects.errors import UNREADABLE
from schedpolicy.manifests.files import Manifest
from schedpolicy.simulator.cluster import merge
from schedpolicy.simulator.scenario import Scenario
from schedpolicy.simulator.timed import MAX_SECONDS, TimedSimulation, Workload
from schedpolicy.workloads.job_backoff import JobBackoff
from schedpolicy.workloads.model import Replicas, Template

_DEADLINE = "activeDeadlineSeconds"


def timed_simulation(scenario: Scenario) -> TimedSimulation:
    """Makes a timed simulation of a scenario that was loaded as `timed`. Raises UserError."""
    stock = scenario.simulation
    simulation = TimedSimulation(stock.engine.cluster.config, stock.now)
    simulation.start_order, pods = scenario.start_order, stock.objects["Pod"]
    for each in (each for kind, objects in stock.objects.items() if kind != "Pod" for each in objects.values()):
        simulation.put(each)
    simulation.add(
        _workload(manifest, replicas, [pods[key] for key in keys]) for manifest, replicas, keys in scenario.pods if keys
    )
    return simulation


def _workload(manifest: Manifest, replicas: Replicas, pods: list[Json]) -> Workload:
    template = replicas.template
    manifest.require(_problems(replicas))
    job = template.at(replicas.job) if replicas.job else {}
    arrives = _seconds(manifest, template, ARRIVE_SECONDS_ANNOTATION) or 0
    # A pod from a cluster keeps its age.
    if arrives or template.path or "creationTimestamp" not in manifest.body["metadata"]:
        pods = [merge(pod, {"metadata": {"creationTimestamp": None}}) for pod in pods]
    deadline = arrives + job[_DEADLINE] if _DEADLINE in job else None
    backoff = JobBackoff("backoffLimitPerIndex" in job) if replicas.job else None
    return Workload(
        iter(pods), replicas.at_once, arrives, _seconds(manifest, template, RUN_SECONDS_ANNOTATION), deadline, backoff
    )


def _seconds(manifest: Manifest, template: Template, annotation: str) -> int | None:
    if not (found := template.annotation(annotation)):
        return None
    path, text = found
    if not re.fullmatch("[0-9]{1,8}", text) or int(text) > MAX_SECONDS:
        message = f'{quote(text)} must be a whole number of seconds up to {MAX_SECONDS}, such as "600"'
        manifest.require([Problem(path, message)])
    return int(text)


def _problems(replicas: Replicas) -> Iterator[Problem]:
    """Yields what is wrong with the fields that only a timed simulation reads."""
    template = replicas.template
    for path in filter(None, (replicas.job, (*template.path, "spec"))):
        if type(deadline := template.at(path).get(_DEADLINE, 1)) is not int or not 0 < deadline < 2**63:
            yield Problem((*path, _DEADLINE), "must be a whole number of seconds, from 1")
    if template.path:  # only a Pod has these times
        return
    for part, name in (("status", "startTime"), ("metadata", "deletionTimestamp")):
        try:
            parse_timestamp(template.at((part,)).get(name))
        except UNREADABLE:
            yield Problem((part, name), "must be a time such as 2025-01-31T12:00:00Z")
