"""`schedpolicy explain`."""

import argparse

from schedpolicy.api.errors import UserError
from schedpolicy.cli import options
from schedpolicy.cli.explain_namespace import show_namespace
from schedpolicy.cli.explain_node import show_node
from schedpolicy.cli.explain_pod import show_pod, show_workload
from schedpolicy.cli.explain_queues import show_queues
from schedpolicy.cli.output import add_output, print_json
from schedpolicy.cli.sources import add_live_arguments, live_cluster
from schedpolicy.inspection.explain import namespace, node, pod, queues, workload
from schedpolicy.simulator.answers import Answers

_TOPICS: tuple[tuple[str, list[str], str], ...] = (
    ("namespace", ["ns"], "The rules and defaults of a namespace, and the nodes that its pods can reach"),
    ("pod", ["po", "pods"], "A pod's story, from admission to why it is Pending or where it ran"),
    ("job", ["jobs"], "How a Job's pods stand, what is ahead of them, and when they should start"),
    ("deployment", ["deploy", "deployments"], "How a Deployment's pods stand, and what is ahead of them"),
    (
        "workload",
        [],
        "The same for a workload of any kind; `explain KIND NAME` and `explain KIND/NAME` are short for it",
    ),
    ("node", ["no", "nodes"], "Who can get a pod onto a node and how, and who is there"),
    ("queues", ["queue"], "The tree of queues, with priorities and usage, and what waits in them"),
)


def spelt_out(words: list[str]) -> list[str]:
    """Rewrites `KIND/NAME` and `KIND NAME`, as kubectl takes them, to begin with a topic."""
    if not words or words[0].startswith("-"):
        return words
    topics = {word: name for name, aliases, _ in _TOPICS for word in (name, *aliases)} | {"namespaces": "namespace"}
    kind, slash, name = words[0].partition("/")
    if kind.lower() in topics:
        return [topics[kind.lower()], *[name] * bool(slash), *words[1:]]
    if slash or (words[1:2] and not words[1].startswith("-")):
        return ["workload", words[0], *words[1:]] if slash else ["workload", f"{kind}/{words[1]}", *words[2:]]
    return words


def add_arguments(parser: argparse.ArgumentParser) -> None:
    topics = parser.add_subparsers(title="topics", metavar="TOPIC", required=True)
    for name, aliases, summary in _TOPICS:
        topic = topics.add_parser(name, aliases=aliases, help=summary, description=f"{summary}.")
        topic.set_defaults(topic=name)
        if name == "namespace":
            topic.add_argument("name", nargs="?", type=options.namespace_name, metavar="NAME", help="default: as -n")
        elif name != "queues":
            topic.add_argument("name", metavar="KIND/NAME" if name == "workload" else "NAME")
        whose = "whose queues to show, if you may not list them all; " * (name == "queues")
        options.add_namespace(topic, f"{whose}default: the context's namespace")
        add_output(topic)
        add_live_arguments(topic)


def run(args: argparse.Namespace) -> int:
    cluster = live_cluster(args)
    home = args.namespace or cluster.client.namespace
    if args.topic == "namespace":
        facts, show = namespace.gather(cluster, args.name or home), show_namespace
    elif args.topic == "queues":
        facts, show = queues.gather(cluster.client, home), show_queues
        answers = Answers(cluster.client, home)
        facts |= {"devices": answers.devices(), "forecast": answers.for_queues()}
    elif args.topic == "node":
        facts, show = node.gather(cluster, args.name.removeprefix("node/")), show_node
    else:
        kind, _, name = args.name.rpartition("/")  # as `kubectl get -o name` prints it
        if args.topic == "pod":
            (facts, pods), show = pod.gather(cluster, home, name if kind in ("pod", "pods") else args.name), show_pod
        elif kind or args.topic != "workload":
            (facts, pods), show = workload.gather(cluster.client, kind or args.topic, home, name), show_workload
        else:
            raise UserError("name the workload with its kind, such as statefulset/db")
        answers = Answers(cluster.client, home)
        facts |= {"cover": answers.cover(pods), "forecast": answers.for_pods(pods)}
    print_json(facts) if args.output == "json" else show(facts)
    return 0
