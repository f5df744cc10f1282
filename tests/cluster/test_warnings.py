"""Predicted conflicts in warnings and in status, and warnings on templates."""

import json
import sys

import pytest

from schedpolicy.api.names import CLUSTER_POLICY, TEAM_POLICY
from schedpolicy.crds.definitions import RESOURCES
from schedpolicy.kube.paths import path
from schedpolicy.workloads.built_in import KINDS
from tests.cluster.harness import Cluster, eventually, unique
from tests.policy.objects import workload

NEEDS_Q, BANS_Q = {"queues": {"required": ["q"]}}, {"queues": {"denied": ["q"]}}


def pool(name):
    return {"nodes": {"matchLabels": {"pool": name}}}


def conditions(kube, policy):
    found = kube.get(policy["kind"], policy["metadata"]["name"])
    assert found.get("status", {}).get("observedGeneration") == found["metadata"]["generation"]
    return {condition["type"]: condition for condition in found["status"]["conditions"]}


def await_conflicted(kube, policy, status):
    eventually(lambda: conditions(kube, policy)["Conflicted"]["status"] == status)
    return conditions(kube, policy)["Conflicted"]


def deployable(kube, kind, **spec):
    restarts = {"restartPolicy": "Never"} if KINDS[kind].group == "batch" else {}
    manifest = workload(kind, labels={"app": "web"}, **spec, **restarts)
    manifest["metadata"]["namespace"] = kube.namespace
    own = {"CronJob": {"schedule": "@daily"}, "Job": {}}
    manifest["spec"] |= own.get(kind, {"selector": {"matchLabels": {"app": "web"}}})
    return manifest


def test_a_conflict_is_warned_of_shown_and_cleared(kube):
    first = kube.add_policy(NEEDS_Q)
    calm = await_conflicted(kube, first, "False")
    reply = kube.submit({"kind": TEAM_POLICY, "metadata": {"name": "team"}, "spec": {"rules": BANS_Q}})
    (warning,) = reply.warnings
    for text in (warning, *(await_conflicted(kube, policy, "True")["message"] for policy in (first, reply.body))):
        assert all(word in text for word in ("policy conflict", first["metadata"]["name"], "/team", kube.namespace))
    row = ("get", "spol", first["metadata"]["name"], "--no-headers")
    eventually(lambda: kube.kubectl(*row).stdout.split()[1:-1] == ["all", "1", "enforce", "0", "True", "True", "0"])
    assert conditions(kube, first)["Ready"]["lastTransitionTime"] == calm["lastTransitionTime"]

    kube.client.patch(kube.url(TEAM_POLICY, "team"), {"spec": {"rules": {"queues": {"denied": ["other"]}}}})
    for policy in (first, reply.body):
        await_conflicted(kube, policy, "False")


def test_status_follows_namespaces_and_classes(kube):
    label, name = unique("label"), unique("class")
    policy = kube.add_policy(
        {"priorityClassNames": {"default": name}}, namespaceSelector={"matchLabels": {label: "a"}}, sync=False
    )

    def bound_namespaces():
        return kube.get(CLUSTER_POLICY, policy["metadata"]["name"])["status"]["boundNamespaces"]

    await_conflicted(kube, policy, "False")
    assert bound_namespaces() == 0
    kube.client.patch(kube.url("Namespace", kube.namespace), {"metadata": {"labels": {label: "a"}}})
    assert name in await_conflicted(kube, policy, "True")["message"]
    assert bound_namespaces() == 1
    kube.add_classes({name: 5})
    await_conflicted(kube, policy, "False")


def test_an_exempt_namespace_has_no_conflicts(kube):
    kube.add_policy(NEEDS_Q, namespaces=["kube-system"])
    spec = {"namespaces": ["kube-system"], "rules": BANS_Q}
    reply = kube.submit({"kind": CLUSTER_POLICY, "metadata": {"name": unique("policy")}, "spec": spec})
    assert reply.warnings == []
    await_conflicted(kube, reply.body, "False")


