"""The flags that say where a reporting command gets its `World`: from the files alone, or from a cluster."""

import argparse
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from schedpolicy.api.syntax import NAMESPACE
from schedpolicy.cli import options
from schedpolicy.cli.output import note
from schedpolicy.inspection.world import World
from schedpolicy.manifests.files import CONTEXT_KINDS, Manifest
from schedpolicy.policy.objects.scope import Scope

# What reaches a cluster is imported on first use: the client would add a fifth to the start of every command.
if TYPE_CHECKING:
    from schedpolicy.inspection.live import LiveCluster


def add_live_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that `live_cluster` reads."""
    options.add_at(parser)
    options.add_cluster(parser)
    fallbacks = parser.add_argument_group("for when the webhook's configuration cannot be read")
    options.add_exempt(fallbacks)
    options.add_platform(fallbacks)


def live_cluster(args: argparse.Namespace) -> "LiveCluster":
    from schedpolicy.inspection.live import LiveCluster

    return LiveCluster(options.connect(args), Scope(args.exempt_namespaces), options.platform(args), note, args.at)


def add_offline_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that `offline_world` reads."""
    options.add_namespace(parser, "the namespace of objects that name none (default: default)")
    options.add_at(parser)
    options.add_exempt(parser)
    options.add_platform(parser)
    text = "lay the files over the cluster's objects; --kubeconfig, --context and --as imply it"
    parser.add_argument("--live", action="store_true", help=text)
    options.add_cluster(parser)


def is_live(args: argparse.Namespace) -> bool:
    return bool(args.live or args.kubeconfig or args.context or args.as_user or args.as_groups)


def offline_world(
    args: argparse.Namespace, more_kinds: Iterable[str] = (), manifests: Sequence[Manifest] = ()
) -> tuple[World, str]:
    """The world that the files are laid over, and the namespace of objects that name none.

    Whoever may not read the whole cluster gets one namespace's world: that of `-n`, or else the one that the
    `manifests` name, or else the context's.
    """
    if not is_live(args):
        world = World(Scope(args.exempt_namespaces), options.platform(args))
        world.index.set_time(args.at or world.index.now)
        return world, args.namespace or "default"
    from schedpolicy.inspection.live import read_world
    from schedpolicy.inspection.rights import unless_forbidden

    cluster, kinds = live_cluster(args), [*CONTEXT_KINDS, *more_kinds]
    home = args.namespace or cluster.client.namespace
    with unless_forbidden():
        return read_world(cluster, kinds), home
    named = (name for each in manifests if NAMESPACE.accepts(name := str(each.body["metadata"].get("namespace", ""))))
    own = args.namespace or next(named, home)
    world = read_world(cluster, kinds, own)
    world.confined_to = own
    return world, home
