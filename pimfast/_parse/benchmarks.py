"""The files of Google Benchmark, hyperfine and pytest-benchmark, as those programs save them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pimfast._errors import InputError, counted, warn
from pimfast._io.chrome_traces import is_chrome_trace
from pimfast._io.document import Field
from pimfast._io.frames import plain_cell
from pimfast._io.json_files import parse_json
from pimfast._io.types import Value
from pimfast._io.units import MICROSECONDS, parse_value
from pimfast._parse.call_tables import TRACE_LINE
from pimfast._parse.tables import CsvTable, parse_table

FORMATS = "the JSON of Google Benchmark, hyperfine or pytest-benchmark"
THREADS = "n_threads"
# What the arguments of a Google benchmark are called if it does not name them.
UNNAMED = re.compile(r"arg\d+")

_JSON_KEY = re.compile(rb'\s*\{.*?"(?:benchmarks|results|context|machine_info)"\s*:', re.DOTALL)
_HYPERFINE_HEADER = re.compile(
    rb"(?im)^(?=.*\bcommand\b)(?=.*\bmean\b)(?=.*\bstddev\b)(?!.*\bcall\b)"
)
# The parts of a Google benchmark's name that say how it was timed.
_METHOD = re.compile(r"(real|manual|process)_time|(iterations|repeats|min_time|min_warmup_time):.*")
_SIGNS = (
    (rb'\A\s*\{\s*"format_version"', "a file that pimfast saved"),
    (rb'\A\s*(\{\s*"|\[\s*[\[{])', "the JSON of another program"),
    (
        rb"name,iterations,real_time",
        "Google Benchmark's CSV (save it with --benchmark_format=json)",
    ),
    (rb"Benchmark +Time +CPU", "what Google Benchmark prints (save it with --benchmark_out)"),
    (rb"Time \(mean|\| Command \| Mean", "what hyperfine prints (save it with --export-json)"),
    (rb"Name \(time in \w+\)", "what pytest-benchmark prints (save it with --benchmark-json)"),
)
_GENERAL_SIGNS = (
    (rb"\A\s*\Z", "empty"),
    (rb"[\x00-\x08]", "binary data"),
    (rb"\A.*[,;\t].*\r?\n.*[,;\t]", "a table with other columns"),
    (rb"", "plain text"),
)
_MOST_REPEATS = 200
_MOST_TEMPLATES = 100


class Benchmark(NamedTuple):
    """The repeated times of one program or function, with one value for each of its parameters."""

    name: str
    parameters: dict[str, Value]
    times_us: list[float]


class _Command(NamedTuple):
    """One result of hyperfine, whose `line` has the `texts` of its parameters put in."""

    line: str
    texts: dict[str, str]
    seconds: list[float]

    @property
    def template(self) -> str:
        line = self.line
        for key, text in sorted(self.texts.items(), key=lambda pair: -len(pair[1])):
            line = f"{{{key}}}".join(re.split(rf"(?<![\d.]){re.escape(text)}(?!\d)", line))
        return line

    def follows(self, template: str) -> bool:
        return self.line == re.sub(r"{(.*?)}", lambda key: self.texts.get(key[1], key[0]), template)


def is_benchmark_file(start: bytes) -> bool:
    # A program may print such text into its log, and a profile may have such a key.
    if TRACE_LINE.search(start) or is_chrome_trace(start):
        return False
    return bool(_JSON_KEY.match(start, 0, 2**14) or _HYPERFINE_HEADER.search(start, 0, 2**10))


def read_benchmarks(start: bytes, chunks: Iterable[bytes], file: str) -> list[Benchmark]:
    """Read a file whose first bytes are `start`. Runs that failed are left out, with a warning."""
    if not _JSON_KEY.match(start, 0, 2**14):
        table = parse_table(chunks, file, known=("command", "median", "mean"))
        found = list(_named_by_template([*_hyperfine_table(table)]))
    else:
        document = Field(parse_json(chunks, file), file, remedy=f"give {FORMATS}, as it was saved")
        if "results" in document:
            found = list(_named_by_template([*_hyperfine(document)]))
        elif any("stats" in entry for entry in document["benchmarks"].elements()):
            found = list(_pytest(document))
        else:
            found = list(_google(document))
    succeeded = [b._replace(times_us=[t for t in b.times_us if t > 0]) for b in found]
    if n_failed := sum(t <= 0 for benchmark in found for t in benchmark.times_us):
        warn(f"{file}: left out {counted(n_failed, 'run')} that failed or took no time")
    if not (timed := [benchmark for benchmark in succeeded if benchmark.times_us]):
        raise InputError(f"{file}: holds no run that succeeded; run the benchmarks again")
    return timed


def _google(document: Field) -> Iterator[Benchmark]:
    """Yield single repetitions. Their median or mean serves where only aggregates were kept."""
    statistics: dict[str, dict[str, list[float]]] = {}
    for entry in document["benchmarks"].elements():
        # Early versions mark an aggregate only in its name.
        parts = re.fullmatch(
            r"(.*?)(?:_(mean|median|stddev|cv|BigO|RMS))?", entry["name"].text(), re.S
        )
        assert parts
        name = entry.get("run_name", parts[1]).text()
        statistic = entry.get(
            "aggregate_name", "" if "run_type" in entry else parts[2] or ""
        ).text()
        if statistic not in ("", "median", "mean"):
            continue
        has_failed = any(entry.get(key, False).truth() for key in ("error_occurred", "skipped"))
        if (unit := entry.get("time_unit", "ns")).text() not in MICROSECONDS:
            unit.fail(f"unknown unit {unit.text()!r}")
        time_us = 0 if has_failed else entry["real_time"].number() * MICROSECONDS[unit.text()]
        statistics.setdefault(name, {}).setdefault(statistic, []).append(time_us)
    for name, times_us in statistics.items():
        best = next(times_us[each] for each in ("", "median", "mean") if each in times_us)
        yield _google_benchmark(name, best)


def _google_benchmark(name: str, times_us: list[float]) -> Benchmark:
    """Take apart a name such as `BM_sort/random/1024/keys:2/real_time/threads:8`."""
    family, *parts = name.split("/")
    parameters: dict[str, Value] = {}
    for part in (part for part in parts if not _METHOD.fullmatch(part)):
        key, _, text = part.rpartition(":")
        # Early versions write 1024 as 1k.
        value = parse_value(re.sub(r"^(\d+)([kMG])$", lambda m: f"{m[1]}{m[2].upper()}i", text))
        if isinstance(value, str):
            family += f"/{part}"
        else:
            unnamed = f"arg{sum(map(bool, map(UNNAMED.fullmatch, parameters)))}"
            parameters[THREADS if key == "threads" else key or unnamed] = value
    return Benchmark(family, parameters, times_us)


def _hyperfine(document: Field) -> Iterator[_Command]:
    for result in document["results"].elements():
        texts = {key: str(value.value) for key, value in result.get("parameters", {}).entries()}
        if result.get("parameter", None).value is not None:
            texts["parameter"] = str(result["parameter"].value)
        repeats = result.get("times", []).elements() or [result["mean"]]
        codes = [code.value for code in result.get("exit_codes", [0] * len(repeats)).elements()]
        seconds = [
            t.number() if str(code) == "0" else 0 for t, code in zip(repeats, codes, strict=False)
        ]
        yield _Command(result["command"].text(), texts, seconds)


def _hyperfine_table(table: CsvTable) -> Iterator[_Command]:
    seconds = np.nan_to_num(table.numbers("median" if "median" in table else "mean"))
    headings = (re.fullmatch(r"(?i)parameter_(.+)|(parameter)", name) for name in table)
    columns = {
        # A spreadsheet may have put capitals on every heading.
        str.lower(key) if heading[0][0].isupper() else key: table[heading[0]].tolist()
        for heading in filter(None, headings)
        for key in filter(None, heading.groups())
    }
    for row, command in enumerate(table.require("command").tolist()):
        cells = {key: column[row] for key, column in columns.items() if column[row] is not None}
        texts = {key: str(plain_cell(key, cell)) for key, cell in cells.items()}
        yield _Command(str(command), texts, [float(seconds[row])])


def _named_by_template(commands: Sequence[_Command]) -> Iterator[Benchmark]:
    """Name each benchmark after its command, with `{KEY}` where a parameter was put in."""
    # A constant may equal a parameter by chance, so the template that serves most runs wins.
    templates = Counter(command.template for command in commands).most_common(_MOST_TEMPLATES)
    for command in commands:
        fitting = (template for template, _ in templates if command.follows(template))
        parameters = {key: parse_value(text) for key, text in command.texts.items()}
        times_us = [MICROSECONDS["s"] * each for each in command.seconds]
        yield Benchmark(next(fitting, command.template), parameters, times_us)


def _pytest(document: Field) -> Iterator[Benchmark]:
    for entry in document["benchmarks"].elements():
        given = entry["params"].entries() if entry.get("params", None).value else []
        parameters = {key: parse_value(str(value.value)) for key, value in given}
        rounds = entry["stats"].get("data", []).elements() or [entry["stats"]["median"]]
        rounds = rounds[:: len(rounds) // _MOST_REPEATS + 1]
        times_us = [MICROSECONDS["s"] * each.number() for each in rounds]
        yield Benchmark(entry["name"].text().partition("[")[0], parameters, times_us)


def as_calls(benchmarks: Sequence[Benchmark]) -> Iterator[tuple[str, Benchmark]]:
    """Give each benchmark the name of a call, in which only letters, digits and _ may stand."""
    calls, taken, n_alike = dict[str, str](), set[str](), Counter[str]()
    for name in dict.fromkeys(benchmark.name for benchmark in benchmarks):
        words = re.findall(r"(?a)\w+", re.sub(r"\S*{.*?}\S*", "", name))
        call = plain = "_".join(words)[:200] or "command"
        while call in taken:
            n_alike[plain] += 1
            call = f"{plain}_{n_alike[plain] + 1}"
        calls[name] = call
        taken.add(call)
    return ((calls[benchmark.name], benchmark) for benchmark in benchmarks)


def what_it_seems(start: bytes) -> str:
    """Say what a file of measurements looks like, from its first bytes."""
    signs = (*_SIGNS, *_GENERAL_SIGNS)
    return next(f"seems to be {what}" for sign, what in signs if re.search(sign, start[: 2**14]))


def is_other_output(start: bytes) -> bool:
    """Tell whether a file is some program's output that no table of times looks like."""
    return any(re.search(sign, start[: 2**14]) for sign, _ in _SIGNS)
