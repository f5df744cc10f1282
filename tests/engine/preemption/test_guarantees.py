"""The laws of docs/sharing.md that make a guarantee come back: one or two small clusters for each."""

import pytest

from schedpolicy.engine.decisions import Bind, Evict, PlaceInLine
from tests.engine.world import World, budget, node, queue

GPU = "nvidia.com/gpu"


def gpus(name, count, **fields):
    return node(name, 64, **fields, **{GPU: count})


def teams(*nodes, top=None, **guarantees):
    """The teams are in a fair pool, and are guaranteed GPUs."""
    queues = [queue(name, "pool", guaranteed={GPU: str(count)}) for name, count in guarantees.items()]
    return World(*nodes, queue("pool", ordering="fair", **(top or {})), *queues)


def job(team, count=1, **fields):
    return {"queue": team, "requests": {GPU: str(count)}, "restartPolicy": "Never", **fields}


def borrowing(world, name):
    return world.run().engine.cover(world.get(name)["metadata"]["uid"]).borrowing


# Quota is the default


@pytest.mark.parametrize(
    ("root", "lender", "borrower", "comes_back"),
    [
        (None, None, "b", True),
        (None, None, None, False),
        ("quota", None, None, True),
        ("priority", None, "b", False),
        (None, "priority", "b", False),
        ("quota", "priority", "b", False),
    ],
)
def test_who_shares_by_quota(root, lender, borrower, comes_back):
    world = World(gpus("n", 1), queue("a", guaranteed={GPU: "1"}))
    for name, sharing in (("root", root), ("b", lender)):
        world.queue(name, **({"sharing": sharing} if sharing else {}))
    world.pod("loan", **job(borrower, priority=9)).run().pod("owner", **job("a"))
    assert set(world.placed()) == {"owner" if comes_back else "loan"}


def test_a_pod_in_no_queue_goes_by_its_priority_against_a_covered_one():
    world = World(queue("a", guaranteed={GPU: "9"}), queue("b")).pod("covered", **job("a", priority=5))
    world.pod("high", **job(None, priority=6)).pod("equal", **job(None, priority=5)).run()
    assert [each.pod.name for each in world.add(gpus("n", 3)).decisions(Bind)] == ["high", "covered", "equal"]


def test_without_a_guarantee_a_pod_at_a_max_still_evicts_nobody():
    world = World(gpus("n", 2), queue("a", max={GPU: "1"})).pod("low", **job("a")).run()
    assert world.pod("high", **job("a", priority=9)).evicted() == []
    assert world.queue("b", guaranteed={GPU: "1"}).evicted() == ["low"]


# Devices decide


def test_a_unit_with_a_device_neither_needs_nor_uses_a_guarantee_of_cpu():
    world = World(gpus("n", 2), queue("a", guaranteed={GPU: "1", "cpu": "2"}), queue("b"))
    world.pod("train", 8, **job("a")).run().pods("prep", 3, 1, queue="a")
    assert [borrowing(world, name) for name in ("train", "prep-0", "prep-1", "prep-2")] == [False, False, False, True]


def test_both_names_of_a_device_share_a_guarantee():
    claimed = "deviceclass.resource.kubernetes.io/gpu"
    world = World(node("n", **{GPU: 2, claimed: 2}), queue("a", guaranteed={GPU: "1"}))
    world.queue("b", guaranteed={claimed: "1"}).engine.cluster.queues.set_aliases({GPU: claimed})
    both = {"requests": {GPU: "1", claimed: "1"}}
    assert world.pods("a", 2, queue="a", **both).run().pods("b", 2, queue="b", **both).count("a", "b") == [1, 1]


# Cover is an amount


def scattered(spare):
    """Team b has a covered pod on each node, and perhaps a borrower beside each."""
    world = teams(gpus("n1", 2), gpus("n2", 2), a=2, b=2)
    for name in ("n1", "n2"):
        world.pod(f"covered-{name}", **job("b", on=name, priority=5))
    for name in ("n1", "n2") if spare else ():
        world.pod(f"spare-{name}", **job("b", on=name, **spare))
    return world.run().pod("owner", **job("a", 2))


def test_a_covered_pod_goes_if_a_borrower_of_its_queue_takes_its_cover_over():
    world = scattered({"priority": 5})
    assert (world.count("owner"), len(world.evicted())) == (1, 2)
    assert world.engine.queue_statuses()["b"].borrowed is None
    (eviction,) = world.decisions(Evict)
    assert eviction.reclaimed == set(eviction.victims)


@pytest.mark.parametrize("spare", [None, {"priority": 4}])
def test_otherwise_it_stays_and_the_message_names_it(spare):
    world = scattered(spare)
    assert world.evicted() == []
    assert 'the guarantee of queue "b", which covers main/covered-n1, main/covered-n2' in world.why("owner")


def test_a_new_borrower_makes_the_swap_possible():
    world = scattered(None).run()
    assert world.pod("spare", **job("b", on="n2", priority=5)).placed() == {
        "owner": "n1",
        "covered-n2": "n2",
        "spare": "n2",
    }


