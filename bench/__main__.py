"""Run the speed benchmarks whose figures stand in docs/speed.md."""

import argparse
import importlib
import os
import re
from pathlib import Path

NAMES = (
    "interfaces",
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


def restrict_to_avx2():
    from bench import dbms
    from pimfast._evaluate import compiler

    features = re.sub(r"\+(avx512|avx10|evex)", r"-\1", compiler.processor()[1])
    os.environ["NUMBA_CPU_FEATURES"] = features
    name = compiler.processor()[0]
    compiler.processor = lambda: (name, features)
    dbms.C_FLAGS += " -mno-avx512f"


def main():
    os.environ["POLARS_MAX_THREADS"] = "1"
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--dfatool", type=Path, metavar="FOLDER", help="a checkout of dfatool")
    parser.add_argument(
        "--other", type=Path, metavar="PIMFAST", help="another installation's command"
    )
    parser.add_argument("--avx2", action="store_true", help="keep all contenders from AVX-512")
    arguments = parser.parse_args()
    if arguments.avx2:
        restrict_to_avx2()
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
