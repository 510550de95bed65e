import numpy as np
import pandas as pd
import pytest
from linearmodels.asset_pricing import TradedFactorModel

from deepmom.lib.factor_tests.pricing import (
    OWN_MOMENTUM,
    SIX_FACTORS,
    available_models,
    benchmark_factors,
    build_benchmarks,
    estimate_alphas,
    fit_alpha,
    further_factors,
    joint_test,
    spanning_table,
)
from deepmom.lib.panel import Inputs, month_ends
from deepmom.lib.statistics import adjusted_r2, annual_alpha, hac_lags
from deepmom.lib.windows import Grid


@pytest.fixture
def factors():
    months = pd.period_range("1990", periods=240, freq="M")
    return pd.DataFrame(
        np.random.default_rng(0).normal(0.005, 0.04, (240, 4)),
        months,
        ["Mkt-RF", "SMB", "HML", "Mom"],
    )


def test_only_carhart_explains_a_momentum_strategy(factors):
    factors["Mom"] += 0.01
    alphas = estimate_alphas(
        factors["Mom"] + np.random.default_rng(1).normal(0, 1e-4, 240), factors
    )
    assert (alphas["t"][["CAPM", "Three-factor"]] > 3).all()
    assert alphas.loc["Carhart", ["Alpha", "Mom"]].tolist() == pytest.approx([0, 1], abs=0.05)
    assert np.isnan(estimate_alphas(factors["Mom"], factors).loc["Carhart", "t"])
    assert estimate_alphas(factors["Mom"][:6], factors).isna().all(axis=None)


def test_benchmarks_come_from_the_files_or_else_from_the_panel(market):
    grid = Grid(market.inputs.panel)
    points = grid.points(month_ends(grid.calendar))
    files = market.inputs.factors.assign(SMB3=7.0)
    assert (benchmark_factors(Inputs(grid.panel, factors=files), grid, points)["SMB"] == 7).all()
    own = benchmark_factors(Inputs(grid.panel), grid, points)
    assert list(available_models(own)) == ["CAPM", "Market and momentum"]
    assert (
        own["Mkt-RF"].corr(files["Mkt-RF"].to_period("M")) > 0.8
        and own[OWN_MOMENTUM].corr(files["Mom"].to_period("M")) > 0.5
    )


@pytest.fixture
def returns(factors):
    rng = np.random.default_rng(3)
    return 0.002 + factors @ rng.normal(size=(4, 3)) + rng.normal(0, 0.02, (240, 3))


def test_alphas_and_their_joint_test_match_linearmodels(returns, factors):
    model = TradedFactorModel(returns.to_numpy(), factors.to_numpy())
    peer = model.fit("kernel", debiased=False, kernel="bartlett", bandwidth=hac_lags(240))
    table = spanning_table(returns, factors).drop(columns="Adj. R²")
    np.testing.assert_allclose(table[::2], peer.params * [1200, 1, 1, 1, 1], rtol=1e-8)
    np.testing.assert_allclose(table[1::2], peer.tstats, rtol=1e-8)
    joint = peer.j_statistic
    np.testing.assert_allclose(joint_test(returns, factors), [joint.stat, joint.pval], rtol=1e-8)


def test_the_bootstraps_regression_matches_the_one_regression(returns, factors):
    picks = np.random.default_rng(4).integers(240, size=(5, 240))
    draws = [returns[0].to_numpy()[picks], *factors.T.to_numpy()[:, picks]]
    for rows, alpha, r2 in zip(picks, annual_alpha(*draws), adjusted_r2(*draws), strict=True):
        fit = fit_alpha(*(x.iloc[rows].reset_index(drop=True) for x in (returns[0], factors)))
        assert [100 * alpha, r2] == pytest.approx([fit.estimates["Alpha"], fit.adjusted_r2])


def test_own_factors_stand_in_only_for_missing_ones(factors):
    own = factors[["Mkt-RF", "Mom"]]
    assert list(build_benchmarks(None, own)) == ["Own Mkt-RF", "Own Mom"]
    days = own.index.to_timestamp(how="end").normalize()
    given = pd.DataFrame(1.0, days, [*SIX_FACTORS, "RF", "SMB3", "Hedge funds"])
    given.loc[days[:130], "Mom"] = np.nan
    main = build_benchmarks(given, own)
    assert list(main) == [*SIX_FACTORS[:5], "Own Mom"]
    assert list(further_factors(given, main)) == ["Hedge funds"]
    assert list(further_factors(given, main[:10])) == []
