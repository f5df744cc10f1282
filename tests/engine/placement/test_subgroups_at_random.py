"""Seeded random runs in which most workloads ask for one zone, as a whole or for each pod set."""

from random import Random

import pytest

from schedpolicy.engine.decisions import Bind
from schedpolicy.simulator.cluster import is_running, merge
from tests.engine.chaos import Chaos
from tests.engine.test_properties import churn

POD_SET = "kueue.x-k8s.io/podset-required-topology"


class Zoned(Chaos):
    def create_workload(self):
        rng, name = self.rng, f"z{next(self.names)}"
        if rng.random() < 0.3:
            super().create_workload()
            return
        sizes = [rng.randint(1, 3) for _ in range(rng.randint(1, 3))]
        gang = {"gang": (name, sum(sizes))} if rng.random() < 0.6 else {}
        template = self.random_pod(name, owner=name, annotations={POD_SET: "zone"}, **gang)
        for place, size in enumerate(sizes):
            for index in range(size):
                marks = {"kueue.x-k8s.io/podset-group-name": f"{name}-{place}"}
                self.put(merge(template, {"metadata": {"name": f"{name}-{place}-{index}", "annotations": marks}}))

    def zone(self, node):
        return self.objects["Node"].get(("", node), {"metadata": {"labels": {}}})["metadata"]["labels"].get("zone")

    def carry_out(self, decision):
        if isinstance(decision, Bind) and decision.pod.name.startswith("z"):
            pod_set = decision.pod.name.rpartition("-")[0] + "-"
            mates = [each for each in self.ours() if is_running(each) and each["metadata"]["name"].startswith(pod_set)]
            zones = {self.zone(each["spec"]["nodeName"]) for each in mates} - {None}
            assert self.zone(decision.node) in (zones or set("abc"))  # a node's label may have changed since
        super().carry_out(decision)


@pytest.mark.parametrize("seed", range(8))
def test_a_pod_set_never_leaves_its_zone_and_no_wake_up_is_missed(seed):
    world = Zoned(Random(seed), chance=0.04)
    for _ in churn(world, 40):
        world.check_counts()
        world.check_nothing_was_missed()
    assert any(each.pod.name.startswith("z") for each in world.decisions(Bind))
