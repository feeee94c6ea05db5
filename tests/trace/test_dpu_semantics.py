"""What the SDK or a DPU would refuse is refused, and what runs gives a DPU's results."""

import pytest

from pimfast._trace.upmem.compiler.tools import HAS_NARROW_POINTERS
from tests.conftest import needs_program
from tests.trace.running import run

pytestmark = [pytest.mark.slow, needs_program("clang")]

HEADERS = "alloc built_ins ctype defs errno inttypes limits mram_unaligned mutex perfcounter"
PRELUDE = "".join(f"#include <{name}.h>\n" for name in f"{HEADERS} stdio stdlib string".split())
PRELUDE += "__host uint32_t in[8];\n__host int64_t out[8];\n#line 1\n"
COMPILERS = ["clang", pytest.param("gcc", marks=needs_program("gcc"))]
narrow_pointers = pytest.mark.skipif(not HAS_NARROW_POINTERS, reason="needs an x86-64 processor")


@pytest.fixture
def kernel(built_programs, tmp_path):
    """Build and run a kernel. Return the first step that fails, or else the run."""

    def build_and_run(main, *flags, before="", compiler="clang"):
        (tmp_path / "k.c").write_text(f"{PRELUDE}{before}\nint main(void) {{ {main} }}\n")
        options = {"folder": tmp_path, "check": False}
        variables = {"PIMFAST_KERNEL_CC": compiler}
        built = run("dpu-upmem-dpurte-clang", *flags, "k.c", variables=variables, **options)
        assert (tmp_path / "a.out").exists() == (built.returncode == 0)
        return built if built.returncode else run(built_programs / "results", "a.out", **options)

    return build_and_run


def outputs(result):
    assert result.returncode == 0, result.stderr
    return [int(word) for word in result.stdout.split()[:8]]


def refusal(result):
    assert result.returncode != 0
    return result.stderr


def storing(*expressions):
    return "".join(f"out[{number}] = {text};\n" for number, text in enumerate(expressions))


@narrow_pointers
@pytest.mark.parametrize("compiler", COMPILERS)
def test_types_have_a_dpus_sizes(kernel, compiler):
    job = "struct job { size_t count; __mram_ptr char* data; uint32_t first; long total; };"
    main = storing(
        "((struct job*)in)->first",
        "((struct job*)in)->total >> 32",
        "sizeof(void*) + 10 * sizeof(size_t) + 100 * sizeof(ptrdiff_t)",
        "sizeof(long unsigned int) + 10 * sizeof(long long) + 100 * sizeof(long double)",
        "1UL << 40 | 0x1l << 33",
        "__builtin_clzl(in[0]) + (LONG_MAX == INT64_MAX)",
        'sizeof "long 1L"',
        "(size_t)-1",
    )
    expected = [33, 66, 444, 888, 2**40 + 2**33, 61, 8, 2**32 - 1]
    assert outputs(kernel(main, before=job, compiler=compiler)) == expected


@pytest.mark.parametrize("compiler", COMPILERS)
def test_memcpy_copies_forwards(kernel, compiler):
    main = """
    memcpy(a + in[0] - 10, a, 4 * in[0]);
    memcpy(b + 2, b, 48);
    memmove(c + 1, c, 4 * in[0]);
    for (int i = 0; i < 64; ++i) out[0] += a[i], out[1] += b[i], out[2] += c[i];
    """
    before = "char a[64] = {1}, b[64] = {1, 2}, c[64] = {1};"
    assert outputs(kernel(main, before=before, compiler=compiler))[:3] == [45, 75, 2]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_kernel_keeps_its_own_maths_and_names(kernel, compiler):
    before = """
    __noinline float sqrtf(float x) { return x + 200; }
    float floorf(float x) { return 5; }
    __noinline int write(int x) { return -x; }
    extern __host const int shared;
    __host const int shared = 3;
    """
    main = storing("sqrtf(in[0])", "floorf(in[0])", "write(4)", "__builtin_log2(64)", "shared")
    assert outputs(kernel(main, before=before, compiler=compiler))[:5] == [211, 5, -4, 6, 3]


def test_c_library(kernel):
    main = """
    strncat(strcpy(text, "-12,,Ab"), "cdef", 2);
    out[0] = atoi(text), out[1] = strlen(text), out[2] = strstr(text, "bc") - text;
    out[3] = strrchr(text, ',') - text, out[4] = memcmp(text, "-13", in[0] - 8) < 0;
    char* rest;
    strtok_r(text, ",", &rest);
    puts(strrev(strupr(strtok_r(NULL, ",", &rest))));
    out[5] = __builtin_clz(in[0] - 11), out[6] = (errno = EALREADY, errno);
    printf("%d %zu %s %lx %5.1f %c%% %" PRIu64 " %s %d\\n", -1, sizeof(int), "a", 1L << 36, 2.5,
           'z', UINT64_MAX, "b", in[0]);
    """
    result = kernel(main, before="char text[32];")
    assert outputs(result)[:7] == [-12, 9, 6, 4, 1, 32, 7]
    printed = f"-1 4 a 1000000000   2.5 z% {2**64 - 1} b 11"
    assert result.stdout.splitlines()[1:] == ["DCBA", printed]


