"""Short ways to write manifests."""

from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, QUEUE, TEAM_POLICY
from schedpolicy.policy.dryrun.apiserver import Cluster
from schedpolicy.policy.index import PolicyIndex
from schedpolicy.policy.model import compile_policy
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.variables import Namespace
from schedpolicy.workloads.built_in import KINDS

VALUES = {"low": 10, "normal": 100, "high": 1000}
CLASSES = Classes(PriorityClass(name, value) for name, value in VALUES.items())
CLUSTER = Cluster(CLASSES)


def policy(name, rules, **spec):
    if "namespaceSelector" not in spec:
        spec.setdefault("namespaces", ["main"])
    return {
        "apiVersion": API_VERSION,
        "kind": CLUSTER_POLICY,
        "metadata": {"name": name},
        "spec": spec | {"rules": rules},
    }


def team_policy(name, rules, **spec):
    metadata = {"name": name, "namespace": "main"}
    return {"apiVersion": API_VERSION, "kind": TEAM_POLICY, "metadata": metadata, "spec": spec | {"rules": rules}}


def queue(name, **spec):
    return {"apiVersion": API_VERSION, "kind": QUEUE, "metadata": {"name": name}, "spec": spec}


def namespace(name="main", annotations=None, **labels):
    metadata = {"name": name, "labels": labels} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def priority_classes(values=VALUES):
    head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return [head | {"metadata": {"name": name}, "value": value} for name, value in values.items()]


def workload(kind="Pod", name="web", labels=None, **spec):
    body = {
        "metadata": {"labels": labels} if labels else {},
        "spec": {"containers": [{"name": "c", "image": "i"}]} | spec,
    }
    for field in reversed(KINDS[kind].template):
        body = {field: body}
    metadata = body.get("metadata", {}) | {"name": name, "namespace": "main"}
    return {"apiVersion": f"{KINDS[kind].group}/v1".lstrip("/"), "kind": kind, **body, "metadata": metadata}


def claim(kind, name, *requests):
    """A ResourceClaim or a template. A request is a device class, or a list of alternatives."""
    ways = (
        {"exactly": {"deviceClassName": wanted}}
        if isinstance(wanted, str)
        else {"firstAvailable": [{"name": f"a{n}", "deviceClassName": each} for n, each in enumerate(wanted)]}
        for wanted in requests
    )
    spec = {"devices": {"requests": [{"name": f"r{n}"} | way for n, way in enumerate(ways)]}}
    head = {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name, "namespace": "main"}}
    return head | {"spec": spec if kind == "ResourceClaim" else {"spec": spec}}


def claiming(claims=(), templates=()):
    """The field of a pod's spec that names these."""
    named = [{"name": name, "resourceClaimName": name} for name in claims]
    return {"resourceClaims": named + [{"name": name, "resourceClaimTemplateName": name} for name in templates]}


def selecting(**labels):
    return {"podSelector": {"matchLabels": labels}}


def bound(*manifests, **labels):
    """The policies as they bind the namespace `main`."""
    return PolicyIndex(map(compile_policy, manifests)).bound(Namespace.parse(namespace(**labels)))
