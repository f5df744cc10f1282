"""`schedpolicy explain`."""

import argparse
import re
from collections.abc import Iterable, Iterator
from typing import Any

from schedpolicy.api.names import EXCEPTION, SCHEDULER_NAME, Json
from schedpolicy.api.quantity import milli
from schedpolicy.api.taints import Toleration
from schedpolicy.cli import options
from schedpolicy.cli.explain_forecast import cover_lines, show_outlook, show_waiting
from schedpolicy.cli.output import add_output, counted, first_few, print_json, print_table, say
from schedpolicy.cli.sources import add_live_arguments, live_cluster
from schedpolicy.inspection.explain import namespace, pod, queues, workload
from schedpolicy.policy.objects.patterns import listing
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
        facts, show = namespace.gather(cluster, args.name or home), _show_namespace
    elif args.topic == "queues":
        facts, show = queues.gather(cluster.client), _show_queues
        facts["forecast"] = Answers(cluster.client).for_queues()
    else:
        name = re.sub(rf"^{args.topic}s?(\.\w+)?/", "", args.name)  # as `kubectl get -o name` prints it
        if args.topic == "pod":
            (facts, pods), show = pod.gather(cluster, home, name), _show_pod
        else:
            (facts, pods), show = workload.gather(cluster.client, args.topic.title(), home, name), _show_workload
        answers = Answers(cluster.client)
        facts |= {"cover": answers.cover(pods), "forecast": answers.for_pods(pods)}
    print_json(facts) if args.output == "json" else show(facts)
    return 0


def _show_namespace(facts: Json) -> None:
    name, policies = facts["namespace"], facts["policies"]
    if policies:
        say(f"Namespace {name} is bound by {counted(len(policies), 'policy', 'policies')}.\n", "bold")
        fields = ("policy", "bindingMode", "precedence", "enforcement", "pods")
        print_table(("POLICY", "MODE", "PRECEDENCE", "ENFORCEMENT", "PODS"), ([p[f] for f in fields] for p in policies))
    elif facts["unseen"]:
        say(f"Namespace {name} is exempt from policies.", "bold")
        say(f"The webhook never sees its pods: {facts['unseen']}.")
        if facts["idlePolicies"]:
            say(f"Otherwise it would be bound by {listing(facts['idlePolicies'])}.")
    else:
        say(f"Namespace {name} is bound by no policy.", "bold")
    for caveat in facts["caveats"]:
        say(f"\nnote: {caveat}", "yellow")
    if facts["rules"]:
        say()
        print_table(("RULE", "VALUE", "POLICY"), map(_rule_row, facts["rules"]))
    if facts["exceptions"]:
        say()
        print_table(("EXCEPTION", "POLICY", "PODS", "EXPIRES", "RULES"), map(_exception_row, facts["exceptions"]))
    problems = [f"{policy['policy']}: {policy['problem']}" for policy in policies if policy["problem"]]
    for text in (*problems, *facts["conflicts"]):
        say(f"\nwarning: {text}", "red")
    for witness in facts["pods"]:
        _show_witness(witness)
    if facts["gates"]:
        _show_gates(facts["gates"])


def _show_gates(gates: Json) -> None:
    if not gates["inUse"]:
        say("\nGates are on but not in use, so every new pod calls the webhook. The controller's log says why.", "bold")
        return
    skip = {"all": "every new pod skips", "settled": "a settled pod skips", "none": "no new pod skips"}[gates["skip"]]
    say(f"\nGates are on: {skip} the webhook.", "bold")
    if gates["calls"]:
        rows = ((call["pods"], call["policy"], call["why"]) for call in gates["calls"])
        print_table(("PODS THAT CALL", "POLICY", "WHY"), rows)
    if gates["skip"] == "settled":
        say("A pod also calls if its lists are too long, or its node affinity too intricate, for a condition.")


def _rule_row(row: Json) -> tuple[str, str, str]:
    outranked = f" (outranked by {listing(row['outrankedBy'])})" if row["outrankedBy"] else ""
    return f"{row['rule']} {row['key']}".strip(), _inline(row["value"], outer=True) + outranked, row["policy"]


def _exception_row(row: Json) -> tuple[str, ...]:
    rules = [
        f"{each['rule']} {each['key']}".strip() + f": {_inline(each['value'], outer=True)}" for each in row["rules"]
    ]
    rules += (f"{name}: lifted" for name in row["lifted"])
    return row["exception"], row["policy"], row["pods"], row["expires"] or "never", "\n".join(rules)


