"""Whatever the API server stores costs only that object."""

import gc
import json
import tracemalloc
from random import Random

import pytest

from schedpolicy.engine.core import Engine
from schedpolicy.engine.decisions import Bind
from schedpolicy.engine.pending.pods import RETRY_SECONDS
from tests.engine.chaos import Chaos
from tests.engine.plugins.test_volumes import claim, storage_class, volume
from tests.engine.test_properties import churn
from tests.engine.world import HOST, World, expression, node, pod, queue, spread

GPU = "example.com/gpu"
JUNK = {f"example.com/junk-{index}": "1" for index in range(8000)}


@pytest.mark.parametrize("node_first", [True, False])
def test_a_bound_pod_with_thousands_of_resources_counts_by_those_that_nodes_offer(node_first):
    objects = [node("a", **{GPU: 1}), pod("greedy", 1, on="a", requests=JUNK | {GPU: "1"})]
    world = World(*objects[:: 1 if node_first else -1]).pod("train", requests={GPU: "1"}).pod("web", 1)
    assert f"insufficient {GPU}" in world.why("train")
    assert world.engine.queue_statuses(implicit=True)["root"].usage == {"cpu": "2", GPU: "1", "pods": "2"}
    assert world.delete("greedy").placed() == {"train": "a", "web": "a"}


def test_a_pending_pod_with_thousands_of_resources_is_refused():
    world = World(node("a")).pod("greedy", requests=JUNK).pod("web", 1)
    assert world.why("greedy") == "SchedulerError: it requests 8000 kinds of resources, and the limit is 100"
    assert world.placed() == {"web": "a"}


@pytest.mark.parametrize("amount", ["9e99", "100e198", "1e999999", "9" * 60, "9" * 60 + "Ei"])
def test_a_huge_quantity_is_only_too_much(amount):
    world = World(node("a", 1), pod("greedy", 1, on="a", requests={"example.com/junk": amount}))
    assert "insufficient cpu" in world.pod("web", 1).why("web")
    assert "insufficient memory" in world.pod("huge", requests={"memory": amount}, priority=5).why("huge")
    assert world.reported() == []


@pytest.mark.parametrize("field", ["terminationGracePeriodSeconds", "activeDeadlineSeconds"])
@pytest.mark.parametrize("seconds", [10**12, 2**63 - 1])
def test_a_pod_that_ends_after_the_year_9999_can_be_waited_for(field, seconds):
    endless = pod("endless", 1, on="a", restartPolicy="Never", **{"activeDeadlineSeconds": 60, field: seconds})
    world = World(node("a", 1), queue("batch", reserveAfter="0s"), endless).pod("next", 1, queue="batch")
    assert world.why("next").endswith("a pod in its way has no known end")


def test_a_pod_with_a_deadline_is_finite_whatever_its_restart_policy():
    world = World(node("a", 1), queue("batch", reserveAfter="0s"), pod("web", 1, on="a", activeDeadlineSeconds=60))
    assert "it should start by" in world.pod("next", 1, queue="batch").why("next")


def test_a_bound_pod_that_cannot_be_read_keeps_its_port_its_queue_and_its_priority():
    broken = pod("broken", 1, on="a", queue="team", ports=[{"hostPort": 80}], priority=1, avoid=[{}])
    world = World(node("a"), queue("team", max={"cpu": "1"}), broken)
    assert world.reported() == [
        ("Pod", "broken", "the scheduler cannot read this pod: the field topologyKey is missing")
    ]
    assert world.pod("second", 1, queue="team").why("second").startswith("QueueLimit")
    assert "host port" in world.pod("web", ports=[{"hostPort": 80}]).why("web")
    assert world.pod("urgent", 4, priority=2).evicted() == ["broken"]


@pytest.mark.parametrize("kind", ["Node", "SchedulingQueue", "Pod"])
def test_a_rejected_object_is_used_once_it_is_repaired(kind):
    world = World(node("a"), queue("team"), pod("web", 1, queue="team"))
    (obj,) = world.objects[kind].values()
    world.engine.reject(kind, obj, "internal error")
    assert not any(isinstance(each, Bind) for each in world.engine.schedule(world.now))
    world.engine.update(kind, obj)
    assert world.placed() == {"web": "a"}


def many_labels(index):
    return {"labels": {f"label-{index}-{each}": "x" * 60 for each in range(2000)}}


def many_resources(index):
    return {"requests": {f"example.com/{'x' * 50}-{index}-{each}": "1" for each in range(2000)}}


