"""Reading nvidia-smi's samples. These are synthetic."""

import gzip

import pytest

import pimfast

HEADER = "timestamp, index, name, power.draw [W], temperature.gpu, memory.used [MiB]\n"


def samples(watts, gpus=(0,), step_ms=500, start_ms=0):
    """GPU N draws N + 1 times the power. The samples pass midnight."""
    lines = []
    for turn, power in enumerate(watts):
        for gpu in gpus:
            seconds, ms = divmod(59_000 + start_ms + turn * step_ms + 2 * gpu, 1000)
            minute = "2025/01/31 23:59" if seconds < 60 else "2025/02/01 00:00"
            drawn = power if isinstance(power, str) else f"{power * (gpu + 1):.2f} W"
            time = f"{minute}:{seconds % 60:02}.{ms:03}"
            lines.append(f"{time}, {gpu}, NVIDIA H200, {drawn}, {40 + turn}, 5120 MiB\n")
    return "".join(lines)


RAMP = HEADER + samples([100, 200, 300, 400, 500])


@pytest.fixture
def read(tmp_path):
    def run(text, name="solve.csv"):
        content = text.encode() if isinstance(text, str) else text
        (tmp_path / name).write_bytes(content)
        return pimfast.read_energy(tmp_path / name).regions

    return run


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (RAMP, "solve.csv"),
        (RAMP.replace(" W,", ",").replace(" MiB\n", "\n"), "solve.csv"),
        (RAMP.replace("\n", "\r\n").encode("utf-16"), "solve.txt"),
        (gzip.compress(RAMP.encode()), "solve.log.gz"),
        (RAMP.replace("power.draw", "power.draw.average"), "solve.csv"),
        (RAMP.replace("index", "pstate"), "solve.csv"),
        (RAMP.replace("300.00 W", "[N/A]"), "solve.csv"),
        (RAMP.replace("300.00 W, 42", "[Unknown Error], [Not Supported]"), "solve.csv"),
        (RAMP.rstrip(), "solve.csv"),
        ("Node 7\r" + RAMP.replace(", ", ";").replace("\n", "\r").upper(), "solve.csv"),
    ],
    ids=range(10),
)
def test_power_is_integrated_over_the_file(read, text, name):
    (region,) = read(text, name)
    assert (region.name, region.variant, region.temperature_C) == ("solve", "", 42)
    assert (region.duration_s, region.energy_J, region.uncertainty) == (2, 600, 0.5)


def test_instant_power_is_preferred_and_resolves_less_than_a_second(read):
    short = HEADER + samples([100] * 6, step_ms=100)
    assert not read(short)[0].resolved
    both = short.replace("memory.used [MiB]", "power.draw.instant [W]")
    (region,) = read(both.replace("5120 MiB", "300.00 W"))
    assert (region.energy_J, region.uncertainty) == pytest.approx((150, 0.2))
    assert read(both.replace("5120 MiB", "[N/A]"))[0].energy_J == pytest.approx(50)


def test_a_table_of_regions_may_have_its_columns(read):
    (region,) = read("kernel,duration_s,energy_J,temperature.gpu\nscan,1,5,40\n")
    assert (region.name, region.energy_J) == ("scan", 5)


def test_each_gpu_is_a_variant(read):
    text = HEADER + samples([100] * 5, gpus=(0, 1, 2))
    with pytest.warns(pimfast.PimfastWarning, match="GPU 2 has fewer than two samples"):
        regions = read(text.replace("300.00 W", "[N/A]"))
    assert [(r.variant, round(r.energy_J)) for r in regions] == [("GPU 0", 200), ("GPU 1", 400)]


def test_a_line_that_was_cut_short_is_left_out(read):
    with pytest.warns(pimfast.PimfastWarning, match="solve.csv:7: the line may be cut short"):
        assert read(RAMP + "2025/02/01 00:00:01.500, 0, NVIDIA H200, 6")[0].energy_J == 600


@pytest.mark.parametrize("column", ["index", "pstate"])
def test_appended_recordings_are_averaged(read, column):
    text = RAMP + HEADER + samples([100] * 5, start_ms=30_000)
    with pytest.warns(pimfast.PimfastWarning, match="solve.csv:8: after a pause"):
        (region,) = read(text.replace("index", column))
    assert (region.readings, region.duration_s, region.energy_J) == (2, 2, 400)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (samples([1, 2]), ":1: no header names the columns"),
        (RAMP.replace("timestamp", "driver"), "has no timestamp column"),
        (RAMP.replace("power.draw", "power.limit"), "fewer than two samples of power.draw"),
        (HEADER + samples(["[N/A]"] * 3), "fewer than two samples of power.draw"),
        (RAMP.replace("200.00 W", "-2 W"), ":3: power.draw must be a number of W"),
        (RAMP.replace("23:59:59.500", "late"), ":3: expected a time like"),
        (RAMP + samples([1]), ":7: the time goes backwards"),
        (HEADER.replace("index", "pstate") + samples([1] * 9, gpus=(0, 1)), "several GPUs"),
        (HEADER.replace("index", "pstate") + samples([1] * 9, gpus=range(8)), "several GPUs"),
    ],
    ids=range(9),
)
def test_faulty_samples(read, text, message):
    with pytest.raises(pimfast.InputError, match=message):
        read(text)


def test_two_gpus_without_an_index_are_not_taken_for_one(read):
    times = (
        f"2025/01/31 12:00:00.{100 * turn + 15 * gpu:03}" for turn in range(9) for gpu in (0, 1)
    )
    rows = [f"{time}, {'AB'[n % 2]}100, {100 + 200 * (n % 2)} W\n" for n, time in enumerate(times)]
    regions = read("".join(["timestamp, name, power.draw [W]\n", *rows]))
    assert [round(region.energy_J) for region in regions] == [80, 240]
    with pytest.raises(pimfast.InputError, match="several GPUs"):
        read("".join(["timestamp, pstate, power.draw [W]\n", *rows]))
