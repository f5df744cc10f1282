"""`audit`, `explain`, and what `import`, `check` and `eval` read from a cluster."""

import json

import pytest

from schedpolicy.api.names import QUEUE, QUEUE_LABEL
from schedpolicy.kube import client as kube_client
from schedpolicy.policy.objects.pod import REQUIRED
from schedpolicy.workloads.built_in import GENERATED
from tests.cluster.harness import eventually, pod, unique
from tests.cluster.test_warnings import deployable, pool
from tests.policy.objects import policy

GPU = [{"key": "gpu", "operator": "Exists"}]


def rows(report):
    return {f"{f['kind']}/{f['name']}": (f["pods"], f["nextPod"], f["details"]) for f in report["findings"]}


def test_audit_groups_by_workload_across_pages(kube, run, monkeypatch):
    monkeypatch.setattr(kube_client, "PAGE_SIZE", 2)
    deployment = deployable(kube, "Deployment", tolerations=GPU)
    kube.create(deployment | {"spec": deployment["spec"] | {"replicas": 3}})
    cron_job = kube.create(deployable(kube, "CronJob", tolerations=GPU))
    owner = {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "name": "web",
        "uid": cron_job["metadata"]["uid"],
        "controller": True,
    }
    kube.create(deployable(kube, "Job", tolerations=GPU) | {"metadata": {"name": "web-1", "ownerReferences": [owner]}})
    kube.create(pod("fine"))
    kube.create(pod("done", tolerations=GPU))
    kube.client.patch(kube.url("Pod", "done", "status"), {"status": {"phase": "Succeeded"}})
    eventually(lambda: len(kube.list("Pod")) == 6)
    assert run("audit").startswith("Looked at 5 pods: 0 workloads break a policy.\n")

    kube.add_policy({"tolerations": {"allowed": []}}, sync=False)
    found = rows(run("audit", "-o", "json", code=1))
    assert {name: row[:2] for name, row in found.items()} == {
        "Deployment/web": (3, "denied"),
        "CronJob/web": (1, "denied"),
    }
    harmless = policy("harmless", {"priority": {"max": 5}}, namespaces=[kube.namespace])
    assert "2 other workloads would be denied or changed even without these files" in run("audit", "--with", harmless)


def test_audit_with_sees_through_what_admission_and_the_scheduler_set(kube, run):
    low, high, node = unique("low"), unique("high"), unique("node")
    kube.add_classes({low: 1, high: 2})
    kube.add_node(node, {"pool": node})
    rules = {
        "priorityClassNames": {"default": low},
        "schedulerNames": {"default": "schedpolicy"},
        "nodeNames": {"allowed": []},
    }
    name = kube.add_policy(rules | pool(node))["metadata"]["name"]
    kube.create(pod("plain"))
    kube.create(pod("chosen", priorityClassName=low, nodeSelector={"pool": node}))
    eventually(lambda: all("nodeName" in found["spec"] for found in kube.list("Pod")))
    run("audit")
    run("audit", "--with", policy(name, rules | pool(node), namespaces=[kube.namespace]))

    edited = policy(name, {"priorityClassNames": {"default": high}, **pool("b")}, namespaces=[kube.namespace])
    found = rows(run("audit", "--with", edited, "-o", "json", code=1))
    assert found["Pod/chosen"][1] == "denied"
    assert found["Pod/plain"][2] == [
        f"priority: {low} (1) -> {high} (2)",
        "scheduler: schedpolicy -> default-scheduler",
        f"nodes: pool={node} -> pool=b",
    ]


def test_explain_namespace(kube, run):
    inside, outside = unique("inside"), unique("outside")
    for name in (inside, outside):
        kube.add_node(name, {"pool": name})
    kube.add_policy(pool(inside) | {"queues": {"default": "$(namespace)"}}, name=(admin := unique("admin")), sync=False)
    kube.add_policy({"queues": {"default": "own"}}, name="team", team=True, sync=False)
    facts = run("explain", "namespace", kube.namespace, "-o", "json")
    assert [(row["rule"], row["value"], row["outrankedBy"]) for row in facts["rules"]] == [
        ("queues", kube.namespace, ["NamespaceSchedulingPolicy/team"]),
        ("queues", "own", []),
        ("nodes", [f"pool In [{inside}]"], []),
    ]
    reachable, barred = facts["pods"][0]["nodes"]
    assert (reachable["reach"], reachable["nodes"], barred["reach"]) == ("by default", [inside], "never")
    assert outside in barred["nodes"]
    assert f"SchedulingPolicy/{admin} keeps pods to pool In [{inside}]" in run("explain", "ns")
    assert "exempt from policies" in run("explain", "namespace", "kube-system")


