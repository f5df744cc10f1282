import json
import re

import pytest
import yaml

from schedpolicy.inspection.importers.annotations import DEFAULTS, NODE_SELECTOR, WHITELIST
from schedpolicy.inspection.importers.capsule import patterns_of
from schedpolicy.policy.objects.patterns import Patterns
from tests.policy.objects import namespace, priority_classes, workload

SPOT = {"key": "spot", "operator": "Exists"}
QUEUES = """\
partitions:
  - name: default
    placementrules: [{name: tag, value: namespace}]
    queues:
      - name: root
        queues:
          - name: Tenants
            properties: {priority.policy: fence, priority.offset: "10", application.sort.policy: fair}
            resources: {guaranteed: {vcore: 10, memory: 10G}, max: {vcore: 20}}
            queues:
              - {name: team_a, maxapplications: 4}
              - {name: b, properties: {application.sort.policy: fifo, preemption.delay: 30s}}
  - name: gpu
"""


def specs(ran):
    return {found["metadata"]["name"]: found["spec"] for found in yaml.safe_load_all(ran.out)}


def losses(ran):
    found = [line.removeprefix("not imported: ") for line in ran.err.splitlines() if line.startswith("not imported")]
    assert ran.code == int(bool(found))
    return found


def tenant(**spec):
    return {"apiVersion": "capsule.clastix.io/v1beta2", "kind": "Tenant", "metadata": {"name": "oil"}, "spec": spec}


def test_annotations_become_a_policy_with_the_plugins_verdicts(cli):
    annotations = {NODE_SELECTOR: "pool=a, gpu=true", DEFAULTS: json.dumps([SPOT]), WHITELIST: json.dumps([SPOT])}
    ran = cli("import -", stdin=[namespace(annotations=annotations), namespace("plain")])
    assert (ran.code, list(specs(ran))) == (0, ["namespace-main"])
    pods = [
        workload(),
        workload(nodeSelector={"pool": "b"}),
        workload(tolerations=[{"key": "db", "operator": "Exists"}]),
    ]
    plain, elsewhere, tolerant = cli("eval -p p.yaml -o json", p=ran.out, stdin=pods).json["results"]
    assert [change.partition(" set ")[2] for change in plain["changes"]] == [
        *('toleration "spot"', "node requirement gpu In [true]", "node requirement pool In [a]")
    ]
    assert not elsewhere["admitted"]
    assert not tolerant["admitted"]


def test_empty_annotations_restrict_nothing(cli):
    ran = cli("import -", stdin=[namespace(annotations={NODE_SELECTOR: "", WHITELIST: "[]", DEFAULTS: ""})])
    assert (ran.code, ran.out) == (0, "")


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ({NODE_SELECTOR: "pool in (a)"}, "is not a list of labels"),
        ({"yunikorn.apache.org/namespace.max.cpu": "4"}, "write a SchedulingQueue"),
        ({f"{NODE_SELECTOR}s": "pool=a"}, "misspelt"),
        ({NODE_SELECTOR: "pool=a", "openshift.io/node-selector": "pool=b"}, "ignores it beside"),
        ({WHITELIST: "[{"}, "is not JSON"),
        ({WHITELIST: '[{"kee": "a"}]'}, 'did you mean "key"'),
        ({WHITELIST: json.dumps([SPOT | {"effect": "NoExecute", "tolerationSeconds": 5}])}, "tolerationSeconds"),
        ({WHITELIST: json.dumps([SPOT]), DEFAULTS: '[{"key": "a"}]'}, "not on the namespace's own whitelist"),
    ],
)
def test_an_annotation_without_an_equivalent_is_reported(cli, annotations, message):
    (loss,) = losses(cli("import -", stdin=[namespace(annotations=annotations)]))
    assert re.match(rf"<stdin>:\d+: Namespace/main: .*{message}", loss)


def test_an_exempt_namespace_is_reported(cli):
    (loss,) = losses(cli("import -", stdin=[namespace("kube-system", {NODE_SELECTOR: "pool=a"})]))
    assert "exempt" in loss


