"""The admission benchmark's cluster: a namespace and a policy for each tenant, and pods that all differ."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, Json
from schedpolicy.kube.paths import path

CLASSES = {"low": 10, "normal": 100, "high": 1000}
BREAKING_SHARE = 0.05
_ADMISSION = "admissionregistration.k8s.io/v1"

Creations = Iterator[tuple[str, Json]]


class Attempt(NamedTuple):
    url: str
    body: bytes
    breaks: bool


def namespaces(count: int) -> Creations:
    for name, value in CLASSES.items():
        yield path("PriorityClass"), {"metadata": {"name": name}, "value": value}
    for number in range(count):
        yield path("Namespace"), {"metadata": {"name": f"team-{number}"}}


def accounts(count: int) -> Creations:
    return ((path("ServiceAccount", f"team-{number}"), {"metadata": {"name": "default"}}) for number in range(count))


def policies(count: int, *, defaults: bool) -> Creations:
    for number in range(count):
        team = f"team-{number}"
        rules = {
            "priorityClassNames": {"allowed": ["low", "normal"]},
            "tolerations": {"allowed": [{"key": team}]},
            "schedulerNames": {"allowed": ["default-scheduler", "batch"]} | ({"default": "batch"} if defaults else {}),
        }
        head = {"apiVersion": API_VERSION, "kind": CLUSTER_POLICY, "metadata": {"name": team}}
        yield path(CLUSTER_POLICY), head | {"spec": {"namespaces": [team], "rules": rules}}


def cel_policies(count: int) -> Creations:
    """The same rules, less the default, as ValidatingAdmissionPolicies with their bindings."""
    for number in range(count):
        team = f"team-{number}"
        outage = "t.key in ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable']"
        outage += " && has(t.tolerationSeconds)"
        expressions = [
            "!has(object.spec.priorityClassName) || object.spec.priorityClassName in ['low', 'normal']",
            f"object.spec.tolerations.all(t, has(t.key) && (t.key == '{team}' || ({outage})))",
            "object.spec.schedulerName in ['default-scheduler', 'batch']",
        ]
        match = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team}},
            "resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
        }
        specs = {
            "ValidatingAdmissionPolicy": {
                "matchConstraints": match,
                "validations": [{"expression": e} for e in expressions],
            },
            "ValidatingAdmissionPolicyBinding": {"policyName": team, "validationActions": ["Deny"]},
        }
        for kind, spec in specs.items():
            yield path(kind, api_version=_ADMISSION), {"metadata": {"name": team}, "spec": spec}


def attempts(tenants: int, count: int, seed: int) -> list[Attempt]:
    rng = random.Random(seed)
    return [attempt(rng.randrange(tenants), rng, rng.random() < BREAKING_SHARE) for _ in range(count)]


def attempt(tenant: int, rng: random.Random, breaks: bool) -> Attempt:
    team, mark = f"team-{tenant}", f"{rng.getrandbits(48):x}"
    resources = {"requests": {"cpu": f"{rng.randint(1, 4000)}m", "memory": f"{rng.randint(1, 4000)}Mi"}}
    spec = {
        "containers": [{"name": "main", "image": f"app:{mark}", "resources": resources}],
        "priorityClassName": "high" if breaks else rng.choice(["low", "normal"]),
        "tolerations": [{"key": team, "value": mark}],
    }
    pod = {"metadata": {"name": f"pod-{mark}", "labels": {"app": mark}}, "spec": spec}
    return Attempt(f"{path('Pod', team)}?dryRun=All", orjson.dumps(pod), breaks)
