"""`schedpolicy sandbox`."""

import argparse
import re
import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path

from schedpolicy.api.errors import UserError

DEFAULT_VERSION = "1.34"
DEFAULT_NODES = 4
MAX_NODES = 5000
_FIXED_VALUES = re.compile(r"(?:^|,)(webhook\.url|tls\.mode)=")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, required=True, help="the folder for its kubeconfig, kubectl and logs")
    parser.add_argument(
        "--nodes", type=int, metavar="N", help=f"simulated nodes (default: {DEFAULT_NODES}; with --empty, none)"
    )
    parser.add_argument("--empty", action="store_true", help="no nodes, example, PriorityClasses or kube-scheduler")
    parser.add_argument("--kubernetes-version", default=DEFAULT_VERSION, metavar="V", help="default: %(default)s")
    parser.add_argument(
        "--kubernetes-bin",
        type=Path,
        metavar="DIR",
        help="a folder with your own kube-apiserver, kube-controller-manager and kube-scheduler, and perhaps etcd, "
        "kubectl and helm (default: $KUBERNETES_BIN)",
    )
    parser.add_argument(
        "--feature-gates",
        type=_feature_gates,
        action="extend",
        default=[],
        metavar="NAME=true,...",
        help="Kubernetes' feature gates, for every component, with the APIs that they need",
    )
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a chart value, as helm's --set takes it; may be repeated",
    )
    parser.epilog = "It stays in the foreground. Ctrl-C stops it, and the next start is a new cluster."


def run(args: argparse.Namespace) -> int:
    try:
        from schedpolicy.sandbox import cluster, example, programs
    except ModuleNotFoundError as error:
        raise UserError(f"the sandbox needs {error.name}, from its extra: pip install 'schedpolicy[sandbox]'") from None
    nodes = args.nodes if args.nodes is not None else 0 if args.empty else DEFAULT_NODES
    if not 0 <= nodes <= MAX_NODES:
        raise UserError(f"--nodes must be from 0 to {MAX_NODES}")
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    target, began = args.dir.absolute(), time.monotonic()
    own = args.kubernetes_bin or programs.own_folder()
    version = programs.version_in(own) if own else args.kubernetes_version
    print(f"Starting Kubernetes {version} and schedpolicy in {target}", flush=True)
    starting = cluster.sandbox(
        target,
        args.kubernetes_version,
        nodes,
        empty=args.empty,
        settings=args.set,
        feature_gates=dict(args.feature_gates),
        own_programs=own,
    )
    with suppress(KeyboardInterrupt), starting as box:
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


def _setting(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as webhook.failurePolicy=Ignore")
    if fixed := _FIXED_VALUES.search(text):
        raise argparse.ArgumentTypeError(f"the sandbox sets {fixed[1]} itself")
    return text


def _feature_gates(text: str) -> list[tuple[str, bool]]:
    gates = []
    for entry in text.split(","):
        if not (found := re.fullmatch(r"\s*(\w+)\s*=\s*(true|false)\s*", entry, re.IGNORECASE)):
            raise argparse.ArgumentTypeError(f"{entry!r} is not NAME=true or NAME=false, such as DRADeviceTaints=true")
        gates.append((found[1], found[2].lower() == "true"))
    return gates


def _stop(*_: object) -> None:
    for number in _STOP_SIGNALS:  # a second signal must not cut the clean-up short
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
