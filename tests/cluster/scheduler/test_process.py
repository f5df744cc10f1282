import sys
import time
from pathlib import Path

import pytest
import urllib3

from schedpolicy.kube.paths import path
from schedpolicy.sandbox.processes import LOOPBACK
from schedpolicy.sandbox.release import is_ready
from tests.cluster.harness import eventually
from tests.cluster.scheduler.stage import COMMAND, logged, manifest, scheduled_condition

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


def test_it_needs_only_a_kubeconfig_and_says_what_it_does(stage):
    process = stage.plane.supervisor.start("scheduler-plain", COMMAND, KUBECONFIG=stage.plane.kubeconfig)
    stage.add_node("small", room={"cpu": "1"})
    stage.add_pod("web", "2")
    stage.add_pod("foreign", schedulerName="someone-else")
    assert stage.waits("web", "Unschedulable").startswith("0/1 nodes are available")
    assert "cpu" in eventually(lambda: stage.events("FailedScheduling"))[0]["message"]
    stage.add_node("large")
    assert stage.bound("web") == "large"
    eventually(
        lambda: f"Successfully assigned {stage.namespace}/web to large" in stage.kubectl("describe", "po").stdout
    )
    assert scheduled_condition(stage.get("Pod", "web"))["status"] == "True"
    assert not scheduled_condition(stage.get("Pod", "foreign"))
    assert process.stop() == 0


def cpu_ticks(process):
    return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_idle_it_only_renews_its_lease_and_a_new_leader_rewrites_nothing(stage, proxy):
    stage.create({"kind": "SchedulingQueue", "metadata": {"name": "idle"}, "spec": {}})
    stage.add_node("small", room={"cpu": "1"})
    stage.add_pods("large", 20, "2", labels={"schedpolicy.dev/queue": "idle"})
    first = stage.start()
    eventually(lambda: len(stage.events("FailedScheduling")) == 20)
    eventually(lambda: stage.get("SchedulingQueue", "idle").get("status", {}).get("pendingPods") == 20)
    assert first.stop() == 0
    second = stage.start(via=proxy)
    assert {url.split("/")[-2] for method, url in proxy.requests if method != "GET"} == {"leases"}
    eventually(lambda: sum(url == path("Pod") for _, url in proxy.requests) == 2)
    time.sleep(0.5)
    seen, before = len(proxy.requests), cpu_ticks(second)
    time.sleep(3)
    assert cpu_ticks(second) - before <= 5  # hundredths of a second
    assert {url.split("/")[-2] for _, url in proxy.requests[seen:]} == {"leases"}
    assert {url.split("/")[-2] for method, url in proxy.requests if method != "GET"} == {"leases"}


def test_a_changed_message_rewrites_the_condition_and_its_one_event(stage):
    stage.start()
    stage.add_node("one", room={"cpu": "1"})
    stage.add_pod("web", "2")
    eventually(lambda: stage.waits("web", "Unschedulable").startswith("0/1"))
    since = scheduled_condition(stage.get("Pod", "web"))["lastTransitionTime"]
    stage.add_node("two", room={"cpu": "1"})
    eventually(lambda: [event["message"][:3] for event in stage.events("FailedScheduling")] == ["0/2"])
    assert scheduled_condition(stage.get("Pod", "web"))["lastTransitionTime"] == since


def test_queues_and_metrics_show_what_runs_and_what_waits(stage):
    leader, standby = stage.start(), stage.start(until="standing by")
    spec = {"priority": {"offset": 5}, "resources": {"max": {"cpu": "1"}}}
    stage.create({"kind": "SchedulingQueue", "metadata": {"name": "team"}, "spec": spec})
    stage.add_node("node")
    stage.add_pods("job", 3, labels={"schedpolicy.dev/queue": "team"})
    stage.add_pod("lost", labels={"schedpolicy.dev/queue": "made-up"})

    def status():
        return stage.get("SchedulingQueue", "team").get("status", {})

    eventually(lambda: status().get("pendingPods") == 2 and status()["usage"].get("cpu") == "1")
    assert status()["priority"] == 5
    assert stage.metric(leader, "pending_pods", queue="team", reason="QueueLimit") == 2
    assert stage.metric(leader, "pending_pods", queue="", reason="QueueNotFound") == 1
    assert stage.metric(leader, "binds_total", result="bound") == stage.metric(leader, "pod_wait_seconds_count") == 1
    assert (stage.metric(leader, "leader"), stage.metric(standby, "leader")) == (1, 0)
    assert 0 < stage.metric(leader, "cache_age_seconds", kind="Pod") < 35
    assert is_ready(leader.port)
    eventually(lambda: is_ready(standby.port))
    stage.client.delete(stage.url("Pod"), {"gracePeriodSeconds": 0})
    eventually(lambda: status()["pendingPods"] == 0 and status()["usage"].get("cpu", "0") == "0")


def test_a_caller_that_speaks_no_tls_is_no_error(stage):
    process = stage.start()
    with pytest.raises(urllib3.exceptions.ProtocolError):
        urllib3.request("GET", f"http://{LOOPBACK}:{process.port}/healthz", retries=False)
    assert is_ready(process.port)
    assert "Traceback" not in process.log.read_text()


