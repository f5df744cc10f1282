"""What `check`, `eval` and `test` make of Nodes, classes, budgets and Kueue's objects among the files."""

import pytest

from tests.inspection.test_suggest import pod, thing
from tests.policy.objects import policy

KUEUE = "kueue.x-k8s.io/v1beta2"
NODE = thing(
    "Node", "n1", metadata={"labels": {"pool": "a"}}, spec={"taints": [{"key": "pci", "effect": "NoSchedule"}]}
)


def shop(rules, **spec):
    return policy("shop", rules, namespaces=["shop"], **spec)


def codes(ran):
    return [finding["code"] for finding in ran.json["findings"]]


@pytest.mark.parametrize(
    ("pool", "nodes", "found"),
    [("a", [NODE], []), ("b", [NODE], ["no-node"]), ("$(namespace)", [NODE], ["no-node"]), ("b", [], [])],
)
def test_a_nodes_rule_must_match_a_known_node(cli, pool, nodes, found):
    assert codes(cli("check - -o json", stdin=[shop({"nodes": {"matchLabels": {"pool": pool}}}), *nodes])) == found


@pytest.mark.parametrize("fields", [{"spec": {"taints": [{"key": "a"}]}}, {"status": {"allocatable": {"cpu": "lots"}}}])
def test_a_malformed_node_is_named(cli, fields):
    assert codes(cli("check - -o json", stdin=[shop({}), thing("Node", "n1", **fields)])) == ["schema"]


@pytest.mark.parametrize(
    ("name", "nodes", "code", "words"),
    [
        ("n1", [NODE], 1, "skips that node's taint"),
        ("n2", [NODE], 1, "no such node"),
        ("n1", [], 0, "were not checked"),
    ],
)
def test_a_pinned_pod_is_judged_by_the_nodes_in_the_files(cli, name, nodes, code, words):
    ran = cli("eval -p p.yaml -", p=[shop({"tolerations": {"allowed": []}}), *nodes], stdin=[pod(nodeName=name)])
    assert (ran.code, words in ran.out) == (code, True)


def test_only_the_classes_among_the_policies_are_the_whole_list(cli):
    own, rules = (
        thing("PriorityClass", "own", "scheduling.k8s.io/v1", value=7),
        {"priorityClassNames": {"default": "normal"}},
    )
    ran = cli("eval -p p.yaml - -o json", p=[shop(rules)], stdin=[own, pod(), pod("chosen", priorityClassName="own")])
    assert [result["pod"]["spec"].get("priority") for result in ran.json["results"]] == [None, 7]
    assert cli("eval -p p.yaml -", p=[shop(rules), own], stdin=[pod()]).code == 1


def test_budgets_and_pod_groups_get_verdicts(cli):
    def stating(verdict, kind, version, **spec):
        metadata = {"namespace": "shop", "annotations": {"verdict": verdict}}
        return thing(kind, verdict.split()[0], version, metadata=metadata, spec=spec)

    tests = [
        stating("denied by evictionBlockers", "PodDisruptionBudget", "policy/v1", maxUnavailable=0),
        stating("admitted", "PodDisruptionBudget", "policy/v1", maxUnavailable=1),
        stating("denied by priorityClassNames", "PodGroup", "scheduling.volcano.sh/v1beta1", priorityClassName="high"),
    ]
    rules = {"evictionBlockers": {"allowed": []}, "priorityClassNames": {"allowed": ["low"]}}
    assert cli("test . --strict", p=[shop(rules), *tests])[:2] == (0, "3 tests: 3 passed, 0 failed.\n")


@pytest.mark.parametrize(("kind", "version"), [("Deployment", "apps/v1"), ("Rollout", "argoproj.io/v1alpha1")])
def test_a_service_is_never_told_to_set_a_deadline(cli, kind, version):
    service = thing(kind, "web", version, metadata={"namespace": "shop"}, spec={"template": {"spec": pod()["spec"]}})
    ran = cli("eval -p p.yaml - -o json", p=[shop({"activeDeadlineSeconds": {"max": 60}})], stdin=[service, pod()])
    assert [len(result["fix"]) for result in ran.json["results"]] == [0, 1]


def test_a_default_deadline_warns_a_deployment(cli):
    web = thing("Deployment", "web", "apps/v1", spec={"template": {"spec": pod()["spec"]}})
    ran = cli("eval -n shop -p p.yaml -", p=[shop({"activeDeadlineSeconds": {"default": 60}})], stdin=[web])
    assert "so each is then ended and replaced" in ran.out


@pytest.mark.parametrize(
    ("rules", "scope", "local", "ruled_out"),
    [
        ({"tolerations": {"allowed": []}}, {}, "shop", True),
        ({"tolerations": {"allowed": []}}, {}, None, True),
        ({"tolerations": {"allowed": []}}, {}, "other", False),
        ({"tolerations": {"allowed": []}}, {"resourceSelector": {"absent": ["cpu"]}}, "shop", False),
        ({"tolerations": {"allowed": [{"key": "spot"}]}, "priorityClassNames": {"required": ["a"]}}, {}, "shop", False),
        ({"nodes": {"matchLabels": {"pool": "a"}}}, {}, "shop", True),
        ({"nodeSelectors": {"allowed": {"pool": ["a"]}}}, {"enforcement": "warn"}, "shop", True),
    ],
)
def test_a_flavor_that_a_namespaces_policies_rule_out(cli, rules, scope, local, ruled_out):
    flavor = {"nodeLabels": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}
    groups = [{"coveredResources": ["cpu"], "flavors": [{"name": "spot"}]}]
    objects = [
        thing("ResourceFlavor", "spot", KUEUE, spec=flavor),
        thing("ClusterQueue", "batch", KUEUE, spec={"namespaceSelector": {}, "resourceGroups": groups}),
        *[thing("LocalQueue", "own", KUEUE, metadata={"namespace": local}, spec={"clusterQueue": "batch"})]
        * bool(local),
    ]
    assert codes(cli("check - -o json", stdin=[shop(rules, **scope), *objects])) == ["kueue-flavor"] * ruled_out


def test_each_sarif_rule_is_described(cli):
    ran = cli("check - -o sarif", stdin=[shop({"nodes": {"matchLabels": {"pool": "b"}}}), NODE])
    (rule,) = ran.json["runs"][0]["tool"]["driver"]["rules"]
    assert all("node" in rule[field]["text"] for field in ("shortDescription", "fullDescription", "help"))


@pytest.mark.parametrize("command", ["eval -p p.yaml p.yaml", "eval -p p.yaml p.yaml -o github", "suggest p.yaml"])
@pytest.mark.parametrize("containers", ["wrong", []])
def test_a_name_stays_text(cli, command, containers):
    ran = cli(command, p=[shop({"priority": {"min": 1}}), pod("a\x1b[31m\n::error::forged", containers=containers)])
    assert "\x1b" not in ran.out + ran.err
    assert not [line for line in (ran.out + ran.err).splitlines() if line.strip().startswith("::error::forged")]
