import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.portfolios import hold_portfolios, sort_portfolios
from deepmom.lib.portfolios.performance import contributions
from deepmom.lib.portfolios.rules import Quantiles, follow_rule
from deepmom.lib.portfolios.sorts import assign_side
from deepmom.lib.portfolios.trading import (
    break_even_cost,
    dollars_traded,
    is_member,
    net_of_costs,
)

seeds = st.integers(0, 10_000)


def random_rows(seed, stocks=40, months=6):
    """A persistent signal, with stocks that drop out of the sample and come back."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(
        [pd.date_range("2020-01-31", periods=months, freq="ME"), [f"S{i}" for i in range(stocks)]],
        names=["date", "id"],
    )
    signal = np.tile(rng.normal(size=stocks), months) + rng.normal(0, 0.7, len(index))
    rows = pd.DataFrame(
        {"signal": signal, "next_return": rng.normal(0, 0.1, len(index))}, index
    ).reset_index()
    return rows[rng.random(len(rows)) > 0.1]


@given(seeds)
def test_dollars_traded_match_a_ledger(seed):
    rows = random_rows(seed)
    rows["side"] = assign_side(rows["signal"], rows["date"], 10)
    expected, before = [], {1: {}, -1: {}}
    for _, month in rows.groupby("date"):
        traded = 0
        for side in (1, -1):
            leg = month[month["side"] == side].set_index("id")["next_return"]
            traded += sum(
                abs((s in leg) / len(leg) - before[side].get(s, 0))
                for s in {*leg.index, *before[side]}
            )
            before[side] = ((1 + leg) / (1 + leg).sum()).to_dict()
        expected.append(traded)
    assert dollars_traded(hold_portfolios(rows, rows["side"])).tolist() == pytest.approx(expected)


@given(seeds)
def test_nothing_is_left_at_the_break_even_cost(seed):
    legs = sort_portfolios(random_rows(seed), "signal", 10)
    assert net_of_costs(legs, break_even_cost(legs)).mean() == pytest.approx(0, abs=1e-12)


@given(seeds)
def test_the_buffer_matches_the_rule_in_words(seed):
    rows, expected, longs, shorts = random_rows(seed), [], set(), set()
    for _, month in rows.groupby("date"):
        rank, n = month.set_index("id")["signal"].rank(), len(month)
        longs = {s for s, r in rank.items() if 10 * r > 9 * n or (s in longs and 10 * r > 7 * n)}
        shorts = {s for s, r in rank.items() if 10 * r <= n or (s in shorts and 10 * r <= 3 * n)}
        expected += [(s in longs) - (s in shorts) for s in rank.index]
    assert follow_rule(rows, "signal", Quantiles(buffer=2)).tolist() == expected


def test_a_tied_signal_holds_nothing_and_pays_nothing():
    rows = random_rows(0).assign(signal=0.5)
    side = follow_rule(rows, "signal", Quantiles(buffer=2))
    assert not side.any()
    assert net_of_costs(hold_portfolios(rows, side), 10).isna().all()


def test_membership_over_several_spells():
    rows = pd.DataFrame({"date": pd.date_range("2020-01-31", periods=5, freq="ME"), "id": "A"})
    members = pd.DataFrame(
        {
            "id": ["A", "A", "B"],
            "start": pd.to_datetime(["2020-01-31", "2020-05-01", "2019-01-01"]),
            "end": pd.to_datetime(["2020-03-31", None, None]),
        }
    )
    assert is_member(rows, members).tolist() == [True, True, False, False, True]


def test_the_top_contributor_can_be_a_short():
    rows = pd.DataFrame(
        {"date": pd.Timestamp("2020-01-31"), "id": list("ABCD"), "next_return": [0.2, 0.1, 9, -0.3]}
    )
    earned = contributions(rows, pd.Series([1, 1, 0, -1]))
    assert list(earned.index) == list("DABC")
    assert earned.tolist() == pytest.approx([0.3, 0.1, 0.05, 0])
