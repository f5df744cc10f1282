"""The webhook beside a no-op Flask webhook and ValidatingAdmissionPolicies, behind a real API server.

Each contender has a control plane of its own. They take turns under the same load, and every verdict is checked.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import aiohttp
import psutil
import uvloop

from benchmarks import tenants
from benchmarks.scheduler import create_all, memory_mib
from schedpolicy.api.names import CLUSTER_POLICY
from schedpolicy.cli.sandbox import DEFAULT_VERSION
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.control_plane import ControlPlane
from schedpolicy.sandbox.processes import LOOPBACK, Process
from schedpolicy.sandbox.release import NAMESPACE, Release
from schedpolicy.tls.serving import secret_data
from tests.cluster.gates.kit import NATIVE_GATES, muted
from tests.cluster.rig import connect, review

CONNECTIONS = 16
OURS, DEFAULTING = "schedpolicy", "schedpolicy, a default on every pod"
GATED, GATED_DEFAULTING = "schedpolicy with gates", "schedpolicy with gates, a default on every pod"
NATIVE = "schedpolicy with gates and native defaults, a default on every pod"
WITH_GATES, WITH_DEFAULTS = (GATED, GATED_DEFAULTING, NATIVE), (DEFAULTING, GATED_DEFAULTING, NATIVE)
PRODUCT = (OURS, DEFAULTING, *WITH_GATES)
FLOOR, PATCHING = "no-op Flask webhook", "no-op Flask webhook, a fixed patch on every pod"
CEL, NOTHING = "ValidatingAdmissionPolicy", "no admission"
# The API server's own LimitRanger lists a namespace's LimitRanges afresh if it has not within 30 s. With thousands of
# namespaces, that is a second request for many of the pods, whichever webhook is installed.
WITHOUT_LIMIT_RANGER = ["--disable-admission-plugins=LimitRanger"]


class Contender(NamedTuple):
    name: str
    policies: int
    plane: ControlPlane
    server: Process | None


class Result(NamedTuple):
    pods_per_second: float
    p99: float
    cpu_per_pod: float  # the webhook's own
    api_server_cpu_per_pod: float


@contextmanager
def contender(name: str, policies: int, flags: Sequence[str] = (), workers: int = 1) -> Iterator[Contender]:
    features = NATIVE_GATES if name == NATIVE else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        cluster.control_plane(Path(folder), DEFAULT_VERSION, flags, feature_gates=features) as plane,
    ):
        create_all(plane.client, tenants.namespaces(policies))
        create_all(plane.client, tenants.accounts(policies))
        server = None if name in (CEL, NOTHING) else start_webhook(plane, name, policies, workers)
        if name == CEL:
            create_all(plane.client, tenants.cel_policies(policies))
        started = Contender(name, policies, plane, server)
        last = [tenants.attempt(policies - 1, random.Random(0), breaks) for breaks in (True, False)]
        plane.supervisor.wait(name, lambda: not uvloop.run(drive(started, last))[1])
        yield started


def start_webhook(plane: ControlPlane, name: str, policies: int, workers: int) -> Process:
    """Ours or the floor, behind the chart's webhook configurations. The controller is gone before the race."""
    release = Release(plane, {"webhook": {"gates": name in WITH_GATES}})
    controller = release.start("controller")
    server = release.start("webhook", f"--workers={workers}", port=release.webhook_port)
    plane.client.create(path("ServiceAccount", "default"), {"metadata": {"name": "default"}})
    release.wait_until_enforcing()
    if name not in WITH_GATES:
        controller.kill()
    if name in PRODUCT:
        create_all(plane.client, tenants.policies(policies, defaults=name in WITH_DEFAULTS))
        if name in WITH_GATES:
            began = time.perf_counter()
            plane.supervisor.wait("the gates", lambda: gates_in_force(plane), seconds=300)
            print(f"\nThe last of {policies:,} new policies was Ready after {time.perf_counter() - began:.0f} s.")
            controller.kill()
        return server
    server.kill()
    data = secret_data(plane.client.get(path("Secret", NAMESPACE, "schedpolicy-tls")))
    (certificate := plane.state / "floor.pem").write_bytes(data["tls.crt"] + data["tls.key"])
    flags = [f"--bind={LOOPBACK}:{server.port}", f"--certfile={certificate}", f"--workers={workers}"]
    flags += ["--worker-class=gevent", "--keep-alive=120", "--no-control-socket", f"--chdir={Path(__file__).parent}"]
    command = [sys.executable, "-m", "gunicorn", *flags, "noop_webhook:app"]
    return plane.supervisor.start("floor", command, PATCH="yes" if name == PATCHING else "")


def gates_in_force(plane: ControlPlane) -> bool:
    time.sleep(1)  # each look lists every policy
    conditions = (policy.get("status", {}).get("conditions", ()) for policy in plane.client.items(path(CLUSTER_POLICY)))
    ready = all(any((c["type"], c["status"]) == ("Ready", "True") for c in listed) for listed in conditions)
    return ready and muted(plane.client) == [True] * 3


