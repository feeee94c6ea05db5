from tests.learn.random_programs import trial

SEEDS = range(60)


def test_nearly_all_random_programs_are_learnt_exactly():
    wrong = [seed for seed in SEEDS if trial(seed).wrong_lines]
    assert len(wrong) <= 0.05 * len(SEEDS), wrong