def test_explain_pod_and_queues(kube, run):
    parent, child, node = unique("parent"), unique("child"), unique("node")
    kube.add_node(node, {"pool": node})
    limits = {"resources": {"guaranteed": {"cpu": "1"}, "max": {"cpu": "2"}}, "priority": {"offset": 7}}
    kube.create({"kind": QUEUE, "metadata": {"name": parent}, "spec": limits})
    kube.create({"kind": QUEUE, "metadata": {"name": child}, "spec": {"parent": parent}})
    kube.add_policy({"queues": {"default": child}, "schedulerNames": {"default": "schedpolicy"}} | pool(node))
    containers = [{"name": "main", "image": "pause", "resources": {"requests": {"cpu": "1500m"}}}]
    kube.create(pod("first", containers=containers))
    eventually(lambda: f"is Running on {node}" in run("explain", "pod", "first"))
    kube.create(pod("second", containers=containers))
    usage = "cpu 1500m (150% of guaranteed 1, 75% of max 2, 1500m borrowed)"

    def tells_the_story():
        story = run("explain", "pod", "pod/second")
        assert all(
            part in story for part in ("is Pending: QueueLimit", f'set queue "{child}"', usage, "FailedScheduling")
        ), story
        return True

    eventually(tells_the_story)
    eventually(lambda: kube.get(QUEUE, parent)["status"]["pendingPods"] == 1)
    lines = run("explain", "queues").splitlines()
    place = next(index for index, line in enumerate(lines) if line.startswith(f"  {parent}"))
    assert lines[place].split()[1:5] == ["fifo", "+7", "7", "1"]
    assert usage in lines[place]
    assert lines[place + 1].startswith(f"    {child}")


def test_explain_a_pod_that_no_scheduler_has_seen(kube, run):
    kube.create(pod("gated", schedulingGates=[{"name": "quota"}]))
    kube.create(pod("lost", {"labels": {QUEUE_LABEL: "nowhere"}}, schedulerName="absent"))
    assert "until these gates are removed: quota" in run("explain", "pod", "gated")
    story = run("explain", "pod", "lost")
    assert "Is one named absent running?" in story
    assert "nowhere (it does not exist)" in story
    assert "there is no pod other" in run("explain", "pod", "other", code=2)


def test_explain_a_pod_whose_queue_has_lost_its_parent(kube, run):
    parent, child = unique("parent"), unique("child")
    kube.create({"kind": QUEUE, "metadata": {"name": parent}, "spec": {}})
    kube.create({"kind": QUEUE, "metadata": {"name": child}, "spec": {"parent": parent}})
    kube.create(pod("web", {"labels": {QUEUE_LABEL: child}}))
    kube.client.delete(kube.url(QUEUE, parent))
    queues = run("explain", "pod", "web", "-o", "json")["scheduling"]["queues"]
    assert [(each["name"], each["problem"]) for each in queues] == [(child, None), (parent, "it does not exist")]
    assert f"queue {child}: its parent {parent} does not exist" in run("explain", "queues")


def test_explain_a_pod_that_a_conflict_denied(kube, run):
    for name in "ab":
        kube.add_policy(pool(name))
    assert not kube.submit(pod("denied")).ok
    eventually(lambda: "PolicyConflict" in run("explain", "pod", "denied"))


