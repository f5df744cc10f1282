"""Prediction and start-up, each beside a floor or a peer from the same run. Every result is checked."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.scheduler import create_all
from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, Json
from schedpolicy.cli.sandbox import DEFAULT_VERSION
from schedpolicy.controller.status import WRITERS
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.control_plane import ControlPlane
from schedpolicy.sandbox.release import Release

NAMESPACES, PODS, REPLICAS = 1000, 50_000, 5
SHARED = 20  # of the policies, those that bind every namespace, each for the pods with one label
CLASHING = 10  # one namespace in this many has a conflict
COMMAND = [sys.executable, "-m", "schedpolicy"]
POLICIES = path(CLUSTER_POLICY)


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def report(what: str, seconds: float, beside: str, theirs: float) -> None:
    print(f"| {what} | {seconds:.2f} s | {beside} | {theirs:.2f} s | {seconds / theirs:.1f} |", flush=True)


def policy(name: str, **spec: object) -> Json:
    return {"apiVersion": API_VERSION, "kind": CLUSTER_POLICY, "metadata": {"name": name}, "spec": spec}


def policies(count: int) -> Iterator[Json]:
    """Nearly every namespace has a set of policies of its own, and any two of the shared selectors can meet."""
    shared = [
        {"tolerations": {"denied": [{"key": "reserved"}]}},
        {"priority": {"max": 1000}},
        {"schedulerNames": {"default": "schedpolicy"}},
        {"nodes": {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["retired"]}]}},
    ]
    for n in range(SHARED):
        selector = {"matchLabels": {f"feature-{n}": "on"}}
        yield policy(f"shared-{n}", namespaceSelector={}, podSelector=selector, rules=shared[n % len(shared)])
    for n in range(count - SHARED):
        rules = {
            "nodes": {"matchLabels": {"pool": f"pool-{n}" if n % CLASHING else "retired"}},
            "queues": {"required": ["$(namespace)"], "default": "$(namespace)"},
            "tolerations": {"allowed": [{"key": "spot"}]},
        }
        yield policy(f"team-{n}", namespaces=[f"team-{n}"], rules=rules)


@contextmanager
def populated(count: int) -> Iterator[ControlPlane]:
    with tempfile.TemporaryDirectory() as folder, cluster.control_plane(Path(folder), DEFAULT_VERSION) as plane:
        names = [f"team-{n}" for n in range(count)]
        create_all(plane.client, ((path("Namespace"), {"metadata": {"name": name}}) for name in names))
        account = {"metadata": {"name": "default"}}
        create_all(plane.client, ((path("ServiceAccount", name), account) for name in [*names, "default"]))
        yield plane


def await_statuses(client: Client, count: int) -> float:
    """Seconds until each team's policy says what it should."""
    began, version = time.perf_counter(), client.request("GET", POLICIES, limit=1)["metadata"]["resourceVersion"]
    waiting = {f"team-{n}": str(n % CLASHING == 0) for n in range(count - SHARED)}
    waiting |= {f"shared-{n}": str(n % 4 == 3) for n in range(SHARED)}
    for events in client.watch(POLICIES, version, 120, 120):
        for found in (event["object"] for event in events if "status" in event["object"]):
            if found["status"]["conditions"][1]["status"] == waiting.get(found["metadata"]["name"]):
                del waiting[found["metadata"]["name"]]
        if not waiting:
            return time.perf_counter() - began
    raise SystemExit(f"{len(waiting)} policies never got the right status")


def bare_status_writes(client: Client) -> float:
    names = [found["metadata"]["name"] for found in client.items(POLICIES)]

    def write(name: str) -> None:
        client.patch(f"{POLICIES}/{name}/status", {"status": {"boundNamespaces": -1}})

    with ThreadPoolExecutor(WRITERS) as pool:
        return timed(lambda: list(pool.map(write, names)))


def report_prediction(scale: float) -> None:
    count = int(NAMESPACES * scale)
    with populated(count) as plane:
        client, release = plane.client, Release(plane)
        controller = release.start("controller")
        release.wait(controller, release.start("webhook", port=release.webhook_port))
        release.wait_until_enforcing()
        controller.stop()
        applies = [timed(lambda body=body: client.create(POLICIES, body)) for body in policies(count)]
        everywhere = policy("everywhere", namespaceSelector={}, rules={"nodes": {"matchLabels": {"pool": "one"}}})
        widest = max(timed(lambda: client.create(POLICIES, everywhere, dryRun="All")) for _ in range(5))
        controller.start()
        settled = await_statuses(client, count)
        controller.stop()
        what = f"{count:,} policies over {count:,} namespaces: from the controller's start to the last status"
        report(what, settled, "the status writes alone", bare_status_writes(client))
        print(
            f"| slowest apply of those policies (median {median(applies) * 1000:.0f} ms) | {max(applies):.2f} s | | | |"
        )
        print(f"| slowest apply of a policy that clashes in every namespace | {widest:.2f} s | | | |", flush=True)


def pod(index: int, namespaces: int) -> tuple[str, Json]:
    app = index // REPLICAS
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": f"app-{app}-abc",
        "uid": str(app),
        "controller": True,
    }
    labels = {"app": f"app-{app}", "pod-template-hash": "abc", f"feature-{app % SHARED}": "on"}
    container = {"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}}
    metadata = {"name": f"app-{app}-abc-{index}", "labels": labels, "ownerReferences": [owner]}
    return path("Pod", f"team-{app % namespaces}"), {"metadata": metadata, "spec": {"containers": [container]}}


def report_startup() -> None:
    def typical(*command: str | Path) -> float:
        return median(timed(lambda: subprocess.run(command, capture_output=True, check=True)) for _ in range(11))

    floor, examples = typical(sys.executable, "-c", "pass"), Path(__file__).parents[1] / "policies"
    report("`--help`", typical(*COMMAND, "--help"), "Python alone", floor)
    report("`check` of one example", typical(*COMMAND, "check", examples / "pool-per-team"), "Python alone", floor)


def main() -> None:
    parts = ["startup", "prediction"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.analysis", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of objects (default: 1)")
    args = parser.parse_args()
    print("| benchmark | schedpolicy | beside | its time | ratio |\n|---|---|---|---|---|", flush=True)
    if "startup" in args.only:
        report_startup()
    if "prediction" in args.only:
        report_prediction(args.scale)


if __name__ == "__main__":
    main()
