"""Each idiom is derived, and is right on workloads from all over its domain."""

import random

import pytest

import pimfast
from tests.conftest import needs_program
from tests.modelling.hosts import BUILD, PRELUDE, build, sizes
from tests.modelling.idioms import IDIOMS, idioms_file
from tests.modelling.random_hosts import RANGES, sizes_of_idioms

pytestmark = [pytest.mark.slow, needs_program("cc"), needs_program("clang")]

HOST = """\
  void idioms(long n_dpus, long n, long w);
  idioms(n_dpus, n, atol(argv[3]));
  return dpu_free(set);
}
void send_words(long words) { send(8 * words); }
"""


def far_workloads(chance):
    def value(own):
        return chance.choice([own[0], own[-1], chance.choice(own), chance.choice(own[:300])])

    return [{name: value(own) for name, own in RANGES.items()} for _ in range(25)]


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_exact_at_every_size(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance = random.Random(name)
    build("")
    (tmp_path / "host.c").write_text(PRELUDE + HOST)
    (tmp_path / "idioms.c").write_text(idioms_file(chance, [name]))
    pimfast.execute(["sh", "-c", f"cc -O2 -c idioms.c && {BUILD} idioms.o"])
    app = pimfast.model("./host {n_dpus} {n} {w}", RANGES)
    assert app.derived, app.evidence.obstacle
    workloads = far_workloads(chance)
    assert [sizes(app, **each) for each in workloads] == sizes_of_idioms(tmp_path, workloads)
    app.save("app.json")
    assert (tmp_path / "app.json").stat().st_size < 100_000
