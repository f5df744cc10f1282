import pytest

from schedpolicy.engine.decisions import Bind, Unschedulable
from tests.engine.world import HOST, World, expression, node, pod, spread, term

TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}
SOFT = {"key": "spot", "effect": "PreferNoSchedule"}
WEB, DB = {"app": "web"}, {"app": "db"}


def zones(*more, **config):
    named = {"a1": "a", "a2": "a", "b1": "b"}
    return World(*(node(name, labels={"zone": zone}) for name, zone in named.items()), node("bare"), *more, **config)


def feasible(world, **fields):
    return " ".join(sorted(world.run().engine.feasible_nodes(pod("probe", **fields))))


def in_zone(*values):
    return {"matchExpressions": [expression("zone", "In", *values)]}


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({"nodeSelector": {"zone": "a"}}, "a1 a2"),
        ({"nodes": [in_zone("b"), {"matchFields": [expression("metadata.name", "In", "bare")]}]}, "b1 bare"),
        ({"nodes": [{"matchExpressions": [expression("zone", "NotIn", "a")]}]}, "b1 bare"),
        ({"nodes": [in_zone("a", "b")], "nodeSelector": {HOST: "a2"}}, "a2"),
        ({"nodes": [{}]}, ""),
        ({"nodes": []}, ""),
        ({"near": [term("zone", **DB)]}, "a1 a2"),
        ({"near": [term("zone", **DB), term(HOST, **WEB)]}, ""),
        ({"near": [term("zone", **WEB)], "labels": WEB}, "a1 a2 b1"),
        ({"near": [term("zone", **DB)], "namespace": "other"}, ""),
        ({"near": [term("zone", **DB) | {"namespaces": ["main"]}], "namespace": "other"}, "a1 a2"),
        ({"near": [term("zone", **DB) | {"namespaceSelector": {}}], "namespace": "other"}, "a1 a2"),
        ({"avoid": [term("zone", **DB)]}, "b1 bare"),
        ({"avoid": [{"topologyKey": "zone"}]}, "a1 a2 b1 bare"),
        ({"avoid": [term(HOST)]}, "a2 b1 bare"),
        ({"avoid": [term(HOST, **DB) | {"matchLabelKeys": ["v"]}], "labels": {"v": "1"}}, "a2 b1 bare"),
        ({"avoid": [term(HOST, **DB) | {"matchLabelKeys": ["v"]}], "labels": {"v": "2"}}, "a1 a2 b1 bare"),
        ({"avoid": [term(HOST, **DB) | {"mismatchLabelKeys": ["v"]}], "labels": {"v": "2"}}, "a2 b1 bare"),
        ({"labels": {"noisy": "yes"}}, "b1 bare"),
        ({"topologySpreadConstraints": [spread("zone", labels=DB)], "labels": DB}, "b1"),
        ({"topologySpreadConstraints": [spread("zone", labels=DB)]}, "a1 a2 b1"),
        ({"topologySpreadConstraints": [spread("zone", labels=DB)], "labels": DB, "nodes": [in_zone("a")]}, "a1 a2"),
        (
            {
                "topologySpreadConstraints": [spread("zone", labels=DB, minDomains=2)],
                "labels": DB,
                "nodes": [in_zone("a")],
            },
            "",
        ),
        (
            {"topologySpreadConstraints": [spread("zone", labels=DB, matchLabelKeys=["v"])], "labels": DB | {"v": "2"}},
            "a1 a2 b1",
        ),
        ({"ports": [{"hostPort": 80}]}, "a2 b1 bare"),
        ({"ports": [{"hostPort": 80, "hostIP": "10.0.0.1"}]}, "a2 b1 bare"),
        ({"ports": [{"hostPort": 80, "hostIP": "10.0.0.2"}, {"hostPort": 80, "protocol": "UDP"}]}, "a1 a2 b1 bare"),
        ({"initContainers": [{"ports": [{"hostPort": 80}], "restartPolicy": "Always"}]}, "a2 b1 bare"),
        ({"initContainers": [{"ports": [{"hostPort": 80}]}]}, "a1 a2 b1 bare"),
    ],
)
def test_filters(fields, nodes):
    ports = [{"hostPort": 80, "hostIP": "10.0.0.1"}]
    world = zones().pod("db", on="a1", labels=DB | {"v": "1"}, ports=ports, avoid=[term("zone", noisy="yes")])
    assert feasible(world, **fields) == nodes


