import json

import pytest

from pimfast._errors import InputError, PimfastWarning
from pimfast._kernel.cpu.build import CpuBuild
from pimfast._kernel.operations import constant_of, source_name
from pimfast._kernel.toolchain import KernelProgram
from pimfast._public.analysis import load_target
from tests.conftest import needs_program

pytestmark = needs_program("clang")

MATRIX_VECTOR = r"""
#include <stdio.h>
#include <stdlib.h>

static void mvm(const double* a, const double* x, double* y, int n) {
  for (int i = 0; i < n; ++i) {
    double sum = y[i];
    for (int j = 0; j < n; ++j) sum += a[i * n + j] * x[j];
    y[i] = sum;
  }
}

int main(int argc, char** argv) {
  const int n = atoi(argv[1]);
  mvm(calloc(n * n, 8), calloc(n, 8), calloc(n, 8), n);
  puts("{ the program's own output");
}
"""
# One function that runs the case which the first argument names, over the size in the second.
CASES = r"""
#include <math.h>
#include <stdlib.h>
#include <string.h>

static double a[1 << 22], b[1 << 22];
static unsigned char bytes[100];
static void* ring[1 << 20];
static double (*volatile foreign)(double) = cos;

__attribute__((noinline)) static double twice(double x) { return x + x; }
static double (*volatile own)(double) = twice;
static double tree(int n, double x) { return n ? tree(n - 1, x) * tree(n - 1, -x) : x; }

double kernel(int which, int n) {
  double x = a[0], y = a[1];
  void** link = ring;
  switch (which) {
    case 'l': for (int i = 0; i < n; ++i) x = x * 1.5 + 1; break;
    case 'i': for (int i = 0; i < n; ++i) b[i] = a[i] * x * y * x * y * x * y; break;
    case 'd': for (int i = 0; i < n; ++i) b[i] = x / a[i]; break;
    case 's': for (int i = 0; i < n; ++i) b[i] += x * a[i]; break;
    case 'b': for (int i = 0; i < n; i += 8) b[i] = a[i]; break;
    case 'p': for (int i = 0; i < n; ++i) link = *link; return link == ring;
    case 'c': for (int i = 0; i < n; ++i) x = own(twice(x)); break;
    case 'r': return tree(n, x);
    case 'w': for (int i = 0; i < n; ++i) { double old = x; x = y; y = old + 1; } return x + y;
    case 'm': b[1] = x + y; memcpy(a, b, 8 * n); memset(b, 0, 8 * n); return a[1] * 2.5;
    case 'y': for (int i = 0; i < n; ++i) ((volatile char*)bytes)[i] += 1; break;
    case 'e': return exp(x);
    case 'f': return foreign(x);
    case 'a': __asm__ volatile("nop"); break;
    case 'x': exit(0);
    case '0': return *(volatile double*)(size_t)n;
  }
  return x;
}

int main(int argc, char** argv) {
  if (argc < 3) return argc - 1;
  const int n = atoi(argv[2]);
  for (int i = 0; argv[1][0] == 'p' && i < n; ++i) ring[8 * i] = &ring[8 * ((i + 77) % n)];
  for (int call = 2; call < argc; ++call) kernel(argv[1][0], n);
  return argv[1][1] == '!';
}
"""
CXX = r"""
#include <pthread.h>
#include <vector>

namespace shapes {
struct Shape { virtual double area() const = 0; };
struct Square : Shape { double side = 3; double area() const override { return side * side; } };
template <class T> T total(const std::vector<const Shape*>& all) {
  std::vector<T> areas(all.size());
  T sum = 0;
  for (unsigned i = 0; i < all.size(); ++i) sum += areas.at(i) = all[i]->area();
  return sum;
}
}

using All = std::vector<const shapes::Shape*>;
void* work(void* all) { return shapes::total<double>(*(All*)all), all; }

int main() {
  shapes::Square square;
  All all(50, &square);
  pthread_t thread;
  pthread_create(&thread, nullptr, work, &all);
  work(&all);
  pthread_join(thread, nullptr);
}
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    builds = {}

    def run(target, *arguments, warm=True):
        if (target, warm) not in builds:
            folder = tmp_path_factory.mktemp("cases")
            (folder / "cases.c").write_text(CASES)
            program = KernelProgram((folder / "cases.c",), "kernel")
            builds[target, warm] = CpuBuild(program, load_target(target), folder, warm=warm)
        return builds[target, warm].analyse([str(word) for word in arguments], {})

    return run


def test_erms_example_on_the_ideal_target(source, analyse, tmp_path):
    words = ("--function", "mvm", "--target", "ideal", "--plot", tmp_path / "roofs.svg")
    result = analyse(source(MATRIX_VECTOR), *words, "--", 100)
    assert (result["cycles"], result["flops"]) == (103, 20_000)
    assert result["counts"] == {"load": 20_100, "store": 100, "add": 10_000, "multiply": 10_000}
    heights = {(roof["kind"], roof["name"]): roof["height"] for roof in result["roofs"]}
    assert heights["issue", "add"] == 200
    assert heights["overlap", "multiply, add"] == pytest.approx(20_000 / 101)
    assert "latency: add" in (tmp_path / "roofs.svg").read_text()


@pytest.mark.slow
def test_erms_example_on_sandy_bridge(source, analyse):
    words = ("--function", "mvm", "--target", "sandy-bridge", "-p", "n=500,1700", "--", "{n}")
    cached, streamed = analyse(source(MATRIX_VECTOR), *words)
    assert cached["performance"] == pytest.approx(0.70, rel=0.02)
    assert cached["bytes"]["memory"] == 0
    assert streamed["performance"] == pytest.approx(0.62, rel=0.1)
    assert streamed["bytes"]["memory"] >= 8 * 1700**2
    assert {roof["kind"] for roof in streamed["roofs"]} == {"issue", "latency", "stall", "overlap"}
    assert min(roof["height"] for roof in streamed["roofs"]) >= streamed["performance"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "case", "n", "warm", "bound", "words"),
    [
        ("sandy-bridge", "l", 1000, True, "latency", "dependent multiply operations, 5"),
        ("sandy-bridge", "i", 1000, True, "issue", "the multiply ports"),
        ("sandy-bridge", "d", 1000, True, "issue", "the divide ports"),
        ("sandy-bridge", "s", 50_000, False, "memory", "of memory"),
        ("sandy-bridge", "p", 100_000, True, "memory", "latency of L3"),
        ("sandy-bridge", "b", 50_000, False, "memory", "line fill buffer is full"),
        ("zen4", "s", 200_000, False, "memory", "bandwidth of memory"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*ignores integer work")
def test_bottlenecks(cases, target, case, n, warm, bound, words):
    analysis = cases(target, case, n, warm=warm)
    assert analysis.bound == bound
    assert words in analysis.bottleneck


@pytest.mark.parametrize(
    ("case", "n", "cycles", "flops"),
    [
        ("l", 10, 1 + 20, 20),
        ("c", 10, 1 + 20, 20),
        ("r", 4, 1 + 4, 15),
        ("w", 10, 1 + 5 + 1, 11),
        ("m", 100, 3 + 2 + 2, 2),
    ],
    ids=["chain", "calls", "recursion", "swapped phis", "through memcpy"],
)
def test_dependences_are_followed(cases, case, n, cycles, flops):
    analysis = cases("ideal", case, n)
    assert (analysis.cycles, analysis.flops) == (cycles, flops)


def test_neighbouring_bytes_are_independent(cases):
    with pytest.warns(PimfastWarning, match="ideal ignores integer work"):
        assert cases("ideal", "y", 100).cycles == 2


def test_calls_follow_one_another(cases):
    analysis = cases("ideal", "l", 10, "again", "again")
    assert (analysis.calls, analysis.cycles) == (3, 63)


@pytest.mark.parametrize("n", [1000, 100_000], ids=["short", "longer than the probe's buffer"])
def test_a_warm_cache_holds_the_data_and_counts_nothing_twice(cases, n):
    warm, cold = (cases("sandy-bridge", "s", n, warm=warm) for warm in (True, False))
    assert warm.counts == cold.counts
    assert warm.flops == 2 * n
    assert warm.bytes["memory"] == 0
    assert cold.bytes["memory"] == pytest.approx(16 * n, abs=128)
    assert cases("sandy-bridge", "s", n, "again", warm=False).cycles == 2 * cold.cycles


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("e", 1), "kernel uses exp, which has no cost on ideal"),
        (("f", 1), "kernel uses a library function behind a pointer"),
        (("a", 1), "kernel uses asm"),
        (("x", 1), "kernel uses exit"),
        (("0", 0), r"crashed \(Segmentation fault\)"),
        ((), "kernel was never called"),
        (("l",), "ended with status 1 before anything was analysed"),
    ],
)
def test_what_cannot_be_analysed_is_named(cases, arguments, message):
    with pytest.raises(InputError, match=message):
        cases("ideal", *arguments)


def test_an_exit_status_after_the_function_is_only_a_warning(cases):
    with pytest.warns(PimfastWarning, match="ended with status 1"):
        assert cases("ideal", "l!", 10).flops == 20


def test_cxx_with_templates_virtual_calls_and_threads(source, analyse):
    result = analyse(source(CXX, "shapes.cpp"), "--function", "total", "--target", "ideal")
    assert (result["calls"], result["flops"]) == (2, 200)


def test_several_files_a_stated_cost_and_a_target_file(source, cli):
    main = source("double f(double);\nint main(int n, char** v) { f(n); }", "main.c")
    other = source("#include <math.h>\ndouble f(double x) { return sin(x) * SCALE; }", "f.c")
    document = {
        "format_version": 1,
        "kind": "cpu",
        "levels": {"memory": {}},
        "operations": {name: {"latency": 7} for name in ("load", "store", "multiply")},
    }
    target = source(json.dumps(document), "mine.json")
    words = ("--target", target, "--cost", "sin=40", "--cflags=-DSCALE=3")
    done = cli("roofline", main, other, "--function", "f", *words)
    assert "cycles       47\n" in done.out
    assert "target       mine (modelled)\n" in done.out


@pytest.mark.parametrize(
    ("text", "function", "message"),
    [
        (MATRIX_VECTOR, "mmv", "no function 'mmv' is defined and used; did you mean 'mvm'?"),
        ("void f(void) {}", "f", "there is no main"),
        ("int main( {", "main", "kernel.c does not compile"),
        ("void g(void);\nint main() { g(); }", "main", "the program does not link"),
    ],
)
def test_faulty_programs(source, cli, text, function, message):
    done = cli("roofline", source(text), "--function", function, "--target", "ideal")
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_a_missing_clang_says_what_to_install(source, cli, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    done = cli("roofline", source(""), "--function", "f", "--target", "ideal")
    assert done.status == 1
    assert "apt install clang" in done.err


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("_ZN2la3dotIdEET_RKSt6vectorIS1_SaIS1_EES6_", "la::dot"),
        ("_ZNK2la1M3mulERKS0_", "la::M::mul"),
        ("_ZN12_GLOBAL__N_11fEv", "f"),
        ("_ZNK1MclEi", "M::operator()"),
        ("_Znam", "operator new[]"),
    ],
)
def test_source_names(symbol, name):
    assert source_name(symbol) == name


@pytest.mark.parametrize("operand", ["i32 10", "<2 x i32> <i32 10, i32 10>", "splat (i32 10)"])
def test_a_constant_is_read_however_clang_spells_it(operand):
    assert constant_of(operand) == 10


@pytest.mark.slow
def test_the_plot_of_a_grid_shows_each_run(source, cli, tmp_path):
    text = "void f(int n, volatile int* x) { while (n--) ++*x; }\n#include <stdlib.h>\n"
    program = source(text + "int main(int c, char** v) { f(atoi(v[1]) * atoi(v[2]), &c); }")
    grid = ("-p", "n=10,100,1000", "-p", "m=1,3", "--plot", tmp_path / "grid.svg")
    done = cli(
        "roofline", program, "--function", "f", "--target", "zen4", *grid, "--", "{n}", "{m}"
    )
    assert done.status == 0, done.err
    drawn = (tmp_path / "grid.svg").read_text()
    assert all(f"<!-- {text} -->" in drawn for text in ("the other runs", "n", "m=1", "m=3"))
