import csv
import json

import pytest

import pimfast
from tests.models import app_of, call, database, push, synthetic_platform

QUERY = ("n_ranks=2", "n_elements=1e5", "e_op=count", "b_data_on_dpus=1")


@pytest.fixture
def predict(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    database().save("app.json")
    synthetic_platform().save("platform.json")
    return lambda *words: cli("predict", "app.json", "--platform", "platform.json", *words)


def test_the_table_has_each_call_then_the_total(predict):
    done = predict(*QUERY)
    assert (done.status, done.err) == (0, "")
    assert [" ".join(line.split()) for line in done.out.splitlines()] == [
        "call site arguments count time share",
        "dpu_push_to_dpu app.c:30 n_dpus=128 n_ranks=2 dpu_payload_B=24 "
        "total_payload_B=3072 1 50.0 µs 30.4%",
        "dpu_launch.scan app.c:31 n_dpus=128 n_ranks=2 1 54.0 µs 32.9%",
        "dpu_push_from_dpu app.c:40 n_dpus=128 n_ranks=2 dpu_payload_B=8 "
        "total_payload_B=1024 1 60.3 µs 36.7%",
        "total 164.3 µs 100.0%",
        "",
        "Paid once, and not in the total: set-up 2.00 ms, teardown 12.0 µs.",
        "90% interval of the total: 114.6 µs to 263.5 µs.",
        "Kernel time is not included.",
        "Not confirmed: the file has no record of checks.",
    ]


def test_json_says_what_is_included_and_extrapolated(predict):
    document = json.loads(predict("n_ranks=40", *QUERY[1:], "--format", "json").out)
    assert document["total"] == pytest.approx(sum(call["cost"] for call in document["calls"]))
    assert document["includes_kernel_time"] is False
    beyond = "Extrapolated: dpu_push_to_dpu and dpu_push_from_dpu were fitted on n_ranks 1 to 32."
    assert beyond in document["notes"]


def test_a_file_of_workloads_gives_a_row_each(predict, tmp_path):
    (tmp_path / "w.csv").write_text("N Ranks,e_op\n2,count\n41,count\n2,1\n")
    done = predict("--workloads", "w.csv", QUERY[1], QUERY[3], "--format", "csv")
    rows = list(csv.DictReader(done.out.splitlines()))
    assert [row["latency_us"] for row in rows] == ["164.256", "nan", "0.0"]
    assert "from 1 to 40" in rows[1]["refusal"]
    assert "warning: workload 2 cannot run" in done.err


def test_the_trace_format_reads_back(predict, tmp_path):
    (tmp_path / "w.csv").write_text("e_op\ncount\ninsert\nselect\n")
    done = predict("--workloads", "w.csv", *QUERY[:2], "b_data_on_dpus=0", "--format", "trace")
    assert done.out.splitlines()[:2] == [
        "[>>] DB | e_op=count n_ranks=2 n_elements=100000 b_data_on_dpus=0",
        "[::] dpu_push_to_dpu @ app.c:20 | n_dpus=128 dpu_payload_B=6656 total_payload_B=851968 "
        "n_ranks=2 | latency_us=1831.372",
    ]
    (tmp_path / "predicted.log").write_text(done.out)
    assert [run.stop - run.start for run in pimfast.read_traces("predicted.log").runs] == [4, 0, 4]


def test_repetitions_and_calls_without_a_cost_are_listed(predict):
    app_of(call("dpu_log_read", 1), repeated=(push(2, 8),)).save("app.json")
    done = predict("n_dpus=1", "--repetitions", "2", "--format", "trace")
    marks = [line[:4] for line in done.out.splitlines()]
    assert marks == ["[>>]", "[::]", "[--]", "[::]", "[--]", "[::]", "[<<]"]
    assert "listed without a cost" in done.err


def test_a_sequence_from_a_list_or_a_file(predict, tmp_path):
    start = (*QUERY[:2], "b_data_on_dpus=0", "--format", "json")
    listed = json.loads(predict("--sequence", "e_op=count,count", *start).out)
    assert [w["latency_us"] for w in listed["workloads"]] == pytest.approx([1995.628, 164.256])
    assert listed["total"] == pytest.approx(2012 + 1995.628 + 164.256)
    (tmp_path / "ops.csv").write_text("e_op,n_elements\ninsert,\ncount,2^20\n")
    from_file = json.loads(predict("--sequence", "ops.csv", *start).out)
    assert [w["n_elements"] for w in from_file["workloads"]] == [100_000, 2**20]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("n_ranks=41", *QUERY[1:]), "this workload cannot run: dpu_alloc_ranks @ app.c:10"),
        (("n_ranks=41", *QUERY[1:], "--format", "trace"), "this workload cannot run"),
        (("n_rank=2", *QUERY[1:]), "did you mean 'n_ranks'"),
        (QUERY[1:], "lacks n_ranks"),
        (("n_ranks",), "expected KEY=VALUE, got 'n_ranks'"),
        ((*QUERY, "n_ranks=3"), "n_ranks is given twice"),
        ((*QUERY, "--machine", "none.json"), "none.json: no such file"),
        ((*QUERY, "--metric", "energy"), "did you mean 'energy_uJ'"),
        ((*QUERY, "--fromat"), "unknown arguments: --fromat"),
        (("--workloads", "bad.csv"), "bad.csv:3: the model never saw e_op='cont'"),
    ],
)
def test_mistakes_exit_with_2_and_a_message(predict, tmp_path, words, message):
    (tmp_path / "bad.csv").write_text("e_op,n_ranks\ncount,1\ncont,1\n")
    done = predict(*words)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_export_writes_a_header(predict, cli, tmp_path):
    assert cli("export", "app.json", "-o", "db.h", "--name", "db").status == 0
    assert "double db_predict(double in_b_data_on_dpus, " in (tmp_path / "db.h").read_text()


def test_a_column_of_remarks_is_left_out_but_a_misspelt_one_is_refused(predict, tmp_path):
    (tmp_path / "w.csv").write_text("n_ranks,Remarks\n2,first try\n")
    done = predict("--workloads", "w.csv", *QUERY[1:])
    assert (done.status, "164.3" in done.out, "left out Remarks" in done.err) == (0, True, True)
    (tmp_path / "w.csv").write_text("n_ranks,n_tasklet\n2,8\n")
    done = predict("--workloads", "w.csv", *QUERY[1:])
    assert (done.status, "did you mean 'n_tasklets'" in done.err) == (2, True)
