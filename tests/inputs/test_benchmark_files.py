"""The files of benchmark programs, as measurements.

The samples were saved by Google Benchmark 1.7, hyperfine 1.15 and pytest-benchmark. Their hosts'
descriptions are shortened. One size of each of the first two failed on purpose.
"""

import gzip
import json
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pytest

import pimfast
from pimfast import InputError, PimfastWarning
from pimfast._parse.benchmarks import Benchmark, as_calls, read_benchmarks
from tests.models import app_of, call

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")

SAMPLES = Path(__file__).parent / "samples"


def document(name):
    return json.loads((SAMPLES / name).read_text())


def measured():
    """Return each sample's file, call, parameter, largest size, and time there in microseconds."""
    runs = document("google-benchmark.json")["benchmarks"]
    google_us = median(run["real_time"] for run in runs if run["name"] == "BM_sum/65536")
    hyperfine_us = 1e6 * document("hyperfine.json")["results"][3]["median"]
    pytest_us = 1e6 * document("pytest-benchmark.json")["benchmarks"][2]["stats"]["median"]
    return [
        ("google-benchmark.json", "BM_sum", "arg0", 65536, google_us),
        ("hyperfine.json", "head_c_dev_zero", "n", 64e6, hyperfine_us),
        ("hyperfine.csv", "head_c_dev_zero", "n", 64e6, hyperfine_us),
        ("pytest-benchmark.json", "test_sum", "n", 1e5, pytest_us),
    ]


def cpu_options(source, parameters=("n_rows",), **workload):
    app = app_of(call("dpu_launch", 1, n_dpus="64"), parameters=parameters)
    return pimfast.place(app, workload, cpu=source, kernel=1).cpu


def read(content):
    data = json.dumps(content).encode()
    return read_benchmarks(data, [data], "file.json")


@pytest.mark.parametrize(("file", "name", "key", "size", "time_us"), measured())
def test_both_doors_read_a_file_as_it_was_saved(file, name, key, size, time_us):
    assert pimfast.calibrate(SAMPLES / file).latency_us(name, {key: size}) == pytest.approx(
        time_us, rel=0.15
    )
    (option,) = cpu_options(str(SAMPLES / file), n_rows=size)
    assert option.time_us == pytest.approx(time_us, rel=0.15)


def test_a_compressed_file_in_utf_16_reads_alike(tmp_path):
    plain, packed = SAMPLES / "hyperfine.json", tmp_path / "times.gz"
    packed.write_bytes(gzip.compress(plain.read_text().encode("utf-16")))
    assert cpu_options(packed, n_rows=1e7) == cpu_options(plain, n_rows=1e7)


@pytest.mark.parametrize(("file", "n_runs"), [("google-benchmark.json", 2), ("hyperfine.json", 3)])
def test_failed_runs_are_left_out(file, n_runs):
    with pytest.warns(PimfastWarning, match=f"left out {n_runs} runs that failed"):
        pimfast.read_traces(SAMPLES / file)


def test_a_time_of_zero_is_a_failed_run():
    n = np.repeat([1000, 2000, 4000, 8000], 3)
    times = pd.DataFrame({"n_rows": n, "cpu_us": n * np.tile([0, 0, 0.5], 4)})
    with pytest.warns(PimfastWarning, match="left out 8 times of 0"):
        assert cpu_options(times, n_rows=6000)[0].time_us == pytest.approx(3000)


def test_the_parts_of_a_name_become_parameters():
    name = "BM_sort<int>/random/1k/keys:2/8/real_time/threads:4"
    runs = [
        {"name": f"{name}_{how}", "real_time": t}
        for how, t in (("mean", 9e3), ("median", 7e3), ("stddev", 1))
    ]
    parameters = {"arg0": 1024, "keys": 2, "arg1": 8, "n_threads": 4}
    assert read({"benchmarks": runs}) == [("BM_sort<int>/random", parameters, [7])]


def test_a_constant_that_equals_a_parameter_makes_no_second_command():
    runs = [
        {"command": f"sort -k 2 {n}", "times": [1], "parameters": {"n": str(n)}} for n in (1, 2, 3)
    ]
    assert {benchmark.name for benchmark in read({"results": runs})} == {"sort -k 2 {n}"}


