"""The two factor chapters' signals."""

from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from deepmom import factor_mining, factor_model
from deepmom.features import build_features
from deepmom.lib.alphas import ALPHAS
from deepmom.lib.lookahead import find_leaks
from deepmom.lib.panel import Inputs
from deepmom.lib.simulator import simulate_market
from deepmom.lib.styles import STYLES


@pytest.fixture(scope="module")
def inputs():
    return simulate_market(stocks=60, years=7).inputs


@pytest.mark.parametrize("study", [factor_mining, factor_model])
def test_nothing_looks_ahead(study, inputs, tiny):
    late = inputs.panel.assign(open=inputs.panel["open"].where(inputs.panel["date"] > "1996-07"))
    assert (
        find_leaks(
            partial(study.signals, settings=tiny),
            replace(inputs, panel=late),
            [pd.Timestamp("1996-05-31")],
        )
        == []
    )


def test_the_audit_sees_every_factor_and_forecast(inputs, tiny):
    factors = factor_mining.signals(inputs, tiny)["factors"]
    assert {*STYLES, *ALPHAS, *factor_mining.FITTED, "macro_growth"} <= set(
        factors
    ) and factors.count().all()
    assert list(factor_model.signals(inputs, tiny)) == [
        "exposures",
        "forecasts from fundamental",
        "forecasts from prices",
    ]


def test_returns_alone_give_a_price_model(inputs):
    bare = Inputs(inputs.panel[["date", "id", "ret"]])
    table = factor_model.exposure_table(bare, factor_mining.large_rows(build_features(bare)[0]))
    models, failures = factor_model.build_models(bare, table)
    assert list(models["prices"].design.names) == ["intercept", "momentum", "volatility", "beta"]
    assert failures == {"fundamental": "No fundamentals were given."}


def test_the_model_explains_excess_returns(inputs):
    rows = factor_mining.large_rows(build_features(inputs)[0])
    gap = (
        (rows["next_return"] - factor_model.exposure_table(inputs, rows)["next_return"])
        .groupby(rows["date"])
        .mean()
    )
    assert gap["1995-06-30"] == pytest.approx(inputs.factors.loc["1995-07-31", "RF"])


def test_a_handful_of_statements_gives_no_factor_and_no_model(inputs, tiny):
    few = inputs.fundamentals[
        inputs.fundamentals["id"].isin(inputs.fundamentals["id"].unique()[:8])
    ]
    factors = factor_mining.signals(replace(inputs, fundamentals=few), tiny)["factors"]
    assert factors["roa"].isna().all() and factors["volatility"].notna().all()
    assert "forecasts from fundamental" not in factor_model.signals(
        replace(inputs, fundamentals=few), tiny
    )


def test_the_number_of_stocks_is_a_setting_of_its_own(inputs):
    features = build_features(inputs, 20)[0]
    rows = factor_model.model_rows(inputs, features, 40)
    pd.testing.assert_frame_equal(rows, factor_mining.large_rows(build_features(inputs, 40)[0]))
    assert factor_model.model_rows(inputs, features, None).groupby("date").size().max() <= 20
    assert len(factor_model.model_rows(inputs, features, 3000)) == len(features)


def test_a_users_late_and_patchy_exposures_cost_no_rows_and_do_not_look_ahead(inputs, tiny):
    statements = inputs.fundamentals
    given = (statements["available"] > "1996-01") & (statements.index % 3 > 0)
    research = statements["capex"].where(given) * (1 + statements.index % 7)
    richer = replace(inputs, fundamentals=statements.assign(research_and_development=research))
    rows = factor_mining.large_rows(build_features(inputs)[0])
    plain, rich = (
        factor_model.build_models(each, factor_model.exposure_table(each, rows))[0]["fundamental"]
        for each in (inputs, richer)
    )
    assert set(rich.design.names) - set(plain.design.names) == {"research_to_sales"}
    assert len(rich.design.y) == len(plain.design.y) and rich.periods.equals(plain.periods)
    signals = partial(factor_model.signals, settings=tiny)
    assert find_leaks(signals, richer, [pd.Timestamp("1995-10-31")]) == []
