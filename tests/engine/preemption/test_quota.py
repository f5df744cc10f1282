"""`sharing: quota`, `weight` and `minRuntime`. The first table is that of docs/sharing.md."""

import pytest

from schedpolicy.engine.decisions import Coverage, Evict
from tests.engine.world import World, budget, node, pod, queue


def pool(*nodes, top=None, **guarantees):
    queues = [queue(name, "pool", guaranteed={"cpu": str(cpu)}) for name, cpu in guarantees.items()]
    return World(*nodes, queue("pool", **{"sharing": "quota"} | (top or {})), *queues)


def cover(world, name):
    return world.run().engine.cover(world.get(name)["metadata"]["uid"])


@pytest.mark.parametrize(
    ("running", "count", "arriving", "evicted"),
    [
        ({"gang": ("nlp", 16), "priority": 1000}, 1, {}, range(16)),
        ({}, 8, {"gang": ("vision", 8)}, range(8, 16)),
        ({}, 12, {"gang": ("vision", 12), "priority": 1000}, range(4, 16)),
        ({}, 13, {"gang": ("vision", 13), "priority": 1000}, ()),
    ],
)
def test_the_table(running, count, arriving, evicted):
    world = pool(node("a", 8), node("b", 8), vision=8, nlp=4)
    for index in range(16):
        world.pod(f"nlp-{index}", 1, queue="nlp", **running).run(seconds=1)
    world.pods("vision", count, 1, queue="vision", **arriving)
    assert world.evicted() == sorted(f"nlp-{index}" for index in evicted)
    assert world.count("vision") == (count if evicted else 0)


def test_cover_goes_by_priority_then_age_and_passes_over_what_does_not_fit():
    world = pool(node("a", 16), a=4, b=0).pod("old", 2, queue="a").run().pod("large", 3, queue="a").run()
    world.pod("small", 1, queue="a").pod("free", queue="a").pod("other", 1, queue="b")
    assert [cover(world, name) for name in ("old", "large", "small", "other", "free")] == [
        *map(Coverage, ("a", None, "a", None)),
        None,
    ]
    assert world.engine.queue_statuses()["a"].json()["borrowed"] == {"cpu": "3"}
    world.pod("urgent", 4, queue="a", priority=5)
    assert [cover(world, name).borrowing for name in ("urgent", "old", "small")] == [False, True, True]


def test_a_parent_lends_its_childrens_guarantee_to_them_first():
    world = pool(node("n", 4), outside=0).queue("dept", "pool")
    world.queue("x", "dept", guaranteed={"cpu": "2"}).queue("y", "dept", guaranteed={"cpu": "2"})
    world.pods("outside", 4, 1, queue="outside", priority=9).run().pods("x", 4, 1, queue="x")
    assert world.count("outside", "x") == [0, 4]
    assert [cover(world, f"x-{index}").queue for index in range(4)] == ["x", "x", "dept", "dept"]
    assert world.pods("y", 3, 1, queue="y").count("x", "y") == [2, 2]


def test_a_covered_pod_is_safe_from_outside_the_tree_too():
    world = pool(node("n", 2), a=1).pods("a", 2, 1, queue="a").run().pods("stranger", 2, 1, priority=9)
    assert world.evicted() == ["a-1"]


def test_a_team_reclaims_rather_than_evict_its_own_covered_pod():
    world = pool(node("n", 2), a=2, b=0).pod("own", 1, queue="a").pod("borrower", 1, queue="b", priority=9).run()
    assert world.pod("urgent", 1, queue="a", priority=5).evicted() == ["borrower"]


def test_a_pod_that_loses_its_cover_can_be_evicted_at_once():
    world = pool(node("n", 1, {"side": "n"}), node("m", 1), a=1, b=1).pod("low", 1, queue="a", on="n")
    assert not world.pod("owner", 1, queue="b", nodeSelector={"side": "n"}).where("owner")
    assert world.pod("high", 1, queue="a", priority=5).placed() == {"high": "m", "owner": "n"}


def test_members_beyond_the_minimum_go_first_and_then_with_it():
    world = pool(node("n", 3), a=0, b=3).pods("job", 3, 1, queue="a", gang=("job", 2)).run()
    world.pod("job-helper", queue="a", gang=("job", 2), priority=9).run()
    assert world.pod("first", 1, queue="b").evicted() == ["job-2"]
    assert world.pod("second", 2, queue="b").placed() == {"first": "n", "second": "n"}


