"""Tracing a program on Debian's Kokkos, which runs its kernels on the host."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pimfast

pytestmark = pytest.mark.slow

HEADERS = Path("/usr/include/trilinos")
SOURCE = Path(__file__).with_name("kokkos_app.cpp")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not (HEADERS / "Kokkos_Core.hpp").exists():
        pytest.skip("libtrilinos-kokkos-dev is not installed")
    built = tmp_path_factory.mktemp("kokkos") / "app"
    flags = ["-O1", "-I", HEADERS, "-ltrilinos_kokkoscore", "-o", built]
    pimfast.execute(["c++", SOURCE, *flags], api="kokkos")
    return built


def line_of(text):
    lines = enumerate(SOURCE.read_text().splitlines(), start=1)
    return next(str(number) for number, line in lines if text in line)


def test_kernels_and_copies_are_logged_in_order_at_their_lines(program, tmp_path, capfd):
    log = pimfast.trace([program, "100", "2"], tmp_path / "run.log", api="kokkos")
    assert capfd.readouterr().out == "300\n"
    pattern = r"\[::\] kokkos_(\w+)\S* @ \S*kokkos_app.cpp:(\d+) \| (.*) \|"
    copy = "payload_B=800 direction=on_host"
    assert re.findall(pattern, Path(log).read_text()) == [
        *[("launch", line_of('x("x", n)'), "pattern=for runs_on=host")] * 2,
        ("deep_copy", line_of("deep_copy(x, 1.0)"), copy),
        ("deep_copy", line_of("deep_copy(y, x)"), copy),
        *[("launch", line_of("parallel_for"), "pattern=for runs_on=host")] * 2,
        ("launch", line_of("parallel_reduce"), "pattern=reduce runs_on=host"),
        ("launch", line_of("parallel_scan"), "pattern=scan runs_on=host"),
    ]
    regions = pimfast.read_energy(log, watts=10).regions
    assert all(region.estimated for region in regions)
    names = ["deep_copy to x", "deep_copy to y", "solve", "all steps", "step", "sum | 100%"]
    assert [region.name for region in regions[2:-1]] == names
    solve, steps, step = (region.duration_s for region in regions[4:7])
    assert solve > steps > 2 * step > 0.004


def test_a_model_is_learnt(program, cli, tmp_path):
    grid = {"n": [101, 350, 1003, 4096], "steps": [1, 2, 5]}
    command = [program, "{n}", "{steps}"]
    log = pimfast.trace(command, tmp_path / "run.log", parameters=grid, api="kokkos")
    pimfast.learn(log).save(tmp_path / "app.json")
    text = " ".join(cli("explain", tmp_path / "app.json").out.split())
    assert "payload_B = 8 * n" in text
    assert "in range(steps): kokkos_launch.step" in text


def test_a_repeated_kernel_gets_its_energy_and_others_are_marked(program, gpu, cli, tmp_path):
    log, work, plots = tmp_path / "run.log", tmp_path / "work.csv", tmp_path / "plots"
    sensors = ["--energy", "nvml", "--temperature", "nvml"]
    assert cli("trace", "--api", "kokkos", *sensors, "-o", log, "--", program, 8, 700).status == 0
    regions = {region.name: region for region in pimfast.read_energy(log).regions}
    step = regions["step"]
    assert step.duration_s < 0.02
    assert step.energy_J / step.duration_s == pytest.approx(426, rel=2 * step.uncertainty)
    assert (step.uncertainty < 0.6, 47 < step.temperature_C <= 49) == (True, True)
    assert (regions["solve"].resolved, regions["sum | 100%"].resolved) == (True, False)

    work.write_text("kernel,flops,bytes\nstep,8,192\n")
    plots.mkdir()
    pictures = ["--plot", plots / "roofline.svg", "--thermal-plot", plots / "thermal.svg"]
    assert cli("roofline", log, work, *pictures).status == 0
    assert ["<!-- step" in plot.read_text() for plot in plots.iterdir()] == [True, True]


def test_a_run_without_kernels_gets_the_remedy(tmp_path):
    with pytest.raises(pimfast.PimfastError, match="check that it runs a Kokkos kernel"):
        pimfast.trace(["true"], tmp_path / "run.log", api="kokkos")


# It calls the connector as a Kokkos with a GPU would.
COPIES = """
import ctypes, os, time

