import gc
import subprocess
import sys
import weakref

import pytest

from schedpolicy.api.decoding import loads
from schedpolicy.engine.decisions import Bind, Prepare
from schedpolicy.engine.kinds import RESOURCE_CLAIM, Unavailable
from schedpolicy.engine.objects.resource_claims import claim_spec
from schedpolicy.engine.plugins.dynamic_resources import fits
from schedpolicy.simulator.resource_claims import CLAIMS
from tests.engine.devices import (
    DRIVER,
    GPUS,
    DeviceWorld,
    ask,
    attribute,
    claim,
    device_class,
    own,
    resource_slice,
    results,
    template,
    using,
)
from tests.engine.world import World, expression

LARGE = f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0'
SAME_LINK = [{"matchAttribute": f"{DRIVER}/link"}]


def test_a_claim_is_protected_then_allocated_and_reserved_and_only_then_is_its_pod_bound():
    world = DeviceWorld(claim("big", ask(1, LARGE))).gpu_node("n1", 1).gpu_node("n2", [{}, {"memory": "80Gi"}])
    world.pod("web", **using("big"))
    prepare, bind = world.decisions(Prepare | Bind)
    assert [each.subresource for each in prepare.patches] == ["", "status"]
    assert all(each.body["metadata"]["resourceVersion"] for each in prepare.patches)
    assert bind.node == "n2"
    assert world.claim("big")["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    assert world.claim("big")["status"] == {
        "allocation": {
            "devices": {"results": [{"request": "r0", "driver": DRIVER, "pool": "n2", "device": "gpu-1"}]},
            "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", "n2")]}]},
        },
        "reservedFor": [{"resource": "pods", "name": "web", "uid": world.get("web")["metadata"]["uid"]}],
    }


@pytest.mark.parametrize("end", [World.delete, World.finish])
def test_a_pod_waits_for_a_device_until_its_holder_ends(end):
    world = DeviceWorld().gpu_node("n1", 1).pod("first", **own("one")).run().pod("second", **own("one"))
    assert world.why("second").endswith('0/1 nodes are available: 1 with too few free devices for claim "one"')
    assert end(world, "first").where("second") == "n1"


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (claim("mine"), 'ResourceClaim "mine" does not exist'),
        (device_class(), 'the DeviceClass "gpu" of claim "mine" does not exist'),
        (resource_slice("n1", 1), 'without suitable devices for claim "mine"'),
    ],
)
def test_a_pod_waits_for_what_is_missing(late, message):
    rest = [each for each in (claim("mine"), device_class(), resource_slice("n1", 1)) if each != late]
    world = World(*rest).node("n1").pod("web", **using("mine"))
    assert message in world.why("web")
    assert world.add(late).where("web") == "n1"


def test_a_pod_waits_for_the_claim_from_its_template():
    world = DeviceWorld().gpu_node("n1", 1).pod("web", **own("later"))
    assert 'no ResourceClaim has been made yet from the ResourceClaimTemplate "later"' in world.why("web")
    assert world.add(template("later")).change("web", {}).where("web") == "n1"


def test_a_shared_claim_takes_one_device_and_keeps_its_pods_within_reach():
    world = DeviceWorld(claim("shared")).gpu_node("n1", 2).gpu_node("n2", 2).pods("web", 5, 1, **using("shared"))
    assert list(world.placed().values()) == ["n1"] * 4
    assert len(world.claim("shared")["status"]["reservedFor"]) == 4
    assert world.devices("shared") == ["n1/gpu-0"]
    assert 'out of reach of the devices of claim "shared"' in world.why("web-4")


