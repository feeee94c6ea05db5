"""Which runs a kernel's time is modelled from."""

from dataclasses import replace

import pytest

import pimfast
from pimfast._public import modelling
from tests.conftest import needs_program
from tests.modelling.hosts import COMMAND, RANGES, build

pytestmark = [needs_program("cc"), pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")]


def test_neither_a_slow_start_nor_a_kept_log_leaves_only_tiny_runs(tmp_path, monkeypatch):
    seen = []

    def keep_the_inquiry(app, application, domain, inquiry, seconds, machine):
        seen.append((domain, inquiry))
        return app

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(modelling, "_with_kernel_times", keep_the_inquiry)
    build("send(8 * DIV_UP(n, n_dpus));")
    for _ in range(2):
        pimfast.model(COMMAND, RANGES, log="runs.log", kernel_time=True)

    domain, resumed = seen[1]
    assert all(outcome.seconds for outcome in resumed.outcomes)
    slow = [replace(outcome, seconds=1.0) for outcome in resumed.outcomes]
    points = kernel_runs(domain, resumed.hypothesis, slow, seconds=24)
    assert max(point["n"] / point["n_dpus"] for point in points) > 100_000
