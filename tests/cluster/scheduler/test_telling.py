"""What the scheduler tells people of queues, evictions and unreadable objects."""

import sys
import time

import pytest

from schedpolicy.api.names import QUEUE, QUEUE_LABEL
from tests.cluster.harness import eventually
from tests.cluster.scheduler import stage as stage_module
from tests.cluster.scheduler.stage import manifest

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


def add_deployment(stage, name, queue):
    labels = {"app": name, QUEUE_LABEL: queue}
    template = {"metadata": {"labels": labels}, "spec": manifest(priorityClassName="low")["spec"]}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return stage.create({"kind": "Deployment", "metadata": {"name": name}, "spec": spec})


@pytest.mark.parametrize(
    ("resources", "priority", "words"),
    [({}, "high", "by priority"), ({"guaranteed": {"cpu": "1"}}, "low", "in a reclaim")],
    ids=["priority", "reclaim"],
)
def test_a_victims_workload_is_told_on_what_ground(stage, kubelet, resources, priority, words):
    stage.add_classes()
    for name, spec in (("root", {"sharing": "quota"} if resources else {}), ("a", {}), ("b", {"resources": resources})):
        stage.create({"kind": QUEUE, "metadata": {"name": name}, "spec": spec})
    stage.add_node("node", room={"cpu": "1"})
    leader, web = stage.start(), add_deployment(stage, "web", "a")
    eventually(lambda: stage.placed()["web"])
    stage.add_pod("urgent", labels={QUEUE_LABEL: "b"}, priorityClassName=priority)
    stage.bound("urgent")
    eventually(lambda: len(stage.events("Preempted")) == 2)
    events = {event["involvedObject"]["kind"]: event for event in stage.events("Preempted")}
    assert events["Deployment"]["involvedObject"]["uid"] == web["metadata"]["uid"]
    assert events["Pod"]["involvedObject"]["name"] in events["Deployment"]["message"]
    assert all(words in event["message"] for event in events.values())
    assert stage.metric(leader, "evictions_total", queue="a") == 1
    eventually(lambda: stage.metric(leader, "pod_wait_seconds_count", queue="b") == 1)


def test_resource_hours_grow_while_nothing_happens_and_survive_a_failover(stage, monkeypatch):
    hasty = (
        f"import time; now, began = time.time, {time.time()}; time.time = lambda: began + 60 * (now() - began);"
        "from schedpolicy.scheduler import queue_status; queue_status.SYNC_SECONDS = 0.2;"
        "from schedpolicy.cli.main import main; main()"
    )
    monkeypatch.setattr(stage_module, "COMMAND", [sys.executable, "-c", hasty, "scheduler"])
    stage.create({"kind": QUEUE, "metadata": {"name": "team"}, "spec": {}})
    stage.add_node("node")
    stage.add_pod("web", "2", labels={QUEUE_LABEL: "team"})

    def hours():
        return float(stage.get(QUEUE, "team").get("status", {}).get("resourceHours", {}).get("cpu", 0))

    first = stage.start("--lease-duration=2s")
    eventually(lambda: hours() > 0.06)
    first.kill()
    before, seen = hours(), []
    second = stage.start()
    eventually(lambda: seen.append(hours()) or seen[-1] > before)
    assert min(seen) >= before
    eventually(lambda: stage.metric(second, "queue_resource_hours_total", queue="team", resource="cpu") > before)


def test_reservations_store_their_nodes_and_keep_them_across_a_failover(stage):
    def reserved_nodes(queue):
        return stage.get(QUEUE, queue).get("status", {}).get("reservation", {}).get("nodes")

    def add_job(name, cpu, queue, **spec):
        stage.add_pod(name, cpu, labels={QUEUE_LABEL: queue}, restartPolicy="Never", **spec)

    for queue, node, deadline in (("small", "a", 3600), ("large", "b", 7200)):
        stage.create({"kind": QUEUE, "metadata": {"name": queue}, "spec": {"reserveAfter": "1s"}})
        stage.add_node(node, room={"cpu": "4"})
        add_job(f"old-{node}", "4", queue, nodeName=node, activeDeadlineSeconds=deadline)
    leader = stage.start("--lease-duration=2s")
    add_job("first", "3", "small")
    eventually(lambda: reserved_nodes("small") == ["a"])
    add_job("second", "4", "large")
    eventually(lambda: reserved_nodes("large") == ["b"])
    leader.kill()
    stage.client.delete(stage.url("Pod", "old-a"), gracePeriodSeconds=0)
    stage.start()
    assert stage.bound("first") == "a"
    assert (stage.node_of("second"), reserved_nodes("large")) == (None, ["b"])


# A scheduler whose waits name nothing that could end them, and which retries each second.
FORGETFUL = """
from schedpolicy.cli.main import main
from schedpolicy.engine.pending import pods

mark = pods.PendingPods.mark_unschedulable
pods.PendingPods.mark_unschedulable = lambda self, failed, wait, now: mark(self, failed, pods.Wait(wait.message), now)
pods.RETRY_SECONDS = 1
main()
"""


def test_a_pod_whose_wake_up_was_missed_is_placed_by_the_retry_and_counted(stage, monkeypatch):
    monkeypatch.setattr(stage_module, "COMMAND", [sys.executable, "-c", FORGETFUL, "scheduler"])
    stage.add_node("node", room={"cpu": "1"})
    stage.add_pod("old", nodeName="node")
    stage.add_pod("new")
    leader = stage.start()
    stage.waits("new", "Unschedulable")
    assert stage.metric(leader, "placed_by_retry_total") == 0
    stage.client.delete(stage.url("Pod", "old"), {"gracePeriodSeconds": 0})
    stage.bound("new")
    assert stage.metric(leader, "placed_by_retry_total") == 1
