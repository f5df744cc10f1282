"""The controller's reports, and what `audit`, `explain` and `eval` say of the same cluster, also to a developer."""

import json
import time

import pytest

from schedpolicy.api.names import CLUSTER_POLICY, SUMMARY
from schedpolicy.api.times import format_timestamp
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.release import Release
from tests.cluster import policy_reports
from tests.cluster.harness import Cluster, eventually, pod, unique
from tests.cluster.rig import call
from tests.cluster.test_reports import GPU, rows
from tests.cluster.test_warnings import deployable, pool
from tests.policy.objects import policy as policy_manifest

NO_TOLERATIONS = {"tolerations": {"allowed": []}}

pytestmark = pytest.mark.usefixtures("reports_kind")


@pytest.fixture(scope="module")
def reports_kind(shared):
    policy_reports.install(shared.plane)
    yield
    shared.plane.client.delete(path("CustomResourceDefinition", None, policy_reports.DEFINITION["metadata"]["name"]))


@pytest.fixture
def developer(kube):
    """A kubeconfig with `view` on the test's namespace."""
    kube.kubectl("create", "rolebinding", "view", "--clusterrole=view", f"--serviceaccount={kube.namespace}:default")
    return kube.plane.write_kubeconfig(unique("user"), kube.plane.token(kube.namespace, "default"))


def violations(kube, policy):
    return kube.get(policy["kind"], policy["metadata"]["name"]).get("status", {}).get("violations")


def results(kube, namespace=None):
    report = kube.client.find(kube.url("PolicyReport", "schedpolicy", namespace=namespace))
    return report and [
        ("{kind}/{name}".format(**each["resources"][0]), each["policy"], each["rule"], each["properties"]["pods"])
        for each in report["results"]
    ]


def test_counts_reports_and_the_metric_follow_policies_and_namespaces(shared, kube):
    label = {unique("label"): "yes"}
    other = kube.add_namespace(label)
    deployment = deployable(kube, "Deployment", tolerations=GPU)
    kube.create(deployment | {"spec": deployment["spec"] | {"replicas": 2}})
    kube.create(pod("fine"))
    kube.create(pod("theirs", {"namespace": other}, tolerations=GPU))
    eventually(lambda: len(kube.list("Pod")) == 3)
    binds = {"namespaces": [kube.namespace], "namespaceSelector": {"matchLabels": label}}
    wide = kube.add_policy(NO_TOLERATIONS, enforcement="audit", message="Ask us.", sync=False, **binds)
    own, name = kube.add_policy(NO_TOLERATIONS, name="own", team=True, sync=False), wide["metadata"]["name"]
    eventually(lambda: (violations(kube, wide), violations(kube, own)) == (2, 1))
    ours = [("Deployment/web", each, "tolerations", "2") for each in (name, f"{kube.namespace}/own")]
    assert (results(kube), results(kube, other)) == (ours, [("Pod/theirs", name, "tolerations", "1")])
    report = kube.get("PolicyReport", "schedpolicy")
    assert other not in json.dumps(report)
    assert (report["summary"]["fail"], report["results"][0]["message"].endswith("(Ask us.)")) == (2, True)
    port = next(process.port for process in shared.plane.supervisor.processes if process.name == "controller")
    series = f'schedpolicy_policy_violations{{policy="{name}"}} 2.0'
    eventually(lambda: series in call(port, "GET", "/metrics", headers=kube.client.headers())[1].decode())

    kube.client.patch(kube.url("Namespace", other), {"metadata": {"labels": dict.fromkeys(label)}})
    eventually(lambda: (violations(kube, wide), results(kube, other)) == (1, None))
    kube.client.delete(kube.url(CLUSTER_POLICY, name))
    eventually(lambda: results(kube) == ours[1:])


def test_an_expiry_alone_changes_the_webhook_the_status_and_the_report(kube, run):
    name, end = unique("policy"), format_timestamp(time.time() + 8)
    exception = kube.add_exception({"metadata": {"name": name}}, lifted=["tolerations"], expires=end)
    policy = kube.add_policy(NO_TOLERATIONS, name=name, sync=False)
    kube.create(pod("web", tolerations=GPU))

    def state():
        status = kube.get(exception["kind"], exception["metadata"]["name"]).get("status", {})
        return (
            kube.submit(pod(tolerations=GPU), dry_run=True).ok,
            status.get("state"),
            violations(kube, policy),
            results(kube),
        )

    eventually(lambda: state() == (True, "Active", 0, None), 8)
    eventually(lambda: state() == (False, "Expired", 1, [("Pod/web", name, "tolerations", "1")]))
    assert "web" in [each["metadata"]["name"] for each in kube.list("Pod")]
    assert run("audit", "--at", "2020-01-01", "-o", "json")["excepted"][0]["expires"] == end


def test_audit_and_explain_name_an_exception(kube, run):
    kube.create(pod("migration", {"labels": {"app": "db"}}, tolerations=GPU))
    kube.create(pod("needless", {"labels": {"app": "db"}}))
    policy = kube.add_policy(NO_TOLERATIONS | {"queues": {"default": "q"}}, sync=False)
    changes = {"lifted": ["queues"], "rules": {"tolerations": {"allowed": [{"key": "gpu"}]}}}
    exception = kube.add_exception(
        policy, podSelector={"matchLabels": {"app": "db"}}, expires="2100-01-01T00:00:00Z", **changes
    )
    name = exception["metadata"]["name"]
    assert [(each["name"], each["exception"]) for each in run("audit", "-o", "json")["excepted"]] == [
        ("migration", name)
    ]
    assert name in run("audit")
    assert f"{name}, which expires at 2100-01-01T00:00:00Z" in run("explain", "pod", "migration")
    assert name not in run("explain", "pod", "needless")
    text = run("explain", "namespace")
    assert "tolerations allowed: {key: gpu} | queues: lifted" in text
    assert f"A pod labelled app=db is admitted.\n  SchedulingPolicyException/{name} applies" in text
    assert name not in run("explain", "namespace", "--at", "2100-01-01")
    assert list(rows(run("audit", "--at", "2100-01-01", "-o", "json", code=1))) == ["Pod/migration"]


