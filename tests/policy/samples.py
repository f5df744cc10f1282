"""Seeded random policies and pods over a universe small enough that they often meet."""

from schedpolicy.api.evictions import BLOCKERS, BLOCKING_VALUES
from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, EXCEPTION, QUEUE_LABEL, TEAM_POLICY
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod import NODE_OUTAGES, PREFERRED, REQUIRED

CLASSES = [
    {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value} | more
    for name, value, more in (
        ("low", 10, {"globalDefault": True}),
        ("normal", 100, {}),
        ("polite", 500, {"preemptionPolicy": "Never"}),
        ("high", 1000, {}),
    )
]
RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "sandboxed"},
    "handler": "runsc",
    "scheduling": {"nodeSelector": {"disk": "a"}, "tolerations": [{"key": "spot", "operator": "Exists"}]},
}
GPU = "nvidia.com/gpu"
NAMES = {
    "priorityClassNames": ["low", "normal", "polite", "high"],
    "schedulerNames": ["default-scheduler", "batch-a", "batch-b"],
    "queues": ["q-a", "q-b", "other"],
}
DEVICE_CLASSES = ["small-gpu", "large-gpu"]
LABELS, VALUES, TAINTS, TOPOLOGIES = ["pool", "disk"], ["a", "b", "c"], ["spot", "gpu"], ["zone", "rack"]
SECONDS = [10, 600, 3600]
# Those that pods name.
NODES = [
    {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"taints": taints}}
    for name, taints in (("node-a", [{"key": "gpu", "value": "a", "effect": "NoSchedule"}]), ("node-b", []))
]


def some(rng, options, most=2):
    return rng.sample(options, rng.randint(1, min(most, len(options))))


def perhaps(rng, chance, **makers):
    return {name: make() for name, make in makers.items() if rng.random() < chance}


def expression(rng):
    operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
    return {"key": rng.choice(LABELS), "operator": operator} | (
        {"values": some(rng, VALUES)} if "In" in operator else {}
    )


def toleration(rng):
    shape = rng.choice([{"operator": "Exists"}, {"operator": "Equal", "value": rng.choice(VALUES)}])
    return {"key": rng.choice(TAINTS)} | shape | perhaps(rng, 0.5, effect=lambda: "NoSchedule")


def outage_toleration(rng):
    key = rng.choice([{"key": rng.choice(NODE_OUTAGES)}, {"key": rng.choice(NODE_OUTAGES)}, {}])
    timed = perhaps(rng, 0.7, tolerationSeconds=lambda: rng.choice(SECONDS))
    return key | {"operator": "Exists", "effect": "NoExecute"} | timed


def peers(rng):
    return {"topologyKey": rng.choice(TOPOLOGIES), "labelSelector": {}} | perhaps(
        rng, 0.4, matchLabelKeys=lambda: ["app"]
    )


def spread(rng):
    return peers(rng) | {"maxSkew": 1, "whenUnsatisfiable": rng.choice(["DoNotSchedule", "ScheduleAnyway"])}


def node_preference(rng):
    return {"weight": 1, "preference": {"matchExpressions": [expression(rng)]}}


def rule(rng, name):
    def lists(entries, default):
        return perhaps(rng, 0.15, required=entries) | perhaps(
            rng, 0.35, allowed=entries, denied=entries, default=default
        )

    def form():
        topology = perhaps(rng, 0.5 * (name != "nodeAffinities"), topologyKey=lambda: rng.choice(TOPOLOGIES))
        reach = perhaps(rng, 0.3 * name.startswith("pod"), crossNamespace=lambda: rng.random() < 0.5)
        return [perhaps(rng, 0.8, type=lambda: rng.choice(["required", "preferred"])) | topology | reach]

    def taints():
        return [
            {"key": key} | perhaps(rng, 0.3, value=lambda: "a", effect=lambda: "NoSchedule")
            for key in some(rng, TAINTS)
        ]

    if name in NAMES:
        variables = ["q-$(namespace.labels.team)"] * (name == "queues")
        patterns = [*NAMES[name], *variables, NAMES[name][1][:2] + "*"]
        return lists(lambda: some(rng, patterns, 3), lambda: rng.choice(NAMES[name] + variables))
    return {
        "priority": lambda: perhaps(rng, 0.6, min=lambda: rng.choice([0, 50, 600]), max=lambda: rng.choice([100, 700])),
        "nodeNames": lambda: {rng.choice(["allowed", "denied"]): ["node-a"]},
        "deviceClasses": lambda: {rng.choice(["allowed", "denied"]): [rng.choice([*DEVICE_CLASSES, "small*"])]},
        "runtimeClassNames": lambda: {
            rng.choice(["required", "allowed", "denied", "denied"]): [rng.choice(["sandboxed", "sand*"])]
        },
        "tolerations": lambda: lists(taints, lambda: [toleration(rng)]),
        "nodes": lambda: rng.choice(
            [{"matchExpressions": [expression(rng)]}, {"matchLabels": {"pool": "$(namespace.labels.team)"}}]
        ),
        "nodeSelectors": lambda: lists(
            lambda: {rng.choice(LABELS): some(rng, [*VALUES, "*"])}, lambda: {rng.choice(LABELS): rng.choice(VALUES)}
        ),
        "nodeAffinities": lambda: lists(form, lambda: [node_preference(rng)]),
        "podAffinities": lambda: lists(form, lambda: [{"weight": 1, "podAffinityTerm": peers(rng)}]),
        "podAntiAffinities": lambda: lists(form, lambda: [{"weight": 1, "podAffinityTerm": peers(rng)}]),
        "topologySpread": lambda: lists(form, lambda: [spread(rng)]),
        "activeDeadlineSeconds": lambda: perhaps(
            rng, 0.7, max=lambda: rng.choice(SECONDS), default=lambda: rng.choice(SECONDS)
        ),
        "terminationGracePeriodSeconds": lambda: {"max": rng.choice(SECONDS)},
        "tolerationSeconds": lambda: {"max": rng.choice(SECONDS)},
        "evictionBlockers": lambda: {rng.choice(["allowed", "denied"]): some(rng, [*BLOCKERS, "karpenter.sh/*"])},
    }[name]()


