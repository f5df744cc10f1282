"""What another package's plugin can reach."""

import pytest

from schedpolicy.engine import plugins
from tests.engine.acme import Nosy
from tests.engine.world import HOST, START, World, node, pod, queue

pytestmark = pytest.mark.usefixtures("acme")


@pytest.fixture
def seen():
    World(node("a"), queue("team"), pod("web", 1, queue="team", priority=3), plugins=("nosy",)).run()
    return Nosy.seen


def test_it_gets_the_exported_types_with_only_these_names(seen):
    cluster, web, a = seen
    assert list(map(type, seen)) == [plugins.Cluster, plugins.Pod, plugins.Node]
    assert cluster._fields == ("nodes", "unresolved")
    assert [[name for name in dir(each) if name[0] != "_"] for each in (cluster.nodes, web, a)] == [
        ["by_name", "meeting", "size"],
        ["data", "info", "name", "uid"],
        ["info", "name", "pods", "row"],
    ]


def test_the_facts_of_a_pod_and_a_node(seen):
    cluster, web, a = seen
    assert web.info == ("main", {"schedpolicy.dev/queue": "team"}, START, (("cpu", 1000), ("pods", 1)), 3, True, "team")
    assert a.info == ({HOST: "a"}, (), False, {"cpu": 4000, "memory": 16 * 2**30, "pods": 110})
    assert (dict(cluster.nodes.by_name), a.pods) == ({"a": a}, (web,))


def test_it_can_change_nothing(seen):
    cluster, web, a = seen
    for mapping in (cluster.nodes.by_name, web.info.labels, a.info.labels, a.info.allocatable):
        with pytest.raises(TypeError):
            mapping["x"] = 1
    for owner, name in ((cluster, "nodes"), (web, "info"), (a, "row")):
        with pytest.raises(AttributeError):
            setattr(owner, name, None)


def test_it_can_have_a_pod_resolved_again():
    def ticket(seats):
        return {"apiVersion": "example.com/v1", "kind": "Ticket", "metadata": {"name": "all"}, "seats": seats}

    world = World(node("a"), queue("team", max={"example.com/seats": "2"}), ticket(3), plugins=("seats",))
    assert world.pod("web", queue="team").why("web").startswith("QueueLimit")
    assert world.add(ticket(2)).where("web") == "a"
