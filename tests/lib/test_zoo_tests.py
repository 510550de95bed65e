import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests

from deepmom.lib.statistics import mean_interval
from deepmom.lib.zoo_tests import (
    cluster_factors,
    control_false_discoveries,
    mean_correlation,
    residualise,
)


def test_q_values_match_statsmodels_and_skip_missing_tests():
    rng = np.random.default_rng(0)
    series = pd.DataFrame(rng.normal(rng.normal(0, 0.3, 32), 1, (60, 32)))
    series.loc[5:, 0] = np.nan
    series[1] -= mean_interval(series[1]).low  # so that its interval ends at zero
    ours = control_false_discoveries(series)
    assert ours.iloc[0].isna().all() and round(ours["p"][1], 6) == 0.05
    for method in ("bh", "by"):
        np.testing.assert_allclose(
            ours[method][1:], multipletests(ours["p"][1:], method=f"fdr_{method}")[1]
        )


def test_planted_clusters_are_found_even_if_two_factors_never_meet():
    rng, month = np.random.default_rng(0), np.repeat(np.arange(10), 100)
    scores = pd.DataFrame(
        rng.normal(size=(1000, 3))[:, [0, 1, 2, 0, 1, 0]] * [1, 1, 1, -1, 1, 1]
        + rng.normal(0, 0.4, (1000, 6))
    )
    scores.loc[month < 5, 1] = scores.loc[month >= 5, 2] = np.nan
    clusters = cluster_factors(mean_correlation(scores, month))
    assert sorted(sorted(members.index) for _, members in clusters.groupby(clusters)) == [
        [0, 3, 5],
        [1, 4],
        [2],
    ]


def test_residuals_match_statsmodels_month_by_month():
    rng, month = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 40, 5])
    scores, signal = (
        pd.DataFrame(rng.normal(size=(85, 3))).mask(rng.random((85, 3)) < 0.1),
        rng.normal(size=85),
    )
    ours = residualise(signal, scores, month)
    np.testing.assert_allclose(
        ours[40:80], sm.OLS(signal[40:80], sm.add_constant(scores[40:80].fillna(0))).fit().resid
    )
    assert np.isnan(ours[80:]).all()
