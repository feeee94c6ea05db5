"""What tracing adds to an SDK call, beside the cost of writing its line."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from pimfast._trace.upmem.toolchain import KERNEL_COMPILER, toolchain_environment

KERNEL = "#include <attributes.h>\n__host long word;\nint main(void) {}\n"
CALLS = ("dpu_copy_to", "dpu_push_to_dpu")
ROUNDS = 9


def time_ns(folder: Path, call: str, environment: dict[str, str]) -> float:
    log = folder / "log"
    log.unlink(missing_ok=True)
    output = subprocess.check_output(["./tracing", call, log], cwd=folder, env=environment)
    spent_ns, n_calls = output.split()
    n_expected = int(n_calls) if "PIMFAST_TRACE" in environment else 0
    if log.read_text().count(f"[::] {call} ") != n_expected:
        raise SystemExit(f"the trace does not hold {n_expected} lines of {call}")
    return float(spent_ns)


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
        traced = routes(folder)
        cases = {("write", "untraced"): untraced}
        for route, environment in {"untraced": untraced, **traced}.items():
            cases |= {(call, route): environment for call in CALLS}
        # In turns, so that a slow spell of the machine hits them all.
        rounds = [
            {case: time_ns(folder, case[0], environment) for case, environment in cases.items()}
            for _ in range(ROUNDS)
        ]
    best_ns = {case: min(times[case] for times in rounds) for case in cases}
    write_ns = best_ns["write", "untraced"]
    print(f"\nTracing: CPU time added to a call, beyond the {write_ns:.0f} ns of a plain write")
    for call in CALLS:
        base_ns = best_ns[call, "untraced"] + write_ns
        added = (f"{route} {best_ns[call, route] - base_ns:5.0f} ns" for route in traced)
        print(f"  {call:20}", "   ".join(added))


if __name__ == "__main__":
    main()
