"""Real control planes. $KUBERNETES_VERSION chooses their version, or $KUBERNETES_BIN a folder of programs."""

import json
import os

import pytest

from schedpolicy.cli.main import main
from schedpolicy.sandbox import cluster
from tests.cluster.harness import VERSION, Cluster


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """The release in one empty sandbox, for every test that leaves its processes and its chart as they are."""
    with cluster.sandbox(tmp_path_factory.mktemp("shared"), VERSION, nodes=0, empty=True) as release:
        yield release


@pytest.fixture
def kube(shared):
    """The shared sandbox, with a namespace of this test's own. What the test creates is deleted after it."""
    with Cluster(shared.plane) as view:
        yield view


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """A bare etcd and API server for one module."""
    # Tests listen on a Service's address, so each of pytest's workers has a range of its own, still on loopback.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    flags = [f"--service-cluster-ip-range=127.64.{worker + 1}.0/24"]
    with cluster.control_plane(tmp_path_factory.mktemp("plane"), VERSION, flags) as started:
        yield started


@pytest.fixture
def run(kube, capsys, tmp_path):
    """Runs a command in the test's namespace. Objects among its words become a file."""

    def command(*words, code=0, kubeconfig=kube.plane.kubeconfig, scope=("-n", kube.namespace)):
        file = tmp_path / "objects.json"
        file.write_text("\n".join(json.dumps(word) for word in words if isinstance(word, dict)))
        given = [str(file) if isinstance(word, dict) else word for word in words]
        returned = main([*scope, f"--kubeconfig={kubeconfig}", *given])
        out, err = capsys.readouterr()
        assert returned == code, out + err
        return json.loads(out) if "json" in words else out + err

    return command