LINKS = [{"link": "a"}, {"link": "b"}, {"link": "b"}]


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        (claim("c", ask(2)), [0, 1]),
        (claim("c", ask("All")), [0, 1, 2]),
        (claim("c", ask("All", attribute("link") + ' == "b"')), [1, 2]),
        (claim("c", ask("All", attribute("link") + ' == "c"')), None),
        (claim("c", ask(2), constraints=SAME_LINK), [1, 2]),
        (claim("c", ask(), ask(), constraints=SAME_LINK), [1, 2]),
        (claim("c", ask(), ask(), constraints=[SAME_LINK[0] | {"requests": ["r1"]}]), [0, 1]),
        (claim("c", ask(3), constraints=SAME_LINK), None),
        (claim("c", ask(), constraints=[{"matchAttribute": f"{DRIVER}/other"}]), None),
        (claim("c", [ask(3), ask(2)], constraints=SAME_LINK), [1, 2]),
        (claim("c", ask(), ask(1, attribute("link") + ' == "a"')), [1, 0]),
        (claim("c", ask(4)), None),
    ],
)
def test_the_search(wanted, given):
    world = DeviceWorld(wanted).gpu_node("n1", LINKS).pod("web", **using("c"))
    assert world.devices("c") == [f"n1/gpu-{index}" for index in given or ()]
    assert world.count("web") == bool(given)


def test_a_pods_claims_are_searched_together():
    world = DeviceWorld(claim("any"), claim("a", ask(1, attribute("link") + ' == "a"'))).gpu_node("n1", LINKS)
    world.pod("web", **using("any", "a"))
    assert world.devices("any") + world.devices("a") == ["n1/gpu-1", "n1/gpu-0"]


def test_the_node_with_the_first_alternative_is_preferred():
    world = DeviceWorld(claim("c", [ask(1, LARGE), ask()])).gpu_node("n1", 1).gpu_node("n2", [{"memory": "80Gi"}] * 2)
    assert world.pod("web", **using("c")).where("web") == "n2"


def test_admin_access_neither_needs_nor_takes_a_free_device():
    world = DeviceWorld(template("admin", ask(adminAccess=True))).gpu_node("n1", 1)
    for name, wanted in [("before", "admin"), ("user", "one"), ("after", "admin")]:
        assert world.pod(name, **own(wanted)).where(name) == "n1"
    assert results(world.claim("after.admin"))[0]["adminAccess"] is True


def test_only_a_pools_newest_generation_counts_and_all_needs_the_whole_pool():
    new = [resource_slice("n1", [{"name": name}], name, generation=2, slices=2) for name in ("x", "y")]
    world = DeviceWorld(claim("c", ask("All")), new[0]).gpu_node("n1", 4).pod("web", **using("c"))
    assert "Suitable devices are in a pool that is not yet published in full" in world.why("web")
    assert world.add(new[1]).devices("c") == ["n1/x", "n1/y"]


def test_devices_on_a_network_are_given_once_among_the_nodes_that_reach_them():
    rack = {"nodeSelectorTerms": [{"matchExpressions": [expression("rack", "In", "a")]}]}
    world = DeviceWorld(resource_slice("fabric", 2, nodeSelector=rack)).node("n0")
    world.node("n1", labels={"rack": "a"}).node("n2", labels={"rack": "a"}).pods("web", 3, 1, **own("one"))
    assert sorted(world.placed().values()) == ["n1", "n2"]
    assert world.claim("web-0.one")["status"]["allocation"]["nodeSelector"] == rack


def test_the_allocation_carries_the_configuration_of_the_class_and_the_claim():
    config = {"opaque": {"driver": DRIVER, "parameters": {"sharing": "none"}}}
    world = DeviceWorld(device_class(config=[config]), claim("c", config=[config])).gpu_node("n1", 1)
    assert world.pod("web", **using("c")).claim("c")["status"]["allocation"]["devices"]["config"] == [
        {"source": "FromClass", "requests": ["r0"], **config},
        {"source": "FromClaim", **config},
    ]


@pytest.mark.parametrize(
    ("fields", "wanted", "feature"),
    [({"bindingConditions": ["attached"]}, ask(), "binding conditions"), ({}, ask(later=1), 'the field "later"')],
)
def test_a_pod_that_needs_a_missing_feature_says_which(fields, wanted, feature):
    world = DeviceWorld(claim("c", wanted)).gpu_node("n1", [{"fields": fields}]).pod("web", **using("c"))
    assert f"{feature}, which this scheduler does not support" in world.why("web")


