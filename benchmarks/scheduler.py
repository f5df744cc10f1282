"""The scheduler beside an unthrottled kube-scheduler and bare Binding requests, on a real control plane.

Each run has a new etcd and API server, the contenders take turns, and every placement is checked. Needs Linux.
"""

import argparse
import asyncio
import os
import queue
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import islice, product
from operator import attrgetter
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import psutil
import uvloop

from benchmarks import placements
from schedpolicy.api.names import SCHEDULER_NAME, Json
from schedpolicy.cli.sandbox import DEFAULT_VERSION
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.kube.async_client import Api
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.control_plane import ControlPlane
from schedpolicy.sandbox.processes import Process
from schedpolicy.scheduler.binding import CONNECTIONS

OURS, PEER, FLOOR = SCHEDULER_NAME, "default-scheduler", "bare"
NAMESPACE = "default"
PODS = path("Pod", NAMESPACE)
# The nodes and pods of each.
BURSTS = {"plain": (1000, 5000), "spread": (1000, 5000), "anti-affinity": (5000, 5000), "claims": (500, 2000)}
LONE_PODS, LONE_NODES, LONE_PAUSE_SECONDS = 500, 1000, 0.02
LARGE_PODS, LARGE_NODES, LARGE_REPLICAS = 150_000, 5000, 30
CHURN_PODS, CHURN_NODES, CHURN_ROUNDS = 2000, 100, 12
PATIENCE_SECONDS = 300


class Burst(NamedTuple):
    """CPU times are seconds for each pod, from the first bind to the last."""

    pods_per_second: float
    seconds: float
    api_server_cpu: float
    etcd_cpu: float
    own_cpu: float
    events_drained: float  # seconds after the last bind


class Start(NamedTuple):
    seconds: float  # to the first bind
    own_cpu: float
    control_plane_cpu: float
    peak_mib: float


class _MetadataClient(Client):
    """Its watch costs the API server the same, whether the scheduler's own is in JSON or in protobuf."""

    def headers(self) -> dict[str, str]:
        return super().headers() | {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


def create_all(client: Client, requests: Iterable[tuple[str, Json]]) -> None:
    async def main() -> None:
        api, remaining = Api(client, lambda: True), iter(requests)

        async def work() -> None:
            for url, body in remaining:
                await api.create(url, body)

        try:
            await asyncio.gather(*(work() for _ in range(CONNECTIONS)))
        finally:
            await api.close()

    uvloop.run(main())


@contextmanager
def cluster_of(nodes: int, pods: Iterable[Json]) -> Iterator[ControlPlane]:
    flags = ["--disable-admission-plugins=TaintNodesByCondition"]
    with tempfile.TemporaryDirectory() as folder, cluster.control_plane(Path(folder), DEFAULT_VERSION, flags) as plane:
        for resource in RESOURCES.values():
            plane.client.create(path("CustomResourceDefinition"), resource.definition())
        account = {"metadata": {"name": "default"}}
        plane.supervisor.wait("the namespace", lambda: plane.client.create(path("ServiceAccount", NAMESPACE), account))
        create_all(plane.client, ((path("Node"), placements.node(index)) for index in range(nodes)))
        create_all(plane.client, ((PODS, pod) for pod in pods))
        yield plane


def start(plane: ControlPlane, scheduler: str, name: str = "scheduler") -> Process:
    """Both run as the administrator, so the API server spends the same on authorizing each."""
    if scheduler == PEER:
        connection = {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000}
        return plane.start_kube_scheduler({"clientConnection": connection})
    command = [sys.executable, "-m", "schedpolicy", "scheduler"]
    return plane.supervisor.start(name, command, KUBECONFIG=plane.kubeconfig)


def bind_times(plane: ControlPlane) -> Iterator[float]:
    """When a watch sees each pod that is bound from now on."""
    seen: queue.SimpleQueue[float] = queue.SimpleQueue()
    version = plane.client.request("GET", PODS, limit=1)["metadata"]["resourceVersion"]
    client = _MetadataClient(plane.client.configuration)

    def watch(version: str) -> None:
        with suppress(ApiError):  # the control plane has gone
            while True:  # the API server ends a watch that falls behind
                for events in client.watch(PODS, version, 3600, 3600, fieldSelector="spec.nodeName!="):
                    for event in events:
                        if event["type"] == "ERROR":
                            print(f"the watch of the binds failed: {event['object']['message']}", file=sys.stderr)
                            return
                        version = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] == "ADDED":
                            seen.put(time.perf_counter())

    threading.Thread(target=watch, args=(version,), daemon=True).start()
    return iter(lambda: seen.get(timeout=PATIENCE_SECONDS), None)


