"""`prove` and `explain node` on a real control plane, where kube-scheduler binds each witness."""

import pytest

from schedpolicy.api.names import CLUSTER_POLICY, TEAM_POLICY
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster
from tests.cluster.harness import VERSION, eventually, pod, unique
from tests.policy import kit

TAINT = {"key": "dedicated", "value": "pci", "effect": "NoSchedule"}
OFF = kit.fields("nodes: {matchExpressions: [{key: pool, operator: NotIn, values: [pci]}]}")
NO_TOLERATIONS = {"tolerations": {"allowed": []}}
LED_AWAY = kit.fields("nodeSelectors: {default: {pool: web}, allowed: {pool: [web]}}, nodeAffinities: {allowed: []}")
PROVE = ("prove", "--nodes", "pool=pci", "-o", "json")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A sandbox of its own, as these tests run kube-scheduler and change the webhooks."""
    with cluster.sandbox(tmp_path_factory.mktemp("prove"), VERSION, nodes=0, empty=True) as release:
        release.plane.start_kube_scheduler()
        yield release


@pytest.fixture
def node(kube):
    kube.add_node(name := unique("pci"), {"pool": "pci"}, taints=[TAINT])
    return name


def labelled(requirement):
    return {"podSelector": {"matchExpressions": [kit.requirement(requirement)]}}


ROUTES = {
    "a DaemonSet": [(OFF, {"excludeDaemonSets": True})],
    "labelled a=x,b=x": [(OFF, labelled("a NotIn x")), (OFF, labelled("b NotIn x"))],
    "requesting": [(OFF, {"resourceSelector": {"absent": ["nvidia.com/*"]}})],
    "the affinity": [(kit.fields("nodeSelectors: {default: {pool: web}, denied: {pool: [pci]}}"), {})],
    "then updated": [(LED_AWAY, labelled("a In x")), (NO_TOLERATIONS, labelled("a NotIn x"))],
    "a team policy rules out": [
        ({"nodes": {"matchLabels": {"pool": "web"}}}, {"bindingMode": "any", "precedence": 1}),
        ({"nodeSelectors": {"allowed": {}}, "nodeAffinities": {"allowed": []}}, {"bindingMode": "any"}),
    ],
}


@pytest.mark.parametrize("how", ROUTES)
def test_a_witness_is_bound_there(kube, run, node, how):
    for rules, spec in ROUTES[how]:
        kube.add_policy(rules, **spec)
    [route] = run(*PROVE, "--never", kube.namespace, code=1)["routes"]
    assert how in route["how"]
    for manifest in route["before"]:
        kube.create(manifest)
        kube.sync(TEAM_POLICY)
    kube.create(route["witness"])
    if route["update"]:
        assert (reply := kube.send("PATCH", kube.url("Pod", "witness"), route["update"])).ok, reply.message
    eventually(lambda: [each["spec"].get("nodeName") for each in kube.list("Pod")] == [node], 60)
    assert [row["node"] for row in run(*PROVE, "--never", kube.namespace, code=1)["present"]] == [node]


def test_explain_node_and_a_proof(kube, run, node):
    owner = kube.add_namespace()
    kube.create(pod("old", nodeName=node))
    kube.create(pod("own", {"namespace": owner}, nodeName=node))
    policy = kube.add_policy(OFF, namespaceSelector={}, excludedNamespaces=[owner])["metadata"]["name"]
    facts = run("explain", "node", node, "-o", "json")
    assert [route["namespace"] for route in facts["routes"]] == [owner]
    why = f"{CLUSTER_POLICY}/{policy} keeps pods to pool NotIn [pci]"
    assert {"namespace": kube.namespace, "why": why} in facts["never"]
    assert {row["pod"]: row["keptOffBy"] for row in facts["pods"]} == {"old": [why], "own": []}
    assert "Today's policies would keep 1 of them off it" in run("explain", "node", f"node/{node}")
    assert run(*PROVE, "--only", owner, code=1)["routes"] == []
    kube.client.delete(kube.url("Pod", "old"), {"gracePeriodSeconds": 0})
    assert run(*PROVE, "--only", owner)["holds"] is True


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"failurePolicy": "Ignore"}, 1, "while it is down"),
        ({"namespaceSelector": {"matchLabels": {"opted-in": "true"}}}, 1, "does not see it"),
        ({"objectSelector": {"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]}}, 1, "labelled skip="),
        ({"rules": []}, 1, "has no webhook"),
        ({"matchConditions": [{"name": "own", "expression": "object.metadata.name != 'x'"}]}, 2, "cannot evaluate"),
    ],
)
def test_a_webhook_that_misses_pods_gives_no_proof(kube, run, node, change, code, words):
    kube.add_policy(OFF, sync=False)
    url = path("ValidatingWebhookConfiguration", None, "zz-schedpolicy")
    entries = kube.client.get(url)["webhooks"]
    assert run(*PROVE, "--never", kube.namespace)["holds"] is True
    kube.client.patch(url, {"webhooks": [entries[0] | change, *entries[1:]]})
    try:
        facts = run(*PROVE, "--never", kube.namespace, code=code)
        reach = {group["reach"] for group in run("explain", "namespace", "-o", "json")["pods"][0]["nodes"]}
    finally:
        kube.client.patch(url, {"webhooks": entries})
    assert words in str(facts["routes"] or facts["unknown"])
    assert "never" not in reach
