from itertools import combinations
from random import Random

import pytest

from schedpolicy.engine.decisions import Bind, Evict, Nominate
from schedpolicy.simulator.cluster import merge
from tests.engine.world import HOST, World, budget, node, pod, queue, spread, term

GUARDED = {"app": "guarded"}


def full(*nodes):
    """Each node is a list of its pods' (cpu, priority), and a pod is named for its node and its place."""
    world = World()
    for name, pods in zip("abcdef", nodes, strict=False):
        world.node(name, sum(cpu for cpu, _ in pods))
        world.add(*(pod(f"{name}{i}", cpu, on=name, priority=priority) for i, (cpu, priority) in enumerate(pods)))
    return world


@pytest.mark.parametrize(
    ("nodes", "cpu", "victims"),
    [
        ([[(1, 3), (1, 1), (1, 2)]], 1, "a1"),
        ([[(2, 2)], [(1, 1), (1, 1)]], 2, "b0 b1"),
        ([[(1, 1), (1, 1)], [(2, 1)]], 2, "b0"),
        ([[(1, 1), (2, 2)]], 2, "a1"),
        ([[(2, 1), (1, 1)]], 1, "a1"),
        ([[(1, 1), (1, 1), (1, 1), (2, 2), (2, 2)]], 4, "a3 a4"),
        ([[(1, 1), (1, 9)]], 2, ""),
        ([[(1, 9)]], 1, ""),
    ],
)
def test_the_lowest_highest_priority_and_then_the_fewest_victims(nodes, cpu, victims):
    world = full(*nodes).pod("urgent", cpu, priority=9)
    assert world.evicted() == victims.split()
    assert bool(world.where("urgent")) == bool(victims)


@pytest.mark.parametrize("seed", range(60))
def test_the_choice_of_victims_equals_brute_force(seed):
    rng, world, costs = Random(seed), World(), []
    need = rng.randint(1, 6), rng.randint(1, 6)
    for name in "abc":
        pods = [(rng.randint(1, 3), rng.randint(1, 3), rng.choice([1, 1, 2, 3, 9])) for _ in range(5)]
        world.node(name, sum(each[0] for each in pods), memory=sum(each[1] for each in pods))
        for index, (cpu, memory, priority) in enumerate(pods):
            world.pod(f"{priority}{name}{index}", cpu, requests={"memory": str(memory)}, on=name, priority=priority)
        subsets = (subset for size in range(1, 6) for subset in combinations(pods, size))
        enough = (s for s in subsets if all(sum(each[i] for each in s) >= need[i] for i in (0, 1)))
        costs += [(max(each[2] for each in subset), len(subset)) for subset in enough]
    victims = world.pod("urgent", need[0], requests={"memory": str(need[1])}, priority=9).evicted()
    assert (int(victims[-1][0]), len(victims)) == min(costs) if victims else min(costs)[0] == 9


@pytest.mark.parametrize(
    "victim",
    [
        pod("old", 4, on="n1", schedulerName="other"),
        pod("old", 4, on="n1", priority=2_000_000_000),
        pod("old", 4, on="n1", owner="DaemonSet/agent"),
        pod("old", 4, on="n1", annotations={"kubernetes.io/config.mirror": "x"}),
        pod("old", 4, on="n1", labels={"schedpolicy.dev/app": "own"}),
    ],
)
def test_never_victims(victim):
    world = World(node("n1"), victim).pod("urgent", 1, priority=2_000_001_000, labels={"schedpolicy.dev/app": "own"})
    assert world.evicted() == []


def test_a_look_alike_from_another_application_still_preempts():
    world = World(node("n1")).pod("old", 4, on="n1", owner="a").pod("a", 4, priority=9, owner="a")
    assert world.pod("b", 4, priority=9).placed() == {"b": "n1"}


def test_a_polite_pod_evicts_nobody():
    assert full([(1, 1)]).pod("polite", 1, priority=9, preemptionPolicy="Never").evicted() == []


