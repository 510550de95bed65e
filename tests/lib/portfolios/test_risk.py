import numpy as np
import pandas as pd
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.portfolios.risk import fundamental_risk, principal_risk
from deepmom.lib.risk_model import FactorModel, simulate_bonds


def covariance(risk):
    return risk.loadings @ risk.loadings.T + np.diag(risk.specific)


def draw_returns(stocks):
    rng = np.random.default_rng(stocks)
    common = rng.normal(1, 0.5, (stocks, 3)) @ rng.normal(0, 0.005, (3, 252))
    return common + 0.01 * rng.standard_t(3, (stocks, 252))


@pytest.mark.parametrize("stocks", [1, 4, 40, 300])
def test_the_model_is_the_leading_part_of_the_weighted_correlation_matrix(stocks):
    returns = pd.DataFrame(draw_returns(stocks).T)
    reach = 5 * returns.std(ddof=0)
    clipped = returns.clip(returns.mean() - reach, returns.mean() + reach, axis=1)
    weights = 0.5 ** (np.arange(251, -1, -1) / 126)
    sample = 21 * np.atleast_2d(np.cov(clipped.T, aweights=weights, ddof=0))
    scale = np.sqrt(np.outer(np.diag(sample), np.diag(sample)))
    sizes, vectors = np.linalg.eigh(sample / scale)
    common = (vectors[:, -10:] * sizes[-10:]) @ vectors[:, -10:].T
    expected = common + np.diag(np.maximum(1 - np.diag(common), 0.2))
    risk = principal_risk(returns.to_numpy().T.copy())
    np.testing.assert_allclose(covariance(risk) / scale, expected, atol=2e-5)


def test_missing_days_are_not_days_without_a_move():
    returns = draw_returns(40)
    returns[0] = np.where(np.arange(252) < 200, np.nan, np.resize([0.02, -0.02], 252))
    assert covariance(principal_risk(returns))[0, 0] == pytest.approx(21 * 0.02**2, rel=1e-3)


def test_new_and_stale_stocks_take_the_typical_risk():
    returns = draw_returns(40)
    returns[0, :-20] = np.nan
    returns[1] = 0
    returns[2] = 0.001
    risk = principal_risk(returns)
    others = principal_risk(returns[3:])
    np.testing.assert_allclose(risk.specific[:3], np.median(others.specific))
    np.testing.assert_allclose(covariance(risk)[3:, 3:], covariance(others))
    np.testing.assert_allclose(principal_risk(returns[:3]).specific, 0.01)


def test_many_copies_of_one_stock_are_one_factor():
    risk = principal_risk(np.tile(draw_returns(1), (300, 1)))
    np.testing.assert_allclose(covariance(risk)[0, 1:], 5 * risk.specific[1:], rtol=1e-4)


def test_a_factor_model_is_scaled_from_its_own_period_to_a_month():
    bonds = simulate_bonds()
    quarters = pd.date_range("2005-03-31", periods=60, freq="QE")
    bonds["date"] = quarters[pd.factorize(bonds["date"], sort=True)[0]]
    model = FactorModel(bonds, ["duration", "rating"])
    risk = fundamental_risk(model, quarters[40], pd.Index(["7", "3", "new"]))
    expected = model.fit(at=quarters[40]).covariance()
    np.testing.assert_allclose(covariance(risk)[:2, :2], expected.iloc[[7, 3], [7, 3]] / 3)
    assert risk.specific[2] == pytest.approx(risk.specific[:2].mean())
    with pytest.raises(InputError, match="Start the scores later"):
        fundamental_risk(model, quarters[1], pd.Index(["7"]))
    with pytest.raises(InputError, match="none of the scored stocks"):
        fundamental_risk(model, quarters[40], pd.Index(["new"]))
