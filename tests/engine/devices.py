"""Shorthand for the objects of dynamic resource allocation. The API server takes them too."""

from collections import Counter

from schedpolicy.api.quantity import exact
from schedpolicy.simulator.resource_claims import CLAIMS
from tests.engine.world import World

API, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
GPUS = "deviceclass.resource.kubernetes.io/gpu"
EXTENDED = "example.com/gpu"


def selectors(*expressions):
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]} if expressions else {}


def attribute(name):
    return f'device.attributes["{DRIVER}"].{name}'


def device_class(name="gpu", *expressions, **spec):
    spec |= selectors(*expressions or [f'device.driver == "{DRIVER}"'])
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def device(name, memory="16Gi", fields=None, **attributes):
    types = {bool: "bool", int: "int", str: "string"}
    typed = {key: {"version" if key == "firmware" else types[type(value)]: value} for key, value in attributes.items()}
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}, **(fields or {})}


def resource_slice(pool, devices, name=None, generation=1, slices=1, driver=DRIVER, **where):
    """`devices` is a number, or the arguments of each. Without `where`, the pool is named after its node."""
    described = [{}] * devices if isinstance(devices, int) else devices
    spec = {
        "driver": driver,
        "pool": {"name": pool, "generation": generation, "resourceSliceCount": slices},
        "devices": [device(**{"name": f"gpu-{index}"} | each) for index, each in enumerate(described)],
    }
    metadata = {"name": name or pool}
    return {
        "apiVersion": API,
        "kind": "ResourceSlice",
        "metadata": metadata,
        "spec": spec | (where or {"nodeName": pool}),
    }


def partition(name, card, slots, **attributes):
    """The arguments of a device that uses so many of a card's slots."""
    consumed = [{"counterSet": card, "counters": {"slots": {"value": str(slots)}}}]
    return {"name": name, "slots": slots, "fields": {"consumesCounters": consumed}, **attributes}


def partitioned(pool, cards, devices, **where):
    """The two slices of a pool whose cards have four slots each."""
    counters = resource_slice(pool, 0, f"{pool}-counters", slices=2, **where)
    counters["spec"]["sharedCounters"] = [{"name": card, "counters": {"slots": {"value": "4"}}} for card in cards]
    return [counters, resource_slice(pool, devices, slices=2, **where)]


def card(name):
    """The partitions of one card: the whole, and two halves."""
    return [partition(f"{name}-{part}", name, slots) for part, slots in (("whole", 4), ("left", 2), ("right", 2))]


def shareable(memory="80Gi", **policy):
    """The arguments of a device that several claims may share."""
    capacity = {"memory": {"value": memory} | ({"requestPolicy": policy} if policy else {})}
    return {"fields": {"allowMultipleAllocations": True, "capacity": capacity}}


def part(memory, *arguments, **fields):
    return ask(*arguments, capacity={"requests": {"memory": memory}}, **fields)


def taint_rule(name, taint, **selector):
    spec = {"deviceSelector": selector, "taint": taint}
    return {
        "apiVersion": "resource.k8s.io/v1alpha3",
        "kind": "DeviceTaintRule",
        "metadata": {"name": name},
        "spec": spec,
    }


def ask(count=1, *expressions, of="gpu", **fields):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": of, **amount, **selectors(*expressions), **fields}


def claim_spec(*asks, **fields):
    """A list among the asks is a `firstAvailable`."""
    requests = [
        {"name": f"r{index}"}
        | (
            {"firstAvailable": [{"name": f"o{rank}", **option} for rank, option in enumerate(each)]}
            if isinstance(each, list)
            else {"exactly": each}
        )
        for index, each in enumerate(asks or [ask()])
    ]
    return {"devices": {"requests": requests, **fields}}


def claim(name, *asks, namespace="main", **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata, "spec": claim_spec(*asks, **fields)}


def template(name, *asks, namespace="main", **fields):
    made = claim(name, *asks, namespace=namespace, **fields)
    return made | {"kind": "ResourceClaimTemplate", "spec": {"spec": made["spec"]}}


def using(*names):
    return {"resourceClaims": [{"name": name, "resourceClaimName": name} for name in names]}


def own(*templates):
    return {"resourceClaims": [{"name": name, "resourceClaimTemplateName": name} for name in templates]}


def results(claim):
    return (claim.get("status", {}).get("allocation") or {}).get("devices", {}).get("results", [])


def given_twice(claims, slices=()):
    """The devices that two claims have, and with the slices, each counter and capacity that the claims overdraw."""
    whole, shared, left = Counter(), set(), Counter()
    for each in (result for claim in claims for result in results(claim) if not result.get("adminAccess")):
        name = each["pool"], each["device"]
        shared.add(name) if "shareID" in each else whole.update([name])
        left.subtract({(*name, key): exact(amount) for key, amount in each.get("consumedCapacity", {}).items()})
    for spec in (each["spec"] for each in slices):
        pool = spec["pool"]["name"]
        for each in spec.get("sharedCounters", ()):
            left.update({(pool, each["name"], key): exact(one["value"]) for key, one in each["counters"].items()})
        for found in spec.get("devices", ()):
            name = pool, found["name"]
            left.update({(*name, key): exact(one["value"]) for key, one in found["capacity"].items()})
            for each in found.get("consumesCounters", ()) if name in whole or name in shared else ():
                used = {(pool, each["counterSet"], key): exact(one["value"]) for key, one in each["counters"].items()}
                left.subtract(used)
    overdrawn = [name for name, amount in left.items() if amount < 0 and slices]
    return [name for name, count in whole.items() if count + (name in shared) > 1] + overdrawn


class DeviceWorld(World):
    """It has the class `gpu`, and the templates `one` and `two` for so many of its devices."""

    def __init__(self, *objects, **config):
        super().__init__(device_class(), template("one"), template("two", ask(2)), *objects, **config)

    def gpu_node(self, name, devices, *arguments, **fields):
        return self.node(name, *arguments, **fields).add(resource_slice(name, devices))

    def claim(self, name):
        return self.run().objects[CLAIMS]["main", name]

    def devices(self, name):
        return [f"{each['pool']}/{each['device']}" for each in results(self.claim(name))]

    def allocated(self):
        return sorted(name for (_, name), claim in self.run().objects[CLAIMS].items() if results(claim))
