"""What holds for every command."""

import subprocess
import sys
from pathlib import Path

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
POLICY = Path(__file__).parents[2] / "policies" / "pool-per-team" / "policy.yaml"


def test_output_is_utf_8_in_any_locale():
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: café}, spec: {containers: [{name: main, image: web}]}}"
    command = [sys.executable, "-m", "schedpolicy", "eval", "--policies", POLICY, "-"]
    ran = subprocess.run(command, input=pod, env=ASCII_LOCALE, capture_output=True, encoding="utf-8")
    assert "Pod/café in default" in ran.stdout, ran.stderr
    assert ran.returncode == 0
