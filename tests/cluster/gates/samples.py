"""Random groups of namespaces with their policies, and pods that lie close to what those policies admit."""

import copy
import json

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import CLUSTER_POLICY, DEFAULTED_ANNOTATION, QUEUE_LABEL, TASK_GROUPS
from schedpolicy.policy.objects.parse import DAEMON_SET_USERS, daemon_tolerations
from schedpolicy.policy.objects.pod import PREFERRED, REQUIRED
from tests.policy import samples
from tests.policy.samples import perhaps, some

PLATFORM_TOLERATION = {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}
# What the API server fills in, and refuses or adds again if a client sends it.
FILLED_IN = ("priority", "preemptionPolicy")
_DEFAULTS = {
    "priorityClassNames": [{"default": each["metadata"]["name"]} for each in samples.CLASSES],
    "schedulerNames": [{"default": name} for name in samples.NAMES["schedulerNames"]],
    "queues": [{"default": "$(namespace)"}, {"default": samples.NAMES["queues"][0]}],
    "nodeSelectors": [{"default": {key: samples.VALUES[0]}} for key in samples.LABELS],
    "nodes": [
        {"matchLabels": {samples.LABELS[0]: samples.VALUES[0]}},
        {"matchExpressions": [{"key": samples.LABELS[1], "operator": "NotIn", "values": [*samples.VALUES[1:], ""]}]},
        {"matchExpressions": [{"key": key, "operator": "Exists"} for key in samples.LABELS]},
    ],
    "tolerations": [
        {"default": [{"key": key, "operator": "Exists"} for key in samples.TAINTS if key != "gpu"]},
        {
            "default": [
                {"key": samples.TAINTS[0], "value": "a", "effect": "NoSchedule"},
                {"key": samples.TAINTS[0], "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60},
            ]
        },
    ],
}


def group(rng, name):
    """Two namespaces, the policies that reach them in one way or another, and exceptions to those."""
    namespaces = [samples.namespace(rng, f"{name}-{end}") for end in "xy"]
    for namespace in namespaces:
        namespace["metadata"]["labels"]["group"] = name
    names, policies, exceptions = [namespace["metadata"]["name"] for namespace in namespaces], [], []
    for number in range(rng.choice([1, 1, 2, 2, 3])):
        compiled = {"bindingMode": "all"} if rng.random() < 0.85 else {}
        policy = samples.policy(rng, f"{name}-{number}", rng.choice(names), **compiled)
        if policy["kind"] == CLUSTER_POLICY:
            if rng.random() < 0.15:
                exceptions.append(samples.exception(rng, f"{name}-{number}", policy))
            ways = {
                "namespaces": rng.choice([names, [f"{name}-*"]]),
                "namespaceSelector": {"matchLabels": {"group": name}},
            }
            del policy["spec"]["namespaces"]
            policy["spec"] |= {way: ways[way] for way in some(rng, list(ways))} | perhaps(
                rng, 0.1, excludedNamespaces=lambda: [names[0] + rng.choice(["", "*"])], excludeDaemonSets=lambda: True
            )
        policies.append(policy)
    return namespaces, policies, exceptions


def plain_group(rng, name):
    """A group whose policies are enforced on every pod, and have defaults that the API server can give."""
    namespaces, policies, _ = group(rng, name)
    policies = [each for each in policies if each["kind"] == CLUSTER_POLICY]
    for policy in policies:
        for field in ("bindingMode", "enforcement", "podSelector", "resourceSelector"):
            policy["spec"].pop(field, None)
        rules = policy["spec"]["rules"]
        for rule in rng.sample(sorted(_DEFAULTS), 2):
            rules[rule] = rng.choice(_DEFAULTS[rule])
        if rng.random() < 0.7:
            policy["spec"]["rules"] = {rule: rules[rule] for rule in rules if rule in _DEFAULTS}
    return namespaces, policies, []


def bare_pod(rng, namespace):
    """One that states little, as most do."""
    manifest = pod(rng, namespace)
    for field in sorted(manifest["spec"].keys() - {"containers", "automountServiceAccountToken"}):
        if rng.random() < 0.75 and "ownerReferences" not in manifest["metadata"]:
            del manifest["spec"][field]
    return manifest


def pod(rng, namespace):
    manifest = samples.pod(rng, "sample", namespace)
    manifest["spec"]["automountServiceAccountToken"] = False  # its volume has a random name
    return manifest if rng.random() < 0.5 else _twisted(rng, manifest)


def near(rng, stored):
    """What a client would send to get the stored pod, which is settled, mostly with one more wish."""
    metadata = {
        field: stored["metadata"][field]
        for field in ("name", "namespace", "labels", "ownerReferences")
        if field in stored["metadata"]
    }
    if own := {k: v for k, v in stored["metadata"].get("annotations", {}).items() if k != DEFAULTED_ANNOTATION}:
        metadata["annotations"] = own
    spec = {field: copy.deepcopy(value) for field, value in stored["spec"].items() if field not in FILLED_IN}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": copy.deepcopy(metadata), "spec": spec}
    chance = rng.random()
    if chance < 0.3:
        other = samples.pod(rng, "sample", "any")["spec"]
        field = rng.choice(sorted(other))
        spec[field] = other[field]
    elif chance < 0.4:
        spec.pop(rng.choice(["priorityClassName", "schedulerName", "tolerations", "nodeSelector", "affinity"]), None)
    elif chance < 0.8:
        _twisted(rng, manifest)
    return manifest


def user(manifest):
    """Every other DaemonSet's pod is forged."""
    owners = manifest["metadata"].get("ownerReferences")
    return DAEMON_SET_USERS[0] if owners and owners[0]["name"] == "real" else None


def _twisted(rng, manifest):
    """With one of the things that the samples lack, and that a condition could misread."""
    metadata, spec = manifest["metadata"], manifest["spec"]

    def nodes():
        return spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})

    def terms():
        return nodes().setdefault(REQUIRED, {}).setdefault("nodeSelectorTerms", [{}])

    def pin():
        return [
            {
                "key": "metadata.name",
                "operator": rng.choice(["In", "In", "NotIn"]),
                "values": [rng.choice(["node-a", "node-b"])],
            }
        ]

    def tolerate(*tolerations):
        spec.setdefault("tolerations", []).extend(tolerations)

    def daemon():
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "uid": "1", "controller": True}
        metadata["ownerReferences"] = [owner | {"name": rng.choice(["real", "real", "forged"])}]
        spec["hostNetwork"], fields = rng.random() < 0.5, pin()
        added = daemon_tolerations(rng.random() < 0.5)
        tolerate(
            *(
                {"key": t.key, "operator": "Exists", "effect": t.effect}
                for t in added + added[:1] * (rng.random() < 0.2)
            )
        )
        for term in terms():
            term["matchFields"] = fields

    def peers():
        reach = {"namespaces": rng.choice([[metadata["namespace"]], ["other"], [metadata["namespace"]] * 2])}
        term = samples.peers(rng) | rng.choice([reach, {"labelSelector": None, "matchLabelKeys": None}])
        kind = spec.setdefault("affinity", {}).setdefault(rng.choice(["podAffinity", "podAntiAffinity"]), {})
        kind.setdefault(REQUIRED, []).append(term)

    def request():
        resource = rng.choice([samples.GPU, CLASS_RESOURCE + rng.choice(samples.DEVICE_CLASSES)])
        spec["initContainers"] = [
            {"name": "init", "image": "pause", "resources": {"limits": {resource: rng.choice("01")}}}
        ]

    def require(*expressions):
        rng.choice(terms()).setdefault("matchExpressions", []).extend(expressions)

    task_groups = json.dumps([{"name": "all", "minMember": 1, "minResource": {samples.GPU: "1"}}])
    outage = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    twists = [
        daemon,
        daemon,
        peers,
        request,
        lambda: require(samples.expression(rng)),
        lambda: require(samples.expression(rng), samples.expression(rng)),
        lambda: require({"key": rng.choice(samples.LABELS), "operator": rng.choice(["Gt", "Lt"]), "values": ["1"]}),
        lambda: terms().append(rng.choice([{}, {"matchExpressions": [samples.expression(rng)]}])),
        lambda: rng.choice(terms()).update(matchFields=pin()),
        lambda: nodes().update({PREFERRED: [{"weight": 1, "preference": rng.choice([{}, {"matchFields": pin()}])}]}),
        lambda: nodes().update({REQUIRED: {}}),
        lambda: spec.setdefault("nodeSelector", {}).update(
            {rng.choice(samples.LABELS): rng.choice([*samples.VALUES, ""])}
        ),
        lambda: tolerate(rng.choice([outage, PLATFORM_TOLERATION, {"operator": "Exists", "effect": "NoExecute"}])),
        lambda: tolerate({"key": rng.choice(samples.TAINTS)}),
        lambda: tolerate(*[samples.toleration(rng)] * 200, samples.toleration(rng)),
        lambda: metadata.setdefault("labels", {}).update({QUEUE_LABEL: rng.choice(["", *samples.NAMES["queues"]])}),
        lambda: metadata.update(annotations={TASK_GROUPS: task_groups}),
    ]
    rng.choice(twists)()
    return manifest
