"""Gangs from workloads and PodGroups. The owners are the examples in docs/workloads.md."""

import re
from pathlib import Path

import pytest
import yaml

from schedpolicy.engine.kinds import Kind, Unavailable
from schedpolicy.engine.objects.pod_groups import SOURCE_KINDS, SourceKind
from schedpolicy.simulator.cluster import merge
from schedpolicy.workloads.gang import Member, Minimum, Workload
from schedpolicy.workloads.model import Operator
from tests.engine.world import World, node, queue

BLOCKS = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs" / "workloads.md").read_text(), re.DOTALL)
EXAMPLES = {Kind(each["apiVersion"], each["kind"]).name: each for block in BLOCKS for each in yaml.safe_load_all(block)}
VOLCANO = "PodGroup.scheduling.volcano.sh"


def owner(name, **patch):
    return merge(
        merge(EXAMPLES[name], {"metadata": {"namespace": "main", "uid": f"{name.split('.')[0]}/train"}}), patch
    )


def owned_by(name, labels=None):
    return {
        "owner": f"{name.split('.')[0]}/train",
        "owner_version": EXAMPLES[name]["apiVersion"],
        "labels": labels or {},
    }


def job_set(role):
    labels = {"jobset.sigs.k8s.io/jobset-name": "train", "jobset.sigs.k8s.io/replicatedjob-name": role}
    return {"owner": f"train-{role}-0", "labels": labels}


def kubeflow(kind, role):
    return owned_by(f"{kind}.kubeflow.org", {"training.kubeflow.org/replica-type": role})


def mpi(role):
    labels = {"training.kubeflow.org/job-name": "train", "training.kubeflow.org/job-role": role}
    return (
        {"owner": "train-launcher", "labels": labels} if role == "launcher" else owned_by("MPIJob.kubeflow.org", labels)
    )


def ray(kind, group):
    return owned_by("RayCluster.ray.io", {"ray.io/node-type": kind, "ray.io/group": group})


def lws(index, group="0"):
    labels = {"name": "train", "group-index": group, "worker-index": str(index)}
    labels = {f"leaderworkerset.sigs.k8s.io/{key}": value for key, value in labels.items()}
    return {"owner": "StatefulSet/train-0" if index else "StatefulSet/train", "labels": labels}


def volcano(task):
    return {"annotations": {"scheduling.k8s.io/group-name": "train", "volcano.sh/task-spec": task}}


# By kind: the fields of its one head, if it has that role, and of a worker.
PODS = {
    "Job.batch": (None, owned_by("Job.batch")),
    "JobSet.jobset.x-k8s.io": (job_set("driver"), job_set("workers")),
    "PyTorchJob.kubeflow.org": (kubeflow("PyTorchJob", "master"), kubeflow("PyTorchJob", "worker")),
    "TFJob.kubeflow.org": (kubeflow("TFJob", "chief"), kubeflow("TFJob", "worker")),
    "MPIJob.kubeflow.org": (mpi("launcher"), mpi("worker")),
    "RayCluster.ray.io": (ray("head", "headgroup"), ray("worker", "gpu")),
    "LeaderWorkerSet.leaderworkerset.x-k8s.io": (lws(0), lws(1)),
    VOLCANO: (volcano("head"), volcano("worker")),
    "PodGroup.scheduling.k8s.io": (None, {"schedulingGroup": {"podGroupName": "train"}}),
}


def auto(*objects, cpu=4):
    return World(node("a", cpu), queue("root", gangs="auto"), *objects)


def test_every_example_is_tested():
    assert EXAMPLES.keys() - PODS.keys() == {"SchedulingQueue"}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("kind", PODS)
def test_five_start_together_or_not_at_all(kind, restart):
    head, worker = PODS[kind]
    world = auto(owner(kind)).pods("worker", 4, 1, **worker).pod("head", 1, **head or worker)
    assert "needs 5 pods at once, and there is room for only 4" in (world.restart() if restart else world).why("head")
    assert len(world.node("b", 1).placed()) == 5


