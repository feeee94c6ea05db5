import shutil

import pytest

from tests.trace.running import PROGRAMS, run


@pytest.fixture(scope="session")
def built_programs(tmp_path_factory):
    folder = shutil.copytree(PROGRAMS, tmp_path_factory.mktemp("built") / "programs")
    run("make", folder=folder)
    return folder


@pytest.fixture
def programs(built_programs, monkeypatch):
    """Work in the folder that holds the built programs."""
    monkeypatch.chdir(built_programs)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run.log"
