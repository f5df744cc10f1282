import pytest

from schedpolicy.workloads.built_in import KINDS
from tests.policy.objects import namespace, policy, priority_classes, queue, selecting, workload

NORMAL = {"priorityClassNames": {"allowed": ["low", "normal"], "default": "normal"}}
TENANTS = {"namespaceSelector": {"matchLabels": {"tier": "tenant"}}}


def result(cli, policies, manifest, flags=""):
    (found,) = cli(f"eval -p p.yaml - -o json {flags}", p=policies, stdin=[manifest]).json["results"]
    return found


def test_changes_are_a_diff(cli):
    ran = cli(
        "eval --policies p.yaml w.yaml",
        p=[policy("a", NORMAL), *priority_classes()],
        w=[workload("Deployment"), queue("q")],
    )
    assert ran.code == 0
    assert ran.out.splitlines() == [
        "Deployment/web in main (w.yaml:1): admitted with changes",
        '  SchedulingPolicy/a set priorityClassName "normal"',
        "   spec:",
        "  -  priority: 0",
        "  +  priority: 100",
        "  +  priorityClassName: normal",
        "",
        "1 workload: 0 admitted unchanged, 1 changed, 0 denied.",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_denial_comes_with_its_fix(cli, kind):
    ran = cli("eval -p p.yaml", p=[policy("a", NORMAL)], stdin=[workload(kind, priorityClassName="high")])
    assert ran.code == 1
    field = ".".join([*KINDS[kind].template, "spec", "priorityClassName"])
    assert f'It would be admitted with this change:\n    remove {field}: "high"\n' in ran.out


def test_the_labels_that_a_controller_adds_count(cli):
    policies = [policy("a", NORMAL, **selecting(**{"batch.kubernetes.io/job-name": "web"}))]
    assert [bool(result(cli, policies, workload(kind))["changes"]) for kind in ("Job", "Pod")] == [True, False]


def test_namespace_labels(cli):
    policies = [policy("a", NORMAL, **TENANTS)]
    assert "main is taken to have none" in cli("eval -p p.yaml", p=policies, stdin=[workload()]).err
    assert result(cli, policies, workload())["notes"] == ["no policy binds it"]
    assert result(cli, policies, workload(), "--namespace-labels tier=tenant")["changes"]
    assert result(cli, [*policies, namespace(tier="tenant")], workload())["changes"]


def test_n_places_only_what_names_no_namespace(cli):
    homeless = workload() | {"metadata": {"name": "web"}}
    assert result(cli, [policy("a", {})], homeless, "-n other")["namespace"] == "other"
    assert result(cli, [policy("a", {})], workload(), "-n other")["namespace"] == "main"
    assert result(cli, [policy("a", NORMAL, namespaceSelector={})], homeless, "-n kube-system")["changes"] == []


def test_a_class_of_unknown_value_is_not_judged_in_silence(cli):
    policies = [policy("a", {"priority": {"min": 50}})]
    found = result(cli, policies, workload(priorityClassName="x"))
    assert found["admitted"]
    assert found["notes"] == ['the rule priority was not checked: the files have no PriorityClass "x"']
    assert "priority" not in found["pod"]["spec"]
    plain = result(cli, policies, workload())
    assert (plain["admitted"], plain["conflict"]) == (False, False)


def test_with_classes_a_missing_one_is_refused_as_the_api_server_would(cli):
    found = result(cli, [policy("a", {}), *priority_classes()], workload(priorityClassName="x"))
    assert found["denial"] == 'the API server refuses the pod: no PriorityClass with the name "x" exists'


def test_a_warning_is_no_finding(cli):
    ran = cli("eval -p p.yaml", p=[policy("a", NORMAL, enforcement="warn")], stdin=[workload(priorityClassName="high")])
    assert ran.code == 0
    assert "warning: would be denied: SchedulingPolicy/a" in ran.out


@pytest.mark.parametrize(
    ("policies", "manifests", "message"),
    [
        ([namespace()], [workload()], "p.yaml: no SchedulingPolicy"),
        (
            [policy("a", {"queue": {}})],
            [workload()],
            "p.yaml:9: SchedulingPolicy/a: spec.rules.queue: unknown field; did you mean",
        ),
        (
            [policy("a", {}), policy("a", NORMAL)],
            [workload()],
            "p.yaml:10: SchedulingPolicy/a is defined twice, first at p.yaml:1",
        ),
        ([policy("a", {})], [], "the manifests are empty"),
        (
            [policy("a", {})],
            [workload(nodeSelector={"gpu": True})],
            "<stdin>:11: Pod/web: spec.nodeSelector.gpu: must be a string",
        ),
        ([policy("a", {})], [workload(toleration=[])], 'did you mean "tolerations"'),
        ([policy("a", {})], [workload("Job") | {"spec": {}}], "needs the field template"),
    ],
)
def test_bad_input(cli, policies, manifests, message):
    ran = cli("eval -p p.yaml", p=policies, stdin=manifests)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_a_malformed_workload_or_a_custom_kind_does_not_stop_the_others(cli):
    custom = workload("Job") | {"apiVersion": "example.com/v1", "spec": {}}
    ran = cli("eval -p p.yaml", p=[policy("a", {})], stdin=[workload(tolerations=5), custom, workload()])
    assert ran.code == 2
    assert ran.out.endswith("Skipped these kinds: Job.\n1 workload: 1 admitted unchanged, 0 changed, 0 denied.\n")
