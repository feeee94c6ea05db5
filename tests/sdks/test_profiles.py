"""Profiles in the forms that PyTorch and Nsight Systems write. All their times are synthetic."""

import csv
import gzip
import json
import math
import sqlite3
from contextlib import closing

import pytest

import pimfast
from tests.sdks.programs import built, modelled

SIGNATURE = "void work<(int)2>(float*)"


def one_run(n, n_steps=3):
    """Return the host's calls and the device's jobs: a copy in, some launches, and a copy out."""
    calls, jobs, copy_us, kernel_us = [], [], 2 + 4 * n / 10_000, 30 + n / 1000

    def add(name, start_us, host_us, job, job_start_us, job_us):
        calls.append((name, start_us, host_us))
        jobs.append((job, job_start_us, job_us, len(calls)))

    add("cudaMemcpyAsync", 100, 8, "HtoD", 108, copy_us)
    ready_us = 108 + copy_us
    for step in range(n_steps):
        ready_us = max(ready_us, 116 + 7 * step) + 1
        add("cudaLaunchKernel", 110 + 7 * step, 6, "kernel", ready_us, kernel_us)
        ready_us += kernel_us
    start_us = 110 + 7 * n_steps
    add(
        "cudaMemcpyAsync",
        start_us,
        ready_us + 2 * copy_us + 5 - start_us,
        "DtoH",
        ready_us + 1,
        2 * copy_us,
    )
    return calls, jobs, ready_us + 2 * copy_us + 5 - 100


def pytorch_events(calls, jobs, n):
    def event(category, name, start_us, duration_us, **arguments):
        times = {"ts": 1.7e15 + start_us, "dur": duration_us}
        return {"ph": "X", "cat": category, "name": name, "tid": 1, **times, "args": arguments}

    events = [event("cuda_runtime", *call, correlation=k) for k, call in enumerate(calls, 1)]
    names = {"HtoD": "Memcpy HtoD (Pinned -> Device)", "DtoH": "Memcpy DtoH (Device -> Pageable)"}
    for kind, start_us, duration_us, cause, *stream in jobs:
        own = {"device": 0, "stream": stream[0] if stream else 7, "correlation": cause}
        if kind == "kernel":
            grid = {"grid": [math.ceil(n / 256), 1, 1], "block": [128, 2, 1]}
            events.append(event("kernel", SIGNATURE, start_us, duration_us, **own, **grid))
        else:
            events.append(
                event("gpu_memcpy", names[kind], start_us, duration_us, **own, bytes=4 * n)
            )
    return events


def write_pytorch(path, n, run=None, more=(), **metadata):
    calls, jobs, _ = run or one_run(n)
    device = {"id": 0, "name": "Toy GPU", "totalGlobalMem": 2**33}
    events = [*pytorch_events(calls, jobs, n), *more]
    document = {"schemaVersion": 1, "deviceProperties": [device], **metadata, "traceEvents": events}
    text = json.dumps(document).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def write_database(path, n):
    calls, jobs, _ = one_run(n)
    process, common = 77 << 24, "start, end, deviceId, streamId, correlationId, globalPid"
    with closing(sqlite3.connect(path)) as database, database:

        def table(name, columns, rows):
            database.execute(f"CREATE TABLE {name} ({columns})")
            database.executemany(
                f"INSERT INTO {name} VALUES ({','.join('?' * len(rows[0]))})", rows
            )

        def ns(start_us, duration_us):
            return round(1000 * start_us), round(1000 * (start_us + duration_us))

        texts = [(k, f"{call[0]}_v3020") for k, call in enumerate(calls, 1)]
        table("StringIds", "id, value", [(0, SIGNATURE), *texts])
        table("TARGET_INFO_GPU", "id, name, totalMemory", [(0, "Toy GPU", 2**33)])
        table(
            "CUPTI_ACTIVITY_KIND_RUNTIME",
            "start, end, globalTid, correlationId, nameId",
            [(*ns(*call[1:]), process + 5, k, k) for k, call in enumerate(calls, 1)],
        )
        rows = [(kind, (*ns(start, length), 0, 7, k, process)) for kind, start, length, k in jobs]
        table(
            "CUPTI_ACTIVITY_KIND_KERNEL",
            f"{common}, demangledName, gridX, gridY, gridZ, blockX, blockY, blockZ",
            [
                (*row, 0, math.ceil(n / 256), 1, 1, 128, 2, 1)
                for kind, row in rows
                if kind == "kernel"
            ],
        )
        ends = {"HtoD": (1, 1, 2), "DtoH": (2, 2, 0)}
        table(
            "CUPTI_ACTIVITY_KIND_MEMCPY",
            f"{common}, bytes, copyKind, srcKind, dstKind",
            [(*row, 4 * n, *ends[kind]) for kind, row in rows if kind != "kernel"],
        )
    return path


