"""`schedpolicy simulate`."""

import argparse
import gc
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from textwrap import indent

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import SCHEDULER_NAME, Json
from schedpolicy.cli.output import add_output, counted, first_few, note, print_json, say
from schedpolicy.cli.simulate_summary import print_summary
from schedpolicy.cli.sources import add_offline_arguments, offline_world
from schedpolicy.engine.config import NODE_ORDERS, Config
from schedpolicy.manifests.files import read_manifests
from schedpolicy.simulator.arrivals import timed_simulation
from schedpolicy.simulator.scenario import Scenario, load
from schedpolicy.simulator.steps import play

_STYLES = {"bind": "green", "evict": "red", "wait": "yellow"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "files or folders with nodes, queues, policies, PriorityClasses, storage and workloads; - is standard input"
    parser.add_argument("files", nargs="+", metavar="FILES", help=text)
    text = "spread takes the least allocated node, pack the most; auto packs only devices (default: %(default)s)"
    parser.add_argument("--node-order", choices=NODE_ORDERS, default=Config().node_order, help=text)
    text = "place the pods with this schedulerName (default: %(default)s)"
    parser.add_argument("--scheduler-name", default=SCHEDULER_NAME, metavar="NAME", help=text)
    text = "load this entry point of the group schedpolicy.plugins; may be repeated"
    parser.add_argument("--plugin", action="append", default=[], metavar="NAME", help=text)
    text = "let time run: workloads arrive and pods end as their annotations say; prints each queue's waits and use"
    parser.add_argument("--timed", action="store_true", help=text)
    text = "draw each queue's use over time, as .png, .svg or .pdf; implies --timed, and needs the extra plot"
    parser.add_argument("--plot", type=Path, metavar="FILE", help=text)
    add_output(parser)
    add_offline_arguments(parser)
    parser.epilog = "Example: schedpolicy simulate nodes.yaml queues.yaml policies/ jobs.yaml"


def run(args: argparse.Namespace) -> int:
    gc.set_threshold(50_000, 20, 20)  # many objects are made, and few in cycles
    draw, timed = _plotter(args.plot) if args.plot else None, bool(args.timed or args.plot)
    world, namespace = offline_world(args)
    manifests = read_manifests(args.files)
    world.load(manifests, namespace)
    config = Config(
        args.scheduler_name, args.node_order, tuple(args.plugin), exempt_namespaces=args.exempt_namespaces.entries
    )
    scenario = load(manifests, world, namespace, config, timed)
    for text in scenario.notes:
        note(f"note: {text}")
    if not scenario.simulation.objects["Pod"] and not scenario.denied and not scenario.simulation.start_order.held:
        raise UserError(f"{', '.join(args.files)}: there is nothing to schedule; add a Pod, a Deployment or a Job")
    found = play(scenario, timed_simulation(scenario) if timed else scenario.simulation)
    print_json(found) if args.output == "json" else _print(scenario, found)
    if stopped := timed and found["summary"]["stopped"]:
        note(f"The simulation did not come to rest: {stopped}. The figures are those up to then.")
    if draw:
        draw(found["summary"])
    return int(bool(stopped))


def _plotter(file: Path) -> Callable[[Json], None]:
    try:
        from schedpolicy.simulator import plot
    except ModuleNotFoundError:
        raise UserError(
            "--plot needs matplotlib, which comes with the extra plot: pip install 'schedpolicy[plot]'"
        ) from None
    plot.check_target(file)
    return partial(plot.draw, file=file)


def _print(scenario: Scenario, found: Json) -> None:
    for each in scenario.denied:
        say(f"{each.manifest} ({each.manifest.where()}): denied", "red")
        say(indent(each.message, "  "))
        say()
    if "summary" in found:
        print_summary(found["summary"])
    else:
        for _, together in groupby(found["steps"], lambda step: step["step"]):
            _print_attempt(list(together))
    _print_end(found)


def _print_end(found: Json) -> None:
    pending = [each for each in found["pods"] if each["state"] == "Pending"]
    waits: dict[tuple[str, str], list[str]] = {}
    for each in pending:
        waits.setdefault(("Still pending", f"{each['reason']}: {each['message']}"), []).append(each["pod"])
    for each in found["notCreated"]:
        waits.setdefault(("Never created", each["message"]), []).append(each["pod"])
    for (state, why), pods in waits.items():
        say(f"{state}: {first_few(pods, 3)}", "yellow")
        say(f"  {why}")
    if found["skippedKinds"]:
        say(f"Skipped these kinds: {', '.join(found['skippedKinds'])}.", "dim")
    denied = sum(each["pods"] for each in found["denied"])
    done = Counter(step["decision"] for step in found["steps"])
    bound = counted(done["bind"], "pod")
    say(f"{bound} bound, {done['evict']:,} evicted, {len(pending):,} pending, {denied:,} denied.", "bold")


def _print_attempt(steps: list[Json]) -> None:
    number = f"{steps[0]['step']}."
    for (decision, reason), grouped in groupby(steps, lambda step: (step["decision"], step["reason"])):
        alike = list(grouped)
        lines = ["{pod} on {node} (priority {priority}, queue {queue})".format_map(step) for step in alike]
        for line in [first_few([step["pod"] for step in alike], 3)] if decision == "wait" else lines:
            say(f"{number:<4} {decision} {line}", _STYLES.get(decision, ""))
            number = ""
        say(f"       {reason}")
    if highest := [f"{name} {priority}" for name, priority in islice(steps[0]["queues"].items(), 8)]:
        more = len(steps[0]["queues"]) + steps[0].get("moreQueues", 0) - len(highest)
        say(f"       queue priorities: {', '.join(highest)}{f' and {more:,} more' * bool(more)}", "dim")
