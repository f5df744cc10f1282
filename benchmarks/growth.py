"""How the engine's work grows with a backlog or with one tenant's demands. Each case runs at two sizes, and is checked.

The figures are CPU time, with no API server.
"""

import argparse
import gc
import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from statistics import mean

import numpy as np
import orjson

from benchmarks.engine import drain, engine_with, nodes, replica, require, run_all, stored
from schedpolicy.api.names import Json
from schedpolicy.cli.main import main as schedpolicy
from schedpolicy.cli.output import print_table
from schedpolicy.engine.core import Engine
from schedpolicy.engine.decisions import Bind, Evict, Unschedulable
from schedpolicy.engine.objects.pod_groups import TASK_GROUPS
from schedpolicy.scheduler.leader import ATTEMPTS_AT_ONCE
from tests.engine.world import HOST, START, budget, node, pod, queue, term

NODES = 1000
ENDS = 24


def full(*more: Json, cpu: int = 10, **fields: object) -> Engine:
    """Ten pods of one CPU run on each node, and the others wait."""
    running = (
        pod(f"old-{i}", 1, on=f"node-{i % NODES}", labels={"app": "old"}, owner=f"o{i // 30}", **fields)
        for i in range(10 * NODES)
    )
    engine = engine_with([*nodes(NODES, cpu), *map(stored, [*running, *more])])
    require(not any(isinstance(each, Bind | Evict) for each in drain(engine)), "the backlog does not wait")
    return engine


def backlog(count: int, **fields: object) -> list[Json]:
    """No two ask for the same. They are in 10 namespaces, and in Jobs of 30."""
    homes = ({"namespace": f"team-{i // 30 % 10}", "owner": f"job-{i // 30}"} for i in range(count))
    return [pod(f"new-{i}", 1, requests={"memory": f"{65536 + i}Ki"}, **home, **fields) for i, home in enumerate(homes)]


def ending(engine: Engine, binds: int) -> float:
    """The mean milliseconds from a pod's end until the engine is idle again."""
    times, bound = [], 0
    for index in range(ENDS):
        gone, began = stored(pod(f"old-{index}")), time.process_time()
        engine.delete("Pod", gone)
        decisions = drain(engine)
        times.append(time.process_time() - began)
        bound += sum(isinstance(each, Bind) for each in decisions)
        require(not any(isinstance(each, Evict) for each in decisions), "a pod was evicted")
    require(bound == binds, f"{bound} pods took the freed room, and not {binds}")
    return mean(times) * 1e3


def for_room(count: int) -> float:
    return ending(full(*backlog(count)), ENDS)


def at_max(count: int) -> float:
    limit = queue("team", max={"cpu": str(10 * NODES)})
    return ending(full(limit, *backlog(count, queue="team"), cpu=20, queue="team"), ENDS)


def gangs(count: int) -> float:
    members = (
        pod(f"new-{i}", 1, requests={"memory": f"{65536 + i // 8}Ki"}, gang=(f"gang-{i // 8}", 8))
        for i in range(8 * count)
    )
    return ending(full(*members), ENDS)


def blocked_preemptors(count: int, apart: str = "") -> float:
    """With `apart`, each has a priority or a namespace of its own."""
    guard = budget("old", {"app": "old"}) | {"status": {"disruptionsAllowed": 0}}
    waiting = backlog(count, priority=9)
    for index, each in enumerate(waiting):
        each["spec"]["priority"] += index * (apart == "priority")
        each["metadata"]["namespace"] += f"-{index}" * (apart == "namespace")
    return ending(full(guard, *waiting), ENDS)


def unrelated(count: int, kind: str) -> float:
    """Milliseconds for a change that can help none of the waiting pods."""
    avoided = term(HOST, app="other") | {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}
    engine = full(queue("idle"), pod("picky", on="node-0", avoid=[avoided]), *backlog(count))
    changed = {
        "Node": node("node-1", 10, {"topology.kubernetes.io/zone": "zone-1", "note": "new"}, memory="256Gi"),
        "SchedulingQueue": queue("idle", offset=5, max={"cpu": "1"}),
        "Namespace": {"metadata": {"name": "elsewhere", "labels": {"tier": "gold"}}},
    }[kind]
    attempts, began = engine.attempts, time.process_time()
    engine.update(kind, stored(changed))
    drain(engine)
    spent = time.process_time() - began
    require(engine.attempts == attempts, f"{engine.attempts - attempts} pods were tried in vain")
    return spent * 1e3


