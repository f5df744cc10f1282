import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from schedpolicy.api.names import API_VERSION, EXCEPTION
from tests.operators import custom_workloads
from tests.policy.objects import claim, namespace, policy, priority_classes, workload

ROOT = Path(__file__).parents[2]
RULES = {"priorityClassNames": {"allowed": ["low", "normal"], "default": "normal"}, "queues": {"default": "main"}}
CLASSES = {"priorityClassNames": {"allowed": ["low"]}}
HIGH = {"priorityClassName": "high"}
LIFT = {"apiVersion": API_VERSION, "kind": EXCEPTION, "metadata": {"name": "lift"}}
LIFT["spec"] = {"policy": "a", "namespaces": ["main"], "reason": "A test.", "lifted": ["priorityClassNames"]}


def stating(verdict, manifest=None, **spec):
    manifest = manifest or workload(**spec)
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {"verdict": verdict}}}


def write(folder, **files):
    for name, manifests in files.items():
        (file := folder / f"{name.replace('_', '/')}.yaml").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(yaml.safe_dump_all(manifests))


def test_the_examples_pass_and_exercise_every_rule(cli):
    ran = cli(f"test --strict {ROOT / 'policies'} -o json")
    stated = sum(file.read_text().count("verdict:") for file in ROOT.glob("policies/*/pods.yaml"))
    assert (ran.code, len(ran.json["tests"]), ran.json["unexercised"]) == (0, stated, [])


CASES = {
    "admitted": ([policy("a", CLASSES)], {}),
    'admitted with priorityClassName "normal"; admitted with queue "main"': ([policy("a", RULES)], {}),
    "denied by priorityClassNames": ([policy("a", CLASSES)], HIGH),
    "warned by priorityClassNames": ([policy("a", CLASSES, enforcement="warn")], HIGH),
    "warned by queues": ([policy("a", {"queues": {"default": "q"}}, enforcement="warn")], {}),
    "admitted; audited by priorityClassNames": ([policy("a", CLASSES, enforcement="audit")], HIGH),
    "admitted; admitted through lift": ([policy("a", CLASSES), LIFT], HIGH),
    "conflict on queues": ([policy(name, {"queues": {"default": name}}) for name in "ab"], {}),
}


@pytest.mark.parametrize("actual", CASES)
def test_a_verdict_passes_just_where_all_its_clauses_are_true(cli, actual):
    policies, spec = CASES[actual]
    tests = cli("test p.yaml w.yaml -o json", p=policies, w=[stating(each, **spec) for each in CASES]).json["tests"]
    assert {test["actual"] for test in tests} == {actual}
    assert [test["expected"] for test in tests if test["passed"]] == [
        each for each in CASES if set(each.split("; ")) <= set(actual.split("; "))
    ]


@pytest.mark.parametrize(
    ("change", "code"), [("queue", 0), ('queue  "main"', 0), ('queue "ma', 1), ("que", 1), ('queue "other"', 1)]
)
def test_a_change_may_end_after_any_word(cli, change, code):
    assert cli("test -", stdin=[policy("a", RULES), stating(f"admitted with {change}")]).code == code


def test_a_difference_shows_both_sides_and_the_idle_rules(cli):
    ran = cli("test .", p=[policy("a", RULES)], w=[stating("admitted", **HIGH), workload(name="other")])
    assert ran.code == 1
    assert ran.out.splitlines() == [
        "w.yaml:7: failed: Pod/web in main",
        "  expected: admitted",
        "  got:      denied by priorityClassNames",
        "  the pod breaks scheduling policy: "
        'SchedulingPolicy/a, rule priorityClassNames: spec.priorityClassName is "high"; allowed: low, normal',
        "",
        "p.yaml:14: no test exercises SchedulingPolicy/a: spec.rules.queues",
        "note: no verdict is stated for Pod/other (w.yaml:14)",
        "1 test: 0 passed, 1 failed.",
    ]


def test_a_rule_that_only_lets_pods_by_is_not_exercised(cli):
    files = {"p": [policy("a", CLASSES), LIFT], "w": [stating("admitted", priorityClassName="low")]}
    ran = cli("test . -o json", **files)
    assert (ran.code, [each["object"] for each in ran.json["unexercised"]]) == (
        0,
        ["SchedulingPolicy/a", f"{EXCEPTION}/lift"],
    )
    assert cli("test . --strict").code == 1
    ran = cli("test . -o json", w=[stating("admitted through lift", **HIGH)])
    assert [each["object"] for each in ran.json["unexercised"]] == ["SchedulingPolicy/a"]


