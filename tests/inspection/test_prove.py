"""`schedpolicy prove` on files: each way in that a tenant has, and what closes it."""

import re
from pathlib import Path

import pytest

from schedpolicy.api import gates
from schedpolicy.api.names import GROUP
from schedpolicy.api.selector_text import parse_selector
from schedpolicy.inspection.explain.reach import Reach
from schedpolicy.inspection.installation import Webhooks
from schedpolicy.policy.analysis.witnesses import Witness
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.isolation import search
from schedpolicy.policy.objects.priority_classes import Classes
from tests.policy import kit
from tests.policy.isolation.test_against_brute_force import world_of
from tests.policy.objects import namespace, priority_classes

ROOT = Path(__file__).parents[2]
OFF = "nodes: {matchExpressions: [{key: pool, operator: NotIn, values: [pci]}]}"
NO_TOLERATIONS = "tolerations: {allowed: []}"
LED_AWAY = "nodeSelectors: {default: {pool: web}, allowed: {pool: [web]}}, nodeAffinities: {allowed: []}"
HOME = kit.HOME.name


def node(name="pci-1", *taints, **labels):
    spec = {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec}


PCI = node("pci-1", "dedicated", pool="pci")


def selecting(*requirements):
    return {"podSelector": {"matchExpressions": list(map(kit.requirement, requirements))}}


def stored(fragment="", phase="Pending"):
    pod = kit.pod(fragment)
    return pod | {"metadata": pod["metadata"] | {"uid": "u"}, "status": {"phase": phase}}


@pytest.fixture
def prove(cli):
    def run(*manifests, claim=f"--never {HOME}", pool=PCI):
        ran = cli(f"prove --nodes pool=pci {claim} -o json -", stdin=[pool, namespace(HOME, team="a"), *manifests])
        assert ran.code == {True: 0, False: 1, None: 2}[ran.json["holds"]]
        return ran.json

    return run


@pytest.mark.parametrize(
    "manifests",
    [
        [kit.policy(OFF)],
        [kit.policy(NO_TOLERATIONS)],
        [kit.policy(OFF, "x", **selecting("a In x")), kit.policy(NO_TOLERATIONS, "other", **selecting("a NotIn x"))],
        [kit.policy(OFF, side, resourceSelector={side: ["nvidia.com/*"]}) for side in ("present", "absent")],
        [kit.policy(OFF, "x", bindingMode="any"), kit.policy(NO_TOLERATIONS, "other", bindingMode="any")],
        [kit.policy(OFF), kit.exception(NO_TOLERATIONS, lifted=["nodes"])],
        [kit.policy(OFF), kit.exception(lifted=["nodes"], expires="2020-01-01T00:00:00Z")],
        [kit.policy(OFF, excludeDaemonSets=True), kit.policy(NO_TOLERATIONS, "other")],
        [kit.policy(LED_AWAY)],
        [kit.policy("schedulerNames: {allowed: [a]}"), kit.policy("schedulerNames: {allowed: [b]}", "other")],
        [kit.policy(OFF), stored("nodeName: pci-1", "Succeeded"), stored("onNodes: ['pool NotIn pci']"), kit.pod()],
    ],
)
def test_what_closes_the_pool(prove, manifests):
    facts = prove(*manifests)
    assert (facts["holds"], facts["routes"], facts["present"]) == (True, [], [])


