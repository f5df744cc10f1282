"""A cluster as a scheduler's test uses it."""

import sys
from collections import Counter
from contextlib import suppress

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from schedpolicy.api.quantity import milli
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path, plural
from schedpolicy.sandbox.processes import LOOPBACK, free_port
from schedpolicy.sandbox.release import NAMESPACE
from tests.cluster.harness import Cluster, eventually, pod, unique

ACCOUNT = "schedpolicy-scheduler"
WARM = "ready to take over"
COMMAND = [sys.executable, "-m", "schedpolicy", "scheduler"]


def manifest(name=None, cpu="1", *, gang=None, requests=None, labels=None, annotations=None, **spec):
    metadata = {"labels": dict(labels or {}), "annotations": dict(annotations or {})}
    if gang:
        metadata["labels"]["schedpolicy.dev/gang"] = gang[0]
        metadata["annotations"]["schedpolicy.dev/gang-size"] = str(gang[1])
    resources = {"requests": {"cpu": cpu, **(requests or {})}, "limits": requests or {}}
    containers = [{"name": "main", "image": "pause", "resources": resources}]
    return pod(name, metadata, **{"schedulerName": "schedpolicy", "containers": containers, **spec})


def scheduled_condition(found):
    return next((entry for entry in found["status"].get("conditions", ()) if entry["type"] == "PodScheduled"), {})


def logged(process, message):
    return f'"message":"{message}"' in process.log.read_text()


class Stage(Cluster):
    def __init__(self, plane):
        super().__init__(plane)
        self._first_process = len(plane.supervisor.processes)
        self.checks_rights = True

    def __exit__(self, *details):
        mine = self.plane.supervisor.processes[self._first_process :]
        for process in mine:
            process.kill()
        with suppress(ApiError):
            self.client.delete(path("Lease", NAMESPACE, ACCOUNT))
        super().__exit__(*details)
        for process in mine:
            if process.name.startswith("scheduler"):
                print(log := process.log.read_text())
                assert not (errors := [line for line in log.splitlines() if "Traceback" in line]), errors[0]
                assert not (self.checks_rights and "cannot list resource" in log), "the chart's role lacks a rule"

    def start(self, *flags, via=None, until="scheduling"):
        """A replica, under the chart's account. `via` is a proxy, and `until` a message in its log."""
        name, port = unique("scheduler"), free_port()
        token = self.plane.token(NAMESPACE, ACCOUNT)
        kubeconfig = self.plane.write_kubeconfig(name, token, NAMESPACE, via.port if via else 0)
        command = [*COMMAND, f"--listen={LOOPBACK}:{port}", *flags]
        process = self.plane.supervisor.start(name, command, port, KUBECONFIG=kubeconfig)
        self.plane.supervisor.wait(name, lambda: logged(process, until))
        return process

    def install_kind(self, api_version, kind):
        """Another project's kind, with no schema and no controller."""
        group, version = api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural(kind)},
            "versions": [served],
        }
        metadata = {"name": f"{plural(kind)}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
        self.create({"kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
        eventually(lambda: self.client.get(path(kind, api_version=api_version)))

    def add_pod(self, *args, **options):
        return self.create(manifest(*args, **options))

    def add_pods(self, prefix, count, *args, **options):
        for index in range(count):
            self.client.create(self.url("Pod"), manifest(f"{prefix}-{index}", *args, **options))

    def node_of(self, name):
        return self.get("Pod", name)["spec"].get("nodeName")

    def bound(self, name):
        return eventually(lambda: self.node_of(name))

    def waits(self, name, reason):
        """Returns the message."""
        eventually(lambda: scheduled_condition(self.get("Pod", name)).get("reason") == reason)
        assert not self.node_of(name)
        return scheduled_condition(self.get("Pod", name))["message"]

    def placed(self):
        """How many live pods are bound, by their names up to the first hyphen."""
        live = [found for found in self.list("Pod") if "deletionTimestamp" not in found["metadata"]]
        return Counter(found["metadata"]["name"].split("-")[0] for found in live if "nodeName" in found["spec"])

    def overcommitted(self):
        room = {node["metadata"]["name"]: milli(node["status"]["allocatable"]["cpu"]) for node in self.list("Node")}
        for found in self.list("Pod"):
            if node := found["spec"].get("nodeName"):
                room[node] -= milli(found["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        return {node: left for node, left in room.items() if left < 0}

    def metric(self, process, name, **labels):
        """The sum of the scheduler's samples with this name and these labels."""
        with urllib3.HTTPSConnectionPool(LOOPBACK, process.port, cert_reqs="CERT_NONE") as pool:
            text = pool.request("GET", "/metrics", headers=self.client.headers()).data.decode()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        named = [sample for sample in samples if sample.name == f"schedpolicy_scheduler_{name}"]
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())
