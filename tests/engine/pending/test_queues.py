from random import Random

import pytest

from schedpolicy.engine.decisions import Bind
from tests.engine.world import World, node, pod, queue


def app(name):
    return {"labels": {"schedpolicy.dev/app": name}}


def test_offsets_add_up_the_tree_and_a_fence_shows_only_its_own():
    world = World(queue("outer", offset=10), queue("inner", "outer", 10), queue("fenced", offset=15, fence=True))
    world.pod("a", priority=22).pod("b", queue="inner", priority=1).pod("c", priority=20)
    world.pod("e", queue="fenced", priority=500).pod("d", queue="fenced", priority=900).pod("f", priority=14)
    assert world.order() == list("abcdef")


def test_an_applications_priority_falls_once_its_urgent_pod_is_placed():
    world = World().pod("executor", priority=1, **app("spark")).pod("web", priority=5)
    assert world.pod("driver", priority=9, **app("spark")).order() == ["driver", "web", "executor"]


@pytest.mark.parametrize(
    "together",
    [
        app("z"),
        {"labels": {"yunikorn.apache.org/app-id": "z"}},
        {"labels": {"applicationId": "z"}},
        {"labels": {"spark-app-selector": "z"}},
        {"gang": ("z", 1)},
        {"owner": "z"},
    ],
)
def test_fifo_serves_the_application_with_the_oldest_existing_pod(together):
    def arrivals():
        world = World().pod("old-1", on="elsewhere", **together).run(seconds=1)
        return world.pod("new").run(seconds=1).pod("old-2", **together).run()

    assert arrivals().order() == ["old-2", "new"]
    assert arrivals().delete("old-1").order() == ["new", "old-2"]


def test_applications_and_child_queues_are_siblings():
    world = World(queue("team"), queue("child", "team")).pod("z", queue="team").run(seconds=1)
    assert world.pod("y", queue="child").run(seconds=1).pod("x", queue="team").order() == list("zyx")


def test_fair_serves_shares_under_one_first_and_then_the_smallest_dominant_share():
    world = World(node("full", 100, unschedulable=True, memory="100Gi"))
    world.queue("half", guaranteed={"cpu": "40"}).queue("tenth", guaranteed={"cpu": "300", "memory": "1Ti"})
    world.queue("met", guaranteed={"cpu": "5"}).queue("idle").queue("hungry")
    world.pod("r1", 20, on="full", queue="half").pod("r2", 30, on="full", queue="tenth")
    world.pod("r3", 5, on="full", queue="met").pod("r4", 1, requests={"memory": "50Gi"}, on="full", queue="hungry")
    names = ["tenth", "half", "idle", "met", "hungry"]
    assert world.add(*(pod(name, queue=name) for name in sorted(names))).order() == names


@pytest.mark.parametrize(("ordering", "counts"), [("fair", [20, 20]), ("fifo", [40, 0])])
@pytest.mark.parametrize("distinct", [False, True])
def test_applications_share_a_fair_queue(ordering, counts, distinct):
    world = World(queue("team", ordering=ordering))
    for name in "ab":
        sizes = [{"requests": {"memory": str(1 + index * distinct)}} for index in range(40)]
        world.add(*(pod(f"{name}{i}", 1, queue="team", owner=name, **size) for i, size in enumerate(sizes)))
    assert world.run().node("n1", 40).count("a", "b") == counts


@pytest.mark.parametrize(("root", "counts"), [([], [3, 3]), ([queue("root", ordering="fifo")], [6, 0])])
def test_root_is_fair_unless_it_is_configured(root, counts):
    world = World(*root).pods("early", 8, 1, namespace="z").run(seconds=1).pods("late", 8, 1, namespace="a")
    assert world.run().node("n1", 6).count("early", "late") == counts


def test_a_queue_named_like_a_namespace_is_unrelated():
    assert World(node("n1"), queue("main", max={"cpu": "0"})).pod("web", 1).where("web") == "n1"


def test_a_pod_that_cannot_be_placed_lifts_nothing_but_shows_in_the_status():
    world = World(queue("a", offset=5), queue("b")).pod("huge", 99, queue="a", priority=50)
    world.pod("low", queue="a", priority=1).pod("middle", queue="b", priority=10)
    assert world.run().engine.queue_statuses()["a"][:3] == (55, {}, 2)
    assert world.order() == ["middle", "low"]


def test_the_status_takes_in_the_queues_below():
    world = World(
        node("n1", 2), queue("outer", offset=1), queue("inner", "outer", 2, fence=True), queue("idle", offset=3)
    )
    world.pod("running", "1500m", requests={"memory": "1Gi"}, queue="inner", on="n1").pod(
        "next", 9, queue="inner", priority=7
    )
    usage = {"cpu": "1500m", "memory": "1Gi", "pods": "1"}
    figures = {name: status[:3] for name, status in world.run().engine.queue_statuses().items()}
    assert figures == {"outer": (3, usage, 1), "inner": (2, usage, 1), "idle": (3, {}, 0)}


