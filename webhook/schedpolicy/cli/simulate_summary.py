"""Prints the summary of `schedpolicy simulate --timed`."""

import math
from collections.abc import Iterator

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_duration
from schedpolicy.cli.output import print_table, say
from schedpolicy.simulator.summary import means

_BARS = "·▁▂▃▄▅▆▇█"
_WIDTH = 24


def print_summary(summary: Json) -> None:
    queues, seconds, indents = summary["queues"], summary["seconds"], {None: -2}
    for name, queue in queues.items():
        indents[name] = indents[queue["parent"]] + 2
    titled = [(" " * indents[name] + name, queue) for name, queue in queues.items()]
    say(f"{format_duration(seconds)} of simulated time.\n", "bold")
    print_table(
        ("QUEUE", "STARTS", "PENDING", "MEDIAN WAIT", "P99", "LONGEST", "EVICTIONS"),
        (
            (title, q["starts"], q["pendingPods"], *map(_duration, q["waits"].values()), q["evictions"])
            for title, q in titled
        ),
    )
    for resource, capacity in summary["capacity"].items():
        say(f"\n{resource}: the nodes have {_amount(capacity)}", "bold")
        header = ("QUEUE", "GUARANTEED", "MEAN", "PEAK", "HOURS LOST", "USE OVER TIME")
        print_table(header, _use_rows(titled, resource, seconds))
    say()


def _use_rows(queues: list[tuple[str, Json]], resource: str, seconds: int) -> Iterator[tuple[str, ...]]:
    """Makes a row of figures and bars for each queue. The bars of all rows have one scale."""
    highest = queues[0][1]["resources"][resource]["peak"] or 1
    for title, queue in queues:
        if figures := queue["resources"].get(resource):
            heights = (math.ceil(round(mean / highest * 8, 6)) for mean in means(figures["use"], seconds, _WIDTH))
            amounts = (figures["guaranteed"], figures["mean"], figures["peak"], figures["workLost"] / 3600)
            yield title, *map(_amount, amounts), "".join(_BARS[height] for height in heights)


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def _amount(amount: float | None) -> str:
    if amount is None:
        return "-"
    power = min(int(math.log(amount, 1024)), 5) if amount >= 2**20 else 0
    return f"{round(amount / 1024**power, 2):,.10g}{('', '', 'Mi', 'Gi', 'Ti', 'Pi')[power]}"
