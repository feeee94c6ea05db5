"""The traces here are written by plain Python programs, and their timings are synthetic."""

import json
import math

import pytest

from pimfast import InputError, Machine, validate
from tests.models import app_of, call, database, formula, loop, synthetic_platform, when

ALLOCATION = "[::] dpu_alloc_ranks @ app.c:10 | n_ranks={} | latency_us=0\n"


def database_log(*, dpus_per_rank=64, slowdown=0.0, kernel_us=500):
    """What tests.models.database describes, timed as the synthetic platform predicts."""
    lines = []

    def log(name, line, latency_us, size=None):
        sizes = f"dpu_payload_B={size} total_payload_B={size * n_dpus}" if size else ""
        arguments = f"n_dpus={n_dpus} n_ranks=0 memory=MRAM {sizes}"
        lines.append(
            f"[::] {name} @ app.c:{line} | {arguments} | latency_us={latency_us * slowdown}\n"
        )

    def push(direction, line, size):
        platform, sizes = synthetic_platform(), {"n_dpus": n_dpus, "dpu_payload_B": size}
        log(
            f"push_{direction}_dpu",
            line,
            platform.latency_us(f"push_{direction}_dpu", sizes)[0],
            size,
        )

    for n_ranks, n_elements in ((2, 50_000), (20, 7_000_001)):
        n_dpus = dpus_per_rank * n_ranks
        column_B = 8 * 64 * math.ceil(n_elements / n_dpus / 64)
        lines.append(ALLOCATION.format(n_ranks))
        for op, on_dpus in (("count", 0), ("select", 1), ("insert", 1)):
            marker = f"DB | {n_ranks=} {n_elements=} e_op={op} b_data_on_dpus={on_dpus}\n"
            lines.append(f"[>>] {marker}")
            if op != "insert":
                if not on_dpus:
                    push("to", 20, column_B)
                push("to", 30, 24)
                log("dpu_launch.scan", 31, 50 + 2 * n_ranks + kernel_us)
                push("from", *((40, 8) if op == "count" else (50, column_B)))
            lines.append(f"[<<] {marker}")
        log("dpu_free", 90, 10)
    return "".join(lines)


@pytest.fixture
def files(tmp_path):
    """Save a model and a log, and make a change to the model's text if one is given."""

    def save(app, log, change=("", "")):
        model, trace = tmp_path / "app.json", tmp_path / "test.log"
        app.save(model)
        assert change[0] in model.read_text()
        model.write_text(model.read_text().replace(*change, 1))
        trace.write_text(log)
        return model, trace

    return save


def failing(found):
    return [(a.site, a.argument) for a in found.arguments if not a.passed]


def test_a_right_model_passes(files, cli):
    paths = files(database(), database_log())
    found = validate(*paths)
    assert (found.passed, found.n_exact, found.exact_share, found.latency) == (True, 6, 1, None)
    assert {a.site for a in found.arguments} == {f"app.c:{n}" for n in (10, 20, 30, 31, 40, 50, 90)}
    done = cli("validate", *paths)
    assert done.status == 0
    assert done.out.startswith("Exact call sequences: 6 of 6 runs (100.0%).\n")
    assert done.out.endswith("no run was timed on hardware.\nPassed.\n")


@pytest.mark.parametrize(
    ("change", "wrong"),
    [
        (
            ("n_dpus), 64)", "n_dpus), 32)"),
            [("app.c:20", "dpu_payload_B"), ("app.c:20", "total_payload_B")],
        ),
        (('"n_ranks": "n_ranks"', '"n_ranks": "n_ranks + 1"'), [("app.c:10", "n_ranks")]),
    ],
)
def test_an_altered_size_is_traced_to_its_site(files, change, wrong):
    found = validate(*files(database(), database_log(), change))
    assert (bool(found), found.n_exact, failing(found)) == (False, 6, wrong)


def test_the_report_of_an_altered_size(files, cli):
    paths = files(database(), database_log(), ('"24"', '"30"'))
    done = cli("validate", *paths)
    assert done.status == 1
    assert (
        "FAILED: dpu_push_to_dpu @ app.c:30: dpu_payload_B is wrong in 4 of 4 calls; "
        f"the run at {paths[1]}:2 has 24, the model 30."
    ) in done.out
    assert cli("validate", *paths, "--max-error", "24%").status == 1
    assert cli("validate", *paths, "--max-error", "0.25").status == 0


def test_an_altered_guard_gives_the_first_diverging_call(files, cli):
    paths = files(database(), database_log(), ('e_op == \\"count\\"', "n_ranks < 9"))
    done = cli("validate", *paths, "--format", "json")
    report = json.loads(done.out)
    assert (done.status, report["passed"], report["n_exact"]) == (1, False, 4)
    assert [
        (d["line"], d["position"], d["traced"], d["predicted"]) for d in report["divergences"]
    ] == [
        (8, 3, "dpu_push_from_dpu @ app.c:50", "dpu_push_from_dpu @ app.c:40"),
        (17, 4, "dpu_push_from_dpu @ app.c:40", "dpu_push_from_dpu @ app.c:50"),
    ]
    assert (
        "call 3 of the region: traced dpu_push_from_dpu @ app.c:50" in cli("validate", *paths).out
    )
    assert validate(*paths, min_exact=0.6).passed


def test_an_altered_teardown_is_found(files):
    [wrong] = validate(*files(database(), database_log(), ("app.c:90", "app.c:91"))).divergences
    assert (wrong.part, wrong.traced) == ("teardown", "dpu_free @ app.c:90")


