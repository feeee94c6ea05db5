"""`pimfast learn`: traces in, a behaviour model out."""

import argparse
import sys

import pimfast
from pimfast._cli.arguments import add_api, add_output
from pimfast._errors import counted, warn
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import calls_in, formulas_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "traces",
        nargs="+",
        metavar="TRACE",
        help="a log, a folder of logs, or - for standard input",
    )
    add_output(parser, "where to save the model", required=True)
    add_api(parser)


def run(arguments: argparse.Namespace) -> int:
    app = pimfast.learn(arguments.traces, progress=sys.stderr.isatty(), api=arguments.api)
    app.save(arguments.output)
    for note in app.notes:
        warn(note)
    verdict = "confirmed on held-out values" if app.confirmed else "not confirmed"
    print(f"{arguments.output}: {formulas_summary(app)}; {verdict}")
    return 0


def formulas_summary(app: BehaviourModel) -> str:
    steps = tuple(step for region in app.regions.values() for step in region.all_steps)
    times = [call.kernel_time for call in calls_in(steps)]
    formulas = [formula for formula in formulas_in(steps) if formula not in times]
    n_exact = sum(not formula.approximate for formula in formulas)
    n_sites = len({(call.label, call.site) for call in calls_in(steps)})
    n_derived = sum(formula.origin == "derived" for formula in formulas)
    return (
        f"{', '.join(app.regions)} with {counted(n_sites, 'call site')}; "
        f"{n_exact} of {len(formulas)} formulas {'are exact' if app.confirmed else 'fit every run'}"
        f"{f', {n_derived} of them derived' if n_derived else ''}"
    )
