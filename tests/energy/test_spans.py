"""Reading a log's kernels and nested regions. The readings are synthetic."""

import pytest

import pimfast


def span(label, start_ms, duration_ms, kind="kernel", depth=0, thread=1, degrees=40):
    """The device draws 400 W throughout, and its counter moves every 100 ms."""
    before_uJ, after_uJ = (ms // 100 * 40_000_000 for ms in (start_ms, start_ms + duration_ms))
    return (
        f"[==] {label} | e_span={kind} depth={depth} thread={thread} | start_us={start_ms * 1000} "
        f"start_energy_uJ={before_uJ} duration_us={duration_ms * 1000} "
        f"energy_uJ={after_uJ - before_uJ} resolution_ms=100 temperature_C={degrees}\n"
    )


def run(*spans, pairs="n=1"):
    return f"[>>] app | {pairs}\n[::] launch | |\n{''.join(spans)}[<<] app | {pairs}\n"


@pytest.fixture
def read(tmp_path):
    def profile(text):
        (tmp_path / "run.log").write_bytes(text.encode())
        return pimfast.read_energy(tmp_path / "run.log")

    return profile


def test_repetitions_in_a_row_are_one_reading(read):
    repeats = (span("axpy", 10 * turn, 9, degrees=40 + turn % 2 * 2) for turn in range(101))
    (axpy,) = read(run(*repeats)).regions
    assert (axpy.readings, axpy.duration_s, axpy.resolved) == (1, pytest.approx(0.009), True)
    assert axpy.energy_J == pytest.approx(400 * 0.009, rel=0.01)
    # One period, and a hundred gaps of 1 ms.
    assert axpy.uncertainty == pytest.approx(200 / 909)
    assert (axpy.temperature_C, axpy.temperature_deviation_C) == pytest.approx((41, 1), abs=0.02)


@pytest.mark.parametrize(
    "spans",
    [
        [span("ab"[turn % 2], 10 * turn, 10) for turn in range(100)],
        [span("a", 10 * turn, 5) for turn in range(100)],
        [span("a", 200 * turn, 90) for turn in range(10)],
        [span("a", 60 * turn, 60, thread=turn) for turn in range(10)],
    ],
    ids=["alternating", "sparse", "paused", "threads"],
)
def test_other_short_kernels_are_marked(read, spans):
    assert {region.resolved for region in read(run(*spans)).regions} == {False}


def test_a_repeated_region_resolves_what_alternates_within_it(read):
    steps = (
        span("a", t, 4, depth=1) + span("b", t + 4, 6, depth=1) + span("step", t, 10, "region")
        for t in range(0, 1000, 10)
    )
    found = {r.name: r.energy_J for r in read(run(*steps)).regions if r.resolved}
    assert found == {"step": pytest.approx(4)}


def test_arrows_join_kernels_and_regions_of_one_depth(read):
    kernels = span("a", 0, 200, depth=1), span("blink", 200, 1, depth=1), span("b", 201, 200)
    regions = span("first", 0, 201, "region"), span("second", 500, 200, "region")
    profile = read(run(*kernels, *regions))
    names = [region.name for region in profile.regions]
    arrows = {(names[a], names[b], adjacent) for a, b, adjacent in profile._transitions()}
    assert arrows == {("a", "b", False), ("first", "second", True)}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r"),
        lambda text: "".join(f"12:00 \x1b[1m{line}\x1b[0m\r\n" for line in text.splitlines()),
    ],
    ids=["plain", "returns", "decorated"],
)
def test_a_span_has_the_variant_of_its_run(read, saved):
    killed = "[>>] app | precision=FP16\n" + span("a", 0, 100)
    single, double = (run(span("a", 0, 10 * n), pairs=f"precision=FP{n}") for n in (32, 64))
    with pytest.warns(pimfast.PimfastWarning, match="never closes"):
        regions = read(saved(killed + single + span("tidy", 400, 100) + double)).regions
    found = [(region.name, region.variant, region.duration_s) for region in regions]
    assert found == [("tidy", "", pytest.approx(0.1)), ("a", "FP32", 0.32), ("a", "FP64", 0.64)]


def test_a_damaged_span(read):
    with pytest.raises(pimfast.InputError, match=r"run.log:3: expected duration_us=NUMBER, got 'x"):
        read(run(span("a", 0, 1).replace("duration_us=", "duration_us=x")))