def test_nothing_is_allocated_from_a_pool_that_is_published_in_part():
    world = DeviceWorld(resource_slice("n1", 1, slices=2)).node("n1").pod("web", **own("one"))
    assert "Suitable devices are in a pool that is not yet published in full" in world.why("web")
    assert world.add(resource_slice("n1", 0, "rest", slices=2)).where("web") == "n1"


@pytest.mark.parametrize(
    ("owner", "allowed"),
    [
        (("scheduling.k8s.io/v1alpha2", "job"), True),
        (("scheduling.k8s.io/v1alpha2", "other"), False),
        (("example.com/v1", "job"), False),
    ],
)
def test_a_claim_from_a_template_may_belong_to_the_pods_group(owner, allowed):
    made = claim("made")
    reference = {"apiVersion": owner[0], "kind": "PodGroup", "name": owner[1], "uid": "group", "controller": True}
    made["metadata"]["ownerReferences"] = [reference]
    spec = {"workload": {}, "schedulingPolicy": {"basic": {}}}
    group = {
        "apiVersion": "scheduling.k8s.io/v1alpha2",
        "kind": "PodGroup",
        "metadata": {"namespace": "main", "name": "job"},
        "spec": spec,
    }
    status = {"resourceClaimStatuses": [{"name": "one", "resourceClaimName": "made"}]}
    world = DeviceWorld(made, group).gpu_node("n1", 1)
    world.pods("job", 2, status=status, schedulingGroup={"podGroupName": "job"}, **own("one"))
    assert world.count("job") == 2 * allowed
    assert allowed or "was not created for this pod" in world.why("job-0")


def test_the_simulator_makes_one_claim_for_a_group_that_lists_it():
    spec = {"schedulingPolicy": {"basic": {}}, **own("one")}
    metadata = {"namespace": "main", "name": "job"}
    world = DeviceWorld(
        {"apiVersion": "scheduling.k8s.io/v1alpha2", "kind": "PodGroup", "metadata": metadata, "spec": spec}
    )
    world.gpu_node("n1", 1).pods("job", 2, schedulingGroup={"podGroupName": "job"}, **own("one"))
    assert (world.count("job"), len(world.allocated())) == (2, 1)


# Bad input


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        (attribute("missing") + " == 1", "missing"),
        (attribute("link"), "it gives no boolean, but string"),
        ("device.driver ==", "it does not compile"),
        ("lists.range(900).all(a, lists.range(900).all(b, a + b >= 0))", "it is too costly"),
    ],
)
def test_a_bad_selector_keeps_only_its_pod_pending(selector, cause):
    world = DeviceWorld(claim("bad", ask(1, selector))).gpu_node("n1", LINKS)
    world.pod("bad", **using("bad")).pod("good", **own("one"))
    heading, _, rest = world.why("bad").partition(f" fails on device {DRIVER}/n1/gpu-0: ")
    assert heading == 'Unschedulable: claim "bad": a selector for request "r0"'
    assert cause in rest
    assert world.placed() == {"good": "n1"}


@pytest.mark.parametrize(
    "written", [b"[" * 300 + b"]" * 300, b"[" * 1100 + b"]" * 1100, rb'"\ud800"', b'"\xff"'], ids=len
)
def test_parameters_that_cannot_be_copied_keep_only_their_pod_pending(written):
    config = loads(b'[{"opaque": {"driver": "%s", "parameters": {"a": %s}}}]' % (DRIVER.encode(), written))
    held = claim("held", config=config)
    given = {"request": "r0", "driver": DRIVER, "pool": "n1", "device": "gpu-0"}
    held["status"] = {"allocation": {"devices": {"results": [given], "config": config}}}
    world = DeviceWorld(
        held, claim("bad", config=config), device_class("odd", config=config), claim("odd", ask(of="odd"))
    )
    world.gpu_node("n1", 3).pod("bad", **using("bad")).pod("odd", **using("odd")).pod("good", **own("one"))
    assert 'ResourceClaim "bad" has opaque parameters that' in world.why("bad")
    assert 'the DeviceClass "odd" of claim "odd" has opaque parameters that' in world.why("odd")
    assert world.devices("good.one") == ["n1/gpu-1"]


