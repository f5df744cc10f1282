"""Gangs with Kubernetes' real Job controller, and Volcano's PodGroups."""

import time

import pytest
import yaml

from schedpolicy.kube.paths import path
from schedpolicy.sandbox.release import CHART, NAMESPACE
from tests.cluster.harness import eventually
from tests.cluster.scheduler.stage import manifest

VOLCANO = "scheduling.volcano.sh/v1beta1"


def test_an_indexed_job_that_grows_past_its_rack_keeps_running_across_a_restart(stage):
    for name, cpu in (("a", "2"), ("b", "4")):
        stage.add_node(name, {"rack": name}, {"cpu": cpu})
    stage.create({"kind": "SchedulingQueue", "metadata": {"name": "auto"}, "spec": {"gangs": "auto"}})
    marks = {"labels": {"schedpolicy.dev/queue": "auto"}, "annotations": {"schedpolicy.dev/gang-timeout": "1s"}}
    template = {"metadata": marks, "spec": manifest(restartPolicy="Never")["spec"]}
    spec = {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "template": template}
    metadata = {"name": "train", "annotations": {"kai.scheduler/topology-required-placement": "rack"}}
    first = stage.start()
    stage.create({"kind": "Job", "metadata": metadata, "spec": spec})
    eventually(lambda: stage.placed()["train"] == 3)
    old = {each["metadata"]["uid"] for each in stage.list("Pod")}
    first.stop()
    stage.client.patch(stage.url("Job", "train"), {"spec": {"completions": 6, "parallelism": 6}})
    eventually(lambda: len(stage.list("Pod")) == 6)
    stage.start()
    eventually(lambda: stage.placed()["train"] == 4)
    time.sleep(2)  # past the gang's timeout
    bound = [each for each in stage.list("Pod") if "nodeName" in each["spec"]]
    assert old < {each["metadata"]["uid"] for each in bound if "deletionTimestamp" not in each["metadata"]}
    assert {each["spec"]["nodeName"] for each in bound} == {"b"}
    recorded = {each["metadata"]["annotations"]["schedpolicy.dev/gang-minimum"] for each in bound}
    assert recorded == {'{"total":3,"generation":1}', '{"total":3,"generation":2}'}


@pytest.fixture
def volcano_role(bare):
    """Gives the scheduler the role that the chart has with the value, and afterwards the usual one."""

    def apply(*values):
        rendered = bare.call(
            "helm", "template", CHART, f"-n{NAMESPACE}", "--show-only=templates/scheduler.yaml", *values
        )
        roles = [each for each in yaml.safe_load_all(rendered) if each["kind"] == "ClusterRole"]
        bare.call("kubectl", "replace", "--validate=false", "-f-", stdin=yaml.safe_dump_all(roles))

    apply("--set=scheduler.admitVolcanoPodGroups=true")
    yield
    apply()


def test_volcanos_pod_groups_are_moved_past_pending(volcano_role, stage):
    stage.install_kind(VOLCANO, "PodGroup")

    def url(name=""):
        return path("PodGroup", stage.namespace, name, api_version=VOLCANO)

    def create(name):
        stage.client.create(url(), {"apiVersion": VOLCANO, "kind": "PodGroup", "metadata": {"name": name}})

    def phases():
        return {each["metadata"]["name"]: each.get("status", {}).get("phase") for each in stage.client.items(url())}

    create("before")
    create("running")
    stage.client.patch(f"{url('running')}/status", {"status": {"phase": "Running"}})
    stage.start("--admit-volcano-pod-groups")
    create("with-status")
    eventually(lambda: phases() == {"before": "Inqueue", "with-status": "Inqueue", "running": "Running"})
    crd = path("CustomResourceDefinition", None, "podgroups.scheduling.volcano.sh")
    versions = [each | {"subresources": {}} for each in stage.client.get(crd)["spec"]["versions"]]
    stage.client.patch(crd, {"spec": {"versions": versions}})  # as Volcano's own has it
    create("without")
    eventually(lambda: phases()["without"] == "Inqueue")


def test_a_gang_that_a_waiting_pod_would_reclaim_is_never_bound(stage):
    for name, spec in (("owner", {"resources": {"guaranteed": {"cpu": "2"}}}), ("other", {})):
        stage.create({"kind": "SchedulingQueue", "metadata": {"name": name}, "spec": spec})
    stage.add_node("node", room={"cpu": "2"})
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "anchor"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    stage.add_classes()
    stage.add_pods("job", 2, gang=("job", 2), labels={"schedpolicy.dev/queue": "other"}, priorityClassName="high")
    stage.add_pod("owner", "2", labels={"schedpolicy.dev/queue": "owner"}, affinity=affinity)
    stage.add_pod("anchor", "0", labels={"schedpolicy.dev/queue": "other", "app": "anchor"})
    stage.start()
    assert stage.bound("owner") == "node"
    assert "insufficient cpu" in stage.waits("job-0", "Unschedulable")
    assert (stage.placed(), stage.events("Preempted")) == ({"anchor": 1, "owner": 1}, [])