def test_a_status_that_someone_overwrote_is_restored(kube):
    policy = kube.add_policy(NEEDS_Q, sync=False)
    await_conflicted(kube, policy, "False")
    lie = {"status": {"conditions": [{"type": "Conflicted", "status": "True"}]}}
    kube.client.patch(kube.url(CLUSTER_POLICY, policy["metadata"]["name"], "status"), lie)
    await_conflicted(kube, policy, "False")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"])
def test_a_template_is_warned_about_and_left_alone(kube, kind):
    policy = kube.add_policy({"tolerations": {"allowed": []}, "schedulerNames": {"default": "batch"}})
    assert kube.submit(deployable(kube, kind), dry_run=True).warnings == []
    reply = kube.submit(deployable(kube, kind, tolerations=[{"key": "gpu", "operator": "Exists"}]), dry_run=True)
    (warning,) = reply.warnings
    assert reply.ok
    assert f"its pods would be denied: SchedulingPolicy/{policy['metadata']['name']}, rule tolerations" in warning
    assert '"schedulerName": "default-scheduler"' in json.dumps(reply.body["spec"])


def test_what_a_runtime_class_adds_to_a_template_is_judged(kube):
    kube.add_policy({"tolerations": {"allowed": []}})
    scheduling = {"tolerations": [{"key": "sandbox", "operator": "Exists"}]}
    kube.create(
        {"kind": "RuntimeClass", "metadata": {"name": (name := unique("r"))}, "handler": "h", "scheduling": scheduling}
    )
    (warning,) = kube.submit(deployable(kube, "Job", runtimeClassName=name), dry_run=True).warnings
    assert "sandbox" in warning


def test_the_affinity_to_paste_keeps_a_daemon_set_to_the_pool(kube):
    inside, outside = unique("inside"), unique("outside")
    for name in (inside, outside):
        kube.add_node(name, {"pool": name})
    kube.add_policy(pool(inside))
    (header,) = kube.submit(deployable(kube, "DaemonSet"), dry_run=True).warnings
    affinity = json.loads(json.loads(header.split(" ", 2)[2]).partition("affinity: ")[2])
    assert kube.submit(deployable(kube, "DaemonSet", affinity=affinity)).warnings == []
    eventually(lambda: kube.get("DaemonSet", "web")["status"]["currentNumberScheduled"] == 1)
    assert kube.get("DaemonSet", "web")["status"]["desiredNumberScheduled"] == 1


def test_a_standby_takes_over_and_a_policy_that_got_past_the_webhook_is_not_ready(plane):
    for resource in RESOURCES.values():
        plane.client.create(path("CustomResourceDefinition"), resource.definition())
    kube = Cluster(plane)
    command = [
        sys.executable,
        "-m",
        "schedpolicy",
        "controller",
        "--certificates=off",
        f"--kubeconfig={plane.kubeconfig}",
    ]
    leader = plane.supervisor.start("leader", command)
    misspelt = eventually(lambda: kube.add_policy({"queues": {"denyed": []}}, sync=False))
    ready = eventually(lambda: conditions(kube, misspelt))["Ready"]
    assert (ready["status"], ready["reason"]) == ("False", "Invalid")
    assert 'did you mean "denied"' in ready["message"]

    plane.supervisor.start("standby", command)
    assert leader.stop() == 0
    kube.add_policy(NEEDS_Q, sync=False)
    await_conflicted(kube, kube.add_policy(BANS_Q, sync=False), "True")


def test_kubectl_warns_about_the_queue_that_is_applied_and_no_other(kube):
    def warnings(name, **spec):
        manifest = {"apiVersion": "schedpolicy.dev/v1alpha1", "kind": "SchedulingQueue", "metadata": {"name": name}}
        result = kube.kubectl("apply", "--dry-run=server", "-f-", stdin=json.dumps(manifest | {"spec": spec}))
        kube.create(manifest | {"spec": spec})
        return result.stderr.splitlines()

    team = {"parent": "pool", "resources": {"guaranteed": {"cpu": 3}}}
    assert warnings("pool", sharing="quota", resources={"max": {"cpu": 4}}) == warnings("one", **team) == []
    [warning] = warnings("two", **team)
    assert warning.startswith("Warning: SchedulingQueue/pool: spec.resources.max.cpu: the queues below it are guarant")
    assert warnings("elsewhere") == []
