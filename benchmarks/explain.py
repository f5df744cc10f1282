"""`explain queues` beside `kubectl get pods`, on a full cluster of GPUs with a long backlog."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.scheduler import create_all
from schedpolicy.api.names import API_VERSION, QUEUE, QUEUE_LABEL, SCHEDULER_NAME, Json
from schedpolicy.cli.sandbox import DEFAULT_VERSION
from schedpolicy.crds.definitions import definitions
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.processes import environment

GPU, TEAMS, NODES = "nvidia.com/gpu", [f"team-{number}" for number in range(5)], 20


def places() -> Iterator[Json]:
    """Five teams with a guarantee of 32 GPUs each, and nodes with 8."""
    room = {"cpu": "96", "memory": "768Gi", "pods": "110", GPU: "8"}
    for number in range(NODES):
        yield {
            "kind": "Node",
            "metadata": {"name": f"node-{number}"},
            "status": {"capacity": room, "allocatable": room},
        }
    specs = {team: {"parent": "gpus", "resources": {"guaranteed": {GPU: "32"}}} for team in TEAMS}
    for name, spec in ({"gpus": {"sharing": "quota", "ordering": "fair", "reserveAfter": "5m"}} | specs).items():
        yield {"apiVersion": API_VERSION, "kind": QUEUE, "metadata": {"name": name}, "spec": spec}


def pods(pending: int, rng: random.Random) -> Iterator[Json]:
    """Those that fill the nodes, and then the backlog."""
    for number in range(2 * NODES + pending):
        team, running = rng.choice(TEAMS), number < 2 * NODES
        limits = {GPU: str(4 if running else rng.choice([1, 1, 2, 4, 8])), "cpu": "4"}
        spec = {
            "schedulerName": SCHEDULER_NAME,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": rng.randrange(1800, 28_800),
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "main", "image": "train", "resources": {"limits": limits, "requests": limits}}],
        }
        metadata = {"name": f"pod-{number}", "namespace": team, "labels": {QUEUE_LABEL: team}}
        yield {
            "kind": "Pod",
            "metadata": metadata,
            "spec": spec | ({"nodeName": f"node-{number // 2}"} if running else {}),
        }


def timed(command: Sequence[str | Path], kubeconfig: Path) -> tuple[float, float, Json]:
    """The command's wall and CPU seconds, and its output."""
    began, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    ran = subprocess.run([*command, f"--kubeconfig={kubeconfig}"], env=environment(), capture_output=True, check=True)
    spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return time.perf_counter() - began, spent, json.loads(ran.stdout)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pending", type=int, default=1900)
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder, cluster.control_plane(Path(folder), DEFAULT_VERSION) as plane:
        create_all(plane.client, ((path(each["kind"]), each) for each in definitions()))
        create_all(plane.client, ((path("Namespace"), {"metadata": {"name": team}}) for team in TEAMS))
        create_all(plane.client, ((path("ServiceAccount", team), {"metadata": {"name": "default"}}) for team in TEAMS))
        plane.supervisor.wait("the CRDs", lambda: bool(plane.client.find(path(QUEUE))))
        objects = [*places(), *pods(args.pending, random.Random(0))]
        create_all(plane.client, ((path(each["kind"], each["metadata"].get("namespace")), each) for each in objects))
        peer = timed([Path(folder) / "bin" / "kubectl", "get", "pods", "-A", "-o=json"], plane.kubeconfig)
        ours = timed([sys.executable, "-m", "schedpolicy", "explain", "queues", "-o=json"], plane.kubeconfig)
    outlooks = Counter(row["outlook"] for row in ours[2]["forecast"]["waiting"])
    if outlooks.total() != args.pending:
        raise SystemExit(f"explain lists {outlooks.total():,} of {args.pending:,} pending pods")
    print(f"\n| {args.pending:,} pending pods | seconds | CPU seconds |\n|---|---|---|")
    for name, (wall, cpu, _) in (("schedpolicy explain queues", ours), ("kubectl get pods -A -o json", peer)):
        print(f"| {name} | {wall:.1f} | {cpu:.1f} |")
    print(f"\nThe first {outlooks['known']:,} have a forecast, and all have their place in line.")


if __name__ == "__main__":
    main()
