import io
import itertools

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import pimfast

# Synthetic readings.
TABLE = """\
Kernel;Precision;Duration_ms;Energy_J;Temperature_C;flops;bytes;repetitions
stencil;FP64;400;80;60;4e9;8e9;
halo;FP64;20;9;61;1e6;1e8;
solve $x$;FP64;1000;250,5;70;9e10;9e9;
stencil;FP64;600;100;64;4e9;8e9;
stencil;FP32;2000;300;58;4e9;4e9;10
"""
LOG = """\
[>>] scan | n=1 flops=100 bytes=800
[<<] scan | n=1 flops=100 bytes=800 | duration_us=2000 energy_uJ=50000 temperature_C=41
[>>] scan | n=2 flops=200 bytes=1600
[<<] scan | n=2 flops=200 bytes=1600 | duration_us=5000
"""


def test_alike_readings_are_averaged_and_repetitions_divided(source, analyse):
    stencil, halo, solve, single = analyse(source(TABLE, "gpu.csv"), "--resolution-ms", 101)
    assert (stencil["readings"], stencil["duration_s"], stencil["energy_J"]) == (2, 0.5, 90)
    assert stencil["temperature_C"] == 62
    assert stencil["temperature_deviation_C"] == pytest.approx(8**0.5)
    assert (halo["resolved"], solve["energy_J"]) == (False, 250.5)
    assert (single["variant"], single["duration_s"], single["energy_J"]) == ("FP32", 0.2, 30)


def test_arrows_are_dashed_across_regions_that_are_too_short(source):
    profile = pimfast.read_energy(source(TABLE, "gpu.csv"), resolution_ms=101)
    assert profile._transitions() == {(0, 2, False), (2, 0, True), (0, 3, True)}


@pytest.mark.slow
def test_both_plots(source, cli, tmp_path):
    roofline, thermal = tmp_path / "roofline.svg", tmp_path / "thermal.svg"
    done = cli(
        *("roofline", source(TABLE, "gpu.csv"), "--resolution-ms", 101, "--peak", "7e12", "900G"),
        *("--plot", roofline, "--thermal-plot", thermal, "--idle-watts", 40, "--tdp-watts", 300),
    )
    assert done.status == 0
    assert "not on the roofline: halo (FP64)" in done.err
    assert "62.0 ± 2.8 °C" in done.out
    for text in ("FP32", "FP64", "energy (J)", "roof"):
        assert f"<!-- {text} -->" in roofline.read_text()
    for text in (
        "idle, 40 W",
        "TDP, 300 W",
        "stencil (FP64)  62.0 ± 2.8 °C",
        "mean temperature (°C)",
    ):
        assert f"<!-- {text} -->" in thermal.read_text()


@pytest.mark.slow
def test_stated_watts_fill_in_for_a_missing_sensor_and_are_labelled(source, cli, tmp_path):
    log, plot = source(LOG, "run.log"), tmp_path / "plot.svg"
    assert "run.log:3: scan has no energy" in cli("roofline", log).err
    measured, estimated = cli("roofline", log, "--watts", 20, "--plot", plot).out.splitlines()[1:]
    assert " ".join(measured.split()) == "scan (n=1) 1 2.00 ms 0.05 J 25 W 41.0 °C energy ± 50 %"
    assert "0.1 J" in estimated
    assert estimated.endswith("estimated from stated watts")
    assert "partly estimated from stated watts" in plot.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region,energy_J\na,1\n", "a.csv:2: a has no duration"),
        ("region,duration_s,energy_J\na,1,-4\n", "a.csv:2: energy_J is -4"),
        ("duration_s,energy_J\n1,1\n", "no column names the regions"),
        ("region,duration_s,energy_J\n,1,1\n", "a.csv:2: the region has no name"),
        ("region,duration_s,energy_J,repetitions\na,1,1,0\n", "a.csv:2: repetitions is 0"),
        ("region,duration_s,power_W\na,1,9\n", "no region can be placed on a roofline"),
    ],
)
def test_faulty_measurements(source, cli, tmp_path, text, message):
    done = cli("roofline", source(text, "a.csv"), "--plot", tmp_path / "plot.png")
    assert done.status == 2
    assert message in done.err


def test_a_recorded_period_serves_unless_one_is_given(source):
    log = source(LOG.replace("energy_uJ", "resolution_ms=100 energy_uJ"), "run.log")
    recorded = pimfast.read_energy(log, watts=1)
    assert (recorded.resolution_s, recorded.regions[0].resolved) == (0.1, False)
    assert recorded.regions[0].uncertainty is None
    given = pimfast.read_energy(log, watts=1, resolution_ms=1)
    assert (given.resolution_s, given.regions[0].uncertainty) == (0.001, 0.5)


def test_a_log_from_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))
    with pytest.raises(pimfast.InputError, match=r"^<stdin>:3: scan has no energy"):
        pimfast.read_energy("-")


def test_a_table_of_its_own_gives_flops_and_bytes(source):
    readings = source("kernel,variant,duration_s,energy_J\nscan,a,1,9\nscan,b,1,9\n", "a.csv")
    work = source("kernel,variant,flops,bytes\nscan,,1,2\nscan,b,3,4\nscna,,5,6\n", "work.csv")
    with pytest.warns(pimfast.PimfastWarning, match="work.csv:4: .*did you mean 'scan'"):
        regions = pimfast.read_energy(readings, work).regions
    assert [(region.operations, region.bytes) for region in regions] == [(1, 2), (3, 4)]
    with pytest.raises(pimfast.InputError, match=r"work.csv:3: scan has other work above"):
        pimfast.read_energy(readings, source("kernel,flops\nscan,1\nscan,2\n", "work.csv"))


@pytest.mark.slow
def test_no_labels_overlap_for_the_kernels_of_an_h200(shared, tmp_path, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: figures.append(f) or save(f, *a, **k))
    profile = pimfast.read_energy(shared / "gpu/kernels.csv", resolution_ms=100)
    assert all(0.09 < region.uncertainty < 0.17 for region in profile.regions)
    profile.plot_roofline(tmp_path / "roofline.png", peak=(67e12, 4.8e12))
    profile.plot_thermal(tmp_path / "thermal.png", idle_watts=123, tdp_watts=700)
    for figure, n_labels in zip(figures, (5, 13), strict=True):
        figure.draw_without_rendering()
        axes = figure.axes[0]
        boxes = [Text.get_window_extent(text) for text in axes.texts if text.get_text()]
        assert len(boxes) == n_labels
        assert all(axes.bbox.contains(*box.p0) and axes.bbox.contains(*box.p1) for box in boxes)
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
