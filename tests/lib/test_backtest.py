from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.formatters import DisplayFormatter

from deepmom.lib.backtest import backtest
from deepmom.lib.errors import InputError
from deepmom.lib.panel import Inputs, month_ends
from deepmom.lib.portfolios import hold_portfolios, sort_portfolios
from deepmom.lib.portfolios.rules import Quantiles, follow_rule
from deepmom.lib.portfolios.trading import dollars_traded, net_of_costs
from deepmom.lib.samples import find_reopenings, next_month_return
from deepmom.lib.windows import Grid

HOLIDAYS = pd.to_datetime(["2020-01-01", "2020-02-17", "2020-04-10"])
DAYS = pd.bdate_range("2020-01-01", "2020-11-12", unit="us").drop(HOLIDAYS)
ENDS = month_ends(DAYS)
IDS = [str(number) for number in range(95, 115)]
seeds = st.integers(0, 10_000)


def make_data(seed=0):
    """Stocks with missing days, missing returns, halts, delistings and a total loss."""
    rng = np.random.default_rng(seed)
    stocks = []
    for number, stock in enumerate(sorted(IDS)):
        days = DAYS[: rng.integers(20, 200)] if number < 6 else DAYS
        ret = np.where(rng.random(len(days)) < 0.02, np.nan, rng.normal(0, 0.03, len(days)))
        ret[-1] = -1 if number == 0 else ret[-1]
        rows = pd.DataFrame({"date": days, "id": stock, "ret": ret})
        if number in (6, 7):
            rows = rows.drop(range(30 + 25 * (number - 6), 120))
            days = rows["date"]
        stocks.append(rows[rng.random(len(days)) > 0.02])
    return Inputs(pd.concat(stocks, ignore_index=True).astype({"id": "category"}))


def make_scores(dates, seed=0):
    scores = pd.MultiIndex.from_product([dates, IDS], names=["date", "id"]).to_frame(index=False)
    return scores.assign(score=np.random.default_rng(seed).normal(size=len(scores)))


@pytest.fixture(scope="module")
def data():
    return make_data()


def may_be_picked(ret, day, stock):
    recent = [ret[d, stock] for d in DAYS[day >= DAYS][-5:] if (d, stock) in ret]
    return (day, stock) in ret or (bool(recent) and recent[-1] > -1)


def naive_backtest(scores, data, groups, last_day):
    """A dictionary of positions for each leg, a day at a time."""
    ret = data.panel.dropna().set_index(["date", "id"])["ret"].to_dict()
    books = {day: rows.set_index("id")["score"] for day, rows in scores.groupby("date")}
    legs = {1: {}, -1: {}}
    unsold = {1: {}, -1: {}}
    reopened = {}
    growth = {}
    traded = {}
    pending = 0.0
    for day in DAYS[(min(books) <= DAYS) & (last_day >= DAYS)]:
        month = day.to_period("M")
        if day > min(books):
            traded[month] = traded.get(month, 0) + pending
            pending = 0.0
            for side, leg in legs.items():
                for stock in [stock for stock in unsold[side] if (day, stock) in ret]:
                    gain = side * unsold[side].pop(stock) * ret[day, stock]
                    reopened[month] = reopened.get(month, 0) + gain
                grown = {stock: w * (1 + ret.get((day, stock), 0)) for stock, w in leg.items()}
                total = sum(grown.values())
                growth[month, side] = growth.get((month, side), 1) * total
                legs[side] = {stock: value / total for stock, value in grown.items()}
        if day in books:
            rank = books[day][[may_be_picked(ret, day, s) for s in books[day].index]].rank()
            n = len(rank)
            picks = {1: rank[rank * groups > (groups - 1) * n], -1: rank[rank * groups <= n]}
            for side, picked in picks.items():
                new = dict.fromkeys(picked.index, 1 / len(picked))
                pending += sum(abs(new.get(s, 0) - legs[side].get(s, 0)) for s in IDS)
                for s in [s for s in IDS if (day, s) not in ret]:
                    owned = unsold[side].get(s, 0) + legs[side].get(s, 0)
                    unsold[side][s] = max(owned - new.get(s, 0), 0)
                legs[side] = new
    months = [month for month in traded if month < pd.Period("2020-11")]
    rows = [[growth[m, 1] - growth[m, -1] + reopened.get(m, 0), traded[m]] for m in months]
    return pd.DataFrame(rows, pd.PeriodIndex(months, name="month"), ["gross", "traded"])


