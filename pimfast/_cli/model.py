"""`pimfast model`: a command and ranges in, a checked model out."""

import argparse
import re
import time
from pathlib import Path

import pimfast
from pimfast._cli import exec as toolchain
from pimfast._cli.arguments import (
    OutputFile,
    add_costs,
    add_cpu_commands,
    add_format,
    add_output,
    named_commands,
    number,
    split_pairs,
    stated_costs,
    written_pairs,
)
from pimfast._cli.learn import formulas_summary
from pimfast._cli.output import print_json
from pimfast._cli.trace import add_build
from pimfast._errors import InputError
from pimfast._io.escaping import printable
from pimfast._io.files import check_output
from pimfast._model.saving import written_checks
from pimfast._report.pseudo_code import checks_text
from pimfast._trace.kept_runs import source_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_output(parser, "where to save the model", required=True)
    add(
        "-p",
        "--parameter",
        action="append",
        default=[],
        metavar="KEY=LOW..HIGH",
        help="the range, or the list of values, that you will ask about; commands mention {KEY}",
    )
    add("--where", metavar="FORMULA", help="only workloads for which this holds are valid")
    add_build(parser)
    add(
        "--budget",
        type=number,
        metavar="SECONDS",
        help="when to stop (default: 60, and 600 more if no run has ended by then)",
    )
    add(
        "--log",
        type=OutputFile,
        metavar="FILE",
        help="keep the runs here (default: beside the model, .runs.log)",
    )
    add("--kernel-time", action="store_true", help="add each launch's modelled kernel time")
    add_cpu_commands(parser)
    add(
        "--host-time",
        action="store_true",
        help="add the time of the host's own code, as --cpu does",
    )
    add_costs(parser, "an operation's issue slots on a DPU, for --kernel-time")
    add(
        "--at",
        action="append",
        default=[],
        metavar="KEY=VALUE,...",
        help="check this workload in its best configuration; repeatable",
    )
    add(
        "--iterations",
        action="append",
        default=[],
        metavar="[FILE:LINE=]COUNT",
        help="on the null device, the count of a loop that ends on a kernel's result; "
        "a new name becomes a parameter",
    )
    add("--name", help="the name of the region (default: that of the program)")
    add_format(parser, "table", "json")
    toolchain.add_toolchain(parser)


def _line_and_count(text: str) -> tuple[str, str]:
    named = re.fullmatch(r"([^=]+:\d+)=(.*)", text)
    return (named[1], named[2]) if named else ("", text)


def run(arguments: argparse.Namespace) -> int:
    output, start = Path(arguments.output), time.monotonic()
    log = arguments.log or output.parent / f"{output.name.partition('.json')[0]}.runs.log"
    check_output(output, source_files(Path.cwd()))
    if Path(log).resolve() == output.resolve():
        raise InputError(f"{log}: the model would overwrite the log; give --log another name")
    app = pimfast.model(
        toolchain.command_of(arguments),
        written_pairs(arguments.parameter),
        where=arguments.where,
        build=arguments.build,
        budget_s=arguments.budget,
        log=log,
        kernel_time=arguments.kernel_time,
        cpu=named_commands(arguments.cpu),
        host_time=arguments.host_time,
        costs=stated_costs(arguments.cost),
        at=[split_pairs(text.split(",")) for text in arguments.at],
        name=arguments.name,
        iterations=dict(map(_line_and_count, arguments.iterations)),
        progress=True,
        **toolchain.toolchain_options(arguments),
    )
    app.save(output)
    assert app.evidence
    seconds = round(time.monotonic() - start, 1)
    if arguments.format == "json":
        files = {"model": str(output), "log": str(log), "seconds": seconds}
        counts = {"derived": False, "n_checks": 0, "n_rejected": 0, "conditions": []}
        print_json(counts | written_checks(app.evidence) | files | {"notes": app.notes})
    else:
        lines = [f"{output}: {formulas_summary(app)} ({seconds:g} s)", *checks_text(app)]
        lines += [f"- {note}" for note in app.notes]
        print(*map(printable, lines), sep="\n")
    return 0