def cpu_meter(plane: ControlPlane, pid: int) -> Callable[[], list[float]]:
    """Tells the CPU seconds that the API server, etcd and that process use from now on."""
    etcd = next(process for process in plane.supervisor.processes if process.name == "etcd")
    processes = [psutil.Process(each) for each in (plane.api_server.pid, etcd.pid, pid)]
    before = [sum(process.cpu_times()[:2]) for process in processes]
    return lambda: [sum(process.cpu_times()[:2]) - used for process, used in zip(processes, before, strict=True)]


def memory_mib(process: Process, field: str = "VmHWM") -> float:
    """Its peak, or with `VmRSS` its present size."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024


def count_events(client: Client) -> int:
    page = client.request("GET", path("Event", NAMESPACE), limit=1)
    return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))


def add_claims(plane: ControlPlane, nodes: int) -> None:
    """The devices, and each pod's claim. The controller that makes the claims does not run during the burst."""
    homes = {"ResourceClaimTemplate": NAMESPACE}
    objects = placements.device_objects(nodes)
    create_all(plane.client, ((path(each["kind"], homes.get(each["kind"])), each) for each in objects))
    controller = plane.start_controllers("--kube-api-qps=5000", names="resourceclaim-controller")

    def made() -> bool:
        time.sleep(1)
        return all(pod["status"].get("resourceClaimStatuses") for pod in plane.client.items(PODS))

    plane.supervisor.wait("the claims", made, PATIENCE_SECONDS)
    controller.kill()


def burst(scheduler: str, workload: str, nodes: int, pods: int) -> Burst:
    with cluster_of(nodes, (placements.pod(index, scheduler, workload) for index in range(pods))) as plane:
        if workload == "claims":
            add_claims(plane, nodes)
        times = bind_times(plane)
        process = start(plane, scheduler)
        first, meter = next(times), cpu_meter(plane, process.pid)
        last = max(next(times) for _ in range(pods - 1))
        api_server, etcd, own = (seconds / pods for seconds in meter())
        plane.supervisor.wait("the Events", lambda: count_events(plane.client) >= pods)
        drained = time.perf_counter() - last
        placements.check(plane.client.items(PODS), workload, pods)
        if workload == "claims":
            placements.check_claims(plane.client.items(PODS), plane.client.items(path("ResourceClaim")))
    return Burst(pods / (last - first), last - first, api_server, etcd, own, drained)


def bare_bindings(nodes: int, pods: int) -> Burst:
    bindings = [
        (
            f"{PODS}/pod-{index}/binding",
            {"metadata": {"name": f"pod-{index}"}, "target": {"name": f"node-{index % nodes}"}},
        )
        for index in range(pods)
    ]
    with cluster_of(nodes, (placements.pod(index, FLOOR) for index in range(pods))) as plane:
        times, meter = bind_times(plane), cpu_meter(plane, os.getpid())
        create_all(plane.client, bindings)
        seen = [next(times) for _ in range(pods)]
        api_server, etcd, own = (seconds / pods for seconds in meter())
        placements.check(plane.client.items(PODS), "plain", pods)
    return Burst(pods / (seen[-1] - seen[0]), seen[-1] - seen[0], api_server, etcd, own, 0)


def lone_pods(nodes: int, pods: int) -> dict[str, list[float]]:
    """Each scheduler's seconds from the request that creates a pod to its bind. The first pod only warms it up."""
    waits: dict[str, list[float]] = {OURS: [], PEER: []}
    with cluster_of(nodes, ()) as plane:
        times = bind_times(plane)
        for scheduler in waits:
            start(plane, scheduler)
        for index, scheduler in enumerate([*waits] * (pods + 1)):
            began = time.perf_counter()
            plane.client.create(PODS, placements.pod(index, scheduler))
            waits[scheduler].append(next(times) - began)
            time.sleep(LONE_PAUSE_SECONDS)
        placements.check(plane.client.items(PODS), "plain", 2 * (pods + 1))
    return {scheduler: seconds[1:] for scheduler, seconds in waits.items()}


