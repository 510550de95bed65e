import numpy as np
import pandas as pd
import pytest

from deepmom.lib.samples import Sample
from deepmom.lib.search.retraining import add_training_noise, find_significant, plan_resamples
from deepmom.lib.statistics import mean_interval


@pytest.mark.parametrize("retrainings", [3, 8, 30])
def test_intervals_on_noise_exclude_zero_one_time_in_twenty(retrainings):
    rng = np.random.default_rng(0)
    excluded = []
    for _ in range(1500):
        learned = rng.normal()
        fixed = mean_interval(learned + rng.normal(0, 1, 120))
        excluded.append(add_training_noise(fixed, learned + rng.normal(size=retrainings)).sign != 0)
    assert 0.03 <= np.mean(excluded) <= 0.075


def test_a_map_of_noise_is_seldom_marked_anywhere():
    rng = np.random.default_rng(0)
    marked = []
    for _ in range(100):
        learned = rng.normal(size=(4, 10))
        monthly = learned + rng.normal(0, 0.1, (24, 4, 10))
        marked.append(find_significant(monthly, learned + rng.normal(size=(8, 4, 10))).any())
    assert np.mean(marked) <= 0.1


def test_each_plan_draws_its_own_years_from_its_own_period():
    dates = pd.date_range("2000-01-31", periods=120, freq="ME").repeat(3)
    sample = Sample(pd.DataFrame({"date": dates, "label": 1.0}), dates.year.to_numpy()[:, None])
    early = dates.year < 2007
    plans = dict(plan_resamples([4], sample[early], sample[~early], count=3, seed=0))
    assert list(plans) == [1, 2, 3]
    assert len({plan.training.x.tobytes() for plan in plans.values()}) == 3
    for plan in plans.values():
        assert plan.training.x.max() < 2007 <= plan.validation.x.min()
        assert (len(plan.training), len(plan.validation)) == (7 * 36, 3 * 36)