def test_an_exception_is_judged_at_a_time(cli):
    ending = LIFT | {"spec": LIFT["spec"] | {"expires": "2100-01-01T00:00:00Z"}}
    files = {"p": [policy("a", CLASSES), ending], "w": [stating("admitted through lift", **HIGH)]}
    assert [cli(f"test . --at {day}", **files).code for day in ("2099-12-31", "2100-01-01")] == [0, 1]


def test_a_pod_that_the_api_server_refuses_meets_no_verdict(cli):
    tests = [stating(each, priorityClassName="x") for each in ("admitted", "denied by priorityClassNames")]
    ran = cli("test -", stdin=[policy("a", CLASSES), *priority_classes(), *tests])
    assert (ran.code, ran.out.count("got:      refused by the API server")) == (1, 2)


def test_a_template_may_state_its_own_verdict_and_so_may_a_claim(cli):
    job = stating("admitted", custom_workloads()["PyTorchJob"][0])
    worker = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
    worker["spec"] |= HIGH
    worker["metadata"] = {"annotations": {"verdict": "denied by priorityClassNames"}}
    rules = CLASSES | {"deviceClasses": {"denied": ["gpu"]}}
    gpu = stating("denied by deviceClasses", claim("ResourceClaim", "c", "gpu"))
    ran = cli("test - -n main --strict", stdin=[policy("a", rules), job, gpu])
    assert (ran.code, ran.out) == (0, "3 tests: 3 passed, 0 failed.\n")


DENIES, ALLOWS = [policy("a", CLASSES)], [policy("a", {})]
DENIED, ADMITTED = [stating("denied by priorityClassNames", **HIGH)], [stating("admitted", **HIGH)]


@pytest.mark.parametrize(
    ("files", "paths", "count"),
    [
        ({"a_p": DENIES, "a_w": DENIED, "b_p": ALLOWS, "b_w": ADMITTED}, ".", 2),
        ({"p": DENIES, "w": DENIED, "b_p": ALLOWS, "b_w": ADMITTED}, ".", 2),
        ({"a_p": DENIES, "a_tests_w": DENIED, "b_p": ALLOWS, "b_tests_w": ADMITTED}, ".", 2),
        ({"policies_x_p": DENIES, "tests_one_w": DENIED, "tests_two_w": DENIED}, "policies tests", 2),
        ({"w": DENIED, "policies_p": DENIES}, ".", 1),
        ({"base_p": DENIES, "a_p": [policy("b", {})], "a_w": DENIED}, "a -p base", 1),
    ],
)
def test_which_policies_a_folder_gets(cli, tmp_path, files, paths, count):
    write(tmp_path, **files)
    ran = cli(f"test --strict {paths} -o json")
    assert (ran.code, len(ran.json["tests"])) == (0, count), ran


def test_no_test_is_a_failure(cli):
    ran = cli("test .", p=DENIES, w=[workload()])
    assert (ran.code, "Found no test" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("manifests", "message"),
    [
        ([*DENIES, stating("allowed")], '"allowed" is no verdict; write one of: admitted, admitted with CHANGE'),
        ([*DENIES, stating("")], '"" is no verdict'),
        ([*DENIES, stating("denied")], '"denied" is no verdict'),
        ([*DENIES, stating("denied by toleration")], 'no rule "toleration"; did you mean tolerations?'),
        ([*DENIES, stating(True)], "metadata.annotations.verdict: must be a string"),
        ([*DENIES, stating("admitted", namespace())], "Namespace/main states a verdict, but has no pod template"),
        ([policy("a", {"queue": {}}), *ADMITTED], "spec.rules.queue: unknown field"),
        ([policy("a", {"queue": {}})], "spec.rules.queue: unknown field"),
        (ADMITTED, "bad: there is no policy for the tests here"),
    ],
)
def test_a_bad_folder_is_an_error_and_the_others_still_run(cli, tmp_path, manifests, message):
    write(tmp_path, bad_all=manifests, good_all=[*DENIES, *DENIED])
    ran = cli("test .")
    assert (ran.code, ran.out.splitlines()[-1]) == (2, "1 test: 1 passed, 0 failed.")
    assert ran.err.count(message) == 1


def test_the_pre_commit_hook(cli, tmp_path):
    (hook,) = (h for h in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()) if h["id"].endswith("-test"))
    command = " ".join([*shlex.split(hook["entry"])[1:], *hook["args"]])
    shutil.copytree(ROOT / "policies/pool-per-team", tmp_path / "policies")
    assert cli(command).code == 0
    file = tmp_path / "policies/policy.yaml"
    file.write_text(file.read_text().replace("allowed: []", "denied: []"))
    assert cli(command).code == 1