def test_only_printf_takes_room_in_mram(kernel):
    heap = storing("(uintptr_t)DPU_MRAM_HEAP_POINTER % (64 << 20)")
    assert outputs(kernel(heap, before='void unused(void) { printf("a"); }'))[0] == 0
    assert outputs(kernel(heap + 'printf("a");'))[0] == 1 << 20


def test_loop_pragmas_may_name_macros(kernel):
    main = "\n#define TIMES 4\n#pragma unroll(TIMES)\nfor (int i = 0; i < in[0]; ++i) out[0] += i;"
    assert outputs(kernel(main))[0] == 55


@pytest.mark.parametrize("compiler", COMPILERS)
def test_arithmetic_built_ins(kernel, compiler):
    cases = {
        "add_rrr(r, in[0], -1)": 10,
        'addc_rrif(r, 0, "4", "false")': 5,
        'sub_rir(r, "0x20", in[0])': 21,
        "rsub_rrr(r, 1, in[0])": 10,
        "andn_rrr(r, 6, in[0])": 9,
        "lsl_add_rrri(r, 1, in[0], __STR(4))": 177,
        'lsl1_rri(r, in[0], "2")': 47,
        "lslx_rrr(r, 0xf0000001, 3)": 7,
        "lsrx_rrr(r, 3, 1)": 2**31,
        "ror_rrr(r, in[0], 1)": 2**31 + 5,
        "asr_s_rrr(r, -16, 2)": -4,
        "mul_sl_ul_s_rrr(r, 0xff, in[0])": -11,
        "extsb_rr(r, 0x180)": 2**32 - 128,
        'sub_rrrc(r, -1, in[0], "lts")': 1,
        'sub_rrrc(r, -1, in[0], "ltu")': 0,
        'and_rric(r, in[0], "4", "z")': 1,
    }
    calls = (f'__builtin_{call}; __builtin_nop_(); printf("%ld ", r);\n' for call in cases)
    result = kernel(f"int64_t r; {''.join(calls)}", compiler=compiler)
    assert [int(word) for word in result.stdout.split()[8:]] == list(cases.values())


@pytest.mark.parametrize(
    ("main", "flags", "message"),
    [
        ("out[0] = expf(in[0]);", [], "undefined reference to expf"),
        ("out[0] = malloc(in[0]);", [], "undefined reference to malloc"),
        ("\n#include <math.h>\n", [], "the DPU's C library has no math.h"),
        ("", ["-lm"], "a DPU has no libm"),
        ("mram_read(0, out, 12);", [], "must be a multiple of 8, from 8 to 2048"),
        ("mram_write(out, 0, 0);", [], "must be a multiple of 8, from 8 to 2048"),
        ("volatile int a[in[0]]; a[1] = 1;", [], "main has an array of variable length"),
        ("static __thread int own;", [], "k.c:2: error: pimfast's simulator cannot run thread-"),
        ('int r; __builtin_add_rrrci(r, r, r, "z", "end");', [], "built-in __builtin_add_rrrci"),
        ("", ["-DNR_TASKLETS=17", "-mcpu=v1B"], "between 1 and 16 on a v1B DPU"),
        ("", ["-DSTACK_SIZE_TASKLET_0=100"], "the stack of tasklet 0 has 100 bytes"),
        ("perfcounter_get_both(0);", [], "perfcounter_get_both needs -mcpu=v1B"),
        ("", ["-DNR_TASKLETS=24", "-DSTACK_SIZE_DEFAULT=3072"], "73728 for the stacks of 24"),
        ("static volatile char a[100000]; a[in[0]] = 1;", [], "WRAM, and a v1A DPU has 65536"),
        ("static volatile char a[63000]; a[in[0]] = 1;", ["-mcpu=v1B"], "a v1B DPU has 63488"),
        ("static ATOMIC_BIT_INIT(a)[57]; mutex_lock(ATOMIC_BIT_GET(a));", [], "has 56 lock bits"),
    ],
)
def test_the_build_refuses(kernel, main, flags, message):
    assert message in refusal(kernel(main, *flags))


@needs_program("gcc")
def test_gcc_refuses_a_bad_size_and_says_what_it_cannot_check(kernel, tmp_path):
    assert "must be a multiple of 8" in refusal(kernel("mram_read(0, out, 12);", compiler="gcc"))
    (tmp_path / "k.c").write_text("int main() {}")
    variables = {"PIMFAST_KERNEL_CC": "gcc"}
    built = run("dpu-upmem-dpurte-clang", "k.c", folder=tmp_path, variables=variables)
    assert "misses stack overflows and misaligned accesses" in built.stderr


def test_code_far_beyond_iram_draws_a_warning(tmp_path):
    (tmp_path / "k.c").write_text(f"volatile int x; int main() {{ {'x += 3;' * 2500} }}")
    built = run("dpu-upmem-dpurte-clang", "k.c", folder=tmp_path)
    assert "and IRAM holds 4096; the SDK will probably refuse it" in built.stderr


