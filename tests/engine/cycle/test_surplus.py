"""A claim with `All` or `firstAvailable` gets no more devices by a guarantee than that guarantee covers."""

from random import Random

import pytest

from schedpolicy.engine.decisions import Bind, Evict
from tests.engine.devices import GPUS, DeviceWorld, ask, own, template

TEMPLATES = (template("all", ask("All")), template("greedy", [ask(4), ask(2), ask(1)]))


def lent(guarantee, priority=5, nodes=1, **root):
    """Nodes of four devices, which are all borrowed by pods that come back when they are evicted."""
    world = DeviceWorld(*TEMPLATES).queue("root", **root) if root else DeviceWorld(*TEMPLATES)
    world.queue("team", guaranteed={GPUS: str(guarantee)}).queue("guest")
    for index in range(nodes):
        world.gpu_node(f"n{index}", 4, 16)
    return world.pods("loan", 4 * nodes, queue="guest", priority=priority, owner="loan", **own("one")).run(60)


@pytest.mark.parametrize("lingering", [False, True])
@pytest.mark.parametrize(("guarantee", "given"), [(1, 1), (2, 2), (3, 2), (4, 4)])
def test_a_reclaim_falls_back_to_the_choice_that_is_covered(guarantee, given, lingering):
    world = DeviceWorld(*TEMPLATES).queue("team", guaranteed={GPUS: str(guarantee)}).queue("guest").gpu_node("n0", 4)
    world.pod("loan", queue="guest", priority=5, owner="loan", **own("all")).run(60)
    world.lingering = lingering
    assert world.pod("web", queue="team", owner="web", **own("greedy")).evicted() == ["loan"]
    if lingering:
        world.replace(world.key("loan"))
    assert (len(world.run(600).devices("web.greedy")), world.evicted()) == (given, ["loan"])


@pytest.mark.parametrize(("priority", "root"), [(5, {}), (0, {"sharing": "priority"})])
@pytest.mark.parametrize(("guarantee", "evicted"), [(1, 0), (3, 0), (4, 4)])
def test_all_devices_are_taken_back_only_if_all_are_guaranteed(guarantee, evicted, priority, root):
    world = lent(guarantee, priority, **root).pod("web", queue="team", **own("all")).run(600)
    assert (len(world.evicted()), world.count("web")) == (evicted, bool(evicted))
    assert evicted or f'queue "team" covers it only if it takes at most {guarantee} {GPUS}' in world.why("web")


def test_it_may_still_preempt_as_a_borrower():
    world = lent(1).pod("web", queue="team", priority=9, **own("all")).run(600)
    assert (len(world.evicted()), len(world.devices("web.all"))) == (4, 4)


def test_it_takes_free_devices_beyond_its_guarantee():
    world = lent(1).gpu_node("spare", 4).pod("web", queue="team", **own("greedy"))
    assert (world.evicted(), len(world.devices("web.greedy"))) == ([], 4)


def test_a_department_covers_what_the_team_does_not():
    world = lent(1).queue("department", guaranteed={GPUS: "4"}).queue("team", "department", guaranteed={GPUS: "1"})
    assert world.pod("web", queue="team", **own("all")).run(600).count("web") == 1


@pytest.mark.parametrize("gang", [None, ("web", 2)])
@pytest.mark.parametrize(("guarantee", "alone", "together"), [(4, 1, 0), (7, 1, 0), (8, 2, 2)])
def test_pods_share_what_the_guarantee_has_left(guarantee, alone, together, gang):
    world = lent(guarantee, nodes=2)
    world.lingering = True
    world.pods("web", 2, queue="team", gang=gang, **own("all")).run(10)
    assert len(world.evicted()) == 4 * (together if gang else alone)


@pytest.mark.parametrize("root", [{}, {"sharing": "priority"}])
def test_a_large_guarantee_is_not_taken_back_several_times_over(root):
    world = lent(40, 0, nodes=16, **root)
    world.lingering = True
    assert len(world.pods("web", 16, queue="team", **own("all")).run(10).evicted()) == 40


def test_a_nominees_devices_use_the_cover_up_for_plain_pods_too():
    world = lent(5, nodes=2)
    world.lingering = True
    world.pod("web", queue="team", **own("all")).run(1).pods("plain", 4, queue="team", **own("one"))
    assert len(world.evicted()) == 5


def test_it_reclaims_once_its_team_has_room_for_all():
    world = lent(4).gpu_node("small", 1).pod("first", queue="team", **own("one")).run()
    assert world.pod("web", 8, queue="team", **own("all")).evicted() == []  # its CPU keeps it off the small node
    assert world.delete("first").where("web") == "n0"


@pytest.mark.parametrize("seed", range(40))
def test_evictions_come_to_an_end(seed):
    rng = Random(seed)
    world = DeviceWorld(*TEMPLATES, template("pair", [ask(2), ask()]))
    world.queue("root", **rng.choice([{}, {}, {"sharing": "priority"}, {"reserveAfter": "10s"}, {"minRuntime": "20s"}]))
    world.queue("department", guaranteed={GPUS: str(rng.randint(0, 5))})
    for name in "abc":
        world.queue(name, rng.choice(["root", "department"]), guaranteed={GPUS: str(rng.randint(0, 3))})
        world.gpu_node(name, rng.randint(1, 4), 16)
    world.lingering = rng.random() < 0.5

    def run(steps):
        for _ in range(steps):
            for key in [key for key, pod in world.objects["Pod"].items() if "deletionTimestamp" in pod["metadata"]]:
                world.replace(key)
            world.run(15)
        return len(world.decisions(Bind | Evict))

    for index in range(10):
        size, name = rng.choice([1, 1, 2]), f"w{index}"
        fields = {"queue": rng.choice("abc"), "priority": rng.choice([0, 5]), "gang": rng.choice([None, (name, size)])}
        world.pods(name, size, owner=name, **fields, **own(rng.choice(["one", "two", "pair", "all", "greedy"])))
        run(rng.randrange(3))
    settled = run(20)
    assert run(40) == settled > 0