def test_a_tenant(cli):
    classes = {"allowed": ["low"], "allowedRegex": "^tier-.*$", "default": "normal"}
    ran = cli(
        "import - --enforcement warn", stdin=[tenant(owners=[], nodeSelector={"pool": "oil"}, priorityClasses=classes)]
    )
    assert losses(ran) == []
    assert "not about scheduling: owners" in ran.err
    assert specs(ran)["tenant-oil"] == {
        "namespaceSelector": {"matchLabels": {"capsule.clastix.io/tenant": "oil"}},
        "enforcement": "warn",
        "rules": {
            "nodes": {"matchLabels": {"pool": "oil"}},
            "priorityClassNames": {"allowed": ["low", "tier-*", "normal"], "default": "normal"},
        },
    }


def test_classes_chosen_by_label_are_listed_and_reported(cli):
    low, *others = priority_classes()
    low["metadata"]["labels"] = {"env": "dev"}
    classes = {"matchLabels": {"env": "dev"}, "allowedRegex": "-gold$"}
    ran = cli("import -", stdin=[tenant(priorityClasses=classes), low, *others])
    assert specs(ran)["tenant-oil"]["rules"] == {"priorityClassNames": {"allowed": ["low"]}}
    assert len(losses(ran)) == 2


def test_a_tenants_runtime_and_device_classes(cli):
    kata = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata", "labels": {"a": "b"}}}
    chosen = {"allowed": ["gvisor"], "matchLabels": {"a": "b"}, "default": "runc"}
    ran = cli("import -", stdin=[tenant(runtimeClasses=chosen, deviceClasses={"allowedRegex": "^mig-"}), kata])
    assert specs(ran)["tenant-oil"]["rules"] == {
        "runtimeClassNames": {"allowed": ["gvisor", "kata", "runc"]},
        "deviceClasses": {"allowed": ["mig-*"]},
    }
    assert [loss.split(": ")[2] for loss in losses(ran)] == [
        f"spec.runtimeClasses.{k}" for k in ("matchLabels", "default")
    ]


def test_the_annotations_of_an_old_tenant(cli):
    old, key = tenant(owner={"name": "team"}), "priorityclass.capsule.clastix.io/allowed"
    old["metadata"]["annotations"] = {key: "low,normal", f"{key}-regex": "^tier-.*$"}
    ran = cli("import -", stdin=[old | {"apiVersion": "capsule.clastix.io/v1alpha1"}])
    assert losses(ran) == []
    assert specs(ran)["tenant-oil"]["rules"] == {"priorityClassNames": {"allowed": ["low", "normal", "tier-*"]}}


def scheduler_rule(action, **entry):
    return {"enforce": {"action": action, "workloads": {"schedulers": [entry]}}}


@pytest.mark.parametrize(
    ("spec", "denied", "lost"),
    [
        ({"rules": [scheduler_rule("deny", exact=["a", "b"]), scheduler_rule("deny", exact=["b"])]}, ["a", "b"], 0),
        ({"rules": [scheduler_rule("deny", exact=["a"]), {"enforce": {"workloads": {"qosClasses": []}}}]}, ["a"], 1),
        ({"rules": [scheduler_rule("deny", exact=["a"]), scheduler_rule("allow", exact=["a"])]}, None, 2),
        ({"rules": [scheduler_rule("deny", exact=["a"]) | {"namespaceSelector": {}}]}, None, 1),
        ({"rules": [scheduler_rule("deny", exp="^a")]}, None, 1),
        ({"priorityClass": {"allowed": ["low"]}}, None, 1),
        ({"namespaceOptions": {"additionalMetadata": {"annotations": {DEFAULTS: "[]"}}}}, None, 1),
    ],
)
def test_nothing_in_a_tenant_is_wrongly_called_unrelated(cli, spec, denied, lost):
    ran = cli("import -", stdin=[tenant(**spec)])
    assert [each["rules"] for each in specs(ran).values()] == (
        [{"schedulerNames": {"denied": denied}}] if denied else []
    )
    assert len(losses(ran)) == lost