RULES = [*NAMES, "priority", "nodeNames", "tolerations", "nodes", "nodeSelectors", "nodeAffinities"]
RULES += ["podAffinities", "podAntiAffinities", "topologySpread", "runtimeClassNames", "deviceClasses"]
RULES += ["activeDeadlineSeconds", "terminationGracePeriodSeconds", "tolerationSeconds", "evictionBlockers"]


def policy(rng, name, namespace, rules=RULES, **fixed):
    """One that a cluster accepts."""
    while True:
        spec = {"rules": {chosen: rule(rng, chosen) for chosen in some(rng, rules, 4)}} | perhaps(
            rng,
            0.2,
            podSelector=lambda: {"matchLabels": {rng.choice(["app", "role"]): rng.choice(["db", "web"])}},
            resourceSelector=lambda: {rng.choice(["present", "absent"]): [GPU]},
            precedence=lambda: rng.randint(1, 2),
            enforcement=lambda: rng.choice(["warn", "audit"]),
        )
        if rng.random() < 0.25 and "bindingMode" not in fixed:
            head = {"kind": TEAM_POLICY, "metadata": {"name": name, "namespace": namespace}}
        else:
            head = {"kind": CLUSTER_POLICY, "metadata": {"name": name}}
            spec |= {"namespaces": [namespace], "bindingMode": rng.choice(["all", "all", "any"])}
        manifest = {"apiVersion": API_VERSION, **head, "spec": spec | fixed}
        if not policy_problems(manifest, Platform()):
            return manifest


def exception(rng, name, of):
    """One that a cluster accepts, for a SchedulingPolicy from `policy`. Some have expired."""
    own = list(of["spec"]["rules"])
    while True:
        lifted = [each for each in own if rng.random() < 0.5]
        replaced = [each for each in dict.fromkeys([*own, rng.choice(RULES)]) if each not in lifted]
        spec = {"policy": of["metadata"]["name"], "namespaces": of["spec"]["namespaces"], "reason": "A sample."}
        spec |= {"lifted": lifted, "rules": {each: rule(rng, each) for each in replaced if rng.random() < 0.4}}
        spec |= perhaps(
            rng,
            0.4,
            podSelector=lambda: {"matchLabels": {rng.choice(["app", "role"]): rng.choice(["db", "web"])}},
            expires=lambda: rng.choice(["2020-01-01T00:00:00Z", "2999-01-01T00:00:00+02:00"]),
        )
        manifest = {"apiVersion": API_VERSION, "kind": EXCEPTION, "metadata": {"name": name}, "spec": spec}
        if not policy_problems(manifest, Platform()):
            return manifest


def namespace(rng, name):
    labels = perhaps(rng, 0.9, team=lambda: rng.choice(VALUES))
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def pod(rng, name, namespace):
    def pod_terms():
        cross_namespace = perhaps(rng, 0.3, namespaceSelector=dict)
        return rng.choice(
            [{REQUIRED: [peers(rng) | cross_namespace]}, {PREFERRED: [{"weight": 5, "podAffinityTerm": peers(rng)}]}]
        )

    def node_terms():
        terms = [
            {"matchExpressions": [expression(rng) for _ in range(rng.randint(1, 2))]} for _ in range(rng.randint(1, 2))
        ]
        return rng.choice([{REQUIRED: {"nodeSelectorTerms": terms}}, {PREFERRED: [node_preference(rng)]}])

    labels = perhaps(rng, 0.5, app=lambda: rng.choice(["db", "web"]), role=lambda: rng.choice(["db", "web"]))
    labels |= perhaps(rng, 0.25, **{QUEUE_LABEL: lambda: rng.choice(NAMES["queues"])})
    container = {"name": "main", "image": "pause"} | perhaps(rng, 0.3, resources=lambda: {"limits": {GPU: "1"}})
    spec = {"containers": [container]} | perhaps(
        rng,
        0.3,
        priorityClassName=lambda: rng.choice(NAMES["priorityClassNames"]),
        schedulerName=lambda: rng.choice(NAMES["schedulerNames"]),
        tolerations=lambda: [toleration(rng), *[{"operator": "Exists"}] * (rng.random() < 0.2)],
        nodeSelector=lambda: {rng.choice(LABELS): rng.choice(VALUES)},
        topologySpreadConstraints=lambda: [spread(rng)],
    )
    spec |= perhaps(rng, 0.08, nodeName=lambda: rng.choice(["node-a", "node-b"]), runtimeClassName=lambda: "sandboxed")
    spec |= perhaps(
        rng,
        0.3,
        activeDeadlineSeconds=lambda: rng.choice(SECONDS),
        terminationGracePeriodSeconds=lambda: rng.choice(SECONDS),
    )
    if rng.random() < 0.15:
        spec.setdefault("tolerations", []).append(outage_toleration(rng))
    if affinity := perhaps(rng, 0.2, nodeAffinity=node_terms, podAffinity=pod_terms, podAntiAffinity=pod_terms):
        spec["affinity"] = affinity
    metadata = {"name": name, "namespace": namespace} | ({"labels": labels} if labels else {})
    if rng.random() < 0.25:
        values = ["true", "true", "false", "false", "on-completion", "90m", "0s", ""]
        metadata["annotations"] = {key: rng.choice(values) for key in some(rng, list(BLOCKING_VALUES))}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