@pytest.mark.parametrize(
    ("own", "own_priority", "other", "other_priority", "evicts"),
    [
        ("boosted", 1, None, 50, True),
        (None, 50, "boosted", 1, False),
        ("fenced", 900, None, 10, False),
        ("fenced", 0, None, 9, True),
        (None, 11, "fenced", 900, True),
        ("fenced", 2, "fenced", 1, True),
        ("inner", 1, "fenced", 5, True),
        ("fenced", 6, "inner", 1, False),
        ("root", 2, None, 1, True),
    ],
)
def test_priorities_as_the_lowest_common_queue_sees_them(own, own_priority, other, other_priority, evicts):
    world = World(
        node("n1"), queue("boosted", offset=100), queue("fenced", offset=10, fence=True), queue("inner", "fenced", 5)
    )
    world.pod("old", 4, on="n1", queue=other, priority=other_priority).pod("new", 1, queue=own, priority=own_priority)
    assert world.evicted() == ["old"] * evicts


def test_victims_are_ranked_with_their_offsets():
    world = World(node("n1", 2), queue("boosted", offset=10)).pod("plain", 1, on="n1", priority=5)
    assert world.pod("boosted", 1, on="n1", queue="boosted").pod("urgent", 1, priority=99).evicted() == ["plain"]


@pytest.mark.parametrize(("home", "left"), [(None, 3), ("sibling", 2), ("inner", 0)])
def test_guarantees_below_the_common_queue_hold(home, left):
    world = World(node("n1"), queue("outer", guaranteed={"cpu": "3"}), queue("inner", "outer", guaranteed={"cpu": "2"}))
    world.queue("sibling", "outer").pods("old", 4, 1, on="n1", queue="inner")
    assert world.pods("urgent", 4, 1, priority=9, queue=home).count("old") == left


@pytest.mark.parametrize(
    ("guaranteed", "cpu", "priority", "placed"),
    [({"cpu": "2"}, 1, 0, 2), ({"cpu": "2"}, 3, 0, 0), ({"memory": "1Gi"}, 1, 0, 0), ({"cpu": "2"}, 1, -1, 0)],
)
def test_a_queue_takes_back_its_guarantee_at_equal_priority(guaranteed, cpu, priority, placed):
    world = World(node("n1"), queue("team", guaranteed=guaranteed)).pods("borrower", 4, 1, on="n1", owner="b")
    assert world.pods("team", 3, cpu, queue="team", priority=priority).count("team", "borrower") == [placed, 4 - placed]


def test_a_queue_that_falls_under_its_guarantee_takes_it_back_then():
    world = World(node("n1"), queue("team", guaranteed={"cpu": "1"})).pods("borrower", 4, 1, on="n1")
    assert world.pod("far", 1, queue="team", on="gone").pod("new", 1, queue="team").evicted() == []
    assert world.terminate("far").where("new") == "n1"


def test_a_plan_never_exceeds_a_budget():
    world = World(node("n1")).pods("old", 4, 1, on="n1", labels=GUARDED).add(budget("b", GUARDED, minAvailable=3))
    assert world.pod("large", 2, priority=9).why("large").endswith("Preemption is prevented by a PodDisruptionBudget")
    assert world.add(budget("b", GUARDED, minAvailable=2)).where("large") == "n1"


def test_plans_made_before_the_status_is_updated_share_the_budget():
    world = World(node("n1")).pods("old", 4, 1, on="n1", labels=GUARDED).add(budget("b", GUARDED, maxUnavailable=1))
    decisions = world.pods("urgent", 3, 1, priority=9).engine.schedule(world.now)
    assert sum(isinstance(each, Evict) for each in decisions) == 1


def test_a_budget_whose_status_is_out_of_date_allows_nothing():
    world = full([(1, 1)]).pod("urgent", 1, priority=9).add(budget("b", {}, minAvailable=0))
    stored = world.objects["PodDisruptionBudget"]["main", "b"]
    world.engine.update("PodDisruptionBudget", merge(stored, {"metadata": {"generation": 2}}))
    assert world.evicted() == []


def test_a_pod_under_several_budgets_is_no_victim():
    world = full([(1, 1)]).add(budget("a", {}, minAvailable=0), budget("b", {}, minAvailable=0))
    assert "overlapping PodDisruptionBudgets" in world.pod("urgent", 1, priority=9).why("urgent")
    world.remove("PodDisruptionBudget", ("main", "b"))
    assert world.evicted() == ["a0"]


