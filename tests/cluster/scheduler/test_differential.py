"""Random clusters and pods: the engine and the real kube-scheduler must find the same nodes feasible.

kube-scheduler hands the nodes that pass all its filters to an extender. This one notes them and refuses them all, so
no pod is ever placed and every pod is judged against the same cluster.
"""

import random

import pytest
import yaml

from schedpolicy.engine.config import Config
from schedpolicy.engine.core import KINDS, Engine
from schedpolicy.kube.paths import path
from tests.cluster.harness import eventually
from tests.cluster.scheduler.generator import Generator
from tests.cluster.scheduler.servers import Extender
from tests.cluster.scheduler.stage import scheduled_condition

PROBES = 200


def engine_of(client):
    engine = Engine(Config())
    for kind in KINDS:
        for found in client.items(path(kind)) if kind != "PodGroup" else ():
            engine.update(kind, found)
    return engine


def feasible_for_kube_scheduler(stage, probes):
    """By each pod's name: the nodes that pass the filters, and the pod's message."""
    names, namespaces = ({probe["metadata"][field] for probe in probes} for field in ("name", "namespace"))

    def judged():
        pods = [found for namespace in namespaces for found in stage.list("Pod", namespace)]
        conditions = {found["metadata"]["name"]: scheduled_condition(found) for found in pods}
        return all(conditions[name] for name in names) and conditions

    with Extender(stage.client) as extender:
        entry = {"urlPrefix": extender.url, "filterVerb": "refuse", "nodeCacheCapable": True}
        stage.plane.start_kube_scheduler({"extenders": [entry], "clientConnection": {"qps": 5000, "burst": 5000}})
        conditions = eventually(judged, 60)

    def passed(name):
        return sorted(node for body in extender.asked("refuse", name)[-1:] for node in body["NodeNames"])

    return {name: (passed(name), conditions[name]["message"]) for name in names}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 12))])
def test_the_engine_and_kube_scheduler_agree_on_feasible_nodes(stage, seed):
    generator = Generator(random.Random(seed), stage)
    generator.add_cluster()
    probes = [stage.create(generator.pod(f"probe-{index}")) for index in range(PROBES)]
    verdicts = feasible_for_kube_scheduler(stage, probes)
    engine, sizes = engine_of(stage.client), []
    for probe in probes:
        name = probe["metadata"]["name"]
        theirs, message = verdicts[name]
        ours = engine.feasible_nodes(probe | {"spec": probe["spec"] | {"schedulerName": "schedpolicy"}})
        shown = {
            "labels": probe["metadata"].get("labels"),
            "namespace": probe["metadata"]["namespace"],
            **probe["spec"],
        }
        assert sorted(ours) == theirs, f"{name}: {message}\n{yaml.safe_dump(shown)}"
        sizes.append(len(theirs))
    assert len(set(sizes)) >= 5, "the pods do not tell the nodes apart"
