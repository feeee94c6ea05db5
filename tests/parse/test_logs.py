"""The grammar of logs."""

import lzma
import math
import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pimfast import InputError, PimfastWarning, read_traces
from pimfast._parse.logs import as_traces
from pimfast._parse.traces import Site, on_hardware
from tests.parse.views import calls_of, contents_of, runs_of

pytestmark = pytest.mark.filterwarnings("error")

CALL = "[::] dpu_launch @ a.c:1 | n_dpus=4 | latency_us=2.5\n"


def run(n, body=CALL, name="A"):
    return f"[>>] {name} | n={n}\n{body}[<<] {name} | n={n}\n"


def test_equal_calls_share_an_event(save):
    traces = read_traces(save(CALL * 3 + CALL.replace("=4", "=8") + CALL.replace("2.5", "7")))
    assert traces.call_events.tolist() == [0, 0, 0, 1, 0]
    assert traces.arguments["n_dpus"].tolist() == [4, 8]
    assert traces.measurements["latency_us"].tolist() == [2.5, 2.5, 2.5, 2.5, 7]
    assert repr(traces) == "<Traces: 0 runs, 5 calls, 1 sites>"


def test_spellings_of_a_call_are_one_site(save):
    traces = read_traces(
        save(
            "[::] launch.count @ a.c:1 | n_dpus=0 n_ranks=2 |\n"
            "[::] dpu_launch  @a.c:1| e_kernel=count n_ranks=0 |\n"
            "[::] dpu_launch @ a.c:1 | e_kernel=select |\n"
            "[::] push_to_dpu | |\n"
        )
    )
    assert traces.sites == (
        Site("dpu_launch", "count", "a.c:1"),
        Site("dpu_launch", "select", "a.c:1"),
        Site("dpu_push_to_dpu", "", ""),
    )
    assert [arguments for _, arguments, _ in calls_of(traces)] == [{"n_ranks": 2}, {}, {}, {}]


def test_times_become_microseconds(save):
    times = ["latency_ns=1500", "latency_ms=2", "latency_s=0.5", "latency_ms=1 latency_us=3", ""]
    traces = read_traces(save("".join(f"[::] f | | {time}\n" for time in times)))
    assert list(traces.measurements) == ["latency_us"]
    assert traces.measurements["latency_us"][:4].tolist() == [1.5, 2000, 500_000, 3]
    assert math.isnan(traces.measurements["latency_us"][4])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("007", 7),
        ("1e3", 1000),
        ("+5", 5),
        ("-2.5", -2.5),
        (".5", 0.5),
        ("inf", math.inf),
        ("9007199254740991", 2**53 - 1),
        ("0.12345678901234567891", 0.12345678901234567891),
        ("0x10", "0x10"),
        ("größe", "größe"),
        ("nan", None),
        ("-nan", None),
        ("", None),
    ],
)
def test_values(save, text, value):
    # The second line takes the fast path, which expects the keys of the first.
    traces = read_traces(save(f"[::] f | x={text} y=1 |\n" * 2 + run(text, "")))
    assert [arguments.get("x") for _, arguments, _ in calls_of(traces)] == [value, value]
    assert repr(traces.runs[0].workload.get("n")) == repr(value)


def test_numbers_among_words_become_words(save):
    traces = read_traces(save("[::] f | x=b |\n[::] f | x=10 |\n[::] f | |\n[::] f | x=a |\n"))
    assert traces.arguments["x"].words == ("10", "a", "b")
    assert traces.arguments["x"].tolist() == ["b", "10", None, "a"]


def test_a_region_with_repetitions_between_set_up_and_teardown(save):
    path = save(
        f"{CALL}[>>] A | n=1 s=0\n{CALL}[--] A | n=2 k=3\n{CALL}[--] A | n=2 k=3\n{CALL}"
        f"[<<] A | s=1 z=w | energy_uJ=9.5 latency_ms=1\n{CALL * 2}{run(5, '', 'B')}{CALL}"
    )
    first, second = read_traces(path).runs
    assert first.workload == {"n": 1, "s": 0, "k": 3, "z": "w"}
    assert first.closing == {"s": 1, "z": "w"}
    assert first.measurements == {"energy_uJ": 9.5, "latency_us": 1000}
    assert (first.gap_start, first.start, first.stop, first.gap_stop) == (0, 1, 4, 6)
    assert (first.repetition_starts, first.file, first.line) == ((2, 3), str(path), 2)
    assert (second.gap_start, second.start, second.stop, second.gap_stop) == (4, 6, 6, 7)


