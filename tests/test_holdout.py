"""Results before and after a month, and in other runs."""

import numpy as np
import pandas as pd
import pytest

from deepmom import holdout
from deepmom.lib.errors import InputError
from deepmom.lib.runs import Run

MONTHS = pd.period_range("2005-01", "2026-04", freq="M", name="month")
LATE = pd.Period("2018-07") <= MONTHS


def book(values):
    return pd.DataFrame({"gross": values, "net": values, "traded": 1.0}, MONTHS)


def test_the_holdout_begins_with_its_own_month():
    before, after = holdout.split_at(pd.Series(1.0, MONTHS), "2018-07")
    assert (str(before.index[-1]), str(after.index[0])) == ("2018-06", "2018-07")
    assert (len(before), len(after)) == (162, 94)


def test_the_interval_of_a_change_is_calibrated_and_finds_a_planted_decay():
    rng = np.random.default_rng(0)

    def sign(mean_after):
        returns = rng.normal(np.where(LATE, mean_after, 0.01), 0.03)
        return holdout.compare_periods(pd.Series(returns, MONTHS), "2018-07", 300)["change"].sign

    assert 0.02 <= np.mean([sign(0.01) != 0 for _ in range(400)]) <= 0.075
    assert np.mean([sign(-0.01) for _ in range(20)]) == -1


@pytest.mark.parametrize(
    ("full", "deciles", "verdicts"),
    [
        (0.02, 0.0, ["passes", "passes"]),
        (0.02, 0.04, ["passes", "fails"]),
        (-0.02, -0.02, ["fails", "undecided"]),
    ],
)
def test_the_verdicts(full, deciles, verdicts):
    noise = np.random.default_rng(1).normal(0, 0.03, (2, len(MONTHS)))
    noise -= noise.mean(1, keepdims=True)
    returns = {"full": book(full + noise[0]), "deciles": book(deciles + noise[1])}
    table = holdout.tests_table([holdout.Market("here", returns)], 500)
    assert table["Verdict"].tolist() == verdicts


def test_a_study_whose_inputs_end_early_has_no_later_result():
    returns = pd.Series(np.random.default_rng(2).normal(0.01, 0.03, len(MONTHS)), MONTHS)
    table = holdout.headlines_table(pd.DataFrame({"short": returns[~LATE]}), "2018-07", 200)
    row = table.loc["short"]
    assert row["Before", "Mean"] == pytest.approx(1200 * returns[~LATE].mean())
    assert row["After", "Months"] == 0
    assert row["", "Change in Sharpe"] == ""


def test_a_holdout_outside_the_test_months_is_refused():
    with pytest.raises(InputError, match="from 2005-01 to 2026-04"):
        holdout.check_holdout(pd.Series(1.0, MONTHS), "2026-01")


def test_another_run_must_have_its_portfolio(tiny, tmp_path):
    Run(tmp_path).start(tiny)
    with pytest.raises(InputError, match="no portfolio after costs"):
        holdout.load_books(Run(tmp_path))


def test_one_bad_month_is_named_and_left_out():
    noise = np.random.default_rng(3).normal(0.01, 0.03, (2, len(MONTHS)))
    is_bad = pd.Period("2021-01") == MONTHS
    returns = {"full": book(noise[0]), "deciles": book(np.where(is_bad, -0.4, noise[1]))}
    numbers = holdout.worst_month_numbers(holdout.Market("here", returns), 200)
    full, deciles = noise[:, ~is_bad]
    assert numbers["holdout_worst_month"] == "January 2021"
    assert numbers["holdout_worst_return"] == "-40%"
    assert numbers["holdout_rest_mean"] == f"{1200 * deciles.mean():.1f}%"
    assert numbers["holdout_rest_full"] == f"{12**0.5 * full.mean() / full.std(ddof=1):.2f}"
