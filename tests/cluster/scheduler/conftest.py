"""One control plane with no webhook, on which each test starts schedulers of its own under the chart's account."""

from contextlib import contextmanager

import pytest
import yaml

from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from schedpolicy.sandbox.kubelet import Kubelet
from schedpolicy.sandbox.release import CHART, NAMESPACE
from tests.cluster.harness import VERSION, eventually
from tests.cluster.scheduler.servers import Proxy
from tests.cluster.scheduler.stage import Stage


@contextmanager
def bare_plane(folder, **options):
    with cluster.control_plane(folder, VERSION, **options) as plane:
        for resource in RESOURCES.values():
            plane.client.create(path("CustomResourceDefinition"), resource.definition())
        plane.client.create(path("Namespace"), {"metadata": {"name": NAMESPACE}})
        rendered = plane.call("helm", "template", CHART, f"-n{NAMESPACE}", "--show-only=templates/scheduler.yaml")
        access = [manifest for manifest in yaml.safe_load_all(rendered) if manifest["kind"] != "Deployment"]
        plane.call("kubectl", "create", "--validate=false", "-f-", stdin=yaml.safe_dump_all(access))
        eventually(lambda: plane.client.get(path("SchedulingQueue")))
        plane.start_controllers()
        yield plane


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    with bare_plane(tmp_path_factory.mktemp("bare")) as plane:
        yield plane


@pytest.fixture
def stage(bare):
    with Stage(bare) as stage:
        yield stage


@pytest.fixture
def kubelet(stage):
    running = Kubelet(stage.client).start()
    yield
    running.stop()


@pytest.fixture
def proxy(bare):
    with Proxy(bare) as proxy:
        yield proxy
