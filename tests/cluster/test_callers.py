"""The webhook looks each caller's address up among the real API server's pods. All addresses are on loopback."""

import http.client
import json
import ssl

import pytest

from schedpolicy.admission.callers import ByAddress
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.sandbox.processes import LOOPBACK, free_port
from tests.cluster.harness import eventually, pod
from tests.cluster.rig import review


def ask(port, address):
    """Sends a review from this address, and returns the status and the text of the answer."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = http.client.HTTPSConnection(LOOPBACK, port, source_address=(address, 0), context=context)
    try:
        connection.request("POST", "/validate", review("default"))
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def add_pod_at(kube, address, namespace=None, labels=None, phase="Running", **spec):
    metadata = {"namespace": namespace or kube.namespace, "labels": labels or {}}
    name = kube.create(pod(None, metadata, nodeName="nowhere", **spec))["metadata"]["name"]
    status = {"phase": phase, "podIP": address, "podIPs": [{"ip": address}]}
    kube.client.patch(path("Pod", metadata["namespace"], name, "status"), {"status": status})
    return name


def test_only_a_tenants_live_pod_is_refused(shared, kube):
    kube.send("POST", path("ServiceAccount", "kube-system"), {"metadata": {"name": "default"}})
    add_pod_at(kube, "127.0.9.1", hostNetwork=True)
    add_pod_at(kube, "127.0.9.2", phase="Succeeded")
    add_pod_at(kube, "127.0.9.3", "kube-system")
    add_pod_at(kube, "127.0.9.4")  # it has not been cleaned up, and its address is another's by now
    add_pod_at(kube, "127.0.9.4", "kube-system")
    name = add_pod_at(kube, "127.0.9.9")
    eventually(lambda: ask(shared.webhook_port, "127.0.9.9")[0] == 403)
    text = ask(shared.webhook_port, "127.0.9.9")[1]
    assert f"the pod {kube.namespace}/{name}" in text
    assert "networkPolicy.apiServerPeers" in text
    assert "webhook.refuseTenantPods" in text
    assert [ask(shared.webhook_port, f"127.0.9.{number}")[0] for number in range(1, 6)] == [200] * 5


def test_an_address_is_checked_again_as_pods_come_and_go(shared, kube):
    assert ask(shared.webhook_port, "127.0.9.20")[0] == 200
    name = add_pod_at(kube, "127.0.9.20")
    eventually(lambda: ask(shared.webhook_port, "127.0.9.20")[0] == 403)
    kube.client.delete(kube.url("Pod", name))
    eventually(lambda: ask(shared.webhook_port, "127.0.9.20")[0] == 200)


def test_the_pods_of_a_tunnel_can_be_trusted(shared, kube):
    tunnels = kube.add_namespace({"role": "tunnel"})
    add_pod_at(kube, "127.0.9.30", tunnels, {"app": "agent"})
    add_pod_at(kube, "127.0.9.31", tunnels, {"app": "other"})
    add_pod_at(kube, "127.0.9.32", labels={"app": "agent"})
    peer = {"namespaceSelector": {"matchLabels": {"role": "tunnel"}}, "podSelector": {"matchLabels": {"app": "agent"}}}
    trusting = shared.start("webhook", f"--api-server-peer={json.dumps(peer)}")
    unchecked = shared.start("webhook", "--no-peer-check")
    try:
        shared.wait(trusting, unchecked)
        assert [ask(trusting.port, f"127.0.9.{number}")[0] for number in (30, 31, 32)] == [200, 403, 403]
        assert ask(unchecked.port, "127.0.9.32")[0] == 200
    finally:
        for process in (trusting, unchecked):
            process.kill()
            shared.plane.supervisor.processes.remove(process)


def check(client):
    return ByAddress(client, "schedpolicy", Patterns(()), [], lambda name: pytest.fail("no peer is trusted"))


def test_a_caller_is_admitted_if_the_look_up_fails(kube):
    add_pod_at(kube, "127.0.9.40")
    eventually(lambda: check(kube.client)({"REMOTE_ADDR": "::ffff:127.0.9.40"}))
    closed = Client.connect(str(kube.plane.write_kubeconfig("closed", "none", port=free_port())))
    assert check(closed)({"REMOTE_ADDR": "127.0.9.40"}) == ""


def test_a_pods_second_address_is_no_way_round(kube, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.64.0.1")
    assert "calls over IPv4" in check(kube.client)({"REMOTE_ADDR": "2001:db8::7"})
    assert check(kube.client)({"REMOTE_ADDR": "::1"}) == ""
