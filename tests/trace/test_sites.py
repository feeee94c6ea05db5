"""Callers in sites, and models and logs that know them in more or less detail."""

import re
import sys
from pathlib import Path

import pytest

import pimfast
from pimfast._model.sites import is_at_or_from, same_site
from tests.conftest import needs_program
from tests.modelling.hosts import BUILD, COMMAND, FIRST_LINE, build

pytestmark = [
    pytest.mark.slow,
    needs_program("cc"),
    pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning"),
]

GRID = {"n_dpus": [1, 2, 5], "n": [10, 33, 71]}


def transfer_sites(log):
    return list(dict.fromkeys(re.findall(r"dpu_broadcast_to @ (\S+)", Path(log).read_text())))


@pytest.mark.parametrize("weave", [True, False])
def test_each_use_of_a_helper_is_a_site(weave, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("send(8 * n);\nsend(16);")
    pimfast.execute(["sh", "-c", BUILD], weave=weave)
    log = pimfast.trace("./host 1 1", "log", weave=weave)
    assert transfer_sites(log) == [f"host.c:10<host.c:{FIRST_LINE + n}" for n in (0, 1)]


def test_a_deep_recursion_keeps_its_callers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("down(n);", functions="void down(long n) { if (n) down(n - 1); send(8); } ")
    (site,) = transfer_sites(pimfast.trace("./host 1 1500", "log"))
    assert site.endswith(f"<host.c:{FIRST_LINE}")


def test_equal_calls_in_two_branches_keep_their_callers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("if (n % 2) {\nsend(8 * n);\n} else {\nsend(16);\nsend(8 * n);\n}")
    log = pimfast.trace(COMMAND, "log", parameters={"n_dpus": 1, "n": [1, 2]})
    assert transfer_sites(log) == [f"host.c:10<host.c:{FIRST_LINE + n}" for n in (1, 3, 4)]


def test_sites_do_not_depend_on_where_the_project_is_run(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    build("send(8);")
    pimfast.execute(["sh", "-c", BUILD.replace("host.c", str(project / "host.c"))])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "kernel").symlink_to(project / "kernel")
    log = pimfast.trace([project / "host", 1, 1], "log", folder=elsewhere)
    assert transfer_sites(log) == [f"host.c:10<host.c:{FIRST_LINE}"]


def test_models_and_logs_without_callers_work_with_those_that_have_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("send(8 * n);\nsend(16);")
    new = Path(pimfast.trace(COMMAND, "new.log", parameters=GRID).path).read_text()
    Path("old.log").write_text(re.sub(r"<host.c:\d+", "", new).replace("@ ", "@ /home/me/app/"))
    Path("wrong.log").write_text(new.replace("host.c:10<", "host.c:8<"))
    for learnt in ("new.log", "old.log"):
        app = pimfast.learn(learnt)
        assert [
            pimfast.validate(app, log).passed for log in ("new.log", "old.log", "wrong.log")
        ] == [True, True, False]


def test_comparing_sites():
    assert same_site("a.c:1", "src/a.c:1<b.c:2")
    assert not any(same_site("a.c:1<b.c:2", other) for other in ("a.c:1<b.c:3", "aa.c:1", "a.c:12"))
    assert is_at_or_from("a.c:1<b.c:2", "b.c:2")
    assert not is_at_or_from("a.c:1<b.c:2", "")


@pytest.mark.parametrize("weave", [True, False])
def test_a_call_from_a_header_has_the_headers_line(weave, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("")
    Path("help.h").write_text(
        "#include <dpu.h>\nstatic inline void send(struct dpu_set_t set) {\n"
        "  DPU_ASSERT(dpu_broadcast_to(set, DPU_MRAM_HEAP_POINTER_NAME, 0, &set, 8, 0));\n}\n"
    )
    Path("host.c").write_text(
        '#include "help.h"\nint main(void) {\n  struct dpu_set_t set;\n'
        '  dpu_alloc(1, 0, &set), dpu_load(set, "kernel", 0);\n  send(set);\n  dpu_free(set);\n}\n'
    )
    pimfast.execute(["sh", "-c", BUILD], weave=weave)
    assert transfer_sites(pimfast.trace("./host", "log", weave=weave)) == ["help.h:3<host.c:5"]


def test_a_site_in_a_library_leaves_out_pythons_own_frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("send(8);")
    pimfast.execute(["sh", "-c", BUILD.replace("-o host", "-shared -fPIC -o host.so")])
    script = "import ctypes as c; c.PyDLL('./host.so').main(3, (c.c_char_p * 3)(b'', b'1', b'1'))"
    (site,) = transfer_sites(pimfast.trace([sys.executable, "-c", script], "log"))
    assert site == f"host.c:10<host.c:{FIRST_LINE}"
