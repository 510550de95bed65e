import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from deepmom.lib import cross_sections
from deepmom.lib import operators as op

# Few distinct values, so that ties, constant windows and gaps are common.
matrices = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=9),
    elements=st.sampled_from([-2, 0, 1, 3.5, np.nan]),
)


@given(matrices)
def test_rank_matches_pandas(x):
    np.testing.assert_allclose(op.rank(x), pd.DataFrame(x).rank(axis=1, pct=True))


@given(matrices, st.integers(2, 11))
def test_windows_match_pandas(x, days):
    frame = pd.DataFrame(x)
    np.testing.assert_allclose(op.delay(x, days), frame.shift(days))
    np.testing.assert_allclose(op.delta(x, days), frame.diff(days))
    np.testing.assert_allclose(op.ts_sum(x, days), frame.rolling(days).sum(), atol=1e-12)
    np.testing.assert_allclose(op.adv(x, days), frame.rolling(days).mean(), atol=1e-12)
    np.testing.assert_allclose(op.ts_rank(x, days), frame.rolling(days).rank())
    np.testing.assert_allclose(op.stddev(x, days), frame.rolling(days).std(), atol=1e-6)


def test_comoments_match_pandas_and_keep_their_precision_at_a_high_level():
    x, y = np.random.default_rng(0).normal(size=(2, 40, 6))
    x[10, 2] = y[20, 3] = np.nan
    rolling = pd.DataFrame(x).rolling(5)
    np.testing.assert_allclose(
        op.covariance(x + 1e6, y, 5), rolling.cov(pd.DataFrame(y)), atol=1e-8
    )
    np.testing.assert_allclose(
        op.correlation(x + 1e6, y, 5), rolling.corr(pd.DataFrame(y)), atol=1e-8
    )


@pytest.mark.parametrize("flat", [[0.1, 0.1, 0.1], [0.3, 0.1 + 0.2, 0.3], [0.0, 0.0, 0.0]])
def test_a_constant_window_has_no_correlation(flat):
    x, y = np.array([flat]).T, np.array([[1.0], [4], [2]])
    assert np.isnan(op.correlation(x, y, 3)[-1, 0]) and op.covariance(x, y, 3)[-1, 0] == 0


def test_only_the_alphas_rank_forgives_rounding():
    x = np.array([[1e12, 1e12 + 1]])
    assert op.rank(x).tolist() == [[0.75, 0.75]] and cross_sections.average_ranks(x).tolist() == [
        [1, 2]
    ]
