"""Functions in C that size transfers as real hosts do, each with random constants and types.

Each gets `n_dpus`, `n` and `w`, and calls `send` with a number of 8-byte words. `$T` is an integer
type, `$a` and `$b` are small numbers, `$P` is a power of two, and `$t` a threshold.
"""

import math
import re

IDIOMS = {
    "a product that wraps": """
        uint32_t total = (uint32_t)n * (uint32_t)w * $P;
        send(total / n_dpus % 5000 + 1);""",
    "a narrow counter": """
        uint16_t rows = n / n_dpus;
        int8_t step = w;
        send(rows + 1);
        send(step < 0 ? -step : step + 1);""",
    "single precision": """
        float share = (float)(n * w) / n_dpus;
        send(($T)(share * 0.0$a1f) % 70001 + 1);
        send(($T)ceilf(n / (float)$b) / 8 + 1);""",
    "passes until one block is left": """
        for ($T left = n; left > 1; left = DIV_UP(left, $P)) send(DIV_UP(left, n_dpus) + 1);""",
    "a pass until a count saturates": """
        $T size = w;
        do { send(size); size = MIN(size * $a, $t); } while (size < $t && size < n);""",
    "pieces up to a page's end": """
        $T position = w * $a, left = n % 3000 + 1;
        while (left > 0) {
          $T piece = MIN(left, $P - position % $P);
          send(piece);
          position += piece, left -= piece;
        }""",
    "coupled variables": """
        $T a = 1, b = w;
        while (b < n / $a) { $T next = a + b; a = b; b = next; send(DIV_UP(b, 16)); }""",
    "Euclid's algorithm": """
        $T a = n, b = n_dpus * $a;
        while (b) { $T rest = a % b; a = b; b = rest; }
        send(a);""",
    "a search over divisors": """
        $T rows = 1;
        for ($T d = 2; d * d <= n_dpus; d++) if (n_dpus % d == 0) rows = d;
        send(DIV_UP(n, 4 * rows) + n_dpus / rows);""",
    "a search that ends early": """
        $T tile = $P;
        for (; tile > 1; tile--) if (n % tile == 0 && tile * w <= $t) break;
        send(tile * $a);""",
    "a recursion": """
        if (n <= $P) return send(n + 1);
        send(DIV_UP(n, 4 * n_dpus));
        SELF(n_dpus, DIV_UP(n, 4 * $P), w);
        send(w);""",
    "a recursion with a result": """
        send(depth(n / $a) * w + 1);""",
    "a deep recursion with calls on the way down and up": """
        $T piece = MIN(w, $a);
        send(piece + n % $b);
        if (w > piece) SELF(n_dpus, n + 1, w - piece);
        send(w);""",
    "a deep recursion with a result": """
        send(triangle(w) / $a + 1);""",
    "a recursion into one of two sides": """
        if (n < 2) return;
        send(w);
        if (n % $a) { SELF(n_dpus, n / 2, w + 1); send(n % $b + 1); }
        else { send($b); SELF(n_dpus, n / 3, w + 2); }""",
    "the least of a few entries grows": """
        $T loads[3] = {w, $b, n_dpus % 9};
        for (int i = 0; i < w % 40; i++) {
          int least = 0;
          for (int k = 1; k < 3; k++) if (loads[k] < loads[least]) least = k;
          loads[least] += i + $a;
        }
        send(loads[0] + 2 * loads[2] + 1);""",
    "a table that ends in zeros": """
        static struct { long (*size)(long); int passes; } ops[] = {{halved, 2}, {squared, 1}, {0}};
        for ($T i = n % 2; ops[i].size; i++) send(ops[i].size(w) + ops[i].passes);""",
    "a short array that is sorted": """
        long sizes[] = {n % $t, w * $a, n_dpus};
        qsort(sizes, 3, sizeof *sizes, ascending);
        for (int i = 0; i < 2; i++) send(sizes[i] + 1);""",
    "a search for a product of small primes": """
        $T size = w * $a + n_dpus, rest;
        do {
          for (rest = ++size; rest % 2 == 0;) rest /= 2;
          while (rest % 3 == 0) rest /= 3;
        } while (rest > 1);
        send(size);""",
    "a recursion in two halves": """
        if (w <= 40) return send(w * $a);
        SELF(n_dpus, n, w / 2);
        SELF(n_dpus, n, w - w / 2);""",
    "a table of functions": """
        long (*const steps[])(long) = {halved, squared, depth};
        for (int k = 0; k < $a; k++) send(steps[(k + w) % 3](w + k) + 1);""",
    "a table of structures": """
        struct { $T limit, words; } const kinds[] = {{$P, $a}, {$t + $P, $b}, {1 << 30, 77}};
        int kind = 0;
        while (n > kinds[kind].limit) kind++;
        send(kinds[kind].words * w);""",
    "the largest of uneven shares": """
        $T *shares = malloc(n_dpus * sizeof *shares), most = 0;
        for ($T d = 0; d < n_dpus; d++) shares[d] = (d + 1) * n / n_dpus - d * n / n_dpus;
        for ($T d = 0; d < n_dpus; d++) if (shares[d] > most) most = shares[d];
        send(most / $a + 1);
        free(shares);""",
    "a running sum": """
        $T done = 0;
        for ($T k = 0; k < w; k++) {
          done += k % $a + n % $b;
          if (done > $P) { send(done); done = 0; }
        }""",
    "bits": """
        $T mask = n & ~($P - 1), bits = 0;
        for ($T rest = n_dpus; rest; rest >>= 1) bits += rest & 1;
        send((mask >> 4) + bits + (w | 3));""",
    "a search for a minimum": """
        size_t best = 1, least = (size_t)-1;
        for ($T d = 1; d <= w; d++) {
          size_t cost = DIV_UP(n, d) + $b * d * d;
          if (w % d == 0 && cost < least) least = cost, best = d;
        }
        send(best);""",
    "running offsets": """
        $T *starts = calloc(n_dpus + 1, sizeof *starts);
        for ($T d = 0; d < n_dpus; d++) starts[d + 1] = starts[d] + n / n_dpus + (d < n % n_dpus);
        for ($T d = 0; d < n_dpus; d++) starts[d] += $a;
        send(starts[n_dpus / 2] / 4 + 1);
        free(starts);""",
    "a linked list": """
        struct piece { $T words; struct piece *next; } *first = NULL;
        for (int k = 0; k <= w % $a; k++) {
          struct piece *added = malloc(sizeof *added);
          *added = (struct piece){(n >> k) + 1, first};
          first = added;
        }
        for (; first; first = first->next) send(first->words);""",
    "a hash": """
        uint32_t state = n;
        for (int k = 0; k < w % 16; k++) send(((state = state * 1664525u + $b) >> 22) + 1);""",
    "decimal digits and a cube": """
        send(($T)log10(n) + ($T)cbrt(n_dpus) * $b);""",
    "a recursion in uneven parts": """
        if (w < 30) return send(w + 1);
        SELF(n_dpus, n + 1, w / 3);
        send(n % $b + 1);
        if (n % 2) SELF(n_dpus, n / 2, w - w / 3);""",
    "a switch": """
        switch (n_dpus % 4) {
          case 0: send(w); /* and on */
          case 1: send(n / $b + 1); break;
          default: if (n == $t) send($a);
        }""",
}
PRELUDE = """\
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#define DIV_UP(a, b) (((a) + (b) - 1) / (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define send send_words
void send(long words);
static inline long halved(long x) { return x / 2; }
static inline long squared(long x) { return x * x; }
static inline long depth(long x) { return x <= 1 ? 0 : 1 + depth(x / 2); }
static inline long triangle(long x) { return x ? x + triangle(x - 1) : 0; }
static inline int ascending(const void* a, const void* b) { return *(long*)a - *(long*)b; }
"""
# In the place of a host, this prints the sizes for each workload that it reads.
ORACLE = """\
#include <stdio.h>
void idioms(long n_dpus, long n, long w);
void send_words(long words) { printf("%ld ", 8 * words); }
int main(void) {
  for (long d, n, w; scanf("%ld %ld %ld", &d, &n, &w) == 3; puts("")) idioms(d, n, w);
}
"""


def idioms_file(random, names):
    """Return a C file whose function `idioms` runs these in turn."""
    functions = []
    for number, name in enumerate(names):
        values = {
            "T": random.choice(["int", "uint32_t", "long", "size_t"]),
            "a": random.randint(2, 7),
            "b": random.randint(3, 40),
            "P": 2 ** random.randint(5, 9),
            "t": round(math.exp(random.uniform(6, 13))),
        }
        body = re.sub(r"\$(\w)", lambda found, own=values: str(own[found[1]]), IDIOMS[name])
        body = body.replace("SELF", f"idiom_{number}")
        functions.append(f"static void idiom_{number}(long n_dpus, long n, long w) {{{body}\n}}")
    calls = "".join(f"  idiom_{number}(n_dpus, n, w);\n" for number in range(len(names)))
    return "\n".join(
        [PRELUDE, *functions, f"void idioms(long n_dpus, long n, long w) {{\n{calls}}}\n"]
    )
