"""`schedpolicy crds`."""

import argparse
import json

import yaml

from schedpolicy.crds.definitions import definitions
from schedpolicy.crds.editor_schema import editor_schema


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--editor-schema", action="store_true", help="print a JSON Schema for editors instead")
    parser.epilog = "To install them without the chart: schedpolicy crds | kubectl apply -f -"


def run(args: argparse.Namespace) -> int:
    if args.editor_schema:
        print(json.dumps(editor_schema(), indent=1))
        return 0
    print(yaml.dump_all(definitions(), Dumper=_Dumper, sort_keys=False, explicit_start=True, width=120), end="")
    return 0
