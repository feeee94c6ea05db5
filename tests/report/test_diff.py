import json
import re

import pytest

from tests.calibrate.synthetic import platform_of, small_app
from tests.models import database


@pytest.fixture
def diff(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    common = {"dpu_push_to_dpu": "10 + dpu_payload_B", "dpu_push_from_dpu": "5"}
    platform_of("old", dpu_launch="50", dpu_free="1", **common).save("old.json")
    platform_of("new", dpu_launch="50 * n_ranks", **common).save("new.json")
    small_app().save("app.json")
    return lambda *words: cli("diff", "old.json", "new.json", *words)


def test_the_table_says_where_a_call_differs(diff, tmp_path):
    out = diff("--plot", "diff.svg").out
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert "dpu_launch 4.00 1.00 64 DPUs 16.00 1024 DPUs" in rows
    assert "dpu_push_to_dpu 1.00" in rows
    assert "Only old has dpu_free." in rows
    picture = (tmp_path / "diff.svg").read_text()
    assert "dpu_launch" in picture
    assert "dpu_push_to_dpu" not in picture


def test_an_application_is_compared_site_by_site(diff, tmp_path):
    words = ["--app", "app.json", "n_dpus=256", "n_rows=5", "--format", "json", "--plot", "app.svg"]
    document = json.loads(diff(*words).out)
    assert [(row["call"], row["first"], row["second"]) for row in document["calls"]] == [
        ("dpu_push_to_dpu", 150, 150),
        ("dpu_launch.sum", 50, 200),
        ("dpu_push_from_dpu", 5, 5),
        ("total", 205, 355),
    ]
    assert "not included" in document["notes"][0]
    assert "4.00 x" in (tmp_path / "app.svg").read_text()


def test_set_up_is_compared_too(cli, tmp_path):
    database().save(app := tmp_path / "db.json")
    workload = ["n_ranks=8", "n_elements=1e7", "e_op=count", "b_data_on_dpus=0"]
    printed = cli("diff", "default", "sdk-2022", "--app", app, *workload).out
    assert re.search(r"Set-up, paid once .*: [\d.]+ ms on default, [\d.]+ ms on sdk-2022", printed)


def test_the_heading_is_plain(diff):
    assert diff().out.splitlines()[0].endswith("where both were fitted")


def test_csv(diff):
    assert "dpu_launch,,1.0,4.0,16.0,False" in diff("--format", "csv").out


@pytest.mark.parametrize(
    ("words", "message"),
    [(["n_dpus=1"], "add --app MODEL"), (["--metric", "energy_uJ"], "has no metric 'energy_uJ'")],
)
def test_bad_usage(diff, words, message):
    finished = diff(*words)
    assert (finished.status, message in finished.err) == (2, True)
