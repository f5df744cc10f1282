import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from schedpolicy.crds.editor_schema import editor_schema
from tests.policy.objects import namespace, policy, priority_classes, queue, selecting, team_policy, workload

ROOT = Path(__file__).parents[2]
NEEDS_HIGH = {"priorityClassNames": {"required": ["high"]}}
BANS_HIGH = {"priorityClassNames": {"denied": ["high"]}}
BY_TEAM = {"nodes": {"matchLabels": {"pool": "$(namespace.labels.team)"}}}
TENANTS = {"namespaceSelector": {"matchLabels": {"tier": "tenant"}}}
HEAD = (
    "apiVersion: schedpolicy.dev/v1alpha1\nkind: SchedulingPolicy\nmetadata: {name: a}\nspec:\n  namespaces: [main]\n"
)


def findings(cli, manifests):
    ran = cli("check - -o json", stdin=manifests)
    assert ran.code == int(ran.json["errors"] > 0)
    return [f"{finding['severity']} {finding['code']}" for finding in ran.json["findings"]]


def test_sound_files(cli):
    ran = cli("check a.yaml", a=[policy("a", BANS_HIGH), queue("q"), workload(), *priority_classes()])
    assert ran == (0, "Checked 1 policy and 1 queue: no problems.\n", "")


def test_a_schema_error_names_the_line_and_the_cure(cli):
    ran = cli("check a.yaml", a=HEAD + "  rules:\n    nodes:\n      matchLabels:\n        gpu: true\n    queue: {}\n")
    assert ran.code == 1
    assert ran.out.splitlines()[:2] == [
        "a.yaml:9: error: SchedulingPolicy/a: spec.rules.nodes.matchLabels.gpu: "
        "must be a string, not true; put it in quotes",
        'a.yaml:10: error: SchedulingPolicy/a: spec.rules.queue: unknown field; did you mean "queues"?',
    ]


def test_a_structural_conflict_gives_the_lines_of_both_sides(cli):
    ran = cli("check a.yaml -o json", a=HEAD + "  rules:\n    priority:\n      min: 5\n      max: 4\n")
    (finding,) = ran.json["findings"]
    assert (finding["code"], finding["line"], finding["related"][0]["line"]) == ("structural", 8, 9)


def test_eval_denies_the_witness_of_a_conflict(cli):
    a, b = (
        policy("a", NEEDS_HIGH, **selecting(app="db")),
        team_policy("b", BANS_HIGH, resourceSelector={"present": ["x.io/y"]}),
    )
    (finding,) = cli("check a.yaml b.yaml -o json", a=[a], b=[b]).json["findings"]
    assert [(place["file"], place["line"]) for place in finding["related"]] == [("a.yaml", 12), ("b.yaml", 11)]
    (result,) = cli("eval -p a.yaml -p b.yaml -o json", stdin=[finding["witness"]]).json["results"]
    assert result["conflict"]
    assert "app: db" in cli("check .").out


