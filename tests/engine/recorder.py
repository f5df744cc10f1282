"""Shows that a change to the engine changes no decision, by running the same seeded runs in two trees.

    python -m tests.engine.recorder            the working tree against HEAD
    python -m tests.engine.recorder OLD [NEW]  a commit against another, or against the working tree

The runs have queues, quota, reservations, gangs, holds, budgets, devices, failing writes and restarts. For each run
that differs it prints the first decision that does, and then it exits with 1.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from random import Random

ROOT = Path(__file__).parents[2]


def runs(seeds):
    """Each run's name and decisions. It imports here, so that the code is that of the tree being recorded."""
    from tests.engine.chaos import Chaos
    from tests.engine.preemption.test_quota_properties import Sharing
    from tests.engine.test_device_faults import Faulty
    from tests.engine.test_properties import churn

    for seed in range(seeds):
        for world in (Chaos(Random(seed)), Sharing(Random(seed))):
            world.check_bind = world.check_preemption = lambda *_: None  # they take most of the time
            world.faults = 0.15 * (seed % 2)
            list(churn(world))
            yield f"{type(world).__name__}({seed})", world.run(seconds=400).log
        world = Faulty(Random(seed))
        for index in range(40):
            world.random_event(f"w{index}")
            world.now += world.rng.choice([0, 0, 1])
            world.step()
        yield f"Faulty({seed})", world.log


def describe(decision):
    """The decision as text that depends on no address in memory."""
    fields = {each.name: plain(getattr(decision, each.name)) for each in dataclasses.fields(decision)}
    return f"{type(decision).__name__} {json.dumps({name: value for name, value in fields.items() if value})}"


def plain(value):
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, frozenset):
        return sorted(map(str, value))
    return list(map(plain, value)) if isinstance(value, tuple | list) else value and str(value)


def record(commit, seeds):
    """The decisions of a commit, or of the working tree, by run."""
    with tempfile.TemporaryDirectory() as folder:
        if commit:
            archive = subprocess.check_output(["git", "archive", commit, "webhook", "tests"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        tree = Path(folder) if commit else ROOT
        env = os.environ | {"PYTHONPATH": f"{tree / 'webhook'}:{tree}", "PYTHONHASHSEED": "0"}
        command = [sys.executable, "-P", __file__, "--print", f"--seeds={seeds}"]
        return json.loads(subprocess.check_output(command, cwd=tree, env=env))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old", nargs="?", default="HEAD")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--print", action="store_true", help="only print this tree's decisions, as JSON")
    options = parser.parse_args()
    if options.print:
        print(json.dumps({name: list(map(describe, log)) for name, log in runs(options.seeds)}, indent=1))
        return 0
    old, new = record(options.old, options.seeds), record(options.new, options.seeds)
    changed = [name for name in old if old[name] != new[name]]
    for name in changed:
        index, (was, now) = next(each for each in enumerate(zip_longest(old[name], new[name])) if len({*each[1]}) > 1)
        print(f"{name}, decision {index}:\n- {was}\n+ {now}")
    print(f"{len(changed)} of {len(old)} runs differ, with {sum(map(len, old.values()))} decisions in all")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
