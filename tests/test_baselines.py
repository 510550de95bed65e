"""Chapters 07 and 08 retrain networks many times, so these tests put least squares in the trainer's place."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from deepmom import baselines, ensemble, robustness
from deepmom.features import STOCK_FEATURES
from deepmom.lib.lookahead import audit_dates, find_leaks, truncate
from deepmom.lib.networks import Fit, predict_probability
from deepmom.lib.panel import month_earned
from deepmom.lib.samples import Sample
from deepmom.lib.search import Search


def fit_line(training, validation, seed):
    """A stand-in for a network that depends on its seed and on every example that it is shown."""
    x, y = np.vstack([training.x, validation.x]).astype(float), np.r_[training.y, validation.y]
    slopes = x.T @ (y - 0.5) / len(y) + np.random.default_rng(seed).normal(0, 0.003, x.shape[1])
    return [Fit("tanh", [slopes[:, None].astype(np.float32), np.zeros(1, np.float32)], np.ones(1))]


@pytest.fixture
def jobs(monkeypatch):
    """The training jobs that the code under test asks for."""
    asked = []

    def train_many(jobs, description):
        asked.extend(jobs)
        return [fit_line(job.training, job.validation, job.seed) for job in jobs]

    def tune(training, validation, settings):
        design = {
            "layers": 1,
            "width": 16,
            "activation": "tanh",
            "learning_rate": 0.01,
            "dropout": 0,
            "batch_size": 256,
        }
        trials = pd.DataFrame({"trial": [1, 2, 3], **design})
        return Search(trials, {trial: fit_line(training, validation, trial) for trial in (3, 1)})

    monkeypatch.setattr(baselines, "train_many", train_many)
    monkeypatch.setattr(ensemble, "tune", tune)
    return asked


@pytest.fixture
def settings(tiny):
    return tiny.replace(train_start="1994-01", universe_size=40, boosting_trials=1, refit_years=1)


@pytest.fixture
def study(market, settings, jobs):
    return ensemble.fit_study(market.inputs, settings)


def test_logistic_regression_matches_statsmodels(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    sample = Sample(pd.DataFrame({"label": x[:, 0] + rng.logistic(size=2000) > 0.3}), x)
    monkeypatch.setattr(
        baselines, "PENALTIES", (1e4, 1e-6, 1e2)
    )  # validation must pick the one that is no penalty
    expected = sm.Logit(sample.y, sm.add_constant(x)).fit(disp=False).predict()
    assert baselines.predict_logistic(sample, sample, x) == pytest.approx(expected, abs=1e-3)


def test_the_unfitted_scores_are_what_their_names_say(market, study, settings):
    scores = baselines.score_variants(study, settings)
    row, panel = scores.iloc[100], market.inputs.panel
    past = (
        1 + panel.loc[(panel["id"] == row["id"]) & (panel["date"] <= row["date"]), "ret"].to_numpy()
    )
    assert row["momentum"] == pytest.approx(past[-252:-21].prod() - 1)
    assert row["reversal"] == pytest.approx(1 - past[-21:].prod())
    x = study.large.part(study.splits, "test").x
    best, second = (predict_probability(study.search.candidates[trial], x) for trial in (3, 1))
    assert np.allclose(scores["single"], best) and np.allclose(scores["equal"], (best + second) / 2)


def test_the_ablation_sees_only_stock_features(study, settings, jobs):
    baselines.predict_without_market(study, settings)
    training = study.large.part(study.splits, "train")
    assert len(jobs) == 2
    assert all(np.array_equal(job.training.x, training.x[:, : len(STOCK_FEATURES)]) for job in jobs)


def test_each_refit_stops_on_the_last_36_earned_months(study, settings, jobs):
    baselines.predict_with_refits(study, settings)
    labelled = study.large[~np.isnan(study.large.y)]
    earned = month_earned(labelled.rows["date"])
    windows = {len(job.training): job for job in jobs}.values()
    for year, job in zip(range(1999, 2004), windows, strict=True):
        assert np.array_equal(
            job.training.x, labelled.x[(earned.year >= 1994) & (earned.year <= year - 3)]
        )
        assert np.array_equal(
            job.validation.x, labelled.x[(earned.year > year - 3) & (earned.year <= year)]
        )


def test_other_seeds_give_other_predictions(study, settings, jobs):
    predictions = robustness.predict_with_seeds(study, settings)
    assert len({job.seed for job in jobs}) == len(jobs) == 2 * study.weights.any().sum()
    assert 0.2 < predictions["Seed 1"].corr(predictions["Seed 2"]) < 0.999


@pytest.mark.parametrize("chapter", [baselines, robustness])
def test_nothing_looks_ahead(chapter, market, settings, jobs):
    dates = audit_dates(market.inputs, settings.validation_end, count=2)
    assert find_leaks(partial(chapter.signals, settings=settings), market.inputs, dates) == []


def test_a_refit_that_takes_in_the_month_being_predicted_is_caught(
    market, settings, jobs, monkeypatch
):
    honest = baselines.expanding_window
    monkeypatch.setattr(
        baselines, "expanding_window", lambda rows, day: honest(rows, day + pd.Timedelta(days=1))
    )
    dates = audit_dates(market.inputs, settings.validation_end, count=1)
    leaks = find_leaks(partial(baselines.signals, settings=settings), market.inputs, dates)
    assert {leak.column for leak in leaks} == {"refit"}


@pytest.mark.parametrize("chapter", [baselines, robustness])
def test_data_that_ends_before_the_test_period_gives_no_rows(chapter, market, settings, jobs):
    tables = chapter.signals(truncate(market.inputs, pd.Timestamp("1999-12-15")), settings)
    assert [len(table) for table in tables.values()] == [0]
