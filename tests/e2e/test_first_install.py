"""This tree's image and chart, from `helm install` to `helm uninstall`."""

import re

import pytest

from schedpolicy.api.names import QUEUE_LABEL
from schedpolicy.kube.client import ApiError
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.release import COMPONENTS, NAMESPACE
from tests.cluster.rig import review
from tests.e2e.user import CRDS, TENANT, pod

# A resource that only this test's pods ask for, so that the nodes' sizes do not matter.
SLOT = "e2e.invalid/slot"
# Runs in a pod: sends a review to a host and a port, and prints the answer.
POST = """
import http.client, ssl, sys
host, port, body = sys.argv[1:]
connection = http.client.HTTPSConnection(host, int(port), timeout=120, context=ssl._create_unverified_context())
connection.request("POST", "/validate", body, {"Content-Type": "application/json"})
response = connection.getresponse()
print(response.status, response.read().decode())
"""


def test_install(user):
    user.run("kubectl", "create", "namespace", NAMESPACE)
    user.run("kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    user.helm("install", "current")
    user.apply("policies.yaml")
    user.wait_until_enforcing()
    assert [each["status"]["containerStatuses"][0]["restartCount"] for each in user.own_pods()] == [0] * 5


@pytest.mark.parametrize("component", COMPONENTS)
def test_no_process_has_roots_user_or_group(user, component):
    status = user.run("kubectl", "exec", f"deployment/schedpolicy-{component}", "--", "cat", "/proc/1/status")
    lines = re.findall(r"^(?:Uid|Gid|Groups):(.*)", status, re.MULTILINE)
    assert set(" ".join(lines).split()) == {"65532"}


def test_a_default(user):
    created = user.create(pod("plain"))
    assert (created["spec"]["priority"], created["spec"]["schedulerName"]) == (10, "schedpolicy")
    assert created["metadata"]["labels"][QUEUE_LABEL] == "e2e"


def test_a_bind(user):
    node = user.running("plain")["spec"]["nodeName"]
    event = user.event("Scheduled", "plain")
    assert (node in event["message"], event["source"]["component"]) == (True, "schedpolicy")


def test_a_denial(user):
    with pytest.raises(ApiError, match="SchedulingPolicy/e2e, rule tolerations"):
        user.create(pod("greedy", tolerations=[{"key": "nvidia.com/gpu", "operator": "Exists"}]))


def test_a_conflict_and_its_event(user):
    with pytest.raises(ApiError, match="policy conflict"):
        user.create(pod("torn", {"queue": "own"}))
    assert "NamespaceSchedulingPolicy/own-queue" in user.event("PolicyConflict", "torn")["message"]


def test_a_review_from_a_tenants_pod_is_refused(user):
    """The API server's own reviews, which every other step needs, come from no pod."""
    service = user.client.get(path("Service", NAMESPACE, "schedpolicy-webhook"))["spec"]
    address = [service["clusterIP"], str(service["ports"][0]["port"]), review(TENANT).decode()]
    user.wait("the pod's address", lambda: user.running("plain")["status"].get("podIP"))
    answer = user.run("kubectl", "exec", f"--namespace={TENANT}", "plain", "--", "python", "-c", POST, *address)
    assert answer.startswith("403 ")
    assert f"came from the pod {TENANT}/plain" in answer
    assert user.probe() == "e2e-low"


def test_a_preemption(user):
    node = user.running("plain")["spec"]["nodeName"]
    user.client.patch(path("Node", None, node, "status"), {"status": {"capacity": {SLOT: "1"}}})
    user.wait("the slot", lambda: SLOT in user.client.get(path("Node", None, node))["status"]["allocatable"])
    user.create(pod("victim", resources={SLOT: "1"}))
    user.running("victim")
    user.create(pod("urgent", resources={SLOT: "1"}, priorityClassName="e2e-high"))
    assert user.running("urgent")["spec"]["nodeName"] == node
    assert "urgent" in user.event("Preempted", "victim")["message"]
    assert [each["metadata"]["name"] for each in user.client.items(path("Pod", TENANT))] == ["plain", "urgent"]


def test_a_rolling_restart_refuses_no_pod_and_kills_no_process(user):
    old = [path("Pod", NAMESPACE, each["metadata"]["name"]) for each in user.own_pods()]
    for url in old:  # keeps the exit code for reading
        user.client.patch(url, {"metadata": {"finalizers": ["e2e.invalid/keep"]}})

    def exit_codes():
        states = [user.client.get(url)["status"]["containerStatuses"][0]["state"] for url in old]
        return [state.get("terminated", {}).get("exitCode") for state in states]

    with user.probing() as outcomes:
        user.run("kubectl", "rollout", "restart", "deployment")
        user.wait("the old pods' end", lambda: None not in exit_codes())
    assert (set(outcomes), exit_codes()) == ({"e2e-low"}, [0] * 5)
    for url in old:
        user.client.patch(url, {"metadata": {"finalizers": None}})
    user.create(pod("later"))
    user.running("later")


def test_uninstall(user):
    user.run("helm", "uninstall", "schedpolicy")
    user.wait("the pods' end", lambda: not user.own_pods())
    free = user.create(pod("free", tolerations=[{"key": "nvidia.com/gpu", "operator": "Exists"}]))
    assert free["spec"]["schedulerName"] == "default-scheduler"
    user.running("free")
    assert user.client.get(path("Pod", TENANT, "plain"))["status"]["phase"] == "Running"
    kept = user.run("kubectl", "get", ",".join(CRDS), "--all-namespaces", "--output=name").split()
    assert sorted(name.partition("/")[2] for name in kept if "summary" not in name) == ["e2e", "e2e", "own-queue"]
    assert user.client.find(path("Secret", NAMESPACE, "schedpolicy-tls"))
