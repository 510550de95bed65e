import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from deepmom.lib.composites import (
    ic_composite,
    learn_composites,
    score_factors,
    walk_forward,
)
from deepmom.lib.composites.components import principal_components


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
    loadings, shares = principal_components(np.vstack([returns, gappy, short, flat]), 3)
    np.testing.assert_allclose(shares, pca.explained_variance_ratio_)
    np.testing.assert_allclose(
        abs(loadings[:40]), abs(pca.components_.T) * np.sqrt(pca.explained_variance_)
    )
    np.testing.assert_allclose(loadings[40], loadings[0], atol=0.05)
    assert np.isnan(loadings[41:]).all()


def test_a_months_own_ic_has_no_say_in_its_weights():
    month, ic = np.arange(20), pd.DataFrame({"a": [0.1] * 19 + [-99]})
    np.testing.assert_allclose(ic_composite(pd.DataFrame({"a": np.ones(20)}), ic, month)[12:], 0.1)


def test_folds_learn_only_from_earlier_months_and_cover_the_rest():
    month = np.repeat(np.arange(200), 3)
    folds = list(
        walk_forward(pd.DataFrame({"month": month + 1.0}), np.arange(600.0), month, years=2)
    )
    assert all(
        fold.training.x.max() < fold.validation.x.min() <= fold.validation.x.max() < fold.x.min()
        for fold in folds
    )
    assert np.concatenate([np.arange(600)[fold.rows] for fold in folds]).tolist() == list(
        range(180, 600)
    )


def test_learners_find_a_planted_interaction(tiny):
    rng, month = np.random.default_rng(0), np.repeat(np.arange(72), 200)
    scores = score_factors(pd.DataFrame(rng.normal(size=(len(month), 3))), month)
    truth = scores[0] * (0.3 + scores[1])
    learned = learn_composites(
        scores,
        (truth + rng.normal(0, 0.3, len(month))).to_numpy(),
        month,
        tiny.replace(max_epochs=30, fits=1),
    )
    for values in learned.values():
        assert (
            np.isnan(values[month < 60]).all() and truth.corr(pd.Series(values)) > 0.85
        )  # a line reaches 0.46
