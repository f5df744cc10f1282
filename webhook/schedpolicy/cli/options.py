"""Flags that several commands share."""

import argparse
import json
import re
from datetime import timedelta
from typing import TYPE_CHECKING

from jsonschema import Draft7Validator

from schedpolicy.api.selectors import Selector
from schedpolicy.api.syntax import NAMESPACE
from schedpolicy.api.taints import Toleration
from schedpolicy.api.times import parse_duration, parse_moment
from schedpolicy.crds.pod_schema import TOLERATION
from schedpolicy.crds.validation import schema_problems
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.patterns import Patterns
from schedpolicy.policy.objects.scope import Scope

if TYPE_CHECKING:  # it is slow to import, and the commands that read only files do not need it
    from schedpolicy.kube.client import Client


def add_cluster(parser: argparse.ArgumentParser) -> None:
    """Adds kubectl's flags that choose a cluster and a user, which `connect` reads."""
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, ~/.kube/config, the pod's account")
    parser.add_argument("--context", metavar="NAME", help="the kubeconfig's context (default: its current one)")
    parser.add_argument("--as", dest="as_user", metavar="USER", help="act as this user or service account")
    text = "with --as, act as a member of this group; may be repeated"
    parser.add_argument("--as-group", dest="as_groups", action="append", default=[], metavar="GROUP", help=text)


def connect(args: argparse.Namespace) -> "Client":
    """A client for the cluster and the user that the flags of `add_cluster` choose. Raises UserError."""
    from schedpolicy.kube.client import Client

    return Client.connect(args.kubeconfig, args.context, args.as_user, args.as_groups)


def add_namespace(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("-n", "--namespace", type=namespace_name, metavar="NAME", help=meaning)


def add_at(parser: argparse.ArgumentParser) -> None:
    text = "judge exceptions as of this time, such as 2027-01-31T00:00:00Z, or the start of this day in UTC"
    parser.add_argument("--at", type=_moment, metavar="TIME", help=f"{text} (default: now)")


def _moment(text: str) -> float:
    try:
        return parse_moment(f"{text}T00:00:00Z" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2027-01-31T00:00:00Z or 2027-01-31") from None


def add_process(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of a long-running process."""
    add_cluster(parser)
    levels = ("debug", "info", "warning", "error")
    parser.add_argument("--log-level", choices=levels, default="info", help="default: %(default)s")


def add_monitoring(parser: argparse.ArgumentParser) -> None:
    text = "serve /healthz, /readyz and /metrics over TLS here (default: nowhere)"
    parser.add_argument("--listen", type=address, metavar="[HOST]:PORT", help=text)


def add_secret(parser: argparse.ArgumentParser) -> None:
    text = "the Secret with the webhook's certificate (default: %(default)s)"
    parser.add_argument("--tls-secret", default="schedpolicy-tls", metavar="NAME", help=text)
    parser.add_argument("-n", "--namespace", help="the Secret's namespace (default: the pod's, or the context's)")


def add_platform(parser: argparse._ActionsContainer) -> None:
    """Adds the flag that `platform` reads."""
    parser.add_argument(
        "--platform-toleration",
        type=_toleration,
        action="append",
        default=[],
        metavar="JSON",
        help="a toleration that the cluster's admission plugins add, which no rule judges; may be repeated",
    )


def platform(args: argparse.Namespace) -> Platform:
    return Platform(frozenset(args.platform_toleration))


def add_exempt(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--exempt-namespaces",
        type=lambda text: Patterns(filter(None, map(str.strip, text.split(",")))),
        default="kube-system,schedpolicy",
        metavar="A,B",
        help="the namespaces or patterns that the webhook configurations leave out (default: %(default)s)",
    )


def add_scope(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that `scope` reads."""
    add_exempt(parser)
    text = "the label selector to which the webhook configurations keep, apart from the exemptions (default: all)"
    parser.add_argument("--namespace-selector", type=_selector, default=Selector(), metavar="JSON", help=text)


def scope(args: argparse.Namespace) -> Scope:
    return Scope(args.exempt_namespaces, args.namespace_selector)


def _selector(text: str) -> Selector:
    try:
        return Selector.parse(json.loads(text))
    except (ValueError, TypeError, KeyError, AttributeError):
        raise argparse.ArgumentTypeError('must be a label selector, such as {"matchLabels": {"a": "b"}}') from None


def address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and 0 < int(port) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not an address such as :8443 or 127.0.0.1:8443")
    return host.strip("[]"), int(port)


def duration(text: str) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,5})([smhd])", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 30s, 5m, 12h or 90d")
    return timedelta(days=int(match[1])) if match[2] == "d" else timedelta(seconds=parse_duration(text))


def namespace_name(text: str) -> str:
    if not NAMESPACE.accepts(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not {NAMESPACE.what}")
    return text


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _toleration(text: str) -> Toleration:
    try:
        raw = json.loads(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f'{text!r} is not JSON such as {{"key": "a", "operator": "Exists"}}') from None
    if found := schema_problems(Draft7Validator(TOLERATION), raw):
        raise argparse.ArgumentTypeError(str(found[0]))
    return Toleration.parse(raw)
