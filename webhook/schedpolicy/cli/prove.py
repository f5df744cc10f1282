"""`schedpolicy prove`."""

import argparse
from collections.abc import Iterable
from itertools import chain
from textwrap import indent

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.api.selector_text import parse_selector
from schedpolicy.api.selectors import Selector
from schedpolicy.api.syntax import NAMESPACE
from schedpolicy.cli import sources
from schedpolicy.cli.output import (
    MOST_ROWS,
    add_output,
    as_yaml,
    counted,
    first_few,
    print_json,
    print_table,
    say,
    say_rest,
)
from schedpolicy.inspection.isolation.proof import Claim, prove
from schedpolicy.inspection.world import World, placed
from schedpolicy.manifests.files import read_manifests
from schedpolicy.manifests.schemas import shape_problems
from schedpolicy.policy.objects.patterns import Patterns

# By whether the claim holds: how the answer begins, its colour, and the exit code.
_VERDICTS = {True: ("Proved:", "green", 0), False: ("Not true:", "red", 1), None: ("Cannot tell whether", "yellow", 2)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "files or folders with the policies, Namespaces and Nodes, and any Pods (default: read the cluster)"
    parser.add_argument("files", nargs="*", metavar="FILES", help=text)
    text = "the nodes, by a label selector such as pool=pci"
    parser.add_argument("--nodes", required=True, type=_selector, metavar="SELECTOR", help=text)
    claims = parser.add_mutually_exclusive_group(required=True)
    text = "claim that no other namespace, present or future, can get a pod onto them"
    claims.add_argument("--only", type=_patterns, action="extend", metavar="PATTERNS", help=text)
    text = "claim that these namespaces cannot; both take names and prefixes, such as shop,team-*"
    claims.add_argument("--never", type=_patterns, action="extend", metavar="PATTERNS", help=text)
    add_output(parser)
    sources.add_offline_arguments(parser)
    parser.epilog = (
        "Exit codes: 0 if the claim holds and no such pod is there now, 1 if not, "
        "2 if it cannot tell or no node matches."
    )


def run(args: argparse.Namespace) -> int:
    claim = Claim(args.nodes, Patterns(args.only or args.never), bool(args.only))
    world, stored = _surroundings(args)
    manifests, home = read_manifests(args.files), args.namespace or "default"
    world.load(manifests, home)
    pods = [manifest for manifest in manifests if (manifest.kind, manifest.group) == ("Pod", "")]
    for pod in pods:
        pod.require(shape_problems(pod.body))
    # A pod with neither a node nor a uid was never stored: it is only a manifest.
    given = (placed(pod, home) for pod in pods if "uid" in pod.body["metadata"] or "nodeName" in pod.body["spec"])
    facts = prove(claim, world, chain(stored, given))
    print_json(facts) if args.output == "json" else _show(claim, facts)
    return _VERDICTS[facts["holds"]][2]


def _surroundings(args: argparse.Namespace) -> tuple[World, Iterable[Json]]:
    """Returns what the files are laid over: nothing, or a cluster with its pods."""
    if args.files and not sources.is_live(args):
        return sources.offline_world(args)[0], ()
    from schedpolicy.inspection.live import live_pods, read_world_for_proof  # slow to import

    cluster = sources.live_cluster(args)
    world = read_world_for_proof(cluster)
    if world.nodes_hidden:
        raise UserError("you may not list nodes, so nothing can be proved of them")
    return world, live_pods(cluster.client)


def _show(claim: Claim, facts: Json) -> None:
    nodes = f"{counted(len(facts['nodes']), 'node')} ({first_few(facts['nodes'], 3)})"
    statement = f"only {claim.namespaces} can" if claim.only else f"{claim.namespaces} can never"
    verdict, style, _ = _VERDICTS[facts["holds"]]
    say(f"{verdict} {statement} get a pod onto {nodes}.", f"bold {style}")
    _show_routes(facts["routes"])
    if present := facts["present"]:
        say(f"\n{counted(len(present), 'such pod is', 'such pods are')} there now:", "bold")
        print_table(("NAMESPACE", "POD", "NODE"), (row.values() for row in present[:MOST_ROWS]))
        say_rest(len(present))
    for title, lines in (("Not known:", facts["unknown"]), ("This trusts:", facts["trusted"])):
        if lines:
            say(f"\n{title}", "bold")
            for line in lines[:MOST_ROWS]:
                say(f"  - {line}")
            say_rest(len(lines))


def _show_routes(routes: list[Json]) -> None:
    """Prints each route once, with all the namespaces that have it and the first one's witness."""
    alike: dict[tuple[str, ...], list[Json]] = {}
    for route in routes:
        alike.setdefault((route["node"], route["how"], route["cure"]), []).append(route)
    for first, *others in list(alike.values())[:MOST_ROWS]:
        say(f"\nFrom {first_few([route['namespace'] for route in (first, *others)], 5)} to {first['node']}", "bold")
        say(f"  how:  {first['how']}")
        say(f"  cure: {first['cure']}")
        say("  witness:")
        say(indent("---\n".join(map(as_yaml, (*first["before"], first["witness"]))), "    ").rstrip(), "dim")
        if first["update"]:
            say("  and then the merge patch:")
            say(indent(as_yaml(first["update"]), "    ").rstrip(), "dim")
    say_rest(len(alike))


def _selector(text: str) -> Selector:
    try:
        return parse_selector(text)
    except ValueError as error:
        example = "pool=pci, pool!=web, 'pool in (a,b)', gpu or '!gpu'"
        raise argparse.ArgumentTypeError(f"{error.args[0]!r} is no requirement such as {example}") from None


def _patterns(text: str) -> list[str]:
    entries = [entry.strip() for entry in text.split(",")]
    for entry in entries:
        if not NAMESPACE.accepts(entry[:-1] + "x" if entry.endswith("*") else entry):
            raise argparse.ArgumentTypeError(f"{entry!r} is neither a namespace's name, nor a prefix and one final *")
    return entries
