import numpy as np
import pandas as pd
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.factor_tests.pricing import (
    OWN_MOMENTUM,
    available_models,
    benchmark_factors,
    estimate_alphas,
    estimate_apt,
)
from deepmom.lib.panel import Inputs, month_ends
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


def test_apt_premia_are_the_two_passes_and_repeated_portfolios_do_no_harm(factors):
    rng = np.random.default_rng(2)
    portfolios = factors @ rng.normal(1, 1, (4, 15)) + rng.normal(0, 0.02, (240, 15))
    betas = np.linalg.lstsq(factors.assign(one=1), portfolios)[0][:4].T
    apt = estimate_apt(portfolios.assign(again=portfolios[0], short=portfolios[1][:50]), factors)
    np.testing.assert_allclose(
        apt.premia["Premium"], 1200 * np.linalg.lstsq(betas, portfolios.mean())[0]
    )
    assert (apt.portfolios, apt.months) == (15, 240)
    with pytest.raises(InputError, match="combinations"):
        estimate_apt(portfolios, factors.assign(twice=2 * factors["SMB"]))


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
