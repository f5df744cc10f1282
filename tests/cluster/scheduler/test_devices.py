"""Device claims on the real API server: beside kube-scheduler, and when the scheduler dies half-way."""

import random

import pytest
import yaml

from schedpolicy.engine.kinds import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from schedpolicy.kube.paths import path
from tests.cluster.harness import MINOR, eventually, pod
from tests.cluster.scheduler.test_differential import engine_of, feasible_for_kube_scheduler
from tests.cluster.scheduler.test_faults import SHORT_LEASE, hold_binds
from tests.engine.devices import (
    DRIVER,
    ask,
    attribute,
    claim,
    device_class,
    given_twice,
    own,
    resource_slice,
    results,
    template,
    using,
)

NODES, PROBES = 12, 120
MEMORY = f'device.capacity["{DRIVER}"].memory'
SELECTORS = [
    f'{attribute("model")} == "a"',
    f'{attribute("model")} in ["b", "c"]',
    f"{attribute('numa')} > 0",
    f'{MEMORY}.compareTo(quantity("32Gi")) >= 0',
    f'{MEMORY}.isLessThan(quantity("0.05Ti"))',
    f'{attribute("firmware")}.isGreaterThan(semver("1.2.0"))',
    f'device.attributes["{DRIVER}"].?ecc.orValue(false)',
    f'cel.bind(gpu, device.attributes["{DRIVER}"], "ecc" in gpu && gpu.numa == 0)',
    '!has(device.attributes["other.example.com"].model)',
]

pytestmark = pytest.mark.skipif(MINOR < 34, reason="resource.k8s.io/v1 is served from Kubernetes 1.34")


def random_devices(rng, most):
    return [
        {"model": rng.choice("aabc"), "numa": rng.randrange(2), "memory": rng.choice(["16Gi", "32Gi", "80Gi"])}
        | {"firmware": rng.choice(["1.0.0", "1.2.0", "1.10.0"])}
        | rng.choice([{}, {"ecc": True}, {"ecc": False}])
        for _ in range(rng.randint(1, most))
    ]


def add_inventory(rng, stage):
    """Returns the names of the claims that are allocated already."""
    stage.create(device_class())
    stage.create(device_class("large", f'device.driver == "{DRIVER}"', SELECTORS[3]))
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r0"]}]}]}
    stage.create(resource_slice("rack", random_devices(rng, 2), nodeSelector=rack))
    allocated = []
    for index in range(NODES):
        stage.add_node(node := f"node-{index}", {"rack": f"r{index % 3}"})
        if rng.random() < 0.15:
            continue
        if rng.random() < 0.3:
            stage.create(resource_slice(node, random_devices(rng, 6), name=f"{node}-old"))
        stage.create(resource_slice(node, random_devices(rng, 5), generation=2))
        if rng.random() < 0.4:
            allocated.append(name := f"held-{index}")
            stage.create(claim(name, namespace=stage.namespace))
            here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            given = {"results": [{"request": "r0", "driver": DRIVER, "pool": node, "device": "gpu-0"}]}
            status = {
                "allocation": {"devices": given, "nodeSelector": {"nodeSelectorTerms": [here]}},
                "reservedFor": [{"apiGroup": "example.com", "resource": "holders", "name": name, "uid": name}],
            }
            stage.client.patch(stage.url("ResourceClaim", name, "status"), {"status": status})
    return allocated


def random_claim(rng, name, namespace):
    # On one node whose `All` devices break a constraint, kube-scheduler gives the pod up for every node.
    constrained = rng.random() < 0.3

    def one(*counts):
        counts = [count for count in counts if not (constrained and count == "All")]
        chosen = rng.sample(SELECTORS, rng.choice([0, 0, 1, 1, 2]))
        return ask(rng.choice(counts), *chosen, of=rng.choice(["gpu", "gpu", "large"]))

    asks = [
        [one(2, 3, "All"), one(1, 2)] if rng.random() < 0.25 else one(1, 1, 1, 2, 3, "All")
        for _ in range(rng.choice([1, 1, 2]))
    ]
    shared = [{"matchAttribute": f"{DRIVER}/{rng.choice(['numa', 'model', 'ecc'])}"}]
    return claim(name, *asks, namespace=namespace, **({"constraints": shared} if constrained else {}))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 8))])
def test_the_engine_and_kube_scheduler_agree_on_the_nodes_that_have_devices(stage, seed):
    rng = random.Random(seed)
    allocated, probes, asked = add_inventory(rng, stage), [], {}
    for index in range(PROBES):
        made = [random_claim(rng, f"claim-{index}-{n}", stage.namespace) for n in range(rng.choice([1, 1, 2]))]
        names = [stage.create(each)["metadata"]["name"] for each in made]
        names += rng.sample(allocated, 1) if allocated and rng.random() < 0.1 else []
        probes.append(stage.create(pod(name := f"probe-{index}", **using(*names))))
        asked[name] = {"claims": names, "specs": [each["spec"] for each in made]}
    assert_agreement(stage, probes, asked)


def assert_agreement(stage, probes, asked, more_kinds=()):
    """Both schedulers find the same nodes feasible for each probe. `asked` describes the probes, by name."""
    verdicts = feasible_for_kube_scheduler(stage, probes)
    engine = engine_of(stage.client)
    for probe in probes:
        engine.update("Pod", probe | {"spec": probe["spec"] | {"schedulerName": "schedpolicy"}})
    engine.stand_by()
    for kind in (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM, *more_kinds):
        for found in stage.client.items(path(kind.kind, api_version=kind.api_version)):
            engine.update(kind.name, found)
    for probe in probes:
        name = probe["metadata"]["name"]
        theirs, message = verdicts[name]
        assert sorted(engine.feasible_nodes(probe)) == theirs, f"{name}: {message}\n{yaml.safe_dump(asked[name])}"
    assert len({tuple(nodes) for nodes, _ in verdicts.values()}) >= 5, "the pods do not tell the nodes apart"


def test_killed_between_the_allocation_and_the_bind_it_gives_no_device_twice(stage, proxy):
    stage.create(device_class())
    stage.create(template("one", namespace=stage.namespace))
    for node in ("a", "b"):
        stage.add_node(node)
        stage.create(resource_slice(node, 2))
    held, statuses = hold_binds(proxy, after=0)
    leader = stage.start(SHORT_LEASE, via=proxy)
    stage.add_pods("first", 3, **own("one"))
    eventually(lambda: len(held) == 3)
    leader.kill()
    before = {each["metadata"]["name"]: results(each) for each in stage.list("ResourceClaim")}
    assert all(before.values())

    stage.add_pods("second", 3, **own("one"))
    stage.start(SHORT_LEASE)
    eventually(lambda: stage.placed() == {"first": 3, "second": 1})
    proxy.released.set()
    eventually(lambda: len(statuses) == 3)
    claims = {each["metadata"]["name"]: each for each in stage.list("ResourceClaim")}
    assert given_twice(claims.values()) == []
    assert {name: results(claims[name]) for name in before} == before
    for found in stage.list("Pod"):
        [made] = found["status"]["resourceClaimStatuses"]
        pools = [each["pool"] for each in results(claims[made["resourceClaimName"]])]
        assert pools == ([found["spec"]["nodeName"]] if "nodeName" in found["spec"] else [])