@pytest.mark.parametrize("kind", [kind for kind, (head, _) in PODS.items() if head])
def test_workers_do_not_stand_in_for_the_head(kind):
    head, worker = PODS[kind]
    world = auto(owner(kind), cpu=5).pods("worker", 6, 1, **worker)
    assert "has 0 of the 1 pods that it needs in the role" in world.why("worker-0")
    assert world.run(seconds=1).pod("head", 1, **head).count("head", "worker") == [1, 4]


def test_a_head_is_no_surplus():
    head, worker = PODS["RayCluster.ray.io"]
    world = auto(owner("RayCluster.ray.io"), cpu=7).pods("worker", 6, 1, **worker).run(seconds=1).pod("head", 1, **head)
    assert [name[:6] for name in world.run().pod("urgent", 1, priority=5).evicted()] == ["worker"]


@pytest.mark.parametrize(
    ("kind", "patch", "first", "count"),
    [
        ("JobSet.jobset.x-k8s.io", {"spec": {"startupPolicy": {"startupPolicyOrder": "InOrder"}}}, 0, 1),
        ("MPIJob.kubeflow.org", {"spec": {"launcherCreationPolicy": "WaitForWorkersReady"}}, 1, 4),
        ("LeaderWorkerSet.leaderworkerset.x-k8s.io", {"spec": {"startupPolicy": "LeaderReady"}}, 0, 1),
        (
            "LeaderWorkerSet.leaderworkerset.x-k8s.io",
            {"metadata": {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}}},
            0,
            1,
        ),
    ],
)
def test_pods_that_come_later_are_not_waited_for(kind, patch, first, count):
    world = auto(owner(kind, **patch)).pods("first", count, 1, **PODS[kind][first])
    assert world.count("first") == count
    assert world.pods("later", 5 - count, 1, **PODS[kind][1 - first]).count("later") == 0
    assert world.node("b", 1).count("later") == 5 - count


def test_each_group_of_a_leader_worker_set_is_a_gang():
    world = auto(owner("LeaderWorkerSet.leaderworkerset.x-k8s.io"), cpu=9)
    for group in "01":
        world.pod(f"g{group}-leader", 1, **lws(0, group)).pods(f"g{group}", 4, 1, **lws(1, group))
    assert world.count("g0", "g1") == [5, 0]


@pytest.mark.parametrize("spec", [{"completionMode": "NonIndexed"}, {"completions": 9}])
def test_other_jobs_are_no_gangs(spec):
    assert auto(owner("Job.batch", spec=spec)).pods("job", 5, 1, **owned_by("Job.batch")).count("job") == 4


def test_the_setting_is_inherited_and_can_be_turned_off():
    world = auto(owner("Job.batch"), queue("team")).pods("job", 5, 1, queue="team", **owned_by("Job.batch"))
    assert world.count("job") == 0
    assert world.queue("team", gangs="explicit").count("job") == 4


def test_nothing_is_delayed_without_it():
    world = World(node("a")).pods(
        "job", 2, 1, annotations={"schedpolicy.dev/gang-timeout": "?"}, **owned_by("Job.batch")
    )
    assert (world.count("job"), "JobSet.jobset.x-k8s.io" in world.engine.kinds) == (2, False)


def test_a_pod_that_opts_out_is_not_waited_for():
    world = auto(owner("MPIJob.kubeflow.org"), cpu=5).pods("worker", 4, 1, **mpi("worker"))
    world.pod("launcher", 1, annotations={"schedpolicy.dev/gang-size": "1"}, **mpi("launcher"))
    assert len(world.placed()) == 5


def test_failed_indexes_and_earlier_successes_are_not_waited_for():
    world = auto(owner("Job.batch", status={"failedIndexes": "0,2-3"})).pod("last", 1, **owned_by("Job.batch"))
    assert "has 1 of the 2 pods" in world.why("last")
    assert world.add(owner("Job.batch", status={"failedIndexes": "0,2-3", "succeeded": 1})).where("last")


def test_a_jobs_successes_count_for_a_labelled_gang_too():
    world = World(node("a"), owner("Job.batch", status={"succeeded": 4}))
    assert world.pod("last", 1, gang=("train", 5), **owned_by("Job.batch")).where("last")


