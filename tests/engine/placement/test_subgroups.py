"""Topology for each pod set, on a workload, and for pods that are no gang."""

from random import Random

import pytest

from schedpolicy.engine.kinds import Unavailable
from tests.engine.cycle.test_workloads import PODS, VOLCANO, job_set, lws, owned_by, owner, volcano
from tests.engine.placement.test_domains import racks, used
from tests.engine.world import HOST, REQUIRED, World, expression, node, pod, queue, term

POD_SET = {"kueue.x-k8s.io/podset-required-topology": "rack"}
KAI = {"kai.scheduler/topology-required-placement": "rack"}
OWN = {"schedpolicy.dev/gang-topology": "rack"}
EXCLUSIVE = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
JOB_SET, LWS = "JobSet.jobset.x-k8s.io", "LeaderWorkerSet.leaderworkerset.x-k8s.io"
AUTO = queue("root", gangs="auto")


def sets(world, annotations=POD_SET, metadata=None, cpu=1, fields=None, **sizes):
    """Adds a JobSet with a replicated job of each size."""
    jobs = [{"name": name, "template": {"spec": {"parallelism": size}}} for name, size in sizes.items()]
    world.add(AUTO, owner(JOB_SET, metadata=metadata or {}, spec={"replicatedJobs": jobs}))
    for name, size in sizes.items():
        world.pods(name, size, cpu, annotations=annotations, **job_set(name), **fields or {})
    return world


def test_each_pod_set_gets_a_rack_and_all_start_together():
    world = sets(racks(a1=1, a2=1, b1=2, c1=1), x=2, y=3)
    assert world.placed() == {} and "since it must stay in one rack" in world.why("x-0")
    world.node("b2", 1, {"rack": "b"})
    assert (used(world, "x"), used(world, "y"), len(world.placed())) == ("a", "b", 5)


def test_pod_sets_share_a_rack_that_holds_both():
    assert used(sets(racks(a1=4), x=2, y=2), "") == "a"


def test_a_pod_set_group_is_one_pod_set():
    world = sets(racks(a1=2, b1=2), POD_SET | {"kueue.x-k8s.io/podset-group-name": "g"}, x=2, y=2)
    assert world.placed() == {} and used(world.node("c1", 4, {"rack": "c"}), "") == "c"


def test_racks_lie_within_the_workloads_zone():
    zone = {"annotations": {"kai.scheduler/topology-required-placement": "zone"}}
    world = sets(racks(a1=3, b1=1, c1=2, d1=2), metadata=zone, x=2, y=2)
    assert {used(world, "x"), used(world, "y")} == {"c", "d"}


def test_a_pod_set_may_only_prefer_a_rack():
    world = sets(racks(a1=2, b1=1, c1=1), {"kueue.x-k8s.io/podset-preferred-topology": "rack"}, x=2, y=2)
    assert {used(world, "x"), used(world, "y")} == {"a", "bc"}


def test_a_layout_that_the_filters_refuse_is_changed():
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    world = sets(racks(a1=4, b1=5, b2=5, c1=9, c2=9), fields=port, x=2, y=2)
    assert {used(world, "x"), used(world, "y")} == {"b", "c"}


def test_pod_sets_preempt_only_where_they_must():
    world = racks(a1=2, b1=2, c1=2).pod("low", 2, on="a1").pod("mid", 2, on="c1", priority=3)
    sets(world, fields={"priority": 5}, x=2, y=2)
    assert (world.evicted(), {used(world, "x"), used(world, "y")}) == (["low"], {"a", "b"})


def test_a_replacement_returns_to_its_pod_sets_rack():
    world = sets(racks(a1=2, b1=3, c1=9), x=2, y=3).run().delete("y-0").restart()
    assert world.pod("y-9", 1, annotations=POD_SET, **job_set("y")).where("y-9") == "b1"