def test_preemption_under_a_max_on_any_node():
    world = pool(node("l", 4, {"side": "l"}), node("r", 4, {"side": "r"}), top={"max": {"cpu": "4"}}, a=2, b=2)
    world.pods("a", 4, 1, queue="a", nodeSelector={"side": "l"}).run().lingering = True
    world.pods("b", 3, 1, queue="b", nodeSelector={"side": "r"})
    assert (world.evicted(), world.count("b")) == (["a-2", "a-3"], 0)
    assert world.why("b-2").startswith('QueueLimit: queue "pool" uses 6 of its max of 4 cpu')
    assert world.restart().evicted() == ["a-2", "a-3"]
    assert world.delete("a-2", "a-3").count("a", "b") == [2, 2]


def test_a_victim_that_frees_both_the_node_and_the_max_is_the_only_one():
    world = pool(node("l", 1, {"side": "l"}), node("r", 1), top={"max": {"cpu": "2"}}, a=0, b=1)
    world.pod("left", 1, queue="a", nodeSelector={"side": "l"}).run().pod("right", 1, queue="a").run()
    assert world.pod("owner", 1, queue="b", nodeSelector={"side": "l"}).evicted() == ["left"]


def test_nobody_is_evicted_for_a_max_if_no_node_would_do():
    world = pool(node("n", 4), top={"max": {"cpu": "1"}}, a=0, b=1).pod("a", 1, queue="a").run()
    assert world.pod("b", 1, queue="b", nodeSelector={"x": "y"}).why("b").startswith("QueueLimit")
    assert world.evicted() == []
    assert world.node("m", 4, {"x": "y"}).placed() == {"b": "m"}


def test_a_reclaim_keeps_budgets_if_it_can_and_else_deletes():
    world = pool(node("n", 2), a=0, b=2).add(budget("guard", {"app": "db"}, minAvailable=1))
    world.pod("plain", 1, queue="a", priority=9).run().pod("db", 1, queue="a", labels={"app": "db"}).run()
    world.pod("first", 1, queue="b").run().pod("second", 1, queue="b")
    assert [(each.victims[0].name, len(each.forced)) for each in world.decisions(Evict)] == [("plain", 0), ("db", 1)]


def test_a_mere_priority_still_keeps_budgets():
    world = pool(node("n", 1), a=0, b=0, c=1).add(budget("guard", {"app": "db"}, minAvailable=1))
    world.pod("db", 1, queue="a", labels={"app": "db"}).run().pod("urgent", 1, queue="b", priority=9)
    assert world.why("urgent").endswith("Preemption is prevented by a PodDisruptionBudget")


@pytest.mark.parametrize(
    ("shield", "reclaimed", "named"),
    [
        ({"owner": "DaemonSet/agent"}, True, "the DaemonSet pod main/squatter"),
        ({"annotations": {"kubernetes.io/config.mirror": "1"}}, True, "the mirror pod main/squatter"),
        ({"priority": 2_000_000_000}, True, "the system-priority pod main/squatter"),
        (
            {"priority": 2_000_000_000, "namespace": "kube-system"},
            False,
            "the system-critical pod kube-system/squatter",
        ),
    ],
)
def test_only_a_critical_pod_is_shielded_from_a_reclaim(shield, reclaimed, named):
    world = pool(node("n", 1), a=0, b=1).pod("squatter", 1, queue="a", on="n", **shield)
    world.pod("urgent", 1, queue="a", priority=2_000_001_000)
    assert world.why("urgent").endswith(f"Preemption is prevented by {named}")
    assert bool(world.delete("urgent").pod("owner", 1, queue="b").where("owner")) == reclaimed


def test_a_made_up_daemon_set_is_no_shield():
    world = World(node("n", 1), pod("squatter", 1, on="n", owner="DaemonSet/x", owner_version="example.com/v1"))
    assert world.pod("urgent", 1, priority=1).evicted() == ["squatter"]


@pytest.mark.parametrize("terminating", [False, True])
def test_a_reclaim_shortens_a_grace_period(terminating):
    world = pool(node("n", 2), a=0, b=1).pods("slow", 2, 1, queue="a", terminationGracePeriodSeconds=86400).run()
    world.lingering = True
    if terminating:
        world.terminate("slow-0", 86400).terminate("slow-1", 86400)
    (eviction,) = world.pod("owner", 1, queue="b").decisions(Evict)
    assert len(eviction.victims) == 1
    assert (eviction.shortened, eviction.forced) == (set(eviction.victims), set())


