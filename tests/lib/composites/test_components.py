import numpy as np
from sklearn.decomposition import PCA

from deepmom.lib.composites.components import _principal_components


def test_components_match_scikit_learn():
    rng = np.random.default_rng(0)
    returns = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 100)) + rng.normal(size=(40, 100))
    standard = (returns.T - returns.mean(1)) / returns.std(1, ddof=1)
    pca = PCA(3).fit(standard)
    gappy, short, flat = (
        np.r_[np.nan, returns[0, 1:]],
        np.r_[[np.nan] * 30, returns[0, 30:]],
        np.zeros(100),
    )
    loadings, shares = _principal_components(np.vstack([returns, gappy, short, flat]), 3)
    np.testing.assert_allclose(shares, pca.explained_variance_ratio_)
    np.testing.assert_allclose(
        abs(loadings[:40]), abs(pca.components_.T) * np.sqrt(pca.explained_variance_)
    )
    np.testing.assert_allclose(loadings[40], loadings[0], atol=0.05)
    assert np.isnan(loadings[41:]).all()
