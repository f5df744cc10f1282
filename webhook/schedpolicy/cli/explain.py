"""`schedpolicy explain`."""

import argparse
import re

from schedpolicy.cli import options
from schedpolicy.cli.explain_namespace import show_namespace
from schedpolicy.cli.explain_pod import show_pod, show_workload
from schedpolicy.cli.explain_queues import show_queues
from schedpolicy.cli.output import add_output, print_json
from schedpolicy.cli.sources import add_live_arguments, live_cluster
from schedpolicy.inspection.explain import namespace, pod, queues, workload
from schedpolicy.simulator.answers import Answers

_TOPICS = (
    ("namespace", ["ns"], "The rules and defaults of a namespace, and the nodes that its pods can reach"),
    ("pod", ["po", "pods"], "A pod's story, from admission to why it is Pending or where it ran"),
    ("job", ["jobs"], "How a Job's pods stand, what is ahead of them, and when they should start"),
    ("deployment", ["deploy", "deployments"], "How a Deployment's pods stand, and what is ahead of them"),
    ("queues", ["queue"], "The tree of queues, with priorities and usage, and what waits in them"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    topics = parser.add_subparsers(title="topics", metavar="TOPIC", required=True)
    for name, aliases, summary in _TOPICS:
        topic = topics.add_parser(name, aliases=aliases, help=summary, description=f"{summary}.")
        topic.set_defaults(topic=name)
        if name == "namespace":
            topic.add_argument("name", nargs="?", type=options.namespace_name, metavar="NAME", help="default: as -n")
        elif name != "queues":
            topic.add_argument("name", metavar="NAME")
        options.add_namespace(topic, argparse.SUPPRESS if name == "queues" else "default: the context's namespace")
        add_output(topic)
        add_live_arguments(topic)


def run(args: argparse.Namespace) -> int:
    cluster = live_cluster(args)
    home = args.namespace or cluster.client.namespace
    if args.topic == "namespace":
        facts, show = namespace.gather(cluster, args.name or home), show_namespace
    elif args.topic == "queues":
        facts, show = queues.gather(cluster.client), show_queues
        facts["forecast"] = Answers(cluster.client).for_queues()
    else:
        name = re.sub(rf"^{args.topic}s?(\.\w+)?/", "", args.name)  # as `kubectl get -o name` prints it
        if args.topic == "pod":
            (facts, pods), show = pod.gather(cluster, home, name), show_pod
        else:
            (facts, pods), show = workload.gather(cluster.client, args.topic.title(), home, name), show_workload
        answers = Answers(cluster.client)
        facts |= {"cover": answers.cover(pods), "forecast": answers.for_pods(pods)}
    print_json(facts) if args.output == "json" else show(facts)
    return 0