def test_a_queue_below_its_guarantee_goes_first_whatever_its_priority():
    world = pool(a=0, b=1).pod("high", 1, queue="a", priority=9).pods("low", 2, 1, queue="b")
    world.pod("outside", 1, priority=5).run().node("n", 2)
    assert (
        "pool has priority 9 and namespace main 5; in pool, b has a pod that its guarantee covers"
        in world.engine.precedence()
    )
    assert (set(world.placed()), world.evicted()) == ({"low-0", "high"}, [])


def test_a_nominee_keeps_its_room_from_a_higher_borrower():
    world = pool(node("n", 1), a=0, b=1).pod("old", 1, queue="a").run()
    world.lingering = True
    world.pod("owner", 1, queue="b").run().pod("high", 1, queue="a", priority=9).run()
    assert world.delete("old").placed() == {"owner": "n"}


def test_the_message_says_when_quota_would_help():
    world = World(node("n", 2), queue("a", guaranteed={"cpu": "1"}), queue("b", guaranteed={"cpu": "1"}))
    world.queue("root", sharing="priority")
    world.pods("a", 2, 1, queue="a", priority=9).run().pod("b", 1, queue="b").pod("large", 2, queue="b")
    assert world.why("b").endswith('With sharing: quota on queue "root", it would take back the guarantee of "b"')
    assert "quota" not in world.why("large")
    assert world.queue("root", sharing="quota").count("a", "b") == [1, 1]


def test_weights_divide_the_dominant_share():
    world = World(queue("a", weight=3), queue("b")).pods("a", 8, 1, queue="a").pods("b", 8, 1, queue="b").run()
    assert world.node("n", 8).count("a", "b") == [6, 2]


def test_a_min_runtime_is_inherited_and_a_timer_ends_it():
    world = World(node("n", 2), queue("all", minRuntime="10m"), queue("a", "all"), queue("b", "all", minRuntime="0"))
    world.pod("a", 1, queue="a").pod("b", 1, queue="b").run().pods("urgent", 2, 1, priority=9)
    assert world.why("urgent-1").endswith('prevented by the minRuntime of queue "a", until 2027-01-15T08:10:00Z')
    assert world.run(seconds=599).evicted() == ["b"]
    assert world.run(seconds=1).evicted() == ["a", "b"]


def test_new_borrowers_cannot_take_turns_while_a_reclaim_waits_for_a_min_runtime():
    world = pool(node("n", 2), top={"minRuntime": "10m"}, a=0, b=2).pod("first", 1, queue="a").run(seconds=300)
    world.pod("second", 1, queue="a").run().pod("owner", 2, queue="b")
    assert world.why("owner").endswith('reclaim waits for the minRuntime of queue "a", until 2027-01-15T08:15:00Z')
    world.finish("first").pod("third", 1, queue="a", priority=9).run(seconds=599)
    assert (world.evicted(), world.where("third")) == ([], None)
    assert (world.run(seconds=1).evicted(), world.where("owner")) == (["second"], "n")


@pytest.mark.parametrize("label", ["b", None])
@pytest.mark.parametrize("restart", [False, True])
def test_a_bound_pod_stays_in_the_queue_in_which_it_was_placed(label, restart):
    world = World(node("n", 4), queue("a", max={"cpu": "1"}), queue("b")).pods("job", 2, 1, queue="a").run()
    world.change("job-0", {"metadata": {"labels": {"schedpolicy.dev/queue": label}}})
    assert (world.restart() if restart else world).why("job-1").startswith("QueueLimit")


def test_a_copied_record_of_the_queue_is_void():
    copied = {"schedpolicy.dev/placed-in": "another-uid/b"}
    world = World(node("n"), queue("a"), queue("b"), pod("copy", 1, on="n", queue="a", annotations=copied)).run()
    assert world.engine.queue_statuses()["a"].usage["cpu"] == "1"


@pytest.mark.parametrize("preemptor", [{"queue": "b"}, {"queue": "a", "priority": 9}])
def test_a_min_runtime_of_ages_never_ends_and_keeps_no_room_idle(preemptor):
    world = pool(node("n", 2), top={"minRuntime": "99999999h", "reserveAfter": "99999999h"}, a=0, b=2)
    world.pod("old", 1, queue="a").run().pod("urgent", 2, **preemptor)
    assert world.why("urgent").endswith('prevented by the minRuntime of queue "a", which never ends')
    assert world.engine.next_deadline() is None
    assert world.pod("small", 1, queue="a").where("small")