class Space(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char * 64)]

class Actions(ctypes.Structure):
    Fence = ctypes.CFUNCTYPE(None, ctypes.c_uint)
    _fields_ = [("fence", Fence), ("padding", ctypes.c_void_p * 31)]

tool = ctypes.CDLL(os.environ["KOKKOS_TOOLS_LIBS"])
fence = Actions.Fence(lambda _: time.sleep(0.01))
tool.kokkosp_provide_tool_programming_interface(1, Actions(fence))
tool.kokkosp_pop_profile_region()
size = ctypes.c_uint64(2**33)
for to, source, label in [
    (b"Cuda", b"CudaHostPinned", b"x"), (b"Host", b"HIP", b"x"), (b"Cuda", b"CudaUVM", b"x"),
    (b"Cuda", b"Host", b"Scalar"),
]:
    tool.kokkosp_begin_deep_copy(Space(to), b"y", None, Space(source), label, None, size)
    tool.kokkosp_end_deep_copy()
"""


@pytest.mark.filterwarnings("ignore:.*no source lines")
def test_copies_of_a_device_have_a_direction_and_are_awaited(tmp_path):
    log = pimfast.trace([sys.executable, "-c", COPIES], tmp_path / "run.log", api="kokkos")
    pattern = r"payload_B=8589934592 direction=(\w+) \| latency_us=(\d+)"
    directions, times_us = zip(*re.findall(pattern, Path(log).read_text()), strict=True)
    assert directions == ("to_device", "from_device", "on_device", "on_device")
    assert min(map(int, times_us)) >= 10_000


def traced_source(program, folder, body):
    start = "#include <Kokkos_Core.hpp>\n#include <thread>\nint main(int argc, char** argv) {\n"
    start += 'Kokkos::ScopeGuard guard(argc, argv); Kokkos::View<double*> a("a", 100);\n'
    (folder / "app.cpp").write_text(f"{start}{body}}}")
    build = f"c++ -w -I{HEADERS} app.cpp -o app -ltrilinos_kokkoscore -pthread"
    return Path(
        pimfast.trace("./app", folder / "run.log", build=build, folder=folder, api="kokkos")
    ).read_text()


def test_a_copy_to_itself_moves_nothing_and_may_end_on_another_thread(program, tmp_path):
    body = """Kokkos::deep_copy(a, Kokkos::create_mirror_view(a));
    auto host = Kokkos::Profiling::make_space_handle("Host");
    Kokkos::Profiling::beginDeepCopy(host, "b", a.data() + 1, host, "a", a.data(), 8);
    std::thread([] { Kokkos::Profiling::endDeepCopy(); }).join();
    for (int i = 0; i < 5; i++) Kokkos::parallel_for("later", 1, KOKKOS_LAMBDA(int) {});"""
    log = traced_source(program, tmp_path, body)
    assert re.findall(r"payload_B=(\d+)", log) == ["0", "8"]
    assert log.count("kokkos_launch.later") == 5


def test_a_static_kokkos_of_today_leaves_the_users_line_and_no_old_variable(tmp_path):
    (tmp_path / "library.c").write_text("""#include <dlfcn.h>
    #include <stdlib.h>
    int launch(void) {
      void* tool = dlopen(getenv("KOKKOS_TOOLS_LIBS"), RTLD_NOW); long id;
      ((void (*)(char*, int, long*))dlsym(tool, "kokkosp_begin_parallel_for"))("k", 2 << 24, &id);
      ((void (*)(long))dlsym(tool, "kokkosp_end_parallel_for"))(id);
      return getenv("KOKKOS_PROFILE_LIBRARY") != 0;
    }""")
    (tmp_path / "app.c").write_text("int launch(void);\nint main(void) { return launch(); }")
    subprocess.run(["cc", "-c", "library.c"], cwd=tmp_path, check=True)
    options = {"build": "cc app.c library.o -o app -ldl", "folder": tmp_path, "api": "kokkos"}
    log = pimfast.trace(["sh", "-c", "./app"], tmp_path / "run.log", **options)
    assert "kokkos_launch.k @ app.c:2 | pattern=for runs_on=device" in Path(log).read_text()