def start_standby(plane: ControlPlane) -> Process:
    standby = start(plane, OURS, "standby")
    plane.supervisor.wait("the standby", lambda: "ready to take over" in standby.log.read_text(), PATIENCE_SECONDS)
    return standby


def cold_start(plane: ControlPlane, scheduler: str, times: Iterator[float], waiting: int) -> tuple[Process, Start]:
    """The peak is taken once the waiting pods are bound, and have their Events."""
    began, events, process = time.perf_counter(), count_events(plane.client), start(plane, scheduler)
    meter = cpu_meter(plane, process.pid)
    seconds, (api_server, etcd, own) = next(times) - began, meter()
    list(islice(times, waiting - 1))
    plane.supervisor.wait("the Events", lambda: count_events(plane.client) >= events + waiting)
    return process, Start(seconds, own, api_server + etcd, memory_mib(process))


def take_over(plane: ControlPlane, leader: Process, times: Iterator[float], pods: list[Json]) -> tuple[float, float]:
    """The seconds from a standby's claim of a killed leader's Lease to its first bind, and its peak MiB."""
    standby = start_standby(plane)
    leader.kill()
    create_all(plane.client, ((PODS, pod) for pod in pods))
    first = next(times) + time.time() - time.perf_counter()
    list(islice(times, len(pods) - 1))
    lease = plane.client.get(path("Lease", NAMESPACE, f"{OURS}-scheduler"))
    peak = memory_mib(standby)
    standby.stop()
    return first - datetime.fromisoformat(lease["spec"]["acquireTime"]).timestamp(), peak


def large_cluster(nodes: int, pods: int) -> tuple[Start, Start, tuple[float, float]]:
    """Our cold start, kube-scheduler's, and a takeover. A thirtieth of the pods wait for ours to start."""
    waiting, groups = pods // 30, pods // LARGE_REPLICAS
    running = pods - waiting

    def running_pod(index: int) -> Json:
        found = placements.pod(index, OURS, groups=groups)
        found["spec"]["nodeName"] = f"node-{index // LARGE_REPLICAS % nodes}"
        return found

    with cluster_of(nodes, map(running_pod, range(running))) as plane:
        create_all(plane.client, ((PODS, placements.pod(index, OURS, groups=groups)) for index in range(running, pods)))
        times = bind_times(plane)
        leader, ours = cold_start(plane, OURS, times, waiting)
        late = [placements.pod(pods + index, OURS, groups=groups) for index in range(LARGE_REPLICAS)]
        takeover = take_over(plane, leader, times, late)
        plane.client.create(PODS, placements.pod(pods + len(late), PEER))
        peer = cold_start(plane, PEER, times, 1)[1]
        placements.check(plane.client.items(PODS), "plain", pods + len(late) + 1)
    return ours, peer, takeover


def churn(nodes: int, pods: int) -> list[float]:
    """A standby's MiB after each round, in which the leader binds pods of new applications, and they are deleted."""
    sizes = []
    with cluster_of(nodes, ()) as plane:
        times, leader = bind_times(plane), start(plane, OURS)
        plane.supervisor.wait("the leader", lambda: '"scheduling"' in leader.log.read_text())
        standby = start_standby(plane)
        for first in range(0, CHURN_ROUNDS * pods, pods):
            new = (placements.pod(index, OURS, "spread", groups=sys.maxsize) for index in range(first, first + pods))
            create_all(plane.client, ((PODS, pod) for pod in new))
            list(islice(times, pods))
            plane.client.delete(PODS, {"gracePeriodSeconds": 0}, timeout=PATIENCE_SECONDS)
            sizes.append(memory_mib(standby, "VmRSS"))
    return sizes


def row(name: str, form: str, ours: float, peer: float | None = None, floor: float | None = None) -> None:
    cells = [name, form.format(ours)]
    for other in (peer, floor):
        cells += ["", ""] if other is None else [form.format(other), f"{ours / other:.2f}" if other else ""]
    print(f"| {' | '.join(cells)} |", flush=True)


