"""The chart's own Service in front of real webhook replicas, and a steady stream of pods through them."""

import base64
import http.client
import socket
import ssl
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import orjson
import psutil
import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from schedpolicy.api.names import QUEUE_LABEL
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.processes import LOOPBACK
from schedpolicy.sandbox.release import NAMESPACE, Release, is_ready
from tests.cluster.harness import Cluster, eventually, pod, unique
from tests.cluster.relay import Relay

HOST = f"schedpolicy-webhook.{NAMESPACE}.svc"
CONFIGURATIONS = [path(f"{kind}WebhookConfiguration", None, "zz-schedpolicy") for kind in ("Mutating", "Validating")]
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
SECRET = path("Secret", NAMESPACE, "schedpolicy-tls")


def short_and_long(name, short, long):
    """The short form runs with every test, and the long one with `make faults`."""
    return pytest.mark.parametrize(
        name, [pytest.param(short, id="short"), pytest.param(long, id="long", marks=pytest.mark.long)]
    )


class Rig:
    def __init__(self, plane, replicas=2, controllers=1):
        self.plane, self.client = plane, plane.client
        self.release = Release(plane, {"webhook": {"url": ""}})
        service = self.client.get(path("Service", NAMESPACE, "schedpolicy-webhook"))["spec"]
        self.service = Relay([], (service["clusterIP"], service["ports"][0]["port"]))
        self.network = Relay([plane.api_server.port])  # from the replicas to the API server
        self.controllers = [self.release.start("controller") for _ in range(controllers)]
        self.replicas = []
        for _ in range(replicas):
            self.add_replica()
        self.client.create(path("ServiceAccount", "default"), {"metadata": {"name": "default"}})
        self.release.wait_until_enforcing()
        self.kube = Cluster(plane)
        self.kube.add_policy({"queues": {"allowed": ["good"], "default": "good"}}, name="steady")

    def close(self):
        self.service.close()
        self.network.close()

    def add_replica(self, *flags):
        replica = self.release.start("webhook", "--drain=2s", *flags, api_port=self.network.port)
        self.release.wait(replica)
        self.replicas.append(replica)
        self.service.ports.append(replica.port)
        return replica

    def remove_replica(self, replica):
        """As in a cluster, SIGTERM comes first and the Service follows a moment later."""
        threading.Timer(0.5, self.service.ports.remove, [replica.port]).start()
        self.replicas.remove(replica)
        return replica.stop()

    def ready(self):
        return [is_ready(replica.port) for replica in self.replicas]

    def trusted(self):
        """The caBundle, if every webhook has the same."""
        hooks = [hook for url in CONFIGURATIONS for hook in self.client.get(url)["webhooks"]]
        bundles = {hook["clientConfig"].get("caBundle", "") for hook in hooks}
        return base64.b64decode(bundles.pop()).decode() if len(bundles) == 1 else None

    def presented(self, replica, trusted):
        """The certificate that a new connection gets. It must verify."""
        with socket.create_connection((LOOPBACK, replica.port), 10) as raw:
            return ssl.create_default_context(cadata=trusted).wrap_socket(raw, server_hostname=HOST).getpeercert()

    def denies(self, namespace, name):
        """Whether every replica, asked directly, denies a pod in the name of this policy."""
        answers = [orjson.loads(call(r.port, "POST", "/validate", review(namespace))[1]) for r in self.replicas]
        return all(name in answer["response"].get("status", {}).get("message", "") for answer in answers)

    def new_rule(self):
        """Makes a policy that denies every pod in a new namespace, and returns a check that it is in force."""
        namespace, name = self.kube.add_namespace(), unique("late")
        self.kube.add_policy({"priority": {"min": 1}}, name=name, namespaces=[namespace], sync=False)
        return lambda: self.denies(namespace, name)

    def metrics(self, process):
        return metrics_of(self.client, process)