@pytest.mark.parametrize("law", ["budget", "guarantee"])
def test_the_one_lawful_node_is_found_among_many(law):
    world = World(
        *(node(f"n{i:03}", 2) for i in range(200)),
        queue("team", guaranteed={"cpu": "397" if law == "guarantee" else "0"}),
    )
    world.add(*(pod(f"old-{i}", 1, on=f"n{i // 2:03}", labels=GUARDED, queue="team") for i in range(398)))
    world.add(budget("b", GUARDED, maxUnavailable=1 if law == "budget" else 9)).pods(
        "free", 2, 1, on="n199", priority=1
    )
    assert world.pod("urgent", 2, priority=9).evicted() == ["free-0", "free-1"]
    assert law in world.pod("next", 2, priority=9).why("next").lower()


def test_a_refused_eviction_ends_the_plan_and_another_victim_is_tried():
    world = full([(1, 1)], [(1, 2)])
    world.refusing = {"a0"}
    assert "pod main/a0 could not be evicted: 429" in world.pod("urgent", 1, priority=9).why("urgent")
    assert world.nominated("urgent") is None
    assert world.run(seconds=1).placed() == {"a0": "a", "urgent": "b"}


def test_the_only_victim_is_asked_again_later():
    world = full([(1, 1)])
    world.refusing = {"a0"}
    assert len(world.pod("urgent", 1, priority=9).run(seconds=60).decisions(Evict)) < 8
    world.refusing = set()
    assert world.run(seconds=60).placed() == {"urgent": "a"}


def test_a_pod_whose_bind_is_under_way_is_evicted_only_after_it():
    world = World(node("n1")).pod("low", 4)
    (bind,) = world.engine.schedule(world.now)
    assert world.pod("urgent", 4, priority=9).evicted() == []
    world.carry_out(bind)
    assert world.placed() == {"urgent": "n1"}


def test_a_pod_that_preempts_for_its_spread_is_bound_only_after_the_eviction():
    world = World(node("n1"), node("tainted", taints=[{"key": "k", "effect": "NoSchedule"}]))
    world.pod("low", 1, on="n1", labels=GUARDED)
    world.pod("urgent", 1, priority=9, labels=GUARDED, topologySpreadConstraints=[spread(HOST, labels=GUARDED)])
    (evict,) = [each for each in world.engine.schedule(world.now) if isinstance(each, Bind | Evict)]
    assert world.node("n1", 8).placed() == {"low": "n1"}
    world.lingering = True
    world.carry_out(evict)
    assert world.placed() == {"urgent": "n1"}


def nominated_world():
    world = full([(1, 1), (1, 1)])
    world.lingering = True
    assert world.pod("urgent", 2, priority=9).nominated("urgent") == "a"
    return world.delete("a0")


@pytest.mark.parametrize("restart", [False, True])
def test_the_room_is_held_against_lower_and_equal_priorities(restart):
    world = nominated_world().pod("a-equal", 1, priority=9).pod("lower", 1, priority=1)
    assert (world.restart() if restart else world).placed() == {}
    assert world.delete("a1").placed() == {"urgent": "a"}
    assert len(world.decisions(Evict)) == len(world.decisions(Nominate)) == 1


def test_a_higher_priority_takes_the_room_and_the_nomination_ends():
    world = nominated_world().pod("higher", 1, priority=10)
    assert world.placed() == {"higher": "a"}
    assert world.nominated("urgent") is None


def test_a_priority_inside_a_fence_takes_no_room_from_outside():
    assert nominated_world().queue("fenced", fence=True).pod("higher", 1, priority=900, queue="fenced").placed() == {}


def test_a_nominated_pod_counts_toward_its_queue_and_goes_wherever_room_appears():
    world = nominated_world()
    assert world.engine.queue_statuses(implicit=True)["(main)"].usage["cpu"] == "3"
    assert world.node("b", 2).where("urgent") == "b"


def test_the_room_is_free_again_when_the_nominated_pod_or_its_node_goes():
    assert nominated_world().pod("lower", 1).run().delete("urgent").where("lower") == "a"
    assert nominated_world().node("a", 2, unschedulable=True).nominated("urgent") is None