def report_bursts(workloads: list[str], scale: float, rounds: int, schedulers: list[str]) -> None:
    sizes = {workload: [round(count * scale) for count in counts] for workload, counts in BURSTS.items()}
    runs: dict[tuple[str, str], list[Burst]] = {}
    floors = []
    for _ in range(rounds):
        floors.append(bare_bindings(*sizes["plain"]))
        for workload, scheduler in product(workloads, schedulers):
            runs.setdefault((workload, scheduler), []).append(run := burst(scheduler, workload, *sizes[workload]))
            print(f"{workload}, {scheduler}: {run.pods_per_second:.0f} pods/s", file=sys.stderr, flush=True)
    figures: list[tuple[str, str, Callable[[Burst], float]]] = [
        ("the API server's CPU for each pod", "{:.2f} ms", lambda run: 1000 * run.api_server_cpu),
        ("etcd's CPU for each pod", "{:.2f} ms", lambda run: 1000 * run.etcd_cpu),
        ("own CPU for each pod", "{:.2f} ms", lambda run: 1000 * run.own_cpu),
        ("first bind to last Event", "{:.1f} s", lambda run: run.seconds + run.events_drained),
        ("last bind to last Event", "{:.1f} s", lambda run: run.events_drained),
    ]
    for workload in workloads:
        nodes, pods = sizes[workload]
        size = f"{pods:,} pods on {nodes:,} nodes"
        for name, form, figure in [(size, "{:,.0f} pods/s", attrgetter("pods_per_second")), *figures]:
            ours, *peer = (median(map(figure, runs[workload, each])) for each in schedulers)
            floor = None if "Event" in name else median(map(figure, floors))
            row(f"{workload}, {name}", form, ours, peer[0] if peer else None, floor)


def report_latency(scale: float) -> None:
    nodes = round(LONE_NODES * scale)
    waits = lone_pods(nodes, round(LONE_PODS * scale))
    for percentile in (50, 99):
        ours, peer = (1000 * quantiles(waits[name], n=100, method="inclusive")[percentile - 1] for name in (OURS, PEER))
        row(f"one pod on {nodes:,} nodes, creation to bind, p{percentile}", "{:.1f} ms", ours, peer)


def report_memory(scale: float) -> None:
    nodes, pods = round(LARGE_NODES * scale), round(LARGE_PODS * scale)
    ours, peer, (takeover, standby_mib) = large_cluster(nodes, pods)
    size = f"{pods:,} pods on {nodes:,} nodes"
    row(f"peak memory, {size}", "{:,.0f} MiB", ours.peak_mib, peer.peak_mib)
    row(f"start to first bind, {size}", "{:.1f} s", ours.seconds, peer.seconds)
    row("own CPU in that time", "{:.1f} s", ours.own_cpu, peer.own_cpu)
    row("the control plane's CPU in that time", "{:.1f} s", ours.control_plane_cpu, peer.control_plane_cpu)
    row(f"a standby, Lease to first bind, {size}", "{:.2f} s", takeover)
    row("its peak memory", "{:,.0f} MiB", standby_mib)


def report_churn(scale: float) -> None:
    pods = round(CHURN_PODS * scale)
    for rounds, size in enumerate(churn(CHURN_NODES, pods), 1):
        row(f"a standby's memory, after {rounds * pods:,} pods have come and gone", "{:.1f} MiB", size)


def main() -> None:
    parts = [*placements.WORKLOADS, "latency", "memory", "churn"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduler", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of pods and nodes (default: 1)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each burst, whose median counts (default: 3)")
    parser.add_argument("--no-peer", action="store_true", help="leave kube-scheduler out of the bursts")
    args = parser.parse_args()
    print(
        "| benchmark | schedpolicy | kube-scheduler | ratio | bare Bindings | ratio |\n" + "|---" * 6 + "|", flush=True
    )
    if workloads := [workload for workload in placements.WORKLOADS if workload in args.only]:
        report_bursts(workloads, args.scale, args.rounds, [OURS] if args.no_peer else [OURS, PEER])
    if "latency" in args.only:
        report_latency(args.scale)
    if "memory" in args.only:
        report_memory(args.scale)
    if "churn" in args.only:
        report_churn(args.scale)


if __name__ == "__main__":
    main()