@pytest.mark.parametrize(
    ("toleration", "nodes"),
    [
        (TAINT, "soft tainted"),
        (TAINT | {"value": "b"}, "soft"),
        ({"key": "team", "operator": "Exists"}, "evicting soft tainted"),
        ({"operator": "Exists", "effect": "NoSchedule"}, "cordoned soft tainted"),
    ],
)
def test_taints_and_cordons(toleration, nodes):
    world = World(node("tainted", taints=[TAINT]), node("evicting", taints=[TAINT | {"effect": "NoExecute"}]))
    world.node("soft", taints=[SOFT]).node("cordoned", unschedulable=True)
    assert feasible(world, tolerations=[toleration]) == nodes


def test_a_namespaces_new_label_wakes_a_pod_that_selects_it():
    world = zones().pod("db", on="b1", namespace="other", labels=DB)
    world.pod("web", near=[term("zone", **DB) | {"namespaceSelector": {"matchLabels": {"x": "1"}}}])
    assert world.where("web") is None
    assert world.add({"kind": "Namespace", "metadata": {"name": "other", "labels": {"x": "1"}}}).where("web") == "b1"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "idle"),
        ({"prefer_nodes": [(1, in_zone("spot"))]}, "spot"),
        ({"prefer_nodes": [(30, in_zone("spot", "busy")), (20, in_zone("busy")), (40, in_zone("idle"))]}, "busy"),
        ({"prefer_nodes": [(100, in_zone("full"))]}, "idle"),
        ({"prefer_near": [(30, term(HOST, **DB))], "prefer_nodes": [(20, in_zone("idle"))]}, "busy"),
        ({"prefer_near": [(30, term(HOST, **DB))], "prefer_nodes": [(50, in_zone("idle"))]}, "idle"),
        ({"prefer_avoid": [(1, term(HOST, **WEB))]}, "busy"),
        ({"prefer_avoid": [(1, term(HOST))]}, "spot"),
        ({"topologySpreadConstraints": [spread("zone", when="ScheduleAnyway")]}, "busy"),
        ({"tolerations": [SOFT]}, "spot"),
    ],
)
def test_preferences_then_soft_taints_then_soft_spread_then_the_node_order(fields, expected):
    world = World(*(node(name, labels={"zone": name}) for name in ("busy", "full", "idle")))
    world.node("spot", labels={"zone": "spot"}, taints=[SOFT])
    world.pods("db", 2, 1, on="busy", labels=DB).pod("hog", 4, on="full").pod("web", on="idle", labels=WEB)
    assert world.pod("new", 1, **fields).where("new") == expected


def test_replicas_that_prefer_to_avoid_each_other_stay_even():
    world = World(node("large", 64), node("small")).pods("web", 6, 1, labels=WEB, prefer_avoid=[(1, term(HOST, **WEB))])
    assert sorted(world.placed().values()) == ["large"] * 3 + ["small"] * 3


@pytest.mark.parametrize(("order", "used"), [("auto", 4), ("spread", 4), ("pack", 1)])
@pytest.mark.parametrize("cpu", [None, 1])
def test_the_node_order(order, used, cpu):
    assert len(set(zones(node_order=order).pods("web", 4, cpu).placed().values())) == used


def test_the_message_counts_nodes_by_cause():
    world = World(node("n1", taints=[TAINT]), node("n2", unschedulable=True), node("n3", 1), node("n4", 1, pods=0))
    assert world.pod("web", 2).why("web") == (
        "Unschedulable: 0/4 nodes are available: 2 with insufficient cpu, 1 cordoned, "
        "1 with the untolerated taint team=a:NoSchedule, 1 at the limit of pods"
    )


def test_gated_pods_and_other_schedulers_pods_are_left_alone():
    world = zones().pod("gated", schedulingGates=[{"name": "x"}]).pod("foreign", schedulerName="other")
    assert world.run().log == []
    assert world.change("gated", {"spec": {"schedulingGates": None}}).where("gated")


@pytest.mark.parametrize("end", [World.delete, World.finish, lambda world, name: world.finish(name, "Failed")])
def test_any_schedulers_pod_counts_until_it_has_ended(end):
    world = World().pod("old", 4, on="n1", schedulerName="other").node("n1").pod("web", 1)
    assert world.terminate("old").where("web") is None
    assert end(world, "old").where("web") == "n1"


