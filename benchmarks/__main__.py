"""Runs every benchmark at the sizes that docs/performance.md reports, each in a process of its own.

Those that count CPU time run two at once. The others compare wall times, so each has the machine to itself.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

BY_CPU_TIME = (
    "week",
    "engine --rounds=1",
    "node_order --seeds=3",
    "growth --rounds=1",
    "sharing 1 2",
    "policies",
    "devices --nodes=200",
)
ALONE = (
    "engine --against=6656768 --shrink=5 --rounds=5",
    "devices --against=86bd489 --nodes=200",
    "admission --pods=800 --rounds=5 --only=peers --only=gates-10 --only=gates-1000",
    "admission --pods=800 --rounds=5 --only=defaults-10 --only=defaults-1000",
    "scheduler --scale=0.4 --rounds=1 --only plain spread anti-affinity claims latency memory",
    "isolation",
    "explain",
    "analysis",
    "audit",
    "reports --pods=20000",
)


def run(benchmark: str) -> bool:
    """Prints what a benchmark printed, and returns whether its checks held."""
    began, command = time.monotonic(), [sys.executable, "-m", *f"benchmarks.{benchmark}".split()]
    ran = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    outcome = "FAILED after" if ran.returncode else "took"
    print(f"\n## {benchmark}: {outcome} {time.monotonic() - began:.0f} s\n{ran.stdout}", flush=True)
    return not ran.returncode


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        held = list(pool.map(run, BY_CPU_TIME))
    held += map(run, ALONE)
    sys.exit(not all(held))
