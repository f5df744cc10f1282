"""Fields that are on by default only after Kubernetes 1.34, written as the API reference describes them."""

import pytest

from schedpolicy.engine.objects.requests import effective_request
from tests.engine.plugins.test_volumes import DRIVER, bound, claim, cluster, obj, storage_class
from tests.engine.world import World, node

INFEASIBLE = {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}


@pytest.mark.parametrize(
    ("status", "millis"),
    [
        ({}, 2000),
        ({"resources": {"requests": {"cpu": "3"}}, "allocatedResources": {"cpu": "2"}}, 3000),
        ({"resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "4"}}, 4000),
        ({"resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "1"}}, 2000),
        ({"resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "1"}} | INFEASIBLE, 1000),
        (INFEASIBLE, 2000),
    ],
)
def test_a_pod_level_resize_counts_as_a_containers_does(status, millis):
    spec = {"containers": [{"resources": {"requests": {"memory": "5"}}}], "resources": {"requests": {"cpu": "2"}}}
    assert dict(effective_request(spec, status)) == {"cpu": millis, "memory": 5, "pods": 1}


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
        (
            {"initContainers": [{"restartPolicyRules": [{"action": "RestartAllContainers"}]}]},
            "RestartAllContainersOnContainerExits",
        ),
        ({"containers": [{"volumeMounts": [{"bindMountOptions": ["noexec"]}]}]}, "VolumeBindMountOptions"),
    ],
)
def test_a_pod_waits_for_a_node_that_declares_its_feature(spec, feature):
    world = World(node("n1"), node("n2")).pod("new", **spec)
    world.pod("old", hostUsers=False, containers=[{"restartPolicyRules": [{"action": "Restart"}]}])
    assert f"2 without the declared feature {feature}" in world.why("new")
    world.patch("Node", ("", "n2"), {"status": {"declaredFeatures": [feature]}})
    assert world.placed() == {"old": "n1", "new": "n2"}


@pytest.mark.parametrize(
    ("objects", "fields"),
    [
        (bound(), {"claims": ["data"]}),
        ([storage_class(provisioner=DRIVER), claim()], {"claims": ["data"]}),
        ([], {"volumes": [{"name": "data", "csi": {"driver": DRIVER}}]}),
    ],
)
def test_a_driver_may_keep_pods_off_the_nodes_that_lack_it(objects, fields):
    assert cluster(*objects, obj("CSIDriver", DRIVER, spec={})).pod("web", **fields).where("web") == "a"
    world = cluster(*objects, obj("CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": True}))
    world.add(obj("CSINode", "a", spec={"drivers": [{"name": "other"}]}))
    assert f"2 without the CSI driver {DRIVER}" in world.pod("web", **fields).why("web")
    assert world.add(obj("CSINode", "b", spec={"drivers": [{"name": DRIVER}]})).where("web") == "b"


@pytest.mark.parametrize(("operator", "place"), [("Gt", "990"), ("Lt", "900")])
def test_tolerations_compare_numbers(operator, place):
    values = ["900", "950", "990", "high"]
    world = World(*(node(each, taints=[{"key": "sla", "value": each, "effect": "NoSchedule"}]) for each in values))
    world.pods("web", 3, 1, tolerations=[{"key": "sla", "operator": operator, "value": "950"}])
    assert list(world.placed().values()) == [place] * 3