def test_a_member_that_succeeded_counts_after_its_deletion_but_not_one_that_was_stopped():
    world = World(node("a")).pods("job", 3, 1, gang=("job", 3)).run().finish("job-0").terminate("job-0")
    world.terminate("job-1").finish("job-1").delete("job-0", "job-1")
    assert world.pod("job-3", 1, gang=("job", 3)).where("job-3")
    assert "has 2 of the 3" in world.delete("job-2").delete("job-3").pods("new", 2, 1, gang=("job", 3)).why("new-0")


@pytest.mark.parametrize(
    ("kind", "spec", "cause"),
    [
        (
            "RayCluster.ray.io",
            {"workerGroupSpecs": [{"groupName": "gpu", "minReplicas": 10**9}]},
            "minReplicas is 1000000000",
        ),
        (
            "RayCluster.ray.io",
            {"workerGroupSpecs": [{"groupName": "x", "minReplicas": 9999, "numOfHosts": 9}]},
            "its pods is 89992",
        ),
        ("RayCluster.ray.io", {"workerGroupSpecs": "many"}, "a field has the wrong type"),
        ("PyTorchJob.kubeflow.org", {"pytorchReplicaSpecs": None}, "the field pytorchReplicaSpecs is missing"),
        ("TFJob.kubeflow.org", {"runPolicy": {"schedulingPolicy": {"minAvailable": 10}}}, "but minAvailable is 10"),
        (VOLCANO, {"minMember": -1}, "minMember is -1"),
    ],
)
def test_an_owner_with_bad_numbers_stops_only_its_gang(kind, spec, cause):
    world = auto(owner(kind, spec=spec)).pod("worker", 1, **PODS[kind][1]).pod("other", 1)
    assert world.why("worker").startswith("GangIncomplete") and cause in world.why("worker")
    assert world.where("other")


def test_a_missing_or_forbidden_owner_is_named():
    world = auto().pod("head", 1, **ray("head", "headgroup"))
    assert world.why("head").endswith('RayCluster "train" does not exist')
    world.engine.set_availability("RayCluster.ray.io", Unavailable.FORBIDDEN)
    assert world.why("head").endswith("cannot be read: the scheduler may not list that kind")


def test_volcanos_annotation_means_nothing_without_its_kind():
    world = World(node("a")).pod("first", 1, **volcano("head"))
    assert world.where("first")
    world.engine.retain(VOLCANO, set())
    assert world.pod("second", 1, **volcano("head")).why("second").endswith('PodGroup "train" does not exist')


@pytest.mark.parametrize(("ours", "theirs"), [({"gang": ("train", 5)},) * 2, PODS["RayCluster.ray.io"][::-1]])
def test_members_with_another_scheduler_are_named(ours, theirs):
    world = auto(owner("RayCluster.ray.io")).pods("worker", 4, 1, **ours).run()
    assert '1 more went to the scheduler "default-scheduler"' in world.pod(
        "head", schedulerName="default-scheduler", **theirs
    ).why("worker-0")
    assert "scheduler" not in world.delete("head").why("worker-0")


def test_a_new_kind_is_one_operator(monkeypatch):
    operator = Operator(
        "example.com/v1",
        "Choir",
        marks={"Choir"},
        member=lambda pod: Member(name) if (name := pod.owner("example.com", "Choir")) else None,
        read=lambda raw: Workload(Minimum(raw["spec"]["voices"])),
    )
    SOURCE_KINDS.insert(0, SourceKind.of(operator))
    monkeypatch.setattr("schedpolicy.engine.objects.pod_groups._MARKS", operator.marks)
    try:
        choir = {"apiVersion": "example.com/v1", "kind": "Choir", "metadata": {"name": "x", "namespace": "main"}}
        world = auto(choir | {"spec": {"voices": 5}}).pods(
            "voice", 5, 1, owner="Choir/x", owner_version="example.com/v1"
        )
        assert (world.count("voice"), world.node("b", 1).count("voice")) == (0, 5)
    finally:
        del SOURCE_KINDS[0]


