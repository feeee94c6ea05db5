"""A CUDA program, built by nvcc and run on the null device."""

import re
import shutil

import pytest

import pimfast
from tests.sdks.conftest import calls_in_log, line_of

pytestmark = pytest.mark.slow

NULL = {"api": "cuda", "null_device": True}


@pytest.fixture(scope="module")
def app(cuda_folder):
    domain = {"n": range(1, 10**8), "n_chunks": range(1, 65)}
    return pimfast.model("./app {n} {n_chunks}", domain, folder=cuda_folder, budget_s=40, **NULL)


def test_calls_have_their_lines_and_arguments(cuda_folder, tmp_path):
    log = pimfast.trace("./app 1000000 2", tmp_path / "run.log", folder=cuda_folder, **NULL)
    copy = {"payload_B": "4000000", "host_memory": "pinned", "queue": "2"}
    grid = {"n_blocks": "3907", "n_threads": "256", "queue": "2"}
    read = {"payload_B": "4000000", "direction": "from_device", "host_memory": "untouched"}
    expected = [
        ("cudaMemcpyAsync", "HostToDevice", copy | {"direction": "to_device"}),
        ("cudaLaunchKernel.scale<2>", "scale<2>", grid),
        ("cudaMemcpyAsync", "cudaMemcpyDefault", copy | {"direction": "from_device"}),
        ("cudaDeviceSynchronize", "cudaDeviceSynchronize", {}),
        ("cudaMemcpy", "cudaMemcpy(fresh", read),
        ("cudaFree", "cudaFree", {"size_B": "8000000"}),
    ]
    calls = calls_in_log(log)
    assert calls[7:] == [(name, line_of("pipeline.cu", at), own) for name, at, own in expected]
    assert calls[1] == ("cudaMalloc", line_of("pipeline.cu", "cudaMalloc("), {"size_B": "8000000"})


def test_the_model_holds_beyond_its_runs_and_says_what_it_skipped(app, cuda_folder, tmp_path):
    workload = {"n": 50_000_017, "n_chunks": 3}
    log = tmp_path / "large.log"
    pimfast.trace("./app {n} {n_chunks}", log, parameters=workload, folder=cuda_folder, **NULL)
    assert app.confirmed
    assert pimfast.validate(app, log).n_exact == 1
    app.save(tmp_path / "app.json")
    notes = " ".join(pimfast.Predictor(tmp_path / "app.json").breakdown(workload).notes)
    assert "null device, which skips kernels" in notes
    assert "Kernel time is not included" in notes
    assert "null device" in pimfast.learn(log).notes[-1]


def test_a_derived_model_has_seen_the_untouched_pages_of_a_large_buffer(cuda_folder, tmp_path):
    source = (cuda_folder / "pipeline.cu").read_text()
    (tmp_path / "fixed.cu").write_text(re.sub(r"n_threads = .*", "n_threads = 256;", source))
    domain, build = {"n": range(1, 10**8)}, "nvcc fixed.cu -o app"
    app = pimfast.model("./app {n} 1", domain, build=build, folder=tmp_path, **NULL)
    with pytest.warns(pimfast.PimfastWarning, match="Kernels skipped"):
        calls = list(pimfast.list_calls(app, {"n": 10**7}))
    assert app.derived, app.evidence.obstacle
    assert any("cudaMemcpy @" in call and "untouched" in call for call in calls)


def test_a_plain_cpp_file_that_nvcc_compiles_is_derived(cuda_folder, tmp_path):
    (tmp_path / "host.cpp").write_text(
        "#include <cuda_runtime.h>\n#include <cstdlib>\n"
        "int main(int, char** argv) { float* x; cudaMalloc(&x, 12 * atol(argv[1]) + 5); }\n"
    )
    domain, build = {"n": range(1, 10**8)}, "nvcc host.cpp -o app"
    app = pimfast.model("./app {n}", domain, build=build, folder=tmp_path, **NULL)
    assert app.derived, app.evidence.obstacle
    assert "12 * n + 5" in pimfast.explain(app)


def test_the_timeline_shows_both_streams_at_work(app):
    workload, predictor = {"n": 10**7, "n_chunks": 8}, pimfast.Predictor(app)
    timeline = predictor.timeline(workload)
    copies = [e for e in timeline.events if e["kind"] == "job" and "Async" in e["call"]]
    first, second = ([e for e in copies if e["track"] == f"stream {n}"] for n in (1, 2))
    shared_us = sum(
        max(min(a["end_us"], b["end_us"]) - max(a["start_us"], b["start_us"]), 0)
        for a in first
        for b in second
    )
    assert len(first) == len(second) == 8
    assert shared_us > 0.25 * sum(e["end_us"] - e["start_us"] for e in copies)
    assert timeline.total_us == predictor.predict_one(workload)


def test_null_timings_calibrate_nothing(cuda_folder, tmp_path):
    log = pimfast.measure_calls(tmp_path / "null.log", sizes_B=[8, 2**22], repetitions=1, **NULL)
    copies = {tuple(own.values())[1:] for name, _, own in calls_in_log(log) if name == "cudaMemcpy"}
    assert {("on_device",), ("to_device", "pinned"), ("from_device", "untouched")} <= copies
    with pytest.raises(pimfast.InputError, match="say nothing of hardware"):
        pimfast.calibrate(log)


def test_a_failed_check_of_results_names_the_null_device(cuda_folder, tmp_path):
    with pytest.warns(pimfast.PimfastWarning, match=r"status 1.*on the null device"):
        pimfast.trace("./app 10 1 check", tmp_path / "run.log", folder=cuda_folder, **NULL)


def test_polling_counts_as_a_wait(cuda_folder, tmp_path):
    source = (cuda_folder / "pipeline.cu").read_text()
    polling = source.replace("cudaDeviceSynchronize();", "while (cudaStreamQuery(streams[0])) {}")
    (tmp_path / "polling.cu").write_text(polling)
    pimfast.execute("nvcc polling.cu -o app", api="cuda", folder=tmp_path)
    log = pimfast.trace("./app 10 1", tmp_path / "run.log", folder=tmp_path, **NULL)
    waits = [own for name, _, own in calls_in_log(log) if name == "cudaStreamSynchronize"]
    assert waits == [{"queue": "1"}]


def test_a_program_that_makes_no_traced_call_gets_the_remedy(tmp_path):
    with pytest.raises(pimfast.PimfastError, match="build it under `pimfast exec --api cuda`"):
        pimfast.trace([shutil.which("true")], tmp_path / "run.log", **NULL)