def test_a_workload_with_no_pod_counts_if_its_next_would_be_denied(kube, run):
    policy = kube.add_policy(NO_TOLERATIONS | pool("a"))
    kinds = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob")
    for kind in kinds:
        kube.create(deployable(kube, kind, tolerations=GPU))
    kube.create(deployable(kube, "CronJob") | {"metadata": {"name": "fine"}})
    found = rows(run("audit", "-o", "json", code=1))
    assert {name: row[:2] for name, row in found.items()} == {f"{kind}/web": (0, "denied") for kind in kinds}
    moved = policy_manifest(policy["metadata"]["name"], pool("b"), namespaces=[kube.namespace])
    assert rows(run("audit", "--with", moved, "-o", "json", code=1))["CronJob/fine"] == (
        0,
        "changed",
        ["nodes: pool=a -> pool=b"],
    )
    kube.client.patch(kube.url(CLUSTER_POLICY, policy["metadata"]["name"]), {"spec": {"precedence": 1}})
    eventually(lambda: violations(kube, policy) == len(kinds))


def test_a_developer_gets_the_same_answers_from_the_summary(kube, run, developer):
    low, secret, inside, outside, other = map(unique, ("low", "secret", "inside", "outside", "other"))
    kube.add_classes({low: 1, secret: 2})
    for name in (inside, outside):
        kube.add_node(name, {"pool": name, "owner": other})
        kube.create(pod(name, nodeName=name))
    kube.create(pod("db", {"labels": {"app": "db"}}, nodeName=outside))
    rules = pool(inside) | {"priorityClassNames": {"allowed": [low]}, "queues": {"default": "$(namespace)"}}
    rules |= {"nodeNames": {}}
    policy = kube.add_policy(rules, namespaces=[kube.namespace, other], sync=False)
    kube.add_exception(
        policy,
        namespaces=[kube.namespace, other],
        podSelector={"matchLabels": {"app": "db"}},
        lifted=["nodes"],
        reason=other,
    )
    kube.add_policy(NO_TOLERATIONS, team=True, sync=False)
    eventually(lambda: kube.get(SUMMARY, "schedpolicy")["spec"]["exceptions"] and violations(kube, policy) == 1)
    stored = json.dumps(kube.get(SUMMARY, "schedpolicy"))
    assert (other in stored, secret in stored) == (False, False)
    kube.create(deployable(kube, "CronJob", priorityClassName=secret))

    full, own = (run("audit", "-o", "json", code=1, kubeconfig=c) for c in (kube.plane.kubeconfig, developer))
    assert list(rows(full)) == [f"Pod/{outside}", "CronJob/web"]
    assert rows(own) == rows(full)  # but for the risk no-node, which takes the nodes
    assert own | {"caveats": [], "findings": full["findings"]} == full
    assert SUMMARY in own["caveats"][0]
    full, own = (run("explain", "ns", "-o", "json", kubeconfig=c) for c in (kube.plane.kubeconfig, developer))
    assert own | {"caveats": []} == full | {"pods": [each | {"nodes": None} for each in full["pods"]]}
    assert "It satisfies today's policies" in run("explain", "pod", inside, kubeconfig=developer)
    assert "name it with -n" in run("audit", code=2, kubeconfig=developer, scope=())
    assert "is forbidden" in run("explain", "namespace", "default", code=2, kubeconfig=developer)
    reads = ("kubectl", f"--kubeconfig={developer}", "get", "policyreports", "-n")
    assert [kube.plane.run(*reads, name).returncode for name in (kube.namespace, "default")] == [0, 1]


def test_explain_namespace_shows_the_pods_that_a_resource_takes_out_of_a_policy(kube, run):
    node = unique("gpu")
    kube.add_node(node, {"pool": "gpu"})
    kube.add_policy(pool("cpu"), resourceSelector={"absent": ["nvidia.com/gpu"]}, sync=False)
    pods = run("explain", "namespace", "-o", "json")["pods"]
    reach = {each["pod"]: group["reach"] for each in pods for group in each["nodes"] if node in group["nodes"]}
    assert reach == {"a plain pod": "on request", "a pod requesting nvidia.com/gpu": "by default"}


def test_the_interval_finds_what_no_change_announces_and_a_restart_keeps_the_count(plane):
    release, kube = Release(plane, {"controller": {"reports": {"interval": "1s"}}}), Cluster(plane)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        plane.client.delete(path(kind, None, "zz-schedpolicy"))
    controller = release.start("controller")
    policy = eventually(lambda: kube.add_policy(NO_TOLERATIONS, name="p", sync=False))
    eventually(lambda: violations(kube, policy) == 0)
    kube.create(pod("web", tolerations=GPU))
    eventually(lambda: violations(kube, policy) == 1)
    version = kube.get(CLUSTER_POLICY, "p")["metadata"]["resourceVersion"]
    controller.stop()
    controller.start()
    policy_reports.install(plane)
    eventually(lambda: results(kube))
    assert kube.get(CLUSTER_POLICY, "p")["metadata"]["resourceVersion"] == version
    kube.client.delete(kube.url("Pod", "web"))
    eventually(lambda: (violations(kube, policy), results(kube)) == (0, None))
