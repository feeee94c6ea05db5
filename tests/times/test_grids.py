"""The time of kernels that were timed on a device. All times here are synthetic."""

import math

import numpy as np
import pytest

import pimfast

KERNELS_US = {
    "stencil": lambda n, n_blocks, n_steps: 2 * n_blocks,
    "product": lambda n, n_blocks, n_steps: 0.01 * n_blocks * n,
    "inner loop": lambda n, n_blocks, n_steps: 0.1 * n_blocks * n_steps,
    "late saturation": lambda n, n_blocks, n_steps: 0.5 * max(n_blocks, 1000),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNELS_US)
def test_a_kernel_holds_at_thirty_times_the_work(tmp_path, name):
    draw, lines = np.random.default_rng(0), ["[##] pimfast | api=cuda backend=hardware blocking=1"]

    def kernel_us(n, n_steps):
        return KERNELS_US[name](n, math.ceil(n / 16) ** 2, n_steps)

    for n in np.geomspace(40, 2000, 24).astype(int):
        n_steps = draw.integers(1, 100)
        time_us = 12.4 + kernel_us(n, n_steps) * draw.lognormal(0, 0.05)
        grid, workload = f"n_blocks={math.ceil(n / 16) ** 2} n_threads=256", f"n={n} k={n_steps}"
        lines += [
            f"[>>] R | {workload}",
            f"[::] cudaLaunchKernel.k @ a.cu:1 | {grid} | latency_us={time_us}",
        ]
        lines.append(f"[<<] R | {workload}\n")
    (log := tmp_path / "a.log").write_text("\n".join(lines))
    predictor = pimfast.Predictor(pimfast.calibrate_kernels(pimfast.learn(log), log))
    assert predictor.predict_one({"n": 11_000, "k": 50}) == pytest.approx(
        kernel_us(11_000, 50), 0.12
    )
