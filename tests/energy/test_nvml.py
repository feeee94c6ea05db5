"""Recording through NVML, on a mock."""

import ctypes
import itertools
import time
from pathlib import Path
from statistics import median

import pytest

import pimfast
from pimfast._parse.tables import read_table
from pimfast._trace.nvml import counter_period_s, gpu_index

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*comes from the simulator")]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    built = tmp_path_factory.mktemp("regions") / "regions"
    pimfast.execute(["cc", Path(__file__).with_name("regions.c"), "-ldpu", "-o", built])
    return built


@pytest.fixture
def trace(program, gpu, tmp_path):
    def run(*steps, sensor="nvml"):
        command = [program, *map(str, steps)]
        return pimfast.trace(command, tmp_path / "run.log", energy=sensor, temperature=sensor)

    return run


def behaviour(ends_ms, reads_ms, energies_mJ):
    """Return the counter's period, the time of a read, and the least and the most usual power."""
    samples = itertools.pairwise(zip(ends_ms, energies_mJ, strict=True))
    moves = [(end, after - before) for (_, before), (end, after) in samples if after != before]
    period_ms = median(b - a for (a, _), (b, _) in itertools.pairwise(moves))
    steps_mJ = sorted(step for _, step in moves)
    return period_ms, median(reads_ms), steps_mJ[2] / 100, steps_mJ[-3] / 100


def test_the_mock_behaves_as_the_measured_counter(shared, mock_nvml, gpu):
    real = read_table(shared / "gpu/counter.csv")
    starts, reads, energies = map(real.numbers, ("time_ms", "read_took_ms", "energy_mJ"))
    library, device, counter = ctypes.CDLL(mock_nvml), ctypes.c_void_p(), ctypes.c_ulonglong()
    library.nvmlInit_v2()
    library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device))
    samples = []
    for turn in range(500):
        if turn == 250:
            gpu.touch()
        start = time.monotonic()
        library.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(counter))
        samples.append((1000 * time.monotonic(), 1000 * (time.monotonic() - start), counter.value))
    period_ms, read_ms, *watts = behaviour(*zip(*samples, strict=True))
    real_period_ms, real_read_ms, *real_watts = behaviour(starts + reads, reads, energies)
    assert period_ms == pytest.approx(real_period_ms, rel=0.1)
    assert 0.9 < read_ms / real_read_ms < 3
    assert watts == pytest.approx(real_watts, rel=0.02)


@pytest.mark.parametrize("period_ms", [50, 100, 250])
def test_the_period_is_measured(gpu, monkeypatch, period_ms):
    monkeypatch.setenv("MOCK_NVML_PERIOD_MS", str(period_ms))
    assert counter_period_s(0) * 1000 == pytest.approx(period_ms, abs=15)


def test_regions_get_their_energy_and_short_ones_are_marked(trace, cli):
    log = trace("idle", 1000, "busy", 1500, "blink", 5)
    profile = pimfast.read_energy(log)
    idle, busy, blink = profile.regions
    assert profile.resolution_s == pytest.approx(0.1, rel=0.15)
    for region, watts, degrees in ((idle, 123, 38), (busy, 426, 49)):
        assert region.uncertainty == pytest.approx(profile.resolution_s / region.duration_s)
        # The polling thread may be late, on a machine that runs other tests.
        expected = pytest.approx(watts, rel=1.5 * region.uncertainty)
        assert (region.energy_J / region.duration_s, region.temperature_C) == (expected, degrees)
    assert not blink.resolved
    assert cli("roofline", log.path).out.endswith("below the counter's resolution\n")


def test_slow_reads_take_none_of_the_programs_time(trace):
    runs = pimfast.read_traces(trace("-", 50, *["empty", 0] * 50)).runs
    assert median(run.measurements["duration_us"] for run in runs) < 500


def test_a_program_without_regions_on_the_second_gpu(trace):
    profile = pimfast.read_energy(trace("-", 1000, sensor="nvml:1"))
    (run,) = profile.regions
    assert profile.resolution_s == pytest.approx(0.1, rel=0.15)
    assert (run.energy_J / run.duration_s, run.temperature_C) == (pytest.approx(246, rel=0.15), 48)


@pytest.mark.parametrize(
    ("flags", "fault", "message"),
    [
        ("--energy nvml:2", "", "nvml:2: no such GPU, as NVML sees 2; choose one up to nvml:1"),
        ("--energy nvml:first", "", "nvml:first: expected nvml, or nvml:N"),
        ("--energy nvml", "driver", "(Driver Not Loaded); check the driver with nvidia-smi"),
        ("--energy nvml", "counter", "(Not Supported); this GPU gives no energy counter"),
        ("--energy nvml", "stuck", "the energy counter stood still for 0.3 s; log its power"),
        ("--temperature nvml", "thermometer", "leave out --temperature"),
        ("--temperature nvml", "library", "install NVIDIA's driver"),
    ],
)
def test_a_fault_is_named_before_any_run(gpu, cli, monkeypatch, tmp_path, flags, fault, message):
    monkeypatch.setenv("MOCK_NVML_FAULT", fault)
    monkeypatch.setattr("pimfast._trace.nvml._PATIENCE_S", 0.3)
    if fault == "library":
        monkeypatch.setattr("pimfast._trace.nvml._LIBRARY", str(tmp_path / "absent.so"))
    done = cli("trace", *flags.split(), "-o", tmp_path / "run.log", "--", "touch", tmp_path / "ran")
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert message in done.err


def test_a_read_that_fails_in_the_run_ends_it(program, gpu, cli, tmp_path):
    command = ["env", "MOCK_NVML_FAULT=counter", program]
    done = cli("trace", "--energy", "nvml", "-o", tmp_path / "run.log", "--", *command)
    assert done.status == 1
    assert "nvmlDeviceGetTotalEnergyConsumption: Not Supported" in done.err


@pytest.mark.parametrize(("visible", "index"), [("0", 0), ("1,0", 1), ("GPU-10", 1)])
def test_plain_nvml_is_the_gpu_that_cuda_gives_the_program(gpu, monkeypatch, visible, index):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu_index("nvml") == index


def test_unlike_gpus_need_an_index_unless_their_order_is_known(gpu, monkeypatch):
    monkeypatch.setenv("MOCK_NVML_FAULT", "unlike")
    with pytest.raises(pimfast.InputError, match="write nvml:N"):
        gpu_index("nvml")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert gpu_index("nvml") == 0
