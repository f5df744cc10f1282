"""Device taints, partitions, consumable capacity and extended resources, on a control plane that has them turned on."""

import random

import pytest

from schedpolicy.engine.kinds import DEVICE_TAINT_RULE
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.kubelet import Kubelet
from tests.cluster.harness import MINOR, eventually, pod
from tests.cluster.scheduler.conftest import bare_plane
from tests.cluster.scheduler.stage import Stage
from tests.cluster.scheduler.test_devices import assert_agreement
from tests.engine.devices import (
    DRIVER,
    EXTENDED,
    GPUS,
    ask,
    attribute,
    card,
    claim,
    device_class,
    given_twice,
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

GATES = ["DRAConsumableCapacity", "DRADeviceTaints", "DRAExtendedResource", "DRAPartitionableDevices"]
GATES += ["DRADeviceTaintRules"] * (MINOR >= 35)
NODES, PROBES = 10, 50
TAINTS = [{"key": key, "value": value, "effect": "NoSchedule"} for key in ("hot", "old") for value in "ab"]

pytestmark = pytest.mark.skipif(MINOR < 34, reason="resource.k8s.io/v1 is served from Kubernetes 1.34")


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    with bare_plane(tmp_path_factory.mktemp("gated"), feature_gates=dict.fromkeys(GATES, True)) as plane:
        yield plane


@pytest.fixture
def stage(gated):
    with Stage(gated) as stage:
        yield stage


@pytest.fixture
def rules(stage):
    """The kind of the taint rules, in the version that this cluster serves. Its objects are deleted afterwards."""
    versions = (f"resource.k8s.io/{each}" for each in ("v1", *DEVICE_TAINT_RULE.other_versions))
    served = next(each for each in versions if stage.client.find(path(DEVICE_TAINT_RULE.kind, api_version=each)))
    yield DEVICE_TAINT_RULE._replace(api_version=served)
    stage.client.delete(path(DEVICE_TAINT_RULE.kind, api_version=served))


def add_rule(stage, kind, *arguments, **selector):
    rule = taint_rule(*arguments, **selector) | {"apiVersion": kind.api_version}
    stage.client.create(path(kind.kind, api_version=kind.api_version), rule)


def add_partitions(stage, *arguments, **where):
    """Kubernetes 1.34 wants the counters in the slice of their devices, and later versions want them apart."""
    counters, devices = partitioned(*arguments, **where)
    if MINOR == 34:
        devices["spec"]["sharedCounters"] = counters["spec"]["sharedCounters"]
        devices["spec"]["pool"]["resourceSliceCount"] = 1
    for each in [devices] if MINOR == 34 else [counters, devices]:
        stage.create(each)


def hold(stage, pool, device, **fields):
    stage.create(claim(name := f"held-{pool}-{device}", namespace=stage.namespace))
    given = {"results": [{"request": "r0", "driver": DRIVER, "pool": pool, "device": device, **fields}]}
    holder = {"apiGroup": "example.com", "resource": "holders", "name": name, "uid": name}
    status = {"allocation": {"devices": given}, "reservedFor": [holder]}
    stage.client.patch(stage.url("ResourceClaim", name, "status"), {"status": status})


# Each of these adds the devices of one node, and returns a function that draws the requests of one claim.


def taints(rng, stage, node, rules):
    devices = [{"fields": {"taints": rng.sample(TAINTS, rng.choice([0, 1, 1, 2]))}} for _ in range(rng.randint(1, 3))]
    stage.create(resource_slice(node, devices))
    if rng.random() < 0.4:
        add_rule(stage, rules, node, rng.choice(TAINTS), pool=node, **rng.choice([{}, {"device": "gpu-0"}]))

    def toleration():
        taint = rng.choice(TAINTS)
        exists = {"key": taint["key"], "operator": "Exists"}
        return rng.choice([taint, exists, exists | {"effect": "NoExecute"}])

    return lambda: [ask(rng.choice([1, 1, 2, "All"]), tolerations=[toleration() for _ in range(rng.randrange(4))])]


def partitions(rng, stage, node, rules):
    devices = [partition(f"p{index}", rng.choice("ab"), rng.choice([1, 2, 2, 3, 4])) for index in range(5)]
    where = {}
    if rng.random() < 0.3:
        where = {"perDeviceNodeSelection": True}
        for each in devices:
            each["fields"]["nodeName"] = rng.choice([node, node, "node-0"])
    add_partitions(stage, node, "ab", devices, **where)
    if rng.random() < 0.6:
        hold(stage, node, "p0")

    def one():
        return ask(rng.choice([1, 1, 2]), f"{attribute('slots')} {rng.choice(['==', '>='])} {rng.randint(1, 4)}")

    return lambda: [one() for _ in range(rng.choice([1, 2]))]


def capacity(rng, stage, node, rules):
    stepped = {"default": "20Gi", "validRange": {"min": "10Gi", "max": "40Gi", "step": "10Gi"}}
    policies = [{}, {}, stepped, {"default": "8Gi", "validValues": ["8Gi", "32Gi"]}]
    devices = [shareable(rng.choice(["40Gi", "80Gi"]), **rng.choice(policies)), rng.choice([{}, shareable("24Gi")])]
    for index, each in enumerate(devices):  # kube-scheduler 1.34 reads the capacity of a slice's first device for all
        described = each | {"name": f"gpu-{index}", "port": rng.choice("ab")}
        stage.create(resource_slice(node, [described], f"{node}-{index}", slices=2))
    if rng.random() < 0.6:
        share = f"00000000-0000-4000-8000-{rng.randrange(10**12):012}"
        hold(stage, node, "gpu-0", shareID=share, consumedCapacity={"memory": rng.choice(["10Gi", "32Gi"])})

    def one():
        selectors = rng.choice([[], [], ["device.allowMultipleAllocations"]]) if MINOR >= 36 else []
        return part(f"{rng.choice([1, 9, 15, 21, 33, 41, 70])}Gi", 1, *selectors) if rng.random() < 0.85 else ask()

    return lambda: [one() for _ in range(rng.choice([1, 2]))]


def extended(rng, stage, node, rules):
    if rng.random() < 0.3:
        room = {EXTENDED: str(rng.randint(1, 3))}
        stage.client.patch(path("Node", None, node, "status"), {"status": {"capacity": room, "allocatable": room}})
    elif rng.random() < 0.9:
        stage.create(resource_slice(node, rng.randint(1, 5)))
        if rng.random() < 0.4:
            hold(stage, node, "gpu-0")
    return lambda: [ask()] * (rng.random() < 0.3)


@pytest.mark.parametrize("feature", [taints, partitions, capacity, extended])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 5))])
def test_the_engine_and_kube_scheduler_agree(stage, rules, feature, seed):
    rng, probes, asked = random.Random(seed), [], {}
    stage.create(device_class(**({"extendedResourceName": EXTENDED} if feature is extended else {})))
    for index in range(NODES):
        stage.add_node(node := f"node-{index}")
        draw = feature(rng, stage, node, rules)
    for name in (f"probe-{index}" for index in range(PROBES)):
        asks, spec = draw(), {}
        apart = feature is capacity and MINOR >= 35 and rng.random() < 0.3  # kube-scheduler 1.34 finds any two distinct
        distinct = [{"distinctAttribute": f"{DRIVER}/port"}] * apart
        if asks:
            stage.create(claim(name, *asks, namespace=stage.namespace, constraints=distinct))
            spec |= using(name)
        if feature is extended:
            limits = ({EXTENDED: str(rng.randint(1, 3))} for _ in range(rng.choice([1, 1, 2])))
            spec["containers"] = [
                {"name": f"c{n}", "image": "pause", "resources": {"limits": each}} for n, each in enumerate(limits)
            ]
        probes.append(stage.create(pod(name, **spec)))
        asked[name] = [asks, distinct, spec]
    assert_agreement(stage, probes, asked, [rules])