def large_affinity(index):
    wanted = [expression("app", "NotIn", *(f"{'x' * 50}-{index}-{each}" for each in range(2000)))]
    avoided = {"topologyKey": HOST, "labelSelector": {"matchExpressions": wanted}}
    return {"nodes": [{"matchExpressions": wanted}], "avoid": [avoided]}


@pytest.mark.parametrize("fields", [many_labels, many_resources, large_affinity])
def test_large_pods_leave_little_behind(fields):
    def come_and_go(indices):
        for index in indices:
            world.pod("large", **fields(index)).run().delete("large").run().log.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    world = World(node("a"))
    tracemalloc.start()
    try:
        before, after = come_and_go(range(5)), come_and_go(range(5, 25))
    finally:
        tracemalloc.stop()
    assert after - before < 2_000_000  # each pod would leave 300 kB or more


class TestThePeriodicRetry:
    @pytest.fixture
    def world(self):
        world = World()
        world.engine = Engine(world.config, periodic_retry=True)
        return world.node("a", 2).pod("old", 2, on="a").pods("new", 3, 1).run()

    def test_it_places_and_counts_the_pods_whose_event_was_overlooked(self, world):
        world.engine.cluster.events.listeners.clear()
        assert world.delete("old").run(seconds=RETRY_SECONDS - 1).placed() == {}
        assert world.run(seconds=1).count("new") == world.engine.placed_by_retry == 2

    def test_it_counts_none_that_an_event_woke(self, world):
        world.now += RETRY_SECONDS
        assert (world.delete("old").count("new"), world.engine.placed_by_retry) == (2, 0)

    def test_it_costs_one_attempt_for_a_class_and_writes_nothing(self, world):
        before = len(world.log)
        assert world.attempts_after(lambda: world.run(seconds=3 * RETRY_SECONDS)) == 3
        assert len(world.log) == before

    def test_it_is_off_unless_asked_for(self):
        assert World(node("a", 1), pod("large", 2)).run().engine.next_deadline() is None


class Extremes(Chaos):
    """Its pods and queues often have the largest values that the API server accepts."""

    def random_queue(self, name):
        fields = [{"reserveAfter": "0s"}, {"reserveAfter": "99999999h"}, {"minRuntime": "99999999h"}]
        limits = [{}, {"max": {"cpu": "9e99"}}, {"guaranteed": {"cpu": "9e99"}}, {"guaranteed": {"cpu": "2"}}]
        offset = self.rng.choice([0, 0, 2**31 - 1, -(2**31)])
        return queue(name, offset=offset, **self.rng.choice(fields), **self.rng.choice(limits))

    def random_pod(self, name, **fields):
        groups = json.dumps([{"name": "x", "minMember": 300, "minResource": {"cpu": "9e99"}}])
        extremes = [
            {"terminationGracePeriodSeconds": 2**63 - 1},
            {"activeDeadlineSeconds": 2**31 - 1},
            {"priority": self.rng.choice([2**31 - 1, -(2**31)])},
            {"requests": {self.rng.choice(["memory", "gpu", GPU]): self.rng.choice(["9e99", "1e300", "1n"])}},
            {"topologySpreadConstraints": [spread(HOST, 2**31 - 1, minDomains=2**31 - 1)]},
            {"annotations": {"yunikorn.apache.org/task-groups": groups, "yunikorn.apache.org/task-group-name": "x"}},
            {"claims": ["huge"]},
            {"on": "n0"},
        ]
        for extreme in extremes:
            fields = extreme | fields if self.rng.random() < 0.15 else fields
        return super().random_pod(name, **fields)

    def stamp(self):
        return self.rng.choice([super().stamp()] * 5 + ["9999-12-31T23:59:59Z"])

    def step(self):
        World.step(self)  # which raises any internal error


@pytest.mark.parametrize("seed", range(8))
def test_no_mix_of_extreme_values_is_an_internal_error(seed):
    world = Extremes(Random(seed), chance=0.02).add(storage_class(), claim("huge", "9e99"), volume("disk", "9e99"))
    for _ in churn(world):
        json.dumps({name: status.json() for name, status in world.engine.queue_statuses().items()})
    world.node("spare", taints=[{"key": "shop", "effect": "NoSchedule"}])
    assert world.pod("web", 1, namespace="shop", tolerations=[{"key": "shop", "operator": "Exists"}]).where("web")
