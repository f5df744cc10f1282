"""`schedpolicy audit`."""

import argparse
import sys

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from schedpolicy.api.errors import UserError
from schedpolicy.cli import options
from schedpolicy.cli.output import add_output, counted, first_few, note, print_json, print_table, say
from schedpolicy.cli.sources import add_live_arguments, live_cluster
from schedpolicy.inspection.audit import Report, audit, exception_facts
from schedpolicy.inspection.auditor import Finding
from schedpolicy.inspection.world import is_relevant
from schedpolicy.kube.client import ApiError
from schedpolicy.manifests.files import read_manifests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "show what would be denied or changed if these files or folders were applied; - is standard input"
    parser.add_argument("--with", dest="files", nargs="+", action="extend", metavar="FILES", help=text)
    options.add_namespace(parser, "look at this namespace only")
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="look at every namespace (the default)")
    add_output(parser)
    add_live_arguments(parser)
    parser.epilog = "It only reads. Exit codes: 0 if no workload is listed, 1 if one is, 2 if it could not run."


def run(args: argparse.Namespace) -> int:
    manifests = read_manifests(args.files or ())
    if args.files and not any(map(is_relevant, manifests)):
        raise UserError(f"{', '.join(args.files)}: no policy, exception, Namespace or PriorityClass is there")
    cluster = live_cluster(args)
    scope = "" if args.all_namespaces else args.namespace or ""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Pods", total=None)
        home = args.namespace or cluster.client.namespace
        try:
            report = audit(cluster, scope, manifests, home, lambda n, total: bar.update(task, completed=n, total=total))
        except ApiError as error:
            if error.status != 403 or scope:
                raise
            raise UserError(f"{error}; to audit only your own namespace, name it with -n") from None
    if args.output == "json":
        print_json(report.json())
    else:
        _print(report.findings, report.pods, proposing=bool(manifests))
        _print_excepted(report)
        if others := report.affected_anyway:
            say(f"{counted(others, 'other workload')} would be denied or changed even without these files.")
        for reason, namespaces in report.unseen.items():
            say(f"Skipped pods in {first_few(namespaces, 5)}, which the webhook never sees: {reason}.")
        for caveat in report.caveats:
            note(f"note: {caveat}")
    return int(bool(report.findings))


def _print(findings: list[tuple[Finding, int]], examined: int, *, proposing: bool) -> None:
    if findings:
        rows = (
            (f.workload.namespace, "/".join(f.workload[1:]), pods, f.outcome, "\n".join(f.impact.details))
            for f, pods in findings
        )
        print_table(("NAMESPACE", "WORKLOAD", "PODS", "NEXT POD", "WHY" if proposing else "BREAKS"), rows)
        say()
    listed = {finding.workload for finding, _ in findings}
    denied = {finding.workload for finding, _ in findings if finding.impact.outcome == "denied"}
    if proposing:
        summary = (
            f"with these files, {counted(len(denied), 'workload')} would be denied and {len(listed - denied):,} changed"
        )
    else:
        summary = f"{counted(len(listed), 'workload breaks', 'workloads break')} a policy"
    say(f"Looked at {counted(examined, 'pod')}: {summary}.", "bold")


def _print_excepted(report: Report) -> None:
    if report.excepted:
        workloads = len({workload for workload, _ in report.excepted})
        say(f"\n{counted(workloads, 'workload')} would break a policy but for an exception:")
        rows = (
            (w.namespace, w, each.name, each.policy, exception_facts(each)["expires"] or "never")
            for w, each in report.excepted
        )
        print_table(("NAMESPACE", "WORKLOAD", "EXCEPTION", "POLICY", "EXPIRES"), rows)
