"""`schedpolicy controller`."""

import argparse
import signal
import threading
from datetime import timedelta

from schedpolicy.api.errors import UserError
from schedpolicy.cli import options
from schedpolicy.controller import process
from schedpolicy.controller.gate_keeper import GateSettings
from schedpolicy.kube import logs
from schedpolicy.simulator.team_reports import keep_team_reports
from schedpolicy.tls.rotation import Plan

MIN_LIFETIME = timedelta(seconds=10)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--certificates",
        choices=("issue", "publish", "off"),
        default="issue",
        help="issue: keep the Secret and the caBundle; publish: only copy the Secret's ca.crt to the caBundle "
        "(default: %(default)s)",
    )
    options.add_secret(parser)
    parser.add_argument(
        "--host",
        action="append",
        metavar="NAME",
        help="a name or address of the webhook; may be repeated (default: schedpolicy-webhook.NAMESPACE.svc)",
    )
    parser.add_argument(
        "--webhook-configuration",
        default="zz-schedpolicy",
        metavar="NAME",
        help="the name of both webhook configurations (default: %(default)s)",
    )
    for flag, default in (("--certificate-lifetime", "90d"), ("--ca-lifetime", "1095d")):
        parser.add_argument(flag, type=options.duration, default=default, metavar="TIME", help="default: %(default)s")
    parser.add_argument(
        "--max-gates",
        type=options.positive,
        default=4000,
        metavar="N",
        help="with gates on, every pod calls the webhook if the policies need more entries (default: %(default)s)",
    )
    text = "judge a namespace's workloads again after this long, though no policy has changed (default: %(default)s)"
    parser.add_argument("--report-interval", type=options.duration, default="5m", metavar="TIME", help=text)
    parser.add_argument("--no-reports", action="store_true", help="write no violations, PolicyReports or summaries")
    options.add_platform(parser)
    options.add_scope(parser)
    options.add_monitoring(parser)
    options.add_process(parser)


def run(args: argparse.Namespace) -> int:
    if not MIN_LIFETIME <= args.certificate_lifetime <= args.ca_lifetime:
        raise UserError(f"--certificate-lifetime must be from {MIN_LIFETIME.seconds}s up to --ca-lifetime")
    if not args.report_interval:
        raise UserError("--report-interval must be at least 1s; --no-reports turns reports off")
    logs.configure(args.log_level)
    client = options.connect(args)
    namespace = args.namespace or client.namespace
    stopped = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.set())
    hosts = args.host or [f"schedpolicy-webhook.{namespace}.svc"]
    settings = process.Settings(
        namespace=namespace,
        secret=None if args.certificates == "off" else args.tls_secret,
        plan=Plan(hosts, args.certificate_lifetime, args.ca_lifetime) if args.certificates == "issue" else None,
        gates=GateSettings(args.webhook_configuration, args.max_gates, options.scope(args), options.platform(args)),
        report_seconds=None if args.no_reports else args.report_interval.total_seconds(),
        listen=args.listen,
        jobs=[] if args.no_reports else [keep_team_reports],
    )
    process.run(client, settings, stopped)
    return 0
