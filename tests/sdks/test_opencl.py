"""An OpenCL program on a real runtime. How well its times are predicted is no matter for a test."""

import warnings

import pytest

import pimfast
from pimfast._model.regions import calls_in
from tests.sdks.conftest import calls_in_log, line_of

pytestmark = pytest.mark.slow


def test_calls_have_their_lines_queues_and_events(opencl_folder, tmp_path):
    log = pimfast.trace("./app 1000", tmp_path / "run.log", api="opencl", folder=opencl_folder)
    write, launch, read, *releases = calls_in_log(log)[3:]
    assert [own["size_B"] for _, _, own in releases] == ["0", "4096"]
    grid = {"n_blocks": "16", "n_threads": "64", "queue": "1", "b_records": "1"}
    assert launch == ("clEnqueueNDRangeKernel.smooth", line_of("smooth.c", "NDRange"), grid)
    assert write[2].items() >= {"payload_B": "4096", "b_async": "1", "queue": "1"}.items()
    assert read[2].items() >= {"b_async": "0", "queue": "2", "after_queue": "1"}.items()
    assert "api=opencl backend=hardware blocking=1" in (tmp_path / "run.log").read_text()


def test_from_source_to_a_time(opencl_folder, cli, tmp_path):
    machine, large = tmp_path / "machine.json", tmp_path / "large.log"
    done = cli("calibrate", "--measure", "--api", "opencl", "--sizes", "64..16Mi:x8", "-o", machine)
    assert done.status == 0, done.err
    command, options = "./app {n} {n_passes}", {"api": "opencl", "folder": opencl_folder}
    domain = {"n": range(1, 200_001), "n_passes": range(1, 9)}
    app = pimfast.model(command, domain, budget_s=60, **options)
    workload = {"n": 2_000_003, "n_passes": 11}
    pimfast.trace(command, large, parameters=workload, wait=False, **options)

    found = pimfast.validate(app, large, platform=machine)
    assert found.n_exact == 1
    assert found.latency.includes_kernel_time
    (region,) = app.regions.values()
    (kernel_time,) = [call.kernel_time for call in calls_in(region.body) if call.kernel_time]
    assert kernel_time.names & {"n", "call.n_blocks"}
    with pytest.raises(pimfast.InputError, match="no platform is bundled for the SDK opencl"):
        pimfast.Predictor(app)


def test_runs_that_did_not_wait_calibrate_nothing(opencl_folder, tmp_path):
    log = tmp_path / "run.log"
    pimfast.trace("./app 1000", log, api="opencl", folder=opencl_folder, wait=False)
    with (
        pytest.warns(pimfast.PimfastWarning, match="without `wait=False`"),
        pytest.raises(pimfast.InputError, match="no call has a usable measurement"),
    ):
        pimfast.calibrate(log)


START = """#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdlib.h>
int main(int argc, char** argv) {
  cl_platform_id platform; cl_device_id device;
  clGetPlatformIDs(1, &platform, 0); clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0);
  cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
  cl_command_queue q[3];
  for (int i = 0; i < 3; ++i) q[i] = clCreateCommandQueueWithProperties(context, device, 0, 0);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, 1 << 22, 0, 0);
  const char* source = "kernel void fill(global int* x) { x[get_global_id(0)] = 1; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, 0, 0);
"""
KERNEL = """clBuildProgram(program, 1, &device, "", 0, 0);
  cl_kernel kernel = clCreateKernel(program, "fill", 0); clSetKernelArg(kernel, 0, 8, &buffer);
"""


def built(folder, body):
    (folder / "app.c").write_text(f"{START}{body}\n}}\n")
    pimfast.execute("cc -w app.c -o app -lOpenCL", api="opencl", folder=folder)
    return folder


def calls_after_start(folder, body, command="./app"):
    log = pimfast.trace(command, folder / "run.log", api="opencl", folder=built(folder, body))
    return calls_in_log(log)[4:]


def test_a_mapping_moves_data_only_where_its_flags_say(opencl_folder, tmp_path):
    body = """cl_mem other = clCreateBuffer(context, 0, 64, 0, 0);
    cl_map_flags flags[] = {CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION};
    for (int i = 0; i < 3; ++i) {
      char* mapped = clEnqueueMapBuffer(q[0], buffer, 1, flags[i], 0, 64, 0, 0, 0, 0);
      clEnqueueWriteBuffer(q[0], other, 1, 0, 8, mapped + 8, 0, 0, 0);
      clEnqueueUnmapMemObject(q[0], buffer, mapped, 0, 0, 0);
    }"""
    calls = [own for _, _, own in calls_after_start(tmp_path, body)[1:]]
    moved = [
        (there["payload_B"], back["payload_B"])
        for there, back in zip(calls[::3], calls[2::3], strict=True)
    ]
    assert moved == [("64", "0"), ("64", "64"), ("0", "64")]
    assert {own["host_memory"] for own in calls[1::3]} == {"pinned"}