def test_a_node_that_comes_back_still_has_its_pods():
    world = World(node("n1")).pod("old", 4, on="n1")
    world.remove("Node", ("", "n1"))
    assert "no nodes" in world.pod("web", 1).why("web")
    assert "insufficient cpu" in world.node("n1").why("web")


def test_pods_that_differ_only_in_labels_are_told_apart_by_anti_affinity():
    world = World(node("n1")).pod("db", on="n1", avoid=[term(HOST, noisy="yes")])
    assert set(world.pod("a", labels={"noisy": "yes"}).pod("b", labels={"noisy": "no"}).placed()) == {"db", "b"}


def test_a_class_of_pods_fails_in_one_attempt():
    world = World(node("n1", 1))
    assert world.attempts_after(lambda: [world.pod(f"j{i}", 2, labels={"job": str(i)}) for i in range(100)]) == 1
    assert len(world.decisions(Unschedulable)) == 100


@pytest.mark.parametrize(
    "event",
    [
        lambda world: world.delete("elsewhere"),
        lambda world: world.delete("tiny"),
        lambda world: world.pod("another", on="n1"),
        lambda world: world.change("web", {"metadata": {"annotations": {"note": "x"}}}),
        lambda world: world.patch("Node", ("", "n1"), {"status": {"conditions": [{"type": "Ready"}]}}),
        lambda world: world.patch("SchedulingQueue", ("", "team"), {"status": {"pendingPods": 1}}),
        lambda world: world.run(seconds=3600),
    ],
)
def test_a_pod_is_not_tried_again_for_what_cannot_help(event):
    world = World(node("n1"), node("n2", taints=[TAINT])).queue("team").pod("elsewhere", 4, on="n2")
    world.pod("hog", 3, on="n1").pod("tiny", 1, on="n1").pod("web", 2)
    assert world.attempts_after(lambda: event(world)) == 0
    assert world.engine.next_deadline() is None


def test_room_that_the_first_pod_takes_is_not_tried_for_the_others():
    world = World(node("n1", 1)).pod("old", 1, on="n1")
    world.add(*(pod(f"new-{size}", f"{size}m") for size in range(600, 650)))
    assert world.attempts_after(lambda: world.delete("old")) == 1


def test_a_failed_bind_frees_its_room_and_is_retried_with_backoff():
    world = World(node("n1"))
    world.failing_binds = {"web"}
    assert world.pod("web", 4).why("web") == "SchedulerError: binding to node n1 failed: the API server said no"
    assert len(world.run(seconds=8).decisions(Bind)) == 5
    assert world.pod("other", 4).where("other") == "n1"
    world.failing_binds = set()
    assert world.delete("other").run(seconds=10).where("web") == "n1"


def test_old_news_does_not_undo_a_placement():
    world = World(node("n1")).pod("web", 4)
    unbound = world.get("web")
    world.run().engine.update("Pod", unbound)
    assert world.pod("other", 1).placed() == {"web": "n1"}
    assert len(world.decisions(Bind)) == 1


def test_a_restart_repeats_no_message():
    world = World(node("n1")).pod("web", 5).run()
    assert len(world.restart().decisions(Unschedulable)) == 1


def test_a_relist_forgets_what_is_gone_but_not_its_namesake():
    world = World(node("n1"), node("n2")).pod("old", 4, on="n1").run()
    world.node("n1").engine.retain("Node", {world.objects["Node"]["", "n1"]["metadata"]["uid"]})
    world.engine.retain("Pod", set())
    assert feasible(world, cpu=4) == "n1"


def test_what_cannot_be_read_is_reported_once_and_stops_nothing():
    world = World(node("bad", "lots"), node("n1")).queue("odd", max={"cpu": "x"})
    world.pod("broken", "1x999").pod("running", "-1", on="n1").pod("queued", queue="odd").pod("web", 1)
    world.node("bad", "lots").change("broken", {"metadata": {"labels": {"a": "b"}}})
    assert [report[:2] for report in world.reported()] == [
        ("Node", "bad"), ("SchedulingQueue", "odd"), ("Pod", "broken"), ("Pod", "running")
    ]  # fmt: skip
    assert world.why("broken").startswith(
        "SchedulerError: the scheduler cannot read this pod: '1x999' is not a quantity"
    )
    assert world.why("queued") == 'QueueNotFound: queue "odd" is not valid (see its Events)'
    assert world.where("web") == "n1"
    assert world.queue("odd").where("queued") == "n1"
