import os
import shutil
import tempfile

import pytest

from tests.conftest import needs_program
from tests.trace.running import PROGRAMS, outline, run

pytestmark = pytest.mark.slow

FINDS_THE_SDK = """\
cmake_minimum_required(VERSION 3.0)
project(host C)
set(PKG_CONFIG_EXECUTABLE dpu-pkg-config)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DPU REQUIRED IMPORTED_TARGET dpu)
add_executable(host host.c)
target_link_libraries(host PkgConfig::DPU)
"""


@needs_program("cmake")
def test_old_cmake_project_asks_dpu_pkg_config(cli, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(FINDS_THE_SDK)
    source = "#include <dpu.h>\nint main() { struct dpu_set_t s; return dpu_alloc(3, 0, &s); }"
    (tmp_path / "host.c").write_text(source)
    cli("trace", "--build", "cmake .", "--build", "make", "-o", log, "--", "./host")
    assert "[::] dpu_alloc @ host.c:2 | n_dpus=3" in log.read_text()


@needs_program("pkg-config")
def test_other_questions_go_to_pkg_config():
    assert run("dpu-pkg-config", "--atleast-version=2023", "dpu", check=False).returncode == 0
    assert run("dpu-pkg-config", "--atleast-version=2099", "dpu", check=False).returncode == 1


@pytest.fixture
def spare_folder(tmp_path, monkeypatch):
    """Make the cache unfit for the toolchain, and return the folder that takes its place."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"pimfast-toolchain-{os.getuid()}"


def test_paths_may_hold_spaces(spare_folder, cli, tmp_path, monkeypatch):
    folder = shutil.copytree(PROGRAMS, tmp_path / "my programs")
    monkeypatch.chdir(folder)
    log = folder / "my trace.log"
    options = ["--no-weave", "--build", "make script", "-o", log]
    assert cli("trace", *options, "--", folder / "script").status == 0
    assert outline(log)[2:-1] == ["dpu_alloc_ranks", "dpu_load", "dpu_free"]
    assert any(spare_folder.iterdir())


def test_folder_that_others_can_write_to_is_not_used(spare_folder, cli):
    spare_folder.mkdir()
    spare_folder.chmod(0o777)
    result = cli("exec", "--", "true")
    assert result.status == 2
    assert "set XDG_CACHE_HOME" in result.err