SCHEDULES = {
    "monthly": (ENDS, DAYS[-1]),
    "monthly, ending early": (ENDS[:4], "2020-05-29"),
    "monthly, with a month missing": (ENDS.delete(3), DAYS[-1]),
    "once": (ENDS[:1], "2020-02-28"),
    "quarterly": (ENDS[[0, 3]], "2020-07-31"),
    "mid-month": (pd.to_datetime(["2020-01-15", "2020-02-14", "2020-03-17"]), "2020-04-16"),
    "every 21 days": (DAYS[::21], DAYS[-1]),
    "weekly": (DAYS[3:100:5], DAYS[103]),
    "daily": (DAYS[10:70], DAYS[70]),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("seed", [0, 1])
def test_returns_match_a_naive_loop(schedule, seed):
    dates, last_day = SCHEDULES[schedule]
    data = make_data(seed)
    scores = make_scores(dates, seed)
    returns = backtest(scores, data, Quantiles(4), cost_bp=25).returns
    expected = naive_backtest(scores, data, 4, pd.Timestamp(last_day))
    expected.insert(1, "net", expected["gross"] - 0.0025 * expected["traded"])
    pd.testing.assert_frame_equal(returns, expected, rtol=1e-10, atol=1e-12)


@given(seeds, st.integers(2, 10), st.integers(4, 50))
def test_monthly_scores_give_the_papers_long_short(data, seed, groups, levels):
    grid = Grid(data.panel)
    points = grid.points(ENDS)
    rows = grid.frame(points).assign(next_return=next_month_return(grid, points))
    rows["score"] = np.random.default_rng(seed).integers(levels, size=len(rows))
    rows = rows.merge(find_reopenings(grid), "left")
    book = backtest(rows.sample(frac=1, random_state=seed), data, Quantiles(groups), 10)
    legs = sort_portfolios(rows, "score", groups)
    expected = np.c_[legs["long_short"], net_of_costs(legs, 10), dollars_traded(legs)]
    assert book.returns.index.equals(legs.index)
    np.testing.assert_allclose(book.returns, expected, atol=1e-12)
    sums = book.weights["weight"].groupby([book.weights["date"], book.weights["weight"] > 0]).sum()
    np.testing.assert_allclose(sums, [-1, 1] * len(ENDS))


def test_a_buffer_is_the_papers_buffer(data):
    grid = Grid(data.panel)
    points = grid.points(ENDS)
    rows = grid.frame(points).assign(next_return=next_month_return(grid, points))
    rows["score"] = np.random.default_rng(0).normal(size=len(rows))
    rows = rows.merge(find_reopenings(grid), "left")
    rule = Quantiles(buffer=2)
    legs = hold_portfolios(rows, follow_rule(rows, "score", rule))
    returns = backtest(rows, data, rule).returns
    np.testing.assert_allclose(returns["gross"], legs["long_short"])
    assert returns["traded"].sum() < backtest(rows, data).returns["traded"].sum()


@given(seeds, st.integers(30, 180))
def test_nothing_depends_on_later_returns_or_scores(data, seed, cut):
    scores = make_scores(DAYS[::3], seed)
    rule = Quantiles(5, buffer=1)
    book = backtest(scores, data, rule, 10)
    panel = data.panel.assign(ret=data.panel["ret"].mask(data.panel["date"] > DAYS[cut], 0.01))
    scores.loc[scores["date"] > DAYS[cut], "score"] *= -1
    other = backtest(scores, Inputs(panel), rule, 10)
    known = book.weights["date"] <= DAYS[cut]
    assert book.weights[known].equals(other.weights[: known.sum()])
    month = DAYS[cut].to_period("M") - 1
    assert book.returns[:month].equals(other.returns[:month])


def test_a_score_never_earns_its_own_dates_return(data):
    today = data.panel.rename(columns={"ret": "score"})
    tomorrow = today.assign(score=today.groupby("id")["score"].shift(-1))
    assert abs(backtest(today, data).returns["gross"].mean()) < 0.15
    assert backtest(tomorrow, data).returns["gross"].min() > 1


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.astype({"id": int}),
        lambda s: s.astype({"id": float}),
        lambda s: s.astype({"id": "category", "date": "category"}),
        lambda s: s.astype({"score": "Float64", "date": "datetime64[ns]"}),
        lambda s: s.assign(date=s["date"].dt.strftime("%Y-%m-%d")),
        lambda s: s.assign(date=s["date"].dt.strftime("%Y-%m")),
        lambda s: s.assign(date=s["date"].dt.strftime("%Y%m%d").astype(int)),
        lambda s: s.assign(date=s["date"].dt.date),
        lambda s: s.assign(date=s["date"].dt.to_period("M")),
        lambda s: s.assign(date=s["date"].dt.tz_localize("Asia/Tokyo")),
        lambda s: s.assign(date=s["date"] + pd.Timedelta(hours=16)),
        lambda s: s.assign(date=s["date"] + pd.offsets.MonthEnd(0)),
        lambda s: s.assign(date=s["date"] - pd.offsets.MonthBegin()),
        lambda s: s.assign(date=s["date"] - pd.offsets.BMonthBegin()),
        lambda s: s.assign(date=s["date"] - pd.to_timedelta(s["id"].astype(int) % 20, "D")),
        lambda s: s.set_index(["id", "date"]),
    ],
)
def test_every_spelling_of_a_monthly_table_gives_one_book(data, change):
    scores = make_scores(ENDS)
    expected = backtest(scores, data)
    book = backtest(change(scores.sample(frac=1, random_state=0)), data)
    pd.testing.assert_frame_equal(book.returns, expected.returns)
    pd.testing.assert_frame_equal(book.weights, expected.weights)


