"""What controllers and the API server do between a workload's manifest and the scheduler."""

import pytest

from schedpolicy.api.names import RUN_SECONDS_ANNOTATION
from schedpolicy.simulator import scenario, steps
from schedpolicy.simulator.cluster import merge
from tests.operators import custom_workloads
from tests.policy.objects import policy, queue

AUTO = queue("root", gangs="auto")
TEMPLATE = custom_workloads()["Rollout"][0]["spec"]["template"]


def node(cpu, name="n1", **labels):
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": {"cpu": cpu}}}


def built_in(kind, name="train", template=None, **spec):
    spec |= {"template": merge(TEMPLATE, template or {})}
    spec = {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    return {
        "apiVersion": "batch/v1" if "Job" in kind else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def custom(kind, **spec):
    return merge(custom_workloads()[kind][0], {"spec": spec})


@pytest.fixture
def simulate(cli):
    def run(*objects, flags=""):
        ran = cli(f"simulate - -o json {flags}", stdin=list(objects))
        assert ran.code == 0, ran.err
        return ran.json

    return run


def running(report):
    return sum(each["state"] == "Running" for each in report["pods"])


INDEXED = {"completionMode": "Indexed", "parallelism": 5, "completions": 5}
GANGS = {f"batch {kind}": built_in(kind, **INDEXED) for kind in ("Job", "CronJob")} | {
    kind: found for kind, (found, _) in custom_workloads().items() if kind not in ("Rollout", "Choir")
}


@pytest.mark.parametrize("flags", ["", "--timed"])
@pytest.mark.parametrize("kind", GANGS)
def test_a_workloads_five_pods_start_together_or_not_at_all(simulate, kind, flags):
    short = simulate(node(4), AUTO, GANGS[kind], flags=flags)
    assert ["needs 5 pods at once" in each["message"] for each in short["pods"]] == [True] * 5
    assert running(simulate(node(5), AUTO, GANGS[kind], flags=flags)) == 5


@pytest.mark.parametrize("kind", ["Rollout", "Choir", "JobSet"])
def test_other_pods_start_one_by_one(simulate, kind):
    report = simulate(node(4), custom(kind))
    assert (running(report), len(report["pods"])) == (4, 5)
    assert ["its operator is not known" in text for text in report["notes"]] == [True] * (kind == "Choir")


@pytest.mark.parametrize(
    ("api_version", "spec", "member"),
    [
        (
            "scheduling.volcano.sh/v1beta1",
            {"minMember": 5},
            {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "g"}}},
        ),
        (
            "scheduling.k8s.io/v1alpha2",
            {"schedulingPolicy": {"gang": {"minCount": 5}}},
            {"spec": {"schedulingGroup": {"podGroupName": "g"}}},
        ),
    ],
)
def test_pod_groups(simulate, api_version, spec, member):
    group = {"apiVersion": api_version, "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}
    report = simulate(node(4), group, built_in("Deployment", template=member, replicas=5))
    assert (running(report), report["skippedKinds"]) == (0, [])


def test_a_hold_is_kept_to_the_nodes_that_policies_allow(simulate):
    groups = '[{"name": "w", "minMember": 3, "minResource": {"cpu": "1"}, "nodeSelector": {"pool": "b"}}]'
    driver = built_in("Job", template={"metadata": {"annotations": {"yunikorn.apache.org/task-groups": groups}}})
    nodes = node(2, "a", pool="a"), node(4, "b", pool="b")
    assert running(simulate(*nodes, driver)) == 1
    assert (
        running(
            simulate(*nodes, driver, policy("a", {"nodes": {"matchLabels": {"pool": "a"}}}, namespaces=["default"]))
        )
        == 0
    )


def job_set(**workers):
    found = custom("JobSet")
    found["spec"]["replicatedJobs"][1] |= workers
    return found


def volcano_job():
    found = custom("Job", minAvailable=1)
    found["spec"]["tasks"][1] |= {"dependsOn": {"name": ["ps"]}, "minAvailable": 0}
    return found


@pytest.mark.parametrize("flags", ["", "--timed"])
@pytest.mark.parametrize(
    ("workload", "first"),
    [
        (built_in("StatefulSet", replicas=5), 1),
        (built_in("StatefulSet", replicas=5, podManagementPolicy="Parallel"), 5),
        (custom("JobSet", startupPolicy={"startupPolicyOrder": "InOrder"}), 1),
        (job_set(dependsOn=[{"name": "driver", "status": "Ready"}]), 1),
        (custom("MPIJob", launcherCreationPolicy="WaitForWorkersReady"), 4),
        (custom("LeaderWorkerSet", startupPolicy="LeaderReady"), 1),
        (volcano_job(), 1),
    ],
)
def test_later_pods_are_created_once_the_first_run(simulate, workload, first, flags):
    stuck = simulate(node(0), AUTO, workload, flags=flags)
    assert (len(stuck["pods"]), len(stuck["notCreated"])) == (first, 5 - first)
    free = simulate(node(5), AUTO, workload, flags=flags)
    assert (running(free), free["notCreated"]) == (5, [])


def test_a_job_that_waits_for_another_to_complete(simulate):
    workload = job_set(dependsOn=[{"name": "driver", "status": "Complete"}])
    workload["metadata"]["annotations"] = {RUN_SECONDS_ANNOTATION: "60"}
    assert "until the driver pods have succeeded" in simulate(node(5), workload)["notCreated"][0]["message"]
    assert [each["boundAt"] for each in simulate(node(5), workload, flags="--timed")["pods"]] == [0, 60, 60, 60, 60]


def test_an_ordered_stateful_set_never_completes_its_gang(cli):
    gang = {"labels": {"schedpolicy.dev/gang": "g"}, "annotations": {"schedpolicy.dev/gang-size": "2"}}
    ran = cli("simulate -", stdin=[node(4), built_in("StatefulSet", template={"metadata": gang}, replicas=2)])
    assert ran.out.splitlines()[-3:] == [
        "Never created: default/train-1",
        "  its controller waits until the pod before it runs",
        "0 pods bound, 0 evicted, 1 pending, 0 denied.",
    ]


def test_limit_ranges_default_and_refuse_in_their_own_namespace(simulate):
    limits = {"limits": [{"type": "Container", "max": {"cpu": 3}}]}
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": limits}

    def web(**resources):
        return built_in(
            "Deployment", template={"spec": {"containers": [{"name": "c", "resources": resources}]}}, replicas=4
        )

    assert running(simulate(node(4), limit_range, web())) == 1
    assert running(simulate(node(4), merge(limit_range, {"metadata": {"namespace": "other"}}), web())) == 4
    (denied,) = simulate(node(4), limit_range, web(limits={"cpu": 4}))["denied"]
    assert denied["message"].endswith('by LimitRange/l, the container "c" must have a limit of at most 3 cpu')


def test_what_is_left_out_is_named(cli):
    others = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "x"}}
        for kind in ("ResourceQuota", "Service", "Service")
    ]
    ran = cli("simulate -", stdin=[node(1), *others, built_in("Job"), built_in("Job", "idle", suspend=True)])
    assert "Skipped these kinds: ResourceQuota, Service." in ran.out
    assert "ResourceQuota/x: it is not applied" in ran.err and "Job/idle: it is suspended" in ran.err


