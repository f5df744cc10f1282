"""`schedpolicy serve`."""

import argparse
import json
import os
import shutil
import tempfile

from gevent import monkey

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Selector
from schedpolicy.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--listen", type=options.address, default=":8443", metavar="[HOST]:PORT", help="default: %(default)s"
    )
    parser.add_argument("--workers", type=options.positive, default=1, metavar="N", help="processes (default: 1)")
    options.add_secret(parser)
    parser.add_argument("--client-ca-file", metavar="FILE", help="take reviews only with a certificate from this CA")
    parser.add_argument(
        "--client-name",
        action="append",
        default=[],
        metavar="NAME",
        help="a common name that the certificate must have; may be repeated (default: any)",
    )
    parser.add_argument(
        "--api-server-peer",
        type=_peer,
        action="append",
        default=[],
        metavar="JSON",
        help="pods that carry the API server's calls, as a NetworkPolicy's peer; may be repeated",
    )
    parser.add_argument("--no-peer-check", action="store_true", help="also take reviews from tenants' pods")
    parser.add_argument(
        "--drain",
        type=options.duration,
        default="5s",
        metavar="TIME",
        help="how long to go on answering after SIGTERM (default: %(default)s)",
    )
    parser.add_argument(
        "--gates", action="store_true", help="gates are on: warn of a change to a policy while no controller runs"
    )
    options.add_platform(parser)
    options.add_scope(parser)
    options.add_process(parser)


def _peer(text: str) -> Json:
    try:
        peer: Json = json.loads(text)
        for field in peer.keys() & {"namespaceSelector", "podSelector"}:
            Selector.parse(peer[field])
        if peer and peer.keys() <= {"namespaceSelector", "podSelector", "ipBlock"}:
            return peer
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise argparse.ArgumentTypeError('must be a peer such as {"namespaceSelector": {"matchLabels": {"a": "b"}}}')


def run(args: argparse.Namespace) -> int:
    if args.client_name and not args.client_ca_file:
        raise UserError("--client-name needs --client-ca-file")
    # Both must come before the imports below: ssl is patched, and prometheus_client reads the variable, only once.
    monkey.patch_all()
    shared = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="schedpolicy-metrics-")
    arbiter = os.getpid()
    try:
        _serve(args)
    finally:
        if os.getpid() == arbiter:  # a worker that ends comes through here too
            shutil.rmtree(shared)
    return 0


def _serve(args: argparse.Namespace) -> None:
    import ssl

    from schedpolicy.admission.callers import TrustedPods
    from schedpolicy.admission.server import Server
    from schedpolicy.admission.webhook import Settings
    from schedpolicy.kube import logs

    try:
        if args.client_ca_file:
            ssl.create_default_context(cafile=args.client_ca_file)
    except OSError as error:
        raise UserError(f"--client-ca-file {args.client_ca_file}: {error.strerror}") from None
    logs.configure(args.log_level)
    client = options.connect(args)
    settings = Settings(
        address=args.listen,
        workers=args.workers,
        namespace=args.namespace or client.namespace,
        secret=args.tls_secret,
        platform=options.platform(args),
        scope=options.scope(args),
        client_ca_file=args.client_ca_file,
        client_names=frozenset(args.client_name),
        trusted_pods=None if args.no_peer_check else [TrustedPods.parse(peer) for peer in args.api_server_peer],
        drain_seconds=args.drain.total_seconds(),
        gates=args.gates,
    )
    Server(client, settings).run()
