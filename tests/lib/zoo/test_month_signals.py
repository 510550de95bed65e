import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.panel import month_ends
from deepmom.lib.windows import Grid
from deepmom.lib.zoo.month_signals import SIGNALS, month_signals

# September 2001 had 15 trading days.
DAYS = pd.bdate_range("2001-07-02", "2001-11-30", unit="us").difference(
    pd.to_datetime(["2001-09-03"])
)
DAYS = DAYS[(DAYS < "2001-09-11") | (DAYS > "2001-09-14")].as_unit("us")


def make_panel(returns):
    stocks = [
        pd.DataFrame({"date": DAYS, "id": name, "ret": values}) for name, values in returns.items()
    ]
    return pd.concat(stocks, ignore_index=True).astype({"id": "category"})


def compute(panel, index):
    grid = Grid(panel)
    points = grid.points(month_ends(grid.calendar))
    return grid.frame(points).join(month_signals(grid, points, index))


def with_pandas(panel, index, date, stock):
    days = panel[(panel["id"] == stock) & (panel["date"].dt.to_period("M") == date.to_period("M"))]
    r = days.set_index("date")["ret"].dropna()
    if len(r) < 15:
        return np.full(8, np.nan)
    ret, high, low, std = (1 + r).prod() - 1, r.nlargest(5).mean(), r.nsmallest(5).mean(), r.std()
    return [ret, r.corr(index, min_periods=15), high, low, std, ret / std, high / std, low / std]


@given(st.integers(0, 10_000), st.floats(0, 0.4))
def test_signals_match_pandas_with_missing_days_and_short_months(seed, missing):
    rng = np.random.default_rng(seed)
    panel = make_panel({name: rng.normal(0, 0.03, len(DAYS)) for name in "ABC"})
    gappy = panel["id"] != "A"
    panel.loc[gappy & (rng.random(len(panel)) < missing / 2), "ret"] = np.nan
    panel = panel[~gappy | (rng.random(len(panel)) >= missing / 2)].reset_index(drop=True)
    index = (
        pd.Series(rng.normal(0, 0.01, len(DAYS)), DAYS)
        .iloc[3:]
        .sample(frac=1 - missing / 3, random_state=seed)
    )
    found = compute(panel, index.sort_index())
    expected = [
        with_pandas(panel, index, *key) for key in zip(found["date"], found["id"], strict=True)
    ]
    np.testing.assert_allclose(found[SIGNALS], expected, rtol=1e-9, atol=1e-12)


def test_fifteen_returns_are_enough_and_fourteen_are_not():
    full = np.random.default_rng(0).normal(0, 0.02, len(DAYS))
    found = compute(
        make_panel({"A": full, "B": np.where(DAYS == "2001-09-05", np.nan, full)}),
        pd.Series(full, DAYS),
    )
    september = found[found["date"] == "2001-09-28"].set_index("id")[SIGNALS]
    assert september.loc["A"].notna().all() and september.loc["B"].isna().all()


@pytest.mark.parametrize("steady", [0.0, 0.001])
def test_a_return_that_never_varies_has_no_scaled_signal(steady):
    index = pd.Series(np.random.default_rng(0).normal(0, 0.01, len(DAYS)), DAYS)
    found = compute(make_panel({"A": np.full(len(DAYS), steady)}), index)
    assert (found["std"] == 0).all() and np.allclose(found[["max5", "min5"]], steady)
    assert found[["spycorr", "sret", "smax", "smin"]].isna().all(axis=None)


def test_a_total_loss_is_minus_one_and_a_flat_index_has_no_correlation():
    returns = np.where(
        DAYS == "2001-11-30", -1, np.random.default_rng(0).normal(0, 0.02, len(DAYS))
    )
    found = compute(make_panel({"A": returns}), pd.Series(0.001, DAYS))
    assert found["ret"].iloc[-1] == -1 and found["spycorr"].isna().all()
