"""Tainted devices, partitions, and devices whose capacity several claims share."""

import pytest

from schedpolicy.engine.kinds import DEVICE_TAINT_RULE, Unavailable
from tests.engine.devices import (
    DRIVER,
    DeviceWorld,
    ask,
    attribute,
    card,
    claim,
    own,
    part,
    partition,
    partitioned,
    resource_slice,
    results,
    shareable,
    taint_rule,
    template,
    using,
)
from tests.engine.world import expression

BROKEN = {"key": "broken", "value": "fan", "effect": "NoExecute"}
HALF, WHOLE = (
    template(name, ask(1, f"{attribute('slots')} == {slots}")) for name, slots in (("half", 2), ("whole", 4))
)


@pytest.mark.parametrize("by_rule", [False, True])
@pytest.mark.parametrize(
    ("toleration", "given"),
    [
        ({"key": "broken", "operator": "Equal", "value": "fan", "effect": "NoExecute", "tolerationSeconds": 30}, True),
        ({"operator": "Exists"}, True),
        ({"key": "broken", "operator": "Equal", "value": "pump"}, False),
        ({"key": "broken", "operator": "Exists", "effect": "NoSchedule"}, False),
    ],
)
def test_a_tainted_device_needs_a_toleration_which_the_allocation_repeats(by_rule, toleration, given):
    world = DeviceWorld(claim("c", ask(tolerations=[toleration])), *[taint_rule("rule", BROKEN)] * by_rule)
    world.gpu_node("n1", [{"fields": {"taints": [] if by_rule else [BROKEN]}}]).pod("web", **using("c"))
    assert [each["tolerations"] for each in results(world.claim("c"))] == [[toleration]] * given
    assert given or 'Suitable devices have the untolerated taint "broken=fan:NoExecute"' in world.why("web")


@pytest.mark.parametrize(
    ("selector", "effect", "left"),
    [
        ({"driver": DRIVER, "pool": "n1"}, "NoSchedule", 2),
        ({"device": "gpu-1"}, "NoSchedule", 2),
        ({"pool": "n2", "device": "gpu-1"}, "NoExecute", 3),
        ({"driver": "other.example.com"}, "NoSchedule", 4),
        ({"deviceClassName": "gpu", "selectors": [{"cel": {"expression": attribute("old")}}]}, "NoSchedule", 3),
        ({"deviceClassName": "missing"}, "NoSchedule", 4),
        ({}, "None", 4),
        ({}, "NoSchedule", 0),
    ],
)
def test_a_rule_taints_the_devices_that_it_selects_until_it_is_deleted(selector, effect, left):
    world = DeviceWorld(taint_rule("rule", {"key": "drain", "effect": effect}, **selector))
    world.gpu_node("n1", [{"old": True}, {}]).gpu_node("n2", 2).pods("web", 4, **own("one"))
    assert world.count("web") == left
    world.remove(DEVICE_TAINT_RULE.name, ("", "rule"))
    assert world.count("web") == 4


def test_a_rule_without_a_selector_taints_no_device():
    rule = taint_rule("rule", BROKEN)
    del rule["spec"]["deviceSelector"]
    assert DeviceWorld(rule).gpu_node("n1", 1).pod("web", **own("one")).count("web") == 1


@pytest.mark.parametrize(("cause", "placed"), [(Unavailable.NOT_INSTALLED, 1), (Unavailable.FORBIDDEN, 0)])
def test_no_device_is_allocated_while_there_may_be_rules_that_cannot_be_read(cause, placed):
    world = DeviceWorld().gpu_node("n1", 1).pod("web", **own("one"))
    world.engine.set_availability(DEVICE_TAINT_RULE.name, cause)
    assert world.count("web") == placed


def test_partitions_share_their_cards_counters():
    world = DeviceWorld(HALF, WHOLE, *partitioned("n1", "a", card("a"))).node("n1").pods("half", 2, **own("half")).run()
    assert "too few free devices" in world.pod("whole", **own("whole")).why("whole")
    assert world.delete("half-0").count("whole") == 0
    assert world.delete("half-1").devices("whole.whole") == ["n1/a-whole"]
    assert world.pod("late", **own("half")).count("late") == 0


def test_the_search_gives_back_the_counters_of_a_choice_that_leads_nowhere():
    world = DeviceWorld(claim("c", ask(2)), *partitioned("n1", "a", card("a"))).node("n1").pod("web", **using("c"))
    assert world.devices("c") == ["n1/a-left", "n1/a-right"]


def test_preemption_frees_the_counters_of_one_card():
    world = DeviceWorld(HALF, WHOLE, *partitioned("n1", "ab", [*card("a"), *card("b")])).node("n1")
    for index in range(4):
        world.pod(f"half-{index}", priority=20 * (index == 0), **own("half")).run()
    world.lingering = True
    assert world.pod("urgent", priority=9, **own("whole")).evicted() == ["half-2", "half-3"]
    world.pod("rival", **own("half")).delete("half-2")
    assert world.count("rival", "urgent") == [0, 0]
    assert world.delete("half-3").devices("urgent.whole") == ["n1/b-whole"]


