"""Every way of reaching the recorder gives the calls that calls.c announces."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import pimfast
from pimfast._trace.upmem.toolchain import toolchain_environment
from tests.conftest import needs_program
from tests.trace.running import PROGRAMS, run, without_times

pytestmark = pytest.mark.slow


def announced_calls():
    lines = enumerate((PROGRAMS / "calls.c").read_text().splitlines(), start=2)
    comments = [(number, re.match(r" *// (dpu_\w+) (.*)", line)) for number, line in lines]
    return [f"[::] {found[1]} @ calls.c:{n} | {found[2]}" for n, found in comments if found]


def calls_in(log):
    text = re.sub(r" (first_rank|order|shared_buffer|offset_B)=\w+", "", log.read_text())
    return [line for line in without_times(text) if line.startswith("[::]")]


@pytest.fixture
def prefix():
    return Path(toolchain_environment()["PIMFAST_TOOLCHAIN"])


@pytest.fixture
def plain_sdk(prefix, tmp_path):
    """The simulator, laid out as an installed SDK and without any tracing."""
    root = shutil.copytree(prefix / "simulator", tmp_path / "sdk")
    (root / "lib/libdpu.so").symlink_to("libdpu-simulator.so")
    return root


def build_plainly(sdk, output, *options):
    search = [f"-I{sdk}/include/dpu", f"-L{sdk}/lib", f"-Wl,-rpath,{sdk}/lib"]
    subprocess.run(["cc", "-O2", *options, "-o", output, "calls.c", *search, "-ldpu"], check=True)


@needs_program("ag++")
def test_woven_bridge_needs_no_preloading(programs, log):
    run("./calls", variables={"PIMFAST_TRACE": str(log)})
    assert len(announced_calls()) == 23
    assert calls_in(log) == announced_calls()


@pytest.mark.parametrize("flags", [[], ["--no-weave"]])
def test_trace_records_each_call_once(programs, cli, log, flags):
    assert cli("trace", *flags, "-o", log, "--", "./calls").status == 0
    assert calls_in(log) == announced_calls()
    assert re.search(r"# dpu_push_to_dpu at calls.c:\d+ failed: DPU_ERR_UNKNOWN_S", log.read_text())


@pytest.mark.parametrize("flags", [[], ["--no-weave"]])
def test_queues_images_and_buffers_are_recorded(programs, cli, log, flags):
    cli("trace", *flags, "-o", log, "--", "./calls")

    def lines_with(pattern):
        return [*map(int, re.findall(rf"calls.c:(\d+) .* {pattern} ", log.read_text()))]

    assert lines_with("first_rank=0 order=fifo") == [47, 59, 61, 70, 73, 77, 79]
    assert lines_with(r"iram_image_B=[1-9]\d+ wram_image_B=[1-9]\d+") == [28, 30, 36]
    assert lines_with("shared_buffer=1") == [43, 50, 54]
    assert lines_with("first_touch=0") == [47, 65, 67]


def test_unwoven_bridge_records_nothing_by_itself(programs, log):
    run("./calls", variables={"PIMFAST_TRACE": str(log)}, weave=False)
    assert not log.exists()


@needs_program("addr2line")
@pytest.mark.parametrize("options", [[], ["-no-pie"]])
def test_prebuilt_program(programs, plain_sdk, cli, log, tmp_path, options):
    build_plainly(plain_sdk, tmp_path / "pre built", "-g", *options)
    assert cli("trace", "-o", log, "--", tmp_path / "pre built").status == 0
    assert calls_in(log) == announced_calls()


def test_prebuilt_program_without_lines_is_traced_with_a_warning(programs, plain_sdk, cli, log):
    build_plainly(plain_sdk, log.with_name("bare"))
    assert "no source lines found" in cli("trace", "-o", log, "--", log.with_name("bare")).err
    assert len({line.split()[3] for line in calls_in(log)}) == len(announced_calls())


def test_another_sdk_can_be_chosen(programs, plain_sdk, cli, log, tmp_path):
    options = ["--sdk", plain_sdk, "--no-weave", "--build", f"cc -o {tmp_path}/a calls.c -ldpu"]
    assert cli("trace", *options, "-o", log, "--", tmp_path / "a").status == 0
    assert calls_in(log) == announced_calls()
    assert cli("exec", *options[:3], "--", "printenv", "UPMEM_HOME").out == f"{plain_sdk}\n"


@needs_program("ag++")
def test_build_script_works_on_its_own(programs, prefix, plain_sdk, log, tmp_path):
    overlay = tmp_path / "overlay"
    parts = [plain_sdk / "include/dpu", plain_sdk / "lib/libdpu.so", overlay]
    quick = os.environ | {"CXXFLAGS": "-O0"}
    (parts[0] / "dpu.hpp").write_text("the SDK's own")
    subprocess.run(["sh", prefix / "aspects/build.sh", *parts], env=quick, check=True)
    assert (parts[0] / "dpu.hpp").read_text() == "the SDK's own"
    query = [overlay / "bin/dpu-pkg-config", "--cflags", "--libs", "dpu"]
    flags = subprocess.check_output(query, text=True).split()
    subprocess.run(["cc", *flags, "-o", tmp_path / "a", "calls.c"], check=True)
    subprocess.run([tmp_path / "a"], env={"PIMFAST_TRACE": log}, check=True)
    assert calls_in(log) == announced_calls()


@needs_program("ag++")
def test_aspect_weaves_into_a_cpp_program(prefix, log, tmp_path):
    folder = shutil.copytree(prefix / "aspects", tmp_path / "project")
    source = "#include <dpu.h>\nint main() {\ndpu_set_t set;\nreturn dpu_alloc(3, 0, &set);\n}\n"
    (folder / "main.cpp").write_text(source)
    libraries = [prefix / "libexec/libpimfast-recorder.so", *prefix.glob("simulator/lib/*")]
    weave = ["ag++", "-p", ".", "-a", "tracing.ah", "main.cpp", "--Xcompiler", "-o", "main"]
    subprocess.run(
        [*weave, f"-I{prefix}/simulator/include/dpu", *libraries], cwd=folder, check=True
    )
    run("./main", folder=folder, variables={"PIMFAST_TRACE": str(log)})
    assert calls_in(log) == ["[::] dpu_alloc @ main.cpp:4 | n_dpus=3 n_ranks=1"]


def test_hardware_is_told_by_the_ids_of_its_ranks(programs, cli, log, tmp_path, monkeypatch):
    (tmp_path / "mock.c").write_text("unsigned dpu_get_rank_id(void* rank) { return 3 << 12; }")
    run("cc", "-shared", "-o", "mock.so", "mock.c", folder=tmp_path)
    cli("trace", "-o", log, "--", "./script")
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "mock.so"))
    cli("trace", "-o", log, "--", "./script")
    assert re.findall(r"\[##\] pimfast \| backend=(\w+)", log.read_text()) == [
        "simulator",
        "hardware",
    ]


def test_low_level_and_short_transfers_are_recorded_unchanged(programs, cli, log):
    untraced = run("./low_level").stdout
    assert cli("trace", "-o", log, "--", "./low_level").out == untraced == "11 22 0 0 33 0 22 33 "
    assert [re.sub(r"@ \S+ \| | n_ranks=1", "", line[5:]) for line in calls_in(log)[2:-1]] == [
        "dpu_callback n_dpus=4 b_async=1",
        "dpu_push_sg_to_dpu n_dpus=2 total_payload_B=24 dpu_payload_B=32 memory=MRAM b_async=1",
        "dpu_sync n_dpus=4",
        "dpu_push_from_dpu n_dpus=3 total_payload_B=48 dpu_payload_B=16 memory=MRAM b_async=0",
        "dpu_copy_to n_dpus=1 payload_B=8 memory=MRAM",
        "dpu_copy_from n_dpus=1 payload_B=8 memory=MRAM",
        "dpu_broadcast_to n_dpus=4 total_payload_B=32 dpu_payload_B=8 memory=WRAM b_async=0",
        "dpu_copy_from n_dpus=1 payload_B=8 memory=WRAM",
    ]
    assert re.search("dpu_push_sg_to_dpu .* first_rank=0 order=fifo", log.read_text())


# Like the real library, it has more functions, and calls its own through the dynamic linker.
LIKE_THE_REAL_LIBRARY = """
#include <dpu_management.h>
#include <dpu_memory.h>
int dpu_sync(struct dpu_set_t);
int fifo(struct dpu_set_t set, void* link, int flags) __asm__("dpu_fifo_push_xfer");
int fifo(struct dpu_set_t set, void* link, int flags) { return set.list.nr_ranks + flags; }
int own_job(struct dpu_set_t set) {
  return dpu_copy_to_mram(dpu_get(*set.list.ranks, 0, 0), 0, "1234567", 8);
}
int through_a_handle(struct dpu_set_t set) { return dpu_sync(set); }
"""
USES_MORE = """
#include <dpu.h>
int fifo(struct dpu_set_t, void*, int) __asm__("dpu_fifo_push_xfer");
int own_job(struct dpu_set_t), through_a_handle(struct dpu_set_t);
int main(void) {
  struct dpu_set_t set;
  dpu_alloc(1, 0, &set);
  return fifo(set, 0, 4) - 5 + own_job(set) + through_a_handle(set);
}
"""


def test_the_log_says_which_calls_are_missing(plain_sdk, cli, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("more.c").write_text(LIKE_THE_REAL_LIBRARY)
    Path("host.c").write_text(USES_MORE)
    library = ["cc", "-w", "-shared", "-fPIC", f"-I{plain_sdk}/include/dpu", "more.c"]
    subprocess.run([*library, "-o", "libdpu.so.more"], check=True)
    done = cli("trace", "--build", "cc host.c ./libdpu.so.more -ldpu", "-o", log, "--", "./a.out")
    assert done.status == 0
    assert len(calls_in(log)) == 1
    assert [note.kind for note in pimfast.learn(log).notes[:2]] == [
        "untraced calls",
        "bypassed tracer",
    ]
    assert "the program uses dpu_fifo_push_xfer" in done.err


def test_cpp_interface_builds_on_headers_without_guards(plain_sdk, cli, log, tmp_path):
    for header in (plain_sdk / "include/dpu").iterdir():
        header.write_text(header.read_text().replace("#ifdef __cplusplus", "#if 0"))
    (tmp_path / "a.cpp").write_text(
        "#include <dpu>\nint main() { auto set = dpu::DpuSet::allocate(70);\n"
        "auto* rank = set.dpus()[69]->ranks()[0];\n"
        "return rank != set.ranks()[1] || rank->dpus().size() != 32; }"
    )
    build = f"c++ {tmp_path}/a.cpp -ldpu -o {tmp_path}/a"
    options = ["--sdk", plain_sdk, "--no-weave", "--build", build, "-o", log]
    assert cli("trace", *options, "--", tmp_path / "a").status == 0
    assert [line.split()[1] for line in calls_in(log)] == ["dpu_alloc", "dpu_free"]


@needs_program("ag++")
def test_an_applications_own_aspects_see_its_calls(tmp_path):
    source = "#include <dpu.h>\nint main() { dpu_set_t set; return dpu_alloc(3, 0, &set); }\n"
    (tmp_path / "main.cpp").write_text(source)
    advice = 'advice call("% dpu_alloc(...)") : after() { printf("%u", *tjp->arg<0>()); }'
    (tmp_path / "own.ah").write_text(
        f"#pragma once\n#include <stdio.h>\naspect Own {{ {advice} }};"
    )
    weave = "ag++ -a own.ah --c_compiler $UPMEM_HOME/bin/clang++ -p . --Xcompiler main.cpp"
    script = f"{weave} $(dpu-pkg-config --cflags --libs dpu) -o main && ./main"
    assert run("sh", "-c", script, folder=tmp_path).stdout == "3"
