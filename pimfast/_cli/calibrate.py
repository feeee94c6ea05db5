"""`pimfast calibrate`: a platform from timed calls, from totals, or from the microbenchmark."""

import argparse
import sys
from pathlib import Path

import pimfast
from pimfast._api.default import DEFAULT_API
from pimfast._cli.arguments import (
    OutputFile,
    add_api,
    add_machine,
    add_output,
    add_region,
    split_pairs,
)
from pimfast._errors import InputError
from pimfast._io.files import unused_path
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.notation import parse_values
from pimfast._parse.logs import as_traces
from pimfast._public.toolchain import chosen_api
from pimfast._trace.described.toolchain import uses_null_device
from pimfast._trace.grids import MAX_RUNS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="LOG_OR_CSV", help="timings from hardware")
    add_output(parser, "the platform to write", required=True)
    parser.add_argument("--name", help="the platform's name (default: that of its file)")
    parser.add_argument(
        "--base", metavar="NAME_OR_FILE", help="adapt this platform, and keep its other calls"
    )
    _add_list(parser, "--metric", "NAME", "what to fit (default: every additive measurement)")
    _add_list(parser, "--ignore", "COLUMN", "a column that is no argument")
    parser.add_argument("--force", action="store_true", help="accept timings from a simulator")
    add_machine(parser)
    add_api(parser)

    group = parser.add_argument_group("with an application")
    _add_list(group, "--app", "[NAME=]MODEL", "its behaviour model, by the name in the column app")
    _add_list(
        group, "--total", "COLUMN=CALL,...", "a column of totals, and the calls or sites in it"
    )
    _add_list(group, "--rename", "COLUMN=PARAMETER", "a column that holds a workload parameter")
    add_region(group)
    group.add_argument(
        "--timed-app",
        type=OutputFile,
        metavar="FILE",
        help="write the model with kernel times from the logs",
    )

    group = parser.add_argument_group("measuring this machine")
    group.add_argument(
        "--measure", action="store_true", help="run the microbenchmark, and fit its log"
    )
    group.add_argument("--sdk", metavar="FOLDER", help="the UPMEM SDK (default: the simulator)")
    group.add_argument(
        "--log",
        type=OutputFile,
        metavar="FILE",
        help="the log to keep (default: beside the platform)",
    )
    group.add_argument(
        "--ranks", metavar="N,...", help="rank counts (default: up to all there are)"
    )
    group.add_argument(
        "--sizes",
        metavar="BYTES,...",
        help="bytes to move (default: 8 to 2Mi per DPU, else to 1Gi)",
    )
    group.add_argument(
        "--device", metavar="N|NAME", help="the GPU or OpenCL device (default: the first GPU)"
    )


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    if arguments.measure:
        arguments.files = [_measure(arguments)]
    name = arguments.name or Path(arguments.output).stem
    platform = _fit(arguments, name)
    platform.save(arguments.output)
    print(pimfast.explain(platform), end="")
    return 0


def _add_list(parser: "argparse._ActionsContainer", flag: str, metavar: str, what: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{what}; repeatable"
    )


def _check(arguments: argparse.Namespace) -> None:
    if bool(arguments.files) == arguments.measure:
        raise InputError("give either logs or CSV files, or --measure")
    if not arguments.measure and any(
        (arguments.sdk, arguments.log, arguments.ranks, arguments.sizes, arguments.device)
    ):
        raise InputError(
            "--sdk, --log, --ranks, --sizes and --device steer the microbenchmark; add --measure"
        )
    if arguments.measure and arguments.app:
        raise InputError("the microbenchmark runs no application; drop --app")
    if (arguments.total or arguments.timed_app) and not arguments.app:
        raise InputError("--total and --timed-app need the application's model; add --app")
    has_phases = arguments.total or (arguments.app and not arguments.timed_app)
    if has_phases and (arguments.timed_app or arguments.metric or arguments.ignore):
        raise InputError("--timed-app, --metric and --ignore apply to timed calls, not to phases")
    if (arguments.rename or arguments.region) and not has_phases:
        raise InputError("--rename and --region describe a table of phases; add --app")
    if arguments.timed_app and len(arguments.app) > 1:
        raise InputError("--timed-app writes one model; give --app once")


def _measure(arguments: argparse.Namespace) -> str:
    api = chosen_api(arguments.api)
    if uses_null_device(api, None) and not arguments.force:
        raise InputError(
            f"this machine has no {api.nouns.device}, and the null device's timings say nothing "
            "of one; measure where there is one, or add --force to try the command out"
        )
    if api.name == DEFAULT_API.name and not arguments.sdk and not arguments.force:
        raise InputError(
            "the simulator's timings say nothing of hardware; name the UPMEM SDK with "
            "--sdk FOLDER, or add --force to try the command out"
        )
    log = arguments.log or str(unused_path(Path(arguments.output).with_suffix(".log")))
    if Path(log).resolve() == Path(arguments.output).resolve():
        raise InputError(
            f"{log}: would hold both the log and the platform; name another with --log"
        )
    pimfast.measure_calls(
        log,
        sdk=arguments.sdk,
        device=arguments.device,
        machine=None if arguments.sdk else arguments.machine,
        rank_counts=_counts("--ranks", arguments.ranks),
        sizes_B=_counts("--sizes", arguments.sizes),
        progress=True,
        api=arguments.api,
    )
    print(f"The measurements are in {log}.", file=sys.stderr)
    return log


def _counts(flag: str, text: str | None) -> list[int] | None:
    if not text:
        return None
    values = parse_values(flag, text)
    if len(values) > MAX_RUNS or any(isinstance(v, str) or v < 1 or v % 1 for v in values):
        raise InputError(f"{flag} is {text!r}; give whole numbers above 0, parted by commas")
    return [int(value) for value in values]


def _apps(words: list[str]) -> str | dict[str, str]:
    """Read the models of --app. Among several, one without a name is named after its file."""
    named = [
        word.partition("=")[::2] if "=" in word and not Path(word).exists() else ("", word)
        for word in words
    ]
    if len(named) == 1 and not named[0][0]:
        return words[0]
    return {name or Path(path).name.partition(".")[0]: path for name, path in named}


def _fit(arguments: argparse.Namespace, name: str) -> pimfast.Platform:
    shared = {"machine": arguments.machine, "force": arguments.force}
    if arguments.app and not arguments.timed_app:
        totals, rename = split_pairs(arguments.total) or None, split_pairs(arguments.rename)
        options = {
            "app": _apps(arguments.app),
            "totals": totals,
            "rename": rename,
            "region": arguments.region,
            "api": arguments.api,
        }
        return pimfast.calibrate(
            arguments.files, name=name, base=arguments.base, **options, **shared
        )
    # A table names no SDK, but the model or the base that it goes with does.
    api = arguments.api
    if not api and (arguments.app or arguments.base):
        api = (as_behaviour(arguments.app[0]) if arguments.app else as_platform(arguments.base)).api
    traces = as_traces(arguments.files, api=api, progress=True)
    options = {"metrics": arguments.metric, "ignore": arguments.ignore, "progress": True}
    platform = pimfast.calibrate(traces, name=name, base=arguments.base, **options, **shared)
    if arguments.timed_app:
        timed = pimfast.calibrate_kernels(arguments.app[0], traces, platform=platform, **shared)
        timed.save(arguments.timed_app)
    return platform