def write_table(path, n):
    lines = [
        "Processing [report.sqlite] with [cuda_gpu_trace.py]...",
        "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Bytes (MB),"
        "Throughput (MB/s),SrcMemKd,DstMemKd,Device,Strm,Name",
    ]
    copies = {
        "HtoD": "Pinned,Device,{},[CUDA memcpy Host-to-Device]",
        "DtoH": "Device,Pageable,{},[CUDA memcpy DtoH]",
    }
    for kind, start_us, duration_us, cause in one_run(n)[1]:
        start = f"{1000 * start_us:.0f},{1000 * duration_us:.0f},{cause}"
        if kind == "kernel":
            lines.append(
                f'{start},{math.ceil(n / 256)},1,1,128,2,1,None,,,,Toy GPU (0),7,"{SIGNATURE}"'
            )
        else:
            sizes = f"{4 * n / 1e6:.3f},{4 * n / duration_us:.3f}"
            lines.append(f"{start},,,,,,,{sizes},{copies[kind].format('Toy GPU (0),7')}")
    path.write_text("\n".join(lines) + "\n")
    return path


WRITERS = {"json.gz": write_pytorch, "sqlite": write_database, "csv": write_table}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_profile_is_replayed_and_priced_elsewhere(tmp_path, suffix):
    path = WRITERS[suffix](tmp_path / f"a.{suffix}", 1_000_003)
    own, elsewhere = pimfast.estimate(path), pimfast.estimate(path, platform="h200")
    assert own.device == "Toy GPU"
    assert own.total_us == pytest.approx(one_run(1_000_003)[2], rel=0.005)
    assert [site["call"] for site in own.sites][:2] == [
        "cudaMemcpyAsync",
        "cudaLaunchKernel.work<2>",
    ]
    assert own.kernel_us == pytest.approx(elsewhere.kernel_us) == pytest.approx(3090, rel=1e-3)
    copy = {"payload_B": 4_000_012, "direction": "to_device", "host_memory": "pinned"}
    expected_us = pimfast.load("h200").latency_us("cudaMemcpy", copy).item()
    assert elsewhere.sites[0]["sdk_us"] == pytest.approx(expected_us, rel=1e-4)
    assert "Kernel times are those of Toy GPU" in " ".join(elsewhere.notes)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
def test_several_profiles_give_a_model_a_platform_and_kernel_times(tmp_path, suffix):
    for n in (3**power + 7 * power for power in range(5, 15)):
        WRITERS[suffix](tmp_path / f"run-n={n}.{suffix}", n)
    platform = pimfast.calibrate(tmp_path)
    app = pimfast.calibrate_kernels(pimfast.learn(tmp_path), tmp_path, platform=platform)
    predicted_us = pimfast.Predictor(app, platform).predict_one({"n": 10**8})
    assert predicted_us == pytest.approx(one_run(10**8)[2], rel=0.05)
    assert platform.memory_B == (0 if suffix == "csv" else 2**33)
    assert ("no host calls" in [note.kind for note in app.notes]) == (suffix == "csv")


@pytest.mark.slow
def test_a_profile_times_the_kernels_of_a_model_from_the_null_device(cuda_folder, tmp_path):
    before = "template <int N> __global__ void work(float*) {}"
    app = modelled(built(tmp_path, "work<2><<<(atoi(argv[1]) + 255) / 256, 256>>>(0);", before))
    sizes = (10**power for power in range(3, 8))
    files = [write_pytorch(tmp_path / f"{n}.json", n, parameters={"n": n}) for n in sizes]
    timed = pimfast.Predictor(pimfast.calibrate_kernels(app, files))
    assert timed.breakdown({"n": 5 * 10**6}).calls[0].kernel_cost == pytest.approx(5030, rel=0.02)


