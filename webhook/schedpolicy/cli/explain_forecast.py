"""Prints what `schedpolicy explain` learns from the engine: cover and forecasts."""

from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_duration, parse_timestamp
from schedpolicy.cli.output import MOST_ROWS, counted, print_table, say, say_rest

_NEEDS = "the right to list pods in all namespaces, their workloads, nodes and SchedulingQueues"

# In a table, and as a sentence.
_OUTLOOKS = {
    "unknown": ("not known", "The start is not known: pods in the way have no activeDeadlineSeconds."),
    "never": ("not as things are", "There is no start in sight, even if every pod that is meant to end did."),
    "expires": ("after its deadline", "The Job's own activeDeadlineSeconds would pass first."),
    "far": ("too far ahead", "The start is too far ahead to forecast."),
}
_ASSUMPTION = "Times suppose that pods run to their deadlines and are not retried, and that nothing new goes first."


def cover_lines(cover: Json | None, *, one_pod: bool) -> Iterator[str]:
    def subject(number: int) -> str:
        return "It is" if one_pod else counted(number, "pod is", "pods are")

    if cover and not cover["available"]:
        yield f"Telling a covered pod from a borrowing one takes {_NEEDS}."
    elif cover:
        for queue, number in cover["covered"].items():
            yield f"{subject(number)} covered by the guarantee of {queue}."
        if number := cover["borrowing"]:
            yield f"{subject(number)} borrowing, and may be evicted when another queue takes back its guarantee."


def show_outlook(forecast: Json | None) -> None:
    if not forecast:
        return
    say("\nForecast", "bold")
    if not forecast["available"]:
        say(f"  The controller has published none for it yet. Making one here takes {_NEEDS}.")
        return
    if forecast["place"]:
        say(f"  It has place {_place(forecast)} in the line of the queue {forecast['queue']}.")
    first, last, pods = forecast["firstStart"], forecast["expectedStart"], forecast["pods"]
    if last and last == first:
        say(f"  {'It' if pods == 1 else f'All {pods:,} pending pods'} should start {_by(last, forecast)}.")
    elif first:
        say(f"  The first of {counted(pods, 'pending pod')} should start {_by(first, forecast)}.")
    if last and last != first:
        say(f"  The last should start {_by(last, forecast)}.")
    elif not last:
        rest = f"For {pods - forecast['podsWithATime']:,} of them there is no time. " if first else ""
        say(f"  {rest}{_OUTLOOKS[forecast['outlook']][1]}")
    if ahead := forecast["ahead"]:
        say("  Ahead, on the nodes that it can use:")
        for row in ahead[:MOST_ROWS]:
            say(f"    {row['workload']} in {row['namespace']}: {counted(row['pods'], 'pod')}, queue {row['queue']}")
        say_rest(len(ahead), "    ")
    elif ahead is not None and forecast["outlook"] in ("known", "unknown"):
        say("  No pending pod is ahead.")
    for text in (*[_ASSUMPTION] * bool(first), *forecast["notes"]):
        say(f"  {text}", "dim")


def show_waiting(forecast: Json | None) -> None:
    if not forecast:
        return
    if not forecast["available"]:
        say(f"\nWhat waits, and when it should start, is not shown. That takes {_NEEDS}.")
        return
    waiting = forecast["waiting"]
    say("\nWaiting, in the order in which they should start:", "bold")
    print_table(
        ("NAMESPACE", "WORKLOAD", "QUEUE", "PLACE", "PODS", "START"),
        (
            (r["namespace"], r["workload"], r["queue"], _place(r), r["pods"], _start(r, forecast))
            for r in waiting[:MOST_ROWS]
        ),
    )
    say_rest(len(waiting), "    ")
    for text in (*[_ASSUMPTION] * any(row["firstStart"] for row in waiting), *forecast["notes"]):
        say(text, "dim")


def _place(row: Json) -> str:
    return f"{row['place']:,} of {row['inLine']:,}" if row["place"] else "-"


def _start(row: Json, forecast: Json) -> str:
    last = _by(row["expectedStart"], forecast) if row["expectedStart"] else _OUTLOOKS[row["outlook"]][0]
    if row["firstStart"] in (None, row["expectedStart"]):
        return last
    return f"the first {_by(row['firstStart'], forecast)}\nthe last {last}"


def _by(moment: str, forecast: Json) -> str:
    seconds = parse_timestamp(moment) - parse_timestamp(forecast["at"])
    return "now" if seconds <= 1 else f"by {moment} (in {format_duration(seconds)})"
