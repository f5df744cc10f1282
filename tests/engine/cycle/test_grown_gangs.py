"""A gang that runs keeps its minimum when its size is raised."""

import pytest

from schedpolicy.engine.cache.gang_minimum import GANG_MINIMUM
from tests.engine.cycle.test_workloads import PODS, auto, owned_by, owner
from tests.engine.world import World, node

JOB, RAY = "Job.batch", "RayCluster.ray.io"
HEAD, WORKER = PODS[RAY]


def job(size, generation):
    return owner(JOB, metadata={"generation": generation}, spec={"completions": size, "parallelism": size})


def ray(generation, **groups):
    specs = [{"groupName": name, "minReplicas": size} for name, size in groups.items()]
    return owner(RAY, metadata={"generation": generation}, spec={"workerGroupSpecs": specs})


def grown_job():
    world = auto(job(3, 1)).pods("old", 3, 1, **owned_by(JOB)).run()
    return world.add(job(6, 2)).pods("new", 3, 1, **owned_by(JOB))


def grown_ray():
    world = auto(ray(1, gpu=2)).pod("old-head", 1, **HEAD).pods("old", 2, 1, **WORKER).run()
    return world.add(ray(2, gpu=5)).pods("new", 3, 1, **WORKER)


def grown_by_label():
    world = World(node("a", 4)).pods("old", 3, 1, gang=("g", 3)).run()
    for index in range(3):
        world.change(f"old-{index}", {"metadata": {"annotations": {"schedpolicy.dev/gang-size": "6"}}})
    return world.pods("new", 3, 1, gang=("g", 6))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("grown", [grown_job, grown_ray, grown_by_label])
def test_the_old_pods_stay_and_new_ones_go_one_by_one(grown, restart):
    world = grown().restart() if restart else grown()
    assert (world.run().run(seconds=3600).count("old", "new"), world.evicted()) == ([3, 1], [])


def test_so_it_is_at_a_max():
    world = World(node("a", 9)).queue("q", max={"cpu": "3"}).pods("old", 3, 1, gang=("g", 3), queue="q").run()
    world.pods("new", 2, 1, gang=("g", 5), queue="q").run()
    assert (world.run(seconds=3600).count("old", "new"), world.evicted()) == ([3, 0], [])


@pytest.mark.parametrize("restart", [False, True])
def test_it_still_times_out_below_its_old_minimum(restart):
    world = grown_job().run()
    world = (world.restart() if restart else world).run()
    world.delete("old-0", "old-1").node("a", 2).run()
    assert len(world.run(seconds=301).evicted()) == 2


def test_a_gang_that_starts_again_needs_its_new_size():
    world = grown_job().run().delete("old-0", "old-1", "old-2", "new-0").pods("again", 4, 1, **owned_by(JOB))
    assert "needs 6 pods at once" in world.why("again-0")


@pytest.mark.parametrize("restart", [False, True])
def test_a_size_that_was_lowered_and_raised_again_evicts_nobody(restart):
    world = auto(job(4, 1)).pods("old", 4, 1, **owned_by(JOB)).run()
    world.add(job(2, 2)).delete("old-2", "old-3").pod("other", 2).run()
    world.add(job(4, 3)).pods("new", 2, 1, **owned_by(JOB))
    assert (world.restart() if restart else world).run().run(seconds=3600).evicted() == []


def test_nor_do_workers_that_move_to_another_group():
    world = auto(ray(1, gpu=2)).pod("head", 1, **HEAD).pods("old", 2, 1, **WORKER).run()
    big = owned_by(RAY, {"ray.io/node-type": "worker", "ray.io/group": "big"})
    world.add(ray(2, gpu=0, big=2)).delete("old-0", "old-1").pods("new", 2, 9, **big).run()
    assert world.run(seconds=3600).evicted() == []


def test_nor_does_a_workload_that_began_as_one_pod():
    world = auto(ray(1, gpu=0)).pod("head", 1, **HEAD).run().add(ray(2, gpu=5)).pods("new", 5, 1, **WORKER).run()
    assert (world.run(seconds=3600).count("head", "new"), world.evicted()) == ([1, 3], [])


@pytest.mark.parametrize("record", [None, "?", '{"total": 1e99}', '{"total":3,"roles":[]}', "[" * 1000 + "]" * 1000])
def test_pods_with_no_usable_record_stay_too(record):
    annotations = {GANG_MINIMUM: record} if record else {}
    world = auto(job(6, 2)).pods("old", 3, 1, on="a", annotations=annotations, **owned_by(JOB))
    assert world.pods("new", 3, 1, **owned_by(JOB)).run().run(seconds=3600).evicted() == []


def test_but_not_those_of_a_workload_that_never_changed():
    world = auto(job(6, 1)).pods("old", 3, 1, on="a", **owned_by(JOB)).pods("new", 3, 1, **owned_by(JOB)).run()
    assert len(world.run(seconds=301).evicted()) == 3
