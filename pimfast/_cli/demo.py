"""`pimfast demo`: from the traces of a small database to a placement decision."""

import argparse
from pathlib import Path

import pimfast
from pimfast._cli.output import print_report
from pimfast._errors import PimfastError, warn
from pimfast._io.files import write_unnamed
from pimfast._io.results import TextTable
from pimfast._io.units import format_duration

_QUERY: dict[str, int | str] = {"e_op": "count", "n_elements": 2**28, "b_data_on_dpus": 0}
_RANKS = (1, 2, 4, 8, 12, 16, 20, 24, 32, 40)
_OPERATIONS = 100
# Synthetic times, in microseconds. `pimfast model` finds real ones, but needs clang.
_KERNEL_US = "0.03 * n_elements / n_dpus"
_CPU_US = {"1 thread": "n_elements / 1000", "16 threads": "n_elements / 8000"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        default="pimfast-demo",
        help="where to write the model and the decision map (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    folder = Path(arguments.output)

    _heading("1. Learn a small database from traces of 30 runs on 1 to 5 simulated ranks")
    app = pimfast.demo(folder)
    print(pimfast.explain(app))

    _heading("2. Predict a COUNT of 2^28 elements on 20 ranks, with the data still on the host")
    predictor = pimfast.Predictor(app)
    print(predictor.breakdown(_QUERY | {"n_ranks": 20}))

    _heading("\n3. Sweep the number of ranks")
    _print_sweep(predictor)

    _heading(f"\n4. Place {_OPERATIONS} such queries, given synthetic kernel and CPU times")
    placement = pimfast.place(
        predictor, _QUERY, cpu=_CPU_US, kernel=_KERNEL_US, operations=_OPERATIONS
    )
    print(placement)

    print(f"\nThe model is in {app.own_file}.")
    try:
        picture = write_unnamed(folder / "decision-map.png", placement.plot_map)
        print(f"The decision map is in {picture}.")
    except PimfastError as error:
        warn(f"no decision map: {error}")
    return 0


def _print_sweep(predictor: pimfast.Predictor) -> None:
    on_host, on_dpus = (
        predictor.predict({**_QUERY, "n_ranks": _RANKS, "b_data_on_dpus": flag}) for flag in (0, 1)
    )
    columns = (map(str, _RANKS), map(format_duration, on_host), map(format_duration, on_dpus))
    header = ("n_ranks", "data on the host", "data on the DPUs")
    print_report([TextTable(header, zip(*columns, strict=True), ">>>")])
    best = predictor.sweep({**_QUERY, "n_ranks": range(1, 41)}).best()
    print(f"\nOf 1 to 40 ranks, {best['n_ranks']} take the least SDK time for the first query.")


def _heading(text: str) -> None:
    print(f"{text}\n{'-' * len(text.strip())}")