def test_no_covered_pod_goes_for_one_that_only_displaces_its_own_teams():
    world = scattered({"priority": 5}).delete("owner").add(gpus("n3", 1)).pod("low", **job("a", on="n3"))
    assert world.pod("owner", **job("a", 2, priority=1)).evicted() == []


# A waiting unit keeps its place


def waiting(**fields):
    """Team b uses its guarantee. Team a's `large` waits for `early`, and `late` has started after it."""
    world = teams(gpus("n1", 4), gpus("n2", 4), top={"reserveAfter": "5m"}, a=4, b=4)
    world.pod("other", **job("b", 4)).run().pod("early", **job("a")).run(seconds=10)
    return world.pod("large", **job("a", 4, **fields)).run(seconds=10).pod("late", **job("a")).run()


@pytest.mark.parametrize("restart", [False, True])
def test_a_unit_that_has_waited_comes_before_later_ones_and_may_evict_them(restart):
    world = waiting()
    assert not borrowing(world, "late")
    assert 'With it, queue "a" would be past its guarantee of 4 nvidia.com/gpu' in world.why("large")
    world.run(seconds=290)
    assert (borrowing(world, "early"), borrowing(world, "late"), world.evicted()) == (False, True, [])
    assert 'It keeps its place in the guarantee of queue "a"' in world.why("large")
    (world.restart() if restart else world).finish("early")
    assert (world.evicted(), world.count("large")) == (["late"], 1)
    assert not borrowing(world.restart(), "large")


def test_it_does_not_hold_back_a_higher_priority():
    world = waiting().run(seconds=300).pod("urgent", **job("a", priority=1))
    assert not borrowing(world, "urgent")


@pytest.mark.parametrize("cause", [{"nodeSelector": {"no": "such"}}, {"claims": ["missing"]}])
def test_a_pod_that_is_stuck_for_another_cause_costs_its_team_nothing(cause):
    assert not borrowing(waiting(**cause).run(seconds=300), "late")


def test_it_leaves_the_line_when_it_gets_stuck_or_is_deleted():
    world = waiting(nodeSelector={"kubernetes.io/hostname": "n2"}).run(seconds=300)
    assert borrowing(world, "late")
    assert not borrowing(world.add(gpus("n2", 4, unschedulable=True)), "late")
    assert borrowing(world.add(gpus("n2", 4)), "late")
    assert not borrowing(world.delete("large"), "late")


def test_it_evicts_no_earlier_pod_of_its_own_queue():
    world = teams(gpus("n", 4), top={"reserveAfter": "5m"}, a=2, b=0).pod("early", **job("a", 4)).run(seconds=10)
    world.pod("small", **job("a")).run(seconds=300)
    assert (world.evicted(), "earlier pods of its own queue" in world.why("small")) == ([], True)


@pytest.mark.parametrize("borrower", [True, False])
def test_another_teams_covered_pod_takes_its_room_only_if_it_cannot_reclaim(borrower):
    world = teams(gpus("n1", 4), gpus("n2", 1), top={"reserveAfter": "5m"}, a=4, b=1, c=0)
    world.pod("early", **job("a", on="n1")).pod("loan", **job("c", on="n2", schedulerName="schedpolicy" * borrower))
    world.run(seconds=10).pod("large", **job("a", 4)).run(seconds=300).pod("owner", **job("b"))
    assert (world.where("owner"), world.evicted()) == (("n2", ["loan"]) if borrower else ("n1", []))


def test_no_room_is_saved_for_a_unit_that_the_guarantees_in_use_leave_no_place_for():
    world = teams(gpus("n", 8), top={"reserveAfter": "5m"}, a=4, b=4, c=0).pod("other", **job("b", 2)).run()
    world.pod("early", **job("a")).run().pod("huge", **job("a", 8)).run(seconds=300)
    assert world.pod("small", **job("c")).where("small")
    assert world.finish("other").run().engine.queue_statuses()["pool"].reservation == {"for": "pod main/huge"}


def test_an_older_jobs_new_pods_do_not_hide_an_alike_pod_that_has_waited():
    world = teams(gpus("n", 1), top={"reserveAfter": "5m"}, a=1).pod("sweep-0", **job("a", owner="sweep"))
    world.run(seconds=10).pod("patient", **job("a")).run(seconds=200).pod("sweep-1", **job("a", owner="sweep"))
    assert world.run(seconds=100).finish("sweep-0").placed() == {"patient": "n"}


def test_a_backlog_of_alike_pods_has_one_in_line():
    world = waiting().pods("more", 50, **job("a", 4)).run(seconds=400)
    assert len(world.engine.cluster.quota._place_keys) == 1


# The order, and spare room


@pytest.mark.parametrize("waited", [False, True])
def test_covered_units_go_before_older_and_higher_ones_that_would_borrow(waited):
    world = teams(gpus("n", 4), a=1, b=1).pod("foreign", **job(None, 4, on="n", schedulerName="other"))
    for team in "ab":
        world.pod(f"large-{team}", **job(team, 3, priority=9)).pod(f"small-{team}", **job(team))
    (world.run() if waited else world).delete("foreign")
    assert (set(world.placed()), world.evicted()) == ({"small-a", "small-b"}, [])


