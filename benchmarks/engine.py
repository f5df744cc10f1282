"""The scheduling engine alone, with no API server. Each figure is the median of several runs, and each run is checked.

The time for a pod covers all that the engine does for it: reading it, placing it, and reading it again once bound.
"""

import argparse
import gc
import os
import resource
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from schedpolicy.api.names import Json
from schedpolicy.cli.output import print_table
from schedpolicy.engine.cache.nodes import ZONE
from schedpolicy.engine.config import Config, NodeOrderName
from schedpolicy.engine.core import Engine
from schedpolicy.engine.decisions import Bind, Decision, Evict, Nominate, Unschedulable
from tests.engine.naive import Naive
from tests.engine.world import HOST, START, budget, node, pod, queue, spread, term

NODES, PODS = 5000, 150_000
REPLICAS, NAMESPACES, SHAPES, GANG = 30, 100, 50, 256
OUTAGES = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]


def stored(obj: Json) -> Json:
    """As it comes from a watch: with a uid and a time, and sharing no string with other objects."""
    meta = obj["metadata"]
    meta |= {"uid": f"{meta['name']:0>36}", "creationTimestamp": "2027-01-15T08:00:00Z"}
    return orjson.loads(orjson.dumps(obj))


def nodes(count: int, cpu: int = 32) -> list[Json]:
    return [stored(node(f"node-{i}", cpu, {ZONE: f"zone-{i % 10}"}, memory="256Gi")) for i in range(count)]


def replica(index: int, size: int, **fields: Any) -> Json:
    """A pod of one of many Deployments, whose request is that of the `size`th shape."""
    app = index // REPLICAS
    requests = {"cpu": f"{100 + size % 50 * 10}m", "memory": f"{65536 + size}Ki"}
    labels = {"app": f"app-{app}", "pod-template-hash": f"{app:010}"}
    defaults = {"namespace": f"team-{app % NAMESPACES}", "labels": labels, "owner": f"ReplicaSet/app-{app}"}
    return stored(pod(f"app-{app}-{index}", requests=requests, tolerations=OUTAGES, **defaults | fields))


