import json

import pytest
from pytest import approx

import pimfast
from pimfast import Predictor
from tests.models import app_of, call, formula, synthetic_platform
from tests.place.applications import changing_database, vector_add, vector_add_us

TIMES = ("--cpu", "n / 100", "--kernel", "n / n_dpus")


@pytest.fixture
def place(cli, tmp_path):
    def run(*words, predictor=None):
        (predictor or vector_add())._model.nest.app.save(tmp_path / "app.json")
        synthetic_platform().save(tmp_path / "platform.json")
        return cli("place", tmp_path / "app.json", "--platform", tmp_path / "platform.json", *words)

    return run


def test_prints_the_decision_and_the_break_evens(place):
    done = place("n=64M", "n_dpus=64..1024:x2", *TIMES, "--cpu", "slow=n if n == n else 0")
    assert (done.status, done.err) == (0, "")
    assert "CPU (slow)" in done.out
    assert "PIM on 16 ranks (1024 DPUs) wins by a factor of 6.76: 94.67 ms against 640" in done.out
    assert "Break-even of n: PIM wins from 707,081 to 68,719,476,736" in done.out
    assert "Break-even of operations: PIM wins from 1 on" in done.out


def test_json(place):
    words = ("--format", "json", "--operations", "3", "--watts", "cpu=100,pim=50")
    found = json.loads(place("n=1k", "n_ranks=1", *TIMES, *words, "--break-even", "n=1..2k").out)
    assert found["pim"]["time_us"] == approx(vector_add_us(64, 1000, 1000 / 64, operations=3))
    assert (found["side"], found["cpu"][0]["energy_uJ"]) == ("cpu", 3000)
    assert found["includes_kernel_time"] is True
    assert [(b["value"], b["searched"]) for b in found["break_even"]] == [(None, [1, 2000])]


def test_sequence(place):
    words = ("n_elements=1M", "b_data_on_dpus=0", "b_changed=0", "--cpu", "1e5", "--kernel", "0")
    done = place(
        *words, "n_ranks=1", "--sequence", "e_op=select,insert", predictor=changing_database()
    )
    assert done.out.splitlines()[2].split()[-5:] == ["CPU", "102.06", "ms", "2.06", "ms"]
    assert "Cheapest: 1 of 2 operations on PIM on 1 rank" in done.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("axes", "texts"),
    [
        ((), ["consecutive operations", "break-even", "too close to call", "best number of ranks"]),
        (("n=1k..1T:log40", "n_dpus"), ["n_dpus", "PIM cannot run", "this workload"]),
    ],
)
def test_draws_the_map_and_the_breakdown(place, tmp_path, axes, texts):
    files = ("--map", tmp_path / "map.svg", "--plot", tmp_path / "calls.svg")
    assert place("n=1M", *TIMES, *files, *(f"--map-axis={axis}" for axis in axes)).status == 0
    for text in [*texts, "Kernel time is included (given)."]:
        assert f"<!-- {text} -->" in (tmp_path / "map.svg").read_text()
    assert "<!-- kernel @ app.c:2 -->" in (tmp_path / "calls.svg").read_text()


def test_many_calls_share_a_bar(tmp_path):
    model = app_of(*(call("dpu_copy_to", line, payload_B=f"{line} * n") for line in range(30)))
    breakdown = Predictor(model, synthetic_platform()).breakdown({"n": 100})
    breakdown.plot(tmp_path / "calls.svg")
    drawn = (tmp_path / "calls.svg").read_text()
    assert all(text in drawn for text in ("11 others", "132.0 µs (20%)", "app.c:11"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--cpu", "3"), "--cpu is given twice; tell them apart"),
        (("--kernel", "add=missing.csv"), "missing.csv"),
        (("--map-axis", "n"), "--map-axis needs a picture"),
        (("--map", "m.png", "--map-axis", "size"), "cannot vary 'size'"),
        (("--map", "m.png", "--map-axis", "n=1..1M"), "the limit is 250,000"),
        (("--break-even", "n=5"), "write the range like n=1k..1G"),
        (("--sequence", "n=1,2", "--operations", "2"), "--operations is for one workload"),
    ],
)
def test_refuses(place, words, message):
    done = place("n=1k", *TIMES, *words)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.slow
def test_a_map_shows_every_choice_that_it_makes(tmp_path):
    kernel = formula("n / n_dpus / min(n_tasklets, 11) + n_tasklets", "given")
    launch = call("dpu_launch", 1, "k", kernel, n_dpus="n_dpus")
    app = app_of(launch, parameters=("n_dpus", "n", "n_tasklets"))
    workload = {"n": 10**7, "n_tasklets": range(1, 25)}
    placement = pimfast.place(Predictor(app, synthetic_platform()), workload, cpu="n / 10")
    placement.plot_map(tmp_path / "map.png")
    placement.plot_map(tmp_path / "map.svg")
    drawn = (tmp_path / "map.svg").read_text()
    assert "<!-- best number of ranks, above n_tasklets -->" in drawn
    assert "<!-- 11 -->" in drawn
