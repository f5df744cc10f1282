"""The entry point. A command's module has `add_arguments(parser)` and `run(args)`, which returns the exit code.

It may also have `spelt_out(words)`, which rewrites short forms that argparse cannot parse.
"""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import islice

from schedpolicy.api.errors import UserError

# command: (module, summary). Only the chosen module is imported, which keeps start-up quick.
COMMANDS = {
    "check": ("check", "Find mistakes and conflicts in policy files, with no cluster"),
    "eval": ("evaluate", "Show what policies would do to pods and workloads, with no cluster"),
    "test": ("test", "Compare what policies do to workloads with the verdicts that these state"),
    "simulate": ("simulate", "Run workloads through admission and the scheduler, with no cluster"),
    "prove": ("prove", "Prove which namespaces can get a pod onto some nodes, or show a way in"),
    "explain": ("explain", "Explain a namespace, a node, a pod, a workload of any kind, or the queues"),
    "audit": ("audit", "List the running workloads that break policies, or that new ones would change"),
    "suggest": ("suggest", "Write warn policies that deny nothing which runs today"),
    "import": ("importer", "Write the policies and queues that match another tool's configuration"),
    "crds": ("crds", "Print the CustomResourceDefinitions"),
    "sandbox": ("sandbox", "Run a local cluster with schedpolicy installed"),
    "serve": ("serve", "Run the admission webhook"),
    "controller": ("controller", "Run the controller, which keeps certificates and policy status"),
    "scheduler": ("scheduler", "Run the scheduler"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"schedpolicy {import_module('importlib.metadata').version('schedpolicy')}")
        parser.exit()


def _kubectl_flags_last(argv: Sequence[str]) -> list[str]:
    """Moves kubectl's flags to the end: kubectl takes them anywhere, and argparse only after the command."""
    words, moved, rest = list[str](), list[str](), iter(argv)
    for word in rest:
        if word == "--":
            return [*words, *moved, word, *rest]
        if word.partition("=")[0] in ("-n", "--namespace", "--kubeconfig", "--context", "--as", "--as-group"):
            moved += [word, *islice(rest, int("=" not in word))]
        else:
            words.append(word)
    return words + moved


def main(argv: Sequence[str] | None = None) -> int:
    # A container's first process gets only the signals that it handles. This stands in for the default action until
    # the command has a handler of its own. It raises no SystemExit, which an import or a finalizer could swallow.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # what is printed may be read again as YAML, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    words = _kubectl_flags_last(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="schedpolicy",
        description="Scheduling policies for shared Kubernetes clusters.",
        epilog="Exit codes: 0 for fine, 1 for findings, 2 when the command could not run.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary}.")
        if words[:1] == [name]:
            module = import_module(f"schedpolicy.cli.{module_name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
            words[1:] = getattr(module, "spelt_out", list)(words[1:])
    args = parser.parse_args(words)
    try:
        code: int = args.run(args)
        sys.stdout.flush()
    except UserError as error:
        # Each line has the prefix, so that no name in a message can pass for a command to a CI runner.
        for line in str(error).split("\n"):
            import_module("schedpolicy.cli.output").note(f"schedpolicy: {line}")
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 141
    return code
