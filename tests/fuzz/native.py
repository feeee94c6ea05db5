"""Builds and runs a libFuzzer harness under AddressSanitizer and UBSan.

python -m tests.fuzz.native trace_parser FOLDER --seconds 600
"""

import argparse
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CSRC = HERE.parent.parent / "csrc"
STAGES = {"trace_parser": "parse", "program": "evaluate"}
# It needs Python.
APART = ("bindings",)
FLAGS = ["-std=c++20", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]


def build(harness, folder, *flags):
    program = folder / harness
    stage = (path for path in (CSRC / STAGES[harness]).glob("*.cpp") if path.stem not in APART)
    # One translation unit compiles fastest.
    whole = program.with_suffix(".cpp")
    whole.write_text(
        "".join(f'#include "{path}"\n' for path in (*sorted(stage), HERE / whole.name))
    )
    search = [f"-I{CSRC}", f"-I{CSRC.parent}/pimfast/_evaluate"]
    subprocess.run(["clang++", *FLAGS, *flags, *search, whole, "-o", program], check=True)
    return program


def fuzz(program, *options, **run_options):
    """Run from the seeds. The corpus and any failing input go beside the program."""
    corpus = program.with_suffix(".corpus")
    corpus.mkdir(exist_ok=True)
    command = [program, corpus, HERE / "seeds", "-timeout=10", "-max_len=2048", *options]
    return subprocess.run(command, cwd=program.parent, **run_options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", choices=STAGES)
    parser.add_argument("folder", type=Path, help="for the program, its corpus and its findings")
    parser.add_argument("--seconds", type=int, default=600)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    program = build(arguments.harness, arguments.folder.resolve(), "-O1", "-g")
    sys.exit(fuzz(program, f"-max_total_time={arguments.seconds}").returncode)


if __name__ == "__main__":
    main()