def test_the_api_server_takes_what_is_written_and_its_controllers_free_it(stage, rules):
    slots = f'device.attributes["{DRIVER}"].?slots.orValue(0)'
    stage.create(
        device_class("whole", f"{slots} == 0", f"{attribute('kind')} == 'whole'", extendedResourceName=EXTENDED)
    )
    stage.create(device_class())
    stage.add_node("a")
    stage.create(resource_slice("a", [{"kind": "whole"}] * 4 + [shareable() | {"kind": "shared"}]))
    add_partitions(stage, "cards", "x", card("x"), nodeName="a")
    add_rule(stage, rules, "broken", {"key": "broken", "effect": "NoExecute"}, pool="a", device="gpu-0")
    tolerant = ask(of="whole", tolerations=[{"key": "broken", "operator": "Exists", "effect": "NoExecute"}])
    for name, wanted in {"half": ask(1, f"{slots} == 2"), "part": part("30Gi"), "tolerant": tolerant}.items():
        stage.create(template(name, wanted, namespace=stage.namespace))
    kubelet = Kubelet(stage.client).start()
    stage.start()
    initial = [{"name": "first", "image": "pause", "resources": {"limits": {EXTENDED: "1"}}}]
    stage.add_pod("init-0", requests={EXTENDED: "2"}, initContainers=initial)
    stage.bound("init-0")
    stage.add_pods("plain", 2, requests={EXTENDED: "1"})
    eventually(lambda: stage.placed()["plain"] == 1)
    for name, count in {"half": 3, "part": 3, "tolerant": 1}.items():
        stage.add_pods(name, count, "100m", **own(name))
    expected = {"init": 1, "plain": 1, "half": 2, "part": 2, "tolerant": 1}
    eventually(lambda: stage.placed() == expected)
    waiting = next(f"part-{index}" for index in range(3) if not stage.node_of(f"part-{index}"))
    eventually(lambda: "too few free devices" in stage.waits(waiting, "Unschedulable"))
    assert given_twice(stage.list("ResourceClaim"), stage.list("ResourceSlice")) == []

    name = stage.get("Pod", "init-0")["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
    assert len(results(stage.get("ResourceClaim", name))) == 2
    stage.client.delete(stage.url("Pod", "init-0"))
    stage.add_pod("implicit-0", requests={GPUS.replace("gpu", "whole"): "1"})
    eventually(
        lambda: (
            stage.placed() == {**{key: n for key, n in expected.items() if key != "init"}, "plain": 2, "implicit": 1}
        )
    )
    eventually(lambda: stage.send("GET", stage.url("ResourceClaim", name)).status == 404)
    kubelet.stop()
