"""`spec.nodeName` skips the scheduler, but neither a taint that a policy guards nor a queue."""

import pytest

from schedpolicy.api.taints import Taint, Toleration
from schedpolicy.policy.dryrun import apiserver
from schedpolicy.policy.evaluation.evaluate import validate_update
from schedpolicy.policy.objects.parse import Platform, read_update
from schedpolicy.policy.objects.priority_classes import Classes
from tests.policy.kit import HOME, bound, exception, message, outcome, pod, policy

NODES = {
    "plain": [],
    "pci": [Taint("dedicated", "pci", "NoSchedule")],
    "soft": [Taint("dedicated", "pci", "PreferNoSchedule")],
    "evicting": [Taint("dedicated", "pci", "NoExecute")],  # the kubelet refuses a pod that does not tolerate it
    "cordoned": [Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")],
    "leaving": [Taint("ToBeDeletedByClusterAutoscaler", "1", "NoSchedule")],
    "control": [Taint("node-role.kubernetes.io/control-plane", "", "NoSchedule")],
    "platform": [Taint("gpu", "", "NoSchedule")],
}
PLATFORM = Platform(frozenset({Toleration("gpu")}))


def create(manifests, node, nodes=NODES.get):
    cluster = apiserver.Cluster(Classes(), platform=PLATFORM, nodes=nodes)
    return apiserver.create(pod({"nodeName": node}), bound(manifests), cluster)


@pytest.mark.parametrize(
    ("rule", "denied"),
    [
        ("denied: [{key: dedicated}]", {"pci", "absent"}),
        ("denied: [{key: dedicated, value: other}]", {"absent"}),
        ("allowed: []", {"pci", "control", "absent"}),
        ("allowed: [{key: dedicated, effect: NoSchedule}]", {"control", "absent"}),
        ("default: [{key: spot, operator: Exists}]", set()),
    ],
)
def test_a_pinned_pod_is_judged_by_the_taints_that_it_skips(rule, denied):
    policies = [policy(f"tolerations: {{{rule}}}")]
    assert {node for node in (*NODES, "absent") if not create(policies, node).admitted} == denied


def test_a_skipped_taint_meets_no_required_entry():
    assert "lacks" in message(create([policy("tolerations: {required: [{key: dedicated}], allowed: []}")], "pci"))


def test_the_denial_names_the_taint_and_the_cure():
    assert message(create([policy("tolerations: {denied: [{key: dedicated}]}")], "pci")).endswith(
        'spec.nodeName is "pci", which skips that node\'s taint "dedicated=pci:NoSchedule"; denied: "dedicated"; '
        "remove spec.nodeName, or choose the node with node affinity"
    )


def test_a_node_is_looked_up_only_if_a_rule_reads_it():
    asked = []
    unbound = policy("tolerations: {allowed: []}", "q", podSelector={"matchLabels": {"a": "b"}})
    assert create([policy("priority: {max: 1}"), unbound], "pci", asked.append).admitted
    assert asked == []


QUEUED = "queues: {default: team}"


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        ([policy(QUEUED)], "denied"),
        ([policy("queues: {denied: [other]}")], "denied"),
        ([policy(QUEUED), policy("nodeNames: {allowed: ['*']}", "q")], "denied"),
        ([policy(f"{QUEUED}, nodeNames: {{allowed: ['*']}}")], "admitted"),
        ([policy(f"{QUEUED}, nodeNames: {{denied: [$(namespace)]}}")], "admitted"),
        ([policy("queues: {default: $(namespace)}, nodeNames: {allowed: ['*']}")], "admitted"),
        ([policy(QUEUED), exception("nodeNames: {allowed: [plain]}")], "admitted"),
        ([policy(f"{QUEUED}, nodeNames: {{allowed: []}}"), exception(lifted=["nodeNames"])], "denied"),
    ],
)
def test_a_queue_cannot_be_skipped_unless_its_policy_judges_node_names(manifests, expected):
    assert outcome(create(manifests, "plain")) == expected


@pytest.mark.parametrize("rules", ["queues: {denied: [other]}", "nodeNames: {allowed: []}"])
@pytest.mark.parametrize("authored", [False, True])
def test_an_update_does_not_hold_the_schedulers_choice_against_a_pod(rules, authored):
    old, new = pod("nodeName: plain"), pod("nodeName: plain, labels: {a: b}")
    old["metadata"]["managedFields"] = [{"fieldsV1": {"f:spec": {"f:nodeName": {}} if authored else {}}}]
    policies = bound([policy(rules, podSelector={"matchLabels": {"a": "b"}})])
    assert validate_update(*read_update(old, new, HOME.name, Platform()), policies).admitted != authored
