import numpy as np
import pandas as pd
import pytest

from deepmom.lib.portfolios.study_sorts import SortRule
from deepmom.lib.windows import Grid
from deepmom.robustness import (
    add_late_returns,
    describe_costs,
    describe_fragility,
    earns_flagged,
    fragility_numbers,
    hindsight_numbers,
    hold_samples,
    hold_variants,
    stack_variants,
    trading_numbers,
    trading_table,
)


def test_trading_late_matches_a_slice_of_daily_returns(market):
    panel = market.inputs.panel
    rows = panel.loc[(panel["date"] == "1995-05-31") & panel["eligible"], ["date", "id"]].astype(
        {"id": str}
    )
    facts = add_late_returns(rows, Grid(panel)).set_index("id")
    held = panel[panel["date"].between("1995-06-02", "1995-07-03") & panel["id"].isin(rows["id"])]
    expected = (1 + held["ret"]).groupby(held["id"].astype(str)).prod() - 1
    assert facts["late_next_return"].dropna().to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("reopens", "month"),
    [("2021-03-01", "2021-02"), ("2021-03-02", "2021-03"), ("2021-04-01", "2021-03")],
)
def test_the_late_portfolio_bears_a_halted_holdings_reopening_once(reopens, month):
    days = pd.bdate_range("2021-01-01", "2021-05-10", unit="us")
    panel = pd.DataFrame({"date": np.tile(days, 3), "id": np.repeat(list("ABC"), len(days))})
    halted = (panel["id"] == "A") & panel["date"].between("2021-02-15", reopens, "left")
    panel = panel[~halted].astype({"id": "category"})
    panel["ret"] = -0.6 * ((panel["id"] == "A") & (panel["date"] == reopens))
    formed = pd.to_datetime(["2021-01-29", "2021-02-26", "2021-03-31"]).repeat(2)
    rows = pd.DataFrame({"date": formed, "id": list("ACBCBC"), "next_return": 0.0})
    sides = pd.DataFrame({"plain": [1, -1] * 3, "buffer": [1, -1] * 3})
    late = hold_variants(add_late_returns(rows, Grid(panel)), sides, SortRule())["late"][
        "long_short"
    ]
    assert late[month] == pytest.approx(-0.6)
    assert late.sum() == pytest.approx(-0.6)


def test_a_flag_drops_only_that_stock_and_month():
    rows = pd.DataFrame(
        {"date": pd.to_datetime(["2020-12-31", "2021-01-29"]).repeat(2), "id": list("ABAB")}
    )
    flagged = pd.DataFrame({"id": ["B"], "date": pd.to_datetime(["2021-01-29"])})
    assert earns_flagged(rows, flagged).tolist() == [False, True, False, False]
    assert not earns_flagged(rows, flagged[:0]).any()


@pytest.fixture(scope="module")
def rows():
    """Ten stocks in a fixed order for 30 months. Only the best earns: about 2% a month."""
    dates = pd.date_range("2000-01-31", periods=30, freq="ME")
    rows = pd.DataFrame({"date": dates.repeat(10), "id": list("ABCDEFGHIJ") * 30})
    rows["probability"] = np.tile(np.arange(10), 30)
    rows["next_return"] = (rows["id"] == "J") * np.tile([0.01, 0.03], 15).repeat(10)
    return rows.assign(
        late_next_return=-rows["next_return"], late_reopens=pd.NaT, late_reopening_return=np.nan
    )


@pytest.fixture(scope="module")
def sides(rows):
    side = (rows["id"] == "J").astype(int) - (rows["id"] == "A")
    return pd.DataFrame({"plain": side, "buffer": -side, "members": 0 * side})


def test_costs_by_hand(rows, sides):
    by_cost = describe_costs(hold_variants(rows, sides, SortRule()), cost_bp=7.5)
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
    net = trading_table(by_cost).loc[("Net of 7.5 basis points", "Mean"), "Main study"]
    assert net == pytest.approx(24 - 2 * 0.075 / 2.5)


def test_every_variant_follows_the_runs_weights(rows):
    rows = rows.assign(size=1 + 2 * (rows["id"] == "J"), volatility=1 + 3 * (rows["id"] == "J"))
    side = (rows["id"] >= "I").astype(int) - (rows["id"] == "A")
    sides = pd.DataFrame({"plain": side, "buffer": side})
    variants = hold_variants(rows, sides, SortRule("inverse_volatility"))
    first = {key: legs["long_short"].iloc[0] for key, legs in variants.items()}
    assert first == pytest.approx({"plain": 0.002, "buffer": 0.002, "late": -0.002, "size": 0.0075})


def test_fragility_by_hand(rows, sides):
    variants = hold_variants(rows, sides, SortRule())
    flagged = np.arange(len(rows)) == 19  # the best stock's second month
    top = pd.Series({"J": 0.6})
    seeds = {"Seed 1": variants["late"]}
    with np.errstate(invalid="ignore"):
        samples = hold_samples(rows, sides, flagged, top.index, SortRule())
        fragility = describe_fragility(variants["plain"], samples, seeds, draws=50)
    numbers = fragility_numbers(fragility) | hindsight_numbers(rows, sides["plain"], flagged, top)
    expected = {
        "flagged": "1",
        "flagged_mean": "22.8%",
        "stars_mean": "0.0%",
        "stars_gave": "24.0",
        "stocks": "2",
        "has_members": False,
        "thirds_significant": "none of the three",  # ten months have no t-statistic
        "seeds_all_lower": True,
    }
    assert {key: numbers[f"robustness_{key}"] for key in expected} == expected

    stored = stack_variants(variants | seeds).set_index("month")
    assert list(stored) == ["plain", "buffer", "late", "seed_1"]
    assert stored.loc["2000-03"].tolist() == pytest.approx([0.03, -0.03, -0.03, -0.03])