def test_a_pod_group_definition_may_be_installed_later(stage):
    process = stage.start()
    stage.add_node("node")
    stage.add_pods("member", 2, labels={"scheduling.x-k8s.io/pod-group": "job"})
    eventually(lambda: logged(process, "watch failed"))
    stage.add_pod("other")
    assert stage.bound("other")
    stage.waits("member-0", "GangIncomplete")
    stage.install_kind("scheduling.x-k8s.io/v1alpha1", "PodGroup")
    stage.create({"kind": "PodGroup", "metadata": {"name": "job"}, "spec": {"minMember": 3}})
    eventually(lambda: "3" in stage.waits("member-0", "GangIncomplete"))
    stage.add_pod("member-2", labels={"scheduling.x-k8s.io/pod-group": "job"})
    eventually(lambda: stage.placed()["member"] == 3)


def add_claiming_pod(stage, name):
    spec = {
        "storageClassName": "local",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    stage.create({"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
    stage.add_pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])


def add_volume(stage, node):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    spec = {
        "storageClassName": "local",
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    stage.create({"kind": "PersistentVolume", "metadata": {"name": f"on-{node}"}, "spec": spec})


def test_waiting_claims_get_a_volume_each_from_the_real_controller(stage):
    kind = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    stage.create({"kind": "StorageClass", "metadata": {"name": "local"}, **kind})
    for node in "abc":
        stage.add_node(node)
    add_volume(stage, "a")
    add_volume(stage, "b")
    names = [f"db-{index}" for index in range(3)]
    for name in names:
        add_claiming_pod(stage, name)
    stage.start()
    eventually(lambda: stage.placed()["db"] == 2)
    (last,) = (name for name in names if not stage.node_of(name))
    stage.waits(last, "Unschedulable")
    add_volume(stage, "c")
    assert stage.bound(last) == "c"
    for name in names:
        assert stage.get("PersistentVolumeClaim", name)["spec"]["volumeName"] == f"on-{stage.node_of(name)}"


def template(name, **options):
    found = manifest(labels={"app": name}, terminationGracePeriodSeconds=30, **options)
    del found["metadata"]["generateName"]
    return {"metadata": found["metadata"], "spec": found["spec"]}


def test_a_job_runs_as_a_gang_and_preempts_a_deployment(stage, kubelet):
    process = stage.start()
    stage.add_classes()
    for node in "ab":
        stage.add_node(node, room={"cpu": "3"})
    web = {
        "replicas": 6,
        "selector": {"matchLabels": {"app": "web"}},
        "template": template("web", priorityClassName="low"),
    }
    stage.create({"kind": "Deployment", "metadata": {"name": "web"}, "spec": web})
    eventually(lambda: stage.get("Deployment", "web")["status"].get("readyReplicas") == 6)
    members = template("train", gang=("train", 4), priorityClassName="high", restartPolicy="Never")
    members["metadata"]["annotations"]["sandbox.schedpolicy.dev/run-seconds"] = "2"
    job = {"parallelism": 4, "completions": 4, "template": members}
    stage.create({"kind": "Job", "metadata": {"name": "train"}, "spec": job})
    eventually(lambda: stage.placed() == {"train": 4, "web": 2})
    eventually(lambda: stage.get("Job", "train")["status"].get("succeeded") == 4)
    eventually(lambda: stage.get("Deployment", "web")["status"].get("readyReplicas") == 6)
    eventually(lambda: len(stage.events("Preempted")) == 5)  # one on each victim, and one on their Deployment
    assert all("train" in event["message"] for event in stage.events("Preempted"))
    assert stage.metric(process, "evictions_total", reason="Preempted") == 4
    assert stage.metric(process, "preemptions_total", result="done") == 1


def test_one_refused_eviction_spares_every_victim_and_ends_the_nomination(stage):
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "request.name != 'old-1'", "message": "it is guarded"}],
    }
    for kind, spec in (
        ("policies", policy),
        ("policybindings", {"policyName": "guard", "validationActions": ["Deny"]}),
    ):
        url = f"/apis/admissionregistration.k8s.io/v1/validatingadmission{kind}"
        stage.client.create(url, {"metadata": {"name": "guard"}, "spec": spec})
        stage._created.append(f"{url}/guard")
    stage.add_classes()
    stage.add_node("node", room={"cpu": "3"})
    stage.add_pods("old", 3, nodeName="node")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "old-1"}}
    eventually(lambda: not stage.send("POST", stage.url("Pod", "old-1", "eviction") + "?dryRun=All", eviction).ok)
    process = stage.start()
    stage.add_pod("urgent", "3", priorityClassName="high")
    eventually(lambda: logged(process, "gave up evicting"))
    eventually(lambda: "nominatedNodeName" not in stage.get("Pod", "urgent")["status"])
    stage.waits("urgent", "Unschedulable")
    assert stage.placed() == {"old": 3}


def test_nominated_room_survives_a_restart(stage):
    stage.add_classes()
    stage.add_node("node", room={"cpu": "2"})
    stage.add_pod("slow", nodeName="node", terminationGracePeriodSeconds=600)
    first = stage.start()
    stage.add_pod("urgent", "2", priorityClassName="high")
    eventually(lambda: "deletionTimestamp" in stage.get("Pod", "slow")["metadata"])
    assert stage.get("Pod", "urgent")["status"]["nominatedNodeName"] == "node"
    first.stop()
    stage.add_pod("filler")
    stage.start()
    stage.waits("filler", "Unschedulable")
    stage.client.delete(stage.url("Pod", "slow"), {"gracePeriodSeconds": 0})
    assert stage.bound("urgent") == "node"
