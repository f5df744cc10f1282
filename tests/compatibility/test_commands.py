"""The released commands, flags, exit codes and JSON output. Those that need a cluster are in tests/cluster."""

import argparse
import shutil

import pytest

from schedpolicy.cli.main import main
from tests.compatibility.record import RELEASED, assert_kept, json_fields


class Parsing(Exception):
    pass


def parser_for(words, monkeypatch):
    def interrupt(parser, _):
        raise Parsing(parser)

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", interrupt)
    with pytest.raises(Parsing) as caught:
        main(words)
    return caught.value.args[0]


def subcommands(parser):
    return next((a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction)), {})


def flags(parser, command):
    actions = [action for action in parser._actions if not isinstance(action, argparse._SubParsersAction)]
    required = [
        action.option_strings[-1] if action.option_strings else "an argument" for action in actions if action.required
    ]
    yield f"{command}: requires {', '.join(required) or 'nothing'}"
    for action in actions:
        takes = {None: "one value", 0: "no value", "?": "up to one value", "*": "any values", "+": "values"}[
            action.nargs
        ]
        takes += ", and adds up if repeated" * isinstance(action, argparse._AppendAction)
        for name in action.option_strings or ["ARGUMENT"]:
            yield f"{command} {name}: takes {takes}"
            yield from (f"{command} {name}: may be {choice}" for choice in action.choices or ())
            # The sandbox follows the supported versions of Kubernetes.
            if action.default and action.default != argparse.SUPPRESS and name != "--kubernetes-version":
                yield f"{command} {name}: defaults to {action.default}"


def test_commands_and_flags(monkeypatch):
    top = parser_for([], monkeypatch)
    lines = [*flags(top, "schedpolicy")]
    for name in subcommands(top):
        command = subcommands(parser_for([name], monkeypatch))[name]
        lines += flags(command, name)
        for topic, parser in subcommands(command).items():
            lines += flags(parser, f"{name} {topic}")
    assert_kept("flags", lines)


@pytest.fixture
def run(cli, tmp_path):
    shutil.copytree(RELEASED / "inputs", tmp_path, dirs_exist_ok=True)
    return cli


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("check policy.yaml", 0),
        ("check policy.yaml orphan.yaml", 0),
        ("check policy.yaml orphan.yaml --strict", 1),
        ("check policy.yaml conflict.yaml", 1),
        ("check absent.yaml", 2),
        ("eval -p policy.yaml cluster.yaml", 0),
        ("eval -p policy.yaml denied.yaml", 1),
        ("eval -p policy.yaml absent.yaml", 2),
        ("simulate policy.yaml cluster.yaml denied.yaml", 0),
        ("simulate policy.yaml", 2),
        ("import namespace.yaml", 0),
        ("import namespace.yaml yunikorn.yaml", 1),
        ("import absent.yaml", 2),
        ("crds", 0),
        ("audit --kubeconfig absent", 2),
        ("explain queues --kubeconfig absent", 2),
    ],
)
def test_exit_codes(run, command, code):
    assert run(command).code == code


@pytest.mark.parametrize(("words", "code"), [(["--version"], 0), (["check", "--help"], 0), (["check"], 2), (["x"], 2)])
def test_exit_codes_of_the_parser(words, code):
    with pytest.raises(SystemExit) as caught:
        main(words)
    assert caught.value.code == code


def test_json_output(run, tmp_path):
    (tmp_path / "other.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: skipped}}")
    noted = "{namespaces: [a], rules: {priority: {max: 1}}}"  # without a PriorityClass, it gets a note
    head = "apiVersion: schedpolicy.dev/v1alpha1, kind: SchedulingPolicy, metadata: {name: noted}"
    (tmp_path / "noted.yaml").write_text(f"{{{head}, spec: {noted}}}")
    commands = [
        "check policy.yaml conflict.yaml orphan.yaml noted.yaml",
        "eval -p policy.yaml cluster.yaml denied.yaml other.yaml",
        "simulate policy.yaml cluster.yaml denied.yaml",
        "import namespace.yaml",
    ]
    assert_kept(
        "json", (line for each in commands for line in json_fields(run(f"{each} -o json").json, each.split()[0]))
    )
