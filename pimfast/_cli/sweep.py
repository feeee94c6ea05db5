"""`pimfast sweep`: the best points of a grid of workloads, or all of them."""

import argparse

from pimfast._cli import arguments as shared
from pimfast._cli.output import print_notes, show
from pimfast._io.row_files import check_format
from pimfast._model.notation import NOTATION
from pimfast._sweep.results import Configurations
from pimfast._sweep.sweep import Sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_workload(parser, f"the axes: one value, or {NOTATION}")
    parser.add_argument(
        "--where",
        action="append",
        metavar="FORMULA",
        help="a constraint, such as 'n_dpus <= 512 and latency_us < 1e6'",
    )
    parser.add_argument(
        "--minimise", metavar="FORMULA", help="the objective (default: the metric itself)"
    )
    kept = parser.add_argument_group(
        "what to keep", "by default the best point or, with -o, every point"
    ).add_mutually_exclusive_group()
    kept.add_argument("--top", type=shared.whole_number, metavar="N", help="the N best points")
    kept.add_argument(
        "--best-per", metavar="KEY[,KEY...]", help="the best point for each value of these axes"
    )
    kept.add_argument(
        "--pareto",
        metavar="FORMULA",
        help="the front of the objective against another, such as n_ranks or energy_uJ",
    )
    shared.add_output(parser, "write the points to a .csv or .parquet file")
    shared.add_format(parser, "table", "json", "csv")
    shared.add_predictor_options(parser)
    parser.add_argument(
        "--threads", type=shared.whole_number, metavar="N", help="threads to use (default: all)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        check_format(arguments.output)
    predictor = shared.make_predictor(arguments)
    sweep = predictor.sweep(
        shared.written_pairs(arguments.workload),
        where=arguments.where or (),
        minimise=arguments.minimise,
        threads=arguments.threads,
        client=arguments.scheduler,
        progress=True,
    )
    found = _reduced(sweep, arguments)
    if arguments.output:
        result = sweep if found is None else found
        result.save(arguments.output)
        print_notes(result.notes)
    else:
        best = sweep.best_per() if found is None else found
        about = {"n_points": len(sweep), "includes_kernel_time": best.includes_kernel_time}
        show(
            best,
            arguments.format,
            lambda: about | {"configurations": list(best), "notes": best.notes},
        )
    return 0


def _reduced(sweep: Sweep, arguments: argparse.Namespace) -> Configurations | None:
    if arguments.top is not None:
        return sweep.top(arguments.top)
    if arguments.best_per is not None:
        return sweep.best_per(*(name.strip() for name in arguments.best_per.split(",")))
    return None if arguments.pareto is None else sweep.pareto(arguments.pareto)
