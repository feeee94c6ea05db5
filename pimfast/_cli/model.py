"""`pimfast model`: a command and ranges in, a checked model out."""

import argparse
import re
import time
from collections.abc import Iterator
from pathlib import Path

import pimfast
from pimfast._cli import exec as toolchain
from pimfast._cli.arguments import OutputFile, add_format, add_output, number, written_pairs
from pimfast._cli.learn import formulas_summary
from pimfast._cli.output import print_json
from pimfast._cli.trace import add_build
from pimfast._errors import InputError
from pimfast._io.escaping import printable
from pimfast._io.files import check_output
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import calls_in
from pimfast._model.saving import written_checks
from pimfast._report.pseudo_code import assignment, checks_text
from pimfast._trace.commands import split_words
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
    add("--budget", type=number, default=60, metavar="SECONDS", help="when to stop (default: 60)")
    add(
        "--log",
        type=OutputFile,
        metavar="FILE",
        help="keep the runs here (default: beside the model, .runs.log)",
    )
    add("--kernel-time", action="store_true", help="add each launch's modelled kernel time")
    add(
        "--cpu",
        action="append",
        default=[],
        metavar="[NAME=]COMMAND",
        help="time this program, which does the same work on the CPU, on this machine",
    )
    add("--name", help="the name of the region (default: that of the program)")
    add_format(parser, "table", "json")
    toolchain.add_toolchain(parser)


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
        cpu=_named_commands(arguments.cpu),
        name=arguments.name,
        progress=True,
        **toolchain.toolchain_options(arguments),
    )
    app.save(output)
    assert app.evidence
    seconds = round(time.monotonic() - start, 1)
    if arguments.format == "json":
        files = {"model": str(output), "log": str(log), "seconds": seconds}
        counts = {"n_checks": 0, "n_rejected": 0, "conditions": []}
        print_json(counts | written_checks(app.evidence) | files | {"notes": app.notes})
    else:
        lines = [f"{output}: {formulas_summary(app)} ({seconds:g} s)", *checks_text(app)]
        lines += [*_times(app), *(f"- {note}" for note in app.notes)]
        print(*map(printable, lines), sep="\n")
    return 0


def _named_commands(texts: list[str]) -> dict[str, str]:
    commands: dict[str, str] = {}
    for text in texts:
        named = re.fullmatch(r"([\w.+-]+)=(.*)", text, re.DOTALL)
        name = named[1] if named else Path([*split_words("--cpu", text), ""][0]).name
        if name in commands:
            raise InputError(f"two --cpu programs are called {name}; name each, as in NAME=COMMAND")
        commands[name] = named[2] if named else text
    return commands


def _times(app: BehaviourModel) -> Iterator[str]:
    for region in app.regions.values():
        times = {f"CPU {name}": formula for name, formula in region.cpu_times.items()}
        kernels = {
            f"Kernel of {c.where}": c.kernel_time for c in calls_in(region.body) if c.kernel_time
        }
        for name, formula in (kernels | times).items():
            error = "" if formula.error is None else f"; held-out error {formula.error:.1%}"
            yield f"{assignment(name, formula)} µs ({formula.origin}: {formula.source}{error})"
