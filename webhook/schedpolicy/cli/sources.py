"""The flags that say where a reporting command gets its `World`: from the files alone, or from a cluster."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING

from schedpolicy.cli import options
from schedpolicy.cli.output import note
from schedpolicy.inspection.world import World
from schedpolicy.manifests.files import CONTEXT_KINDS
from schedpolicy.policy.objects.scope import Scope

# What reaches a cluster is imported on first use: the kubernetes package takes longer to load than a check to run.
if TYPE_CHECKING:
    from schedpolicy.inspection.live import LiveCluster


def add_live_arguments(parser: argparse.ArgumentParser) -> None:
    """`live_cluster(args)` reads these."""
    options.add_at(parser)
    options.add_cluster(parser)
    fallbacks = parser.add_argument_group("for when the webhook's configuration cannot be read")
    options.add_exempt(fallbacks)
    options.add_platform(fallbacks)


def live_cluster(args: argparse.Namespace) -> "LiveCluster":
    from schedpolicy.inspection.live import LiveCluster
    from schedpolicy.kube.client import Client

    client = Client.connect(args.kubeconfig, args.context)
    return LiveCluster(client, Scope(args.exempt_namespaces), options.platform(args), note, args.at)


def add_offline_arguments(parser: argparse.ArgumentParser) -> None:
    """`offline_world(args)` reads these."""
    options.add_namespace(parser, "the namespace of objects that name none (default: default)")
    options.add_at(parser)
    options.add_exempt(parser)
    options.add_platform(parser)
    text = "also read the cluster's namespaces, PriorityClasses and RuntimeClasses; --kubeconfig and --context imply it"
    parser.add_argument("--live", action="store_true", help=text)
    options.add_cluster(parser)


def is_live(args: argparse.Namespace) -> bool:
    return bool(args.live or args.kubeconfig or args.context)


def offline_world(args: argparse.Namespace, more_kinds: Iterable[str] = ()) -> tuple[World, str]:
    """The world that the files are laid over, and the namespace of objects that name none."""
    if not is_live(args):
        world = World(Scope(args.exempt_namespaces), options.platform(args))
        world.index.set_time(args.at or world.index.now)
        return world, args.namespace or "default"
    from schedpolicy.inspection.live import read_world

    cluster = live_cluster(args)
    return read_world(cluster, [*CONTEXT_KINDS, *more_kinds]), args.namespace or cluster.client.namespace
