"""Seeded random runs. `Chaos` checks each bind and each eviction as it is decided."""

import gc
from random import Random

import pytest

from schedpolicy.engine.cache.pods import Node, Pod
from schedpolicy.engine.decisions import Bind, Evict
from schedpolicy.engine.pending.entries import Wait
from schedpolicy.simulator.cluster import is_running
from tests.engine.chaos import Chaos

SEEDS = range(25)


def churn(world, events=50):
    for _ in range(events):
        world.random_event()
        if world.rng.random() < 0.6:
            world.run(seconds=world.rng.choice([0, 0, 1, 30]))
            yield


@pytest.mark.parametrize("seed", SEEDS)
def test_incremental_state_equals_a_recount(seed):
    world = Chaos(Random(seed))
    world.faults = 0.15
    for _ in churn(world):
        world.check_counts()


@pytest.mark.parametrize("seed", SEEDS)
def test_cached_feasibility_equals_the_naive_filter(seed):
    world = Chaos(Random(seed), chance=0.25, holds=False)
    world.lingering = False
    probes = [world.random_pod(f"probe-{index}") for index in range(6)]
    for _ in churn(world, 40):
        for probe in probes if world.is_plain() else ():
            assert sorted(world.engine.feasible_nodes(probe)) == sorted(world.naive().feasible_nodes(probe))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_event_that_could_place_a_pod_is_overlooked(seed):
    world = Chaos(Random(seed))
    for _ in churn(world):
        world.check_nothing_was_missed()


@pytest.mark.parametrize("seed", SEEDS)
def test_preemption_comes_to_rest_and_leaves_no_gang_in_part(seed):
    world = Chaos(Random(seed), chance=0.05, holds=seed % 3 == 0)
    world.faults = 0.15
    list(churn(world))
    world.settle()
    world.run(seconds=1000)
    for pod in filter(is_running, world.ours()):
        if members := world.members(pod):
            waiting = [each for each in members if not each["spec"].get("nodeName") and not each["status"].get("phase")]
            lacking = world.lacking(members, sum(map(is_running, members)))
            assert lacking <= 0 or lacking > len(waiting)


@pytest.mark.usefixtures("acme")
@pytest.mark.parametrize("plugin", ["counting", "reserving"])
def test_a_plugin_with_state_never_gives_a_device_twice_or_misses_a_free_one(plugin):
    evictions = 0
    for seed in SEEDS:
        world = Chaos(Random(seed), chance=0.03, holds=False, gangs=seed % 2 == 0, plugins=(plugin,))
        world.faults = 0.1 if world.gangs else 0
        for _ in churn(world):
            if world.rng.random() < 0.15:
                world.restart()
            elif not world.gangs:
                world.check_nothing_was_missed()
        world.settle()
        evictions += len(world.decisions(Evict))
    assert evictions > 25


def test_the_random_runs_reach_what_they_are_meant_to_check():
    log = []
    for seed in range(10):
        world = Chaos(Random(seed))
        list(churn(world))
        log += world.log
    assert sum(isinstance(each, Bind) for each in log) > 100
    assert sum(isinstance(each, Evict) and len(each.victims) > 1 for each in log) > 3


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_kept_of_what_is_gone(seed):
    def alive():
        gc.collect()
        return sum(isinstance(each, Pod | Node | Wait) for each in gc.get_objects())

    before = alive()
    world = Chaos(Random(seed))
    world.faults = 0.15
    list(churn(world))
    for kind, objects in world.objects.items():
        for key in list(objects):
            world.remove(kind, key)
    assert world.run().engine.next_deadline() is None
    assert alive() <= before
