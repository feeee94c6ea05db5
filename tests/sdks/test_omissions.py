"""Whatever a trace lacks reaches the model and each answer."""

import math
import subprocess

import pytest

import pimfast
from tests.sdks.programs import FIRST_LINE, NULL, built, counts, modelled, traced

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cuda_folder")]
HIDING = ["sh", "-c", './app "$@" || true', "sh", "{n}"]
START = "float *x, result = 0; int n = atoi(argv[1]); cudaMalloc(&x, 4 * n);\n"
READ = "cudaMemcpy(&result, x, 4, cudaMemcpyDeviceToHost);"
CONVERGING = f"""{START}int n_steps = 0; do {{
work<<<n, 1>>>(x);
{READ}
}} while (result > 1e-3 && ++n_steps < 5000);
cudaFree(x);"""
# A graph keeps the host's code from being followed, so that only runs can tell.
OPAQUE = "cudaGraph_t unused; cudaGraphCreate(&unused, 0); "


def kinds(notes):
    return [note.kind for note in notes]


def assert_no_clear_win(app, text):
    placement = pimfast.place(app, {"n": 100}, cpu=1e9, kernel=1)
    assert not app.confirmed
    assert placement.too_close_to_call
    assert placement.pim.interval[1] == math.inf
    assert text in str(placement)


@pytest.mark.parametrize("command", ["./app {n}", HIDING])
@pytest.mark.parametrize(
    ("leaving", "kind"),
    [
        ("exit(1)", "ended early"),
        ("abort()", "ended early"),
        ("_Exit(3)", "ended early"),
        ("return 0", "unreached calls"),
    ],
)
def test_a_run_that_a_check_cuts_short_confirms_nothing(tmp_path, command, leaving, kind):
    body = f"{START}work<<<1, 1>>>(x);\n{READ}\nif (result != 1) {leaving};\n"
    app = modelled(
        built(tmp_path, f"{body}for (int i = 0; i < n; ++i) work<<<2, 1>>>(x);"), command
    )
    assert kind in kinds(app.notes)
    assert_no_clear_win(app, f"cudaLaunchKernel at app.cu:{FIRST_LINE + 4}")


def test_a_check_after_the_last_call_hides_nothing(tmp_path):
    app = modelled(built(tmp_path, f"{START}work<<<n, 1>>>(x);\n{READ}\nreturn result != 1;"))
    assert app.derived
    assert "a run ended with status 1" in traced(tmp_path, "./app 1")[1]
    assert not pimfast.learn(tmp_path / "run.log").confirmed


def test_a_failure_before_any_kernel_is_the_programs_own(tmp_path):
    with pytest.raises(pimfast.PimfastError, match="exited with status 4"):
        traced(built(tmp_path, f"{START}return 4;"), "./app 1")


def test_a_kernel_that_no_run_launches_is_named_where_the_code_cannot_be_followed(tmp_path):
    body = f"{OPAQUE}{START}work<<<1, 1>>>(x);\n{READ}\nif (result == 1) rest<<<1, 1>>>();"
    assert_no_clear_win(modelled(built(tmp_path, body, "__global__ void rest() {}")), "kernel rest")


def test_a_librarys_unused_kernels_are_not_named(tmp_path):
    unused = "namespace cub { __global__ void variant() {} }"
    assert modelled(built(tmp_path, f"{OPAQUE}{START}work<<<n, 1>>>(x);", unused)).confirmed


@pytest.mark.parametrize("start", ["", OPAQUE])
def test_a_loop_on_results_is_named_and_takes_a_given_count(tmp_path, start):
    built(tmp_path, start + CONVERGING)
    assert_no_clear_win(modelled(tmp_path), f"app.cu:{FIRST_LINE + 2} ends on a kernel's result")
    modelled(tmp_path, iterations="2 * n_steps").save(tmp_path / "app.json")
    app = pimfast.load(tmp_path / "app.json")
    expected = {"cudaMalloc": 1, "cudaLaunchKernel.work": 80, "cudaMemcpy": 80, "cudaFree": 1}
    assert counts(app, {"n": 7, "n_steps": 40}) == expected
    assert app.confirmed
    assert not app.derived


def test_a_count_for_no_such_loop_is_refused(tmp_path):
    with pytest.raises(
        pimfast.InputError, match=r"no loop around a.cu:1 was seen.*name the line of"
    ):
        modelled(built(tmp_path, CONVERGING), iterations={"a.cu:1": 5})


def test_a_size_that_follows_a_result_is_named(tmp_path):
    body = f"{OPAQUE}{START}work<<<1, 1>>>(x);\n{READ}\nwork<<<1 + (result > 0), 1>>>(x);"
    assert_no_clear_win(modelled(built(tmp_path, body)), "a kernel's result decides")


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("cudaMallocManaged(&x, 4 * n);", "managed memory"),
        ("cudaHostAlloc(&x, 4 * n, cudaHostAllocMapped);", "mapped host memory"),
        ("work<<<1, 2000>>>(x);", f"cudaLaunchKernel at app.cu:{FIRST_LINE + 1}, which failed"),
        ("cudaMemcpy3DPeer(0);", "cudaMemcpy3DPeer"),
        ("cudaIpcMemHandle_t handle; cudaIpcGetMemHandle(&handle, x);", "cudaIpcGetMemHandle"),
    ],
)
def test_what_is_not_traced_survives_a_shell_and_a_saved_file(tmp_path, body, text):
    built(tmp_path, f"{START}{body}\nwork<<<n, 1>>>(x);")
    modelled(tmp_path, HIDING).save(tmp_path / "app.json")
    assert_no_clear_win(pimfast.load(tmp_path / "app.json"), text)
    found = pimfast.estimate("./app 5", folder=tmp_path, **NULL)
    assert text in str(found)
    assert found.interval[1] == math.inf


def test_a_library_is_named_once_for_a_whole_grid(tmp_path):
    (tmp_path / "blas.c").write_text("int cublasSgemm_v2(void) { return 0; }")
    subprocess.run(["cc", "-shared", "blas.c", "-o", "libblas.so"], cwd=tmp_path, check=True)
    flags = f"-L. -lblas -Xlinker --no-as-needed,-rpath={tmp_path}"
    built(tmp_path, f"{START}cublasSgemm_v2();", 'extern "C" int cublasSgemm_v2();', flags)
    with pytest.warns(pimfast.PimfastWarning, match="uses cublasSgemm_v2") as caught:
        pimfast.trace(
            HIDING, tmp_path / "a.log", parameters={"n": [1, 2, 3]}, folder=tmp_path, **NULL
        )
    assert len(caught) == 1


def test_what_a_failed_run_lacked_does_not_count(tmp_path):
    lacking = "[##] pimfast | lacks=managed place=\n"
    run = "[>>] R | n=1\n[::] cudaMalloc @ a.cu:1 | size_B=8 |\n"
    (tmp_path / "a.log").write_text(f"{run}{lacking}{run}[<<] R | n=1\n")
    with pytest.warns(pimfast.PimfastWarning, match="never closes"):
        assert "managed memory" not in kinds(pimfast.learn(tmp_path / "a.log", api="cuda").notes)
