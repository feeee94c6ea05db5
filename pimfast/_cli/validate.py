"""`pimfast validate`: a model against traces, with an exit status for use in CI."""

import argparse
from collections.abc import Sequence

import pimfast
from pimfast._cli import arguments as shared
from pimfast._cli.tables import print_json, print_table
from pimfast._io.escaping import printable
from pimfast._io.units import format_duration
from pimfast._report.validation.results import (
    ArgumentAccuracy,
    Divergence,
    LatencyAccuracy,
    Validation,
)

_RUNS_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument(
        "traces", nargs="+", metavar="TRACE", help="logs or folders, or - for standard input"
    )
    shared.add_platform(parser)
    shared.add_machine(parser)
    for flag, default, what in (
        ("--min-exact", 1.0, "least share of runs that make the predicted calls (default: 100%%)"),
        ("--max-error", 0.0, "greatest error of an argument with an exact formula (default: 0)"),
        ("--max-latency-error", None, "greatest median error of a run's latency (default: any)"),
    ):
        parser.add_argument(flag, type=shared.share, default=default, metavar="SHARE", help=what)
    shared.add_format(parser, "table", "json")


def run(arguments: argparse.Namespace) -> int:
    names = ("platform", "machine", "min_exact", "max_error", "max_latency_error")
    options = {name: getattr(arguments, name) for name in names}
    found = pimfast.validate(arguments.model, arguments.traces, progress=True, **options)
    if arguments.format == "json":
        print_json(found.to_dict())
    else:
        _print_report(found)
    return 0 if found.passed else 1


def _print_report(found: Validation) -> None:
    for failure in found.failures:
        print(printable(f"FAILED: {failure}."))
    print(
        f"Exact call sequences: {found.n_exact} of {found.n_runs} runs ({found.exact_share:.1%})."
    )
    if found.n_approximate:
        print(f"{found.n_approximate} more differ only in calls whose number the model estimates.")
    _print_divergences(found.divergences)
    _print_arguments(found.arguments)
    if found.latency:
        _print_latency(found.latency)
    verdict = ["Passed."] if found.passed else []
    print("", *map(printable, (*found.notes, *verdict)), sep="\n")


def _print_divergences(divergences: Sequence[Divergence]) -> None:
    for wrong in divergences[:_RUNS_SHOWN]:
        workload = " ".join(f"{name}={value}" for name, value in wrong.workload.items())
        cause = wrong.reason or (
            f"call {wrong.position} of the {wrong.part}: traced {wrong.traced or 'no more calls'}, "
            f"predicted {wrong.predicted or 'no more calls'}"
        )
        print(f"\n{printable(f'{wrong.file}:{wrong.line}: {wrong.region} | {workload}')}")
        print(f"    {printable(cause)}")
    if len(divergences) > _RUNS_SHOWN:
        print(f"\nand {len(divergences) - _RUNS_SHOWN} more wrong runs; --format json lists all.")


def _print_arguments(arguments: Sequence[ArgumentAccuracy]) -> None:
    def verdict(found: ArgumentAccuracy) -> str:
        bound = (
            "no stated error"
            if found.allowed_error is None
            else f"{found.allowed_error:.1%} allowed"
        )
        remarks = [] if found.passed else ["FAILED"]
        if found.approximate:
            remarks.append(f"approximate, {bound}")
        return ": ".join(remarks)

    rows = [
        (
            a.call,
            a.site,
            a.argument,
            f"{a.n_exact}/{a.n_compared}",
            f"{a.median_error:.2%}",
            f"{a.max_error:.2%}",
            verdict(a),
        )
        for a in sorted(arguments, key=lambda found: found.passed)
    ]
    if rows:
        print()
        header = ("call", "site", "argument", "exact", "median error", "max error", "")
        print_table(header, rows, "<<<>>>")


def _print_latency(latency: LatencyAccuracy) -> None:
    print(
        f"\nLatency of {latency.n_runs} runs on {printable(latency.platform)}: "
        f"median error {latency.median_error:.1%}, greatest {latency.max_error:.1%}.\n"
    )
    rows = [
        (
            s.call,
            s.site,
            *map(format_duration, (s.predicted_us, s.traced_us)),
            f"{s.median_error:.1%}",
        )
        for s in latency.sites
    ]
    if rows:
        print_table(("call", "site", "predicted", "traced", "median error"), rows, "<<>>>")