ARRAY = "volatile char {0}[{1}]; for (int i = 0; i < in[0]; ++i) {0}[i] = i;"
HELPER = f"__noinline void helper(void) {{ {ARRAY.format('inner', 600)} }}"


@pytest.mark.parametrize(
    ("main", "flags", "message"),
    [
        (ARRAY.format("a", 1032), [], "stack in main: it needs at least 1032 bytes and has 1024"),
        (ARRAY.format("a", 1032), ["-O0"], "overflowed its stack in main"),
        (ARRAY.format("a", 600) + "helper();", [], "in helper: it needs at least 1208 bytes"),
        (
            ARRAY.format("a", 16),
            ["-DNR_TASKLETS=3", "-DSTACK_SIZE_TASKLET_2=8"],
            "tasklet 2 overflowed its stack",
        ),
        (
            "static volatile char a[50000]; a[in[0]] = 1; mem_alloc(15000);",
            [],
            "asked for 15000 bytes, but the WRAM heap is full: of WRAM's 65536 bytes",
        ),
        ("out[0] = *(int*)((char*)in + in[0]);", [], "4 bytes at an address that is 3 modulo 4"),
        ("*(long*)(in + in[0] - 10) = 1;", [], "8 bytes at an address that is 4 modulo 8"),
        ("in[2000 * in[0]] = 1;", [], "beyond the end of WRAM"),
        ("mram_read(0, (char*)out + 65000, 2048);", [], "mram_read for 2048 bytes at 0x"),
        ("mram_write_unaligned(out, (char*)3, 2);", [], "differ modulo 8: 0 in WRAM and 3 in MRAM"),
    ],
)
def test_the_dpu_faults(kernel, main, flags, message):
    assert message in refusal(kernel(main, *flags, before=HELPER))


@pytest.mark.parametrize(
    ("main", "flags"),
    [
        (f"{{ {ARRAY.format('a', 900)} }} {{ {ARRAY.format('b', 900)} }}", []),
        ("for (int i = 0; i < 100; ++i) helper();", ["-DNR_TASKLETS=24"]),
        ("static volatile char a[50000]; a[in[0]] = 1; mem_alloc(14000);", []),
        ("struct __attribute__((packed)) s { int i; }* p = (char*)in + in[0]; out[0] = p->i;", []),
        ("memcpy(out, (char*)in + in[0], 8);", []),
        ("out[0] = perfcounter_get_both(0).instr;", ["-mcpu=v1B", "-DNR_TASKLETS=16"]),
    ],
)
def test_what_fits_a_dpu_runs(kernel, main, flags):
    assert kernel(main, *flags, before=HELPER).stderr == ""


def test_dma_drops_the_low_bits_of_a_wram_address(kernel):
    result = kernel("mram_write(in, 0, 8); mram_read(0, (char*)out + in[0], 8);")
    assert outputs(result)[:3] == [0, 22 << 32 | 11, 0]
    assert "rounds a WRAM address down" in result.stderr


def test_the_sdks_clang_builds_for_either_side(built_programs, tmp_path):
    (tmp_path / "k.c").write_text(f"{PRELUDE}int main(void) {{ out[0] = NR_TASKLETS; }}")
    script = """
    $UPMEM_HOME/bin/clang --target=dpu-upmem-dpurte --sysroot=$UPMEM_HOME/share/upmem/include \\
        -DNR_TASKLETS=2 -MMD -c k.c
    llvm-ar rc libk.a k.o && $UPMEM_HOME/bin/clang -target dpu-upmem-dpurte k.o -o k
    $UPMEM_HOME/bin/clang "$1" -ldpu -o host && ./host k
    """
    result = run("sh", "-ec", script, "sh", built_programs / "results.c", folder=tmp_path)
    assert outputs(result)[0] == 2
    assert (tmp_path / "k.d").read_text().startswith("k.o: k.c")


def test_pointers_to_mram_start_at_zero(kernel, tmp_path):
    main = "words[3] = 7; __mram_ptr uint32_t* volatile first = words;" + storing(
        "(uintptr_t)words", "(uintptr_t)DPU_MRAM_HEAP_POINTER >> 20", "first[3]", "given[1]"
    )
    before = "__mram_noinit uint32_t words[8 << 20]; __mram uint32_t given[2] = {5, 6};"
    assert outputs(kernel(main, "-O2", before=before))[:4] == [0, 32, 7, 6]
    assert (tmp_path / "a.out").stat().st_size < 1 << 20


def test_a_tasklet_goes_on_after_it_gives_up_a_mutex(kernel):
    """Real kernels read a counter again just after its critical section, and get away with it."""
    before = "MUTEX_INIT(lock); volatile uint32_t next; __mram_noinit uint64_t cell;"
    main = """__dma_aligned uint64_t own;
        for (int i = 0; i < 200; ++i) {
          mutex_lock(lock);
          const uint32_t job = ++next;
          mram_read(&cell, &own, 8);
          mutex_unlock(lock);
          if (next != job) out[0] = 1;
        }
        out[1] = next;"""
    assert outputs(kernel(main, "-DNR_TASKLETS=8", before=before))[:2] == [0, 1600]
