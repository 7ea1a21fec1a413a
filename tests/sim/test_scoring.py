import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import brier_score_loss

from nextshot.sim import scoring
from nextshot.sim.runs import Run, Turn


def day(index, score, habit=0.2, best=0.9, outcomes=((None, True),)):
    turns = [
        Turn(shot=1, settings={}, survived=1, stable=stable, regret=best - score, forecast=stated)
        for stated, stable in outcomes
    ]
    return Run(optimizer="a", kind="familiar", index=index, turns=turns, habit=habit, best=best)


def test_gap_closed_pools_days_before_dividing():
    days = [day(0, 0.9, habit=0.1), day(1, 0.7, habit=0.7)]
    assert scoring.gap_closed(days).mean == pytest.approx(0.8)


def test_differences_are_paired_on_the_days_that_both_played():
    scores = np.random.default_rng(0).uniform(0.3, 0.8, 20)
    ours = [day(index, score + 0.07) for index, score in enumerate(scores)]
    theirs = [day(index, scores[index]) for index in range(14, 4, -1)]
    assert scoring.lead_in_gap(ours, theirs) == pytest.approx((0.1, 0.1, 0.1))


def test_intervals_agree_with_scipy():
    above, below = np.random.default_rng(1).uniform(1, 2, (2, 40))
    resampled = stats.bootstrap(
        (above, below), lambda a, b: a.sum() / b.sum(), paired=True, method="percentile", rng=2
    )
    assert scoring.pooled_ratio(above, below)[1:] == pytest.approx(
        resampled.confidence_interval, abs=0.01
    )


def test_intervals_carry_the_luck_of_archives():
    archives = np.repeat(list("abcdef"), 50)
    scores = np.repeat([0.2, 0.4, 0.5, 0.5, 0.6, 0.8], 50)
    _, low, high = scoring.pooled_ratio(scores, archives=list(archives))
    assert high - low == pytest.approx(2 * 1.96 * scores.std() / 6**0.5, rel=0.15)


def test_intervals_carry_the_luck_of_a_pool_that_every_seed_meets():
    regrets = np.random.default_rng(0).exponential(1, 40)
    turns = [
        Turn(shot=shot, settings={}, survived=1, stable=True, regret=regret)
        for shot, regret in enumerate(regrets)
    ]
    runs = [Run(optimizer="a", kind="history", index=seed, turns=turns) for seed in range(10)]
    _, low, high = scoring.over_the_pool(runs, lambda turn: turn.regret)
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(regrets), rel=0.15)


def test_one_run_has_no_interval():
    assert scoring.pooled_ratio([2.0]) == (2.0, None, None)


def test_calibration_error_by_hand():
    outcomes = [(0.12, False), (0.18, True), (1.0, True), (0.9, False), (0.55, True), (None, True)]
    check = scoring.calibration([day(0, 0.5, outcomes=outcomes)])
    assert check["forecasts"] == 5
    assert check["ece"] == pytest.approx((2 * 0.35 + 2 * 0.45 + 0.45) / 5)
    assert scoring.calibration([day(0, 0.5)]) is None


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=30))
def test_brier_scores_agree_with_scikit_learn(outcomes):
    stated, stable = np.array(outcomes, float).T
    check = scoring.calibration([day(0, 0.5, outcomes=outcomes)])
    assert check["brier"] == pytest.approx(brier_score_loss(stable, stated))
    assert check["base_rate_brier"] == pytest.approx(
        brier_score_loss(stable, 0 * stated + stable.mean())
    )
