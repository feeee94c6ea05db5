"""How the time and memory of learning grow with the log. The logs are synthetic."""

import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pimfast
from tests.learn.hosts import align_up, assert_predicts, ceil_div, launch, log_of, push, region

SIZES_MEGABYTES = (10, 100, 1000)


def host(n_dpus, n_rows, n_rounds):
    yield push(1, n_dpus, 8 * align_up(ceil_div(n_rows, n_dpus), 64))
    for i in range(n_rounds):
        for j in range(i + 1):
            yield push(2, n_dpus, 72 if j == 0 else 8 * (j + 1))
        yield launch(3, n_dpus)
        if i % 4 == 3:
            yield push(4, n_dpus, 8 * ceil_div(n_rows, n_dpus), "from")


def write_log(path, size_bytes):
    """Every run has a workload of its own, so that a longer log holds more to learn from."""
    chance = random.Random(0)
    with path.open("w") as log:
        while log.tell() < size_bytes:
            workload = {"n_dpus": chance.randint(1, 64), "n_rows": chance.randint(100, 10**6)}
            workload["n_rounds"] = chance.randint(1, 40)
            log.write(region(workload, host(**workload)))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(path):
    learn = pimfast.learn
    imported_megabytes, start = peak_megabytes(), time.perf_counter()
    app = learn(path)
    figures = time.perf_counter() - start, peak_megabytes() - imported_megabytes, peak_megabytes()
    assert_predicts(app, log_of(host, [{"n_dpus": 2000, "n_rows": 10**9 + 7, "n_rounds": 300}]))
    return figures


def main():
    print("\nLearning two nested loops, each time in a new process")
    first = None
    for size in SIZES_MEGABYTES:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool,
        ):
            write_log(path := Path(folder, "log"), size * 1e6)
            seconds, added, peak = pool.submit(measure, path).result()
        first = first or (seconds, added)
        print(
            f"  {size:6,} MB of log {seconds:7.2f} s ({seconds / first[0]:5.1f} x) "
            f"{added:6.0f} MB beyond the imports ({added / first[1]:5.1f} x), {peak:.0f} MB in all"
        )


if __name__ == "__main__":
    main()