def test_each_benchmark_and_number_of_threads_is_a_way_to_use_the_cpu(tmp_path):
    runs = [
        {"name": f"{name}/{n}/threads:{threads}", "real_time": slope * n / threads}
        for name, slope in (("BM_plain", 4000), ("BM_simd", 1000))
        for n in (10, 100, 1000)
        for threads in (1, 2)
    ]
    (tmp_path / "cpu.json").write_text(json.dumps({"benchmarks": runs}))
    times_us = [option.time_us for option in cpu_options(tmp_path / "cpu.json", n_rows=500)]
    assert times_us == pytest.approx([250, 500, 1000, 2000])


def test_a_size_that_could_be_either_of_two_is_given_in_the_workload():
    file, sizes = SAMPLES / "google-benchmark.json", ("rows", "columns")
    with pytest.raises(InputError, match=r"differ in arg0.*add arg0=VALUE.*columns, rows"):
        cpu_options(file, sizes, rows=1, columns=1)
    (option,) = cpu_options(file, sizes, rows=1, columns=1, arg0=65536)
    assert option.time_us == pytest.approx(measured()[0][-1], rel=0.15)


@pytest.mark.parametrize(
    ("text", "seems"),
    [
        ('{"runs": [{"time": 3}]}', "the JSON of another program"),
        ("Benchmark 1: ls\n  Time (mean ± σ):  1 ms\n", "what hyperfine prints"),  # noqa: RUF001
        (
            "Benchmark      Time      CPU   Iterations\nBM_a/8   3 ns  3 ns  9\n",
            "what Google Benchmark prints",
        ),
        ("name,iterations,real_time,cpu_time\nBM_a/8,9,3,3\n", "Google Benchmark's CSV"),
        ("size,speed\n1,2\n", "a table with other columns"),
    ],
)
def test_a_file_that_cannot_be_read_is_told_for_what_it_seems(text, seems, tmp_path):
    (file := tmp_path / "times.txt").write_text(text)
    for door in (pimfast.calibrate, lambda path: cpu_options(path, n_rows=1)):
        with pytest.raises(InputError, match=f"seems to be {seems}.*JSON of Google Benchmark"):
            door(file)


def test_hyperfines_table_survives_a_spreadsheet(tmp_path):
    table = pd.read_csv(SAMPLES / "hyperfine.csv").iloc[:, ::-1].astype({"parameter_n": float})
    table.rename(columns=str.upper).to_csv(
        tmp_path / "times.csv", sep=";", decimal=",", index=False
    )
    saved, original = (
        pimfast.calibrate(f) for f in (tmp_path / "times.csv", SAMPLES / "hyperfine.csv")
    )
    asked = "head_c_dev_zero", {"n": 1e7}
    assert saved.latency_us(*asked) == pytest.approx(original.latency_us(*asked))


def test_a_benchmark_is_drawn_over_its_parameter(tmp_path):
    file = SAMPLES / "google-benchmark.json"
    pimfast.plot_platform(pimfast.calibrate(file), tmp_path / "fit.svg", measurements=file)
    assert "arg0" in (tmp_path / "fit.svg").read_text()


@pytest.mark.parametrize("printed", ['{"results": [1, 2]}', "command mean stddev"])
def test_a_log_in_which_the_program_printed_such_text_stays_a_log(printed, tmp_path):
    run = "[>>] R | n=1\n[::] dpu_launch @ a.c:1 | n_dpus=1 | latency_us=9\n[<<] R | n=1\n"
    (tmp_path / "run.log").write_text(f"{printed}\n{run}")
    traces = pimfast.read_traces(tmp_path / "run.log")
    assert (traces.api.name, len(traces.runs)) == ("upmem", 1)


def test_names_that_differ_only_in_punctuation_stay_apart():
    benchmarks = [Benchmark(name, {}, [1]) for name in ("a<b>", "a_b_2", "a/b", "a.b")]
    assert [call for call, _ in as_calls(benchmarks)] == ["a_b", "a_b_2", "a_b_3", "a_b_4"]
