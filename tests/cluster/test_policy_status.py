"""The conditions by which a pipeline knows that a policy is enforced, or could be."""

from schedpolicy.api.names import CLUSTER_POLICY
from schedpolicy.sandbox.release import Release
from tests.cluster.harness import Cluster, eventually, pod, unique
from tests.cluster.rig import CONFIGURATIONS, metrics_of


def condition(kube, policy, kind):
    stored = kube.get(CLUSTER_POLICY, policy["metadata"]["name"])
    found = (each for each in stored.get("status", {}).get("conditions", ()) if each["type"] == kind)
    return next((each for each in found if each["observedGeneration"] == stored["metadata"]["generation"]), {})


def reaches(kube, policy, kind, status, reason):
    wanted = {"status": status, "reason": reason}.items()
    return eventually(lambda: wanted <= (found := condition(kube, policy, kind)).items() and found)["message"]


def test_after_the_off_switch_no_policy_is_ready(plane):
    release, kube = Release(plane), Cluster(plane)
    controller = release.start("controller")
    for url in CONFIGURATIONS:
        plane.client.delete(url)
    policy = eventually(lambda: kube.add_policy({"priority": {"max": 1}}, sync=False))
    assert reaches(kube, policy, "Ready", "False", "NotEnforced").startswith("no pod gets a default or is judged")
    assert metrics_of(plane.client, controller)[("schedpolicy_enforcing",)] == 0
    release.upgrade({})
    reaches(kube, policy, "Ready", "True", "Valid")
    assert metrics_of(plane.client, controller)[("schedpolicy_enforcing",)] == 1
    plane.client.delete(CONFIGURATIONS[0])
    assert reaches(kube, policy, "Ready", "False", "NotEnforced").startswith("no pod gets a default:")


def test_a_policy_on_trial_says_whether_it_is_safe_to_enforce(kube):
    kube.create(pod("web", tolerations=[{"key": "gpu", "operator": "Exists"}]))
    policy = kube.add_policy({"tolerations": {"allowed": []}}, enforcement="warn", sync=False)
    url = kube.url(CLUSTER_POLICY, policy["metadata"]["name"])
    assert f"{kube.namespace}/web" in reaches(kube, policy, "SafeToEnforce", "False", "WorkloadsAtRisk")
    kube.client.patch(url, {"spec": {"rules": {"tolerations": {"allowed": [{"key": "gpu"}]}}}})
    reaches(kube, policy, "SafeToEnforce", "True", "NoRisk")
    kube.client.patch(url, {"spec": {"enforcement": "enforce"}})
    reaches(kube, policy, "Ready", "True", "Valid")
    assert not condition(kube, policy, "SafeToEnforce")


def test_an_enforced_policy_that_leaves_a_workload_no_node_gets_a_warning(kube):
    kube.add_node(node := unique("node"))
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod(schedulerName="schedpolicy")["spec"]}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    kube.create({"kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    eventually(lambda: [each["spec"].get("nodeName") for each in kube.list("Pod")] == [node])
    nowhere = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["mistyped"]}]}
    policy = kube.add_policy({"nodes": nowhere}, sync=False)

    def warnings():
        events = kube.events("WorkloadsAtRisk", "default")
        return [each for each in events if each["involvedObject"]["uid"] == policy["metadata"]["uid"]]

    [event] = eventually(warnings)
    assert (event["type"], event["message"].partition(":")[0]) == ("Warning", "no-node")
