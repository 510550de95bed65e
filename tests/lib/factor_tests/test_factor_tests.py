import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.errors import InputError
from deepmom.lib.factor_tests import (
    evaluate_signal,
    measure_decay,
    monotonicity,
    place_signal,
    summarise,
)
from deepmom.lib.panel import month_ends
from deepmom.lib.portfolios import sort_portfolios
from deepmom.lib.portfolios.layers import hold_layers
from deepmom.lib.portfolios.performance import rank_ic
from deepmom.lib.portfolios.sorts import assign_portfolio
from deepmom.lib.samples import next_month_return
from deepmom.lib.windows import Grid

DAYS = pd.bdate_range("2020-01-01", "2020-07-15", unit="us")


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    panel = pd.DataFrame(
        {
            "date": np.tile(DAYS, 23),
            "id": pd.Categorical(np.repeat([f"S{i:02}" for i in range(23)], len(DAYS))),
        }
    )
    panel = panel.assign(ret=rng.normal(0, 0.02, len(panel)), value=rng.normal(size=len(panel)))
    dead = (panel["id"] == "S00") & (panel["date"] > "2020-03-31")
    return panel[~dead & (rng.random(len(panel)) > 0.02)].reset_index(drop=True)


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("shape", [lambda v: v, np.round, np.sign, lambda v: v.where(v > -0.5)])
def test_daily_results_match_pandas(panel, horizon, shape):
    table = panel.assign(value=shape(panel["value"]))
    ours = evaluate_signal(place_signal(Grid(panel), table), [horizon])[horizon]

    value, ret = (table.pivot(index="date", columns="id", values=name) for name in ("value", "ret"))
    later = np.expm1(np.log1p(ret).rolling(horizon, min_periods=1).sum().shift(-horizon))
    for kind in ("pearson", "spearman"):
        np.testing.assert_allclose(
            ours.ic[kind][:-horizon],
            value[:-horizon].corrwith(later[:-horizon], axis=1, method=kind),
            atol=1e-12,
        )
    group = np.ceil(value.rank(axis=1).mul(5).div(value.count(axis=1), axis=0))
    unsold = (ret.isna() & value.isna()).shift(-horizon, fill_value=False)
    held = (1 + later.fillna(0)) * (1 + ret.bfill().shift(-horizon)[unsold].fillna(0)) - 1
    for number in range(1, 6):
        member = group == number
        np.testing.assert_allclose(
            ours.returns[number][:-horizon], held[member].mean(axis=1)[:-horizon]
        )
        new = (member & (group.shift(horizon) != number)).sum(axis=1) / member.sum(axis=1)
        np.testing.assert_allclose(ours.turnover[number][horizon:], new[horizon:])
    assert ours.returns[-horizon:].isna().all(axis=None) and ours.turnover[:horizon].isna().all(
        axis=None
    )


@given(st.integers(0, 1000), st.integers(2, 10), st.integers(2, 30))
def test_monthly_results_match_the_papers_own_sort_in_any_row_order(panel, seed, groups, levels):
    grid = Grid(panel)
    points = grid.points(month_ends(grid.calendar))
    value = np.random.default_rng(seed).integers(levels, size=len(points))
    rows = grid.frame(points).assign(value=value, next_return=next_month_return(grid, points))
    ours = evaluate_signal(
        place_signal(grid, rows.sample(frac=1, random_state=seed)), groups=groups
    )[1]
    np.testing.assert_allclose(
        ours.spread[:-1], sort_portfolios(rows, "value", groups)["long_short"], atol=1e-12
    )
    np.testing.assert_allclose(ours.ic["spearman"][:-1], rank_ic(rows, "value"), atol=1e-12)
    assert (
        ours.returns[:-1].count(axis=1).tolist()
        == assign_portfolio(rows["value"], rows["date"], groups)
        .groupby(rows["date"])
        .nunique()
        .tolist()[:-1]
    )


@pytest.mark.parametrize("date", ["2020-02-01", "2020-02-28", "2020-02-29"])
def test_a_monthly_value_waits_for_its_months_last_close(panel, date):
    signal = place_signal(
        Grid(panel), pd.DataFrame({"date": pd.Timestamp(date), "id": ["S01", "S02"], "value": 1.0})
    )
    assert signal.monthly and list(signal.dates) == [pd.Timestamp("2020-02-28")]


def test_a_weekend_value_waits_for_monday_and_yields_to_mondays_own(panel):
    table = pd.DataFrame(
        {
            "date": pd.to_datetime(["2020-02-10", "2020-02-08", "2020-02-15"]),
            "id": "S01",
            "value": [1, 2, 3],
        }
    )
    signal = place_signal(Grid(panel), table)
    assert dict(zip(signal.dates.astype(str), signal.values, strict=True)) == {
        "2020-02-10": 1,
        "2020-02-17": 3,
    }


def test_decay_finds_the_one_day_that_a_signal_knows(panel):
    wide = panel.pivot(index="date", columns="id", values="ret")
    signal = place_signal(Grid(panel), wide.shift(-3).stack().rename("value").reset_index())
    means = [ic["spearman"].mean() for ic in measure_decay(signal, [2, 3, 4]).values()]
    assert means == pytest.approx([0, 1, 0], abs=0.06)


def test_summaries_by_hand():
    assert summarise(pd.Series([0.0, 0.1, np.nan, 0.2]), 252, 7)[
        ["Mean", "Deviation", "IR"]
    ].tolist() == pytest.approx([0.1, 0.1, 6])
    assert monotonicity(pd.DataFrame({1: [0.0], 2: [2.0], 3: [1.0]})) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: pd.concat([table, table.head(1)]), "two rows for S00 on 2020-01-01"),
        (
            lambda table: table.assign(id=table["id"].str.lower()),
            "ids such as s00.*ids such as S00",
        ),
        (
            lambda table: table.assign(date=table["date"] - pd.Timedelta(days=900)),
            "overlapping dates",
        ),
        (lambda table: table.head(0), "empty"),
    ],
)
def test_bad_signals_are_refused(panel, change, message):
    with pytest.raises(InputError, match=message):
        place_signal(Grid(panel), change(panel))


@pytest.mark.parametrize("horizon", [1, 5])
def test_group_returns_match_the_holding_engine(panel, horizon):
    days = panel.groupby("id")["date"].transform(lambda dates: DAYS[: len(dates)])
    panel = panel.assign(date=days)  # delistings but no halts, which end after the leg does
    grid = Grid(panel)
    signal = place_signal(grid, panel)
    ours = evaluate_signal(signal, [horizon], groups=3)[horizon].returns
    group = assign_portfolio(pd.Series(signal.values), pd.Series(signal.points.day), 3).to_numpy()
    for day in range(0, len(DAYS) - horizon, 4):
        for number in (1, 2, 3):
            held = signal.points[(signal.points.day == day) & (group == number)]
            leg = hold_layers(grid, held, np.ones(len(held)), horizon)
            assert ours[number].iloc[day] == pytest.approx((1 + leg["return"]).prod() - 1)
