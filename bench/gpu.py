"""Check the tracer, the microbenchmark and NVML on a real device: `python -m bench.gpu [opencl]`.

It models one of the tests' programs, and compares a prediction with runs ten times as large.
"""

import argparse
import shutil
from pathlib import Path

import pimfast
from pimfast._io.files import temporary_folder

_SOURCES = Path(__file__).parents[1] / "tests/sdks"
_BUILDS = {
    "cuda": "nvcc -O2 pipeline.cu -o app",
    "opencl": "cc -O2 smooth.c -o app -lOpenCL",
}
_COMMAND, _LARGEST = "./app {n} {n_steps}", 2_000_000
_ALLOWED_ERROR = 0.25


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("api", nargs="?", choices=_BUILDS, default="cuda")
    api = parser.parse_args().api
    with temporary_folder() as folder:
        for source in ("pipeline.cu", "smooth.c"):
            shutil.copy(_SOURCES / source, folder)
        real = {"api": api, "null_device": False}
        pimfast.execute(_BUILDS[api], folder=folder, **real)
        platform = pimfast.calibrate(pimfast.measure_calls(folder / "calls.log", **real))
        domain = {"n": range(1, _LARGEST + 1), "n_steps": range(1, 9)}
        app = pimfast.model(_COMMAND, domain, folder=folder, **real)
        large = {"n": 10 * _LARGEST, "n_steps": 8, "repeat": [1, 2, 3]}
        log = folder / "large.log"
        pimfast.trace(_COMMAND, log, parameters=large, folder=folder, wait=False, **real)
        found = pimfast.validate(app, log, platform=platform, max_latency_error=_ALLOWED_ERROR)
        print(f"{found.n_exact} of {found.n_runs} large runs make the predicted calls")
        print(f"median error of their time: {found.latency.median_error:.1%}")
        if api == "cuda":
            sensors = {"energy": "nvml", "temperature": "nvml", "folder": folder}
            print(
                pimfast.read_energy(
                    pimfast.trace("./app 4000000 200", folder / "energy.log", **sensors, **real)
                )
            )
    return not found.passed


if __name__ == "__main__":
    raise SystemExit(main())
