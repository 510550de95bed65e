import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from deepmom.lib.panel import month_ends
from deepmom.lib.portfolios.momentum import forecast_return, realised_volatility, residual_momentum
from deepmom.lib.windows import Grid


@pytest.fixture(scope="module")
def daily():
    """Returns by day and stock. E lists late, F misses days, and A is wiped out."""
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2000-01-03", "2003-06-30", unit="us", name="date")
    returns = pd.DataFrame(rng.normal(0, 0.02, (len(days), 6)), days, list("ABCDEF"))
    returns.loc[:"2001-03", "E"] = np.nan
    returns.loc[days.day == 12, "F"] = np.nan
    returns.loc["2003-02-10", "A"] = -1
    return returns


@pytest.fixture(scope="module")
def grid(daily):
    panel = daily.melt(var_name="id", value_name="ret", ignore_index=False).dropna()
    return Grid(panel.reset_index().astype({"id": "category"}))


@pytest.fixture(scope="module")
def rows(grid):
    return grid.frame(grid.points(month_ends(grid.calendar)))


def test_volatility_is_that_of_the_portfolios_held_in_the_last_six_months(daily, grid, rows):
    side = rows.groupby("date")["id"].transform(
        lambda ids: np.random.default_rng(ids.index[0]).permutation(len(ids)) % 3 - 1
    )
    side = side.astype(int)
    days = rows["date"].unique()
    squares = 0
    for day in days[-7:-1]:
        month = daily.loc[str(day.to_period("M") + 1)]
        long, short = (rows.loc[(rows["date"] == day) & (side == s), "id"] for s in (1, -1))
        squares += ((month[long].mean(axis=1) - month[short].mean(axis=1)) ** 2).sum()
    volatility = realised_volatility(grid, rows, side)
    assert volatility[days[-1]] == pytest.approx(np.sqrt(2 * squares))
    assert volatility.first_valid_index() == days[6]


def test_each_forecast_is_a_regression_on_the_months_already_earned():
    rng = np.random.default_rng(0)
    stress = pd.Series(rng.exponential(1e-4, 80) * (rng.random(80) < 0.4))
    earned = pd.Series(rng.normal(0.01, 0.05, 80)).mask(np.arange(80) == 7)
    forecast = forecast_return(earned, stress)
    assert forecast.first_valid_index() == 13
    assert forecast[15] == pytest.approx(earned[:15].mean())
    for now in (60, 79):
        fit = sm.OLS(earned[:now], sm.add_constant(stress[:now]), missing="drop").fit()
        assert forecast[now] == pytest.approx(fit.predict([1, stress[now]])[0])


def test_residual_momentum_matches_statsmodels(daily, grid, rows):
    monthly = (1 + daily).groupby(daily.index.to_period("M")).prod(min_count=1) - 1
    factors = pd.DataFrame(np.random.default_rng(1).normal(0, 0.04, (42, 3)), monthly.index)
    factors.iloc[-1, 2] = np.nan  # so the last regression does without it
    score = residual_momentum(grid, rows, factors).set_axis(pd.MultiIndex.from_frame(rows))
    for day, used in (("2003-05-30", [0, 1, 2]), ("2003-06-30", [0, 1])):
        window = monthly[: day[:7]].tail(36)
        for stock in "ABF":
            fit = sm.OLS(window[stock], sm.add_constant(factors.loc[window.index, used])).fit()
            residuals = fit.resid.iloc[24:35]
            assert score[day, stock] == pytest.approx(residuals.mean() / residuals.std())
        assert np.isnan(score[day, "E"])
    assert score.first_valid_index()[0] == pd.Timestamp("2002-12-31")