def test_the_specs_of_deleted_claims_are_not_all_kept(monkeypatch):
    monkeypatch.setattr(fits, "_KEPT_BYTES", 30_000)
    world, specs = DeviceWorld().gpu_node("n1", 1), weakref.WeakSet()
    for index in range(20):
        large = claim("c", ask(2), config=[{"opaque": {"driver": DRIVER, "parameters": {"a": f"{index:5000}"}}}])
        specs.add(spec := claim_spec(large["spec"]))
        world.add(large).pod("web", **using("c")).run().delete("web").remove(CLAIMS, ("main", "c"))
    del spec
    gc.collect()
    assert len(specs) <= 5


def test_a_search_past_its_bound_keeps_only_its_pod_pending():
    """Thirteen requests, none of which takes the device with its own number, want twelve devices."""
    hard = claim("hard", *(ask(1, f"{attribute('index')} != {index}") for index in range(13)))
    world = DeviceWorld(hard).gpu_node("n1", [{"index": index} for index in range(12)])
    world.pod("hard", **using("hard")).pod("good", **own("one"))
    assert 'the search for devices for claim "hard" passed its bound' in world.why("hard")
    assert world.placed() == {"good": "n1"}


def test_an_unreadable_slice_or_claim_is_reported_and_stops_no_other():
    broken = resource_slice("n2", 1)
    del broken["spec"]["pool"]
    world = DeviceWorld(broken, claim("bad", ask(allocationMode="Some"))).gpu_node("n1", 1).pod("web", **own("one"))
    assert [name for _, name, _ in world.reported()] == ["n2", "bad"]
    assert world.where("web") == "n1"


def test_without_the_api_only_pods_with_claims_wait():
    world = World().node("n1").pod("gpu", **using("c")).pod("web")
    world.engine.set_availability(RESOURCE_CLAIM.name, Unavailable.NOT_INSTALLED)
    assert "this cluster does not serve resource.k8s.io/v1" in world.why("gpu")
    assert world.placed() == {"web": "n1"}