def test_a_partly_bound_gang_goes_first_but_a_raised_size_earns_nothing():
    def filler_wins(size):
        world = World(node("a", 2)).pods("job", 2, 1, gang=("job", 2)).run()
        if size == 2:
            world.delete("job-1").node("a", 1)
        return bool(
            world.pod("job-2", 1, gang=("job", size))
            .pod("filler", 1, namespace="other")
            .run()
            .node("b", 1)
            .where("filler")
        )

    assert (filler_wins(2), filler_wins(3)) == (False, True)


KUEUE = {"kueue.x-k8s.io/pod-group-name": "train", "kueue.x-k8s.io/pod-group-total-count": "5"}


@pytest.mark.parametrize(("more", "bound"), [({}, 0), ({"kueue.x-k8s.io/pod-group-fast-admission": "true"}, 4)])
def test_kueues_group_is_named_in_an_annotation_and_is_no_gang_with_fast_admission(more, bound):
    assert World(node("a")).pods("job", 5, 1, annotations=KUEUE | more).count("job") == bound


def test_kueues_group_does_not_wait_for_workers_that_wait_for_their_leader():
    late = owner("LeaderWorkerSet.leaderworkerset.x-k8s.io", spec={"startupPolicy": "LeaderReady"})
    assert World(node("a"), late).pod("leader", 1, annotations=KUEUE, **lws(0)).where("leader")


def test_volcano_ignores_the_tasks_minima_if_its_own_is_below_their_sum():
    world = auto(owner(VOLCANO, spec={"minMember": 2, "minTaskMember": {"head": 2, "worker": 8}}))
    assert world.pods("head", 2, 1, **volcano("head")).count("head") == 2


@pytest.mark.parametrize(("today", "own", "bound"), [(5, 2, 2), (1, 3, 0), (2, "?", 2)])
def test_a_group_has_the_size_of_its_own_revision(today, own, bound):
    world = auto(owner("LeaderWorkerSet.leaderworkerset.x-k8s.io", spec={"leaderWorkerTemplate": {"size": today}}))
    for index in range(2):
        world.pod(f"job-{index}", 1, annotations={"leaderworkerset.sigs.k8s.io/size": str(own)}, **lws(index))
    assert world.count("job") == bound


def test_an_mpi_worker_without_replicas_has_no_pod():
    world = auto(owner("MPIJob.kubeflow.org", spec={"mpiReplicaSpecs": {"Worker": {"replicas": None}}}))
    assert world.pod("launcher", 1, **mpi("launcher")).where("launcher")


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("least", [0, 1])
def test_a_ray_replica_starts_whole_or_not_at_all(least, named):
    group = {"groupName": "gpu", "minReplicas": least, "numOfHosts": 2}
    world = auto(owner("RayCluster.ray.io", spec={"workerGroupSpecs": [group]}), cpu=3)
    world.pod("head", **ray("head", "headgroup"))

    def host(name, replica):
        fields = ray("worker", "gpu")
        fields["labels"] |= {"ray.io/worker-group-replica-name": replica} if named else {}
        return world.pod(name, 1, **fields)

    for name, replica in zip("abcd", "xyxy", strict=True):
        host(f"host-{name}", replica)
    assert world.count("host") == 2 and (not named or world.placed("host").keys() == {"host-a", "host-c"})
    assert world.node("b", 9).count("host") == 4
    assert "its replica has 1 of the 2 pods" in host("host-e", "z").why("host-e")
    assert host("host-f", "z").count("host") == 6


def test_a_preemption_breaks_no_more_ray_replicas_than_are_spare():
    world = auto(owner("RayCluster.ray.io"), cpu=3).node("b", 3).pod("head", **ray("head", "headgroup"))
    for replica in "xyz":
        fields = ray("worker", "gpu")
        fields["labels"] |= {"ray.io/worker-group-replica-name": replica}
        for place in "ab":
            world.pod(f"host-{replica}{place}", 1, nodeSelector={"kubernetes.io/hostname": place}, **fields)
    assert world.count("host") == 6
    assert len(world.pod("one", 1, priority=5).evicted()) == 1
    # One host of a second replica would leave a single whole replica, so the gang can only go as a whole.
    assert (
        len(world.pod("two", 1, priority=5, nodeSelector={"kubernetes.io/hostname": world.where("one")}).evicted()) == 7
    )
