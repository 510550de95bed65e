import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.pairs import (
    log_probabilities,
    pair_accuracy,
    pick_legs,
    rank_factors,
    sample_pairs,
)

seeds = st.integers(0, 10_000)


@given(seeds)
def test_ranks_match_pandas_and_missing_values_take_the_middle(seed):
    rng = np.random.default_rng(seed)
    values, dates = (
        pd.DataFrame(rng.integers(5, size=(40, 3)).astype(float)),
        np.sort(rng.integers(4, size=40)),
    )
    values = values.mask(rng.random(values.shape) < [0, 0.3, 1])
    expected = (
        (2 * values.groupby(dates).rank() - 1) / values.groupby(dates).transform("count") - 1
    ).fillna(0)
    np.testing.assert_allclose(rank_factors(list(values.to_numpy().T), dates), expected, atol=1e-6)


@given(seeds)
def test_pairs_are_two_stocks_of_one_day_labelled_by_their_winner(seed):
    rng = np.random.default_rng(seed)
    dates, outcome = np.repeat([3, 5, 9], [4, 1, 3]), np.array([1, 2, 3, 3, 9, 4, 6, 5.0])
    drawn = sample_pairs(np.arange(8)[:, None], outcome, dates, 2000, rng)
    pairs = drawn.x[drawn.pairs, 0]
    decided = {
        (i, j)
        for i in range(8)
        for j in range(8)
        if dates[i] == dates[j] and outcome[i] != outcome[j]
    }
    assert set(map(tuple, pairs)) == decided
    assert drawn.y.tolist() == [outcome[i] > outcome[j] for i, j in pairs]


def test_log_probabilities_by_hand():
    best, worst = log_probabilities(np.array([[0.5, 0.25, 0.5], [0.75, 0.5, 0.9], [0.5, 0.1, 0.5]]))
    np.testing.assert_allclose(best, np.log([0.125, 0.675, 0.05]))
    np.testing.assert_allclose(worst, np.log([0.375, 0.025, 0.45]))


def test_two_thousand_probabilities_do_not_underflow():
    best, worst = log_probabilities(np.full((2000, 2000), 0.5, np.float32))
    np.testing.assert_allclose([best, worst], -1999 * np.log(2), rtol=1e-7)


def test_a_stock_that_tops_both_lists_is_only_bought():
    long, short = pick_legs(np.array([0, -1, -2, -3, -4.0]), np.array([0, -4, -3, -2, -1.0]), 2)
    assert (long.tolist(), short.tolist()) == ([0, 1], [3, 4])


@given(seeds, st.integers(1, 130))
def test_legs_are_disjoint_and_shrink_with_the_universe(seed, stocks):
    long, short = pick_legs(*np.random.default_rng(seed).integers(3, size=(2, stocks)), 50)
    assert len(long) == len(short) == min(50, stocks // 2) and not set(long) & set(short)


def test_accuracy_skips_ties_and_unknown_outcomes_and_gives_a_coin_half():
    first_wins = 0.5 + 0.1 * np.sign(np.arange(4) - np.arange(4)[:, None])
    assert pair_accuracy(first_wins, np.array([2, 1, 1, np.nan])) == 1
    assert pair_accuracy(first_wins, np.arange(4.0)) == 0
    assert pair_accuracy(np.full((4, 4), 0.5), np.arange(4.0)) == 0.5
    assert np.isnan(pair_accuracy(first_wins, np.full(4, np.nan)))
