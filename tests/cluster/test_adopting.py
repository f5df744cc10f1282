"""Runs the commands of docs/adopting.md on full nodes, with kube-scheduler, and holds them to the output shown."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster, kubelet
from schedpolicy.sandbox.processes import environment
from tests.cluster.harness import VERSION, eventually

DOCS = Path(__file__).parents[2] / "docs"


def steps(page):
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        yield from (step.split("\n", 1) for step in re.split(r"(?m)^\$ ", block)[1:])


def ageless(output):
    return re.sub(r"(?m) \d+[ms\d]+$", " AGE", output)


def test_the_page_shows_real_output_and_no_production_pod_is_preempted(tmp_path):
    box, work = tmp_path / "box", shutil.copytree(DOCS / "adopting", tmp_path / "work")
    with cluster.sandbox(box, VERSION, nodes=0, empty=True) as release:
        plane = release.plane
        plane.start_kube_scheduler()
        for name in ("a", "b"):
            kubelet.add_node(plane.client, name, {"pool": "general"}, {"cpu": "6"})
        env = environment(KUBECONFIG=plane.kubeconfig, HOME=tmp_path, PATH=f"{box / 'bin'}:{os.environ['PATH']}")
        plane.call("kubectl", "apply", "-f", work / "cluster.yaml")
        eventually(
            lambda: [each["status"]["phase"] for each in plane.client.items(path("Pod"))] == ["Running"] * 12, 60
        )

        def preempted(namespace):
            return list(plane.client.items(path("Event", namespace), fieldSelector="reason=Preempted"))

        def prints(command, shown):
            ran = subprocess.run(
                ["sh", "-c", f"exec 2>&1; {command}"], cwd=work, env=env, capture_output=True, text=True
            )
            assert ageless(ran.stdout) == ageless(shown), command
            return True

        commands = list(steps((DOCS / "adopting.md").read_text()))
        assert len(commands) > 10
        for command, shown in commands:
            # What only reads may have to wait for a cache or a controller.
            patience = 0 if re.search(r" (apply|patch|restart|replace) ", command) else 60
            eventually(lambda command=command, shown=shown: prints(command, shown), patience)

        # The nodes are still full, and kube-scheduler does preempt, but only development.
        plane.call("kubectl", "-n", "shop", "scale", "deployment/api", "--replicas=5")
        eventually(
            lambda: sum(each["status"]["phase"] == "Running" for each in plane.client.items(path("Pod", "shop"))) == 9
        )
        eventually(lambda: preempted("lab"))
        assert preempted("shop") == []
