"""`schedpolicy suggest`."""

import argparse
from collections.abc import Iterator

from schedpolicy.api.errors import UserError
from schedpolicy.api.evictions import BUDGET
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import LABEL_KEY
from schedpolicy.cli import sources
from schedpolicy.cli.output import add_output, as_yaml, counted, first_few, note, one_line, print_json, say
from schedpolicy.inspection import live, stored
from schedpolicy.inspection.evaluate import is_stored_pod
from schedpolicy.inspection.suggest.survey import Suggestion, Survey
from schedpolicy.inspection.world import World, placed
from schedpolicy.kube.paths import path
from schedpolicy.manifests.files import Manifest, read_manifests
from schedpolicy.manifests.schemas import shape_problems
from schedpolicy.manifests.templates import templates_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "files or folders with workloads, Namespaces and classes; - is standard input (default: read the cluster)"
    parser.add_argument("files", nargs="*", metavar="FILES", help=text)
    text = "write a policy for each value of this namespace label (default: one for each namespace)"
    parser.add_argument("--by", type=_label, metavar="LABEL", help=text)
    add_output(parser, "yaml")
    sources.add_offline_arguments(parser)
    parser.epilog = "It changes nothing. Without files, -n keeps it to one namespace."


def _label(text: str) -> str:
    if not LABEL_KEY.accepts(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not {LABEL_KEY.what}")
    return text


def run(args: argparse.Namespace) -> int:
    manifests = read_manifests(args.files)
    if args.files and not sources.is_live(args):
        (world, home), objects = sources.offline_world(args), iter(list[Json]())
    elif args.by and args.namespace and not args.files:
        raise UserError("a policy for a label binds other namespaces too, so --by cannot go with -n")
    else:
        cluster, scope = sources.live_cluster(args), "" if args.files else args.namespace or ""
        world, home = live.read_world(cluster, live.ADMISSION_KINDS, scope), args.namespace or cluster.client.namespace
        objects = _stored(cluster, scope, world)
    world.load(manifests, home)
    survey = Survey(world, args.by)
    for manifest in sorted(filter(_checked, manifests), key=lambda each: each.kind != BUDGET):
        survey.add(placed(manifest, home), is_stored=is_stored_pod(manifest))
    for found in objects:
        survey.add(found)
    suggestions = list(survey.suggestions())
    if args.output == "json":
        print_json({"apiVersion": "v1", "kind": "List", "items": [policy for policy, _ in suggestions]})
        for policy, comments in suggestions:
            for comment in comments:
                note(f"{policy['metadata']['name']}: {comment}")
    elif suggestions:
        say("---\n".join(map(_document, suggestions)).rstrip())
    for text in (*world.caveats, *survey.notes):
        note(f"note: {text}")
    if names := survey.left_out():
        lack = f"no label {args.by}, or no workload under its value" if args.by else "no workload"
        note(f"note: namespaces with {lack} get no policy: {first_few(names, 5)}")
    marked = sum(line.startswith("DANGEROUS") for _, comments in suggestions for line in comments)
    dangers = f"; {counted(marked, 'comment marks', 'comments mark')} what looks dangerous" * bool(marked)
    note(f"Suggested {counted(len(suggestions), 'policy', 'policies')}{dangers}.")
    return int(bool(survey.notes or not suggestions))


def _document(suggestion: Suggestion) -> str:
    return "".join(f"# {one_line(line)}\n" for line in suggestion.comments) + as_yaml(suggestion.policy)


def _checked(manifest: Manifest) -> bool:
    """Whether it is a workload or a budget. Raises UserError if a cluster would refuse it."""
    templates, is_budget = templates_in(manifest), (manifest.group, manifest.kind) == ("policy", BUDGET)
    problems = shape_problems(manifest.body) if is_budget else (p for each in templates for p in each.problems())
    manifest.require(dict.fromkeys(problems))
    return is_budget or bool(templates)


def _stored(cluster: live.LiveCluster, namespace: str, world: World) -> Iterator[Json]:
    yield from stored.listed(cluster.client, BUDGET, namespace, world.caveats)
    yield from cluster.client.items(path("Pod", namespace))
    yield from stored.templates(cluster.client, namespace, world.caveats)
    yield from stored.operators_workloads(cluster.client, namespace, world.caveats)