@pytest.mark.parametrize(
    ("manifests", "how", "cure"),
    [
        ([], "no policy binds it", "pool NotIn [pci]"),
        ([kit.policy(OFF, enforcement="warn")], "is not enforced", "enforcement"),
        ([kit.policy(OFF, team=True)], "the team has deleted NamespaceSchedulingPolicy/p", "into a SchedulingPolicy"),
        ([kit.policy(OFF, excludeDaemonSets=True)], "a DaemonSet", "remove that field"),
        ([kit.policy(OFF, resourceSelector={"absent": ["a.io/*"]})], "requesting a.io/*", "resourceSelector"),
        ([kit.policy(OFF), kit.exception(lifted=["nodes"], **selecting("a In x"))], "labelled a=x", "exception"),
        (
            [kit.policy(OFF, key, **selecting(f"{key} NotIn x")) for key in "abc"],
            "labelled a=x,b=x,c=x",
            "podSelector",
        ),
        (
            [kit.policy(OFF, bindingMode="any"), kit.policy("", "open", bindingMode="any", **selecting("a Exists"))],
            "under SchedulingPolicy/open",
            "give that policy a nodes rule",
        ),
        (
            [
                kit.policy("nodes: {matchLabels: {pool: web}}", bindingMode="any", precedence=1),
                kit.policy("nodeSelectors: {allowed: {}}, nodeAffinities: {allowed: []}", "other", bindingMode="any"),
            ],
            "once a team policy rules out the other alternatives",
            "give that policy a nodes rule",
        ),
        ([kit.policy("nodeSelectors: {default: {pool: web}}")], "the selector pool=pci", "bind the namespace"),
        ([kit.policy("nodeSelectors: {default: {pool: web}, denied: {pool: [pci]}}")], "pool NotIn [web]", "bind"),
        (
            [
                kit.policy(LED_AWAY, **selecting("a In x")),
                kit.policy(NO_TOLERATIONS, "other", **selecting("a NotIn x")),
            ],
            "and then updated",
            "",
        ),
        ([kit.policy("priorityClassNames: {required: [gold-*]}")], "given the PriorityClass gold-example", "bind"),
        ([kit.policy("priority: {min: 500}"), *priority_classes()], "SchedulingPolicy/p permits it", "bind"),
        ([kit.policy("activeDeadlineSeconds: {max: 60}, queues: {required: [q]}")], "permits it", "bind"),
        ([kit.policy(OFF), stored()], "the Pending pod x, once it is given a toleration", "delete that pod"),
    ],
)
def test_each_route_names_its_gap_and_a_cure(prove, manifests, how, cure):
    [route] = prove(*manifests)["routes"]
    assert (route["namespace"], route["node"]) == (HOME, "pci-1")
    assert how in route["how"]
    assert cure in route["cure"]


def test_a_daemon_set_is_shown_beside_a_route_that_needs_another_cure(prove):
    routes = prove(kit.policy(OFF, excludeDaemonSets=True), kit.exception(lifted=["nodes"], **selecting("a In x")))
    assert [route["witness"]["kind"] for route in routes["routes"]] == ["Pod", "DaemonSet"]


@pytest.mark.parametrize(
    ("rules", "how"),
    [(NO_TOLERATIONS, "spec.nodeName"), (f"{NO_TOLERATIONS}, nodeNames: {{allowed: []}}", "has lost the taint")],
)
def test_a_cordon_is_no_barrier(prove, rules, how):
    cordoned = node("pci-1", "node.kubernetes.io/unschedulable", pool="pci")
    assert how in prove(kit.policy(rules), pool=cordoned)["routes"][0]["how"]


def test_a_taint_that_the_platform_tolerates_is_no_barrier(prove):
    claim = f'--never {HOME} --platform-toleration {{"key":"dedicated","operator":"Exists"}}'
    assert prove(kit.policy(NO_TOLERATIONS), claim=claim)["holds"] is False


@pytest.mark.parametrize(
    ("policy", "claim", "new"),
    [
        (kit.policy(OFF, excludedNamespaces=["pci"]), "--only pci", None),
        (kit.policy("nodes: {matchLabels: {pool: $(namespace)}}"), "--only pci", None),
        (kit.policy(OFF, excludedNamespaces=["pci*"]), "--only pci*", None),
        (kit.policy(OFF, excludedNamespaces=["pci*"]), "--only pci", {"name": "pcinew"}),
        (kit.policy(OFF, excludedNamespaces=["pci", "old"]), "--only pci", {"name": "old"}),
        (kit.policy(OFF, namespaceSelector={"matchLabels": {"team": "a"}}), "--only pci", {"name": "new"}),
        (kit.policy(OFF, namespaceSelector={"matchLabels": {"team": "a"}}), "--never team-*", {"name": "team-new"}),
        (
            kit.policy("nodes: {matchLabels: {pool: p$(namespace.labels.team)}}"),
            "--only pci",
            {"name": "new", "labels": {"team": "ci"}},
        ),
    ],
)
def test_future_namespaces(prove, policy, claim, new):
    routes = prove(policy, claim=claim)["routes"]
    assert [route["before"][0]["metadata"] for route in routes] == [new] * bool(new)


def test_an_exempt_namespace_is_trusted_unless_the_claim_names_it(prove):
    assert "kube-system" in prove(kit.policy(OFF), claim="--only pci")["trusted"][0]
    [route] = prove(kit.policy(OFF), claim="--never kube-system")["routes"]
    assert "exempt" in route["how"]


def test_a_pod_that_is_there_now(prove):
    facts = prove(kit.policy(OFF), stored("nodeName: pci-1", "Running"))
    assert (facts["holds"], facts["present"]) == (False, [{"namespace": HOME, "pod": "x", "node": "pci-1"}])


