"""Random runs with claims, in which writes fail, land late or in part, watches lag, and the scheduler is killed."""

from random import Random

import pytest

from schedpolicy.engine.core import Engine
from schedpolicy.engine.decisions import Bind, Evict, Prepare
from schedpolicy.engine.kinds import RESOURCE_SLICE
from schedpolicy.simulator.cluster import is_finished, is_running, merge
from schedpolicy.simulator.resource_claims import CLAIMS
from tests.engine.devices import (
    DRIVER,
    EXTENDED,
    GPUS,
    DeviceWorld,
    ask,
    card,
    claim,
    device_class,
    given_twice,
    own,
    part,
    partitioned,
    resource_slice,
    results,
    shareable,
    taint_rule,
    template,
    using,
)
from tests.engine.test_lag import LaggingEngine
from tests.engine.world import World

MAX = 4


class Faulty(DeviceWorld):
    """With `newer`, it also has partitions, shared devices, taints and extended resources."""

    def __init__(self, rng, newer=False):
        self.rng, self.haste, self.faults, self.late = rng, 0.7, 0.2, []
        super().__init__(
            template("pair", [ask(2), ask()], constraints=[{"matchAttribute": f"{DRIVER}/link"}]),
            claim("shared-0"),
            claim("shared-1", ask(2)),
            resource_slice("fabric", [{"link": "a"}] * rng.randrange(2), allNodes=True),
        )
        self.queue("capped", max={GPUS: str(MAX)}).queue("sure", guaranteed={GPUS: "2"})
        for index in range(3):
            self.gpu_node(f"n{index}", [{"link": rng.choice("ab")} for _ in range(rng.randint(1, 4))])
        self.wanted = [
            own("one"),
            own("two"),
            own("pair"),
            own("one", "pair"),
            using("shared-0"),
            using("shared-1"),
            {},
        ]
        if newer:
            self.add(device_class(extendedResourceName=EXTENDED), *partitioned("n0", "ab", [*card("a"), *card("b")]))
            self.add(resource_slice("n1", [shareable(), shareable("50Gi"), {}]), template("part", part("30Gi")))
            self.add(template("half", ask(1, f'device.attributes["{DRIVER}"].?slots.orValue(0) == 2')))
            self.add(taint_rule("broken", {"key": "broken", "effect": "NoSchedule"}, pool="n2", device="gpu-0"))
            self.node("plugin", **{EXTENDED: 1})
            extended = [{"requests": {EXTENDED: count}} for count in "112"]
            self.wanted += [own("part"), own("part"), own("half"), own("half"), *extended, extended[0] | own("part")]
        self.newer, self.lingering = newer, True
        self.restart()

    def restart(self):
        self.engine, self.requests = LaggingEngine(self.config), []
        while self.late:  # the Lease outlasts them
            self.write(self.late.pop())
        for kind, objects in self.rng.sample(list(self.objects.items()), len(self.objects)):
            for obj in objects.values():
                Engine.update(self.engine, kind, obj)

    def random_event(self, name):
        rng, roll, pods = self.rng, self.rng.random(), list(self.objects["Pod"])
        if roll < 0.35 or not pods:
            size = rng.choice([1, 1, 2, 3])
            fields = {"priority": rng.choice([0, 1, 5]), "queue": rng.choice([None, "capped", "sure"])}
            fields |= {"gang": rng.choice([None, (name, size)]), "owner": rng.choice([None, name])}
            self.pods(name, size, rng.choice([1, 2]), **fields, **rng.choice(self.wanted))
        elif roll < 0.55:
            self.remove("Pod", rng.choice(pods))
        elif roll < 0.65:
            self.patch("Pod", rng.choice(pods), {"status": {"phase": "Succeeded"}})
        elif roll < 0.7:
            self.patch("Node", ("", f"n{rng.randrange(3)}"), {"spec": {"unschedulable": rng.random() < 0.4}})
        elif roll < 0.76:
            self.patch(CLAIMS, rng.choice(list(self.objects[CLAIMS])), {"metadata": {"labels": {"edit": name}}})
        elif roll < 0.81:
            self.restart()
        else:
            self.clean_up()

    def clean_up(self):
        """Terminating pods go, and so do the reservations that landed after their pod had ended."""
        for key in [key for key, each in self.objects["Pod"].items() if "deletionTimestamp" in each["metadata"]]:
            self.replace(key)
        live = {each["metadata"]["uid"] for each in self.objects["Pod"].values() if not is_finished(each)}
        for key, each in list(self.objects[CLAIMS].items()):
            consumers = each.get("status", {}).get("reservedFor", [])
            if (left := [one for one in consumers if one["uid"] in live]) != consumers:
                self.patch(CLAIMS, key, {"status": {"reservedFor": left} if left else None})

    def step(self):
        rng = self.rng
        self.engine.catch_up(rng, self.haste)
        for decision in self.engine.schedule(self.now, limit=rng.choice([1, 100])):
            if isinstance(decision, Bind | Prepare | Evict):
                self.requests.append(decision)
            else:
                self.carry_out(decision)
        while self.requests and rng.random() < self.haste:
            self.answer(self.requests.pop(rng.randrange(len(self.requests))))
        while self.late and rng.random() < self.haste**4:
            self.write(self.late.pop(0))

    def answer(self, decision):
        fails = self.rng.random() < self.faults
        if isinstance(decision, Prepare):
            self.log.append(decision)
            self.engine.finished(decision, self.now, self.prepare(decision.patches, fails))
            return
        refs = decision.victims if isinstance(decision, Evict) else [decision.pod]
        pods = [self.objects["Pod"].get(ref[:2]) for ref in refs]
        gone = any(not pod or pod["metadata"]["uid"] != ref.uid for pod, ref in zip(pods, refs, strict=True))
        if fails or gone or is_finished(pods[0]):
            self.engine.finished(decision, self.now, "refused")
        else:
            World.carry_out(self, decision)
            self.check()

    def prepare(self, patches, fails):
        versions, last = {}, self.rng.randrange(len(patches)) if fails else None
        for index, patch in enumerate(patches):
            if patch.name in versions and patch.kind == CLAIMS:
                patch = patch._replace(body=merge(patch.body, {"metadata": {"resourceVersion": versions[patch.name]}}))
            if index == last:
                self.rng.choice([self.write, self.late.append, lambda lost: None])(patch)
                return "no answer"
            if not (version := self.write(patch)):
                return "conflict"
            versions[patch.name] = version
        return None

    def write(self, patch):
        """The claim's version afterwards, or None if the patch is refused. One that changes nothing keeps it."""
        stored = self.objects[patch.kind].get(key := (patch.namespace, patch.name))
        if patch.create:
            return (stored or self.put(patch.body))["metadata"]["resourceVersion"]
        if patch.kind == "Pod":
            same = stored and stored["metadata"]["uid"] == patch.body["metadata"]["uid"]
            return same and self.patch("Pod", key, patch.body)["metadata"]["resourceVersion"]
        if not stored or stored["metadata"]["resourceVersion"] != patch.body["metadata"]["resourceVersion"]:
            return None
        if merge(stored, patch.body) != stored:
            assert not (results(stored) and results(patch.body)), "an allocation is overwritten"
            stored = self.patch(CLAIMS, key, patch.body)
            self.check()
        return stored["metadata"]["resourceVersion"]

    def claims_of(self, pod):
        made = [each["resourceClaimName"] for each in pod["status"].get("resourceClaimStatuses", ())]
        names = made or [each["resourceClaimName"] for each in pod["spec"].get("resourceClaims", ())]
        if EXTENDED in pod["spec"]["containers"][0]["resources"]["requests"] and pod["spec"]["nodeName"] != "plugin":
            return [*names, pod["status"]["extendedResourceClaimStatus"]["resourceClaimName"]]
        assert "extendedResourceClaimStatus" not in pod["status"]
        return names

    def check(self):
        claims = self.objects[CLAIMS]
        assert given_twice(claims.values(), self.objects[RESOURCE_SLICE.name].values()) == []
        given = {(each["pool"], each["device"]) for claim in claims.values() for each in results(claim)}
        assert not (self.newer and ("n2", "gpu-0") in given), "a tainted device is allocated"
        queues = {}
        for pod in filter(is_running, self.objects["Pod"].values()):
            for name in self.claims_of(pod):
                held = claims["main", name]
                assert pod["metadata"]["uid"] in [each["uid"] for each in held["status"]["reservedFor"]]
                assert {each["pool"] for each in results(held)} <= {pod["spec"]["nodeName"], "fabric"}
                queues.setdefault(name, set()).add(pod["metadata"]["labels"].get("schedpolicy.dev/queue"))
        assert (
            sum(
                len(results(claims["main", name]))
                for name in queues
                if "shared" not in name and "capped" in queues[name]
            )
            <= MAX
        )


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(6, 60))])
@pytest.mark.parametrize("newer", [False, True])
def test_no_device_or_counter_is_given_twice_and_no_allocation_is_left_without_its_pod(seed, newer):
    world = Faulty(Random(seed), newer)
    for index in range(70):
        world.random_event(f"w{index}")
        world.now += world.rng.choice([0, 0, 1])
        world.step()
    world.haste, world.faults = 1, 0
    for _ in range(25):
        world.clean_up()
        world.run(seconds=30)
    assert any(isinstance(each, Prepare) for each in world.log)
    running = {each["metadata"]["uid"] for each in world.objects["Pod"].values() if is_running(each)}
    for name in world.allocated():
        consumers = {each["uid"] for each in world.claim(name)["status"]["reservedFor"]}
        assert consumers and consumers <= running, name
    before = len(world.log)
    world.restart()
    assert [each for each in world.run(seconds=30).log[before:] if isinstance(each, Bind)] == [], "a pod was forgotten"
