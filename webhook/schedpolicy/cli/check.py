"""`schedpolicy check`."""

import argparse
from collections.abc import Iterator
from textwrap import indent

from schedpolicy.api.errors import UserError
from schedpolicy.cli import ci_formats
from schedpolicy.cli.ci_formats import Entry, Level
from schedpolicy.cli.output import add_output, as_yaml, counted, note, print_json, say
from schedpolicy.cli.sources import add_offline_arguments, offline_world
from schedpolicy.inspection.check.findings import Finding, Place, examine
from schedpolicy.inspection.world import is_ours
from schedpolicy.manifests.files import Manifest, files_in, read_manifests
from schedpolicy.policy.store import RULE_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "files or folders with policies, queues, and the Namespaces, classes and Nodes; - is standard input"
    parser.add_argument("files", nargs="+", metavar="FILES", help=text)
    parser.add_argument("--strict", action="store_true", help="exit with 1 for warnings too")
    add_output(parser, more=ci_formats.FORMATS)
    add_offline_arguments(parser)
    parser.epilog = "Exit codes: 0 without errors, 1 with errors, 2 if a file cannot be read."


def run(args: argparse.Namespace) -> int:
    with ci_formats.reporting(args.output, "check") as entries:
        manifests, unreadable = [], []
        for file in files_in(args.files):
            try:
                manifests += read_manifests([file])
            except UserError as error:
                unreadable.append(str(error))
        failed = _check(manifests, args, entries) if manifests or not unreadable else True
        if unreadable:
            raise UserError("\n".join(unreadable))
    return int(failed)


def _check(manifests: list[Manifest], args: argparse.Namespace, entries: list[Entry]) -> bool:
    report = examine(manifests, *offline_world(args, RULE_KINDS, manifests))
    errors = sum(finding.severity == "error" for finding in report.findings)
    warnings = len(report.findings) - errors
    others = (report.exceptions, "exception"), (report.queues, "queue")
    queues = "".join(f" and {counted(number, noun)}" for number, noun in others if number)
    found = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}" if report.findings else "no problems"
    summary = f"Checked {counted(report.policies, 'policy', 'policies')}{queues}: {found}."
    if args.output == "json":
        totals = {"policies": report.policies, "queues": report.queues, "exceptions": report.exceptions}
        totals |= {"errors": errors, "warnings": warnings}
        print_json({"findings": [finding.json() for finding in report.findings], **totals, "notes": report.notes})
    elif args.output in ci_formats.FORMATS:
        entries += _entries(manifests, report.findings, args.strict)
        for line in (*(f"note: {text}" for text in report.notes), summary):
            note(line)
    else:
        for finding in report.findings:
            _print(finding)
        for text in report.notes:
            say(f"note: {text}", "dim")
        say(summary, "bold")
    return bool(errors or (args.strict and warnings))


def _entries(manifests: list[Manifest], findings: list[Finding], strict: bool) -> Iterator[Entry]:
    """An entry for each finding, and one that passes for each object without any."""
    for place, severity, code, message, related, _ in findings:
        others = tuple((other.file, other.line, other.label) for other in related)
        level: Level = "error" if strict or severity == "error" else "warning"
        yield Entry(place.file, place.line, place.label, level, code, message, others)
    faulty = {(place.file, place.object) for finding in findings for place in (finding.place, *finding.related)}
    for place in (Place.of(manifest, ()) for manifest in filter(is_ours, manifests)):
        if (place.file, place.object) not in faulty:
            yield Entry(place.file, place.line, place.object, "pass", "sound", "")


def _print(finding: Finding) -> None:
    say(f"{finding.place}: {finding.severity}: {finding.message}", "red" if finding.severity == "error" else "yellow")
    for place in finding.related:
        say(f"  {place}: {place.label}")
    if finding.witness:
        say("  This pod is denied:")
        say(indent(as_yaml(finding.witness), "    "), "dim")
