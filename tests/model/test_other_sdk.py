"""The generic stages work from a description alone: here that of an SDK without units or groups."""

import pytest

import pimfast
from pimfast._api.reading import read_api
from pimfast._parse.logs import as_traces

TOY = read_api(
    """
    name = "toy"
    calls = {acquire = ["toyMalloc"], launch = "toyLaunch", release = "toyFree", wait = "toySync"}
    arguments = {unit_bytes = "payload_B"}
    """,
    "toy.toml",
)


def run_of(n):
    """One run, with synthetic timings."""
    lines = [
        f"[>>] SUM | n={n}",
        "[::] toyMalloc @ a.c:1 | | latency_us=100",
        f"[::] toyCopy @ a.c:2 | payload_B={4 * n} | latency_us={10 + 4 * n / 1000}",
        f"[::] toyLaunch.empty @ a.c:3 | n_blocks={-(-n // 256)} | latency_us=5",
        "[::] toyFree @ a.c:4 | | latency_us=20",
        f"[<<] SUM | n={n}",
    ]
    return "".join(f"{line}\n" for line in lines)


def traces_of(path, sizes):
    path.write_text("".join(map(run_of, sizes)))
    return as_traces(path, api=TOY)


@pytest.mark.slow
def test_learning_calibrating_predicting_and_placing(tmp_path):
    traces = traces_of(tmp_path / "small.log", [3**power + power for power in range(2, 14)])
    app, platform = pimfast.learn(traces), pimfast.calibrate(traces)
    assert "n_blocks = ceil(n / 256)" in pimfast.explain(app)
    assert pimfast.validate(app, traces_of(tmp_path / "large.log", [10**8 + 1]), platform=platform)

    predictor = pimfast.Predictor(app, platform)
    assert not predictor.includes_kernel_time
    assert predictor.predict_one({"n": 10**8}) == pytest.approx(135 + 400_000, rel=1e-4)
    assert predictor.sweep({"n": range(5, 100)}).best()["n"] == 5
    placement = pimfast.place(predictor, {"n": 10**8}, cpu="n / 100", kernel="n / 1000")
    assert placement.break_even("n").value == pytest.approx(135 / 0.005, rel=0.01)

    pimfast.plot_platform(platform, tmp_path / "fit.svg", traces)
    texts = [pimfast.explain(app, format="dot"), pimfast.explain(platform), str(placement)]
    texts += [
        str(pimfast.diff(platform, platform)),
        *pimfast.list_calls(app, {"n": 9}, platform=platform),
    ]
    assert "toyCopy @ a.c:2 | payload_B=36 | latency_us=10.036" in texts[-4]
    assert not [text for text in texts if "dpu" in text.lower()]


def test_a_description_with_a_misspelt_key_is_refused():
    with pytest.raises(pimfast.InputError, match=r"toy.toml: calls: unknown key 'lanch'; did you"):
        read_api('name = "toy"\ncalls = {lanch = "go"}', "toy.toml")
