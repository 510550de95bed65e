import numpy as np
import pandas as pd
import pytest
from scipy.stats import kurtosis, norm, skew

from deepmom.robustness import (
    add_late_return_and_size,
    collect_tries,
    deflate_sharpe,
    deflation_numbers,
    describe_costs,
    describe_fragility,
    earns_flagged,
    fragility_numbers,
    hindsight_numbers,
    hold_samples,
    hold_variants,
    sharpe_hurdle,
    trading_numbers,
    trading_table,
)


def test_trading_late_matches_a_slice_of_daily_returns(market):
    panel = market.inputs.panel
    rows = panel.loc[(panel["date"] == "1995-05-31") & panel["eligible"], ["date", "id"]].astype(
        {"id": str}
    )
    facts = add_late_return_and_size(rows, panel).set_index("id")
    held = panel[panel["date"].between("1995-06-02", "1995-07-03") & panel["id"].isin(rows["id"])]
    expected = (1 + held["ret"]).groupby(held["id"].astype(str)).prod() - 1
    assert facts["late_return"].dropna().to_dict() == pytest.approx(expected.to_dict())
    assert facts["size"].tolist() == panel.loc[rows.index, "market_cap"].tolist()
    assert "size" not in add_late_return_and_size(rows, panel[["date", "id", "ret"]])


def test_a_flag_drops_only_that_stock_and_month():
    rows = pd.DataFrame(
        {"date": pd.to_datetime(["2020-12-31", "2021-01-29"]).repeat(2), "id": list("ABAB")}
    )
    flagged = pd.DataFrame({"id": ["B"], "date": pd.to_datetime(["2021-01-29"])})
    assert earns_flagged(rows, flagged).tolist() == [False, True, False, False]
    assert not earns_flagged(rows, flagged[:0]).any()


@pytest.mark.parametrize("tries", [10, 50, 300])
def test_the_hurdle_is_the_mean_best_of_worthless_tries(tries):
    ratios = np.random.default_rng(0).normal(0, 0.3, (1000, tries))
    hurdle = np.mean([sharpe_hurdle(row) for row in ratios[:300]])
    assert hurdle == pytest.approx(ratios.max(1).mean(), rel=0.05)


def test_deflation_agrees_with_a_bootstrap_of_skewed_returns():
    rng = np.random.default_rng(0)
    monthly = 0.028 - rng.exponential(0.02, 600)
    assert skew(monthly) < -1.5 and kurtosis(monthly) > 2
    draws = rng.choice(monthly, (4000, len(monthly)))
    error = np.std(12**0.5 * draws.mean(1) / draws.std(1, ddof=1))
    ratio = 12**0.5 * monthly.mean() / monthly.std(ddof=1)
    assert deflate_sharpe(monthly, ratio) == pytest.approx(0.5)
    assert norm.ppf(deflate_sharpe(monthly, ratio - 2 * error)) == pytest.approx(2, rel=0.05)


@pytest.fixture(scope="module")
def rows():
    """Ten stocks in a fixed order for 30 months. Only the best earns: about 2% a month."""
    dates = pd.date_range("2000-01-31", periods=30, freq="ME")
    rows = pd.DataFrame({"date": dates.repeat(10), "id": list("ABCDEFGHIJ") * 30})
    rows["probability"] = np.tile(np.arange(10), 30)
    rows["next_return"] = (rows["id"] == "J") * np.tile([0.01, 0.03], 15).repeat(10)
    return rows.assign(late_return=-rows["next_return"])


@pytest.fixture(scope="module")
def sides(rows):
    side = (rows["id"] == "J").astype(int) - (rows["id"] == "A")
    return pd.DataFrame({"plain": side, "buffer": -side, "members": 0 * side})


def test_costs_by_hand(rows, sides):
    by_cost = describe_costs(hold_variants(rows, sides))
    numbers = trading_numbers(by_cost, None)
    assert numbers["robustness_plain_mean"] == "24.0%"
    assert numbers["robustness_net_25_mean"] == "23.8%"  # two dollars traded in 2.5 years
    assert numbers["robustness_break_even"] == "3000"
    assert numbers["robustness_late_sign"] == -1
    assert numbers["robustness_buffer_break_even"] == "0"
    assert not numbers["robustness_buffer_earns"]
    assert not numbers["robustness_has_size"]
    means = trading_table(by_cost).loc["Before costs", "Mean"].to_dict()
    assert means == pytest.approx({"Main study": 24, "Buffer": -24, "One day late": -24})


def test_fragility_and_tries_by_hand(rows, sides):
    variants = hold_variants(rows, sides)
    flagged = np.arange(len(rows)) == 19  # the best stock's second month
    top = pd.Series({"J": 0.6})
    seeds = {"Seed 1": variants["late"]}
    with np.errstate(invalid="ignore"):
        samples = hold_samples(rows, sides, flagged, top.index)
        fragility = describe_fragility(variants["plain"], samples, seeds, draws=50)
    numbers = fragility_numbers(fragility) | hindsight_numbers(rows, sides["plain"], flagged, top)
    expected = {
        "flagged": "1",
        "flagged_mean": "22.8%",
        "stars_mean": "0.0%",
        "stars_gave": "24.0",
        "stocks": "2",
        "has_members": False,
        "thirds_positive": "all 3",
        "thirds_significant": "none of the 3",  # ten months have no t-statistic
        "seeds_all_lower": True,
    }
    assert {key: numbers[f"robustness_{key}"] for key in expected} == expected

    monthly = variants["plain"]["long_short"]
    sort = {"portfolio": "long_short", "sample": "large", "groups": 10, "return": monthly}
    baselines = pd.DataFrame({"month": 0, "network": monthly, "linear": -monthly})
    tried = collect_tries(pd.DataFrame(sort), baselines, describe_costs(variants), fragility)
    # a sort, a baseline, 3 variants at 4 costs less the sort itself, 3 thirds, a sample, a seed
    assert deflation_numbers(monthly, tried)["robustness_tries"] == 1 + 1 + 11 + 3 + 1 + 1
    assert deflation_numbers(monthly, np.array([-0.1, 0.1]))["robustness_survives_deflation"]
    assert not deflation_numbers(monthly, np.array([-20, 20]))["robustness_survives_deflation"]