def test_gaps_and_backends_end_with_their_file(save):
    simulator, hardware = (f"[##] pimfast | backend={b}\n" for b in ("simulator", "hardware"))
    first = save(CALL + simulator + run(1) + hardware + CALL + simulator + CALL, "1.log")
    traces = read_traces([first, save(CALL + run(2), "2.log")])
    assert on_hardware(traces).tolist() == [True, False, True, False, True, True]
    assert [(run.gap_start, run.gap_stop) for run in traces.runs[:]] == [(0, 4), (4, 6)]


def test_program_output_that_resembles_marks_is_skipped(save):
    noise = "listening on [::]:80 | ok\n[::]:22\nprogress [--] 0%\n[##] 50% | done\n[INFO] a | b\n"
    noise += "[>>] Reading File...\n"
    assert contents_of(read_traces(save(run(1, noise + CALL), "noisy.log"))) == contents_of(
        read_traces(save(run(1)))
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("[::] f | n_ranks | t=1", 'expected key=value, got "n_ranks"; was the line cut short?'),
        ("[::] f | a=b=c | t=1", 'expected key=value, got "a=b=c"; give each value one key'),
        ("[::] f | n=1", 'expected a second "|" after the arguments'),
        ("12:00 [::] dpu_load @ a.c", 'expected "|" after "dpu_load @ a.c"'),
        ("[::] f | | t=1 | x", 'one "|" too many, at "| x"'),
        ("[::] @ a.c:1 | |", "the name is missing"),
        ("[::] f | | latency_us=1,5", 'latency_us must be a number, got "1,5"'),
        ("[::] f | n_dpus=\x07many |", 'n_dpus must be a number, got "?many"'),
        ("[--] A n=1", 'expected "|" after "A n=1"'),
        ("[--] B | n=1", 'the marker names "B", but line 1 opened "A"'),
        ("[##] pimfast | backend=fpga", "expected backend=simulator or backend=hardware"),
    ],
)
def test_a_malformed_line_is_an_error(save, line, cause):
    path = save(run(1, f"{CALL}{line}\n{CALL}"))
    with pytest.raises(InputError, match=re.escape(f"{path}:3: {cause}")):
        read_traces(path)


@pytest.mark.parametrize("before", ["", "[>>] A | n=1\n"])
def test_a_malformed_line_is_an_error_without_any_closed_run(save, before):
    with pytest.raises(InputError, match="expected key=value"):
        read_traces(save(f"{before}[::] f | n |\n"))


def test_a_benchmarks_totals_are_not_calls_of_its_regions(save):
    totals = "[::] VA-UPMEM | n_dpus=4 | rate=9\n[::] SpMV CPU | n_threads=1 | rate=2\n"
    with pytest.warns(PimfastWarning, match=':3: "VA-UPMEM" has no site') as caught:
        traces = read_traces(save(run(1, CALL + totals) + totals))
    assert len(caught) == 1
    assert contents_of(traces) == contents_of(read_traces(save(run(1))))
    assert len(read_traces(save(totals)).call_events) == 2


def test_a_repeated_key_warns(save):
    with pytest.warns(PimfastWarning, match=':2: "n" has two values; the last one is used'):
        traces = read_traces(save("[::] f | n=2 n=2 |\n[::] f | n=1 n=2 |\n"))
    assert traces.arguments["n"].tolist() == [2]


@pytest.mark.parametrize("sequel", ["", "Killed\n", "\n"])
def test_a_run_killed_at_any_byte_leaves_the_others_whole(save, sequel):
    killed = run(2048, "[::] dpu_load @ b.c:77 | n_dpus=64 e_kind=x | latency_us=123.5\n")
    expected = contents_of(read_traces(save(run(1) + run(3))))
    for cut in range(killed.index("\n") + 1, killed.rindex("|")):
        with pytest.warns(PimfastWarning, match=':4: a run of "A" never closes, and is left out'):
            traces = read_traces(save(run(1) + killed[:cut] + sequel + run(3)))
        assert contents_of(traces) == expected, killed[:cut]
        assert (len(traces.sites), list(traces.arguments)) == (1, ["n_dpus"])