def _inline(value: Any, *, outer: bool = False) -> str:
    if not isinstance(value, list | dict):
        return str(value).lower() if isinstance(value, bool) else str(value)
    parts = [f"{k}: {_inline(v)}" for k, v in value.items()] if isinstance(value, dict) else map(_inline, value)
    text = ", ".join(dict.fromkeys(parts))
    return (text or "none") if outer else f"{{{text}}}" if isinstance(value, dict) else f"[{text}]"


def _show_witness(witness: Json) -> None:
    verdict = (
        "is denied:" if not witness["admitted"] else "is admitted with changes:" if witness["gets"] else "is admitted."
    )
    say(f"\nA{witness['pod'][1:]} {verdict}", "bold")
    for line in (*witness["gets"], *witness["denial"]):
        say(f"  {line}")
    for name in witness["exceptions"]:
        say(f"  {EXCEPTION}/{name} applies to it")
    if witness["conflict"]:
        return
    say(f"PriorityClasses that it may name: {listing(witness['priorityClasses'])}")
    if not witness["nodes"]:
        say("You may not list nodes." if witness["nodes"] is None else "The cluster has no nodes.")
        return
    reachable = sum(len(group["nodes"]) for group in witness["nodes"] if group["reach"] != "never")
    say(f"It can reach {reachable:,} of {counted(sum(len(group['nodes']) for group in witness['nodes']), 'node')}:")
    print_table(("REACH", "NODES", "WHY"), ((g["reach"], first_few(g["nodes"], 4), g["why"]) for g in witness["nodes"]))


def _show_pod(facts: Json) -> None:
    say(f"Pod {facts['namespace']}/{facts['name']} {facts['summary']}.", "bold")
    if facts["exists"]:
        chapters = {
            "Admission": _admission_lines(facts["admission"]),
            "Scheduling": [*_scheduling_lines(facts["scheduling"]), *cover_lines(facts["cover"], one_pod=True)],
            "Outcome": facts["outcome"],
        }
        for title, lines in chapters.items():
            _show_chapter(title, lines)
        show_outlook(facts["forecast"])
    if facts["events"]:
        say()
        rows = ((f"{e['time'][:19]}Z", e["reason"], e["count"], e["message"]) for e in facts["events"])
        print_table(("LAST SEEN", "EVENT", "COUNT", "MESSAGE"), rows)


def _show_workload(facts: Json) -> None:
    counts = ", ".join(f"{number:,} {state}" for state, number in (facts["pods"] or {}).items())
    pods = "You may not list its pods." if facts["pods"] is None else f"Its pods: {counts or 'none'}."
    say(f"{facts['kind']} {facts['namespace']}/{facts['name']}. {pods}", "bold")
    for problem in facts["problems"]:
        for line in problem.splitlines():
            say(f"  {line}", "red")
    _show_chapter("Scheduling", [*_queue_lines(facts["queues"]), *cover_lines(facts["cover"], one_pod=False)])
    for wait in facts["waits"]:
        _show_chapter(f"Pending: {first_few(wait['pods'], 3)}", wait["outcome"])
    show_outlook(facts["forecast"])


def _show_chapter(title: str, lines: Iterable[str]) -> None:
    for place, line in enumerate(lines):
        if not place:
            say(f"\n{title}", "bold")
        say(f"  {line}")


def _admission_lines(facts: Json) -> Iterator[str]:
    yield f"Created at {facts['created']}" + (f" by {facts['controller']}." if facts["controller"] else ".")
    yield from facts["set"] or ["No policy changed it."]
    if facts["policies"] is None:
        yield "You may not read all that today's verdict on it depends on."
    elif facts["unseen"]:
        yield f"No policy binds it today, as the webhook never sees it: {facts['unseen']}."
    elif facts["breaks"]:
        yield "It breaks today's policies:"
        yield from (f"- {text}" for text in facts["breaks"])
    else:
        yield (
            f"It satisfies today's policies: {listing(facts['policies'])}."
            if facts["policies"]
            else "No policy binds it today."
        )
    for each in facts["exceptions"]:
        end = f"expires at {each['expires']}" if each["expires"] else "has no end"
        yield f"It would break {each['policy']} but for {EXCEPTION}/{each['exception']}, which {end}."
    yield from (f"note: {caveat}" for caveat in facts["caveats"])


