"""An SDK that pimfast knows from a description alone."""

import subprocess

import pytest

import pimfast
from tests.conftest import needs_program
from tests.sdks.conftest import calls_in_log

pytestmark = [pytest.mark.slow, needs_program("cc")]

FILES = {
    "toy.h": """#include <stddef.h>
        typedef struct { int x, y; } toy_grid;
        int toy_send(const void* data, size_t size);
        int toy_run(const char* kernel, toy_grid grid, void (*done)(int, int));
        void toy_close(void);""",
    "toy.c": """#include "toy.h"
        int toy_send(const void* data, size_t size) { return !data; }
        int toy_run(const char* k, toy_grid grid, void (*done)(int, int)) { return toy_send(k, 1); }
        void toy_close(void) {}""",
    "app.c": """#include <stdlib.h>
        #include "toy.h"
        int main(int argc, char** argv) {
          int n = atoi(argv[1]);
          toy_send(NULL, 7);
          for (int done = 0; done < n; done += 1000) toy_send(argv, 4 * n);
          toy_run("sum", (toy_grid){(n + 255) / 256, 2}, NULL);
          toy_close();
        }""",
}
DESCRIPTION = """name = "toy"
nouns.device = "Toy"
capacities_B.SRAM = 40000000
[tracing]
headers = ["toy.h"]
succeeds = "result == 0"
[functions.toy_send]
role = "transfer"
signature = "int toy_send(const void* data, size_t size)"
log = { payload_B = "size" }
[functions.toy_run]
role = "launch"
signature = "int toy_run(const char* kernel, toy_grid grid, void (*done)(int, int))"
kernel = "kernel"
log = { n_tiles = "grid.x * grid.y" }
[functions.toy_close]
role = "release"
signature = "void toy_close(void)"
"""
EXPECTED = [
    ("toy_send", "app.c:6", {"payload_B": "1200"}),
    ("toy_run.sum", "app.c:7", {"n_tiles": "4"}),
    ("toy_close", "app.c:8", {}),
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in {**FILES, "toy.toml": DESCRIPTION}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def build_shared(folder):
    subprocess.run(["cc", "-shared", "-fPIC", "toy.c", "-o", "libtoy.so"], check=True)
    pimfast.execute(f"cc -O2 app.c -o app -L. -ltoy -Wl,-rpath,{folder}", api="toy.toml")


def test_only_the_applications_own_successful_calls_are_logged(folder):
    build_shared(folder)
    assert calls_in_log(pimfast.trace("./app 300", "run.log", api="toy.toml")) == EXPECTED
    assert "lacks=failed call=toy_send site=app.c:5" in (folder / "run.log").read_text()


@needs_program("ag++")
def test_aspects_trace_a_static_library(folder):
    (folder / "toy.toml").write_text(DESCRIPTION.replace("[tracing]", "[tracing]\nstatic = true"))
    subprocess.run("cc -c toy.c && ar rcs libtoy.a toy.o", shell=True, check=True)
    pimfast.execute("cc -O2 -c app.c", api="toy.toml")
    pimfast.execute("cc app.o -o app -L. -ltoy", api="toy.toml")
    assert calls_in_log(pimfast.trace("./app 300", "run.log", api="toy.toml")) == EXPECTED
    with pytest.raises(pimfast.InputError, match=r"tracing.static: only AspectC"):
        pimfast.execute("true", api="toy.toml", weave=False)


def test_models_and_platforms_carry_the_description(folder):
    build_shared(folder)
    options = {"api": "toy.toml", "log": "runs.log", "budget_s": 20}
    pimfast.model("./app {n}", {"n": range(1, 10**6)}, **options).save("app.json")
    pimfast.calibrate("runs.log", api="toy.toml", force=True).save("machine.json")
    with pytest.raises(pimfast.InputError, match="toy is not bundled; give its description"):
        pimfast.learn("runs.log")
    (folder / "toy.toml").unlink()

    text = pimfast.explain(pimfast.load("app.json"))
    assert "range(ceil(n / 1000))" in text
    assert "x = ceil(n / 256)" in text
    predictor = pimfast.Predictor("app.json", "machine.json")
    assert "Toy (calibrated) wins" in str(pimfast.place(predictor, {"n": 10**6}, cpu=1e12))
    with pytest.raises(pimfast.InputError, match="SRAM"):
        predictor.breakdown({"n": 10**7 + 1})


def test_any_log_is_read_under_its_own_names(folder):
    """The timings are synthetic."""
    runs = (
        f"[>>] R | n={n}\n[::] Send @ a.c:1 | bytes={4 * n} | latency_us={10 + n}\n[<<] R | n={n}\n"
        for n in (3**power + power for power in range(12))
    )
    (folder / "any.log").write_text("".join(runs))
    app, platform = (fit("any.log", api="generic") for fit in (pimfast.learn, pimfast.calibrate))
    assert "Send @ a.c:1\n" in pimfast.explain(app)
    assert pimfast.Predictor(app, platform).predict_one({"n": 10**9}) == pytest.approx(1e9, 1e-4)
    with pytest.raises(pimfast.InputError, match="can read logs but not trace"):
        pimfast.execute("true", api="generic")
    with pytest.raises(pimfast.InputError, match="is for the SDK upmem"):
        pimfast.Predictor(app, "default")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"transfer"', '"tranfer"', "functions.toy_send.role: unknown role 'tranfer'; did you"),
        ('role = "release"', "", "functions.toy_close: the key 'role' is missing"),
        ('"release"', '"launch"', "functions.toy_close.role: toy_run has this role already"),
        ("size_t size)", "size_t)", "toy_send.signature: the parameter 'size_t' has no name"),
        ("int toy_send(", "int toy_sent(", "toy_send.signature: expected its declaration"),
        ("size_t size)", "int size)", "toy_send.signature: its C does not compile"),
        ('= "size" }', '= "length" }', "toy_send.log.payload_B: its C does not compile: .*length"),
        ('"grid.x * grid.y"', '"grid"', "toy_run.log.n_tiles: its C does not compile"),
        ('"toy.h"', '"tyo.h"', r"tracing.headers\[0\]: its C does not compile: tyo.h"),
        ("headers =", "header =", "tracing: unknown key 'header'; did you mean"),
        ("[tracing]", '[tracing]\nhooks = "no.hpp"', "tracing.hooks: there is no file"),
        ("[tracing]", '[tracing]\nuntraced = "("', "tracing.untraced: not a regular expression"),
        ("[tracing]", "[tracing", "line 4.*written in TOML"),
        ('name = "toy"', 'name = "cuda"', "name: cuda is a bundled SDK"),
    ],
)
def test_a_mistake_is_reported_with_its_place(folder, old, new, message):
    (folder / "toy.toml").write_text(DESCRIPTION.replace(old, new, 1))
    with pytest.raises(pimfast.InputError, match=f"^toy.toml: .*{message}"):
        pimfast.trace("true", "run.log", api="toy.toml")