def test_import_and_eval_read_the_cluster(kube, run):
    annotations = {"scheduler.alpha.kubernetes.io/node-selector": "pool=a"}
    kube.client.patch(
        kube.url("Namespace", kube.namespace), {"metadata": {"annotations": annotations, "labels": {"a": "b"}}}
    )
    queues = "partitions: [{name: default, queues: [{name: root, queues: [{name: a}]}]}]"
    kube.create({"kind": "ConfigMap", "metadata": {"name": "yunikorn-configs"}, "data": {"queues.yaml": queues}})
    names = [found["metadata"]["name"] for found in run("import", "-o", "json")["items"]]
    assert names == [f"namespace-{kube.namespace}", "root", "a"]
    by_label = policy("a", pool("$(namespace.labels.a)"), namespaceSelector={})
    assert "pool In [b]" in run("eval", "-p", by_label, pod("web"))


def test_import_finds_each_kind_of_kueue_and_volcano_in_its_own_version(kube, run):
    quota = {"flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 4}]}]}
    given = {
        ("kueue.x-k8s.io", "v1beta1", "ClusterQueue"): {"cohort": "cohort", "resourceGroups": [quota]},
        ("kueue.x-k8s.io", "v1alpha1", "Cohort"): {"resourceGroups": [quota]},
        ("scheduling.volcano.sh", "v1beta1", "Queue"): {"deserved": {"cpu": 2}},
    }
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for (group, version, kind), spec in given.items():
        versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        definition = {"group": group, "scope": "Cluster", "names": names, "versions": versions}
        kube.create(
            {"kind": "CustomResourceDefinition", "metadata": {"name": f"{kind.lower()}s.{group}"}, "spec": definition}
        )
        body = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": kind.lower()}, "spec": spec}
        url = f"/apis/{group}/{version}/{names['plural']}"
        eventually(lambda url=url, body=body: kube.send("POST", url, body).ok)

    def guarantees():
        queues = [each for each in run("import", "-o", "json", code=1, scope=())["items"] if each["kind"] == QUEUE]
        return {each["metadata"]["name"]: each["spec"].get("resources", {}).get("guaranteed") for each in queues}

    wanted = {"root": None, "queue": {"cpu": "2"}, "cohort": {"cpu": "8"}, "clusterqueue": {"cpu": "4"}}
    eventually(lambda: guarantees() == wanted)


def test_a_cluster_that_refuses_or_is_not_configured_exits_with_2(kube, run, tmp_path):
    powerless = kube.plane.write_kubeconfig(unique("user"), kube.plane.token(kube.namespace, "default"))
    assert "is forbidden" in run("audit", code=2, kubeconfig=powerless)
    assert "cannot read the cluster's address" in run("explain", "queues", code=2, kubeconfig=tmp_path / "absent")


def test_the_right_to_read_a_pod_is_enough_to_have_it_explained(kube, run):
    kube.add_policy(pool("a"))
    kube.create(pod("web"))
    kube.kubectl("create", "role", "reader", "--verb=get", "--resource=pods")
    kube.kubectl("create", "rolebinding", "reader", "--role=reader", f"--serviceaccount={kube.namespace}:default")
    reader = kube.plane.write_kubeconfig(unique("user"), kube.plane.token(kube.namespace, "default"))
    story = eventually(lambda: run("explain", "pod", "web", kubeconfig=reader))
    assert "set node requirement pool In [a]" in story
    assert "You may not read" in story


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "Job"])
def test_eval_gives_the_pod_that_a_controller_creates(kube, run, kind):
    node = unique("node")
    kube.add_node(node, {"pool": node})
    rules = {"tolerations": {"allowed": [{"key": "gpu"}], "default": GPU}, "nodeNames": {"allowed": []}} | pool(node)
    stored = kube.add_policy(rules)
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": [node]}]}
    manifest = deployable(
        kube, kind, hostNetwork=True, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    )
    kube.create(manifest)
    (real,) = eventually(lambda: kube.list("Pod"))
    (result,) = run("eval", "-p", stored, manifest, "-o", "json")["results"]
    foreseen = json.loads(json.dumps(result["pod"]).replace(f'["{GENERATED}"]', f'["{node}"]'))
    assert foreseen["metadata"]["labels"].keys() == real["metadata"]["labels"].keys()
    for field in ("tolerations", "affinity", "priority", "schedulerName"):
        assert foreseen["spec"][field] == real["spec"][field]