async def drive(target: Contender, attempts: Sequence[tenants.Attempt]) -> tuple[list[float], list[bytes]]:
    """Each creation's seconds, and the answers that were wrong."""
    client, remaining, seconds, wrong = target.plane.client, iter(attempts), [], []
    judges, patches = target.name in (*PRODUCT, CEL), target.name in (*WITH_DEFAULTS, PATCHING)
    connector = aiohttp.TCPConnector(ssl=client.configuration.tls)
    headers = client.headers() | {"Content-Type": "application/json"}

    async def work() -> None:
        for url, body, breaks in remaining:
            began = time.perf_counter()
            async with session.post(url, data=body) as response:
                answer = await response.read()
            seconds.append(time.perf_counter() - began)
            admitted = response.status == 201 and (b'"schedulerName":"batch"' in answer) == patches
            if not (b"denied" in answer if breaks and judges else admitted):
                wrong.append(answer)

    async with aiohttp.ClientSession(client.configuration.host, connector=connector, headers=headers) as session:
        await asyncio.gather(*(work() for _ in range(CONNECTIONS)))
    return seconds, wrong


def workers_of(target: Contender) -> list[psutil.Process]:
    return psutil.Process(target.server.pid).children() if target.server else []


def measure(target: Contender, pods: int, seed: int) -> Result:
    def cpu() -> list[float]:
        groups = workers_of(target), [psutil.Process(target.plane.api_server.pid)]
        return [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]

    attempts = tenants.attempts(target.policies, pods, seed)
    began, spent = time.perf_counter(), cpu()
    seconds, wrong = uvloop.run(drive(target, attempts))
    took = time.perf_counter() - began
    if wrong:
        raise SystemExit(f"{target.name} gave {len(wrong)} wrong answers, such as {wrong[0][:500]!r}")
    per_pod = ((after - before) / pods for after, before in zip(cpu(), spent, strict=True))
    return Result(pods / took, quantiles(seconds, n=100)[-1], *per_pod)


def race(title: str, entries: Sequence[tuple], pods: int, rounds: int) -> None:
    """The ratio is the first entry's throughput to the row's: the median of the rounds' ratios, and their range."""
    with ExitStack() as stack:
        targets = [stack.enter_context(contender(*entry)) for entry in entries]
        runs = [[measure(target, pods, seed) for target in targets] for seed in range(rounds + 1)][1:]  # less a warm-up
        columns = "policies | pods/s | p99 | first row ÷ this | API server's CPU a pod | own CPU a pod | peak memory"
        print(f"\n| {title} | {columns} |")
        print("|---" * 8 + "|")
        for index, target in enumerate(targets):
            result = Result(*map(median, zip(*(run[index] for run in runs), strict=True)))
            ratios = [run[0].pods_per_second / run[index].pods_per_second for run in runs]
            cells = [
                target.name,
                f"{target.policies:,}",
                f"{result.pods_per_second:,.0f}",
                f"{result.p99 * 1000:.0f} ms",
            ]
            cells.append(f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})" if index else "")
            cells.append(f"{result.api_server_cpu_per_pod * 1000:.2f} ms")
            own = [(f"{result.cpu_per_pod * 1000:.2f} ms", f"{memory_mib(w):.0f} MiB") for w in workers_of(target)]
            print(f"| {' | '.join([*cells, *(own[0] if own else ('', ''))])} |", flush=True)


def propagation(policies: int, changes: int, workers: int = 2) -> None:
    """From sending a change to the API server until a connection to each worker gets the new verdict."""
    with contender(OURS, policies, workers=workers) as target:
        connections, delays = {}, []
        while len(connections) < workers:
            (connection := connect(target.server.port)).connect()
            for worker in workers_of(target):
                if any(c.raddr == connection.sock.getsockname() for c in worker.net_connections()):
                    connections.setdefault(worker.pid, connection)
        for team in (f"team-{number}" for number in random.Random(0).sample(range(policies), changes)):
            began = time.perf_counter()
            target.plane.client.patch(path(CLUSTER_POLICY, None, team), {"spec": {"rules": {"priority": {"min": 1}}}})
            for connection in connections.values():
                while True:
                    connection.request("POST", "/validate", review(team))
                    if b'"allowed":false' in connection.getresponse().read():
                        break
            delays.append(1000 * (time.perf_counter() - began))
    figures = f"median {median(delays):.0f} ms, slowest of {changes} {max(delays):.0f} ms"
    print(f"\nA change to one of {policies:,} policies reaches {workers} workers: {figures}.", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    races = {
        "peers": [(name, 1000) for name in (OURS, FLOOR, CEL, NOTHING)],
        "defaults": [(name, 1000) for name in (DEFAULTING, FLOOR, PATCHING)],
        "scale": [(name, count) for name in (OURS, FLOOR) for count in (10_000, 10)],
        "scale-without-limitranger": [(OURS, count, WITHOUT_LIMIT_RANGER) for count in (10_000, 10)],
        "crossover": [(OURS, 300), *((CEL, count) for count in (10, 100, 300, 500))],
        "gates-10": [(name, 10) for name in (GATED, CEL)],
        "gates-1000": [(name, 1000) for name in (GATED, CEL)],
        "defaults-10": [(name, 10) for name in (NATIVE, DEFAULTING, GATED_DEFAULTING)],
        "defaults-1000": [(name, 1000) for name in (NATIVE, GATED_DEFAULTING)],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[*races, "propagation"])
    parser.add_argument("--pods", type=int, default=2000, help="in each round")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args(argv)
    for name in args.only or [*races, "propagation"]:
        if name in races:
            race(name, races[name], args.pods, args.rounds)
        else:
            propagation(10_000, 50)


if __name__ == "__main__":
    main()