def test_a_terminating_pod_counts_as_gone():
    world = full([(1, 1), (1, 5)]).terminate("a1").pod("urgent", 1, priority=3)
    assert (world.evicted(), world.nominated("urgent")) == ([], "a")
    assert world.pod("second", 1, priority=3).evicted() == ["a0"]


@pytest.mark.parametrize(
    ("victim", "urgent"),
    [
        ({"labels": GUARDED}, {"avoid": [term(HOST, **GUARDED)]}),
        ({"avoid": [term(HOST, **GUARDED)]}, {"labels": GUARDED}),
        ({"ports": [{"hostPort": 80}]}, {"ports": [{"hostPort": 80}]}),
        (
            {"labels": GUARDED},
            {"labels": GUARDED, "topologySpreadConstraints": [spread(HOST, labels=GUARDED, minDomains=2)]},
        ),
    ],
)
def test_preemption_clears_other_conflicts_and_spares_the_rest(victim, urgent):
    world = World(node("n1", 2)).pod("victim", 1, on="n1", priority=2, **victim).pod("keep", 1, on="n1", priority=1)
    assert world.pod("urgent", 1, priority=9, **urgent).evicted() == ["victim"]
    assert world.where("urgent") == "n1"


def test_the_pod_that_it_must_be_near_is_spared():
    world = World(node("n1", 2)).pod("db", 1, on="n1", labels=GUARDED).pod("other", 1, on="n1", priority=1)
    assert world.pod("urgent", 1, priority=9, near=[term(HOST, **GUARDED)]).evicted() == ["other"]


def test_equal_costs_go_by_the_pods_preferences():
    preference = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
    assert full([(1, 1)], [(1, 1)]).pod("urgent", 1, priority=9, prefer_nodes=[(1, preference)]).evicted() == ["b0"]


def test_a_gang_evicts_nobody_unless_all_of_it_then_fits():
    world = full([(1, 1), (1, 1), (1, 99)]).pods("job", 3, 1, gang=("job", 3), priority=9)
    assert world.why("job-0").endswith("Preemption would not make room")
    assert world.node("b", 1).count("job", "a") == [3, 1]
    assert world.decisions(Evict)[0].message == 'Preempted by pod main/job-0 and 2 more of its gang "job"'


def test_a_gang_preempts_with_its_lowest_priority_and_only_for_its_minimum():
    world = full([(1, 1), (1, 1), (1, 5)]).pod("job-a", 1, gang=("job", 3), priority=3)
    assert world.pods("job", 2, 1, gang=("job", 3), priority=9).evicted() == []


def test_one_large_victim_may_serve_several_members():
    assert full([(1, 1), (1, 1)], [(2, 1)]).pods("job", 2, 1, gang=("job", 2), priority=9).evicted() == ["b0"]


def test_a_gangs_nomination_survives_a_restart_and_binds_whole():
    world = full([(1, 1)], [(1, 1)])
    world.lingering = True
    world.pods("job", 2, 1, gang=("job", 2), priority=9).run().delete("a0").pod("low", 1, priority=1)
    assert world.restart().decisions(Bind) == []
    assert world.delete("b0").count("job", "low") == [2, 0]


@pytest.mark.parametrize(("size", "cpu", "victims"), [(3, 1, 1), (3, 2, 4), (4, 1, 4), (2, 2, 2), (9, 1, 4)])
def test_a_victim_gang_loses_its_surplus_or_goes_whole(size, cpu, victims):
    world = World(node("n1", 2), node("n2", 2)).add(
        *(pod(f"job-{i}", 1, on=f"n{1 + i % 2}", gang=("job", size)) for i in range(4))
    )
    assert len(world.pod("urgent", cpu, priority=9).evicted()) == victims


def test_a_gang_with_one_member_that_is_no_victim_stays():
    world = World(node("n1", 1), node("n2", 1)).pod("job-0", 1, on="n1", gang=("job", 2))
    world.pod("job-1", 1, on="n2", gang=("job", 2), priority=9)
    assert world.pod("urgent", 1, priority=5).why("urgent").endswith("prevented by the minimum of a gang")
