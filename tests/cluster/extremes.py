"""An object of every kind that some process watches, and seeded ways to make each one extreme."""

from copy import deepcopy

import orjson

from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, EXCEPTION, QUEUE, QUEUE_LABEL, TASK_GROUPS, TEAM_POLICY
from schedpolicy.kube.paths import API_VERSIONS
from schedpolicy.workloads.registry import GANG_SOURCES
from tests.cluster.scheduler.stage import manifest
from tests.engine import devices
from tests.operators import custom_workloads

NUMBERS = [0, -1, 2**31 - 1, -(2**31), 10**12, 2**63 - 1]
TEXTS = [
    *("", "a" * 63, "a" * 5000, "\x1b[2J\n\u202e\x00", "[" * 1000 + "]" * 1000),
    *("9e99", "1e-99", "8Ei", "-1", "0", "9" * 30, "100%", "99999999h", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z"),
]
UNREADABLE = [b'{"a":' * depth + b"1" + b"}" * depth for depth in (300, 1100)] + [rb'{"a":"\ud800"}', b'{"a":"\xff"}']
# These say which object it is, or would let it affect the other tenant by right.
_KEPT = {"apiVersion", "kind", "name", "namespace", "namespaces", "nodeSelector", "schedulerName"}


def deep_fields(depth):
    fields = orjson.Fragment(b'{"f:a":' * depth + b"{}" + b"}" * depth)
    return [{"manager": "deep", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}]


def extreme(found, rng):
    """A copy with one or two of its values replaced."""
    copy = deepcopy(found)
    places = list(_leaves(copy))
    for parent, key in rng.sample(places, min(len(places), rng.choice([1, 1, 2]))):
        parent[key] = rng.choice(NUMBERS if isinstance(parent[key], int) else TEXTS)
    return copy


def _leaves(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(each, dict | list) and key not in _KEPT:
            yield from _leaves(each)
        elif type(each) in (int, str) and key not in _KEPT:
            yield value, key


def everything(name, namespace, parameters):
    """The objects of one round, which refer to each other by `name`. `parameters` is the JSON of a claim's."""

    def named(kind, **fields):
        metadata = {"name": name, "labels": {"round": name}} | fields.pop("metadata", {})
        return {"apiVersion": API_VERSIONS.get(kind, API_VERSION), "kind": kind, **fields, "metadata": metadata}

    selector, storage = {"matchLabels": {"round": name}}, {"storage": "1Gi"}
    room = {"cpu": "4", "memory": "8Gi", "pods": "20", "example.com/gpu": "2"}
    config = [{"opaque": {"driver": devices.DRIVER, "parameters": {"a": 1} if parameters is None else parameters}}]
    claim = devices.claim_spec(devices.ask(1, f"{devices.attribute('size')} > 0", of=name), config=config)
    rules = {"priority": {"min": -5, "max": 2000}, "tolerations": {"denied": [{"key": "never"}]}}
    job = {"parallelism": 2, "completions": 2, "suspend": True, "activeDeadlineSeconds": 100}
    job["template"] = {"spec": manifest(restartPolicy="Never")["spec"]}
    volume = {"storageClassName": name, "accessModes": ["ReadWriteOnce"]}
    attachment = {"attacher": name, "nodeName": name, "source": {"persistentVolumeName": name}}
    queue = {"weight": 1, "priority": {"offset": 1}, "minRuntime": "1s", "reserveAfter": "1s", "sharing": "quota"}
    queue["resources"] = {"guaranteed": {"cpu": "1"}, "max": {"cpu": "8"}}
    exception = {"policy": name, "namespaces": [namespace], "reason": "A test.", "lifted": ["priority"]}
    yield from (
        named("Namespace"),
        named("Node", status={"allocatable": room, "capacity": dict(room)}),
        named("PriorityClass", value=10),
        named("RuntimeClass", handler="runc", overhead={"podFixed": {"cpu": "10m"}}),
        named(QUEUE, spec=queue),
        named(CLUSTER_POLICY, spec={"namespaces": [namespace], "enforcement": "warn", "precedence": 1, "rules": rules}),
        named(TEAM_POLICY, spec={"podSelector": deepcopy(selector), "enforcement": "audit", "rules": deepcopy(rules)}),
        named(EXCEPTION, spec=exception | {"expires": "2100-01-01T00:00:00Z"}),
        named("PodDisruptionBudget", spec={"selector": deepcopy(selector), "minAvailable": 1}),
        named("StorageClass", provisioner=name, volumeBindingMode="WaitForFirstConsumer"),
        named("PersistentVolume", spec=volume | {"capacity": storage, "csi": {"driver": name, "volumeHandle": name}}),
        named("PersistentVolumeClaim", spec=deepcopy(volume | {"resources": {"requests": storage}})),
        named("CSINode", spec={"drivers": [{"name": name, "nodeID": name, "allocatable": {"count": 1}}]}),
        named("CSIDriver", spec={"storageCapacity": True}),
        named("CSIStorageCapacity", storageClassName=name, capacity="2Gi", nodeTopology={}),
        named("VolumeAttachment", spec=attachment),
        devices.device_class(name),
        devices.resource_slice(name, [{"size": 1}, {"size": 2}]),
        named("ResourceClaim", spec=claim),
        named("ResourceClaimTemplate", spec={"spec": claim}),
        named("Job", spec=job),
    )
    workloads = {(body["apiVersion"], body["kind"]): body["spec"] for body, _ in custom_workloads().values()}
    group = {"minMember": 2, "scheduleTimeoutSeconds": 10, "minResources": {"cpu": "1"}}
    for each in foreign_kinds():
        spec = workloads.get((each.api_version, each.kind), deepcopy(group))
        yield named(each.kind, apiVersion=each.api_version, spec=spec)
    yield from _pods(name)


def foreign_kinds():
    """The kinds that the scheduler reads, and that only a CRD can add."""
    return [each for each in GANG_SOURCES if each.group not in ("batch", "scheduling.k8s.io")]


def _pods(name):
    def pod(role, labels=None, annotations=None, **spec):
        labels = {"round": name, QUEUE_LABEL: name} | (labels or {})
        spec = {"terminationGracePeriodSeconds": 1, "nodeSelector": {"round": name}} | spec
        return manifest(f"{name}-{role}", "500m", labels=labels, annotations=annotations, **spec)

    spread = {"maxSkew": 1, "topologyKey": "round", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    tolerations = [{"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]
    groups = orjson.dumps([{"name": "g", "minMember": 2, "minResource": {"cpu": "100m"}}]).decode()
    yield pod("plain", topologySpreadConstraints=[spread], tolerations=tolerations, activeDeadlineSeconds=1000)
    yield pod("pinned", nodeName=name, runtimeClassName=name, requests={"example.com/gpu": "1"})
    yield pod("volume", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
    yield pod("claim", resourceClaims=[{"name": "gpu", "resourceClaimName": name}])
    yield pod("gang", {"schedpolicy.dev/gang": name}, {"schedpolicy.dev/gang-size": "1"})
    yield pod("holder", {"applicationId": name}, {TASK_GROUPS: groups})
    yield pod("grouped", {"scheduling.x-k8s.io/pod-group": name})
    yield pod("volcano", annotations={"scheduling.k8s.io/group-name": name})
    for each in foreign_kinds():
        owned = pod(f"{each.group.replace('.', '-')}-{each.kind.lower()}")
        owner = {"apiVersion": each.api_version, "kind": each.kind, "name": name, "uid": name, "controller": True}
        yield owned | {"metadata": owned["metadata"] | {"ownerReferences": [owner]}}
    yield pod("urgent", priorityClassName=name, requests={"cpu": "3"})