def _scheduling_lines(facts: Json) -> Iterator[str]:
    yield f"Scheduler: {facts['scheduler'] or 'none, since its author set spec.nodeName'}"
    yield f"Priority: {facts['priority']} ({facts['priorityClass'] or 'no class'})"
    yield from _queue_lines(facts["queues"])
    if facts["scheduler"] == SCHEDULER_NAME and not facts["queues"]:
        yield "Queue: its namespace's own, under root"
    if facts["tolerations"]:
        yield f"Tolerates: {listing(map(Toleration.parse, facts['tolerations']))}"
    yield f"Nodes: {facts['constraints']}"
    if nodes := facts["nodes"]:
        barred = "".join(
            f"; it does not tolerate {taint} on {count:,}" for taint, count in nodes["untolerated"].items()
        )
        yield f"  that is {nodes['matching']:,} of {counted(nodes['total'], 'node')}{barred}"


def _queue_lines(path: list[Json]) -> Iterator[str]:
    for place, queue in enumerate(path):
        about = queue["problem"] or "; ".join(
            [f"offset {queue['offset']:+}{' fence' * queue['fence']}", *_usage_lines(queue)]
            + ([f"{queue['pendingPods']:,} pending"] if queue["pendingPods"] else [])
        )
        yield f"{'  under' if place else 'Queue:'} {queue['name']} ({about})"
    yield from (_reservation_line(queue) for queue in path if queue.get("reservation"))


def _reservation_line(queue: Json) -> str:
    start = queue["reservation"].get("expectedStart")
    when = f"which should start by {start}" if start else "whose start is not known"
    return f"Queue {queue['name']} is saving up room for {queue['reservation'].get('for')}, {when}."


def _sharing_lines(queue: Json) -> list[str]:
    weight = None if queue["weight"] == 1 else queue["weight"]
    given = {"weight": weight, "minRuntime": queue["minRuntime"], "reserveAfter": queue["reserveAfter"]}
    return [*filter(None, [queue["sharing"]]), *(f"{name} {value}" for name, value in given.items() if value)]


def _usage_lines(queue: Json) -> list[str]:
    """For each resource that the queue uses or bounds: how much, against its guarantee and its max."""
    lines = []
    for name in sorted({*queue["usage"], *queue["guaranteed"], *queue["max"]}):
        used = queue["usage"].get(name, "0")
        bounds = [_against(used, queue[bound][name], bound) for bound in ("guaranteed", "max") if name in queue[bound]]
        if name in queue["borrowed"]:
            bounds.append(f"{queue['borrowed'][name]} borrowed")
        lines.append(f"{name} {used}" + (f" ({', '.join(bounds)})" if bounds else ""))
    return lines


def _against(used: str, bound: str | float, name: str) -> str:
    share = f"{milli(used) / milli(bound):.0%} of " if milli(bound) else ""
    return f"{share}{name} {bound}"


def _show_queues(facts: Json) -> None:
    listed = facts["queues"]
    shared = any(map(_sharing_lines, listed))
    rows = (
        (
            "  " * queue["depth"] + queue["name"],
            queue["ordering"],
            f"{queue['offset']:+}" + " fence" * queue["fence"],
            "-" if queue["priority"] is None else queue["priority"],
            "-" if queue["pendingPods"] is None else queue["pendingPods"],
            *["\n".join(_sharing_lines(queue)) or "-"] * shared,
            "\n".join(_usage_lines(queue)) or "-",
        )
        for queue in listed
    )
    print_table(("QUEUE", "ORDERING", "OFFSET", "PRIORITY", "PENDING", *["SHARING"] * shared, "USAGE"), rows)
    for queue in (queue for queue in listed if queue["reservation"]):
        say(_reservation_line(queue))
    for queue in (queue for queue in listed if queue["problem"]):
        say(f"warning: queue {queue['name']}: {queue['problem']}", "yellow")
    if len(listed) == 1:
        say("\nThere is no SchedulingQueue under root: each namespace's pods form a queue of their own.")
    elif all(queue["pendingPods"] is None for queue in listed):
        say("\nNo queue has a status yet. The scheduler writes it; is it running?")
    show_waiting(facts["forecast"])
