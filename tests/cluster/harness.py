"""What the tests on a real control plane have in common."""

import os
import time
import uuid
from contextlib import suppress
from typing import NamedTuple

import orjson
from urllib3 import HTTPHeaderDict

from schedpolicy.api.names import CLUSTER_POLICY, EXCEPTION, TEAM_POLICY
from schedpolicy.cli.sandbox import DEFAULT_VERSION
from schedpolicy.kube.client import MERGE, ApiError
from schedpolicy.kube.paths import API_VERSIONS, path
from schedpolicy.sandbox import kubelet, programs

# What is downloaded. With $KUBERNETES_BIN, that is only the tools which its folder lacks, and MINOR is its server's.
VERSION = os.environ.get("KUBERNETES_VERSION", DEFAULT_VERSION)
MINOR = int((programs.version_in(own) if (own := programs.own_folder()) else VERSION).split(".")[1])
CLUSTER_SCOPED = {
    *(CLUSTER_POLICY, "SchedulingQueue", "Namespace", "Node", "PriorityClass", "RuntimeClass", "StorageClass"),
    *("PersistentVolume", "CSIDriver", "CSINode", "MutatingWebhookConfiguration", "CustomResourceDefinition"),
    *(EXCEPTION, "DeviceClass", "DeviceTaintRule", "ResourceSlice"),
}
CLASSES = {"low": 10, "normal": 100, "high": 1000}


def eventually(check, seconds=30, pause=0.05):
    """Calls `check` until it returns something true, and returns that. A failed assertion in it means not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
        except (AssertionError, ApiError):
            if time.monotonic() > deadline:
                raise
            time.sleep(pause)
        else:
            return result


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:6]}"


def pod(name=None, metadata=None, **spec):
    named = {"name": name} if name else {"generateName": "pod-"}
    basics = {"containers": [{"name": "main", "image": "pause"}], "terminationGracePeriodSeconds": 0}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": named | (metadata or {}), "spec": basics | spec}


class Reply(NamedTuple):
    status: int
    body: dict
    warnings: list

    @property
    def ok(self):
        return self.status < 300

    @property
    def message(self):
        return self.body.get("message", "")


class Cluster:
    """A control plane as one test uses it. `namespace` is new, and is the default of every method."""

    def __init__(self, plane):
        self.plane, self.client = plane, plane.client
        self._created = []
        self.namespace = self.add_namespace()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for url in reversed(self._created):
            with suppress(ApiError):
                if url.startswith("/api/v1/namespaces/") and url.count("/") == 4:
                    self.client.delete(f"{url}/pods", {"gracePeriodSeconds": 0})
                if self.client.delete(url, {"gracePeriodSeconds": 0})["metadata"].get("finalizers"):
                    self.client.patch(url, {"metadata": {"finalizers": None}})

    def url(self, kind, *parts, namespace=None):
        return path(kind, None if kind in CLUSTER_SCOPED else namespace or self.namespace, *parts)

    def send(self, method, url, body=None, *, user=None, groups=("system:masters",), content_type=None):
        """The API server's answer, whatever it is."""
        headers = [*self.client.headers().items()]
        headers.append(("Content-Type", content_type or (MERGE if method == "PATCH" else "application/json")))
        if user:
            headers += [("Impersonate-User", user), *(("Impersonate-Group", group) for group in groups)]
        response = self.client._pool.urlopen(
            method,
            self.client.configuration.host + url,
            body=None if body is None else orjson.dumps(body),
            headers=HTTPHeaderDict(headers),
            retries=False,
            timeout=60,
        )
        # A resource whose CRD is not yet served gets its 404 as plain text.
        content = response.json() if "json" in response.headers["Content-Type"] else {"message": response.data.decode()}
        return Reply(response.status, content, response.headers.getlist("Warning"))

    def submit(self, manifest, *, dry_run=False, **options):
        """Tries to create an object, and returns the `Reply`."""
        kind, namespace = manifest["kind"], manifest["metadata"].get("namespace")
        url = self.url(kind, namespace=namespace)
        reply = self.send(
            "POST", url + "?dryRun=All" * dry_run, {"apiVersion": API_VERSIONS[kind]} | manifest, **options
        )
        if reply.ok and not dry_run:
            self._created.append(self.url(kind, reply.body["metadata"]["name"], namespace=namespace))
        return reply

    def create(self, manifest):
        reply = self.submit(manifest)
        assert reply.ok, reply.message
        return reply.body

    def get(self, kind, name, namespace=None):
        return self.client.get(self.url(kind, name, namespace=namespace))

    def list(self, kind, namespace=None, **query):
        return list(self.client.items(self.url(kind, namespace=namespace), **query))

    def events(self, reason, namespace=None):
        return self.list("Event", namespace, fieldSelector=f"reason={reason}")

    def kubectl(self, *args, stdin=""):
        return self.plane.run("kubectl", f"--namespace={self.namespace}", *args, stdin=stdin)

    def add_namespace(self, labels=None, name=None):
        name = name or unique("test")
        self.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        self.send("POST", path("ServiceAccount", name), {"metadata": {"name": "default"}})
        return name

    def add_classes(self, classes=CLASSES):
        for name, value in classes.items():
            self.create({"kind": "PriorityClass", "metadata": {"name": name}, "value": value})

    def add_node(self, name, labels=None, room=None, taints=None):
        """One on which the simulated kubelet, where there is one, runs the pods."""
        self._created.append(path("Node", None, name))
        kubelet.add_node(self.client, name, labels, room, taints)

    def add_policy(self, rules=None, *, name=None, team=False, sync=True, **spec):
        """A policy for this test's namespace, unless it says otherwise. It is in force when this returns."""
        if not team and "namespaceSelector" not in spec:
            spec.setdefault("namespaces", [self.namespace])
        manifest = {"kind": TEAM_POLICY if team else CLUSTER_POLICY, "metadata": {"name": name or unique("policy")}}
        created = self.create(manifest | {"spec": spec | {"rules": rules or {}}})
        if sync:
            self.sync(manifest["kind"])
        return created

    def add_exception(self, policy, name=None, **spec):
        """An exception for this test's namespace, unless it says otherwise. The webhook may not know it yet."""
        spec = {"policy": policy["metadata"]["name"], "namespaces": [self.namespace], "reason": "A test."} | spec
        return self.create({"kind": EXCEPTION, "metadata": {"name": name or unique("exception")}, "spec": spec})

    def sync(self, *kinds):
        """Waits until the webhook has seen all changes to policies: a watch is ordered, so a marker proves it."""
        for kind in kinds or (CLUSTER_POLICY, TEAM_POLICY):
            name = unique("marker")
            spec = {"podSelector": {"matchLabels": {"marker": name}}, "rules": {"priority": {"min": 2_100_000_000}}}
            spec |= {"namespaces": [self.namespace]} if kind == CLUSTER_POLICY else {}
            self.create({"kind": kind, "metadata": {"name": name}, "spec": spec})
            probe = pod(metadata={"labels": {"marker": name}})
            eventually(lambda probe=probe, name=name: name in self.submit(probe, dry_run=True).message)
            self.client.delete(self._created.pop())