def foreign(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def test_kyvernos_and_gatekeepers_objects_are_named(cli):
    objects = [
        foreign("kyverno.io/v1", "ClusterPolicy", "pools", rules=[{"mutate": {"spec": {"nodeSelector": {}}}}]),
        foreign("kyverno.io/v1", "ClusterPolicy", "images", rules=[{"verifyImages": []}]),
        foreign("templates.gatekeeper.sh/v1", "ConstraintTemplate", "taints", rego="input.spec.tolerations[_]"),
        foreign("constraints.gatekeeper.sh/v1beta1", "Taints", "no-gpus"),
        foreign("constraints.gatekeeper.sh/v1beta1", "Mystery", "unknown"),
        foreign("mutations.gatekeeper.sh/v1", "Assign", "class", location="spec.priorityClassName"),
    ]
    ran = cli("import -", stdin=objects)
    lost = dict(loss.split(": ", 2)[1:] for loss in losses(ran))
    assert list(lost) == [
        *("ClusterPolicy/pools", "ConstraintTemplate/taints", "Taints/no-gpus", "Mystery/unknown", "Assign/class")
    ]
    assert "with nodes or nodeSelectors" in lost["ClusterPolicy/pools"]
    assert "with tolerations" in lost["Taints/no-gpus"]
    assert "ClusterPolicy/images: left to Kyverno" in ran.err


@pytest.mark.parametrize(
    "regex", ["^tier-.*$", "^tier-", "^(low|high)$", r"^a\.b$|^ti.*", "^tier-(a|b).*", ".*", "^.*$"]
)
def test_patterns_match_what_the_expression_does(regex):
    patterns = Patterns(patterns_of(regex))
    for name in ("tier-a", "tier-b1", "tier-", "tier", "low", "lower", "high", "a.b", "axb", "x-tier-a"):
        assert patterns.covers(name) == bool(re.search(regex, name)), name


@pytest.mark.parametrize("regex", ["tier", "^a.b$", "^tier-[0-9]+$", "^low|high$", "^a*", "^(a|b)c$"])
def test_an_expression_with_no_patterns(regex):
    assert patterns_of(regex) is None


def test_yunikorn_queues(cli):
    ran = cli("import q.yaml", q=QUEUES)
    assert specs(ran) == {
        "root": {"ordering": "fair"},
        "tenants": {
            "ordering": "fair",
            "priority": {"fence": True, "offset": 10},
            "resources": {"guaranteed": {"cpu": "10", "memory": "10G"}, "max": {"cpu": "20"}},
        },
        "tenants.team-a": {"parent": "tenants", "ordering": "fair"},
        "tenants.b": {"parent": "tenants", "ordering": "fifo"},
    }
    assert [loss.split(": ")[0] for loss in losses(ran)] == ["q.yaml:3", "q.yaml:11", "q.yaml:12", "q.yaml:13"]
    assert cli("check --strict -", stdin=ran.out).code == 0


def test_queues_in_a_config_map_keep_their_lines(cli):
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: yunikorn-configs}\ndata:\n  queues.yaml: |\n"
    ran = cli("import q.yaml -o json", q=head + "".join(f"    {line}\n" for line in QUEUES.splitlines()))
    assert len(ran.json["items"]) == 4
    assert losses(ran)[0].startswith("q.yaml:8: ")


@pytest.mark.parametrize("head", ["yunikornDefaults:\n  queues.yaml: |\n", "replicaCount: 1\nconfiguration: |\n"])
def test_queues_in_the_charts_values(cli, head):
    ran = cli("import q.yaml", q=head + "".join(f"    {line}\n" for line in QUEUES.splitlines()))
    assert specs(ran) == specs(cli("import q.yaml", q=QUEUES))
    assert losses(ran)[0].startswith("q.yaml:5: ")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"data": {"admissionController.filtering.defaultQueue": "root.a"}}, "queues.default"),
        ({"data": {"queues.yaml": "queues: []"}}, "no partitions"),
        ({"binaryData": {"queues.yaml.gz": "H4sI"}}, "compressed"),
    ],
)
def test_yunikorns_other_settings_are_reported(cli, content, message):
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "yunikorn-configs"}}
    [lost] = losses(cli("import -", stdin=[config_map | content]))
    assert message in lost


def test_queues_whose_names_would_be_the_same_stay_apart(cli):
    children = [{"name": name, "queues": [{"name": "x"}]} for name in ("a_b", "a-b", "c" * 64, "c" * 63 + "d")]
    ran = cli(
        "import -", stdin=[{"partitions": [{"name": "default", "queues": [{"name": "root", "queues": children}]}]}]
    )
    assert (losses(ran), len(specs(ran))) == ([], 9)


def test_a_malformed_source_names_its_line(cli):
    ran = cli("import q.yaml", q="partitions:\n  - queues:\n      - name: a\n        resources: 5\n")
    assert ran.code == 2
    assert ran.err.startswith("schedpolicy: q.yaml:4: ")


