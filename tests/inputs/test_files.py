"""Files are read for what they hold, whatever they are called."""

import gzip
import re
import subprocess

import pytest

import pimfast
from pimfast import InputError
from pimfast._io.units import differ_in_unit
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Parameter, Region
from tests.conftest import needs_program
from tests.models import NUMBER, database, push, synthetic_platform, when

MAGIC = {".gz": b"\x1f\x8b", ".xz": b"\xfd7zXZ", ".bz2": b"BZh", ".zst": b"\x28\xb5\x2f\xfd"}


@pytest.mark.parametrize("suffix", MAGIC)
@pytest.mark.parametrize("saved", [database(), synthetic_platform()], ids=["model", "platform"])
def test_a_compressed_name_gives_a_compressed_file_that_loads(saved, suffix, tmp_path):
    path = tmp_path / f"saved.json{suffix}"
    saved.save(path)
    assert path.read_bytes().startswith(MAGIC[suffix])
    assert pimfast.load(path) == pimfast.load(path.rename(tmp_path / "plain.json")) == saved


def test_a_plain_file_under_a_compressed_name_loads(tmp_path):
    """Format version 1 was saved so."""
    database().save(tmp_path / "app.json")
    assert pimfast.load((tmp_path / "app.json").rename(tmp_path / "app.json.gz")) == database()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_model_loads_in_any_form_of_unicode(encoding, tmp_path):
    database().save(path := tmp_path / "app.json")
    path.write_bytes(gzip.compress(path.read_text().encode(encoding)))
    assert pimfast.load(path) == database()


@pytest.mark.slow
def test_a_table_is_decoded_by_all_of_its_bytes(tmp_path):
    rows = "call,latency_us,e_op\n" + "dpu_free,1,plain\n" * 40_000 + "dpu_free,1,zählen\n"
    for encoding in ("utf-8", "cp1252", "utf-16-le"):
        (tmp_path / "calls.csv").write_bytes(rows.encode(encoding))
        words = pimfast.read_traces(tmp_path / "calls.csv").arguments["e_op"].words
        assert words == ("plain", "zählen")


@pytest.mark.parametrize(
    ("written", "known", "differs"),
    [
        ("energy_MJ", "energy_mJ", True),
        ("Energy (MJ)", "energy_mJ", True),
        ("ENERGY_MJ", "energy_mJ", True),
        ("Energy (mj)", "energy_mJ", False),
        ("latency_Ms", "latency_ms", True),
        ("LATENCY_MS", "latency_ms", False),
        ("Latency (Ms)", "latency_ms", False),
        ("size_Mb", "size_MB", True),
        ("size_mb", "size_MB", False),
        ("dpu_payload_b", "dpu_payload_B", False),
    ],
)
def test_units_that_differ_only_in_case(written, known, differs):
    assert differ_in_unit(written, known) == differs


def test_megajoules_are_not_taken_for_millijoules(tmp_path):
    (table := tmp_path / "runs.csv").write_text("call,duration_s,Energy (MJ)\ndpu_free,9,2\n")
    for read in (pimfast.read_energy, pimfast.read_traces):
        with pytest.raises(InputError, match=r"runs.csv:1: the unit of 'Energy \(MJ\)' is not"):
            read(table)
    table.write_text("call,duration_s,Energy (mJ)\ndpu_free,9,2\n")
    assert pimfast.read_energy(table).regions[0].energy_J == 0.002
    assert "energy_mJ" in pimfast.read_traces(table).measurements


def test_a_call_has_one_name_in_logs_and_tables(tmp_path):
    (tmp_path / "a.log").write_text("[::] cudaMalloc | | latency_us=1\n[::] dpu_free | |\n")
    (tmp_path / "a.csv").write_text("call,latency_us\ncudaMalloc,1\nDPU_FREE,1\n")
    assert (
        pimfast.read_traces(tmp_path / "a.log").sites
        == pimfast.read_traces(tmp_path / "a.csv").sites
    )


def test_a_duration_of_zero_is_marked_and_left_out(tmp_path, cli):
    table = tmp_path / "kernels.csv"
    table.write_text("name,duration_ms\nfill,0\nscale,30\nnorm,20\nnorm,0\n")
    regions = pimfast.read_energy(table, watts=200).regions
    assert [(r.name, r.resolved) for r in regions] == [
        ("fill", False),
        ("scale", True),
        ("norm", True),
    ]
    assert [region.energy_J for region in regions] == pytest.approx([0, 6, 4])
    done = cli("roofline", table, "--watts", 200, "--thermal-plot", tmp_path / "heat.png")
    assert (done.status, done.err) == (0, "")
    assert re.search(r"fill .* its duration is 0", done.out)


def app_with_words(*words):
    steps = [when(f'e == "{word}"', push(n, 8 * (n + 1))) for n, word in enumerate(words)]
    parameters = {"n_dpus": NUMBER, "e": Parameter(tuple(sorted(words)))}
    return BehaviourModel({"A": Region("A", parameters, tuple(steps))})


@needs_program("cc")
def test_a_header_constant_stands_for_the_word_that_it_spells(tmp_path):
    predictor = pimfast.Predictor(app_with_words("a-b", "a.b", "a_b", "a_b_"), synthetic_platform())
    predictor.export(tmp_path / "m.h")
    checks = '_Static_assert(MODEL_E_A_B == 2 && MODEL_E_A_B_ == 3, "");'
    (tmp_path / "m.c").write_text(f'#include "m.h"\n{checks}\n')
    assert subprocess.call(["cc", "-fsyntax-only", tmp_path / "m.c"]) == 0


def test_a_typed_value_is_a_word_before_it_is_a_code(tmp_path, cli):
    app_with_words("1", "2", "auto").save(tmp_path / "app.json")
    listed = cli("predict", tmp_path / "app.json", "n_dpus=1", "e=1", "--format", "trace").out
    assert "e=1\n" in listed
    assert "dpu_payload_B=8 " in listed


@pytest.mark.parametrize(
    ("first", "last", "factor", "final"),
    [
        (1, 2**45 - 1, 2, 2**44),
        (1, 2**45, 2, 2**45),
        (1, 10**15 - 1, 10, 10**14),
        (1, 1000, 10, 1000),
        (0.1, 0.9, 3, 0.9),
        (1, 4, 2.1, 4),
    ],
)
def test_a_logarithmic_range_ends_at_its_bound_or_before(first, last, factor, final):
    assert pimfast.log_range(first, last, factor=factor)[-1] == final
