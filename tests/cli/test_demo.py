import pytest

import pimfast


@pytest.mark.slow
def test_the_demo_goes_from_traces_to_a_decision(cli, tmp_path):
    done = cli("demo", "-o", tmp_path)
    assert (done.status, done.err) == (0, "")
    for part in (
        "8 * align_up(ceil(n_elements / n_dpus), 64)",
        "share",
        "Sweep",
        "wins by a factor",
    ):
        assert part in done.out
    assert (tmp_path / "decision-map.png").read_bytes().startswith(b"\x89PNG")
    assert "n_ranks" in pimfast.Predictor(tmp_path / "database.json").parameters
