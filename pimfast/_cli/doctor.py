"""`pimfast doctor`."""

import argparse

import pimfast
from pimfast._cli.arguments import add_format
from pimfast._cli.output import print_json, print_report
from pimfast._io.results import TextTable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_format(parser, "table", "json")


def run(arguments: argparse.Namespace) -> int:
    findings = list(pimfast.doctor())
    if arguments.format == "json":
        print_json(findings)
        return 0
    rows = [
        (finding["name"], finding["purpose"], finding["found"] or f"missing: {finding['remedy']}")
        for finding in findings
    ]
    print_report([TextTable(("part", "needed for", "status"), rows)])
    print("\nLearning and predicting need none of these.")
    return 0
