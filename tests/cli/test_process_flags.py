"""A long-running command that cannot start says why."""

import socket
import subprocess
import sys

import pytest

KUBECONFIG = """
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:%d"}}]
users: [{name: u, user: {token: t}}]
"""


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("serve --listen=8443", "is not an address"),
        ("serve --listen=127.0.0.1:{port}", "cannot listen on 127.0.0.1"),
        ("serve --platform-toleration={{}}", "needs operator: Exists"),
        ("serve --client-name=a", "needs --client-ca-file"),
        ("serve --client-ca-file={config}", "--client-ca-file"),
        ("controller --ca-lifetime=1d", "up to --ca-lifetime"),
        ("controller --ca-lifetime=soon", "is not a duration"),
        ("controller --context=gone", "cannot read the cluster's address"),
    ],
)
def test_a_bad_flag(tmp_path, args, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port, config = taken.getsockname()[1], tmp_path / "config"
        config.write_text(KUBECONFIG % port)
        flags = [*args.format(port=port, config=config).split(), f"--kubeconfig={config}"]
        result = subprocess.run(
            [sys.executable, "-m", "schedpolicy", *flags], capture_output=True, text=True, timeout=60
        )
    assert (result.returncode, words in result.stderr, "Traceback" in result.stderr) == (2, True, False), result.stderr
