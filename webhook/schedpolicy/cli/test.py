"""`schedpolicy test`."""

import argparse
from collections.abc import Iterator
from textwrap import indent

from schedpolicy.api.errors import UserError
from schedpolicy.cli import ci_formats
from schedpolicy.cli.ci_formats import Entry, Level
from schedpolicy.cli.output import add_output, counted, first_few, note, print_json, say
from schedpolicy.cli.sources import add_offline_arguments, offline_world
from schedpolicy.inspection.check.findings import Place
from schedpolicy.inspection.testing.suites import Report, Test, run_tests
from schedpolicy.manifests.files import read_manifests

_NO_TEST = "Found no test. Give a workload the annotation verdict, such as: verdict: denied by tolerations"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "folders or files with policies, and with workloads that have the annotation verdict; - is standard input"
    parser.add_argument("paths", nargs="+", metavar="PATH", help=text)
    text = "a file or folder with policies, Namespaces or classes to add to every folder; may be repeated"
    parser.add_argument("-p", "--policies", action="append", default=[], metavar="PATH", help=text)
    parser.add_argument("--strict", action="store_true", help="exit with 1 for a rule that no test exercises, too")
    add_output(parser, more=ci_formats.FORMATS)
    add_offline_arguments(parser)
    parser.epilog = "Exit codes: 0 if all pass, 1 if one fails or there is none, 2 if a file cannot be used."


def run(args: argparse.Namespace) -> int:
    with ci_formats.reporting(args.output, "test") as entries:
        report = run_tests(read_manifests(args.paths), read_manifests(args.policies), *offline_world(args))
        failed = [test for test in report.tests if not test.passed]
        notes = list(_notes(report))
        summary = (
            f"{counted(len(report.tests), 'test')}: {len(report.tests) - len(failed):,} passed, {len(failed):,} failed."
        )
        if not report.tests and not report.malformed:
            summary = _NO_TEST
            entries.append(Entry.parse(summary, "error", "no-tests"))
        if args.output == "json":
            tests, idle = [test.json() for test in report.tests], [place._asdict() for place in report.unexercised]
            print_json({"tests": tests, "failed": len(failed), "unexercised": idle, "notes": notes})
        elif args.output in ci_formats.FORMATS:
            entries += _entries(report, "error" if args.strict else "warning")
            for line in (*notes, summary):
                note(line)
        else:
            _print(failed, report.unexercised, notes, summary)
        if report.malformed:
            raise UserError("\n".join(report.malformed))
    return int(bool(failed or not report.tests or (args.strict and report.unexercised)))


def _notes(report: Report) -> Iterator[str]:
    yield from (f"note: {text}" for text in report.notes)
    if names := [f"{each.manifest} ({each.manifest.where(each.path)})" for each in report.unstated]:
        yield f"note: no verdict is stated for {first_few(names, 3)}"


def _difference(test: Test) -> str:
    result = test.result
    lines = [f"expected: {test.wanted}", f"got:      {test.outcome}", *result.denial.splitlines()]
    lines += (*(f"warning: {text}" for text in result.warnings), *(f"note: {text}" for text in result.notes))
    return "\n".join(lines)


def _unexercised(place: Place) -> str:
    return f"no test exercises {place.label}"


def _entries(report: Report, idle: Level) -> Iterator[Entry]:
    for test in report.tests:
        entry = Entry(test.result.manifest.document.source, test.line, str(test.result), "pass", "verdict", "")
        failure = f"{test.result} does not get its verdict\n{_difference(test)}"
        yield entry if test.passed else entry._replace(level="error", message=failure)
    for place in report.unexercised:
        yield Entry(place.file, place.line, place.label, idle, "unexercised", _unexercised(place))


def _print(failed: list[Test], unexercised: list[Place], notes: list[str], summary: str) -> None:
    for test in failed:
        say(f"{test.result.manifest.document.source}:{test.line}: failed: {test.result}", "red")
        say(indent(_difference(test), "  "))
        say()
    for place in unexercised:
        say(f"{place}: {_unexercised(place)}", "yellow")
    for text in notes:
        say(text, "dim")
    say(summary, "bold")
