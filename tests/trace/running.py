"""Running commands under the toolchain, and reading traces."""

import re
import subprocess
from pathlib import Path

from pimfast._trace.upmem.toolchain import toolchain_environment

PROGRAMS = Path(__file__).parent / "programs"


def run(*command, folder=None, variables=(), check=True, **toolchain):
    environment = toolchain_environment(**toolchain) | dict(variables)
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def without_times(text):
    """Return the trace lines, without what differs from run to run, or between compilers."""
    text = re.sub(r" (\wram_image_B|first_touch)=\S+", "", text)
    text = re.sub(r"(?m)^\[##\] pimfast \| host_.*\n| (host|callback)_us=\S+", "", text)
    lines = [line for line in text.splitlines() if line.startswith("[")]
    return [re.sub(r" \| latency_us=\d+\.\d{3}$", "", line) for line in lines]


def outline(log):
    """Return the markers in full, and the names of the calls."""
    lines = without_times(log.read_text())
    return [line.split()[1] if line.startswith("[::]") else line for line in lines]