def test_spare_room_is_split_by_what_each_borrows_over_its_weight():
    world = teams(a=8, b=1).queue("c", "pool", weight=2)
    for team in "abc":
        world.pods(team, 20, **job(team))
    assert world.run().add(gpus("n", 17)).count("a", "b", "c") == [10, 3, 4]


@pytest.mark.parametrize(("idle", "counts"), [(0, [1, 3]), (10**6, [2, 2])])
@pytest.mark.parametrize("restart", [False, True])
def test_past_borrowing_counts_until_it_has_decayed(idle, counts, restart):
    world = teams(gpus("n", 4), top={"usageHalfLife": "1h"}, a=1, b=1).pods("old", 4, **job("a")).run(seconds=3600)
    world.delete(*world.placed()).run(seconds=idle + 60).run()
    (world.restart() if restart else world).pods("a", 4, **job("a")).pods("b", 4, **job("b"))
    assert (world.count("a", "b"), world.evicted()) == (counts, [])


# The size of a reclaim


@pytest.mark.parametrize("small", ["plain", "guarded", None])
def test_a_reclaim_takes_over_four_times_its_need_only_if_it_must(small):
    world = teams(gpus("n1", 5), gpus("n2", 1 if small else 0), a=1, b=0)
    world.pods("train", 5, **job("b", on="n1", gang=("train", 5))).add(budget("db", {"app": "db"}, minAvailable=1))
    if small:
        world.pod("small", **job("b", on="n2", priority=9, labels={"app": "db" if small == "guarded" else "web"}))
    assert len(world.run().pod("owner", **job("a")).evicted()) == (1 if small else 5)


def test_the_one_modest_victim_is_found_among_many_nodes():
    world = teams(*(gpus(f"n{i}", 1) for i in range(200)), a=1, b=0).pod("small", **job("b", on="n199", priority=9))
    for index in range(199):
        world.pod(f"train-{index}", **job("b", on=f"n{index}", gang=("train", 199)))
    assert world.run().pod("owner", **job("a")).evicted() == ["small"]


def test_a_gang_cannot_put_a_reclaim_off_by_adding_members():
    world = teams(gpus("n", 2), top={"minRuntime": "10m"}, a=2, b=0).pods("train", 2, **job("b", gang=("train", 2)))
    world.run(seconds=60).pod("owner", **job("a", 2)).run(seconds=500)
    assert world.pod("train-late", **job("b", 0, gang=("train", 2))).run(seconds=39).evicted() == []
    assert world.run(seconds=1).placed() == {"owner": "n"}


# What people are told


def test_an_eviction_says_whether_it_was_a_reclaim_or_a_priority():
    world = teams(gpus("n", 2), a=1, b=0).pods("loan", 2, **job("b")).run()
    world.pod("owner", **job("a")).run().pod("urgent", **job("b", priority=9))
    assert [(each.message_for(each.victims[0]), *each.queues.values()) for each in world.decisions(Evict)] == [
        ('Preempted by pod main/owner on node n, in a reclaim of the guarantee of queue "a"', "b"),
        ("Preempted by pod main/urgent on node n, by priority", "b"),
    ]


def test_resource_hours_count_no_nominee_and_survive_a_failover():
    world = teams(gpus("n", 2), top={"minRuntime": "1h"}, a=2, b=0).pod("loan", 3, **job("b", 2)).run()
    world.pod("owner", **job("a", 2)).run(seconds=1800).run()

    def hours(name):
        return world.engine.queue_statuses(now=world.now)[name].json().get("resourceHours")

    assert (hours("a"), hours("b")) == (None, {"cpu": "1.5000", GPU: "1.0000"})
    world.restart().now += 900  # with no leader
    assert hours("b")[GPU] == "1.0000"
    world.run(seconds=900).run(seconds=3600)
    assert [hours(name)[GPU] for name in ("a", "b", "pool")] == ["2.0000", "2.0000", "4.0000"]


def test_places_in_line_go_by_priority_and_then_by_age():
    world = teams(a=1).pods("first", 2, **job("a", owner="first")).run(seconds=1).pod("second", **job("a"))
    places = world.pod("urgent", **job("a", priority=1)).run().engine.places_in_line()
    found = [places[world.get(name)["metadata"]["uid"]] for name in ("urgent", "first-0", "first-1", "second")]
    assert found == [PlaceInLine("a", place, 3) for place in (1, 2, 2, 3)]


# The order and the cover agree


def test_a_gang_loses_its_turn_when_a_new_member_takes_it_past_the_guarantee():
    world = (
        teams(gpus("n", 3), a=2, b=1).pod("first", **job("a", gang=("g", 2))).pod("urgent", **job("b", 3, priority=1))
    )
    world.settle()
    assert "a has a pod that its guarantee covers" in world.engine.precedence()
    world.pod("second", **job("a", 2, gang=("g", 2)))
    assert [each.pod.name for each in world.decisions(Bind)] == ["urgent"]
    assert world.evicted() == []