def test_max_holds_at_every_level_until_a_terminating_pod_is_gone():
    world = World(node("n1", 64), queue("outer", max={"cpu": "3"}), queue("inner", "outer"))
    world.pod("old", 2, queue="outer", on="n1").pod("new", 2, queue="inner", priority=9)
    assert world.why("new") == 'QueueLimit: queue "outer" uses 2 of its max of 3 cpu, and 2 more would pass it'
    assert world.terminate("old").where("new") is None
    assert world.delete("old").where("new") == "n1"
    assert world.evicted() == []


def test_the_limit_is_the_reason_whether_or_not_a_node_fits():
    world = World(node("n1", 1), queue("team", max={"cpu": "4"})).pod("large", 4, queue="team")
    assert world.why("large").startswith("Unschedulable")
    assert world.pod("small", 1, queue="team").why("large").startswith("QueueLimit")
    assert world.delete("small").why("large").startswith("Unschedulable")


def test_a_queue_over_its_max_still_takes_pods_that_do_not_request_that_resource():
    world = World(node("n1", gpu=4), queue("team", max={"gpu": "1"}))
    assert world.pod("old", requests={"gpu": "2"}, queue="team", on="n1").pod("web", 1, queue="team").where("web")


def test_usage_moves_with_a_queue_and_a_pending_pod_with_its_label():
    world = World(node("n1"), queue("limited", max={"cpu": "1"}), queue("child", "limited"))
    world.pod("old", 1, queue="child", on="n1").pods("new", 2, 1, queue="limited")
    assert world.count("new") == 0
    assert world.queue("child").count("new") == 1
    assert world.change("new-1", {"metadata": {"labels": {"schedpolicy.dev/queue": "child"}}}).count("new") == 2


def test_a_pod_waits_for_its_queue_and_for_its_ancestors():
    world = World(node("n1")).pod("web", queue="inner")
    assert world.why("web") == 'QueueNotFound: queue "inner" does not exist'
    assert world.queue("inner", "outer").why("web") == 'QueueNotFound: queue "outer" does not exist'
    assert "is its own ancestor" in world.queue("outer", "inner").why("web")
    assert world.queue("outer").where("web") == "n1"


@pytest.mark.parametrize("seed", range(20))
def test_the_order_equals_a_plain_descent(seed):
    rng = Random(seed)
    specs = {"root": (None, 0, False, rng.choice(["fifo", "fair"]), 0)}
    for name in "abcde":
        specs[name] = (
            rng.choice([*specs]),
            rng.choice([0, 0, 1]),
            rng.random() < 0.3,
            rng.choice(["fifo", "fair"]),
            rng.choice([0, 3]),
        )
    world = World(
        *(queue(name, *spec[:4], guaranteed={"cpu": str(spec[4])}, sharing="priority") for name, spec in specs.items())
    )
    homes, waiting, placed = {f"app{index}": rng.choice([*specs]) for index in range(5)}, [], []
    for index in range(60):
        owner = rng.choice([*homes])
        waiting.append(
            {"name": f"p{index}", "app": owner, "age": index, "cpu": rng.randint(1, 4), "priority": rng.randint(0, 3)}
        )
        world.pod(
            f"p{index}", waiting[-1]["cpu"], queue=homes[owner], owner=owner, priority=waiting[-1]["priority"]
        ).run(seconds=1)
    ages = {each["app"]: each["age"] for each in reversed(waiting)}

    def inside(name, other):
        return other is not None and (other == name or inside(name, specs[other][0]))

    def best(name):
        """The priority of the queue's best sibling, and its next pod."""
        siblings = []
        for owner in (owner for owner, home in homes.items() if home == name):
            if pods := [each for each in waiting if each["app"] == owner]:
                head = min(pods, key=lambda each: (-each["priority"], each["age"]))
                siblings.append(
                    (head["priority"], 1, sum(p["cpu"] for p in placed if p["app"] == owner), ("main", owner), head)
                )
        for child, (parent, offset, fence, _, guaranteed) in specs.items():
            if parent == name and (found := best(child)):
                used = sum(each["cpu"] for each in placed if inside(child, homes[each["app"]]))
                siblings.append(
                    (
                        offset + found[0] * (not fence),
                        min(used / guaranteed, 1) if guaranteed else 1,
                        used,
                        ("", child),
                        found[1],
                    )
                )
        fair = specs[name][3] == "fair"
        first = min(siblings, key=lambda s: (-s[0], s[1:3] if fair else ages[s[4]["app"]], s[3]), default=None)
        return first and (first[0], first[4])

    while waiting:
        placed.append(best("root")[1])
        waiting.remove(placed[-1])
    assert [bind.pod.name for bind in world.node("n1", 1000).decisions(Bind)] == [each["name"] for each in placed]
