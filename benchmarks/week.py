"""Replays a generated week of five teams through `simulate --timed`: once sharing their racks, and once owning them.

Each team is guaranteed one rack of 32 GPUs. It exits 1 if some kind of job waits longer on average when they share,
or if less GPU time is useful. A job's wait lasts until the start of its last run, so it includes what evictions cost.
"""

import argparse
import io
import json
import random
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from schedpolicy.api.names import API_VERSION, ARRIVE_SECONDS_ANNOTATION, QUEUE, QUEUE_LABEL, RUN_SECONDS_ANNOTATION
from schedpolicy.cli.main import main as schedpolicy

GPU = "nvidia.com/gpu"
HOUR, WEEK = 3600, 7 * 86_400
TEAMS, NODES_PER_RACK, GPUS_PER_NODE, LOAD = 5, 4, 8, 0.9
RACK = NODES_PER_RACK * GPUS_PER_NODE
OVERESTIMATE = (1.2, 3.0)  # a deadline, as a multiple of the run time


class Kind(NamedTuple):
    share: float  # of the GPU time
    sizes: tuple[int, ...]
    mean_hours: float


KINDS = {
    "small jobs": Kind(0.40, (1, 1, 2, 4), 6),
    "whole nodes": Kind(0.35, (8,), 6),
    "rack gangs": Kind(0.25, (16, 32), 6),
}


class Job(NamedTuple):
    kind: str
    team: int
    gpus: int
    arrives: int
    runs: int
    deadline: int


class Result(NamedTuple):
    waits: dict[str, list[float]]  # in hours, by kind
    useful: float  # the part of the week's GPU time that went into runs which were not evicted
    evictions: int
    cpu_seconds: float


def generate(seed: int) -> list[Job]:
    """Arrivals are Poisson. Run times are log-normal, cut at 6 medians, and scaled to give each team the exact load."""
    rng, jobs = random.Random(seed), []
    for team in range(TEAMS):
        for name, kind in KINDS.items():
            work = LOAD * kind.share * RACK * WEEK
            count = round(work / statistics.mean(kind.sizes) / kind.mean_hours / HOUR)
            drawn = [(rng.choice(kind.sizes), min(rng.lognormvariate(0, 0.8), 6)) for _ in range(count)]
            scale = work / sum(gpus * length for gpus, length in drawn)
            for gpus, length in drawn:
                runs = round(length * scale)
                jobs.append(Job(name, team, gpus, rng.randrange(WEEK), runs, round(runs * rng.uniform(*OVERESTIMATE))))
    return sorted(jobs, key=lambda job: job.arrives)


def manifest(name: str, job: Job, owning: bool, deadlines: bool) -> dict:
    """A job that needs more than a node is a gang of whole nodes in one rack."""
    pods = max(job.gpus // GPUS_PER_NODE, 1)
    labels = {QUEUE_LABEL: f"team-{job.team}"}
    annotations = {ARRIVE_SECONDS_ANNOTATION: str(job.arrives), RUN_SECONDS_ANNOTATION: str(job.runs)}
    if pods > 1:
        labels["schedpolicy.dev/gang"] = name
        annotations |= {"schedpolicy.dev/gang-size": str(pods), "schedpolicy.dev/gang-topology": "rack"}
    spec = {
        "schedulerName": "schedpolicy",
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "train", "resources": {"limits": {GPU: job.gpus // pods}}}],
    }
    spec |= {"nodeSelector": {"rack": f"rack-{job.team}"}} if owning else {}
    spec |= {"activeDeadlineSeconds": job.deadline} if deadlines else {}
    template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}
    body = {"parallelism": pods, "completions": pods, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": body}


def cluster(owning: bool) -> list[dict]:
    """The nodes and the queues. An owner has a reservation of its own, and sharers have the recipe's settings."""

    def queue(name: str, **spec: object) -> dict:
        return {"apiVersion": API_VERSION, "kind": QUEUE, "metadata": {"name": name}, "spec": spec}

    def node(team: int, number: int) -> dict:
        metadata = {"name": f"rack-{team}-{number}", "labels": {"rack": f"rack-{team}"}}
        status = {"allocatable": {GPU: GPUS_PER_NODE}}
        return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}

    team = {"reserveAfter": "5m"} if owning else {"parent": "gpus", "resources": {"guaranteed": {GPU: RACK}}}
    return [
        *(node(team, number) for team in range(TEAMS) for number in range(NODES_PER_RACK)),
        *(queue(f"team-{number}", **team) for number in range(TEAMS)),
        *([] if owning else [queue("gpus", ordering="fair", reserveAfter="5m")]),
    ]


def replay(jobs: list[Job], owning: bool, deadlines: bool) -> Result:
    items = [*cluster(owning), *(manifest(f"job{number}", job, owning, deadlines) for number, job in enumerate(jobs))]
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as out:
        (file := Path(folder, "week.json")).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        before = time.process_time()
        code = schedpolicy(["simulate", "--timed", "--output=json", str(file)])
        cpu_seconds = time.process_time() - before
    report = json.loads(out.getvalue())
    assert code == 0 and all(pod["state"] == "Ended" and not pod["reason"] for pod in report["pods"])
    pods = {pod["pod"]: pod for pod in report["pods"]}
    waits: dict[str, list[float]] = {name: [] for name in KINDS}
    useful = evictions = 0
    for number, job in enumerate(jobs):
        first = pods[f"default/job{number}-0"]
        waits[job.kind].append((first["boundAt"] - job.arrives) / HOUR)
        useful += job.gpus * max(min(first["endedAt"], WEEK) - first["boundAt"], 0)
        evictions += first["evictions"]
    return Result(waits, useful / (TEAMS * RACK * WEEK), evictions, cpu_seconds)


def row(title: str, *sides: list[Result]) -> list[tuple[float, float]]:
    """Prints the means over some weeks, owning and then sharing. Returns those pairs that must not rise."""
    waits = [[statistics.mean(w for each in side for w in each.waits[name]) for side in sides] for name in KINDS]
    useful = [statistics.mean(each.useful for each in side) for side in sides]
    cells = [
        *(" -> ".join(f"{hours:.1f} h" for hours in pair) for pair in waits),
        " -> ".join(f"{part:.1%}" for part in useful),
        f"{statistics.mean(each.evictions for each in sides[1]):.0f}",
        " -> ".join(f"{sum(each.cpu_seconds for each in side):.0f}" for side in sides),
    ]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)
    return [*((owned, shared) for owned, shared in waits), (-useful[0], -useful[1])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--no-deadlines", action="store_true", help="leave out activeDeadlineSeconds, and so backfill")
    options, owned, shared = parser.parse_args(), [], []
    print("Each cell is owning -> sharing.\n")
    print(f"| seed | {' | '.join(f'{name}: mean wait' for name in KINDS)} | useful GPU time | evictions | CPU s |")
    print("|---" * 7 + "|")
    for seed in options.seeds:
        jobs = generate(seed)
        owned.append(replay(jobs, True, not options.no_deadlines))
        shared.append(replay(jobs, False, not options.no_deadlines))
        row(str(seed), owned[-1:], shared[-1:])
    return int(any(after > before for before, after in row("all", owned, shared)))


if __name__ == "__main__":
    sys.exit(main())
