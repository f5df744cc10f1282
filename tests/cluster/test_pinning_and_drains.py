"""On a real API server: pinned pods, what blocks a drain, PodGroups, gated pods and operators' templates."""

import pytest

from schedpolicy.api.names import DEFAULTED_ANNOTATION
from schedpolicy.kube.paths import path
from tests.cluster.harness import eventually, pod, unique
from tests.operators import custom_workloads

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def install(kube, api_version, kind):
    """Installs another project's kind, and returns a function that tries to create an object of it."""
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    kube.submit({"kind": "CustomResourceDefinition", "metadata": {"name": f"{names['plural']}.{group}"}, "spec": spec})
    url = path(kind, kube.namespace, api_version=api_version)
    eventually(lambda: kube.send("GET", url).ok)
    head = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}}
    return lambda spec: kube.send("POST", f"{url}?dryRun=All", head | {"spec": spec})


def test_a_pinned_pod_is_judged_by_the_nodes_taints_at_that_moment(kube):
    kube.add_policy({"tolerations": {"denied": [{"key": "dedicated"}]}})
    name = unique("node")
    assert "no such node exists" in kube.submit(pod(nodeName=name)).message
    kube.create({"kind": "Node", "metadata": {"name": name}})  # it is not ready, which is a lifecycle taint
    assert kube.submit(pod(nodeName=name), dry_run=True).ok
    kube.client.patch(kube.url("Node", name), {"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}})
    assert 'taint "dedicated=:NoSchedule"' in kube.submit(pod(nodeName=name)).message


@pytest.mark.parametrize("subresource", [(), ("status",)])
def test_no_update_adds_a_blocker_or_forges_the_record(kube, subresource):
    kube.add_policy({"evictionBlockers": {"allowed": []}})
    kube.create(pod("web"))

    def annotate(key, value):
        return kube.send("PATCH", kube.url("Pod", "web", *subresource), {"metadata": {"annotations": {key: value}}})

    for key, value in ((SAFE, "false"), (SAFE, "on-completion"), ("karpenter.sh/do-not-disrupt", "9h")):
        assert "rule evictionBlockers" in annotate(key, value).message, value
    assert DEFAULTED_ANNOTATION in annotate(DEFAULTED_ANNOTATION, "forged").message
    assert annotate(SAFE, "true").ok


def test_a_budget_cannot_come_to_allow_no_eviction(kube):
    def budget(name, **spec):
        return {"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": {"selector": {}} | spec}

    def patch(name, **spec):
        return kube.send("PATCH", kube.url("PodDisruptionBudget", name), {"spec": spec})

    kube.create(budget("older", maxUnavailable=0))
    kube.add_policy({"evictionBlockers": {"allowed": []}})
    assert 'spec.minAvailable is "100%"' in kube.submit(budget("shut", minAvailable="100%")).message
    kube.create(budget("open", maxUnavailable=1))
    assert "the PodDisruptionBudget breaks scheduling policy" in patch("open", maxUnavailable="0%").message
    assert patch("older", maxUnavailable="0%").ok


def test_a_pod_groups_class_cannot_escape(kube):
    create = install(kube, "scheduling.volcano.sh/v1beta1", "PodGroup")
    kube.add_policy({"priority": {"max": 100}})
    assert create({"minMember": 2}).ok
    assert "the PodGroup breaks" in create({"priorityClassName": "system-node-critical"}).message


def test_a_denied_update_of_a_gated_pod_gets_an_event(kube):
    kube.add_policy({"nodes": {"matchLabels": {"pool": "a"}}})
    uid = kube.create(pod("job", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]))["metadata"]["uid"]
    lifted = {"spec": {"schedulingGates": None, "nodeSelector": {"pool": "b"}}}
    assert kube.send("PATCH", kube.url("Pod", "job"), lifted).status == 403
    (event,) = eventually(lambda: kube.events("UpdateDenied"))
    assert event["involvedObject"]["uid"] == uid
    assert "rule nodes: no node can meet spec.nodeSelector (pool=b)" in event["message"].splitlines()[0]


def test_an_operators_templates_get_warnings(kube):
    body, paths = custom_workloads(tolerations=[{"operator": "Exists"}])["JobSet"]
    create = install(kube, body["apiVersion"], body["kind"])
    kube.add_policy({"tolerations": {"allowed": []}})
    reply = create(body["spec"])
    assert reply.ok
    for warning, template in zip(reply.warnings, paths, strict=True):
        assert f"{template}: its pods would be denied" in warning
    (warning,) = create({"template": {"spec": {"containers": [], "tolerations": [1]}}}).warnings
    assert "not a valid pod template" in warning
