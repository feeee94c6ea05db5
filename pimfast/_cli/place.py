"""`pimfast place`: CPU or PIM, for one workload, a file of them, or a sequence."""

import argparse
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pimfast
from pimfast._cli import arguments as shared
from pimfast._cli.output import print_json, print_report, show
from pimfast._errors import InputError
from pimfast._io.results import table_of_arrays
from pimfast._io.units import parse_number
from pimfast._model.loading import as_behaviour
from pimfast._model.notation import NOTATION, Written, spelt_out
from pimfast._place.break_even import BreakEven
from pimfast._place.goal import GOALS
from pimfast._place.place import Placement
from pimfast._place.sequence import SequencePlacement
from pimfast._public.predictor import lowered_model

_NAMED = re.compile(r"([\w .,-]+)=(?!=)(.+)", re.DOTALL)
_ONE_WORKLOAD_ONLY = ("break_even", "map", "map_axis", "plot")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_workload(
        parser,
        "the workload; PIM chooses its ranks unless they are given, and the best of several "
        f"values, written {NOTATION}",
    )
    times = parser.add_argument_group(
        "times", "a formula in microseconds, or a CSV file of measurements (default: the model's)"
    )
    for flag, what in (
        ("--cpu", "one operation on the CPU; repeat it with names, such as one thread and many"),
        ("--kernel", "the kernels of one operation or, with a name, each launch of that kernel"),
    ):
        times.add_argument(flag, action="append", metavar="[NAME=]TIME", help=what)
    work = parser.add_argument_group("what is compared")
    work.add_argument(
        "--operations",
        type=shared.whole_number,
        metavar="N",
        help="consecutive operations that share one allocation (default: 1)",
    )
    many = work.add_mutually_exclusive_group()
    many.add_argument("--workloads", metavar="FILE", help="decide each row of a CSV file")
    shared.add_operations(many)
    many.add_argument(
        "--device",
        action="append",
        metavar="NAME=MODEL[@PLATFORM]",
        help="a further device, with its own model of the same work; repeatable",
    )
    work.add_argument(
        "--allocated", action="store_true", help="leave out allocation, set-up and teardown"
    )
    work.add_argument(
        "--minimise",
        choices=GOALS,
        default=GOALS[0],
        help="time, energy, or their product (default: %(default)s)",
    )
    work.add_argument(
        "--watts",
        metavar="cpu=W,pim=W[,rank=W]",
        help="the system's power while each side works, and what each rank in use adds",
    )
    shared.add_platform(parser)
    shared.add_machine(parser)
    shared.add_region(parser)
    shared.add_host_options(parser)
    shared.add_format(parser, "table", "json", "csv")
    parser.add_argument(
        "--break-even",
        action="append",
        metavar="KEY[=LOW..HIGH]",
        help="find where PIM wins as this changes (default: each size, and operations)",
    )
    parser.add_argument(
        "--map",
        type=shared.OutputFile,
        metavar="FILE",
        help="draw the decision map (.png, .svg or .pdf), or write its numbers (.csv)",
    )
    parser.add_argument(
        "--map-axis",
        action="append",
        metavar="KEY[=VALUES]",
        help="an axis of the map, which has two (default: sizes, then operations)",
    )
    shared.add_plot(parser, "PIM's time by call")