def test_a_command_waits_for_its_events_and_polling_is_a_wait(opencl_folder, tmp_path):
    body = """cl_event events[4]; int status = 1;
    for (int i = 0; i < 3; ++i) clEnqueueMarkerWithWaitList(q[i / 2], 0, 0, events + i);
    cl_event awaited[] = {events[0], events[2]};
    clEnqueueMarkerWithWaitList(q[2], 2, awaited, events + 3); clFlush(q[2]);
    while (status) clGetEventInfo(events[3], CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &status, 0);"""
    (_, _, marker), (name, _, wait) = calls_after_start(tmp_path, body)[3:]
    first = {"after_queue": "1", "n_later_records": "1"}
    assert marker.items() >= (first | {"second_queue": "2", "n_second_later_records": "0"}).items()
    assert (name, wait) == ("clWaitForEvents", {"queue": "3", "n_later_records": "0"})


def test_shared_memory_is_named_only_if_it_is_used(opencl_folder, tmp_path, recwarn):
    calls_after_start(tmp_path, "if (argc > 1) return !clSVMAlloc(context, 0, 64, 0);")
    assert not recwarn
    with pytest.warns(pimfast.PimfastWarning, match="uses clSVMAlloc"):
        pimfast.trace("./app use", tmp_path / "run.log", api="opencl", folder=tmp_path)


def test_a_first_launch_that_compiles_is_timed_without_that(opencl_folder, tmp_path):
    """The program times its launch itself, with the compilation."""
    body = f"""{KERNEL} size_t n = 64; struct timespec a, b; clock_gettime(CLOCK_MONOTONIC, &a);
    clEnqueueNDRangeKernel(q[0], kernel, 1, 0, &n, &n, 0, 0, 0); clock_gettime(CLOCK_MONOTONIC, &b);
    double whole_us = (b.tv_sec - a.tv_sec) * 1e6 + (b.tv_nsec - a.tv_nsec) / 1e3;
    fprintf(fopen("whole_us", "w"), "%f", whole_us);"""
    (tmp_path / "app.c").write_text(f"#include <stdio.h>\n#include <time.h>\n{START}{body}}}")
    pimfast.execute("cc -w app.c -o app -lOpenCL", api="opencl", folder=tmp_path)
    command = f"env POCL_CACHE_DIR={tmp_path / 'cache'} ./app"
    log = pimfast.trace(command, tmp_path / "run.log", api="opencl", folder=tmp_path)
    logged_us = pimfast.read_traces(log).measurements["latency_us"][-1]
    assert logged_us < 0.7 * float((tmp_path / "whole_us").read_text())


def test_a_kernel_without_a_local_size_is_timed_on_round_sizes(opencl_folder, tmp_path):
    body = f"""{KERNEL} size_t n = atol(argv[1]);
    clEnqueueNDRangeKernel(q[0], kernel, 1, 0, &n, 0, 0, 0, 0); clFinish(q[0]);"""
    app = pimfast.model(
        "./app {n}", {"n": range(1, 10**6)}, api="opencl", folder=built(tmp_path, body)
    )
    assert "no local size" in [note.kind for note in app.notes]
    assert app.evidence.time_checks[0].workload["n"] % 1024 == 0


def test_the_measured_device_is_chosen_and_recorded(opencl_folder, tmp_path):
    options = {"api": "opencl", "sizes_B": [64], "repetitions": 1}
    platform = pimfast.calibrate(pimfast.measure_calls(tmp_path / "a.log", device=0, **options))
    assert platform.description.startswith("Measured on ")
    assert platform.memory_B > 2**28
    with pytest.raises(pimfast.PimfastError, match=r"no device abacus; choose from 0 \("):
        pimfast.measure_calls(tmp_path / "b.log", device="abacus", **options)


@pytest.mark.parametrize(
    ("queue", "kind"),
    [
        ("clCreateCommandQueue(both, devices[0], 0, 0)", None),
        ("clCreateCommandQueue(both, devices[1], 0, 0)", "several devices"),
        ("clCreateCommandQueue(both, devices[0], 1, 0)", "unordered queue"),
    ],
)
def test_work_that_a_trace_takes_in_turn_leaves_no_lower_bound(
    opencl_folder, tmp_path, monkeypatch, queue, kind
):
    monkeypatch.setenv("POCL_DEVICES", "pthread pthread")
    body = f"""cl_device_id devices[2]; size_t n_items = 64;
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, 0);
    cl_context both = clCreateContext(0, 2, devices, 0, 0, 0);
    program = clCreateProgramWithSource(both, 1, &source, 0, 0);
    clBuildProgram(program, 2, devices, "", 0, 0);
    buffer = clCreateBuffer(both, 0, 256, 0, 0);
    cl_kernel kernel = clCreateKernel(program, "fill", 0); clSetKernelArg(kernel, 0, 8, &buffer);
    q[0] = clCreateCommandQueue(both, devices[0], 0, 0);
    q[1] = {queue};
    for (int i = 0; i < 2; ++i) {{
      clEnqueueNDRangeKernel(q[i], kernel, 1, 0, &n_items, &n_items, 0, 0, 0);
      clFinish(q[i]);
    }}"""
    with warnings.catch_warnings(action="ignore"):
        calls_after_start(tmp_path, body)
        platform = pimfast.calibrate(tmp_path / "run.log")
    found = pimfast.estimate(tmp_path / "run.log", platform=platform)
    kinds = {note.kind for note in found.notes} & {"several devices", "unordered queue"}
    assert kinds == {kind} - {None}
    assert not kind or found.interval == (0, float("inf"))
