"""`schedpolicy crds`."""

import argparse

import yaml

from schedpolicy.api.crds import RESOURCES


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "To install them without the chart: schedpolicy crds | kubectl apply -f -"


def run(args: argparse.Namespace) -> int:
    definitions = [resource.definition() for resource in RESOURCES.values()]
    print(yaml.dump_all(definitions, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=120), end="")
    return 0
