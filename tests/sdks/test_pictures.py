"""Long names, as kernels have them, stay inside the picture."""

import pytest
from matplotlib.image import imread

import pimfast

CAPITALS = tuple(f"GEMM_WMMA_{number}" for number in range(6))
KERNELS = (
    "normalise_the_weights_of_particles",
    "find_the_index_of_each_particle",
    "sum_up",
    "scan",
)


@pytest.fixture(params=[KERNELS, CAPITALS], ids=["long", "wide"])
def predictor(request, tmp_path):
    calls = "".join(
        f"[::] cudaLaunchKernel.{name} @ a_folder/particle_filter_in_floats.cu:{line} "
        "| queue=0 n_blocks=1 n_threads=32 | latency_us=12\n"
        for line, name in enumerate(request.param, start=100)
    )
    log = tmp_path / "run.log"
    log.write_text(f"[>>] app | n=1\n{calls}[<<] app |\n")
    return pimfast.Predictor(pimfast.learn(log, api="cuda"))


@pytest.mark.parametrize("picture", ["timeline", "breakdown"])
def test_nothing_is_cut_off_at_the_sides(predictor, picture, tmp_path):
    getattr(predictor, picture)({"n": 1}).plot(tmp_path / "picture.png")
    pixels = imread(tmp_path / "picture.png")
    assert pixels.min() < 0.5
    assert pixels[:, [0, 1, -2, -1]].min() == 1
