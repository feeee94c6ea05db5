"""Reading logs and CSV files of calls."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from pimfast._api.default import DEFAULT_API, profiled_calls
from pimfast._api.description import Api
from pimfast._api.loading import GENERIC, as_api, bundled_api, bundled_apis
from pimfast._errors import InputError, option, warn
from pimfast._io.checks import checked_path
from pimfast._io.chrome_traces import is_chrome_trace, read_spans
from pimfast._io.document import Field
from pimfast._io.files import input_files
from pimfast._io.json_files import parse_json
from pimfast._io.progress import progress_bar
from pimfast._io.streams import STANDARD_INPUT, OpenedFile, as_utf8, display_name, open_file, peek
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY, LATENCY_UNITS
from pimfast._parse._native import LogParser
from pimfast._parse.assembly import assemble
from pimfast._parse.benchmarks import (
    FORMATS,
    Benchmark,
    as_calls,
    is_benchmark_file,
    read_benchmarks,
    what_it_seems,
)
from pimfast._parse.call_tables import is_call_table, read_calls
from pimfast._parse.lines import as_word
from pimfast._parse.profiles.reading import PROFILE_API, is_profile, profile_lines
from pimfast._parse.traces import Traces

Paths = StrPath | Iterable[StrPath]

_EXPECTED = (
    "expected lines like `[::] CALL | arguments | measurements`, CSV with a call column, "
    f"or {FORMATS}"
)
_API_SETTING = re.compile(rb"\[##\]\s*pimfast\s*\|[^\n]{0,200}?\bapi\s*=\s*([\w-]+)")
_MAX_PEEKED_FILES = 64


def read_traces(*paths: Paths, progress: bool = False, api: StrPath | None = None) -> Traces:
    """Read logs, CSV files with one call in each row, or the files of a profiler or benchmark.

    Args:
        *paths: Each is a file, a folder, `-` for standard input, or a list of these. Files may be
            compressed with gzip, xz, bzip2 or zstd.
        progress: Whether slow reading shows a bar.
        api: The SDK, as a bundled name or the path of a description. "generic" keeps a log's names
            and assumes nothing. The default is the one that the logs name, if they name any.

    Returns:
        The traces, which `learn`, `calibrate` and `validate` take in place of paths.
    """
    return as_traces(flat_paths(paths), api=api, progress=progress)


def as_traces(
    *sources: Traces | Paths,
    api: Api | StrPath | None = None,
    progress: bool = False,
    measurements: Collection[str] | None = None,
) -> Traces:
    """Return traces that are given, or read them. Of the calls' `measurements`, keep only those."""
    api = None if api is None else as_api(api)
    if len(sources) == 1 and isinstance(sources[0], Traces):
        if api and api.name != sources[0].api.name:
            raise InputError(
                f"these traces were read as {sources[0].api.name}'s; "
                f"read them with api={api.name!r}"
            )
        return sources[0]
    kept = None if measurements is None else set(measurements)
    if kept and LATENCY in kept:
        kept.update(LATENCY_UNITS)
    return _read(api, flat_paths(sources), progress, kept)


def flat_paths(sources: Iterable[object]) -> list[StrPath]:
    paths: list[StrPath] = []
    for source in sources:
        is_list = isinstance(source, Iterable) and not isinstance(source, str | bytes)
        for path in source if is_list and isinstance(source, Iterable) else [source]:
            if not isinstance(path, str | os.PathLike):
                raise InputError(
                    f"expected a path, got {type(path).__name__}; give paths, or else the result "
                    "of one call of read_traces"
                )
            paths.append(checked_path("a trace", path))
    if not paths:
        raise InputError("no traces were given; name at least one log")
    return paths


def _read(
    api: Api | None, paths: list[StrPath], progress: bool, kept_measurements: set[str] | None
) -> Traces:
    groups = [(path, _files_in(path)) for path in paths]
    files = [file for _, group in groups for file in group]
    with progress_bar("reading", _total_bytes(files), "B", enabled=progress) as advance:
        opened: Iterator[OpenedFile] = (open_file(file, advance) for file in files)
        if api is None:
            api, opened = _named_api(opened)
        numbers = {*api.arguments.sizes, *LATENCY_UNITS}
        parser, used = LogParser(numbers, kept_measurements, api.call_prefix), set(files)
        for path, group in groups:
            skipped = [file for file in group if not _read_file(api, parser, last := next(opened))]
            if len(skipped) == len(group):
                seen = f", and {what_it_seems(last.start)}" if group == [path] else ""
                raise InputError(f"{display_name(path)}: holds no trace lines{seen}; {_EXPECTED}")
            used.difference_update(skipped)
            if skipped:
                names = ", ".join(Path(file).name for file in skipped[:5])
                more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
                warn(f"{path}: skipped the files without trace lines: {names}{more}")
    log = parser.take_log()
    if api.name != GENERIC and (others := sorted(set(log["apis"]) - {api.name})):
        where = display_name(paths[0]) if len(paths) == 1 else "the logs"
        raise InputError(
            f"{where}: some calls are of the SDK {others[0]!r:.40}, not of {api.name}; read each "
            f"SDK's logs by themselves, with its name or description as {option('api')}"
        )
    traces = assemble(api, log, [display_name(file) for file in files])
    return replace(traces, inputs=input_files(*used))


