from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.backtest import backtest
from deepmom.lib.errors import InputError
from deepmom.lib.portfolios.rules import Quantiles


def held_by(rule, data, scores):
    return backtest(scores, data, rule).weights.set_index(["date", "id"])["weight"]


@pytest.mark.parametrize("measure", ["market_cap", "traded", "calm"])
def test_each_leg_is_in_proportion_to_its_measure(small_market, measure):
    data, scores = small_market
    panel = data.panel.assign(traded=data.panel["close"] * data.panel["volume"])
    by_stock = panel.groupby("id")
    panel["traded"] = by_stock["traded"].transform(lambda x: x.rolling(63, 1).median())
    panel["calm"] = 1 / by_stock["ret"].transform(lambda x: x.rolling(252, 21).std(ddof=0))
    known = panel.astype({"id": str}).set_index(["date", "id"])[measure].dropna()
    scores = scores[
        pd.MultiIndex.from_frame(scores[["date", "id"]].astype({"id": str})).isin(known.index)
    ]
    if measure == "traded":
        data = replace(data, panel=data.panel.drop(columns="market_cap"))
    weighting = "inverse_volatility" if measure == "calm" else "size"
    weights = held_by(Quantiles(5, weighting=weighting), data, scores)
    side = np.sign(held_by(Quantiles(5), data, scores))
    stakes = known[side.index]
    expected = side * stakes / stakes.groupby(["date", side]).transform("sum")
    np.testing.assert_allclose(weights, expected, rtol=1e-5)


def test_long_only_is_the_long_leg(small_market):
    both = held_by(Quantiles(5, buffer=1), *small_market)
    long = held_by(Quantiles(5, buffer=1, long_only=True), *small_market)
    pd.testing.assert_series_equal(long, both[both > 0])


def test_nyse_stocks_set_the_breakpoints(small_market):
    data, scores = small_market
    listed = data.panel["id"].cat.categories[::2]
    with_nyse = replace(data, panel=data.panel.assign(nyse=data.panel["id"].isin(listed)))
    weights = held_by(Quantiles(5, breakpoints="nyse"), with_nyse, scores)
    everyone = held_by(Quantiles(2), data, scores).reset_index()
    for date, rows in scores.astype({"id": str}).merge(everyone).groupby("date"):
        score = rows.set_index("id")["score"]
        nyse = np.sort(score[score.index.isin(listed)])
        side = (score > nyse[4 * len(nyse) // 5 - 1]) * 1 - (score <= nyse[len(nyse) // 5 - 1])
        assert np.sign(weights[date]).to_dict() == side[side != 0].to_dict()
    with pytest.raises(InputError, match="nyse column"):
        backtest(scores, data, Quantiles(breakpoints="nyse"))
    without = replace(data, panel=data.panel.assign(nyse=False))
    with pytest.raises(InputError, match="no scored stock is on the NYSE"):
        backtest(scores, without, Quantiles(breakpoints="nyse"))


@pytest.mark.parametrize("option", ["weighting", "breakpoints"])
def test_an_unknown_choice_is_refused(option):
    with pytest.raises(InputError, match=f"{option} is 'value'. Give"):
        Quantiles(**{option: "value"})
