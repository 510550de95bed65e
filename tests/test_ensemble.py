from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from deepmom.ensemble import (
    Ensemble,
    entry_claim,
    fit_study,
    judge_test_loss,
    monthly_losses,
    reselect,
    selection_numbers,
)
from deepmom.features import build_features
from deepmom.lib.errors import InputError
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
        after_training = dates >= "2000-02-01"
        known = after_training & (dates < day) & ~np.isnan(labels)
        np.testing.assert_allclose(ours, naive_weights(probabilities[known], labels[known], steps))


def test_the_selection_path_is_the_cross_entropy():
    from deepmom.lib.search.selection import Selector

    rng = np.random.default_rng(0)
    probabilities = rng.random((1001, 4))
    labels = rng.integers(2, size=1001)
    picks, path = Selector(probabilities, labels).select(1001, 6)
    assert np.isclose(path[-1], log_loss(labels, probabilities[:, picks].mean(1)), rtol=1e-12)


def test_the_study_learns_a_signal_planted_in_an_extra_input(market, tiny):
    rows = build_features(market.inputs)[0]
    noise = np.random.default_rng(0).normal(0, rows["next_return"].std(), len(rows))
    table = rows[["date", "id"]].assign(hint=rows["next_return"] + noise)
    settings = tiny.replace(trials=2, fits=1, max_epochs=10)
    study = fit_study(replace(market.inputs, extra_inputs=table), settings)
    assert study.large.names[70] == "hint"
    assert "87 inputs" in repr(study)
    # The market's own planted effects give a rank correlation of about 0.05.
    assert study.predictions[["probability", "next_return"]].corr("spearman").iloc[0, 1] > 0.3


def test_a_study_without_a_test_period_is_refused(market, tiny):
    with pytest.raises(InputError, match="test period has too few months: 0"):
        fit_study(market.inputs, tiny.replace(validation_end="2050-01"))


def test_monthly_losses_match_scikit_learn():
    rows = pd.DataFrame({"label": [1, 0, np.nan, 1], "probability": [0.6, 0.3, 0.1, 0.5]})
    rows["date"] = pd.to_datetime(["2000-01-31"] * 3 + ["2000-02-29"])
    expected = {"2000-02": log_loss([1, 0], [0.6, 0.3]), "2000-03": np.log(2)}
    assert monthly_losses(rows).rename(str).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("test", "validation", "verdicts"),
    [
        (0.69, 0.689, ["holds", "holds"]),
        (0.69, 0.68, ["weaker", "holds"]),
        (0.695, 0.6945, ["fails", "fails"]),
    ],
)
def test_a_small_rise_in_loss_counts_only_if_the_loss_beats_a_coin(test, validation, verdicts):
    losses = pd.Series(np.random.default_rng(0).normal(test, 0.001, 120))
    claims, _ = judge_test_loss(losses, validation, draws=200)
    assert [claim.verdict for claim in claims] == verdicts


def test_the_selection_is_described_from_its_picks():
    picks = pd.DataFrame([[3, 3, 5] + [3] * 17] * 60)
    weights = pd.DataFrame(0.0, picks.index, range(15))
    weights[[3, 5]] = [0.95, 0.05]
    losses = pd.DataFrame([np.linspace(0.69, 0.68, 20)] * 60)
    ensemble = Ensemble(picks, losses, weights, pd.DataFrame())
    numbers = selection_numbers(ensemble)
    assert numbers["ensemble_members"] == 2
    assert numbers["ensemble_last_entry"] == 3
    assert numbers["validation_loss"] == "0.68000"
    assert entry_claim(ensemble, 100).verdict == "holds"
    few = replace(ensemble, weights=weights.iloc[:, :12])
    assert entry_claim(few, 100).verdict == "not testable"
