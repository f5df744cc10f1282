"""The engine's CPU for a pod with one device, for each way of getting it, as a ratio to a device plugin's.

Each node has eight devices, and the pods fill three quarters of them. The time includes the simulated API server's
copies of the claims. With `--against COMMIT`, the ways that a cluster without the newer device features uses are run in
that commit too, which shows what such a cluster pays for them.
"""

import argparse
import gc
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from schedpolicy.api.names import Json
from schedpolicy.cli.output import print_table
from schedpolicy.engine.config import Config
from schedpolicy.simulator.cluster import Simulation, is_running

GPU, API = "example.com/gpu", "resource.k8s.io/v1"
OLDER = ("device plugin", "claim")
WAYS = (*OLDER, "extended resource", "tolerated taint", "partition", "share")


def device(way: str, index: int) -> Json:
    fields: dict[str, Json] = {
        "tolerated taint": {"taints": [{"key": "old", "effect": "NoSchedule"}]},
        "partition": {"consumesCounters": [{"counterSet": f"card-{index // 2}", "counters": {"half": {"value": "1"}}}]},
        "share": {"allowMultipleAllocations": True, "capacity": {"memory": {"value": "80Gi"}}},
    }
    return {"name": f"gpu-{index}", **fields.get(way, {})}


def cluster(way: str, nodes: int) -> Iterator[Json]:
    requests: dict[str, Json] = {
        "tolerated taint": {"tolerations": [{"operator": "Exists"}]},
        "share": {"capacity": {"requests": {"memory": "40Gi"}}},
    }
    if way != "device plugin":
        spec: Json = {"extendedResourceName": GPU} if way == "extended resource" else {}
        yield {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": spec}
        request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", **requests.get(way, {})}}
        spec, metadata = {"spec": {"devices": {"requests": [request]}}}, {"namespace": "main", "name": "gpu"}
        yield {"apiVersion": API, "kind": "ResourceClaimTemplate", "metadata": metadata, "spec": spec}
    for name in (f"node-{index}" for index in range(nodes)):
        room = {"cpu": "64", "pods": "110"} | ({GPU: "8"} if way == "device plugin" else {})
        yield {"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": room}}
        if way != "device plugin":
            devices = [device(way, index) for index in range(4 if way == "share" else 8)]
            spec = {"driver": "example.com", "nodeName": name, "pool": {"name": name, "resourceSliceCount": 1}}
            cards = [{"name": f"card-{index}", "counters": {"half": {"value": "2"}}} for index in range(4)]
            spec |= {"devices": devices} | ({"sharedCounters": cards} if way == "partition" else {})
            yield {"apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec}


def pod(way: str, index: int) -> Json:
    plain = way in ("device plugin", "extended resource")
    container = {"name": "main", "resources": {"requests": {"cpu": "1"} | ({GPU: "1"} if plain else {})}}
    spec: Json = {"schedulerName": "schedpolicy", "containers": [container]}
    spec |= {} if plain else {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}
    return {"kind": "Pod", "metadata": {"namespace": "main", "name": f"pod-{index}"}, "spec": spec}


def burst(way: str, nodes: int) -> float:
    """Returns the microseconds of CPU for each pod, from its arrival to its bind."""
    gc.set_threshold(50_000, 20, 20)
    simulation, count = Simulation(Config(), 1e9), 6 * nodes
    for each in cluster(way, nodes):
        simulation.put(each)
    began = time.process_time()
    for index in range(count):
        simulation.put(pod(way, index))
    while not simulation.at_rest:
        for decision in simulation.engine.schedule(simulation.now):
            simulation.carry_out(decision)
    spent = time.process_time() - began
    if sum(map(is_running, simulation.objects["Pod"].values())) != count:
        sys.exit(f"{way}: not every pod was bound")
    return 1e6 * spent / count


def burst_in(tree: Path, way: str, nodes: int) -> float:
    """Runs this file's `burst` on that tree's engine, in a new process."""
    code = f"from benchmarks.devices import burst; print(burst({way!r}, {nodes}))"
    env = os.environ | {"PYTHONPATH": str(tree / "webhook")}
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1], env=env))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", metavar="COMMIT")
    args, here = parser.parse_args(), Path(__file__).parents[1]
    heading = f"A POD, AMONG {args.nodes:,} NODES"
    if not args.against:
        runs = [[burst(way, args.nodes) for way in WAYS] for _ in range(args.rounds)]
        times = [median(each) for each in zip(*runs, strict=True)]
        rows = [[way, f"{each:,.0f} µs", f"{each / times[0]:.1f}"] for way, each in zip(WAYS, times, strict=True)]
        print_table([heading, "CPU", "RATIO"], rows)
        return
    with TemporaryDirectory() as there, ThreadPoolExecutor(2) as pool:
        archive = subprocess.check_output(["git", "archive", args.against], cwd=here)
        subprocess.run(["tar", "-x", "-C", there], input=archive, check=True)
        rows = []
        for way in OLDER:  # the two trees run at once, so that they share any noise
            pairs = [
                [*pool.map(burst_in, (here, Path(there)), [way] * 2, [args.nodes] * 2)] for _ in range(args.rounds)
            ]
            shown = (f"{median(each):,.0f} µs" for each in zip(*pairs, strict=True))
            rows.append([way, *shown, f"{median(now / then for now, then in pairs):.2f}"])
    print_table([heading, "THIS TREE", args.against, "RATIO"], rows)


if __name__ == "__main__":
    main()
