import json
import re
import shlex

import pytest

import pimfast
from pimfast._io.shipped import write_files
from pimfast._trace.sensors import combined_readings, energy_zones, thermometers
from tests.trace.running import outline, without_times

pytestmark = pytest.mark.slow

BACKEND = "[##] pimfast | backend=simulator"
SET_UP = ["dpu_alloc_ranks", "dpu_load"]


@pytest.fixture
def trace(programs, cli, log):
    return lambda *steps, flags=(): cli("trace", *flags, "-o", log, "--", "./script", *steps)


def test_one_region_goes_round_a_program_without_markers(trace, log):
    assert trace("launch", flags=["-p", "n=64Ki", "-p", "e_mode=fast"]).status == 0
    pairs = "script | n=65536 e_mode=fast"
    assert outline(log) == [
        BACKEND,
        f"[>>] {pairs}",
        *SET_UP,
        "dpu_launch",
        "dpu_free",
        f"[<<] {pairs}",
    ]


def test_own_regions_get_the_given_parameters_too(trace, log):
    steps = ["begin", "n=1", "parameters", "m=2", "repetition", "kernel", "a|b", "launch", "end"]
    trace(*steps, flags=["-p", "n=9", "-p", "k=3"])
    assert outline(log) == [
        *(BACKEND, *SET_UP, "[>>] work | n=1 k=3", "[--] work | n=1 m=2 k=3"),
        *("dpu_launch.a%7Cb", "[<<] work | n=1 m=2 k=3", "dpu_free"),
    ]


def test_marks_outside_own_regions_concern_the_run(trace, log):
    trace("parameters", "m=2", "repetition", flags=["--name", "mine", "-p", "n=1"])
    markers = [line for line in outline(log) if "mine" in line]
    assert markers == ["[>>] mine | n=1", "[--] mine | m=2 n=1", "[<<] mine | m=2 n=1"]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["begin", "n=1", "begin", "n=2"], "regions do not nest"),
        (["end"], "no region is open"),
        (["begin", "n 1"], "write parameters as key=value"),
    ],
)
def test_misused_marks_end_the_run(trace, steps, message):
    result = trace(*steps)
    assert result.status == 1
    assert message in result.err


@pytest.mark.parametrize("way", ["callback", "threads"])
def test_concurrent_calls_are_put_in_the_order_of_their_ranks(trace, log, way):
    trace(way, "launch")
    per_rank = ["dpu_broadcast_to", "dpu_launch"]
    own = ["dpu_callback"] * (way == "callback")
    assert outline(log)[4:-1] == [*per_rank * 3, *own, "dpu_launch", "dpu_free"]
    assert re.findall(r" dpu_payload_B=(\d+)", log.read_text()) == ["8", "16", "24"]


def test_call_through_a_pointer_is_recorded(trace, log):
    trace("pointer")
    assert re.fullmatch(r"\[::\] dpu_sync @ script.c:\d+ .*", without_times(log.read_text())[4])


def test_crash_loses_no_line_and_leaves_the_region_open(trace, log):
    trace("launch")
    result = trace("launch", "launch", "crash")
    assert result.status == 1
    assert "script was ended by signal 9" in result.err
    assert outline(log)[-5:] == ["[>>] script |", *SET_UP, "dpu_launch", "dpu_launch"]
    with pytest.warns(pimfast.PimfastWarning, match="left out"):
        pimfast.read_traces(log)


@pytest.fixture
def sensors(tmp_path):
    """A mock of /sys/class with overlapping zones and two chips."""
    files = {"hwmon/0/name": "coretemp", "hwmon/0/temp1_input": 41000}
    files |= {"hwmon/0/temp2_input": 52500, "hwmon/1/name": "nvme", "hwmon/1/temp1_input": 70000}
    zones = {":0": "package-0", ":0:0": "core", ":0:1": "dram", "-mmio:0": "package-0"}
    for zone, name in zones.items():
        for file, content in {"name": name, "energy_uj": 900, "max_energy_range_uj": 1000}.items():
            files[f"powercap/intel-rapl{zone}/{file}"] = content
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    return tmp_path


def counting(sensors, zone, energy_uJ):
    return ["store", sensors / f"powercap/intel-rapl{zone}/energy_uj", energy_uJ]


