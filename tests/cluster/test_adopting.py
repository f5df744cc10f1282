"""Runs the commands of docs/adopting.md, and holds them to the output that it shows."""

import os
import re
import subprocess
from pathlib import Path

from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.processes import environment
from tests.cluster.harness import VERSION, eventually

DOCS = Path(__file__).parents[2] / "docs"


def steps(page):
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        yield from (step.split("\n", 1) for step in re.split(r"(?m)^\$ ", block)[1:])


def ageless(output):
    return re.sub(r"(?m) \d+s$", " AGE", output)


def test_the_page_shows_real_output(tmp_path):
    box = tmp_path / "box"
    with cluster.sandbox(box, VERSION, nodes=0, empty=True) as release:
        plane = release.plane
        env = environment(KUBECONFIG=plane.kubeconfig, HOME=tmp_path, PATH=f"{box / 'bin'}:{os.environ['PATH']}")
        plane.call("kubectl", "apply", "-f", DOCS / "adopting/cluster.yaml")
        eventually(lambda: len(list(plane.client.items(path("Pod")))) == 6)

        def prints(command, shown):
            ran = subprocess.run(
                ["sh", "-c", f"exec 2>&1; {command}"], cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert ageless(ran.stdout) == ageless(shown), command
            return True

        commands = list(steps((DOCS / "adopting.md").read_text()))
        assert len(commands) > 10
        for command, shown in commands:
            # What only reads may have to wait for a cache or a controller.
            patience = 0 if re.search(" (apply|patch) ", command) else 20
            eventually(lambda command=command, shown=shown: prints(command, shown), patience)
