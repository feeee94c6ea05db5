"""The `pimfast` command: dispatch, warnings and exit statuses."""

import argparse
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextvars import copy_context

import pimfast
from pimfast._errors import ON_COMMAND_LINE, InputError, PimfastError, PimfastWarning
from pimfast._io.signals import termination_as_interrupt

COMMANDS = {
    "demo": "learn a bundled example and decide its placement",
    "doctor": "say what is installed and how to get the rest",
    "estimate": "run an application once, and say what that would take on hardware",
    "exec": "run a build with the tracing toolchain on its PATH",
    "model": "make a model of an application for any workload, and check it",
    "trace": "record the SDK calls of one run or of a grid of runs",
    "learn": "learn a behaviour model from traces",
    "calibrate": "fit a platform to timings from hardware",
    "explain": "print or draw a model or a platform",
    "validate": "compare a model with traces that it was not learnt from",
    "predict": "predict the calls of workloads and what they cost",
    "sweep": "search a grid of workloads",
    "place": "decide between the CPU and PIM, or other devices",
    "diff": "compare two platforms",
    "export": "write a model as a C header",
    "kernel": "predict a kernel's time and name its bottleneck",
    "roofline": "say what bounds a whole offload, and from when on it pays",
    "energy": "summarise and draw measured energy and temperature",
}
CONVENTIONS = """\
`pimfast COMMAND --help` describes a command's flags. Results go to standard
output, and progress and warnings to standard error. The exit status is 0 on
success, 2 for bad usage or input, 1 for other failures, and 130 after Ctrl-C,
SIGTERM or SIGHUP, which leave no unfinished file behind.

Numbers may be written `1e6`, `2^20`, `500M` (powers of 1,000) or `64Mi`
(powers of 1,024). Pictures need the extra `plot`.

No command writes over one of its inputs. A file that you did not name gets a
number in its name if another is in its place."""
_RUN_PROGRAMS = (["estimate"], ["kernel"], ["roofline"])


def build_parser(loaded: Sequence[str]) -> argparse.ArgumentParser:
    """Return the parser, with the arguments of the `loaded` commands only: imports are slow."""
    parser = argparse.ArgumentParser(
        prog="pimfast",
        description="Predict what an UPMEM application costs, without the hardware.",
        epilog=CONVENTIONS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        if name in loaded:
            module = importlib.import_module(f"pimfast._cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, parser=command)
    return parser


def command() -> int:
    """Run `main` as a process of its own."""
    # Imports and lowering make many objects and little garbage, which Python would search often.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII terminal has no "µ".
    with warnings.catch_warnings(), termination_as_interrupt():
        warnings.simplefilter("default", PimfastWarning)
        warnings.showwarning = lambda message, *_, **__: _report("warning", message)
        try:
            status = copy_context().run(_dispatch, list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
            return status
        except BrokenPipeError:
            # The reader, such as `head`, has enough. Python would complain again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (InputError, FileNotFoundError, IsADirectoryError, PermissionError) as error:
            _report("error", error)
            return 2
        except (PimfastError, OSError) as error:
            _report("error", error)
            return 1
        except MemoryError:
            _report("error", "out of memory; give less input at a time")
            return 1
        except KeyboardInterrupt:
            _report("error", "interrupted")
            return 130


def _dispatch(argv: list[str]) -> int:
    ON_COMMAND_LINE.set(True)
    parser = build_parser(argv[:1])
    # What follows `--` is another program's. argparse would lose the mark among positional words.
    own = argv[: argv.index("--")] if "--" in argv else argv
    arguments, unplaced = parser.parse_known_args(own if argv[:1] in _RUN_PROGRAMS else argv)
    if argv[:1] in _RUN_PROGRAMS:
        arguments.command = [*(getattr(arguments, "command", None) or []), *argv[len(own) + 1 :]]
    if unplaced:
        # argparse drops KEY=VALUE words that follow a flag, though users expect any order.
        takes_words = hasattr(arguments, "workload")
        if unknown := [word for word in unplaced if word.startswith("-") or not takes_words]:
            getattr(arguments, "parser", parser).error(f"unknown arguments: {' '.join(unknown)}")
        arguments.workload = [*arguments.workload, *unplaced]
    if arguments.version:
        print("pimfast", pimfast.__version__)
        return 0
    if arguments.subcommand is None:
        parser.print_help(sys.stderr)
        return 2
    from pimfast._cli.arguments import check_outputs  # It loads NumPy, which --help can do without.

    check_outputs(arguments)
    return int(arguments.run(arguments))


def _report(kind: str, message: object) -> None:
    print(f"pimfast: {kind}: {message}", file=sys.stderr)
