"""`schedpolicy import`."""

import argparse
from collections import Counter
from collections.abc import Iterator

from schedpolicy.api.names import QUEUE
from schedpolicy.cli import options
from schedpolicy.cli.output import add_output, as_yaml, counted, note, print_json
from schedpolicy.inspection.importers.inputs import convert, from_files
from schedpolicy.inspection.importers.results import Input, Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = (
        "files or folders with Namespaces, OpenShift's Scheduler, Capsule Tenants, Kueue's or Volcano's objects, or "
        "YuniKorn's queues.yaml, ConfigMap or Helm values; - is standard input (default: read these from the cluster)"
    )
    parser.add_argument("files", nargs="*", metavar="FILES", help=text)
    text = "of the policies that are written (default: %(default)s)"
    parser.add_argument("--enforcement", choices=("enforce", "warn", "audit"), default="enforce", help=text)
    options.add_namespace(parser, "import this namespace's annotations, and no other's")
    add_output(parser, "yaml")
    options.add_cluster(parser)
    options.add_exempt(parser)
    parser.epilog = (
        "It changes nothing: objects go to standard output, and what has no equivalent to standard error. "
        "Exit codes: 0 if all was imported, 1 if something was not, 2 if it could not run."
    )


def run(args: argparse.Namespace) -> int:
    inputs = list(from_files(args.files) if args.files else _from_cluster(args))
    results = convert(inputs, args.namespace, Results(args.enforcement, args.exempt_namespaces))
    objects = list(results.objects.values())
    if args.output == "json":
        # Still a List, so that kubectl can apply it.
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        print("---\n".join(map(as_yaml, objects)), end="")
    for remark in results.remarks:
        note(remark)
    kinds, lost = Counter(kind == QUEUE for kind, _ in results.objects), results.lost
    made = f"{counted(kinds[False], 'policy', 'policies')} and {counted(kinds[True], 'queue')}"
    if not results.objects and not lost:
        made = "nothing: there is no annotated Namespace, Capsule Tenant, or queue of YuniKorn, Kueue or Volcano"
    note(f"Imported {made}" + (f"; {counted(lost, 'setting was', 'settings were')} not imported." if lost else "."))
    return int(bool(lost))


def _from_cluster(args: argparse.Namespace) -> Iterator[Input]:
    # The client is slow to import, and files do not need it.
    from schedpolicy.inspection.importers.cluster import from_cluster

    return from_cluster(options.connect(args), args.namespace)
