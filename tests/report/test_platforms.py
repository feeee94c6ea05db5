import pytest

import pimfast
from pimfast import InputError
from pimfast._report.platforms import platform_lines
from tests.calibrate.synthetic import platform_of, push_rows, write_csv


def text_of(platform):
    return " ".join(" ".join(platform_lines(platform)).split())


def test_derived_figures():
    text = text_of(platform_of("p", dpu_push_to_dpu="20 * n_ranks + total_payload_B / 8000"))
    assert "at least 20.1 µs per call; 20.1 µs per further rank; peak bandwidth 7.98 GB/s" in text
    assert "fitted on n_dpus 64 to 1024; dpu_payload_B 8 to 1048576" in text


def test_the_default_says_what_it_stands_for_and_what_it_borrows():
    text = text_of(pimfast.load("default"))
    assert "A typical machine on an SDK of 2023 or later" in text
    assert (
        "dpu_push_sg_to_dpu: latency_us formula that of dpu_push_to_dpu source borrowed from"
        in text
    )


def test_names_cannot_steer_the_terminal():
    assert platform_lines(platform_of("\x1b[2J", dpu_load="1"))[0] == r"Platform \x1b[2J"


def test_the_plot_shows_the_measured_calls_only(tmp_path):
    traces = pimfast.read_traces(write_csv(tmp_path / "calls.csv", push_rows()))
    pimfast.plot_platform(pimfast.load("default"), tmp_path / "fit.svg", traces)
    picture = (tmp_path / "fit.svg").read_text()
    assert "dpu_push_to_dpu memory=MRAM" in picture
    assert "512 DPUs" in picture
    assert "WRAM" not in picture


def test_measurements_of_other_calls_are_refused(tmp_path):
    traces = pimfast.read_traces(write_csv(tmp_path / "calls.csv", push_rows()))
    with pytest.raises(InputError, match="has none of the measured calls"):
        pimfast.plot_platform(platform_of("p", dpu_load="1"), tmp_path / "fit.svg", traces)
