"""Logs as people save them."""

import bz2
import gzip
import io
import lzma
import re
import tarfile

import pytest

from pimfast import InputError, PimfastWarning, read_traces
from pimfast._io import streams
from tests.parse.views import contents_of

pytestmark = pytest.mark.filterwarnings("error")

LOG = """\
[>>] DB | n_ranks=20 e_op=count
Größe: 4 MiB
[::] dpu_push_to_dpu @ app.c:8 | n_ranks=20 dpu_payload_B=1000 | latency_us=2.5 rate=inf
[--] DB | n_ranks=20 e_op=count
[::] dpu_launch | n_ranks=20 | latency_us=4
[<<] DB | n_ranks=20 e_op=count
"""
EXPECTED = (
    [
        (
            ("dpu_push_to_dpu", "", "app.c:8"),
            {"n_ranks": 20, "dpu_payload_B": 1000},
            {"latency_us": 2.5, "rate": float("inf")},
        ),
        (("dpu_launch", "", ""), {"n_ranks": 20}, {"latency_us": 4}),
    ],
    [("DB", {"n_ranks": 20, "e_op": "count"}, 0, 2)],
)


def prefixed(prefix):
    return "".join(prefix + line for line in LOG.splitlines(keepends=True))


VARIANTS = {
    "clean": LOG,
    "crlf": LOG.replace("\n", "\r\n"),
    "cr": LOG.replace("\n", "\r"),
    "byte-order mark": LOG.encode("utf-8-sig"),
    "utf-16": LOG.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": LOG.encode("utf-16-be"),
    "utf-32": LOG.encode("utf-32"),
    "latin-1": LOG.encode("latin-1"),
    "binary output": LOG.encode().replace(b"MiB", b"\0\xff\xfe\x1b"),
    "gzip": gzip.compress(LOG.encode()),
    "joined gzip": gzip.compress(LOG[:50].encode()) + gzip.compress(LOG[50:].encode()),
    "xz of utf-16": lzma.compress(LOG.encode("utf-16"), preset=0),
    "bzip2": bz2.compress(LOG.encode()),
    "colours": re.sub(r"\[..\]|\d+", "\x1b[1;32m\\g<0>\x1b(B\x1b[m", LOG),
    "window title": prefixed("\x1b]0;a|b\x07"),
    "timestamps": prefixed("[2025-03-01T12:00:00] "),
    "slurm": prefixed(" 0: "),
    "compose": prefixed("app-1  | "),
    "progress bar": prefixed("50%|##  |\r"),
    "tabs": LOG.replace(" ", "\t"),
    "space before =": LOG.replace("=", " ="),
    "spaces around =": LOG.replace("=", " = "),
    "no spaces around bars": LOG.replace(" | ", "|"),
    "exponent": LOG.replace("1000", "1e3"),
    "no final line end": LOG.rstrip(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_reads_like_the_clean_log(save, name):
    assert contents_of(read_traces(save(VARIANTS[name]))) == EXPECTED


@pytest.mark.parametrize("name", ["clean", "crlf", "utf-16", "colours", "gzip"])
def test_chunks_may_end_anywhere(save, monkeypatch, name):
    for chunk_B in range(65, 130):
        monkeypatch.setattr(streams, "_CHUNK_B", chunk_B)
        assert contents_of(read_traces(save(VARIANTS[name]))) == EXPECTED


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_errors_count_lines_as_an_editor_does(save, line_end):
    with pytest.raises(InputError, match=r"run\.log:7: expected"):
        read_traces(save((LOG + "[::] f\n").replace("\n", line_end)))


def test_names_that_are_not_utf8_are_spelt_out(save):
    assert read_traces(save(b"[::] f @ \xe4.c:1 | |\n")).sites[0].location == "\\xe4.c:1"


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(VARIANTS["gzip"])))
    traces = read_traces("-", progress=True)
    assert (contents_of(traces), traces.runs[0].file) == (EXPECTED, "<stdin>")


def test_a_folder_is_read_in_natural_order(save, tmp_path):
    for name in ("run10.log", "run2.log", "sub/run1.log", ".hidden.log"):
        save(LOG, name)
    save("notes", "README")
    with pytest.warns(PimfastWarning, match="skipped the files without trace lines: README$"):
        files = [run.file for run in read_traces(tmp_path).runs]
    assert files == [str(tmp_path / name) for name in ("run2.log", "run10.log", "sub/run1.log")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no trace lines"),
        ("hello\n", "holds no trace lines"),
        (VARIANTS["gzip"][:-20], "the compressed data is damaged or cut short"),
        (VARIANTS["xz of utf-16"][:40] + b"x" * 99, "the compressed data is damaged or cut short"),
        (VARIANTS["bzip2"][:20] + b"x" * 99, "the compressed data is damaged or cut short"),
        (b"PK\x03\x04", "is a zip archive or a spreadsheet"),
        (tarfile.TarInfo("run.log").tobuf(), "is a tar archive"),
    ],
    ids=range(7),
)
def test_unreadable_files_name_the_cause(save, content, cause):
    with pytest.raises(InputError, match=f"run.log: {cause}"):
        read_traces(save(content))


def test_bad_paths(tmp_path):
    with pytest.raises(InputError, match=r"absent\.log: no such file"):
        read_traces(tmp_path / "absent.log")
    with pytest.raises(InputError, match="no traces were given"):
        read_traces([])
    with pytest.raises(InputError, match="expected a path, got int"):
        read_traces(3)
