from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.lookahead import compare, scramble, truncate
from deepmom.lib.simulator import simulate_market
from deepmom.lib.windows import Grid
from deepmom.pairwise import (
    assess,
    fit_pairwise,
    hold_legs,
    rank_universe,
    select_universe,
    signals,
)

DAY = np.array([1500])


@pytest.fixture(scope="module")
def planted():
    return simulate_market(150, 14, signal=2)


@pytest.fixture(scope="module")
def fit(planted, tiny):
    return fit_pairwise(
        planted.inputs, tiny.replace(pairwise_pairs=30_000, pairwise_leg=15, max_epochs=10)
    )


def universe(inputs, settings):
    grid = Grid(inputs.panel)
    return grid.panel.iloc[select_universe(inputs, grid, DAY, settings).row]


def test_the_ranking_recovers_the_planted_slow_signal(planted, fit):
    accuracy, tilts = assess(fit)
    assert accuracy.mean() > 0.55 and tilts["ivol_12m"].mean() < -0.5
    assert (
        hold_legs(fit.grid, fit.picked, fit.weights["weight"].to_numpy())["long_short"].mean()
        > 0.005
    )
    # The picks' true expected returns still differ eleven months after they were made.
    picks = fit.weights.assign(date=fit.weights["date"].dt.to_period("M") + 11)
    picks = picks.merge(planted.truth.assign(date=planted.truth["date"].dt.to_period("M")))
    expected = picks.groupby(picks["weight"] > 0)["expected_return"].mean()
    assert expected[True] - expected[False] > 0.01


def test_each_layer_is_a_dollar_a_side_with_no_stock_in_both(fit):
    legs = fit.weights.groupby(["date", fit.weights["weight"] > 0])["weight"]
    np.testing.assert_allclose(legs.sum().unstack(), np.tile([-1, 1], (len(legs) // 2, 1)))
    assert (legs.size() == 15).all() and not fit.weights.duplicated(["date", "id"]).any()
    assert set(np.diff(np.unique(fit.picked.day))) == {63}


def test_a_label_is_a_whole_year_or_as_much_as_a_delisted_stock_earned(fit):
    points, returns = fit.quarters.points, fit.grid.wide(fit.grid.ret)
    ended = points.day + 252 < len(returns)
    years = np.array(
        [
            returns[day + 1 : day + 253, stock]
            for day, stock in zip(points.day[ended], points.stock[ended], strict=True)
        ]
    )
    assert np.isnan(years[:, -1]).any() and np.isnan(fit.outcome[~ended]).all()
    np.testing.assert_allclose(fit.outcome[ended], np.nanprod(1 + years, axis=1) - 1)


def test_weights_on_a_refit_day_do_not_depend_on_the_future(market, tiny, fit):
    day, settings = (
        fit.grid.calendar[fit.models[0].day],
        tiny.replace(pairwise_every=21, refit_years=1),
    )
    now = signals(truncate(market.inputs, day), settings)
    later = signals(
        scramble(truncate(market.inputs, day + pd.DateOffset(months=14)), day), settings
    )
    assert (now["pairwise weights"]["date"] == day).sum() > 20
    assert compare(now, later, day, "scrambled") == []


def test_a_short_history_forms_nothing(market, tiny):
    assert fit_pairwise(truncate(market.inputs, pd.Timestamp("1993-12-31")), tiny).weights.empty


def test_size_and_price_rules_apply_only_to_quoted_prices(market, tiny):
    panel = market.inputs.panel
    today = panel[(panel["date"] == Grid(panel).calendar[DAY[0]]) & panel["eligible"]]
    big = today.query("market_cap >= 1e9 and close >= 5")
    assert len(big) < len(today) and universe(market.inputs, tiny).index.equals(big.index)
    adjusted = panel.copy(deep=False)
    adjusted.attrs["prices"] = "adjusted"
    found = universe(replace(market.inputs, panel=adjusted), tiny.replace(universe_size=100))
    assert set(found.index) == set(today.nlargest(100, "market_cap").index)


def test_sectors_and_corporate_actions_exclude_stocks(market, tiny):
    everyone, statements = universe(market.inputs, tiny), market.inputs.fundamentals
    known = (
        statements[statements["available"] <= everyone["date"].iloc[0]]
        .groupby("id")["sector"]
        .last()
    )
    sector = known.mode()[0]
    left = universe(market.inputs, tiny.replace(excluded_sectors=(sector.upper(),)))
    assert (
        set(everyone["id"]) - set(left["id"])
        == set(everyone["id"]) & set(known.index[known == sector])
        != set()
    )

    actions = everyone[["id", "date"]].head(2).astype({"id": str})
    actions.iloc[1, 1] += pd.Timedelta(days=1)
    assert universe(replace(market.inputs, corporate_actions=actions), tiny).index.equals(
        everyone.index[1:]
    )


def test_a_users_factor_is_ranked_from_its_date_on(market, tiny):
    grid = Grid(market.inputs.panel)
    stocks = grid.frame(rank_universe(market.inputs, grid, DAY, tiny).points).head(3)
    extra = stocks.assign(
        date=stocks["date"] + pd.to_timedelta([-5, 0, 1], "D"), mom_1m=[9.0, 1.0, 5.0]
    )
    ranked = rank_universe(replace(market.inputs, extra_factors=extra), grid, DAY, tiny)
    assert ranked.names[-1] == "extra_mom_1m" and ranked.ranks[:4, -1].tolist() == [0.5, -0.5, 0, 0]
