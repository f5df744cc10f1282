"""What `import` makes of the parts of other tools' formats that do not mean what they seem to."""

import pytest
import yaml

from schedpolicy.inspection.importers import policy_engines
from schedpolicy.inspection.importers.annotations import NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR, WHITELIST
from schedpolicy.policy.rules.registry import RULE_TYPES
from tests.inspection.test_importers import (
    GPU,
    cluster_queue,
    foreign,
    losses,
    quotas,
    scheduler_rule,
    specs,
    tenant,
    volcano,
)
from tests.policy.objects import namespace

CLASS = "deviceclass.resource.kubernetes.io/gpu"
SCHEDULER = foreign("config.openshift.io/v1", "Scheduler", "cluster", defaultNodeSelector="role=app")


def test_openshifts_default_spares_the_namespaces_with_a_selector_of_their_own(cli):
    project = namespace("billing", {OPENSHIFT_NODE_SELECTOR: "role=secure"})
    spaces = [
        project | {"apiVersion": "project.openshift.io/v1", "kind": "Project"},
        namespace("agents", {OPENSHIFT_NODE_SELECTOR: ""}),
        namespace("old", {NODE_SELECTOR: ""}),
        namespace("shop"),
    ]
    ran = cli("import -", stdin=[SCHEDULER, *spaces])
    assert losses(ran) == []
    assert {name: (spec.get("excludedNamespaces"), spec["rules"]) for name, spec in specs(ran).items()} == {
        "default-node-selector": (["agents", "billing", "old"], {"nodes": {"matchLabels": {"role": "app"}}}),
        "namespace-billing": (None, {"nodes": {"matchLabels": {"role": "secure"}}}),
    }


def test_openshifts_default_is_not_imported_without_the_namespaces(cli):
    ran = cli("import -", stdin=[SCHEDULER])
    assert (ran.out, "give the Namespaces too" in losses(ran)[0]) == ("", True)


@pytest.mark.parametrize(
    ("file", "excluded"),
    [
        ({"podNodeSelectorPluginConfig": {"clusterDefaultNodeSelector": "pool=a"}}, "[pooled]"),
        (
            {"apiVersion": "podtolerationrestriction.admission.k8s.io/v1alpha1", "kind": "Configuration"}
            | {"whitelist": []},
            "[tolerant]",
        ),
    ],
)
def test_the_advice_for_a_plugins_default_leaves_out_the_annotated_namespaces(cli, file, excluded):
    spaces = [namespace("pooled", {NODE_SELECTOR: "pool=b"}), namespace("tolerant", {WHITELIST: "[]"}), namespace()]
    [advice] = losses(cli("import -", stdin=[file, *spaces]))
    assert "excludedNamespaces" in advice
    assert advice.endswith(excluded)


@pytest.mark.parametrize(
    ("capability", "most", "lost"),
    [
        ({"cpu": "0", "memory": "0Gi", GPU: "4"}, {GPU: "4"}, 0),
        ({"cpu": "2", GPU: "0"}, {"cpu": "2", GPU: "0"}, 0),
        ({"deviceclass/gpu": "1"}, {CLASS: "1"}, 0),
        ({"deviceclass/gpu": "1", "cores.deviceclass/gpu": "50"}, {CLASS: "1"}, 1),
    ],
)
def test_volcanos_capability(cli, capability, most, lost):
    ran = cli("import -", stdin=[volcano("a", capability=capability)])
    assert (specs(ran)["a"]["resources"], len(losses(ran))) == ({"max": most}, lost)
    assert "scheduler.admitVolcanoPodGroups" in ran.err


@pytest.mark.parametrize(
    ("most", "resources"),
    [({"vcore": 0, "memory": "0"}, None), ({"vcore": 2, GPU: 0}, {"max": {"cpu": "2", GPU: "0"}})],
)
def test_yunikorn_ignores_a_max_of_only_zeros(cli, most, resources):
    queues = [{"name": "root", "queues": [{"name": "a", "resources": {"max": most}}]}]
    ran = cli("import -", stdin=[{"partitions": [{"name": "default", "queues": queues}]}])
    assert specs(ran)["a"].get("resources") == resources


def kueue_configuration(*classes, in_config_map=False, **more):
    mapping = {"name": "whole-gpus", "deviceClassNames": list(classes), **more}
    body = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    body["resources"] = {"deviceClassMappings": [mapping]}
    data = {"controller_manager_config.yaml": yaml.safe_dump(body)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data} if in_config_map else body


@pytest.mark.parametrize(
    ("configuration", "lost"),
    [
        ([kueue_configuration("gpu")], None),
        ([kueue_configuration("gpu", in_config_map=True)], None),
        ([kueue_configuration("gpu", "mig")], "several device classes"),
        ([kueue_configuration("gpu", sources=[{"counter": {"name": "memory"}}])], "their capacity"),
        ([], "import Kueue's configuration too"),
    ],
)
def test_kueues_own_name_for_a_device_class(cli, configuration, lost):
    queue = cluster_queue("a", resourceGroups=quotas({"nominalQuota": 2}, resource="whole-gpus"))
    ran = cli("import -", stdin=[queue, *configuration])
    assert specs(ran)["a"].get("resources", {}).get("max") == (None if lost else {CLASS: "2"})
    assert [lost in loss for loss in losses(ran)] == [True] * bool(lost)


@pytest.mark.parametrize(("negate", "denied"), [(False, {"schedulerNames": {"denied": ["a"]}}), (True, None)])
def test_a_tenant_as_capsules_crd_stores_it(cli, negate, denied):
    rule = scheduler_rule("deny", exact=["a"], negate=negate)
    rule["enforce"]["services"] = {}
    ran = cli("import -", stdin=[tenant(data={"team": "oil"}, cordoned=False, rules=[rule])])
    assert (specs(ran).get("tenant-oil", {}).get("rules"), len(losses(ran))) == (denied, int(negate))


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("spec.activeDeadlineSeconds", "activeDeadlineSeconds"),
        ("spec.terminationGracePeriodSeconds", "terminationGracePeriodSeconds"),
        ("karpenter.sh/do-not-disrupt", "evictionBlockers"),
        ("=(cluster-autoscaler.kubernetes.io/safe-to-evict)", "evictionBlockers"),
        ("policy/v1/PodDisruptionBudget", "evictionBlockers"),
        ("topologySpreadConstraints", "topologySpread"),
    ],
)
def test_the_rule_that_replaces_a_kyverno_policy(cli, text, rule):
    [advice] = losses(cli("import -", stdin=[foreign("kyverno.io/v1", "ClusterPolicy", "p", rules=[text])]))
    assert advice.endswith(f" with {rule}")


def test_each_rule_that_is_advised_exists():
    assert {name for names in policy_engines._RULES.values() for name in names.split(" or ")} <= RULE_TYPES.keys()
