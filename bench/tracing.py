"""What tracing adds to an SDK call, beside the cost of writing its line."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from pimfast._trace.toolchain import KERNEL_COMPILER, toolchain_environment

KERNEL = "#include <attributes.h>\n__host long word;\nint main(void) {}\n"
CALLS = ("dpu_sync", "dpu_copy_to", "dpu_push_to_dpu")
RUNS = 5


def time_ns(folder: Path, call: str, environment: dict[str, str]) -> float:
    log = folder / "log"
    times = []
    for _ in range(RUNS):
        log.unlink(missing_ok=True)
        output = subprocess.check_output(["./tracing", call, log], cwd=folder, env=environment)
        spent_ns, n_calls = output.split()
        n_expected = int(n_calls) if "PIMFAST_TRACE" in environment else 0
        if log.read_text().count(f"[::] {call} ") != n_expected:
            raise SystemExit(f"the trace does not hold {n_expected} lines of {call}")
        times.append(float(spent_ns))
    return min(times)


def routes(folder: Path) -> dict[str, dict[str, str]]:
    recording = {"PIMFAST_TRACE": str(folder / "log"), "PIMFAST_ORIGINS": "1"}
    unwoven = toolchain_environment(weave=False)
    preload = {"LD_PRELOAD": f"{unwoven['PIMFAST_TOOLCHAIN']}/libexec/libpimfast-preload.so"}
    found = {"preloaded": unwoven | recording | preload}
    if shutil.which("ag++"):
        found["woven"] = toolchain_environment() | recording
        found["both"] = found["woven"] | preload
    return found


def main() -> None:
    untraced = toolchain_environment(weave=False)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "kernel.c").write_text(KERNEL)
        source = Path(__file__).resolve().with_suffix(".c")
        for build in (
            ["cc", "-O2", "-o", "tracing", source, "-ldpu"],
            [KERNEL_COMPILER, "-o", "kernel", "kernel.c"],
        ):
            subprocess.run(build, cwd=folder, env=untraced, check=True)
        write_ns = time_ns(folder, "write", untraced)
        print(f"\nTracing: CPU time added to a call, beyond the {write_ns:.0f} ns of a plain write")
        for call in CALLS:
            base_ns = time_ns(folder, call, untraced) + write_ns
            added = (
                f"{route} {time_ns(folder, call, environment) - base_ns:5.0f} ns"
                for route, environment in routes(folder).items()
            )
            print(f"  {call:20}", "   ".join(added))


if __name__ == "__main__":
    main()
