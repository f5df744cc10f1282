"""Which terminating pods a plan counts on."""

import pytest

from tests.engine.world import HOST, World, node, pod, term

DAY = 86400


@pytest.fixture
def world():
    world = World(node("a", 1), node("b", 1), pod("slow", 1, on="a"), pod("other", 1, on="b"))
    world.lingering = True
    return world


@pytest.mark.parametrize(("due", "evicted"), [(600, []), (601, ["other"]), (-119, []), (-120, ["other"])])
def test_a_new_plan_counts_only_on_a_pod_that_is_due_soon(world, due, evicted):
    assert world.terminate("slow", due).pod("urgent", 1, priority=5).evicted() == evicted


def test_a_single_pod_with_no_other_plan_still_waits_for_it(world):
    world.terminate("slow", DAY).delete("other").pod("critical", 1, on="b", priority=9)
    assert world.pod("urgent", 1, priority=5).nominated("urgent") == "a"


def test_a_gang_evicts_nobody_until_the_rest_of_its_room_is_due(world):
    world.terminate("slow", DAY).pods("job", 2, 1, priority=5, gang=("job", 2))
    assert world.run(seconds=DAY - 601).evicted() == []
    assert world.run(seconds=1).evicted() == ["other"]


def test_a_nominee_counts_on_its_victim_until_that_is_overdue():
    slow = pod("slow", 1, on="a", terminationGracePeriodSeconds=DAY)
    world = World(node("a", 1), node("b", 1), slow, pod("other", 1, on="b", priority=1))
    world.lingering = True
    world.pod("urgent", 1, priority=5).run().terminate("slow", DAY).restart()
    assert world.run(seconds=DAY + 119).evicted() == ["slow"]
    assert (world.run(seconds=1).evicted(), world.nominated("urgent")) == (["other", "slow"], "b")


def test_of_two_equal_victims_the_one_that_goes_quickly_is_taken():
    slow = pod("slow", 1, on="a", terminationGracePeriodSeconds=DAY)
    world = World(node("a", 1), node("b", 1), slow, pod("quick", 1, on="b"))
    assert world.pod("urgent", 1, priority=5).evicted() == ["quick"]


@pytest.mark.parametrize("due", [DAY, -120])
@pytest.mark.parametrize(("app", "evicted"), [("web", []), ("db", ["other"])])
def test_nobody_is_evicted_for_a_place_beside_a_pod_that_is_going(due, app, evicted):
    """A pod that matches its own affinity can be the first of its kind, so it needs no company that stays."""
    world = World(node("a", 2), pod("db", 1, on="a", priority=9, labels={"app": "db"}), pod("other", 1, on="a"))
    world.lingering = True
    world.terminate("db", due).pod("urgent", 1, priority=5, labels={"app": app}, near=[term(HOST, app="db")])
    assert world.evicted() == evicted
