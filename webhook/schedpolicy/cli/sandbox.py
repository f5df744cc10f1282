"""`schedpolicy sandbox`."""

import argparse
import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path

from schedpolicy.api.errors import UserError

DEFAULT_VERSION = "1.34"
DEFAULT_NODES = 4
MAX_NODES = 5000
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, required=True, help="the folder for its kubeconfig, kubectl and logs")
    parser.add_argument(
        "--nodes", type=int, metavar="N", help=f"simulated nodes (default: {DEFAULT_NODES}; with --empty, none)"
    )
    parser.add_argument("--empty", action="store_true", help="no nodes, example, PriorityClasses or kube-scheduler")
    parser.add_argument("--kubernetes-version", default=DEFAULT_VERSION, metavar="V", help="default: %(default)s")
    parser.epilog = "It stays in the foreground. Ctrl-C stops it, and the next start is a new cluster."


def run(args: argparse.Namespace) -> int:
    try:
        from schedpolicy.sandbox import cluster, example
    except ModuleNotFoundError as error:
        raise UserError(f"the sandbox needs {error.name}, from its extra: pip install 'schedpolicy[sandbox]'") from None
    nodes = args.nodes if args.nodes is not None else 0 if args.empty else DEFAULT_NODES
    if not 0 <= nodes <= MAX_NODES:
        raise UserError(f"--nodes must be from 0 to {MAX_NODES}")
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    target, began = args.dir.absolute(), time.monotonic()
    print(f"Starting Kubernetes {args.kubernetes_version} and schedpolicy in {target}", flush=True)
    with suppress(KeyboardInterrupt), cluster.sandbox(target, args.kubernetes_version, nodes, empty=args.empty) as box:
        print(f"Ready in {time.monotonic() - began:.0f} s. In another terminal:\n")
        print(
            f'  export KUBECONFIG={shlex.quote(f"{target}/kubeconfig")} PATH={shlex.quote(f"{target}/bin")}:"$PATH"\n'
        )
        if not args.empty:
            print(example.tour(target))
        print(f"The logs are in {target / 'logs'}. Ctrl-C stops the sandbox.", flush=True)
        while True:
            time.sleep(1)
            for name in box.plane.supervisor.revive():
                print(f"{name} had stopped, and was started again", flush=True)
    return 0


def _stop(*_: object) -> None:
    for number in _STOP_SIGNALS:  # a second signal must not cut the clean-up short
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
