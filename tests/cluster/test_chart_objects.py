"""The chart's objects on which the API server itself acts."""

import pytest

from schedpolicy.api.names import DEFAULTED_ANNOTATION
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.release import COMPONENTS, NAMESPACE
from tests.cluster.harness import pod

PLACED_IN = "schedpolicy.dev/placed-in"


@pytest.mark.parametrize("component", COMPONENTS)
def test_no_request_of_an_account_queues_with_the_tenants(kube, component):
    headers = {"Authorization": f"Bearer {kube.plane.token(NAMESPACE, f'schedpolicy-{component}')}"}
    levels = kube.client.items("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
    names = {level["metadata"]["uid"]: level["metadata"]["name"] for level in levels}

    def level(method, url):
        """The API server names it even when it then refuses the request."""
        response = kube.client._pool.urlopen(method, kube.client.configuration.host + url, headers=headers)
        return names[response.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    assert level("GET", path("Lease", NAMESPACE, "any")) == "leader-election"
    assert level("PUT", path("Lease", NAMESPACE, "any")) == "leader-election"
    assert level("GET", path("Secret") + "?watch=1") == "schedpolicy-reads"
    assert level("GET", path("Namespace", None, "default")) == "schedpolicy-reads"
    assert level("GET", "/version") == "schedpolicy-reads"
    assert level("POST", path("Pod", kube.namespace, "any", "binding")) == "workload-high"


def test_only_a_binding_writes_the_queue_in_which_a_pod_was_placed(kube):
    def edit(name, annotations, *subresource):
        return kube.send("PATCH", kube.url("Pod", name, *subresource), {"metadata": {"annotations": annotations}})

    never = {"no-such": "node"}
    kube.create(pod("ours", schedulerName="schedpolicy", nodeSelector=never))
    assert PLACED_IN in edit("ours", {PLACED_IN: "early"}).message
    binding = {"metadata": {"name": "ours", "annotations": {PLACED_IN: "team"}}, "target": {"name": "elsewhere"}}
    assert kube.send("POST", kube.url("Pod", "ours", "binding"), binding).ok
    for subresource in ((), ("status",)):
        for annotations in ({PLACED_IN: "other"}, {PLACED_IN: ""}, {PLACED_IN: None}, None):
            reply = edit("ours", annotations, *subresource)
            assert (reply.status, "cannot be added, changed or removed" in reply.message) == (403, True)
        assert edit("ours", {"note": "mine"}, *subresource).ok
        assert edit("ours", {"note": None}, *subresource).ok
    assert kube.get("Pod", "ours")["metadata"]["annotations"] == {PLACED_IN: "team"}

    kube.create(pod("copy", {"annotations": {PLACED_IN: "team"}}, schedulerName="schedpolicy", nodeSelector=never))
    kube.create(pod("foreign"))
    assert edit("foreign", {PLACED_IN: "any"}).ok


def test_the_record_of_a_pods_defaults_is_read_only(kube):
    kube.create(pod("bare"))
    kube.add_policy({"queues": {"default": "team"}})
    record = kube.create(pod("filled"))["metadata"]["annotations"][DEFAULTED_ANNOTATION]
    for subresource in ((), ("status",)):
        for name, value in (("bare", record), ("bare", ""), ("filled", "nothing"), ("filled", None)):
            patch = {"metadata": {"annotations": {DEFAULTED_ANNOTATION: value}}}
            reply = kube.send("PATCH", kube.url("Pod", name, *subresource), patch)
            assert (reply.status, DEFAULTED_ANNOTATION in reply.message) == (403, True)
        assert kube.send("PATCH", kube.url("Pod", "filled", *subresource), {"metadata": {"annotations": {"a": "b"}}}).ok