def metrics_of(client, process):
    """Each sample's value, by its name and its labels' values."""
    status, text = call(process.port, "GET", "/metrics", headers=client.headers())
    assert status == 200, text
    samples = (s for family in text_string_to_metric_families(text.decode()) for s in family.samples)
    return {(sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value for sample in samples}


@contextmanager
def tenants_level_full(kube):
    """Shrinks the priority level `workload-low` to one seat, which a tenant's slow uploads then keep taken."""
    level = path("PriorityLevelConfiguration", None, "workload-low", api_version=FLOW_CONTROL)
    limits = kube.client.get(level)["spec"]["limited"]
    small = {"nominalConcurrencyShares": 0, "lendablePercent": 0, "borrowingLimitPercent": 0}
    kept = {"annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}}
    kube.client.patch(level, {"metadata": kept, "spec": {"limited": small}})
    role = ("create", "rolebinding", "tenant", "--clusterrole=cluster-admin")
    assert kube.kubectl(*role, f"--serviceaccount={kube.namespace}:default").returncode == 0
    tenant = {"Authorization": f"Bearer {kube.plane.token(kube.namespace, 'default')}"}
    port, url, uploads, stopped = kube.plane.api_server.port, kube.url("ConfigMap"), [], threading.Event()

    def upload():
        while not stopped.wait(1):
            uploads.append(connection := connect(port))
            connection.request("POST", url, b"{", tenant | {"Content-Length": "2"})

    def full():
        return call(port, "GET", f"{url}?timeout=4s", headers=tenant)[0] == 429

    (thread := threading.Thread(target=upload)).start()
    try:
        eventually(full)
        yield
        eventually(full)
    finally:
        stopped.set()
        thread.join()
        for connection in uploads:
            connection.close()
        kube.client.patch(level, {"spec": {"limited": dict.fromkeys(small) | limits}})


def workers(replica):
    return psutil.Process(replica.pid).children()


def review(namespace, manifest=None):
    request = {"uid": "1", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": namespace}
    request["object"] = manifest or pod("direct")
    return orjson.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})


def connect(port, certificate=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate)
    return http.client.HTTPSConnection(LOOPBACK, port, timeout=30, context=context)


def call(port, method, url, body=None, headers=None, certificate=None):
    connection = connect(port, certificate)
    try:
        connection.request(method, url, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Stream:
    """About 40 dry-run pods a second from 4 clients. Half must be defaulted and half denied."""

    def __init__(self, kube):
        self.tally, self.failures, self.slowest = Counter(), [], 0
        self._kube, self._stopped, self._lock = kube, threading.Event(), threading.Lock()
        self._threads = [threading.Thread(target=self._run, args=(number % 2,)) for number in range(4)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.flow()
        return self

    def __exit__(self, error, *_):
        try:
            if not error:
                self.flow()
        finally:
            self._stopped.set()
            for thread in self._threads:
                thread.join()

    def flow(self):
        """Waits for some more right verdicts."""
        enough = self.tally["right"] + 8
        eventually(lambda: self.tally["right"] >= enough)

    def __str__(self):
        counts = ", ".join(f"{self.tally[kind]} {kind}" for kind in ("right", "wrong", "failed"))
        return f"{counts}; slowest {self.slowest:.2f} s"

    def _run(self, good):
        manifest = pod(metadata={} if good else {"labels": {QUEUE_LABEL: "bad"}})
        while not self._stopped.wait(0.1):
            began, result, message = time.monotonic(), "failed", "no answer"
            with suppress(urllib3.exceptions.HTTPError):
                reply = self._kube.submit(manifest, dry_run=True)
                message = reply.message
                if reply.ok:
                    result = (
                        "right" if good and reply.body["metadata"].get("labels") == {QUEUE_LABEL: "good"} else "wrong"
                    )
                elif reply.status == 403:
                    result = "wrong" if good else "right"
            with self._lock:
                self.tally[result] += 1
                self.failures += [message] * (result != "right")
                self.slowest = max(self.slowest, time.monotonic() - began)
