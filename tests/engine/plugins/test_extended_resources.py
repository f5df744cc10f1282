"""Extended resources that a DeviceClass serves."""

import json

import pytest

from schedpolicy.engine.decisions import Bind, Prepare
from schedpolicy.engine.kinds import DEVICE_CLASS, RESOURCE_CLAIM
from schedpolicy.simulator.resource_claims import CLAIMS
from tests.engine.devices import EXTENDED, GPUS, DeviceWorld, attribute, device_class, own, results
from tests.engine.world import World, pod

ONE = {"requests": {EXTENDED: "1"}}


def served(*objects):
    return DeviceWorld(device_class(extendedResourceName=EXTENDED), *objects)


def claim_of(world, name):
    status = world.run().get(name)["status"]["extendedResourceClaimStatus"]
    return world.claim(status["resourceClaimName"]), status["requestMappings"]


@pytest.mark.parametrize("resource", [EXTENDED, GPUS])
def test_a_pod_gets_a_claim_of_its_own_and_the_next_waits_for_its_device(resource):
    world = served().gpu_node("n1", 2).pods("web", 3, requests={resource: "1"})
    made, mappings = claim_of(world, "web-0")
    assert mappings == [{"containerName": "main", "resourceName": resource, "requestName": "container-0-request-0"}]
    assert made["metadata"]["annotations"] == {"resource.kubernetes.io/extended-resource-claim": "true"}
    assert made["metadata"]["ownerReferences"][0]["uid"] == made["status"]["reservedFor"][0]["uid"]
    assert [(each["request"], each["device"]) for each in results(made)] == [("container-0-request-0", "gpu-0")]
    assert world.why("web-2").endswith(f"1 with too few free devices for {resource}")
    assert len(world.objects[CLAIMS]) == 2
    assert world.restart().count("web") == 2
    assert world.finish("web-0").where("web-2") == "n1"


def test_a_node_that_offers_the_resource_itself_needs_no_claim():
    world = served().node("plugin", **{EXTENDED: 1}).gpu_node("n1", 1).node("bare").pods("web", 3, **ONE)
    assert sorted(world.placed().values()) == ["n1", "plugin"]
    assert len(world.allocated()) == 1
    assert f"1 with insufficient {EXTENDED}" in world.why("web-2")


def test_claims_are_watched_only_once_a_class_serves_a_pod_and_the_pod_then_starts():
    world = World().node("n1").pod("web", **ONE)
    assert f"with insufficient {EXTENDED}" in world.why("web")
    assert DEVICE_CLASS.name in world.engine.kinds and RESOURCE_CLAIM.name not in world.engine.kinds
    world.add(device_class(extendedResourceName=EXTENDED))
    assert f"without suitable devices for {EXTENDED}" in world.why("web")
    assert DeviceWorld.gpu_node(world, "n1", 1).where("web") == "n1"


def test_of_two_classes_the_newer_serves():
    world = DeviceWorld(device_class("a", attribute("old"), extendedResourceName=EXTENDED))
    world.now += 5
    world.add(device_class("b", f"!{attribute('old')}", extendedResourceName=EXTENDED))
    world.gpu_node("n1", [{"old": True}, {"old": False}]).pod("web", **ONE)
    assert [each["device"] for each in results(claim_of(world, "web")[0])] == ["gpu-1"]


def test_init_containers_borrow_the_devices_of_later_containers():
    def container(name, count, **fields):
        return {"name": name, "resources": {"requests": {EXTENDED: str(count)}}, **fields}

    initial = [container("sidecar", 1, restartPolicy="Always"), container("small", 1), container("large", 3)]
    world = served(pod("web", initContainers=initial, **ONE)).gpu_node("n1", 4)
    made, mappings = claim_of(world, "web")
    devices = {}
    for each in mappings:
        given = {one["device"] for one in results(made) if one["request"] == each["requestName"]}
        devices.setdefault(each["containerName"], set()).update(given)
    assert {name: len(each) for name, each in devices.items()} == {"sidecar": 1, "small": 1, "large": 3, "main": 1}
    assert devices["sidecar"].isdisjoint(devices["large"] | devices["main"])


def test_both_spellings_compete_for_the_same_devices():
    world = served().gpu_node("n1", 3).pod("both", **ONE, **own("one")).run().pod("wide", requests={EXTENDED: "2"})
    assert world.pod("claimed", **own("one")).count("both", "wide", "claimed") == [1, 0, 1]


@pytest.mark.parametrize("limited", [EXTENDED, GPUS])
def test_both_spellings_count_toward_a_max(limited):
    world = served().queue("team", max={limited: "3"}).gpu_node("n1", 8)
    for name, fields in [
        ("a", ONE),
        ("b", own("one")),
        ("c", {"requests": {GPUS: "1"}}),
        ("d", ONE),
        ("e", own("one")),
    ]:
        world.pod(name, queue="team", **fields).run()
    assert sorted(world.placed()) == ["a", "b", "c"]


