"""A universe of policies, nodes, namespaces and pods that is small enough to try every pod in."""

from itertools import product

from schedpolicy.api.selectors import NodeTerm, Requirement
from schedpolicy.api.taints import Toleration
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pinning import pinned
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from tests.policy import kit

GPU = "example.com/gpu"
POD_LABELS = [
    {key: value for key, value in (("a", a), ("b", b)) if value} for a, b in product((None, "x", "z"), (None, "x"))
]
NAMES = ["shop", "pci", "pci-2", "web", "other"]
NAMESPACE_LABELS = [
    {key: value for key, value in (("tier", tier), ("team", team)) if value}
    for tier, team in product((None, "t", "z"), (None, "pci", "web"))
]

_POD_SELECTORS = ["a In x", "a NotIn x", "a Exists", "a DoesNotExist", "b In x", "b NotIn x"]
_NAMESPACE_SELECTORS = ["tier In t", "tier NotIn t", "tier Exists", "tier DoesNotExist", "team Exists"]
_RULES = {
    "nodes": [
        "matchExpressions: [{key: pool, operator: NotIn, values: [pci]}]",
        "matchLabels: {pool: web}",
        "matchExpressions: [{key: pool, operator: In, values: [pci, web]}]",
        "matchExpressions: [{key: pool, operator: DoesNotExist}]",
        "matchLabels: {pool: $(namespace.labels.team)}",
        "matchLabels: {pool: $(namespace)}",
    ],
    "tolerations": [
        "denied: [{key: dedicated}]",
        "allowed: []",
        "allowed: [{key: dedicated, effect: NoSchedule}]",
        "allowed: [{key: dedicated, value: $(namespace)}]",
        "default: [{key: dedicated, operator: Exists}]",
    ],
    "nodeSelectors": [
        "denied: {pool: [pci]}",
        "default: {pool: web}",
        "default: {pool: web}, denied: {pool: [pci]}",
        "required: {pool: [pci, web]}",
        "allowed: {pool: [web]}",
    ],
    "nodeAffinities": ["allowed: []"],
    "nodeNames": ["allowed: []"],
}


def some_node(rng):
    taints = [{"key": "dedicated", "value": "pci", "effect": rng.choice(["NoSchedule", "NoExecute"])}]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "n", "labels": {"pool": "pci"}},
        "spec": {"taints": taints if rng.random() < 0.7 else []},
    }


def some_policies(rng, *, vary_namespaces):
    """Policies and exceptions. Most bind every namespace unless `vary_namespaces`, and most pods if it is."""
    manifests = []
    for name in "pqrs"[: rng.randint(1, 4)]:
        spec = {}
        if rng.random() < (0.15 if vary_namespaces else 0.5):
            spec["podSelector"] = _selector(rng, _POD_SELECTORS)
        if rng.random() < 0.1:
            spec["resourceSelector"] = {rng.choice(["present", "absent"]): [rng.choice([GPU, "example.com/*"])]}
        if vary_namespaces and rng.random() < 0.5:
            spec["namespaceSelector"] = _selector(rng, _NAMESPACE_SELECTORS)
        if vary_namespaces and rng.random() < 0.3:
            spec[rng.choice(["namespaces", "excludedNamespaces"])] = [rng.choice(["pci", "pci*", "shop", "web"])]
        odd = [("excludeDaemonSets", True, 0.12), ("bindingMode", "any", 0.25), ("enforcement", "warn", 0.05)]
        spec |= {field: value for field, value, chance in odd if rng.random() < chance}
        manifests.append(kit.policy(_rules(rng), name, **spec))
        if rng.random() < 0.2:
            scope = {"namespaces": [rng.choice(["shop", "pci*", "web"]) if vary_namespaces else "shop"]}
            scope |= {"podSelector": _selector(rng, _POD_SELECTORS)} if rng.random() < 0.7 else {}
            lifted = rng.choice(list(manifests[-1]["spec"]["rules"]))
            manifests.append(kit.exception("", f"e{name}", policy=name, lifted=[lifted], **scope))
    return manifests


def _rules(rng):
    chances = {"nodes": 0.45, "tolerations": 0.4, "nodeSelectors": 0.4, "nodeAffinities": 0.3, "nodeNames": 0.2}
    names = [name for name, chance in chances.items() if rng.random() < chance] or ["nodes"]
    return {name: kit.fields(rng.choice(_RULES[name])) for name in names}


def _selector(rng, choices):
    return {"matchExpressions": [kit.requirement(text) for text in rng.sample(choices, rng.choice([1, 1, 2]))]}


def can_reach(namespace, bound, node):
    """Whether any pod of the universe, or any update of one, gets onto the node. It knows nothing of the analysis."""
    policies = [policy for policy in bound if policy.enforcement == "enforce"]
    wide = any(policy.selects_pods or policy.exceptions for policy in policies)
    sorts = list(product(POD_LABELS, (frozenset(), frozenset([GPU]), frozenset(["example.com/x"])))) if wide else []
    # Sorts that the same policies bind alike are tried once.
    distinct = {}
    for (labels, resources), daemon in product(sorts or [({}, frozenset())], (False, True)):
        pod = PolicyPod(namespace, labels, resources, daemon)
        distinct.setdefault((daemon, *(p.for_pod(pod) for p in policies if p.binds_pod(pod))), pod)
    # The last is of use even on a node with no taint: a toleration of the pod's own keeps a default one away.
    own = Toleration.parse({"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"})
    toleration_choices = {(), tuple(map(Toleration.of, node.taints)), (Toleration(),), (own,)}
    waiting = []
    for sort, tolerations, constraints in product(distinct.values(), toleration_choices, _constraints(node)):
        pod = sort._replace(tolerations=tolerations, **constraints)
        if pod.daemon:  # the controller replaces the required terms, and passes over nodes that are not tolerated
            pin = Requirement("metadata.name", "In", (node.name,))
            pod = pod._replace(required_terms=(NodeTerm((), (pin,)),), pin=pin)
            if node.untolerated(pod):
                continue
        verdict = evaluate.admit(pinned(pod, lambda _: node.taints, Platform()), policies, Classes())
        if verdict.admitted and node.matches(verdict.pod):
            if runs_on(verdict.pod, node):
                return True
            waiting += [verdict.pod] * (not pod.node_name)
    return any(
        evaluate.validate_update(old, new, policies).admitted
        for old in waiting
        for sort in distinct.values()
        for new in _updates(old, sort, node)
    )


def runs_on(pod, node):
    skipped = "NoSchedule" if pod.node_name else ""
    return node.matches(pod) and all(toleration.effect == skipped for toleration in node.untolerated(pod))


def _constraints(node):
    requirements = ["pool In pci", "pool NotIn web", "pool In pci,web", "pool Exists", "pool NotIn other,shop,web"]
    terms = [(NodeTerm((Requirement.parse(kit.requirement(text)),)),) for text in requirements]
    steering = [{}, {"node_selector": {"pool": "pci"}}, *({"required_terms": term} for term in terms)]
    return [each | {"node_name": name} for each in steering for name in (None, node.name)]


def _updates(old, sort, node):
    tolerations = (*old.tolerations, *map(Toleration.of, node.taints))
    new = old._replace(labels=sort.labels, resources=sort.resources, tolerations=tolerations)
    return new, new._replace(node_selector={"pool": "pci"})
