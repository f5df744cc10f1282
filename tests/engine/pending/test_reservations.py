"""`reserveAfter`."""

import json

import pytest

from tests.engine.world import HOST, World, node, queue, term


def job(deadline=None, **fields):
    ends = {"activeDeadlineSeconds": deadline} if deadline else {}
    return {"queue": "team", "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, **ends, **fields}


def team(*nodes, **spec):
    return World(*nodes, queue("team", reserveAfter="5m", **spec))


def reservation(world, name="team"):
    return world.run().engine.queue_statuses()[name].reservation


@pytest.mark.parametrize("restart", [False, True])
def test_room_is_saved_up_for_a_gang_that_has_waited(restart):
    world = team(node("n", 2)).pods("old", 2, 1, **job()).run().pods("train", 2, 1, **job(gang=("train", 2)))
    assert reservation(world.run(seconds=299)) is None
    assert reservation(world.run(seconds=1)) == {"for": "gang main/train"}
    (world.restart() if restart else world).run().pods("small", 2, 1, **job()).finish("old-0")
    assert world.why("train-0").endswith("saving room up for it on node n, but a pod in its way has no known end")
    assert "Room is being saved up for pod main/train-0" in world.why("small-0")
    assert world.nominated("train-0") is None
    assert world.engine.queue_statuses()["team"].usage["cpu"] == "1"
    assert (world.finish("old-1").count("train", "small"), reservation(world)) == ([2, 0], None)


def test_it_takes_the_places_that_are_free_soonest_and_then_those_with_the_fewest_pods():
    world = team(*(node(name, 2) for name in "abcd")).pod("a", 2, on="a", **job()).pod("b", 2, on="b", **job(9000))
    world.pods("c", 2, 1, on="c", **job(7200)).pod("d", 2, on="d", **job(7200)).pod("large", 2, **job())
    assert world.run(seconds=300).why("large").endswith("on node d, and it should start by 2027-01-15T10:00:00Z")


def test_only_a_pod_that_is_sure_to_end_in_time_is_backfilled():
    world = team(node("n", 9)).pod("old", 1, **job(3600)).run().pod("large", 9, **job()).run(seconds=300)
    world.pod("endless", 1, **job()).pod("late", 1, **job(3301)).pod("just", 1, **job(3300))
    world.pod("slow", 1, **job(3300, terminationGracePeriodSeconds=1))
    assert set(world.placed()) == {"old", "just"}


def test_nothing_is_backfilled_while_the_start_is_unknown():
    world = team(node("n", 3)).pod("old", 1, **job()).run().pod("large", 3, **job()).run(seconds=300)
    assert not world.pod("short", 1, **job(1)).where("short")
    assert world.change("old", {"spec": {"activeDeadlineSeconds": 3600}}).where("short")


def test_a_pod_that_ends_early_is_not_backfilled_after():
    world = team(node("n", 2)).queue("other").pod("old", 2, **job(3600)).run().pod("large", 2, **job())
    world.run(seconds=300).pod("short", 1, **job(60, queue="other")).run()
    assert world.finish("old").placed() == {"large": "n"}


def test_nothing_is_saved_up_for_what_could_never_start():
    world = team(node("n", 3)).pod("service", 1).pod("old", 1, **job()).run().pod("large", 3, **job())
    assert world.run(seconds=300).pod("small", 1, **job()).where("small")
    assert reservation(world.delete("service")) == {"for": "pod main/large"}
    assert reservation(world.node("n", 2)) is None


def test_the_part_of_a_max_is_saved_up_too():
    world = team(node("n", 8), max={"cpu": "2"}).pods("old", 2, 1, **job()).run().pod("large", 2, **job())
    world.run(seconds=300).pod("small", 1, **job()).finish("old-0")
    assert (
        world.why("small")
        == 'QueueLimit: queue "team" uses 1 of its max of 2 cpu, 2 are reserved, and 1 more would pass it'
    )
    assert world.finish("old-1").placed() == {"large": "n"}


def test_a_higher_priority_takes_the_room_and_the_part_of_the_max():
    world = team(node("n", 2), max={"cpu": "2"}).pod("old", 1, **job(priority=5)).run().pod("large", 2, **job())
    assert world.run(seconds=300).pod("urgent", 1, **job(7200, priority=5)).where("urgent")
    assert reservation(world) == {"for": "pod main/large"}


def test_a_guarantee_takes_the_room():
    world = team(node("n", 2)).queue("root", sharing="quota").queue("owner", guaranteed={"cpu": "1"})
    world.pod("old", 1, **job(priority=5)).run().pod("large", 2, **job(priority=5)).run(seconds=300)
    assert (world.pod("owner", 1, queue="owner").where("owner"), world.evicted()) == ("n", [])


def test_each_queue_has_one_and_the_next_in_order_gets_it():
    world = team(node("a", 2), node("b", 2)).queue("child", "team").pods("old", 2, 2, **job()).run()
    world.pod("first", 2, **job(queue="child")).run(seconds=1).pod("second", 2, **job()).run(seconds=300)
    assert reservation(world) == {"for": "pod main/first"}
    assert reservation(world.delete("first")) == {"for": "pod main/second"}


def test_it_goes_elsewhere_if_it_fits_there_first():
    world = team(node("a", 2)).pod("old", 1, **job()).run().pod("large", 2, **job()).run(seconds=300)
    assert world.pod("small", 1, **job()).run().node("b", 2).placed() == {"old": "a", "large": "b", "small": "a"}


def test_it_waits_for_a_pod_that_it_must_avoid():
    world = team(node("n", 4)).pod("old", 1, **job(3600, labels={"app": "x"})).run()
    world.pod("shy", 1, **job(avoid=[term(HOST, app="x")])).run(seconds=300)
    assert not world.pod("next", 1, **job(labels={"app": "x"})).where("next")
    assert world.finish("old").placed() == {"shy": "n"}


def test_it_covers_a_hold():
    groups = json.dumps([{"name": "x", "minMember": 2, "minResource": {"cpu": "1"}}])
    world = team(node("n", 3)).pods("old", 2, 1, **job()).run()
    world.pod("driver", 1, **job(annotations={"yunikorn.apache.org/task-groups": groups})).run(seconds=300)
    assert not world.finish("old-0").pod("small", 1, **job()).where("small")
    assert world.finish("old-1").placed() == {"driver": "n"}


def test_one_with_no_known_start_lapses_after_an_hour_without_gaining_room():
    world = team(node("n", 3)).pods("old", 2, 1, **job()).run().pod("large", 3, **job()).run(seconds=300)
    world.run(seconds=1800).finish("old-0").pod("small", 1, **job())
    assert not world.run(seconds=3599).where("small")
    assert world.run(seconds=1).where("small")
    assert reservation(world.run(seconds=3599)) is None
    assert reservation(world.run(seconds=1)) == {"for": "pod main/large"}


def test_it_ends_with_the_setting():
    world = team(node("n", 2)).pod("old", 1, **job()).run().pod("large", 2, **job()).run(seconds=300)
    assert world.pod("small", 1, **job()).run().queue("team").where("small")


@pytest.mark.parametrize("holder", [{"count": 1, "cpu": 2}, {"count": 2, "cpu": 1, "gang": ("large", 2)}])
def test_saved_room_outlasts_a_restart_though_another_pod_is_first_in_the_order(holder):
    world = team(node("n", 2)).pods("old", 2, 1, **job()).run().pods("large", **job(**holder)).run(seconds=300)
    world.pod("stranger", 1).run().finish("old-0").run()
    assert world.restart().placed() == {"old-1": "n"}
    assert world.finish("old-1").count("large", "stranger") == [holder["count"], 0]


@pytest.mark.parametrize("field", ["activeDeadlineSeconds", "terminationGracePeriodSeconds"])
@pytest.mark.parametrize("terminating", [False, True])
def test_an_end_that_is_ages_away_is_unknown(field, terminating):
    world = team(node("n", 2)).pod("old", 1, **job(3600) | {field: 10**12}).run().pod("large", 2, **job())
    if terminating:
        world.change("old", {"metadata": {"deletionTimestamp": "9999-12-31T23:59:59Z"}})
    assert reservation(world.run(seconds=300)) == {"for": "pod main/large"}
    assert world.engine.next_deadline() <= world.now + 3600


def stored(world):
    return {name: status.json().get("reservation") for name, status in world.run().engine.queue_statuses().items()}


def two_reservations(sharing="priority", **second):
    """Pod first has node a, which is free at 9:00. The larger second has node b, which is free at 10:00."""
    world = team(node("a", 4), node("b", 4)).queue("other", reserveAfter="5m").queue("root", sharing=sharing)
    world.pods("a", 2, 2, on="a", **job(3600)).pods("b", 2, 2, on="b", **job(7200)).pod("first", 3, **job())
    world.run(seconds=300).pods("second", **job(queue="other", **{"count": 1, "cpu": 4} | second))
    return world.run(seconds=300)


@pytest.mark.parametrize("sharing", ["priority", "quota"])
@pytest.mark.parametrize("second", [{}, {"count": 2, "cpu": 2, "gang": ("second", 2)}], ids=["pod", "gang"])
def test_reservations_keep_their_own_nodes_across_a_restart(sharing, second):
    world = two_reservations(sharing, **second).finish("a-0")
    before = stored(world)
    assert (before["team"]["nodes"], before["other"]["nodes"]) == (["a"], ["b"])
    assert stored(world.restart()) == before
    assert world.why("first").endswith("on node a, and it should start by 2027-01-15T09:00:00Z")
    assert world.finish("a-1").where("first") == "a"


def test_a_holder_does_not_start_in_the_room_of_another_after_a_restart():
    world = two_reservations().restart().finish("a-0").finish("a-1")
    assert world.placed() == {"first": "a", "b-0": "b", "b-1": "b"}


def test_a_gang_does_not_add_the_room_of_another_to_its_own_after_a_restart():
    world = team(node("a", 4), node("b", 5)).queue("other", reserveAfter="5m")
    world.pods("a", 2, 2, on="a", **job(3600)).pod("b-0", 3, on="b", **job(7200)).pod("b-1", 2, on="b", **job(7200))
    world.pod("first", 4, **job()).run(seconds=300).pods("gang", 5, 1, **job(gang=("gang", 5), queue="other"))
    before = stored(world.run(seconds=300).finish("a-0").finish("b-0"))
    assert (stored(world.restart()), world.count("gang")) == (before, 0)


def test_a_holder_starts_in_room_that_became_free_during_a_restart():
    assert two_reservations().restart().node("c", 3).where("first") == "c"


@pytest.mark.parametrize("gone", [False, True])
def test_a_stored_node_that_is_gone_or_no_longer_suits_is_ignored(gone):
    world = two_reservations().node("c", 4).pod("c-0", 4, on="c", **job(9000)).run().restart()
    if gone:
        world.delete("b-0", "b-1").remove("Node", ("", "b"))
    else:
        world.node("b", unschedulable=True)
    after = stored(world)
    assert (after["team"]["nodes"], after["other"]["nodes"]) == (["a"], ["c"])


@pytest.mark.parametrize("most", [0, 1])
def test_saved_room_outlasts_a_restart_if_the_status_names_no_nodes_or_only_some(monkeypatch, most):
    monkeypatch.setattr("schedpolicy.engine.pending.reservations.MAX_RESERVED_NODES", most)
    world = team(node("a", 2), node("b", 2)).pods("old", 4, 1, **job()).run()
    world.pods("large", 2, 2, **job(gang=("large", 2))).run(seconds=300).pod("stranger", 1).run().finish("old-0")
    assert stored(world)["team"] == {"for": "gang main/large"} | ({"nodes": ["a"]} if most else {})
    assert world.restart().count("old", "stranger") == [3, 0]