@pytest.mark.parametrize(
    ("stamps", "formed"),
    [
        (["02-10", "02-17", "02-22"], ["02-10", "02-18", "02-24"]),
        (["02-15", "02-29", "03-14"], ["02-17", "02-28", "03-16"]),
        (["02-28", "02-29"], ["02-28", "03-02"]),
        (["03-15", "04-10", "05-15"], ["03-16", "04-13", "05-15"]),
        (["01-01", "04-01", "07-01"], ["01-31", "04-30", "07-31"]),
    ],
)
def test_when_a_book_is_bought(data, stamps, formed):
    dates = backtest(make_scores([f"2020-{day}" for day in stamps]), data).weights["date"]
    expected = DAYS[DAYS.searchsorted(pd.to_datetime([f"2020-{day}" for day in formed]))]
    assert list(dates.unique()) == list(expected)


def test_a_month_of_tied_scores_is_missing_and_counted(data):
    scores = make_scores(ENDS)
    scores.loc[scores["date"] == ENDS[2], "score"] = 1.0
    book = backtest(scores, data)
    assert list(book.returns.index[book.returns["gross"].isna()]) == [pd.Period("2020-04")]
    assert book.returns.loc["2020-05", "traded"] == pytest.approx(2)
    assert "nothing was held: 1." in repr(book)


@dataclass
class Scaled:
    """The quartile long-short with legs of other sizes. It keeps what it is shown."""

    long: float
    short: float
    seen: list = field(default_factory=list, repr=False)

    def weights(self, formation):
        self.seen.append(formation)
        weights = Quantiles(4).weights(formation)
        return weights * np.where(weights > 0, self.long, self.short)


@pytest.mark.parametrize("dates", [ENDS, DAYS[::4]])
def test_legs_keep_the_size_that_the_rule_gives_them(data, dates):
    scores = make_scores(dates)
    small = backtest(scores, data, Scaled(0.3, 0.3), 10).returns
    np.testing.assert_allclose(small, 0.3 * backtest(scores, data, Quantiles(4), 10).returns)