@pytest.mark.parametrize(("start_us", "span_us"), [(20, 1020), (1012, 2012)])
def test_streams_overlap_or_wait_as_they_did(tmp_path, start_us, span_us):
    calls = [("cudaLaunchKernel", 0, 10), ("cudaLaunchKernel", 10, 10)]
    jobs = [("kernel", 10, 1000, 1, 7), ("kernel", start_us, 1000, 2, 9)]
    path = write_pytorch(tmp_path / "a.json", 1, (calls, jobs, 0))
    assert pimfast.estimate(path).total_us == pytest.approx(span_us)


def test_a_wait_that_the_profile_names_holds_where_copies_are_slower(tmp_path):
    calls = [("cudaMemcpyAsync", 0, 5), ("cudaEventRecord", 5, 1), ("cudaStreamWaitEvent", 900, 1)]
    jobs = [("HtoD", 5, 10, 1, 7), ("kernel", 910, 1000, 4, 9)]
    wait = {"device": 0, "stream": 9, "correlation": 3, "wait_on_stream": 7}
    wait["wait_on_cuda_event_record_corr_id"] = 2
    named = {"ph": "X", "cat": "cuda_sync", "name": "Stream Wait Event", "ts": 1.7e15, "args": wait}
    run = ([*calls, ("cudaLaunchKernel", 905, 5)], jobs, 0)
    found = pimfast.estimate(
        write_pytorch(tmp_path / "a.json", 10**8, run, [named]), platform="h200"
    )
    assert found.total_us == pytest.approx(found.sites[0]["sdk_us"] + 1000, rel=0.01)


def test_lost_records_leave_no_upper_bound(tmp_path):
    run = [("cudaLaunchKernel", 0, 10)], [("kernel", 9000, 1000, 1)], 0
    found = pimfast.estimate(write_pytorch(tmp_path / "a.json", 1, run))
    assert found.interval[1] == math.inf
    assert "lost records" in str(found)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            b'{"schemaVersion": 1, "traceEvents": [{"ph": "X", "na',
            r"a:1:\d+: not valid JSON.*cut short",
        ),
        (
            b'{"schemaVersion": 1, "traceEvents": []}',
            "holds no kernel or copy.*ProfilerActivity.CUDA",
        ),
        (b'{"schemaVersion": 1, "traceEvents": [{"ph": "X"}]}', "not as its profiler writes it"),
        (b"SQLite format 3\0" + bytes(99), "cannot be read as a database.*nsys export"),
        (b"NVIDIA Tegra Profiler Report 2025", "nsys export --type sqlite"),
        (b"Start (ns),GrdX,Strm\n1,1,1\n", "has no column Duration"),
    ],
)
def test_a_broken_profile_gets_a_remedy(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(pimfast.InputError, match=message):
        pimfast.read_traces(tmp_path / "a")


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_table_from_a_spreadsheet_gives_the_same_time(tmp_path, newline):
    clean = write_table(tmp_path / "a.csv", 10**6)
    rows = list(csv.reader(clean.read_text().replace("Strm,Name", "STRM,name").splitlines()))
    with (tmp_path / "b.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator=newline).writerows(row[::-1] for row in rows)
    assert pimfast.estimate(tmp_path / "b.csv").total_us == pimfast.estimate(clean).total_us


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[CUDA memcpy Host-to-Device]", "", "a.csv:3: lacks its start, duration or name"),
        (",4.000,", ",inf,", "a.csv:3: Bytes.* is 'inf'"),
        (",4.000,", ",-4,", "a.csv:3: Bytes.* is '-4'"),
    ],
)
def test_a_bad_cell_of_a_table_is_named(tmp_path, old, new, message):
    path = write_table(tmp_path / "a.csv", 10**6)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(pimfast.InputError, match=message):
        pimfast.read_traces(path)
