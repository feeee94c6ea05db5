"""`pimfast export`: a model as one C header."""

import argparse

from pimfast._cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_output(parser, "the header to write", required=True)
    parser.add_argument(
        "--name", default="model", help="the prefix of the header's names (default: %(default)s)"
    )
    shared.add_predictor_options(parser)


def run(arguments: argparse.Namespace) -> int:
    shared.make_predictor(arguments).export(arguments.output, name=arguments.name)
    return 0