def test_devices_that_span_nodes_compete_with_those_of_each_node():
    both = {"nodeSelectorTerms": [{"matchExpressions": [expression("rack", "In", "a")]}]}
    devices = [partition("n1", "host", 2), partition("n2", "host", 2), partition("both", "host", 4)]
    for each, reach in zip(devices, [{"nodeName": "n1"}, {"nodeName": "n2"}, {"nodeSelector": both}], strict=True):
        each["fields"] |= reach
    world = DeviceWorld(HALF, WHOLE, *partitioned("rack", ["host"], devices, perDeviceNodeSelection=True)).node("n0")
    world.node("n1", labels={"rack": "a"}).node("n2", labels={"rack": "a"}).pod("wide", **own("whole"))
    assert world.claim("wide.whole")["status"]["allocation"]["nodeSelector"] == both
    assert world.pods("half", 3, **own("half")).count("half") == 0
    assert sorted(world.delete("wide").placed().values()) == ["n1", "n2"]


def test_a_pool_whose_device_names_no_counter_gives_nothing():
    world = DeviceWorld(*partitioned("n1", "a", [*card("b"), {}])).node("n1").pod("web", **own("one"))
    assert "in a pool that lacks a counter that one of its devices uses" in world.why("web")


def test_claims_share_a_device_until_its_capacity_is_used_up():
    world = DeviceWorld(template("part", part("30Gi"))).gpu_node("n1", [shareable()]).pods("web", 3, **own("part"))
    assert "too few free devices" in world.why("web-2")
    first, second = (results(world.claim(f"web-{index}.part"))[0] for index in range(2))
    assert first["consumedCapacity"] == {"memory": "30Gi"} and first["shareID"] != second["shareID"]
    assert world.restart().count("web") == 2
    assert world.delete("web-0").where("web-2") == "n1"


RANGE = {"default": "20Gi", "validRange": {"min": "10Gi", "max": "40Gi", "step": "10Gi"}}


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        ({}, None, "80Gi"),
        ({}, "1500m", "1500m"),
        ({}, "81Gi", None),
        ({}, "-1Gi", None),
        (RANGE, None, "20Gi"),
        (RANGE, "1Gi", "10Gi"),
        (RANGE, "21Gi", "30Gi"),
        (RANGE, "41Gi", None),
        ({"default": "8Gi", "validValues": ["8Gi", "32Gi"]}, "9Gi", "32Gi"),
        ({"default": "8Gi", "validValues": ["8Gi", "32Gi"]}, "33Gi", None),
    ],
)
def test_a_request_is_rounded_up_by_the_devices_policy(policy, asked, consumed):
    world = DeviceWorld(claim("c", part(asked) if asked else ask())).gpu_node("n1", [shareable(**policy)])
    given = results(world.pod("web", **using("c")).claim("c"))
    assert [each["consumedCapacity"]["memory"] for each in given] == ([consumed] if consumed else [])


def test_a_capacity_request_only_filters_devices_that_are_not_shared():
    world = DeviceWorld(template("part", part("30Gi"))).gpu_node("n1", [{}, {"memory": "80Gi"}])
    assert world.pods("web", 2, **own("part")).count("web") == 1
    assert results(world.claim("web-0.part")) == [{"request": "r0", "driver": DRIVER, "pool": "n1", "device": "gpu-1"}]


@pytest.mark.parametrize(("constraints", "given"), [([], [0, 0]), ([{"distinctAttribute": f"{DRIVER}/port"}], [0, 2])])
def test_two_requests_share_a_device_unless_they_must_be_distinct(constraints, given):
    world = DeviceWorld(claim("c", part("1Gi"), part("1Gi"), constraints=constraints))
    world.gpu_node("n1", [shareable() | {"port": port} for port in "aab"]).pod("web", **using("c"))
    assert world.devices("c") == [f"n1/gpu-{index}" for index in given]


def test_a_shared_partition_uses_its_counters_once():
    shared = partition("a-left", "a", 2)
    shared["fields"] |= shareable()["fields"]
    world = DeviceWorld(template("part", part("20Gi", 1, "device.allowMultipleAllocations")), HALF).node("n1")
    world.add(*partitioned("n1", "a", [shared, partition("a-right", "a", 2)])).pods("web", 3, **own("part")).run()
    assert world.pod("other", **own("half")).count("web", "other") == [3, 1]


def test_preemption_takes_only_as_many_shares_as_it_needs():
    world = DeviceWorld(template("part", part("20Gi")), template("large", part("40Gi")))
    world.add(resource_slice("n1", [shareable()])).node("n1").pods("low", 4, **own("part")).run()
    assert len(world.pod("urgent", priority=9, **own("large")).evicted()) == 2
    assert world.count("urgent") == 1