@pytest.mark.parametrize("gangs", ["auto", "explicit"])
@pytest.mark.parametrize(("on_pods", "on_job"), [(POD_SET, {}), (OWN, {}), (KAI, {}), ({}, KAI), ({}, OWN)])
def test_a_job_that_is_no_gang_keeps_to_one_rack(on_pods, on_job, gangs):
    job = owner("Job.batch", metadata={"annotations": on_job}, spec={"completionMode": "NonIndexed"})
    world = racks(a1=1, b1=1, b2=1).add(queue("root", gangs=gangs), job)
    for index in range(3):
        world.pod(f"job-{index}", 1, annotations=on_pods, **owned_by("Job.batch")).run()
    assert (used(world), world.count("job")) == ("b", 2)
    assert "outside rack=b" in world.run(seconds=3600).why("job-2") and world.evicted() == []
    assert used(world.delete("job-0", "job-1").node("b1", 0, {"rack": "b"}).node("b2", 0, {"rack": "b"})) == "a"


@pytest.mark.parametrize("cure", ["the Job comes", "Jobs cannot be listed"])
def test_a_controllers_pod_that_is_seen_before_its_job_waits_for_it(cure):
    world, early = racks(a1=1).node("unlabelled", 9), pod("job", 1, **owned_by("Job.batch"))
    early["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = True
    world.engine.retain("Job.batch", ())
    assert "is not seen yet" in world.add(early).why("job")
    if cure == "the Job comes":
        assert world.add(owner("Job.batch", metadata={"annotations": KAI})).where("job") == "a1"
    else:
        world.engine.set_availability("Job.batch", Unavailable.FAILING)
        assert world.where("job")


def test_a_lone_pod_needs_a_node_with_the_label():
    world = World(node("a")).pod("alone", 1, annotations=POD_SET)
    assert "without the label rack" in world.why("alone")
    assert world.node("a", 4, {"rack": "a"}).where("alone")


def test_a_later_gang_joins_the_workloads_rack():
    late = owner(LWS, metadata={"annotations": KAI}, spec={"startupPolicy": "LeaderReady"})
    world = racks(a1=4, b1=5).add(AUTO, late).pod("job-leader", 1, **lws(0)).run()
    assert (used(world.pods("job", 4, 1, **lws(1))), world.count("job")) == ("b", 5)


def test_a_pod_that_opts_out_still_is_not_waited_for():
    world = racks(a1=9).add(AUTO, owner("MPIJob.kubeflow.org", metadata={"annotations": KAI}))
    launcher, worker = PODS["MPIJob.kubeflow.org"]
    world.pods("job", 4, 1, **worker).pod("job-l", 1, annotations={"schedpolicy.dev/gang-size": "1"}, **launcher)
    assert world.count("job") == 5


@pytest.mark.parametrize("policy", [{"gang": {"minCount": 2}}, {"gang": None, "basic": {}}])
def test_the_topology_of_kubernetes_pod_group(policy):
    spec = {"schedulingPolicy": policy, "schedulingConstraints": {"topology": [{"key": "rack"}]}}
    world = racks(a1=1, b1=1, b2=1).add(owner("PodGroup.scheduling.k8s.io", spec=spec))
    assert used(world.pods("job", 2, 1, schedulingGroup={"podGroupName": "train"})) == "b"


SLICE = {"kueue.x-k8s.io/podset-slice-required-topology": "rack"}


@pytest.mark.parametrize(
    ("annotations", "words"),
    [
        ({"kueue.x-k8s.io/podset-required-topology": "a b"}, "keys of node labels"),
        (SLICE | {"kueue.x-k8s.io/podset-slice-size": "2"}, "asks for slices"),
        ({"kai.scheduler/segment-topology-required-placement": "rack"}, "asks for slices"),
    ],
)
def test_a_topology_that_cannot_be_obeyed_keeps_the_pod_waiting(annotations, words):
    assert words in racks(a1=4).pod("job", 1, owner="job", annotations=annotations).why("job")


@pytest.mark.parametrize(("mode", "waits"), [({}, True), ({"mode": "soft"}, False)])
def test_so_does_volcanos_hard_one(mode, waits):
    world = racks(a1=4).add(owner(VOLCANO, spec={"minMember": 1, "networkTopology": mode | {"highestTierAllowed": 1}}))
    assert bool(world.pod("job", 1, **volcano("head")).where("job")) != waits
    assert not waits or "hard networkTopology" in world.why("job")


def test_what_kueue_has_placed_is_left_as_it_is():
    admitted = POD_SET | SLICE | {"kueue.x-k8s.io/workload": "w"}
    assert used(racks(a1=1, b1=1).pods("job", 2, 1, owner="ReplicaSet/web", annotations=admitted)) == "ab"


def test_a_slice_of_a_job_set_is_one_job():
    jobs = [{"name": "x", "replicas": 2, "template": {"spec": {"parallelism": 2}}}]
    world = racks(a1=1, a2=1, b1=1, c1=1, c2=1).add(AUTO, owner(JOB_SET, spec={"replicatedJobs": jobs}))
    for job in ("x0", "x1"):
        world.pods(job, 2, 1, annotations=SLICE, **job_set("x") | {"owner": job})
    assert {used(world, "x0"), used(world, "x1")} == {"a", "c"}


@pytest.mark.parametrize("restart", [False, True])
def test_a_hold_and_the_pods_that_take_it_over_stay_in_the_drivers_rack(restart):
    groups = {"yunikorn.apache.org/task-groups": '[{"name": "e", "minMember": 2, "minResource": {"cpu": "1"}}]'}
    app = {"labels": {"spark-app-selector": "etl"}}
    world = racks(a1=1, a2=2, b1=9).pod("job-driver", 1, annotations=OWN | groups, **app).run()
    world = (world.restart() if restart else world).run()
    assert not world.pod("filler", 1, nodeSelector={"rack": "a"}).where("filler")
    world.pods("job", 2, 1, annotations={"yunikorn.apache.org/task-group-name": "e"}, **app)
    assert (used(world), world.count("job")) == ("a", 3)


def exclusive_pod(job, index, rack=None):
    """As JobSet's webhook leaves it."""
    labels = job_set("x")["labels"] | {"job-key": job, "batch.kubernetes.io/job-completion-index": str(index)}
    others = {"matchExpressions": [expression("job-key", "Exists"), expression("job-key", "NotIn", job)]}
    affinity = {
        "podAffinity": {REQUIRED: [term("rack", **{"job-key": job})]},
        "podAntiAffinity": {REQUIRED: [{"topologyKey": "rack", "labelSelector": others}]},
    }
    placement = {"nodeSelector": {"rack": rack}} if index else {"affinity": affinity}
    return {"owner": job, "labels": labels, "annotations": EXCLUSIVE, **placement}


@pytest.mark.parametrize("jobs", [["x0"], ["x0", "x1"]])
def test_an_exclusive_job_set_starts_only_with_room_for_the_pods_to_come(jobs):
    replicated = [{"name": "x", "replicas": len(jobs), "template": {"spec": {"parallelism": 3}}}]
    world = racks(a1=2, **{"b1": 9} if jobs[1:] else {})
    world.add(AUTO, owner(JOB_SET, metadata={"annotations": EXCLUSIVE}, spec={"replicatedJobs": replicated}))
    for job in jobs:
        world.pod(f"{job}-0", 1, **exclusive_pod(job, 0))
    assert world.placed() == {} and f"a hold for {2 * len(jobs)} more" in world.why("x0-0")
    assert world.node("a2", 1, {"rack": "a"}).count("x") == len(jobs)
    assert not world.restart().pod("filler", 1, nodeSelector={"rack": "a"}).where("filler")
    for job in jobs:
        for index in (1, 2):
            world.pod(f"{job}-{index}", 1, **exclusive_pod(job, index, used(world, job)))
    assert world.count("x") == 3 * len(jobs)


@pytest.mark.parametrize("seed", range(40))
def test_equal_pod_sets_start_exactly_when_the_racks_hold_them(seed):
    chance = Random(seed)
    cpus = {f"{rack}{index}": chance.randint(1, 3) for rack in "abcd" for index in range(chance.randint(1, 3))}
    world, size, names = racks(**cpus), chance.randint(2, 4), "uvwxyz"[: chance.randint(2, 6)]
    for name, cpu in cpus.items():
        if chance.random() < 0.4:
            world.pod(f"low-{name}", cpu, nodeSelector={HOST: name})
    sets(world.run(), fields={"priority": 5}, **dict.fromkeys(names, size))
    room = sum(sum(cpu for name, cpu in cpus.items() if name[0] == rack) // size for rack in "abcd")
    assert world.count(*names) == [size * (room >= len(names))] * len(names)
    assert all(len(used(world, name)) <= 1 for name in names)
    assert room >= len(names) or world.evicted() == []
