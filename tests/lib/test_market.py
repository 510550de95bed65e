from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.factor_tests.pricing import benchmark_factors
from deepmom.lib.lookahead import find_leaks
from deepmom.lib.market import check_same_market, continue_market, market_returns
from deepmom.lib.panel import Inputs, month_ends
from deepmom.lib.windows import Grid

DAYS = pd.bdate_range("2019-01-01", "2021-12-31", unit="us")
HOLIDAYS = DAYS[DAYS.strftime("%m-%d").isin(["01-20", "02-17", "05-31", "07-04", "09-03", "11-26"])]
MARKET = pd.Series(np.random.default_rng(0).normal(0, 0.01, len(DAYS)), DAYS)
AMERICA = MARKET.drop(HOLIDAYS)


def follow(market, beta, stocks=3):
    noise = np.random.default_rng(1).normal(0, 0.02, (len(market), stocks))
    wide = pd.DataFrame(noise, market.index.rename("date")).add(beta * market, axis=0)
    return wide.reset_index().melt("date", var_name="id", value_name="ret")


def test_the_market_goes_on_with_the_fund_and_then_the_own_index():
    panel = follow(AMERICA, 1)
    fund = 2 * AMERICA[:"2021-11"]
    factors = pd.DataFrame(
        {"Mkt-RF": 0.01, "RF": 0.001}, pd.date_range("2019", "2021-10", freq="ME")
    )
    inputs = continue_market(Inputs(panel, AMERICA[:"2021-09"], factors, index=fund))
    own = panel.groupby("date")["ret"].mean()
    expected = pd.concat([AMERICA[:"2021-09"], fund["2021-10":], own["2021-12":]])
    np.testing.assert_allclose(inputs.market, expected)
    assert "with the index fund and the panel's own index" in inputs.notes[0]
    assert "missing in 3 months from 2021-10" in inputs.notes[1]
    assert continue_market(inputs).notes == inputs.notes
    grid = Grid(panel)
    benchmarks = benchmark_factors(inputs, grid, grid.points(month_ends(grid.calendar)))
    assert benchmarks.index[-1] == pd.Period("2021-09")


def test_the_continuation_does_not_look_ahead():
    def signals(inputs):
        market = market_returns(Grid(inputs.panel), inputs.market, inputs.index)
        return {"market": market.rename("ret").rename_axis("date").reset_index()}

    inputs = Inputs(follow(MARKET, 1), AMERICA[:"2021-06"], index=2 * AMERICA["2021-08":"2021-10"])
    cuts = ["2021-05-31", "2021-07-30", "2021-09-03", "2021-11-30"]  # two are holidays
    assert find_leaks(signals, inputs, cuts) == []


@pytest.mark.parametrize("beta", [0, 0.2, 1])
def test_a_small_or_odd_panel_of_the_same_market_passes(beta):
    inputs = Inputs(follow(AMERICA, beta), AMERICA)
    repeated_prices = follow(MARKET[HOLIDAYS], 0).assign(ret=0.0)
    check_same_market(inputs)
    check_same_market(replace(inputs, panel=pd.concat([inputs.panel, repeated_prices])))


@pytest.mark.parametrize(
    ("panel", "message"),
    [
        (follow(MARKET, 0.3, 30), "another market's. The stocks trade on .* leave out --factors"),
        (follow(AMERICA.shift(-1, freq="D"), 1), "day after"),
        (follow(AMERICA.shift(1).dropna(), 1), "day before"),
    ],
)
def test_another_market_and_shifted_dates_are_refused(panel, message):
    with pytest.raises(InputError, match=message):
        check_same_market(Inputs(panel, AMERICA))