def run(arguments: argparse.Namespace) -> int:
    predictor = pimfast.Predictor(
        arguments.model,
        arguments.platform,
        machine=arguments.machine,
        region=arguments.region,
        without_host=arguments.without_host,
    )
    workload = shared.written_pairs(arguments.workload)
    options: dict[str, Any] = {
        "cpu": _times(arguments.cpu, "--cpu"),
        "kernel": _times(arguments.kernel, "--kernel"),
        "allocated": arguments.allocated,
        "minimise": arguments.minimise,
        "watts": shared.parse_pairs(arguments.watts.split(",")) if arguments.watts else None,
    }
    if arguments.map_axis and not arguments.map:
        raise InputError("--map-axis needs a picture; add --map FILE")
    count = 1 if arguments.operations is None else arguments.operations
    if arguments.workloads:
        _refuse_flags(arguments, _ONE_WORKLOAD_ONLY, "--workloads")
        _decide_file(predictor, arguments, workload, options | {"operations": count})
        return 0
    if arguments.format == "csv":
        raise InputError("--format csv is for a table of workloads; add --workloads FILE")
    if arguments.sequence:
        _refuse_flags(arguments, ("operations", *_ONE_WORKLOAD_ONLY), "--sequence")
        operations = shared.operations_of(arguments.sequence)
        sequence = pimfast.place_sequence(predictor, operations, workload, **options)
        show(sequence, arguments.format, partial(_document, sequence))
        return 0
    devices = (
        _devices(predictor, arguments.device, arguments.machine) if arguments.device else predictor
    )
    placement = pimfast.place(devices, workload, operations=count, **options)
    chosen = [_break_even(placement, search) for search in arguments.break_even or ()]
    break_evens = chosen or placement.break_evens()
    if arguments.map:
        pairs = [text.partition("=")[::2] for text in arguments.map_axis or ()]
        axes = {n: Written(v) if v else None for n, v in pairs}
        if arguments.map.lower().endswith(".csv"):
            placement.decision_map(axes).save(arguments.map)
        else:
            placement.plot_map(arguments.map, axes)
    if arguments.plot:
        placement.plot_breakdown(arguments.plot)
    if arguments.format == "json":
        print_json(
            _document(placement) | {"break_even": [found.to_dict() for found in break_evens]}
        )
    else:
        print_report(placement._report(None, break_evens))  # noqa: SLF001
    return 0


def _devices(
    first: pimfast.Predictor, words: Sequence[str], machine: str | None
) -> dict[str, pimfast.Predictor]:
    api = lowered_model(first).nest.api
    devices = {api.nouns.device: first}
    for word in words:
        if not (found := re.fullmatch(r"([\w .-]+)=(.+?)(?:@([^@]+))?", word)):
            raise InputError(f"--device {word}: write it like H200=model.json@h200")
        if found[1] in devices:
            raise InputError(f"two devices are called {found[1]}; give this one another name")
        is_file = Path(word.partition("=")[2]).is_file()
        model, platform = (word.partition("=")[2], None) if is_file else (found[2], found[3])
        app = as_behaviour(model)
        own_machine = machine if app.api == api else None
        devices[found[1]] = pimfast.Predictor(app, platform, machine=own_machine)
    return devices


def _refuse_flags(arguments: argparse.Namespace, names: Iterable[str], because: str) -> None:
    for name in names:
        if getattr(arguments, name) is not None:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} is for one workload; drop it or {because}")


def _decide_file(
    predictor: pimfast.Predictor,
    arguments: argparse.Namespace,
    common: Mapping[str, Any],
    options: Mapping[str, Any],
) -> None:
    """Decide each row of a file. PIM chooses among the values of a word that has several."""
    values = spelt_out(common, predictor.categories)
    choices = {name: v for name, v in values.items() if not np.isscalar(v) and len(v) > 1}
    placer = pimfast.Placer(predictor, choices=choices, **options)
    found = placer.decide(arguments.workloads, {n: common[n] for n in common if n not in choices})
    rows = table_of_arrays(found._table)  # noqa: SLF001
    about = {"includes_kernel_time": found.includes_kernel_time, "notes": found.notes}
    show(found, arguments.format, lambda: {"workloads": list(rows)} | about, rows)


def _times(words: Sequence[str] | None, flag: str) -> dict[str, str] | None:
    times: dict[str, str] = {}
    for word in words or ():
        named = _NAMED.fullmatch(word)
        name, source = (named[1].strip(), named[2]) if named else ("", word)
        if name in times:
            raise InputError(f"{flag} is given twice; tell them apart, as in {flag} NAME={source}")
        times[name] = source
    return times or None


def _break_even(placement: Placement, search: str) -> BreakEven:
    name, _, ends = search.partition("=")
    if not ends:
        return placement.break_even(name)
    low, dots, high = ends.partition("..")
    if not dots:
        raise InputError(f"--break-even {search}: write the range like {name}=1k..1G")
    return placement.break_even(name, low=parse_number(low), high=parse_number(high))


def _document(placement: Placement | SequencePlacement) -> dict[str, Any]:
    return {"summary": placement.verdict} | placement.to_dict()