def test_without_claims_nothing_is_watched_or_imported():
    script = """
import sys
from tests.engine.world import World
world = World().node("n1").pod("web")
assert world.where("web")
print([name for name in (*sys.modules, *world.engine.kinds) if "cel_expr" in name or "resource.k8s.io" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


# Giving back


def test_a_failed_bind_gives_the_devices_back():
    world = DeviceWorld().gpu_node("n1", 1)
    world.failing_binds = {"stuck"}
    assert "binding to node n1 failed" in world.pod("stuck", **own("one")).why("stuck")
    assert world.allocated() == []
    assert world.pod("other", **own("one")).where("other") == "n1"


def interrupted():
    """The scheduler has died between the allocation and the bind."""
    world = DeviceWorld().gpu_node("n1", 1).gpu_node("n2", 1).pod("web", 1, **own("one"))
    while not any(isinstance(each, Prepare) for each in world.log):
        world.step()
    assert results(world.objects[CLAIMS]["main", "web.one"]) and "nodeName" not in world.get("web")["spec"]
    return world


def test_after_a_restart_a_pod_goes_where_its_claim_was_allocated():
    world = interrupted().pod("rival", priority=1, **own("one")).restart()
    assert world.placed() == {"web": "n1", "rival": "n2"}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda world: world.node("n1", unschedulable=True),
        lambda world: world.remove("Node", ("", "n1")),
        lambda world: world.pod("big", 4, on="n1"),
    ],
)
def test_a_claim_that_strands_its_pod_is_allocated_anew(spoil):
    spoil(world := interrupted())
    assert world.restart().run(5).where("web") == "n2"
    assert world.devices("web.one") == ["n2/gpu-0"]


# Gangs, preemption and queues


def test_a_gang_gets_all_its_devices_or_none():
    world = DeviceWorld().gpu_node("n1", 2).pods("job", 3, gang=("job", 3), **own("one"))
    assert "there is room for only 2 of them" in world.why("job-0")
    assert world.decisions(Prepare) == []
    assert world.gpu_node("n2", 1).count("job") == 3


def test_a_gang_that_shares_a_claim_reserves_it_in_one_write():
    world = DeviceWorld(claim("shared"), resource_slice("fabric", 1, allNodes=True)).node("n1").node("n2")
    assert world.pods("job", 2, 3, gang=("job", 2), **using("shared")).count("job") == 2
    assert len(world.decisions(Prepare)) == 1


@pytest.mark.parametrize("claims", [["a"], ["a", "b"]])
def test_members_that_share_a_claim_go_where_they_all_fit(claims):
    world = DeviceWorld(*map(claim, claims)).gpu_node("small", 1, 4).gpu_node("large", 4, 16)
    for name in claims:
        world.pods(name, 2, 3, gang=("job", 2 * len(claims)), **using(name))
    assert list(world.placed().values()) == ["large"] * 2 * len(claims)


def test_a_gang_that_shares_a_claim_preempts_where_all_of_it_fits():
    world = DeviceWorld(claim("shared")).gpu_node("small", 1, 4).gpu_node("large", 4, 8).pod("low", 8, on="large")
    world.pods("job", 2, 3, gang=("job", 2), priority=9, **using("shared"))
    assert world.placed("job") == {"job-0": "large", "job-1": "large"}


@pytest.mark.parametrize("lingering", [False, True])
def test_a_reclaim_keeps_the_victims_device_for_the_nominee(lingering):
    world = DeviceWorld().queue("pool", sharing="quota").gpu_node("n1", 2)
    world.queue("a", "pool", guaranteed={GPUS: "1"}).queue("b", "pool", guaranteed={GPUS: "1"})
    world.pods("loan", 2, 1, queue="b", owner="loan", **own("one")).run(60)
    world.lingering = lingering
    [victim] = world.pod("owner", 1, queue="a", **own("one")).evicted()
    if lingering:
        world.replace(world.key(victim))
    assert (world.count("owner"), world.evicted()) == (1, [victim])


def test_nominees_that_are_lifted_and_put_back_keep_their_own_devices():
    world = DeviceWorld(template("big", ask(1, LARGE))).gpu_node("n1", [{"memory": "80Gi"}, {}, {"memory": "80Gi"}])
    for index in range(3):
        world.pod(f"low-{index}", priority=index, **own("one")).run()
    world.lingering = True
    world.pod("picky", priority=5, **own("big")).run().pod("easy", priority=5, **own("one")).run()
    for index in range(2):  # each lifts both nominees, and finds no place
        world.pod(f"huge-{index}", 9 + index, priority=9, **own("one")).run()
    assert world.evicted() == ["low-0", "low-1"]
    assert (world.delete("low-0").count("picky", "easy"), world.evicted()) == ([1, 0], ["low-0", "low-1"])


def test_a_nominee_waits_for_its_victims_claim_and_nobody_else_takes_the_device():
    world = DeviceWorld().gpu_node("n1", 1).pod("bystander", 1).pod("slow", priority=2, **own("one")).run()
    world.lingering = True
    assert world.pod("urgent", priority=9, **own("one")).evicted() == ["slow"]
    world.pod("rival", priority=5, **own("one"))
    assert (world.nominated("urgent"), world.allocated()) == ("n1", ["slow.one"])
    assert world.restart().evicted() == ["slow"]
    release, world.claim_controller.release = world.claim_controller.release, lambda pod: None
    victim = world.get("slow")
    assert (world.delete("slow").nominated("urgent"), world.count("urgent")) == ("n1", 0)
    release(victim)
    assert world.placed() == {"bystander": "n1", "urgent": "n1"}


@pytest.mark.parametrize(("priority", "evicted"), [(1, ["a", "b"]), (20, [])])
def test_a_shared_claim_is_freed_only_by_evicting_all_its_pods(priority, evicted):
    world = DeviceWorld(claim("shared")).gpu_node("n1", 1)
    world.pod("a", **using("shared")).pod("b", priority=priority, **using("shared")).run()
    assert world.pod("urgent", priority=9, **own("one")).evicted() == evicted
    assert world.count("urgent") == bool(evicted)


def test_preemption_takes_the_fewest_pods_that_hold_suitable_devices():
    world = DeviceWorld().gpu_node("n1", 4).pods("small", 2, **own("one")).run().pod("wide", **own("two")).run()
    assert world.pod("urgent", priority=9, **own("two")).evicted() == ["wide"]
    world = DeviceWorld(template("big", ask(1, LARGE))).gpu_node("n1", [{}, {"memory": "80Gi"}])
    world.pod("small", **own("one")).run().pod("large", priority=1, **own("one")).run()
    assert world.pod("urgent", priority=9, **own("big")).evicted() == ["large"]


def test_a_gang_preempts_for_devices_on_several_nodes():
    world = DeviceWorld().gpu_node("n1", 2).gpu_node("n2", 2).pods("slow", 4, **own("one")).run()
    world.pods("job", 3, priority=9, gang=("job", 3), **own("one"))
    assert world.count("job", "slow") == [3, 1]


def test_devices_count_toward_a_max_and_a_shared_claim_once():
    world = DeviceWorld(claim("shared")).queue("team", max={GPUS: "2"}).gpu_node("n1", 4)
    world.pods("sharer", 3, queue="team", **using("shared")).run().pods("single", 2, queue="team", **own("one"))
    assert world.count("sharer", "single") == [3, 1]
    assert world.why("single-1").startswith("QueueLimit")
    assert world.delete("sharer-0", "sharer-1").count("single") == 1
    assert world.delete("sharer-2").count("single") == 2


@pytest.mark.parametrize(("wanted", "given"), [([ask(3), ask(2)], 2), (ask("All"), 0)])
def test_a_request_of_no_fixed_size_stays_within_a_max(wanted, given):
    world = DeviceWorld(claim("c", wanted)).queue("team", max={GPUS: "2"}).gpu_node("n1", 4)
    assert len(world.pod("web", queue="team", **using("c")).devices("c")) == given


def test_a_queue_takes_its_guaranteed_devices_back():
    world = DeviceWorld().queue("owner", guaranteed={GPUS: "1"}).queue("guest").gpu_node("n1", 2)
    world.pods("guest", 2, queue="guest", **own("one")).run().pods("owner", 2, queue="owner", **own("one"))
    assert world.count("owner", "guest") == [1, 1]


def test_a_class_has_as_much_capacity_as_it_has_devices():
    world = DeviceWorld().gpu_node("n1", 3).gpu_node("n2", 2)
    capacity = world.engine.cluster.nodes.capacity
    assert capacity[GPUS] == 5
    world.gpu_node("n1", [{"memory": "80Gi"}])
    assert capacity[GPUS] == 3
    world.add(device_class("gpu", LARGE))
    assert capacity[GPUS] == 1
    world.remove("DeviceClass.resource.k8s.io", ("", "gpu"))
    assert GPUS not in capacity


def test_devices_are_packed_so_that_whole_nodes_stay_free():
    world = DeviceWorld().gpu_node("n1", 2).gpu_node("n2", 2).pods("web", 2, **own("one"))
    assert set(world.placed().values()) == {"n1"}


def test_the_pods_of_one_template_fail_in_one_attempt():
    world = DeviceWorld().gpu_node("n1", 1).pods("web", 30, **own("two"))
    assert world.run().engine.attempts == 1
    assert "without suitable devices" in world.why("web-29")
