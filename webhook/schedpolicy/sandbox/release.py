"""Installs the chart, and runs its Deployments' commands as local processes under their own ServiceAccounts."""

import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import urllib3

from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, Json
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.control_plane import ControlPlane
from schedpolicy.sandbox.processes import LOOPBACK, Process, free_port

CHART = (Path(__file__).parent / "chart").resolve()
NAMESPACE = "schedpolicy"
COMPONENTS = ("controller", "webhook", "scheduler")


class Release:
    """The chart, installed on a control plane. It starts the replicas that no kubelet could."""

    def __init__(self, plane: ControlPlane, values: Json | None = None, settings: Sequence[str] = ()) -> None:
        """Installs the chart. `settings` are more values, each as helm's --set takes it."""
        self.plane, self._settings = plane, settings
        self.webhook_port = free_port()
        self.program: list[str | Path] = [sys.executable, "-P", "-m", "schedpolicy"]  # stands in for the image
        self.upgrade(values or {})

    def upgrade(self, values: Json) -> None:
        """Installs or upgrades the chart, with no replicas, since no kubelet could run the Deployments' pods."""
        ours: Json = {component: {"replicas": 0} for component in COMPONENTS}
        ours["webhook"]["url"] = f"https://{LOOPBACK}:{self.webhook_port}"
        (file := self.plane.state / "values.json").write_text(json.dumps(ours))
        flags = [f"--namespace={NAMESPACE}", "--create-namespace", f"--values={file}", "--values=-"]
        flags += [f"--set={setting}" for setting in self._settings]
        self.plane.call("helm", "upgrade", "--install", "schedpolicy", CHART, *flags, stdin=json.dumps(values))

    def components(self) -> list[str]:
        deployments = self.plane.client.items(path("Deployment", NAMESPACE))
        return [deployment["metadata"]["name"].removeprefix("schedpolicy-") for deployment in deployments]

    def start(self, component: str, *flags: str, port: int = 0, api_port: int = 0) -> Process:
        """Starts one replica. `flags` override the chart's, and `api_port` is that of a proxy to the API server."""
        pod = self.plane.client.get(path("Deployment", NAMESPACE, f"schedpolicy-{component}"))["spec"]["template"]
        replicas = sum(process.name.startswith(component) for process in self.plane.supervisor.processes)
        name, port = f"{component}-{replicas + 1}" if replicas else component, port or free_port()
        token = self.plane.token(NAMESPACE, pod["spec"]["serviceAccountName"])
        args = [*pod["spec"]["containers"][0]["args"], f"--listen={LOOPBACK}:{port}", *flags]
        return self.plane.supervisor.start(
            name,
            [*self.program, *args],
            port,
            KUBECONFIG=self.plane.write_kubeconfig(name, token, NAMESPACE, api_port),
            TMPDIR=self.plane.state,
        )

    def start_all(self) -> dict[str, Process]:
        ports = {"webhook": self.webhook_port}
        return {component: self.start(component, port=ports.get(component, 0)) for component in self.components()}

    def wait(self, *processes: Process) -> None:
        for process in processes:
            self.plane.supervisor.wait(process.name, partial(is_ready, process.port))

    def wait_until_enforcing(self) -> None:
        self.plane.supervisor.wait("admission", self._enforcing)

    def _enforcing(self) -> bool:
        """Whether the API server calls the webhook, and trusts it."""
        client = self.plane.client
        mutating = client.get(path("MutatingWebhookConfiguration", None, "zz-schedpolicy"))
        if "caBundle" not in mutating["webhooks"][0]["clientConfig"]:  # under `Ignore`, the pod below would not tell
            return False
        pod = {"metadata": {"generateName": "probe-"}, "spec": {"containers": [{"name": "probe", "image": "probe"}]}}
        client.create(path("Pod", "default"), pod, dryRun="All")
        invalid = {"apiVersion": API_VERSION, "kind": CLUSTER_POLICY, "metadata": {"name": "probe"}, "spec": {}}
        try:
            client.create(path(CLUSTER_POLICY), invalid, dryRun="All")
        except ApiError as error:
            if error.status == 403:
                return True
            raise
        return False


def is_ready(port: int) -> bool:
    """Whether /readyz answers well. Like a kubelet's probe, it does not verify the certificate."""
    connection = urllib3.connection.HTTPSConnection(LOOPBACK, port, timeout=2, cert_reqs="CERT_NONE")
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except (OSError, urllib3.exceptions.HTTPError):
        return False
    finally:
        connection.close()