@pytest.mark.parametrize(
    ("workloads", "message"),
    [
        ([built_in("Deployment", name, replicas=150_000) for name in "ab"], "Deployment/b takes the simulation past"),
        (
            [custom("PyTorchJob", pytorchReplicaSpecs={"Worker": {"replicas": "4"}})],
            "Worker.replicas: must be an integer",
        ),
        ([job_set(dependsOn=5)], "JobSet/train: a field has the wrong type"),
        ([custom_workloads(tolerations=5)["Job"][0]], "spec.tasks[0].template.spec.tolerations: must be a list"),
    ],
)
def test_bad_input_is_refused_before_any_pod_is_made(cli, monkeypatch, workloads, message):
    monkeypatch.delattr(scenario, "nth_pod")
    ran = cli("simulate -", stdin=[node(1), *workloads])
    assert (ran.code, message in ran.err) == (2, True), ran.err


def test_a_step_lists_only_the_highest_queues(simulate, monkeypatch):
    monkeypatch.setattr(steps, "MOST_QUEUES", 2)
    jobs = [merge(built_in("Job"), {"metadata": {"namespace": name}}) for name in "abc"]
    first, second, _ = simulate(node(3), *jobs)["steps"]
    assert (first["queues"], first["moreQueues"], "moreQueues" in second) == ({"(a)": 0, "(b)": 0}, 1, False)
