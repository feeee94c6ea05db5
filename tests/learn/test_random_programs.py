import pytest

from tests.learn.random_programs import trial

pytestmark = pytest.mark.slow

# A sample that is quick enough for every run.
SEEDS = range(20, 60)


def test_nearly_all_random_programs_are_learnt_exactly():
    wrong = [seed for seed in SEEDS if trial(seed).wrong_lines]
    assert len(wrong) <= 0.05 * len(SEEDS), wrong
