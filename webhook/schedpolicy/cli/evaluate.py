"""`schedpolicy eval`."""

import argparse
import re
import sys
from collections import Counter
from difflib import unified_diff

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import LABEL_KEY, LABEL_VALUE
from schedpolicy.cli import ci_formats
from schedpolicy.cli.ci_formats import Entry
from schedpolicy.cli.output import add_output, as_yaml, counted, note, print_json, say
from schedpolicy.cli.sources import add_offline_arguments, is_live, offline_world
from schedpolicy.inspection.evaluate import Report, Result, evaluate
from schedpolicy.manifests.files import read_manifests
from schedpolicy.policy.store import RULE_KINDS

_STDIN = ["-"]
_STYLES = {"admitted": "green", "changed": "cyan", "denied": "red", "+": "green", "-": "red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "files or folders with pods and workloads; - is standard input, which is also the default"
    parser.add_argument("manifests", nargs="*", default=_STDIN, metavar="MANIFESTS", help=text)
    text = "a file or folder with policies, and any Namespaces, PriorityClasses and RuntimeClasses; may be repeated"
    parser.add_argument(
        "-p", "--policies", action="append", metavar="PATH", help=f"{text} (with --live, default: the cluster's)"
    )
    text = "the labels of namespaces that have no Namespace object"
    parser.add_argument("--namespace-labels", type=_labels, metavar="K=V,K=V", help=text)
    add_output(parser, more=ci_formats.FORMATS)
    add_offline_arguments(parser)
    parser.epilog = "Example: helm template ./chart | schedpolicy eval --policies policies/ -n team-a -"


def _labels(text: str) -> dict[str, str]:
    pairs = [pair.strip().partition("=") for pair in text.split(",") if pair]
    if not all(equals and LABEL_KEY.accepts(key) and LABEL_VALUE.accepts(value) for key, equals, value in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of labels such as tier=tenant,team=a")
    return {key: value for key, _, value in pairs}


def run(args: argparse.Namespace) -> int:
    with ci_formats.reporting(args.output, "eval") as entries:
        report = _evaluate(args)
        for name in report.unlabelled:
            cure = "add its Namespace object, or pass --namespace-labels or --live"
            note(f"note: policies read namespace labels, and {name} is taken to have none; {cure}")
        for text in report.left_out:
            note(f"note: {text}")
        if args.output == "json":
            print_json(report.json())
        elif args.output in ci_formats.FORMATS:
            entries += (*map(_entry, report.results), *(Entry.parse(t, "warning", "left-out") for t in report.left_out))
            note(" ".join(filter(None, (_skipped(report), _totals(report)))))
        elif report.results or not report.malformed:
            _print(report)
        if report.malformed:
            raise UserError("\n".join(report.malformed))
    return int(any(result.denial for result in report.results))


def _evaluate(args: argparse.Namespace) -> Report:
    if not args.policies and not is_live(args):
        raise UserError("name the policies with --policies, or pass --live to use the cluster's")
    if args.manifests is _STDIN and sys.stdin.isatty():
        raise UserError("name the files with the workloads after the policies, or pipe them in")
    sources = read_manifests(args.policies or ())
    manifests = sources if args.manifests == args.policies else read_manifests(args.manifests)
    every = sources if manifests is sources else [*sources, *manifests]
    world, namespace = offline_world(args, () if args.policies else RULE_KINDS, manifests)
    if not is_live(args) and not any(each.kind == "PriorityClass" for each in sources):
        world.unseen_class = lambda _: True  # a chart's own classes are not the cluster's whole list
    world.load(every, namespace)
    if not world.specs:
        place = ", ".join(args.policies or ["the cluster"])
        raise UserError(f"{place}: no SchedulingPolicy or NamespaceSchedulingPolicy is there")
    if not manifests:
        raise UserError("there is nothing to evaluate: the manifests are empty; did the command that writes them fail?")
    world.load_limit_ranges(every, namespace)
    return evaluate(manifests, world, namespace, args.namespace_labels)


def _outcome(result: Result) -> str:
    return "admitted with changes" if result.verdict == "changed" else result.verdict


def _fix(result: Result) -> list[str]:
    heading = f"It would be admitted with {'this change' if len(result.fix) == 1 else 'these changes'}:"
    return [heading, *(f"  {step.describe()}" for step in result.fix)] if result.fix else []


def _entry(result: Result) -> Entry:
    """The result as an entry for CI. A denial is placed on the field that its fix begins with."""
    lines = [f"{result}: {_outcome(result)}", *result.denial.splitlines(), *result.changes, *_fix(result)]
    lines += (*(f"warning: {text}" for text in result.warnings), *(f"note: {text}" for text in result.notes))
    document = result.manifest.document
    line = document.line(result.fix[0].path if result.fix else result.path)
    entry = Entry(document.source, line, str(result), "pass", result.verdict, "\n".join(lines))
    if result.denial:
        return entry._replace(level="error", code="conflict" if result.conflict else "denied")
    return entry._replace(level="warning", code="warned") if result.warnings else entry


def _diff(before: Json, after: Json) -> list[str]:
    """Shows each field that changed whole, under its path, and leaves the rest out."""
    sides: tuple[Json, Json] = ({}, {})
    for part in ("metadata", "spec"):
        for name in sorted(before[part].keys() | after[part].keys()):
            # The one annotation that policies write repeats the list of changes.
            if name != "annotations" and before[part].get(name) != after[part].get(name):
                for side, pod in zip(sides, (before, after), strict=True):
                    side.setdefault(part, {}).update({name: pod[part][name]} if name in pod[part] else {})
    old, new = (re.sub(r"(?m)^(\w+:) \{\}$", r"\1", as_yaml(side)).splitlines() for side in sides)
    return list(unified_diff(old, new, n=len(old), lineterm=""))[3:]


def _print(report: Report) -> None:
    for result in report.results:
        say(f"{result} ({result.manifest.where(result.path)}): {_outcome(result)}", _STYLES[result.verdict])
        for line in (*result.denial.splitlines(), *result.changes):
            say(f"  {line}")
        if result.pod and result.changes:
            for line in _diff(result.arrived, result.pod):
                say(f"  {line}", _STYLES.get(line[0], ""))
        for index, line in enumerate(_fix(result)):
            say(f"  {line}", "" if index else "bold")
        for warning in result.warnings:
            say(f"  warning: {warning}", "yellow")
        for text in result.notes:
            say(f"  note: {text}", "dim")
        say()
    if report.skipped_kinds:
        say(_skipped(report), "dim")
    say(_totals(report), "bold")


def _skipped(report: Report) -> str:
    return f"Skipped these kinds: {', '.join(report.skipped_kinds)}." if report.skipped_kinds else ""


def _totals(report: Report) -> str:
    totals = Counter(result.verdict for result in report.results)
    counts = f"{totals['admitted']} admitted unchanged, {totals['changed']} changed, {totals['denied']} denied"
    return f"{counted(len(report.results), 'workload')}: {counts}."
