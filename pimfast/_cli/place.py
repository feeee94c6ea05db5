"""`pimfast place`: CPU or PIM, for one workload, a file of them, or a sequence."""

import argparse
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import pimfast
from pimfast._cli import arguments as shared
from pimfast._cli.predict_output import print_rows
from pimfast._cli.tables import print_json, print_table
from pimfast._errors import InputError
from pimfast._io.escaping import printable
from pimfast._io.units import format_duration, format_energy, parse_number
from pimfast._model.notation import NOTATION, Written, spelt_out
from pimfast._place.break_even import BreakEven
from pimfast._place.goal import GOALS, format_score
from pimfast._place.options import Option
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
    shared.add_format(parser, "table", "json", "csv")
    parser.add_argument(
        "--break-even",
        action="append",
        metavar="KEY[=LOW..HIGH]",
        help="find where PIM wins as this changes (default: each size, and operations)",
    )
    parser.add_argument(
        "--map",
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
        arguments.model, arguments.platform, machine=arguments.machine, region=arguments.region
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
        _print_sequence(
            pimfast.place_sequence(predictor, operations, workload, **options), arguments.format
        )
        return 0
    devices = _devices(predictor, arguments.device) if arguments.device else predictor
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
        print_placement(placement, break_evens)
    return 0


def print_placement(placement: Placement, break_evens: Iterable[BreakEven] = ()) -> None:
    options = [*placement.cpu, *filter(None, [placement.pim]), *placement.others]
    _print_options(sorted(options, key=lambda option: option.score), placement.minimise)
    count = [f"Totals of {placement.operations:,} operations."] if placement.operations > 1 else []
    _print_lines([placement, *break_evens, *count, *placement.notes])


def _devices(first: pimfast.Predictor, words: Sequence[str]) -> dict[str, pimfast.Predictor]:
    devices = {lowered_model(first).nest.api.nouns.device: first}
    for word in words:
        if not (found := re.fullmatch(r"([\w .-]+)=(.+?)(?:@([^@]+))?", word)):
            raise InputError(f"--device {word}: write it like H200=model.json@h200")
        if found[1] in devices:
            raise InputError(f"two devices are called {found[1]}; give this one another name")
        is_file = Path(word.partition("=")[2]).is_file()
        files = (word.partition("=")[2], None) if is_file else (found[2], found[3])
        devices[found[1]] = pimfast.Predictor(*files)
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
    """Words with several values are PIM's to choose among, and the others hold for every row."""
    values = spelt_out(common, predictor.categories)
    choices = {name: v for name, v in values.items() if not np.isscalar(v) and len(v) > 1}
    placer = pimfast.Placer(predictor, choices=choices, **options)
    found = placer.decide(arguments.workloads, {n: common[n] for n in common if n not in choices})
    columns = {name: column.tolist() for name, column in found.columns.items()}
    rows = list(pimfast.Table(columns))
    if arguments.format == "json":
        about = {"includes_kernel_time": found.includes_kernel_time, "notes": found.notes}
        print_json({"workloads": rows} | about)
    else:
        print_rows(rows, found.notes, arguments.format)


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


def _print_options(options: Sequence[Option], minimise: str) -> None:
    columns = {
        "option": [option.name for option in options],
        "time": [format_duration(option.time_us) for option in options],
    }
    if options[0].energy_uJ is not None:
        columns["energy"] = [format_energy(option.energy_uJ or 0) for option in options]
    columns[minimise] = [format_score(option.score, minimise) for option in options]
    columns["90% interval"] = [
        " to ".join(format_score(end, minimise) for end in option.interval)
        if option.interval[0] < option.interval[1]
        else "none"
        for option in options
    ]
    print_table(list(columns), zip(*columns.values(), strict=True), "<".ljust(len(columns), ">"))


def _print_sequence(placement: SequencePlacement, output_format: str) -> None:
    if output_format == "json":
        print_json(_document(placement))
        return
    steps = placement.steps
    names = dict.fromkeys(name for step in steps for name in step.workload)
    cells = {name: [str(step.workload.get(name, "")) for step in steps] for name in names}
    columns = {"operation": [str(number + 1) for number in range(len(steps))]}
    columns |= {name: column for name, column in cells.items() if len(set(column)) > 1}
    columns["runs on"] = [step.name for step in steps]
    columns["time"] = [format_duration(step.time_us) for step in steps]
    columns["of which switch"] = [
        format_duration(s.switch_us) if s.switch_us else "" for s in steps
    ]
    if placement.best.energy_uJ is not None:
        columns["energy"] = [format_energy(step.energy_uJ or 0) for step in steps]
    print_table(list(columns), zip(*columns.values(), strict=True), ">" * len(columns))
    _print_lines([placement, *placement.notes])


def _print_lines(lines: Iterable[object]) -> None:
    print()
    for line in lines:
        print(printable(str(line)))


def _document(placement: Placement | SequencePlacement) -> dict[str, Any]:
    return {"summary": str(placement)} | placement.to_dict()