@pytest.mark.parametrize(("owner", "guest"), [(ONE, own("one")), (own("one"), ONE), (ONE, ONE)])
def test_a_guarantee_in_either_spelling_is_taken_back(owner, guest):
    world = served().queue("pool", sharing="quota").gpu_node("n1", 2)
    world.queue("a", "pool", guaranteed={EXTENDED: "1"}).queue("b", "pool", guaranteed={GPUS: "1"})
    world.pods("guest", 2, queue="b", **guest).run(60).pods("owner", 2, queue="a", **owner)
    assert (world.count("owner", "guest"), len(world.evicted())) == ([1, 1], 1)


def test_a_nominee_keeps_its_victims_device():
    world = served().gpu_node("n1", 2).pod("low", **ONE).pod("high", priority=20, **ONE).run()
    world.lingering = True
    assert world.pod("urgent", priority=9, **ONE).evicted() == ["low"]
    world.pod("rival", **own("one")).restart().run()
    assert sorted(world.delete("low").placed()) == ["high", "urgent"]


def test_a_gang_writes_no_claim_until_all_its_members_fit():
    world = served().gpu_node("n1", 2).pods("job", 3, gang=("job", 3), **ONE)
    assert (world.count("job"), world.decisions(Prepare)) == (0, [])
    assert world.gpu_node("n2", 1).count("job") == 3


@pytest.mark.parametrize(("most", "started"), [("2", 1), ("1", 0)])
@pytest.mark.parametrize("rival", [ONE, own("one")])
def test_a_hold_keeps_served_devices_within_its_queues_max(most, started, rival):
    groups = json.dumps([{"name": "workers", "minMember": 2, "minResource": {EXTENDED: "1"}}])
    world = served().queue("team", max={GPUS: most}).gpu_node("n1", 2)
    world.pod("driver", queue="team", annotations={"yunikorn.apache.org/task-groups": groups}).run()
    assert world.pod("rival", **rival).count("driver", "rival") == [started, 1 - started]
    assert world.pod("urgent", priority=9, **rival).count("urgent") == 1


def test_a_pod_whose_claim_was_disowned_can_still_be_preempted():
    world = served().gpu_node("n1", 1).pod("low", **ONE)
    key = "main", claim_of(world, "low")[0]["metadata"]["name"]
    world.patch(CLAIMS, key, {"metadata": {"ownerReferences": None}})
    assert world.restart().pod("urgent", priority=9, **ONE).evicted() == ["low"]


def interrupted():
    """The scheduler has died between the allocation and the bind."""
    world = served().gpu_node("n1", 1).pod("web", 1, **ONE)
    assert any(world.step() or any(map(results, world.objects[CLAIMS].values())) for _ in range(10))
    assert not any(isinstance(each, Bind) for each in world.log)
    return world


def test_after_a_restart_the_pod_goes_where_its_claim_was_allocated():
    world = interrupted().gpu_node("a", 1).pod("rival", priority=1, **ONE).restart()
    assert world.placed() == {"web": "n1", "rival": "a"}


def test_a_pod_that_ends_up_on_a_device_plugins_node_gives_its_claim_up():
    world = interrupted().node("n1", unschedulable=True).node("plugin", **{EXTENDED: 1}).restart().run(5)
    assert (world.where("web"), world.allocated()) == ("plugin", [])
    assert "extendedResourceClaimStatus" not in world.get("web")["status"]


def test_a_tenants_claim_of_the_same_name_is_not_allocated_in_its_place():
    world = served().gpu_node("n1", 4).pod("web", **ONE)
    prepares = [each for _ in range(3) for each in world.engine.schedule(world.now) if isinstance(each, Prepare)]
    forged = json.loads(json.dumps(prepares[0].patches[-1].body))
    forged["spec"]["devices"]["requests"][0]["exactly"]["count"] = 4
    world.add(forged).carry_out(prepares[0])
    assert "is in the way of the pod's own" in world.run(30).why("web")
    assert world.allocated() == []


def test_a_pod_whose_class_is_deleted_after_its_placement_is_not_bound_without_its_claim():
    world = served().gpu_node("n1", 1).pod("web", **ONE)
    [prepare] = [each for _ in range(3) for each in world.engine.schedule(world.now) if isinstance(each, Prepare)]
    world.remove(DEVICE_CLASS.name, ("", "gpu"))
    world.engine.finished(prepare, world.now)  # the watches have yet to show these writes
    assert world.decisions(Bind) == []
    world.patch("Pod", ("main", "web"), prepare.patches[0].body)
    assert world.add(prepare.patches[1].body).where("web") == "n1"
    assert len(results(claim_of(world, "web")[0])) == 1