def test_the_machine_decides_the_sizes(files):
    paths = files(database(), database_log(dpus_per_rank=60))
    assert ("app.c:31", "n_dpus") in failing(validate(*paths))
    assert validate(*paths, machine=Machine([60] * 20)).passed


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("=insert", "=delete"), "the model never saw e_op='delete'"),
        (("n_elements=", "n="), "the run does not log n_elements"),
        (("=50000", "=many"), "n_elements is 'many'"),
        (("] DB", "] DB2"), "the model has no region 'DB2'"),
    ],
)
def test_a_run_that_cannot_be_predicted_is_wrong(files, change, reason):
    found = validate(*files(database(), database_log(slowdown=1).replace(*change)))
    assert not found.passed
    assert reason in found.divergences[0].reason


def copies_log(sizes_by_n):
    return "".join(
        f"[>>] APP | n={n}\n"
        + "".join(f"[::] dpu_copy_to @ app.c:1 | payload_B={size} |\n" for size in sizes)
        + f"[::] dpu_launch @ app.c:2 | |\n[<<] APP | n={n}\n"
        for n, sizes in sizes_by_n.items()
    )


def copies(count, size):
    return app_of(loop("i", count, call("dpu_copy_to", 1, payload_B=size)), call("dpu_launch", 2))


@pytest.mark.parametrize(
    ("count", "position", "traced"), [("n - 1", 3, "copy_to"), ("n + 1", 4, "launch")]
)
def test_an_altered_loop_count(files, count, position, traced):
    [wrong] = validate(*files(copies(count, 8), copies_log({3: [8] * 3}))).divergences
    assert wrong.position == position
    assert wrong.traced.startswith(f"dpu_{traced}")


@pytest.mark.parametrize(("stated", "passed"), [(0.05, True), (0.04, False), (None, True)])
def test_an_approximate_size_is_judged_by_its_stated_error(files, stated, passed):
    app = copies("n", formula(1100, "fitted", error=stated))
    [size] = validate(*files(app, copies_log({3: [1000, 1100, 2200]}))).arguments
    assert (size.approximate, size.n_exact, size.max_error, size.passed) == (True, 1, 0.5, passed)
    assert size.median_error == pytest.approx(0.1)


@pytest.mark.parametrize("stated", [60, None])
def test_an_estimate_that_is_far_off_fails_whatever_it_declared(files, cli, stated):
    paths = files(copies("n", formula(61_000, "fitted", error=stated)), copies_log({2: [1000] * 2}))
    done = cli("validate", *paths)
    assert done.status == 1
    assert done.out.startswith("FAILED: ")
    assert "6000.0%" in done.out.splitlines()[0]


def test_an_approximate_count_is_judged_by_its_stated_error(files):
    log = copies_log({10: [8] * 11, 20: [8] * 20, 30: [8] * 28})
    found = validate(*files(copies(formula("n", "fitted", error=0.05), 8), log))
    assert (found.passed, found.n_exact, found.n_approximate) == (True, 1, 2)
    found = validate(*files(copies(formula("2 * n", "fitted", error=0.05), 16), log))
    assert failing(found) == [("app.c:1", "count"), ("app.c:1", "payload_B")]


def test_an_uncertain_branch_excuses_only_its_own_calls(files):
    maybe = when(formula(0.4, "fitted"), call("dpu_copy_to", 1, payload_B=8))
    log = copies_log({1: [8], 2: []})
    assert validate(*files(app_of(maybe, call("dpu_launch", 2)), log)).passed
    found = validate(*files(app_of(maybe, call("dpu_launch", 3)), log))
    assert [wrong.position for wrong in found.divergences] == [2, 1]


def test_only_the_last_repetition_counts(files):
    app = app_of(call("dpu_load", 1), repeated=(call("dpu_launch", 2),))
    repetitions = "[--] APP | n=1\n[::] warm_up | |\n[--] APP | n=1\n[::] dpu_launch | |\n"
    assert validate(*files(app, f"[>>] APP | n=1\n[::] load | |\n{repetitions}[<<] APP | n=1\n"))


@pytest.mark.parametrize("kernel_time", [None, formula(500)])
def test_latency_on_slower_hardware(files, kernel_time):
    paths = files(database(kernel_time), database_log(slowdown=1.25))
    found = validate(*paths, platform=synthetic_platform(), max_latency_error=0.19)
    assert found.failures == ("the median latency error is 20.0%, above the allowed 19.0%",)
    latency = found.latency
    assert (latency.n_runs, latency.includes_kernel_time) == (4, bool(kernel_time))
    assert latency.max_error == pytest.approx(0.2)
    assert [site.median_error for site in latency.sites] == pytest.approx(
        [0.2] * (4 + bool(kernel_time))
    )


def test_the_report_of_latency(files, cli, tmp_path):
    synthetic_platform().save(platform := tmp_path / "platform.json")
    done = cli("validate", *files(database(), database_log(slowdown=2)), "--platform", platform)
    assert done.status == 0
    assert "Latency of 4 runs on synthetic: median error 50.0%, greatest 50.0%." in done.out
    assert "Latency leaves out launches: the model lacks their kernel time." in done.out


def test_simulated_timings_are_never_compared(files):
    paths = files(database(), "[##] pimfast | backend=simulator\n" + database_log(slowdown=1))
    assert validate(*paths).latency is None
    with pytest.raises(InputError, match="no run was timed on hardware"):
        validate(*paths, max_latency_error=0.1)


def test_bad_input(files, cli):
    model, trace = files(database(), ALLOCATION.format(1))
    for options, message in (
        ((), "the traces hold no closed run"),
        (("--min-exact", "95"), "min_exact is 95; give a share from 0 to 1"),
        (("--max-error", "nan"), "--max-error: expected a share"),
        (("--max-error", "some"), "expected a share like 0.1 or 10%"),
    ):
        done = cli("validate", model, trace, *options)
        assert done.status == 2
        assert message in done.err