def longest_call(engine: Engine, hogs: Iterable[Json], last_word: type[Bind | Unschedulable]) -> float:
    """The most milliseconds that one call takes, from the hogs' arrival to their deletion."""
    times = []

    def timed(call: Callable[..., object], *arguments: object) -> object:
        began = time.process_time()
        result = call(*arguments)
        times.append(time.process_time() - began)
        return result

    hogs, decisions = list(map(stored, hogs)), []
    for each in (*hogs, stored(pod("bystander", "10m", namespace="other"))):
        timed(engine.update, "Pod", each)
    while engine.next_deadline() == 0:
        decisions += timed(engine.schedule, START, ATTEMPTS_AT_ONCE)
    names = [each.pod.name for each in decisions if isinstance(each, Bind | last_word)]
    require(len(names) == len(hogs) + 1 and "bystander" in names[:2], f"the pods were decided in the order {names}")
    for each in hogs:
        timed(engine.delete, "Pod", each)
        timed(engine.schedule, START, ATTEMPTS_AT_ONCE)
    return max(times) * 1e3


def task_groups(members: int, cpu: str, last_word: type[Bind | Unschedulable]) -> float:
    groups = orjson.dumps([{"name": "workers", "minMember": members, "minResource": {"cpu": cpu}}]).decode()
    hogs = (pod(f"driver-{i}", "1m", annotations={TASK_GROUPS: groups}, priority=1) for i in range(5))
    return longest_call(engine_with(nodes(NODES)), hogs, last_word)


def many_terms(terms: int, operator: str) -> float:
    """Among 14,000 pods of the same namespace, whose labels all differ."""
    running = (
        stored(pod(f"old-{i}", "1m", on=f"node-{i % (NODES - 1)}", labels={"index": str(i)})) for i in range(14_000)
    )
    avoid = [
        {"topologyKey": HOST, "labelSelector": {"matchExpressions": [{"key": f"key-{i}", "operator": operator}]}}
        for i in range(terms)
    ]
    return longest_call(engine_with([*nodes(NODES), *running]), [pod("picky", "1m", avoid=avoid)], Bind)


def arriving(engine: Engine, objects: list[Json], last_word: type[Bind | Unschedulable]) -> float:
    """Microseconds for each pod, when the engine comes to rest after each."""
    began, decided = time.process_time(), set()
    for each in objects:
        engine.update("Pod", each)
        decided |= {decision.pod for decision in drain(engine) if isinstance(decision, last_word)}
    spent = time.process_time() - began
    require(len(decided) == len(objects), "a pod was passed over")
    return spent / len(objects) * 1e6


