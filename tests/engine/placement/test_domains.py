"""A gang in one rack or zone."""

import json
from random import Random

import pytest

from tests.engine.world import HOST, World, node, pod, queue, term

REQUIRED = {"schedpolicy.dev/gang-topology": "rack"}
PREFERRED = {"schedpolicy.dev/gang-topology-preferred": "rack, zone"}


def racks(**cpus):
    """Nodes such as a1, in the rack a. The racks a and b are in the zone x, and the others in y."""
    return World(
        *(node(name, cpu, {"rack": name[0], "zone": "x" if name < "c" else "y"}) for name, cpu in cpus.items())
    )


def used(world, prefix="job"):
    return "".join(sorted({name[0] for name in world.placed(prefix).values()}))


@pytest.mark.parametrize(
    "key",
    [
        "schedpolicy.dev/gang-topology",
        "kueue.x-k8s.io/podset-required-topology",
        "kai.scheduler/topology-required-placement",
    ],
)
def test_it_takes_the_tightest_rack_that_fits(key):
    assert (
        used(racks(a1=2, b1=4, b2=4, c1=2, c2=2).pods("job", 2, 2, gang=("job", 2), annotations={key: "rack"})) == "c"
    )


def test_it_waits_and_says_why():
    world = racks(a1=1, b1=2).pods("job", 3, 1, gang=("job", 3), annotations=REQUIRED)
    assert world.why("job-0").endswith(
        "only 2 of them. For pod job-2, 0/2 nodes are available: 1 outside rack=b, since it must stay in one rack, "
        "1 with insufficient cpu"
    )
    assert used(world.node("a2", 2, {"rack": "a"})) == "a"


@pytest.mark.parametrize(
    ("value", "words"),
    [("shelf", "without the label shelf"), ("a b", "must be up to 8 keys"), ("rack,zone", "is one label")],
)
def test_a_bad_label_stops_only_that_gang(value, words):
    world = racks(a1=4).pods("job", 2, 1, gang=("job", 2), annotations={"schedpolicy.dev/gang-topology": value})
    assert words in world.pod("other", 1).why("job-0")
    assert world.where("other")


@pytest.mark.parametrize(("size", "wanted"), [(2, "a"), (3, "ab"), (5, "abcd")])
def test_a_preference_widens_and_evicts_nobody(size, wanted):
    world = racks(a1=2, b1=1, c1=1, d1=1, d2=4).pod("low", 4, on="d2")
    assert used(world.pods("job", size, 1, gang=("job", size), priority=5, annotations=PREFERRED)) == wanted
    assert world.evicted() == []


def test_free_room_anywhere_comes_before_the_cheapest_preemption():
    def evicted(**more):
        world = (
            racks(a1=2, b1=2, c1=2, **more)
            .pods("a", 2, 1, on="a1")
            .pod("b", 2, on="b1")
            .pod("c", 2, on="c1", priority=1)
        )
        return world.pods("job", 2, 1, gang=("job", 2), priority=5, annotations=REQUIRED).evicted()

    assert (evicted(d1=2), evicted()) == ([], ["b"])


@pytest.mark.parametrize("restart", [False, True])
def test_a_nominated_gang_evicts_no_second_set(restart):
    world = racks(a1=2, b1=2).pod("a", 2, on="a1", priority=1).pod("b", 2, on="b1")
    world.lingering = True
    world.pods("job", 2, 1, gang=("job", 2), priority=5, annotations=REQUIRED).run()
    assert used((world.restart() if restart else world).run().delete("b")) == "b"
    assert world.evicted() == ["b"]


def test_later_members_stay_with_the_bound_ones():
    world = racks(a1=2, b1=8).pods("job", 2, 1, gang=("job", 2), annotations=REQUIRED).run()
    world.pod("job-2", 1, gang=("job", 2), annotations=REQUIRED)
    assert (used(world), world.count("job")) == ("a", 2)
    assert world.node("a2", 1, {"rack": "a"}).count("job") == 3


@pytest.mark.parametrize(("pods", "wanted"), [(3, "b"), (9, "c")])
def test_it_takes_a_rack_for_the_members_beyond_its_minimum_too(pods, wanted):
    assert used(racks(a1=2, b1=3, c1=8).pods("job", pods, 1, gang=("job", 2), annotations=REQUIRED)) == wanted


def test_a_gang_whose_rack_lost_a_node_is_told_to_stay_there():
    world = racks(a1=1, b1=1, b2=1).pods("job", 2, 1, gang=("job", 2), annotations=REQUIRED)
    world.delete(next(name for name, place in world.placed().items() if place == "b2")).remove("Node", ("", "b2"))
    message = world.pod("again", 1, gang=("job", 2), annotations=REQUIRED).why("again")
    assert "1 outside rack=b, since it must stay in one rack" in message and "without the label" not in message


def test_a_reservation_is_in_one_rack():
    ends = {"restartPolicy": "Never", "queue": "team"}
    world = racks(a1=1, a2=1, b1=1, b2=1).add(queue("team", reserveAfter="1s"))
    for name, deadline in {"a1": 100, "a2": 9000, "b1": 500, "b2": 600}.items():
        world.pod(name, 1, on=name, activeDeadlineSeconds=deadline, **ends)
    world.pods("job", 2, 1, gang=("job", 2), annotations=REQUIRED, **ends).run(seconds=1)
    assert {each.node.name for each in world.engine.cluster.reserved} == {"b1", "b2"}


def test_a_hold_with_affinity_to_its_driver_finds_a_rack_for_both():
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("rack", role="driver")]}}
    groups = [{"name": "x", "minMember": 2, "minResource": {"cpu": "2"}, "affinity": affinity}]
    annotations = {"yunikorn.apache.org/task-groups": json.dumps(groups)}
    assert used(racks(a1=4, b1=2, b2=4).pod("job", 1, labels={"role": "driver"}, annotations=annotations)) == "b"


def test_the_nodes_names_decide_neither_whether_a_gang_is_placed_nor_whether_anyone_is_evicted():
    outcomes = set()
    for seed in range(60):
        rng, results = Random(seed), set()
        shapes = [
            (rng.choice([2, 4]), rng.choice("abc"), rng.choice([0, 0, 1, 2]), rng.choice([0, 9])) for _ in range(7)
        ]
        fields = rng.choice(
            [{"annotations": REQUIRED}, {"near": [term("rack", app="job")]}, {"annotations": PREFERRED}]
        )
        fields |= rng.choice([{}, {"avoid": [term(HOST, app="job")]}])
        size = rng.randint(2, 5)
        for _ in range(4):
            world = World()
            for name, (cpu, rack, taken, priority) in zip(
                rng.sample(range(100), 7), rng.sample(shapes, 7), strict=True
            ):
                world.add(
                    node(f"n{name}", cpu, {"rack": rack}), pod(f"old-{name}", taken, on=f"n{name}", priority=priority)
                )
            world.pods("job", size, 2, gang=("job", size), priority=5, labels={"app": "job"}, **fields)
            results.add((world.count("job") == size, bool(world.evicted())))
        assert len(results) == 1, seed
        outcomes |= results
    assert outcomes == {(True, True), (True, False), (False, False)}
