from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from deepmom.features import (
    FEATURES,
    HORIZONS,
    MARKET_HORIZONS,
    STOCK_FEATURES,
    build_features,
    make_sample,
)
from deepmom.lib.errors import InputError
from deepmom.lib.panel import Inputs
from deepmom.lib.settings import load_settings
from deepmom.lib.splits import choose_splits

DAYS = pd.bdate_range("2000-01-03", "2004-06-16", unit="us")


@pytest.fixture(scope="module")
def inputs():
    """Six stocks with missing rows, blank returns, a listing, a wipe-out and a constant price."""
    rng = np.random.default_rng(0)
    market = pd.Series(rng.normal(0, 0.01, len(DAYS)), DAYS)
    stocks = []
    for size, name in enumerate("ABCDEF", 1):
        ret = size / 3 * market + rng.normal(0, 0.02, len(DAYS))
        ret = {"D": ret[700:], "E": ret[:"2004-02-10"], "F": 0 * ret}.get(name, ret)
        ret[rng.random(len(ret)) < 0.03] = np.nan
        ret = ret[rng.random(len(ret)) > 0.03]
        if name == "E":
            ret.iloc[-1] = -1
        stocks.append(
            pd.DataFrame(
                {"date": ret.index, "id": name, "ret": ret.to_numpy(), "market_cap": 1.0 * size}
            )
        )
    return Inputs(pd.concat(stocks, ignore_index=True).astype({"id": "category"}), market)


def naive_features(returns, market):
    """One stock's features on the last day of `returns`, which has every trading day."""
    row = {}
    for horizon, days in HORIZONS.items():
        y = returns[-days:].dropna()
        if len(y) < 0.8 * days or np.isnan(returns.iloc[-1]):
            return None
        fit, mom = sm.OLS(y, sm.add_constant(market[y.index].to_numpy())).fit(), (1 + y).prod() - 1
        values = (
            mom,
            *fit.params,
            np.sqrt(fit.mse_resid),
            np.sign(mom) * ((y < 0).mean() - (y > 0).mean()),
        )
        row |= {
            f"{name}_{horizon}": v
            for name, v in zip(["mom", "alpha", "beta", "ivol", "fip"], values, strict=True)
        }
    for horizon, days in MARKET_HORIZONS.items():
        window = market[: returns.index[-1]][-days:]
        row |= {f"mkt_ret_{horizon}": (1 + window).prod() - 1, f"mkt_vol_{horizon}": window.std()}
    return pd.Series(row)


@pytest.mark.parametrize("day", ["2003-01-31", "2003-07-31", "2004-01-30", "2004-04-30"])
def test_features_match_statsmodels_and_a_naive_loop(inputs, day):
    ours = build_features(inputs)[0].set_index(["date", "id"]).loc[day]
    wide = inputs.panel.pivot(index="date", columns="id", values="ret")
    expected = {
        name: row
        for name in wide
        if (row := naive_features(wide.loc[:day, name], inputs.market)) is not None
    }
    assert list(ours.index) == list(expected)
    np.testing.assert_allclose(
        ours[FEATURES], pd.DataFrame(expected).T[FEATURES], rtol=1e-8, atol=1e-11
    )
    following = wide.loc[str(pd.Period(day, "M") + 1), list(expected)]
    np.testing.assert_allclose(
        ours["next_return"], (1 + following).prod(min_count=1) - 1, atol=1e-12
    )


def test_the_month_that_the_data_ends_in_is_not_evaluated(inputs):
    features = build_features(inputs)[0]
    assert features["date"].max() == pd.Timestamp("2004-05-31")
    assert features.groupby("date")["next_return"].count().tail(2).gt(0).tolist() == [True, False]


def test_an_ineligible_stock_still_takes_its_place_among_the_largest(inputs):
    features = build_features(inputs, universe_size=3)[0].set_index("date").loc["2003-01-31"]
    assert "D" not in set(features["id"])  # third biggest, but listed only months ago
    assert list(features.loc[features["large"], "id"]) == ["E", "F"]


def test_a_row_on_a_weekend_moves_no_window_and_keeps_its_return(inputs):
    panel = inputs.panel
    monday = panel.index[(panel["id"] == "A") & (panel["date"] == "2003-06-02")][0]
    split = pd.concat([panel[: monday + 1], panel[monday:]], ignore_index=True)
    split.loc[monday, ["date", "ret"]] = pd.Timestamp("2003-05-31"), 0.1
    split.loc[monday + 1, "ret"] = (1 + panel.loc[monday, "ret"]) / 1.1 - 1
    pd.testing.assert_frame_equal(
        build_features(replace(inputs, panel=split))[0], build_features(inputs)[0]
    )


def test_rescaling_adjusted_prices_changes_nothing(market):
    panel = market.inputs.panel[["date", "id", "ret", "close", "volume"]]
    factor = 2.0 ** (panel["id"].cat.codes % 7)
    rescaled = panel.assign(close=panel["close"] * factor, volume=panel["volume"] / factor)
    pd.testing.assert_frame_equal(
        build_features(Inputs(rescaled), 50)[0], build_features(Inputs(panel), 50)[0]
    )


def test_scores_and_labels_match_pandas(market):
    features, history = build_features(market.inputs, 50)
    sample, large = make_sample(features, history, clip=3), features[features["large"]]
    by_date = large.groupby("date")[STOCK_FEATURES]
    scores = ((large[STOCK_FEATURES] - by_date.transform("mean")) / by_date.transform("std")).clip(
        -3, 3
    )
    np.testing.assert_allclose(sample.x[:, :70], scores, atol=1e-5)
    day = sample.rows["date"].iloc[len(sample) // 2]
    past, rows = history[:day], sample[sample.rows["date"] == day]
    np.testing.assert_allclose(
        rows.x[0, 70:], (past.iloc[-1] - past.mean()) / past.std(), atol=1e-5
    )
    assert (rows.y == 1).tolist() == (
        rows.rows["next_return"] > rows.rows["next_return"].median()
    ).tolist()


def test_a_few_weeks_of_data_are_refused(inputs):
    short = inputs.panel[inputs.panel["date"] < "2000-01-20"].reset_index(drop=True)
    with pytest.raises(InputError, match="too few months"):
        choose_splits(build_features(Inputs(short))[0], load_settings())
