"""An OpenCL program on a real runtime. How well its times are predicted is no matter for a test."""

import pytest

import pimfast
from pimfast._model.regions import calls_in
from tests.sdks.conftest import calls_in_log, line_of


def test_calls_have_their_lines_queues_and_events(opencl_folder, tmp_path):
    log = pimfast.trace("./app 1000", tmp_path / "run.log", api="opencl", folder=opencl_folder)
    write, launch, read, *releases = calls_in_log(log)[3:]
    assert [own["size_B"] for _, _, own in releases] == ["0", "4096"]
    grid = {"n_blocks": "16", "n_threads": "64", "queue": "1"}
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
