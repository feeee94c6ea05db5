import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from pimfast._cli.main import main

ROOT = Path(__file__).resolve().parent.parent

# Shrinking a whole random model takes minutes; `--hypothesis-profile=default` turns it on.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


def needs_program(name):
    return pytest.mark.skipif(shutil.which(name) is None, reason=f"{name} is not installed")


@pytest.fixture(scope="session")
def shared():
    """The reference traces and hardware timings, which lie beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "traces").is_dir():
        pytest.skip("the reference data is not in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def working_ctrl_c():
    """A shell's background jobs ignore SIGINT, and the tests that send it would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run a pimfast command in this process."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as usage_error:
            status = usage_error.code
        return Finished(status, *capfd.readouterr())

    return run


def pytest_sessionfinish(session):
    """CI provides all data and programs, so a skip there hides a fault."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("PIMFAST_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
