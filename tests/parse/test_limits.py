"""Input beyond a limit is refused quickly, and large input needs little memory."""

import contextlib
import itertools
import subprocess
import sys

import pytest

# The caps come after the imports, whose cost is not the reader's.
READ_UNDER_CAPS = """
import resource, sys, time
from pimfast import InputError, read_traces
from pimfast._parse.tables import read_table

used_B = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_B + int(sys.argv[2]) * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 10,) * 2)
try:
    print({"log": read_traces, "table": read_table}[sys.argv[1]]("-"))
except InputError as error:
    print(error)
"""


def read_under_caps(reader, blocks, memory_MiB=64):
    """Pipe text into a reader until it stops reading, and return what it says."""
    command = [sys.executable, "-c", READ_UNDER_CAPS, reader, str(memory_MiB)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        with contextlib.suppress(BrokenPipeError):
            for block in blocks:
                child.stdin.write(block.encode())
        said = child.communicate()[0].decode()
    assert child.returncode == 0
    return said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reader", "template", "refusal"),
    [
        ("log", "x" * 999, ":1: the line is longer than the limit of 1048576 bytes"),
        ("table", "x," * 999, ":1: the line is longer than the limit of 1048576 bytes"),
        ("log", "[::] f @ a.c:{} | |\n", ":10001: more than 10000 distinct call sites"),
        ("log", "[>>] r{} |\n", ":10001: more than 10000 distinct region names"),
        ("log", "[::] f | k{}=1 |\n", ":129: more than 128 distinct argument names"),
        ("log", "[::] f | k=w{} |\n", ":100001: more than 100000 distinct words as values"),
        ("log", f"[::] {'f' * 5000} | |\n", "is longer than the limit of 4096 bytes for a name"),
    ],
    ids=["line", "csv line", "sites", "regions", "keys", "words", "name"],
)
def test_endless_input_is_refused(reader, template, refusal):
    assert refusal in read_under_caps(reader, map(template.format, itertools.count()))


@pytest.mark.slow
def test_an_endless_table_is_refused():
    said = read_under_caps("table", itertools.repeat("1,2\n" * 2**16), memory_MiB=400)
    assert "is beyond the limit of 256 MiB" in said


def test_lines_full_of_look_alikes_take_linear_time():
    lines = [f"x{part * (10**6 // len(part))}\n" for part in ("[--]", "[##]", "\r", "\x1b]", "[")]
    assert "1 calls" in read_under_caps("log", [*lines, "[::] f | |\n"])


@pytest.mark.slow
def test_a_log_is_read_in_a_quarter_of_its_size():
    call = "[::] dpu_push_to_dpu @ host/app.c:216 | n_dpus=64 n_ranks=1 total_payload_B=819200 "
    calls = "".join(f"{call}dpu_payload_B={8 * i} | latency_us={i}.25\n" for i in range(1000))
    run = f"[>>] A | n=1\n{calls}[<<] A | n=1\n"
    assert 2400 * len(run) > 256 * 2**20
    said = read_under_caps("log", itertools.repeat(run, 2400), memory_MiB=64)
    assert said == "<Traces: 2400 runs, 2400000 calls, 1 sites>\n"
