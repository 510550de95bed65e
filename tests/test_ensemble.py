import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from deepmom.ensemble import reselect
from deepmom.lib.samples import Sample, Splits


def naive_weights(probabilities, labels, steps):
    picks = []
    for _ in range(steps):
        means = [probabilities[:, [*picks, k]].mean(1) for k in range(probabilities.shape[1])]
        picks.append(np.argmin([-np.log(np.where(labels == 1, p, 1 - p)).mean() for p in means]))
    return np.bincount(picks, minlength=probabilities.shape[1]) / steps


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(1, 12))
def test_monthly_weights_match_a_fresh_naive_selection(seed, candidates, steps):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2000-01-31", periods=8, freq="ME").repeat(45)
    labels = np.where(rng.random(len(dates)) < 0.05, np.nan, rng.integers(2, size=len(dates)))
    probabilities = rng.uniform(0.2, 0.8, (len(dates), candidates))
    sample = Sample(pd.DataFrame({"date": dates, "label": labels}), np.empty((len(dates), 0)))

    weights = reselect(probabilities, sample, Splits("2000-01", "2000-02", "2000-05"), steps)

    assert list(weights.index) == list(dates.unique()[4:])
    for day, ours in weights.iterrows():
        known = (
            (dates >= "2000-02-01") & (dates < day) & ~np.isnan(labels)
        )  # January's formation is training
        np.testing.assert_allclose(ours, naive_weights(probabilities[known], labels[known], steps))


def test_the_selection_path_is_the_cross_entropy():
    from deepmom.lib.search.selection import Selector

    rng = np.random.default_rng(0)
    probabilities, labels = rng.random((1001, 4)), rng.integers(2, size=1001)
    picks, path = Selector(probabilities, labels).select(1001, 6)
    assert np.isclose(path[-1], log_loss(labels, probabilities[:, picks].mean(1)), rtol=1e-12)
