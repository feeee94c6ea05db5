import _thread
import json
import threading

import pandas as pd
import pyarrow.parquet
import pytest

from pimfast._io import progress
from pimfast._model.notation import parse_axis
from pimfast._sweep import sweep
from tests.models import database, synthetic_platform
from tests.sweep.grids import DATABASE, GRID, UNPRUNABLE, every_point, ranked, records

ENDLESS = GRID | {"n_elements": range(10**11)}
WORDS = ("n_ranks=1..4", "n_elements=1Mi..4Mi:x2", "e_op=count,select", "b_data_on_dpus=0")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(sweep, "ROWS_PER_CHUNK", 500)


def test_full_results_equal_predictions(tmp_path):
    found = DATABASE.sweep(GRID, where="b_data_on_dpus == 0")
    expected = records(every_point(DATABASE, GRID).query("b_data_on_dpus == 0"))
    found.save(tmp_path / "all.csv")
    found.save(tmp_path / "all.parquet")
    assert records(found.to_pandas()) == expected
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "all.csv"), pd.DataFrame(expected), rtol=1e-14
    )
    assert records(pd.read_parquet(tmp_path / "all.parquet")) == expected
    metadata = pyarrow.parquet.read_schema(tmp_path / "all.parquet").metadata
    assert metadata[b"notes"].startswith(b"Kernel time is not included. Not confirmed")
    assert found.to_pandas().attrs["includes_kernel_time"] == 0


def test_xarray_has_nan_where_a_point_is_skipped():
    grid = GRID | {"e_op": "count"}
    array = DATABASE.sweep(grid).to_xarray()
    assert array.dims == ("b_data_on_dpus", "n_ranks", "n_elements") and array.e_op == "count"
    assert array.sel(n_ranks=41).isnull().all()
    assert array.to_series().dropna().tolist() == every_point(DATABASE, grid).latency_us.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, "old.csv", "old.parquet"])
def test_ctrl_c_stops_a_sweep_and_leaves_the_old_file(tmp_path, name, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    old = tmp_path / (name or "unused")
    old.write_text("old")
    endless = DATABASE.sweep(ENDLESS, minimise=UNPRUNABLE, threads=2, progress=True)
    threading.Timer(1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless.save(old) if name else endless.best()
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(old, "old")]
    assert "/3.60T" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2k,64Mi", [1, 2000, 2**26]),
        ("1..4", [1, 2, 3, 4]),
        ("0..1Ki:500", [0, 500, 1000]),
        ("0..0.3:0.1", [0, 0.1, 0.2, 0.3]),
        ("2^10..2^12:x2", [1024, 2048, 4096]),
        ("1..1e4:log3", [1, 100, 10000]),
    ],
)
def test_notation(text, values):
    assert list(parse_axis("n", text)) == values


@pytest.fixture
def command(cli, tmp_path):
    database().save(tmp_path / "app.json")
    synthetic_platform().save(tmp_path / "platform.json")
    files = tmp_path / "app.json", "--platform", tmp_path / "platform.json"
    return lambda *words: cli("sweep", *files, *words)


@pytest.mark.slow
def test_command(command, tmp_path):
    grid = {name: parse_axis(name, text) for name, text in (word.split("=") for word in WORDS)}
    frame = every_point(DATABASE, grid)
    lines = command(*WORDS).out.splitlines()
    assert lines[1].split()[:3] == ["4", "1,048,576", "count"]
    assert lines[3:5] == ["Searched 24 points.", "Kernel time is not included."]
    found = json.loads(command(*WORDS, "--top", "3", "--where", "n_ranks < 3", "--format=json").out)
    assert found["configurations"] == records(ranked(frame[frame.n_ranks < 3], "latency_us")[:3])
    assert len(command(*WORDS, "--pareto", "n_ranks", "--format=csv").out.splitlines()) == 5
    for words, n_rows in (((), 24), (("--best-per", "e_op,n_elements"), 6)):
        done = command(*WORDS, *words, "-o", tmp_path / "out.parquet")
        assert (done.out, done.err.splitlines()[0]) == ("", "Kernel time is not included.")
        assert len(pd.read_parquet(tmp_path / "out.parquet")) == n_rows


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("n_tasklets=4..1",), "n_tasklets=4..1: a range must rise"),
        (("n_tasklets=1..x",), "n_tasklets=1..x: 'x' is not a number"),
        (("n_tasklets=1..1e15",), "the limit is 10,000,000,000,000"),
        (("-o", "out.xlsx"), "end the name in .csv or .parquet"),
        (("--best-per", "ranks"), "the sweep has no axis 'ranks'; did you mean 'n_ranks'?"),
    ],
)
def test_command_refuses(command, words, message):
    done = command(*WORDS, *words)
    assert done.status == 2 and message in done.err
