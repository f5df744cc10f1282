"""`prove` on 1,000 namespaces, 1,000 policies and 5,000 nodes, beside only reading the same file."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.analysis import COMMAND, policy, report, timed
from schedpolicy.api.names import Json

TEAMS, NODES = 1000, 5000
READ = "import sys; from schedpolicy.manifests.files import read_manifests; read_manifests(sys.argv[1:])"


def surroundings() -> Iterator[Json]:
    """Each team has a pool of five tainted nodes, and one pool in ten is regulated."""
    for n in range(TEAMS):
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{n}"}}
    for n in range(NODES):
        team = f"team-{n % TEAMS}"
        labels = {"kubernetes.io/hostname": f"node-{n}", "pool": team} | ({} if n % 10 else {"regulated": "true"})
        spec = {"taints": [{"key": "dedicated", "value": team, "effect": "NoSchedule"}]}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"node-{n}", "labels": labels}, "spec": spec}


def by_taints() -> Iterator[Json]:
    """A team may tolerate only its own pool's taint, by a policy of its own. A new namespace may tolerate none."""
    names = [f"team-{n}" for n in range(TEAMS)]
    for name in names[1:]:
        yield policy(name, namespaces=[name], rules={"tolerations": {"allowed": [{"key": "dedicated", "value": name}]}})
    yield policy("others", namespaceSelector={}, excludedNamespaces=names[1:], rules={"tolerations": {"allowed": []}})


def by_labels() -> Iterator[Json]:
    """No one policy binds all pods: 19 cover them together, by the values of one label."""
    off = {"nodes": {"matchExpressions": [{"key": "regulated", "operator": "DoesNotExist"}]}}
    values = [f"app-{n}" for n in range(18)]
    for operator, listed in (*(("In", [value]) for value in values), ("NotIn", values)):
        selector = {"matchExpressions": [{"key": "app", "operator": operator, "values": listed}]}
        yield policy(f"{operator.lower()}-{listed[0]}", namespaceSelector={}, podSelector=selector, rules=off)
    for n in range(TEAMS - 19):
        yield policy(f"team-{n}", namespaces=[f"team-{n}"], rules={"priority": {"max": n}})


def measure(what: str, policies: Iterator[Json], nodes: str, owners: list[str], routes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "cluster.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*surroundings(), *policies]}))

        def prove() -> None:
            command = [*COMMAND, "prove", "--nodes", nodes, "--only", ",".join(owners), "-o", "json", file]
            ran = subprocess.run(command, capture_output=True, text=True)
            if ran.returncode != bool(routes) or len(json.loads(ran.stdout)["routes"]) != routes:
                raise SystemExit(f"{what}: a wrong answer: {ran.stderr or ran.stdout[-1000:]}")

        reading = timed(lambda: subprocess.run([sys.executable, "-c", READ, file], check=True))
        report(f"`prove`: {what}", timed(prove), "only reading the file", reading)


def main() -> None:
    print("| benchmark | schedpolicy | beside | its time | ratio |\n|---|---|---|---|---|", flush=True)
    regulated = [f"team-{n}" for n in range(0, TEAMS, 10)]
    measure("500 nodes, closed by a policy for each team", by_taints(), "regulated", regulated, 0)
    measure("the same, closed by 19 pod selectors together", by_labels(), "regulated", ["none"], 0)
    measure("all 5,000 nodes, with a route from every team", by_taints(), "pool", ["none"], TEAMS - 1)


if __name__ == "__main__":
    main()
