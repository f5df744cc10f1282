"""Sums up a timed simulation: each pod's times, and each queue's waits, evictions and use."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain, pairwise

from schedpolicy.api.names import ROOT_QUEUE, Json
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.engine.objects.queue_spec import PLAIN, QueueSpec
from schedpolicy.engine.objects.requests import PODS
from schedpolicy.simulator.timed import Run, TimedSimulation

Series = list[tuple[int, float]]  # from each of these seconds on, this amount


def pod_times(runs: list[Run]) -> Json:
    last = next((run for run in reversed(runs) if run.bound is not None), runs[-1])
    evictions = sum(run.evicted for run in runs)
    return {"arrivedAt": runs[0].created, "boundAt": last.bound, "endedAt": last.ended, "evictions": evictions}


def summarize(simulation: TimedSimulation) -> Json:
    """Sums up each queue, with the queues below it. Each comes before its children."""
    specs = simulation.queue_specs()
    tree = QueueTree({name: spec.parent for name, spec in specs.items()})
    below: dict[str, list[Run]] = {name: [] for name in (ROOT_QUEUE, *specs)}
    for run in chain.from_iterable(simulation.runs.values()):
        if run.queue:
            for name in tree.path(run.queue):
                below.setdefault(name, []).append(run)
    queues: dict[str, Json] = {
        name: {"parent": None if name == ROOT_QUEUE else tree.path(name)[1]}
        | _queue_summary(below[name], specs.get(name, PLAIN), simulation.last_change)
        for name in sorted(below, key=lambda name: tree.path(name)[::-1])
    }
    capacity = simulation.engine.cluster.nodes.capacity
    return {
        "seconds": simulation.last_change,
        "stopped": simulation.stopped,
        "capacity": {name: _units(name, capacity.get(name, 0)) for name in queues[ROOT_QUEUE]["resources"]},
        "queues": queues,
    }


def means(series: Series, seconds: int, parts: int = 1) -> list[float]:
    """The mean amount in each of so many equal parts of the time."""
    if not seconds:
        return [series[-1][1]] * parts
    totals, width = [0.0] * parts, seconds / parts
    for (start, amount), (end, _) in pairwise([*series, (seconds, 0)]):
        for part in range(int(start / width), min(math.ceil(end / width), parts)):
            totals[part] += amount * (min(end, (part + 1) * width) - max(start, part * width))
    return [total / width for total in totals]


def _queue_summary(runs: list[Run], spec: QueueSpec, seconds: int) -> Json:
    waits = sorted(run.bound - run.created for run in runs if run.bound is not None)
    spread = (statistics.median(waits), waits[math.ceil(len(waits) * 0.99) - 1], waits[-1]) if waits else (None,) * 3
    requesters: dict[str, list[tuple[Run, int]]] = defaultdict(list)
    for run in runs:
        for name, amount in run.request:
            requesters[name].append((run, amount))
    names = sorted((requesters.keys() - {PODS}) | spec.guaranteed.keys() | spec.max.keys())
    return {
        "starts": len(waits),
        "pendingPods": sum(run.bound is None and run.ended is None for run in runs),
        "waits": dict(zip(("median", "p99", "longest"), spread, strict=True)),
        "evictions": sum(run.evicted for run in runs),
        "evictedAt": sorted({run.ended for run in runs if run.evicted and run.ended is not None}),
        "resources": {name: _resource_summary(name, requesters[name], spec, seconds) for name in names},
    }


def _resource_summary(name: str, requests: list[tuple[Run, int]], spec: QueueSpec, seconds: int) -> Json:
    use = _series(name, ((run.bound, run.ended, amount) for run, amount in requests))
    waiting = ((run.created, run.ended if run.bound is None else run.bound, amount) for run, amount in requests)
    lost = sum(amount * ((run.ended or 0) - (run.bound or 0)) for run, amount in requests if run.evicted)
    bounds: Mapping[str, Mapping[str, int]] = {"guaranteed": spec.guaranteed, "max": spec.max}
    return {bound: _units(name, given[name]) if name in given else None for bound, given in bounds.items()} | {
        "mean": means(use, seconds)[0],
        "peak": max(amount for _, amount in use),
        "workLost": _units(name, lost),
        "use": use,
        "waiting": _series(name, waiting),
    }


def _series(name: str, spans: Iterable[tuple[int | None, int | None, int]]) -> Series:
    changes = Counter({0: 0})
    for start, end, amount in spans:
        if start is not None:
            changes[start] += amount
            if end is not None:
                changes[end] -= amount
    times = sorted(time for time, change in changes.items() if change or not time)
    totals = accumulate(changes[time] for time in times)
    return [(time, _units(name, total)) for time, total in zip(times, totals, strict=True)]


def _units(name: str, amount: int) -> float:
    """Converts an amount of the engine's, which counts CPUs in thousandths."""
    return amount / 1000 if name == "cpu" else amount
