"""The sandbox's example: two teams, their policies and queues, and too few GPUs."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import folder
from schedpolicy.sandbox.control_plane import ControlPlane
from schedpolicy.sandbox.kubelet import add_node

_HERE = Path(__file__).parent
_GPU, _DRIVER = "nvidia.com/gpu", "gpu.example.com"
_WAITING_PODS = 4


def add_nodes(client: Client, count: int, *, gpus: bool) -> None:
    """Adds so many simulated nodes. With `gpus`, the last of two or more has GPUs."""
    general = count - (gpus and count > 1)
    for number in range(general):
        add_node(client, f"node-{number + 1}", {"pool": "general", "topology.kubernetes.io/zone": "abc"[number % 3]})
    if general < count:
        taint = {"key": _GPU, "effect": "NoSchedule"}
        add_node(client, "gpu-1", {"pool": "gpu", "topology.kubernetes.io/zone": "a"}, {_GPU: "3"}, [taint])
        _add_devices(client, "gpu-1")


def _add_devices(client: Client, node: str) -> None:
    """Gives the node two more GPUs that pods get through claims, if this version of Kubernetes has those."""
    if not client.find(path("DeviceClass")):
        return
    selector = {"cel": {"expression": f'device.driver == "{_DRIVER}"'}}
    client.create(path("DeviceClass"), {"metadata": {"name": _DRIVER}, "spec": {"selectors": [selector]}})
    devices = [{"name": f"gpu-{size}", "capacity": {"memory": {"value": f"{size}Gi"}}} for size in (24, 80)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}
    client.create(path("ResourceSlice"), {"metadata": {"name": node}, "spec": spec})


def load(plane: ControlPlane, target: Path, *, customized: bool) -> None:
    """Applies the example. Call it before there are nodes, so that all its pods wait and the scheduler must choose.

    `customized`: other chart values may exempt the teams or leave the scheduler out, so what it waits for may not come.
    """

    def wait(what: str, ready: Callable[[], bool]) -> None:
        if customized:
            with suppress(UserError):
                plane.supervisor.wait(what, ready, seconds=10)
        else:
            plane.supervisor.wait(what, ready)

    plane.call("kubectl", "apply", "--filename", _HERE / "example" / "cluster.yaml")
    wait("the example's policies", lambda: all(_defaulted(plane.client, team) for team in ("research", "payments")))
    plane.call("kubectl", "apply", "--filename", _HERE / "example" / "workloads.yaml")
    wait("the example's pods", lambda: _all_waiting(list(plane.client.items(path("Pod")))))
    folder.add_copies(_HERE / "example" / "try", target / "try")
    folder.add_copies(_HERE / "policies", target / "policies")


def tour(target: Path) -> str:
    return (_HERE / "example" / "tour.txt").read_text().replace("DIR", shlex.quote(str(target)))


def _defaulted(client: Client, namespace: str) -> bool:
    container = {"name": "probe", "image": "probe", "resources": {"limits": {_GPU: 1}}}
    pod = {"metadata": {"name": "probe"}, "spec": {"containers": [container]}}
    return "affinity" in client.create(path("Pod", namespace), pod, dryRun="All")["spec"]


def _all_waiting(pods: list[Json]) -> bool:
    return sum(bool(pod["status"].get("conditions")) for pod in pods) == _WAITING_PODS
