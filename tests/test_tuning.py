import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.samples import Sample, Splits
from deepmom.lib.search.priors import PRIORS
from deepmom.lib.settings import load_settings
from deepmom.tuning import base_rate, describe_drift, label_numbers, prior_table, search_numbers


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


def test_a_drift_from_our_own_priors_is_described_but_not_judged(trials):
    claims, numbers = describe_drift(trials, random_trials=10)
    assert [claim.verdict for claim in claims] == ["not testable"] * 2
    assert list(numbers.values()) == [30, "0.0001", "0.001", "0.00", "0.35"]
    assert describe_drift(trials, random_trials=60)[1]["search_late_trials"] == 0


@pytest.mark.parametrize(("cut", "share", "is_median"), [(4.5, 0.5, True), (7.5, 0.2, False)])
def test_the_base_rate_and_the_labels_description_follow_the_labels(cut, share, is_median):
    dates = pd.date_range("2000-01-31", periods=4, freq="ME").repeat(10)
    rows = pd.DataFrame({"date": dates, "next_return": np.tile(np.arange(10.0), 4)})
    rows["label"] = (rows["next_return"] > cut).astype(float)
    splits = Splits("2000-01", "2000-03", "2000-04")
    numbers = label_numbers(Sample(rows, np.empty((40, 0))), splits)
    assert numbers == {"label_is_median": is_median, "base_rate": f"{share:.1%}"}
    rows.loc[20:, "label"] = 1  # later months are not known beforehand
    assert base_rate(Sample(rows, np.empty((40, 0))), splits) == share


def test_the_search_is_described_from_its_trials(trials):
    numbers = search_numbers(trials, 60, load_settings("tiny", random_trials=10), np.log(2))
    assert numbers["search_failed"] == 1
    assert numbers["search_epochs"] == "1,200"
    assert numbers["search_beating_base_rate"] == 30
    assert numbers["search_best_random_loss"] == "0.69720"
    assert numbers["search_edges"] == "learning rate and dropout rate"
    row = prior_table({"Best": trials.loc[60]}).loc["Learning rate"]
    assert row.tolist() == ["log-uniform on [0.0001, 0.01]", "0.0001"]
