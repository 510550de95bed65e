from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from deepmom.ensemble import (
    design_table,
    entry_claim,
    fit_study,
    judge_test_loss,
    monthly_losses,
    reselect,
    select_on_validation,
    selection_numbers,
)
from deepmom.features import build_features
from deepmom.lib.errors import InputError
from deepmom.lib.networks import Fit
from deepmom.lib.samples import Sample, Splits
from deepmom.lib.search.priors import PRIORS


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
    ("test", "validation", "base", "expected"),
    [
        (0.69, 0.689, 0.693, "holds"),
        (0.69, 0.68, 0.693, "weaker"),
        (0.695, 0.6945, 0.693, "fails"),
        (0.6, 0.599, 0.5, "fails"),  # far below ln 2, but a fifth of the labels are ones
    ],
)
def test_a_small_rise_in_loss_counts_only_if_it_beats_the_base_rate(
    test, validation, base, expected
):
    losses = pd.Series(np.random.default_rng(0).normal(test, 0.001, 120))
    claim, _ = judge_test_loss(losses, pd.Series(base, losses.index), validation)
    assert claim.verdict == expected


def constant_fit(probability, loss):
    logit = np.log(probability / (1 - probability))
    return Fit("tanh", [np.zeros((1, 1)), np.array([logit])], np.array([1, loss]))


def test_the_first_selection_is_made_under_both_readings():
    """The truth is 70%. Trial 4's fits average that, but its best fit must mix with trial 9's."""
    validation = Sample(pd.DataFrame({"label": [1] * 70 + [0] * 30}), np.zeros((100, 1)))
    candidates = {
        9: [constant_fit(0.9, 0.5), constant_fit(0.95, 0.6)],
        4: [constant_fit(0.8, 0.6), constant_fit(0.6, 0.5)],
    }
    paths = select_on_validation(candidates, validation, steps=3)
    assert paths["mean"]["trial"].tolist() == [4, 4, 4]
    assert paths["best_fit"]["trial"].tolist() == [4, 9, 4]

    weights = pd.DataFrame({9: [0, 0.1], 4: [1, 0.9]})
    numbers = selection_numbers(paths, weights)
    assert numbers["validation_loss"] == f"{log_loss(validation.y, [0.7] * 100):.5f}"
    assert (numbers["ensemble_members"], numbers["ensemble_best_fit_members"]) == (1, 2)
    assert (numbers["ensemble_last_entry"], numbers["ensemble_best_fit_last_entry"]) == (1, 2)
    assert not numbers["ensemble_holds_best"]


@pytest.mark.parametrize(
    ("last", "candidates", "expected"),
    [
        ((13, 9), 20, "holds"),
        ((1, 1), 20, "fails"),  # a collapse is no success
        ((13, 30), 20, "not testable"),
        ((10, 10), 12, "not testable"),
    ],
)
def test_the_last_entry_must_be_near_twelve_under_both_readings(last, candidates, expected):
    steps = pd.RangeIndex(1, 51)
    paths = {
        reading: pd.DataFrame({"enters": steps.isin([1, step])}, steps)
        for reading, step in zip(("mean", "best_fit"), last, strict=True)
    }
    assert entry_claim(paths, candidates).verdict == expected


def test_the_table_of_priors_describes_the_design_that_is_held():
    design = {name: prior[0] for name, prior in PRIORS.items() if isinstance(prior, tuple)}
    trials = pd.DataFrame({"objective": [0.68, 0.69], "dropout": [0.1, 0.4]}, [9, 4])
    trials = trials.assign(learning_rate=0.001, **design)
    table = design_table(trials, pd.DataFrame({9: [0, 0.1], 4: [1, 0.9]}))
    shown = table.loc[["Dropout rate", "Trial number", "Mean weight in the test months"]]
    assert shown["Best trial"].tolist() == ["0.1", "9", "5%"]
    assert shown["Most held"].tolist() == ["0.4", "4", "95%"]
