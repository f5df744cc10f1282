"""`schedpolicy audit`."""

import argparse
import sys
from collections import Counter
from itertools import groupby

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from schedpolicy.api.errors import UserError
from schedpolicy.cli import options
from schedpolicy.cli.output import add_output, counted, first_few, note, one_line, print_json, print_table, say
from schedpolicy.cli.sources import add_live_arguments, live_cluster
from schedpolicy.inspection.audit import RESTARTABLE, Question, Report, audit, exception_facts
from schedpolicy.inspection.findings import RISKS
from schedpolicy.inspection.world import is_relevant
from schedpolicy.kube.client import ApiError
from schedpolicy.manifests.files import read_manifests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    modes = parser.add_mutually_exclusive_group()
    text = "show what would be denied, changed or broken if these files or folders were applied; - is standard input"
    modes.add_argument("--with", dest="files", nargs="+", action="extend", metavar="FILES", help=text)
    text = "list the workloads whose running pods lack today's defaults, with the commands that restart them"
    modes.add_argument("--outdated", action="store_true", help=text)
    parser.add_argument("--policy", metavar="NAME", help="show only what this policy is behind")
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
        question = Question(scope, manifests, args.namespace or cluster.client.namespace, args.outdated, args.policy)
        try:
            report = audit(cluster, question, lambda done, total: bar.update(task, completed=done, total=total))
        except ApiError as error:
            if error.status != 403 or scope:
                raise
            raise UserError(f"{error}; to audit only your own namespace, name it with -n") from None
    if args.output == "json":
        print_json(report.json())
    else:
        _print(report, question)
    return int(bool(report.findings))


def _print(report: Report, question: Question) -> None:
    if report.findings:
        _print_findings(report, "WHY" if question.proposal or question.outdated else "BREAKS")
    if report.restarts:
        _print_restarts(report)
    say(f"Looked at {counted(report.pods, 'pod')}: {_summary(report, question)}.", "bold")
    _print_excepted(report)
    if others := report.affected_anyway:
        say(f"{counted(others, 'other workload')} would be denied or changed even without these files.")
    if report.unbound:
        say(f"No policy binds {counted(len(report.unbound), 'namespace')}: {first_few(report.unbound, 20)}.")
    for reason, namespaces in report.unseen.items():
        say(f"Skipped pods in {first_few(namespaces, 5)}, which the webhook never sees: {reason}.")
    for caveat in report.caveats:
        note(f"note: {caveat}")


def _print_findings(report: Report, heading: str) -> None:
    """Prints the table. If there are risks, they have its first column, and their own lines above it."""
    risks = {(each.workload, risk.name): risk for each, _ in reversed(report.findings) for risk in each.risks}
    for (workload, name), risk in sorted(risks.items(), key=lambda entry: (RISKS.index(entry[0][1]), entry[0])):
        say(one_line(f"{name}: {workload.in_full}: {risk.text}"), "red")
    if risks:
        say()
    rows = []
    for each, pods in report.findings:
        names, details = ",".join(risk.name for risk in each.risks) or "-", "\n".join(each.impact.details)
        rows.append((names, each.workload.namespace, each.workload, pods, each.outcome, details))
    first = 0 if risks else 1
    print_table(("RISKS", "NAMESPACE", "WORKLOAD", "PODS", "NEXT POD", heading)[first:], (row[first:] for row in rows))
    say()


def _print_restarts(report: Report) -> None:
    say("Restart them in this order, and let each priority finish before the next:")
    for priority, restarts in groupby(report.restarts, lambda each: each.priority):
        say(f"# priority {priority}", "dim")
        for workload, _, command in restarts:
            if command:
                say(command)
            elif workload.kind in RESTARTABLE:
                say(f"# {workload.in_full}: do not restart it yet, as its new pods would not all start", "yellow")
            else:
                say(f"# {workload.in_full}: its pods get the defaults when they are next created", "dim")
    say()


def _summary(report: Report, question: Question) -> str:
    findings = [finding for finding, _ in report.findings]
    listed = {finding.workload for finding in findings}
    denied = {finding.workload for finding in findings if finding.impact.outcome == "denied"}
    if question.proposal:
        changed = f"{len(listed - denied):,} changed"
        summary = f"with these files, {counted(len(denied), 'workload')} would be denied and {changed}"
    elif question.outdated:
        summary = f"{counted(len(listed), 'workload lacks', 'workloads lack')} today's defaults"
    else:
        summary = f"{counted(len(listed), 'workload breaks', 'workloads break')} a policy"
    risks = Counter(name for _, name in {(each.workload, risk.name) for each in findings for risk in each.risks})
    listing = ", ".join(f"{risks[name]:,} {name}" for name in RISKS if name in risks)
    return f"{summary}; risks: {listing}" if risks else summary


def _print_excepted(report: Report) -> None:
    if report.excepted:
        workloads = len({workload for workload, _ in report.excepted})
        say(f"\n{counted(workloads, 'workload')} would break a policy but for an exception:")
        rows = (
            (w.namespace, w, each.name, each.policy, exception_facts(each)["expires"] or "never")
            for w, each in report.excepted
        )
        print_table(("NAMESPACE", "WORKLOAD", "EXCEPTION", "POLICY", "EXPIRES"), rows)