def many_queues(count: int) -> float:
    queues = [queue("root", max={"cpu": "1M"}), *(queue(f"q-{i}", max={"cpu": "8"}) for i in range(count))]
    engine = engine_with(map(stored, [*queues, *nodes(count // 20, cpu=10)]))
    began = time.process_time()
    for index in range(count):
        engine.update("Pod", stored(pod(f"new-{index}", 1, queue=f"q-{index}")))
    binds = sum(isinstance(each, Bind) for each in drain(engine))
    require(binds == count // 2, "half of the pods should fit")
    return (time.process_time() - began) / count * 1e6


def growing_gang(size: int) -> float:
    members = [stored(pod(f"job-{i}", "10m", gang=("job", size))) for i in range(size)]
    return arriving(engine_with(nodes(NODES)), members, Bind)


def same_labels(namespaces: int) -> float:
    fields = {"labels": {"app": "web"}, "avoid": [term(HOST, app="web")]}
    pods = [replica(i, 0, namespace=f"team-{i % namespaces}", **fields) for i in range(5 * namespaces)]
    return arriving(engine_with(nodes(NODES)), pods, Bind)


def label_churn(count: int) -> float:
    """The KiB of arrays that stay after this many nodes have come and gone, each selected by a label of its own."""
    engine = engine_with(nodes(NODES))

    def come_and_go(numbers: range) -> int:
        for index in numbers:
            pair = [node(f"spot-{index}", labels={f"id-{index}": "x"}), pod("p", nodeSelector={f"id-{index}": "x"})]
            for each in (pair := list(map(stored, pair))):
                engine.update(each["kind"], each)
            require(any(isinstance(each, Bind) for each in drain(engine)), "a pod did not find its node")
            for each in pair:
                engine.delete(each["kind"], each)
        gc.collect()
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
        return sum(each.size for each in arrays.traces)

    tracemalloc.start()
    before = come_and_go(range(50))
    return (come_and_go(range(50, 50 + count)) - before) / 1024


def simulating(namespaces: int) -> float:
    """Microseconds for each pod of `schedpolicy simulate`, when each namespace has a Deployment of five."""
    pod_spec = {"schedulerName": "schedpolicy", "containers": [{"name": "main", "image": "web"}]}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec}
    spec = {"replicas": 5, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    homes = ({"name": "web", "namespace": f"team-{index}"} for index in range(namespaces))
    objects = [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": home, "spec": spec} for home in homes]
    objects += ({"apiVersion": "v1"} | node(f"node-{index}") for index in range(namespaces // 10))
    with tempfile.NamedTemporaryFile(suffix=".json") as file, redirect_stdout(io.StringIO()) as printed:
        Path(file.name).write_bytes(orjson.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        began = time.process_time()
        schedpolicy(["simulate", file.name])
        spent = time.process_time() - began
    require(f"{5 * namespaces:,} pods bound" in printed.getvalue()[-200:], "not every pod was bound")
    return spent / (5 * namespaces) * 1e6


# What is measured, its unit, the two sizes, the function and its further arguments.
CASES = {
    "room": ("a pod ends: pods of distinct sizes wait for room", "ms", (1000, 10_000), for_room),
    "max": ("  at a queue's max", "ms", (1000, 10_000), at_max),
    "gangs": ("  gangs of 8 wait", "ms", (100, 1000), gangs),
    "budget": ("  preemptors that a budget blocks", "ms", (25, 250), blocked_preemptors),
    "budget-priorities": ("  each with its own priority", "ms", (25, 250), blocked_preemptors, "priority"),
    "budget-namespaces": ("  each in its own namespace", "ms", (25, 250), blocked_preemptors, "namespace"),
    "label": ("a node's label changes, with pods waiting", "ms", (1000, 10_000), unrelated, "Node"),
    "queue": ("  an unrelated queue", "ms", (1000, 10_000), unrelated, "SchedulingQueue"),
    "namespace": ("  an unrelated namespace", "ms", (1000, 10_000), unrelated, "Namespace"),
    "holds": ("longest call: five task groups", "ms", (1000, 10_000), task_groups, "1m", Bind),
    "refused": ("  that do not fit", "ms", (1000, 10_000), task_groups, "33", Unschedulable),
    "exists": ("  a pod's Exists anti-affinity terms", "ms", (30, 300), many_terms, "Exists"),
    "absent": ("  DoesNotExist terms", "ms", (30, 300), many_terms, "DoesNotExist"),
    "queues": ("a pending pod in each queue", "µs a pod", (300, 3000), many_queues),
    "growing": ("a gang arrives one by one", "µs a pod", (500, 5000), growing_gang),
    "namespaces": ("the same anti-affinity in each namespace", "µs a pod", (200, 1000), same_labels),
    "simulate": ("simulate, with a Deployment in each namespace", "µs a pod", (200, 2000), simulating),
    "churn": ("memory kept of nodes with unique label keys", "KiB", (200, 2000), label_churn),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=CASES, help=f"of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=3)
    options, rows = parser.parse_args(), []
    for name in options.cases:
        title, unit, sizes, measure, *more = CASES[name]
        small, large = run_all({str(size): (measure, size, *more) for size in sizes}, options.rounds)[0].values()
        ratio = f"{large / small:.1f}" if small > 0 else ""
        rows.append([title, " / ".join(f"{size:,}" for size in sizes), f"{small:,.1f} / {large:,.1f} {unit}", ratio])
    print_table(["WORK", "SIZES", "MEDIAN", "RATIO"], rows)


if __name__ == "__main__":
    main()