def test_other_kinds_are_not_skipped_in_silence(cli):
    assert "Pod/web: skipped" in cli("import -", stdin=[workload()]).err


GPU = "nvidia.com/gpu"
PREEMPTION = {
    "withinClusterQueue": "LowerPriority",
    "reclaimWithinCohort": "Any",
    "borrowWithinCohort": {"policy": "LowerPriority"},
}


def kueue(kind, name, version="v1beta2", home=None, **spec):
    metadata = {"name": name} | ({"namespace": home} if home else {})
    return {"apiVersion": f"kueue.x-k8s.io/{version}", "kind": kind, "metadata": metadata, "spec": spec}


def quotas(*flavors, resource=GPU):
    listed = [{"name": f"f{index}", "resources": [{"name": resource, **each}]} for index, each in enumerate(flavors)]
    return [{"coveredResources": [resource], "flavors": listed}]


def cluster_queue(name, nominal=4, version="v1beta2", limits=None, **spec):
    groups = quotas({"nominalQuota": nominal, **(limits or {})})
    usual = {"namespaceSelector": {}, "preemption": PREEMPTION, "resourceGroups": groups, "stopPolicy": "None"}
    return kueue("ClusterQueue", name, version, **usual | spec)


def bounds(guaranteed, most=None):
    return {"guaranteed": {GPU: str(guaranteed)}} | ({} if most is None else {"max": {GPU: str(most)}})


@pytest.mark.parametrize(("version", "field"), [("v1beta1", "cohort"), ("v1beta2", "cohortName")])
def test_kueue_cluster_queues_in_a_named_cohort(cli, version, field):
    queues = [
        cluster_queue("vision", 8, version, **{field: "gpus"}, fairSharing={"weight": "1.5"}),
        cluster_queue("nlp", 4, version, {"borrowingLimit": 2, "lendingLimit": 4}, **{field: "gpus"}),
        cluster_queue("alone", 3, version),
    ]
    ran = cli("import -", stdin=queues)
    assert losses(ran) == []
    assert specs(ran) == {
        "alone": {"sharing": "quota", "resources": bounds(3, 3)},
        "gpus": {"sharing": "quota", "ordering": "fair", "resources": bounds(12, 12)},
        "nlp": {"parent": "gpus", "weight": 2, "resources": bounds(4, 6)},
        "vision": {"parent": "gpus", "weight": 3, "resources": bounds(8)},
    }
    assert cli("check --strict q.yaml", q=ran.out).code == 0


@pytest.mark.parametrize(("version", "field"), [("v1alpha1", "parent"), ("v1beta1", "parentName")])
def test_a_cohorts_own_quota_comes_on_top_of_its_members(cli, version, field):
    own = quotas({"nominalQuota": 2, "borrowingLimit": 1})
    objects = [
        kueue("Cohort", "research", version, **{field: "root"}, resourceGroups=own),
        cluster_queue("research", 4, cohortName="research"),
        cluster_queue("web", cohortName="root", resourceGroups=quotas({"nominalQuota": "1500m"}, resource="cpu")),
    ]
    ran = cli("import -", stdin=objects)
    found = specs(ran)
    top = found["web"]["parent"]
    assert (losses(ran), top.startswith("root-")) == ([], True)
    assert found[top]["resources"]["max"] == {GPU: "6", "cpu": "1500m"}
    assert found["research-cohort"] == {
        "parent": top,
        "resources": {"guaranteed": {GPU: "6", "cpu": "0"}, "max": {GPU: "7"}},
    }
    assert found["research"]["parent"] == "research-cohort"
    assert found["web"]["resources"]["max"] == {GPU: "0"}  # Kueue gives it none of what it does not list


def test_local_queues_and_namespace_selectors_say_who_may_use_a_queue(cli):
    spaces = [namespace(name, team=name) for name in ("vision", "nlp", "other")]
    objects = [
        cluster_queue("vision", namespaceSelector={"matchLabels": {"team": "vision"}}),
        cluster_queue("open"),
        kueue("LocalQueue", "jobs", home="vision", clusterQueue="vision"),
        kueue("LocalQueue", "jobs", home="nlp", clusterQueue="vision"),
    ]
    ran = cli("import -", stdin=[*spaces, *objects])
    assert losses(ran) == []

    def queue_given(home, wanted=None):
        pod = workload()
        pod["metadata"] |= {"namespace": home, "labels": {"schedpolicy.dev/queue": wanted} if wanted else {}}
        [result] = cli("eval -p p.yaml -o json", p=ran.out, stdin=[*spaces, pod]).json["results"]
        return result["admitted"] and result["pod"]["metadata"].get("labels", {}).get("schedpolicy.dev/queue")

    assert [queue_given("vision"), queue_given("vision", "open")] == ["vision", False]
    assert [queue_given("nlp"), queue_given("nlp", "vision")] == [None, False]
    assert [queue_given("other", "open"), queue_given("other", "vision")] == ["open", False]