def test_a_log_cut_at_any_byte_warns_and_keeps_the_closed_runs(save):
    killed = run(2048)
    for cut in range(len("[>>]"), len(killed) - 1):
        with pytest.warns(PimfastWarning, match=r"run.log:4: .*left out"):
            traces = read_traces(save(run(1) + killed[:cut]))
        assert (runs_of(traces), len(traces.call_events)) == ([("A", {"n": 1}, 0, 1)], 1)


def test_a_last_value_that_may_be_cut_warns(save):
    assert len(read_traces(save(run(1).rstrip())).runs) == 1
    with pytest.warns(PimfastWarning, match=":1: the last line has no line end"):
        assert len(read_traces(save(CALL.rstrip())).call_events) == 1


def test_a_log_that_begins_inside_a_run(save):
    with pytest.warns(PimfastWarning, match=r':2: a run of "A" has no \[>>\] line'):
        traces = read_traces(save(f"{CALL}[<<] A | n=0\n{run(1)}"))
    assert runs_of(traces) == [("A", {"n": 1}, 0, 1)]


def test_many_warnings_are_counted(save):
    with pytest.warns(PimfastWarning) as caught:
        read_traces(save("[>>] A | n=1\n" * 100))
    assert len(caught) == 6
    assert str(caught[-1].message).endswith("95 more warnings are not shown")


def test_measurements_can_be_skipped(save):
    path = save("[::] f | | latency_ms=1 rate=2\n")
    assert as_traces(path, measurements=()).measurements == {}
    traces = as_traces(path, measurements=["latency_us"])
    assert calls_of(traces)[0][2] == {"latency_us": 1000}
    assert as_traces(traces) is traces


def test_traces_can_be_pickled(save):
    traces = read_traces(save(run("word")))
    assert contents_of(pickle.loads(pickle.dumps(traces))) == contents_of(traces)


def reference_calls(text):
    """Read well-formed calls with numbers as values, in the plainest way."""

    def pairs(field):
        return {key: float(value) for key, value in (pair.split("=") for pair in field.split())}

    calls = []
    for line in text.splitlines():
        if line.startswith("[::]"):
            head, arguments, measurements = line[4:].split("|")
            name, location = map(str.strip, head.split("@"))
            call, _, kernel = name.removeprefix("dpu_").partition(".")
            known = {
                k: v for k, v in pairs(arguments).items() if v or k not in ("n_dpus", "n_ranks")
            }
            calls.append(((f"dpu_{call}", kernel, location), known, pairs(measurements)))
    return calls


NUMBERS = st.one_of(
    st.integers(0, 2**53).map(str),
    st.floats(allow_nan=False).map(repr),
    st.builds("{:.{}f}".format, st.floats(0, 1e12), st.integers(0, 12)),
)
FIELD = st.dictionaries(st.sampled_from(["a", "ab", "n_dpus", "dpu_payload_B"]), NUMBERS).map(
    lambda pairs: " ".join(map("=".join, pairs.items()))
)
LINE = st.builds("[::] f @ a.c:{} | {} | {}\n".format, st.integers(1, 2), FIELD, FIELD)


@settings(max_examples=60)
@given(st.lists(LINE, min_size=1))
def test_random_calls_match_the_reference(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "random.log"
    path.write_text("".join(line * 2 for line in lines))
    assert calls_of(read_traces(path)) == reference_calls(path.read_text())


def test_large_columns_match_the_reference(save):
    text = "".join(f"[::] f @ a.c:{i % 7} | a={i % 5_000} | t={i}.25\n" for i in range(36_000))
    traces = read_traces(save(text))
    assert calls_of(traces) == reference_calls(text)
    assert len(traces.event_sites) == len({(i % 7, i % 5_000) for i in range(36_000)})


@pytest.mark.parametrize("application", ["DBMS", "GEMV", "SpMV"])
def test_real_logs_match_the_reference(shared, application):
    path = shared / "traces" / application / "train.txt.xz"
    text, traces = lzma.decompress(path.read_bytes()).decode(), read_traces(path)
    assert calls_of(traces) == reference_calls(text)
    assert len(traces.runs) == text.count("[<<]")
