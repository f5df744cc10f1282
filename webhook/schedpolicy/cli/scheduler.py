"""`schedpolicy scheduler`."""

import argparse

from schedpolicy.api.names import SCHEDULER_NAME
from schedpolicy.api.syntax import NAMESPACE, quote
from schedpolicy.cli import options
from schedpolicy.engine.config import NODE_ORDERS, Config
from schedpolicy.engine.core import Engine
from schedpolicy.kube import logs
from schedpolicy.scheduler import process
from schedpolicy.scheduler.config import read_endpoints


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_process(parser)
    options.add_monitoring(parser)
    options.add_exempt(parser)
    parser.add_argument(
        "--scheduler-name",
        type=_name,
        default=SCHEDULER_NAME,
        metavar="NAME",
        help="place the pods with this schedulerName (default: %(default)s)",
    )
    parser.add_argument(
        "--node-order",
        choices=NODE_ORDERS,
        default=Config().node_order,
        help="spread takes the least allocated node, pack the most; auto packs only devices (default: %(default)s)",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="NAME",
        help="load this entry point of the group schedpolicy.plugins; may be repeated",
    )
    parser.add_argument("--config", metavar="FILE", help="a KubeSchedulerConfiguration, whose extenders are called")
    parser.add_argument(
        "--admit-volcano-pod-groups",
        action="store_true",
        help="move Volcano's PodGroups past Pending, so that their pods are created; only without Volcano's scheduler",
    )
    parser.add_argument(
        "--lease-namespace",
        type=_name,
        metavar="NAME",
        help="where replicas elect their leader (default: the pod's namespace, or the context's)",
    )
    parser.add_argument(
        "--lease-duration",
        type=_lease_seconds,
        default="12s",
        metavar="DURATION",
        help="how long a standby waits for a silent leader (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    logs.configure(args.log_level)
    endpoints = read_endpoints(args.config) if args.config else []
    extenders = tuple(endpoint.extender for endpoint in endpoints)
    config = Config(args.scheduler_name, args.node_order, tuple(args.plugin), extenders, args.exempt_namespaces.entries)
    Engine(config)  # an unknown plugin should stop a standby now, not at its takeover
    client = options.connect(args)
    namespace = args.lease_namespace or client.namespace
    settings = process.Settings(
        config, endpoints, namespace, args.lease_duration, args.listen, args.admit_volcano_pod_groups
    )
    process.run(client, settings)
    return 0


def _name(text: str) -> str:
    if not NAMESPACE.accepts(text):
        raise argparse.ArgumentTypeError(f"{quote(text)} is not a name (up to 63 of a-z, 0-9 and -)")
    return text


def _lease_seconds(text: str) -> int:
    if not 2 <= (seconds := int(options.duration(text).total_seconds())) <= 3600:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 2s and 1h")
    return seconds
