"""Run the speed benchmarks whose figures stand in docs/speed.md."""

import argparse
import importlib
from pathlib import Path

NAMES = (
    "batches",
    "frames",
    "single",
    "embedded",
    "loops",
    "sweeps",
    "decisions",
    "parsing",
    "learning",
    "tracing",
    "simulation",
    "scheduler",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--dfatool", type=Path, metavar="FOLDER", help="a checkout of dfatool")
    parser.add_argument(
        "--other", type=Path, metavar="PIMFAST", help="another installation's command"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark {unknown.pop()}; choose from {', '.join(NAMES)}")
    if arguments.dfatool and not (arguments.dfatool / "bin" / "dfatool").exists():
        parser.error(f"{arguments.dfatool} has no bin/dfatool; give a checkout of derf/dfatool")
    options = {
        "batches": {"dfatool_folder": arguments.dfatool},
        "simulation": {"other_pimfast": arguments.other},
    }
    for name in arguments.names or NAMES:
        importlib.import_module(f"bench.{name}").main(**options.get(name, {}))


if __name__ == "__main__":
    main()