def shaped(count: int) -> Iterator[Json]:
    return (replica(index, index // REPLICAS % SHAPES) for index in range(count))


def distinct(count: int) -> Iterator[Json]:
    return (replica(index, index) for index in range(count))


def grouped(count: int, **constraint: Callable[[Json], list[Json]]) -> Iterator[Json]:
    for index in range(count):
        labels = {"app": f"group-{index % SHAPES}"}
        fields = {name: make(labels) for name, make in constraint.items()}
        yield replica(index, index % SHAPES, namespace="main", labels=labels, owner=labels["app"], **fields)


def avoiding(count: int) -> Iterator[Json]:
    return grouped(count, avoid=lambda labels: [term(HOST, **labels)])


def spreading(count: int) -> Iterator[Json]:
    return grouped(count, topologySpreadConstraints=lambda labels: [spread(ZONE, labels=labels)])


def engine_with(objects: Iterable[Json], order: NodeOrderName = "auto") -> Engine:
    engine = Engine(Config(node_order=order))
    for obj in objects:
        engine.update(obj["kind"], obj)
    engine.schedule(START)
    return engine


def drain(engine: Engine) -> list[Decision]:
    decisions = []
    while engine.next_deadline() == 0:
        decisions += engine.schedule(START)
    return decisions


def require(holds: object, otherwise: str) -> None:
    if not holds:
        sys.exit(f"wrong result: {otherwise}")


def burst(
    node_count: int, make: Callable[[int], Iterator[Json]], pod_count: int, order: NodeOrderName = "auto"
) -> float:
    """Microseconds for each pod. They arrive 5,000 at a time."""
    engine, arriving, spent = engine_with(nodes(node_count), order), make(pod_count), 0.0
    cpu: Counter[str] = Counter()
    company: Counter[tuple[str, str]] = Counter()
    while batch := {each["metadata"]["uid"]: each for each in islice(arriving, 5000)}:
        began = time.process_time()
        for each in batch.values():
            engine.update("Pod", each)
        binds = [decision for decision in drain(engine) if isinstance(decision, Bind)]
        for bind in binds:
            engine.finished(bind, START)
            batch[bind.pod.uid]["spec"]["nodeName"] = bind.node
            engine.update("Pod", batch[bind.pod.uid])
        spent += time.process_time() - began
        require(len(binds) == len(batch), "a pod was left pending")
        for each in batch.values():
            name, app = each["spec"]["nodeName"], each["metadata"]["labels"]["app"]
            cpu[name] += int(each["spec"]["containers"][0]["resources"]["requests"]["cpu"][:-1])
            if make in (avoiding, spreading):
                company[app, name if make is avoiding else name[-1]] += 1
    require(max(cpu.values()) <= 32_000, "a node is overcommitted")
    require(make is not avoiding or max(company.values()) == 1, "two pods that avoid each other share a node")
    require(make is not spreading or set(company.values()) == {pod_count // SHAPES // 10}, "a group is skewed")
    return spent / pod_count * 1e6


def naive_filter(pod_count: int, samples: int = 3) -> float:
    """Microseconds to filter one pod, when half of the same burst is placed."""
    cluster, placed = nodes(NODES), list(avoiding(pod_count // 2 + samples))
    probes = [placed.pop() for _ in range(samples)]
    for index, each in enumerate(placed):
        each["spec"]["nodeName"] = f"node-{index}"
    twin, began = Naive(cluster, placed), time.process_time()
    found = [twin.feasible_nodes(probe) for probe in probes]
    spent, engine = time.process_time() - began, engine_with([*cluster, *placed])
    require(list(map(sorted, found)) == [sorted(engine.feasible_nodes(p)) for p in probes], "the filters disagree")
    return spent / samples * 1e6


def full_cluster(*more: Json) -> Engine:
    """Ten pods of one CPU and five priorities fill each node."""
    running = (
        stored(
            pod(f"old-{i}", 1, on=f"node-{i % NODES}", priority=i % 7 % 5, labels={"app": "old"}, owner=f"o{i // 30}")
        )
        for i in range(10 * NODES)
    )
    return engine_with([*nodes(NODES, cpu=10), *running, *map(stored, more)])


def gang(cpu: int, last_cpu: int, guarded: bool = False) -> float:
    """Milliseconds to take in a gang and to plan it, or to find it impossible."""
    limit = budget("old", {"app": "old"}) | {"status": {"disruptionsAllowed": GANG * cpu - 1}}
    engine = full_cluster(*[limit] * guarded)
    sizes = [cpu] * (GANG - 1) + [last_cpu]
    members = [stored(pod(f"job-{i}", size, gang=("job", GANG), priority=9)) for i, size in enumerate(sizes)]
    began = time.process_time()
    for member in members:
        engine.update("Pod", member)
    decisions = drain(engine)
    spent = time.process_time() - began
    seats = Counter(each.node for each in decisions if isinstance(each, Nominate))
    victims = [victim for each in decisions if isinstance(each, Evict) for victim in each.victims]
    freed = Counter(f"node-{int(victim.name[4:]) % NODES}" for victim in victims)
    if guarded or last_cpu > 10:
        require(not seats and not victims, "an impossible gang evicted pods")
        require(sum(isinstance(each, Unschedulable) for each in decisions) == GANG, "a member was not told")
    else:
        require(seats.total() == GANG and freed == {name: cpu * count for name, count in seats.items()}, "a bad plan")
    return spent * 1e3


def rack(preempting: bool) -> float:
    """Milliseconds to take in a gang and to find its rack among 300. Every rack is full, or all but one."""
    racks = [stored(node(f"node-{i}", 16, {"rack": f"rack-{i % 300}"})) for i in range(NODES)]
    open_rack = None if preempting else 199
    running = (
        stored(pod(f"old-{i}", 2, on=f"node-{i % NODES}", priority=i % 7 % 5, owner=f"o{i // 30}"))
        for i in range(8 * NODES)
        if i % NODES % 300 != open_rack
    )
    engine, fields = engine_with([*racks, *running]), {"annotations": {"schedpolicy.dev/gang-topology": "rack"}}
    members = [stored(pod(f"job-{i}", 1, gang=("job", GANG), priority=9, **fields)) for i in range(GANG)]
    began = time.process_time()
    for member in members:
        engine.update("Pod", member)
    decisions = drain(engine)
    spent = time.process_time() - began
    places = [each.node for each in decisions if isinstance(each, Nominate if preempting else Bind)]
    require(len(places) == GANG and len({int(name[5:]) % 300 for name in places}) == 1, "the gang is not in one rack")
    victims = sum(len(each.victims) for each in decisions if isinstance(each, Evict))
    require(victims == GANG // 2 * preempting, "a bad plan")
    return spent * 1e3


def preemptors(count: int = 1000) -> float:
    """Milliseconds for each pod to choose its victim and, as the victims go one by one, to be placed."""
    engine, began = full_cluster(), time.process_time()
    for index in range(count):
        engine.update("Pod", stored(pod(f"urgent-{index}", 1, priority=9)))
    evictions = [each for each in drain(engine) if isinstance(each, Evict)]
    require([len(each.victims) for each in evictions] == [1] * count, "a bad plan")
    for eviction in evictions:
        engine.finished(eviction, START)
        engine.delete("Pod", {"metadata": {"uid": eviction.victims[0].uid}})
        require(not any(isinstance(each, Evict) for each in drain(engine)), "a second eviction for one pod")
    require(engine.queue_statuses(implicit=True)["root"].pending_pods == 0, "a preemptor was left pending")
    return (time.process_time() - began) / count * 1e3


def reclaim(count: int = 50) -> float:
    """The median milliseconds to plan a reclaim. Ten departments have 20 queues each, and every other queue borrows."""
    queues = [queue("root", sharing="quota"), *(queue(f"dept-{i}") for i in range(10))]
    queues += [queue(f"team-{i}", f"dept-{i // 20}", guaranteed={"cpu": "250"}) for i in range(200)]
    running = (
        pod(f"old-{i}", 1, on=f"node-{i % NODES}", priority=i % 7 % 5, queue=f"team-{i % 100 * 2}", owner=f"o{i // 30}")
        for i in range(10 * NODES)
    )
    engine, times = engine_with([*nodes(NODES, cpu=10), *map(stored, [*queues, *running])]), []
    for index in range(count):
        owner = stored(pod(f"owner-{index}", 4, queue=f"team-{index * 4 + 1}"))
        began = time.process_time()
        engine.update("Pod", owner)
        evictions = [each for each in drain(engine) if isinstance(each, Evict)]
        times.append(time.process_time() - began)
        require([len(each.victims) for each in evictions] == [4], "a bad plan")
        require(engine.cover(owner["metadata"]["uid"]).queue == f"team-{index * 4 + 1}", "the reclaimer is not covered")
    return median(times) * 1e3


def freed_room(waiting: int = 10_000, count: int = 20) -> float:
    """Milliseconds from a pod's end until the engine is idle again, with pods of 50 shapes waiting for its room."""
    engine = full_cluster(*(pod(f"new-{i}", 1, requests={"memory": f"{1 + i % SHAPES}Mi"}) for i in range(waiting)))
    drain(engine)
    began = time.process_time()
    for index in range(count):
        engine.delete("Pod", stored(pod(f"old-{index}")))
        require(sum(isinstance(each, Bind) for each in drain(engine)) == 1, "freed room was not taken once")
    return (time.process_time() - began) / count * 1e3


def _in_this_process(measure: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    gc.set_threshold(50_000, 20, 20)  # as the scheduler sets it
    return measure(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run_all(cases: dict[str, tuple[Any, ...]], rounds: int) -> tuple[dict[str, float], dict[str, float]]:
    """The median figure and peak memory of each case. They take turns, each time in a new process."""
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for _ in range(rounds):
            for name, case in cases.items():
                results[name].append(pool.submit(_in_this_process, *case).result())
    figures, peaks = ({name: median(run[index] for run in runs) for name, runs in results.items()} for index in (0, 1))
    return figures, peaks


def burst_in(tree: Path, case: str) -> float:
    """Runs a `burst` of this tree's own benchmark and engine, in a new process."""
    code = f"from benchmarks.engine import *; gc.set_threshold(50_000, 20, 20); print(burst({case}))"
    env = os.environ | {"PYTHONPATH": str(tree / "webhook")}
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=tree, env=env))


def compare(commit: str, rounds: int, shrink: int) -> None:
    """Prints the CPU time for a pod in this tree and at a commit. The two run at once, so that they share any noise."""
    cases = {
        "50 shapes": f"{NODES // shrink}, shaped, {PODS // shrink}",
        "every request different": f"{NODES // shrink}, distinct, {PODS // shrink}",
        "host anti-affinity": f"{NODES // shrink}, avoiding, 5000",
        "hard spread over 10 zones": f"{NODES // shrink}, spreading, 5000",
    }
    here, rows = Path(__file__).parents[1], []
    with TemporaryDirectory() as there, ThreadPoolExecutor(2) as pool:
        archive = subprocess.check_output(["git", "archive", commit], cwd=here)
        subprocess.run(["tar", "-x", "-C", there], input=archive, check=True)
        for name, case in cases.items():
            runs = [tuple(pool.map(burst_in, (here, Path(there)), (case, case))) for _ in range(rounds)]
            times = (f"{median(each):,.0f} µs" for each in zip(*runs, strict=True))
            rows.append([name, *times, f"{median(now / then for now, then in runs):.2f}"])
    print_table([f"A POD, AMONG {NODES // shrink:,} NODES", "THIS TREE", commit, "RATIO"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", metavar="COMMIT", help="only compare the time for a pod with that of a commit")
    parser.add_argument("--shrink", type=int, choices=[1, 2, 5, 10], default=1, help="for --against: divide the sizes")
    options = parser.parse_args()
    if options.against:
        compare(options.against, options.rounds, options.shrink)
        return
    cases = {
        "small": (burst, NODES // 10, shaped, PODS // 10),
        "large": (burst, NODES, shaped, PODS),
        "distinct": (burst, NODES, distinct, PODS),
        "avoiding": (burst, NODES, avoiding, 5000),
        "naive": (naive_filter, 5000),
        "spreading": (burst, NODES, spreading, 5000),
        "gang": (gang, 4, 4),
        "too large": (gang, 4, 11),
        "guarded": (gang, 4, 4, True),
        "rack": (rack, False),
        "rack by preemption": (rack, True),
        "preemptors": (preemptors,),
        "reclaim": (reclaim,),
        "freed": (freed_room,),
    }
    took, peak = run_all(cases, options.rounds)

    def per_pod(name: str) -> str:
        return f"{took[name]:,.0f} µs a pod"

    def plan(name: str) -> list[str]:
        return [f"{took[name]:,.1f} ms", "", ""]

    growth, variety = took["large"] / took["small"], took["distinct"] / took["large"]
    lead = took["naive"] / took["avoiding"]
    rows = [
        ["5,000 nodes, 150,000 pods", per_pod("large"), f"a tenth: {per_pod('small')}", f"{growth:.2f}"],
        ["  every request different", per_pod("distinct"), "the row above", f"{variety:.2f}"],
        ["host anti-affinity", per_pod("avoiding"), f"naive: {per_pod('naive')}", f"{lead:,.0f}"],
        ["hard spread over 10 zones", per_pod("spreading"), "", ""],
        ["256-pod gang, 1,024 victims of 50,000", *plan("gang")],
        ["  impossible: a member is too large", *plan("too large")],
        ["  impossible: a budget is one short", *plan("guarded")],
        ["256-pod gang finds one of 300 racks", *plan("rack")],
        ["  by preemption", *plan("rack by preemption")],
        ["each of 1,000 preemptors among 50,000 pods", *plan("preemptors")],
        ["a reclaim among 50,000 pods, 200 queues", *plan("reclaim")],
        ["freed room, 10,000 pods waiting", *plan("freed")],
        ["peak memory, 150,000 pods", f"{peak['large']:,.0f} MiB", "", ""],
        ["  every request different", f"{peak['distinct']:,.0f} MiB", "", ""],
    ]
    print_table(["ENGINE ALONE", "MEDIAN", "BESIDE", "RATIO"], rows)


if __name__ == "__main__":
    main()
