"""Runs every benchmark, each in a process of its own, so that one's memory is not another's."""

import subprocess
import sys

NAMES = (
    *("admission", "policies", "scheduler", "engine", "growth", "devices", "node_order", "sharing", "week"),
    *("analysis", "audit", "isolation", "explain", "reports"),
)

for name in NAMES:
    print(f"\n## {name}", flush=True)
    if code := subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        sys.exit(code)
