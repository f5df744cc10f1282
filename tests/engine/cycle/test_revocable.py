"""Under a guarantee, a pod that a waiting pod would evict is not bound in the first place."""

import pytest

from schedpolicy.engine.decisions import Bind, Prepare
from schedpolicy.engine.preemption.victims import MAX_REVOCATIONS
from tests.engine.devices import DeviceWorld, claim, using
from tests.engine.plugins import test_volumes as volumes
from tests.engine.world import HOST, World, expression, node, queue, term

QUEUES = queue("owner", guaranteed={"cpu": "2"}), queue("other")
ON_N = {"matchExpressions": [expression(HOST, "In", "n")]}


def contest(world, cpu=2, **owner):
    """`owner` goes first, but fits only beside `anchor`, which goes last. The pods of `other` come between."""
    world.pod("owner", cpu, queue="owner", near=[term(HOST, app="anchor")], **owner)
    return world.pod("anchor", labels={"app": "anchor"}, nodeSelector={HOST: "n"}, priority=-1)


def bound(world):
    return [each.pod.name for each in world.decisions(Bind)]


@pytest.mark.parametrize("fields", [{}, {"terminationGracePeriodSeconds": 9000}, {"gang": ("g", 1)}])
def test_a_borrower_that_a_waiting_pod_would_reclaim_is_never_bound(fields):
    world = contest(World(node("n", 2), *QUEUES).pod("borrower", 2, queue="other", **fields))
    assert (bound(world), world.evicted()) == (["anchor", "owner"], [])
    assert "insufficient cpu" in world.why("borrower")


def test_it_goes_to_another_node_if_there_is_one():
    world = World(node("n", 4), node("spare", 2), *QUEUES, node_order="spread")
    contest(world.pod("borrower", 2, queue="other", prefer_nodes=[(1, ON_N)]), cpu=3, priority=1)
    assert (world.placed(), world.evicted()) == ({"anchor": "n", "owner": "n", "borrower": "spare"}, [])


def test_without_a_guarantee_each_pod_is_bound_as_it_is_placed():
    world = contest(World(node("n", 2), queue("owner"), queue("other")).pod("borrower", 2, queue="other"), priority=1)
    assert (bound(world), world.evicted()) == (["borrower", "anchor", "owner"], ["borrower"])


def test_only_those_victims_that_already_run_are_evicted():
    world = World(node("n", 2), *QUEUES).pod("old", 1, queue="other").run().pod("new", 1, queue="other")
    assert (bound(contest(world)), world.evicted()) == (["old", "anchor", "owner"], ["old"])


def test_a_gang_goes_back_whole_with_its_further_members():
    world = World(node("n", 2), node("spare", 1), *QUEUES).pods("job", 3, 1, queue="other", gang=("job", 2))
    assert (bound(contest(world)), world.evicted()) == (["anchor", "owner"], [])


def test_a_pod_that_was_placed_beside_it_goes_back_too():
    world = World(node("n", 2), *QUEUES).pod("borrower", 2, queue="other", labels={"app": "db"}, priority=1)
    world.pod("friend", near=[term(HOST, app="db")]).pod("stranger")
    assert bound(contest(world)) == ["stranger", "anchor", "owner"]
    assert "affinity" in world.why("friend")


def test_nothing_is_written_for_its_claims():
    world = DeviceWorld(*QUEUES, claim("theirs"), claim("ours")).gpu_node("n", 1, 8)
    contest(world.pod("borrower", 1, queue="other", **using("theirs")), **using("ours"))
    assert (bound(world), world.evicted(), world.allocated()) == (["anchor", "owner"], [], ["ours"])
    assert {each.pod.name for each in world.decisions(Prepare)} == {"owner"}


def test_a_further_member_waits_for_the_volumes_of_its_gangs_minimum():
    world = World(node("n", 4), *QUEUES, volumes.storage_class(provisioner=volumes.DRIVER), volumes.claim())
    world.provisioning = False
    world.pod("job-0", 1, queue="owner", gang=("job", 2), claims=["data"])
    world.pod("job-1", 1, queue="owner", gang=("job", 2)).pod("job-2", 1, queue="owner", gang=("job", 2))
    assert bound(world) == []
    world.provisioning = True
    world.bind_claims()
    assert bound(world) == ["job-0", "job-1", "job-2"]


def test_a_pod_that_keeps_losing_its_place_rests_between_tries_and_is_bound_at_last():
    """`owner` needs `anchor`, which needs the very pod that `owner` would evict."""
    world = World(node("n", 2), *QUEUES).pod("borrower", 2, queue="other", labels={"app": "db"})
    world.pod("owner", 2, queue="owner", near=[term(HOST, app="anchor")])
    world.pod("anchor", labels={"app": "anchor"}, near=[term(HOST, app="db")])
    assert world.why("borrower") == "Unschedulable: pod main/owner would evict it at once"
    assert bound(world.run(seconds=600)) == []
    assert bound(world.run(seconds=120)) == ["borrower", "anchor", "owner"]
    assert world.engine.attempts < 10 * MAX_REVOCATIONS


def test_a_trace_has_each_bind_beside_what_was_seen_before_its_attempt():
    world = World(node("n", 2), *QUEUES).pod("first", 1, queue="owner").pod("second", 1, queue="other")
    attempts = world.engine.trace(world.now, 1, world.engine.queue_priorities)
    assert [(sorted(seen), [each.pod.name for each in decisions]) for seen, decisions in attempts] == [
        (["other", "owner"], ["first"]),
        (["other"], ["second"]),
    ]
