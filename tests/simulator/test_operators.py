"""What `simulate` makes of the operators' finer points, and what it says of them."""

import pytest

from schedpolicy.simulator.cluster import merge
from schedpolicy.workloads.job_backoff import explanation
from schedpolicy.workloads.owners import workload_of
from tests.simulator import test_controllers
from tests.simulator.test_controllers import AUTO, built_in, custom, node, running

KAI = {"metadata": {"annotations": {"kai.scheduler/topology-required-placement": "rack"}}}
simulate = test_controllers.simulate  # the fixture


@pytest.mark.parametrize(("cpu", "wanted"), [(1, 0), (2, 5)])
def test_an_exclusive_job_set_that_is_one_cpu_short_holds_nothing(simulate, cpu, wanted):
    exclusive = {"metadata": {"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}}}
    nodes = [node(size, name, rack=name) for name, size in (("a", 9), ("b", 1), ("c", cpu))]
    report = simulate(*nodes, AUTO, merge(custom("JobSet"), exclusive))
    assert (running(report), len(report["notCreated"])) == (wanted, 0 if wanted else 2)


@pytest.mark.parametrize("kind", ["RayJob", "Job", "JobSet", "LeaderWorkerSet", "MPIJob"])
def test_a_workloads_topology_reaches_its_pods(simulate, kind):
    report = simulate(node(4, "a", rack="a"), node(5, "b", rack="b"), merge(custom(kind), KAI))
    assert [each["node"] for each in report["pods"]] == ["b"] * 5
    assert not any("does not read" in each for each in report["notes"])


@pytest.mark.parametrize(
    ("kind", "field"), [("Deployment", "replicas"), ("StatefulSet", "replicas"), ("CronJob", "parallelism")]
)
def test_so_does_that_of_kubernetes_own_kinds(simulate, kind, field):
    report = simulate(node(4, "a", rack="a"), node(5, "b", rack="b"), merge(built_in(kind, **{field: 5}), KAI))
    assert ([each["node"] for each in report["pods"]], report["notes"]) == (["b"] * 5, [])


def test_a_topology_that_is_not_read_is_named(simulate):
    (note,) = simulate(node(4), merge(built_in("DaemonSet"), KAI))["notes"]
    assert note.endswith("does not read kai.scheduler/topology-required-placement here; put it on the pod template")


def test_half_a_ray_replica_is_not_bound(simulate):
    assert running(simulate(node(4), AUTO, custom("RayCluster", enableInTreeAutoscaling=True))) == 3


def test_volcanos_controller_needs_the_chart_value(simulate):
    assert "scheduler.admitVolcanoPodGroups" in "".join(simulate(node(5), custom("Job"))["notes"])


def test_claim_templates_are_not_called_skipped(simulate):
    template = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "spec": {"spec": {}}}
    others = [template, {"apiVersion": "v1", "kind": "ConfigMap"}]
    report = simulate(node(4), built_in("Job"), *(each | {"metadata": {"name": "x"}} for each in others))
    assert report["skippedKinds"] == ["ConfigMap"]


@pytest.mark.parametrize(
    ("owner", "labels", "wanted"),
    [
        ("apps/v1 ReplicaSet web-abc", {"pod-template-hash": "abc"}, ("Deployment", "web", None)),
        ("apps/v1 ReplicaSet web-abc", {}, ("ReplicaSet", "web-abc", "own")),
        ("batch/v1 Job train", {}, ("Job", "train", "own")),
        ("ray.io/v1 RayCluster ray", {}, ("RayCluster", "ray", "own")),
        (
            "batch/v1 Job set-a-0",
            {"jobset.sigs.k8s.io/jobset-name": "set", "jobset.sigs.k8s.io/jobset-uid": "set's"},
            ("JobSet", "set", "set's"),
        ),
        (
            "batch/v1 Job mpi-launcher",
            {"training.kubeflow.org/job-name": "mpi", "training.kubeflow.org/job-role": "launcher"},
            ("MPIJob", "mpi", None),
        ),
    ],
)
def test_a_pods_workload(owner, labels, wanted):
    reference = dict(zip(("apiVersion", "kind", "name"), owner.split(), strict=True), uid="own", controller=True)
    found = workload_of({"labels": labels, "ownerReferences": [reference]})
    assert (found["kind"], found["name"], found.get("uid")) == wanted


@pytest.mark.parametrize(
    ("patch", "phases", "missing"),
    [
        ({}, ["Running", "Failed"], 3),
        ({}, ["Running", "Pending"] * 2, 0),
        ({"status": {"succeeded": 5}}, [], 1),
        ({"spec": {"suspend": True}}, [], 0),
        ({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, [], 0),
    ],
)
def test_a_job_that_is_short_of_pods_is_told_of_the_back_off(patch, phases, missing):
    job = merge({"spec": {"parallelism": 4, "completions": 6}}, patch)
    text = explanation(job, [{"metadata": {}, "status": {"phase": phase}} for phase in phases])
    assert (f"has yet to create {missing} of its pods" in text) if missing else text is None
