import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.portfolios.risk_parity import estimate_risk, hrp_weights


def draw_returns(stocks, seed=0, days=252):
    rng = np.random.default_rng(seed)
    common = rng.normal(0, 0.01, (stocks, 3)) @ rng.normal(size=(3, days))
    return common + rng.uniform(0.005, 0.03, (stocks, 1)) * rng.normal(size=(stocks, days))


# For `draw_returns(7)`: skfolio 1.12.2 (standard deviation, single linkage, no optimal ordering),
# PyPortfolioOpt 1.6.0.
PEERS = {
    "volatility": [
        0.21939013752,
        0.17587713746,
        0.08998447684,
        0.13160129845,
        0.07345020551,
        0.1792249698,
        0.13047177442,
    ],
    "variance": [
        0.31250134667,
        0.20083364454,
        0.05277418323,
        0.05608925855,
        0.03837394706,
        0.22847962292,
        0.11094799703,
    ],
}


@pytest.mark.parametrize("risk", PEERS)
def test_weights_match_stored_output_of_the_peers(risk):
    np.testing.assert_allclose(hrp_weights(draw_returns(7), risk), PEERS[risk], atol=1e-10, rtol=0)


def test_uncorrelated_stocks_get_inverse_variance_weights():
    volatility = np.array([0.01, 0.02, 0.03, 0.05, 0.08])
    waves = np.cos(2 * np.pi * np.outer(np.arange(1, 6), np.arange(64)) / 64)
    expected = volatility**-2 / (volatility**-2).sum()
    np.testing.assert_allclose(hrp_weights(volatility[:, None] * waves, "variance"), expected)


@given(st.integers(1, 30), st.integers(0, 1000), st.sampled_from(["volatility", "variance"]))
def test_weights_are_positive_sum_to_one_and_ignore_units(stocks, seed, risk):
    returns = draw_returns(stocks, seed)
    returns[np.random.default_rng(seed).random(returns.shape) < 0.15] = np.nan
    weights = hrp_weights(returns, risk)
    assert (weights > 0).all() and np.isclose(weights.sum(), 1)
    np.testing.assert_allclose(hrp_weights(100 * returns, risk), weights)


def test_missing_days_do_not_make_a_stock_look_calm():
    returns = draw_returns(6)
    returns[0, :50] = returns[1, 50:100] = np.nan
    volatility, correlation = estimate_risk(returns)
    np.testing.assert_allclose(volatility, pd.DataFrame(returns.T).std())
    np.testing.assert_allclose(correlation[2:, 2:], np.corrcoef(returns[2:]))
    assert np.linalg.eigvalsh(correlation).min() > 0


def test_a_frozen_price_does_not_take_the_leg():
    returns = draw_returns(10)
    returns[3] = 0
    assert 0 < hrp_weights(returns, "variance")[3] < 0.25
    np.testing.assert_allclose(hrp_weights(np.zeros((4, 20))), 0.25)
