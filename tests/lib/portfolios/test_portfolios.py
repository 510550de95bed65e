from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from deepmom.lib.portfolios import describe_returns, sort_portfolios
from deepmom.lib.portfolios.performance import rank_ic
from deepmom.lib.portfolios.sorts import assign_portfolio


@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=40), st.sampled_from([2, 5, 10]), st.randoms()
)
def test_groups_follow_the_rule_in_any_row_order(values, groups, random):
    signal = pd.Series(values).iloc[random.sample(range(len(values)), len(values))]
    ours = assign_portfolio(signal, 0 * signal, groups).sort_index()
    for rank, k in zip(stats.rankdata(values), ours.astype(int), strict=True):
        assert Fraction((k - 1) * len(values), groups) < rank <= Fraction(k * len(values), groups)


def test_dates_in_any_order_match_pandas_and_infinities_rank_at_the_ends():
    rng = np.random.default_rng(0)
    signal = pd.Series(
        rng.choice([-np.inf, 0, 1, 2, 3.5, np.inf, np.nan], 200), rng.permutation(200)
    )
    dates = pd.Series(rng.integers(5, size=200), signal.index)
    by_date = signal.groupby(dates)
    expected = np.ceil(by_date.rank() * 4 / by_date.transform("count"))
    pd.testing.assert_series_equal(assign_portfolio(signal, dates, 4), expected)


def test_three_months_worked_by_hand():
    rows = pd.DataFrame(
        {
            "date": pd.to_datetime(["2021-01-29", "2021-02-26", "2021-03-31", "2021-04-30"]).repeat(
                4
            ),
            "id": list("ABCD") * 4,
            "score": [1, 2, 3, 4, 1, 2, 3, 4, 5, 5, 5, 5, 1, 2, 3, 4],
            "size": [1, 3, 1, 1] * 4,
            "next_return": [0, -1, 0.5, -0.5, 0.1, 0.3, np.nan, 0.2, 0, 0, 0, 0, *[np.nan] * 4],
        }
    )
    legs = sort_portfolios(rows, "score", 2)
    assert list(legs.index.astype(str)) == ["2021-02", "2021-03", "2021-04"]  # May is not over
    np.testing.assert_allclose(legs["low"], [-0.5, 0.2, np.nan])  # in April all tie: no spread
    np.testing.assert_allclose(
        legs["high"], [0, 0.1, np.nan]
    )  # C has no return in March and is held at zero
    np.testing.assert_allclose(
        legs["low_turnover"], [np.nan, 0.5, np.nan]
    )  # from (1, 0) back to halves
    np.testing.assert_allclose(legs["high_turnover"], [np.nan, 0.25, np.nan])  # from (0.75, 0.25)
    assert sort_portfolios(rows, "score", 2, weight="size")["low"].iloc[0] == -0.75


def test_statistics_worked_by_hand():
    summary = describe_returns(pd.Series([0.1, -0.2, 0.0, 0.3]))
    deviation = np.sqrt((0.05**2 + 0.25**2 + 0.05**2 + 0.25**2) / 3)
    expected = {
        "Mean": 60,
        "Median": 60,
        "Volatility": 100 * deviation * np.sqrt(12),
        "Sharpe ratio": 0.05 / deviation * np.sqrt(12),
        "Skewness": 0,
        "Maximum drawdown": -20,
        "Worst month": -20,
    }
    assert summary.drop("t").to_dict() == pytest.approx(expected)


def test_rank_ic_matches_scipy():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "date": rng.integers(3, size=90),
            "x": rng.integers(9, size=90),
            "next_return": rng.random(90),
        }
    )
    rows.loc[::7, "next_return"] = np.nan
    expected = [
        stats.spearmanr(day["x"], day["next_return"])[0] for _, day in rows.dropna().groupby("date")
    ]
    np.testing.assert_allclose(rank_ic(rows, "x"), expected)