CASES = {
    "a namespace that only a policy names": ([policy("a", NEEDS_HIGH), policy("b", BANS_HIGH)], ["error conflict"]),
    "other namespaces": ([policy("a", NEEDS_HIGH), policy("b", BANS_HIGH, namespaces=["other"])], []),
    "an exempt namespace": (
        [policy(n, r, namespaces=["kube-system"]) for n, r in (("a", NEEDS_HIGH), ("b", BANS_HIGH))],
        [],
    ),
    "a label brings them together": (
        [policy("a", NEEDS_HIGH), policy("b", BANS_HIGH, **TENANTS), namespace(tier="tenant")],
        ["error conflict"],
    ),
    "no label does": ([policy("a", NEEDS_HIGH), policy("b", BANS_HIGH, **TENANTS), namespace()], []),
    "no namespace at all": (
        [policy("a", NEEDS_HIGH, namespaceSelector={}), policy("b", BANS_HIGH, **TENANTS)],
        ["error conflict"],
    ),
    "no such namespace yet": (
        [policy("a", NEEDS_HIGH, namespaceSelector={}), policy("b", BANS_HIGH, **TENANTS), namespace()],
        ["warning conflict"],
    ),
    "prefixes": (
        [policy("a", NEEDS_HIGH, namespaces=["t*"]), policy("b", BANS_HIGH, namespaces=["team-*"])],
        ["error conflict"],
    ),
    "labels that are unknown": ([policy("a", BY_TEAM), policy("b", BY_TEAM, **TENANTS)], []),
    "a label that is absent": ([policy("a", BY_TEAM), namespace()], ["error conflict"]),
    "no classes": ([policy("a", NEEDS_HIGH), policy("b", {"priority": {"max": 100}})], []),
    "classes": (
        [policy("a", NEEDS_HIGH), policy("b", {"priority": {"max": 100}}), *priority_classes()],
        ["error conflict"],
    ),
    "once enforced": ([policy("a", NEEDS_HIGH), policy("b", BANS_HIGH, enforcement="warn")], ["error conflict"]),
    "an invalid one hides nothing": (
        [policy("a", {"x": 1}), policy("b", NEEDS_HIGH), policy("c", BANS_HIGH)],
        ["error schema", "error conflict"],
    ),
    "one name twice": ([policy("a", NEEDS_HIGH), policy("a", BANS_HIGH)], ["error duplicate"]),
    "a mistyped kind": ([policy("a", {}) | {"kind": "SchedulingPolicies"}], ["error schema"]),
    "a mistyped version": ([policy("a", {}) | {"apiVersion": "schedpolicy.dev/v1"}], ["error schema"]),
    "another product's kind": ([policy("a", {"x": 1}) | {"apiVersion": "example.com/v1"}], []),
    "a cycle of queues": (
        [queue("a", parent="b"), queue("b", parent="a"), queue("c", parent="a")],
        ["error queue-cycle"],
    ),
    "a missing parent": ([queue("a", parent="b")], ["warning unknown-parent"]),
}


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=CASES)
def test_findings(cli, manifests, expected):
    assert findings(cli, manifests) == expected


def test_a_warning_fails_only_with_strict(cli):
    surprising = [policy("a", {"nodeSelectors": {"denied": {"gpu": ["*"]}}})]
    ran = cli("check a.yaml", a=surprising)
    assert "add the rule nodes: {matchExpressions: [{key: gpu, operator: DoesNotExist}]}" in ran.out
    assert (ran.code, cli("check a.yaml --strict").code) == (0, 1)


def test_a_team_policy_without_a_namespace_goes_where_n_says(cli):
    files = [policy("a", NEEDS_HIGH), team_policy("b", BANS_HIGH) | {"metadata": {"name": "b"}}]
    assert [cli(command, a=files).code for command in ("check a.yaml", "-n main check a.yaml")] == [0, 1]


@pytest.mark.parametrize("command", ["--help", "check a.yaml", "eval -p a.yaml a.yaml", "import a.yaml"])
def test_offline_commands_import_nothing_slow(cli, command):
    cli("check a.yaml", a=[policy("a", {}), workload()])
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "schedpolicy", *command.split()], capture_output=True, text=True
    )
    assert ran.returncode == 0
    assert {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}.isdisjoint(
        {"kubernetes", "rich", "numpy"}
    )


def test_the_pre_commit_hook_runs_check_on_the_files_that_it_is_given(cli):
    hook, _ = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    program, *words = shlex.split(hook["entry"])
    assert program == "schedpolicy"
    assert cli(f"{' '.join(words)} a.yaml b.yaml", a=[policy("a", NEEDS_HIGH)], b=[policy("b", BANS_HIGH)]).code == 1


def test_the_editor_schema_is_current():
    stored = json.loads((ROOT / "policies/schema.json").read_text())
    assert stored == editor_schema(), "run: schedpolicy crds --editor-schema > policies/schema.json"
    Draft7Validator.check_schema(stored)


@pytest.mark.parametrize(
    ("manifest", "valid"),
    [
        *(
            (manifest, True)
            for manifest in (policy("a", BY_TEAM), team_policy("a", BANS_HIGH), queue("q"), namespace())
        ),
        (policy("a", {"queues": {"denyed": []}}), False),
        (policy("a", {}) | {"spec": {}}, False),
        (policy("a", {}) | {"kind": "Policy"}, False),
        (team_policy("a", {}, bindingMode="any"), False),
    ],
)
def test_the_editor_schema(manifest, valid):
    assert Draft7Validator(editor_schema()).is_valid(manifest) == valid


def test_an_unreadable_file_does_not_stop_the_others(cli):
    ran = cli("check .", a="a: [", b=[policy("b", {"x": 1})], c="a: 1\na: 2\n")
    assert ran.code == 2
    assert "b.yaml:9: error" in ran.out
    assert "a.yaml:" in ran.err
    assert "c.yaml:2: duplicate key" in ran.err