def _named_api(files: Iterator[OpenedFile]) -> tuple[Api, Iterator[OpenedFile]]:
    """Return the SDK that the first log names, and all files again. A table names none."""
    seen: list[OpenedFile] = []
    for file in islice(files, _MAX_PEEKED_FILES):
        seen.append(file)
        if is_profile(file.start):
            return bundled_api(PROFILE_API), chain(seen, files)
        if named := _API_SETTING.search(file.start):
            if (name := named[1].decode()) not in bundled_apis():
                raise InputError(
                    f"{file.name}: its SDK {name} is not bundled; give its description as "
                    f"{option('api')}, or {GENERIC} to assume nothing of it"
                )
            return bundled_api(name), chain(seen, files)
        if is_benchmark_file(file.start):
            return bundled_api(GENERIC), chain(seen, files)
        if b"[::]" in file.start:
            break
    return DEFAULT_API, chain(seen, files)


def _files_in(path: StrPath) -> list[StrPath]:
    """List a folder and those within it, with run2 before run10, and without hidden files."""
    if os.fspath(path) in (STANDARD_INPUT, "") or not Path(path).is_dir():
        return [path]

    def natural_order(file: StrPath) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))

    files = (
        file
        for file in Path(path).rglob("*")
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    )
    return sorted(files, key=natural_order)


def _total_bytes(files: list[StrPath]) -> int | None:
    if all(Path(file).is_file() for file in files):
        return sum(Path(file).stat().st_size for file in files)
    return None


def _read_file(api: Api, parser: LogParser, opened: OpenedFile) -> bool:
    """Add one file to the parser, and return whether it held anything."""
    file, text, chunks = opened
    try:
        if is_profile(text):
            parser.feed("".join(f"{line}\n" for line in profile_lines(text, chunks, file)).encode())
        elif is_chrome_trace(text):
            spans = read_spans(Field(parse_json(chunks, file), file))
            for number, (name, arguments, time_us) in enumerate(profiled_calls(spans, file), 1):
                parser.add_call(
                    f"{name} @ profile", [*arguments.items()], [(LATENCY, time_us)], number
                )
        elif is_benchmark_file(text):
            _add_benchmarks(api, parser, read_benchmarks(text, chunks, file))
        elif is_call_table(text):
            # A table times whole calls, unless a column says that some only queued their work.
            if api.has_streams and api.arguments.asynchronous.encode() not in text:
                parser.mark_awaited()
            for call in read_calls(api, chunks, file):
                parser.add_call(*call)
        else:
            for chunk in _with_line_feeds(as_utf8(chunks)):
                parser.feed(chunk)
        trace_lines, first_warnings, warning_count = parser.end_file()
    except InputError:
        raise
    except ValueError as error:
        line, cause = error.args
        raise InputError(f"{file}:{line}: {cause}") from None
    for line, cause in first_warnings:
        warn(f"{file}:{line}: {cause}")
    if warning_count > len(first_warnings):
        warn(f"{file}: {warning_count - len(first_warnings)} more warnings are not shown")
    return trace_lines > 0


def _add_benchmarks(api: Api, parser: LogParser, benchmarks: Sequence[Benchmark]) -> None:
    if api.has_streams:
        parser.mark_awaited()
    for number, (call, benchmark) in enumerate(as_calls(benchmarks), 1):
        arguments = [
            (key, as_word(value) if isinstance(value, str) else value)
            for key, value in benchmark.parameters.items()
        ]
        for time_us in benchmark.times_us:
            parser.add_call(call, arguments, [(LATENCY, time_us)], number)


def _with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Convert a log whose lines end in returns alone. In others, returns are a progress bar's."""
    start, chunks = peek(chunks)
    if b"\r" in start and b"\n" not in start:
        return (chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for chunk in chunks)
    return chunks
