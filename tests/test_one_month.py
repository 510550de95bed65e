from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from deepmom.features import build_features
from deepmom.lib.lookahead import compare, scramble, truncate
from deepmom.lib.windows import Grid
from deepmom.one_month import BLEND, DESIGNS, describe_months, quintile_spreads, run_study, signals


@pytest.fixture(scope="module")
def features(market):
    return build_features(market.inputs, 60)[0]


@pytest.fixture(scope="module")
def large(market, features):
    inputs = market.inputs
    return describe_months(
        Grid(inputs.panel), features[features["large"]], inputs.market, inputs.index
    )


def test_network_inputs_are_the_last_twenty_days_less_the_samples_mean(market, large):
    day = pd.Timestamp("1999-02-26")  # a month of at most 20 trading days
    rows = (large.rows["date"] == day).to_numpy()
    wide = market.inputs.panel.pivot(index="date", columns="id", values="ret").loc[:day].tail(20)
    wide = wide[large.rows.loc[rows, "id"].tolist()]
    np.testing.assert_allclose(large.blocks["total"][rows], wide.T, atol=1e-7)
    np.testing.assert_allclose(
        large.blocks["active"][rows], wide.sub(wide.mean(axis=1), axis=0).T, atol=1e-7
    )
    np.testing.assert_allclose(
        large.blocks["market"][rows][0], market.inputs.market[wide.index], atol=1e-7
    )


def test_spreads_match_a_plain_sort(large):
    spreads = quintile_spreads(large.rows)
    month = large.rows[large.rows["date"] == "1999-02-26"]
    parts = month[["spycorr", "smax"]]
    for name, signal in {
        "ret": month["ret"],
        "spycorr+smax": ((parts - parts.mean()) / parts.std()).sum(axis=1),
    }.items():
        earned, share = month["next_return"].fillna(0), signal.rank() / len(month)
        assert spreads.loc["1999-03", name] == pytest.approx(
            earned[share > 0.8].mean() - earned[share <= 0.2].mean()
        )


def test_the_market_stands_in_for_a_missing_index_but_not_for_a_late_one(market, features, large):
    inputs = market.inputs
    grid, rows = Grid(inputs.panel), features[features["large"]]
    without = describe_months(grid, rows, inputs.index, None).rows
    pd.testing.assert_series_equal(without["spycorr"], large.rows["spycorr"])
    late = describe_months(grid, rows, inputs.market, inputs.index["1995":]).rows
    assert (late["spycorr+smax"].isna() == (late["date"] < "1995")).all() and late[
        "smax"
    ].notna().all()


def test_a_short_history_has_signals_and_no_predictions(market, tiny):
    inputs = truncate(replace(market.inputs, index=None), pd.Timestamp("1994-12-30"))
    rows = run_study(inputs, build_features(inputs)[0], tiny)["large"]
    assert rows["smax"].notna().all() and rows[[*DESIGNS, BLEND]].isna().all(axis=None)


def test_nothing_known_on_a_refit_day_depends_on_the_future(market, tiny):
    day, settings = (
        pd.Timestamp("1995-12-29"),
        tiny.replace(universe_size=60, fits=1, max_epochs=2, refit_years=1),
    )
    now = signals(truncate(market.inputs, day), settings)
    later = signals(scramble(truncate(market.inputs, pd.Timestamp("1997-06-30")), day), settings)
    for rows in now.values():
        assert rows.loc[rows["date"] == day, [*DESIGNS, BLEND]].notna().mean().eq(1).all()
    assert compare(now, later, day, "scrambled") == []
