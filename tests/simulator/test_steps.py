import json
import re
from pathlib import Path

import pytest

from schedpolicy.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"
NODE = "{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 4}}}"
SPEC = "schedulerName: schedpolicy, containers: [{name: c, resources: {limits: {cpu: 1}}}]"


def workload(kind="Deployment", spec="", pod="", name="web"):
    group = "batch" if "Job" in kind else "apps"
    template = f"template: {{spec: {{{SPEC}, {pod}}}}}"
    return f"{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{template}, {spec}}}}}"


@pytest.fixture
def simulate(tmp_path, capsys):
    def run(*documents, code=0):
        (file := tmp_path / "in.yaml").write_text("\n---\n".join(documents))
        assert main(["simulate", str(file), "-o", "json"]) == code
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out)

    return run


def nodes_of(report):
    return {each["pod"].removeprefix("default/"): each["node"] for each in report["pods"]}


def test_the_table_in_the_docs_on_queues(simulate):
    rows = re.findall(r"(?m)^\| \d \|.*", (DOCS / "queues.md").read_text())
    documented = [[cell.strip() for cell in row.split("|")[1:7]] for row in rows]
    assert documented == [
        [
            str(step["step"]),
            *(str(step["queues"].get(name, "-")) for name in ("platform", "tenants", "shop", "data")),
            f"{step['decision']} {step['pod'].partition('/')[2]}",
        ]
        for step in simulate((DOCS / "examples/queues.yaml").read_text())["steps"]
    ]


def test_the_output_in_the_docs(capsys):
    assert main(["simulate", str(DOCS / "examples/queues.yaml")]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith(
        re.search(r"queues.yaml\n(1\..*?)\.\.\.", (DOCS / "simulate.md").read_text(), re.DOTALL)[1]
    )
    assert printed.endswith("7 pods bound, 0 evicted, 1 pending, 0 denied.\n")


def test_the_example_of_preemption(simulate):
    report = simulate((DOCS / "examples/preemption.yaml").read_text())
    assert [step["pod"] for step in report["steps"] if step["decision"] == "evict"] == [
        "default/notebook-0",
        "default/web-0",
    ]
    assert {name for name, node in nodes_of(report).items() if node} == {"small-0", "small-1", "notebook-1", "web-1"}
    assert f"`{report['steps'][0]['reason'].rpartition('. ')[2]}`" in (DOCS / "preemption.md").read_text()


@pytest.mark.parametrize(
    ("document", "placed", "pending"),
    [
        (workload(spec="replicas: 6"), 4, 2),
        (workload("Job", "parallelism: 9, completions: 2"), 2, 0),
        (workload("DaemonSet"), 1, 0),
        (workload("DaemonSet").replace("schedpolicy", "other"), 1, 0),
        (workload().replace("schedpolicy", "other"), 0, 1),
        (workload(pod="schedulingGates: [{name: x}]"), 0, 1),
        (f"{workload()}\n---\n{workload('Job')}", 2, 0),
    ],
)
def test_workloads_become_pods_whose_limits_are_their_requests(simulate, document, placed, pending):
    pods = simulate(NODE, document)["pods"]
    assert [sum(each["state"] == state for each in pods) for state in ("Running", "Pending")] == [placed, pending]
    assert all(each["message"] for each in pods if each["state"] == "Pending")


def test_admission_denies_before_anything_is_placed(simulate):
    policy = (
        "{apiVersion: schedpolicy.dev/v1alpha1, kind: SchedulingPolicy, metadata: {name: p},"
        " spec: {namespaces: [default], rules: {schedulerNames: {allowed: [other]}}}}"
    )
    report = simulate(NODE, policy, workload(spec="replicas: 2"), workload("Job", pod="priorityClassName: typo"))
    assert [(each["kind"], each["pods"]) for each in report["denied"]] == [("Deployment", 2), ("Job", 1)]
    assert report["steps"] == []


def test_a_stateful_set_gets_its_volumes(simulate):
    kind = (
        "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: s},"
        " provisioner: x, volumeBindingMode: WaitForFirstConsumer}"
    )
    claims = "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: s}}]"
    report = simulate(NODE, kind, workload("StatefulSet", claims))
    assert nodes_of(report) == {"web-0": "n1", "web-1": "n1"}
    assert report["steps"][0]["reason"] == "it needs PersistentVolumeClaim data-web-0"
    assert [step["reason"] for step in report["steps"] if step["decision"] == "bind"] == ["its volumes are ready"] * 2


def test_a_clusters_own_pods_are_not_made_twice(simulate):
    meta = (
        "name: web-x, uid: u, creationTimestamp: 2025-01-01T00:00:00Z, ownerReferences: [{kind: ReplicaSet, name: web}]"
    )
    pod = f"{{apiVersion: v1, kind: Pod, metadata: {{{meta}}}, spec: {{{SPEC}, nodeName: n1, priorityClassName: x}}}}"
    assert nodes_of(simulate(NODE, workload("ReplicaSet"), pod)) == {"web-x": "n1"}


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([NODE], "there is nothing to schedule"),
        ([NODE, NODE, workload()], "in.yaml:3: Node/n1 is defined twice"),
        (
            [NODE.replace("4", "four"), workload()],
            "in.yaml:1: Node/n1: status.allocatable.cpu: 'four' is not",
        ),
        ([NODE.replace("allocatable", "allocated"), workload()], "Node/n1: status: needs allocatable"),
        ([NODE.replace("v1,", "v2/v1,"), workload()], "Node/n1 is in another API group; write apiVersion: v1"),
        ([NODE.replace("v1,", "v2.io/v1,"), workload()], "Node/n1: apiVersion"),
        ([NODE.replace("Node", "NODE"), workload()], 'in.yaml:1: there is no kind "NODE"; write Node'),
        ([workload(spec="replicas: many")], "spec.replicas: must be an integer"),
        ([workload(spec="replicas: 2000000000")], "past its limit of 200,000 pods"),
        (
            [workload(pod="volumes: [{name: v, ephemeral: {}}]")],
            "Deployment/web: the field volumeClaimTemplate is missing",
        ),
        (
            ["{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: '2'}}"],
            "such as 2 or",
        ),
    ],
)
def test_bad_input(simulate, documents, message):
    assert message in simulate(*documents, code=2)
