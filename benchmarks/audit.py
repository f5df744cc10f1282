"""`audit` on a large cluster, beside only listing its pods and nodes. Every result is checked."""

import argparse
import json
import subprocess

from benchmarks.analysis import (
    COMMAND,
    NAMESPACES,
    PODS,
    POLICIES,
    REPLICAS,
    pod,
    policies,
    policy,
    populated,
    report,
    timed,
)
from benchmarks.scheduler import create_all
from schedpolicy.api.names import Json
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.kube.paths import path

NODES, ZONES = 5000, 3
# Every workload changes, and has its next pod tried on the nodes. Those of team-1 are left with none.
PROPOSAL = [
    policy(
        "zones", namespaceSelector={}, rules={"nodes": {"matchExpressions": [{"key": "zone", "operator": "Exists"}]}}
    ),
    policy("mistyped", namespaces=["team-1"], rules={"nodes": {"matchLabels": {"zone": "zoen-0"}}}),
]


def node(index: int, pools: int) -> tuple[str, Json]:
    labels = {
        "pool": f"pool-{index % pools}",
        "zone": f"zone-{index % ZONES}",
        "kubernetes.io/hostname": f"node-{index}",
    }
    room = {"cpu": "64", "memory": "256Gi", "pods": "110"}
    return path("Node"), {"metadata": {"name": f"node-{index}", "labels": labels}, "status": {"allocatable": room}}


def tolerant(index: int, namespaces: int) -> tuple[str, Json]:
    """A pod that tolerates the taint of a new node, which nothing takes off here."""
    url, body = pod(index, namespaces)
    toleration = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoSchedule"}
    return url, body | {"spec": body["spec"] | {"tolerations": [toleration]}}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of objects (default: 1)")
    count, pods, nodes = (int(number * parser.parse_args().scale) for number in (NAMESPACES, PODS, NODES))
    with populated(count) as plane:
        client = plane.client
        for resource in RESOURCES.values():
            client.create(path("CustomResourceDefinition"), resource.definition())
        plane.supervisor.wait("the CRDs", lambda: client.get(POLICIES))
        create_all(client, (node(index, count) for index in range(nodes)))
        create_all(client, (tolerant(index, count) for index in range(pods)))
        create_all(client, ((POLICIES, body) for body in policies(count)))
        platform = json.dumps(tolerant(0, 1)[1]["spec"]["tolerations"][0])

        def audit(*flags: str) -> None:
            command = [*COMMAND, "audit", f"--kubeconfig={plane.kubeconfig}", "--platform-toleration", platform, *flags]
            given = "\n".join(map(json.dumps, PROPOSAL))
            ran = subprocess.run([*command, "-o", "json"], input=given, capture_output=True, text=True)
            result = json.loads(ran.stdout)
            if result["pods"] != pods or sum(finding["pods"] for finding in result["findings"]) < pods * 0.7:
                raise SystemExit(f"audit missed pods: {ran.stderr}")
            at_risk = [each for each in result["findings"] if each["risks"] and each["namespace"] == "team-1"]
            if flags and len(at_risk) != pods // REPLICAS // count:
                raise SystemExit(f"audit found {len(at_risk)} workloads at risk: {ran.stderr}")

        listing = timed(lambda: sum(1 for kind in ("Pod", "Node") for _ in client.items(path(kind))))
        print("| benchmark | schedpolicy | beside | its time | ratio |\n|---|---|---|---|---|")
        what, beside = f"`audit` of {pods:,} pods and {nodes:,} nodes, nearly all with findings", "only listing them"
        report(what, timed(audit), beside, listing)
        report("the same, `--with` policies that move every pod", timed(lambda: audit("--with", "-")), beside, listing)


if __name__ == "__main__":
    main()
