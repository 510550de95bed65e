import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.search.priors import PRIORS
from deepmom.lib.settings import load_settings
from deepmom.tuning import judge_drift, prior_table, search_numbers


def test_importing_the_chapter_does_not_load_tensorflow():
    script = "import sys, deepmom.tuning; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def trials():
    """A search that settles on the lowest learning rates and dropout, and whose trial 2 failed."""
    jitter = np.random.default_rng(0).uniform(0, 0.01, 60)
    table = pd.DataFrame({"objective": np.linspace(0.6990, 0.6872, 60)}, range(1, 61))
    table.loc[2, "objective"] = np.nan
    return table.assign(
        **{name: prior[1] for name, prior in PRIORS.items() if isinstance(prior, tuple)},
        learning_rate=PRIORS["learning_rate"].low * (1 + jitter),
        dropout=PRIORS["dropout"].low + jitter,
        epochs=20,
    )


def test_a_drift_is_judged_by_its_direction_once_there_are_enough_trials(trials):
    settings = load_settings("tiny", random_trials=10)
    claims, numbers = judge_drift(trials, settings, lag=10)
    assert [claim.verdict for claim in claims] == ["holds", "fails"]
    assert numbers["search_rate_drift"] == numbers["search_dropout_drift"] == -1
    claims, _ = judge_drift(trials, settings, lag=11)
    assert [claim.verdict for claim in claims] == ["not testable"] * 2


def test_the_search_is_described_from_its_trials(trials):
    numbers = search_numbers(trials, 60, load_settings("tiny", random_trials=10))
    assert numbers["search_failed"] == 1
    assert numbers["search_epochs"] == "1,200"
    assert numbers["search_beating_coin"] == 30
    assert numbers["search_best_random_loss"] == "0.69720"
    assert numbers["search_edges"] == "learning rate and dropout rate"
    assert prior_table(trials.loc[60]).loc["Learning rate", "Prior"].startswith("log-uniform")