def test_a_search_past_its_bound_proves_nothing(prove, monkeypatch):
    policies = [kit.policy(OFF, each.lower(), **selecting(f"a {each}")) for each in ("Exists", "DoesNotExist")]
    assert prove(*policies)["holds"] is True
    monkeypatch.setattr(search, "MAX_STEPS", 1)
    facts = prove(*policies)
    assert (facts["holds"], "cases" in facts["unknown"][0]) == (None, True)


def test_no_node_matches(cli):
    ran = cli("prove --nodes pool=typo --only pci -", stdin=[PCI, kit.policy(OFF)])
    assert (ran.code, "has the labels pool In [typo]" in ran.err) == (2, True)


def test_the_selectors_of_kubectl():
    requirements = parse_selector("a=b, c!=d,e in (g, f),h notin (i),j,!k,l==,m.io/n==o").requirements
    assert list(map(str, requirements)) == [
        *("a In [b]", "c NotIn [d]", "e In [f, g]", "h NotIn [i]", "j Exists", "k DoesNotExist", "l In []"),
        "m.io/n In [o]",
    ]
    for text in ("", "a=b,", "a in b", "a=b=c", "a b"):
        with pytest.raises(ValueError, match=r"^(a.*)?$"):
            parse_selector(text)


def test_the_recipe_prints_what_its_page_shows(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs/isolation.md").read_text()
    command, shown = re.search(r"\$ schedpolicy (prove .*)\n((?:.*\n)*?)```", page).groups()
    assert cli(command)[:2] == (0, shown)
    weakened = (
        (ROOT / "policies/dedicated-pool/policy.yaml")
        .read_text()
        .replace("[pci]\n", "[pci]\n  excludeDaemonSets: true\n", 1)
    )
    ran = cli("prove --nodes pool=pci --only pci - policies/dedicated-pool/pods.yaml", stdin=weakened)
    assert ran.out.startswith(re.search(r"```text\n(.*?)    \.\.\.", page, re.DOTALL)[1])


@pytest.mark.parametrize("annotations", [{}, {gates.NATIVE_IN_USE: "true"}])
def test_a_muted_webhook_whose_gates_are_gone_judges_no_pod(annotations):
    entry = {"name": f"ungated-pods.{GROUP}", "rules": [{"resources": ["pods"], "operations": ["CREATE"]}]}
    chart = {"metadata": {"name": "schedpolicy"}, "webhooks": [gates.with_muting(entry, muted=True)]}
    owner = {"metadata": {"name": "owner", "annotations": annotations}}
    shard = {"metadata": {"name": "shard", "labels": {gates.LABEL: "schedpolicy"}}}
    assert Webhooks.read([chart, owner, shard], []).missing is None
    assert "is muted" in Webhooks.read([chart, owner], []).missing.what


def test_explain_namespace_says_never_only_of_what_no_pod_reaches():
    rules = "tolerations: {allowed: [{key: spot}]}, nodeSelectors: {default: {disk: hdd}, denied: {disk: [nvme]}}"
    world = world_of(
        namespace(HOME),
        kit.policy(rules),
        kit.policy("nodes: {matchExpressions: [{key: pool, operator: In, values: [a, agents]}]}", "pools"),
        kit.policy("nodes: {matchLabels: {pool: a}}", "own", excludeDaemonSets=True),
        *(node(disk, pool="a", disk=disk) for disk in ("hdd", "ssd", "nvme")),
        *(node(taint, taint, pool="a", disk="hdd") for taint in ("spot", "db")),
        *(node(pool, pool=pool, disk="hdd") for pool in ("agents", "b")),
    )
    plain = Witness({})
    verdict = evaluate.admit(plain.pod(HOME, Classes()), world.bound(HOME), Classes())
    groups = Reach(world, HOME).groups(plain, verdict)
    found = {name: (group["reach"], group["why"]) for group in groups for name in group["nodes"]}
    assert found.pop("b")[0] == "never"
    assert found == {
        "hdd": ("by default", ""),
        "ssd": ("on request", "with the selector disk=ssd"),
        "spot": ("on request", 'with the toleration "spot=:NoSchedule"'),
        "nvme": ("on request", "with the affinity disk NotIn [hdd]"),
        "agents": ("on request", "as a DaemonSet"),
        "db": ("never", 'SchedulingPolicy/p denies the toleration "db=:NoSchedule"'),
    }
