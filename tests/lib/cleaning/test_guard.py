import numpy as np
import pandas as pd
import pytest

from deepmom.lib.cleaning.guard import check_plausible
from deepmom.lib.errors import InputError


def book(leg, periods=120, seed=0, frequency="ME", noise=0.15):
    """Equal legs of lognormal noise. A date's first `leg` rows are long."""
    dates = pd.date_range("2010-01-01", periods=periods, freq=frequency)
    ids = pd.Categorical([f"S{number:03}" for number in range(2 * leg)] * periods)
    returns = np.expm1(np.random.default_rng(seed).normal(0, noise, len(ids)))
    weights = np.tile(np.repeat([1, -1], leg), periods) / leg
    columns = {"date": dates.repeat(2 * leg), "id": ids, "weight": weights, "next_return": returns}
    return pd.DataFrame(columns)


@pytest.mark.parametrize("leg", [1, 3, 15, 50])
@pytest.mark.parametrize("periods", [1, 6, 120])
def test_honest_results_pass_and_one_bad_price_does_not(leg, periods):
    holdings = book(leg, periods, seed=leg + periods, noise=0.3)
    check_plausible(holdings)
    holdings.loc[0, "next_return"] = 16.25  # GME in January 2021
    check_plausible(holdings)
    holdings.loc[0, "next_return"] = 9999
    with pytest.raises(InputError, match=r"S000, held from 2010-01-31: \+999,900%") as stop:
        check_plausible(holdings)
    assert all(way in str(stop.value) for way in ("corrections", "exclude", "clean=on"))


def test_a_momentum_crash_and_a_squeeze_pass_but_a_doubling_does_not():
    holdings = book(15, 12)
    holdings.loc[15:29, "next_return"] = np.linspace(0.2, 1.4, 15)  # the losers of April 2009
    holdings.loc[45:48, "next_return"] = [17.6, 16.25, 5.6, 5.25]  # KOSS, GME, EXPR and AMC
    check_plausible(holdings)
    holdings.loc[15:29, "next_return"] += 1
    with pytest.raises(InputError, match="the 30 stocks held from 2010-01-31"):
        check_plausible(holdings)


def test_bad_prices_that_cancel_in_the_mean_still_stop():
    holdings = book(50)
    holdings.loc[[0, 199], "next_return"] = 99
    with pytest.raises(InputError, match="100 stocks held from"):
        check_plausible(holdings)


def test_many_unadjusted_splits_stop_a_narrow_book():
    holdings = book(3)
    holdings.loc[np.arange(20) * 36, "next_return"] = 9
    with pytest.raises(InputError, match="a year, and these returns supply"):
        check_plausible(holdings)


def test_a_confirmation_covers_only_its_own_stock_and_month():
    holdings = book(50)
    holdings.loc[0, "next_return"] = 99
    check_plausible(holdings, [["S000", "2010-02-26"]])
    for other in (["S001", "2010-02-26"], ["S000", "2010-01-31"], ["S000", "2010-03-15"]):
        with pytest.raises(InputError):
            check_plausible(holdings, [other])


def test_limits_follow_the_holding_period_and_ignore_leverage():
    yearly = book(15, 5, frequency="YE").query("weight > 0").assign(next_return=1.5)
    yearly = pd.concat([yearly, yearly.assign(id="other")])
    check_plausible(yearly)
    check_plausible(book(50).eval("weight = 100 * weight"))
    with pytest.raises(InputError):
        check_plausible(yearly[yearly["date"] == yearly["date"].min()])
