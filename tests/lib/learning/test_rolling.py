import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.learning.rolling import Rolling
from deepmom.lib.learning.schedule import month_numbers
from deepmom.lib.networks import Network
from deepmom.lib.settings import load_settings
from deepmom.lib.workers import train_many

PAPER = load_settings("paper")


@given(st.integers(1, 12), st.integers(1, 150), st.integers(1, 4))
def test_a_fold_holds_the_five_years_earned_before_its_own(first_month, months, refit_years):
    dates = pd.Series(pd.date_range(f"1990-{first_month}", periods=months, freq="ME"))
    earned = (dates + pd.offsets.MonthEnd(1)).dt.year
    settings = PAPER.replace(refit_years=refit_years)
    folds = Rolling(np.zeros((months, 1)), np.zeros(months), dates, settings).folds
    for year, fold in zip(range(1996, earned.max() + 1, refit_years), folds, strict=True):
        assert earned[fold.training].tolist() == np.arange(year - 5, year - 1).repeat(12).tolist()
        assert earned[fold.validation].tolist() == [year - 1] * 12
        served = earned.between(year, year + refit_years - 1)
        assert fold.served(month_numbers(dates)).tolist() == np.flatnonzero(served).tolist()


def test_it_learns_a_planted_rule_and_not_the_test_years(tiny):
    rng = np.random.default_rng(0)
    dates = pd.Series(pd.date_range("1989-12", "1995-12", freq="ME").repeat(100))
    x, test = rng.normal(0, 0.02, (len(dates), 20)), (dates >= "1994-12").to_numpy()
    rule = -2 * x[:, -1]
    target = np.where(test, -10 * rule, rule) + rng.normal(0, 0.02, len(x))
    target[::17] = np.nan
    rolling = Rolling(x, target, dates, tiny.replace(max_epochs=30))
    predicted = rolling.predict(
        train_many(rolling.jobs(Network((20,), "relu", 0.003, 0, 512))), x, dates
    )
    assert np.isnan(predicted[~test]).all()
    assert np.std(predicted[test] - rule[test]) < 0.3 * rule.std()