def test_each_region_gets_its_energy_and_temperature(trace, log, sensors):
    overlapping = [*counting(sensors, ":0:0", 990), *counting(sensors, "-mmio:0", 990)]
    trace(
        *("begin", "n=1", *counting(sensors, ":0", 950), *counting(sensors, ":0:1", 907)),
        *(*overlapping, "end", *counting(sensors, ":0", 980)),
        *("begin", "n=2", *counting(sensors, ":0", 30), "end"),
        flags=["--energy", sensors / "powercap", "--temperature", sensors / "hwmon"],
    )
    closing = r"\[<<\] work \| n=(\d) \| duration_us=[\d.]+ energy_uJ=(\d+) temperature_C=52.500\n"
    assert re.findall(closing, log.read_text()) == [("1", "57"), ("2", "50")]


def test_counter_that_wraps_twice_in_a_run(trace, log, sensors):
    steps = [*counting(sensors, ":0", 800), "sleep", 2500, *counting(sensors, ":0", 700)]
    trace(*steps, flags=["--energy", sensors / "powercap"])
    assert re.fullmatch(r"\[<<\] script \| \| duration_us=\S+ energy_uJ=1800", outline(log)[-1])


def test_processes_side_by_side_share_their_energy(programs, cli, log, sensors):
    inner = ["./script", *map(str, counting(sensors, ":0", 950))]
    outer = "#include <dpu.h>\nint main() { struct dpu_set_t s; dpu_alloc(1, 0, &s); "
    outer += f"return system({json.dumps(shlex.join(inner))}); }}"
    log.with_suffix(".c").write_text(outer)
    build = f"cc {log.with_suffix('.c')} -ldpu -o {log.with_name('outer')}"
    options = ["--energy", sensors / "powercap", "--build", build, "-o", log]
    assert cli("trace", *options, "--", log.with_name("outer")).status == 0
    assert outline(log)[-1].endswith("energy_uJ=50")


@pytest.mark.parametrize(
    ("second", "totals"),
    [
        ((10, 10, 1400, 70), (20, 170)),  # One after the other, with a pause in the counter.
        ((4, 10, 1010, 200), (14, 210)),
        ((4, 10, 5, 200), (14, 240)),  # The counter wrapped between their starts.
    ],
)
def test_overlapping_readings_count_once(second, totals):
    keys = ("start_us", "duration_us", "start_counter_uJ", "energy_uJ")
    processes = [dict(zip(keys, values, strict=True)) for values in (second, (0, 10, 1000, 100))]
    assert tuple(combined_readings(processes).values()) == totals


def test_nested_memory_counts_and_a_control_value_does_not(tmp_path):
    files = {"rapl:0/name": "package-0", "rapl:0/rapl:0:1/name": "dram", "chip/name": "k10temp"}
    for zone in ("rapl:0", "rapl:0/rapl:0:1"):
        files |= {f"{zone}/energy_uj": "1", f"{zone}/max_energy_range_uj": "9"}
    for number, label in ((1, "Tctl"), (2, "Tdie")):
        files |= {f"chip/temp{number}_label": label, f"chip/temp{number}_input": "60000"}
    write_files({name: text.encode() for name, text in files.items()}, tmp_path)
    assert [zone.name for zone in energy_zones(tmp_path)] == ["rapl:0", "rapl:0:1"]
    (tmp_path / "rapl:0:1").symlink_to("rapl:0/rapl:0:1")
    assert len(energy_zones(tmp_path)) == 2
    assert [file.name for file in thermometers(tmp_path)] == ["temp2_input"]


@pytest.mark.parametrize("flag", ["--energy", "--temperature"])
def test_absent_sensor_is_refused(trace, tmp_path, flag):
    result = trace(flags=[flag, tmp_path])
    assert result.status == 2
    assert f"leave out {flag}" in result.err


def test_a_disks_temperature_is_not_taken_for_the_processors(tmp_path):
    (tmp_path / "hwmon0").mkdir()
    (tmp_path / "hwmon0/name").write_text("nvme\n")
    (tmp_path / "hwmon0/temp1_input").write_text("35000\n")
    with pytest.raises(pimfast.InputError, match="no temperature sensor there but for nvme"):
        thermometers(tmp_path)
