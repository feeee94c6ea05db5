"""How a host gets its parameters, how it is built, and what its code says beyond its calls."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import pimfast
from pimfast._derive import compiling, derivation
from tests.conftest import needs_program
from tests.modelling.hosts import BUILD, COMMAND, FIRST_LINE, FLAGS, PRELUDE, RANGES, build, sizes

pytestmark = [
    pytest.mark.slow,
    needs_program("cc"),
    needs_program("clang"),
    pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning"),
]
# No run is this large, so that only the code can tell what happens there.
FAR = RANGES | {"n": range(1, 10**10)}
THIRD_PASS = "for (size_t left = n; left > 1; left = DIV_UP(left, 4096)) send(8);"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rewrite(*pairs, file="host.c"):
    text = Path("host.c").read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    Path(file).write_text(text)


def shell(script):
    pimfast.execute(["sh", "-c", script])


def assert_has_third_pass(app, **workload):
    assert app.derived, app.evidence.obstacle
    assert app.confirmed
    assert [len(sizes(app, n_dpus=9, n=n, **workload)) for n in (4096**2, 4096**2 + 1)] == [2, 3]


def test_a_derived_model_is_not_extrapolated_within_its_domain(cli):
    build(THIRD_PASS)
    words = ["--format", "json", *FLAGS[:3], "n=1..9G", "--", *COMMAND.split()]
    assert json.loads(cli("model", "-o", "app.json", *words).out)["derived"]
    app = pimfast.load("app.json")
    assert_has_third_pass(app)
    found = pimfast.Predictor(app).extrapolations({"n_dpus": 64, "n": [9 * 10**9, 10**10]})
    assert ["n was" in text for text in found] == [False, True]
    assert "derived from the host's code" in pimfast.explain(app)


def test_a_byte_count_wraps_at_4_gib_and_the_note_names_its_line():
    build("uint32_t bytes = (uint32_t)n * 4000;\nsend(DIV_UP(bytes / 256, 8) * 8 + 8);")
    app = pimfast.model(COMMAND, RANGES | {"n": range(1, 2_000_000)})
    assert app.derived
    assert sizes(app, n_dpus=1, n=1_073_742) == [16]
    (note,) = app.notes
    assert f"32-bit integer overflows at host.c:{FIRST_LINE}, first for n_dpus=1 n=1073742;" in note


def test_single_precision_rounds_as_the_program_does():
    build("float share = (float)n / n_dpus;\nsend((size_t)share / 8 * 8);")
    app = pimfast.model(COMMAND, {"n_dpus": range(32, 257), "n": range(1000, 10**9)})
    assert app.derived
    assert sizes(app, n_dpus=32, n=615_497_214) == [19_234_288]


def test_exits_narrow_the_domain_beyond_any_run():
    build('if (n > 3000000000 + n_dpus) { fputs("too many", stderr); exit(1); }\nsend(8);')
    predictor = pimfast.Predictor(pimfast.model(COMMAND, FAR))
    found = predictor.extrapolations({"n_dpus": 5, "n": [3_000_000_005, 3_000_000_006]})
    assert ["checked where" in text for text in found] == [False, True]


def test_explain_uses_the_programs_own_names():
    build("size_t per_dpu = DIV_UP(n, n_dpus), padded = (per_dpu | 7) + 1;\nsend(padded);")
    lines = [line.strip() for line in pimfast.explain(pimfast.model(COMMAND, RANGES)).splitlines()]
    assert "per_dpu = ceil(n / n_dpus)" in lines
    assert "dpu_payload_B = padded" in lines


def test_long_options_and_the_environment():
    build(THIRD_PASS)
    options = """size_t n_dpus = atol(getenv("UNITS")), n = 1;
      struct option known[] = {{"verbose", 0, 0, 'v'}, {"size", 1, 0, 's'}, {0}};
      for (int c; (c = getopt_long(argc, argv, "vs:", known, NULL)) != -1;)
        if (c == 's') sscanf(optarg, "%zu", &n);"""
    rewrite(
        ("size_t n_dpus = atol(argv[1]), n = atol(argv[2]);", options),
        ("#include <math.h>", "#include <getopt.h>"),
    )
    shell(BUILD)
    assert_has_third_pass(pimfast.model("env UNITS={n_dpus} ./host -v --size={n}", FAR))


def test_a_script_may_start_the_host():
    build(THIRD_PASS)
    Path("run.sh").write_text("exec ./host $2 $1\n")
    assert_has_third_pass(pimfast.model("sh run.sh {n} {n_dpus}", FAR))


@pytest.mark.parametrize(
    "use",
    [
        "size_t n_dpus = N_DPUS",
        "static char flags[N_DPUS]; flags[0] = 1;\n  size_t n_dpus = N_DPUS",
        "static size_t wanted = N_DPUS;\n  size_t n_dpus = wanted",
    ],
    ids=["in an expression", "as an array's size", "as a first value"],
)
def test_a_parameter_of_the_build(use):
    build(f"{THIRD_PASS}\nif (n_dpus == 201) send(16);")
    rewrite(("size_t n_dpus = atol(argv[1])", use))
    script = shlex.quote(f"{BUILD} -DN_DPUS=$0")
    app = pimfast.model("./host - {n}", FAR, build=f"sh -c {script} {{n_dpus}}")
    assert_has_third_pass(app)
    assert sizes(app, n_dpus=201, n=1) == [16]


def test_the_size_of_an_array_that_follows_the_build_is_not_taken_for_a_constant():
    build("static uint64_t slots[N_DPUS];\nsend(sizeof slots);".replace("N_DPUS", "1"))
    rewrite(("slots[1]", "slots[N_DPUS]"), ("atol(argv[1])", "N_DPUS"))
    script = shlex.quote(f"{BUILD} -DN_DPUS=$0")
    app = pimfast.model("./host - {n}", RANGES, build=f"sh -c {script} {{n_dpus}}")
    assert sizes(app, n_dpus=201, n=1) == [8 * 201]


def test_a_macro_that_the_preprocessor_tests_is_compiled_for_each_value():
    build(f"{THIRD_PASS}\n#if WIDTH > 2\nsend(8 * WIDTH);\n#endif")
    script = shlex.quote(f"{BUILD} -DWIDTH=$0")
    app = pimfast.model(COMMAND, FAR | {"width": [1, 2, 4]}, build=f"sh -c {script} {{width}}")
    assert_has_third_pass(app, width=2)
    assert sizes(app, n_dpus=1, n=1, width=4) == [32]


@pytest.mark.parametrize("use", ["", "send(8 * n_leaves);"], ids=["unused", "used"])
def test_a_tree_of_calls_that_counts_its_leaves(use):
    split = """static long split(long n) {
      if (n <= 100) return send(8 * n), 1;
      long left = split(n / 2);
      return left + split(n - n / 2);
    }
    """
    build(f"long n_leaves = split(n); {use}", functions=split)
    # Where no call needs the count, the tree is not written out, and may thus be large.
    app = pimfast.model(COMMAND, {"n_dpus": [1], "n": range(1, 900 if use else 10**6)})
    assert app.derived
    assert sizes(app, n_dpus=1, n=801) == [800] * 7 + [400, 408] + [72] * bool(use)


def test_a_loop_that_would_not_end_where_it_is_not_entered():
    build("size_t m = n; if (n_dpus > 1) while (m % n_dpus == 0) m /= n_dpus; send(8 * m);")
    app = pimfast.model(COMMAND, RANGES)
    assert app.derived
    assert [sizes(app, n_dpus=n_dpus, n=45) for n_dpus in (1, 3)] == [[360], [40]]


def test_formulas_that_take_too_long_to_compute_are_learnt(monkeypatch):
    monkeypatch.setattr(derivation, "_MOST_TRIAL_SECONDS", -1)
    build("size_t m = n; while (m % 4) m++; send(8 * m);")
    app = pimfast.model(COMMAND, RANGES)
    assert not app.derived and "too long to compute" in app.evidence.obstacle
    assert sizes(app, n_dpus=1, n=45) == [384]


def test_cpp_that_forgets_to_return_a_value_runs_on():
    build("finish(n);", functions="int finish(size_t n) { if (n > 9) return 1; send(8); } ")
    shell(BUILD.replace("cc -O2", "clang++ -w -fno-strict-return -x c++"))
    assert pimfast.model(COMMAND, RANGES).derived


def test_a_host_in_cpp():
    build("")
    body = """
      struct Stage { virtual size_t bytes(size_t) const { return 8; } };
      struct Wide : Stage { size_t bytes(size_t n) const override { return 8 * (n % 5 + 1); } };
      std::vector<int> input(n % 1000, 1);
      std::vector<std::unique_ptr<Stage>> stages;
      stages.push_back(std::make_unique<Stage>());
      stages.push_back(std::make_unique<Wide>());
      std::function<void(size_t)> each = [&](size_t k) { send(stages[k > 4096]->bytes(k)); };
      for (size_t left = n; left > 1; left = std::max<size_t>(DIV_UP(left, 4096), 1)) each(left);
      if (std::string(argv[3]) == "all") send(8 * input.size() + 8);
    """
    headers = "".join(
        f"#include <{name}>\n" for name in ("functional", "memory", "string", "vector")
    )
    text = PRELUDE.replace("#include <dpu.h>", 'extern "C" {\n#include <dpu.h>\n}')
    text = text.replace("atol(argv[2])", "std::stoul(argv[2])")
    Path("host.cpp").write_text(f"{headers}{text}{body}return dpu_free(set);\n}}\n")
    shell(BUILD.replace("cc ", "c++ ").replace("host.c", "host.cpp"))
    app = pimfast.model(f"{COMMAND} {{e_mode}}", FAR | {"e_mode": ["all", "some"]})
    assert_has_third_pass(app, e_mode="some")
    assert sizes(app, n_dpus=1, n=5003, e_mode="all") == [32, 8, 32]


def test_a_library_of_the_hosts_own_is_followed():
    build("")
    rewrite(
        (
            "  return dpu_free",
            "size_t passes(size_t);\nfor (size_t i = passes(n); i--;) send(8);\n  return dpu_free",
        )
    )
    Path("lib").mkdir()
    Path("lib/passes.c").write_text(
        "long passes(long n) { return n > 1 ? 1 + passes((n + FAN - 1) / FAN) : 0; }"
    )
    shell(
        f"(cd lib && cc -DFAN=4096 -c passes.c && ar rc passes.a passes.o) && {BUILD} lib/passes.a"
    )
    assert_has_third_pass(pimfast.model(COMMAND, FAR))


@pytest.mark.parametrize(
    ("reading", "source"),
    [
        (
            "struct dpu_set_t dpu;\nDPU_FOREACH(set, dpu) "
            "dpu_copy_from(dpu, DPU_MRAM_HEAP_POINTER_NAME, 0, &found, 8);",
            "the device",
        ),
        ('FILE *file = fopen("/dev/urandom", "r");\nfread(&found, 1, 1, file);', "a file"),
    ],
)
def test_a_size_that_follows_the_data_is_named_and_the_others_are_derived(reading, source):
    build(f"uint64_t found = 0;\n{reading}\nsend(8 + found % 256 * 8);\n{THIRD_PASS}")
    app = pimfast.model(COMMAND, FAR | {"n_dpus": range(1, 9)}, budget_s=20)
    assert not app.derived
    assert f"host.c:{FIRST_LINE + 3} depends on data from {source}" in app.evidence.obstacle
    assert len(sizes(app, n_dpus=1, n=4096**2 + 1)) == 4
    text = pimfast.explain(app)
    assert "dpu_payload_B = 8  # derived" in text
    assert "# learnt" in text if source == "the device" else "# estimated" in text
    if source == "a file":
        assert "it follows the data, as the host gets it from a file" in app.notes[0]


def assert_is_learnt(obstacle):
    app = pimfast.model(COMMAND, RANGES)
    assert obstacle in app.evidence.obstacle
    assert app.confirmed and not app.derived
    assert sizes(app, n_dpus=7, n=199_999) == [8 * 28_572]


def test_a_host_that_clang_cannot_compile_is_learnt():
    build("size_t share(void) { return DIV_UP(n, n_dpus); }\nsend(8 * share());")
    assert_is_learnt("clang cannot compile host.c")


def test_without_clang_the_calls_are_learnt(monkeypatch):
    build("send(8 * DIV_UP(n, n_dpus));")
    monkeypatch.setattr(compiling, "_CLANG", "no-such-clang")
    assert_is_learnt("clang is not installed")


def test_a_host_beyond_the_limit_on_work_is_learnt(monkeypatch):
    build("send(8 * DIV_UP(n, n_dpus));")
    monkeypatch.setattr(derivation, "_MOST_SECONDS", 0)
    assert_is_learnt("would take too long")


def test_source_that_has_changed_since_the_build_is_not_believed():
    build("send(8 * DIV_UP(n, n_dpus));")
    rewrite(("send(8 * DIV", "if (n == 199999) exit(1); else send(8 * DIV"))
    assert_is_learnt("has changed since it was built")


def test_a_formula_that_the_runs_refute_is_learnt():
    build("#ifdef __clang__\nsend(16);\n#else\nsend(8 * DIV_UP(n, n_dpus));\n#endif")
    rewrite(
        (
            "#ifdef __clang__\nsend(16);\n#else",
            "#ifdef __clang__\n#define DIV_UP(a, b) 2\n#endif\n#if 1",
        )
    )
    shell(BUILD.replace("cc ", "gcc -w "))
    assert_is_learnt("the runs differ from its code")


def test_a_library_that_python_calls_still_gives_its_formulas_as_hints():
    build("send(8 * ((n * 37 + 11) / (n_dpus + 5) % 1009 + 1));")
    rewrite(
        ("int main(int argc, char **argv) {", "int run(size_t n_dpus, size_t n) {"),
        ("size_t n_dpus = atol(argv[1]), n = atol(argv[2]);", ""),
    )
    shell(BUILD.replace("-o host", "-shared -fPIC -o host.so"))
    script = "import ctypes, sys; ctypes.CDLL('./host.so').run(*map(int, sys.argv[1:]))"
    app = pimfast.model([sys.executable, "-S", "-c", script, "{n_dpus}", "{n}"], RANGES)
    assert "none of its files defines main" in app.evidence.obstacle
    assert sizes(app, n_dpus=250, n=199_999) == [8 * ((199_999 * 37 + 11) // 255 % 1009 + 1)]