def test_a_rule_sees_drifted_holdings_costs_and_only_past_returns(data):
    rule = Scaled(0.5, 0.5)
    book = backtest(make_scores(ENDS), data, rule, cost_bp=7)
    formation = rule.seen[1]
    ret = data.panel.astype({"id": str}).pivot(index="date", columns="id", values="ret")
    bought = book.weights[book.weights["date"] == ENDS[0]].set_index("id")["weight"]
    grown = bought * (1 + ret.loc["2020-02", bought.index]).prod()
    drifted = 0.5 * grown / grown.abs().groupby(bought > 0).transform("sum")
    assert formation.date == ENDS[1]
    np.testing.assert_allclose(formation.held, drifted.reindex(formation.ids, fill_value=0))
    np.testing.assert_allclose(formation.cost, 0.0007)
    np.testing.assert_array_equal(formation.trailing(9), ret[: ENDS[1]][formation.ids][-9:].T)


@pytest.mark.parametrize("short", [1, 0])
def test_alpha_is_of_excess_returns_after_costs(market, short):
    scores = market.truth.rename(columns={"expected_return": "score"})
    book = backtest(scores, market.inputs, Scaled(1, short), cost_bp=50)
    both = market.inputs.factors.to_period("M").join(book.returns).dropna()
    slope, intercept = np.polyfit(both["Mkt-RF"], both["net"] - (1 - short) * both["RF"], 1)
    capm = book.alpha().loc["CAPM", ["Alpha", "Mkt-RF"]]
    assert capm.tolist() == pytest.approx([1200 * intercept, slope])


def test_a_book_shows_itself_without_factor_files(market):
    scores = market.truth.rename(columns={"expected_return": "score"})
    book = backtest(scores, replace(market.inputs, factors=None, market=None), cost_bp=10)
    assert book.alpha()["Alpha"].notna().tolist() == [True, True]
    means = 1200 * book.returns[["gross", "net"]].mean()
    np.testing.assert_allclose(book.summary().loc["Mean"], means)
    assert f"{means['net']:.2f}" in DisplayFormatter().format(book)[0]["text/html"]
    figure = book.plot()
    assert figure.axes[0].lines[1].get_ydata()[-1] == pytest.approx(
        np.log1p(book.returns["net"]).sum()
    )
    assert "image/png" in DisplayFormatter().format(figure)[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: pd.concat([s, s[30:31]]), "two rows for 105 on 2020-02-28"),
        (lambda s: s.rename(columns={"score": "value"}), "no column named score"),
        (lambda s: pd.concat([s, s["id"]], axis=1), "2 columns named id"),
        (lambda s: s["score"], "are a Series"),
        (lambda s: s[:0], "empty"),
        (lambda s: s.assign(id=s["id"].shift()), "without a date or an id"),
        (lambda s: s.assign(id="X" + s["id"]), "ids such as X95"),
        (lambda s: s.assign(date=s["date"] - pd.DateOffset(years=5)), "overlapping dates"),
        (lambda s: s.assign(date=s["date"].dt.strftime("%m/%d/%Y")), "date 01/31/2020 is not"),
        (lambda s: s.assign(score="high"), "not numbers"),
        (lambda s: s.assign(score=np.nan), "Every score is missing"),
        (lambda s: s.assign(score=1), "held nothing"),
        (lambda s: s[s["date"] == ENDS[-1]], "no month is complete"),
    ],
)
def test_bad_scores_are_refused(data, change, message):
    with pytest.raises(InputError, match=message):
        backtest(change(make_scores(ENDS)), data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": "prices/"}, "deepmom.load"),
        ({"rule": 10}, "not a rule"),
        ({"rule": Quantiles}, "not a rule"),
        ({"rule": Scaled(np.nan, 1)}, "finite weight"),
        ({"cost_bp": -1}, "zero or more"),
        ({"cost_bp": np.nan}, "zero or more"),
        ({"cost_bp": "10"}, "zero or more"),
    ],
)
def test_bad_arguments_are_refused(data, arguments, message):
    with pytest.raises(InputError, match=message):
        backtest(make_scores(ENDS), **{"data": data} | arguments)


@pytest.mark.parametrize("arguments", [(1,), (2.5,), ("10",), (10, 5), (10, -1), (10, 0.2)])
def test_bad_quantiles_are_refused(arguments):
    with pytest.raises(InputError, match="whole number"):
        Quantiles(*arguments)