def volcano(name, **spec):
    return {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def test_volcano_queues(cli):
    queues = [
        volcano("vision", parent="ml", deserved={GPU: 8}, capability={GPU: 12}, weight=2, priority=5, reclaimable=True),
        volcano("ml", parent="root", dequeueStrategy="traverse", weight=1, guarantee={}),
    ]
    ran = cli("import -", stdin=queues)
    assert losses(ran) == []
    assert specs(ran) == {
        "root": {"sharing": "quota"},
        "ml": {"ordering": "fair", "priority": {"fence": True}},
        "vision": {"parent": "ml", "weight": 2, "priority": {"fence": True, "offset": 5}, "resources": bounds(8, 12)},
    }


@pytest.mark.parametrize(
    ("objects", "place"),
    [
        ([cluster_queue("a", limits={"lendingLimit": 1}, cohortName="c")], "resources[0].lendingLimit"),
        ([cluster_queue("a", resourceGroups=quotas({"nominalQuota": 1}, {"nominalQuota": 2}))], "f0, f1 are added up"),
        ([cluster_queue("a", preemption={}, cohortName="c")], "reclaimWithinCohort: Any"),
        ([cluster_queue("a", preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"})], "withinClusterQueue"),
        ([cluster_queue("a", queueingStrategy="StrictFIFO")], "spec.queueingStrategy"),
        ([cluster_queue("a", stopPolicy="Hold")], "spec.stopPolicy"),
        ([cluster_queue("a", admissionChecks=["x"])], "spec.admissionChecks"),
        ([cluster_queue("a", futureField=1)], "spec.futureField: has no equivalent"),
        ([cluster_queue("a", namespaceSelector=None)], "no namespace use it"),
        ([cluster_queue("a", cohortName="c", fairSharing={"weight": 0})], "fairSharing.weight"),
        ([cluster_queue("a", 1), cluster_queue("a", 2)], "defined twice"),
        ([kueue("Cohort", "a", parentName="b"), kueue("Cohort", "b", parentName="a")], "form a cycle"),
        ([kueue("LocalQueue", "a", clusterQueue="absent")], 'no ClusterQueue "absent"'),
        ([kueue("ResourceFlavor", "a", nodeLabels={"gpu": "a100"})], "spec.nodeLabels"),
        ([kueue("WorkloadPriorityClass", "a")], "create a PriorityClass"),
        ([kueue("Quota", "a")], "no equivalent, or is misspelt"),
        ([volcano("a", reclaimable=False)], "spec.reclaimable"),
        ([volcano("a", guarantee={"resource": {GPU: 1}})], "spec.guarantee"),
        ([volcano("a", affinity={"nodeGroupAffinity": {}})], "spec.affinity"),
        ([volcano("a", parent="absent")], "spec.parent"),
        ([volcano("a", weight=2), volcano("b")], "weights order the queues but evict nobody"),
        ([volcano("a") | {"status": {"state": "Closed"}}], "status.state"),
    ],
)
def test_what_kueue_and_volcano_have_without_an_equivalent_is_named(cli, objects, place):
    [lost] = losses(cli("import -", stdin=objects))
    assert place in lost


@pytest.mark.parametrize(
    "given",
    [
        cluster_queue("a", "lots"),
        cluster_queue("a", -1),
        cluster_queue("a", resourceGroups={}),
        cluster_queue("a", namespaceSelector={"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]}),
        volcano("a", deserved={GPU: "lots"}),
    ],
)
def test_a_malformed_queue_names_its_line(cli, given):
    ran = cli("import q.yaml", q=[given])
    assert (ran.code, bool(re.match(r"schedpolicy: q.yaml:\d+: \w*Queue/a: spec\.", ran.err))) == (2, True), ran.err
