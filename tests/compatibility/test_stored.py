"""What a release's own processes stored, which today's must read whole."""

import yaml

from schedpolicy.api.names import PLACED_IN_ANNOTATION
from schedpolicy.inspection import summary
from tests.compatibility.record import RELEASED
from tests.engine.world import World, node, pod, queue


def test_a_released_summary_says_the_same_when_it_is_read_and_written_again():
    stored = yaml.safe_load((RELEASED / "summary.yaml").read_text())
    world = summary.world_of(stored)
    nodes = {node["name"]: node["labels"] for node in stored["spec"]["nodes"]}
    assert world.summarized_nodes == nodes
    assert summary.summarize(world, "students-a", nodes) == stored["spec"]


def test_a_pod_counts_in_the_queue_that_a_release_placed_it_in():
    relabelled = pod("old", 1, on="n", queue="other", annotations={PLACED_IN_ANNOTATION: "its-uid/placed"})
    relabelled["metadata"]["uid"] = "its-uid"
    world = World(node("n"), queue("placed", max={"cpu": "1"}), queue("other", max={"cpu": "1"}), relabelled)
    world.pod("in-placed", 1, queue="placed").pod("in-other", 1, queue="other").run()
    assert [world.get(name)["spec"].get("nodeName") for name in ("in-placed", "in-other")] == [None, "n"]
