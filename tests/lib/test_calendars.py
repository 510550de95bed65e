"""Holidays, mixed weeks, halts and size, against naive loops and the look-ahead audit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.app.tear_sheet import tear_sheet
from deepmom.features import build_features
from deepmom.lib.backtest import backtest
from deepmom.lib.errors import InputError
from deepmom.lib.lookahead import find_leaks
from deepmom.lib.panel import Inputs, month_ends, trading_days
from deepmom.lib.portfolios import sort_portfolios
from deepmom.lib.portfolios.risk_parity import hrp_weights
from deepmom.lib.portfolios.rules import Quantiles
from deepmom.lib.samples import find_reopenings, next_month_return, select_large, size_measure
from deepmom.lib.windows import Grid

WEEKDAYS = pd.bdate_range("2010-01-01", "2013-12-31", unit="us")
EVERY_DAY = pd.date_range("2010-01-01", "2013-12-31", unit="us")
FRANKFURT = WEEKDAYS[
    ~WEEKDAYS.strftime("%m-%d").isin(["12-24", "12-25", "12-26", "12-31", "05-01"])
]


def walks(prefix, stocks, days):
    ids = np.repeat([f"{prefix}{number:02}" for number in range(stocks)], len(days))
    ret = np.random.default_rng(ord(prefix)).normal(0, 0.015, len(ids))
    return pd.DataFrame({"date": np.tile(days, stocks), "id": ids, "ret": ret})


def join(*parts):
    return Inputs(pd.concat(parts, ignore_index=True))


def compounded(inputs, stock, after, until):
    rows = inputs.panel.query("id == @stock and @after < date <= @until")
    return (1 + rows["ret"]).prod() - 1


@given(st.integers(0, 10_000))
def test_points_and_their_windows_match_a_naive_loop(seed):
    rng = np.random.default_rng(seed)
    panel = walks("S", 5, WEEKDAYS[:30])
    panel["ret"] = (
        panel["ret"].round(2).mask(rng.random(150) < 0.3).mask(rng.random(150) < 0.03, -1)
    )
    panel["eligible"] = rng.random(150) > 0.1
    grid = Grid(panel[(rng.random(150) > 0.4) | (panel["id"] == "S00")])
    ret = grid.wide(grid.ret)
    barred = grid.wide(grid.panel["eligible"]) == 0
    expected = []
    windows = []
    for day, stock in np.ndindex(ret.shape):
        traded = [d for d in range(max(day - 4, 0), day + 1) if not np.isnan(ret[d, stock])]
        if not traded or barred[traded[-1] : day + 1, stock].any():
            continue
        if traded[-1] == day or ret[traded[-1], stock] > -1:
            expected.append((day, stock))
            windows.append(np.append(np.full(9, np.nan), ret[: day + 1, stock])[-10:])
    points = grid.points(grid.calendar)
    assert list(zip(points.day, points.stock, strict=True)) == expected
    np.testing.assert_array_equal(grid.trailing(points, grid.ret, 10), windows)
    for ours, naive in ((grid.trailing_mean, np.nanmean), (grid.trailing_median, np.nanmedian)):
        np.testing.assert_allclose(ours(points, grid.ret, 10), naive(windows, axis=1), atol=1e-12)


def test_one_exchanges_holiday_drops_no_one():
    inputs = join(walks("D", 3, FRANKFURT), walks("U", 3, WEEKDAYS))
    december = build_features(inputs)[0].set_index(["date", "id"]).loc["2012-12-31"]
    assert len(december) == 6
    start = WEEKDAYS[WEEKDAYS <= "2012-12-31"][-22]
    assert december.loc["D00", "mom_1m"] == pytest.approx(
        compounded(inputs, "D00", start, "2012-12-31")
    )
    sheet = tear_sheet(inputs.panel.assign(value=-inputs.panel["id"].cat.codes), inputs, groups=2)
    january = [compounded(inputs, f"D0{n}", "2012-12-31", "2013-01-31") for n in range(3)]
    # What has drifted above a third cannot be sold that day, and adds a little.
    assert sheet.portfolios.loc["2013-01", "high"] == pytest.approx(np.mean(january), abs=1e-3)


@pytest.mark.parametrize("coins", [3, 30])
def test_stocks_among_coins_keep_the_weekdays(coins):
    inputs = join(walks("S", 3, WEEKDAYS), walks("C", coins, EVERY_DAY))
    assert trading_days(inputs.panel).equals(WEEKDAYS)
    last = build_features(inputs)[0].set_index(["date", "id"]).loc["2013-12-31"]
    assert len(last) == 3 + coins
    expected = compounded(inputs, "C00", WEEKDAYS[-253], WEEKDAYS[-1])
    assert last.loc["C00", "mom_12m"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("closed", "year", "month"),
    [([], 365, 30), ([6], 300, 25), ([4, 5], 252, 21), ([5, 6], 252, 21)],
)
def test_windows_follow_the_markets_week(closed, year, month):
    days = EVERY_DAY[~EVERY_DAY.day_of_week.isin(closed)]
    inputs = join(walks("C", 3, days))
    grid = Grid(inputs.panel)
    assert grid.calendar.equals(days)
    assert (grid.year, grid.month) == (year, month)
    last = build_features(inputs)[0].iloc[-1]
    assert last["mom_12m"] == pytest.approx(compounded(inputs, "C02", days[-year - 1], days[-1]))
    index = inputs.panel.groupby("date")["ret"].mean()
    assert last["mkt_vol_1m"] == pytest.approx(index[-month:].std())


def test_coins_with_gaps_keep_their_weekends():
    panel = walks("C", 30, EVERY_DAY)
    gaps = (np.random.default_rng(0).random(len(panel)) < 0.02) & (panel["date"] > "2010-02")
    assert trading_days(panel[~gaps]).equals(EVERY_DAY)


@pytest.mark.parametrize(
    ("calendar", "last", "complete"),
    [
        (FRANKFURT, "2013-12-30", True),
        (WEEKDAYS, "2013-12-30", False),
        (FRANKFURT, "2013-12-27", False),
        (WEEKDAYS, "2013-11-29", True),
        (EVERY_DAY, "2013-11-29", False),
        (EVERY_DAY[~EVERY_DAY.day_of_week.isin([4, 5])], "2013-05-30", True),
        (WEEKDAYS, "2013-03-28", False),  # this market opens on Good Friday
        (WEEKDAYS.drop("2012-04-06"), "2013-03-28", True),
        (
            pd.bdate_range("2012", "2016").drop(["2012-08-27", "2013-08-26", "2014-08-25"]),
            "2015-08-28",
            True,
        ),
    ],
)
def test_a_month_is_complete_if_only_known_holidays_are_left(calendar, last, complete):
    assert (month_ends(calendar[calendar <= last])[-1] == pd.Timestamp(last)) == complete


@pytest.fixture(scope="module")
def halted():
    """Quiet prices. S09 halts from March to October and reopens down 90%, and S08 delists."""
    panel = walks("S", 10, WEEKDAYS)
    panel.loc[panel["id"] != "S04", "ret"] = 0.0
    panel.loc[(panel["id"] == "S09") & (panel["date"] == "2012-10-16"), "ret"] = -0.9
    panel.loc[(panel["id"] == "S07") & (panel["date"] == "2012-06-15"), "ret"] = 0.1
    gone = (panel["id"] == "S08") & (panel["date"] > "2012-02-10")
    halt = (panel["id"] == "S09") & panel["date"].between("2012-03-01", "2012-10-15")
    return join(panel[~gone & ~halt])


def test_a_halted_holding_bears_its_loss_and_a_delisted_one_dilutes_nothing(halted):
    grid = Grid(halted.panel)
    points = grid.points(month_ends(grid.calendar))
    rows = grid.frame(points).assign(
        score=points.stock, next_return=next_month_return(grid, points)
    )
    assert rows.query("id == 'S09'")["next_return"].min() == 0  # no model can learn the loss early
    book = backtest(rows, halted, Quantiles(5))
    paper = sort_portfolios(rows.merge(find_reopenings(grid), "left"), "score", 5)
    sheet = tear_sheet(rows, halted)
    for returns in (book.returns["gross"], paper["long_short"], sheet.portfolios["long_short"]):
        assert returns[returns.abs() > 1e-12].rename(str).to_dict() == pytest.approx(
            {"2012-06": 0.05, "2012-10": -0.45}
        )
    assert sheet.shortest.spread.sum() == pytest.approx(-0.4)
    assert "bore its return: 1." in repr(book)


def test_no_rule_looks_ahead():
    stocks = walks("U", 4, WEEKDAYS[300:])
    stocks = stocks[~((stocks["id"] == "U00") & stocks["date"].between("2012-10-30", "2013-02-05"))]
    panel = pd.concat([walks("C", 3, EVERY_DAY), walks("D", 3, FRANKFURT[300:]), stocks])
    volume = np.random.default_rng(0).lognormal(size=len(panel)) * (panel["date"] > "2012-11")
    inputs = join(panel.assign(close=1.0, volume=volume))

    def signals(given):
        features = build_features(given, 5)[0].drop(columns="next_return")
        scores = given.panel.rename(columns={"ret": "score"})
        book = backtest(scores[scores["date"].dt.is_month_end], given, Quantiles(2))
        return {"features": features, "weights": book.weights.query("date > '2011-06'")}

    assert Grid(inputs.panel).days_a_year[[200, -1]].tolist() == [365, 252]
    assert find_leaks(signals, inputs, ["2012-10-31", "2012-12-31"]) == []


def test_size_is_a_median_and_zero_volume_is_no_size():
    panel = walks("S", 4, WEEKDAYS[:70]).assign(close=1.0, volume=np.repeat([1.0, 0, 0, 2], 70))
    panel.loc[60, "volume"] = 1e9

    def large(panel, count):
        grid = Grid(panel)
        return select_large(grid, grid.points(grid.calendar[-1:]), count).tolist()

    assert large(panel, 1) == [False, False, False, True]
    assert large(panel, 3) == [True, False, False, True]
    assert large(panel, 4) == large(panel.assign(volume=0), 1) == [True] * 4
    assert (size_measure(panel), size_measure(panel.assign(volume=0))) == ("dollar volume", None)


def test_a_quarterly_signal_is_held_all_quarter():
    inputs = join(walks("S", 20, WEEKDAYS))
    grid = Grid(inputs.panel)
    scores = grid.frame(grid.points(month_ends(WEEKDAYS)[2::3]))
    scores["score"] = np.random.default_rng(0).normal(size=len(scores))
    sheet = tear_sheet(scores, inputs)
    held = backtest(scores, inputs, Quantiles(5)).returns["gross"]
    assert sheet.portfolios["long_short"].count() == 45
    np.testing.assert_allclose(sheet.portfolios["long_short"], held)
    by_quarter = (1 + sheet.portfolios[["high", "low"]]).groupby(held.index.asfreq("Q")).prod()
    spread = by_quarter["high"] - by_quarter["low"]
    row = sheet.tables["groups"].loc["3 months", "Spread"]
    assert row["Return, % a year"] == pytest.approx(400 * spread.mean())
    assert row["IR"] == pytest.approx(2 * spread.mean() / spread.std())
    assert "Signal" in sheet.tables["apt"]


@pytest.mark.parametrize("test", [tear_sheet, backtest])
def test_a_result_made_of_a_bad_price_is_refused(test):
    panel = walks("S", 20, WEEKDAYS[:300])
    scores = panel.assign(score=panel["id"].str[1:].astype(int))
    panel.loc[(panel["id"] == "S19") & (panel["date"] == "2010-06-15"), "ret"] = 9999
    with pytest.raises(InputError, match="S19, held from 2010-06-14"):
        test(scores, Inputs(panel))


def test_risk_parity_gives_a_nearly_stale_stock_about_an_equal_share():
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 0.015, (10, 252)) + rng.normal(0, 0.0075, 252)
    returns[0] = np.where(np.arange(252) == 100, 0.001, 0)
    assert 0.05 < hrp_weights(returns)[0] < 0.2
