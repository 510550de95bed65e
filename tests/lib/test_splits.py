import numpy as np
import pandas as pd
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.panel import month_earned
from deepmom.lib.settings import load_settings
from deepmom.lib.splits import PUBLISHED_SPLITS, check_splits, choose_splits


def stock_months(first, last, stocks=20):
    dates = pd.date_range(first, last, freq="ME").repeat(stocks)
    return pd.DataFrame({"date": dates, "large": True, "next_return": 0.0})


def test_default_splits():
    features = stock_months("1960-01-01", "2009-12-31")
    splits = choose_splits(features, load_settings())
    shares = [
        splits.contains(part, features["date"]).mean() for part in ("train", "validation", "test")
    ]
    np.testing.assert_allclose(shares, [0.45, 0.2, 0.35], atol=0.005)
    assert choose_splits(features, load_settings(), "crsp") == PUBLISHED_SPLITS
    assert (
        choose_splits(stock_months("1985-01-01", "2009-12-31"), load_settings(), "crsp")
        != PUBLISHED_SPLITS
    )


@pytest.mark.parametrize(
    "given", [{"train_end": "2000-12"}, {"validation_end": "1975-12"}, {"train_start": "1990-01"}]
)
@pytest.mark.parametrize("source", ["files", "crsp"])
def test_one_given_split_is_completed_sensibly(given, source):
    features = stock_months("1960-01-01", "2009-12-31")
    splits = choose_splits(features, load_settings(**given), source)
    assert vars(splits).items() >= given.items()
    check_splits(features, splits)
    assert splits.validation_end < str(month_earned(features["date"]).max())


@pytest.mark.parametrize(
    ("features", "given", "message"),
    [
        (
            stock_months("2000-01-01", "2009-12-31"),
            {"validation_end": "2009-06"},
            "test period has too few months",
        ),
        (
            stock_months("2000-01-01", "2009-12-31"),
            {"train_end": "1990-06"},
            "train period has too few months",
        ),
        (stock_months("2000-01-01", "2009-12-31"), {"validation_end": "1990-06"}, "too few months"),
        (stock_months("2000-01-01", "2009-12-31", stocks=5), {}, "too few stocks"),
        (stock_months("2000-01-01", "2000-01-02"), {}, "too few months"),
    ],
)
def test_hopeless_splits_are_refused(features, given, message):
    with pytest.raises(InputError, match=message):
        check_splits(features, choose_splits(features, load_settings(**given)))
