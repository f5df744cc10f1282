"""Prints the story of a pod or a workload."""

from collections.abc import Iterable, Iterator
from textwrap import indent

from schedpolicy.api.names import EXCEPTION, SCHEDULER_NAME, Json
from schedpolicy.api.taints import Toleration
from schedpolicy.cli.explain_forecast import cover_lines, show_outlook
from schedpolicy.cli.explain_queues import queue_lines
from schedpolicy.cli.output import counted, first_few, print_table, say
from schedpolicy.policy.objects.patterns import listing


def show_pod(facts: Json) -> None:
    say(f"Pod {facts['namespace']}/{facts['name']} {facts['summary']}.", "bold")
    if facts["exists"]:
        chapters = {
            "Admission": _admission_lines(facts["admission"]),
            "Scheduling": [*_scheduling_lines(facts["scheduling"]), *cover_lines(facts["cover"], one_pod=True)],
            "Outcome": facts["outcome"],
        }
        for title, lines in chapters.items():
            show_chapter(title, lines)
        show_outlook(facts["forecast"])
    if facts["events"]:
        say()
        rows = ((f"{e['time'][:19]}Z", e["reason"], e["count"], e["message"]) for e in facts["events"])
        print_table(("LAST SEEN", "EVENT", "COUNT", "MESSAGE"), rows)


def show_workload(facts: Json) -> None:
    counts = ", ".join(f"{number:,} {state}" for state, number in (facts["pods"] or {}).items())
    pods = "You may not list its pods." if facts["pods"] is None else f"Its pods: {counts or 'none'}."
    say(f"{facts['kind']} {facts['namespace']}/{facts['name']}. {pods}", "bold")
    for problem in facts["problems"]:
        for line in problem.splitlines():
            say(f"  {line}", "red")
    show_chapter("Scheduling", [*queue_lines(facts["queues"]), *cover_lines(facts["cover"], one_pod=False)])
    for wait in facts["waits"]:
        show_chapter(f"Pending: {first_few(wait['pods'], 3)}", wait["outcome"])
    show_outlook(facts["forecast"])


def show_chapter(title: str, lines: Iterable[str]) -> None:
    for place, line in enumerate(lines):
        if not place:
            say(f"\n{title}", "bold")
        say(indent(line, "  "))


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
    yield from queue_lines(facts["queues"])
    if facts["scheduler"] == SCHEDULER_NAME and not facts["queues"]:
        yield "Queue: its namespace's own, under root"
    if facts["tolerations"]:
        yield f"Tolerates: {listing(map(Toleration.parse, facts['tolerations']))}"
    if facts["deadlineSeconds"]:
        yield f"Deadline: it is ended {facts['deadlineSeconds']:,} seconds after it starts"
    if facts["evictionBlockers"]:
        yield f"Blocks its eviction with: {listing(facts['evictionBlockers'])}"
    yield f"Nodes: {facts['constraints']}"
    if nodes := facts["nodes"]:
        barred = "".join(
            f"; it does not tolerate {taint} on {count:,}" for taint, count in nodes["untolerated"].items()
        )
        yield f"  that is {nodes['matching']:,} of {counted(nodes['total'], 'node')}{barred}"
